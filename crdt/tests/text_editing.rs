//! What an editor needs: units, patches, cursors, undo and diffs.

use fastrand::Rng;
use syncline_crdt::{Crdt, EditError, PeerId, Side, Text, TextPatch, UndoHistory, Unit};

const ADA: PeerId = PeerId::new(1);
const BOB: PeerId = PeerId::new(2);
const UNITS: [Unit; 3] = [Unit::Scalar, Unit::Utf8, Unit::Utf16];

fn written(content: &str) -> Text {
    let mut text = Text::new(ADA);
    text.insert(0, content).unwrap();
    text
}

fn len_in(string: &str, unit: Unit) -> usize {
    match unit {
        Unit::Utf8 => string.len(),
        Unit::Utf16 => string.encode_utf16().count(),
        _ => string.chars().count(),
    }
}

/// The byte offset of `offset`, unless that is inside a character or past the end.
fn byte_offset(string: &str, offset: usize, unit: Unit) -> Option<usize> {
    let (mut bytes, mut counted) = (0, 0);
    while counted < offset {
        let width = string[bytes..].chars().next()?.len_utf8();
        counted += len_in(&string[bytes..bytes + width], unit);
        bytes += width;
    }
    (counted == offset).then_some(bytes)
}

fn patch(string: &mut String, patches: &[TextPatch], unit: Unit) {
    for TextPatch { pos, delete, insert, .. } in patches {
        assert!(*delete > 0 || !insert.is_empty());
        let [start, end] = [*pos, pos + delete].map(|at| byte_offset(string, at, unit).unwrap());
        string.replace_range(start..end, insert);
    }
}

fn random_string(rng: &mut Rng, max_len: usize) -> String {
    let letters = ['a', 'b', 'c', ' ', 'é', '語', '🦀'];
    (0..rng.usize(..=max_len)).map(|_| rng.choice(letters).unwrap()).collect()
}

fn scribble(text: &mut Text, rng: &mut Rng) {
    let pos = rng.usize(..=text.len());
    if rng.u8(..6) == 0 {
        (pos.saturating_sub(2)..pos).rev().for_each(|pos| text.delete(pos, 1).unwrap());
    } else {
        let delete = rng.usize(..=(text.len() - pos).min(2));
        text.splice(pos, delete, &random_string(rng, 4)).unwrap();
    }
}

#[test]
fn an_edit_of_emoji_at_any_offset_is_right_or_refused() {
    let content = "a🦀é👩‍👧語";
    for unit in UNITS {
        let len = len_in(content, unit);
        for (pos, delete) in (0..len + 2).flat_map(|pos| (0..6).map(move |delete| (pos, delete))) {
            let mut ada = written(content);
            let mut bob = ada.fork(BOB);
            let (result, delta) = ada.record(|text| text.splice_in(unit, pos, delete, "🙂"));
            let mut expected = content.to_owned();
            let verdict = match [pos, pos + delete].map(|at| byte_offset(content, at, unit)) {
                _ if pos + delete > len => Err(EditError::OutOfRange { pos, count: delete, len }),
                [None, _] => Err(EditError::NotABoundary { offset: pos }),
                [_, None] => Err(EditError::NotABoundary { offset: pos + delete }),
                [Some(start), Some(end)] => {
                    expected.replace_range(start..end, "🙂");
                    Ok(())
                }
            };
            bob.apply(&delta).unwrap();
            assert_eq!(result, verdict);
            assert_eq!([ada.to_string(), bob.to_string()], [expected.clone(), expected]);
        }
    }
}

#[test]
fn an_offset_out_of_range_is_refused_in_every_unit() {
    for (unit, mut text) in UNITS.into_iter().flat_map(|u| [(u, written("ab")), (u, written("é"))])
    {
        let before = text.version();
        for (pos, delete) in [(3, 0), (0, 3), (usize::MAX, 1), (1, usize::MAX)] {
            let refusal = text.splice_in(unit, pos, delete, "x");
            assert!(matches!(refusal, Err(EditError::OutOfRange { .. })));
        }
        let refusal = text.cursor_at(unit, usize::MAX, Side::Left);
        assert!(matches!(refusal, Err(EditError::OutOfRange { .. })));
        assert_eq!(text.version(), before);
    }
}

#[test]
fn conversions_follow_local_and_remote_edits_in_a_deep_tree() {
    let rng = &mut Rng::with_seed(1);
    let (mut ada, mut bob) = (Text::new(ADA), Text::new(BOB));
    for step in 0..3_000 {
        bob.apply(&ada.record(|text| scribble(text, rng)).1).unwrap();
        if step % 1_000 == 999 {
            bob = Text::decode(BOB, &bob.encode()).unwrap();
        }
        if rng.u8(..6) > 0 {
            continue;
        }
        let (string, pos) = (ada.to_string(), rng.usize(..=ada.len()));
        let head: String = string.chars().take(pos).collect();
        let unit = rng.choice(UNITS).unwrap();
        for text in [&ada, &bob] {
            assert_eq!(text.len_in(unit), len_in(&string, unit));
            assert_eq!(text.convert(pos, Unit::Scalar, unit), Ok(len_in(&head, unit)));
            assert_eq!(text.convert(len_in(&head, unit), unit, Unit::Scalar), Ok(pos));
        }
    }
}

#[test]
fn patches_turn_the_old_text_into_the_new() {
    for seed in 0..30 {
        let (rng, unit) = (&mut Rng::with_seed(seed), UNITS[seed as usize % 3]);
        let mut texts = [ADA, BOB].map(Text::new);
        for _ in 0..60 {
            let [from, into] = &mut texts;
            (0..rng.u8(..4)).for_each(|_| scribble(from, rng));
            if rng.u8(..4) == 0 {
                *from = Text::decode(from.peer(), &from.encode()).unwrap();
            }
            let mut shown = into.to_string();
            let patches = into.apply_with_patches(&from.delta_since(&into.version()), unit);
            patch(&mut shown, &patches.unwrap(), unit);
            assert_eq!(shown, into.to_string(), "seed {seed}");
            if rng.bool() {
                scribble(into, rng);
            }
            rng.shuffle(&mut texts);
        }
    }
}

#[test]
fn a_replacement_is_one_patch_and_a_typo_is_none() {
    let mut ada = written("🦀 tea, milk");
    let mut bob = ada.fork(BOB);
    ada.splice(2, 3, "coffeee").unwrap();
    ada.delete(8, 1).unwrap();
    let patches = bob.apply_with_patches(&ada.delta_since(&bob.version()), Unit::Utf16).unwrap();
    assert_eq!(
        serde_json::json!(patches),
        serde_json::json!([{"pos": 3, "delete": 3, "insert": "coffee"}])
    );
}

#[test]
fn cursors_stay_with_their_neighbour_on_every_replica() {
    let mut ada = written("ab🦀d");
    let cursors = [(0, Side::Left), (2, Side::Left), (2, Side::Right), (5, Side::Right)].map(
        |(pos, side)| {
            let sent = serde_json::to_string(&ada.cursor_at(Unit::Utf16, pos, side).unwrap());
            serde_json::from_str(&sent.unwrap()).unwrap()
        },
    );
    let positions = |text: &Text| cursors.map(|cursor| text.position_of(Unit::Utf16, cursor));
    assert_eq!(positions(&Text::new(BOB)), [Some(0), None, None, Some(0)]);
    assert_eq!(positions(&ada), [0, 2, 2, 5].map(Some));

    let mut bob = ada.fork(BOB);
    bob.insert(2, "🙂").unwrap();
    bob.insert(0, "x").unwrap();
    ada.merge(&bob).unwrap();
    assert_eq!(positions(&ada), [0, 3, 5, 8].map(Some));
    ada.delete(2, 3).unwrap();
    assert_eq!(positions(&Text::decode(BOB, &ada.encode()).unwrap()), [0, 2, 2, 3].map(Some));
}

#[test]
fn undo_after_a_concurrent_edit_takes_back_only_the_local_one() {
    let (mut ada, mut history) = (written("tea, milk"), UndoHistory::new(10));
    let mut bob = ada.fork(BOB);
    history.edit(&mut ada, |text| text.splice(0, 3, "coffee")).unwrap();
    bob.insert(9, ", jam").unwrap();
    bob.merge(&ada).unwrap();
    bob.splice(3, 1, "!").unwrap();
    ada.merge(&bob).unwrap();
    assert_eq!(ada.to_string(), "cof!ee, milk, jam");

    bob.apply(&ada.record(|text| history.undo(text, Unit::Scalar).unwrap()).1).unwrap();
    assert_eq!([ada.to_string(), bob.to_string()], ["!tea, milk, jam"; 2]);
    bob.apply(&ada.record(|text| history.redo(text, Unit::Scalar).unwrap()).1).unwrap();
    assert_eq!([ada.to_string(), bob.to_string()], ["cof!ee, milk, jam"; 2]);
}

#[test]
fn undo_and_redo_retrace_every_state() {
    for seed in 0..40 {
        let rng = &mut Rng::with_seed(seed);
        let (mut text, mut history) = (written("start"), UndoHistory::new(100));
        let (mut states, mut now) = (vec![text.to_string()], 0);
        for _ in 0..100 {
            let mut shown = text.to_string();
            match rng.u8(..8) {
                0 => text = Text::decode(ADA, &text.encode()).unwrap(),
                1..4 => {
                    patch(&mut shown, &history.undo(&mut text, Unit::Utf8).unwrap(), Unit::Utf8);
                    now -= usize::from(now > 0);
                }
                4..6 => {
                    patch(&mut shown, &history.redo(&mut text, Unit::Utf8).unwrap(), Unit::Utf8);
                    now += usize::from(now + 1 < states.len());
                }
                _ => {
                    history.edit(&mut text, |text| {
                        (0..rng.u8(..3)).for_each(|_| scribble(text, rng));
                        text.insert(rng.usize(..=text.len()), "x").unwrap();
                    });
                    shown = text.to_string();
                    now += 1;
                    states.splice(now.., [shown.clone()]);
                }
            }
            assert_eq!([&text.to_string(), &shown], [&states[now]; 2], "seed {seed}");
            assert_eq!((history.can_undo(), history.can_redo()), (now > 0, now + 1 < states.len()));
        }
    }
}

#[test]
fn the_history_forgets_its_oldest_steps() {
    let (mut text, mut history) = (Text::new(ADA), UndoHistory::new(2));
    for key in ["a", "b", "c"] {
        history.edit(&mut text, |text| text.insert(text.len(), key)).unwrap();
    }
    while !history.undo(&mut text, Unit::Scalar).unwrap().is_empty() {}
    assert_eq!(text.to_string(), "a");
}

/// The fewest insertions and deletions that turn one string into the other.
fn distance(old: &str, new: &str) -> u64 {
    let mut row: Vec<u64> = (0..=new.chars().count() as u64).collect();
    for gone in old.chars() {
        let above = row.clone();
        row[0] += 1;
        for (at, come) in new.chars().enumerate() {
            row[at + 1] = if gone == come { above[at] } else { 1 + row[at].min(above[at + 1]) };
        }
    }
    row[row.len() - 1]
}

/// Sets the text, and returns how many characters that inserted or deleted.
fn cost_of_setting(old: &str, new: &str) -> u64 {
    let mut text = written(old);
    let clock = text.clock();
    text.set(new).unwrap();
    assert_eq!(text.to_string(), new);
    text.clock() - clock
}

#[test]
fn setting_makes_the_fewest_edits() {
    let rng = &mut Rng::with_seed(2);
    for _ in 0..500 {
        let (old, new) = (random_string(rng, 30), random_string(rng, 30));
        assert_eq!(cost_of_setting(&old, &new), distance(&old, &new), "{old:?} to {new:?}");
    }
}

#[test]
fn setting_a_long_text_finds_changes_that_are_far_apart() {
    let old: String = (0..10_000).map(|line| format!("line {line}\n")).collect();
    assert_eq!(cost_of_setting(&old, &old.replace("000\n", "000!\n")), 9);
}

#[test]
fn setting_a_long_text_without_structure_still_ends_in_it() {
    cost_of_setting(&"ab".repeat(20_000), &"cde".repeat(20_000));
    cost_of_setting(&"a".repeat(50_000), &format!("b{}b", "a".repeat(40_000)));
}
