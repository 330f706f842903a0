//! Where a replica stands.

use serde::Serialize;
use syncline_wire::{Epoch, RoomName};

use super::{Replica, Room, Ticket, Unauthorized};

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

/// A point in time that a room can be synced up to. See [`Replica::barrier`].
#[derive(Debug)]
pub struct Barrier {
    room: RoomName,
    next_ticket: Ticket,
    nonce: u64,
    epoch: Option<Epoch>,
}

impl Replica {
    /// Where the replica stands now.
    pub fn status(&self) -> Status {
        let open = self.rooms.values().chain(self.leaving.values());
        // An answered save counts until its outcome is on disk.
        let counts = open.clone().map(|room| {
            [
                room.pending().max(room.stored.head.pending),
                room.drafts().len(),
                room.archives().len(),
            ]
        });
        let closed =
            self.closed_rooms.values().map(|head| [head.pending, head.drafts, head.archives]);
        let add =
            |sums: [usize; 3], room: [usize; 3]| std::array::from_fn(|at| sums[at] + room[at]);
        let [pending, drafts, archives] = counts.chain(closed).fold([0; 3], add);
        let errors = open.clone().filter_map(Room::error);
        let hub_failure =
            errors.clone().find(|error| error.is_transient()).map(ToString::to_string);
        Status {
            state: match pending {
                0 if self.is_caught_up() => State::Synced,
                0 => State::Syncing,
                _ => State::Pending,
            },
            pending,
            drafts,
            archives,
            connected: self.uplink.session().is_some() || self.peers.count() > 0,
            peers: self.peers.count(),
            unreachable: self.uplink.failure().or(self.peers.failure()).map(str::to_owned),
            unauthorized: self.unauthorized().cloned(),
            deferred: open
                .clone()
                .find_map(Room::deferred)
                .or(self.asks.deferred())
                .map(str::to_owned),
            needs_attention: drafts + archives > 0
                || self.is_paused()
                || errors.clone().any(|error| !error.is_transient()),
            storage_failure: self.disk.error().map(ToString::to_string).or(hub_failure),
        }
    }

    fn is_caught_up(&self) -> bool {
        if self.config.mesh.is_some() {
            return self.peers.are_level() && self.is_stored();
        }
        let has_hub = self.config.has_hub;
        let is_current = |room: &Room| {
            room.stored.head.cursor == room.follower.cursor()
                && !room.follower.is_behind()
                && (!has_hub || room.follower.is_answered())
        };
        let has_heard = match has_hub {
            true => self.uplink.session().is_some(),
            false => {
                self.closed_rooms.values().any(|head| head.is_ready)
                    || self.rooms.values().any(Room::is_ready)
            }
        };
        has_heard
            && self.rooms.values().all(is_current)
            && self.closed_rooms.values().all(|head| head.cursor.epoch >= head.heard)
    }

    /// Marks this moment in an open room. The barrier is passed once every save made here before
    /// it has ended, and every save that the hub had accepted before it is on the local disk. In a
    /// mesh, it is passed once the linked peers that have the room, at least one, hold it as it is here.
    pub fn barrier(&mut self, name: &RoomName) -> Option<Barrier> {
        let room = self.rooms.get_mut(name)?;
        let nonce =
            if self.config.mesh.is_some() { self.peers.probe() } else { self.uplink.next_nonce() };
        room.probe_wanted = nonce;
        if room.follower.is_answered() {
            self.uplink.ping_now();
        }
        Some(Barrier {
            room: name.clone(),
            next_ticket: room.content.next_ticket,
            nonce,
            epoch: None,
        })
    }

    /// Whether a barrier has been passed.
    pub fn has_passed(&self, barrier: &mut Barrier) -> bool {
        if self.config.mesh.is_some() {
            let is_stored = |room: &Room| room.stored.head.next_ticket == room.content.next_ticket;
            return self.peers.agree(&barrier.room, barrier.nonce)
                && self.rooms.get(&barrier.room).is_some_and(is_stored);
        }
        let Some(room) = self.rooms.get(&barrier.room).filter(|room| room.probed >= barrier.nonce)
        else {
            return false;
        };
        // A rewind may have taken the room back below what was heard.
        let heard = room.follower.heard();
        room.stored.head.cursor.epoch >= heard.min(*barrier.epoch.get_or_insert(heard))
            && room.stored.rewinds == room.follower.rewinds()
            && room.stored.head.first_pending >= barrier.next_ticket
    }
}
