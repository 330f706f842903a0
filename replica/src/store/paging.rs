//! Reading some of a room's cells, for a hub or a replica that does not keep all of them in memory.

use bytes::Bytes;
use syncline_wire::{Key, RoomName};

use super::rows::{Damage, Row, cells, kind};
use super::{Edition, HistoryStore, StorageError};
use crate::cell::{CellMap, KeyRange};

/// What to read of a hub's room besides its log and its marks.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Loading {
    /// All cells, to stay in memory, and all of the history.
    #[default]
    Whole,
    /// All cells if they have no more than this many bytes, and else none. A [`CellReader`] reads them as they are needed,
    /// and the history too.
    Paged(usize),
    /// Only which blobs the cells and the history name. Each is checked, and none is kept.
    Blobs,
}

impl Loading {
    /// How a hub loads a room to serve it. It needs its own rooms whole.
    pub fn to_serve(room: &RoomName, small_bytes: usize) -> Self {
        if crate::authority::is_reserved(room) { Self::Whole } else { Self::Paged(small_bytes) }
    }
}

/// Asks for the cells at one end of a range.
#[derive(Clone, Debug)]
pub struct Seek {
    /// The range.
    pub range: KeyRange,
    /// The answer may stop after the cell with which it has this much. Each row counts for [`ROW_BYTES`](Self::ROW_BYTES) more than its body.
    pub bytes: usize,
    /// Whether it wants the last cells, and not the first.
    pub is_backward: bool,
}

/// The answer: every cell of some range.
#[derive(Clone, Debug)]
pub struct Found {
    /// It has that end of the range that was asked for. Going on to the next stored key spares later seeks.
    pub range: KeyRange,
    pub(crate) cells: CellMap,
}

/// What a [`Job`](crate::Job) or a [replica's room](super::ReplicaRoom::paged) asks of the store. A hook or an app can read any cell, and cannot be made to wait in any other way.
pub trait CellReader: Sync {
    /// Answers each seek as of one moment. `None` says that other hubs have moved the room on from `known`.
    fn read(
        &self,
        room: &RoomName,
        known: Edition,
        seeks: Vec<Seek>,
    ) -> Result<Option<Vec<Found>>, StorageError>;

    /// The same store, for a hub's work on the past.
    fn history(&self) -> &dyn HistoryStore {
        &NoReader
    }
}

/// For rooms that were loaded whole.
pub(crate) struct NoReader;

impl CellReader for NoReader {
    fn read(
        &self,
        _: &RoomName,
        _: Edition,
        _: Vec<Seek>,
    ) -> Result<Option<Vec<Found>>, StorageError> {
        Err(StorageError::Failed("the room was loaded in part, and its job has no reader".into()))
    }
}

impl Found {
    /// The kind of the rows that hold cells. It is the lowest.
    pub const KIND: u8 = kind::CELL;

    /// An answer that is yet to get its rows.
    pub fn new(range: KeyRange) -> Self {
        Self { range, cells: CellMap::default() }
    }

    /// The keys of its cells.
    pub fn keys(&self) -> impl Iterator<Item = &Key> {
        self.cells.iter().map(|held| held.key)
    }

    /// Takes the next row, in order of key and part.
    pub fn add_row(&mut self, part: u64, body: Bytes) -> Result<(), StorageError> {
        Ok(cells::add(&mut self.cells, Row { kind: kind::CELL, part, body })?)
    }
}

/// A cell's row with its key.
pub(super) type KeyedRow = (String, Row);

impl Seek {
    /// See [`bytes`](Self::bytes).
    pub const ROW_BYTES: usize = 64;

    /// Answers it from the cells' rows, which start at its end of the range and go its way.
    pub(super) fn answer<E>(
        &self,
        rows: impl Iterator<Item = Result<KeyedRow, E>>,
        damaged: impl Fn(Damage) -> E,
    ) -> Result<Found, E> {
        let (mut range, mut taken, mut bytes) = (self.range.clone(), Vec::new(), 0);
        range.until.take_if(|_| !self.is_backward);
        for row in rows {
            let (key, row) = row?;
            let (is_start, is_enough) = (row.part == 0, bytes >= self.bytes.max(1));
            if self.is_backward && key < range.from {
                break;
            } else if !self.is_backward && is_start && (is_enough || self.range.ends_by(&key)) {
                range.until = Some(key);
                break;
            }
            bytes += row.body.len() + Self::ROW_BYTES;
            taken.push(row);
            if self.is_backward && is_start && bytes >= self.bytes {
                range.from = key;
                break;
            }
        }
        if self.is_backward {
            taken.reverse();
        }
        let mut found = Found::new(range);
        taken.into_iter().try_for_each(|row| cells::add(&mut found.cells, row)).map_err(damaged)?;
        Ok(found)
    }
}
