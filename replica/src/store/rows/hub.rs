//! A hub's room as rows. Its head is the horizon of its log, the size of its cells, and its epoch.

use std::mem;

use serde::{Deserialize, Serialize};
use syncline_wire::Epoch;
use syncline_wire::native::Cursor;

use super::kind::{CELL, DECISION, KEYED, MARK, SEGMENT, TERM};
use super::{Damage, Decode, Encode, Row, Table, cells, labelled, to_json};
use crate::cell::{CellMap, attachments};
use crate::store::{HubCommit, HubRoom, Loading, LogSegment, StorageError};

/// The first release passes over the size and writes none, so a size that is there is right.
#[derive(Serialize, Deserialize)]
struct Head {
    #[serde(flatten)]
    horizon: Cursor,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    cell_bytes: Option<usize>,
}

impl Encode for HubCommit {
    #[cfg(feature = "sqlite")]
    fn room(&self) -> &syncline_wire::RoomName {
        &self.room
    }

    fn head(&self) -> Vec<u8> {
        to_json(&(Head { horizon: self.horizon, cell_bytes: self.cell_bytes }, self.cursor.epoch))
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

fn read_head(head: &[u8]) -> Result<(Head, Epoch), Damage> {
    Ok(serde_json::from_slice(head)?)
}

/// That of the room with this head, if it has accepted a save. Others hold only refusals.
pub(in crate::store) fn epoch(head: &[u8]) -> Result<Option<Epoch>, Damage> {
    Ok(Some(read_head(head)?.1).filter(|epoch| *epoch > Epoch::ZERO))
}

impl HubRoom {
    pub(in crate::store) fn start(head: Option<&[u8]>, loading: Loading) -> Result<Self, Damage> {
        let mut room = Self { loading, ..Self::default() };
        if let Some((Head { horizon, cell_bytes }, _)) = head.map(read_head).transpose()? {
            room.horizon = horizon;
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
}

impl Decode for HubRoom {
    fn from_head(head: &[u8]) -> Result<Self, Damage> {
        Self::start(Some(head), Loading::Whole)
    }

    fn first_kind(&self) -> u8 {
        self.first_kind()
    }

    fn add(&mut self, mut row: Row) -> Result<(), Damage> {
        if self.loading == Loading::Blobs && row.part == 0 {
            self.named.extend(attachments::named_in(&mem::take(&mut self.cells)));
        }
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
