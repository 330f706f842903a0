//! A replica's link to its hub: when to dial, the handshake, and the heartbeat.

use std::time::Instant;

use bytes::Bytes;
use syncline_reliable_sync::Backoff;
use syncline_wire::native::Envelope;
use syncline_wire::{Handshake, Session};

use crate::{LinkError, Timing, link};

#[derive(Debug)]
pub(super) struct Uplink {
    handshake: Handshake,
    timing: Timing,
    state: State,
    redial: Backoff,
    pings_sent: u64,
}

#[derive(Debug)]
enum State {
    /// Nobody has dialled yet.
    Unused,
    Down {
        redial_at: Instant,
        cause: String,
    },
    Open(Box<Open>),
}

#[derive(Debug)]
struct Open {
    has_greeted: bool,
    /// `None` until the hub's handshake.
    session: Option<Session>,
    last_heard: Instant,
    /// `None` when a ping is due.
    next_ping: Option<Instant>,
}

impl Uplink {
    pub(super) fn new(handshake: Handshake, timing: Timing, seed: u64) -> Self {
        let redial = Backoff::new(timing.first_retry, timing.longest_retry, seed);
        Self { handshake, timing, state: State::Unused, redial, pings_sent: 0 }
    }

    pub(super) fn session(&self) -> Option<&Session> {
        match &self.state {
            State::Open(open) => open.session.as_ref(),
            _ => None,
        }
    }

    pub(super) fn failure(&self) -> Option<&str> {
        match &self.state {
            State::Down { cause, .. } => Some(cause),
            _ => None,
        }
    }

    pub(super) fn redial_at(&self) -> Option<Instant> {
        match self.state {
            State::Down { redial_at, .. } => Some(redial_at),
            _ => None,
        }
    }

    pub(super) fn opened(&mut self, now: Instant) {
        let next_ping = Some(now + self.timing.heartbeat);
        self.state = State::Open(Box::new(Open {
            has_greeted: false,
            session: None,
            last_heard: now,
            next_ping,
        }));
    }

    pub(super) fn closed(&mut self, cause: String, now: Instant) {
        self.state = State::Down { redial_at: now + self.redial.delay(), cause };
        self.redial.failed();
    }

    /// Notes that the link does more than connect, so that the next redial is prompt.
    pub(super) fn proved_useful(&mut self) {
        self.redial.succeeded();
    }

    /// Notes that part of a frame has arrived.
    pub(super) fn hear(&mut self, now: Instant) {
        if let State::Open(open) = &mut self.state {
            open.last_heard = now;
        }
    }

    /// Decodes a frame, unless it is the handshake.
    pub(super) fn read(
        &mut self,
        frame: Bytes,
        now: Instant,
    ) -> Result<Option<Envelope>, LinkError> {
        let State::Open(open) = &mut self.state else { return Ok(None) };
        open.last_heard = now;
        match &open.session {
            Some(session) => Ok(Some(session.decode(frame)?)),
            None => {
                open.session = Some(link::negotiate(&self.handshake, &Handshake::decode(&frame)?)?);
                Ok(None)
            }
        }
    }

    /// The nonce that the next ping will carry.
    pub(super) fn next_nonce(&self) -> u64 {
        self.pings_sent + 1
    }

    pub(super) fn ping_now(&mut self) {
        if let State::Open(open) = &mut self.state {
            open.next_ping = None;
        }
    }

    /// The handshake or a ping, if one is due.
    pub(super) fn poll_transmit(&mut self, now: Instant) -> Result<Option<Bytes>, LinkError> {
        let State::Open(open) = &mut self.state else { return Ok(None) };
        if !std::mem::replace(&mut open.has_greeted, true) {
            return Ok(Some(self.handshake.encode()));
        }
        let (Some(session), None) = (&open.session, open.next_ping) else { return Ok(None) };
        open.next_ping = Some(now + self.timing.heartbeat);
        self.pings_sent += 1;
        Ok(Some(session.encode(&Envelope::Ping { nonce: self.pings_sent })?))
    }

    pub(super) fn deadline(&self) -> Option<Instant> {
        let State::Open(open) = &self.state else { return None };
        open.next_ping.into_iter().chain([open.last_heard + self.timing.silence]).min()
    }

    pub(super) fn handle_timeout(&mut self, now: Instant) -> Result<(), LinkError> {
        let State::Open(open) = &mut self.state else { return Ok(()) };
        open.next_ping.take_if(|at| *at <= now);
        if open.last_heard + self.timing.silence <= now {
            return Err(LinkError::Silent(self.timing.silence));
        }
        Ok(())
    }
}
