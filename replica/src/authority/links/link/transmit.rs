//! What a link sends next: its answers, then a heartbeat, then each room's feed in turn.

use std::mem;
use std::sync::Arc;

use bytes::Bytes;
use syncline_wire::native::{Envelope, Obstacle, RoomFrame};
use syncline_wire::{Codec, Epoch, RoomName, Session};

use super::Link;
use crate::authority::admission::Registry;
use crate::authority::links::encoding::{Content, Encoded, Encoding};
use crate::authority::links::feed::{Next, RoomView};
use crate::limits::OVERHEAD_BYTES;
use crate::{Limits, LinkError};

/// What to do on a link.
#[derive(Debug)]
pub enum Transmit {
    /// Send a frame, which is in this codec.
    Frame(Bytes, Codec),
    /// Close the link, and give the peer this reason.
    Close(LinkError),
}

/// The same, for a driver that encodes frames apart from its [`Authority`](crate::Authority).
#[derive(Debug)]
pub enum Outgoing {
    /// Do this.
    Ready(Transmit),
    /// Run this and pass the result to [`Authority::encoded`](crate::Authority::encoded), before the link is polled again.
    Encode(Encoding),
}

/// What a link's frames are made from.
pub(crate) struct Served<'a> {
    pub(crate) rooms: &'a dyn Fn(&RoomName) -> Option<RoomView<'a>>,
    pub(crate) limits: &'a Limits,
    pub(crate) registry: &'a Registry,
    pub(crate) is_holding: bool,
}

impl Link {
    /// The next frame. The rooms whose feeds have ended, or have to start over, go in `stopped`.
    pub(crate) fn poll_outgoing(
        &mut self,
        hub: &Served<'_>,
        stopped: &mut Vec<RoomName>,
    ) -> Option<Outgoing> {
        if let Some(session) = &self.session
            && let Some(part) = self.parts.rest(session, hub.limits)
        {
            return Some(Outgoing::Ready(Transmit::Frame(part, session.codec())));
        }
        Some(match self.poll_whole(hub, stopped)? {
            Outgoing::Ready(Transmit::Frame(frame, codec)) => {
                Outgoing::Ready(self.begin_frame(frame, codec, hub.limits))
            }
            other => other,
        })
    }

    /// Takes a frame that has been encoded, and returns what to send of it.
    pub(crate) fn encoded(
        &mut self,
        Encoded { room, request, is_delta, frame }: Encoded,
        limits: &Limits,
        stopped: &mut Vec<RoomName>,
    ) -> Option<Transmit> {
        // The subscription may have ended meanwhile, and the right to read with it.
        let is_cut = self.is_cut();
        let feed = self.feeds.get_mut(&room).filter(|feed| feed.request == request);
        if is_cut || feed.is_none() && self.plain.is_none() {
            return None;
        }
        match (frame, feed) {
            (Ok(frame), _) => {
                return Some(self.begin_frame(frame, self.session.as_ref()?.codec(), limits));
            }
            // A segment that no longer fits a frame is passed over.
            (Err(_), Some(feed)) if is_delta => feed.start_over(None),
            // The limit has been lowered since a cell was written. Other rooms go on.
            (Err(LinkError::Encode(error)), Some(_)) => {
                self.refuse(&room, Obstacle::TooLarge, error.to_string())
            }
            (Err(error), _) => {
                self.closing = Some(error);
                return None;
            }
        }
        stopped.push(room);
        None
    }

    fn begin_frame(&mut self, frame: Bytes, codec: Codec, limits: &Limits) -> Transmit {
        match &self.session {
            // The first frame is the handshake, which is never cut.
            Some(session) if mem::replace(&mut self.has_greeted, true) => {
                Transmit::Frame(self.parts.first(frame, session, limits), codec)
            }
            _ => Transmit::Frame(frame, codec),
        }
    }

    fn poll_whole(&mut self, hub: &Served<'_>, stopped: &mut Vec<RoomName>) -> Option<Outgoing> {
        if let Some((bytes, codec)) = self.replies.pop_front() {
            self.reply_bytes -= bytes.len() + OVERHEAD_BYTES;
            return Some(Outgoing::Ready(Transmit::Frame(bytes, codec)));
        }
        if !self.is_cut() {
            match self.next_frame(hub, stopped) {
                Ok(Some(outgoing)) => return Some(outgoing),
                Ok(None) if self.waiting_bytes > 0 => return None,
                Ok(None) => {}
                Err(error) => self.closing = Some(error),
            }
        }
        self.closing.clone().map(|reason| Outgoing::Ready(Transmit::Close(reason)))
    }

    fn next_frame(
        &mut self,
        hub: &Served<'_>,
        stopped: &mut Vec<RoomName>,
    ) -> Result<Option<Outgoing>, LinkError> {
        let Some(session) = &self.session else { return Ok(None) };
        let kinds = self.kinds;
        let encode = |room, request, content| {
            Outgoing::Encode(Encoding {
                session: Arc::clone(session),
                kinds,
                room,
                request,
                content,
            })
        };
        if let Some(plain) = &mut self.plain {
            let content = plain.next_update().map(|update| Content::Plain(Box::new(update)));
            return Ok(content.map(|content| encode(plain.terms.room.clone(), 0, content)));
        }
        if mem::take(&mut self.owes_reassurance) {
            return ready(session, &Envelope::Receiving);
        }
        if mem::take(&mut self.owes_heartbeat) {
            // It names epochs, to which those that follow part of a room have to be brought.
            for (name, feed) in
                self.feeds.iter_mut().filter(|(_, feed)| feed.is_cut() && !feed.has_turn)
            {
                feed.has_turn = true;
                self.turns.push_back(name.clone());
            }
            return ready(session, &self.heartbeat(hub));
        }
        while let Some(name) = self.turns.pop_front() {
            let Some(feed) = self.feeds.get_mut(&name) else { continue };
            let next = |room| feed.next(room, session.codec(), hub.limits);
            let outgoing = match (hub.rooms)(&name).map_or(Next::Nothing, next) {
                Next::Delta(frame) if session.admit(&frame).is_ok() => {
                    Some(Outgoing::Ready(Transmit::Frame(frame, session.codec())))
                }
                Next::Presence(update) => {
                    let frame = RoomFrame::Presence(update);
                    ready(session, &Envelope::Room { room: name.clone(), frame })?
                }
                Next::Content(content) => Some(encode(name.clone(), feed.request, content)),
                Next::Nothing => None,
                // A segment that no longer fits a frame is passed over too.
                Next::FallenBehind | Next::Delta(_) => {
                    feed.start_over(None);
                    stopped.push(name.clone());
                    None
                }
                Next::Spent(sent) => {
                    feed.start_over(Some(sent));
                    stopped.push(name.clone());
                    None
                }
            };
            feed.has_turn = outgoing.is_some();
            if feed.has_turn {
                self.turns.push_back(name);
                return Ok(outgoing);
            }
        }
        Ok(None)
    }

    fn heartbeat(&self, hub: &Served<'_>) -> Envelope {
        let epoch = |name: &RoomName| Some((name.clone(), (hub.rooms)(name)?.epoch));
        let caller = self.identity.caller.as_ref();
        let may_read = |name: &&RoomName| caller.is_some_and(|it| hub.registry.may_read(it, name));
        let found = self.hidden.iter().filter(may_read).map(|name| (name.clone(), Epoch::ZERO));
        Envelope::Heartbeat {
            nonce: self.last_ping,
            rooms: self.feeds.keys().filter_map(epoch).chain(found).collect(),
            holding: hub.is_holding,
            directory: self.directory,
        }
    }
}

fn ready(session: &Session, envelope: &Envelope) -> Result<Option<Outgoing>, LinkError> {
    Ok(Some(Outgoing::Ready(Transmit::Frame(session.encode(envelope)?, session.codec()))))
}
