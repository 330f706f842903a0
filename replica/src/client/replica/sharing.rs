//! A replica as the host of guests, or as one of them.

use std::mem;
use std::time::Duration;

use syncline_wire::RoomName;
use syncline_wire::native::{Reason, ReasonCode, SaveId};

use super::{Editing, Replica};
use crate::client::room::content::Guest;
use crate::client::sharing::{News, Taken, Tie, Work};
use crate::storage_error::StorageError;
use crate::store::ReplicaRoom;
use crate::{EditError, Terms, Ticket};

/// As a host.
impl Replica {
    /// Makes each of a guest's works a save, or else a draft that says why not.
    pub(crate) fn take_works(
        &mut self,
        name: &RoomName,
        works: &[Work],
    ) -> Result<Vec<Taken>, EditError> {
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
            let (ticket, verbatim) = match work.save {
                None => (self.keep_work(name, work, work.draft.reason().clone())?, false),
                Some(id) if let Some(ticket) = self.take_verbatim(name, work, id, &terms) => {
                    (ticket, true)
                }
                Some(_) => match self.make_again(name, work, terms) {
                    Ok(ticket) => (ticket, false),
                    Err(error) => (self.keep_work(name, work, reason_for(&error))?, false),
                },
            };
            taken.push(Taken { local: work.draft.id(), ticket, verbatim });
        }
        self.rooms.get_mut(name)?.content.view.feed.needs_aliases =
            taken.iter().any(|it| !it.verbatim);
        Ok(taken)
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
        work: &Work,
        terms: Terms,
    ) -> Result<Ticket, EditError> {
        let open = self.begin_save(name, terms)?;
        let Editing(replica, open) = &mut Editing(self, open);
        let renames =
            replica.rooms.get_mut(name)?.content.stage_retry(&work.draft, &mut open.staging)?;
        let ticket = replica.make_save(open)?;
        replica.rooms.get_mut(name)?.content.drafts.retried(ticket, renames);
        Ok(ticket)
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

fn reason_for(error: &EditError) -> Reason {
    let code = match error {
        EditError::WrongKind { .. } => ReasonCode::WrongKind,
        EditError::TooLarge { .. } => ReasonCode::TooLarge,
        EditError::QueueFull { .. } => ReasonCode::RoomFull,
        EditError::Occupied(_) | EditError::NoSuchCell(_) => ReasonCode::ConditionFailed,
        _ => ReasonCode::Dependency,
    };
    Reason::new(code, error.to_string())
}

/// As a guest.
impl Replica {
    pub(crate) fn open_as_guest(
        &mut self,
        name: &RoomName,
        snapshot: &[u8],
    ) -> Result<(), StorageError> {
        let (guest, cells) = Guest::from_snapshot(News::decode(snapshot)?.cells);
        let mut room = self.prepare_room(name, ReplicaRoom { cells, ..ReplicaRoom::default() })?()?;
        room.content.guest = Some(Box::new(guest));
        self.add_room(name, room);
        Ok(())
    }

    pub(crate) fn follow_host(
        &mut self,
        name: &RoomName,
        news: Option<&[u8]>,
        taken: &[Taken],
    ) -> Result<(), StorageError> {
        let news = news.map(News::decode).transpose()?.unwrap_or_default();
        let Ok(room) = self.rooms.get_mut(name) else { return Ok(()) };
        let is_retired = room.content.follow_host(news, taken);
        // Nothing is stored, but this folds the deltas that have piled up.
        room.content.confirmed.take_writes()?;
        room.content.refresh()?;
        if is_retired {
            room.retire_writer();
        }
        self.rooms.touch(name);
        Ok(())
    }
}
