//! Opening a store's file, and its transactions.

use std::path::{Path, PathBuf};
use std::time::Duration;

use rusqlite::config::DbConfig;
use rusqlite::{Connection, OpenFlags, Transaction, TransactionBehavior, ffi};

use super::fault::{Fault, is_corruption, lacks_space, named};
use super::lock::{Lock, noted_commit};
use super::{files, rooms};
use crate::store::StorageError;
use crate::store::rows::Encode;

/// What distinguishes one kind of store from another.
pub(super) struct Format {
    /// Also the stem of its files' names.
    pub(super) kind: &'static str,
    /// For SQLite's `application_id`.
    pub(super) application_id: i32,
    /// For its `user_version`. The rows of earlier versions are read as they are.
    pub(super) version: u32,
    /// The tables that it has besides its rooms.
    pub(super) schema: &'static str,
}

#[derive(Debug)]
pub(super) struct Database {
    connection: Connection,
    path: PathBuf,
    /// The number of the latest commit.
    commits: i64,
    /// The version that its next commit raises it to.
    upgrade: Option<u32>,
    /// Why nothing is written: SQLite has found its own structure broken, or the file is another process's.
    refusal: Option<StorageError>,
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
                 PRAGMA application_id = {}; PRAGMA user_version = {};",
                rooms::SCHEMA,
                self.schema,
                self.application_id,
                self.version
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
        let noted = lock.noted_commit()?;
        if !path.try_exists().map_err(files::failed(&path))? {
            check_note(&path, noted, 0)?;
            format.create(&path)?;
        }
        let mut database = Self::inspect(path, format)?;
        check_note(&database.path, noted, database.commits)?;
        database.sync_log()?;
        // A full disk can still be read, and a note may fall behind.
        _ = lock.note_commit(database.commits);
        database.lock = Some(lock);
        Ok(database)
    }

    /// A killed process may have left a commit written but not synced. This syncs it before anyone hears of it.
    fn sync_log(&mut self) -> Result<(), StorageError> {
        let checkpointed = self.connection.execute_batch(
            // A file that has just changed its mode must be read before it can be checkpointed.
            "PRAGMA journal_mode = WAL; PRAGMA schema_version; PRAGMA wal_checkpoint(FULL);",
        );
        // A checkpoint syncs the log before it writes anything.
        self.configure(|connection| {
            checkpointed.or_else(|error| if lacks_space(&error) { Ok(()) } else { Err(error) })?;
            connection.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, false).map(drop)
        })
    }

    /// Another connection to the file, unless this one has it to itself.
    pub(super) fn reader(&self) -> Option<Self> {
        let mode =
            self.connection.query_one("PRAGMA locking_mode", [], |row| row.get::<_, String>(0));
        mode.ok().filter(|mode| mode == "normal")?;
        let connection = connect(&self.path, "NORMAL").ok()?;
        Some(
            Self {
                connection,
                path: self.path.clone(),
                commits: 0,
                upgrade: None,
                refusal: None,
                lock: None,
            }
            .read_only(),
        )
    }

    /// Has every write fail.
    pub(super) fn read_only(self) -> Self {
        let refusal =
            StorageError::Unsuitable(format!("{} is open only to be read", self.path.display()));
        Self { refusal: Some(refusal), ..self }
    }

    /// Like [`inspect`](Self::inspect), for a file that must have every commit that its lock file notes.
    pub(super) fn inspect_whole(path: PathBuf, format: &Format) -> Result<Self, StorageError> {
        // The note is read first, so that a running hub cannot get it ahead of what is read next.
        let noted = noted_commit(&path.with_extension("lock"))?;
        let database = Self::inspect(path, format)?;
        check_note(&database.path, noted, database.commits).map(|()| database)
    }

    /// Opens a file without its lock, and checks it without writing.
    pub(super) fn inspect(path: PathBuf, format: &Format) -> Result<Self, StorageError> {
        // SQLite takes an empty file for a new one, and deletes its log.
        if path.metadata().map_err(files::failed(&path))?.len() == 0 {
            return Err(named(&path, Fault::Damaged("the file is empty".into())));
        }
        // The log's index is a file too. Without space for it, this process keeps it in memory, and
        // so has the store to itself.
        let connection = match connect(&path, "NORMAL") {
            Err(error) if lacks_space(&error) => connect(&path, "EXCLUSIVE"),
            connected => connected,
        };
        let connection = connection.map_err(|error| named(&path, error.into()))?;
        let mut database =
            Self { connection, path, commits: 0, upgrade: None, refusal: None, lock: None };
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
        if version > format.version {
            let store = self.path.display().to_string();
            return Err(StorageError::NewerFormat {
                store,
                found: version,
                supported: format.version,
            });
        }
        self.upgrade = Some(format.version).filter(|current| *current > version);
        Ok(())
    }

    /// Writes the file, as it is at one moment, to an empty `target`.
    pub(super) fn copy_to(&mut self, target: &Path) -> Result<(), StorageError> {
        // Absolute, so that SQLite cannot take it for a URI.
        let absolute = std::path::absolute(target).map_err(files::failed(target))?;
        let sql = "VACUUM INTO CAST(?1 AS TEXT)";
        let copied = self.connection.execute(sql, [absolute.as_os_str().as_encoded_bytes()]);
        // Only the copy is written.
        copied.map(drop).map_err(|error| {
            named(if lacks_space(&error) { target } else { &self.path }, error.into())
        })
    }

    /// Leaves no byte of a deleted row in the file or its log. Zeroing rows as they are deleted would miss the copies that
    /// SQLite has left while it moved them, so the whole file is written anew.
    pub(super) fn scrub(&mut self) -> Result<(), StorageError> {
        self.refusal.clone().map_or(Ok(()), Err)?;
        let empty_log = |connection: &Connection| {
            let busy = rusqlite::Error::SqliteFailure(ffi::Error::new(ffi::SQLITE_BUSY), None);
            let is_busy: bool =
                connection.query_one("PRAGMA wal_checkpoint(TRUNCATE)", [], |row| row.get(0))?;
            if is_busy { Err(busy) } else { Ok(()) }
        };
        self.configure(|connection| {
            // Behind a long reader, such as a backup, each try would add a copy of the file to the log.
            let patience: u32 =
                connection.pragma_query_value(None, "busy_timeout", |row| row.get(0))?;
            connection.busy_timeout(Duration::from_secs(1))?;
            let is_free = empty_log(connection);
            connection.busy_timeout(Duration::from_millis(patience.into()))?;
            is_free?;
            connection.execute_batch("VACUUM")?;
            empty_log(connection)
        })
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
        let upgrade = self.upgrade;
        self.write(|file| {
            upgrade.map_or(Ok(()), |version| file.pragma_update(None, "user_version", version))?;
            commits.iter().try_for_each(|one| rooms::commit(file, one, number))
        })?;
        (self.commits, self.upgrade) = (number, None);
        // The commit stands even if the note fails.
        self.lock.iter_mut().for_each(|lock| _ = lock.note_commit(number));
        Ok(())
    }

    pub(super) fn write(
        &mut self,
        work: impl FnOnce(&Connection) -> Result<(), Fault>,
    ) -> Result<(), StorageError> {
        self.refusal.clone().map_or(Ok(()), Err)?;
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
            self.refusal = self.refusal.take().or(is_corrupt.then(|| error.clone()));
            error
        })
    }
}

fn connect(path: &Path, locking_mode: &str) -> rusqlite::Result<Connection> {
    let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
    let connection = Connection::open_with_flags(path, flags)?;
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)?;
    connection.execute_batch(&format!(
        "PRAGMA locking_mode = {locking_mode}; PRAGMA synchronous = FULL; PRAGMA fullfsync = ON; PRAGMA schema_version;"
    ))?;
    Ok(connection)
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
