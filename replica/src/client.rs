//! The replica's side: showing edits at once, storing them, and seeing each to its outcome.

mod content;
mod disk;
mod edit;
mod editors;
mod follower;
mod outcome;
mod queue;
mod room;
mod status;
mod transaction;
mod uplink;
mod view;

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;
use std::time::{Instant, SystemTime};

use bytes::Bytes;
use syncline_wire::native::{Envelope, WriterId};
use syncline_wire::{Codec, Epoch, PeerId, RoomName};

use self::disk::{Committed, Disk};
pub use self::edit::{Edit, Expect, SequenceEdit, TreeEdit};
pub use self::editors::{SequenceEditor, TextEditor};
pub use self::outcome::{Draft, Event, Outcome, Ticket};
pub use self::room::{Room, RoomError};
pub use self::status::{Barrier, State, Status};
pub use self::transaction::{EditError, Transaction};
use self::uplink::Uplink;
use crate::limits::micros_since_1970;
use crate::store::{HeldRoom, ReplicaCommit, ReplicaRoom, StorageError};
use crate::{Limits, LinkError, Timing, link};

/// How a [`Replica`] behaves.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ReplicaConfig {
    /// Whether anyone will connect it to a hub. Default: `true`.
    pub has_hub: bool,
    /// The codec to ask the hub for. Default: protobuf.
    pub codec: Codec,
    /// Its bounds.
    pub limits: Limits,
    /// Its deadlines.
    pub timing: Timing,
}

impl Default for ReplicaConfig {
    fn default() -> Self {
        Self {
            has_hub: true,
            codec: Codec::Protobuf,
            limits: Limits::default(),
            timing: Timing::default(),
        }
    }
}

/// One opening of a replica, without sockets, clock or disk.
///
/// After giving it anything, an edit, a frame, a commit's result or the time, poll it for
/// [commits](Self::poll_commit), [frames](Self::poll_transmit), [events](Self::poll_event) and its
/// [deadline](Self::next_deadline), in any order.
#[derive(Debug)]
pub struct Replica {
    config: ReplicaConfig,
    writer: WriterId,
    wall_micros: u64,
    rooms: BTreeMap<RoomName, Room>,
    closed_rooms: BTreeMap<RoomName, HeldRoom>,
    uplink: Uplink,
    disk: Disk,
    /// The rooms that may have a frame to send, and the last that sent one.
    senders: BTreeSet<RoomName>,
    last_sender: Option<RoomName>,
    /// No room's deadline is earlier than this.
    room_deadline: Option<Instant>,
    changed: BTreeSet<RoomName>,
    answered: VecDeque<Event>,
}

impl Replica {
    /// A replica whose store holds `held`, with no room open yet.
    ///
    /// `random` must be fresh random bits each time. They become the writer id, and a new one for
    /// each opening is what makes a copied or restored replica safe to use.
    pub fn new(mut config: ReplicaConfig, random: u64, held: Vec<HeldRoom>) -> Self {
        config.timing = config.timing.clamped();
        let writer = WriterId::from_random(random);
        let handshake = link::handshake(PeerId::new(writer.get()), config.codec, &config.limits);
        Self {
            writer,
            wall_micros: 0,
            rooms: BTreeMap::new(),
            closed_rooms: held.into_iter().map(|room| (room.name.clone(), room)).collect(),
            uplink: Uplink::new(handshake, config.timing.clone(), random),
            disk: Disk::new(&config.timing, !random),
            senders: BTreeSet::new(),
            last_sender: None,
            room_deadline: None,
            changed: BTreeSet::new(),
            answered: VecDeque::new(),
            config,
        }
    }

    /// Opens a room from what the store has of it, unless it is open already. From now on it syncs.
    pub fn open_room(&mut self, name: &RoomName, stored: ReplicaRoom) -> Result<(), StorageError> {
        if !self.rooms.contains_key(name) {
            let seed = self.writer.get().wrapping_add(self.rooms.len() as u64);
            self.rooms
                .insert(name.clone(), Room::open(stored, self.writer, &self.config.timing, seed)?);
            self.closed_rooms.remove(name);
            self.senders.insert(name.clone());
        }
        Ok(())
    }

    /// An open room.
    pub fn room(&self, name: &RoomName) -> Option<&Room> {
        self.rooms.get(name)
    }

    /// The rooms that are open or stored, in no particular order.
    pub fn room_names(&self) -> impl Iterator<Item = &RoomName> {
        self.rooms.keys().chain(self.closed_rooms.keys())
    }

    /// Sets the time that stamps writes to registers. It only chooses among concurrent ones.
    pub fn set_wall_clock(&mut self, now: SystemTime) {
        self.wall_micros = micros_since_1970(now);
    }

    /// Makes one save. It is visible on return. If `edit` fails, nothing has happened.
    pub fn edit<E: From<EditError>>(
        &mut self,
        name: &RoomName,
        edit: impl FnOnce(&mut Transaction<'_>) -> Result<(), E>,
    ) -> Result<Ticket, E> {
        let room = self.rooms.get_mut(name).ok_or_else(|| EditError::NotOpen(name.clone()))?;
        let ticket = room.content.edit(&self.config.limits, self.wall_micros, edit)?;
        self.touch(name);
        Ok(ticket)
    }

    /// Makes a draft's edits again as a new save, which replaces the draft in one commit.
    pub fn retry_draft(&mut self, name: &RoomName, id: Ticket) -> Result<Ticket, EditError> {
        let draft =
            self.open(name)?.content.drafts.get(&id).ok_or(EditError::NoSuchDraft(id))?.clone();
        let ticket =
            self.edit(name, |tx| draft.edits().iter().try_for_each(|edit| tx.apply(edit.clone())))?;
        self.discard_draft(name, id)?;
        Ok(ticket)
    }

    /// Removes a draft, and returns it.
    pub fn discard_draft(&mut self, name: &RoomName, id: Ticket) -> Result<Draft, EditError> {
        let draft = self.open(name)?.content.discard(id)?;
        self.disk.touch(name);
        Ok(draft)
    }

    fn open(&mut self, name: &RoomName) -> Result<&mut Room, EditError> {
        self.rooms.get_mut(name).ok_or_else(|| EditError::NotOpen(name.clone()))
    }

    fn touch(&mut self, name: &RoomName) {
        self.disk.touch(name);
        self.changed.insert(name.clone());
    }

    /// The next news for the app.
    pub fn poll_event(&mut self) -> Option<Event> {
        while let Some(room) = self.changed.pop_first() {
            let keys = self.rooms.get_mut(&room).map(|room| room.content.view.take_changed());
            if let Some(keys) = keys.filter(|keys| !keys.is_empty()) {
                return Some(Event::Changed { room, keys });
            }
        }
        self.answered.pop_front()
    }

    /// What to write next, in one transaction. There is no other until [`committed`](Self::committed).
    pub fn poll_commit(&mut self, now: Instant) -> Option<Arc<[ReplicaCommit]>> {
        self.disk.poll(&mut self.rooms, now)
    }

    /// Takes the result of a commit. A failed one is offered again at [`commit_retry_at`](Self::commit_retry_at).
    pub fn committed(&mut self, result: Result<(), StorageError>, now: Instant) {
        for Committed { room: name, stored, outcomes } in self.disk.finish(result, now) {
            if let Some(room) = self.rooms.get_mut(&name) {
                room.stored = stored;
            }
            self.senders.insert(name.clone());
            if !outcomes.is_empty() {
                self.answered.push_back(Event::Answered { room: name, outcomes });
            }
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
        self.disk.is_settled()
    }

    /// When to dial the hub, after a link or an attempt has failed.
    pub fn redial_at(&self) -> Option<Instant> {
        self.uplink.redial_at()
    }

    /// A link to the hub is open.
    pub fn connected(&mut self, now: Instant) {
        self.uplink.opened(now);
        self.senders.extend(self.rooms.keys().cloned());
    }

    /// The link, or the attempt to open one, has failed. Call this after any [`LinkError`] too.
    pub fn disconnected(&mut self, cause: String, now: Instant) {
        self.uplink.closed(cause, now);
        self.rooms.values_mut().for_each(|room| room.follower.start_over());
        self.room_deadline = None;
    }

    /// Whether to read more from the link. While this is `false`, the hub is ahead of the disk.
    pub fn wants_input(&self) -> bool {
        self.disk.backlog_bytes <= self.config.limits.backlog_bytes
    }

    /// More of a long frame has arrived. Without this, a slow link would look like a silent one.
    pub fn receiving(&mut self, now: Instant) {
        self.uplink.hear(now);
        self.rooms.values_mut().for_each(|room| room.extend_deadlines(now));
    }

    /// Takes a frame from the hub. After an error, close the link.
    pub fn receive(&mut self, frame: Bytes, now: Instant) -> Result<(), LinkError> {
        let bytes = frame.len();
        match self.uplink.read(frame, now)? {
            None => {}
            Some(Envelope::Receiving) => self.receiving(now),
            Some(Envelope::Heartbeat { nonce, rooms }) => self.take_heartbeat(nonce, rooms, now),
            Some(Envelope::Room { room: name, frame }) => {
                let Some(room) = self.rooms.get_mut(&name) else { return Ok(()) };
                let (progress, was_following) = (room.progress(), room.follower.is_following());
                room.receive(frame, now)?;
                if room.progress() > progress {
                    self.uplink.proved_useful();
                }
                if !was_following && room.follower.is_following() && room.probed < room.probe_wanted
                {
                    self.uplink.ping_now();
                }
                self.room_deadline = earliest(self.room_deadline, room.arm(now));
                self.disk.backlog_bytes += bytes;
                self.touch(&name);
                self.senders.insert(name);
            }
            Some(_) => return Err(LinkError::WrongDirection),
        }
        Ok(())
    }

    fn take_heartbeat(&mut self, nonce: u64, epochs: Vec<(RoomName, Epoch)>, now: Instant) {
        self.uplink.proved_useful();
        let mut epochs: BTreeMap<RoomName, Epoch> = epochs.into_iter().collect();
        for (name, room) in self.rooms.iter_mut().filter(|(_, room)| room.follower.is_following()) {
            match epochs.remove(name) {
                Some(epoch) => {
                    room.follower.hear(epoch);
                    room.probed = room.probed.max(nonce);
                }
                // The hub has ended the subscription, and the frame that said so was lost.
                None => {
                    room.follower.start_over();
                    self.senders.insert(name.clone());
                }
            }
            self.room_deadline = earliest(self.room_deadline, room.arm(now));
        }
    }

    /// The next frame for the hub. After an error, close the link.
    pub fn poll_transmit(&mut self, now: Instant) -> Result<Option<Bytes>, LinkError> {
        if let Some(frame) = self.uplink.poll_transmit(now)? {
            return Ok(Some(frame));
        }
        let Some(session) = self.uplink.session() else { return Ok(None) };
        while let Some(name) = next_in_turn(&self.senders, self.last_sender.as_ref()) {
            if let Some(room) = self.rooms.get_mut(&name)
                && let Some(frame) = room.poll_frame(&self.config.limits)
            {
                self.room_deadline = earliest(self.room_deadline, room.arm(now));
                self.last_sender = Some(name.clone());
                return Ok(Some(session.encode(&Envelope::Room { room: name, frame })?));
            }
            self.senders.remove(&name);
        }
        Ok(None)
    }

    /// When to call [`handle_timeout`](Self::handle_timeout). There is always one while a link is open.
    pub fn next_deadline(&self) -> Option<Instant> {
        earliest(self.uplink.deadline(), self.room_deadline)
    }

    /// Pings, asks again for what is overdue, or gives up a silent link. After an error, close it.
    pub fn handle_timeout(&mut self, now: Instant) -> Result<(), LinkError> {
        if self.room_deadline.take_if(|deadline| *deadline <= now).is_some() {
            for (name, room) in &mut self.rooms {
                room.follower.handle_timeout(now);
                self.room_deadline = earliest(self.room_deadline, room.follower.deadline());
                self.senders.insert(name.clone());
            }
        }
        self.uplink.handle_timeout(now)
    }
}

fn earliest(one: Option<Instant>, other: Option<Instant>) -> Option<Instant> {
    one.into_iter().chain(other).min()
}

/// The room after `last`, going round, so that one long queue holds up no other.
fn next_in_turn(rooms: &BTreeSet<RoomName>, last: Option<&RoomName>) -> Option<RoomName> {
    use std::ops::Bound::{Excluded, Unbounded};
    let later =
        last.and_then(|last| rooms.range::<RoomName, _>((Excluded(last), Unbounded)).next());
    later.or(rooms.first()).cloned()
}
