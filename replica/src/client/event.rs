//! How a save ends, as its author sees it.

use syncline_crdt::TextPatch;
use syncline_wire::native::{Json, LogPage, Prefixes, Reply};
use syncline_wire::{Epoch, Key, RoomName};

use crate::{AskId, Draft, Origin, Patch, Ticket};

/// The end of a save. It is reported once it is on the local disk too.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// It is on the hub's disk. So is the work of a call that had nothing to write, or of a save
    /// whose idempotency key had been used for the same work.
    Accepted {
        /// Its epoch; or, if the replica learned of it from a snapshot, the snapshot's.
        epoch: Epoch,
    },
    /// The hub handed it back, and it is no longer shown.
    Returned(Draft),
}

/// How one save ended.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Answer {
    /// The save. One that a restored hub has lost is answered a second time, as returned.
    pub ticket: Ticket,
    /// Its end.
    pub outcome: Outcome,
    /// What its mutator returned, unless the hub has pruned that.
    pub result: Option<Json>,
}

/// A visible cell that has changed.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Changed {
    /// The cell.
    pub key: Key,
    /// For a text that was edited, and not created or rebuilt, the edits in order, in Unicode
    /// scalars. See [`Replica::report_patches`](super::Replica::report_patches).
    pub patches: Option<Vec<TextPatch>>,
    /// The same for a CRDT of any kind.
    pub steps: Option<Vec<Patch>>,
    /// Who has changed it.
    pub origin: Origin,
}

/// News from a [`Replica`](super::Replica).
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Event {
    /// Visible cells have changed: by an edit, another writer's save, or a rollback.
    Changed {
        /// Their room.
        room: RoomName,
        /// The cells, in key order.
        cells: Vec<Changed>,
    },
    /// Saves have ended.
    Answered {
        /// Their room.
        room: RoomName,
        /// How each ended.
        answers: Vec<Answer>,
    },
    /// The hub's list of rooms has changed, or may have.
    Rooms {
        /// The room that is new, if that is all. Otherwise list them again.
        added: Option<RoomName>,
    },
    /// The hub has answered [`Replica::ask`](super::Replica::ask).
    Replied {
        /// The question.
        id: AskId,
        /// The answer, which is never [`Reply::Later`].
        reply: Reply,
    },
    /// The hub has sent what [`Replica::read_log`](super::Replica::read_log) asked for.
    Log {
        /// The room.
        room: RoomName,
        /// The entries.
        page: LogPage,
    },
    /// In a room that is [not all in memory](super::ReplicaConfig::cache_bytes), cells have come or gone that are too many to list.
    Replaced {
        /// The room.
        room: RoomName,
        /// None of them is under these.
        kept: Prefixes,
    },
    /// The hub has taken a room away, or [deleted](super::Room::deleted_at) it. Delete its blobs, but for those that
    /// [it still names](super::Replica::blobs).
    Removed {
        /// The room.
        room: RoomName,
    },
}
