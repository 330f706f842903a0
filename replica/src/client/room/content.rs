//! What a replica holds of a room, and what it has to store of that.

mod authoring;
mod fork;
mod guest;
mod host;
mod outcomes;
mod paging;
mod predictions;
mod rebasing;
mod retry;

use std::collections::BTreeMap;
use std::mem;
use std::sync::Arc;

use syncline_wire::Epoch;
use syncline_wire::native::{Json, Prefixes, SaveId, WriterId};

pub(crate) use self::authoring::OpenSave;
pub use self::authoring::Terms;
pub(crate) use self::guest::Guest;
use self::paging::Bulk;
use self::predictions::Predictions;
use self::rebasing::Rebasing;
use super::accepted::AcceptedSaves;
use super::drafts::Drafts;
use super::queue::Queue;
use super::scope::Scope;
use super::shadowed::Shadowed;
use super::undo::Undo;
use super::view::View;
use crate::cell::{CellMap, Confirmed, CrdtError, Visible};
use crate::client::event::{Answer, Outcome};
use crate::queued::QueuedSave;
use crate::storage_error::StorageError;
use crate::store::{ReplicaCommit, ReplicaRoom};
use crate::{Archive, Draft, EditError, Limits, Ticket};

#[derive(Debug)]
pub(crate) struct Content {
    pub(crate) confirmed: Confirmed,
    pub(crate) bulk: Bulk,
    pub(crate) scope: Scope,
    pub(crate) queue: Queue,
    pub(crate) view: View,
    pub(crate) drafts: Drafts,
    pub(crate) accepted: AcceptedSaves,
    pub(crate) archives: BTreeMap<Ticket, Archive>,
    /// Queued saves that need no entry in the log, and end once the cursor reaches an epoch.
    satisfied: BTreeMap<SaveId, (Epoch, Option<Json>)>,
    rebasing: Rebasing,
    pub(crate) predictions: Predictions,
    pub(crate) next_ticket: Ticket,
    pub(crate) next_save: SaveId,
    pub(crate) shadowed: Shadowed,
    pub(crate) undo: Undo,
    pub(crate) guest: Option<Box<Guest>>,
    local: LocalWrites,
    answers: Vec<Answer>,
    archived: Vec<Archive>,
}

/// What the app has done since the last commit, besides making saves.
#[derive(Debug, Default)]
struct LocalWrites {
    drafted: Vec<Draft>,
    discarded: Vec<Ticket>,
    unarchived: Vec<Ticket>,
}

impl Content {
    pub(crate) fn from_stored(stored: ReplicaRoom, writer: WriterId) -> Self {
        let mut confirmed = match &stored.stored {
            Some(_) => Confirmed::paged(CellMap::unloaded(), 0),
            None => Confirmed::from_stored(stored.cells),
        };
        // A room that is loaded whole has no use for what a paged one has left of a snapshot.
        if let (Some(valid), None) = (&stored.filling, &stored.stored) {
            let void = confirmed.cells().iter().filter(|held| !valid.covers(held.key.as_str()));
            Vec::from_iter(void.map(|held| held.key.clone()))
                .iter()
                .for_each(|key| confirmed.remove(key));
        }
        let head = stored.head;
        let ended = std::iter::once(Ticket::default()..=head.first_pending.previous())
            .chain(stored.dequeued);
        let queue = Queue::from_stored(stored.queue, ended, head.next_ticket);
        let mut content = Self {
            view: View::new(writer, &confirmed, &queue),
            confirmed,
            bulk: Bulk::from_stored(stored.filling),
            scope: Scope::from_stored(stored.extent),
            queue,
            drafts: Drafts::from_stored(stored.drafts, stored.renames),
            accepted: AcceptedSaves::from_stored(stored.kept),
            archives: stored.archives.into_iter().map(|archive| (archive.id, archive)).collect(),
            satisfied: BTreeMap::new(),
            rebasing: Rebasing::default(),
            predictions: Predictions::default(),
            next_ticket: head.next_ticket,
            next_save: SaveId { writer, sequence: 1 },
            shadowed: Shadowed::default(),
            undo: Undo::default(),
            guest: None,
            local: LocalWrites::default(),
            answers: Vec::new(),
            archived: Vec::new(),
        };
        match stored.stored {
            Some(stored) => content.read_through(stored),
            None => content.bulk.drop_filling(),
        }
        content
    }

    /// Rebuilds the cells that have queued saves or were found unreadable, and returns whether each confirmed one made
    /// sense. A hub can build on operations that it never confirmed, which goes unnoticed while those are
    /// shown. Such a cell is dropped, so that the hub cannot lock the app out of its queue.
    pub(crate) fn repair(&mut self) -> Result<bool, StorageError> {
        let (mut is_whole, mut suspects) = (true, self.view.take_unreadable());
        self.view.load(&suspects, &mut self.confirmed);
        while let Some(key) =
            self.view.restore(mem::take(&mut suspects), &self.confirmed, &self.queue)
            && let Some(cell) = self.confirmed.get(key.as_str())
            && let Err(CrdtError::Apply(_)) = Visible::value_of(&cell.content())
        {
            self.confirmed.remove(&key);
            is_whole = false;
        }
        self.refresh().map(|()| is_whole)
    }

    pub(crate) fn take_ticket(&mut self) -> Ticket {
        let next = self.next_ticket.next();
        mem::replace(&mut self.next_ticket, next)
    }

    pub(crate) fn enqueue(&mut self, queued: Arc<QueuedSave>) {
        self.guest.iter_mut().for_each(|guest| guest.add_save(&queued));
        self.queue.push_new(queued);
    }

    pub(crate) fn add_kept_draft(&mut self, draft: Draft) {
        self.guest.iter_mut().for_each(|guest| guest.add_draft(draft.clone()));
        self.drafts.insert(draft.clone());
        self.local.drafted.push(draft);
    }

    pub(crate) fn discard(&mut self, id: Ticket) -> Result<Draft, EditError> {
        let draft = self.drafts.remove(id).ok_or(EditError::NoSuchDraft(id))?;
        self.local.discarded.push(id);
        Ok(draft)
    }

    pub(crate) fn add_archive(&mut self, archive: Archive) {
        self.archives.insert(archive.id, archive.clone());
        self.archived.push(archive);
    }

    pub(crate) fn discard_archive(&mut self, id: Ticket) -> Result<Archive, EditError> {
        let archive = self.archives.remove(&id).ok_or(EditError::NoSuchArchive(id))?;
        self.local.unarchived.push(id);
        Ok(archive)
    }

    /// The first unanswered save of each writer that has, or may come to have, saves in the queue.
    pub(crate) fn unanswered(&self) -> Vec<SaveId> {
        let mut firsts: Vec<SaveId> = self.queue.firsts();
        for next in self.view.feed.next_saves().chain([self.next_save]) {
            if firsts.iter().all(|first| first.writer != next.writer) {
                firsts.push(next);
            }
        }
        firsts
    }

    /// Drops the confirmed cells. Which operation ids they used goes with them, so later edits are
    /// another writer's.
    pub(crate) fn forget_confirmed(&mut self, successor: impl FnOnce() -> WriterId) {
        self.install(CellMap::default(), &[], Epoch::ZERO);
        self.sweep(&Prefixes::none());
        self.change_writer(successor);
    }

    /// Drops those outside what it holds. Returns whether there may have been any.
    pub(crate) fn drop_unheld(&mut self) -> bool {
        let (all, mut has_dropped) = (self.confirmed.cells(), false);
        let mut kept = all.clone();
        for held in all.loaded().filter(|held| !self.scope.extent.held.covers(held.key.as_str())) {
            kept.remove(held.key.as_str(), |_| has_dropped = true);
        }
        if has_dropped {
            self.install(kept, &[], Epoch::ZERO);
        }
        self.sweep(&self.scope.extent.held.clone());
        has_dropped || self.confirmed.is_paged()
    }

    /// Has another writer make the saves from now on. One that has made none has used no operation id.
    pub(crate) fn change_writer(&mut self, successor: impl FnOnce() -> WriterId) {
        self.view.feed.retire_writers();
        if self.next_save.sequence == 1 {
            self.view.forget_floors();
        } else {
            self.next_save = SaveId { writer: successor(), sequence: 1 };
            self.view.set_writer(self.next_save.writer);
        }
    }

    fn add_returned(&mut self, draft: Draft) {
        self.undo.withdraw(draft.id, draft.depends_on().is_some());
        self.drafts.insert(draft.clone());
        self.answers.push(Answer {
            ticket: draft.id,
            outcome: Outcome::Returned(draft),
            result: None,
        });
    }

    pub(crate) fn refresh(&mut self) -> Result<(), StorageError> {
        // A cell is rebuilt from the queue as it is stored, which fits the confirmed cells only between rebases.
        if self.is_rebasing() && self.view.must_replay() {
            self.apply_rebase();
        }
        self.queue.damage.take().map_or(Ok(()), Err)?;
        self.view.refresh(&self.confirmed, &self.queue)
    }

    pub(crate) fn has_local_writes(&self) -> bool {
        let LocalWrites { drafted, discarded, unarchived } = &self.local;
        self.queue.has_new_saves() || drafted.len() + discarded.len() + unarchived.len() > 0
    }

    /// Whether what came from the hub has to wait. After a crash, a save that was stored both in the confirmed cells and
    /// in the queue would show twice. But a draft that the app has dealt with before it was stored must not come back.
    pub(crate) fn is_between_states(&self) -> bool {
        let is_discarded = |answer: &Answer| self.local.discarded.contains(&answer.ticket);
        self.queue.has_accepted()
            && !self.answers.iter().any(is_discarded)
            && self.local.unarchived.is_empty()
    }

    pub(crate) fn has_answers(&self) -> bool {
        !self.answers.is_empty() || self.queue.is_rewritten()
    }

    /// Adds to a commit what the app did, but for its saves.
    pub(crate) fn take_local_writes(&mut self, commit: &mut ReplicaCommit) {
        LocalWrites {
            drafted: commit.drafted,
            discarded: commit.discarded,
            unarchived: commit.unarchived,
        } = mem::take(&mut self.local);
        commit.head.next_ticket = self.next_ticket;
    }

    /// Adds to a commit the queue and what came of the hub's frames, and returns the saves that have ended.
    pub(crate) fn take_hub_writes(
        &mut self,
        commit: &mut ReplicaCommit,
        limits: &Limits,
    ) -> Result<Vec<Answer>, StorageError> {
        commit.cells = self.confirmed.take_writes()?;
        self.bulk.take_writes(commit);
        commit.shadowed = self.shadowed.take_writes();
        commit.archived = mem::take(&mut self.archived);
        self.accepted.take_unstored(commit, limits.kept_bytes);
        self.queue.take_writes(commit);
        self.drafts.take_renames(commit, self.queue.len() > 0);
        for Answer { outcome, .. } in &self.answers {
            if let Outcome::Returned(draft) = outcome {
                commit.drafted.push(draft.clone());
            }
        }
        Ok(mem::take(&mut self.answers))
    }
}
