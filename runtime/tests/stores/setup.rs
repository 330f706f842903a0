//! Connecting to PostgreSQL.

use futures_util::future::try_join_all;
use syncline::store::{HubCommit, HubStore, Postgres, StorageError};

use crate::server::Server;

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn hubs_that_start_together_migrate_once_and_a_newer_format_is_refused() {
    let server = Server::start();
    let url = server.url();
    try_join_all((0..12).map(|_| Postgres::connect(&url))).await.unwrap();
    assert_eq!(
        server.sql("UPDATE syncline.format SET version = version + 1 RETURNING version"),
        "2"
    );
    let refusal = Postgres::connect(&url).await.unwrap_err();
    assert!(
        matches!(refusal, StorageError::NewerFormat { found: 2, supported: 1, .. }),
        "{refusal}"
    );
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn commits_are_synchronous_and_never_build_on_a_stale_state() {
    let server = Server::start();
    server.sql("ALTER DATABASE postgres SET synchronous_commit = off");
    let (store, room) = (server.store().await, "r".parse::<syncline::RoomName>().unwrap());
    server.sql(
        "ALTER TABLE syncline.rooms ADD mode text DEFAULT current_setting('synchronous_commit')",
    );
    let stored = store.load(room.clone()).await.unwrap();
    let mut commit = HubCommit::copy_of(room, stored.clone());
    commit.base = stored.edition;
    store.commit(vec![commit.clone()]).await.unwrap();
    assert!(store.commit(vec![commit]).await.unwrap_err().to_string().contains("another hub"));
    assert_eq!(server.sql("SELECT mode, commits FROM syncline.rooms"), "on|1");

    server.crash();
    server.up("-c fsync=off");
    assert!(Postgres::connect(&server.url()).await.unwrap_err().to_string().contains("fsync off"));
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn tls_checks_the_servers_certificate() {
    let server = Server::start();
    let connect =
        async |options: &str| Postgres::connect(&format!("{}?{options}", server.url())).await;
    assert!(connect("sslmode=require").await.unwrap_err().to_string().contains("TLS"));
    let [ours, other] =
        [(); 2].map(|()| rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap());
    server.add_file("server.crt", &ours.cert.pem());
    server.add_file("server.key", &ours.signing_key.serialize_pem());
    server.add_file("pg_hba.conf", "hostssl all all 127.0.0.1/32 trust\n");
    server.crash();
    server.up("-c ssl=on");
    let trusting =
        |pem: String| format!("sslrootcert={}", server.add_file("root.pem", &pem).display());
    assert_eq!(connect(&trusting(ours.cert.pem())).await.unwrap().rooms().await, Ok(Vec::new()));
    assert!(
        connect(&trusting(other.cert.pem())).await.unwrap_err().to_string().contains("certificate")
    );
    assert!(connect("").await.unwrap_err().to_string().contains("no encryption"));
}
