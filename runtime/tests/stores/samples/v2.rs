//! Version 2 of the stores. The hub has kept all history, and has trimmed the log of `long`. It has erased the past
//! of one room, and deleted another. `replica` has a draft and four saves that it made offline, and `part` has selected
//! the keys that start with `t`. The key and the token are those of version 1.

use std::fs::read_to_string;
use std::path::Path;

use serde_json::json;
use syncline::CellValue;

use super::{ageless_hub, copy_of, mesh_of};
use crate::harness::World;
use crate::server::Server;

const CELLS: &str = r#"{"board":{"done":["Fix"],"todo":["Ship"]},"bytes":[0,255],"likes":15,"register":1,"rich":[{"insert":"Buy","attributes":{"bold":true}},{"insert":" tea!"}],"sequence":["first"],"set":["a"],"text":"> Hello, wörld","title":"Final","tree":{"nodes":[{"depth":0,"leaf":"raw","text":"leaf"}],"text":"leaf"}}"#;

fn the_hub_has_everything_and_takes_the_replicas_queue(world: &World, store: &Path) {
    let [keys, files] =
        ["keys.json", "files"].map(|name| world.path(name).to_str().unwrap().to_owned());
    let read = |name| read_to_string(world.path(name)).unwrap().trim().to_owned();
    let hub = ageless_hub(store, &keys);
    let holding = |name, token: &str| {
        world.replica(name).with(&["--hub", &hub.url, "--timeout", "120", "--token", token])
    };
    let [replica, part, new] = ["replica", "part", "new"].map(|name| holding(name, &read("token")));
    replica.ok(&["sync"]);
    new.ok(&["add", "notes", "counter", "10", "--idempotency-key", "once"]);
    assert_eq!([&replica, &new].map(|replica| replica.ok(&["dump", "notes"])), [CELLS; 2]);
    assert_eq!(part.ok(&["--only", "t", "get", "notes", "text"]), r#""> Hello, wörld""#);
    assert_eq!(new.ok(&["rooms"]), "erased\nfiles\nlong\nnotes");
    new.ok(&["folder", &files, "--room", "files", "--once"]);
    assert_eq!(std::fs::read(world.path("files/binary")).unwrap(), [255, 0, 1]);

    let titles = ["history", "notes", "--key", "title"];
    assert_eq!(new.column(&titles, "/message"), json!(["Agreed", "Every kind"]));
    assert_eq!(new.column(&titles, "/author"), json!(["ada", "ada"]));
    assert_eq!(new.ok(&["get", "notes", "old", "--at", "first"]), r#""Hello, wörld""#);
    let halfway = new.ok(&["get", "long", "text", "--at", "3000"]);
    assert_eq!(halfway, format!("{:?}", read("text-at-3000")));
    assert_eq!(new.ok(&["get", "long", "n", "--at", "6100"]), "99");
    assert_eq!(new.ok(&["get", "erased", "secret"]), r#""after""#);
    new.run(&["get", "erased", "secret", "--at", "1"]).expect(1, "erased");

    let bob = holding("bob", &new.ok(&["token", "--keys", &keys, "--subject", "bob"]));
    bob.ok(&["admission", "redeem", &read("invitation")]);
    assert_eq!(bob.ok(&["rooms"]), "notes");
}

#[test]
fn a_replica_of_version_2_opens() {
    let world = copy_of(&["v2/replica", "v2/part"]);
    let replica = world.replica("replica");
    assert_eq!(
        (replica.ok(&["dump", "notes"]), replica.status()["pending"].take()),
        (CELLS.into(), json!(4))
    );
    assert_eq!(replica.column(&["drafts", "notes"], "/code"), json!(["condition_failed"]));
    assert_eq!(replica.column(&["history", "notes"], "/epoch"), json!([5, 4, 3, 2, 1]));
    assert_eq!(world.replica("part").ok(&["get", "notes", "title"]), r#""Final""#);
    world.replica("part").run(&["get", "notes", "set"]).expect(1, "select");
}

#[test]
fn a_hub_of_version_2_opens() {
    let world = copy_of(&["v2/.", "v1/keys.json", "v1/token"]);
    the_hub_has_everything_and_takes_the_replicas_queue(&world, &world.path("hub"));
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_database_of_version_2_opens() {
    let world = copy_of(&["v2/postgres/.", "v2/text-at-3000", "v1/keys.json", "v1/token"]);
    let server = Server::start();
    server.sql_from(&server.add_file("hub.sql", &read_to_string(world.path("hub.sql")).unwrap()));
    the_hub_has_everything_and_takes_the_replicas_queue(&world, Path::new(&server.url()));
}

#[tokio::test]
async fn a_mesh_peer_of_version_2_opens() {
    let world = copy_of(&["v2/mesh"]);
    let mesh = mesh_of(&world).await;
    let room = mesh.room("r").await.unwrap();
    assert_eq!(room.get("n"), Some(CellValue::Counter(3)));
    let shown = |key| serde_json::to_value(room.get(key).unwrap()).unwrap();
    assert_eq!(
        ["rich", "board"].map(shown),
        [json!([{"insert": "Tea"}]), json!({"todo": ["Fix"]})]
    );
}
