//! The keyed CRDT plane, and liveness on it.

use syncline_replica::{CrdtPlane, Derived, PlaneError};
use syncline_wire::plain::{CrdtOp, CrdtSync, Payload, Stamp};
use syncline_wire::{NodeId, PeerId};

fn planes<const N: usize>() -> [CrdtPlane; N] {
    std::array::from_fn(|peer| CrdtPlane::new(PeerId::new(peer as u64 + 1)))
}

fn frame(key: &str, wall_time: u64, logical: u64, peer: u64) -> CrdtSync {
    let stamp = Stamp { wall_time, logical, peer: PeerId::new(peer) };
    let (node, state) = (NodeId::new(1), Payload::Inline(key.to_owned().into()));
    CrdtSync {
        frontier: Vec::new(),
        ops: vec![CrdtOp { node, key: key.parse().ok(), stamp, state }],
    }
}

/// Has `one` advertise, and both answer until neither has more to say.
fn converse<'a>(mut one: &'a mut CrdtPlane, mut other: &'a mut CrdtPlane) {
    let mut next = Some(one.advertisement());
    for _ in 0..4 {
        let Some(frame) = next else { return };
        other.ingest(&frame).unwrap();
        next = other.answer(&frame);
        (one, other) = (other, one);
    }
    panic!("the exchange does not end");
}

#[test]
fn two_keys_with_one_node_id_both_reach_everyone() {
    let [mut ada, mut bob] = planes();
    ada.ingest(&frame("left", 5, 0, 8)).unwrap();
    bob.ingest(&frame("right", 5, 0, 9)).unwrap();
    converse(&mut ada, &mut bob);
    for plane in [ada, bob] {
        assert_eq!(
            [plane.bytes("left"), plane.bytes("right")],
            [Some(&b"left"[..]), Some(b"right")]
        );
    }
}

#[test]
fn a_frontier_without_its_writes_leaves_them_requested() {
    let [mut ada, mut bob] = planes();
    ada.set("k".parse().unwrap(), "v", 10).unwrap();
    for _ in 0..2 {
        assert_eq!(bob.ingest(&ada.advertisement()), Ok(0));
        assert_eq!(bob.answer(&ada.advertisement()), Some(CrdtSync::default()));
    }
    converse(&mut ada, &mut bob);
    assert_eq!(bob.bytes("k"), Some(&b"v"[..]));
}

#[test]
fn a_stamp_from_the_future_locks_no_key_and_drags_no_other() {
    let [mut ada, mut bob] = planes();
    ada.ingest(&frame("k", 1 << 60, u64::MAX, 9)).unwrap();
    ada.set("k".parse().unwrap(), "mine", 10).unwrap();
    converse(&mut ada, &mut bob);
    let other = ada.set("other".parse().unwrap(), "later", 11).unwrap();
    assert_eq!(other.ops[0].stamp.wall_time, 11);
    converse(&mut ada, &mut bob);
    assert_eq!([bob.bytes("k"), bob.bytes("other")], [Some(&b"mine"[..]), Some(b"later")]);

    ada.ingest(&frame("end", u64::MAX, u64::MAX, 9)).unwrap();
    assert!(matches!(ada.set("end".parse().unwrap(), "", 12), Err(PlaneError::ClockExhausted(_))));
}

#[test]
fn planes_with_wild_clocks_converge_through_any_pairs() {
    for seed in 0..100 {
        let (mut random, mut planes) = (fastrand::Rng::with_seed(seed), planes::<3>());
        for step in 0..40 {
            let at = random.usize(..3);
            let [one, other] =
                planes.get_disjoint_mut([at, (at + random.usize(1..3)) % 3]).unwrap();
            let (key, now) =
                (random.u8(..4).to_string(), random.u64(..100) << [0, 30][random.usize(..2)]);
            one.set(key.parse().unwrap(), step.to_string(), now).unwrap();
            assert_eq!(one.bytes(&key), Some(step.to_string().as_bytes()), "seed {seed}");
            if random.bool() {
                converse(one, other);
            }
        }
        let [ada, bob, cy] = &mut planes;
        converse(ada, bob);
        converse(bob, cy);
        converse(cy, ada);
        assert!(ada.since(&[]) == bob.since(&[]) && bob.since(&[]) == cy.since(&[]), "seed {seed}");
    }
}

#[test]
fn a_frame_past_the_limit_changes_nothing() {
    let mut plane = CrdtPlane::with_max_writes(PeerId::new(1), 1);
    let both = CrdtSync {
        frontier: Vec::new(),
        ops: [frame("a", 1, 0, 2).ops, frame("b", 2, 0, 2).ops].concat(),
    };
    assert_eq!((plane.ingest(&both), plane.scan("").count()), (Err(PlaneError::TooLarge(1)), 0));
    assert_eq!([1, 2].map(|time| plane.ingest(&frame("a", time, 0, 2))), [Ok(1), Ok(1)]);
}

#[test]
fn one_death_closes_all_of_a_process_s_documents_and_a_stale_close_closes_none() {
    let [mut editor, mut monitor] = planes();
    let mut live = Derived::<CrdtPlane, _>::new(|cells| Vec::from_iter(cells.live_documents()));
    for (document, process) in [("src/a.rs", "100"), ("b", "100"), ("b", "200")] {
        editor.open(document, process, 1).unwrap();
        editor.set_alive(process, true, 2).unwrap();
    }
    converse(&mut editor, &mut monitor);
    assert_eq!(live.changed(&monitor).unwrap(), &["b", "src/a.rs"]);

    editor.open("b", "200", 3).unwrap();
    monitor.close("b", "200", 4).unwrap();
    monitor.set_alive("100", false, 5).unwrap();
    converse(&mut editor, &mut monitor);
    assert_eq!(live.changed(&monitor).unwrap(), &["b"]);
    assert_eq!(editor.live_documents(), monitor.live_documents());

    monitor.close("b", "200", 6).unwrap();
    assert!(live.changed(&monitor).unwrap().is_empty());
    assert_eq!(editor.open("b", "1/2", 7), Err(PlaneError::NestedProcess));
}
