//! A hub's rooms in SQLite.

use std::path::Path;

use rusqlite::{Connection, OptionalExtension, Row, params};
use syncline_wire::native::{Digest, Span, WriterId};
use syncline_wire::{Epoch, Protobuf, RoomName};

use super::cells;
use super::database::{Database, Fault, Format, cursor, damaged, protobuf, rows, signed, unsigned};
use crate::Principal;
use crate::store::{HubCommit, HubRoom, LogSegment, StorageError, Unaccepted, WriterMark};

const SCHEMA: &str = "
    CREATE TABLE rooms (
        id             INTEGER PRIMARY KEY,
        name           TEXT    NOT NULL UNIQUE,
        horizon_epoch  INTEGER NOT NULL,
        horizon_digest BLOB    NOT NULL
    ) STRICT;
    CREATE TABLE log (
        room       INTEGER NOT NULL,
        base_epoch INTEGER NOT NULL,
        epoch      INTEGER NOT NULL,
        digest     BLOB    NOT NULL,
        frame      BLOB    NOT NULL,
        UNIQUE (room, base_epoch)
    ) STRICT;
    CREATE TABLE marks (
        room      INTEGER NOT NULL,
        writer    INTEGER NOT NULL,
        principal TEXT    NOT NULL,
        through   INTEGER NOT NULL,
        PRIMARY KEY (room, writer)
    ) STRICT, WITHOUT ROWID;
    CREATE TABLE unaccepted (
        room   INTEGER NOT NULL,
        writer INTEGER NOT NULL,
        first  INTEGER NOT NULL,
        last   INTEGER NOT NULL,
        reason BLOB    NOT NULL,
        digest BLOB,
        PRIMARY KEY (room, writer, first)
    ) STRICT, WITHOUT ROWID;";

const FORMAT: Format = Format {
    kind: "hub",
    application_id: i32::from_be_bytes(*b"SynH"),
    version: 1,
    schema: &[SCHEMA, cells::SCHEMA],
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
        self.0.read(|connection| load(connection, room))
    }

    /// Writes all of `commits` in one transaction.
    pub fn commit(&mut self, commits: &[HubCommit]) -> Result<(), StorageError> {
        self.0.write(|connection| commits.iter().try_for_each(|commit| write(connection, commit)))
    }
}

fn load(connection: &Connection, name: &RoomName) -> Result<HubRoom, Fault> {
    let found = connection
        .prepare_cached("SELECT id, horizon_epoch, horizon_digest FROM rooms WHERE name = ?1")?
        .query_one([name.as_str()], |row| Ok((row.get(0)?, cursor(row, 1)?)))
        .optional()?;
    let Some((room, horizon)) = found else { return Ok(HubRoom::default()) };

    let sql =
        "SELECT base_epoch, epoch, digest, frame FROM log WHERE room = ?1 ORDER BY base_epoch";
    let log = rows(connection, sql, room, |row| {
        Ok(LogSegment {
            base_epoch: Epoch::new(unsigned(row, 0)?),
            cursor: cursor(row, 1)?,
            frame: row.get::<_, Vec<u8>>(3)?.into(),
        })
    })?;
    let sql = "SELECT writer, principal, through FROM marks WHERE room = ?1";
    let marks = rows(connection, sql, room, |row| {
        let principal = Principal::new(row.get::<_, String>(1)?);
        Ok(WriterMark { writer: writer(row)?, principal, through: unsigned(row, 2)? })
    })?;
    let sql = "SELECT writer, first, last, reason, digest FROM unaccepted WHERE room = ?1";
    let unaccepted = rows(connection, sql, room, |row| {
        Ok(Unaccepted {
            writer: writer(row)?,
            span: Span { first: unsigned(row, 1)?, last: unsigned(row, 2)? },
            reason: protobuf(row, 3)?,
            digest: row.get::<_, Option<_>>(4)?.map(Digest),
        })
    })?;
    Ok(HubRoom { horizon, log, cells: cells::load(connection, room)?, marks, unaccepted })
}

fn writer(row: &Row<'_>) -> Result<WriterId, Fault> {
    unsigned(row, 0)?.try_into().map_err(damaged)
}

fn write(connection: &Connection, commit: &HubCommit) -> Result<(), Fault> {
    let horizon = signed(commit.horizon.epoch.get());
    let room: i64 = connection
        .prepare_cached(
            "INSERT INTO rooms (name, horizon_epoch, horizon_digest) VALUES (?1, ?2, ?3)
             ON CONFLICT DO UPDATE SET horizon_epoch = ?2, horizon_digest = ?3 RETURNING id",
        )?
        .query_one(params![commit.room.as_str(), horizon, commit.horizon.digest.0], |row| {
            row.get(0)
        })?;

    connection
        .prepare_cached("DELETE FROM log WHERE room = ?1 AND base_epoch < ?2")?
        .execute([room, horizon])?;
    let mut insert = connection.prepare_cached("INSERT INTO log VALUES (?1, ?2, ?3, ?4, ?5)")?;
    for LogSegment { base_epoch, cursor, frame } in &commit.log {
        let (base_epoch, epoch) = (signed(base_epoch.get()), signed(cursor.epoch.get()));
        insert.execute(params![room, base_epoch, epoch, cursor.digest.0, &frame[..]])?;
    }

    let mut set =
        connection.prepare_cached("INSERT OR REPLACE INTO marks VALUES (?1, ?2, ?3, ?4)")?;
    for WriterMark { writer, principal, through } in &commit.marks {
        set.execute(params![room, signed(writer.get()), principal.as_str(), signed(*through)])?;
    }
    let mut insert =
        connection.prepare_cached("INSERT INTO unaccepted VALUES (?1, ?2, ?3, ?4, ?5, ?6)")?;
    for Unaccepted { writer, span, reason, digest } in &commit.unaccepted {
        let (writer, first, last) = (signed(writer.get()), signed(span.first), signed(span.last));
        let digest = digest.map(|digest| digest.0);
        insert.execute(params![room, writer, first, last, reason.to_protobuf(), digest])?;
    }
    cells::write(connection, room, &commit.cells)
}
