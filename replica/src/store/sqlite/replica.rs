//! A replica's rooms in SQLite.

use std::path::Path;

use rusqlite::{Connection, OptionalExtension, Row, params};
use serde::Serialize;
use serde::de::DeserializeOwned;
use syncline_wire::{Epoch, Protobuf, RoomName};

use super::cells;
use super::database::{Database, Fault, Format, cursor, damaged, protobuf, rows, signed, unsigned};
use crate::Ticket;
use crate::store::{HeldRoom, QueuedSave, ReplicaCommit, ReplicaRoom, RoomHead, StorageError};

const SCHEMA: &str = "
    CREATE TABLE rooms (
        id          INTEGER PRIMARY KEY,
        name        TEXT    NOT NULL UNIQUE,
        epoch       INTEGER NOT NULL,
        digest      BLOB    NOT NULL,
        heard       INTEGER NOT NULL,
        next_ticket INTEGER NOT NULL
    ) STRICT;
    CREATE TABLE queue (
        room   INTEGER NOT NULL,
        ticket INTEGER NOT NULL,
        save   BLOB    NOT NULL,
        edits  TEXT    NOT NULL,
        UNIQUE (room, ticket)
    ) STRICT;
    CREATE TABLE drafts (
        room   INTEGER NOT NULL,
        ticket INTEGER NOT NULL,
        draft  TEXT    NOT NULL,
        UNIQUE (room, ticket)
    ) STRICT;";

const FORMAT: Format = Format {
    kind: "replica",
    application_id: i32::from_be_bytes(*b"SynR"),
    version: 1,
    schema: &[SCHEMA, cells::SCHEMA],
};

/// A replica's store, in `replica.sqlite`. Every method blocks on the disk.
#[derive(Debug)]
pub struct SqliteReplicaStore(Database);

impl SqliteReplicaStore {
    /// Opens the store in `folder`, creating both if need be. One process may have it at a time.
    pub fn open(folder: impl AsRef<Path>) -> Result<Self, StorageError> {
        Database::open(folder.as_ref(), &FORMAT).map(Self)
    }

    /// Lists the stored rooms.
    pub fn rooms(&mut self) -> Result<Vec<HeldRoom>, StorageError> {
        let sql = "SELECT name, epoch, digest, heard, next_ticket,
                          (SELECT count(*) FROM queue WHERE room = id),
                          (SELECT count(*) FROM drafts WHERE room = id)
                   FROM rooms";
        let held = |row: &Row<'_>| {
            Ok(HeldRoom {
                name: row.get::<_, String>(0)?.parse().map_err(damaged)?,
                head: head(row)?,
                pending: row.get::<_, u32>(5)? as usize,
                drafts: row.get::<_, u32>(6)? as usize,
            })
        };
        self.0.read(|connection| connection.prepare(sql)?.query_and_then([], held)?.collect())
    }

    /// Reads a room.
    pub fn load(&mut self, room: &RoomName) -> Result<ReplicaRoom, StorageError> {
        self.0.read(|connection| load(connection, room))
    }

    /// Writes all of `commits` in one transaction.
    pub fn commit(&mut self, commits: &[ReplicaCommit]) -> Result<(), StorageError> {
        self.0.write(|connection| commits.iter().try_for_each(|commit| write(connection, commit)))
    }
}

fn head(row: &Row<'_>) -> rusqlite::Result<RoomHead> {
    Ok(RoomHead {
        cursor: cursor(row, 1)?,
        heard: Epoch::new(unsigned(row, 3)?),
        next_ticket: Ticket::new(unsigned(row, 4)?),
    })
}

fn load(connection: &Connection, name: &RoomName) -> Result<ReplicaRoom, Fault> {
    let found = connection
        .prepare_cached("SELECT id, epoch, digest, heard, next_ticket FROM rooms WHERE name = ?1")?
        .query_one([name.as_str()], |row| Ok((row.get(0)?, head(row)?)))
        .optional()?;
    let Some((room, head)) = found else { return Ok(ReplicaRoom::default()) };

    let sql = "SELECT ticket, save, edits FROM queue WHERE room = ?1 ORDER BY ticket";
    let queue = rows(connection, sql, room, |row| {
        let ticket = Ticket::new(unsigned(row, 0)?);
        Ok(QueuedSave { ticket, save: protobuf(row, 1)?, edits: from_json(row, 2)? })
    })?;
    let sql = "SELECT draft FROM drafts WHERE room = ?1";
    let drafts = rows(connection, sql, room, |row| from_json(row, 0))?;
    Ok(ReplicaRoom { head, cells: cells::load(connection, room)?, queue, drafts })
}

fn write(connection: &Connection, commit: &ReplicaCommit) -> Result<(), Fault> {
    let RoomHead { cursor, heard, next_ticket } = commit.head;
    let [epoch, heard, next_ticket] =
        [cursor.epoch.get(), heard.get(), next_ticket.get()].map(signed);
    let room: i64 = connection
        .prepare_cached(
            "INSERT INTO rooms (name, epoch, digest, heard, next_ticket) VALUES (?1, ?2, ?3, ?4, ?5)
             ON CONFLICT DO UPDATE SET epoch = ?2, digest = ?3, heard = ?4, next_ticket = ?5
             RETURNING id",
        )?
        .query_one(params![commit.room.as_str(), epoch, cursor.digest.0, heard, next_ticket], |row| row.get(0))?;
    cells::write(connection, room, &commit.cells)?;

    let mut insert =
        connection.prepare_cached("INSERT OR REPLACE INTO queue VALUES (?1, ?2, ?3, ?4)")?;
    for queued in &commit.enqueued {
        let ticket = signed(queued.ticket.get());
        insert.execute(params![room, ticket, queued.save.to_protobuf(), to_json(&queued.edits)])?;
    }
    delete(
        connection,
        "DELETE FROM queue WHERE room = ?1 AND ticket BETWEEN ?2 AND ?3",
        room,
        &commit.dequeued,
    )?;

    let mut insert =
        connection.prepare_cached("INSERT OR REPLACE INTO drafts VALUES (?1, ?2, ?3)")?;
    for draft in &commit.drafted {
        insert.execute(params![room, signed(draft.id().get()), to_json(draft)])?;
    }
    delete(
        connection,
        "DELETE FROM drafts WHERE room = ?1 AND ticket BETWEEN ?2 AND ?3",
        room,
        &commit.discarded,
    )
}

/// Runs `sql` once for each stretch of consecutive tickets.
fn delete(connection: &Connection, sql: &str, room: i64, tickets: &[Ticket]) -> Result<(), Fault> {
    for run in tickets.chunk_by(|one, next| one.next() == *next) {
        let (first, last) = (run[0].get(), run[run.len() - 1].get());
        connection.prepare_cached(sql)?.execute([room, signed(first), signed(last)])?;
    }
    Ok(())
}

fn to_json(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("edits and drafts have only string keys")
}

fn from_json<T: DeserializeOwned>(row: &Row<'_>, column: usize) -> Result<T, Fault> {
    serde_json::from_str(&row.get::<_, String>(column)?).map_err(damaged)
}
