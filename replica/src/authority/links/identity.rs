//! How far a link has got in saying who it is.

use syncline_wire::native::{Token, TokenFault};
use web_time::Instant;

use crate::authority::access::Caller;
use crate::link::EARLY_PARTS;
use crate::{LinkError, Principal, Timing};

/// What a new link comes with.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Credential {
    /// The caller vouches for the peer, which may do anything.
    Trusted(Principal),
    /// The peer needs a token: this one, or on a native link one that it sends.
    Token(Option<Token>),
    /// It is the hub's own work, which alone may use the rooms whose names start with `$`.
    #[doc(hidden)]
    Hub,
}

impl From<Principal> for Credential {
    fn from(principal: Principal) -> Self {
        Self::Trusted(principal)
    }
}

/// How far a link's token has got, before it may be checked.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Vetting {
    New,
    AwaitsRegistry,
    Ready,
}

#[derive(Debug)]
pub(crate) struct Identity {
    /// `None` until a token has been checked.
    pub(crate) caller: Option<Caller>,
    /// The request that presented the token in force.
    pub(crate) request: u64,
    pub(crate) expires: Option<Instant>,
    /// The request whose token is being checked, and the token until it is handed out.
    pub(crate) check: Option<(u64, Option<Token>)>,
    /// The token that was last handed out, and whether that was to check it once more.
    pub(crate) token: Option<Token>,
    pub(crate) is_rechecked: bool,
    pub(crate) vetting: Vetting,
    opened: Instant,
    early_parts: u8,
}

impl Identity {
    pub(crate) fn new(credential: Credential, opened: Instant) -> Self {
        let (caller, check) = match credential {
            Credential::Trusted(principal) => (Some(Caller::Trusted(principal)), None),
            Credential::Hub => (Some(Caller::Hub), None),
            Credential::Token(token) => (None, token.map(|token| (0, Some(token)))),
        };
        Self {
            caller,
            request: 0,
            expires: None,
            check,
            token: None,
            is_rechecked: false,
            vetting: Vetting::New,
            opened,
            early_parts: 0,
        }
    }

    pub(crate) fn needs_token(&self) -> bool {
        !matches!(self.caller, Some(Caller::Trusted(_) | Caller::Hub))
    }

    pub(crate) fn present(&mut self, request: u64, token: Token) {
        if self.needs_token() && request >= self.request {
            (self.check, self.is_rechecked) = (Some((request, Some(token))), false);
        }
    }

    /// The keys or the rules have changed. A check that is under way may have used the old ones.
    pub(crate) fn check_again(&mut self) {
        match &mut self.check {
            Some((_, token)) => *token = token.take().or_else(|| self.token.clone()),
            None => {
                self.check = self.token.clone().map(|token| (self.request, Some(token)));
                self.is_rechecked = true;
            }
        }
    }

    pub(crate) fn has_expired(&self, now: Instant) -> bool {
        self.expires.is_some_and(|expires| expires <= now)
    }

    pub(crate) fn caller(&self) -> Result<&Caller, TokenFault> {
        self.caller.as_ref().ok_or(TokenFault::Missing)
    }

    /// For a link that has not introduced itself yet.
    pub(crate) fn check_deadline(&self, now: Instant, timing: &Timing) -> Result<(), LinkError> {
        let is_late = now.saturating_duration_since(self.opened) >= timing.handshake;
        if is_late { Err(LinkError::Slow(timing.handshake)) } else { Ok(()) }
    }

    /// For the same.
    pub(crate) fn count_part(&mut self) -> Result<(), LinkError> {
        self.early_parts = self.early_parts.saturating_add(1);
        if self.early_parts > EARLY_PARTS { Err(LinkError::Premature) } else { Ok(()) }
    }
}
