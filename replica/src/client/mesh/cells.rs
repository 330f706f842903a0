//! A mesh room's cells. Every change goes straight into the confirmed ones, since nothing can return it.

use std::collections::{BTreeMap, BTreeSet};
use std::mem;

use bytes::Bytes;
use syncline_crdt::ApplyError;
use syncline_wire::native::{Change, CrdtKind, Digest, KindSet, MeshCell, Op, Target};
use syncline_wire::{Epoch, Key, RoomName};

use super::index::{CellId, Index};
use crate::cell::{CrdtError, Live, LiveDelta, Patches, Visible};
use crate::client::room::content::Content;
use crate::client::room::shadowed::checkpoint;
use crate::client::rooms::Rooms;
use crate::limits::OVERHEAD_BYTES;
use crate::queued::QueuedSave;
use crate::{Limits, LinkError, Origin};

/// Operations of one cell.
#[derive(Clone, Debug)]
pub(crate) enum Update {
    Delta(MeshCell),
    State(MeshCell),
}

#[derive(Debug)]
pub(crate) struct MeshCells {
    index: Index,
    /// The cells that have changed since the index was last used.
    unindexed: BTreeSet<(Key, CrdtKind)>,
    /// Deltas that came before what they build on.
    held: BTreeMap<(Key, CrdtKind), Vec<Bytes>>,
    held_bytes: usize,
    news: Vec<Update>,
}

impl Update {
    pub(crate) fn cell(&self) -> &MeshCell {
        let (Self::Delta(cell) | Self::State(cell)) = self;
        cell
    }

    pub(crate) fn size(&self) -> usize {
        OVERHEAD_BYTES + self.cell().key.as_str().len() + self.cell().bytes.len()
    }
}

/// A room of a mesh.
pub(crate) struct MeshRoom<'a> {
    pub(crate) content: &'a mut Content,
    pub(crate) cells: &'a mut MeshCells,
    /// Whether its view has edits that may yet be taken back, so that no peer may be told of it.
    pub(crate) is_being_edited: bool,
}

/// All the open ones.
pub(crate) struct MeshRooms<'a>(
    pub(crate) &'a mut Rooms,
    pub(crate) &'a mut BTreeMap<RoomName, MeshCells>,
);

impl MeshRooms<'_> {
    pub(crate) fn get(&mut self, name: &RoomName) -> Option<MeshRoom<'_>> {
        let (room, cells) = (self.0.open.get_mut(name)?, self.1.get_mut(name)?);
        Some(MeshRoom { is_being_edited: room.is_being_edited, content: &mut room.content, cells })
    }
}

impl MeshCells {
    pub(crate) fn new(content: &Content) -> Self {
        let shown = content.view.scan("", None).filter_map(|it| {
            Some((it.key().clone(), content.view.get(it.key().as_str())?.crdt()?.kind()))
        });
        let unindexed = shown.chain(content.shadowed.ids().cloned()).collect();
        Self {
            index: Index::default(),
            unindexed,
            held: BTreeMap::new(),
            held_bytes: 0,
            news: Vec::new(),
        }
    }

    pub(crate) fn take_news(&mut self) -> Vec<Update> {
        mem::take(&mut self.news)
    }
}

impl MeshRoom<'_> {
    pub(crate) fn crdt(&self, key: &Key, kind: CrdtKind) -> Option<&Live> {
        let shown = self
            .content
            .view
            .get(key.as_str())
            .and_then(Visible::crdt)
            .filter(|live| live.kind() == kind);
        shown.or_else(|| self.content.shadowed.get(key, kind))
    }

    /// Not for a room that is being edited.
    pub(crate) fn index(&mut self) -> &Index {
        for (key, kind) in mem::take(&mut self.cells.unindexed) {
            let version = self.crdt(&key, kind).map(Live::version).unwrap_or_default();
            self.cells.index.set(CellId::new(key, kind), &version);
        }
        &self.cells.index
    }

    /// What sums up its cells of some kinds, unless an edit keeps that from being known.
    pub(crate) fn digest(&mut self, kinds: KindSet) -> Option<Digest> {
        (!self.is_being_edited || self.cells.unindexed.is_empty()).then(|| self.index().root(kinds))
    }

    /// What a peer lacks of a cell, if it has that version of it.
    pub(crate) fn missing(
        &self,
        CellId { key, kind, .. }: &CellId,
        version: Option<&[u8]>,
        limits: &Limits,
    ) -> Result<Option<Update>, CrdtError> {
        let Some(live) = self.crdt(key, *kind) else { return Ok(None) };
        let cell = |bytes: Vec<u8>| MeshCell { key: key.clone(), kind: *kind, bytes: bytes.into() };
        Ok(match version.map(|version| live.delta_since(version)).transpose()? {
            Some(delta) if delta.is_empty() => None,
            Some(delta)
                if live.catches_up_by_delta()
                    && let bytes = delta.encode()
                    && bytes.len() <= limits.batch_bytes =>
            {
                Some(Update::Delta(cell(bytes)))
            }
            _ => Some(Update::State(cell(live.encode()))),
        })
    }

    /// Takes a save that a transaction has just made in the view.
    pub(crate) fn keep_local(&mut self, made: &QueuedSave) {
        for change in &made.save.changes {
            self.content.view.confirm(&change.key, made.ticket);
            self.content.confirmed.apply(change, Epoch::new(made.ticket.get()));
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
        let (cells, MeshCell { key, kind, .. }) = (&mut *self.cells, update.cell());
        cells.unindexed.insert((key.clone(), *kind));
        cells.news.push(update);
    }

    /// Takes a peer's operations. If they are too early, they are held, and their place is returned.
    pub(crate) fn absorb(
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
                    (&mut *self.cells, OVERHEAD_BYTES + key.as_str().len() + bytes.len());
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
        let Some(mut held) = self.cells.held.remove(&(key.clone(), kind)) else { return };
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
                    self.cells.held_bytes -= OVERHEAD_BYTES + key.as_str().len() + bytes.len();
                }
                is_early
            });
        }
        self.cells.held.extend((!held.is_empty()).then_some(((key, kind), held)));
    }

    /// Returns whether any of it was news.
    fn merge(&mut self, update: Update) -> Result<bool, CrdtError> {
        let (MeshCell { key, kind, bytes }, peer) =
            (update.cell().clone(), self.content.view.peer());
        let shown = self.content.view.get(key.as_str()).and_then(Visible::crdt).map(Live::kind);
        let revision = Epoch::new(self.content.next_ticket.get());
        let delta = matches!(update, Update::Delta(_))
            .then(|| LiveDelta::decode(kind, &bytes))
            .transpose()?;
        if delta
            .as_ref()
            .zip(self.crdt(&key, kind))
            .is_some_and(|(delta, live)| live.has_applied(delta))
        {
            return Ok(false);
        }
        if let Some(delta) = delta.as_ref().filter(|_| shown == Some(kind)) {
            if !self.content.view.absorb(&key, delta)? {
                return Ok(false);
            }
            let op = Op::Edit { kind, delta: bytes };
            self.content
                .confirmed
                .apply(&Change { key, target: Target::Any, recreate: false, op }, revision);
        } else {
            let old = self.crdt(&key, kind);
            let (before, mut live) = (
                old.map(Live::version),
                old.cloned().map_or_else(|| Live::decode(kind, peer, &[]), Ok)?,
            );
            match &delta {
                Some(delta) => live.apply(delta)?,
                None => live.merge(&Live::decode(kind, Live::READER, &bytes)?)?,
            }
            if before == Some(live.version()) {
                return Ok(false);
            }
            self.place(&key, live, shown, revision);
        }
        self.content.take_ticket();
        self.announce(update);
        Ok(true)
    }

    fn place(&mut self, key: &Key, live: Live, shown: Option<CrdtKind>, revision: Epoch) {
        let kind = live.kind();
        let displaced = match shown.is_none_or(|shown| kind <= shown) {
            true => {
                self.content.confirmed.set(checkpoint(key, &live, revision));
                self.content.view.note(key, Patches::default(), Origin::Remote);
                self.content
                    .view
                    .set(key, Some(Visible::Crdt(live)))
                    .filter(|_| shown != Some(kind))
            }
            false => Some(Visible::Crdt(live)),
        };
        if let Some(live) = displaced.as_ref().and_then(Visible::crdt) {
            self.content.shadowed.insert(key, live.clone());
        }
    }
}
