//! Where a replica stands.

use serde::Serialize;
use syncline_wire::{Epoch, RoomName};

use super::{Replica, Room, Ticket};

/// A replica's standing, over all the rooms that it holds.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Status {
    /// The summary.
    pub state: State,
    /// How many saves wait for their outcome.
    pub pending: usize,
    /// How many returned saves wait to be retried or discarded.
    pub drafts: usize,
    /// Whether there is a live link to the hub.
    pub connected: bool,
    /// Why the last attempt to reach the hub, or the last link, failed; while there is no link.
    pub unreachable: Option<String>,
    /// Whether there are drafts, or a room that will not sync without help.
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
    /// A replica that has a hub says so only while its link is live.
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
        let (open, closed) = (self.rooms.values(), self.closed_rooms.values());
        // An answered save counts until its outcome is on disk.
        let unanswered = |room: &Room| room.pending().max(room.stored.pending);
        let pending =
            open.clone().map(unanswered).chain(closed.clone().map(|room| room.pending)).sum();
        let drafts = open
            .clone()
            .map(|room| room.drafts().len())
            .chain(closed.map(|room| room.drafts))
            .sum();
        let errors = open.filter_map(Room::error);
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
            connected: self.uplink.session().is_some(),
            unreachable: self.uplink.failure().map(str::to_owned),
            needs_attention: drafts > 0 || errors.clone().any(|error| !error.is_transient()),
            storage_failure: self.disk.error().map(ToString::to_string).or(hub_failure),
        }
    }

    fn is_caught_up(&self) -> bool {
        let has_hub = self.config.has_hub;
        let is_current = |room: &Room| {
            room.stored.head.cursor.epoch >= room.follower.heard()
                && (!has_hub || room.follower.is_following())
        };
        let has_heard = match has_hub {
            true => self.uplink.session().is_some(),
            false => {
                !self.closed_rooms.is_empty()
                    || self.rooms.values().any(|room| room.epoch() > Epoch::ZERO)
            }
        };
        has_heard
            && self.rooms.values().all(is_current)
            && self.closed_rooms.values().all(|room| room.head.cursor.epoch >= room.head.heard)
    }

    /// Marks this moment in an open room. The barrier is passed once every save made here before
    /// it has ended, and every save that the hub had accepted before it is on the local disk.
    pub fn barrier(&mut self, name: &RoomName) -> Option<Barrier> {
        let (room, nonce) = (self.rooms.get_mut(name)?, self.uplink.next_nonce());
        room.probe_wanted = nonce;
        if room.follower.is_following() {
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
        let Some(room) = self.rooms.get(&barrier.room).filter(|room| room.probed >= barrier.nonce)
        else {
            return false;
        };
        let epoch = *barrier.epoch.get_or_insert(room.follower.heard());
        room.stored.head.cursor.epoch >= epoch
            && room.stored.first_unanswered >= barrier.next_ticket
    }
}
