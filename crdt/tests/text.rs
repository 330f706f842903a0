//! How a text behaves, through its public API.

use syncline_crdt::{ApplyError, Crdt, Delta, EditError, PeerId, Text, TextDelta};

fn text(peer: u64) -> Text {
    Text::new(PeerId::new(peer))
}

/// Inserts each string at its position, one after another.
fn typed(text: &mut Text, keys: &[(usize, &str)]) -> TextDelta {
    text.record(|text| keys.iter().for_each(|&(pos, key)| text.insert(pos, key).unwrap())).1
}

/// What two peers see after typing into empty texts at once.
fn merged(first: &[(usize, &str)], second: &[(usize, &str)]) -> String {
    let (mut ada, mut bob) = (text(1), text(2));
    let (from_ada, from_bob) = (typed(&mut ada, first), typed(&mut bob, second));
    ada.apply(&from_bob).unwrap();
    bob.apply(&from_ada).unwrap();
    assert_eq!(ada.to_string(), bob.to_string());
    ada.to_string()
}

#[test]
fn positions_count_unicode_scalars() {
    let mut text = text(1);
    text.insert(0, "a🦀é語").unwrap();
    text.splice(1, 2, "ß").unwrap();
    assert_eq!((text.to_string().as_str(), text.len()), ("aß語", 3));
}

#[test]
fn an_edit_out_of_range_changes_nothing() {
    let mut text = text(1);
    text.insert(0, "abc").unwrap();
    for (pos, count) in [(4, 0), (2, 2), (1, usize::MAX), (usize::MAX, 1)] {
        assert_eq!(text.splice(pos, count, "x"), Err(EditError::OutOfRange { pos, count, len: 3 }));
    }
    assert_eq!((text.to_string().as_str(), text.clock()), ("abc", 3));
}

#[test]
fn concurrent_forward_typing_stays_together_with_the_greater_peer_first() {
    assert_eq!(merged(&[(0, "a"), (1, "b")], &[(0, "x"), (1, "y")]), "xyab");
}

#[test]
fn concurrent_backward_typing_can_interleave() {
    assert_eq!(merged(&[(0, "b"), (0, "a")], &[(0, "y"), (0, "x")]), "xayb");
}

#[test]
fn an_edit_on_another_peers_unseen_text_waits_for_it() {
    let (mut ada, mut bob) = (text(1), text(2));
    bob.apply(&typed(&mut ada, &[(0, "ab")])).unwrap();
    let missing = ApplyError::MissingBase { peer: PeerId::new(1), counter: 2 };
    assert_eq!(text(3).apply(&typed(&mut bob, &[(2, "c")])), Err(missing));
}

#[test]
fn a_second_history_of_one_peer_is_refused() {
    let (mut original, mut copy) = (text(1), text(1));
    original.insert(0, "a").unwrap();
    copy.advance_clock(5);
    let forked = ApplyError::Forked { peer: PeerId::new(1), counter: 0 };
    assert_eq!(original.apply(&typed(&mut copy, &[(0, "b")])), Err(forked));
}

#[test]
fn a_partly_known_run_of_deletions_finishes_in_either_direction() {
    for positions in [[1, 1, 1], [3, 2, 1]] {
        let (mut ada, mut bob) = (text(1), text(2));
        bob.apply(&typed(&mut ada, &[(0, "abcde")])).unwrap();
        let ([first, ..], all) =
            ada.record(|ada| positions.map(|pos| ada.record(|ada| ada.delete(pos, 1)).1));
        bob.apply(&first).unwrap();
        bob.apply(&all).unwrap();
        assert_eq!(bob.to_string(), "ae");
        assert_eq!(bob.encode(), ada.encode());
    }
}

#[test]
fn a_snapshot_drops_deleted_text() {
    let mut text = text(1);
    let mut rng = fastrand::Rng::with_seed(1);
    text.insert(0, &(0..100_000).map(|_| rng.alphanumeric()).collect::<String>()).unwrap();
    text.delete(1, 99_998).unwrap();
    assert!(text.encode().len() < 100);
}

#[test]
fn text_that_compresses_beyond_the_expansion_limit_still_loads() {
    let mut text = text(1);
    text.insert(0, &"é".repeat(500_000)).unwrap();
    let loaded = Text::decode(PeerId::new(2), &text.encode()).unwrap();
    assert_eq!(loaded.to_string(), text.to_string());
}

#[test]
fn the_encodings_are_as_documented() {
    let mut text = text(7);
    assert_eq!(typed(&mut text, &[(0, "hi")]).encode(), b"t\x01\x01\x04\x07\x00\x02hi");
    assert_eq!(typed(&mut text, &[(2, "!")]).encode(), b"t\x01\x01\x05\x07\x02\x01\x01!");
    text.delete(0, 1).unwrap();
    let blocks: [&[u8]; 7] = [&[1, 7, 4, 0], b"i!", &[5, 0], &[1, 2], &[], &[2, 0], &[4]];
    let mut expected = b"T\x01".to_vec();
    for block in blocks {
        expected.extend([block.len() as u8; 2].iter().chain(block));
    }
    expected.extend(crc32fast::hash(&expected).to_le_bytes());
    assert_eq!(text.encode(), expected);
}
