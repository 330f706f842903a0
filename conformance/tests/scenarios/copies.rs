//! Copies of one replica that rebase the saves they share, each by what it knows.

use fastrand::Rng;
use serde_json::json;
use syncline_conformance::World;
use syncline_wire::native::ReasonCode::{Contested, Lost, Skipped};

use crate::script::*;

/// Adds a bit of its own to `sum`, and leaves a cell that says so.
fn count(world: &mut World, bit: u32) {
    world.write("a", [add("sum", 1 << bit), put(&format!("bit/{bit}"), 1 << bit)]);
}

#[track_caller]
fn assert_each_counts_once(world: &mut World) -> i64 {
    world.sync("reader");
    let cells = world.cells("reader");
    let bits = cells.as_object().unwrap().iter().filter(|(key, _)| key.starts_with("bit/"));
    let sum: i64 = bits.map(|(_, bit)| bit.as_i64().unwrap()).sum();
    assert_eq!(cells["sum"], sum, "{cells}");
    sum
}

/// The hub has lost the saves of bits 1 and 2. The copy has the second in its queue, and `a` has had both accepted.
fn restored(queued_on_a: &[u32]) -> World {
    let mut world = world();
    count(&mut world, 0);
    world.sync("a");
    let backup = world.hub_disk().clone();
    count(&mut world, 1);
    world.sync("a");
    count(&mut world, 2);
    world.copy("a", "a#copy");
    world.sync("a");
    queued_on_a.iter().for_each(|bit| count(&mut world, *bit));
    world.restore_hub(backup);
    world
}

#[test]
fn an_addition_does_not_bring_back_a_lost_one_wherever_a_copy_cuts_in() {
    for steps in 0..20 {
        let mut world = restored(&[3, 4]);
        world.connect("a");
        (0..steps).for_each(|_| _ = world.step("a"));
        world.sync("a#copy");
        world.sync("a");
        assert_eq!(assert_each_counts_once(&mut world) & 0b11011, 0b11001, "after {steps} steps");
        assert_eq!(world.drafts("a"), [Lost, Lost]);
    }
}

#[test]
fn a_new_save_lands_after_a_copy_has_rebased_earlier_ones() {
    for is_reopened in [false, true] {
        let mut world = restored(&[]);
        world.sync("a#copy");
        world.sync("a");
        count(&mut world, 3);
        if is_reopened {
            world.crash("a");
        }
        world.sync("a");
        count(&mut world, 4);
        world.sync("a");
        assert_eq!(assert_each_counts_once(&mut world), 0b11101);
        assert_eq!(world.drafts("a"), [Lost, Lost]);
    }
}

#[test]
fn a_save_that_a_later_one_has_passed_does_not_land_behind_it() {
    let mut world = world();
    world.publish("a", [put("k", "kept")]);
    let backup = world.hub_disk().clone();
    world.write("a", [put("k", "earlier")]);
    world.copy("a", "a#copy");
    world.sync("a");
    world.restore_hub(backup);
    world.sync("a");
    world.publish("a", [put("k", "later")]);
    world.sync("a#copy");
    assert_eq!((world.cells("a#copy"), world.drafts("a#copy").len()), (json!({"k": "later"}), 1));
}

#[test]
fn copies_from_different_times_race_after_a_restore() {
    let mut unlucky = 0;
    for seed in 0..150 {
        println!("seed {seed}");
        let (mut world, mut random) = (world(), Rng::with_seed(seed));
        count(&mut world, 0);
        world.sync("a");
        let (backup, mut names) = (world.hub_disk().clone(), vec!["a".to_owned()]);
        for bit in 1..10 {
            count(&mut world, bit);
            if random.u8(..3) == 0 {
                names.push(format!("a#{bit}"));
                world.copy("a", &names[names.len() - 1]);
            }
            if random.u8(..3) == 0 {
                world.sync("a");
            }
        }
        world.restore_hub(backup);
        names.iter().for_each(|name| world.connect(name));
        for _ in 0..200 {
            let name = &names[random.usize(..names.len())];
            world.step(name);
            if random.u8(..40) == 0 {
                world.crash(name);
                world.connect(name);
            }
        }
        names.iter().for_each(|name| world.sync(name));
        assert_each_counts_once(&mut world);
        let mut drafts = names.iter().flat_map(|name| world.drafts(name));
        unlucky += u32::from(drafts.any(|code| ![Lost, Skipped].contains(&code)));
    }
    // An addition may come back because another copy has won the race, but seldom does.
    assert!(unlucky < 15, "{unlucky} runs had such drafts");
}

#[test]
fn an_edit_that_a_copy_has_gone_on_without_comes_back_and_can_be_retried() {
    let kinds = [
        json!({"op": "splice", "pos": 0, "text": "N"}),
        json!({"op": "rich_splice", "pos": 0, "text": "N"}),
        json!({"op": "sequence_insert", "pos": 0, "value": "N"}),
        json!({"op": "set_add", "value": "N"}),
        json!({"op": "doc_set", "path": "/N", "value": 0}),
        json!({"op": "tree_insert", "path": [0], "leaf": "raw", "text": "N"}),
    ];
    for mut kind in kinds {
        kind["key"] = "cell".into();
        let write = |world: &mut World, letter: &str| {
            world.write(
                "a",
                [edit(
                    serde_json::from_str::<serde_json::Value>(
                        &kind.to_string().replace('N', letter),
                    )
                    .unwrap(),
                )],
            )
        };
        let mut world = world();
        write(&mut world, "W");
        world.sync("a");
        let backup = world.hub_disk().clone();
        write(&mut world, "X");
        world.sync("a");
        let shared = write(&mut world, "Y");
        world.copy("a", "a#copy");
        world.sync("a");
        world.restore_hub(backup);
        world.sync("a");
        write(&mut world, "Z");
        world.sync("a");
        world.sync("a#copy");
        assert_eq!(world.drafts("a#copy"), [Lost, Contested], "{kind}");
        world.retry("a#copy", shared).unwrap();
        world.sync("a#copy");
        let cells = world.cells("a#copy").to_string();
        let shown = ["W", "X", "Y", "Z"].map(|letter| cells.contains(letter));
        assert_eq!(shown, [true, false, true, true], "{cells}");
    }
}
