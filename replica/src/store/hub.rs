//! A hub's storage.

use std::collections::BTreeSet;
use std::sync::Arc;

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use syncline_wire::native::{
    Blob, Cursor, Delta, Digest, Envelope, Once, RoomFrame, SaveId, Span, Verdict, WriterId,
};
use syncline_wire::{Epoch, IdempotencyKey, Protobuf, RoomName};

use super::{HistoryWrites, Loading, StorageError};
use crate::cell::{CellMap, CellWrite, Held, Visible, attachments};
use crate::history::Index;
use crate::{CellValue, Principal};

/// Names one state of a stored room.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Edition {
    /// Changes whenever the store may have gone back in time, as by a restore or a failover.
    pub life: u64,
    /// How many commits the room has had. One that only hands saves back moves no epoch, but counts here.
    pub commits: u64,
    /// The end of its log.
    pub cursor: Cursor,
}

impl Edition {
    pub(crate) fn includes(self, other: Self) -> bool {
        self.life == other.life && self.commits >= other.commits
    }
}

/// Everything stored about a room, read back with [`with_head`](Self::with_head). The default is a room that was never written.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct HubRoom {
    /// Which state of the room this is. Only a shared store sets it.
    #[doc(hidden)]
    pub edition: Edition,
    /// Where the kept part of the log begins.
    #[doc(hidden)]
    pub horizon: Cursor,
    /// The log from there, in order.
    #[doc(hidden)]
    pub log: Vec<LogSegment>,
    /// The cells at the end of the log.
    #[doc(hidden)]
    pub cells: CellMap,
    /// What has been read of them. Of the rest, it has the size or the blobs that they name.
    pub(crate) loading: Loading,
    pub(crate) unloaded_bytes: usize,
    pub(crate) named: BTreeSet<Blob>,
    /// Every writer's high-water mark.
    #[doc(hidden)]
    pub marks: Vec<WriterMark>,
    /// What the log does not say of the saves below those marks.
    pub(crate) decisions: Vec<Decision>,
    /// The first answer to each idempotency key.
    pub(crate) keyed: Vec<KeyedVerdict>,
    /// Every stretch of the log since its start, in order.
    pub(crate) terms: Vec<Term>,
    /// What it has of its past. If it is loaded whole: the rows of that, and the log before the horizon.
    pub(crate) index: Arc<Index>,
    pub(crate) history: Vec<(u64, Bytes)>,
    pub(crate) older_log: Vec<LogSegment>,
    pub(crate) head: HubHead,
}

/// What can be said of a hub's stored room without loading it.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct HubHead {
    /// How many saves it has accepted.
    pub epoch: Epoch,
    /// Whether the last of them has deleted it.
    pub is_deleted: bool,
    /// The time of the oldest save in its history. See [`Retention::overdue`](crate::Retention::overdue).
    pub oldest: Option<u64>,
}

impl HubHead {
    /// Whether lists of rooms have it. Others hold only refusals, or what a deletion leaves.
    pub fn exists(self) -> bool {
        self.epoch > Epoch::ZERO && !self.is_deleted
    }
}

/// What one batch of decisions changed in a room. Store its [`rows`](Self::rows).
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct HubCommit {
    /// The room.
    pub room: RoomName,
    /// The state that it changes. A shared store takes the commit only if the room is still in it.
    #[doc(hidden)]
    pub base: Edition,
    /// Where the kept part of the log now begins.
    #[doc(hidden)]
    pub horizon: Cursor,
    /// Whether more of the log's rows are to be forgotten.
    #[doc(hidden)]
    pub trims: bool,
    /// The end of the log after this commit.
    pub cursor: Cursor,
    /// Segments to add.
    #[doc(hidden)]
    pub log: Vec<LogSegment>,
    /// Changes to the cells.
    #[doc(hidden)]
    pub cells: Vec<CellWrite>,
    /// The size of all cells after those.
    pub(crate) cell_bytes: usize,
    /// Marks to set.
    #[doc(hidden)]
    pub marks: Vec<WriterMark>,
    /// Decisions to set.
    #[doc(hidden)]
    pub decisions: Vec<Decision>,
    /// Decisions to forget, by their last saves.
    pub(crate) forgotten: Vec<SaveId>,
    /// Answers to forget.
    pub(crate) forgotten_keys: Vec<(Principal, IdempotencyKey)>,
    /// Answers to add after that.
    #[doc(hidden)]
    pub keyed: Vec<KeyedVerdict>,
    /// The terms that `log` begins.
    pub(crate) terms: Vec<Term>,
    pub(crate) history: HistoryWrites,
}

impl HubCommit {
    /// The commit that makes a stored room out of nothing, in another store.
    #[doc(hidden)]
    pub fn copy_of(room: RoomName, stored: HubRoom) -> Self {
        let HubRoom { horizon, log, cells, marks, decisions, keyed, terms, .. } = stored;
        let history = HistoryWrites {
            index: Some(stored.index).filter(|index| **index != Index::default()),
            rows: stored.history,
            oldest: stored.head.oldest,
            is_deleted: stored.head.is_deleted,
            ..HistoryWrites::default()
        };
        Self {
            room,
            base: Edition::default(),
            horizon,
            trims: false,
            cursor: log.last().map_or(horizon, |segment| segment.cursor),
            log: [stored.older_log, log].concat(),
            history,
            cells: cells.iter().map(|held| CellWrite::Put(held.shared())).collect(),
            cell_bytes: cells.iter().map(Held::footprint).sum(),
            marks,
            decisions,
            forgotten: Vec::new(),
            forgotten_keys: Vec::new(),
            keyed,
            terms,
        }
    }

    /// What its room's head says after it.
    #[doc(hidden)]
    pub fn summary(&self) -> HubHead {
        let HistoryWrites { is_deleted, oldest, .. } = self.history;
        HubHead { epoch: self.cursor.epoch, is_deleted, oldest }
    }

    /// Whether the rows of all cells go first. Only a room that was loaded in part has that, so it is not among the [`rows`](Self::rows).
    #[doc(hidden)]
    pub fn clears_cells(&self) -> bool {
        self.history.clears_cells
    }

    /// Whether the store is first to get rid of any copies that it keeps of the room's deleted rows.
    #[doc(hidden)]
    pub fn scrubs(&self) -> bool {
        self.history.scrubs
    }

    /// The state of the room after it.
    #[doc(hidden)]
    pub fn edition(&self) -> Edition {
        Edition { commits: self.base.commits.saturating_add(1), cursor: self.cursor, ..self.base }
    }
}

/// Saves that were accepted together.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct LogSegment {
    /// The epoch before them.
    pub base_epoch: Epoch,
    /// The cursor after them.
    pub cursor: Cursor,
    /// The delta that carries them, as the protobuf envelope that readers are sent.
    pub frame: Bytes,
}

impl LogSegment {
    pub(crate) fn delta(&self) -> Result<Delta, StorageError> {
        match Envelope::from_own_protobuf(self.frame.clone()) {
            Ok(Envelope::Room { frame: RoomFrame::Delta(delta), .. }) => Ok(delta),
            _ => Err(StorageError::Damaged(format!(
                "the log is unreadable before epoch {}",
                self.cursor.epoch
            ))),
        }
    }
}

/// How far a writer's saves have been decided.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct WriterMark {
    /// The writer.
    pub writer: WriterId,
    /// Who first used its id.
    pub principal: Principal,
    /// Its highest decided sequence number.
    pub through: u64,
    /// Whether the room has been deleted since, so that its further saves are of a room that is gone.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) is_ended: bool,
}

/// The answer to saves of one writer that are not in the log, or that have a result.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Decision {
    /// The writer.
    pub writer: WriterId,
    /// Their sequence numbers.
    pub span: Span,
    /// The answer that they get.
    pub verdict: Verdict,
    /// The digest of the save, if the hub saw it.
    pub digest: Option<Digest>,
    /// Its place in the order of pruning, until its details are pruned.
    pub serial: Option<u64>,
}

impl Decision {
    /// The last of its saves, which names it.
    pub fn last(&self) -> SaveId {
        SaveId { writer: self.writer, sequence: self.span.last }
    }
}

/// The answer to the first save with an idempotency key.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct KeyedVerdict {
    /// Whose key it is.
    pub principal: Principal,
    /// The key, and the work that it names.
    pub once: Once,
    /// The answer.
    pub verdict: Verdict,
    /// When it was given, in microseconds since 1970.
    pub decided_at: u64,
}

/// The part of a log that a hub wrote between loading a room and dropping it.
///
/// A hub that is restored from a backup begins a new term, and each cursor carries its term's tag.
/// So a cursor from a lost history is told apart even after the log there has been compacted.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Term {
    /// The epoch before its first save.
    pub base_epoch: Epoch,
    /// The start of every digest in it.
    pub tag: [u8; 8],
}

impl HubRoom {
    /// How many saves it has accepted.
    pub fn epoch(&self) -> Epoch {
        self.log.last().map_or(self.horizon, |segment| segment.cursor).epoch
    }

    /// What a cell shows, unless it is absent or damaged.
    #[doc(hidden)]
    pub fn get(&self, key: &str) -> Option<CellValue> {
        Visible::value_of(&self.cells.get(key)?.content()).ok()
    }

    /// The blobs that its cells or its history name, as values or inside them.
    pub fn blobs(&self) -> impl Iterator<Item = Blob> {
        let is_kept = |it: &&LogSegment| self.index.is_on && it.base_epoch >= self.index.archived;
        let saves = self
            .older_log
            .iter()
            .chain(&self.log)
            .filter(is_kept)
            .flat_map(LogSegment::delta)
            .flat_map(|it| it.saves);
        let logged =
            saves.flat_map(|save| Vec::from_iter(save.blobs().chain(attachments::of_save(&save))));
        attachments::named_in(&self.cells).chain(self.named.iter().copied()).chain(logged)
    }
}
