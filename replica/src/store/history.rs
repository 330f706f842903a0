//! What a hub asks of its store for a room's history, and what a commit changes of that.

use std::sync::Arc;

use bytes::Bytes;
use syncline_wire::native::Blob;
use syncline_wire::{Epoch, RoomName};

use super::rows::kind;
use super::{NoReader, StorageError};
use crate::history::Index;

/// The rows that a history is read from. Their keys are empty.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum RowKind {
    /// A stretch of the log, by the epoch before it. A hub does not load those before the horizon.
    Log = kind::SEGMENT,
    /// The index.
    HistoryIndex = kind::HISTORY_INDEX,
    /// A segment or a page of a checkpoint. A hub does not load these either.
    History = kind::HISTORY,
}

impl RowKind {
    /// The first rows, as many as [`HistoryStore::rows`] needs.
    pub(super) fn enough<E>(
        mut rows: impl Iterator<Item = Result<(u64, Bytes), E>>,
        mut bytes: usize,
    ) -> Result<Vec<(u64, Bytes)>, E> {
        let mut taken = Vec::new();
        while bytes > 0
            && let Some((part, body)) = rows.next().transpose()?
        {
            bytes = bytes.saturating_sub(body.len());
            taken.push((part, body));
        }
        Ok(taken)
    }
}

/// What a [`Job`](crate::Job) on a room's past asks of the store. No two calls need be of one moment.
pub trait HistoryStore: Sync {
    /// The parts and bodies of the rows from a part on, in order. It may stop once it has one, and so many bytes.
    fn rows(
        &self,
        room: &RoomName,
        kind: RowKind,
        first: u64,
        bytes: usize,
    ) -> Result<Vec<(u64, Bytes)>, StorageError>;

    /// Whether it has a blob whole. That counts as a use.
    fn use_blob(&self, _room: &RoomName, _blob: Blob) -> Result<bool, StorageError> {
        Ok(false)
    }

    /// Removes the blobs that the room does not name, unless they were used after a time, in microseconds since 1970.
    fn drop_blobs(&self, _room: &RoomName, _used_by: u64) -> Result<(), StorageError> {
        Ok(())
    }
}

impl HistoryStore for NoReader {
    fn rows(
        &self,
        _: &RoomName,
        _: RowKind,
        _: u64,
        _: usize,
    ) -> Result<Vec<(u64, Bytes)>, StorageError> {
        Err(StorageError::Unsuitable("this store cannot read a room's history".into()))
    }
}

/// The part of a hub's commit that is about its room's past.
#[derive(Clone, Debug, Default)]
pub(crate) struct HistoryWrites {
    /// If it has changed.
    pub(crate) index: Option<Arc<Index>>,
    pub(crate) rows: Vec<(u64, Bytes)>,
    pub(crate) dropped: Vec<u64>,
    /// The log's rows before this epoch are to be forgotten, if the commit trims.
    pub(crate) log_floor: Epoch,
    /// See [`Index::oldest`].
    pub(crate) oldest: Option<u64>,
    /// Whether the room has been deleted, and has had no save since.
    pub(crate) is_deleted: bool,
    /// Whether the commit erases anything, and whether that is all cells, of which it lists none.
    pub(crate) erases: bool,
    pub(crate) clears_cells: bool,
    pub(crate) scrubs: bool,
}
