//! Rich text against a plain model: Fugue's tree of single characters, and a list of marks that is searched in full.

use std::collections::BTreeMap;

use fastrand::Rng;
use syncline_crdt::rebase::{Aliases, Cause, Rebase, Withdrawn};
use syncline_crdt::revert::Revert;
use syncline_crdt::*;

/// A counter and a peer.
type Id = (u64, u64);
/// A character and whether the point is after it, or else an end of the text.
type Point = Option<(Id, bool)>;

#[derive(Clone, Default)]
struct Model {
    /// Each with where it hangs, and whether it is deleted.
    characters: BTreeMap<Id, (Point, char, bool)>,
    marks: BTreeMap<Id, (Point, Point, &'static str, JsonValue)>,
}

impl Model {
    fn order(&self) -> Vec<Id> {
        fn walk(children: &BTreeMap<Point, Vec<Id>>, point: Point, order: &mut Vec<Id>) {
            for &child in children.get(&point).into_iter().flatten().rev() {
                walk(children, Some((child, false)), order);
                order.push(child);
                walk(children, Some((child, true)), order);
            }
        }
        let (mut children, mut order) = (BTreeMap::<_, Vec<_>>::new(), Vec::new());
        self.characters
            .iter()
            .for_each(|(id, (point, ..))| children.entry(*point).or_default().push(*id));
        walk(&children, None, &mut order);
        order
    }

    fn visible(&self) -> Vec<Id> {
        self.order().into_iter().filter(|id| !self.characters[id].2).collect()
    }

    fn splice(&mut self, pos: usize, delete: usize, text: &str, (clock, peer): Id) {
        if delete > 0 && !text.is_empty() {
            self.splice(pos + 1, delete - 1, "", (clock, peer));
            self.splice(pos + 1, 0, text, (clock + delete as u64 - 1, peer));
            return self.splice(pos, 1, "", (clock, peer));
        }
        self.visible()[pos..pos + delete]
            .iter()
            .for_each(|id| self.characters.get_mut(id).unwrap().2 = true);
        let (order, mut left) =
            (self.order(), pos.checked_sub(1).map(|before| self.visible()[before]));
        let after = |left: Option<Id>| {
            left.map_or(0, |left| order.iter().position(|id| *id == left).unwrap() + 1)
        };
        let is_edge = |id: &&Id| {
            self.marks.values().any(|mark| [mark.0, mark.1].contains(&Some((**id, true))))
        };
        left = order[after(left)..]
            .iter()
            .take_while(|id| self.characters[id].2)
            .filter(is_edge)
            .last()
            .copied()
            .or(left);
        let mut point = left.map(|left| (left, true));
        if self.characters.values().any(|(other, ..)| *other == point) {
            point = Some((order[after(left)], false));
        }
        for (letter, counter) in text.chars().zip(clock + delete as u64 + 1..) {
            self.characters.insert((counter, peer), (point, letter, false));
            point = Some(((counter, peer), true));
        }
    }

    fn mark(
        &mut self,
        start: usize,
        end: usize,
        name: &'static str,
        value: JsonValue,
        (clock, peer): Id,
    ) {
        let (visible, is_link) = (self.visible(), name == "link");
        let start = match is_link && value == JsonValue::Null {
            true => start.checked_sub(1).map(|before| (visible[before], true)),
            false => Some((visible[start], false)),
        };
        let end = match is_link && value != JsonValue::Null {
            true => Some((visible[end - 1], true)),
            false => visible.get(end).map(|next| (*next, false)),
        };
        self.marks.insert((clock + 1, peer), (start, end, name, value));
    }

    fn merge(&mut self, other: &Self) {
        for (id, character) in &other.characters {
            self.characters.entry(*id).or_insert(*character).2 |= character.2;
        }
        self.marks.extend(other.marks.clone());
    }

    fn content(&self) -> RichContent {
        let ranks = BTreeMap::from_iter(self.order().into_iter().zip((2..).step_by(3)));
        let rank = |point: Point, edge| {
            point.map_or(edge, |(id, is_after)| ranks[&id] - 1 + 2 * usize::from(is_after))
        };
        let span = |id: Id| {
            let covering = self
                .marks
                .values()
                .filter(|mark| (rank(mark.0, 0)..rank(mark.1, usize::MAX)).contains(&ranks[&id]));
            let mut marks = Attributes::new();
            covering.for_each(|mark| _ = marks.insert(mark.2.to_owned(), mark.3.clone()));
            marks.retain(|_, value| *value != JsonValue::Null);
            RichSpan::Text(self.characters[&id].1.into(), marks)
        };
        self.visible().into_iter().map(span).collect()
    }
}

fn random_range(len: usize, random: &mut Rng) -> (usize, usize) {
    let start = if random.u8(..6) == 0 { 0 } else { random.usize(..=len) };
    (start, start + random.usize(..=(len - start).min(6)))
}

#[test]
fn replicas_match_the_model() {
    for seed in 0..120 {
        let mut random = Rng::with_seed(seed);
        let mut replicas =
            [1, 2, 3].map(|peer| (RichText::new(PeerId::new(peer)), Model::default()));
        for _ in 0..150 {
            let other = replicas[random.usize(..3)].clone();
            let (text, model) = &mut replicas[random.usize(..3)];
            let ((start, end), now) =
                (random_range(text.len(), &mut random), (text.clock(), text.peer().get()));
            match random.u8(..12) {
                0 | 1 => {
                    let delta = other.0.delta_since(&text.version()).encode();
                    text.apply(&RichTextDelta::decode(&delta).unwrap()).unwrap();
                    model.merge(&other.1);
                }
                2 => *text = RichText::decode(text.peer(), &text.encode()).unwrap(),
                3..6 if start < end => {
                    let name = ["bold", "link"][random.usize(..2)];
                    let value =
                        if random.u8(..3) == 0 { JsonValue::Null } else { random.u32(..3).into() };
                    text.mark(start..end, name, value.clone()).unwrap();
                    model.mark(start, end, name, value, now);
                }
                action => {
                    let (delete, typed) = (
                        if action < 8 { end - start } else { 0 },
                        ["a", "🦀b", "cde"][random.usize(..3)],
                    );
                    text.splice(start, delete, typed).unwrap();
                    model.splice(start, delete, typed, now);
                }
            }
            if random.u8(..4) == 0 {
                assert_eq!(text.content(), model.content(), "seed {seed}");
            }
        }
    }
}

fn random_edit(text: &mut RichText, random: &mut Rng) {
    let (start, end) = random_range(text.len(), random);
    let block = Block::new(["paragraph", "heading", "quote"][random.usize(..3)])
        .within(["list"].repeat(random.usize(..2)));
    let name = ["bold", "link", "comment"][random.usize(..3)];
    let embed = RichSpan::Embed(r#"{"image":"a"}"#.parse().unwrap(), Attributes::new());
    match random.u8(..12) {
        0..3 => text.mark(start..end, name, random.u32(..3)),
        3 => text.mark(start..end, name, JsonValue::Null),
        4 => text.split_block(start, &block),
        5 => text.set_block(start, &block),
        6 => text.replace(start, 0, &[embed].into_iter().collect()),
        7 | 8 => text.delete(start, end - start),
        _ => text.insert(start, ["a", "🦀b", "c\nd"][random.usize(..3)]),
    }
    .unwrap()
}

#[test]
fn patches_turn_a_copy_into_the_same() {
    for seed in 0..100 {
        let mut random = Rng::with_seed(seed);
        let [mut ada, mut bob, mut copy] = [1, 2, 3].map(|peer| RichText::new(PeerId::new(peer)));
        for _ in 0..60 {
            random_edit(&mut bob, &mut random);
            let ((), patches) = ada.with_patches(|ada| match random.u8(..4) {
                0 => drop((ada.merge(&bob).unwrap(), bob.merge(ada).unwrap())),
                _ => random_edit(ada, &mut random),
            });
            patches.into_iter().for_each(|patch| copy.edit(&patch.into()).unwrap());
            assert_eq!(copy.content(), ada.content(), "seed {seed}");
        }
    }
}

#[test]
fn undoing_and_redoing_retrace_every_step() {
    for seed in 0..200 {
        let (mut random, mut text, mut copies) =
            (Rng::with_seed(seed), RichText::new(PeerId::new(1)), Aliases::for_copies());
        let mut steps = Vec::from_iter(
            (0..20).map(|_| (text.content(), text.observe(|it| random_edit(it, &mut random)).1)),
        );
        for _ in 0..3 {
            let undo = |(before, step): (RichContent, _)| {
                let (after, inverse) =
                    (text.content(), text.observe(|it| it.revert(&step, &mut copies).unwrap()).1);
                assert_eq!(text.content(), before, "seed {seed}");
                (after, inverse)
            };
            steps = steps.into_iter().rev().map(undo).collect();
        }
    }
}

#[test]
fn what_survives_a_rebase_keeps_its_order_and_a_reissue_is_the_same() {
    let mut survivors = 0;
    for seed in 0..400 {
        let (mut random, mut base) = (Rng::with_seed(seed), RichText::new(PeerId::new(1)));
        base.insert(0, "abcdefghij").unwrap();
        let [mut shown, mut survivor, mut again] =
            [2, 3, 4].map(|peer| base.fork(PeerId::new(peer)));
        let (mut withdrawn, mut aliases, mut fresh) =
            (Withdrawn::default(), Aliases::default(), '\u{4e00}'..);
        for number in 0..50 {
            let (start, end) = random_range(shown.len(), &mut random);
            let (edited, original) = shown.record(|text| match random.u8(..5) {
                0 => text.mark(start..end, ["bold", "link"][random.usize(..2)], number),
                _ => {
                    text.insert(start, &String::from_iter(fresh.by_ref().take(random.usize(1..3))))
                }
            });
            edited.unwrap();
            again.apply(&again.reissue(&original, &mut aliases).unwrap()).unwrap();
            let mut delta = original.clone();
            match random.u8(..6) > 0 && RichText::rebase(&mut delta, 0, &mut withdrawn).is_ok() {
                true => survivor.apply(&RichTextDelta::decode(&delta.encode()).unwrap()).unwrap(),
                false => RichText::withdraw(&original, 0, Cause(number), &mut withdrawn),
            }
        }
        let kept = survivor.plain();
        assert_eq!(kept, shown.plain().replace(|letter| !kept.contains(letter), ""), "seed {seed}");
        assert_eq!(again.content(), shown.content(), "seed {seed}");
        survivors += survivor.len();
    }
    assert!(survivors > 400 * 40, "{survivors}");
}

#[test]
fn a_pack_gives_back_each_delta() {
    let (mut random, mut text) = (Rng::with_seed(1), RichText::new(PeerId::new(1)));
    let deltas = (0..300).map(|_| text.record(|it| random_edit(it, &mut random)).1);
    let deltas =
        Vec::from_iter(deltas.filter(|delta| !delta.is_empty()).map(|delta| delta.encode()));
    let (packed, mut unpacked) =
        (TextDelta::pack::<true>(deltas.iter().map(Vec::as_slice)).unwrap(), Vec::new());
    TextDelta::unpack::<true>(&packed, deltas.len(), &mut |delta| unpacked.push(delta.to_vec()))
        .unwrap();
    assert_eq!(unpacked, deltas);
    let mut other = RichText::new(PeerId::new(2));
    other.apply(&RichTextDelta::joined(&packed).unwrap()).unwrap();
    assert_eq!(other.content(), text.content());
}
