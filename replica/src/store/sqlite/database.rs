//! Opening a store's file, and naming it in errors.

use std::path::{Path, PathBuf};

use rusqlite::config::DbConfig;
use rusqlite::{Connection, ErrorCode, OpenFlags, Transaction, TransactionBehavior};

use super::lock::{Lock, noted_commit};
use super::{files, rooms};
use crate::store::StorageError;
use crate::store::rows::{Damage, Encode};

/// SQLite's `user_version`.
const VERSION: u32 = 1;

/// What distinguishes one kind of store from another.
pub(super) struct Format {
    /// Also the stem of its files' names.
    pub(super) kind: &'static str,
    /// For SQLite's `application_id`.
    pub(super) application_id: i32,
    /// The tables that it has besides its rooms.
    pub(super) schema: &'static str,
}

/// An error that does not name the file yet.
pub(super) enum Fault {
    Sqlite(rusqlite::Error),
    Damaged(String),
}

impl From<rusqlite::Error> for Fault {
    fn from(error: rusqlite::Error) -> Self {
        Self::Sqlite(error)
    }
}

impl From<Damage> for Fault {
    fn from(Damage(cause): Damage) -> Self {
        Self::Damaged(cause)
    }
}

#[derive(Debug)]
pub(super) struct Database {
    connection: Connection,
    path: PathBuf,
    /// The number of the latest commit.
    commits: i64,
    /// Set once SQLite finds its own structure broken, which a write could make worse.
    corruption: Option<StorageError>,
    /// The machines cache what they store, so only one may use a store at a time. Last, so that it
    /// outlives the connection.
    lock: Option<Lock>,
}

impl Format {
    pub(super) fn path_in(&self, folder: &Path) -> PathBuf {
        folder.join(self.kind).with_extension("sqlite")
    }

    fn create(&self, path: &Path) -> Result<(), StorageError> {
        // A new file would take the log of the lost one for its own.
        if path.with_extension("sqlite-wal").exists() {
            return Err(named(path, Fault::Damaged("the file is gone, but not its log".into())));
        }
        files::create(path, |unfinished| {
            let sql = format!(
                "PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; {} {}
                 PRAGMA application_id = {}; PRAGMA user_version = {VERSION};",
                rooms::SCHEMA,
                self.schema,
                self.application_id
            );
            let created = Connection::open(unfinished).and_then(|file| file.execute_batch(&sql));
            created.map_err(|error| named(unfinished, error.into()))
        })
    }
}

impl Database {
    /// Opens the store in `folder` for a machine, creating both if need be.
    pub(super) fn open(folder: &Path, format: &Format) -> Result<Self, StorageError> {
        let (mut lock, path) = (Lock::take(folder, format.kind)?, format.path_in(folder));
        if !path.try_exists().map_err(files::failed(&path))? {
            check_note(&path, noted_commit(&path.with_extension("lock")), 0)?;
            format.create(&path)?;
        }
        let mut database = Self::inspect_whole(path, format)?;
        lock.note_commit(database.commits).map_err(files::failed(folder))?;
        database.lock = Some(lock);
        // A killed process may have left a commit written but not synced. The checkpoint syncs it
        // before anyone hears of it.
        database.configure(|connection| {
            // A file that has just changed its mode must be read before it can be checkpointed.
            connection.execute_batch(
                "PRAGMA journal_mode = WAL; PRAGMA schema_version; PRAGMA wal_checkpoint(FULL);",
            )?;
            connection.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, false).map(drop)
        })?;
        Ok(database)
    }

    /// Like [`inspect`](Self::inspect), for a file that must have every commit that its lock file notes.
    pub(super) fn inspect_whole(path: PathBuf, format: &Format) -> Result<Self, StorageError> {
        // The note is read first, so that a running hub cannot get it ahead of what is read next.
        let noted = noted_commit(&path.with_extension("lock"));
        let database = Self::inspect(path, format)?;
        check_note(&database.path, noted, database.commits).map(|()| database)
    }

    /// Opens a file without its lock, and checks it without writing.
    pub(super) fn inspect(path: PathBuf, format: &Format) -> Result<Self, StorageError> {
        // SQLite takes an empty file for a new one, and deletes its log.
        if path.metadata().map_err(files::failed(&path))?.len() == 0 {
            return Err(named(&path, Fault::Damaged("the file is empty".into())));
        }
        let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
        let connection = Connection::open_with_flags(&path, flags)
            .map_err(|error| named(&path, error.into()))?;
        let mut database = Self { connection, path, commits: 0, corruption: None, lock: None };
        database.configure(|connection| {
            connection.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)?;
            connection.execute_batch("PRAGMA synchronous = FULL; PRAGMA fullfsync = ON;")
        })?;
        database.check_format(format)?;
        database.commits = database.read(rooms::check_list)?;
        Ok(database)
    }

    fn check_format(&mut self, format: &Format) -> Result<(), StorageError> {
        let sql =
            "SELECT application_id, user_version FROM pragma_application_id, pragma_user_version";
        let (id, version): (i32, u32) =
            self.read(|file| Ok(file.query_one(sql, [], |row| row.try_into())?))?;
        if id != format.application_id || version == 0 {
            let cause = format!("not a Syncline {} store", format.kind);
            return Err(named(&self.path, Fault::Damaged(cause)));
        }
        if version > VERSION {
            let store = self.path.display().to_string();
            return Err(StorageError::NewerFormat { store, found: version, supported: VERSION });
        }
        Ok(())
    }

    /// Runs statements that cannot be inside a transaction.
    pub(super) fn configure(
        &mut self,
        work: impl FnOnce(&Connection) -> rusqlite::Result<()>,
    ) -> Result<(), StorageError> {
        work(&self.connection).map_err(|error| named(&self.path, error.into()))
    }

    pub(super) fn read<T>(
        &mut self,
        work: impl FnOnce(&Connection) -> Result<T, Fault>,
    ) -> Result<T, StorageError> {
        self.transact(TransactionBehavior::Deferred, work)
    }

    /// Writes all of `commits` in one transaction.
    pub(super) fn commit(&mut self, commits: &[impl Encode]) -> Result<(), StorageError> {
        let number = self.commits.saturating_add(i64::from(!commits.is_empty()));
        self.write(|file| commits.iter().try_for_each(|one| rooms::commit(file, one, number)))?;
        self.commits = number;
        // The commit stands even if the note fails.
        self.lock.iter_mut().for_each(|lock| _ = lock.note_commit(number));
        Ok(())
    }

    pub(super) fn write(
        &mut self,
        work: impl FnOnce(&Connection) -> Result<(), Fault>,
    ) -> Result<(), StorageError> {
        self.corruption.clone().map_or(Ok(()), Err)?;
        self.transact(TransactionBehavior::Immediate, work)
    }

    fn transact<T>(
        &mut self,
        behavior: TransactionBehavior,
        work: impl FnOnce(&Connection) -> Result<T, Fault>,
    ) -> Result<T, StorageError> {
        let attempt = || {
            let transaction: Transaction<'_> =
                self.connection.transaction_with_behavior(behavior)?;
            let result = work(&transaction)?;
            transaction.commit()?;
            Ok(result)
        };
        attempt().map_err(|fault| {
            let is_corrupt = matches!(&fault, Fault::Sqlite(error) if is_corruption(error));
            let error = named(&self.path, fault);
            self.corruption = self.corruption.take().or(is_corrupt.then(|| error.clone()));
            error
        })
    }
}

fn check_note(path: &Path, noted: Option<i64>, found: i64) -> Result<(), StorageError> {
    let Some(noted) = noted.filter(|noted| *noted > found) else { return Ok(()) };
    let lock = path.with_extension("lock");
    let cause = format!(
        "it ends at commit {found} of {noted}; to go on without the rest, delete {}",
        lock.display()
    );
    Err(named(path, Fault::Damaged(cause)))
}

fn is_corruption(error: &rusqlite::Error) -> bool {
    matches!(error.sqlite_error_code(), Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase))
}

fn named(path: &Path, fault: Fault) -> StorageError {
    use rusqlite::Error::{
        FromSqlConversionFailure, IntegralValueOutOfRange, InvalidColumnType, Utf8Error,
    };
    let path = path.display();
    let error = match fault {
        Fault::Damaged(cause) => return StorageError::Damaged(format!("{path}: {cause}")),
        Fault::Sqlite(error) => error,
    };
    let is_damage = is_corruption(&error)
        || matches!(
            error,
            FromSqlConversionFailure(..)
                | IntegralValueOutOfRange(..)
                | InvalidColumnType(..)
                | Utf8Error(..)
        );
    let message = format!("{path}: {error}");
    if is_damage { StorageError::Damaged(message) } else { StorageError::Failed(message) }
}
