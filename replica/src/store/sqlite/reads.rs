//! Reading a store beside its commits.

use bytes::Bytes;
use rusqlite::Connection;
use syncline_wire::RoomName;

use super::database::Database;
use super::fault::Fault;
use super::rooms;
use crate::store::{Found, HubHead, HubRoom, Loading, ReplicaRoom, RowKind, Seek, StorageError};

/// A connection that only reads.
#[derive(Debug)]
#[doc(hidden)]
pub struct SqliteReader(pub(super) Database);

impl SqliteReader {
    /// What it can read.
    pub fn reads(&mut self) -> SqliteReads<'_> {
        SqliteReads(&mut self.0)
    }
}

/// What a running hub or replica reads, on any of its connections.
#[derive(Debug)]
#[doc(hidden)]
pub struct SqliteReads<'a>(pub(super) &'a mut Database);

impl SqliteReads<'_> {
    /// Reads as much of a hub's room as is wanted.
    pub fn load(self, room: &RoomName, loading: Loading) -> Result<HubRoom, StorageError> {
        self.0.read(|connection| load_part(connection, room, loading))
    }

    /// Reads a replica's room without its cells, to be [paged](ReplicaRoom::paged).
    pub fn load_bare(self, room: &RoomName) -> Result<ReplicaRoom, StorageError> {
        self.0.read(|connection| {
            rooms::count_rows(connection, room)?;
            rooms::load_from(connection, room, ReplicaRoom::start_bare)
        })
    }

    /// See [`HistoryStore::rows`](crate::store::HistoryStore::rows).
    pub fn rows(
        self,
        room: &RoomName,
        kind: RowKind,
        first: u64,
        bytes: usize,
    ) -> Result<Vec<(u64, Bytes)>, StorageError> {
        self.0.read(|connection| rooms::history_rows(connection, room, (kind, first), bytes))
    }

    /// Lists all of a hub's rooms.
    pub fn heads(self) -> Result<Vec<(RoomName, HubHead)>, StorageError> {
        let found = |entry: rooms::Entry| Ok((entry.name, HubHead::from_stored(&entry.head)?));
        self.0.read(|connection| rooms::list(connection)?.into_iter().map(found).collect())
    }

    /// Reads some of a room's cells.
    pub fn seek(self, room: &RoomName, seeks: &[Seek]) -> Result<Vec<Found>, StorageError> {
        self.0.read(|connection| rooms::seek(connection, room, seeks))
    }
}

pub(super) fn load_part(
    connection: &Connection,
    room: &RoomName,
    loading: Loading,
) -> Result<HubRoom, Fault> {
    rooms::load_from(connection, room, |head| HubRoom::start(head, loading))
}
