//! How far a link has got in saying who it is.

use std::time::Instant;

use syncline_wire::native::{Token, TokenFault};

use super::access::{Caller, Principal};
use super::sharing::Vetting;
use crate::link::EARLY_PARTS;
use crate::{LinkError, Timing};

/// What a new link comes with.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Credential {
    /// The caller vouches for the peer, which may do anything.
    Trusted(Principal),
    /// The peer needs a token: this one, or on a native link one that it sends.
    Token(Option<Token>),
}

impl From<Principal> for Credential {
    fn from(principal: Principal) -> Self {
        Self::Trusted(principal)
    }
}

#[derive(Debug)]
pub(super) struct Identity {
    /// `None` until a token has been checked.
    pub(super) caller: Option<Caller>,
    /// The request that presented the token in force.
    pub(super) request: u64,
    pub(super) expires: Option<Instant>,
    /// The request whose token is being checked, and the token until it is handed out.
    pub(super) check: Option<(u64, Option<Token>)>,
    pub(super) vetting: Vetting,
    opened: Instant,
    early_parts: u8,
}

impl Identity {
    pub(super) fn new(credential: Credential, opened: Instant) -> Self {
        let (caller, check) = match credential {
            Credential::Trusted(principal) => (Some(Caller::Trusted(principal)), None),
            Credential::Token(token) => (None, token.map(|token| (0, Some(token)))),
        };
        Self {
            caller,
            request: 0,
            expires: None,
            check,
            vetting: Vetting::New,
            opened,
            early_parts: 0,
        }
    }

    pub(super) fn needs_token(&self) -> bool {
        !matches!(self.caller, Some(Caller::Trusted(_)))
    }

    pub(super) fn present(&mut self, request: u64, token: Token) {
        if self.needs_token() && request >= self.request {
            self.check = Some((request, Some(token)));
        }
    }

    pub(super) fn has_expired(&self, now: Instant) -> bool {
        self.expires.is_some_and(|expires| expires <= now)
    }

    pub(super) fn caller(&self) -> Result<&Caller, TokenFault> {
        self.caller.as_ref().ok_or(TokenFault::Missing)
    }

    /// For a link that has not introduced itself yet.
    pub(super) fn check_deadline(&self, now: Instant, timing: &Timing) -> Result<(), LinkError> {
        let is_late = now.saturating_duration_since(self.opened) >= timing.handshake;
        if is_late { Err(LinkError::Slow(timing.handshake)) } else { Ok(()) }
    }

    /// For the same.
    pub(super) fn count_part(&mut self) -> Result<(), LinkError> {
        self.early_parts = self.early_parts.saturating_add(1);
        if self.early_parts > EARLY_PARTS { Err(LinkError::Premature) } else { Ok(()) }
    }
}
