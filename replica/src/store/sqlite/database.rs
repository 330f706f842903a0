//! Opening a store's file, and naming it in errors.

use std::fmt::Display;
use std::fs::{self, File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};

use rusqlite::{Connection, ErrorCode, Row, Transaction, TransactionBehavior};
use syncline_wire::native::{Cursor, Digest};
use syncline_wire::{Epoch, Protobuf};

use crate::store::StorageError;

/// What distinguishes one kind of store from another.
pub(super) struct Format {
    /// Also the stem of its files' names.
    pub(super) kind: &'static str,
    /// For SQLite's `application_id`.
    pub(super) application_id: i32,
    /// For SQLite's `user_version`.
    pub(super) version: u32,
    pub(super) schema: &'static [&'static str],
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

pub(super) fn damaged(cause: impl Display) -> Fault {
    Fault::Damaged(cause.to_string())
}

#[derive(Debug)]
pub(super) struct Database {
    connection: Connection,
    path: PathBuf,
    /// The machines cache what they store, so only one may use a store at a time. The system
    /// releases this lock however the process ends. Last, so that it outlives the connection.
    _lock: File,
}

impl Database {
    pub(super) fn open(folder: &Path, format: &Format) -> Result<Self, StorageError> {
        let lock = lock(folder, format)?;
        let path = folder.join(format.kind).with_extension("sqlite");
        let connection = Connection::open(&path).map_err(|error| named(&path, error.into()))?;
        let mut database = Self { connection, path, _lock: lock };
        // Before any pragma that writes, so that a file which is not ours is left untouched.
        let is_new = database.check_format(format)?;
        // A killed process may have left a commit written but not synced. The checkpoint syncs it
        // before anyone hears of it.
        let pragmas = "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA fullfsync = ON;
                       PRAGMA wal_checkpoint(FULL);";
        let configured = database.connection.execute_batch(pragmas);
        configured.map_err(|error| named(&database.path, error.into()))?;
        if is_new {
            database.write(|transaction| {
                format.schema.iter().try_for_each(|sql| transaction.execute_batch(sql))?;
                transaction.pragma_update(None, "application_id", format.application_id)?;
                Ok(transaction.pragma_update(None, "user_version", format.version)?)
            })?;
        }
        Ok(database)
    }

    /// Returns whether the file is still empty.
    fn check_format(&mut self, format: &Format) -> Result<bool, StorageError> {
        let sql = "SELECT application_id, user_version, (SELECT count(*) FROM sqlite_schema)
                   FROM pragma_application_id, pragma_user_version";
        let found: (i32, u32, u32) =
            self.read(|file| Ok(file.query_one(sql, [], |row| row.try_into())?))?;
        match found {
            (0, 0, 0) => Ok(true),
            (id, version, _) if id != format.application_id || version == 0 => Err(named(
                &self.path,
                damaged(format_args!("not a Syncline {} store", format.kind)),
            )),
            (_, found, _) if found > format.version => Err(StorageError::NewerFormat {
                store: self.path.display().to_string(),
                found,
                supported: format.version,
            }),
            _ => Ok(false),
        }
    }

    pub(super) fn read<T>(
        &mut self,
        work: impl FnOnce(&Transaction<'_>) -> Result<T, Fault>,
    ) -> Result<T, StorageError> {
        self.transact(TransactionBehavior::Deferred, work)
    }

    pub(super) fn write(
        &mut self,
        work: impl FnOnce(&Transaction<'_>) -> Result<(), Fault>,
    ) -> Result<(), StorageError> {
        self.transact(TransactionBehavior::Immediate, work)
    }

    fn transact<T>(
        &mut self,
        behavior: TransactionBehavior,
        work: impl FnOnce(&Transaction<'_>) -> Result<T, Fault>,
    ) -> Result<T, StorageError> {
        let attempt = || {
            let transaction = self.connection.transaction_with_behavior(behavior)?;
            let result = work(&transaction)?;
            transaction.commit()?;
            Ok(result)
        };
        attempt().map_err(|fault| named(&self.path, fault))
    }
}

fn lock(folder: &Path, format: &Format) -> Result<File, StorageError> {
    let failed = |error| StorageError::Failed(format!("{}: {error}", folder.display()));
    create_durably(folder).map_err(failed)?;
    let file = File::create(folder.join(format.kind).with_extension("lock")).map_err(failed)?;
    match file.try_lock() {
        Ok(()) => Ok(file),
        Err(TryLockError::WouldBlock) => Err(StorageError::InUse(folder.display().to_string())),
        Err(TryLockError::Error(error)) => Err(failed(error)),
    }
}

/// SQLite syncs the folder that holds its files, but a new folder must be synced into its parent.
fn create_durably(folder: &Path) -> io::Result<()> {
    let folder = std::path::absolute(folder)?;
    let missing = folder.ancestors().take_while(|path| !path.exists()).count();
    if missing == 0 && !folder.is_dir() {
        return Err(io::ErrorKind::NotADirectory.into());
    }
    fs::create_dir_all(&folder)?;
    let mut parents = folder.ancestors().skip(1).take(missing).filter(|_| cfg!(unix));
    parents.try_for_each(|parent| File::open(parent)?.sync_all())
}

fn named(path: &Path, fault: Fault) -> StorageError {
    use rusqlite::Error::{FromSqlConversionFailure, IntegralValueOutOfRange, InvalidColumnType};
    let path = path.display();
    let error = match fault {
        Fault::Damaged(cause) => return StorageError::Damaged(format!("{path}: {cause}")),
        Fault::Sqlite(error) => error,
    };
    let is_damage = matches!(
        error.sqlite_error_code(),
        Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase)
    ) || matches!(
        error,
        FromSqlConversionFailure(..) | IntegralValueOutOfRange(..) | InvalidColumnType(..)
    );
    let message = format!("{path}: {error}");
    if is_damage { StorageError::Damaged(message) } else { StorageError::Failed(message) }
}

/// SQLite's integers are signed, so a `u64` is stored as the `i64` with the same bits.
pub(super) fn signed(number: u64) -> i64 {
    number.cast_signed()
}

pub(super) fn unsigned(row: &Row<'_>, column: usize) -> rusqlite::Result<u64> {
    row.get(column).map(i64::cast_unsigned)
}

/// Reads an epoch and the digest in the column after it.
pub(super) fn cursor(row: &Row<'_>, column: usize) -> rusqlite::Result<Cursor> {
    Ok(Cursor { epoch: Epoch::new(unsigned(row, column)?), digest: Digest(row.get(column + 1)?) })
}

pub(super) fn protobuf<T: Protobuf>(row: &Row<'_>, column: usize) -> Result<T, Fault> {
    T::from_own_protobuf(row.get::<_, Vec<u8>>(column)?.into()).map_err(damaged)
}

/// Reads each row of a query that takes a room's id.
pub(super) fn rows<T>(
    connection: &Connection,
    sql: &str,
    room: i64,
    read: impl FnMut(&Row<'_>) -> Result<T, Fault>,
) -> Result<Vec<T>, Fault> {
    connection.prepare_cached(sql)?.query_and_then([room], read)?.collect()
}
