//! A hub's store, and what an operator can do to it while the hub runs.

use std::path::{Path, PathBuf};

use rusqlite::{Connection, OptionalExtension};
use syncline_wire::{Epoch, RoomName};

use super::database::{Database, Format};
use super::fault::Fault;
use super::lock::Lock;
use super::reads::{SqliteReader, SqliteReads, load_part};
use super::{files, rooms};
use crate::store::{HubCommit, HubRoom, Loading, StorageError};

const FORMAT: Format = Format {
    kind: "hub",
    application_id: i32::from_be_bytes(*b"SynH"),
    version: 2,
    schema: "CREATE TABLE settings (name TEXT PRIMARY KEY, value TEXT NOT NULL) STRICT;",
};

/// A hub's store, in `hub.sqlite`. Every method blocks on the disk.
#[derive(Debug)]
pub struct SqliteHubStore(Database);

impl SqliteHubStore {
    /// Opens the store in `folder`, creating both if need be. One process may have it at a time.
    pub fn open(folder: impl AsRef<Path>) -> Result<Self, StorageError> {
        Database::open(folder.as_ref(), &FORMAT).map(Self)
    }

    /// Reads a room.
    pub fn load(&mut self, room: &RoomName) -> Result<HubRoom, StorageError> {
        self.0.read(|connection| rooms::load(connection, room))
    }

    /// What else it can read.
    #[doc(hidden)]
    pub fn reads(&mut self) -> SqliteReads<'_> {
        SqliteReads(&mut self.0)
    }

    /// Another connection, which reads rooms while this one writes, if one can be had.
    #[doc(hidden)]
    pub fn reader(&self) -> Option<SqliteReader> {
        self.0.reader().map(SqliteReader)
    }

    /// Lists the rooms that have accepted a save.
    pub fn rooms(&mut self) -> Result<Vec<RoomName>, StorageError> {
        Ok(self.epochs()?.into_iter().map(|(room, _)| room).collect())
    }

    /// The same, each with its epoch.
    pub fn epochs(&mut self) -> Result<Vec<(RoomName, Epoch)>, StorageError> {
        let heads = self.reads().heads()?.into_iter().filter(|(_, head)| head.exists());
        Ok(heads.map(|(room, head)| (room, head.epoch)).collect())
    }

    /// Writes all of `commits` in one transaction.
    pub fn commit(&mut self, commits: &[HubCommit]) -> Result<(), StorageError> {
        if commits.iter().any(HubCommit::scrubs) {
            self.0.scrub()?;
        }
        self.0.commit(commits)
    }

    /// Why writes are held, if they are.
    pub fn hold(&mut self) -> Result<Option<String>, StorageError> {
        self.0.read(hold)
    }

    /// Holds writes for this reason, or lifts the hold.
    pub fn set_hold(&mut self, reason: Option<&str>) -> Result<(), StorageError> {
        set_hold(&mut self.0, reason)
    }
}

/// A hub's store from the outside. It takes no lock, so the hub may be running.
#[derive(Debug)]
pub struct SqliteHubAdmin(Database, PathBuf);

impl SqliteHubAdmin {
    /// Opens the store in `folder`, which must have one.
    pub fn open(folder: impl AsRef<Path>) -> Result<Self, StorageError> {
        Database::inspect_whole(FORMAT.path_in(folder.as_ref()), &FORMAT)
            .map(|database| Self(database, folder.as_ref().to_owned()))
    }

    /// Lists every room, even one that has only handed saves back.
    pub fn rooms(&mut self) -> Result<Vec<RoomName>, StorageError> {
        Ok(self.0.read(rooms::list)?.into_iter().map(|entry| entry.name).collect())
    }

    /// Reads a room.
    pub fn load(&mut self, room: &RoomName) -> Result<HubRoom, StorageError> {
        self.0.read(|connection| rooms::load(connection, room))
    }

    /// Why writes are held, if they are.
    pub fn hold(&mut self) -> Result<Option<String>, StorageError> {
        self.0.read(hold)
    }

    /// Holds writes for this reason, or lifts the hold.
    pub fn set_hold(&mut self, reason: Option<&str>) -> Result<(), StorageError> {
        set_hold(&mut self.0, reason)
    }

    /// Copies the store, as it is at one moment, to a `folder` that has none. A hub can start on
    /// the copy. It appears only once every room in it has been read back.
    pub fn backup(&mut self, folder: impl AsRef<Path>) -> Result<(), StorageError> {
        self.copy(folder, |_| Ok(()))
    }

    /// Makes such a copy, with one more commit to one of its rooms.
    pub(crate) fn copy_amending(
        &mut self,
        folder: &Path,
        room: &RoomName,
        amend: impl FnOnce(HubRoom) -> Result<HubCommit, StorageError>,
    ) -> Result<(), StorageError> {
        self.copy(folder, |copy| {
            let stored = copy.read(|connection| rooms::load(connection, room))?;
            copy.commit(&[amend(stored)?])
        })
    }

    fn copy(
        &mut self,
        folder: impl AsRef<Path>,
        finish: impl FnOnce(&mut Database) -> Result<(), StorageError>,
    ) -> Result<(), StorageError> {
        let (_lock, path) =
            (Lock::take(folder.as_ref(), FORMAT.kind)?, FORMAT.path_in(folder.as_ref()));
        if path.exists() || path.with_extension("sqlite-wal").exists() {
            return Err(files::failed(&path)(std::io::ErrorKind::AlreadyExists.into()));
        }
        files::create(&path, |copy| {
            self.0.copy_to(copy)?;
            let mut copy = Database::inspect(copy.to_owned(), &FORMAT)?;
            // If the original is at fault, it is the one to name.
            copy.read(check_rooms).or_else(|error| self.0.read(check_rooms).and(Err(error)))?;
            // After the rooms, so that no blob that they name is too new to be there.
            let [from, to] = [&*self.1, folder.as_ref()].map(|folder| folder.join("blobs"));
            files::copy_blobs(&from, &to).map_err(files::failed(&to))?;
            finish(&mut copy)
        })
    }
}

fn check_rooms(connection: &Connection) -> Result<(), Fault> {
    let mut entries = rooms::list(connection)?.into_iter();
    entries.try_for_each(|entry| load_part(connection, &entry.name, Loading::Blobs).map(drop))
}

fn hold(connection: &Connection) -> Result<Option<String>, Fault> {
    let mut select = connection.prepare_cached("SELECT value FROM settings WHERE name = 'hold'")?;
    Ok(select.query_one([], |row| row.get(0)).optional()?)
}

fn set_hold(database: &mut Database, reason: Option<&str>) -> Result<(), StorageError> {
    database.write(|connection| {
        connection.execute("DELETE FROM settings WHERE name = 'hold'", [])?;
        let mut set = connection.prepare("INSERT INTO settings VALUES ('hold', ?1)")?;
        Ok(reason.into_iter().try_for_each(|reason| set.execute([reason]).map(drop))?)
    })?;
    // The lock file notes no such commit, so it should not stay in the log.
    database.configure(|connection| connection.execute_batch("PRAGMA wal_checkpoint(TRUNCATE)"))
}
