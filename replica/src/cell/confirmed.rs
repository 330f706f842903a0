//! A room's accepted cells in their stored form, and the writes that keep the store equal to them.
//!
//! A CRDT cell is a checkpoint and the deltas since. Changing it appends a delta, so a write costs
//! as much as the change. Once the deltas outweigh the checkpoint they are folded into a new one,
//! which costs as much as the cell, but rarely enough to follow the changes too.

use std::collections::BTreeMap;
use std::sync::Arc;

use bytes::Bytes;
use syncline_wire::native::{Blob, Cell, Change, Content, CrdtKind, Op, Value};
use syncline_wire::{Epoch, Key};

use super::kind::CrdtError;
use crate::cell::Live;
use crate::limits::OVERHEAD_BYTES;
use crate::storage_error::StorageError;

/// Below this many bytes of deltas, folding saves less than it costs.
const FOLD_FLOOR_BYTES: usize = 16 << 10;

/// Cells by key. Cloning is free, so a snapshot can be read at leisure while the room moves on.
pub(crate) type CellMap = imbl::OrdMap<Key, Held>;

#[derive(Clone, Debug)]
pub(crate) struct Held {
    pub(crate) cell: Arc<Cell>,
    /// The bytes of its content.
    pub(crate) size: usize,
}

/// A change to the stored cells of a room.
#[doc(hidden)]
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum CellWrite {
    /// Store this in place of everything under its key.
    Replace(Arc<Cell>),
    /// The same where the store has no CRDT under the key, and so no deltas to forget.
    Put(Arc<Cell>),
    /// Store more of a CRDT.
    Append {
        /// How many of its deltas are stored already.
        after: usize,
        /// Its new revision, and further deltas.
        part: Cell,
    },
    /// Forget everything under this key.
    Remove(Key),
}

#[derive(Debug)]
enum Unstored {
    /// The store has none of it. It may have a cell that is gone, and with a CRDT that cell's deltas.
    Whole { was_crdt: bool },
    /// The store has its checkpoint and this many of its deltas.
    DeltasFrom(usize),
}

#[derive(Debug, Default)]
pub(crate) struct Confirmed {
    cells: CellMap,
    /// The sum of their [footprints](footprint).
    bytes: usize,
    /// How many of them name each blob.
    blobs: BTreeMap<Blob, usize>,
    unstored: BTreeMap<Key, Unstored>,
}

fn content_size(content: &Content) -> usize {
    match content {
        Content::Value(value) => value.size(),
        Content::Crdt { state, deltas, .. } => {
            state.len() + deltas.iter().map(Bytes::len).sum::<usize>()
        }
    }
}

/// The size of a cell, as the limits count it.
pub(crate) fn footprint(cell: &Cell) -> usize {
    OVERHEAD_BYTES + cell.key.as_str().len() + content_size(&cell.content)
}

/// Folds a copy of a CRDT whose deltas would be much of what travels. An unreadable one is left for its receiver to report.
pub(crate) fn fold_for_travel(cell: &mut Cell) {
    let size = content_size(&cell.content);
    if let Content::Crdt { kind, state, deltas } = &mut cell.content
        && size > FOLD_FLOOR_BYTES + state.len()
        && let Ok(live) = Live::restore(*kind, Live::READER, state, deltas)
    {
        (*state, *deltas) = (live.encode().into(), Vec::new());
    }
}

/// Within one history, a key's revision says what it holds.
impl PartialEq for Held {
    fn eq(&self, other: &Self) -> bool {
        self.cell.revision == other.cell.revision
    }
}

impl Held {
    fn new(cell: Cell) -> Self {
        Self { size: content_size(&cell.content), cell: Arc::new(cell) }
    }

    pub(crate) fn footprint(&self) -> usize {
        OVERHEAD_BYTES + self.cell.key.as_str().len() + self.size
    }

    fn is_due_for_folding(&self) -> bool {
        matches!(&self.cell.content, Content::Crdt { state, .. }
            if self.size > FOLD_FLOOR_BYTES + 3 * state.len())
    }
}

impl Confirmed {
    /// Cells as the store has them.
    pub(crate) fn from_stored(cells: Vec<Cell>) -> Self {
        let bytes = cells.iter().map(footprint).sum();
        let mut blobs = BTreeMap::new();
        cells.iter().filter_map(Cell::blob).for_each(|blob| *blobs.entry(blob).or_default() += 1);
        let cells = cells.into_iter().map(|cell| (cell.key.clone(), Held::new(cell)));
        Self { cells: cells.collect(), bytes, blobs, unstored: BTreeMap::new() }
    }

    pub(crate) fn bytes(&self) -> usize {
        self.bytes
    }

    pub(crate) fn blobs(&self) -> &BTreeMap<Blob, usize> {
        &self.blobs
    }

    pub(crate) fn cells(&self) -> &CellMap {
        &self.cells
    }

    pub(crate) fn get(&self, key: &str) -> Option<&Cell> {
        self.cells.get(key).map(|held| &*held.cell)
    }

    /// Records a change that the hub has accepted at `epoch`. It does not look inside deltas.
    pub(crate) fn apply(&mut self, change: &Change, epoch: Epoch) {
        let key = &change.key;
        // Byte strings are copied, because each would otherwise keep its whole frame alive.
        let content = match &change.op {
            Op::Delete => return self.remove(key),
            Op::Put(Value::Bytes(bytes)) => {
                Content::Value(Value::Bytes(Bytes::copy_from_slice(bytes)))
            }
            Op::Put(value) => Content::Value(value.clone()),
            Op::Edit { kind, delta } => {
                let delta = Bytes::copy_from_slice(delta);
                if !change.recreate && self.append(key, *kind, &delta, epoch) {
                    return;
                }
                Content::Crdt { kind: *kind, state: Bytes::new(), deltas: vec![delta] }
            }
        };
        let joined = self.get(key.as_str()).filter(|_| !change.recreate);
        let generation = joined.map_or(epoch, |cell| cell.generation);
        self.set(Cell { key: key.clone(), generation, revision: epoch, content });
    }

    /// Returns `false` if there is no CRDT of this kind to append to.
    fn append(&mut self, key: &Key, edited: CrdtKind, delta: &Bytes, epoch: Epoch) -> bool {
        let Some(held) = self.cells.get_mut(key) else { return false };
        let Cell { revision, content: Content::Crdt { kind, deltas, .. }, .. } =
            Arc::make_mut(&mut held.cell)
        else {
            return false;
        };
        if *kind != edited {
            return false;
        }
        if !self.unstored.contains_key(key) {
            self.unstored.insert(key.clone(), Unstored::DeltasFrom(deltas.len()));
        }
        deltas.push(delta.clone());
        *revision = epoch;
        held.size += delta.len();
        self.bytes += delta.len();
        true
    }

    pub(crate) fn set(&mut self, cell: Cell) {
        self.bytes += footprint(&cell);
        cell.blob().into_iter().for_each(|blob| *self.blobs.entry(blob).or_default() += 1);
        let key = cell.key.clone();
        let old = self.cells.insert(key.clone(), Held::new(cell));
        self.replaced(key, old);
    }

    fn replaced(&mut self, key: Key, old: Option<Held>) {
        let was_crdt =
            old.as_ref().is_some_and(|old| matches!(old.cell.content, Content::Crdt { .. }));
        old.iter().for_each(|old| self.discount(old));
        let unstored = self.unstored.entry(key).or_insert(Unstored::Whole { was_crdt });
        if let Unstored::DeltasFrom(_) = unstored {
            *unstored = Unstored::Whole { was_crdt: true };
        }
    }

    fn discount(&mut self, old: &Held) {
        self.bytes -= old.footprint();
        if let Some(blob) = old.cell.blob()
            && let Some(count @ 2..) = self.blobs.remove(&blob)
        {
            self.blobs.insert(blob, count - 1);
        }
    }

    pub(crate) fn remove(&mut self, key: &Key) {
        if let Some(old) = self.cells.remove(key) {
            self.replaced(key.clone(), Some(old));
        }
    }

    /// Takes on a write that the store has already. Nothing else may be unstored.
    pub(crate) fn follow(&mut self, write: CellWrite) {
        match write {
            CellWrite::Replace(cell) | CellWrite::Put(cell) => self.set(Arc::unwrap_or_clone(cell)),
            CellWrite::Remove(key) => self.remove(&key),
            CellWrite::Append { part: Cell { key, revision, content, .. }, .. } => {
                if let Content::Crdt { kind, deltas, .. } = content {
                    deltas.iter().for_each(|delta| _ = self.append(&key, kind, delta, revision));
                }
            }
        }
        self.unstored.clear();
    }

    /// Takes on a snapshot. Returns the keys that differ.
    pub(crate) fn install(&mut self, snapshot: BTreeMap<Key, Cell>) -> Vec<Key> {
        let gone = self.cells.keys().filter(|key| !snapshot.contains_key(*key));
        let mut changed: Vec<Key> = gone.cloned().collect();
        changed.iter().for_each(|key| self.remove(key));
        for (key, cell) in snapshot {
            if self.get(key.as_str()) != Some(&cell) {
                self.set(cell);
                changed.push(key);
            }
        }
        changed
    }

    /// Replaces a CRDT cell's checkpoint and deltas by one checkpoint.
    pub(crate) fn fold(&mut self, key: &Key) -> Result<(), CrdtError> {
        let Some(cell) = self.get(key.as_str()) else { return Ok(()) };
        if let Content::Crdt { kind, state, deltas } = &cell.content
            && !deltas.is_empty()
        {
            let state = Live::restore(*kind, Live::READER, state, deltas)?.encode().into();
            let content = Content::Crdt { kind: *kind, state, deltas: Vec::new() };
            self.set(Cell { key: key.clone(), content, ..*cell });
        }
        Ok(())
    }

    /// The writes that bring the store up to date.
    pub(crate) fn take_writes(&mut self) -> Result<Vec<CellWrite>, StorageError> {
        let mut writes = Vec::with_capacity(self.unstored.len());
        while let Some((key, part)) = self.unstored.pop_first() {
            match self.cells.get(&key) {
                Some(held) if held.is_due_for_folding() => {
                    self.fold(&key).map_err(|error| StorageError::damaged_cell(&key, error))?
                }
                Some(Held { cell, .. }) => writes.push(Self::write(cell, part)),
                None => writes.push(CellWrite::Remove(key)),
            }
        }
        Ok(writes)
    }

    fn write(cell: &Arc<Cell>, part: Unstored) -> CellWrite {
        match (part, &cell.content) {
            (Unstored::DeltasFrom(stored), Content::Crdt { kind, deltas, .. }) => {
                let deltas = deltas[stored..].to_vec();
                let content = Content::Crdt { kind: *kind, state: Bytes::new(), deltas };
                CellWrite::Append {
                    after: stored,
                    part: Cell { key: cell.key.clone(), content, ..**cell },
                }
            }
            (Unstored::Whole { was_crdt: false }, _) => CellWrite::Put(Arc::clone(cell)),
            _ => CellWrite::Replace(Arc::clone(cell)),
        }
    }
}
