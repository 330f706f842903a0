//! Stores in memory, for one room each.

use std::collections::BTreeMap;

use syncline_replica::store::{
    CellWrite, HubCommit, HubRoom, QueuedSave, ReplicaCommit, ReplicaRoom, RoomHead,
};
use syncline_replica::{Draft, Ticket};
use syncline_wire::Key;
use syncline_wire::native::{Cell, Content};

#[derive(Debug, Default)]
struct Cells(BTreeMap<Key, Cell>);

impl Cells {
    fn write(&mut self, write: &CellWrite) {
        match write {
            CellWrite::Replace(cell) => _ = self.0.insert(cell.key.clone(), Cell::clone(cell)),
            CellWrite::Remove(key) => _ = self.0.remove(key),
            CellWrite::Append(part) => {
                let cell = self.0.get_mut(&part.key).expect("an append follows a checkpoint");
                if let (Content::Crdt { deltas, .. }, Content::Crdt { deltas: further, .. }) =
                    (&mut cell.content, &part.content)
                    && cell.revision < part.revision
                {
                    deltas.extend_from_slice(further);
                    cell.revision = part.revision;
                }
            }
        }
    }

    fn load(&self) -> Vec<Cell> {
        self.0.values().cloned().collect()
    }
}

#[derive(Debug, Default)]
pub struct HubDisk {
    room: HubRoom,
    cells: Cells,
}

impl HubDisk {
    pub fn load(&self) -> HubRoom {
        HubRoom { cells: self.cells.load(), ..self.room.clone() }
    }

    pub fn commit(&mut self, commit: HubCommit) {
        let room = &mut self.room;
        room.horizon = commit.horizon;
        room.log.retain(|segment| segment.cursor.epoch > commit.horizon.epoch);
        room.log.extend(commit.log);
        room.marks.retain(|old| commit.marks.iter().all(|new| new.writer != old.writer));
        room.marks.extend(commit.marks);
        room.unaccepted.extend(commit.unaccepted);
        commit.cells.iter().for_each(|write| self.cells.write(write));
    }
}

#[derive(Debug, Default)]
pub struct ReplicaDisk {
    head: RoomHead,
    cells: Cells,
    queue: BTreeMap<Ticket, QueuedSave>,
    drafts: BTreeMap<Ticket, Draft>,
}

impl ReplicaDisk {
    pub fn load(&self) -> ReplicaRoom {
        ReplicaRoom {
            head: self.head,
            cells: self.cells.load(),
            queue: self.queue.values().cloned().collect(),
            drafts: self.drafts.values().cloned().collect(),
        }
    }

    pub fn commit(&mut self, commit: &ReplicaCommit) {
        self.head = commit.head;
        commit.cells.iter().for_each(|write| self.cells.write(write));
        self.queue.extend(
            commit.enqueued.iter().map(|queued| (queued.ticket, QueuedSave::clone(queued))),
        );
        commit.dequeued.iter().for_each(|ticket| _ = self.queue.remove(ticket));
        self.drafts.extend(commit.drafted.iter().map(|draft| (draft.id(), draft.clone())));
        commit.discarded.iter().for_each(|ticket| _ = self.drafts.remove(ticket));
    }
}
