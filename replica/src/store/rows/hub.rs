//! A hub's room as rows. Its head is the horizon of its log, the size of its cells, how its history stands, and its epoch.

use std::mem;

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use syncline_wire::Epoch;
use syncline_wire::native::Cursor;

use super::kind::{CELL, DECISION, HISTORY, HISTORY_INDEX, KEYED, MARK, SEGMENT, TERM};
use super::{Damage, Decode, Encode, Row, Table, cells, labelled, to_json};
use crate::cell::{CellMap, KeyRange, attachments};
use crate::history;
use crate::store::{HistoryWrites, HubCommit, HubHead, HubRoom, Loading, LogSegment, StorageError};

/// One of version 1 has only the horizon.
#[derive(Serialize, Deserialize)]
struct Head {
    #[serde(flatten)]
    horizon: Cursor,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    cell_bytes: Option<usize>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    oldest: Option<u64>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    is_deleted: bool,
}

impl Encode for HubCommit {
    #[cfg(feature = "sqlite")]
    fn room(&self) -> &syncline_wire::RoomName {
        &self.room
    }

    fn head(&self) -> Vec<u8> {
        let HubHead { epoch, is_deleted, oldest } = self.summary();
        to_json(&(
            Head { horizon: self.horizon, cell_bytes: Some(self.cell_bytes), oldest, is_deleted },
            epoch,
        ))
    }

    fn swept(&self) -> Vec<KeyRange> {
        Vec::from_iter(self.clears_cells().then(KeyRange::default))
    }

    fn write<T: Table>(&self, table: &mut T) -> Result<(), T::Error> {
        let HistoryWrites { index, rows, dropped, log_floor, .. } = &self.history;
        if let Some(compacted) = log_floor.get().checked_sub(1).filter(|_| self.trims) {
            table.delete(SEGMENT, "", 0..=compacted)?;
        }
        for run in dropped.chunk_by(|one, next| one + 1 == *next) {
            table.delete(HISTORY, "", run[0]..=run[run.len() - 1])?;
        }
        rows.iter().try_for_each(|(number, body)| table.put(HISTORY, "", *number, body))?;
        index.iter().try_for_each(|index| table.put(HISTORY_INDEX, "", 0, &to_json(index)))?;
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

fn read_head(head: &[u8]) -> Result<(Head, HubHead), Damage> {
    let (head @ Head { oldest, is_deleted, .. }, epoch) = serde_json::from_slice(head)?;
    Ok((head, HubHead { epoch, is_deleted, oldest }))
}

impl HubHead {
    pub(in crate::store) fn from_stored(head: &[u8]) -> Result<Self, Damage> {
        Ok(read_head(head)?.1)
    }

    /// Reads a room's [head](crate::store::RowChanges::head).
    pub fn read(head: &[u8]) -> Result<Self, StorageError> {
        Ok(Self::from_stored(head)?)
    }
}

impl LogSegment {
    pub(crate) fn from_row(part: u64, body: Bytes) -> Result<Self, StorageError> {
        Ok(Row { kind: SEGMENT, part, body }.log_segment()?)
    }
}

impl Row {
    fn log_segment(mut self) -> Result<LogSegment, Damage> {
        Ok(LogSegment {
            base_epoch: Epoch::new(self.part),
            cursor: self.take_label()?,
            frame: self.body,
        })
    }
}

impl HubRoom {
    pub(in crate::store) fn start(head: Option<&[u8]>, loading: Loading) -> Result<Self, Damage> {
        let mut room = Self { loading, ..Self::default() };
        if let Some((Head { horizon, cell_bytes, .. }, head)) = head.map(read_head).transpose()? {
            (room.horizon, room.head) = (horizon, head);
            if let (Loading::Paged(most), Some(bytes)) = (loading, cell_bytes)
                && bytes > most
            {
                (room.cells, room.unloaded_bytes) = (CellMap::unloaded(), bytes);
            }
        }
        Ok(room)
    }

    /// Like [`with_head`](Self::with_head), also for a room that has none. Give it only the rows from [`first_kind`](Self::first_kind) on.
    #[doc(hidden)]
    pub fn for_loading(head: Option<&[u8]>, loading: Loading) -> Result<Self, StorageError> {
        Ok(Self::start(head, loading)?)
    }

    /// The lowest kind of row that it takes.
    #[doc(hidden)]
    pub fn first_kind(&self) -> u8 {
        if self.cells.is_whole() { 0 } else { CELL + 1 }
    }

    /// Set if it needs no rows of [history](crate::store::RowKind::History), nor those of the [log](crate::store::RowKind::Log) before this part.
    #[doc(hidden)]
    pub fn first_of_log(&self) -> Option<u64> {
        matches!(self.loading, Loading::Paged(_)).then_some(self.horizon.epoch.get())
    }
}

impl Decode for HubRoom {
    fn from_head(head: &[u8]) -> Result<Self, Damage> {
        Self::start(Some(head), Loading::Whole)
    }

    fn first_kind(&self) -> u8 {
        self.first_kind()
    }

    #[cfg(feature = "sqlite")]
    fn first_of_log(&self) -> Option<u64> {
        self.first_of_log()
    }

    fn add(&mut self, row: Row) -> Result<(), Damage> {
        if self.loading == Loading::Blobs && row.part == 0 {
            self.named.extend(attachments::named_in(&mem::take(&mut self.cells)));
        }
        match row.kind {
            CELL => cells::add(&mut self.cells, row)?,
            SEGMENT if row.part < self.horizon.epoch.get() => {
                self.older_log.push(row.log_segment()?)
            }
            SEGMENT => self.log.push(row.log_segment()?),
            HISTORY_INDEX => self.index = row.json()?,
            HISTORY => {
                self.named.extend(history::blobs_in(&row.body)?);
                self.history
                    .extend((self.loading == Loading::Whole).then_some((row.part, row.body)));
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
