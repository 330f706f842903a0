//! An outbox store in a SQLite database.

use std::path::Path;
use std::time::Duration;

use rusqlite::{Connection, ErrorCode, TransactionBehavior};

use super::{Contents, Lane, OutboxStore, StoreError, Write};

const APPLICATION_ID: i32 = i32::from_be_bytes(*b"SLOX");
const VERSION: u32 = 1;
/// How long to wait for another handle's commit.
const BUSY_TIMEOUT: Duration = Duration::from_secs(10);

const SCHEMA: &str = "
    CREATE TABLE cursors (lane INTEGER PRIMARY KEY, position INTEGER NOT NULL) STRICT;
    CREATE TABLE frames (
        lane INTEGER NOT NULL, position INTEGER NOT NULL, frame BLOB NOT NULL,
        PRIMARY KEY (lane, position)
    ) STRICT, WITHOUT ROWID;";
const PUT: &str = "INSERT OR REPLACE INTO frames SELECT ?1, ?2, ?3
    WHERE ?2 > (SELECT position FROM cursors WHERE lane = ?1)";
const RAISE_CURSOR: &str = "UPDATE cursors SET position = max(position, ?2) WHERE lane = ?1";
const PRUNE: &str = "DELETE FROM frames WHERE lane = ?1 AND position <= ?2";
const TRUNCATE: &str = "DELETE FROM frames WHERE lane = ?1 AND position >= ?2";

/// One outbox in a database of its own, in WAL mode with a full sync for each commit.
#[derive(Debug)]
pub struct SqliteStore(Connection);

impl SqliteStore {
    /// Opens the database at `path`, or creates it. Several handles may share it.
    pub fn open(path: impl AsRef<Path>) -> Result<Self, StoreError> {
        let mut connection = Connection::open(path)?;
        connection.busy_timeout(BUSY_TIMEOUT)?;
        connection.execute_batch("PRAGMA synchronous = FULL; PRAGMA fullfsync = ON")?;
        let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
        if is_new(&transaction)? {
            create(&transaction)?;
        }
        transaction.commit()?;
        // This writes to the file, so it waits until the file is known to be ours.
        connection.pragma_update(None, "journal_mode", "WAL")?;
        Ok(Self(connection))
    }
}

fn is_new(connection: &Connection) -> Result<bool, StoreError> {
    let query = "SELECT application_id, user_version, (SELECT count(*) FROM sqlite_schema)
        FROM pragma_application_id, pragma_user_version";
    match connection.query_row(query, [], |row| <(i32, u32, u32)>::try_from(row))? {
        (0, 0, 0) => Ok(true),
        (APPLICATION_ID, VERSION, _) => Ok(false),
        (APPLICATION_ID, found, _) if found > VERSION => {
            Err(StoreError::NewerVersion { format: "outbox database", found, supported: VERSION })
        }
        _ => Err(StoreError::Damaged("the database is not an outbox".into())),
    }
}

fn create(connection: &Connection) -> rusqlite::Result<()> {
    connection.execute_batch(SCHEMA)?;
    for lane in Lane::ALL {
        connection.execute("INSERT INTO cursors VALUES (?1, ?2)", key(lane, 0))?;
    }
    connection.pragma_update(None, "application_id", APPLICATION_ID)?;
    connection.pragma_update(None, "user_version", VERSION)
}

/// SQLite's integers are signed. Flipping the top bit keeps the order over all of `u64`.
fn key(lane: Lane, position: u64) -> (u8, i64) {
    (lane as u8, position.cast_signed() ^ i64::MIN)
}

fn read_key(row: &rusqlite::Row<'_>) -> Result<(Lane, u64), StoreError> {
    Ok((Lane::from_number(row.get(0)?)?, (row.get::<_, i64>(1)? ^ i64::MIN).cast_unsigned()))
}

fn execute(connection: &Connection, write: &Write) -> rusqlite::Result<usize> {
    match write {
        Write::Put { lane, position, frame } => {
            let (lane, position) = key(*lane, *position);
            connection.prepare_cached(PUT)?.execute((lane, position, &frame[..]))
        }
        Write::Acknowledge { lane, through } => {
            connection.prepare_cached(RAISE_CURSOR)?.execute(key(*lane, *through))?;
            connection.prepare_cached(PRUNE)?.execute(key(*lane, *through))
        }
        Write::Truncate { lane, from } => {
            connection.prepare_cached(TRUNCATE)?.execute(key(*lane, *from))
        }
    }
}

impl OutboxStore for SqliteStore {
    fn load(&mut self) -> Result<Contents, StoreError> {
        // One statement, so that cursors and frames are of the same commit.
        let mut statement = self.0.prepare(
            "SELECT lane, position, NULL FROM cursors UNION ALL SELECT lane, position, frame FROM frames",
        )?;
        let (mut rows, mut contents) = (statement.query([])?, Contents::default());
        while let Some(row) = rows.next()? {
            let (lane, position) = read_key(row)?;
            contents.apply(&match row.get::<_, Option<Vec<u8>>>(2)? {
                Some(frame) => Write::Put { lane, position, frame: frame.into() },
                None => Write::Acknowledge { lane, through: position },
            });
        }
        Ok(contents)
    }

    fn commit(&mut self, writes: &[Write]) -> Result<(), StoreError> {
        let transaction = self.0.transaction_with_behavior(TransactionBehavior::Immediate)?;
        for write in writes {
            execute(&transaction, write)?;
        }
        Ok(transaction.commit()?)
    }
}

impl From<rusqlite::Error> for StoreError {
    fn from(error: rusqlite::Error) -> Self {
        match error.sqlite_error_code() {
            Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase) => {
                Self::Damaged(error.to_string())
            }
            _ => Self::Failed(error.to_string()),
        }
    }
}
