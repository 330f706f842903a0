//! How a save ends, as its author sees it.

use std::fmt;
use std::num::ParseIntError;
use std::str::FromStr;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use syncline_wire::native::{Reason, SaveId};
use syncline_wire::{Epoch, Key, RoomName};

use super::Edit;

/// A replica's number for one of its saves in a room. Tickets rise in the order of the saves,
/// across restarts, and a returned save keeps its ticket as the id of its draft.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Ticket(u64);

impl Ticket {
    /// Wraps a number.
    pub const fn new(number: u64) -> Self {
        Self(number)
    }

    /// The number.
    pub const fn get(self) -> u64 {
        self.0
    }

    pub(crate) fn next(self) -> Self {
        Self(self.0.saturating_add(1))
    }
}

/// The first ticket.
impl Default for Ticket {
    fn default() -> Self {
        Self(1)
    }
}

impl fmt::Display for Ticket {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(formatter)
    }
}

impl FromStr for Ticket {
    type Err = ParseIntError;

    fn from_str(number: &str) -> Result<Self, ParseIntError> {
        number.parse().map(Self)
    }
}

/// The end of a save. It is reported once it is on the local disk too.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// It is on the hub's disk.
    Accepted {
        /// Its epoch; or, if the replica learned of it from a snapshot, the snapshot's.
        epoch: Epoch,
    },
    /// The hub handed it back, and it is no longer shown.
    Returned(Draft),
}

/// A save that was handed back. It stays on the local disk until it is retried or discarded.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Draft {
    pub(super) id: Ticket,
    pub(super) save: SaveId,
    pub(super) reason: Reason,
    pub(super) edits: Arc<[Edit]>,
}

impl Draft {
    /// Names it within its room.
    pub fn id(&self) -> Ticket {
        self.id
    }

    /// Why it came back.
    pub fn reason(&self) -> &Reason {
        &self.reason
    }

    /// What the app asked for.
    pub fn edits(&self) -> &[Edit] {
        &self.edits
    }
}

/// News from a [`Replica`](super::Replica).
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Event {
    /// Visible cells have changed: by an edit, another writer's save, or a rollback.
    Changed {
        /// Their room.
        room: RoomName,
        /// Their keys.
        keys: Vec<Key>,
    },
    /// Saves have ended.
    Answered {
        /// Their room.
        room: RoomName,
        /// How each ended.
        outcomes: Vec<(Ticket, Outcome)>,
    },
}
