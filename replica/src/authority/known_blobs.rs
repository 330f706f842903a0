//! What the store has lately said of blobs. It keeps a blob for longer than this remembers it.

use std::time::Duration;

use syncline_wire::RoomName;
use syncline_wire::native::Blob;
use web_time::Instant;

use super::access::LinkId;
use crate::{Principal, Timing};

/// What is known of a blob in a room.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Fact {
    /// The store has it whole.
    Stored,
    /// A link has looked for it in vain.
    MissedBy(LinkId),
    /// Someone who may read only part of the room has sent all of it.
    SentBy(Principal),
}

/// Cloning is free.
#[derive(Clone, Debug, Default)]
pub(crate) struct KnownBlobs(imbl::HashMap<(RoomName, Blob, Fact), Instant>);

/// How long a hub remembers what has happened to a blob.
pub(crate) fn memory(timing: &Timing) -> Duration {
    (timing.blob_grace / 4).min(Duration::from_secs(600))
}

impl KnownBlobs {
    pub(crate) fn note(&mut self, room: &RoomName, blob: Blob, fact: Fact, now: Instant) {
        self.0.insert((room.clone(), blob, fact), now);
    }

    pub(crate) fn knows(&self, room: &RoomName, blob: Blob, fact: Fact) -> bool {
        self.0.contains_key(&(room.clone(), blob, fact))
    }

    pub(crate) fn has(&self, room: &RoomName, blob: Blob) -> bool {
        self.knows(room, blob, Fact::Stored)
    }

    /// Whether the hub has an attachment, or the link has shown that it has none to give either.
    pub(crate) fn is_settled(&self, room: &RoomName, blob: Blob, link: LinkId) -> bool {
        self.has(room, blob) || self.knows(room, blob, Fact::MissedBy(link))
    }

    /// Forgets what it has known for this long of a room's blobs, which an erasure may remove.
    pub(crate) fn forget_room(&mut self, erased: &RoomName, since: Duration, now: Instant) {
        self.0.retain(|(room, ..), seen| room != erased || *seen + since > now);
    }

    pub(crate) fn forget_old(&mut self, now: Instant, timing: &Timing) {
        self.0.retain(|_, seen| now.saturating_duration_since(*seen) < memory(timing));
    }
}
