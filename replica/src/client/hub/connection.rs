//! A replica's link to its hub: when to dial, the handshake, the token, and the heartbeat.

use std::time::Duration;

use bytes::Bytes;
use syncline_reliable_sync::Backoff;
use syncline_wire::native::{Envelope, TokenFault};
use syncline_wire::{Handshake, Session, feature};
use web_time::Instant;

use super::credentials::{Credentials, TokenNeed};
use super::owner::Owner;
use crate::link::Parts;
use crate::{Limits, LinkError, Principal, Timing, link};

#[derive(Debug)]
pub(crate) struct Connection {
    handshake: Handshake,
    timing: Timing,
    state: State,
    redial: Backoff,
    pings_sent: u64,
    pub(crate) credentials: Credentials,
    pub(crate) owner: Owner,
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
    /// The last token sent on this link, and whether the hub has taken any.
    presented: u64,
    is_authenticated: bool,
    /// Whom that one names, if the hub says.
    principal: Option<Principal>,
    parts: Parts,
    last_heard: Instant,
    /// `None` when a ping is due.
    next_ping: Option<Instant>,
}

impl Open {
    fn checks_tokens(&self) -> bool {
        self.session.as_ref().is_some_and(|session| session.has(feature::TOKENS))
    }

    fn usable_session(&self) -> Option<&Session> {
        self.session.as_ref().filter(|_| self.is_authenticated || !self.checks_tokens())
    }
}

impl Connection {
    pub(crate) fn new(
        handshake: Handshake,
        credentials: Credentials,
        owner: Owner,
        timing: Timing,
        seed: u64,
    ) -> Self {
        let redial = Backoff::new(timing.first_retry, timing.longest_retry, seed);
        Self { handshake, timing, state: State::Unused, redial, pings_sent: 0, credentials, owner }
    }

    /// The terms of the link, once the hub has let the replica in.
    pub(crate) fn session(&self) -> Option<&Session> {
        match &self.state {
            State::Open(open) => open.usable_session(),
            _ => None,
        }
    }

    pub(crate) fn failure(&self) -> Option<&str> {
        match &self.state {
            State::Down { cause, .. } => Some(cause),
            _ => None,
        }
    }

    pub(crate) fn redial_at(&self) -> Option<Instant> {
        match self.state {
            State::Down { redial_at, .. } => Some(redial_at).max(self.credentials.blocked_until()),
            _ => None,
        }
    }

    pub(crate) fn redial_now(&mut self, now: Instant) {
        self.redial.succeeded();
        if let State::Down { redial_at, .. } = &mut self.state {
            *redial_at = now;
        }
    }

    pub(crate) fn poll_token_need(&mut self, now: Instant) -> Option<TokenNeed> {
        let is_asked = matches!(&self.state, State::Open(open) if open.checks_tokens());
        is_asked.then(|| self.credentials.poll_need(now))?
    }

    pub(crate) fn opened(&mut self, now: Instant) {
        self.owner.is_last_time = false;
        let next_ping = Some(now + self.timing.heartbeat);
        self.state = State::Open(Box::new(Open {
            has_greeted: false,
            session: None,
            presented: 0,
            is_authenticated: false,
            principal: None,
            parts: Parts::default(),
            last_heard: now,
            next_ping,
        }));
    }

    pub(crate) fn closed(&mut self, cause: String, now: Instant) {
        self.state = State::Down { redial_at: now + self.redial.delay(), cause };
        self.redial.failed();
        self.owner.is_last_time = true;
    }

    /// Notes that the link does more than connect, so that the next redial is prompt.
    pub(crate) fn proved_useful(&mut self) {
        self.redial.succeeded();
    }

    /// Notes that part of a frame has arrived.
    pub(crate) fn hear(&mut self, now: Instant) {
        if let State::Open(open) = &mut self.state {
            open.last_heard = now;
        }
    }

    /// Decodes a frame, unless it is the handshake or about the token.
    pub(crate) fn read(
        &mut self,
        frame: Bytes,
        now: Instant,
    ) -> Result<Option<Envelope>, LinkError> {
        let State::Open(open) = &mut self.state else { return Ok(None) };
        open.last_heard = now;
        let Some(session) = &open.session else {
            open.session = Some(link::negotiate(&self.handshake, &Handshake::decode(&frame)?)?);
            return Ok(None);
        };
        let (request, lasts_micros) = match open.parts.join(session.decode(frame)?, session)? {
            // Whatever is awaited may be behind the rest of this frame.
            None => return Ok(Some(Envelope::Receiving)),
            Some(Envelope::Authenticated { request, lasts_micros }) => (request, lasts_micros),
            Some(Envelope::AuthenticatedAs { request, lasts_micros, principal }) => {
                open.principal = Some(Principal::new(principal));
                (request, lasts_micros)
            }
            // A hub of the first release cuts a link so for one revoked admission. The next link tells.
            Some(Envelope::Unauthorized { fault: fault @ TokenFault::Revoked, .. })
                if open.is_authenticated && !session.has(feature::WITHDRAWALS) =>
            {
                return Err(fault.into());
            }
            Some(Envelope::Unauthorized { request, fault }) => {
                self.credentials.refused(request, fault);
                if fault == TokenFault::Expired {
                    // The outage that has outlasted the token is over.
                    self.redial.succeeded();
                }
                return Err(fault.into());
            }
            envelope => return Ok(envelope),
        };
        self.check_owner(request)?;
        if let State::Open(open) = &mut self.state {
            open.is_authenticated = true;
        }
        self.credentials.accepted(request, lasts_micros.map(Duration::from_micros), now);
        Ok(None)
    }

    /// Gives up a link whose token, which `request` presented, is not the owner's.
    fn check_owner(&mut self, request: u64) -> Result<(), LinkError> {
        let State::Open(open) = &self.state else { return Ok(()) };
        let Some(bearer) = &open.principal else { return Ok(()) };
        let Some(owner) = self.owner.other_than(bearer) else { return Ok(()) };
        self.credentials.misattributed(request, bearer, owner);
        Err(TokenFault::OtherPrincipal.into())
    }

    /// The size of the envelope that was just read, given that of its last frame.
    pub(crate) fn whole_bytes(&self, frame_bytes: usize) -> usize {
        let State::Open(open) = &self.state else { return frame_bytes };
        open.parts.whole_bytes(frame_bytes)
    }

    /// What to send for a frame: itself, or its first part.
    pub(crate) fn first_part(&mut self, frame: Bytes, limits: &Limits) -> Bytes {
        let State::Open(open) = &mut self.state else { return frame };
        let Some(session) = &open.session else { return frame };
        open.parts.first(frame, session, limits)
    }

    /// The nonce that the next ping will carry.
    pub(crate) fn next_nonce(&self) -> u64 {
        self.pings_sent + 1
    }

    pub(crate) fn ping_now(&mut self) {
        if let State::Open(open) = &mut self.state {
            open.next_ping = None;
        }
    }

    /// The handshake, the next part of a long frame, a token or a ping, if one is due.
    pub(crate) fn poll_transmit(
        &mut self,
        limits: &Limits,
        now: Instant,
    ) -> Result<Option<Bytes>, LinkError> {
        // The replica may have been handed over.
        if let State::Open(open) = &self.state {
            self.check_owner(open.presented)?;
        }
        let State::Open(open) = &mut self.state else { return Ok(None) };
        if let Some(part) =
            open.session.as_ref().and_then(|session| open.parts.rest(session, limits))
        {
            return Ok(Some(part));
        }
        if !std::mem::replace(&mut open.has_greeted, true) {
            return Ok(Some(self.handshake.encode()));
        }
        if let Some(session) = open.session.as_ref().filter(|_| open.checks_tokens()) {
            if !open.is_authenticated && !self.credentials.can_serve(now) {
                return Err(TokenFault::Missing.into());
            }
            if let Some((request, token)) = self.credentials.current()
                && std::mem::replace(&mut open.presented, request) != request
            {
                let token = token.clone();
                return Ok(Some(session.encode(&Envelope::Authenticate { request, token })?));
            }
        }
        let (Some(session), None) = (open.usable_session(), open.next_ping) else {
            return Ok(None);
        };
        self.pings_sent += 1;
        let ping = session.encode(&Envelope::Ping { nonce: self.pings_sent })?;
        open.next_ping = Some(now + self.timing.heartbeat);
        Ok(Some(ping))
    }

    pub(crate) fn deadline(&self) -> Option<Instant> {
        let State::Open(open) = &self.state else { return None };
        let renewal = self.credentials.renew_at().filter(|_| open.checks_tokens());
        [open.next_ping, renewal, Some(open.last_heard + self.timing.silence)]
            .into_iter()
            .flatten()
            .min()
    }

    pub(crate) fn handle_timeout(&mut self, now: Instant) -> Result<(), LinkError> {
        let State::Open(open) = &mut self.state else { return Ok(()) };
        open.next_ping.take_if(|at| *at <= now);
        if open.last_heard + self.timing.silence <= now {
            return Err(LinkError::Silent(self.timing.silence));
        }
        Ok(())
    }
}
