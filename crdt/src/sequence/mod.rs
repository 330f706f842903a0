//! A list whose items can move.
//!
//! Each insertion and each move makes a slot, and slots are ordered as the characters of a text
//! are. So a position is one id, however the list was built. An item fills the newest of its slots.

mod item_id;
mod log;
mod op;
mod patch;
mod rebase;
mod revert;

pub use item_id::{BadItemId, ItemId};
use log::{Log, Place};
pub use op::SequenceDelta;
use op::{Action, Op};
pub use patch::SequencePatch;

use crate::encoding::{Format, INCOHERENT};
use crate::id::Id;
use crate::recording::Recording;
use crate::slots::{Slot, Slots};
use crate::{ApplyError, Crdt, DecodeError, EditError, Element, PeerId, Version};

/// A list in which moving an item never duplicates it, nor loses a concurrent edit of it.
///
/// Of concurrent moves, or replacements, the one with the greatest id wins; to make that the latest,
/// pass the time to [`advance_clock`](Crdt::advance_clock) first. A removal always wins. Every
/// operation by index takes O(log n).
///
/// ```
/// use syncline_crdt::{Crdt, PeerId, Sequence};
///
/// let mut ada = Sequence::new(PeerId::new(1));
/// (1..=3).try_for_each(|number: u64| ada.push(number))?;
/// let mut bob = ada.fork(PeerId::new(2));
/// ada.move_to(0, 2)?;
/// bob.replace(0, 10)?;
/// ada.merge(&bob)?;
/// assert!(ada.iter().eq(&[2, 3, 10]));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug)]
pub struct Sequence<T> {
    peer: PeerId,
    clock: u64,
    log: Log<T>,
    slots: Slots,
    /// One for each slot.
    marks: Vec<Mark>,
    recording: Recording<Op<T>>,
    /// Set within [`with_patches`](Self::with_patches).
    patches: Option<Vec<SequencePatch<T>>>,
    /// Set while edits are observed.
    changes: Option<Vec<revert::Change<T>>>,
}

/// The operation that made a slot; and for an insertion, the state of its item.
#[derive(Clone, Copy, Debug, Default)]
struct Mark {
    maker: Place,
    current: Slot,
    /// The operation that has the item's value, or `None` once it is removed.
    value: Option<Place>,
}

impl<T: Element> Sequence<T> {
    /// The number of items.
    pub fn len(&self) -> usize {
        self.slots.len()
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The item at `index`.
    pub fn get(&self, index: usize) -> Option<&T> {
        self.value_of(self.item_at(index).ok()?)
    }

    /// The items, in order.
    pub fn iter(&self) -> impl Iterator<Item = &T> {
        self.slots.filled().filter_map(|slot| self.value_of(self.owner(slot)))
    }

    /// Their ids, in the same order.
    pub fn ids(&self) -> impl Iterator<Item = ItemId> {
        self.slots.filled().map(|slot| ItemId(self.log.id(self.owner(slot))))
    }

    /// The id of the item at `index`.
    pub fn id_at(&self, index: usize) -> Option<ItemId> {
        self.item_at(index).ok().map(|item| ItemId(self.log.id(item)))
    }

    /// Where an item is now, unless it was removed.
    pub fn index_of(&self, id: ItemId) -> Option<usize> {
        let item = self.log.find(id.0).filter(|item| self.log.get(*item).item == *item)?;
        self.standing(item).map(|(index, _)| index)
    }

    /// Inserts an item, so that it is at `index`.
    pub fn insert(&mut self, index: usize, value: T) -> Result<(), EditError> {
        let origin = index
            .checked_sub(1)
            .map(|before| self.slots.at(before).ok_or(self.out_of_range(index)))
            .transpose()?;
        self.edit(
            Action::Insert { origin: origin.map(|slot| self.slots.id(slot)) },
            None,
            origin,
            Some(value),
        )
    }

    /// Appends an item.
    pub fn push(&mut self, value: T) -> Result<(), EditError> {
        self.insert(self.len(), value)
    }

    /// Moves the item at `from`, so that it ends up at `to`.
    pub fn move_to(&mut self, from: usize, to: usize) -> Result<(), EditError> {
        let item = self.item_at(from)?;
        let before = if to > from { Some(to) } else { to.checked_sub(1) };
        let origin =
            before.map(|before| self.slots.at(before).ok_or(self.out_of_range(to))).transpose()?;
        self.edit(
            Action::Move {
                item: self.log.id(item),
                origin: origin.map(|slot| self.slots.id(slot)),
            },
            Some(item),
            origin,
            None,
        )
    }

    /// Gives the item at `index` a new value.
    pub fn replace(&mut self, index: usize, value: T) -> Result<(), EditError> {
        let item = self.item_at(index)?;
        self.edit(Action::Replace { item: self.log.id(item) }, Some(item), None, Some(value))
    }

    /// Removes the item at `index`.
    pub fn remove(&mut self, index: usize) -> Result<(), EditError> {
        let item = self.item_at(index)?;
        self.edit(Action::Remove { item: self.log.id(item) }, Some(item), None, None)
    }

    fn out_of_range(&self, index: usize) -> EditError {
        EditError::NoSuchIndex { index, len: self.len() }
    }

    fn item_at(&self, index: usize) -> Result<Place, EditError> {
        self.slots.at(index).map(|slot| self.owner(slot)).ok_or(self.out_of_range(index))
    }

    fn owner(&self, slot: Slot) -> Place {
        self.log.get(self.marks[slot as usize].maker).item
    }

    fn state(&self, item: Place) -> Mark {
        self.marks[self.log.get(item).slot as usize]
    }

    fn value_of(&self, item: Place) -> Option<&T> {
        self.log.value(self.state(item).value?)
    }

    fn edit(
        &mut self,
        action: Action,
        item: Option<Place>,
        origin: Option<Slot>,
        value: Option<T>,
    ) -> Result<(), EditError> {
        if !self.log.has_room_for(1) {
            return Err(EditError::TooLarge);
        }
        let id = Id::new(self.clock.checked_add(1).ok_or(EditError::ClockExhausted)?, self.peer);
        let op =
            Op { id, previous: self.log.latest(self.peer), action, value, superseded_by: None };
        self.recording.note(|| op.clone());
        self.integrate(op, item, origin.map(|slot| self.marks[slot as usize].maker));
        Ok(())
    }

    /// `item` and `origin` are what the operation's ids stand for here.
    fn integrate(&mut self, op: Op<T>, item: Option<Place>, origin: Option<Place>) {
        self.note_change(&op, item);
        let (id, action) = (op.id, op.action);
        self.clock = self.clock.max(id.counter);
        let before = self.patches.as_ref().map(|_| item.and_then(|item| self.standing(item)));
        let after = origin.map_or(0, |origin| self.log.get(origin).slot);
        let made = action.origin().map_or(0, |_| self.slots.insert(after, id));
        let place = self.log.push(op, item, origin, made);
        if made != 0 {
            self.marks.push(Mark { maker: place, current: made, value: Some(place) });
        }
        let item = item.unwrap_or(place);
        let Mark { maker, mut current, mut value } = self.state(item);
        let superseded = match action {
            Action::Move { .. } if id > self.slots.id(current) => {
                self.slots.fill(std::mem::replace(&mut current, made), false);
                None
            }
            Action::Insert { .. } | Action::Move { .. } => None,
            Action::Replace { .. } if value.is_some_and(|old| self.log.id(old) < id) => {
                value.replace(place)
            }
            // After a removal, this value is never shown, and nothing is known to name as its end.
            Action::Replace { .. } => value.and(Some(place)),
            Action::Remove { .. } => value.take(),
        };
        if let Some(loser) = superseded {
            self.log.supersede(loser, value.unwrap_or(place));
        }
        self.marks[self.log.get(item).slot as usize] = Mark { maker, current, value };
        self.slots.fill(current, self.value_of(item).is_some());
        if let Some(before) = before {
            self.note_patch(item, before);
        }
    }
}

impl<T: Element> Crdt for Sequence<T> {
    type Delta = SequenceDelta<T>;
    type Version = Version;

    fn new(peer: PeerId) -> Self {
        Self {
            peer,
            clock: 0,
            log: Log::new(),
            slots: Slots::new(),
            marks: vec![Mark::default()],
            recording: Recording::default(),
            patches: None,
            changes: None,
        }
    }

    fn peer(&self) -> PeerId {
        self.peer
    }

    fn version(&self) -> Version {
        self.log.version()
    }

    fn delta_since(&self, version: &Version) -> SequenceDelta<T> {
        SequenceDelta(self.log.since(version).collect())
    }

    fn record<R>(&mut self, edit: impl FnOnce(&mut Self) -> R) -> (R, SequenceDelta<T>) {
        let enclosing = self.recording.begin();
        (edit(self), SequenceDelta(self.recording.end(enclosing)))
    }

    fn check(&self, delta: &SequenceDelta<T>) -> Result<(), ApplyError> {
        self.log.check(&delta.0)
    }

    fn apply(&mut self, delta: &SequenceDelta<T>) -> Result<(), ApplyError> {
        self.check(delta)?;
        let mut superseded = Vec::new();
        for op in &delta.0 {
            if op.id.counter > self.log.latest(op.id.peer) {
                let [item, origin] =
                    [op.action.item(), op.action.origin().flatten()].map(|id| self.log.find(id?));
                self.integrate(op.clone(), item, origin);
                superseded.extend(op.superseded_by.map(|winner| [op.id, winner]));
            }
        }
        // What has superseded a value may come later in the delta.
        for ids in superseded {
            if let [Some(loser), Some(winner)] = ids.map(|id| self.log.find(id)) {
                self.log.supersede(loser, winner);
            }
        }
        Ok(())
    }

    fn encode(&self) -> Vec<u8> {
        Format::SEQUENCE_SNAPSHOT.save_each(self.log.since(&Version::default()))
    }

    fn decode(peer: PeerId, bytes: &[u8]) -> Result<Self, DecodeError> {
        let mut sequence = Self::new(peer);
        sequence
            .apply(&SequenceDelta(Format::SEQUENCE_SNAPSHOT.load(bytes)?))
            .map_err(|_| INCOHERENT)?;
        Ok(sequence)
    }

    fn clock(&self) -> u64 {
        self.clock
    }

    fn advance_clock(&mut self, at_least: u64) {
        self.clock = self.clock.max(at_least);
    }
}
