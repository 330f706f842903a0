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
        "3"
    );
    let refusal = Postgres::connect(&url).await.unwrap_err();
    assert!(
        matches!(refusal, StorageError::NewerFormat { found: 3, supported: 2, .. }),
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
    let refusal = Postgres::connect(&server.url()).await.unwrap_err().to_string();
    assert!(refusal.contains("fsync off") && refusal.contains("allow_fsync_off=true"), "{refusal}");
    let store = Postgres::connect(&format!("{}?allow_fsync_off=true", server.url())).await.unwrap();
    store.set_hold(Some("it works".into())).await.unwrap();
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn every_table_can_be_written_under_a_publication_of_them_all() {
    let server = Server::start();
    server.crash();
    server.up("-c wal_level=logical");
    server.sql("CREATE PUBLICATION everything FOR ALL TABLES");
    let write_all = "DO $$ DECLARE name text; BEGIN
        FOR name IN SELECT tablename FROM pg_tables WHERE schemaname = 'syncline' LOOP
            EXECUTE format('DELETE FROM syncline.%I WHERE false', name);
        END LOOP; END $$";
    server.store().await;
    server.sql(write_all);

    server.sql("DROP SCHEMA syncline CASCADE");
    server.sql(include_str!("../samples/v1/hub.sql"));
    server.sql(
        "CREATE ROLE guest LOGIN; GRANT USAGE ON SCHEMA syncline TO guest;
        GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA syncline TO guest",
    );
    let guest = format!("{}?user=guest", server.url());
    let refusal = Postgres::connect(&guest).await.unwrap_err().to_string();
    assert!(refusal.contains("must be owner"), "{refusal}");
    server.store().await;
    // After the upgrade, neither a hub that does not own the tables nor one that starts during a backup is kept out.
    let backup = server.connect("").await;
    backup.batch_execute("BEGIN; LOCK syncline.format IN ACCESS SHARE MODE").await.unwrap();
    Postgres::connect(&guest).await.unwrap();
    backup.batch_execute("COMMIT").await.unwrap();
    server.sql(write_all);
    assert_eq!(server.sql("SELECT version FROM syncline.format"), "2");
}
