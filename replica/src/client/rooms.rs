//! A replica's rooms, open or only stored, and which of them have news.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::ops::Bound;

use syncline_wire::native::Prefixes;
use syncline_wire::{Epoch, RoomName};

use super::config::ReplicaConfig;
use super::event::Event;
use super::room::Room;
use super::room::follower::REMOVED;
use super::writers::Writers;
use crate::EditError;
use crate::derived::{Observers, Touch};
use crate::store::{HeldRoom, RoomHead};

#[derive(Debug)]
pub(crate) struct Rooms {
    pub(crate) open: BTreeMap<RoomName, Room>,
    /// The released rooms that are not stored yet.
    leaving: BTreeMap<RoomName, Room>,
    pub(crate) closed: BTreeMap<RoomName, RoomHead>,
    pub(super) writers: Writers,
    /// The highest number of any released room's subscription.
    requests_used: u64,
    /// Those that may have changed since their last commit, and since their last event.
    pub(crate) unstored: BTreeSet<RoomName>,
    untold: BTreeSet<RoomName>,
    pub(crate) wakeups: Wakeups,
    /// A room's name is touched, as a key, when it opens.
    pub(crate) openings: Observers,
    /// The selections for rooms that are about to be opened.
    pub(crate) preselected: BTreeMap<RoomName, Prefixes>,
    /// Whether any room has been held only in part.
    pub(crate) has_parts: bool,
}

/// Where something may have happened that a call is waiting for.
#[derive(Debug, Default)]
pub(crate) struct Wakeups {
    pub(crate) is_everywhere: bool,
    pub(crate) rooms: BTreeSet<RoomName>,
}

/// What a frame from a hub or a peer can change.
pub(crate) struct Local<'a> {
    pub(crate) config: &'a ReplicaConfig,
    pub(crate) rooms: &'a mut Rooms,
    pub(crate) events: &'a mut VecDeque<Event>,
    /// The bytes received that are not stored yet.
    pub(crate) backlog_bytes: &'a mut usize,
}

pub(crate) fn add(names: &mut BTreeSet<RoomName>, name: &RoomName) {
    if !names.contains(name) {
        names.insert(name.clone());
    }
}

/// The room after `last`, going round, so that one long queue holds up no other.
pub(crate) fn next_in_turn(
    rooms: &BTreeSet<RoomName>,
    last: Option<&RoomName>,
) -> Option<RoomName> {
    let later = last.and_then(|last| {
        rooms.range::<RoomName, _>((Bound::Excluded(last), Bound::Unbounded)).next()
    });
    later.or(rooms.first()).cloned()
}

impl Wakeups {
    pub(crate) fn add(&mut self, name: &RoomName) {
        add(&mut self.rooms, name);
    }
}

impl Rooms {
    pub(crate) fn new(held: Vec<HeldRoom>, writers: Writers) -> Self {
        let (open, leaving, requests_used, unstored, untold, wakeups, openings) =
            Default::default();
        let closed = held.into_iter().map(|room| (room.name, room.head)).collect();
        let (preselected, has_parts) = Default::default();
        Self {
            open,
            leaving,
            closed,
            writers,
            requests_used,
            unstored,
            untold,
            wakeups,
            openings,
            preselected,
            has_parts,
        }
    }

    pub(crate) fn insert(&mut self, name: &RoomName, mut room: Room) -> &mut Room {
        room.follower.number_after(self.requests_used);
        self.preselected.remove(name).into_iter().for_each(|keys| room.content.scope.select(keys));
        if room.tidy() || room.content.scope.version > 0 {
            self.touch(name);
        }
        self.has_parts |= !room.content.scope.is_whole();
        self.closed.remove(name);
        self.openings.touch(Touch::Key(name.as_str()));
        self.wakeups.add(name);
        self.open.entry(name.clone()).or_insert(room)
    }

    pub(crate) fn get_mut(&mut self, name: &RoomName) -> Result<&mut Room, EditError> {
        self.open.get_mut(name).ok_or_else(|| EditError::NotOpen(name.clone()))
    }

    /// A room that is open or being released.
    pub(crate) fn in_memory(&self, name: &RoomName) -> Option<&Room> {
        self.open.get(name).or_else(|| self.leaving.get(name))
    }

    pub(crate) fn in_memory_mut(&mut self, name: &RoomName) -> Option<&mut Room> {
        self.open.get_mut(name).or_else(|| self.leaving.get_mut(name))
    }

    pub(crate) fn all_in_memory(&self) -> impl Iterator<Item = &Room> + Clone {
        self.open.values().chain(self.leaving.values())
    }

    /// One that the hub has taken away counts only while it has saves, drafts or archives.
    pub(crate) fn names(&self) -> impl Iterator<Item = &RoomName> {
        let is_held = |head: &RoomHead| {
            head.cursor != REMOVED || head.pending + head.drafts + head.archives > 0
        };
        let open = self.open.iter().filter(|(_, room)| {
            !room.follower.is_barred()
                || room.pending() + room.drafts().len() + room.archives().len() > 0
        });
        let closed = self.closed.iter().filter(move |(_, head)| is_held(head));
        open.chain(&self.leaving).map(|(name, _)| name).chain(closed.map(|(name, _)| name))
    }

    /// Those that have cells from a hub.
    pub(crate) fn synced(&self) -> impl Iterator<Item = &RoomName> {
        let in_memory = self
            .open
            .iter()
            .chain(&self.leaving)
            .map(|(name, room)| (name, room.is_ready(), room.epoch()));
        let closed =
            self.closed.iter().map(|(name, head)| (name, head.is_ready, head.cursor.epoch));
        in_memory
            .chain(closed)
            .filter(|(_, is_ready, epoch)| *is_ready && *epoch > Epoch::ZERO)
            .map(|(name, ..)| name)
    }

    /// Notes that a room has something to store and to tell.
    pub(crate) fn touch(&mut self, name: &RoomName) {
        add(&mut self.unstored, name);
        add(&mut self.untold, name);
    }

    pub(crate) fn poll_changed(&mut self) -> Option<Event> {
        while let Some(room) = self.untold.pop_first() {
            let Some(open) = self.open.get_mut(&room) else { continue };
            let cells = open.take_changes();
            if !cells.is_empty() {
                self.untold
                    .extend(open.content.bulk.replaced_outside.as_ref().map(|_| room.clone()));
                return Some(Event::Changed { room, cells });
            }
            if let Some(kept) = open.content.bulk.replaced_outside.take() {
                return Some(Event::Replaced { room, kept });
            }
        }
        None
    }

    /// Returns whether it was open.
    pub(crate) fn release(&mut self, name: &RoomName) -> bool {
        let Some(room) = self.open.remove(name) else { return false };
        room.content.view.observers().touch_all();
        self.requests_used = self.requests_used.max(room.follower.request());
        self.leaving.insert(name.clone(), room);
        self.wakeups.add(name);
        true
    }

    pub(crate) fn is_leaving(&self, name: &RoomName) -> bool {
        self.leaving.contains_key(name)
    }

    /// Drops the released rooms that are stored.
    pub(crate) fn finish_releases(&mut self, is_being_written: impl Fn(&RoomName) -> bool) {
        let is_stored = |name: &RoomName, _: &mut Room| {
            !self.unstored.contains(name) && !is_being_written(name)
        };
        for (name, room) in self.leaving.extract_if(.., is_stored) {
            let head = room.stored.head;
            self.wakeups.add(&name);
            self.closed.extend((head != RoomHead::default()).then_some((name, head)));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_released_room_stays_until_it_is_stored() {
        let (mut rooms, name) = (Rooms::new(Vec::new(), Writers::new(1)), "r".parse().unwrap());
        rooms.insert(&name, Room::default());
        rooms.touch(&name);
        assert!(rooms.release(&name) && !rooms.release(&name));
        rooms.finish_releases(|_| false);
        assert!(rooms.is_leaving(&name));
        rooms.unstored.clear();
        rooms.finish_releases(|_| true);
        assert!(rooms.is_leaving(&name));
        rooms.finish_releases(|_| false);
        assert_eq!((rooms.names().count(), rooms.is_leaving(&name)), (0, false));
    }
}
