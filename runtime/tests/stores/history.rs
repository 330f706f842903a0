//! History on two hubs over one database, and on its way from store to store.

use std::path::Path;

use serde_json::{Value, json};

use crate::harness::{Hub, Replica, World};
use crate::server::Server;
use crate::web::Http;

/// So that a few saves fill segments and checkpoints.
const SMALL: [&str; 4] = ["--keep-log-bytes", "2000", "--history", "all"];
const MARKER: &str = "Zq7-Xv9-Kj3-Wp5-Ty1";

/// Makes one save for each number, which it puts under `k` with some padding.
fn count(replica: &Replica, numbers: impl Iterator<Item = u32>) {
    let save = |number: u32| {
        let padding = json!({"op": "put", "key": "padding", "value": "x".repeat(200)});
        format!("{}\n", json!([{"op": "put", "key": "k", "value": number}, padding]))
    };
    replica.apply("r", String::from_iter(numbers.map(save))).expect(0, "");
}

fn has_counted(replica: &Replica, last: u32) {
    let told = replica.column(&["history", "r", "k", "--oldest-first"], "/changes/0/after");
    assert_eq!(told, Value::from_iter(1..=last));
    for epoch in (1..=last).step_by(37).map(|epoch| epoch.to_string()) {
        assert_eq!(replica.ok(&["get", "r", "k", "--at", &epoch]), epoch);
    }
}

fn rows_with_marker(server: &Server) -> String {
    server.sql(&format!(
        "SELECT count(*) FROM (SELECT key || body FROM syncline.rows UNION ALL SELECT body FROM syncline.recent)
        AS stored (bytes) WHERE position('{MARKER}' IN bytes) > 0"
    ))
}

#[test]
#[ignore = "needs PostgreSQL"]
fn two_hubs_keep_one_history_through_kills() {
    let (world, server) = (World::new(), Server::start());
    let mut hubs = [(); 2].map(|()| Hub::with(Path::new(&server.url()), &SMALL));
    for round in 0..8 {
        let hub = &mut hubs[round as usize % 2];
        count(&world.replica("ada").via(hub), 25 * round + 1..=25 * (round + 1));
        if round % 3 == 1 {
            hub.crash_in_place();
        }
    }
    let [ada, bob] = [("ada", 0), ("bob", 1)].map(|(name, at)| world.replica(name).via(&hubs[at]));
    [&ada, &bob].into_iter().for_each(|replica| has_counted(replica, 200));
    server.wait_for("SELECT EXISTS (SELECT FROM syncline.rows WHERE kind = 18)");
    ada.ok(&["versions", "r", "--name", "early", "--at", "3"]);
    bob.ok(&["revert", "r", "--to", "early"]);
    assert_eq!(ada.ok(&["get", "r", "k"]), "3");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn what_is_erased_or_deleted_at_one_hub_is_gone_at_the_other() {
    let (world, server) = (World::new(), Server::start());
    let hubs = [(); 2].map(|()| Hub::with(Path::new(&server.url()), &SMALL));
    let [ada, bob] = [("ada", 0), ("bob", 1)].map(|(name, at)| world.replica(name).via(&hubs[at]));
    let http = Http::to(&hubs[1].url);
    let blob = http.send("POST /v1/blobs?room=r", MARKER).ok()["blob"].take();
    let address = format!("/v1/blobs?room=r&blob={}", blob.as_str().unwrap());
    http.post("/v1/saves?room=r", json!({"op": "put", "key": "p/blob", "blob": blob})).ok();
    ada.ok(&["splice", "r", "p/text", "0", "0", &format!("{MARKER}kept")]);
    count(&ada, 1..=40);
    ada.ok(&["delete", "r", "p/blob"]);
    ada.ok(&["splice", "r", "p/text", "0", &MARKER.len().to_string(), ""]);
    assert!(bob.ok(&["history", "r", "p/"]).contains(MARKER));
    assert_eq!((http.get(&address).text(), rows_with_marker(&server) != "0"), (MARKER, true));

    ada.ok(&["erase", "r", "p/", "--yes"]);
    assert_eq!(rows_with_marker(&server), "0");
    http.get(&address).problem(404, "not_found");
    assert!(!bob.ok(&["export", "r", "--history"]).contains(MARKER));
    assert_eq!(bob.ok(&["get", "r", "p/text"]), r#""kept""#);
    assert_eq!(bob.ok(&["get", "r", "k", "--at", "9"]), "7");

    bob.ok(&["put", "r", "now", &json!(MARKER).to_string()]);
    world.replica("bob").ok(&["put", "r", "queued", "1"]);
    ada.ok(&["delete-room", "r", "--yes"]);
    assert_eq!(rows_with_marker(&server), "0");
    bob.run(&["sync"]).expect(3, "deleted");
    assert_eq!(bob.column(&["drafts", "r"], "/code"), json!(["deleted"]));
    assert_eq!([bob.ok(&["rooms"]), bob.ok(&["dump", "r"])], ["", "{}"]);
    bob.ok(&["put", "r", "fresh", "1"]);
    assert_eq!([ada.ok(&["rooms"]), ada.ok(&["dump", "r"])], ["r", r#"{"fresh":1}"#]);
}

/// Gives the folder of a stopped hub that has a history, and the address of a blob that only this history names.
fn folder_with_history(world: &World) -> (String, String) {
    let hub = Hub::with(&world.path("hub"), &SMALL);
    let (ada, http) = (world.replica("ada").via(&hub), Http::to(&hub.url));
    count(&ada, 1..=120);
    let blob = http.send("POST /v1/blobs?room=r", MARKER).ok()["blob"].take();
    http.post("/v1/saves?room=r", json!({"op": "put", "key": "file", "blob": blob})).ok();
    ada.ok(&["delete", "r", "file"]);
    ada.ok(&["versions", "r", "--name", "early", "--at", "3"]);
    ada.ok(&["put", "gone", "k", "1"]);
    ada.ok(&["delete-room", "gone", "--yes"]);
    hub.process.terminate().expect(0, "");
    let address = format!("/v1/blobs?room=r&blob={}", blob.as_str().unwrap());
    (world.path("hub").display().to_string(), address)
}

fn has_that_history(world: &World, store: &str, blob: &str) {
    let hub = Hub::with(Path::new(store), &SMALL);
    let bob = world.replica("bob").via(&hub);
    has_counted(&bob, 120);
    assert_eq!([bob.ok(&["get", "r", "k", "--at", "early"]), bob.ok(&["rooms"])], ["3", "r"]);
    assert_eq!(Http::to(&hub.url).get(blob).text(), MARKER);
}

#[test]
fn a_backup_carries_history() {
    let world = World::new();
    let (folder, blob) = folder_with_history(&world);
    let [backup, restored] = ["backup", "restored"].map(|it| world.path(it).display().to_string());
    world.run(&["backup", "--store", &folder, &backup]).expect(0, "");
    world.run(&["restore", &backup, "--store", &restored]).expect(0, "");
    has_that_history(&world, &restored, &blob);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_move_to_postgresql_carries_history() {
    let (world, server) = (World::new(), Server::start());
    let (folder, blob) = folder_with_history(&world);
    world.run(&["migrate", &folder, "--store", &server.url()]).expect(0, "moved");
    has_that_history(&world, &server.url(), &blob);
}
