//! The replica's side: showing edits at once, storing them, and seeing each to its outcome.

mod app;
mod asks;
mod authoring;
mod changes;
mod content;
mod credentials;
mod disk;
mod draft;
mod follower;
mod fork;
mod kept;
mod log_reads;
mod mesh;
mod outcome;
mod presence;
mod queue;
mod reading;
mod release;
mod room;
mod staging;
mod status;
mod tickets;
mod uplink;
mod uploads;
mod view;
mod writers;

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;
use std::time::{Instant, SystemTime};

use bytes::Bytes;
use syncline_wire::native::{Envelope, Reason, ReasonCode, Reply, RoomFrame, Token, WriterId};
use syncline_wire::{Codec, Epoch, PeerId, RoomName, feature};

pub use self::asks::AskId;
use self::asks::Asks;
pub use self::authoring::Terms;
use self::credentials::Credentials;
pub use self::credentials::{TokenNeed, Unauthorized};
use self::disk::{Committed, Disk};
pub use self::draft::Draft;
pub use self::fork::Archive;
use self::mesh::Peers;
pub use self::mesh::{LinkEnd, MeshConfig, PeerLink};
pub use self::outcome::{Answer, Changed, Event, Outcome, Ticket};
pub use self::room::{Room, RoomError};
pub use self::status::{Barrier, State, Status};
use self::uplink::Uplink;
pub use self::uploads::Upload;
use self::writers::Writers;
use crate::limits::micros_since_1970;
use crate::store::{HeldRoom, ReplicaCommit, ReplicaRoom, RoomHead, StorageError};
use crate::{Limits, LinkError, Timing, link};

/// How a [`Replica`] behaves.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ReplicaConfig {
    /// Whether anyone will connect it to a hub. Default: `true`.
    pub has_hub: bool,
    /// Makes it a peer of a mesh, which has no hub. Default: none.
    pub mesh: Option<MeshConfig>,
    /// The codec to ask the hub for. Default: protobuf.
    pub codec: Codec,
    /// The token to present to a hub that asks for one. Default: none.
    pub token: Option<Token>,
    /// Whether anyone will answer [`Replica::poll_token_need`]. Default: `false`.
    pub can_renew: bool,
    /// The first writer id in every room, in place of random ones, so that a test reads the same each time.
    pub writer: Option<WriterId>,
    /// Its bounds.
    pub limits: Limits,
    /// Its deadlines.
    pub timing: Timing,
}

impl Default for ReplicaConfig {
    fn default() -> Self {
        Self {
            has_hub: true,
            mesh: None,
            codec: Codec::Protobuf,
            token: None,
            can_renew: false,
            writer: None,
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
    writers: Writers,
    wall_micros: u64,
    rooms: BTreeMap<RoomName, Room>,
    /// The released rooms that are not stored yet, and those that the hub has not been told of.
    leaving: BTreeMap<RoomName, Room>,
    unsubscribing: BTreeSet<RoomName>,
    /// The highest number of any released room's subscription.
    requests_used: u64,
    closed_rooms: BTreeMap<RoomName, RoomHead>,
    /// The rooms that may have a blob to send.
    uploaders: BTreeSet<RoomName>,
    /// How many changes to its list of rooms the hub has told of on this link.
    directory: u64,
    uplink: Uplink,
    peers: Peers,
    asks: Asks,
    disk: Disk,
    /// The rooms that may have a frame to send, and the last that sent one.
    senders: BTreeSet<RoomName>,
    last_sender: Option<RoomName>,
    /// No room's deadline is earlier than this.
    room_deadline: Option<Instant>,
    changed: BTreeSet<RoomName>,
    events: VecDeque<Event>,
}

impl Replica {
    /// A replica whose store holds `held`, with no room open yet.
    ///
    /// `random` must be fresh random bits each time. The writer ids come from them, and new ones for
    /// each opening are what makes a copied or restored replica safe to use.
    pub fn new(mut config: ReplicaConfig, random: u64, held: Vec<HeldRoom>) -> Self {
        config.timing = config.timing.clamped();
        config.limits = config.limits.clone().within(config.limits.frame_bytes);
        let mut writers = Writers::new(random);
        let peer = PeerId::new(writers.draw().get());
        let handshake =
            link::handshake(peer, config.codec, &config.limits).with_feature(feature::TOKENS);
        let credentials =
            Credentials::new(config.token.take(), config.can_renew, config.timing.renewal);
        Self {
            peers: Peers::new(writers.split()),
            writers,
            asks: Asks::default(),
            wall_micros: 0,
            rooms: BTreeMap::new(),
            leaving: BTreeMap::new(),
            unsubscribing: BTreeSet::new(),
            requests_used: 0,
            uploaders: BTreeSet::new(),
            directory: 0,
            closed_rooms: held.into_iter().map(|room| (room.name, room.head)).collect(),
            uplink: Uplink::new(handshake, credentials, config.timing.clone(), random),
            disk: Disk::new(&config.timing, !random),
            senders: BTreeSet::new(),
            last_sender: None,
            room_deadline: None,
            changed: BTreeSet::new(),
            events: VecDeque::new(),
            config,
        }
    }

    /// Opens a room from what the store has of it, unless it is open already. From now on it syncs.
    pub fn open_room(&mut self, name: &RoomName, stored: ReplicaRoom) -> Result<(), StorageError> {
        if !self.rooms.contains_key(name) {
            if self.is_releasing(name) {
                return Err(StorageError::InUse(format!(
                    "room {name:?}, which is being released,"
                )));
            }
            let mut room = Room::open(stored, self.writers.split(), &self.config)?;
            room.follower.number_after(self.requests_used);
            self.rooms.insert(name.clone(), room);
            self.closed_rooms.remove(name);
            self.senders.insert(name.clone());
            self.peers.room_opened();
        }
        Ok(())
    }

    /// An open room.
    pub fn room(&self, name: &RoomName) -> Option<&Room> {
        self.rooms.get(name)
    }

    /// The rooms that are open or stored, in no particular order. One that the hub has taken away counts
    /// only while it has saves, drafts or archives.
    pub fn room_names(&self) -> impl Iterator<Item = &RoomName> {
        let is_held = |head: &RoomHead| {
            head.cursor != follower::REMOVED || head.pending + head.drafts + head.archives > 0
        };
        let open = self.rooms.iter().filter(|(_, room)| {
            !room.follower.is_barred()
                || room.pending() + room.drafts().len() + room.archives().len() > 0
        });
        let closed = self.closed_rooms.iter().filter(move |(_, head)| is_held(head));
        open.chain(&self.leaving).map(|(name, _)| name).chain(closed.map(|(name, _)| name))
    }

    /// Sets the time of day. Call it before each edit and each [`poll_transmit`](Self::poll_transmit).
    /// It chooses among concurrent writes to a register, and measures saves' deadlines.
    pub fn set_wall_clock(&mut self, now: SystemTime) {
        self.wall_micros = micros_since_1970(now);
    }

    fn touch(&mut self, name: &RoomName) {
        self.disk.touch(name);
        self.changed.insert(name.clone());
    }

    /// The next news for the app.
    pub fn poll_event(&mut self) -> Option<Event> {
        while let Some(room) = self.changed.pop_first() {
            let cells = self.rooms.get_mut(&room).map(|room| room.content.view.changes.take());
            if let Some(cells) = cells.filter(|cells| !cells.is_empty()) {
                return Some(Event::Changed { room, cells });
            }
        }
        self.events.pop_front()
    }

    /// What to write next, in one transaction. There is no other until [`committed`](Self::committed).
    pub fn poll_commit(&mut self, now: Instant) -> Option<Arc<[ReplicaCommit]>> {
        let commits =
            self.disk.poll([&mut self.rooms, &mut self.leaving], &self.config.limits, now);
        self.finish_releases();
        commits
    }

    /// Takes the result of a commit. A failed one is offered again at [`commit_retry_at`](Self::commit_retry_at).
    pub fn committed(&mut self, result: Result<(), StorageError>, now: Instant) {
        for Committed { room: name, stored, answers } in self.disk.finish(result, now) {
            if let Some(room) = self.rooms.get_mut(&name).or(self.leaving.get_mut(&name)) {
                room.stored = stored;
            }
            self.note_uploads(&name);
            self.senders.insert(name.clone());
            if !answers.is_empty() {
                self.events.push_back(Event::Answered { room: name, answers });
            }
        }
        self.finish_releases();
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

    /// When to dial the hub, after a link or an attempt has failed, unless it [is paused](Self::is_paused).
    pub fn redial_at(&self) -> Option<Instant> {
        self.uplink.redial_at()
    }

    /// A link to the hub is open.
    pub fn connected(&mut self, now: Instant) {
        self.uplink.opened(now);
        self.directory = 0;
        self.events.push_back(Event::Rooms { added: None });
        self.senders.extend(self.rooms.keys().cloned());
    }

    /// The link, or the attempt to open one, has failed. Call this after any [`LinkError`] too.
    pub fn disconnected(&mut self, cause: String, now: Instant) {
        self.uplink.closed(cause, now);
        for room in self.rooms.values_mut() {
            room.follower.disconnected();
            room.company.start_over();
        }
        self.unsubscribing.clear();
        self.asks.disconnected();
        self.room_deadline = None;
    }

    /// Whether to read more from the link. While this is `false`, the hub is ahead of the disk.
    pub fn wants_input(&self) -> bool {
        self.disk.backlog_bytes <= self.config.limits.backlog_bytes
    }

    /// More of a long frame has arrived. Without this, a slow link would look like a silent one.
    pub fn receiving(&mut self, now: Instant) {
        self.uplink.hear(now);
        self.asks.extend_deadlines(&self.config.timing, now);
        self.rooms.values_mut().for_each(|room| room.extend_deadlines(now));
    }

    /// Takes a frame from the hub. After an error, close the link.
    pub fn receive(&mut self, frame: Bytes, now: Instant) -> Result<(), LinkError> {
        let bytes = frame.len();
        match self.uplink.read(frame, now)? {
            None => {}
            Some(Envelope::Receiving) => self.receiving(now),
            Some(Envelope::RoomAdded { serial, room }) => {
                let is_next =
                    std::mem::replace(&mut self.directory, serial).checked_add(1) == Some(serial);
                self.events.push_back(Event::Rooms { added: is_next.then_some(room) });
            }
            Some(Envelope::Heartbeat { nonce, rooms, holding, directory }) => {
                if std::mem::replace(&mut self.directory, directory) != directory {
                    self.events.push_back(Event::Rooms { added: None });
                }
                self.take_heartbeat(nonce, rooms, holding, now)
            }
            Some(Envelope::Reply { nonce, reply }) => {
                if let Some(room) = self.asks.room(nonce).and_then(|name| self.rooms.get_mut(name))
                {
                    room.progress += u64::from(!matches!(*reply, Reply::Later { .. }));
                }
                let answered = self.asks.take(nonce, *reply, &self.config.timing, now);
                self.events.extend(answered.map(|(id, reply)| Event::Replied { id, reply }));
            }
            Some(Envelope::Room { room: name, frame }) => {
                let Some(room) = self.rooms.get_mut(&name) else { return Ok(()) };
                let (progress, was_answered) = (room.progress(), room.follower.is_answered());
                let page = room.receive(frame, &self.config, now)?;
                self.events.extend(page.map(|page| Event::Log { room: name.clone(), page }));
                if room.progress() > progress {
                    self.uplink.proved_useful();
                }
                if !was_answered && room.follower.is_answered() && room.probed < room.probe_wanted {
                    self.uplink.ping_now();
                }
                self.room_deadline = earliest(self.room_deadline, room.arm(now));
                self.disk.backlog_bytes += bytes;
                self.touch(&name);
                self.note_uploads(&name);
                self.senders.insert(name);
            }
            Some(_) => return Err(LinkError::WrongDirection),
        }
        Ok(())
    }

    fn take_heartbeat(
        &mut self,
        nonce: u64,
        epochs: Vec<(RoomName, Epoch)>,
        is_holding: bool,
        now: Instant,
    ) {
        self.uplink.proved_useful();
        let mut epochs: BTreeMap<RoomName, Epoch> = epochs.into_iter().collect();
        for (name, room) in self.rooms.iter_mut().filter(|(_, room)| room.follower.is_answered()) {
            match (epochs.remove(name), room.follower.is_barred()) {
                (Some(epoch), false) => {
                    room.follower.hear(epoch);
                    room.probed = room.probed.max(nonce);
                }
                (None, true) => room.probed = room.probed.max(nonce),
                // The room has become readable. Or the hub has ended the subscription, and the
                // frame that said so was lost.
                _ => room.follower.start_over(),
            }
            if !is_holding {
                room.follower.hold_lifted();
            }
            room.log_reads.ask_again();
            self.senders.insert(name.clone());
            self.room_deadline = earliest(self.room_deadline, room.arm(now));
        }
    }

    /// The next frame for the hub. After an error, close the link.
    pub fn poll_transmit(&mut self, now: Instant) -> Result<Option<Bytes>, LinkError> {
        if let Some(frame) = self.uplink.poll_transmit(now)? {
            return Ok(Some(frame));
        }
        let Some(session) = self.uplink.session() else { return Ok(None) };
        if let Some(room) = self.unsubscribing.pop_first() {
            return Ok(Some(
                session.encode(&Envelope::Room { room, frame: RoomFrame::Unsubscribe })?,
            ));
        }
        // A queued save may be from a time with other limits. Only the link's can stop it.
        let limits = Limits { save_bytes: usize::MAX, ..self.config.limits.clone() };
        let limits = limits.within(session.max_frame_bytes());
        while let Some(name) = next_in_turn(&self.senders, self.last_sender.as_ref()) {
            if let Some(room) = self.rooms.get_mut(&name)
                && let Some(frame) = room.poll_frame(&limits, self.wall_micros)
            {
                self.room_deadline = earliest(self.room_deadline, room.arm(now));
                self.last_sender = Some(name.clone());
                return Ok(Some(session.encode(&Envelope::Room { room: name, frame })?));
            }
            self.senders.remove(&name);
        }
        // Last, so that no chunk of a blob goes ahead of a save.
        while let Some((id, question)) = self.asks.poll_frame(&self.config.timing, now) {
            let error = match session.encode(&question) {
                Ok(frame) => return Ok(Some(frame)),
                Err(error) => error,
            };
            self.asks.remove(id);
            let reply = Reply::Refused(Reason::new(ReasonCode::TooLarge, error.to_string()));
            self.events.push_back(Event::Replied { id, reply });
        }
        Ok(None)
    }

    /// When to call [`handle_timeout`](Self::handle_timeout). There is always one while a link is open.
    pub fn next_deadline(&self) -> Option<Instant> {
        let deadlines = [
            self.uplink.deadline(),
            self.room_deadline,
            self.asks.deadline(),
            self.peers.deadline(),
        ];
        deadlines.into_iter().flatten().min()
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
        self.asks.handle_timeout(now);
        self.peers.handle_timeout(now);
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
