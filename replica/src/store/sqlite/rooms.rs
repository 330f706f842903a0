//! Rooms and their rows in SQLite, which checks its own structure but not what is stored in it.
//! So each row has a checksum, and each room counts its rows.

use std::ops::RangeInclusive;

use rusqlite::{CachedStatement, Connection, OptionalExtension, params};
use syncline_wire::RoomName;

use super::database::Fault;
use crate::store::rows::{Damage, Decode, Encode, Row, Table};

/// `rows` keeps its rowid: in a `WITHOUT ROWID` table, each comparison with a large row's key would
/// read the whole row.
pub(super) const SCHEMA: &str = "
    CREATE TABLE rooms (
        id        INTEGER PRIMARY KEY,
        name      TEXT    NOT NULL UNIQUE,
        row_count INTEGER NOT NULL,
        head      BLOB    NOT NULL,
        checksum  INTEGER NOT NULL,
        written   INTEGER NOT NULL
    ) STRICT;
    CREATE TABLE rows (
        room     INTEGER NOT NULL,
        kind     INTEGER NOT NULL,
        key      TEXT    NOT NULL,
        part     INTEGER NOT NULL,
        checksum INTEGER NOT NULL,
        body     BLOB    NOT NULL,
        UNIQUE (room, kind, key, part)
    ) STRICT;";

/// A row of `rooms`.
pub(super) struct Entry {
    id: i64,
    pub(super) name: RoomName,
    row_count: i64,
    /// The number of the commit that wrote it.
    written: i64,
    pub(super) head: Vec<u8>,
}

fn checksum(numbers: [i64; 3], text: &str, bytes: &[u8]) -> u32 {
    let mut hasher = crc32fast::Hasher::new();
    hasher.update(numbers.map(i64::to_le_bytes).as_flattened());
    hasher.update(text.as_bytes());
    hasher.update(bytes);
    hasher.finalize()
}

impl Entry {
    fn checksum(&self) -> u32 {
        checksum([self.id, self.row_count, self.written], self.name.as_str(), &self.head)
    }

    fn read(row: &rusqlite::Row<'_>) -> Result<Self, Fault> {
        let name = row.get::<_, String>(1)?.parse().map_err(Damage::from)?;
        let entry = Self {
            id: row.get(0)?,
            name,
            row_count: row.get(2)?,
            written: row.get(5)?,
            head: row.get(3)?,
        };
        if entry.checksum() == row.get::<_, u32>(4)? {
            Ok(entry)
        } else {
            Err(entry.damaged("its head fails its checksum".into()))
        }
    }

    fn find(connection: &Connection, name: &RoomName) -> Result<Option<Self>, Fault> {
        let mut select = connection.prepare_cached("SELECT * FROM rooms WHERE name = ?1")?;
        select.query_one([name.as_str()], |row| Ok(Self::read(row))).optional()?.transpose()
    }

    fn damaged(&self, Damage(cause): Damage) -> Fault {
        Fault::Damaged(format!("room {:?}: {cause}", self.name))
    }
}

pub(super) fn list(connection: &Connection) -> Result<Vec<Entry>, Fault> {
    connection.prepare("SELECT * FROM rooms")?.query_and_then([], Entry::read)?.collect()
}

/// Damage to the list of rooms would make a room look new, so it is checked before any is read.
/// Returns the number of the latest commit.
pub(super) fn check_list(connection: &Connection) -> Result<i64, Fault> {
    match connection
        .query_row("PRAGMA integrity_check(rooms)", [], |row| row.get::<_, String>(0))?
    {
        verdict if verdict == "ok" => {
            Ok(list(connection)?.iter().map(|entry| entry.written).max().unwrap_or(0))
        }
        verdict => Err(Fault::Damaged(verdict)),
    }
}

pub(super) fn load<R: Decode>(connection: &Connection, name: &RoomName) -> Result<R, Fault> {
    let Some(entry) = Entry::find(connection, name)? else { return Ok(R::default()) };
    let mut room = R::from_head(&entry.head).map_err(|damage| entry.damaged(damage))?;
    let mut select = connection.prepare_cached(
        "SELECT kind, key, part, checksum, body FROM rows WHERE room = ?1 ORDER BY kind, key, part",
    )?;
    let (mut rows, mut count) = (select.query([entry.id])?, 0);
    while let Some(row) = rows.next()? {
        let (kind, key, part, sum, body): (u8, String, i64, u32, Vec<u8>) = row.try_into()?;
        let added = match checksum([entry.id, kind.into(), part], &key, &body) == sum {
            true => room.add(Row { kind, part: part.cast_unsigned(), body: body.into() }),
            false => Err(format_args!("the row {key:?} of kind {kind} fails its checksum").into()),
        };
        added.map_err(|damage| entry.damaged(damage))?;
        count += 1;
    }
    if count != entry.row_count {
        return Err(
            entry.damaged(format_args!("it has {count} of {} rows", entry.row_count).into())
        );
    }
    Ok(room)
}

pub(super) fn commit(
    connection: &Connection,
    commit: &impl Encode,
    written: i64,
) -> Result<(), Fault> {
    let entry = match Entry::find(connection, commit.room())? {
        Some(entry) => entry,
        None => {
            let mut next = connection.prepare_cached("SELECT ifnull(max(id), 0) + 1 FROM rooms")?;
            let id = next.query_one([], |row| row.get(0))?;
            Entry { id, name: commit.room().clone(), row_count: 0, written, head: Vec::new() }
        }
    };
    let mut writer = Writer {
        entry: Entry { head: commit.head(), written, ..entry },
        insert: connection
            .prepare_cached("INSERT INTO rows VALUES (?1, ?2, ?3, ?4, ?5, ?6) ON CONFLICT DO NOTHING")?,
        update: connection.prepare_cached(
            "UPDATE rows SET checksum = ?5, body = ?6
             WHERE room = ?1 AND kind = ?2 AND key = ?3 AND part = ?4",
        )?,
        delete: connection.prepare_cached(
            "DELETE FROM rows WHERE room = ?1 AND kind = ?2 AND key = ?3 AND part BETWEEN ?4 AND ?5",
        )?,
    };
    commit.write(&mut writer)?;
    let entry = &writer.entry;
    connection
        .prepare_cached(
            "INSERT INTO rooms VALUES (?1, ?2, ?3, ?4, ?5, ?6)
             ON CONFLICT DO UPDATE SET row_count = ?3, head = ?4, checksum = ?5, written = ?6",
        )?
        .execute(params![
            entry.id,
            entry.name.as_str(),
            entry.row_count,
            entry.head,
            entry.checksum(),
            written
        ])?;
    Ok(())
}

struct Writer<'a> {
    entry: Entry,
    insert: CachedStatement<'a>,
    update: CachedStatement<'a>,
    delete: CachedStatement<'a>,
}

impl Table for Writer<'_> {
    type Error = rusqlite::Error;

    fn put(&mut self, kind: u8, key: &str, part: u64, body: &[u8]) -> rusqlite::Result<()> {
        let (room, part) = (self.entry.id, part.cast_signed());
        let row = (room, kind, key, part, checksum([room, kind.into(), part], key, body), body);
        match self.insert.execute(row)? {
            0 => _ = self.update.execute(row)?,
            _ => self.entry.row_count += 1,
        }
        Ok(())
    }

    fn delete(&mut self, kind: u8, key: &str, parts: RangeInclusive<u64>) -> rusqlite::Result<()> {
        let (first, last) = (parts.start().cast_signed(), parts.end().cast_signed());
        self.entry.row_count -=
            self.delete.execute((self.entry.id, kind, key, first, last))? as i64;
        Ok(())
    }
}
