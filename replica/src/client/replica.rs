//! The public face of a replica. Each method passes its input to the part that it concerns.

mod editing;
mod history;
mod hub;
mod memory;
mod peers;
mod predictions;
mod scope;
mod sharing;
mod undo;

use std::collections::VecDeque;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::sync::Arc;

use syncline_wire::RoomName;
use syncline_wire::native::Blob;
use web_time::{Instant, SystemTime};

use self::editing::Editing;
pub use self::undo::{Selection, Undone};
use super::config::ReplicaConfig;
use super::disk::{Committed, Disk};
use super::event::Event;
use super::remote::Remote;
use super::room::Room;
use super::rooms::{Local, Rooms};
use super::status::{Barrier, Status};
use super::writers::Writers;
use crate::LinkError;
use crate::limits::micros_since_1970;
use crate::storage_error::StorageError;
use crate::store::{HeldRoom, ReplicaCommit, ReplicaRoom, RoomHead};

/// With more open rooms than this, only heartbeats move the time of the last sync, since that looks at each.
const FEW_ROOMS: usize = 64;

/// One opening of a replica, without sockets, clock or disk. An [`Engine`](crate::engine::Engine) adds all that an
/// app needs around it.
///
/// After giving it anything, an edit, a frame, a commit's result or the time, poll it for
/// [commits](Self::poll_commit), [frames](Self::poll_transmit), [events](Self::poll_event) and its
/// [deadline](Self::next_deadline), in any order.
#[derive(Debug)]
pub struct Replica {
    pub(crate) config: ReplicaConfig,
    pub(crate) rooms: Rooms,
    pub(crate) remote: Remote,
    disk: Disk,
    events: VecDeque<Event>,
    wall_micros: u64,
}

// As its rooms are.
impl UnwindSafe for Replica {}
impl RefUnwindSafe for Replica {}

/// Rooms.
impl Replica {
    /// A replica whose store holds `held`, with no room open yet.
    ///
    /// `random` must be fresh random bits each time. The writer ids come from them, and new ones for
    /// each opening are what makes a copied or restored replica safe to use.
    pub fn new(mut config: ReplicaConfig, random: u64, held: Vec<HeldRoom>) -> Self {
        config.timing = config.timing.clamped();
        config.limits = config.limits.clone().within(config.limits.frame_bytes);
        let mut writers = Writers::new(random);
        let remote = Remote::new(&mut config, &held, &mut writers, random);
        let (rooms, disk) = (Rooms::new(held, writers), Disk::new(&config.timing, !random));
        Self { config, rooms, remote, disk, events: VecDeque::new(), wall_micros: 0 }
    }

    fn split(&mut self) -> (&mut Remote, Local<'_>) {
        let Self { config, rooms, remote, disk, events, .. } = self;
        (remote, Local { config, rooms, events, backlog_bytes: &mut disk.backlog_bytes })
    }

    /// Opens a room from what the store has of it, unless it is open already. From now on it syncs.
    pub fn open_room(&mut self, name: &RoomName, stored: ReplicaRoom) -> Result<(), StorageError> {
        if self.room(name).is_none() {
            let room = self.prepare_room(name, stored)?()?;
            self.add_room(name, room);
        }
        Ok(())
    }

    /// The slow part of that, which needs nothing more of the replica.
    pub(crate) fn prepare_room(
        &mut self,
        name: &RoomName,
        mut stored: ReplicaRoom,
    ) -> Result<impl FnOnce() -> Result<Room, StorageError> + use<>, StorageError> {
        if self.is_releasing(name) {
            return Err(StorageError::InUse(format!("room {name:?}, which is being released,")));
        }
        let is_new = stored.head == RoomHead::default();
        self.remote.claim(name, &mut stored.head)?;
        let (writers, writer, timing) =
            (self.rooms.writers.split(), self.config.writer, self.config.timing.clone());
        Ok(move || Room::open(stored, is_new, writers, (writer, &timing)))
    }

    pub(crate) fn add_room(&mut self, name: &RoomName, room: Room) {
        self.remote.opened(name, self.rooms.insert(name, room));
    }

    /// An open room.
    pub fn room(&self, name: &RoomName) -> Option<&Room> {
        self.rooms.open.get(name)
    }

    /// The rooms that are open or stored, in no particular order. One that the hub has taken away counts
    /// only while it has saves, drafts or archives.
    pub fn room_names(&self) -> impl Iterator<Item = &RoomName> {
        self.rooms.names()
    }

    /// Stops syncing a room, and drops it from memory once everything in it is on disk. Its queue
    /// waits there for the next opening. A room that is not open is left as it is.
    pub fn release_room(&mut self, name: &RoomName) {
        if self.rooms.release(name) {
            self.remote.released(name);
            self.rooms.finish_releases(|name| self.disk.is_writing(name));
        }
    }

    /// Whether a released room is still being stored. Do not open it again until then.
    pub fn is_releasing(&self, name: &RoomName) -> bool {
        self.rooms.is_leaving(name)
    }

    /// Sets the time of day. Call it before each edit and each [`poll_transmit`](Self::poll_transmit).
    /// It chooses among concurrent writes to a register, and measures saves' deadlines.
    pub fn set_wall_clock(&mut self, now: SystemTime) {
        self.wall_micros = micros_since_1970(now);
    }

    /// Gives a room one frame that came while it was held. Returns whether there may be more.
    pub(crate) fn catch_up(&mut self, name: &RoomName, now: Instant) -> Result<bool, LinkError> {
        self.tidy(name);
        let (remote, local) = self.split();
        remote.catch_up(local, name, now)
    }

    /// The blobs that an open room's cells, queue, drafts and archives name. With a [cache size](ReplicaConfig::cache_bytes) it leaves out
    /// the cells that are not in memory, so read those from the store before you delete a blob.
    pub fn blobs(&self, name: &RoomName) -> impl Iterator<Item = Blob> {
        self.rooms.in_memory(name).into_iter().flat_map(Room::blobs)
    }

    /// The next news for the app.
    pub fn poll_event(&mut self) -> Option<Event> {
        self.rooms.poll_changed().or_else(|| self.events.pop_front())
    }

    /// Whether a room's events give the changes to its CRDTs as patches. At first they do not.
    pub fn report_patches(&mut self, name: &RoomName, is_wanted: bool) {
        if let Some(room) = self.rooms.open.get_mut(name) {
            room.content.view.changes.wants_patches = is_wanted;
        }
    }

    /// Makes every [`Observer`](crate::Observer) stale, so that those who wait on one look again.
    pub fn wake_observers(&mut self) {
        self.rooms.open.values().for_each(|room| room.content.view.observers().touch_all());
        self.rooms.openings.touch_all();
    }

    /// Where the replica stands now.
    pub fn status(&self) -> Status {
        let status = self.remote.status(&self.rooms, &self.config, self.is_stored());
        Status {
            storage_failure: self
                .storage_error()
                .map(ToString::to_string)
                .or(status.storage_failure),
            ..status
        }
    }

    /// Marks this moment in an open room. The barrier is passed once every save made here before
    /// it has ended, and every save that the hub had accepted before it is on the local disk. In a
    /// mesh, it is passed once the linked peers that have the room, at least one, hold it as it is here.
    pub fn barrier(&mut self, name: &RoomName) -> Option<Barrier> {
        Some(self.remote.barrier(name, self.rooms.open.get_mut(name)?))
    }

    /// Whether a barrier has been passed.
    pub fn has_passed(&self, barrier: &mut Barrier) -> bool {
        self.room(&barrier.room).is_some_and(|room| self.remote.has_passed(barrier, room))
    }
}

/// The disk, and the time.
impl Replica {
    /// What to write next, in one transaction. There is no other until [`committed`](Self::committed).
    pub fn poll_commit(&mut self, now: Instant) -> Option<Arc<[ReplicaCommit]>> {
        let owner = self.remote.hub().map(|hub| &hub.connection.owner);
        let commits = self.disk.poll(&mut self.rooms, owner, &self.config.limits, now);
        self.rooms.finish_releases(|name| self.disk.is_writing(name));
        commits
    }

    /// Takes the result of a commit. A failed one is offered again at [`commit_retry_at`](Self::commit_retry_at).
    pub fn committed(&mut self, result: Result<(), StorageError>, now: Instant) {
        self.rooms.wakeups.is_everywhere |= result.is_err() || !self.is_owner_stored();
        let owner = self.remote.hub_mut().map(|hub| &mut hub.connection.owner);
        for Committed { room: name, stored, answers } in self.disk.finish(result, owner, now) {
            if let Some(room) = self.rooms.in_memory_mut(&name) {
                room.stored = stored;
                room.content.committed();
                self.remote.wake(&name, room);
            }
            self.rooms.wakeups.add(&name);
            if !answers.is_empty() {
                self.events.push_back(Event::Answered { room: name, answers });
            }
        }
        self.rooms.finish_releases(|name| self.disk.is_writing(name));
        self.keep_within_budget();
        if self.rooms.unstored.is_empty() && self.rooms.open.len() <= FEW_ROOMS {
            self.note_sync();
        }
    }

    /// When to poll again for a commit that failed.
    pub fn commit_retry_at(&self) -> Option<Instant> {
        self.disk.retry_at()
    }

    /// Why the last commit failed, until one succeeds.
    pub fn storage_error(&self) -> Option<&StorageError> {
        self.disk.error()
    }

    /// Whether everything is on disk.
    pub fn is_stored(&self) -> bool {
        self.rooms.unstored.is_empty() && self.disk.is_idle() && self.is_owner_stored()
    }

    /// Whether to read more from the link. While this is `false`, the hub is ahead of the disk.
    pub fn wants_input(&self) -> bool {
        self.disk.backlog_bytes <= self.config.limits.backlog_bytes
    }

    /// When to call [`handle_timeout`](Self::handle_timeout). There is always one while a link is open.
    pub fn next_deadline(&self) -> Option<Instant> {
        self.remote.deadline()
    }

    /// Pings, asks again for what is overdue, or gives up a silent link. After an error, close it.
    pub fn handle_timeout(&mut self, now: Instant) -> Result<(), LinkError> {
        self.remote.handle_timeout(&mut self.rooms, now)
    }
}
