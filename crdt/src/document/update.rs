//! Turning a document into a given value with few edits.
//!
//! It goes in rounds. Each compares some nodes with their new values, and leaves *gaps* where something is new and *spare*
//! nodes that are no longer wanted where they are. A gap takes a spare node that is equal, or has the same `id`, or stood
//! there. Those that then still differ are the next round. What is spare at the end is removed. A node whose `id`
//! no other has is taken from wherever it is.

use std::cmp::Reverse;
use std::collections::VecDeque;

use foldhash::{HashMap, HashSet};

use super::author::Spot;
use super::identified::Identified;
use super::nodes::{Body, NodeIndex};
use super::{Document, NodeKind};
use crate::text::hunks;
use crate::{EditError, JsonValue};

/// How many of the items that stood in a gap are compared with a new one.
const MOST_CANDIDATES: usize = 8;

/// A place in a map or a list, and what it is to hold.
struct Gap<'v> {
    parent: NodeIndex,
    place: Place<'v>,
    value: &'v JsonValue,
    filling: Filling,
}

enum Place<'v> {
    Key(&'v str),
    /// The first of a row of gaps: after the item that stays before them, if any, and in place of these.
    First(Option<NodeIndex>, Vec<NodeIndex>),
    Next,
}

#[derive(Clone, Copy, PartialEq)]
enum Filling {
    New,
    Moved(NodeIndex),
    Kept(NodeIndex),
}

/// What a spare node can be found by. One that says little moves only within its list.
#[derive(PartialEq, Eq, Hash)]
enum Likeness {
    Value(Option<NodeIndex>, JsonValue),
    Id(JsonValue),
}

impl Likeness {
    fn of_value(parent: NodeIndex, value: &JsonValue) -> Option<Self> {
        Some(Self::Value((value.fits(0) || is_empty(value)).then_some(parent), value.clone()))
    }

    fn of_id(_: NodeIndex, value: &JsonValue) -> Option<Self> {
        value.get("id").cloned().map(Self::Id)
    }
}

fn is_empty(value: &JsonValue) -> bool {
    matches!(value, JsonValue::List(items) if items.is_empty())
        || matches!(value, JsonValue::Map(all) if all.is_empty())
}

#[derive(Default)]
struct Spares {
    all: Vec<NodeIndex>,
    alike: HashMap<Likeness, VecDeque<NodeIndex>>,
    taken: HashSet<NodeIndex>,
    /// Those of them that stay where they are.
    kept: HashSet<NodeIndex>,
    identified: Identified,
}

impl Spares {
    fn add(&mut self, node: NodeIndex, parent: NodeIndex, value: &JsonValue, is_item: bool) {
        self.all.push(node);
        let likenesses = [Likeness::of_value(parent, value), Likeness::of_id(parent, value)]
            .into_iter()
            .flatten();
        for likeness in
            likenesses.filter(|it| is_item || !matches!(it, Likeness::Value(Some(_), _)))
        {
            self.alike.entry(likeness).or_default().push_back(node);
        }
    }

    fn has_any(&self) -> bool {
        !self.all.is_empty() || !self.identified.is_empty()
    }

    fn take(&mut self, likeness: Likeness) -> Option<NodeIndex> {
        let alike = self.alike.get_mut(&likeness)?;
        std::iter::from_fn(|| alike.pop_front()).find(|node| self.taken.insert(*node))
    }
}

impl Document {
    pub(super) fn update_node(
        &mut self,
        node: NodeIndex,
        value: &JsonValue,
    ) -> Result<(), EditError> {
        let mut round = vec![(node, value)];
        let mut spares =
            Spares { identified: Identified::new(self, node, value), ..Spares::default() };
        while !round.is_empty() {
            let mut gaps = Vec::new();
            round
                .drain(..)
                .try_for_each(|(node, value)| self.compare(node, value, &mut gaps, &mut spares))?;
            self.choose_in_place(&mut gaps, &mut spares, true);
            for gap in gaps.iter_mut().filter(|gap| gap.filling == Filling::New) {
                let found =
                    spares.identified.node_for(gap.value).filter(|it| spares.taken.insert(*it));
                gap.filling = found.map_or(Filling::New, Filling::Moved);
            }
            for likeness in
                if spares.all.is_empty() { &[][..] } else { &[Likeness::of_value, Likeness::of_id] }
            {
                for gap in gaps.iter_mut().filter(|gap| gap.filling == Filling::New) {
                    gap.filling = likeness(gap.parent, gap.value)
                        .and_then(|it| spares.take(it))
                        .map_or(Filling::New, Filling::Moved);
                }
            }
            self.choose_in_place(&mut gaps, &mut spares, false);
            let mut left = 0;
            for Gap { parent, place, value, filling } in gaps {
                let spot = match place {
                    Place::Key(key) => Spot::Key(parent, key),
                    Place::First(before, _) => {
                        Spot::After(parent, before.map_or(0, |before| self.slot_of(before)))
                    }
                    Place::Next => Spot::After(parent, left),
                };
                let node = match filling {
                    Filling::Kept(node) => node,
                    Filling::Moved(node) => {
                        self.move_node(node, spot);
                        node
                    }
                    // An old node may belong inside it.
                    Filling::New if !value.fits(1) && spares.has_any() => {
                        self.create_node(spot, NodeKind::of(value))
                    }
                    Filling::New => {
                        let built = self.build(spot, NodeKind::of(value), value)?;
                        left = self.slot_of(built);
                        continue;
                    }
                };
                left = self.slot_of(node);
                round.push((node, value));
            }
        }
        spares
            .all
            .iter()
            .filter(|node| !spares.taken.contains(node))
            .for_each(|node| self.remove_node(*node));
        Ok(())
    }

    /// For a node whose kind holds `value`.
    fn compare<'v>(
        &mut self,
        node: NodeIndex,
        value: &'v JsonValue,
        gaps: &mut Vec<Gap<'v>>,
        spares: &mut Spares,
    ) -> Result<(), EditError> {
        match (&self.node(node).body, value) {
            (Body::Map(_), JsonValue::Map(members)) => {
                for (_, gone) in
                    self.members(node).into_iter().filter(|(key, _)| !members.contains_key(*key))
                {
                    spares.add(gone, node, &self.shown_value(gone), false);
                }
                for (key, value) in members {
                    match self
                        .member(node, key)
                        .filter(|old| self.node(*old).kind().check(value).is_ok())
                        .filter(|old| spares.identified.allows(*old, value))
                    {
                        Some(old) => self.compare(old, value, gaps, spares)?,
                        None => gaps.push(Gap {
                            parent: node,
                            place: Place::Key(key),
                            value,
                            filling: Filling::New,
                        }),
                    }
                }
            }
            (Body::List(list), JsonValue::List(items)) => {
                self.compare_items(node, list.iter().collect(), items, gaps, spares)
            }
            _ if self.shown_value(node) == *value => {}
            _ => self.fill_leaf(node, value)?,
        }
        Ok(())
    }

    fn compare_items<'v>(
        &self,
        parent: NodeIndex,
        old: Vec<NodeIndex>,
        new: &'v [JsonValue],
        gaps: &mut Vec<Gap<'v>>,
        spares: &mut Spares,
    ) {
        let (values, mut numbers) =
            (Vec::from_iter(old.iter().map(|item| self.shown_value(*item))), HashMap::default());
        let [before, after] = [&values[..], new].map(|side| {
            let number = |value| {
                let next = numbers.len() as u32;
                *numbers.entry(value).or_insert(next)
            };
            Vec::from_iter(side.iter().map(number))
        });
        for (gone, come) in hunks(&before, &after) {
            gone.clone().for_each(|at| spares.add(old[at], parent, &values[at], true));
            let mut first =
                Some(Place::First(gone.start.checked_sub(1).map(|at| old[at]), old[gone].to_vec()));
            let gap = |value| Gap {
                parent,
                place: first.take().unwrap_or(Place::Next),
                value,
                filling: Filling::New,
            };
            gaps.extend(new[come].iter().map(gap));
        }
    }

    /// Fills gaps with items that stood there, in their order: those with the same `id`, or else the most similar without one.
    fn choose_in_place(&self, gaps: &mut [Gap<'_>], spares: &mut Spares, by_id: bool) {
        for row in gaps.chunk_by_mut(|_, next| matches!(next.place, Place::Next)) {
            let Place::First(_, stood) = &row[0].place else { continue };
            let (stood, mut passed) = (stood.clone(), 0);
            for Gap { value, filling, .. } in row {
                if let Filling::Kept(kept) = *filling {
                    passed += stood[passed..]
                        .iter()
                        .position(|node| *node == kept)
                        .map_or(0, |index| index + 1);
                }
                if *filling != Filling::New || value.get("id").is_some() != by_id {
                    continue;
                }
                let candidates =
                    (passed..stood.len()).take_while(|index| !spares.kept.contains(&stood[*index]));
                let candidates = candidates
                    .take(MOST_CANDIDATES)
                    .filter(|index| !spares.taken.contains(&stood[*index]));
                let scored = candidates.filter_map(|index| {
                    Some((self.similarity(stood[index], value)?, Reverse(index)))
                });
                if let Some((_, Reverse(index))) = scored.max() {
                    spares.taken.insert(stood[index]);
                    spares.kept.insert(stood[index]);
                    (*filling, passed) = (Filling::Kept(stood[index]), index + 1);
                }
            }
        }
    }

    /// How many plain members a node shares with a value, if it can be edited into that.
    fn similarity(&self, node: NodeIndex, value: &JsonValue) -> Option<usize> {
        let id = self.member(node, "id").map(|id| self.shown_value(id));
        self.node(node).kind().check(value).ok().filter(|()| id.as_ref() == value.get("id"))?;
        let is_same = |(key, member): &(&str, NodeIndex)| matches!(&self.node(*member).body, Body::Value(old, _) if Some(old) == value.get(key));
        Some(self.members(node).into_iter().filter(is_same).count())
    }
}
