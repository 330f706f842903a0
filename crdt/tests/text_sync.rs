//! Versions, merging, per-character operations and collection.

use fastrand::Rng;
use serde_json::json;
use syncline_crdt::{ApplyError, CharOp, Crdt, Delta, EditError, PeerId, Text, TextDelta, Version};

const ADA: PeerId = PeerId::new(1);
const BOB: PeerId = PeerId::new(2);
const EVE: PeerId = PeerId::new(3);

fn written(peer: PeerId, content: &str) -> Text {
    let mut text = Text::new(peer);
    text.insert(0, content).unwrap();
    text
}

fn reloaded(text: &Text) -> Text {
    Text::decode(text.peer(), &text.encode()).unwrap()
}

fn scribble(text: &mut Text, rng: &mut Rng) {
    let pos = rng.usize(..=text.len());
    if rng.u8(..4) == 0 {
        (pos.saturating_sub(3)..pos).rev().for_each(|pos| text.delete(pos, 1).unwrap());
    } else {
        let delete = rng.usize(..=(text.len() - pos).min(3));
        text.splice(pos, delete, rng.choice(["", "a", "bc", "dé🦀fg"]).unwrap()).unwrap();
    }
}

/// Three replicas with a tangled past.
fn diverged(rng: &mut Rng) -> [Text; 3] {
    let mut texts = [ADA, BOB, EVE].map(Text::new);
    for _ in 0..60 {
        let (actor, other) = (rng.usize(..3), texts[rng.usize(..3)].clone());
        match rng.u8(..10) {
            0 => texts[actor] = reloaded(&texts[actor]),
            1..4 => drop(texts[actor].merge(&other).unwrap()),
            _ => scribble(&mut texts[actor], rng),
        }
    }
    texts
}

fn merged(into: &Text, from: &Text) -> Text {
    let mut merged = into.clone();
    merged.merge(from).unwrap();
    merged
}

/// All that replicas must agree on. Only some of them still have the deleted letters.
fn state(text: &Text) -> (Version, Vec<CharOp>) {
    let blank = |op: CharOp| if op.deleted.is_some() { CharOp { ch: ' ', ..op } } else { op };
    (text.version(), text.char_ops_since(&Version::default()).map(blank).collect())
}

fn for_each_history(check: impl Fn([Text; 3], &mut Rng)) {
    for seed in 0..120 {
        println!("seed {seed}");
        let rng = &mut Rng::with_seed(seed);
        check(diverged(rng), rng);
    }
}

#[test]
fn merging_is_commutative_associative_and_idempotent() {
    for_each_history(|[a, b, c], _| {
        let mut ab = merged(&a, &b);
        assert_eq!(state(&ab), state(&merged(&b, &a)));
        assert_eq!(state(&merged(&ab, &c)), state(&merged(&a, &merged(&b, &c))));
        assert_eq!((ab.merge(&a), ab.merge(&b)), (Ok(false), Ok(false)));
    });
}

#[test]
fn a_delta_since_any_older_version_equals_a_merge() {
    for_each_history(|[a, b, c], _| {
        for version in [a.version(), a.version().common(&c.version()), Version::default()] {
            for sender in [&b, &reloaded(&b)] {
                let delta = sender.delta_since(&version);
                assert_eq!(TextDelta::decode(&delta.encode()).as_ref(), Ok(&delta));
                let mut receiver = a.clone();
                receiver.apply(&delta).unwrap();
                assert_eq!(state(&receiver), state(&merged(&b, &a)));
            }
        }
        assert!(a.delta_since(&a.version()).is_empty());
        assert_eq!(a.delta_since(&Version::default()).last_counter(), a.clock());
    });
}

#[test]
fn per_character_operations_in_any_order_equal_a_merge() {
    for_each_history(|[mut a, b, _], rng| {
        let expected = state(&merged(&a, &b)).1;
        let mut ops: Vec<_> = b.char_ops_since(&a.version()).collect();
        ops.extend_from_within(..ops.len() / 2);
        rng.shuffle(&mut ops);
        a.apply(&a.delta_from_char_ops(ops).unwrap()).unwrap();
        assert_eq!(state(&a).1, expected);
    });
}

#[test]
fn per_character_operations_have_the_form_of_the_specification() {
    let mut text = written(ADA, "hi");
    text.delete(1, 1).unwrap();
    let id = |counter| json!({"counter": counter, "peer": 1});
    let expected = json!([
        {"id": id(1), "ch": "h", "origin": null, "deleted": null},
        {"id": id(2), "ch": "i", "origin": id(1), "deleted": id(3)},
    ]);
    assert_eq!(json!(text.char_ops_since(&Version::default()).collect::<Vec<_>>()), expected);
}

#[test]
fn per_character_operations_that_make_no_sense_are_refused() {
    let mut sender = written(ADA, "a");
    sender.insert(0, "b").unwrap();
    let [b, a] = state(&sender).1[..] else { panic!("two characters were typed") };
    let mut text = Text::new(BOB);
    let refusal = Err(ApplyError::Inconsistent { peer: ADA, counter: 1 });
    assert_eq!(text.delta_from_char_ops([CharOp { origin: Some(b.id), ..a }]), refusal);
    assert_eq!(text.delta_from_char_ops([CharOp { deleted: Some(a.id), ..a }]), refusal);
    assert_eq!(text.delta_from_char_ops([a, CharOp { ch: 'x', ..a }]), refusal);
    text.apply(&text.delta_from_char_ops([b]).unwrap()).unwrap();
    assert_eq!(text.delta_from_char_ops([a]), refusal);
}

#[test]
fn a_fork_types_on_under_its_own_id() {
    let mut ada = written(ADA, "ab");
    let mut bob = ada.fork(BOB);
    ada.apply(&bob.record(|text| text.insert(2, "c")).1).unwrap();
    assert_eq!(ada.to_string(), "abc");
    assert_eq!(ada.version(), Version::from_iter([(ADA, 2), (BOB, 3)]));
}

#[test]
fn a_missing_delta_is_noticed_and_repaired() {
    let (mut ada, mut bob) = (Text::new(ADA), Text::new(BOB));
    let [first, _, third] = ["a", "b", "c"].map(|key| ada.record(|text| text.insert(0, key)).1);
    bob.apply(&first).unwrap();
    assert_eq!(bob.apply(&third), Err(ApplyError::MissingBase { peer: ADA, counter: 2 }));
    assert_ne!(bob.version(), ada.version());
    bob.apply(&ada.delta_since(&bob.version())).unwrap();
    bob.apply(&third).unwrap();
    assert_eq!(state(&bob), state(&ada));
}

#[test]
fn characters_without_text_must_all_be_deleted_by_their_delta() {
    // Peer 1 inserts five blanks, and deletes `count` of them from the first on.
    let delta = |count| TextDelta::decode(&[b't', 1, 2, 0x24, 1, 0, 5, 2, 5, count]).unwrap();
    let mut text = Text::new(BOB);
    assert_eq!(text.apply(&delta(4)), Err(ApplyError::MissingText { peer: ADA, counter: 5 }));
    assert_eq!(text.version(), Version::default());
    text.apply(&delta(5)).unwrap();
    assert_eq!((text.len(), text.tombstone_count()), (0, 5));
}

#[test]
fn a_billion_blanks_cost_no_more_than_their_delta() {
    let billion = [0x80, 0x94, 0xeb, 0xdc, 0x03];
    let bytes = [&[b't', 1, 2, 0x24, 1, 0][..], &billion, &[2], &billion, &billion].concat();
    let mut text = Text::new(BOB);
    text.apply(&TextDelta::decode(&bytes).unwrap()).unwrap();
    assert_eq!(reloaded(&text).tombstone_count(), 1_000_000_000);
    assert_eq!(reloaded(&text).delta_since(&Version::default()).encode(), bytes);
}

#[test]
fn counters_near_the_end_of_their_range_do_not_overflow() {
    let mut ada = Text::new(ADA);
    ada.advance_clock(1 << 60);
    ada.insert(0, "far").unwrap();
    ada.advance_clock(u64::MAX - 2);
    assert_eq!(ada.set("fairly"), Err(EditError::ClockExhausted));
    ada.splice(0, 1, "c").unwrap();
    assert_eq!(ada.insert(0, "s"), Err(EditError::ClockExhausted));

    let bob = merged(&Text::new(BOB), &reloaded(&ada));
    assert_eq!((bob.to_string(), bob.clock()), ("car".to_owned(), u64::MAX));
    assert_eq!(state(&bob), state(&ada));
}

#[test]
fn collecting_what_all_have_changes_no_later_merge() {
    for_each_history(|[a, b, c], rng| {
        let mut keeper = merged(&merged(&a, &b), &c);
        let mut collector = keeper.fork(BOB);
        let count = collector.collect_tombstones(&keeper.version());
        assert_eq!(collector.tombstone_count() + count, keeper.tombstone_count());
        assert_eq!(collector.version(), keeper.version());
        assert_eq!(state(&merged(&Text::new(EVE), &reloaded(&collector))), state(&collector));
        for _ in 0..10 {
            scribble(&mut keeper, rng);
            scribble(&mut collector, rng);
        }
        assert_eq!(
            merged(&keeper, &collector).to_string(),
            merged(&collector, &keeper).to_string()
        );
    });
}

#[test]
fn only_stable_deletions_are_collected() {
    let mut text = written(ADA, "abcd");
    text.delete(3, 1).unwrap();
    let stable = text.version();
    text.delete(2, 1).unwrap();
    assert_eq!(text.collect_tombstones(&stable), 1);
    assert_eq!(text.collect_tombstones(&text.version()), 1);
    assert_eq!((text.to_string(), text.tombstone_count()), ("ab".to_owned(), 0));
}

#[test]
fn after_a_collection_a_late_insert_is_no_orphan_and_an_old_replica_brings_nothing_back() {
    let mut ada = written(ADA, "abc");
    let mut old = ada.fork(BOB);
    ada.delete(2, 1).unwrap();
    assert_eq!(ada.collect_tombstones(&ada.version()), 1);
    let mut ada = reloaded(&ada);

    assert_eq!(ada.merge(&old), Ok(false));
    let empty = Version::default();
    let ops = old.char_ops_since(&empty);
    assert!(ada.delta_from_char_ops(ops).unwrap().is_empty());
    assert_eq!(old.merge(&ada), Err(ApplyError::Collected { peer: ADA, counter: 4 }));
    old.insert(3, "!").unwrap();
    assert_eq!(ada.merge(&old), Err(ApplyError::UnknownCharacter { peer: ADA, counter: 3 }));
    assert_eq!(ada.to_string(), "ab");
}

#[test]
fn a_replica_that_missed_another_peers_collected_deletion_is_told_so() {
    let mut ada = written(ADA, "abc");
    let mut bob = ada.fork(BOB);
    bob.delete(2, 1).unwrap();
    bob.collect_tombstones(&bob.version());
    assert_eq!(ada.merge(&bob), Err(ApplyError::Collected { peer: ADA, counter: 3 }));
}

#[test]
fn backspaces_that_arrive_across_a_concurrent_insert_are_all_passed_on() {
    let mut ada = written(ADA, "abcd");
    let (mut bob, mut eve) = (ada.fork(BOB), ada.fork(EVE));
    bob.insert(2, "X").unwrap();
    [3, 2].into_iter().for_each(|pos| ada.delete(pos, 1).unwrap());
    eve.merge(&ada).unwrap();
    [1, 0].into_iter().for_each(|pos| ada.delete(pos, 1).unwrap());
    bob.merge(&ada).unwrap();
    eve.merge(&bob).unwrap();
    assert_eq!((eve.to_string(), eve.version()), ("X".to_owned(), bob.version()));
}

#[test]
fn typing_goes_on_after_a_collection_mark_arrives() {
    let mut bob = written(BOB, "gone");
    bob.delete(0, 4).unwrap();
    bob.collect_tombstones(&bob.version());
    let mark = bob.delta_since(&Version::default());
    assert!(!mark.is_recordable());

    let mut ada = written(ADA, "a");
    ada.apply(&mark).unwrap();
    let mut eve = ada.fork(EVE);
    for key in ["b", "c"] {
        eve.apply(&ada.record(|ada| ada.insert(ada.len(), key)).1).unwrap();
    }
    assert_eq!(eve.to_string(), "abc");
}

#[test]
fn a_backspace_that_another_edit_has_cut_in_two_is_passed_on_from_any_tick() {
    let mut ada = Text::new(PeerId::new(1));
    ada.insert(0, "abcd").unwrap();
    let mut bob = ada.fork(PeerId::new(2));
    bob.insert(2, "X").unwrap();
    let mut stages = Vec::new();
    for pos in [3, 2, 1] {
        stages.push(ada.fork(PeerId::new(3)));
        ada.delete(pos, 1).unwrap();
    }
    bob.merge(&ada).unwrap();
    for mut reader in stages {
        reader.merge(&bob).unwrap();
        assert_eq!((reader.to_string().as_str(), reader.version()), ("aX", bob.version()));
    }
}
