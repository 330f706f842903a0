//! What a mutator works on.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::{Bound, Deref, DerefMut};

use syncline_crdt::PeerId;
use syncline_wire::native::Target;
use syncline_wire::{Epoch, Key, RoomName};
use web_time::SystemTime;

use super::Context;
use super::cells::Cells;
use crate::cell::{Live, Visible, Workspace};
use crate::storage_error::StorageError;
use crate::{CellKind, CellValue, Principal, Transaction};

/// A [`Transaction`] on the hub's own copy of a room. Nothing else is decided while it runs.
pub struct Mutation<'a> {
    transaction: Transaction<'a>,
    context: Context<'a>,
    is_skipped: bool,
}

impl<'a> Mutation<'a> {
    pub(crate) fn new(transaction: Transaction<'a>, context: Context<'a>) -> Self {
        Self { transaction, context, is_skipped: false }
    }

    /// The room.
    pub fn room(&self) -> &RoomName {
        self.context.room
    }

    /// The caller.
    pub fn principal(&self) -> &Principal {
        self.context.principal
    }

    /// The time on the hub's clock.
    pub fn now(&self) -> SystemTime {
        self.context.now
    }

    /// Writes nothing, whatever edits are made, and lets the call succeed with its result. Making
    /// no edit has the same effect.
    pub fn skip(&mut self) {
        self.is_skipped = true;
    }

    pub(crate) fn is_skipped(&self) -> bool {
        self.is_skipped
    }
}

impl<'a> Deref for Mutation<'a> {
    type Target = Transaction<'a>;

    fn deref(&self) -> &Transaction<'a> {
        &self.transaction
    }
}

impl DerefMut for Mutation<'_> {
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.transaction
    }
}

/// A mutator's writes, on top of a room that they leave as it is.
pub(crate) struct Overlay<'a> {
    cells: Cells<'a>,
    written: BTreeMap<Key, Option<Visible>>,
}

impl<'a> Overlay<'a> {
    pub(crate) fn new(cells: Cells<'a>) -> Self {
        Self { cells, written: BTreeMap::new() }
    }

    /// The CRDTs as the mutator has left them.
    pub(crate) fn finish(self) -> Result<BTreeMap<Key, Live>, StorageError> {
        self.cells.finish()?;
        let edited = self.written.into_iter().filter_map(|(key, cell)| match cell? {
            Visible::Crdt(live) => Some((key, live)),
            _ => None,
        });
        Ok(edited.collect())
    }
}

impl Workspace for Overlay<'_> {
    fn peer(&self) -> PeerId {
        self.cells.peer()
    }

    fn get(&self, key: &str) -> Option<CellValue> {
        match self.written.get(key) {
            Some(cell) => cell.as_ref().and_then(Visible::value),
            None => self.cells.get(key),
        }
    }

    fn kind(&self, key: &Key) -> Option<CellKind> {
        match self.written.get(key) {
            Some(cell) => cell.as_ref().map(Visible::kind),
            None => self.cells.confirmed.get(key.as_str()).map(|cell| cell.kind()),
        }
    }

    fn read(&self, key: &Key, read: &mut dyn FnMut(&Live)) {
        match (self.written.get(key), self.kind(key)) {
            (Some(cell), _) => cell.iter().filter_map(Visible::crdt).for_each(read),
            (None, Some(CellKind::Crdt(_))) => _ = self.cells.read_crdt(key, read),
            (None, _) => {}
        }
    }

    fn keys(&self, prefix: &str) -> Vec<Key> {
        let mut keys: BTreeSet<&Key> = self.cells.keys(prefix).collect();
        let written = self.written.range::<str, _>((Bound::Included(prefix), Bound::Unbounded));
        for (key, cell) in written.take_while(|(key, _)| key.as_str().starts_with(prefix)) {
            _ = if cell.is_some() { keys.insert(key) } else { keys.remove(key) };
        }
        keys.into_iter().cloned().collect()
    }

    fn revision(&self, key: &str) -> Option<Epoch> {
        self.cells.confirmed.get(key).map(|cell| cell.revision)
    }

    /// Nothing can come between a mutator and its changes.
    fn target(&self, _: &Key) -> Target {
        Target::Any
    }

    fn set(&mut self, key: &Key, cell: Option<Visible>) -> bool {
        let existed = self.kind(key).is_some();
        self.written.insert(key.clone(), cell);
        existed
    }

    fn take(&mut self, key: &Key) -> Option<Visible> {
        self.live(key);
        let stored = || self.cells.get(key.as_str())?.into_value().map(Visible::Value);
        self.written.insert(key.clone(), None).unwrap_or_else(stored)
    }

    fn live(&mut self, key: &Key) -> Option<&mut Live> {
        if !self.written.contains_key(key) && matches!(self.kind(key)?, CellKind::Crdt(_)) {
            self.written.insert(key.clone(), Some(Visible::Crdt(self.cells.take_crdt(key)?)));
        }
        self.written.get_mut(key)?.as_mut()?.live()
    }

    fn restore(&mut self, _: Vec<Key>) {
        self.written.clear();
    }
}

impl std::fmt::Debug for Mutation<'_> {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_struct("Mutation").finish_non_exhaustive()
    }
}
