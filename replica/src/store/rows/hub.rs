//! A hub's room as rows. Its head is the horizon of its log, and its epoch.

use std::convert::Infallible;
use std::ops::RangeInclusive;

use bytes::Bytes;
use syncline_wire::native::Cursor;
use syncline_wire::{Epoch, RoomName};

use super::kind::{CELL, DECISION, KEYED, MARK, SEGMENT, TERM};
use super::{Damage, Decode, Encode, Row, Table, cells, labelled, to_json};
use crate::store::{HubCommit, HubRoom, LogSegment, StorageError};

impl Encode for HubCommit {
    fn room(&self) -> &RoomName {
        &self.room
    }

    fn head(&self) -> Vec<u8> {
        to_json(&(self.horizon, self.cursor.epoch))
    }

    fn write<T: Table>(&self, table: &mut T) -> Result<(), T::Error> {
        if let Some(compacted) = self.horizon.epoch.get().checked_sub(1).filter(|_| self.trims) {
            table.delete(SEGMENT, "", 0..=compacted)?;
        }
        for LogSegment { base_epoch, cursor, frame } in &self.log {
            table.put(SEGMENT, "", base_epoch.get(), &labelled(to_json(cursor), frame))?;
        }
        for term in &self.terms {
            table.put(TERM, "", term.base_epoch.get(), &to_json(term))?;
        }
        for mark in &self.marks {
            table.put(MARK, "", mark.writer.get(), &to_json(mark))?;
        }
        for decision in &self.decisions {
            table.put(DECISION, &decision.last().to_string(), 0, &to_json(decision))?;
        }
        for last in &self.forgotten {
            table.delete(DECISION, &last.to_string(), 0..=0)?;
        }
        let scoped = |principal, key| serde_json::json!([principal, key]).to_string();
        for (principal, key) in &self.forgotten_keys {
            table.delete(KEYED, &scoped(principal, key), 0..=0)?;
        }
        for keyed in &self.keyed {
            table.put(KEYED, &scoped(&keyed.principal, &keyed.once.key), 0, &to_json(keyed))?;
        }
        cells::write(table, &self.cells)
    }
}

fn read_head(head: &[u8]) -> Result<(Cursor, Epoch), Damage> {
    Ok(serde_json::from_slice(head)?)
}

/// Whether the room with this head has accepted a save. Others hold only refusals.
pub(in crate::store) fn exists(head: &[u8]) -> Result<bool, Damage> {
    Ok(read_head(head)?.1 > Epoch::ZERO)
}

impl Decode for HubRoom {
    fn from_head(head: &[u8]) -> Result<Self, Damage> {
        Ok(Self { horizon: read_head(head)?.0, ..Self::default() })
    }

    fn add(&mut self, mut row: Row) -> Result<(), Damage> {
        match row.kind {
            CELL => cells::add(&mut self.cells, row)?,
            SEGMENT => {
                let (base_epoch, cursor) = (Epoch::new(row.part), row.take_label()?);
                self.log.push(LogSegment { base_epoch, cursor, frame: row.body });
            }
            TERM => self.terms.push(row.json()?),
            MARK => self.marks.push(row.json()?),
            DECISION => self.decisions.push(row.json()?),
            KEYED => self.keyed.push(row.json()?),
            _ => return Err(row.unknown()),
        }
        Ok(())
    }
}

/// A commit as changes to an ordered table, which is all that a store of one's own needs. Delete first,
/// then put. No row is put twice.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct RowChanges {
    /// The room's new head.
    pub head: Vec<u8>,
    /// The rows to delete, if they are there.
    pub deleted: Vec<DeletedRows>,
    /// The rows to add or replace.
    pub put: Vec<PutRow>,
}

/// A kind, a key and a range of parts. No part is above `i64::MAX`.
pub type DeletedRows = (u8, String, RangeInclusive<u64>);

/// A kind, a key and a part, which together address the row in its room, and its body.
pub type PutRow = (u8, String, u64, Vec<u8>);

impl Table for RowChanges {
    type Error = Infallible;

    fn put(&mut self, kind: u8, key: &str, part: u64, body: &[u8]) -> Result<(), Infallible> {
        self.put.push((kind, key.to_owned(), part, body.to_vec()));
        Ok(())
    }

    fn delete(
        &mut self,
        kind: u8,
        key: &str,
        parts: RangeInclusive<u64>,
    ) -> Result<(), Infallible> {
        self.deleted.push((kind, key.to_owned(), parts));
        Ok(())
    }
}

impl HubCommit {
    /// The rows that it changes.
    pub fn rows(&self) -> RowChanges {
        let mut changes = RowChanges { head: self.head(), ..RowChanges::default() };
        let Ok(()) = self.write(&mut changes);
        changes
    }
}

impl HubRoom {
    /// Starts to read a room back from what [`HubCommit::rows`] gave.
    pub fn with_head(head: &[u8]) -> Result<Self, StorageError> {
        Ok(Self::from_head(head)?)
    }

    /// Takes the next of its rows, in order of kind, key and part.
    pub fn add_row(&mut self, kind: u8, part: u64, body: Bytes) -> Result<(), StorageError> {
        Ok(self.add(Row { kind, part, body })?)
    }
}
