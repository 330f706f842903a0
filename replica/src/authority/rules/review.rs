//! What a validator sees.

use std::cell::OnceCell;

use serde::de::DeserializeOwned;
use syncline_wire::native::{JsonError, Op, Save};
use syncline_wire::{Epoch, Key, RoomName};
use typed_arena::Arena;
use web_time::SystemTime;

use super::Context;
use super::cells::Cells;
use crate::authority::judge::Checked;
use crate::cell::Beneath;
use crate::store::StorageError;
use crate::{CellKind, CellValue, Principal, Who};

/// A save that fits its room, and the room as it stands just before it.
pub struct Review<'a> {
    cells: Cells<'a>,
    save: &'a Save,
    /// The save's changes with what the hub has made of them, in key order.
    changes: Vec<(&'a Key, &'a Op, &'a Checked)>,
    context: Context<'a>,
    /// The keys that it has lent out, whose cells may be unloaded meanwhile.
    listed: OnceCell<Arena<Key>>,
}

impl<'a> Review<'a> {
    pub(crate) fn new(
        cells: Cells<'a>,
        save: &'a Save,
        checked: &'a [Checked],
        context: Context<'a>,
    ) -> Self {
        let changes = save.changes.iter().zip(checked);
        let mut changes: Vec<_> =
            changes.map(|(change, made)| (&change.key, &change.op, made)).collect();
        changes.sort_unstable_by_key(|(key, ..)| *key);
        Self { cells, save, changes, context, listed: OnceCell::new() }
    }

    pub(crate) fn has_seen_secrets(&self) -> bool {
        self.cells.has_seen_secrets()
    }

    pub(crate) fn finish(self) -> Result<(), StorageError> {
        self.cells.finish()
    }

    /// The room.
    pub fn room(&self) -> &RoomName {
        self.context.room
    }

    /// The save's author.
    pub fn principal(&self) -> &Principal {
        self.context.who.principal
    }

    /// The same, with its token's claims.
    pub fn who(&self) -> Who<'_> {
        self.context.who
    }

    pub(super) fn scan(&self, prefix: &str) -> impl Iterator<Item = Key> {
        self.cells.keys(prefix)
    }

    pub(super) fn peek(&self, key: &str) -> Option<CellValue> {
        self.cells.peek(key)
    }

    /// The time on the hub's clock.
    pub fn now(&self) -> SystemTime {
        self.context.now
    }

    /// The save. If it calls a mutator, it has the arguments, the changes and the result.
    pub fn save(&self) -> &Save {
        self.save
    }

    /// The mutator that made its changes, if one did.
    pub fn mutator(&self) -> Option<&str> {
        self.save.call.as_ref().map(|call| call.mutator.as_str())
    }

    /// The keys that it changes, in order.
    pub fn keys(&self) -> impl Iterator<Item = &Key> {
        self.changes.iter().map(|(key, ..)| *key)
    }

    /// Any cell, as it is without the save.
    pub fn before(&self, key: &str) -> Option<CellValue> {
        self.cells.get(key)
    }

    /// Any cell, as it would be with the save. For an edited CRDT, this copies the cell.
    pub fn after(&self, key: &str) -> Option<CellValue> {
        let Some(change) = self.change_of(key) else { return self.before(key) };
        match change {
            (_, Op::Put(value), _) => Some(value.clone().into()),
            (_, _, Checked::Replacement) => None,
            (_, _, Checked::Made(live)) => Some(live.value()),
            (key, _, Checked::Edit(delta)) => {
                let mut live = self.cells.read_crdt(key, Clone::clone)?;
                self.cells.note(
                    live.apply(delta).map_err(|error| StorageError::damaged_cell(key, error)),
                )?;
                Some(live.value())
            }
        }
    }

    fn change_of(&self, key: &str) -> Option<(&Key, &Op, &Checked)> {
        let at = self.changes.binary_search_by_key(&key, |(key, ..)| key.as_str()).ok()?;
        Some(self.changes[at])
    }

    /// A cell's kind without the save.
    pub fn kind_before(&self, key: &str) -> Option<CellKind> {
        self.cells.kind(&key.parse().ok()?)
    }

    /// A cell's kind with the save, which may replace it with another that has the same JSON form.
    pub fn kind_after(&self, key: &str) -> Option<CellKind> {
        match self.change_of(key) {
            None => self.kind_before(key),
            Some((_, Op::Put(_), _)) => Some(CellKind::Value),
            Some((_, Op::Delete, _)) => None,
            Some((_, Op::Edit { kind, .. }, _)) => Some(CellKind::Crdt(*kind)),
        }
    }

    /// [`before`](Self::before), through the cell's JSON form.
    pub fn before_as<T: DeserializeOwned>(&self, key: &str) -> Result<Option<T>, JsonError> {
        self.before(key).map(|value| value.to_named(key)).transpose()
    }

    /// [`after`](Self::after), through the cell's JSON form.
    pub fn after_as<T: DeserializeOwned>(&self, key: &str) -> Result<Option<T>, JsonError> {
        self.after(key).map(|value| value.to_named(key)).transpose()
    }

    /// The keys that start with `prefix` without the save, in order.
    pub fn keys_before(&self, prefix: &str) -> impl Iterator<Item = &Key> {
        self.cells.keys(prefix).map(|key| &*self.listed.get_or_init(Arena::new).alloc(key))
    }

    /// The epoch of a cell's last change.
    pub fn revision(&self, key: &str) -> Option<Epoch> {
        self.cells.revision(key)
    }
}

impl std::fmt::Debug for Review<'_> {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_struct("Review").finish_non_exhaustive()
    }
}
