//! A replica's token: when to get another, and when to give up.

use std::time::Duration;

use serde::Serialize;
use syncline_wire::native::{Token, TokenFault};
use web_time::Instant;

use crate::Principal;
use crate::limits::FOREVER;

/// Renewals stop after this many in a row that get the replica no further.
const MAX_FRUITLESS: u8 = 3;

/// A token that ends no later than this after the one before is taken for the same. However short
/// tokens are, renewals are this far apart.
const SLACK: Duration = Duration::from_secs(1);

/// Why a replica wants a token.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum TokenNeed {
    /// It has none. One from a cache will do.
    First,
    /// The last one is about to expire.
    Expiring,
    /// The hub has refused the last one.
    Refused,
}

/// Why a replica has no token that its hub takes. Its saves stay queued.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, thiserror::Error)]
#[error("{detail}")]
#[non_exhaustive]
pub struct Unauthorized {
    /// What the hub last said.
    pub fault: TokenFault,
    /// For people.
    pub detail: String,
    /// Whether the replica has stopped trying until the app reauthorizes it.
    pub is_paused: bool,
}

#[derive(Debug)]
pub(crate) struct Credentials {
    token: Option<Token>,
    /// Counts the tokens.
    request: u64,
    pub(crate) can_renew: bool,
    interval: Duration,
    need: TokenNeed,
    is_fetching: bool,
    /// When the next renewal may be made, and when it should.
    allowed_at: Option<Instant>,
    wanted_at: Option<Instant>,
    renewed_at: Option<Instant>,
    fruitless: u8,
    /// When the longest-lived token that the hub has taken ends.
    horizon: Option<Instant>,
    trouble: Option<Unauthorized>,
}

impl Credentials {
    pub(crate) fn new(token: Option<Token>, can_renew: bool, interval: Duration) -> Self {
        Self {
            request: u64::from(token.is_some()),
            token,
            can_renew,
            interval,
            need: TokenNeed::First,
            is_fetching: false,
            allowed_at: None,
            wanted_at: None,
            renewed_at: None,
            fruitless: 0,
            horizon: None,
            trouble: None,
        }
    }

    pub(crate) fn trouble(&self) -> Option<&Unauthorized> {
        self.trouble.as_ref()
    }

    pub(crate) fn is_paused(&self) -> bool {
        self.trouble.as_ref().is_some_and(|trouble| trouble.is_paused)
    }

    pub(crate) fn current(&self) -> Option<(u64, &Token)> {
        Some((self.request, self.token.as_ref()?))
    }

    /// Until when a link would be of no use, since there is no token and none may be fetched.
    pub(crate) fn blocked_until(&self) -> Option<Instant> {
        self.allowed_at.filter(|_| self.token.is_none() && !self.is_fetching)
    }

    /// For a link that needs a token. Returns whether it has one, or may wait for one.
    pub(crate) fn can_serve(&mut self, now: Instant) -> bool {
        if self.token.is_none() && !self.can_renew {
            self.give_up(TokenFault::Missing, None);
        }
        !self.is_paused() && self.blocked_until().is_none_or(|until| until <= now)
    }

    /// When to fetch a token ahead of time. The last attempt is saved for after a refusal, since a
    /// provider may give the same token for as long as that lasts.
    pub(crate) fn renew_at(&self) -> Option<Instant> {
        let may_renew = self.can_renew && !self.is_fetching && self.fruitless + 1 < MAX_FRUITLESS;
        let wanted_at = self.wanted_at.filter(|_| may_renew && self.token.is_some())?;
        Some(self.allowed_at.map_or(wanted_at, |allowed_at| allowed_at.max(wanted_at)))
    }

    /// Call it only while the hub is in reach, so that being offline uses up no attempt.
    pub(crate) fn poll_need(&mut self, now: Instant) -> Option<TokenNeed> {
        let is_due = match self.token {
            Some(_) => self.renew_at().is_some_and(|at| at <= now),
            None => self.can_renew && !self.is_fetching && self.can_serve(now),
        };
        if !is_due {
            return None;
        }
        self.is_fetching = true;
        if self.need != TokenNeed::First || self.trouble.is_some() {
            (self.allowed_at, self.fruitless) = (Some(now + self.interval), self.fruitless + 1);
            self.renewed_at = Some(now);
            // If this brings nothing, the end of the token in hand is worth another try.
            self.horizon.filter(|end| *end > now).into_iter().for_each(|end| self.allow_by(end));
        }
        Some(self.need)
    }

    fn allow_by(&mut self, time: Instant) {
        let earliest = self.renewed_at.map_or(time, |last| time.max(last + SLACK));
        self.allowed_at = self.allowed_at.map(|at| at.min(earliest));
    }

    pub(crate) fn provided(&mut self, token: Result<Token, String>) {
        self.is_fetching = false;
        match token {
            Ok(token) => {
                (self.token, self.request, self.wanted_at) = (Some(token), self.request + 1, None)
            }
            Err(_) if self.token.is_some() || self.is_paused() => {}
            Err(cause) => {
                let fault = self.trouble.as_ref().map_or(TokenFault::Missing, |last| last.fault);
                self.fail(fault, Some(format!("the token provider failed: {cause}")))
            }
        }
    }

    pub(crate) fn accepted(&mut self, request: u64, lasts: Option<Duration>, now: Instant) {
        if request != self.request {
            return;
        }
        let lasts = lasts.map(|time| time.min(FOREVER));
        let end = now + lasts.unwrap_or(FOREVER);
        self.wanted_at = lasts.map(|time| now + time / 4 * 3);
        if self.horizon.is_none_or(|horizon| end > horizon + SLACK) {
            (self.horizon, self.fruitless) = (Some(end), 0);
            self.wanted_at.into_iter().for_each(|time| self.allow_by(time));
        }
        (self.need, self.trouble) = (TokenNeed::Expiring, None);
    }

    pub(crate) fn refused(&mut self, request: u64, fault: TokenFault) {
        match fault {
            TokenFault::Unchecked => {}
            TokenFault::Revoked => self.give_up(fault, None),
            // Its successor is here already.
            _ if (1..self.request).contains(&request) => {}
            _ if !self.can_renew => self.give_up(fault, None),
            _ => {
                (self.token, self.horizon, self.need) = (None, None, TokenNeed::Refused);
                self.fail(fault, None)
            }
        }
    }

    /// The token that `request` presented holds, but is not the replica's owner's.
    pub(crate) fn misattributed(&mut self, request: u64, bearer: &Principal, owner: &Principal) {
        if request == self.request {
            let (bearer, owner) = (bearer.as_str(), owner.as_str());
            let detail = format!(
                "the replica belongs to {owner:?}, and the token is for {bearer:?}; use another replica, or hand this one over"
            );
            self.give_up(TokenFault::OtherPrincipal, Some(detail));
        }
    }

    /// Tries the token again that was not the owner's.
    pub(crate) fn resume(&mut self) {
        self.trouble.take_if(|trouble| trouble.fault == TokenFault::OtherPrincipal);
    }

    fn fail(&mut self, fault: TokenFault, detail: Option<String>) {
        let detail = detail.unwrap_or_else(|| fault.to_string());
        if self.fruitless >= MAX_FRUITLESS && !self.is_fetching {
            return self.give_up(fault, Some(format!("{detail}, after {MAX_FRUITLESS} renewals")));
        }
        self.trouble = Some(Unauthorized { fault, detail, is_paused: false });
    }

    fn give_up(&mut self, fault: TokenFault, detail: Option<String>) {
        let detail = detail.unwrap_or_else(|| fault.to_string());
        self.trouble = Some(Unauthorized { fault, detail, is_paused: true });
    }

    /// A provider that has failed for lack of a network may work now.
    pub(crate) fn retry_provider(&mut self) {
        let is_final = |it: &Unauthorized| {
            matches!(it.fault, TokenFault::Revoked | TokenFault::OtherPrincipal)
        };
        if self.can_renew
            && self.token.is_none()
            && self.trouble.as_ref().is_some_and(|it| !is_final(it))
        {
            self.reauthorize(None);
        }
    }

    /// Starts afresh: with this token, or else with the provider's next, or else with the last.
    pub(crate) fn reauthorize(&mut self, token: Option<Token>) {
        let token = token.or_else(|| self.token.take().filter(|_| !self.can_renew));
        let (request, is_fetching) = (self.request + 1, self.is_fetching);
        *self = Self { request, is_fetching, ..Self::new(token, self.can_renew, self.interval) };
    }
}
