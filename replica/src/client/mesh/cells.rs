//! A mesh room's cells. Every change goes straight into the confirmed ones, since nothing can return it.

use std::collections::{BTreeMap, BTreeSet};
use std::mem;

use bytes::Bytes;
use syncline_crdt::ApplyError;
use syncline_wire::native::{Cell, Change, Content as Stored, CrdtKind, MeshCell, Op, Target};
use syncline_wire::{Epoch, Key};

use super::index::{CellId, Index};
use crate::cell::{CrdtError, Live, LiveDelta, Visible};
use crate::client::content::Content;
use crate::limits::OVERHEAD_BYTES;
use crate::store::{QueuedSave, StorageError};
use crate::{CellValue, Edit, Limits, LinkError};

/// Operations of one cell.
#[derive(Clone, Debug)]
pub(in crate::client) enum Update {
    Delta(MeshCell),
    State(MeshCell),
}

#[derive(Debug)]
pub(in crate::client) struct MeshCells {
    index: Index,
    /// The cells that have changed since the index was last used.
    unindexed: BTreeSet<(Key, CrdtKind)>,
    /// Where peers have made one key as several kinds, the first kind is shown, and these are the rest.
    shadowed: BTreeMap<(Key, CrdtKind), Live>,
    unstored: BTreeSet<(Key, CrdtKind)>,
    /// Deltas that came before what they build on.
    held: BTreeMap<(Key, CrdtKind), Vec<Bytes>>,
    held_bytes: usize,
    news: Vec<Update>,
}

impl Update {
    pub(super) fn cell(&self) -> &MeshCell {
        let (Self::Delta(cell) | Self::State(cell)) = self;
        cell
    }

    pub(super) fn size(&self) -> usize {
        OVERHEAD_BYTES + self.cell().key.as_str().len() + self.cell().bytes.len()
    }
}

impl MeshCells {
    pub(super) fn take_news(&mut self) -> Vec<Update> {
        mem::take(&mut self.news)
    }

    pub(in crate::client) fn shadowed(&self, key: &Key, kind: CrdtKind) -> Option<CellValue> {
        self.shadowed.get(&(key.clone(), kind)).map(Live::value)
    }

    pub(in crate::client) fn take_writes(&mut self) -> Vec<Cell> {
        let unstored = mem::take(&mut self.unstored).into_iter();
        unstored
            .filter_map(|id| Some(checkpoint(&id.0, self.shadowed.get(&id)?, Epoch::ZERO)))
            .collect()
    }
}

fn checkpoint(key: &Key, live: &Live, revision: Epoch) -> Cell {
    let content =
        Stored::Crdt { kind: live.kind(), state: live.encode().into(), deltas: Vec::new() };
    Cell { key: key.clone(), generation: Epoch::ZERO, revision, content }
}

impl Content {
    pub(in crate::client) fn join_mesh(&mut self, shadowed: Vec<Cell>) -> Result<(), StorageError> {
        let mut cells = MeshCells {
            index: Index::new(),
            unindexed: BTreeSet::new(),
            shadowed: BTreeMap::new(),
            unstored: BTreeSet::new(),
            held: BTreeMap::new(),
            held_bytes: 0,
            news: Vec::new(),
        };
        for Cell { key, content, .. } in shadowed {
            let decoded = Visible::decode(&content, Live::READER);
            if let Visible::Crdt(live) =
                decoded.map_err(|error| StorageError::damaged_cell(&key, error))?
            {
                cells.shadowed.insert((key, live.kind()), live);
            }
        }
        let shown = self
            .view
            .scan("", None)
            .filter_map(|(key, cell)| Some((key.clone(), cell.crdt()?.kind())));
        cells.unindexed = shown.chain(cells.shadowed.keys().cloned()).collect();
        self.mesh = Some(Box::new(cells));
        Ok(())
    }

    fn cells(&mut self) -> &mut MeshCells {
        self.mesh.as_mut().expect("a replica with peers has only mesh rooms")
    }

    pub(super) fn crdt(&self, key: &Key, kind: CrdtKind) -> Option<&Live> {
        let shown =
            self.view.get(key.as_str()).and_then(Visible::crdt).filter(|live| live.kind() == kind);
        shown.or_else(|| self.mesh.as_ref()?.shadowed.get(&(key.clone(), kind)))
    }

    pub(super) fn index(&mut self) -> &Index {
        for (key, kind) in mem::take(&mut self.cells().unindexed) {
            let version = self.crdt(&key, kind).map(Live::version).unwrap_or_default();
            self.cells().index.set(CellId::new(key, kind), &version);
        }
        &self.cells().index
    }

    /// What a peer lacks of a cell, if it has that version of it.
    pub(super) fn missing(
        &self,
        CellId { key, kind, .. }: &CellId,
        version: Option<&[u8]>,
        limits: &Limits,
    ) -> Result<Option<Update>, CrdtError> {
        let Some(live) = self.crdt(key, *kind) else { return Ok(None) };
        let cell = |bytes: Vec<u8>| MeshCell { key: key.clone(), kind: *kind, bytes: bytes.into() };
        Ok(match version.map(|version| live.delta_since(version)).transpose()? {
            Some(delta) if delta.is_empty() => None,
            // A counter's totals skip the additions between, so they are no deltas to keep in order.
            Some(delta)
                if *kind != CrdtKind::Counter
                    && let bytes = delta.encode()
                    && bytes.len() <= limits.batch_bytes =>
            {
                Some(Update::Delta(cell(bytes)))
            }
            _ => Some(Update::State(cell(live.encode()))),
        })
    }

    /// Takes a save that a transaction has just made in the view.
    pub(in crate::client) fn keep_local(&mut self, made: &QueuedSave, edits: &[Edit]) {
        self.view.show_edited(made, edits);
        self.view.confirm(made);
        for change in &made.save.changes {
            self.confirmed.apply(change, Epoch::new(made.ticket.get()));
            if let Op::Edit { kind, delta } = &change.op {
                self.announce(Update::Delta(MeshCell {
                    key: change.key.clone(),
                    kind: *kind,
                    bytes: delta.clone(),
                }));
            }
        }
    }

    fn announce(&mut self, update: Update) {
        let (cells, MeshCell { key, kind, .. }) = (self.cells(), update.cell());
        cells.unindexed.insert((key.clone(), *kind));
        cells.news.push(update);
    }

    /// Takes a peer's operations. If they are too early, they are held, and their place is returned.
    pub(super) fn absorb(
        &mut self,
        update: Update,
        limits: &Limits,
    ) -> Result<Option<u64>, LinkError> {
        let MeshCell { key, kind, bytes } = update.cell().clone();
        match self.merge(update) {
            Ok(false) => {}
            Ok(true) => self.retry_held(key, kind),
            Err(CrdtError::Apply(ApplyError::MissingBase { .. })) => {
                // One that does not fit is not lost: the answer to the pull will include it.
                let (cells, size) =
                    (self.cells(), OVERHEAD_BYTES + key.as_str().len() + bytes.len());
                if cells.held_bytes + size <= limits.held_bytes {
                    cells.held_bytes += size;
                    cells
                        .held
                        .entry((key.clone(), kind))
                        .or_default()
                        .push(Bytes::copy_from_slice(&bytes));
                }
                return Ok(Some(CellId::new(key, kind).place));
            }
            Err(error) => return Err(LinkError::BadChange { key, cause: error.to_string() }),
        }
        Ok(None)
    }

    fn retry_held(&mut self, key: Key, kind: CrdtKind) {
        let Some(mut held) = self.cells().held.remove(&(key.clone(), kind)) else { return };
        let mut count = usize::MAX;
        while mem::replace(&mut count, held.len()) > held.len() {
            held.retain(|bytes| {
                let merged = self.merge(Update::Delta(MeshCell {
                    key: key.clone(),
                    kind,
                    bytes: bytes.clone(),
                }));
                let is_early =
                    matches!(merged, Err(CrdtError::Apply(ApplyError::MissingBase { .. })));
                if !is_early {
                    self.cells().held_bytes -= OVERHEAD_BYTES + key.as_str().len() + bytes.len();
                }
                is_early
            });
        }
        self.cells().held.extend((!held.is_empty()).then_some(((key, kind), held)));
    }

    /// Returns whether any of it was news.
    fn merge(&mut self, update: Update) -> Result<bool, CrdtError> {
        let (MeshCell { key, kind, bytes }, peer) = (update.cell().clone(), self.view.peer());
        let shown = self.view.get(key.as_str()).and_then(Visible::crdt).map(Live::kind);
        let revision = Epoch::new(self.next_ticket.get());
        if matches!(update, Update::Delta(_))
            && self.crdt(&key, kind).is_some_and(|live| live.has_counted(&bytes))
        {
            return Ok(false);
        }
        if let (Update::Delta(_), true) = (&update, shown == Some(kind)) {
            if !self.view.absorb(&key, &bytes)? {
                return Ok(false);
            }
            let op = Op::Edit { kind, delta: bytes };
            self.confirmed
                .apply(&Change { key, target: Target::Any, recreate: false, op }, revision);
        } else {
            let old = self.crdt(&key, kind);
            let (before, mut live) = (
                old.map(Live::version),
                old.cloned().map_or_else(|| Live::decode(kind, peer, &[]), Ok)?,
            );
            match &update {
                Update::Delta(_) => live.apply(&LiveDelta::decode(kind, &bytes)?)?,
                Update::State(_) => live.merge(&Live::decode(kind, Live::READER, &bytes)?)?,
            }
            if before == Some(live.version()) {
                return Ok(false);
            }
            self.place(&key, live, shown, revision);
        }
        self.take_ticket();
        self.announce(update);
        Ok(true)
    }

    fn place(&mut self, key: &Key, live: Live, shown: Option<CrdtKind>, revision: Epoch) {
        let kind = live.kind();
        let displaced = match shown.is_none_or(|shown| kind <= shown) {
            true => {
                self.confirmed.set(checkpoint(key, &live, revision));
                self.view.changes.note(key, None);
                self.view.set(key, Some(Visible::Crdt(live))).filter(|_| shown != Some(kind))
            }
            false => Some(Visible::Crdt(live)),
        };
        if let Some(Visible::Crdt(live)) = displaced {
            self.cells().unstored.insert((key.clone(), live.kind()));
            self.cells().shadowed.insert((key.clone(), live.kind()), live);
        }
    }
}
