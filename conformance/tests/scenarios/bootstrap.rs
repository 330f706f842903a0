//! Snapshots, and compaction on both sides.

use serde_json::json;
use syncline_conformance::Direction::ToReplica;
use syncline_conformance::World;
use syncline_replica::{Event, Limits};
use syncline_wire::native::{ReasonCode, RoomFrame};

use crate::script::*;

fn fill(world: &mut World, cells: usize) {
    (0..cells).for_each(|n| _ = world.write("writer", [put(&format!("k/{n:03}"), n)]));
    world.sync("writer");
}

fn keys_sent(frames: &[RoomFrame]) -> Vec<&str> {
    let pages = frames.iter().filter_map(|frame| match frame {
        RoomFrame::SnapshotPage(page) => Some(&page.cells),
        _ => None,
    });
    pages.flatten().map(|cell| cell.key.as_str()).collect()
}

/// Takes pages until the replica has stored the one with `key`, and then kills it.
fn crash_after(world: &mut World, name: &str, key: &str) {
    world.connect(name);
    while !keys_sent(world.step(name).unwrap().as_slice()).contains(&key) {}
    world.store(name);
    assert_eq!(world.cells(name), json!({}), "nothing shows before the last page");
    world.crash(name);
    assert_eq!((world.cells(name), world.room(name).is_ready()), (json!({}), false));
}

#[test]
fn a_bootstrap_carries_on_after_a_crash_and_appears_at_once() {
    let mut world = cramped_world();
    fill(&mut world, 100);
    crash_after(&mut world, "new", "k/049");
    world.publish(
        "writer",
        [delete("k/001"), put("k/002", "changed"), put("k/002a", 0), delete("k/099")],
    );

    let frames = world.frames("new");
    let sent = keys_sent(&frames);
    assert_eq!((&sent[..3], sent.len()), (&["k/002", "k/002a", "k/050"][..], 51));
    assert_eq!(world.cells("new"), world.cells("writer"));
    let mut events = world.events("new");
    events.retain(|event| !matches!(event, Event::Rooms { .. }));
    assert!(matches!(&events[..], [Event::Changed { cells, .. }] if cells.len() == 99));
    world.crash("new");
    assert_eq!(world.cells("new"), world.cells("writer"));
    let (_, room) = world.replica("new");
    assert!(world.disk("new").load_replica(&room).unwrap().pages.is_empty());
}

#[test]
fn a_bootstrap_survives_a_crash_among_the_cells_that_it_had_to_take_again() {
    let mut world = cramped_world();
    fill(&mut world, 100);
    crash_after(&mut world, "new", "k/049");
    (0..12).for_each(|n| _ = world.write("writer", [put(&format!("k/{n:03}"), "again")]));
    world.sync("writer");
    crash_after(&mut world, "new", "k/003");
    world.publish("writer", [delete("k/000")]);
    assert_eq!(keys_sent(&world.frames("new")).len(), 61);
    assert_eq!(world.cells("new"), world.cells("writer"));
}

#[test]
fn a_bootstrap_starts_again_once_the_log_cannot_say_what_changed() {
    let mut world = cramped_world();
    fill(&mut world, 100);
    crash_after(&mut world, "new", "k/049");
    world.publish("writer", [delete("k/001")]);
    (0..60).for_each(|_| world.publish("writer", [add("n", 1)]));
    assert_eq!(keys_sent(&world.frames("new")).len(), 100);
    assert_eq!(world.cells("new"), world.cells("writer"));
}

#[test]
fn work_done_offline_during_a_compaction_merges_or_comes_back_after_exactly_one_resync() {
    let mut world = cramped_world();
    world.publish("a", [insert("text", 0, "ac"), insert("doomed", 0, "x")]);
    world.write("a", [insert("text", 1, "b")]);
    world.write("a", [insert("doomed", 1, "y")]);
    world.sync("b");
    world.publish("b", [insert("text", 2, "d"), delete("doomed")]);
    (0..60).for_each(|_| world.publish("b", [add("n", 1)]));
    world.crash_hub();

    let frames = world.frames("a");
    let count =
        |is_one: fn(&RoomFrame) -> bool| frames.iter().filter(|frame| is_one(frame)).count();
    // The deleted cell may have moved, so the replica goes on as a new writer, which it names.
    assert_eq!(count(|frame| matches!(frame, RoomFrame::Subscribe(_))), 2);
    assert_eq!(count(|frame| matches!(frame, RoomFrame::SnapshotPage(page) if page.index == 0)), 1);
    assert!(world.is_synced("a"));
    assert_eq!(world.cells("a"), json!({"text": "abcd", "n": 60}));
    assert_eq!(world.drafts("a"), [ReasonCode::DeadGeneration]);
    assert_eq!(world.room("a").archives().len(), 0);
}

#[test]
fn neither_store_grows_with_the_history() {
    let mut limits = Limits::default();
    (limits.log_bytes, limits.kept_bytes) = (4000, 4000);
    let mut world = World::new(limits, 0);
    let mut peaks = [[0; 2]; 2];
    for round in 0..400 {
        (0..20).for_each(|_| _ = world.write("a", [add("n", 1), put("k", round)]));
        world.sync("a");
        let sizes = [world.hub_disk().size(), world.disk("a").size()];
        peaks[round / 200] = std::array::from_fn(|side| sizes[side].max(peaks[round / 200][side]));
    }
    assert_eq!(world.cells("a")["n"], 8000);
    assert!((0..2).all(|side| peaks[1][side] < peaks[0][side] * 11 / 10), "{peaks:?}");
}

#[test]
fn a_full_room_returns_what_would_grow_it_and_takes_deletions() {
    let mut limits = Limits::default();
    (limits.room_bytes, limits.detail_bytes) = (4000, 0);
    let mut world = World::new(limits, 0);
    let kilobyte = "x".repeat(1000);
    (0..4).for_each(|n| world.publish("a", [put(&format!("k/{n}"), &*kilobyte)]));
    assert_eq!(world.drafts("a"), [ReasonCode::RoomFull]);

    // Refusals are remembered too, so in the end there is no space for more of them.
    for _ in 0..40 {
        world.crash("a");
        world.write("a", [put("more", &*kilobyte)]);
    }
    world.frames("a");
    let status = world.replica("a").0.status();
    assert!(status.pending > 0 && status.pending + status.drafts == 41, "{status:?}");
    assert!(world.room("a").error().is_some_and(|error| error.to_string().contains("quota")));

    world.sync("b");
    world.publish("b", [delete("k/0"), delete("k/1"), delete("k/2")]);
    for _ in 0..2 {
        world.wait(std::time::Duration::from_secs(1));
        world.frames("a");
    }
    assert!(world.room("a").revision("more").is_some());
}

#[test]
fn a_replica_that_has_missed_the_start_of_a_snapshot_does_not_call_itself_synced() {
    let mut world = cramped_world();
    world.frames("slow");
    (0..60).for_each(|n| world.publish("writer", [put(&format!("k/{n}"), n)]));
    world.in_flight("slow", ToReplica);
    world.store_hub(None);
    world.in_flight("slow", ToReplica).unwrap().pop_front().unwrap();
    world.exchange("slow");
    assert!(!world.is_synced("slow"));
    world.wait(std::time::Duration::from_secs(5));
    world.exchange("slow");
    assert_eq!(world.cells("slow"), world.cells("writer"));
}

#[test]
fn a_replica_that_deletes_many_crdts_goes_on_as_a_writer_that_snapshots_account_for() {
    let mut world = world();
    world.sync("a");
    world.frames("a");
    let keys = Vec::from_iter((0..5000).map(|number| format!("n/{number}")));
    world.save("a", keys.iter().map(|key| add(key, 1)).collect()).unwrap();
    world.save("a", keys.iter().map(|key| delete(key)).collect()).unwrap();
    world.write("a", [add("n/0", 7)]);
    let writers = world.frames("a").into_iter().find_map(|frame| match frame {
        syncline_wire::native::RoomFrame::Subscribe(subscribe) => Some(subscribe.unanswered.len()),
        _ => None,
    });
    assert_eq!((writers, world.cells("a")), (Some(2), json!({"n/0": 7})));
}
