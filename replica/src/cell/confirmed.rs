//! A room's accepted cells in their stored form, and the writes that keep the store equal to them.
//!
//! A CRDT cell is a checkpoint and the deltas since. Changing it appends a delta, so a write costs
//! as much as the change. Once the deltas outweigh the checkpoint they are folded into a new one,
//! which costs as much as the cell, but rarely enough to follow the changes too.

mod cache;

use std::collections::BTreeMap;
use std::sync::Arc;

use bytes::Bytes;
use syncline_wire::native::{Blob, Cell, Change, Content, CrdtKind, Op, Value};
use syncline_wire::{Epoch, Key};

use self::cache::Cache;
pub(crate) use self::cache::{CellSource, Enough};
use super::held::content_size;
use super::kind::CrdtError;
use crate::cell::{CellMap, Held, Live, footprint};
use crate::storage_error::StorageError;

/// Below this many bytes of deltas, folding saves less than it costs.
const FOLD_FLOOR_BYTES: usize = 16 << 10;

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
    /// Store these where the store has no cells.
    Fill(CellMap),
}

impl CellWrite {
    /// The cell, if it is of one.
    pub(crate) fn key(&self) -> Option<&Key> {
        match self {
            Self::Replace(cell) | Self::Put(cell) => Some(&cell.key),
            Self::Append { part, .. } => Some(&part.key),
            Self::Remove(key) => Some(key),
            Self::Fill(_) => None,
        }
    }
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
    totals: Totals,
    unstored: BTreeMap<Key, Unstored>,
    /// Whether the store has none of them, so that they need no listing.
    is_all_unstored: bool,
    cache: Cache,
}

/// Of the cells that are loaded.
#[derive(Debug, Default)]
struct Totals {
    /// The sum of the cells' [footprints](footprint).
    bytes: usize,
    /// How many of them name each blob.
    blobs: BTreeMap<Blob, usize>,
}

impl Totals {
    fn add(&mut self, bytes: usize, blob: Option<Blob>) {
        self.bytes += bytes;
        blob.into_iter().for_each(|blob| *self.blobs.entry(blob).or_default() += 1);
    }

    fn count(&mut self, held: Held<'_>) {
        self.add(held.footprint(), held.whole().and_then(|cell| cell.blob()));
    }

    /// Returns whether it was a CRDT.
    fn discount(&mut self, old: Held<'_>) -> bool {
        self.bytes -= old.footprint();
        if let Some(blob) = old.whole().and_then(|cell| cell.blob())
            && let Some(count @ 2..) = self.blobs.remove(&blob)
        {
            self.blobs.insert(blob, count - 1);
        }
        old.crdt_kind().is_some()
    }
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

fn is_due_for_folding(held: Held<'_>) -> bool {
    matches!(held.whole().map(|cell| &cell.content), Some(Content::Crdt { state, .. })
        if held.size > FOLD_FLOOR_BYTES + 3 * state.len())
}

impl Confirmed {
    /// Cells as the store has them.
    pub(crate) fn from_stored(cells: CellMap) -> Self {
        let mut totals = Totals::default();
        cells.loaded().for_each(|held| totals.count(held));
        Self { cells, totals, ..Self::default() }
    }

    /// The same at no cost, for one that is never changed. It does not count them.
    pub(crate) fn only_to_read(cells: CellMap) -> Self {
        Self { cells, ..Self::default() }
    }

    pub(crate) fn bytes(&self) -> usize {
        self.totals.bytes + self.cache.unloaded_bytes
    }

    /// Those that are the values of loaded cells.
    pub(crate) fn blobs(&self) -> &BTreeMap<Blob, usize> {
        &self.totals.blobs
    }

    pub(crate) fn cells(&self) -> &CellMap {
        &self.cells
    }

    pub(crate) fn get(&self, key: &str) -> Option<Held<'_>> {
        self.cells.get(key)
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
    fn append(&mut self, key: &Key, kind: CrdtKind, delta: &Bytes, epoch: Epoch) -> bool {
        let Some(earlier) = self.cells.append(key.as_str(), kind, delta.clone(), epoch) else {
            return false;
        };
        if !self.unstored.contains_key(key) {
            self.unstored.insert(key.clone(), Unstored::DeltasFrom(earlier));
        }
        self.totals.bytes += delta.len();
        true
    }

    pub(crate) fn set(&mut self, cell: Cell) {
        self.totals.add(footprint(&cell), cell.blob());
        let (key, mut was_crdt) = (cell.key.clone(), false);
        self.cells.insert(cell, |old| was_crdt = self.totals.discount(old));
        self.replaced(key, was_crdt);
    }

    fn replaced(&mut self, key: Key, was_crdt: bool) {
        let unstored = self.unstored.entry(key).or_insert(Unstored::Whole { was_crdt });
        if let Unstored::DeltasFrom(_) = unstored {
            *unstored = Unstored::Whole { was_crdt: true };
        }
    }

    pub(crate) fn remove(&mut self, key: &Key) {
        let mut removed = None;
        self.cells.remove(key.as_str(), |old| removed = Some(self.totals.discount(old)));
        removed.into_iter().for_each(|was_crdt| self.replaced(key.clone(), was_crdt));
    }

    /// Takes on a write that the store has already. Nothing else may be unstored.
    pub(crate) fn follow(&mut self, write: CellWrite) {
        match write {
            _ if write.key().is_some_and(|key| !self.cells.is_loaded(key.as_str())) => {}
            CellWrite::Replace(cell) | CellWrite::Put(cell) => self.set(Arc::unwrap_or_clone(cell)),
            CellWrite::Remove(key) => self.remove(&key),
            CellWrite::Fill(cells) => *self = Self::from_stored(cells),
            CellWrite::Append { part: Cell { key, revision, content, .. }, .. } => {
                if let Content::Crdt { kind, deltas, .. } = content {
                    deltas.iter().for_each(|delta| _ = self.append(&key, kind, delta, revision));
                }
            }
        }
        self.unstored.clear();
    }

    /// Has the store forget a key, whether or not it seems to have a cell there.
    pub(crate) fn erase(&mut self, key: &Key) {
        self.remove(key);
        self.replaced(key.clone(), true);
    }

    /// Takes on a snapshot, which has the same cells loaded. Returns the keys that differ, in order if it had no cells.
    pub(crate) fn install(&mut self, snapshot: CellMap) -> Vec<Key> {
        if !self.is_paged() && self.cells.iter().next().is_none() && self.unstored.is_empty() {
            let keys = Vec::from_iter(snapshot.iter().map(|held| held.key.clone()));
            *self = Self { is_all_unstored: !keys.is_empty(), ..Self::from_stored(snapshot) };
            return keys;
        }
        let keys = self.cells.loaded().map(|held| held.key);
        let mut changed =
            Vec::from_iter(keys.filter(|key| snapshot.get(key.as_str()).is_none()).cloned());
        changed.iter().for_each(|key| self.remove(key));
        for cell in snapshot.loaded().map(Held::to_cell) {
            if self.get(cell.key.as_str()).is_none_or(|held| held.to_cell() != cell) {
                changed.push(cell.key.clone());
                self.set(cell);
            }
        }
        changed
    }

    /// Replaces a CRDT cell's checkpoint and deltas by one checkpoint.
    pub(crate) fn fold(&mut self, key: &Key) -> Result<(), CrdtError> {
        let Some(cell) = self.get(key.as_str()).and_then(Held::whole) else { return Ok(()) };
        if let Content::Crdt { kind, state, deltas } = &cell.content
            && !deltas.is_empty()
        {
            let state = Live::restore(*kind, Live::READER, state, deltas)?.encode().into();
            let content = Content::Crdt { kind: *kind, state, deltas: Vec::new() };
            self.set(Cell { key: key.clone(), content, ..**cell });
        }
        Ok(())
    }

    pub(crate) fn has_unstored(&self) -> bool {
        !self.unstored.is_empty()
    }

    /// The writes that bring the store up to date.
    pub(crate) fn take_writes(&mut self) -> Result<Vec<CellWrite>, StorageError> {
        let mut writes = Vec::with_capacity(self.unstored.len());
        while let Some((key, part)) = self.unstored.pop_first() {
            match self.cells.get(key.as_str()) {
                Some(held) if is_due_for_folding(held) => {
                    self.fold(&key).map_err(|error| StorageError::damaged_cell(&key, error))?
                }
                Some(held) => writes.push(Self::write(held.shared(), part)),
                None => writes.push(CellWrite::Remove(key)),
            }
        }
        if std::mem::take(&mut self.is_all_unstored) {
            writes = vec![CellWrite::Fill(self.cells.clone())];
        }
        Ok(writes)
    }

    fn write(cell: Arc<Cell>, part: Unstored) -> CellWrite {
        match (part, &cell.content) {
            (Unstored::DeltasFrom(stored), Content::Crdt { kind, deltas, .. }) => {
                let deltas = deltas[stored..].to_vec();
                let content = Content::Crdt { kind: *kind, state: Bytes::new(), deltas };
                CellWrite::Append {
                    after: stored,
                    part: Cell { key: cell.key.clone(), content, ..*cell },
                }
            }
            (Unstored::Whole { was_crdt: false }, _) => CellWrite::Put(cell),
            _ => CellWrite::Replace(cell),
        }
    }
}
