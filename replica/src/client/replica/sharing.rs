//! A replica as the host of guests, or as one of them.
//!
//! A driver carries the news from the host to each guest, in order and only once the saves in them are stored. It
//! carries one batch of a guest's work at a time the other way, and stores what was taken in the same commit.

use std::mem;
use std::time::Duration;

use syncline_wire::native::{Reason, ReasonCode, SaveId};
use syncline_wire::{Epoch, RoomName};

use super::{Editing, Replica};
use crate::client::room::content::Guest;
use crate::client::sharing::{News, Taken, Tie, Work};
use crate::storage_error::StorageError;
use crate::store::{Renames, ReplicaRoom};
use crate::{Draft, EditError, Terms, Ticket};

/// How much work is in one batch, at most.
const BATCH: usize = 1024;

/// As a host.
#[doc(hidden)]
impl Replica {
    /// Changes [`ReplicaConfig::can_renew`](crate::ReplicaConfig::can_renew), since a guest may have the provider.
    pub fn set_can_renew(&mut self, can_renew: bool) {
        self.with_hub(|hub, _| hub.connection.credentials.can_renew = can_renew);
    }

    /// All that a room shows. Take the news first, since those that follow go on from here.
    pub fn snapshot(&mut self, name: &RoomName) -> Result<Vec<u8>, EditError> {
        let room = self.rooms.get_mut(name)?;
        Ok(room.content.snapshot(room.deleted_at()).encode())
    }

    /// What has changed since the last time.
    pub fn take_news(&mut self, name: &RoomName) -> Result<Option<Vec<u8>>, EditError> {
        let room = self.rooms.get_mut(name)?;
        Ok(room.content.take_news(room.deleted_at()).map(|news| news.encode()))
    }

    /// The ticket that the next save gets. News may go once the saves before it are stored.
    pub fn next_ticket(&mut self, name: &RoomName) -> Result<Ticket, EditError> {
        Ok(self.rooms.get_mut(name)?.content.next_ticket)
    }

    /// A ticket that no save has. It is stored no sooner than all that has been done in the room so far.
    pub fn bookmark(&mut self, name: &RoomName) -> Result<Ticket, EditError> {
        let ticket = self.rooms.get_mut(name)?.content.take_ticket();
        self.rooms.touch(name);
        Ok(ticket)
    }

    /// Makes each work of a guest's [batch](Self::batch) a save, or else a draft that says why not. Tell the guest
    /// with the next news.
    pub fn take_works(&mut self, name: &RoomName, works: &[Work]) -> Result<Vec<Taken>, EditError> {
        let mut taken = Vec::<Taken>::with_capacity(works.len());
        for work in works {
            let ticket_of = |tie: &Tie| match *tie {
                Tie::Taken(ticket) => Some(ticket),
                Tie::Untaken(local) => Some(taken.iter().find(|it| it.local == local)?.ticket),
            };
            let left = |deadline: u64| deadline.saturating_sub(self.wall_micros);
            let terms = Terms {
                idempotency_key: work.draft.idempotency_key().cloned(),
                expires_in: work.deadline.map(left).map(Duration::from_micros),
                after: work.ties.iter().filter_map(ticket_of).collect(),
                ..Terms::of_retry(&work.draft)
            };
            let (ticket, renames) = match self.take_work(name, work, terms) {
                Ok(made) => made,
                Err(reason) => (self.keep_work(name, work, reason)?, Some(Renames::new())),
            };
            taken.push(Taken { local: work.draft.id(), ticket, renames });
        }
        Ok(taken)
    }

    fn take_work(
        &mut self,
        name: &RoomName,
        work: &Work,
        terms: Terms,
    ) -> Result<(Ticket, Option<Renames>), Reason> {
        let room = self.rooms.get_mut(name).map_err(reason_for)?;
        let (deleted_at, content) = (room.deleted_at(), &mut room.content);
        content.drafts.rename(&work.renames);
        let id = work.save.ok_or_else(|| work.draft.reason().clone())?;
        if work.deleted_at < deleted_at {
            return Err(Reason::new(ReasonCode::Deleted, "its room has been deleted"));
        }
        if let Some(key) = content.find_dead(work) {
            let detail = format!("{key:?} has been deleted or moved");
            return Err(Reason::new(ReasonCode::DeadGeneration, detail));
        }
        // As the undo of a call is, it may have been made with no prediction.
        content.predictions.is_due |= terms.call.is_some() && work.draft.edits().is_empty();
        if let Some(ticket) = self.take_verbatim(name, work, id, &terms) {
            return Ok((ticket, None));
        }
        let made = self.make_again(name, &work.draft, terms.clone()).or_else(|error| {
            let rebased = self.rooms.get_mut(name)?.content.without_drafts(&work.draft);
            self.make_again(name, &rebased.ok_or(error)?, terms)
        });
        made.map(|(ticket, renames)| (ticket, Some(renames))).map_err(reason_for)
    }

    fn take_verbatim(
        &mut self,
        name: &RoomName,
        work: &Work,
        id: SaveId,
        terms: &Terms,
    ) -> Option<Ticket> {
        let open = self.begin_save(name, terms.clone()).ok()?;
        let Editing(replica, open) = &mut Editing(self, open);
        let content = &mut replica.rooms.get_mut(name).ok()?.content;
        (content.view.feed.is_next(id) && content.stage_verbatim(work, &mut open.staging))
            .then_some(())?;
        let own = mem::replace(&mut content.next_save, id);
        let made = replica.make_save(open);
        let room = replica.rooms.get_mut(name).ok()?;
        // The same work may be queued already, under its idempotency key.
        (mem::replace(&mut room.content.next_save, own) != id).then_some(())?;
        room.content.view.feed.took(id);
        if id.sequence == 1 {
            // Snapshots account only for the writers that the subscription has named.
            room.follower.subscribe_again();
            replica.remote.wake(name, room);
        }
        made.ok()
    }

    fn make_again(
        &mut self,
        name: &RoomName,
        work: &Draft,
        terms: Terms,
    ) -> Result<(Ticket, Renames), EditError> {
        let open = self.begin_save(name, terms)?;
        let Editing(replica, open) = &mut Editing(self, open);
        let renames = replica.rooms.get_mut(name)?.content.stage_retry(work, &mut open.staging)?;
        let ticket = replica.make_save(open)?;
        replica.rooms.get_mut(name)?.content.drafts.retried(ticket, renames.clone());
        Ok((ticket, renames))
    }

    fn keep_work(
        &mut self,
        name: &RoomName,
        work: &Work,
        reason: Reason,
    ) -> Result<Ticket, EditError> {
        let content = &mut self.rooms.get_mut(name)?.content;
        let ticket = content.take_ticket();
        content.add_kept_draft(work.draft.unmade(ticket, reason));
        self.rooms.touch(name);
        Ok(ticket)
    }
}

fn reason_for(error: EditError) -> Reason {
    let code = match error {
        EditError::WrongKind { .. } => ReasonCode::WrongKind,
        EditError::TooLarge { .. } => ReasonCode::TooLarge,
        EditError::QueueFull { .. } => ReasonCode::RoomFull,
        EditError::Occupied(_) | EditError::NoSuchCell(_) => ReasonCode::ConditionFailed,
        EditError::NotSynced(_) => ReasonCode::Invalid,
        _ => ReasonCode::Dependency,
    };
    Reason::new(code, error.to_string())
}

/// As a guest.
#[doc(hidden)]
impl Replica {
    /// Opens a room from its host's [snapshot](Self::snapshot).
    pub fn open_as_guest(&mut self, name: &RoomName, snapshot: &[u8]) -> Result<(), StorageError> {
        let mut news = News::decode(snapshot)?;
        let (scope, (guest, cells)) = (news.scope.take(), Guest::from_snapshot(news));
        let mut room = self.prepare_room(name, ReplicaRoom { cells, ..ReplicaRoom::default() })?()?;
        room.content.guest = Some(Box::new(guest));
        room.content.scope.mirror(scope.unwrap_or_default());
        self.add_room(name, room);
        Ok(())
    }

    /// The oldest work that the host has not taken. Ask again only once it has taken that.
    pub fn batch(&mut self, name: &RoomName) -> Result<Vec<Work>, EditError> {
        let guest = &self.rooms.get_mut(name)?.content.guest;
        Ok(guest.as_ref().map_or(Vec::new(), |guest| guest.batch(BATCH)))
    }

    /// The hub has accepted one of the host's saves.
    pub fn accepted_at_host(
        &mut self,
        name: &RoomName,
        ticket: Ticket,
        epoch: Epoch,
    ) -> Result<(), EditError> {
        self.rooms.get_mut(name).map(|room| room.content.accepted_at_host(ticket, epoch))
    }

    /// The host has a new draft, perhaps because of another.
    pub fn returned_at_host(
        &mut self,
        name: &RoomName,
        ticket: Ticket,
        is_dependent: bool,
    ) -> Result<(), EditError> {
        self.rooms.get_mut(name).map(|room| room.content.returned_at_host(ticket, is_dependent))
    }

    /// What to name in [`Terms::after`] for a save of the host's.
    pub fn name_at_host(&mut self, name: &RoomName, ticket: Ticket) -> Result<Ticket, EditError> {
        self.rooms.get_mut(name).map(|room| room.content.name_at_host(ticket))
    }

    /// Takes the host's news or a snapshot, and what the host has taken by then.
    pub fn follow_host(
        &mut self,
        name: &RoomName,
        news: Option<&[u8]>,
        taken: &[Taken],
    ) -> Result<(), StorageError> {
        let mut news = news.map(News::decode).transpose()?;
        let Ok(room) = self.rooms.get_mut(name) else { return Ok(()) };
        let scope = news.as_mut().and_then(|news| news.scope.take());
        let is_rescoped = scope.is_some();
        scope.into_iter().for_each(|scope| room.content.scope.mirror(scope));
        // The cells that leave take with them which operation ids they have used.
        let is_retired = room.content.follow_host(news, taken) || is_rescoped;
        // Nothing is stored, but this folds the deltas that have piled up.
        room.content.confirmed.take_writes()?;
        room.content.refresh()?;
        if is_retired {
            room.retire_writer();
        }
        if is_rescoped {
            self.rooms.has_parts = true;
            self.rooms.wakeups.add(name);
        }
        self.rooms.touch(name);
        Ok(())
    }
}
