//! Replicas that lack a kind of cell, and what an upgrade brings them.

use serde_json::json;
use syncline_conformance::World;
use syncline_replica::Edit;
use syncline_wire::native::KindSet;

use crate::script::*;

fn document(key: &str, amount: i64) -> Edit {
    edit(json!({"op": "doc_add", "key": key, "path": "/n", "amount": amount}))
}

/// `old` has synced without the cells `t0` to `t9`, and has been upgraded with two saves queued.
fn upgraded() -> World {
    let mut world = cramped_world();
    world.set_kinds("old", KindSet::default());
    world.publish("old", [add("n", 1)]);
    (0..10)
        .for_each(|number| world.publish("new", [document(&format!("t{number}"), 1), add("n", 1)]));
    world.sync("old");
    assert_eq!(world.cells("old"), json!({"n": 11}));
    world.write("old", [add("n", 100)]);
    world.set_kinds("old", KindSet::all());
    world.write("old", [document("t0", 5)]);
    world
}

#[test]
fn an_upgrade_brings_the_missed_cells_through_a_crash_at_any_step() {
    for steps in 0.. {
        let mut world = upgraded();
        world.connect("old");
        let has_ended = (0..steps).any(|_| world.step("old").is_none());
        world.crash("old");
        world.sync("old");
        world.sync("new");
        let cells = world.cells("old");
        assert_eq!(
            (&cells["n"], &cells["t0"]["n"], &cells["t9"]["n"]),
            (&json!(111), &json!(6), &json!(1))
        );
        assert_eq!(cells, world.cells("new"));
        assert_eq!(
            (world.room("old").drafts().count(), world.room("old").archives().count()),
            (0, 0)
        );
        if has_ended {
            return assert!(steps > 2);
        }
    }
}

#[test]
fn a_restore_during_that_is_noticed_at_any_step() {
    for steps in 0..12 {
        let mut world = upgraded();
        world.connect("old");
        (0..steps).for_each(|_| _ = world.step("old"));
        world.restore_hub(Default::default());
        world.publish("other", [document("t0", 70)]);
        world.sync("old");
        world.sync("other");
        assert_eq!(world.cells("old"), world.cells("other"));
        assert_eq!(world.room("old").archives().count(), 1, "after {steps} steps");
    }
}

#[test]
fn a_downgraded_replica_misses_nothing_when_it_is_upgraded_again() {
    let mut world = upgraded();
    world.sync("old");
    world.set_kinds("old", KindSet::default());
    world.publish("new", [document("t1", 1)]);
    world.sync("old");
    world.set_kinds("old", KindSet::all());
    world.sync("old");
    assert_eq!(world.cells("old")["t1"]["n"], json!(2));
}
