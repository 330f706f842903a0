//! A stretch of a room's log. Every reader shares it, already encoded.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use bytes::Bytes;
use syncline_wire::native::{Delta, Envelope, KindSet, Op, RoomFrame, Save, SaveId};
use syncline_wire::{Codec, Epoch, RoomName, Session};

use super::cut::Indexed;
use crate::LinkError;
use crate::cell::run;
use crate::limits::{OVERHEAD_BYTES, save_size};
use crate::store::{LogSegment, StorageError};

#[derive(Debug)]
pub(crate) struct Segment {
    pub(super) stored: LogSegment,
    /// The frames that have been made for links with other codecs, or with fewer kinds.
    variants: Mutex<Vec<(Variant, Bytes)>>,
    /// Whether it may have runs, so that packing it is worth decoding it.
    has_runs: bool,
    /// Made once a reader of part of the room needs it.
    indexed: OnceLock<Result<Indexed, StorageError>>,
}

/// With whether it is packed in runs.
type Variant = (Codec, KindSet, bool);

/// Segments in order, without gaps.
#[derive(Clone, Debug, Default)]
pub(crate) struct Segments(pub(super) VecDeque<Arc<Segment>>);

impl Segment {
    pub(super) fn new(stored: LogSegment, has_runs: bool) -> Self {
        Self { stored, variants: Mutex::default(), has_runs, indexed: OnceLock::new() }
    }

    pub(crate) fn has_runs(&self) -> bool {
        self.has_runs
    }

    pub(crate) fn epoch(&self) -> Epoch {
        self.stored.cursor.epoch
    }

    pub(crate) fn size(&self) -> usize {
        self.stored.frame.len() + 2 * OVERHEAD_BYTES
    }

    fn variants(&self) -> MutexGuard<'_, Vec<(Variant, Bytes)>> {
        self.variants.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The delta for a link, if nothing has to be encoded for that.
    pub(crate) fn ready_frame(
        &self,
        variant @ (codec, kinds, is_packed): Variant,
    ) -> Option<Bytes> {
        if codec == Codec::Protobuf && kinds.includes(KindSet::all()) && !is_packed {
            return Some(self.stored.frame.clone());
        }
        self.variants().iter().find(|(made_for, _)| *made_for == variant).map(|(_, it)| it.clone())
    }

    /// Encodes the delta for a link, and keeps it for the others of its sort. With `own`, it is packed in runs.
    pub(crate) fn frame(
        &self,
        room: RoomName,
        session: &Session,
        kinds: KindSet,
        own: Option<&[(SaveId, u64)]>,
    ) -> Result<Bytes, LinkError> {
        let mut delta = self.delta().map_err(|error| LinkError::Unavailable(error.to_string()))?;
        delta.saves.iter_mut().for_each(|save| keep_kinds(save, kinds));
        let is_own = |id: SaveId| {
            let mut own = own.iter().copied().flatten();
            own.any(|(first, count)| {
                first.writer == id.writer && id.sequence.wrapping_sub(first.sequence) < *count
            })
        };
        // The receiver unpacks no more than a frame's worth.
        let fits = own.is_some()
            && delta.saves.iter().map(save_size).sum::<usize>() <= session.max_frame_bytes();
        let runs = if fits { run::fold(&mut delta.saves, is_own) } else { Vec::new() };
        let is_shared = runs.iter().all(|run| !run.deltas.is_empty());
        let frame = if runs.is_empty() {
            RoomFrame::Delta(delta)
        } else {
            RoomFrame::DeltaRuns(delta, runs)
        };
        let frame = session.encode(&Envelope::Room { room, frame })?;
        let (mut variants, variant) = (self.variants(), (session.codec(), kinds, own.is_some()));
        if is_shared && variants.iter().all(|(made_for, _)| *made_for != variant) {
            variants.push((variant, frame.clone()));
        }
        Ok(frame)
    }

    pub(crate) fn indexed(&self) -> Result<&Indexed, &StorageError> {
        self.indexed.get_or_init(|| self.delta().map(Indexed::new)).as_ref()
    }

    pub(super) fn delta(&self) -> Result<Delta, StorageError> {
        self.stored.delta()
    }
}

impl Segments {
    /// Those that end after `epoch`.
    pub(crate) fn after(&self, epoch: Epoch) -> impl Iterator<Item = &Arc<Segment>> {
        self.0.range(self.0.partition_point(|segment| segment.epoch() <= epoch)..)
    }

    /// The first of them, and about so many bytes more. Most of the first may lie before `epoch`, so it does not count.
    pub(super) fn excerpt(&self, epoch: Epoch, most_bytes: usize) -> Vec<Arc<Segment>> {
        let mut rest = self.after(epoch).cloned();
        let (mut segments, mut bytes) = (Vec::from_iter(rest.next()), 0);
        while bytes <= most_bytes
            && let Some(segment) = rest.next()
        {
            bytes += segment.size();
            segments.push(segment);
        }
        segments
    }

    pub(crate) fn starting_at(&self, epoch: Epoch) -> Option<&Arc<Segment>> {
        self.after(epoch).next().filter(|segment| segment.stored.base_epoch == epoch)
    }

    pub(super) fn ending_at(&self, epoch: Epoch) -> Option<&Arc<Segment>> {
        self.0.get(self.0.binary_search_by_key(&epoch, |segment| segment.epoch()).ok()?)
    }
}

/// Makes a save what a peer with these kinds sees of it. To that peer, a cell that is replaced by one of
/// another kind is deleted.
pub(super) fn keep_kinds(save: &mut Save, kinds: KindSet) {
    save.changes.retain_mut(|change| {
        if !matches!(change.op, Op::Edit { kind, .. } if !kinds.contains(kind)) {
            return true;
        }
        change.op = Op::Delete;
        std::mem::take(&mut change.recreate)
    });
}
