//! What a refusal takes with it, and the edits that name cells and items by identity.

use serde_json::{Value, json};

use crate::harness::{Hub, Replica, World};

/// Makes a save that any hub returns, since no cell has this revision.
fn refused(edit: Value) -> String {
    json!([{"op": "expect", "key": "none", "if_revision": 999}, edit]).to_string()
}

fn splice(pos: usize, text: &str) -> Value {
    json!({"op": "splice", "key": "t", "pos": pos, "text": text})
}

fn drafts(replica: &Replica) -> Vec<Value> {
    replica.ok(&["drafts", "r"]).lines().map(|line| line.parse().unwrap()).collect()
}

/// `author` makes the queue, and `sender`, which may be a later release, syncs it.
fn one_refusal_returns_one_save(world: &World, hub: &Hub, author: &Replica, sender: &Replica) {
    author.via(hub).ok(&["splice", "r", "t", "0", "0", "ab"]);
    let typing = (0..200).map(|typed| splice(4 + typed, "x").to_string());
    let lines = Vec::from_iter([refused(splice(1, "no"))].into_iter().chain(typing));
    author.apply("r", lines.join("\n")).expect(0, "");
    sender.via(hub).run(&["sync"]).expect(3, "");
    let other = world.replica("other").via(hub);
    assert_eq!(other.ok(&["get", "r", "t"]), format!(r#""ab{}""#, "x".repeat(200)));

    other.ok(&["splice", "r", "t", "0", "0", ">> "]);
    let [draft] = &drafts(sender)[..] else { panic!("{:?}", drafts(sender)) };
    assert_eq!(draft["code"], "condition_failed");
    assert_eq!(sender.via(hub).ok(&["get", "r", "t"]), other.ok(&["get", "r", "t"]));
}

#[test]
fn the_saves_behind_a_refused_one_land() {
    let world = World::new();
    let replica = world.replica("a");
    one_refusal_returns_one_save(&world, &world.hub(), &replica, &replica);
}

#[test]
#[ignore = "needs the first release's binary"]
fn they_land_on_a_hub_of_the_first_release_and_from_a_queue_that_it_made() {
    let world = World::new();
    let (hub, replica) = (Hub::of_first_release(&world.path("hub")), world.replica("a"));
    one_refusal_returns_one_save(&world, &hub, &replica, &replica);

    let world = World::new();
    let replica = world.replica("a");
    one_refusal_returns_one_save(&world, &world.hub(), &replica.of_first_release(), &replica);
}

#[test]
fn items_are_edited_by_id_wherever_they_have_gone() {
    let world = World::new();
    let hub = world.hub();
    let (a, b) = (world.replica("a"), world.replica("b").via(&hub));
    let insert = |value| json!({"op": "sequence_insert", "key": "l", "pos": 0, "value": value});
    a.via(&hub).apply("r", json!(["C", "B", "A"].map(insert)).to_string()).expect(0, "");
    let items: Value = b.ok(&["get", "r", "l", "--ids"]).parse().unwrap();
    b.apply("r", r#"{"op":"sequence_move","key":"l","pos":1,"to":0}"#).expect(0, "");
    let remove = json!({"op": "sequence_remove", "key": "l", "id": items[1]["id"]}).to_string();
    a.via(&hub).apply("r", &remove).expect(0, "");
    assert_eq!(b.ok(&["get", "r", "l"]), r#"["A","C"]"#);
    a.apply("r", remove).expect(1, "has no item");
}

fn edits_follow_a_moved_cell(world: &World, hub: &Hub, reader: &Replica) {
    let (a, b) = (world.replica("a").via(hub), world.replica("b"));
    a.ok(&["splice", "r", "todo/7", "0", "0", "Fix"]);
    b.via(hub).ok(&["sync", "r"]);
    reader.ok(&["sync", "r"]);
    b.ok(&["splice", "r", "todo/7", "3", "0", " it"]);
    a.ok(&["move", "r", "todo/7", "done/7"]);
    b.via(hub).ok(&["sync"]);
    assert_eq!([&a, reader].map(|it| it.ok(&["dump", "r"])), [r#"{"done/7":"Fix it"}"#; 2]);
}

#[test]
fn a_cell_moves_with_its_identity_and_a_prefix_goes_in_one_save() {
    let world = World::new();
    let hub = world.hub();
    let c = world.replica("c").via(&hub);
    edits_follow_a_moved_cell(&world, &hub, &c);
    c.run(&["put", "r", "done/8", "1", "--if-present"]).expect(3, "absent");
    ["done/8", "doner"].into_iter().for_each(|key| _ = c.ok(&["put", "r", key, "1"]));
    c.run(&["move", "r", "done/8", "doner"]).expect(1, "already");
    c.ok(&["delete-prefix", "r", "done/"]);
    assert_eq!(c.ok(&["dump", "r"]), r#"{"doner":1}"#);
}

#[test]
#[ignore = "needs the first release's binary"]
fn an_old_reader_sees_a_move_and_an_old_hub_makes_it_a_draft() {
    let world = World::new();
    let hub = world.hub();
    edits_follow_a_moved_cell(&world, &hub, &world.replica("c").via(&hub).of_first_release());

    let hub = Hub::of_first_release(&world.path("old-hub"));
    let replica = world.replica("d").via(&hub);
    replica.ok(&["put", "r", "k", "1"]);
    replica.run(&["move", "r", "k", "j"]).expect(3, "");
    replica.run(&["put", "r", "k", "2", "--if-present"]).expect(3, "");
    assert_eq!((drafts(&replica).len(), &*replica.ok(&["dump", "r"])), (2, r#"{"k":1}"#));
}

#[test]
fn the_last_sync_and_the_hubs_limits_are_known_offline() {
    let (world, known) = (World::new(), ["last_synced", "hub_limits"]);
    let replica = world.replica("a");
    replica.ok(&["put", "r", "k", "1"]);
    assert_eq!(known.map(|name| replica.status()[name].is_null()), [true; 2]);
    replica.via(&world.hub()).ok(&["sync"]);
    assert!(replica.status()["last_synced"].is_string());
    assert_eq!(replica.status()["hub_limits"]["save_bytes"], 8 << 20);
}
