//! Operations in the order that they were applied, found by id.
//!
//! A list that sees much coming and going is mostly this log, so an entry names others by their places in it.

use std::collections::BTreeMap;

use super::op::{Action, Op};
use crate::id::Id;
use crate::slots::Slot;
use crate::{ApplyError, PeerId, Version};

/// The index of an entry.
pub(super) type Place = u32;

#[derive(Clone, Debug)]
pub(super) struct Log<T> {
    entries: Vec<Entry>,
    /// Each author's places, by rising counter.
    authors: Vec<(PeerId, Vec<Place>)>,
    indexes: BTreeMap<PeerId, u32>,
    values: Vec<Option<T>>,
    unused_values: Vec<u32>,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Entry {
    counter: u64,
    author: u32,
    /// The insertion of its item, which may be this entry.
    pub item: Place,
    /// The slot that it has made, if any, and the entry that made the slot before.
    pub slot: Slot,
    origin: Place,
    /// An index into the values, or the place of what has superseded the value.
    link: u32,
    kind: Kind,
    content: Content,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Kind {
    Insert,
    Move,
    Replace,
    Remove,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Content {
    Nothing,
    Value,
    Superseded,
}

const NO_ORIGIN: Place = Place::MAX;

impl<T: Clone> Log<T> {
    pub fn new() -> Self {
        let (entries, authors, indexes, values, unused_values) = Default::default();
        Self { entries, authors, indexes, values, unused_values }
    }

    pub fn get(&self, place: Place) -> &Entry {
        &self.entries[place as usize]
    }

    pub fn id(&self, place: Place) -> Id {
        let entry = self.get(place);
        Id::new(entry.counter, self.authors[entry.author as usize].0)
    }

    pub fn value(&self, place: Place) -> Option<&T> {
        let entry = Some(self.get(place)).filter(|entry| entry.content == Content::Value)?;
        self.values[entry.link as usize].as_ref()
    }

    fn places_of(&self, peer: PeerId) -> &[Place] {
        self.indexes.get(&peer).map_or(&[], |index| &self.authors[*index as usize].1)
    }

    pub fn latest(&self, peer: PeerId) -> u64 {
        self.places_of(peer).last().map_or(0, |place| self.get(*place).counter)
    }

    pub fn version(&self) -> Version {
        self.indexes.keys().map(|peer| (*peer, self.latest(*peer))).collect()
    }

    pub fn find(&self, id: Id) -> Option<Place> {
        let places = self.places_of(id.peer);
        let found = places.binary_search_by_key(&id.counter, |place| self.get(*place).counter);
        Some(places[found.ok()?])
    }

    pub fn has_room_for(&self, ops: usize) -> bool {
        self.entries.len() + ops < i32::MAX as usize
    }

    /// `item` and `origin` are the places that the operation's ids stand for, and `slot` is what it has made.
    pub fn push(
        &mut self,
        op: Op<T>,
        item: Option<Place>,
        origin: Option<Place>,
        slot: Slot,
    ) -> Place {
        let place = self.entries.len() as Place;
        let author = *self.indexes.entry(op.id.peer).or_insert_with(|| {
            self.authors.push((op.id.peer, Vec::new()));
            self.authors.len() as u32 - 1
        });
        self.authors[author as usize].1.push(place);
        let kind = match op.action {
            Action::Insert { .. } => Kind::Insert,
            Action::Move { .. } => Kind::Move,
            Action::Replace { .. } => Kind::Replace,
            Action::Remove { .. } => Kind::Remove,
        };
        let (content, link) =
            op.value.map_or((Content::Nothing, 0), |value| (Content::Value, self.keep(value)));
        let (counter, item, origin) =
            (op.id.counter, item.unwrap_or(place), origin.unwrap_or(NO_ORIGIN));
        self.entries.push(Entry { counter, author, item, slot, origin, link, kind, content });
        place
    }

    fn keep(&mut self, value: T) -> u32 {
        let index = self.unused_values.pop().unwrap_or_else(|| {
            self.values.push(None);
            self.values.len() as u32 - 1
        });
        self.values[index as usize] = Some(value);
        index
    }

    /// Drops an entry's value in favour of another entry, and returns it.
    pub fn supersede(&mut self, loser: Place, winner: Place) -> Option<T> {
        let entry = &mut self.entries[loser as usize];
        let held = (entry.content == Content::Value).then_some(entry.link);
        (entry.content, entry.link) = (Content::Superseded, winner);
        self.unused_values.extend(held);
        self.values[held? as usize].take()
    }

    fn action(&self, place: Place) -> Action {
        let Entry { item, origin, kind, .. } = *self.get(place);
        let (item, origin) = (self.id(item), (origin != NO_ORIGIN).then(|| self.id(origin)));
        match kind {
            Kind::Insert => Action::Insert { origin },
            Kind::Move => Action::Move { item, origin },
            Kind::Replace => Action::Replace { item },
            Kind::Remove => Action::Remove { item },
        }
    }

    /// The operations that a replica at `version` lacks.
    pub fn since(&self, version: &Version) -> impl ExactSizeIterator<Item = Op<T>> {
        let mut news = Vec::new();
        for (peer, places) in &self.authors {
            let known = version.get(*peer);
            let first = places.partition_point(|place| self.get(*place).counter <= known);
            let before = |index: usize| index.checked_sub(1).map(|index| places[index]);
            news.extend((first..places.len()).map(|index| (places[index], before(index))));
        }
        // The order of ids is causal, and the same on every replica.
        news.sort_by_key(|(place, _)| self.id(*place));
        news.into_iter().map(|(place, before)| {
            let Entry { link, content, .. } = *self.get(place);
            Op {
                id: self.id(place),
                previous: before.map_or(0, |before| self.get(before).counter),
                action: self.action(place),
                value: self.value(place).cloned(),
                superseded_by: (content == Content::Superseded).then(|| self.id(link)),
            }
        })
    }

    pub fn check(&self, ops: &[Op<T>]) -> Result<(), ApplyError> {
        let (mut reached, mut earlier) = (BTreeMap::new(), BTreeMap::new());
        let latest_with = |reached: &BTreeMap<PeerId, u64>, peer| {
            reached.get(&peer).copied().unwrap_or_else(|| self.latest(peer))
        };
        for op in ops {
            let latest = |peer| latest_with(&reached, peer);
            let (peer, counter) = (op.id.peer, op.previous);
            match latest(peer) {
                known if op.id.counter <= known => continue,
                known if counter < known => return Err(ApplyError::Forked { peer, counter }),
                known if counter > known => return Err(ApplyError::MissingBase { peer, counter }),
                _ => {}
            }
            let require = |base: Id, suits: fn(Action) -> bool| {
                let found = self.find(base).map(|place| self.action(place));
                let Id { peer, counter } = base;
                match found.or_else(|| earlier.get(&base).copied()) {
                    Some(action) if suits(action) => Ok(()),
                    None if counter > latest(peer) => {
                        Err(ApplyError::MissingBase { peer, counter })
                    }
                    _ => Err(ApplyError::UnknownItem { peer, counter }),
                }
            };
            op.action
                .item()
                .map_or(Ok(()), |item| require(item, |action| action.item().is_none()))?;
            op.action
                .origin()
                .flatten()
                .map_or(Ok(()), |origin| require(origin, |action| action.origin().is_some()))?;
            reached.insert(peer, op.id.counter);
            earlier.insert(op.id, op.action);
        }
        let is_missing = |id: &Id| id.counter > latest_with(&reached, id.peer);
        if let Some(Id { peer, counter }) =
            ops.iter().filter_map(|op| op.superseded_by).find(is_missing)
        {
            return Err(ApplyError::MissingBase { peer, counter });
        }
        if self.has_room_for(ops.len()) { Ok(()) } else { Err(ApplyError::TooLarge) }
    }
}
