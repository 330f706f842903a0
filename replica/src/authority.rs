//! The hub's side: ordering saves into each room's log, and serving that log.

mod decide;
mod feed;
mod judge;
mod keyed;
mod link;
mod links;
mod log;
mod marks;
mod objection;
mod plain;
mod room;
mod rules;
mod slot;
mod snapshot;
mod terms;

use std::collections::{BTreeMap, BTreeSet};
use std::mem;
use std::time::{Instant, SystemTime};

use bytes::Bytes;
use syncline_wire::RoomName;
use syncline_wire::native::{Envelope, Obstacle, RoomFrame};

use self::decide::Batch;
use self::feed::Feed;
use self::link::{Link, Served};
pub use self::link::{Principal, Transmit};
pub use self::links::LinkId;
use self::links::Links;
pub use self::plain::PlainTerms;
pub use self::rules::{Denial, Mutation, Review, Rules, Transitions};
use self::slot::Slot;
use crate::store::{HubRoom, HubTask, StorageError};
use crate::{Limits, LinkError, Timing};

/// A hub, without sockets, clock or disk.
///
/// Give it links and their frames. Run the tasks from [`poll_storage`](Self::poll_storage), and
/// send what [`poll_transmit`](Self::poll_transmit) returns whenever a link can take more. Saves
/// wait in their room while it is being written, so each commit takes all that arrived during the
/// last, and nothing leaves before its commit.
#[derive(Debug)]
pub struct Authority {
    limits: Limits,
    timing: Timing,
    rules: Rules,
    /// Why writes are held, if they are.
    hold: Option<String>,
    links: Links,
    rooms: BTreeMap<RoomName, Slot>,
    /// The rooms that have requests waiting and no task running.
    due: BTreeSet<RoomName>,
    next_sweep: Instant,
}

impl Authority {
    /// A hub with no links, and no rooms in memory.
    pub fn new(limits: Limits, timing: Timing, now: Instant) -> Self {
        Self {
            limits,
            timing: timing.clamped(),
            rules: Rules::new(),
            hold: None,
            links: Links::default(),
            rooms: BTreeMap::new(),
            due: BTreeSet::new(),
            next_sweep: now,
        }
    }

    /// Applies an app's rules to every save.
    #[must_use]
    pub fn with_rules(self, rules: Rules) -> Self {
        Self { rules, ..self }
    }

    /// Holds all writes for a reason that replicas are told, or lifts the hold. Meanwhile no new
    /// save is decided, queues wait without traffic, and reading goes on.
    pub fn set_hold(&mut self, reason: Option<String>) {
        if mem::replace(&mut self.hold, reason).is_some() && self.hold.is_none() {
            self.links.send_heartbeats();
        }
    }

    /// Adds a link. Its first frame must be a handshake.
    pub fn connected(&mut self, principal: Principal, now: Instant) -> LinkId {
        self.links.add(Link::new(principal, now))
    }

    /// Adds a plain lazily-ipc link, which mirrors one room and cannot write.
    pub fn connected_plain(
        &mut self,
        principal: Principal,
        terms: PlainTerms,
        now: Instant,
    ) -> LinkId {
        let name = terms.room.clone();
        let id = self.links.add(Link::plain(principal, terms, &self.limits, now));
        self.rooms.entry(name.clone()).or_default().start(id);
        self.note_if_due(&name);
        id
    }

    /// Forgets a link. Saves that it has already delivered are still decided.
    pub fn disconnected(&mut self, id: LinkId) {
        let Some(link) = self.links.remove(id) else { return };
        for room in link.rooms() {
            if let Some(slot) = self.rooms.get_mut(room) {
                slot.unsubscribe(id);
            }
        }
    }

    /// Whether to read more from a link. While this is `false`, the peer is ahead of the disk or
    /// is not reading its answers.
    pub fn wants_input(&self, id: LinkId) -> bool {
        self.links.get(id).is_some_and(|link| link.wants_input(&self.limits))
    }

    /// Whether a link is only sending its last frames. If the peer does not take them soon, drop it.
    pub fn is_closing(&self, id: LinkId) -> bool {
        self.links.get(id).is_none_or(Link::is_closing)
    }

    /// More of a long frame has arrived. Without this, a slow link would look like a silent one.
    pub fn receiving(&mut self, id: LinkId, now: Instant) {
        if let Some(link) = self.links.wake(id) {
            link.hear_part(now);
        }
    }

    /// Takes a frame. A bad one closes its link, with the reason, and affects nothing else.
    pub fn receive(&mut self, id: LinkId, frame: Bytes, now: Instant) {
        if let Err(error) = self.try_receive(id, frame, now) {
            self.links.close(id, error);
        }
    }

    fn try_receive(&mut self, id: LinkId, frame: Bytes, now: Instant) -> Result<(), LinkError> {
        let Some(link) = self.links.wake(id) else { return Ok(()) };
        let frame_bytes = frame.len();
        let (name, frame) = match link.read(frame, &self.limits, now)? {
            None => return Ok(()),
            Some(Envelope::Room { room, frame }) => (room, frame),
            Some(_) => return Err(LinkError::WrongDirection),
        };
        if !link.has_space_for(&name, &self.limits) {
            let detail = format!("a link may follow {} rooms", self.limits.rooms_per_link);
            link.refuse(&name, Obstacle::TooManyRooms, detail);
            return Ok(());
        }
        let slot = self.rooms.entry(name.clone()).or_default();
        match frame {
            RoomFrame::Subscribe(request) => {
                link.set_feed(&name, Feed::new(request));
                slot.start(id);
            }
            RoomFrame::Submit(request) => slot.submit(id, link, request, frame_bytes, now),
            RoomFrame::ReadLog { after } => {
                if let Some(feed) = link.feed(&name) {
                    feed.log_wanted = Some(after);
                    link.offer_turn(&name);
                }
            }
            _ => return Err(LinkError::WrongDirection),
        }
        if slot.is_due() {
            self.due.insert(name);
        }
        Ok(())
    }

    /// The next thing to send on a link. Call it only when the link can take more: a slow reader
    /// then costs no more than its place in each room's log.
    pub fn poll_transmit(&mut self, id: LinkId) -> Option<Transmit> {
        let link = self.links.get_mut(id)?;
        let mut fallen_behind = Vec::new();
        let was_held_back = !link.wants_input(&self.limits);
        let hub =
            Served { rooms: &self.rooms, limits: &self.limits, is_holding: self.hold.is_some() };
        let transmit = link.poll_transmit(&hub, &mut fallen_behind);
        if was_held_back && link.wants_input(&self.limits) {
            self.links.wake(id);
        }
        for name in fallen_behind {
            if let Some(slot) = self.rooms.get_mut(&name) {
                slot.start(id);
                self.note_if_due(&name);
            }
        }
        transmit
    }

    /// The links that may have more to send, or may want input again, since the last call.
    pub fn take_woken(&mut self) -> impl Iterator<Item = LinkId> + use<> {
        self.links.take_woken()
    }

    /// Whether [`poll_storage`](Self::poll_storage) has anything to do.
    pub fn has_storage_work(&self) -> bool {
        !self.due.is_empty()
    }

    /// Decides the waiting saves, and returns the reads and writes that this takes. `wall` is
    /// recorded in the log and shown to hooks; whether a replica's save is valid never depends on it.
    pub fn poll_storage(&mut self, now: Instant, wall: SystemTime) -> Vec<HubTask> {
        let (limits, rules, hold) = (&self.limits, &self.rules, self.hold.as_deref());
        let advance = |room: RoomName| {
            let batch = Batch {
                room: &room,
                limits,
                rules,
                key_retention: self.timing.key_retention,
                hold,
                now,
                wall,
            };
            self.rooms.get_mut(&room)?.advance(&mut self.links, &batch)
        };
        mem::take(&mut self.due).into_iter().filter_map(advance).collect()
    }

    /// Takes the result of a [`HubTask::Load`].
    pub fn loaded(&mut self, name: &RoomName, result: Result<HubRoom, StorageError>) {
        if let Some(slot) = self.rooms.get_mut(name) {
            slot.loaded(name, result, &mut self.links);
            self.note_if_due(name);
        }
    }

    /// Takes the result of a [`HubTask::Commit`]. After a failure it is unknown what the store
    /// holds, so the room is read afresh and none of its saves is answered.
    pub fn committed(&mut self, name: &RoomName, result: Result<(), StorageError>) {
        if let Some(slot) = self.rooms.get_mut(name) {
            slot.committed(name, result, &mut self.links, &self.limits);
            self.note_if_due(name);
        }
    }

    /// When to call [`handle_timeout`](Self::handle_timeout).
    pub fn next_deadline(&self) -> Instant {
        self.next_sweep
    }

    /// Closes silent links, and drops idle rooms from memory.
    pub fn handle_timeout(&mut self, now: Instant) {
        self.links.handle_timeout(now, &self.timing);
        self.rooms
            .retain(|_, slot| slot.idle_time(now).is_none_or(|idle| idle < self.timing.idle_room));
        self.next_sweep = now + self.timing.silence.min(self.timing.idle_room) / 8;
    }

    /// Stops reading from every link. Each is closed once its waiting saves have been answered.
    pub fn drain(&mut self) {
        self.links.drain();
    }

    fn note_if_due(&mut self, name: &RoomName) {
        if self.rooms.get(name).is_some_and(Slot::is_due) {
            self.due.insert(name.clone());
        }
    }
}
