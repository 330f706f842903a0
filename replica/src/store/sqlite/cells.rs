//! The table of confirmed cells, which replicas and hubs lay out alike.

use rusqlite::{Connection, params};
use syncline_wire::Protobuf;
use syncline_wire::native::{Cell, Content};

use super::database::{Fault, damaged, protobuf, rows, signed};
use crate::store::CellWrite;

/// Part 0 is a whole cell. Each later part is numbered by its revision, and adds deltas.
///
/// The table keeps its rowid: in a `WITHOUT ROWID` table, each comparison with a large cell's key
/// would read the whole cell.
pub(super) const SCHEMA: &str = "
    CREATE TABLE cells (
        room INTEGER NOT NULL,
        key  TEXT    NOT NULL,
        part INTEGER NOT NULL,
        cell BLOB    NOT NULL,
        UNIQUE (room, key, part)
    ) STRICT;";

pub(super) fn load(connection: &Connection, room: i64) -> Result<Vec<Cell>, Fault> {
    let sql = "SELECT part, cell FROM cells WHERE room = ?1 ORDER BY key, part";
    let parts = rows(connection, sql, room, |row| Ok((row.get::<_, i64>(0)?, protobuf(row, 1)?)))?;
    let mut cells = Vec::with_capacity(parts.len());
    for (number, part) in parts {
        match number {
            0 => cells.push(part),
            _ => extend(cells.last_mut(), part)?,
        }
    }
    Ok(cells)
}

fn extend(cell: Option<&mut Cell>, part: Cell) -> Result<(), Fault> {
    match (cell, part.content) {
        (
            Some(Cell { key, revision, content: Content::Crdt { deltas, .. }, .. }),
            Content::Crdt { deltas: further, .. },
        ) if *key == part.key => {
            deltas.extend(further);
            *revision = part.revision;
            Ok(())
        }
        _ => Err(damaged(format_args!("cell {:?} has deltas but no checkpoint", part.key))),
    }
}

pub(super) fn write(connection: &Connection, room: i64, writes: &[CellWrite]) -> Result<(), Fault> {
    let mut delete_from = connection
        .prepare_cached("DELETE FROM cells WHERE room = ?1 AND key = ?2 AND part >= ?3")?;
    let mut set = connection.prepare_cached(
        "INSERT INTO cells VALUES (?1, ?2, ?3, ?4) ON CONFLICT DO UPDATE SET cell = excluded.cell",
    )?;
    for write in writes {
        match write {
            CellWrite::Replace(cell) => {
                delete_from.execute(params![room, cell.key.as_str(), 1])?;
                set.execute(params![room, cell.key.as_str(), 0, cell.to_protobuf()])?
            }
            CellWrite::Append(cell) => {
                let part = signed(cell.revision.get());
                set.execute(params![room, cell.key.as_str(), part, cell.to_protobuf()])?
            }
            CellWrite::Remove(key) => delete_from.execute(params![room, key.as_str(), 0])?,
        };
    }
    Ok(())
}
