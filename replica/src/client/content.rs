//! What a replica holds of a room, and how saves move through it: from the queue to the confirmed
//! cells, or to the drafts.

use std::collections::BTreeMap;
use std::mem;
use std::sync::Arc;

use syncline_wire::native::{Cell, Mark, Reason, Save, SaveId, WriterId};
use syncline_wire::{Epoch, Key, RoomName};

use super::queue::Queue;
use super::view::View;
use super::{Draft, EditError, Outcome, Ticket, Transaction};
use crate::Limits;
use crate::cell::Confirmed;
use crate::limits::save_size;
use crate::store::{QueuedSave, ReplicaCommit, ReplicaRoom, RoomHead, StorageError};

#[derive(Debug)]
pub(super) struct Content {
    pub(super) confirmed: Confirmed,
    pub(super) queue: Queue,
    pub(super) view: View,
    pub(super) drafts: BTreeMap<Ticket, Draft>,
    pub(super) next_ticket: Ticket,
    next_save: SaveId,
    enqueued: Vec<Arc<QueuedSave>>,
    answered: Vec<(Ticket, Outcome)>,
    discarded: Vec<Ticket>,
}

impl Content {
    pub(super) fn from_stored(stored: ReplicaRoom, writer: WriterId) -> Result<Self, StorageError> {
        let confirmed = Confirmed::from_stored(stored.cells);
        let mut content = Self {
            view: View::new(writer, &confirmed),
            confirmed,
            queue: Queue::default(),
            drafts: BTreeMap::new(),
            next_ticket: stored.head.next_ticket,
            next_save: SaveId { writer, sequence: 1 },
            enqueued: Vec::new(),
            answered: Vec::new(),
            discarded: Vec::new(),
        };
        for queued in stored.queue {
            queued.save.changes.iter().for_each(|change| content.view.mark_stale(&change.key));
            content.view.show(&queued);
            content.queue.push(Arc::new(queued));
        }
        for draft in stored.drafts {
            content.withdraw_dependents(draft.save);
            content.drafts.insert(draft.id, draft);
        }
        content.refresh()?;
        content.view.take_changed();
        Ok(content)
    }

    pub(super) fn edit<E: From<EditError>>(
        &mut self,
        limits: &Limits,
        wall_micros: u64,
        edit: impl FnOnce(&mut Transaction<'_>) -> Result<(), E>,
    ) -> Result<Ticket, E> {
        if self.queue.bytes() >= limits.queue_bytes {
            return Err(EditError::QueueFull { limit: limits.queue_bytes }.into());
        }
        let mut transaction = Transaction::new(
            self.next_save,
            wall_micros,
            &mut self.view,
            &self.confirmed,
            &self.queue,
        );
        edit(&mut transaction)?;
        let save = transaction.to_save();
        let bytes = save_size(&save);
        if bytes > limits.save_bytes {
            return Err(EditError::TooLarge { bytes, limit: limits.save_bytes }.into());
        }
        let ticket = self.next_ticket;
        let queued = Arc::new(QueuedSave { ticket, save, edits: transaction.keep() });
        self.next_ticket = ticket.next();
        self.next_save.sequence += 1;
        self.view.show(&queued);
        self.queue.push(Arc::clone(&queued));
        self.enqueued.push(queued);
        Ok(ticket)
    }

    pub(super) fn discard(&mut self, id: Ticket) -> Result<Draft, EditError> {
        let draft = self.drafts.remove(&id).ok_or(EditError::NoSuchDraft(id))?;
        self.discarded.push(id);
        Ok(draft)
    }

    /// The first unanswered save of each writer that has, or may come to have, saves in the queue.
    pub(super) fn unanswered(&self) -> Vec<SaveId> {
        let mut firsts: Vec<SaveId> = self.queue.firsts().collect();
        if firsts.iter().all(|first| first.writer != self.next_save.writer) {
            firsts.push(self.next_save);
        }
        firsts
    }

    /// Takes the save at `epoch` of the hub's log. Call [`refresh`](Self::refresh) after a batch.
    pub(super) fn confirm(&mut self, save: &Save, epoch: Epoch) -> Result<(), StorageError> {
        let is_ours = self.queue.find(save.id).is_some_and(|queued| queued.save == *save);
        if is_ours && let Some(queued) = self.queue.remove(save.id) {
            self.view.confirm(&queued);
            self.answered.push((queued.ticket, Outcome::Accepted { epoch }));
        } else {
            save.changes.iter().try_for_each(|change| self.view.merge(change))?;
        }
        save.changes.iter().for_each(|change| self.confirmed.apply(change, epoch));
        Ok(())
    }

    /// Replaces the confirmed cells, and ends the queued saves that the new ones contain.
    pub(super) fn install(&mut self, cells: BTreeMap<Key, Cell>, marks: &[Mark], epoch: Epoch) {
        for key in self.confirmed.install(cells) {
            self.view.mark_stale(&key);
        }
        for mark in marks {
            let queued = self.queue.of_writer(SaveId { writer: mark.writer, sequence: 0 });
            let decided = queued.take_while(|id| id.sequence <= mark.through);
            for id in decided.filter(|id| mark.accepts(id.sequence)).collect::<Vec<_>>() {
                self.end_contained(id, epoch);
            }
        }
    }

    /// Ends a queued save that the confirmed cells already include.
    pub(super) fn end_contained(&mut self, id: SaveId, epoch: Epoch) {
        if let Some(queued) = self.queue.remove(id) {
            self.view.withdraw(&queued);
            self.answered.push((queued.ticket, Outcome::Accepted { epoch }));
        }
    }

    /// Turns a queued save into a draft.
    pub(super) fn hand_back(&mut self, id: SaveId, reason: Reason) {
        let Some(queued) = self.queue.remove(id) else { return };
        self.view.withdraw(&queued);
        self.withdraw_dependents(id);
        let draft =
            Draft { id: queued.ticket, save: id, reason, edits: queued.edits.as_slice().into() };
        self.drafts.insert(draft.id, draft.clone());
        self.answered.push((draft.id, Outcome::Returned(draft)));
    }

    fn withdraw_dependents(&mut self, returned: SaveId) {
        for doomed in self.queue.doom_dependents(returned) {
            self.view.withdraw(&doomed);
        }
    }

    pub(super) fn refresh(&mut self) -> Result<(), StorageError> {
        self.view.refresh(&self.confirmed, &self.queue)
    }

    pub(super) fn has_unstored(&self) -> bool {
        !(self.enqueued.is_empty() && self.answered.is_empty() && self.discarded.is_empty())
    }

    /// The writes for what the app did, without anything that the hub said.
    pub(super) fn take_local_writes(&mut self, room: &RoomName, head: RoomHead) -> ReplicaCommit {
        ReplicaCommit {
            room: room.clone(),
            head: RoomHead { next_ticket: self.next_ticket, ..head },
            cells: Vec::new(),
            enqueued: mem::take(&mut self.enqueued),
            dequeued: Vec::new(),
            drafted: Vec::new(),
            discarded: mem::take(&mut self.discarded),
        }
    }

    /// The saves that have ended since the last call.
    pub(super) fn take_answered(&mut self) -> Vec<(Ticket, Outcome)> {
        mem::take(&mut self.answered)
    }
}
