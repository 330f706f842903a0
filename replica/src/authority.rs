//! The hub's side: ordering saves into each room's log, and serving that log.
//!
//! A save comes in on one of the `links`. `requests` puts it in an inbox in `rooms`, from where a job takes it to
//! its `room`. That asks the `judge` whether it fits, and the app's `rules` whether it may. `storage` hands out
//! the job and then its commit, and only after that is the save answered.

// Each module uses only those above it.
mod access;
mod counts;
mod judge;
mod known_blobs;
mod rate_limit;

mod rules;
mod settings;

mod admission;
mod blob_task;
mod room;

mod links;

mod rooms;

mod cluster;
mod directory;
mod gate;

// With this file, the methods of `Authority`.
mod blobs;
mod direct;
mod inquiries;
mod requests;
mod storage;

use std::mem;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use syncline_wire::RoomName;
use syncline_wire::native::{Token, TokenFault};
use web_time::{Instant, SystemTime};

pub use self::access::{Access, LinkId, Who};
pub use self::admission::ADMISSIONS_ROOM;
pub(crate) use self::admission::is_reserved;
pub use self::blob_task::{BlobResult, BlobTask, BlobWork};
use self::blobs::Uploads;
use self::cluster::Cluster;
pub use self::counts::Counts;
use self::directory::Directory;
use self::gate::Gate;
use self::known_blobs::KnownBlobs;
pub use self::links::{
    Credential, Decoded, Decoder, Encoded, Encoding, Outgoing, PlainTerms, Request, Response,
    Transmit,
};
use self::links::{Link, Links, Served, Vetting};
use self::rate_limit::RateLimits;
pub use self::room::{CellPage, CellRange, Image, Proposal, Reading, SaveRange, close_admissions};
use self::rooms::Rooms;
pub use self::rooms::{HubWork, Job, JobResult};
pub(crate) use self::rules::Context;
pub use self::rules::{
    ChartEvent, ChartRule, Denial, Mutation, Review, Rules, RulesError, Transitions, Unique,
};
use self::settings::Settings;
use crate::{Limits, LinkError, Retention, Timing};

/// Tokens that expire close together are dealt with together, at most this late.
const EXPIRY_GRAIN: Duration = Duration::from_millis(20);

/// A hub, without sockets, clock or disk.
///
/// Give it links and their frames. Run the tasks from [`poll_storage`](Self::poll_storage), and
/// send what [`poll_transmit`](Self::poll_transmit) returns whenever a link can take more. Saves
/// wait in their room while it is being written, so each commit takes all that arrived during the
/// last, and nothing leaves before its commit.
#[derive(Debug)]
pub struct Authority {
    settings: Arc<Settings>,
    links: Links,
    rooms: Rooms,
    gate: Gate,
    directory: Directory,
    blobs: KnownBlobs,
    uploads: Uploads,
    rates: RateLimits,
    /// Set if other hubs write its store too.
    cluster: Option<Cluster>,
    /// Why writes are held, if they are.
    hold: Option<Arc<str>>,
    next_sweep: Instant,
    /// The last moment for which it was told the time of day.
    clock: Option<(Instant, SystemTime)>,
}

impl Authority {
    /// A hub with no links, and no rooms in memory.
    pub fn new(limits: Limits, timing: Timing, now: Instant) -> Self {
        let (limits, timing) = (limits.clone().within(limits.frame_bytes), timing.clamped());
        Self {
            rates: RateLimits::new(&limits),
            settings: Arc::new(Settings {
                limits,
                timing,
                rules: Rules::new(),
                retention: Retention::None,
            }),
            links: Links::default(),
            rooms: Rooms::default(),
            gate: Gate::default(),
            directory: Directory::default(),
            blobs: KnownBlobs::default(),
            uploads: Uploads::default(),
            cluster: None,
            hold: None,
            next_sweep: now,
            clock: None,
        }
    }

    /// Applies an app's rules to every save. If they fail their [check](Rules::check), so does every save.
    #[must_use]
    pub fn with_rules(mut self, rules: Rules) -> Self {
        self.set_rules(rules);
        self
    }

    /// Replaces them, for the saves that it decides from now on.
    pub fn set_rules(&mut self, rules: Rules) {
        Arc::make_mut(&mut self.settings).rules = rules;
    }

    /// Hands out the token of every link once more, since the keys or the rights have changed.
    pub fn check_tokens_again(&mut self) {
        self.links.check_tokens_again();
    }

    /// Holds all writes for a reason that replicas are told, or lifts the hold. Meanwhile no new
    /// save is decided, queues wait without traffic, and reading goes on.
    pub fn set_hold(&mut self, reason: Option<String>) {
        if mem::replace(&mut self.hold, reason.map(Arc::from)).is_some() && self.hold.is_none() {
            self.links.send_heartbeats();
        }
    }

    /// Adds a link. Its first frame must be a handshake.
    pub fn connected(&mut self, credential: impl Into<Credential>, now: Instant) -> LinkId {
        self.add(Link::new(credential.into(), now))
    }

    /// Adds a plain lazily-ipc link, which mirrors one room and cannot write.
    pub fn connected_plain(
        &mut self,
        credential: impl Into<Credential>,
        terms: PlainTerms,
        now: Instant,
    ) -> LinkId {
        self.add(Link::plain(credential.into(), terms, &self.settings.limits, now))
    }

    /// Adds a link that carries something else, such as signaling, and takes no frames here. It is
    /// [let in](Self::is_let_in) and kept open only while it may write a room.
    pub fn connected_guest(
        &mut self,
        credential: impl Into<Credential>,
        room: RoomName,
        now: Instant,
    ) -> LinkId {
        self.add(Link::guest(credential.into(), room, now))
    }

    /// Whether a link's token has been checked, and it is not closing.
    pub fn is_let_in(&self, id: LinkId) -> bool {
        self.links.get(id).is_some_and(|link| link.identity.caller.is_some() && !link.is_closing())
    }

    fn add(&mut self, link: Link) -> LinkId {
        if link.identity.needs_token() {
            self.gate.checks_tokens = true;
            self.gate.want_registry(&mut self.rooms);
        }
        let id = self.links.add(link, &self.settings.limits);
        self.gate.apply_rights(id, &mut self.links, &mut self.rooms);
        id
    }

    /// Forgets a link. Saves that it has already delivered are still decided.
    pub fn disconnected(&mut self, id: LinkId) {
        let Some(link) = self.links.remove(id) else { return };
        self.directory.disconnected(id);
        link.rooms().for_each(|room| self.rooms.unsubscribe(id, room, &mut self.links));
    }

    /// A token that a link has presented. Check it, and call [`checked`](Self::checked).
    pub fn poll_token(&mut self, id: LinkId) -> Option<Token> {
        let identity = &mut self.links.get_mut(id)?.identity;
        let (_, token) = identity.check.as_mut()?;
        // Nobody is let in before the revocations are known. Another hub may have made some just now.
        match (&mut self.cluster, identity.vetting) {
            (None, _) | (_, Vetting::Ready) => {
                let token = token.take_if(|_| self.gate.registry.is_loaded())?;
                return Some(identity.token.insert(token).clone());
            }
            (Some(_), Vetting::AwaitsRegistry) => {}
            (Some(cluster), Vetting::New) => {
                identity.vetting = Vetting::AwaitsRegistry;
                cluster.registry.next.tokens.insert(id);
                self.want_fresh_registry();
            }
        }
        None
    }

    /// Takes the verdict on a token. A refusal closes the link.
    pub fn checked(
        &mut self,
        id: LinkId,
        verdict: Result<Access, TokenFault>,
        now: Instant,
        wall: SystemTime,
    ) {
        let Some(link) = self.links.wake(id) else { return };
        // If it is to be handed out again, this verdict is of other keys.
        let Some((request, _)) = link.identity.check.take_if(|(_, token)| token.is_none()) else {
            return;
        };
        (link.identity.request, link.identity.vetting) = (request, Vetting::New);
        if link.identity.is_rechecked && verdict == Err(TokenFault::Unchecked) {
            return;
        }
        let enter = |access| match link.is_closing() {
            true => Ok(false),
            false => self.gate.enter(link, access, &self.settings.timing, (now, wall)),
        };
        match verdict.map_err(LinkError::from).and_then(enter) {
            Ok(has_other_rights) => {
                self.next_sweep =
                    link.identity.expires.map_or(self.next_sweep, |at| at.min(self.next_sweep));
                if has_other_rights {
                    self.directory.rights_changed(id, &mut self.links);
                }
                self.gate.apply_rights(id, &mut self.links, &mut self.rooms);
            }
            Err(error) => link.close(error),
        }
    }

    /// Whether to read more from a link. While this is `false`, the peer is ahead of the disk or
    /// is not reading its answers.
    pub fn wants_input(&self, id: LinkId) -> bool {
        self.links.get(id).is_some_and(|link| link.wants_input(&self.settings.limits))
    }

    /// Whether a link is only sending its last frames. If the peer does not take them soon, drop it.
    pub fn is_closing(&self, id: LinkId) -> bool {
        self.links.get(id).is_none_or(Link::is_closing)
    }

    /// The links that may have more to send, or may want input again, since the last call.
    pub fn take_woken(&mut self) -> impl Iterator<Item = LinkId> + use<> {
        self.links.take_woken()
    }

    /// More of a long frame has arrived. Without this, a slow link would look like a silent one.
    pub fn receiving(&mut self, id: LinkId, now: Instant) {
        if let Some(link) = self.links.wake(id) {
            link.hear_part(now);
        }
    }

    /// Takes a frame. A bad one closes its link, with the reason, and affects nothing else.
    pub fn receive(&mut self, id: LinkId, frame: Bytes, now: Instant) {
        let Some(link) = self.links.wake(id) else { return };
        match link.decode(frame, &self.settings.limits, now) {
            Ok(Some(decoded)) => self.receive_decoded(id, decoded, now),
            Ok(None) => {}
            Err(error) => link.close(error),
        }
    }

    /// A decoder for all of a link's further frames, once it has introduced itself.
    #[doc(hidden)]
    pub fn decoder(&self, id: LinkId) -> Option<Decoder> {
        self.links.get(id)?.decoder()
    }

    /// Takes a frame from that.
    #[doc(hidden)]
    pub fn receive_decoded(&mut self, id: LinkId, decoded: Decoded, now: Instant) {
        if let Err(error) = self.route(id, decoded, now) {
            self.links.close(id, error);
        }
    }

    /// The next thing to send on a link. Call it only when the link can take more: a slow reader
    /// then costs no more than its place in each room's log.
    pub fn poll_transmit(&mut self, id: LinkId) -> Option<Transmit> {
        loop {
            let transmit = match self.poll_outgoing(id)? {
                Outgoing::Ready(transmit) => Some(transmit),
                Outgoing::Encode(encoding) => self.encoded(id, encoding.run()),
            };
            if transmit.is_some() {
                return transmit;
            }
        }
    }

    /// The same for a driver that encodes frames itself, so that links do not wait for each other.
    #[doc(hidden)]
    pub fn poll_outgoing(&mut self, id: LinkId) -> Option<Outgoing> {
        let (link, limits) = (self.links.get_mut(id)?, &self.settings.limits);
        let readiness = |link: &Link| (link.wants_input(limits), link.is_reading(limits));
        let (before, mut stopped) = (readiness(link), Vec::new());
        let rooms = &|name: &RoomName| self.rooms.get(name)?.view();
        let hub = Served {
            rooms,
            limits,
            registry: &self.gate.registry,
            is_holding: self.hold.is_some(),
        };
        let outgoing = link.poll_outgoing(&hub, &mut stopped);
        if readiness(link) != before {
            self.links.wake(id);
        }
        self.restart_feeds(id, stopped);
        outgoing
    }

    /// Takes such a frame, and returns what to send. If that is nothing, poll again.
    #[doc(hidden)]
    pub fn encoded(&mut self, id: LinkId, encoded: Encoded) -> Option<Transmit> {
        let mut stopped = Vec::new();
        let transmit =
            self.links.get_mut(id)?.encoded(encoded, &self.settings.limits, &mut stopped);
        if transmit.is_none() {
            self.links.wake(id);
        }
        self.restart_feeds(id, stopped);
        transmit
    }

    fn restart_feeds(&mut self, id: LinkId, stopped: Vec<RoomName>) {
        for name in stopped {
            match self.links.get_mut(id).and_then(|link| link.feed(&name)) {
                Some(_) => _ = self.rooms.update(&name, |slot| slot.subscribers.start(id)),
                None => self.rooms.unsubscribe(id, &name, &mut self.links),
            }
        }
    }

    /// Its figures now.
    pub fn counts(&self) -> Counts {
        let (rooms, cached_bytes) = (self.rooms.len() as u64, self.rooms.cached_bytes() as u64);
        Counts { rooms, cached_bytes, ..self.links.counts() }
    }

    /// When to call [`handle_timeout`](Self::handle_timeout). Only [`checked`](Self::checked) moves it up.
    pub fn next_deadline(&self) -> Instant {
        self.next_sweep
    }

    /// Closes silent, slow and expired links, and drops idle rooms from memory.
    pub fn handle_timeout(&mut self, now: Instant) {
        let timing = &self.settings.timing;
        let next_expiry = self.links.handle_timeout(now, timing);
        self.rooms.drop_idle(timing.idle_room, now);
        self.rooms.recount(self.settings.limits.cache_bytes);
        if self.gate.uses_registry {
            self.gate.want_registry(&mut self.rooms);
        }
        self.rates.forget_full(now);
        self.blobs.forget_old(now, timing);
        self.uploads.forget_old(now, timing);
        self.clock.into_iter().for_each(|(_, wall)| self.gate.early_tokens.forget_past(wall));
        let mut routine = now + timing.silence.min(timing.idle_room).min(timing.handshake) / 8;
        if let Some(cluster) = &mut self.cluster {
            routine =
                routine.min(cluster.handle_timeout(&mut self.links, &self.rooms, timing, now));
        }
        self.next_sweep = next_expiry.map_or(routine, |at| at.max(now + EXPIRY_GRAIN).min(routine));
    }

    /// Stops reading from every link. Each is closed once its waiting saves have been answered.
    pub fn drain(&mut self) {
        self.links.drain();
    }
}
