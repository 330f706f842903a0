//! Rooms and their rows in SQLite, which checks its own structure but not what is stored in it.
//! So each row has a checksum, and each room counts its rows.

use std::mem;
use std::ops::RangeInclusive;
use std::sync::LazyLock;

use bytes::Bytes;
use rusqlite::{Connection, OptionalExtension, params};
use syncline_wire::RoomName;

use super::fault::Fault;
use crate::store::paging::KeyedRow;
use crate::store::rows::{Damage, Decode, Encode, Row, Table, start_whole};
use crate::store::{Found, KeyRange, RowKind, Seek};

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

const SELECT: &str = "SELECT kind, key, part, checksum, body FROM rows WHERE room = ?1";

/// The rows that a room leaves in the store, if it has a [first of its log](Decode::first_of_log).
const PASSED_OVER: &str = "?3 IS NOT NULL AND (kind = ?4 AND part < ?3 OR kind = ?5)";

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

    /// Takes a result of [`SELECT`].
    fn check(&self, row: &rusqlite::Row<'_>) -> Result<KeyedRow, Fault> {
        let (kind, key, part, sum, body): (u8, String, i64, u32, Vec<u8>) = row.try_into()?;
        if checksum([self.id, kind.into(), part], &key, &body) != sum {
            let cause = format_args!("the row {key:?} of kind {kind} fails its checksum");
            return Err(self.damaged(cause.into()));
        }
        Ok((key, Row { kind, part: part.cast_unsigned(), body: body.into() }))
    }

    fn check_count(&self, count: i64) -> Result<(), Fault> {
        match count == self.row_count {
            true => Ok(()),
            false => {
                Err(self.damaged(format_args!("it has {count} of {} rows", self.row_count).into()))
            }
        }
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
    load_from(connection, name, start_whole)
}

/// `start` makes the room of its head. Its rows can be counted only if it takes them all.
pub(super) fn load_from<R: Decode>(
    connection: &Connection,
    name: &RoomName,
    start: impl FnOnce(Option<&[u8]>) -> Result<R, Damage>,
) -> Result<R, Fault> {
    let Some(entry) = Entry::find(connection, name)? else { return Ok(start(None)?) };
    let mut room = start(Some(&entry.head)).map_err(|damage| entry.damaged(damage))?;
    let sql = format!("{SELECT} AND kind >= ?2 AND NOT ({PASSED_OVER}) ORDER BY kind, key, part");
    let mut select = connection.prepare_cached(&sql)?;
    let (first_kind, mut count) = (room.first_kind(), 0);
    let values = params![
        entry.id,
        first_kind,
        room.first_of_log().map(u64::cast_signed),
        RowKind::Log as u8,
        RowKind::History as u8
    ];
    for row in select.query_and_then(values, |row| entry.check(row))? {
        room.add(row?.1).map_err(|damage| entry.damaged(damage))?;
        count += 1;
    }
    if first_kind == 0 {
        let sql = format!(
            "SELECT count(*) FROM rows WHERE room = ?1 AND kind IN (?4, ?5) AND {PASSED_OVER}"
        );
        let passed_over: i64 =
            connection.prepare_cached(&sql)?.query_one(values, |row| row.get(0))?;
        entry.check_count(count + passed_over)?;
    }
    Ok(room)
}

/// See [`HistoryStore::rows`](crate::store::HistoryStore::rows).
pub(super) fn history_rows(
    connection: &Connection,
    name: &RoomName,
    (kind, first): (RowKind, u64),
    bytes: usize,
) -> Result<Vec<(u64, Bytes)>, Fault> {
    let Some(entry) = Entry::find(connection, name)? else { return Ok(Vec::new()) };
    let mut select = connection.prepare_cached(&format!(
        "{SELECT} AND kind = ?2 AND key = '' AND part >= ?3 ORDER BY part"
    ))?;
    let rows = select
        .query_and_then((entry.id, kind as u8, first.cast_signed()), |row| entry.check(row))?;
    RowKind::enough(rows.map(|row| row.map(|(_, row)| (row.part, row.body))), bytes)
}

/// Finds a lost row by the index alone.
pub(super) fn count_rows(connection: &Connection, name: &RoomName) -> Result<(), Fault> {
    let Some(entry) = Entry::find(connection, name)? else { return Ok(()) };
    let sql = "SELECT count(*) FROM rows WHERE room = ?1";
    entry.check_count(connection.query_one(sql, [entry.id], |row| row.get(0))?)
}

pub(super) fn seek(
    connection: &Connection,
    name: &RoomName,
    seeks: &[Seek],
) -> Result<Vec<Found>, Fault> {
    let Some(entry) = Entry::find(connection, name)? else {
        return Ok(seeks.iter().map(|seek| Found::new(seek.range.clone())).collect());
    };
    let prepare = |rest| connection.prepare_cached(&format!("{SELECT} AND kind = ?2 AND {rest}"));
    let mut forward = prepare("key >= ?3 ORDER BY key, part")?;
    // A blob sorts after every text.
    let mut backward = prepare("key < ifnull(?3, x'') ORDER BY key DESC, part DESC")?;
    let answer = |seek: &Seek| {
        let (select, bound) = match seek.is_backward {
            true => (&mut backward, seek.range.until.as_ref()),
            false => (&mut forward, Some(&seek.range.from)),
        };
        let rows = select.query_and_then((entry.id, Found::KIND, bound), |row| entry.check(row))?;
        seek.answer(rows, |damage| entry.damaged(damage))
    };
    seeks.iter().map(answer).collect()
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
        connection,
        entry: Entry { head: commit.head(), written, ..entry },
        waiting: Vec::new(),
        bytes: Vec::new(),
    };
    for KeyRange { from, until } in commit.swept() {
        let sql = "DELETE FROM rows WHERE room = ?1 AND kind = ?2 AND key >= ?3 AND key < ifnull(?4, x'')";
        let swept = connection.execute(sql, (writer.entry.id, Found::KIND, from, until))?;
        writer.entry.row_count -= swept as i64;
    }
    commit.write(&mut writer)?;
    writer.flush()?;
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

/// Rows cost less when one statement puts many.
const ROWS_PER_STATEMENT: usize = 32;
const WAITING_BYTES: usize = 256 << 10;

/// `OR FAIL` spares SQLite a journal for the statement. Any failure rolls the transaction back.
static PUT: LazyLock<[String; 2]> = LazyLock::new(|| {
    [1, ROWS_PER_STATEMENT].map(|count| {
        let rows = vec!["(?1, ?, ?, ?, ?, ?)"; count].join(", ");
        format!("INSERT OR FAIL INTO rows VALUES {rows} ON CONFLICT DO UPDATE SET checksum = excluded.checksum, body = excluded.body")
    })
});

struct Writer<'a> {
    connection: &'a Connection,
    entry: Entry,
    /// The kind, key and part of each row that is yet to be put, and the end of its body in `bytes`.
    waiting: Vec<(u8, String, i64, usize)>,
    bytes: Vec<u8>,
}

impl Writer<'_> {
    fn flush(&mut self) -> rusqlite::Result<()> {
        if self.waiting.is_empty() {
            return Ok(());
        }
        // A new row gets the id after the highest, and a changed one keeps its own.
        let mut highest =
            self.connection.prepare_cached("SELECT ifnull(max(rowid), 0) FROM rows")?;
        let (before, room, mut start): (i64, _, _) =
            (highest.query_one([], |row| row.get(0))?, self.entry.id, 0);
        let (full, rest) = self.waiting.as_chunks::<ROWS_PER_STATEMENT>();
        for rows in full.iter().map(|rows| &rows[..]).chain(rest.chunks(1)) {
            let mut put = self.connection.prepare_cached(&PUT[usize::from(rows.len() > 1)])?;
            put.raw_bind_parameter(1, room)?;
            for ((kind, key, part, end), first) in rows.iter().zip((2..).step_by(5)) {
                let body = &self.bytes[mem::replace(&mut start, *end)..*end];
                let sum = checksum([room, (*kind).into(), *part], key, body);
                (first..)
                    .zip(params![kind, key, part, sum, body])
                    .try_for_each(|(at, value): (usize, _)| put.raw_bind_parameter(at, value))?;
            }
            put.raw_execute()?;
        }
        self.entry.row_count += highest.query_one([], |row| row.get::<_, i64>(0))? - before;
        self.waiting.clear();
        self.bytes.clear();
        Ok(())
    }
}

impl Table for Writer<'_> {
    type Error = rusqlite::Error;

    fn put(&mut self, kind: u8, key: &str, part: u64, body: &[u8]) -> rusqlite::Result<()> {
        self.bytes.extend_from_slice(body);
        self.waiting.push((kind, key.to_owned(), part.cast_signed(), self.bytes.len()));
        if self.waiting.len() >= 8 * ROWS_PER_STATEMENT || self.bytes.len() > WAITING_BYTES {
            self.flush()
        } else {
            Ok(())
        }
    }

    fn delete(&mut self, kind: u8, key: &str, parts: RangeInclusive<u64>) -> rusqlite::Result<()> {
        self.flush()?;
        let sql = "DELETE FROM rows WHERE room = ?1 AND kind = ?2 AND key = ?3 AND part BETWEEN ?4 AND ?5";
        let (first, last) = (parts.start().cast_signed(), parts.end().cast_signed());
        self.entry.row_count -=
            self.connection.prepare_cached(sql)?.execute((self.entry.id, kind, key, first, last))?
                as i64;
        Ok(())
    }
}
