//! A mutator's writes, on top of cells that they leave as they are.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound;

use syncline_crdt::PeerId;
use syncline_wire::native::Target;
use syncline_wire::{Epoch, Key};

use super::{CellKind, CellValue, Live, Visible, Workspace};

/// Those cells. Each method is as a [`Workspace`]'s.
pub(crate) trait Beneath {
    fn peer(&self) -> PeerId;
    fn get(&self, key: &str) -> Option<CellValue>;
    fn kind(&self, key: &Key) -> Option<CellKind>;
    fn keys(&self, prefix: &str) -> impl Iterator<Item = Key>;
    fn revision(&self, key: &str) -> Option<Epoch>;
    /// Reads a cell that is known to be a CRDT.
    fn read_crdt<T>(&self, key: &Key, read: impl FnOnce(&Live) -> T) -> Option<T>;
    /// Gives such a cell to be edited.
    fn take_crdt(&self, key: &Key) -> Option<Live>;
}

#[derive(Debug)]
pub(crate) struct Overlay<B> {
    pub(crate) cells: B,
    written: BTreeMap<Key, Option<Visible>>,
}

impl<B> Overlay<B> {
    pub(crate) fn new(cells: B) -> Self {
        Self { cells, written: BTreeMap::new() }
    }

    /// Ends the writes, and returns the CRDTs as they have left them.
    pub(crate) fn take_edited(&mut self) -> BTreeMap<Key, Live> {
        let edited =
            std::mem::take(&mut self.written).into_iter().filter_map(|(key, cell)| match cell? {
                Visible::Crdt(live) => Some((key, live)),
                _ => None,
            });
        edited.collect()
    }
}

impl<B: Beneath> Workspace for Overlay<B> {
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
            None => self.cells.kind(key),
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
        let mut keys: BTreeSet<Key> = self.cells.keys(prefix).collect();
        let written = self.written.range::<str, _>((Bound::Included(prefix), Bound::Unbounded));
        for (key, cell) in written.take_while(|(key, _)| key.as_str().starts_with(prefix)) {
            _ = if cell.is_some() { keys.insert(key.clone()) } else { keys.remove(key) };
        }
        keys.into_iter().collect()
    }

    fn revision(&self, key: &str) -> Option<Epoch> {
        self.cells.revision(key)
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
