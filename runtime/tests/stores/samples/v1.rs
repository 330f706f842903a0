//! Version 1 of the stores and of archives. The hub was restored from a backup that lacked the replica's last save. The
//! replica has noticed that, and has then made two saves offline. The key guards nothing.

use std::path::Path;

use serde_json::{Value, json};
use syncline::store::blob_of;
use syncline::{CellValue, Client, CrdtKind};

use super::{ageless_hub, copy_of, mesh_of};
use crate::harness::{Hub, World};
use crate::server::Server;

const CELLS: &str = r#"{"bytes":[0,255],"counter":115,"register":1,"sequence":["first"],"set":["a"],"text":"> Goodbye, wörld","tree":{"nodes":[{"depth":0,"leaf":"raw","text":"leaf"}],"text":"leaf"},"value":{"big":12345678901234567890123,"é":[null]}}"#;

fn fields(lines: &str, name: &str) -> Value {
    lines.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()[name].take()).collect()
}

fn the_hub_has_everything_and_takes_the_replicas_queue(world: &World, store: &Path) {
    let [keys, files] =
        ["keys.json", "files"].map(|name| world.path(name).to_str().unwrap().to_owned());
    let (hub, token) =
        (ageless_hub(store, &keys), std::fs::read_to_string(world.path("token")).unwrap());
    let holding = |name, token: &str| {
        world.replica(name).with(&["--hub", &hub.url, "--timeout", "120", "--token", token.trim()])
    };
    let (replica, new) = (holding("replica", &token), holding("new", &token));
    replica.ok(&["sync"]);
    assert_eq!(
        (replica.status()["pending"].take(), replica.status()["archives"].take()),
        (json!(0), json!(1))
    );
    new.ok(&["add", "notes", "counter", "10", "--idempotency-key", "once"]);
    assert_eq!(new.ok(&["dump", "notes"]), CELLS);
    assert_eq!(fields(&new.ok(&["log", "notes"]), "epoch"), json!([1, 2, 3, 4, 5, 6, 7, 8, 9, 10]));
    let first = new.column(&["history", "notes", "--oldest-first", "--limit", "1"], "/epoch");
    assert_eq!((first, new.ok(&["dump", "notes", "--at", "10"])), (json!([1]), CELLS.into()));
    new.ok(&["folder", &files, "--room", "files", "--once"]);
    assert_eq!(std::fs::read(world.path("files/binary")).unwrap(), [255, 0, 1]);
    // Only his admission lets him read.
    let bob = holding("bob", &new.ok(&["token", "--keys", &keys, "--subject", "bob"]));
    assert_eq!(bob.ok(&["rooms"]), "notes");
}

#[tokio::test]
async fn a_replica_of_version_1_opens() {
    let world = copy_of(&["v1/."]);
    let replica = world.replica("replica");
    assert_eq!(
        (replica.ok(&["dump", "notes"]), replica.status()["pending"].take()),
        (CELLS.into(), json!(2))
    );
    assert_eq!(
        fields(&replica.ok(&["drafts", "notes"]), "code"),
        json!(["condition_failed", "lost"])
    );
    assert_eq!(fields(&replica.ok(&["archives", "notes"]), "cells"), json!([{ "lost": true }]));
    let room =
        Client::builder(world.path("replica")).open().await.unwrap().room("files").await.unwrap();
    let Some(CellValue::Blob(blob)) = room.get("binary") else {
        panic!("the blob's cell is missing")
    };
    assert!(room.has_blob(blob).await.unwrap() && blob == blob_of(&[255, 0, 1][..]).unwrap());
}

#[test]
fn a_hub_of_version_1_opens() {
    let world = copy_of(&["v1/."]);
    the_hub_has_everything_and_takes_the_replicas_queue(&world, &world.path("hub"));
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_database_of_version_1_opens() {
    let (world, server) = (copy_of(&["v1/."]), Server::start());
    server.sql(&std::fs::read_to_string(world.path("hub.sql")).unwrap());
    the_hub_has_everything_and_takes_the_replicas_queue(&world, Path::new(&server.url()));
}

#[tokio::test]
async fn a_mesh_peer_of_version_1_opens() {
    let world = copy_of(&["v1/."]);
    let mesh = mesh_of(&world).await;
    let room = mesh.room("r").await.unwrap();
    let cells = [room.get("n"), room.get("both"), room.get_kind("both", CrdtKind::Counter)];
    assert_eq!(
        cells,
        [CellValue::Counter(3), CellValue::Text("text".into()), CellValue::Counter(7)].map(Some)
    );
}

/// The hub has trimmed its log. The writer has heard that its second save came back, but has not seen the
/// other two in the log. The reader has part of a snapshot.
#[test]
fn stores_of_version_1_that_stopped_midway_go_on() {
    let world = copy_of(&["v1/."]);
    let (writer, reader) = (world.replica("midway/writer"), world.replica("midway/reader"));
    let counts = || ["pending", "drafts"].map(|name| writer.status()[name].take());
    let cells = String::from_iter((0..20).map(|number| format!(r#""k/{number:02}":{number},"#)));
    let cells = format!(r#"{{{cells}"n":11}}"#);
    assert_eq!((writer.ok(&["dump", "r"]), counts()), (cells.clone(), [json!(2), json!(1)]));
    assert_eq!(reader.ok(&["dump", "r"]), "{}");

    let hub = Hub::with(&world.path("midway/hub"), &[]);
    assert_eq!(
        [&writer, &reader].map(|replica| replica.via(&hub).ok(&["dump", "r"])),
        [&*cells; 2]
    );
    assert_eq!(counts(), [json!(0), json!(1)]);
    let epochs = fields(&reader.via(&hub).ok(&["log", "r"]), "epoch");
    assert_eq!(epochs, json!(Vec::from_iter(16..=22)));
}

#[test]
fn archives_of_version_1_are_imported() {
    let world = copy_of(&["v1/notes.archive", "v1/files.archive"]);
    let hub = Hub::with(&world.path("hub"), &["--history", "all"]);
    let replica = world.replica("new").via(&hub);
    let path = |name: &str| world.path(name).to_str().unwrap().to_owned();
    for room in ["notes", "files"] {
        replica.ok(&["import", room, &path(&format!("{room}.archive"))]);
    }
    let cells = r#"{"board":{"done":["Fix"],"todo":["Ship"]},"bytes":[0,255],"counter":15,"register":1,"rich":[{"insert":"Buy","attributes":{"bold":true}},{"insert":" tea"}],"sequence":["first"],"set":["a"],"text":"Hello, wörld","title":"Final","tree":{"nodes":[{"depth":0,"leaf":"raw","text":"leaf"}],"text":"leaf"}}"#;
    assert_eq!(replica.ok(&["dump", "notes"]), cells);
    assert_eq!(replica.ok(&["get", "notes", "title", "--at", "first"]), r#""Plan""#);
    let titles = ["history", "notes", "--key", "title"];
    assert_eq!(replica.column(&titles, "/message"), json!(["Agreed", "Every kind"]));
    assert_eq!(replica.column(&titles, "/author"), json!(["ada", "ada"]));
    replica.ok(&["folder", &path("files"), "--room", "files", "--once"]);
    assert_eq!(std::fs::read(world.path("files/binary")).unwrap(), [255, 0, 1]);
}
