//! What a host has yet to tell its guests.

use std::collections::BTreeMap;

use bytes::Bytes;
use syncline_wire::native::{Prefixes, SaveId, WriterId};
use syncline_wire::{Epoch, Key};

use crate::store::Extent;

/// With more writers than this, most are those of guests that have gone.
const MOST_WRITERS: usize = 64;

/// It notes nothing until a guest has come.
#[derive(Debug, Default)]
pub(crate) struct Feed {
    pub(crate) is_on: bool,
    pub(crate) cells: BTreeMap<Key, Untold>,
    /// The sequence number that each guest's writer goes on with.
    writers: BTreeMap<WriterId, u64>,
    pub(crate) retires_writers: bool,
    /// The size of the queue and the drafts, as last told.
    pub(crate) held_bytes: usize,
    /// The scope, likewise.
    pub(crate) scope: (Extent, Prefixes),
    /// The room's last deletion, likewise.
    pub(crate) deleted_at: Epoch,
}

#[derive(Debug, Default)]
pub(crate) struct Untold {
    pub(crate) is_replaced: bool,
    pub(crate) is_rollback: bool,
    pub(crate) deltas: Vec<Bytes>,
}

impl Feed {
    /// Notes that a cell has changed, if only in its revision.
    pub(crate) fn note(&mut self, key: &Key, change: impl FnOnce(&mut Untold)) {
        if self.is_on {
            change(self.cells.entry(key.clone()).or_default());
        }
    }

    pub(crate) fn edited(&mut self, key: &Key, delta: &Bytes) {
        self.note(key, |cell| cell.deltas.push(delta.clone()));
    }

    /// Whether a save goes on from what the queue has of its writer.
    pub(crate) fn is_next(&self, id: SaveId) -> bool {
        id.sequence == self.writers.get(&id.writer).copied().unwrap_or(1)
    }

    pub(crate) fn took(&mut self, id: SaveId) {
        if self.writers.len() >= MOST_WRITERS && id.sequence == 1 {
            self.retire_writers();
        }
        self.writers.insert(id.writer, id.sequence + 1);
    }

    pub(crate) fn next_saves(&self) -> impl Iterator<Item = SaveId> {
        self.writers.iter().map(|(&writer, &sequence)| SaveId { writer, sequence })
    }

    /// A guest's next save may be on its way, and build on operations or a round that the queue no longer has.
    pub(crate) fn retire_writers(&mut self) {
        self.retires_writers |= !std::mem::take(&mut self.writers).is_empty();
    }
}
