//! A replica's store.

use std::path::Path;

use syncline_wire::RoomName;

use super::database::{Database, Format};
use super::reads::{SqliteReader, SqliteReads};
use super::rooms::{self, Entry};
use crate::store::{HeldRoom, ReplicaCommit, ReplicaRoom, StorageError};

const FORMAT: Format = Format {
    kind: "replica",
    application_id: i32::from_be_bytes(*b"SynR"),
    version: 2,
    schema: "",
};

/// A replica's store, in `replica.sqlite`. Every method blocks on the disk.
#[derive(Debug)]
pub struct SqliteReplicaStore(Database);

impl SqliteReplicaStore {
    /// Opens the store in `folder`, creating both if need be. One process may have it at a time.
    pub fn open(folder: impl AsRef<Path>) -> Result<Self, StorageError> {
        Database::open(folder.as_ref(), &FORMAT).map(Self)
    }

    /// Opens the store in `folder` only to read it, which another process may be writing. Every commit fails.
    pub fn open_to_read(folder: impl AsRef<Path>) -> Result<Self, StorageError> {
        Database::inspect_whole(FORMAT.path_in(folder.as_ref()), &FORMAT)
            .map(Database::read_only)
            .map(Self)
    }

    /// Lists the stored rooms.
    pub fn rooms(&mut self) -> Result<Vec<HeldRoom>, StorageError> {
        let held = |Entry { name, head, .. }| Ok(HeldRoom::read(name, &head)?);
        self.0.read(|connection| rooms::list(connection)?.into_iter().map(held).collect())
    }

    /// Reads a room.
    pub fn load(&mut self, room: &RoomName) -> Result<ReplicaRoom, StorageError> {
        self.0.read(|connection| rooms::load(connection, room))
    }

    /// What else it can read.
    #[doc(hidden)]
    pub fn reads(&mut self) -> SqliteReads<'_> {
        SqliteReads(&mut self.0)
    }

    /// Another connection, which reads cells while this one writes, if one can be had.
    #[doc(hidden)]
    pub fn reader(&self) -> Option<SqliteReader> {
        self.0.reader().map(SqliteReader)
    }

    /// Writes all of `commits` in one transaction.
    pub fn commit(&mut self, commits: &[ReplicaCommit]) -> Result<(), StorageError> {
        self.0.commit(commits)
    }
}
