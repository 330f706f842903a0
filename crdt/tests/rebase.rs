//! Deltas without the ones before them, and packs of deltas.

use fastrand::Rng;
use syncline_crdt::rebase::{Aliases, Cause, Rebase, Withdrawn};
use syncline_crdt::{Crdt, Delta, PeerId, Text, TextDelta};

const BASE: &str = "abcdefghij";

fn base() -> Text {
    let mut text = Text::new(PeerId::new(1));
    text.insert(0, BASE).unwrap();
    text
}

/// Types, deletes forwards and backwards, and jumps about. Each inserted character is a new one.
fn typing(text: &mut Text, random: &mut Rng, edits: u32) -> Vec<TextDelta> {
    let (mut caret, mut fresh) = (0, '\u{4e00}'..);
    let edit = |_| {
        caret = if random.u8(..6) == 0 { random.usize(..=text.len()) } else { caret };
        let (count, after) = (1 + random.usize(..5) / 3, text.len() - caret);
        let (pos, delete, insert) = match random.u8(..8) {
            0 | 1 if caret >= count => (caret - count, count, 0),
            2 if after >= count => (caret, count, random.usize(..2)),
            _ => (caret, 0, count),
        };
        caret = pos + insert;
        let insert = String::from_iter(fresh.by_ref().take(insert));
        text.record(|text| text.splice(pos, delete, &insert).unwrap()).1
    };
    (0..edits).map(edit).collect()
}

#[test]
fn a_pack_gives_back_each_delta_and_joins_them() {
    for seed in 0..200 {
        let mut text = base().fork(PeerId::new(2));
        let deltas = Vec::from_iter(
            typing(&mut text, &mut Rng::with_seed(seed), 80).iter().map(Delta::encode),
        );
        let packed = TextDelta::pack::<false>(deltas.iter().map(Vec::as_slice)).unwrap();
        let mut unpacked = Vec::new();
        TextDelta::unpack::<false>(&packed, deltas.len(), &mut |delta| {
            unpacked.push(delta.to_vec())
        })
        .unwrap();
        assert_eq!(unpacked, deltas, "seed {seed}");
        let mut other = base();
        other.apply(&TextDelta::joined(&packed).unwrap()).unwrap();
        assert_eq!((other.to_string(), other.version()), (text.to_string(), text.version()));

        assert!(TextDelta::unpack::<false>(&packed, deltas.len() - 1, &mut |_| {}).is_err());
        for at in 0..packed.len() {
            let mut damaged = packed.clone();
            damaged[at] ^= 1 << (seed % 8);
            let mut count = 0;
            _ = TextDelta::unpack::<false>(&damaged, deltas.len(), &mut |_| count += 1);
            assert!(count <= deltas.len());
        }
    }
}

#[test]
fn surviving_characters_keep_their_order() {
    let mut rebased_after_a_refusal = 0;
    for seed in 0..500 {
        let (mut random, mut shown) = (Rng::with_seed(seed), base().fork(PeerId::new(2)));
        let deltas = typing(&mut shown, &mut random, 60);
        let (mut all, mut survivor, mut withdrawn) = (base(), base(), Withdrawn::default());
        // Every character that there has been, in order, and whether the survivors leave it visible.
        let mut model = Vec::from_iter(BASE.chars().map(|ch| (ch, true)));
        let mut has_refused = false;
        for (original, number) in deltas.into_iter().zip(0..) {
            let before = all.to_string();
            all.apply(&original).unwrap();
            let (after, mut delta) = (all.to_string(), original.clone());
            let survives =
                random.u8(..8) > 0 && Text::rebase(&mut delta, 0, &mut withdrawn).is_ok();
            match survives {
                true => survivor.apply(&delta).unwrap(),
                false => Text::withdraw(&original, 0, Cause(number), &mut withdrawn),
            }
            has_refused |= !survives;
            rebased_after_a_refusal += u32::from(survives && has_refused);
            let mut at = 0;
            for ch in after.chars() {
                if !before.contains(ch) {
                    model.insert(at, (ch, survives));
                }
                at = model.iter().position(|(other, _)| *other == ch).unwrap() + 1;
            }
            let deleted =
                model.iter_mut().filter(|(ch, _)| before.contains(*ch) && !after.contains(*ch));
            deleted.for_each(|(_, is_visible)| *is_visible &= !survives);
        }
        let expected =
            String::from_iter(model.iter().filter(|(_, is_visible)| *is_visible).map(|(ch, _)| ch));
        assert_eq!(survivor.to_string(), expected, "seed {seed}");
    }
    assert!(rebased_after_a_refusal > 10_000, "{rebased_after_a_refusal}");
}

#[test]
fn reissued_deltas_make_the_same_text() {
    for seed in 0..200 {
        let mut first = base().fork(PeerId::new(2));
        let deltas = typing(&mut first, &mut Rng::with_seed(seed), 40);
        let (mut again, mut aliases) = (base().fork(PeerId::new(3)), Aliases::default());
        for delta in &deltas {
            again.apply(&again.reissue(delta, &mut aliases).unwrap()).unwrap();
        }
        assert_eq!(again.to_string(), first.to_string(), "seed {seed}");
    }
}
