//! The promise under seeded faults: each save is accepted once, in order, or becomes a draft.

use std::collections::BTreeMap;
use std::time::Duration;

use fastrand::Rng;
use serde_json::{Value, json};
use syncline_conformance::{Direction, World};
use syncline_replica::{CellValue, Limits};

const NAMES: [&str; 3] = ["a", "b", "c"];

/// An edit of cells that are fought over: deleted, recreated as other kinds, and guarded.
fn contested_edit(random: &mut Rng) -> Value {
    let key = ["x", "y"][random.usize(..2)];
    match random.u8(..10) {
        0 => json!({"op": "delete", "key": key}),
        1 => json!({"op": "put", "key": key, "value": random.u8(..), "if_absent": random.bool()}),
        2 => json!({"op": "add", "key": key, "amount": 1}),
        3 => match random.u8(..8) {
            0 => json!({"op": "set_add", "key": "set", "value": random.u8(..3)}),
            1 => json!({"op": "set_remove", "key": "set", "value": random.u8(..3)}),
            2 => json!({"op": "assign", "key": "register", "value": random.u8(..)}),
            3 => json!({"op": "sequence_insert", "key": "list", "pos": 0, "value": random.u8(..)}),
            4 => json!({"op": "sequence_move", "key": "list", "pos": 0, "to": 1}),
            5 => json!({"op": "tree_split", "key": "tree", "path": [0], "pos": 1}),
            _ => {
                json!({"op": "tree_insert", "key": "tree", "path": [0], "leaf": "raw", "text": "ab"})
            }
        },
        _ => {
            json!({"op": "splice", "key": key, "pos": random.u8(..2), "delete": random.u8(..2), "text": "é!"})
        }
    }
}

/// Each save adds to one of two tallies and leaves a receipt, so that it can be traced.
fn save(world: &mut World, name: &str, random: &mut Rng) -> Option<String> {
    let receipt = format!("receipt/{}", random.u64(..));
    let contested: Vec<Value> = (0..random.u8(..3)).map(|_| contested_edit(random)).collect();
    let tally = if contested.is_empty() { "tally/calm" } else { "tally/contested" };
    let own = [
        json!({"op": "put", "key": receipt, "value": 0}),
        json!({"op": "add", "key": tally, "amount": 1}),
    ];
    let edits = serde_json::from_value(own.into_iter().chain(contested).collect()).unwrap();
    world.save(name, edits).ok().map(|_| receipt)
}

fn disturb(world: &mut World, name: &str, random: &mut Rng) {
    let direction = [Direction::ToHub, Direction::ToReplica][random.usize(..2)];
    match random.u8(..60) {
        0 => world.crash(name),
        1 => world.disconnect(name),
        2 if random.bool() => world.crash_hub(),
        3 => world.store_hub(Some(random.bool())),
        4..=6 => world.wait(Duration::from_millis(random.u64(..3000))),
        7..=10 => {
            if let Some(frames) =
                world.in_flight(name, direction).filter(|frames| !frames.is_empty())
            {
                let at = random.usize(..frames.len());
                match random.u8(..3) {
                    0 => drop(frames.remove(at)),
                    1 => frames.push_back(frames[at].clone()),
                    _ => frames.swap(0, at),
                }
            }
        }
        11..=16 => world.connect(name),
        17..=20 => _ = world.exchange(name),
        21..=28 => world.store_hub(None),
        29..=34 => world.store(name),
        _ => _ = world.deliver(name, direction),
    }
}

fn cells(world: &mut World, name: &str) -> BTreeMap<String, CellValue> {
    world.room(name).scan("").map(|(key, value)| (key.to_string(), value)).collect()
}

#[test]
fn every_save_is_accepted_once_in_order_or_comes_back() {
    let (mut all_accepted, mut all_returned) = (0, 0);
    for seed in 0..150 {
        let mut random = Rng::with_seed(seed);
        let mut limits = Limits::default();
        if seed % 2 == 0 {
            (limits.log_bytes, limits.batch_bytes, limits.in_flight_bytes) = (1500, 400, 1200);
        }
        let mut world = World::new(limits, seed);
        let mut receipts: BTreeMap<&str, Vec<String>> = BTreeMap::new();
        for _ in 0..500 {
            let name = NAMES[random.usize(..3)];
            match random.u8(..8) {
                0 => receipts.entry(name).or_default().extend(save(&mut world, name, &mut random)),
                _ => disturb(&mut world, name, &mut random),
            }
        }

        // The faults stop, and the links recover by themselves.
        for _ in 0..30 {
            world.wait(Duration::from_secs(3));
            for name in NAMES {
                world.connect(name);
                world.exchange(name);
            }
        }
        world.visit("newcomer", None).unwrap();
        let expected = cells(&mut world, "newcomer");
        let mut accepted = 0;
        for name in NAMES {
            assert!(world.is_synced(name), "seed {seed}");
            assert_eq!(world.exchange(name), 0, "seed {seed}");
            assert_eq!(cells(&mut world, name), expected, "seed {seed}");
            world.crash(name);
            assert_eq!(cells(&mut world, name), expected, "seed {seed}, from disk");

            let (room, made) = (world.room(name), receipts.remove(name).unwrap_or_default());
            let epochs: Vec<_> = made.iter().filter_map(|receipt| room.revision(receipt)).collect();
            assert!(epochs.is_sorted(), "seed {seed}");
            for draft in room.drafts() {
                let receipt = &json!(draft.edits()[0])["key"];
                assert!(!expected.contains_key(receipt.as_str().unwrap()), "seed {seed}");
            }
            assert_eq!(epochs.len() + room.drafts().len(), made.len(), "seed {seed}");
            accepted += epochs.len();
            all_returned += room.drafts().len();
        }
        let tallies =
            world.room("newcomer").scan("tally/").map(|(_, tally)| tally.to::<usize>().unwrap());
        assert_eq!(tallies.sum::<usize>(), accepted, "seed {seed}");
        assert_eq!(world.room("newcomer").epoch().get(), accepted as u64, "seed {seed}");
        all_accepted += accepted;
    }
    assert!(all_accepted > 1000 && all_returned > 100, "the workload misses an outcome");
}

#[test]
fn a_frame_that_takes_minutes_to_arrive_is_neither_given_up_nor_sent_again() {
    use Direction::{ToHub, ToReplica};
    for (slow, free) in [(ToHub, ToReplica), (ToReplica, ToHub)] {
        let mut world = World::new(Limits::default(), 0);
        world.connect("a");
        world.exchange("a");
        world
            .save("a", vec![serde_json::from_str(r#"{"op":"add","key":"n","amount":1}"#).unwrap()])
            .unwrap();
        let submit = world.in_flight("a", ToHub).unwrap()[0].clone();
        let mut submits = 0;
        for _ in 0..120 {
            world.wait(Duration::from_secs(1));
            world.deliver_part("a", slow);
            while let Some(frame) = world.in_flight("a", free).expect("the link is up").front() {
                submits += usize::from(*frame == submit);
                world.deliver("a", free);
                world.store_hub(None);
            }
        }
        let waiting = world.in_flight("a", ToHub).expect("the link is up");
        assert_eq!(submits + waiting.iter().filter(|frame| **frame == submit).count(), 1);
        assert!(waiting.iter().all(|frame| *frame == submit || frame.len() < 8), "only pings");
        world.exchange("a");
        assert!(world.is_synced("a"));
    }
}
