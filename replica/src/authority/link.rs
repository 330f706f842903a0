//! The hub's end of each link.

use std::collections::{BTreeMap, VecDeque};
use std::mem;
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use syncline_wire::native::{Envelope, Obstacle, RoomFrame, Unavailable};
use syncline_wire::{Codec, PeerId, RoomName, Session};

use super::feed::{Feed, Next};
use super::mirror::{Mirror, PlainTerms};
use super::slot::Slot;
use crate::limits::OVERHEAD_BYTES;
use crate::{Limits, LinkError, Timing, link};

/// How often a peer hears that its long frame is still arriving.
const REASSURANCE_INTERVAL: Duration = Duration::from_millis(250);

/// Who is on a link. A writer id belongs to the first principal that uses it in a room.
///
/// The default is the one principal of a hub that does not authenticate.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Principal(Arc<str>);

impl Principal {
    /// A principal with this name.
    pub fn new(name: impl Into<Arc<str>>) -> Self {
        Self(name.into())
    }

    /// Its name.
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

/// What to do on a link.
#[derive(Debug)]
pub enum Transmit {
    /// Send a frame, which is in this codec.
    Frame(Bytes, Codec),
    /// Close the link, and give the peer this reason.
    Close(LinkError),
}

#[derive(Debug)]
pub(super) struct Link {
    pub(super) principal: Principal,
    /// `None` until the handshake.
    session: Option<Session>,
    feeds: BTreeMap<RoomName, Feed>,
    /// The feeds that may have a frame. They take turns, so that no room waits for another.
    turns: VecDeque<RoomName>,
    replies: VecDeque<(Bytes, Codec)>,
    reply_bytes: usize,
    /// The size of its saves that are not answered yet.
    pub(super) waiting_bytes: usize,
    unanswered_ping: Option<u64>,
    /// Whether to tell the peer that its long frame is still arriving.
    owes_reassurance: bool,
    last_heard: Instant,
    /// Set once nothing more is to be read.
    pub(super) closing: Option<LinkError>,
    /// Set if it is a plain link.
    mirror: Option<Box<Mirror>>,
}

impl Link {
    pub(super) fn new(principal: Principal, now: Instant) -> Self {
        Self {
            principal,
            session: None,
            feeds: BTreeMap::new(),
            turns: VecDeque::new(),
            replies: VecDeque::new(),
            reply_bytes: 0,
            waiting_bytes: 0,
            unanswered_ping: None,
            owes_reassurance: false,
            last_heard: now,
            closing: None,
            mirror: None,
        }
    }

    /// A link that mirrors one room. The hub speaks first.
    pub(super) fn plain(
        principal: Principal,
        terms: PlainTerms,
        limits: &Limits,
        now: Instant,
    ) -> Self {
        let mut link = Self::new(principal, now);
        match terms.handshake(limits) {
            Some(ours) => link.push_reply(ours.encode(), Codec::Json),
            None => link.session = Some(Session::preconfigured(terms.codec, limits.frame_bytes)),
        }
        Self { mirror: Some(Box::new(Mirror::new(terms))), ..link }
    }

    pub(super) fn mirror(&mut self) -> Option<&mut Mirror> {
        self.mirror.as_deref_mut()
    }

    /// Returns whether the link now has something to send.
    pub(super) fn handle_timeout(&mut self, now: Instant, timing: &Timing) -> bool {
        match &mut self.mirror {
            // A plain link has no heartbeat, so its silence says nothing.
            Some(mirror) if self.session.is_some() => {
                return mirror.handle_timeout(now, timing.request);
            }
            // A link that waits for our disk is not being read, so its silence is not its own.
            _ if self.waiting_bytes > 0 => self.last_heard = now,
            _ if now.saturating_duration_since(self.last_heard) >= timing.silence => {
                self.closing = Some(LinkError::Silent(timing.silence))
            }
            _ => {}
        }
        self.closing.is_some()
    }

    pub(super) fn rooms(&self) -> impl Iterator<Item = &RoomName> {
        self.feeds.keys().chain(self.mirror.as_ref().map(|mirror| &mirror.terms.room))
    }

    pub(super) fn has_space_for(&self, room: &RoomName, limits: &Limits) -> bool {
        self.feeds.len() < limits.rooms_per_link || self.feeds.contains_key(room)
    }

    pub(super) fn is_closing(&self) -> bool {
        self.closing.is_some()
    }

    pub(super) fn wants_input(&self, limits: &Limits) -> bool {
        self.closing.is_none() && self.waiting_bytes + self.reply_bytes <= limits.backlog_bytes
    }

    pub(super) fn hear_part(&mut self, now: Instant) {
        if now.saturating_duration_since(self.last_heard) >= REASSURANCE_INTERVAL {
            (self.last_heard, self.owes_reassurance) = (now, true);
        }
    }

    /// Decodes a frame, and returns it unless it only concerns the link.
    pub(super) fn read(
        &mut self,
        frame: Bytes,
        limits: &Limits,
        now: Instant,
    ) -> Result<Option<Envelope>, LinkError> {
        if self.closing.is_some() {
            return Ok(None);
        }
        self.last_heard = now;
        if let Some(mirror) = &mut self.mirror {
            match &self.session {
                Some(session) => mirror.receive(session.decode(frame)?)?,
                None => self.session = Some(mirror.terms.negotiate(&frame, limits)?),
            }
            return Ok(None);
        }
        let Some(session) = &self.session else {
            let theirs = syncline_wire::Handshake::decode(&frame)?;
            // The replica picks the codec. An unknown one fails the negotiation, which names it.
            let codec = theirs.codec.parse().unwrap_or(Codec::Protobuf);
            let ours = link::handshake(PeerId::new(0), codec, limits);
            self.push_reply(ours.encode(), Codec::Json);
            self.session = Some(link::negotiate(&ours, &theirs)?);
            return Ok(None);
        };
        match session.decode(frame)? {
            Envelope::Ping { nonce } => {
                self.unanswered_ping = Some(nonce);
                Ok(None)
            }
            envelope => Ok(Some(envelope)),
        }
    }

    pub(super) fn feed(&mut self, room: &RoomName) -> Option<&mut Feed> {
        self.feeds.get_mut(room)
    }

    pub(super) fn set_feed(&mut self, room: &RoomName, feed: Feed) {
        self.feeds.insert(room.clone(), feed);
        self.turns.retain(|waiting| waiting != room);
    }

    /// Notes that a room's feed may have something to send.
    pub(super) fn offer_turn(&mut self, room: &RoomName) {
        if self.feeds.get_mut(room).is_some_and(|feed| !mem::replace(&mut feed.has_turn, true)) {
            self.turns.push_back(room.clone());
        }
    }

    /// Sends a frame ahead of the feeds.
    pub(super) fn reply(&mut self, room: &RoomName, frame: RoomFrame) {
        let Some(session) = &self.session else { return };
        match session.encode(&Envelope::Room { room: room.clone(), frame }) {
            Ok(bytes) => self.push_reply(bytes, session.codec()),
            Err(error) => self.closing = Some(error.into()),
        }
    }

    /// Ends the subscription to a room, and says why.
    pub(super) fn refuse(&mut self, room: &RoomName, cause: Obstacle, detail: String) {
        self.feeds.remove(room);
        if self.mirror.is_some() {
            self.closing = Some(LinkError::Unavailable(detail));
            return;
        }
        self.reply(room, RoomFrame::Unavailable(Unavailable { cause, detail }));
    }

    fn push_reply(&mut self, bytes: Bytes, codec: Codec) {
        self.reply_bytes += bytes.len() + OVERHEAD_BYTES;
        self.replies.push_back((bytes, codec));
    }

    /// The next frame. Rooms whose logs no longer reach this link's place go in `fallen_behind`.
    pub(super) fn poll_transmit(
        &mut self,
        rooms: &BTreeMap<RoomName, Slot>,
        limits: &Limits,
        fallen_behind: &mut Vec<RoomName>,
    ) -> Option<Transmit> {
        if let Some((bytes, codec)) = self.replies.pop_front() {
            self.reply_bytes -= bytes.len() + OVERHEAD_BYTES;
            return Some(Transmit::Frame(bytes, codec));
        }
        if matches!(self.closing, None | Some(LinkError::Draining)) {
            match self.next_frame(rooms, limits, fallen_behind) {
                Ok(Some(transmit)) => return Some(transmit),
                Ok(None) if self.waiting_bytes > 0 => return None,
                Ok(None) => {}
                Err(error) => self.closing = Some(error),
            }
        }
        self.closing.clone().map(Transmit::Close)
    }

    fn next_frame(
        &mut self,
        rooms: &BTreeMap<RoomName, Slot>,
        limits: &Limits,
        fallen_behind: &mut Vec<RoomName>,
    ) -> Result<Option<Transmit>, LinkError> {
        let Some(session) = &self.session else { return Ok(None) };
        let frame = |bytes| Ok(Some(Transmit::Frame(bytes, session.codec())));
        if let Some(mirror) = &mut self.mirror {
            return mirror.next_frame()?.map_or(Ok(None), |next| frame(session.encode(&next)?));
        }
        if mem::take(&mut self.owes_reassurance) {
            return frame(session.encode(&Envelope::Receiving)?);
        }
        if let Some(nonce) = self.unanswered_ping.take() {
            let epoch = |name: &RoomName| Some((name.clone(), rooms.get(name)?.log()?.published()));
            let rooms = self.feeds.keys().filter_map(epoch).collect();
            return frame(session.encode(&Envelope::Heartbeat { nonce, rooms })?);
        }
        while let Some(name) = self.turns.pop_front() {
            let Some(feed) = self.feeds.get_mut(&name) else { continue };
            match feed.next(&name, rooms.get(&name).and_then(Slot::log), session, limits)? {
                Next::Frame(bytes) => {
                    self.turns.push_back(name);
                    return frame(bytes);
                }
                Next::Nothing => {}
                Next::FallenBehind => fallen_behind.push(name),
            }
            feed.has_turn = false;
        }
        Ok(None)
    }
}
