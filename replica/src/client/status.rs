//! Where a replica stands.

use serde::Serialize;
use syncline_wire::{Epoch, RoomName};

use super::hub::Unauthorized;
use super::room::Room;
use super::rooms::Rooms;
use crate::Ticket;

/// A replica's standing, over all the rooms that it holds.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Status {
    /// The summary.
    pub state: State,
    /// How many saves wait for their outcome.
    pub pending: usize,
    /// How many drafts wait to be retried or discarded.
    pub drafts: usize,
    /// How many archives wait to be looked at and discarded.
    pub archives: usize,
    /// Whether there is a live link to the hub, or to a peer of a mesh.
    pub connected: bool,
    /// How many peers of a mesh are linked and admitted.
    pub peers: usize,
    /// Why the last attempt to reach the hub, or the last link, failed; while there is no link.
    pub unreachable: Option<String>,
    /// Why the replica has no token that the hub takes, until it has one again.
    pub unauthorized: Option<Unauthorized>,
    /// Why the hub has told a queue to wait: it has deferred a save, or is holding all writes.
    pub deferred: Option<String>,
    /// Whether there are drafts or archives, or sync is paused, or a room will not sync without help.
    pub needs_attention: bool,
    /// Why the local store, or the hub's, is failing.
    pub storage_failure: Option<String>,
}

/// The summary in a [`Status`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum State {
    /// No save is queued, and every room is confirmed up to the epoch last heard from the hub.
    /// A replica that has a hub says so only while its link is live. One in a mesh says so while it has
    /// peers, and all have each shared room as it is on the local disk.
    Synced,
    /// Saves wait for their outcome.
    Pending,
    /// No save is queued, but the hub may have more.
    Syncing,
}

/// A point in time that a room can be synced up to. See [`Replica::barrier`](super::Replica::barrier).
#[derive(Debug)]
pub struct Barrier {
    pub(crate) room: RoomName,
    next_ticket: Ticket,
    pub(crate) nonce: u64,
    epoch: Option<Epoch>,
}

impl Barrier {
    pub(crate) fn new(name: &RoomName, room: &Room, nonce: u64) -> Self {
        Self { room: name.clone(), next_ticket: room.content.next_ticket, nonce, epoch: None }
    }

    /// For a room that follows a hub.
    pub(crate) fn is_passed_by(&mut self, room: &Room) -> bool {
        // A rewind may have taken the room back below what was heard.
        let (heard, head) = (room.follower.heard(), &room.stored.head);
        room.probed >= self.nonce
            && head.cursor.epoch >= heard.min(*self.epoch.get_or_insert(heard))
            && room.stored.rewinds == room.follower.rewinds()
            && head.first_pending >= self.next_ticket
            && room.stored.scope == room.content.scope.version
            && !room.content.scope.is_unsettled()
            && !room.follower.lacks_kinds()
            && (!room.is_ready() || head.kinds == room.follower.kinds())
    }
}

impl Status {
    /// What the rooms say, of a replica that has no link.
    pub(crate) fn of_rooms(rooms: &Rooms, is_caught_up: impl FnOnce() -> bool) -> Self {
        let open = rooms.all_in_memory();
        // An answered save counts until its outcome is on disk.
        let counts = open.clone().map(|room| {
            [
                room.pending().max(room.stored.head.pending),
                room.drafts().len(),
                room.archives().len(),
            ]
        });
        let closed = rooms.closed.values().map(|head| [head.pending, head.drafts, head.archives]);
        let sum =
            |sums: [usize; 3], room: [usize; 3]| std::array::from_fn(|at| sums[at] + room[at]);
        let [pending, drafts, archives] = counts.chain(closed).fold([0; 3], sum);
        let errors = open.clone().filter_map(Room::error);
        Self {
            state: match pending {
                0 if is_caught_up() => State::Synced,
                0 => State::Syncing,
                _ => State::Pending,
            },
            pending,
            drafts,
            archives,
            connected: false,
            peers: 0,
            unreachable: None,
            unauthorized: None,
            deferred: open.clone().find_map(Room::deferred).map(str::to_owned),
            needs_attention: drafts + archives > 0
                || errors.clone().any(|error| !error.is_transient()),
            storage_failure: errors
                .clone()
                .find(|error| error.is_transient())
                .map(ToString::to_string),
        }
    }
}
