//! What a hub asks of a store that other hubs write too.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use syncline_wire::native::{Json, Prefixes};
use syncline_wire::{PeerId, RoomName};

use super::hub::{Edition, HubCommit};

/// Work for a shared store.
#[derive(Debug)]
#[non_exhaustive]
pub enum SharedTask {
    /// Pass a room's [`News`] to [`Authority::refreshed`](crate::Authority::refreshed).
    Refresh(Refresh),
    /// Pass [`Findings`] to [`Authority::surveyed`](crate::Authority::surveyed).
    Survey(Survey),
    /// Pass who is present at the other hubs to [`Authority::met`](crate::Authority::met).
    Meet(Meeting),
}

/// Asks what other hubs have written to a room.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Refresh {
    /// The room.
    pub room: RoomName,
    /// The state that this hub has.
    pub known: Edition,
    /// Whether to lock the room first, and until the commit that may follow is done.
    pub locks: bool,
}

/// The answer to a [`Refresh`], as of one moment.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct News {
    /// The room's state.
    pub edition: Edition,
    /// The commits after the known state, in order. They may stop short, and the hub asks again. If
    /// the first is no longer kept, the hub loads the room.
    pub commits: Vec<HubCommit>,
    /// The state of the admissions, which saves are judged by.
    pub admissions: Edition,
}

impl News {
    /// Takes the fields in their order.
    pub fn new(edition: Edition, commits: Vec<HubCommit>, admissions: Edition) -> Self {
        Self { edition, commits, admissions }
    }
}

/// Asks where rooms stand. It takes no lock.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Survey {
    /// The rooms.
    pub rooms: Vec<RoomName>,
    /// Whether to look for new rooms too.
    pub lists: bool,
}

/// The answer to a [`Survey`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Findings {
    /// The state of each room that was asked about.
    pub editions: Vec<(RoomName, Edition)>,
    /// At least the rooms that have accepted their first save since the last answer that listed any.
    pub new_rooms: Vec<RoomName>,
    /// Likewise those that have been deleted.
    pub deleted_rooms: Vec<RoomName>,
    /// Whether those are all the rooms, since the store is in another [life](Edition::life) and may have lost some.
    pub starts_over: bool,
}

impl Findings {
    /// Findings with no new rooms.
    pub fn new(editions: Vec<(RoomName, Edition)>) -> Self {
        Self { editions, new_rooms: Vec::new(), deleted_rooms: Vec::new(), starts_over: false }
    }
}

/// Trades presence with the other hubs.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Meeting {
    /// Everyone who is now present at this hub in these rooms.
    pub shown: Vec<(RoomName, Vec<Attendee>)>,
    /// How long that holds, unless it is shown again.
    pub lasts: Duration,
    /// The rooms to answer for, each even if it is empty.
    pub wanted: Vec<RoomName>,
}

/// A peer that is present at a hub, as the other hubs hear of it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Attendee {
    pub(crate) peer: PeerId,
    pub(crate) principal: String,
    pub(crate) state: Json,
    /// What it may read. A hub of the first release does not say.
    #[serde(default)]
    pub(crate) readable: Prefixes,
}
