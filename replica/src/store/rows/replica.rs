//! A replica's room as rows.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use syncline_wire::{Protobuf, RoomName};

use super::kind::{
    ACTIVITY, ARCHIVE, CELL, DEQUEUED, DRAFT, EXTENT, FILLING, KEPT, PAGE, QUEUED, RENAMES,
    SHADOWED,
};
use super::{Damage, Decode, Encode, LAST_PART, Row, Table, cells, queue, to_json};
use crate::cell::{CellMap, KeyRange};
use crate::store::{AcceptedRecord, HeldRoom, ReplicaCommit, ReplicaRoom, RoomHead};
use crate::{Archive, CellKind, HubInfo, Ticket};

#[derive(Serialize, Deserialize)]
struct Head {
    #[serde(flatten)]
    room: RoomHead,
    #[serde(flatten)]
    hub: HubInfo,
}

impl HeldRoom {
    pub(in crate::store) fn read(name: RoomName, head: &[u8]) -> Result<Self, Damage> {
        let Head { room, hub } = serde_json::from_slice(head)?;
        Ok(Self { name, head: room, hub })
    }
}

impl Encode for ReplicaCommit {
    #[cfg(feature = "sqlite")]
    fn room(&self) -> &RoomName {
        &self.room
    }

    fn head(&self) -> Vec<u8> {
        to_json(&Head { room: self.head, hub: self.hub.clone() })
    }

    fn swept(&self) -> Vec<KeyRange> {
        self.sweep.iter().flat_map(KeyRange::outside).collect()
    }

    fn write<T: Table>(&self, table: &mut T) -> Result<(), T::Error> {
        cells::write(table, &self.cells)?;
        for cell in &self.shadowed {
            let key = format!("{}:{}", CellKind::of(&cell.content), cell.key);
            table.put(SHADOWED, &key, 0, &cell.to_protobuf())?;
        }
        self.extent.iter().try_for_each(|extent| table.put(EXTENT, "", 0, &to_json(extent)))?;
        match &self.filling {
            Some(Some(valid)) => table.put(FILLING, "", 0, &to_json(valid))?,
            Some(None) => table.delete(FILLING, "", 0..=0)?,
            None => {}
        }
        self.dropped_activity
            .iter()
            .try_for_each(|number| table.delete(ACTIVITY, "", *number..=*number))?;
        self.activity
            .iter()
            .try_for_each(|(number, page)| table.put(ACTIVITY, "", *number, page))?;
        queue::write(table, self)?;
        let discarded = BTreeSet::from_iter(&self.discarded);
        for draft in self.drafted.iter().filter(|draft| !discarded.contains(&draft.id())) {
            table.put(DRAFT, "", draft.id().get(), &to_json(draft))?;
        }
        delete(table, DRAFT, &self.discarded)?;
        if self.forgets_renames {
            table.delete(RENAMES, "", 0..=LAST_PART)?;
        }
        for (retry, renames) in &self.renames {
            table.put(RENAMES, "", retry.get(), &to_json(renames))?;
        }

        if let Some(forgotten) = self.kept_from.and_then(|first| first.checked_sub(1)) {
            table.delete(KEPT, "", 0..=forgotten)?;
        }
        if let Some(AcceptedRecord { number, saves }) = &self.kept {
            table.put(KEPT, "", *number, saves)?;
        }
        if let Some((first, pages)) = &self.pages {
            table.delete(PAGE, "", *first as u64..=LAST_PART)?;
            for (part, page) in (*first as u64..).zip(pages) {
                table.put(PAGE, "", part, &page.to_protobuf())?;
            }
        }
        let mut archived =
            self.archived.iter().filter(|archive| !self.unarchived.contains(&archive.id));
        archived.try_for_each(|archive| put_archive(table, archive))?;
        let mut unarchived = self.unarchived.iter();
        unarchived.try_for_each(|id| table.delete(ARCHIVE, &id.to_string(), 0..=LAST_PART))
    }
}

/// Deletes each stretch of consecutive tickets at once.
fn delete<T: Table>(table: &mut T, kind: u8, tickets: &[Ticket]) -> Result<(), T::Error> {
    let mut runs = tickets.chunk_by(|one, next| one.next() == *next);
    runs.try_for_each(|run| table.delete(kind, "", run[0].get()..=run[run.len() - 1].get()))
}

/// Part 0 describes an archive, and each later part is one of its cells.
fn put_archive<T: Table>(table: &mut T, archive: &Archive) -> Result<(), T::Error> {
    let key = archive.id.to_string();
    table.put(ARCHIVE, &key, 0, &to_json(&(archive.id, archive.epoch)))?;
    let mut cells = (1..).zip(archive.cells.iter());
    cells.try_for_each(|(part, cell)| table.put(ARCHIVE, &key, part, &cell.to_protobuf()))
}

impl ReplicaRoom {
    /// One that takes no cells.
    pub(in crate::store) fn start_bare(head: Option<&[u8]>) -> Result<Self, Damage> {
        Ok(Self { cells: CellMap::unloaded(), ..super::start_whole(head)? })
    }
}

impl Decode for ReplicaRoom {
    fn first_kind(&self) -> u8 {
        if self.cells.is_whole() { 0 } else { CELL + 1 }
    }

    fn from_head(head: &[u8]) -> Result<Self, Damage> {
        Ok(Self { head: serde_json::from_slice(head)?, ..Self::default() })
    }

    fn add(&mut self, row: Row) -> Result<(), Damage> {
        match row.kind {
            CELL => cells::add(&mut self.cells, row)?,
            QUEUED => queue::add(self, row)?,
            DEQUEUED => queue::remove(self, &row)?,
            SHADOWED => self.shadowed.push(row.protobuf()?),
            ACTIVITY => self.activity.push((row.part, row.body)),
            EXTENT => self.extent = row.json()?,
            FILLING => self.filling = Some(row.json()?),
            DRAFT => self.drafts.push(row.json()?),
            RENAMES => self.renames.push(row.json()?),
            KEPT => self.kept.push(AcceptedRecord { number: row.part, saves: row.body }),
            PAGE => self.pages.push(row.protobuf()?),
            ARCHIVE if row.part == 0 => {
                let (id, epoch) = row.json()?;
                self.archives.push(Archive { id, epoch, cells: Arc::default() });
            }
            ARCHIVE => {
                let archive = self.archives.last_mut().ok_or("an archived cell has no archive")?;
                Arc::make_mut(&mut archive.cells).push(row.protobuf()?);
            }
            _ => return Err(row.unknown()),
        }
        Ok(())
    }
}
