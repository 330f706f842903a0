//! The hub's end of each link.

mod transmit;

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::mem;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use syncline_wire::native::{
    Blob, Envelope, KindSet, Obstacle, Prefixes, Reason, ReasonCode, Reply, RoomFrame, TokenFault,
    Unavailable,
};
use syncline_wire::{Codec, Epoch, PeerId, RoomName, Session, feature};
use web_time::Instant;

pub(crate) use self::transmit::Served;
pub use self::transmit::{Outgoing, Transmit};
use super::decoder::{Decoded, Decoder};
use super::direct::Direct;
use super::feed::{Feed, Place};
use super::identity::{Credential, Identity};
use super::plain::{PlainFeed, PlainTerms};
use crate::authority::access::Caller;
use crate::authority::blob_task::BlobTask;
use crate::limits::OVERHEAD_BYTES;
use crate::link::Parts;
use crate::{Limits, LinkError, Timing, link};

/// How often a peer hears that its long frame is still arriving.
const REASSURANCE_INTERVAL: Duration = Duration::from_millis(250);

#[derive(Debug)]
pub(crate) struct Link {
    pub(crate) identity: Identity,
    /// `None` until the handshake.
    session: Option<Arc<Session>>,
    pub(crate) kinds: KindSet,
    has_greeted: bool,
    knows_limits: bool,
    /// For the frames that its driver does not decode.
    decoder: Option<Decoder>,
    parts: Parts,
    feeds: BTreeMap<RoomName, Feed>,
    /// The rooms that it has asked for and may not read, or has to ask for again.
    hidden: BTreeSet<RoomName>,
    /// The feeds that may have a frame. They take turns, so that no room waits for another.
    turns: VecDeque<RoomName>,
    replies: VecDeque<(Bytes, Codec)>,
    reply_bytes: usize,
    /// The size of its saves that are not answered yet.
    pub(crate) waiting_bytes: usize,
    pub(crate) blob_tasks: VecDeque<BlobTask>,
    /// The last blob that was found among the cells that it may read, so that its other chunks need no search.
    cleared: Option<Box<(RoomName, Blob, Prefixes)>>,
    /// Counts the changes to its list of rooms.
    pub(crate) directory: u64,
    last_ping: u64,
    owes_heartbeat: bool,
    /// Whether to tell the peer that its long frame is still arriving.
    owes_reassurance: bool,
    last_heard: Instant,
    /// Set once nothing more is to be read.
    pub(crate) closing: Option<LinkError>,
    /// Set if it is a plain link.
    pub(crate) plain: Option<Box<PlainFeed>>,
    /// Set if its frames are for someone else: the room that it must be able to write.
    pub(crate) guest: Option<RoomName>,
    /// Set if it has no frames at all.
    pub(crate) direct: Option<Box<Direct>>,
}

impl Link {
    pub(crate) fn new(credential: Credential, now: Instant) -> Self {
        Self {
            identity: Identity::new(credential, now),
            hidden: BTreeSet::new(),
            session: None,
            kinds: KindSet::default(),
            decoder: None,
            has_greeted: false,
            knows_limits: false,
            parts: Parts::default(),
            feeds: BTreeMap::new(),
            turns: VecDeque::new(),
            replies: VecDeque::new(),
            reply_bytes: 0,
            waiting_bytes: 0,
            blob_tasks: VecDeque::new(),
            cleared: None,
            directory: 0,
            last_ping: 0,
            owes_heartbeat: false,
            owes_reassurance: false,
            last_heard: now,
            closing: None,
            plain: None,
            guest: None,
            direct: None,
        }
    }

    /// A link that mirrors one room. The hub speaks first.
    pub(crate) fn plain(
        credential: Credential,
        terms: PlainTerms,
        limits: &Limits,
        now: Instant,
    ) -> Self {
        let mut link = Self::new(credential, now);
        match terms.handshake(limits) {
            Some(ours) => link.push_reply(ours.encode(), Codec::Json),
            None => {
                link.session = Some(Session::preconfigured(terms.codec, limits.frame_bytes).into())
            }
        }
        Self { plain: Some(Box::new(PlainFeed::new(terms))), ..link }.with_its_token()
    }

    pub(crate) fn guest(credential: Credential, room: RoomName, now: Instant) -> Self {
        Self { guest: Some(room), ..Self::new(credential, now) }.with_its_token()
    }

    pub(crate) fn direct(credential: Credential, now: Instant) -> Self {
        Self { direct: Some(Box::default()), ..Self::new(credential, now) }.with_its_token()
    }

    /// Whom a request that has just come is from, if it is to be taken.
    pub(crate) fn caller_now(&mut self, now: Instant) -> Result<Caller, LinkError> {
        self.hear(now)?;
        self.closing.clone().map_or_else(|| Ok(self.identity.caller()?.clone()), Err)
    }

    fn has_frames(&self) -> bool {
        self.guest.is_none() && self.direct.is_none()
    }

    /// For a link that has no way to send one later.
    fn with_its_token(mut self) -> Self {
        if self.identity.caller.is_none() && self.identity.check.is_none() {
            self.close(TokenFault::Missing.into());
        }
        self
    }

    /// The room of a plain link, unless that is closing.
    pub(crate) fn start_plain(&self) -> Option<RoomName> {
        self.plain.as_ref().filter(|_| !self.is_closing()).map(|plain| plain.terms.room.clone())
    }

    fn is_introduced(&self) -> bool {
        (self.session.is_some() || !self.has_frames()) && self.identity.caller.is_some()
    }

    /// Sends no more than the answers already given. The first reason stands, but for a drain.
    pub(crate) fn close(&mut self, reason: LinkError) {
        if self.is_cut() {
            return;
        }
        if let LinkError::Unauthorized(fault) = reason {
            self.send(&Envelope::Unauthorized { request: self.identity.request, fault });
        }
        self.closing = Some(reason);
    }

    pub(crate) fn plain_feed(&mut self) -> Option<&mut PlainFeed> {
        self.plain.as_deref_mut()
    }

    /// Returns whether the link now has something to send.
    pub(crate) fn handle_timeout(&mut self, now: Instant, timing: &Timing) -> bool {
        if self.identity.has_expired(now) {
            self.close(TokenFault::Expired.into());
        } else if !self.is_introduced() {
            self.identity.check_deadline(now, timing).unwrap_or_else(|error| self.close(error));
        }
        let is_exempt = self.is_cut() || !self.has_frames();
        match &mut self.plain {
            _ if is_exempt => {}
            // A plain link has no heartbeat, so its silence says nothing.
            Some(plain) if self.session.is_some() => {
                return plain.handle_timeout(now, timing.request);
            }
            // A link that waits for our disk is not being read, so its silence is not its own.
            _ if self.waiting_bytes > 0 || self.identity.check.is_some() => self.last_heard = now,
            _ if now.saturating_duration_since(self.last_heard) >= timing.silence => {
                self.closing = Some(LinkError::Silent(timing.silence))
            }
            _ => {}
        }
        self.closing.is_some()
    }

    pub(crate) fn rooms(&self) -> impl Iterator<Item = &RoomName> {
        let (plain, direct) = (
            self.plain.iter().map(|it| &it.terms.room),
            self.direct.iter().flat_map(|it| &it.room),
        );
        self.feeds.keys().chain(plain).chain(direct)
    }

    /// Holds it to what it may now read of a room that it follows. Returns whether that has ended its feed.
    pub(crate) fn set_readable(&mut self, room: &RoomName, readable: Prefixes) -> bool {
        let has_changed = self.feeds.get(room).is_some_and(|feed| *feed.readable() != readable);
        if readable.is_empty() {
            self.hide(room);
            return true;
        }
        if has_changed {
            // An older replica asks again after a pause.
            let cause = if self.has(feature::SELECTIONS) {
                Obstacle::RightsChanged
            } else {
                Obstacle::Storage
            };
            self.refuse(room, cause, "the rights of this token have changed".into());
        } else if let Some(plain) = &mut self.plain {
            plain.set_readable(readable);
        } else if let Some(direct) = &mut self.direct {
            direct.readable = readable;
        }
        has_changed
    }

    pub(crate) fn push_blob_task(&mut self, task: BlobTask) {
        if !task.needs.is_all() && !task.needs.is_empty() {
            self.cleared = Some(Box::new((task.room.clone(), task.blob, task.needs.clone())));
        }
        self.waiting_bytes += task.size();
        self.blob_tasks.push_back(task);
    }

    /// Has a task go before all others.
    pub(crate) fn resume_blob_task(&mut self, task: BlobTask) {
        self.waiting_bytes += task.size();
        self.blob_tasks.push_front(task);
    }

    /// Whether a task goes on with that blob, under the same rights.
    pub(crate) fn has_cleared(&self, task: &BlobTask, readable: &Prefixes) -> bool {
        let is_same = |(room, blob, keys): &(_, _, _)| {
            (room, blob, keys) == (&task.room, &task.blob, readable)
        };
        task.offset > 0 && self.cleared.as_deref().is_some_and(is_same)
    }

    pub(crate) fn has_space_for(&self, room: &RoomName, limits: &Limits) -> bool {
        self.feeds.len() + self.hidden.len() < limits.rooms_per_link
            || self.feeds.contains_key(room)
            || self.hidden.contains(room)
    }

    pub(crate) fn is_closing(&self) -> bool {
        self.closing.is_some()
    }

    pub(crate) fn wants_input(&self, limits: &Limits) -> bool {
        self.closing.is_none()
            && self.identity.check.is_none()
            && self.waiting_bytes + self.reply_bytes <= limits.backlog_bytes
    }

    /// Whether it is closing, and not just draining.
    pub(crate) fn is_cut(&self) -> bool {
        !matches!(self.closing, None | Some(LinkError::Draining))
    }

    /// Whether the peer is taking its answers.
    pub(crate) fn is_reading(&self, limits: &Limits) -> bool {
        self.reply_bytes <= limits.backlog_bytes / 8
    }

    pub(crate) fn is_plain(&self) -> bool {
        self.plain.is_some()
    }

    /// The epoch through which it has been sent a room that it follows.
    pub(crate) fn sent(&self, room: &RoomName) -> Option<Epoch> {
        Some(match &self.plain {
            Some(plain) => plain.sent_epoch().unwrap_or_default(),
            None => {
                if let Place::Log(sent) = self.feeds.get(room)?.place {
                    sent
                } else {
                    Epoch::ZERO
                }
            }
        })
    }

    pub(crate) fn list_again(&mut self) {
        self.directory += 1;
        self.send_heartbeat();
    }

    pub(crate) fn send_heartbeat(&mut self) {
        self.owes_heartbeat = true;
    }

    pub(crate) fn answer_ping(&mut self, nonce: u64) {
        (self.last_ping, self.owes_heartbeat) = (nonce, true);
    }

    pub(crate) fn hear_part(&mut self, now: Instant) {
        if !self.is_introduced() {
            self.identity.count_part().unwrap_or_else(|error| self.close(error));
        } else if now.saturating_duration_since(self.last_heard) >= REASSURANCE_INTERVAL {
            (self.last_heard, self.owes_reassurance) = (now, true);
        }
    }

    /// A decoder for its frames, once it may send any that are long.
    pub(crate) fn decoder(&self) -> Option<Decoder> {
        self.session.clone().filter(|_| self.is_introduced() && !self.is_plain()).map(Decoder::new)
    }

    /// Returns whether a frame that has just come is to be taken.
    fn hear(&mut self, now: Instant) -> Result<bool, LinkError> {
        if self.closing.is_some() {
            return Ok(false);
        }
        self.last_heard = now;
        if self.identity.has_expired(now) { Err(TokenFault::Expired.into()) } else { Ok(true) }
    }

    /// Decodes a frame, unless it is a handshake, a first token or a plain link's, which it deals with.
    pub(crate) fn decode(
        &mut self,
        frame: Bytes,
        limits: &Limits,
        now: Instant,
    ) -> Result<Option<Decoded>, LinkError> {
        if !self.hear(now)? {
            return Ok(None);
        }
        match (&mut self.plain, &self.session) {
            (Some(plain), Some(session)) => plain.receive(session.decode(frame)?)?,
            (Some(plain), None) => {
                self.session = Some(plain.terms.negotiate(&frame, limits)?.into())
            }
            (None, None) => self.shake_hands(&frame, limits)?,
            (None, Some(session)) if self.identity.caller.is_none() => {
                match session.decode(frame) {
                    Ok(Envelope::Authenticate { request, token }) => {
                        self.identity.present(request, token)
                    }
                    // What is wrong with a stranger's frame is not said, since that could quote a token.
                    _ => return Err(TokenFault::Missing.into()),
                }
            }
            (None, Some(session)) => {
                let decoder = self.decoder.get_or_insert_with(|| Decoder::new(Arc::clone(session)));
                return Ok(Some(decoder.decode(frame)));
            }
        }
        Ok(None)
    }

    fn shake_hands(&mut self, theirs: &[u8], limits: &Limits) -> Result<(), LinkError> {
        let theirs = syncline_wire::Handshake::decode(theirs)?;
        // The replica picks the codec. An unknown one fails the negotiation, which names it.
        let codec = theirs.codec.parse().unwrap_or(Codec::Protobuf);
        let mut ours = link::hub_handshake(PeerId::new(0), codec, limits, KindSet::all());
        ours.features.extend(self.identity.needs_token().then(|| feature::TOKENS.to_owned()));
        self.push_reply(ours.encode(), Codec::Json);
        self.session = Some(link::negotiate(&ours, &theirs)?.into());
        self.kinds = KindSet::agreed(|feature| self.has(feature));
        Ok(())
    }

    /// Returns a decoded frame, unless it only concerns the link.
    pub(crate) fn read(
        &mut self,
        decoded: Decoded,
        now: Instant,
    ) -> Result<Option<Envelope>, LinkError> {
        if !self.hear(now)? {
            return Ok(None);
        }
        match decoded.envelope? {
            Some(Envelope::Authenticate { request, token }) => {
                self.identity.present(request, token)
            }
            None => self.owes_reassurance = true,
            whole => return Ok(whole),
        }
        Ok(None)
    }

    /// Sends the hub's limits, unless it has.
    pub(crate) fn tell_limits(&mut self, limits: &Limits) {
        if !mem::replace(&mut self.knows_limits, true) && self.has(feature::LIMITS) {
            self.send(&Envelope::Limits(Box::new(limits.of_hub())));
        }
    }

    /// Whether both ends have a feature of the handshake.
    pub(crate) fn has(&self, feature: &str) -> bool {
        self.session.as_ref().is_some_and(|session| session.has(feature))
    }

    pub(crate) fn feed(&mut self, room: &RoomName) -> Option<&mut Feed> {
        self.feeds.get_mut(room)
    }

    pub(crate) fn set_feed(&mut self, room: &RoomName, mut feed: Feed) {
        feed.was_hidden = self.hidden.remove(room);
        self.feeds.insert(room.clone(), feed);
        self.turns.retain(|waiting| waiting != room);
    }

    pub(crate) fn end_feed(&mut self, room: &RoomName) {
        self.feeds.remove(room);
        self.hidden.remove(room);
    }

    /// Notes that a room's feed may have something to send.
    pub(crate) fn offer_turn(&mut self, room: &RoomName) {
        if self.feeds.get_mut(room).is_some_and(|feed| !mem::replace(&mut feed.has_turn, true)) {
            self.turns.push_back(room.clone());
        }
    }

    /// Sends a frame ahead of the feeds, unless the link is a plain one.
    pub(crate) fn send(&mut self, envelope: &Envelope) {
        self.direct.iter_mut().for_each(|direct| direct.take(envelope));
        let Some(session) = self.session.as_ref().filter(|_| self.plain.is_none()) else { return };
        match session.encode(envelope) {
            Ok(bytes) => self.push_reply(bytes, session.codec()),
            Err(error) => _ = self.closing.get_or_insert(error.into()),
        }
    }

    /// Sends a reply, or a refusal if that does not fit a frame.
    pub(crate) fn send_reply(&mut self, nonce: u64, reply: Reply) {
        let envelope = Envelope::Reply { nonce, reply: Box::new(reply) };
        match self.session.as_ref().map(|session| (session.encode(&envelope), session.codec())) {
            Some((Ok(bytes), codec)) => self.push_reply(bytes, codec),
            Some((Err(error), _)) => {
                let reply = Reply::Refused(Reason::new(ReasonCode::TooLarge, error.to_string()));
                self.send(&Envelope::Reply { nonce, reply: Box::new(reply) })
            }
            None => self.send(&envelope),
        }
    }

    pub(crate) fn reply(&mut self, room: &RoomName, frame: RoomFrame) {
        self.send(&Envelope::Room { room: room.clone(), frame });
    }

    /// Refuses a room in the same words whether or not it exists.
    pub(crate) fn hide(&mut self, room: &RoomName) {
        self.hide_as(room, Obstacle::NotFound);
    }

    pub(crate) fn hide_as(&mut self, room: &RoomName, cause: Obstacle) {
        self.refuse(room, cause, "there is no such room for this token".into());
        self.hidden.insert(room.clone());
    }

    /// Ends a feed whose subscriber has to ask again. If the room was hidden, heartbeats go on naming it, since that
    /// refusal may yet reach the peer and make it give up.
    pub(crate) fn await_subscription(&mut self, room: &RoomName) {
        if self.feeds.remove(room).is_some_and(|feed| feed.was_hidden) {
            self.hidden.insert(room.clone());
        }
    }

    pub(crate) fn hidden(&self) -> impl Iterator<Item = &RoomName> {
        self.hidden.iter()
    }

    /// Ends the subscription to a room, and says why. A hidden room stays so, since the peer may still be
    /// waiting to hear that it has become readable.
    pub(crate) fn refuse(&mut self, room: &RoomName, cause: Obstacle, detail: String) {
        self.feeds.remove(room);
        if self.plain.is_some() {
            return self.close(LinkError::Unavailable(detail));
        }
        self.reply(room, RoomFrame::Unavailable(Unavailable { cause, detail }));
    }

    fn push_reply(&mut self, bytes: Bytes, codec: Codec) {
        self.reply_bytes += bytes.len() + OVERHEAD_BYTES;
        self.replies.push_back((bytes, codec));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_hidden_room_stays_hidden_through_a_storage_failure() {
        let mut link = Link::new(crate::Principal::default().into(), Instant::now());
        let room = RoomName::new("r").unwrap();
        link.hide(&room);
        link.refuse(&room, Obstacle::Storage, "no space".into());
        assert!(link.hidden().eq([&room]));
        link.end_feed(&room);
        assert_eq!(link.hidden().count(), 0);
    }
}
