//! Deleting a room, and erasing a past.

use std::fs;
use std::path::PathBuf;

use serde_json::json;

use crate::folders::{files, sides, until};
use crate::harness::{Replica, World};
use crate::web::Http;

const MARKER: &str = "Zq7-Xv9-Kj3-Wp5-Ty1";

fn traces(world: &World) -> Vec<String> {
    let has_it = |bytes: Vec<u8>| bytes.windows(MARKER.len()).any(|it| it == MARKER.as_bytes());
    let found = files(&world.path("hub")).into_iter().filter(|it| fs::read(it).is_ok_and(has_it));
    found.map(|path| path.display().to_string()).collect()
}

/// Puts the marker in cells, a message and a blob, and then replaces it. Gives the blob's address.
fn leave_traces(replica: &Replica, http: &Http) -> String {
    let blob = http.send("POST /v1/blobs?room=r", MARKER.repeat(5000)).ok()["blob"].take();
    let save = json!([
        {"op": "put", "key": "p/value", "value": MARKER},
        {"op": "put", "key": "p/blob", "blob": blob},
        {"op": "splice", "key": "p/text", "pos": 0, "text": format!("{MARKER}kept")},
        {"op": "rich_splice", "key": "p/rich", "pos": 0, "text": format!("{MARKER}kept")},
    ]);
    http.post(&format!("/v1/saves?room=r&message={MARKER}"), save).ok();
    let later = json!([
        {"op": "put", "key": "p/value", "value": 2},
        {"op": "delete", "key": "p/blob"},
        {"op": "splice", "key": "p/text", "pos": 0, "delete": MARKER.len()},
        {"op": "rich_splice", "key": "p/rich", "pos": 0, "delete": MARKER.len()},
    ]);
    replica.apply("r", later.to_string()).expect(0, "");
    format!("/v1/blobs?room=r&blob={}", blob.as_str().unwrap())
}

#[test]
fn a_deleted_room_leaves_no_byte_and_no_late_replica_brings_it_back() {
    let world = World::new();
    let mut hub = world.hub();
    let (ada, late, http) =
        (world.replica("ada").via(&hub), world.replica("late"), Http::to(&hub.url));
    let blob = leave_traces(&ada, &http);
    ada.ok(&["put", "r", "now", &json!(MARKER).to_string()]);
    ada.ok(&["put", "other", "k", "1"]);
    late.via(&hub).ok(&["sync", "r"]);
    late.ok(&["put", "r", "queued", "1", "--message", "Offline"]);
    ada.run(&["delete-room", "r"]).expect(2, "--yes");
    assert!(traces(&world).len() > 1);

    ada.ok(&["delete-room", "r", "--yes"]);
    assert_eq!(traces(&world), [""; 0]);
    http.get(&blob).problem(404, "not_found");
    hub.crash_in_place();
    late.via(&hub).run(&["sync"]).expect(3, "deleted");
    assert_eq!(late.column(&["drafts", "r"], "/code"), json!(["deleted"]));
    assert_eq!(late.column(&["drafts", "r"], "/message"), json!(["Offline"]));
    assert_eq!([late.ok(&["dump", "r"]), late.ok(&["archives", "r"])], ["{}", ""]);
    assert_eq!([ada.ok(&["rooms"]), ada.ok(&["history", "r"])], ["other", ""]);
    ada.run(&["dump", "r", "--at", "1"]).expect(1, "no longer kept");
    ada.run(&["delete-room", "r", "--yes"]).expect(1, "no such room");

    ada.ok(&["put", "r", "fresh", "1"]);
    assert_eq!(late.via(&hub).ok(&["dump", "r"]), r#"{"fresh":1}"#);
    assert_eq!(ada.column(&["history", "r"], "/changes/0/key"), json!(["fresh"]));
}

#[test]
fn an_erased_past_leaves_no_byte_and_the_rest_stays() {
    let world = World::new();
    let hub = world.hub();
    let ada = world.replica("ada").via(&hub);
    ada.ok(&["put", "r", "open", "1"]);
    leave_traces(&ada, &Http::to(&hub.url));
    ada.ok(&["put", "r", "open", "2"]);
    ada.ok(&["versions", "r", "--name", "secret", "--at", "2"]);
    let now = ada.ok(&["dump", "r"]);
    ada.run(&["erase", "r", "p/"]).expect(2, "--yes");
    assert!(traces(&world).len() > 1);

    ada.ok(&["erase", "r", "p/", "--yes"]);
    assert_eq!(traces(&world), [""; 0]);
    assert_eq!(world.replica("bob").via(&hub).ok(&["dump", "r"]), now);
    assert!(!ada.ok(&["history", "r"]).contains(MARKER));
    assert!(!ada.ok(&["export", "r", "--history"]).contains(MARKER));
    ada.run(&["get", "r", "p/value", "--at", "secret"]).expect(1, "has been erased");
    let rest = ada.run(&["dump", "r", "--at", "2"]);
    rest.expect(0, "\"p/\" is left out");
    assert_eq!(rest.out, "{\"open\":1}\n");
}

#[test]
fn both_are_seen_through_a_kill_of_the_hub() {
    for command in [&["delete-room", "r", "--yes"][..], &["erase", "r", "p/", "--yes"]] {
        let world = World::new();
        let mut hub = world.hub();
        let (ada, http) = (world.replica("ada").via(&hub), Http::to(&hub.url));
        leave_traces(&ada, &http);
        let mut events = http.events("/v1/changes?room=r").filter(|it| it.contains_key("data"));
        let process = ada.spawn(command);
        // The change is committed, and the store may not be cleared yet.
        events.next();
        hub.crash_in_place();
        process.finish().expect(0, "");
        assert_eq!(traces(&world), [""; 0], "{command:?}");
        ada.run(&["get", "r", "p/value", "--at", "1"]).expect(1, "the earliest is");
    }
}

#[test]
fn a_folder_stops_at_a_deleted_room_and_keeps_its_files() {
    let world = World::new();
    let hub = world.hub();
    let [idle, running, queued, changed] = sides(&world, &hub);
    idle.write("note", "one");
    idle.write("blob", b"\xff\0");
    [&idle, &queued, &changed].into_iter().for_each(|side| side.sync());
    let process = running.start(&running.online, &[]);
    until(|| running.contents() == idle.contents());
    queued.write("note", "one two");
    queued.write("new", b"\xff\x01");
    queued.queue();
    changed.write("other", "x");
    let all = [&idle, &running, &queued, &changed];
    let before = all.map(|side| side.contents());

    let ada = world.replica("ada").via(&hub);
    ada.ok(&["delete-room", "r", "--yes"]);
    process.finish().expect(1, "the room has been deleted");
    for side in all.into_iter().chain(all) {
        side.try_sync().expect(1, "the room has been deleted");
        side.start(&side.offline, &["--once"]).finish().expect(1, "the room has been deleted");
        side.online.ok(&["sync"]);
    }
    assert_eq!(all.map(|side| side.contents()), before);
    assert_eq!([ada.ok(&["rooms"]), ada.ok(&["dump", "r"])], ["", "{}"]);

    let advice = queued.try_sync().err;
    fs::remove_file(advice.trim_end().rsplit_once("remove ").unwrap().1).unwrap();
    queued.sync();
    assert_eq!(ada.ok(&["get", "r", "note"]), r#""one two""#);
    assert_eq!(queued.contents(), before[2]);
}

#[test]
fn a_folder_whose_replica_is_new_stops_at_a_deleted_room_too() {
    let world = World::new();
    let hub = world.hub();
    let (all, ada) = (sides(&world, &hub), world.replica("ada").via(&hub));
    for side in &all {
        side.write("note", "one");
        side.sync();
    }
    ada.ok(&["delete-room", "r", "--yes"]);
    let is_store = |path: &PathBuf| path.to_string_lossy().contains("/replica.");
    let stores = (0..3).flat_map(|side| files(&world.path(&format!("replica{side}"))));
    stores.filter(is_store).for_each(|path| fs::remove_file(path).unwrap());

    let [_online, offline, cut_off] = &all;
    offline.queue();
    cut_off.online.ok(&["sync", "r"]);
    cut_off.start(&cut_off.offline, &["--once"]).finish().expect(1, "only the hub can say");
    for side in &all {
        side.try_sync().expect(1, "the room has been deleted");
        side.online.ok(&["sync"]);
    }
    assert_eq!(ada.ok(&["rooms"]), "");
}

#[test]
fn an_erasure_is_no_failure_and_leaves_the_moves_of_other_cells() {
    let world = World::new();
    let hub = world.hub();
    let (ada, bob) = (world.replica("ada").via(&hub), world.replica("bob"));
    ada.ok(&["splice", "r", "p/draft", "0", "0", &format!("{MARKER}kept")]);
    ada.ok(&["splice", "r", "p/draft", "0", &MARKER.len().to_string(), ""]);
    bob.via(&hub).ok(&["sync", "r"]);
    bob.ok(&["splice", "r", "p/draft", "4", "0", "!"]);
    ada.ok(&["move", "r", "p/draft", "final"]);
    let mut watch = world.replica("cy").via(&hub).spawn(&["watch", "r"]);
    let (mut lines, mut events) = (watch.lines(), Http::to(&hub.url).events("/v1/changes?room=r"));
    lines.next();

    ada.ok(&["erase", "r", "p/", "--yes"]);
    assert_eq!(traces(&world), [""; 0]);
    assert_eq!(events.find_map(|mut event| event.remove("event")).unwrap(), "gap");
    assert_eq!(bob.via(&hub).ok(&["get", "r", "final"]), r#""kept!""#);
    assert!(lines.any(|line| line.contains("kept!")));
    assert_eq!(watch.terminate().err, "");
}
