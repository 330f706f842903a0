//! A replica's dealings with its hub: frames in, frames out, and their deadlines.

mod asks;
mod connection;
mod credentials;
pub(crate) mod owner;
mod schedule;

use std::collections::{BTreeMap, VecDeque};
use std::mem;

use bytes::Bytes;
use syncline_wire::native::{Envelope, KindSet, Question, Reason, ReasonCode, Reply, RoomFrame};
use syncline_wire::{Epoch, PeerId, RoomName, feature};
use web_time::Instant;

use self::asks::Asks;
use self::connection::Connection;
use self::credentials::Credentials;
pub use self::credentials::{TokenNeed, Unauthorized};
use self::owner::Owner;
use self::schedule::Schedule;
use super::config::ReplicaConfig;
use super::event::Event;
use super::room::follower::REMOVED;
use super::room::queue::Capacity;
use super::room::{Room, Upload};
use super::rooms::{Local, Rooms};
use crate::{Limits, LinkError, link};

#[derive(Debug)]
pub(crate) struct HubLink {
    pub(crate) connection: Connection,
    pub(crate) asks: Asks,
    pub(crate) schedule: Schedule,
    /// How many changes to its list of rooms the hub has told of on this link.
    directory: u64,
    /// The frames for rooms that the app is holding, with the bytes of each room's.
    postponed: BTreeMap<RoomName, (VecDeque<(RoomFrame, usize)>, usize)>,
}

impl HubLink {
    pub(crate) fn new(config: &mut ReplicaConfig, peer: PeerId, owner: Owner, seed: u64) -> Self {
        let handshake = link::hub_handshake(peer, config.codec, &config.limits, config.kinds)
            .with_feature(feature::TOKENS);
        let credentials =
            Credentials::new(config.token.take(), config.can_renew, config.timing.renewal);
        let (asks, schedule, directory, postponed) = Default::default();
        let connection =
            Connection::new(handshake, credentials, owner, config.timing.clone(), seed);
        Self { connection, asks, schedule, directory, postponed }
    }

    pub(crate) fn connected(&mut self, local: Local<'_>, now: Instant) {
        self.connection.opened(now);
        self.directory = 0;
        local.events.push_back(Event::Rooms { added: None });
        local.rooms.open.iter().for_each(|(name, room)| self.schedule.wake(name, room));
    }

    pub(crate) fn disconnected(&mut self, rooms: &mut Rooms, cause: String, now: Instant) {
        self.connection.closed(cause, now);
        for room in rooms.open.values_mut() {
            room.follower.disconnected();
            room.presence.start_over();
        }
        self.asks.disconnected();
        self.postponed.clear();
        (self.schedule.unsubscribing, self.schedule.deadline) = Default::default();
    }

    pub(crate) fn released(&mut self, name: &RoomName) {
        self.postponed.remove(name);
        if self.connection.session().is_some() {
            self.schedule.unsubscribing.insert(name.clone());
        }
    }

    pub(crate) fn receiving(&mut self, local: Local<'_>, now: Instant) {
        self.connection.hear(now);
        self.asks.extend_deadlines(&local.config.timing, now);
        local.rooms.open.values_mut().for_each(|room| room.extend_deadlines(now));
    }

    pub(crate) fn receive(
        &mut self,
        local: Local<'_>,
        frame: Bytes,
        now: Instant,
    ) -> Result<(), LinkError> {
        let bytes = frame.len();
        let envelope = self.connection.read(frame, now);
        local.rooms.wakeups.is_everywhere |=
            !matches!(envelope, Ok(Some(Envelope::Room { .. } | Envelope::Receiving)));
        match envelope? {
            None => {}
            Some(Envelope::Room { room, frame }) => {
                let bytes = self.connection.whole_bytes(bytes);
                self.receive_for_room(local, room, (frame, bytes), now)?
            }
            Some(Envelope::Limits(limits)) => self.connection.owner.info.limits = Some(*limits),
            Some(Envelope::Receiving) => self.receiving(local, now),
            Some(Envelope::RoomAdded { serial, room }) => {
                let is_next =
                    mem::replace(&mut self.directory, serial).checked_add(1) == Some(serial);
                local.events.push_back(Event::Rooms { added: is_next.then_some(room) });
            }
            Some(Envelope::Heartbeat { nonce, rooms, holding, directory }) => {
                if mem::replace(&mut self.directory, directory) != directory {
                    local.events.push_back(Event::Rooms { added: None });
                }
                self.take_heartbeat(local.rooms, nonce, rooms, holding, now)
            }
            Some(Envelope::Reply { nonce, reply }) => {
                if let Some(room) =
                    self.asks.room(nonce).and_then(|name| local.rooms.open.get_mut(name))
                {
                    room.progress += u64::from(!matches!(*reply, Reply::Later { .. }));
                }
                match self.asks.take(nonce, *reply, &local.config.timing, now) {
                    Some((_, _, Some(upload))) => self.finish_upload(local.rooms, &upload, None),
                    Some((id, reply, None)) => local.events.push_back(Event::Replied { id, reply }),
                    None => {}
                }
            }
            Some(_) => return Err(LinkError::WrongDirection),
        }
        Ok(())
    }

    /// A room that is held takes its frames later. If they pile up, it subscribes again instead, so that
    /// it never stops the link.
    fn receive_for_room(
        &mut self,
        local: Local<'_>,
        name: RoomName,
        frame: (RoomFrame, usize),
        now: Instant,
    ) -> Result<(), LinkError> {
        let Some(room) = local.rooms.open.get_mut(&name) else { return Ok(()) };
        if !room.is_held() && !self.postponed.contains_key(&name) {
            return self.deliver(local, name, frame, now);
        }
        let (frames, bytes) = self.postponed.entry(name.clone()).or_default();
        if *bytes > local.config.limits.backlog_bytes {
            (*frames, *bytes) = Default::default();
            room.follower.pause(now);
            self.schedule.note_deadline(room.follower.deadline());
            return Ok(());
        }
        *bytes += frame.1;
        frames.push_back(frame);
        Ok(())
    }

    /// Gives a room one of those, if it is no longer held. Returns whether there may be more.
    pub(crate) fn catch_up(
        &mut self,
        local: Local<'_>,
        name: &RoomName,
        now: Instant,
    ) -> Result<bool, LinkError> {
        if self.postponed.is_empty() || local.rooms.open.get(name).is_some_and(Room::is_held) {
            return Ok(false);
        }
        let Some(frame) = self.postponed.get_mut(name).and_then(|(frames, _)| frames.pop_front())
        else {
            self.postponed.remove(name);
            return Ok(false);
        };
        self.deliver(local, name.clone(), frame, now).map(|()| true)
    }

    fn deliver(
        &mut self,
        local: Local<'_>,
        name: RoomName,
        (frame, bytes): (RoomFrame, usize),
        now: Instant,
    ) -> Result<(), LinkError> {
        let Some(room) = local.rooms.open.get_mut(&name) else { return Ok(()) };
        let (progress, was_answered, was_barred) =
            (room.progress(), room.follower.is_answered(), room.follower.is_barred());
        let deleted_at = room.deleted_at();
        let page = room.receive(frame, local.config, now)?;
        let is_removed =
            !was_barred && room.follower.is_barred() && room.follower.cursor() == REMOVED;
        if is_removed || room.deleted_at() != deleted_at {
            local.events.push_back(Event::Removed { room: name.clone() });
        }
        local.events.extend(page.map(|page| Event::Log { room: name.clone(), page }));
        if room.progress() > progress {
            self.connection.proved_useful();
        }
        if !was_answered && room.follower.is_answered() && room.probed < room.probe_wanted {
            self.connection.ping_now();
        }
        self.schedule.note_deadline(room.arm(now));
        self.schedule.wake(&name, room);
        *local.backlog_bytes += bytes;
        local.rooms.has_parts |= !room.content.scope.is_whole();
        local.rooms.touch(&name);
        local.rooms.wakeups.add(&name);
        Ok(())
    }

    fn take_heartbeat(
        &mut self,
        rooms: &mut Rooms,
        nonce: u64,
        epochs: Vec<(RoomName, Epoch)>,
        is_holding: bool,
        now: Instant,
    ) {
        self.connection.proved_useful();
        let mut epochs: BTreeMap<RoomName, Epoch> = epochs.into_iter().collect();
        for (name, room) in &mut rooms.open {
            if room.repair() {
                self.schedule.wake(name, room);
            }
            if !room.follower.is_answered() {
                epochs.remove(name).into_iter().for_each(|epoch| room.follower.hear_early(epoch));
                continue;
            }
            match (epochs.remove(name), room.follower.is_barred()) {
                // The hub lists a room at 0 that it has taken away, and would now give back.
                (Some(Epoch::ZERO), false) if room.epoch() > Epoch::ZERO => {
                    room.follower.start_over()
                }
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
            self.schedule.wake(name, room);
            self.schedule.note_deadline(room.arm(now));
        }
    }

    pub(crate) fn poll_transmit(
        &mut self,
        local: Local<'_>,
        wall_micros: u64,
        now: Instant,
    ) -> Result<Option<Bytes>, LinkError> {
        let limits = &local.config.limits;
        if let Some(frame) = self.connection.poll_transmit(limits, now)? {
            return Ok(Some(frame));
        }
        Ok(self
            .next_frame(local, wall_micros, now)?
            .map(|frame| self.connection.first_part(frame, limits)))
    }

    fn next_frame(
        &mut self,
        local: Local<'_>,
        wall_micros: u64,
        now: Instant,
    ) -> Result<Option<Bytes>, LinkError> {
        // After a crash, the rest of the queue could otherwise go as someone else's.
        let session = self.connection.session().filter(|_| self.connection.owner.is_stored());
        let Some(session) = session else { return Ok(None) };
        // A queued save may be from a time with other limits. Only the link's can stop it.
        let limits = Limits { save_bytes: usize::MAX, ..local.config.limits.clone() };
        let kinds = KindSet::agreed(|feature| session.has(feature));
        let [has_runs, has_moves, has_selections] =
            [feature::RUNS, feature::MOVES, feature::SELECTIONS].map(|name| session.has(name));
        let capacity = Capacity {
            limits: limits.within(session.max_frame_bytes()),
            kinds,
            has_runs,
            has_moves,
            has_selections,
        };
        if let Some((room, frame)) =
            self.schedule.next_frame(local.rooms, &capacity, wall_micros, now)
        {
            return Ok(Some(session.encode(&Envelope::Room { room, frame })?));
        }
        // Last, so that no chunk of a blob goes ahead of a save.
        while let Some((id, question)) = self.asks.poll(&local.config.timing, now) {
            let lacked = question.feature().filter(|feature| !session.has(feature));
            let frame =
                session.encode(&Envelope::Ask { nonce: id.0, question: Box::new(question) });
            let reason = match (lacked, frame) {
                (None, Ok(frame)) => return Ok(Some(frame)),
                (None, Err(error)) => Reason::new(ReasonCode::TooLarge, error.to_string()),
                (Some(feature), _) => Reason::new(
                    ReasonCode::Unsupported,
                    format!("the hub is too old for that: it lacks {feature}"),
                ),
            };
            self.asks.remove(id);
            local.events.push_back(Event::Replied { id, reply: Reply::Refused(reason) });
        }
        Ok(None)
    }

    pub(crate) fn uploaded(
        &mut self,
        rooms: &mut Rooms,
        upload: Upload,
        result: Result<(), Reason>,
    ) {
        match result {
            // The hub waits for an attachment until the link has looked for it there.
            Err(reason) if upload.is_attachment && reason.code == ReasonCode::MissingBlob => {
                let (room, blob) = (upload.room.clone(), upload.blob);
                self.asks.add(Question::GetBlob { room, blob, offset: 0, length: 0 }, Some(upload));
            }
            result => self.finish_upload(rooms, &upload, result.err()),
        }
    }

    fn finish_upload(&mut self, rooms: &mut Rooms, upload: &Upload, failure: Option<Reason>) {
        if let Some(room) = rooms.open.get_mut(&upload.room)
            && room.content.queue.uploads.finish(upload, failure)
        {
            self.schedule.wake(&upload.room, room);
        }
    }

    pub(crate) fn deadline(&self) -> Option<Instant> {
        [self.connection.deadline(), self.schedule.deadline, self.asks.deadline()]
            .into_iter()
            .flatten()
            .min()
    }

    pub(crate) fn handle_timeout(
        &mut self,
        rooms: &mut Rooms,
        now: Instant,
    ) -> Result<(), LinkError> {
        self.schedule.handle_timeout(rooms, now);
        self.asks.handle_timeout(now);
        self.connection.handle_timeout(now)
    }

    /// Has the hub say where a room stands. Returns the nonce that its answer will have, at least.
    pub(crate) fn probe(&mut self, room: &mut Room) -> u64 {
        room.probe_wanted = self.connection.next_nonce();
        if room.follower.is_answered() {
            self.connection.ping_now();
        }
        room.probe_wanted
    }

    /// `is_expected` says whether anyone will connect it.
    pub(crate) fn is_caught_up(&self, rooms: &Rooms, is_expected: bool) -> bool {
        let is_current = |room: &Room| {
            room.stored.head.cursor == room.follower.cursor()
                && !room.follower.is_behind()
                && !room.content.scope.is_unsettled()
                && (!is_expected || room.follower.is_answered())
        };
        let has_heard = match is_expected {
            true => self.connection.session().is_some(),
            false => {
                rooms.closed.values().any(|head| head.is_ready)
                    || rooms.open.values().any(Room::is_ready)
            }
        };
        has_heard
            && rooms.open.values().all(is_current)
            && rooms.closed.values().all(|head| head.cursor.epoch >= head.heard)
    }
}
