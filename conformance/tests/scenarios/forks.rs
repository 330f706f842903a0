//! A hub that is restored from a backup.

use serde_json::json;
use syncline_conformance::Direction::{ToHub, ToReplica};
use syncline_conformance::World;
use syncline_replica::{Limits, Outcome, Rules};
use syncline_wire::native::ReasonCode::{Lost, MissingBase};
use syncline_wire::native::{Cursor, Delta, Digest, Envelope, RoomFrame};
use syncline_wire::{Codec, Epoch};

use crate::script::*;

/// `a` has confirmed three saves, and the hub is back at the first.
fn restored(mut world: World) -> World {
    world.publish("a", [put("k", "old"), insert("text", 0, "a")]);
    let backup = world.hub_disk().clone();
    world.publish("a", [put("k", "lost")]);
    world.crash("a");
    world.publish("a", [insert("text", 1, "b")]);
    world.sync("reader");
    world.restore_hub(backup);
    world.events("a");
    world
}

fn archived(world: &mut World, name: &str) -> serde_json::Value {
    world.room(name).archives().map(|archive| json!(archive.cells().unwrap())).collect()
}

#[test]
fn lost_saves_become_drafts_and_the_queue_goes_on() {
    // The new history is shorter than the old, as long, longer, and compacted past it.
    for later_saves in [0, 2, 5, 80] {
        let mut world = restored(cramped_world());
        (0..later_saves).for_each(|_| world.publish("b", [add("n", 1)]));
        world.write("a", [insert("text", 2, "c")]);
        world.write("a", [put("other", 1)]);
        world.sync("a");

        let returned = world
            .answers("a")
            .into_iter()
            .filter(|answer| matches!(answer.outcome, Outcome::Returned(_)));
        assert_eq!(returned.count(), 3);
        world.crash("a");
        assert_eq!(world.drafts("a"), [Lost, Lost, MissingBase]);
        assert_eq!(
            (&world.cells("a")["k"], &world.cells("a")["other"]),
            (&json!("old"), &json!(1))
        );
        assert_eq!(archived(&mut world, "a"), json!([{"k": "lost", "text": "ab"}]));

        let ids: Vec<_> = world.room("a").drafts().map(|draft| draft.id()).collect();
        let (replica, room) = world.replica("a");
        ids.into_iter().for_each(|id| _ = replica.retry_draft(&room, id).unwrap());
        world.sync("a");
        world.sync("reader");
        assert_eq!(world.cells("reader"), world.cells("a"));
        assert_eq!(
            (&world.cells("a")["k"], &world.cells("a")["text"]),
            (&json!("lost"), &json!("abc"))
        );
        assert_eq!(archived(&mut world, "reader"), json!([{"k": "lost", "text": "ab"}]));
    }
}

#[test]
fn a_rewind_is_one_commit_wherever_the_replica_dies() {
    for steps in 0..12 {
        let mut world = restored(cramped_world());
        (0..9).for_each(|n| world.publish("b", [put(&format!("b/{n}"), n)]));
        world.connect("a");
        (0..steps).for_each(|_| _ = world.step("a"));
        world.crash("a");
        let state = (
            world.cells("a")["k"].clone(),
            world.drafts("a").len(),
            world.room("a").archives().len(),
        );
        assert!(state == (json!("lost"), 0, 0) || state == (json!("old"), 2, 1), "{state:?}");
        world.sync("a");
        assert_eq!((world.drafts("a"), world.room("a").archives().len()), (vec![Lost, Lost], 1));
        assert_eq!(world.cells("a"), world.cells("b"));
    }
}

#[test]
fn a_condition_on_a_lost_revision_does_not_hold_by_chance() {
    let mut world = restored(world());
    world.write("a", [at_revision("k", 2), put("k", "blind")]);
    world.publish("b", [put("k", "also the second")]);
    world.sync("a");
    assert_eq!(world.cells("a")["k"], "also the second");
    assert_eq!(world.drafts("a"), [Lost; 3]);
}

#[test]
fn a_new_history_is_never_applied_on_top_of_the_old() {
    let mut world = restored(world());
    (0..2).for_each(|_| world.publish("b", [add("n", 1)]));
    world.connect("a");
    while !matches!(world.step("a").unwrap(), Some(RoomFrame::Subscribe(request)) if request.rewind)
    {
    }
    world.store_hub(None);
    world.in_flight("a", ToReplica).unwrap().clear();
    // This delta follows epoch 3, which is also where the replica is.
    world.publish("b", [add("n", 1)]);
    world.exchange("a");
    assert_eq!(world.cells("a"), json!({"k": "lost", "text": "ab"}));
    world.wait(std::time::Duration::from_secs(5));
    world.exchange("a");
    assert_eq!(world.cells("a"), json!({"k": "old", "text": "a", "n": 3}));
}

#[test]
fn the_snapshot_that_rewound_a_replica_cannot_do_it_again() {
    let mut world = restored(world());
    world.connect("a");
    let mut heard = Vec::new();
    while !world.is_synced("a") {
        while world.deliver("a", ToHub) {}
        world.store_hub(None);
        heard.extend(world.in_flight("a", ToReplica).unwrap().clone());
        while world.deliver("a", ToReplica) {}
        world.store("a");
    }
    world.write("a", [put("k", "new")]);
    world.exchange("a");
    world.in_flight("a", ToReplica).unwrap().extend(heard.into_iter().skip(1));
    world.exchange("a");
    assert!(world.is_synced("a"));
    assert_eq!((&world.cells("a")["k"], world.room("a").archives().len()), (&json!("new"), 1));
    assert_eq!(world.drafts("a"), [Lost, Lost]);
}

#[test]
fn what_has_left_the_window_is_still_in_the_archive() {
    let mut limits = Limits::default();
    limits.kept_bytes = 1;
    let mut world = restored(World::new(limits, 0));
    world.sync("a");
    assert_eq!(world.drafts("a"), [Lost]);
    assert_eq!(archived(&mut world, "a")[0]["k"], "lost");

    let id = world.room("a").archives().next().unwrap().id();
    let (replica, room) = world.replica("a");
    replica.discard_archive(&room, id).unwrap();
    world.store("a");
    world.crash("a");
    assert_eq!(archived(&mut world, "a"), json!([]));
}

#[test]
fn queued_edits_of_what_was_lost_do_not_hit_what_took_its_place() {
    let rules =
        Rules::new().mutator("say", |room, word: String| Ok(room.text("text")?.push(&word)?));
    let mut world = world().with_rules(rules);
    world.publish("a", [insert("text", 0, "x")]);
    let backup = world.hub_disk().clone();
    for name in ["a", "b"] {
        world.restore_hub(backup.clone());
        world.wait(DAY);
        world.save_with(name, calling("say", name), vec![]).unwrap();
        world.publish(name, [put("k", name)]);
    }
    world.write("a", [erase("text", 1)]);
    world.write("a", [delete("k")]);
    world.sync("a");
    assert_eq!(world.cells("a"), json!({"text": "xb", "k": "b"}));
    assert_eq!(world.drafts("a"), [Lost, Lost, MissingBase, Lost]);
}

#[test]
fn an_edit_after_a_lost_deletion_is_not_taken_for_one_from_before_it() {
    let mut world = world();
    let element = |value| edit(json!({"op": "set_add", "key": "set", "value": value}));
    world.publish("a", [element(1)]);
    let backup = world.hub_disk().clone();
    world.publish("a", [delete("set")]);
    world.write("a", [element(2)]);
    world.restore_hub(backup);
    world.sync("a");
    let has_landed = world.cells("a")["set"] == json!([1, 2]);
    assert_eq!(world.drafts("a").len(), if has_landed { 1 } else { 2 });
}

#[test]
fn an_addition_never_undoes_one_that_its_author_thought_returned() {
    let mut world = world();
    world.publish("b", [add("n", 100)]);
    let backup = world.hub_disk().clone();
    world.publish("b", [put("taken", 1)]);
    world.write("a", [absent("taken"), add("n", 1)]);
    world.copy("a", "a#copy");
    world.sync("a");
    world.write("a", [add("n", 10)]);
    world.restore_hub(backup);
    world.sync("a#copy");
    world.sync("a");
    assert_eq!((world.cells("a"), world.drafts("a").len()), (json!({"n": 101}), 2));
}

#[test]
fn a_hub_that_builds_on_an_unconfirmed_edit_cannot_make_the_room_unreadable() {
    let mut world = world();
    world.publish("a", [insert("text", 0, "a")]);
    world.frames("a");
    world.write("a", [insert("text", 1, "b")]);
    world.write("a", [insert("text", 2, "c")]);
    let submit = world.in_flight("a", ToHub).unwrap().pop_front().unwrap();
    let Ok(Envelope::Room { room, frame: RoomFrame::Submit(mut submit) }) =
        Codec::Protobuf.decode(submit)
    else {
        panic!("no saves")
    };
    let mut forged = submit.saves.pop().unwrap();
    forged.id.sequence = 99;
    let cursor = Cursor { epoch: Epoch::new(2), digest: Digest([7; 16]) };
    let frame = RoomFrame::Delta(Delta {
        base_epoch: Epoch::new(1),
        cursor,
        accepted_at: 0,
        saves: vec![forged],
    });
    world
        .in_flight("a", ToReplica)
        .unwrap()
        .push_back(Codec::Protobuf.encode(&Envelope::Room { room, frame }));
    world.deliver("a", ToReplica);
    world.store("a");

    world.crash("a");
    assert_eq!((world.cells("a"), world.room("a").pending()), (json!({}), 2));
    world.sync("a");
    assert_eq!(world.cells("a"), json!({"text": "abc"}));
}

#[test]
fn nothing_is_submitted_until_a_rewind_is_stored() {
    let mut world = restored(world());
    world.write("a", [put("later", 1)]);
    world.connect("a");
    // The hub's disk works, and the replica's does not.
    for _ in 0..20 {
        world.deliver("a", ToHub);
        world.store_hub(None);
        world.deliver("a", ToReplica);
    }
    assert_eq!(world.cells("a")["k"], "old");
    world.sync("reader");
    assert_eq!(world.cells("reader"), json!({"k": "old", "text": "a"}));
    world.exchange("a");
    world.sync("reader");
    assert_eq!(world.cells("reader")["later"], 1);
}
