//! The blobs that queued saves name, which the hub must have first.

use std::collections::{BTreeMap, BTreeSet};

use syncline_wire::RoomName;
use syncline_wire::native::{Blob, Reason};

use crate::Ticket;
use crate::queued::QueuedSave;

/// A blob to give the hub, with [`Question::PutBlob`](syncline_wire::native::Question::PutBlob).
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Upload {
    /// Its room.
    pub room: RoomName,
    /// The blob.
    pub blob: Blob,
    ticket: Ticket,
    /// Whether the save names it only inside JSON, where it may be mere text.
    pub(crate) is_attachment: bool,
}

#[derive(Debug, Default)]
pub(crate) struct Uploads {
    unstarted: BTreeSet<(Ticket, Blob)>,
    started: BTreeSet<(Ticket, Blob)>,
    /// The saves that cannot be accepted, since a blob of theirs could not be given.
    failed: BTreeMap<Ticket, Reason>,
}

impl Uploads {
    pub(crate) fn add(&mut self, queued: &QueuedSave) {
        let blobs = queued.blobs().map(|blob| (queued.ticket, blob));
        self.unstarted.extend(blobs.filter(|upload| !self.started.contains(upload)));
    }

    pub(crate) fn remove(&mut self, ticket: Ticket) {
        let first = |ticket| (ticket, Blob { hash: [0; 32], size: 0 });
        for uploads in [&mut self.unstarted, &mut self.started] {
            uploads.extract_if(first(ticket)..first(ticket.next()), |_| true).for_each(drop);
        }
        self.failed.remove(&ticket);
    }

    /// The first save that has to wait.
    pub(crate) fn first_blocked(&self) -> Option<Ticket> {
        self.unstarted
            .first()
            .into_iter()
            .chain(self.started.first())
            .map(|(ticket, _)| *ticket)
            .min()
    }

    pub(crate) fn failure(&self, ticket: Ticket) -> Option<&Reason> {
        self.failed.get(&ticket)
    }

    pub(crate) fn has_unstarted(&self) -> bool {
        !self.unstarted.is_empty()
    }

    pub(crate) fn start(&mut self) -> Option<(Ticket, Blob)> {
        self.unstarted.pop_first().inspect(|upload| _ = self.started.insert(*upload))
    }

    /// Returns whether a save was waiting for it.
    pub(crate) fn finish(&mut self, upload: &Upload, failure: Option<Reason>) -> bool {
        let was_awaited = self.started.remove(&(upload.ticket, upload.blob));
        self.failed.extend(failure.filter(|_| was_awaited).map(|reason| (upload.ticket, reason)));
        was_awaited
    }
}

impl Upload {
    pub(crate) fn new(room: RoomName, blob: Blob, queued: &QueuedSave) -> Self {
        // A prediction's cells are never sent.
        let is_cell = queued.save.call.is_none() && queued.save.blobs().any(|named| named == blob);
        Self { room, blob, ticket: queued.ticket, is_attachment: !is_cell }
    }
}
