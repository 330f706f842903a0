//! Damaged and forged encodings are refused, or else leave a sound text.

use fastrand::Rng;

use super::random_splice;
use crate::encoding::{Format, read_block, seal, write_block};
use crate::id::Id;
use crate::text::Direction;
use crate::text::delta::{Action, Op};
use crate::{ApplyError, Crdt, DecodeError, Delta, PeerId, Text, TextDelta, Version};

const ADA: PeerId = PeerId::new(1);
const BOB: PeerId = PeerId::new(2);

fn scribble(text: &mut Text, rng: &mut Rng, edits: usize) -> TextDelta {
    let mut caret = 0;
    let edit = |text: &mut Text| {
        for _ in 0..edits {
            let (pos, delete, insert) = random_splice(rng, &mut caret, text.len());
            text.splice(pos, delete, &insert).unwrap();
        }
    };
    text.record(edit).1
}

/// Ada's text, and a concurrent delta from Bob that it has yet to apply.
fn diverged(rng: &mut Rng) -> (Text, TextDelta) {
    let (mut ada, mut bob) = (Text::new(ADA), Text::new(BOB));
    bob.apply(&scribble(&mut ada, rng, 12)).unwrap();
    scribble(&mut ada, rng, 6);
    (ada, scribble(&mut bob, rng, 6))
}

fn damage(bytes: &mut Vec<u8>, rng: &mut Rng) {
    let Some(at) = rng.choice(0..bytes.len()) else { return };
    match rng.u8(..5) {
        0 => bytes.truncate(at),
        1 => bytes[at] = rng.u8(..),
        2 => {
            // The greatest numbers that the encoding can hold.
            let number = [rng.u8(0xf0..)].into_iter().chain([0xff; 8]).chain([1]);
            bytes.splice(at..=at, number);
        }
        _ => bytes[at] ^= 1 << rng.u8(..4),
    }
}

/// Damages one block of a snapshot, and makes the compression and the checksum right again.
fn forge(snapshot: &[u8], rng: &mut Rng) -> Vec<u8> {
    let mut reader = Format::TEXT_SNAPSHOT.sealed_reader(snapshot).unwrap();
    let mut blocks: Vec<_> = std::iter::from_fn(|| read_block(&mut reader).ok()).collect();
    damage(rng.choice(&mut blocks).unwrap(), rng);
    let mut writer = Format::TEXT_SNAPSHOT.writer();
    blocks.iter().for_each(|block| write_block(&mut writer, block));
    seal(writer)
}

fn assert_sound(text: &Text) {
    text.assert_invariants();
    let reloaded = Text::decode(ADA, &text.encode()).unwrap();
    assert_eq!(reloaded.to_string(), text.to_string());
    assert_eq!(text.to_string().chars().count(), text.len());

    // A forger can make a history that others refuse, but none that cannot be written out.
    let everything = text.delta_since(&Version::default());
    assert_eq!(TextDelta::decode(&everything.encode()).as_ref(), Ok(&everything));
    let mut copy = Text::new(BOB);
    if copy.apply(&everything).is_ok() {
        assert_eq!(copy.to_string().chars().count(), copy.len());
    }
    let mut collected = text.clone();
    collected.collect_tombstones(&text.version());
    assert_eq!(collected.to_string(), text.to_string());
}

#[test]
fn a_damaged_delta_applies_whole_or_not_at_all() {
    let rng = &mut Rng::with_seed(3);
    let (mut applied, mut refused) = (0, 0);
    for _ in 0..4_000 {
        let (mut text, delta) = diverged(rng);
        let mut bytes = delta.encode();
        damage(&mut bytes, rng);
        let Ok(delta) = TextDelta::decode(&bytes) else { continue };
        let before = (text.characters(), text.clock());
        if text.apply(&delta).is_ok() {
            applied += 1;
            assert_sound(&text);
        } else {
            refused += 1;
            assert_eq!((text.characters(), text.clock()), before);
        }
    }
    assert!(applied > 100 && refused > 100, "{applied} applied, {refused} refused");
}

#[test]
fn a_forged_snapshot_is_refused_or_sound() {
    let rng = &mut Rng::with_seed(4);
    let mut loaded = 0;
    for _ in 0..3_000 {
        let (mut text, delta) = diverged(rng);
        text.apply(&delta).unwrap();
        let mut forged = match Text::decode(ADA, &forge(&text.encode(), rng)) {
            Ok(forged) => forged,
            Err(DecodeError::BadData(_)) => continue,
            Err(error) => panic!("the header and the checksum are right, yet: {error}"),
        };
        loaded += 1;
        if forged.clock() < u64::MAX / 2 {
            scribble(&mut forged, rng, 4);
        }
        assert_sound(&forged);
    }
    assert!(loaded > 100, "{loaded} loaded");
}

#[test]
fn a_block_cannot_claim_more_memory_than_its_size_warrants() {
    let mut writer = Format::TEXT_SNAPSHOT.writer();
    writer.number(1_u64 << 40);
    writer.bytes(b"tiny");
    let error = Text::decode(ADA, &seal(writer)).unwrap_err();
    assert_eq!(error, DecodeError::BadData("a block claims too many bytes"));
}

/// Bob's deletions, one after another, of the given ranges of Ada's counters.
fn deletions(targets: &[(u64, u32)]) -> TextDelta {
    let mut previous = 0;
    let ops = targets.iter().map(|&(counter, len)| {
        let action =
            Action::Delete { target: Id::new(counter, ADA), direction: Direction::Forward };
        let op = Op { id: Id::new(previous + 100, BOB), len, previous, action };
        previous = op.last();
        op
    });
    TextDelta { ops: ops.collect() }
}

#[test]
fn senseless_deletions_are_told_apart_from_early_ones() {
    let mut text = Text::new(ADA);
    text.insert(0, "abc").unwrap();
    text.splice(2, 1, "d").unwrap();
    assert_eq!(text.check(&deletions(&[(1, 2), (3, 1)])), Ok(()));
    assert_eq!(
        text.check(&deletions(&[(3, 3)])),
        Err(ApplyError::UnknownCharacter { peer: ADA, counter: 4 })
    );
    assert_eq!(
        text.check(&deletions(&[(5, 2)])),
        Err(ApplyError::MissingBase { peer: ADA, counter: 6 })
    );
    assert_eq!(
        text.check(&deletions(&[(2, 2), (1, 2)])),
        Err(ApplyError::RepeatedDeletion { peer: BOB })
    );
}
