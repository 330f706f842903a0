//! A hub's room as rows. Its head is the horizon of its log, and its epoch.

use syncline_wire::Epoch;
use syncline_wire::native::Cursor;

use super::kind::{CELL, DECISION, KEYED, MARK, SEGMENT, TERM};
use super::{Damage, Decode, Encode, Row, Table, cells, labelled, to_json};
use crate::store::{HubCommit, HubRoom, LogSegment};

impl Encode for HubCommit {
    #[cfg(feature = "sqlite")]
    fn room(&self) -> &syncline_wire::RoomName {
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

/// That of the room with this head, if it has accepted a save. Others hold only refusals.
pub(in crate::store) fn epoch(head: &[u8]) -> Result<Option<Epoch>, Damage> {
    Ok(Some(read_head(head)?.1).filter(|epoch| *epoch > Epoch::ZERO))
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
