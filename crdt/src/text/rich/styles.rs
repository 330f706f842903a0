//! Which marks hold where: the points at which any starts or ends, in document order, each with those that count
//! from there on.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use smallvec::SmallVec;

use crate::id::{Anchor, Id};
use crate::text::delta::{Mark, StyleKey};
use crate::text::{Place, Text};

/// Of more marks than this on one character, the latest count. Those that overlap are counted apart, so that comments
/// displace no formatting. It bounds the memory that a mark can claim.
const MOST_WINNERS: usize = 256;

/// The latest mark of each key, as indexes into the history, by falling id.
pub(super) type Winners = SmallVec<[u32; 4]>;

#[derive(Clone)]
pub(super) struct Boundary {
    pub anchor: Anchor,
    /// That of the anchor's character.
    pub place: Place,
    pub winners: Winners,
}

/// The first is the start of the text.
#[derive(Clone)]
pub(super) struct Styles(pub Vec<Boundary>);

/// A range that has the same marks throughout.
pub(super) struct Stretch<'a> {
    pub start: Anchor,
    pub end: Anchor,
    pub winners: &'a [u32],
}

/// Lets a mark compete for its key.
pub(super) fn admit(winners: &mut Winners, new: u32, marks: &[(Id, Mark)]) {
    let (id, mark) = &marks[new as usize];
    let rival =
        winners.iter().position(|old| marks[*old as usize].1.style.key() == mark.style.key());
    let at = winners.partition_point(|old| marks[*old as usize].0 > *id);
    match rival {
        Some(rival) if rival < at => return,
        Some(rival) => _ = winners.remove(rival),
        None => {}
    }
    winners.insert(at, new);
    if winners.len() > MOST_WINNERS {
        let is_alike =
            |at: &usize| marks[winners[*at] as usize].1.style.overlaps() == mark.style.overlaps();
        let excess = (0..winners.len()).filter(is_alike).nth(MOST_WINNERS);
        excess.into_iter().for_each(|at| _ = winners.remove(at));
    }
}

impl Boundary {
    fn at(anchor: Anchor, text: &Text) -> Self {
        let found =
            anchor.id().map(|id| text.history.find(id).expect("a mark's characters are checked"));
        Self {
            anchor,
            place: found.map_or(Place::default(), |rest| rest.start),
            winners: Winners::new(),
        }
    }

    /// Orders points, until the next edit. A character's own rank is between those of its two sides.
    fn rank(&self, text: &Text) -> u128 {
        match self.anchor {
            Anchor::Edge => 0,
            Anchor::Before(_) => rank_of(self.place, text) - 1,
            Anchor::After(_) => rank_of(self.place, text) + 1,
        }
    }

    fn rank_as_end(&self, text: &Text) -> u128 {
        if self.anchor == Anchor::Edge { u128::MAX } else { self.rank(text) }
    }
}

fn rank_of(character: Place, text: &Text) -> u128 {
    text.order.rank(character) << 2 | 2
}

impl Styles {
    /// Those of the history's first `count` marks.
    pub fn new(text: &Text, count: usize) -> Self {
        let (marks, mut events) = (&text.history.marks[..count], Vec::new());
        for ((_, mark), index) in
            marks.iter().zip(0..).filter(|((_, mark), _)| mark.character().is_none())
        {
            let [start, end] = [mark.start, mark.end].map(|anchor| Boundary::at(anchor, text));
            let (from, to) = (start.rank(text), end.rank_as_end(text));
            if from < to {
                events.push((from, start.place, index, true));
                events.extend((to < u128::MAX).then_some((to, end.place, index, false)));
            }
        }
        events.sort_unstable_by_key(|(rank, ..)| *rank);
        let (mut boundaries, mut open) = (vec![Boundary::at(Anchor::Edge, text)], Open::default());
        for here in events.chunk_by(|one, next| one.0 == next.0) {
            here.iter().for_each(|&(.., index, starts)| open.toggle(index, starts, marks));
            let (rank, place, index, starts) = here[0];
            let mark = &marks[index as usize].1;
            let latest =
                open.winners.iter().flat_map(|alike| alike.iter().rev().take(MOST_WINNERS));
            let mut winners = Winners::from_iter(latest.map(|(_, index)| *index));
            winners.sort_unstable_by_key(|index| Reverse(marks[*index as usize].0));
            boundaries.truncate(if rank == 0 { 0 } else { boundaries.len() });
            boundaries.push(Boundary {
                anchor: if starts { mark.start } else { mark.end },
                place,
                winners,
            });
        }
        Self(boundaries)
    }

    /// The index of the boundary that holds at a rank.
    fn holding(&self, rank: u128, text: &Text) -> usize {
        self.0.partition_point(|boundary| boundary.rank(text) <= rank) - 1
    }

    /// The same for a character, visible or not.
    pub fn holding_at(&self, character: Place, text: &Text) -> usize {
        self.holding(rank_of(character, text), text)
    }

    /// The index of the boundary at a point, which is made if need be.
    fn split(&mut self, point: Boundary, text: &Text) -> usize {
        let before = self.holding(point.rank(text), text);
        if self.0[before].anchor == point.anchor {
            return before;
        }
        self.0.insert(before + 1, Boundary { winners: self.0[before].winners.clone(), ..point });
        before + 1
    }

    pub fn add(&mut self, text: &Text, index: u32) {
        let mark = &text.history.marks[index as usize].1;
        let [start, end] = [mark.start, mark.end].map(|anchor| Boundary::at(anchor, text));
        if start.rank(text) < end.rank_as_end(text) {
            let from = self.split(start, text);
            let to = if mark.end == Anchor::Edge { self.0.len() } else { self.split(end, text) };
            self.0[from..to]
                .iter_mut()
                .for_each(|it| admit(&mut it.winners, index, &text.history.marks));
        }
    }

    /// The range between two points whose characters are here, cut at each boundary.
    pub fn stretches(&self, mut start: Anchor, end: Anchor, text: &Text) -> Vec<Stretch<'_>> {
        let (from, to) =
            (Boundary::at(start, text).rank(text), Boundary::at(end, text).rank_as_end(text));
        if from >= to {
            return Vec::new();
        }
        let within = &self.0[self.holding(from, text)..=self.holding(to - 1, text)];
        let ends = within[1..].iter().map(|next| next.anchor).chain([end]);
        let stretches = within.iter().zip(ends).map(|(Boundary { winners, .. }, end)| Stretch {
            start: std::mem::replace(&mut start, end),
            end,
            winners,
        });
        stretches.collect()
    }
}

/// The marks that have started and not ended, on a walk through the text.
#[derive(Default)]
struct Open<'a> {
    by_key: BTreeMap<StyleKey<'a>, BTreeSet<(Id, u32)>>,
    /// By whether they overlap.
    winners: [BTreeSet<(Id, u32)>; 2],
}

impl<'a> Open<'a> {
    fn toggle(&mut self, index: u32, starts: bool, marks: &'a [(Id, Mark)]) {
        let (id, mark) = &marks[index as usize];
        let rivals = self.by_key.entry(mark.style.key()).or_default();
        let winners = &mut self.winners[usize::from(mark.style.overlaps())];
        rivals.last().into_iter().for_each(|winner| _ = winners.remove(winner));
        _ = if starts { rivals.insert((*id, index)) } else { rivals.remove(&(*id, index)) };
        winners.extend(rivals.last());
    }
}
