//! The blobs that queued saves name, which the hub must have first.

use std::collections::{BTreeMap, BTreeSet};

use syncline_wire::RoomName;
use syncline_wire::native::{Blob, Reason, Save};

use super::{Replica, Ticket};

/// A blob to give the hub, with [`Question::PutBlob`](syncline_wire::native::Question::PutBlob).
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Upload {
    /// Its room.
    pub room: RoomName,
    /// The blob.
    pub blob: Blob,
    ticket: Ticket,
}

#[derive(Debug, Default)]
pub(super) struct Uploads {
    unstarted: BTreeSet<(Ticket, Blob)>,
    started: BTreeSet<(Ticket, Blob)>,
    /// The saves that cannot be accepted, since a blob of theirs could not be given.
    failed: BTreeMap<Ticket, Reason>,
}

impl Uploads {
    pub(super) fn add(&mut self, ticket: Ticket, save: &Save) {
        let blobs = save.blobs().filter(|_| save.call.is_none()).map(|blob| (ticket, blob));
        self.unstarted.extend(blobs.filter(|upload| !self.started.contains(upload)));
    }

    pub(super) fn remove(&mut self, ticket: Ticket, save: &Save) {
        for blob in save.blobs() {
            self.unstarted.remove(&(ticket, blob));
            self.started.remove(&(ticket, blob));
            self.failed.remove(&ticket);
        }
    }

    /// The first save that has to wait.
    pub(super) fn first_blocked(&self) -> Option<Ticket> {
        self.unstarted
            .first()
            .into_iter()
            .chain(self.started.first())
            .map(|(ticket, _)| *ticket)
            .min()
    }

    pub(super) fn failure(&self, ticket: Ticket) -> Option<&Reason> {
        self.failed.get(&ticket)
    }
}

impl Replica {
    /// The next blob that a queued save waits for. Pass the result to [`uploaded`](Self::uploaded).
    pub fn poll_upload(&mut self) -> Option<Upload> {
        while let Some(name) = self.uploaders.first().cloned() {
            // Not before the hub has said which saves it has, whose blobs may be long gone.
            if let Some(room) =
                self.rooms.get_mut(&name).filter(|room| room.follower.has_caught_up())
                && let uploads = &mut room.content.queue.uploads
                && let Some((ticket, blob)) = uploads.unstarted.pop_first()
            {
                uploads.started.insert((ticket, blob));
                return Some(Upload { room: name, blob, ticket });
            }
            self.uploaders.remove(&name);
        }
        None
    }

    /// Notes that the hub has a blob, or why it never will. In that case the save comes back.
    pub fn uploaded(
        &mut self,
        Upload { room: name, blob, ticket }: Upload,
        result: Result<(), Reason>,
    ) {
        let Some(uploads) = self.rooms.get_mut(&name).map(|room| &mut room.content.queue.uploads)
        else {
            return;
        };
        if uploads.started.remove(&(ticket, blob)) {
            uploads.failed.extend(result.err().map(|reason| (ticket, reason)));
            self.senders.insert(name);
        }
    }

    pub(super) fn note_uploads(&mut self, name: &RoomName) {
        if self.rooms.get(name).is_some_and(|room| !room.content.queue.uploads.unstarted.is_empty())
        {
            self.uploaders.insert(name.clone());
        }
    }
}
