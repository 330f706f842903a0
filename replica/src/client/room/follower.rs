//! A room's subscription: how far it has got, and when to ask again.
//!
//! Whatever goes missing, a delta, a page, a save or an outcome, the cure is the same: subscribe
//! again from the cursor, catch up, and resend what is still queued.

use syncline_reliable_sync::{Action, Backoff, Coordinator};
use syncline_wire::Epoch;
use syncline_wire::native::{Cursor, Delta, Digest, KindSet, SnapshotPage};
use web_time::Instant;

use crate::Timing;
use crate::store::RoomHead;

/// The cursor of a room that was taken from the replica. No hub knows it, so if the room comes back,
/// it comes by a rewind, which finds any of the replica's saves that the hub has lost meanwhile.
pub(crate) const REMOVED: Cursor = Cursor { epoch: Epoch::ZERO, digest: Digest([0xff; 16]) };

#[derive(Debug)]
pub(crate) struct Follower {
    cursor: Cursor,
    coordinator: Coordinator,
    heard: Epoch,
    /// What a heartbeat has said ahead of the answer to the subscription.
    heard_early: Epoch,
    phase: Phase,
    is_ready: bool,
    /// Counts the subscriptions.
    request: u64,
    /// Whether the hub on this link has said that the cursor is not in its history.
    is_forked: bool,
    /// Whether it has said that it is.
    is_vouched: bool,
    rewinds: u64,
    /// The kinds of which it has every cell, and those that the link carries.
    kinds: KindSet,
    offered: KindSet,
    /// Whether the subscription asks for a snapshot, to get the cells of the kinds that it has missed.
    is_refilling: bool,
    /// Whether it is for more cells than are here, so that it needs one even at the same epoch.
    pub(crate) is_widening: bool,
    parking: Option<Parking>,
    /// Two deadlines, so that other writers' deltas cannot hide a lost save, nor outcomes a lost delta.
    log_deadline: Option<Instant>,
    answer_deadline: Option<Instant>,
    patience: Backoff,
    pause: Backoff,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Phase {
    /// A subscription is to be sent, as soon as there is a link.
    Due,
    /// The hub cannot serve the room now.
    Paused {
        until: Instant,
    },
    Subscribed,
    /// The hub has no such room for this replica. The queue is sent only to be settled.
    Barred,
    /// Saves are sent once the cursor reaches `resumed_at`, by when the log has named those that
    /// the hub already has.
    Following {
        resumed_at: Epoch,
    },
}

/// The hub has told the queue to wait.
#[derive(Debug)]
pub(crate) struct Parking {
    /// `None` for as long as the hub holds all writes.
    pub(crate) until: Option<Instant>,
    pub(crate) detail: String,
}

impl Follower {
    pub(crate) fn new(head: RoomHead, timing: &Timing, seed: u64) -> Self {
        Self {
            cursor: head.cursor,
            coordinator: Coordinator::new(head.cursor.epoch),
            heard: head.heard,
            heard_early: Epoch::ZERO,
            phase: Phase::Due,
            is_ready: head.is_ready,
            request: 0,
            is_forked: false,
            is_vouched: false,
            rewinds: 0,
            kinds: head.kinds,
            offered: head.kinds,
            is_refilling: false,
            is_widening: false,
            parking: None,
            log_deadline: None,
            answer_deadline: None,
            patience: Backoff::new(timing.request, timing.request * 8, seed),
            pause: Backoff::new(timing.first_retry, timing.longest_retry, !seed),
        }
    }

    pub(crate) fn cursor(&self) -> Cursor {
        self.cursor
    }

    pub(crate) fn request(&self) -> u64 {
        self.request
    }

    /// Keeps clear of the answers to an earlier opening of the room on the same link.
    pub(crate) fn number_after(&mut self, request: u64) {
        self.request = request;
    }

    pub(crate) fn heard(&self) -> Epoch {
        self.heard
    }

    pub(crate) fn is_following(&self) -> bool {
        matches!(self.phase, Phase::Following { .. })
    }

    pub(crate) fn is_barred(&self) -> bool {
        self.phase == Phase::Barred
    }

    /// Whether the hub has said where the room stands.
    pub(crate) fn is_answered(&self) -> bool {
        self.is_following() || self.is_barred()
    }

    /// Forgets how far it had got. `has_past` says whether the hub may have any of its saves.
    pub(crate) fn bar(&mut self, has_past: bool) {
        if has_past || self.is_ready {
            self.cursor = REMOVED;
        }
        self.coordinator = Coordinator::new(Epoch::ZERO);
        (self.heard, self.is_ready, self.is_forked) = (Epoch::ZERO, false, false);
        (self.phase, self.is_widening) = (Phase::Barred, false);
        self.clear_deadlines();
    }

    /// Whether the hub on this link is known to have all that is confirmed here.
    pub(crate) fn is_vouched(&self) -> bool {
        self.is_vouched
    }

    pub(crate) fn is_behind(&self) -> bool {
        self.cursor.epoch < self.heard || self.lacks_kinds() || self.is_widening
    }

    pub(crate) fn kinds(&self) -> KindSet {
        self.kinds
    }

    /// Whether the hub may have cells that it has not sent, since this replica once did not know their kind.
    pub(crate) fn lacks_kinds(&self) -> bool {
        !self.kinds.includes(self.offered) && !self.is_barred()
    }

    pub(crate) fn is_refilling(&self) -> bool {
        self.is_refilling
    }

    /// For a subscription on a link with these kinds. `is_empty` says that nothing is confirmed or staged.
    pub(crate) fn offer(&mut self, kinds: KindSet, is_empty: bool) {
        (self.offered, self.kinds) =
            (kinds, if is_empty { kinds } else { self.kinds.intersection(kinds) });
    }

    /// Asks for that snapshot, once the hub has vouched for the cursor.
    fn refill_if_needed(&mut self) {
        if self.lacks_kinds() && !self.is_refilling {
            self.start_over();
            self.is_refilling = true;
        }
    }

    pub(crate) fn is_ready(&self) -> bool {
        self.is_ready
    }

    /// Whether the next snapshot takes the room to another history.
    pub(crate) fn is_rewinding(&self) -> bool {
        self.is_forked
    }

    /// How often it has been.
    pub(crate) fn rewinds(&self) -> u64 {
        self.rewinds
    }

    /// Whether the log has named every queued save that the hub had when the subscription began.
    pub(crate) fn has_caught_up(&self) -> bool {
        matches!(self.phase, Phase::Following { resumed_at } if resumed_at <= self.cursor.epoch)
    }

    pub(crate) fn may_submit(&self) -> bool {
        self.parking.is_none() && (self.has_caught_up() || self.is_barred())
    }

    pub(crate) fn hear(&mut self, epoch: Epoch) {
        self.heard = self.heard.max(epoch);
    }

    /// A snapshot may be older than a heartbeat that has overtaken it.
    pub(crate) fn hear_early(&mut self, epoch: Epoch) {
        if self.phase == Phase::Subscribed {
            self.heard_early = epoch;
        }
    }

    pub(crate) fn parking(&self) -> Option<&Parking> {
        self.parking.as_ref()
    }

    pub(crate) fn park(&mut self, parking: Parking) {
        self.parking = Some(parking);
    }

    pub(crate) fn hold_lifted(&mut self) {
        self.parking.take_if(|parking| parking.until.is_none());
    }

    pub(crate) fn subscribe_again(&mut self) {
        if matches!(self.phase, Phase::Subscribed | Phase::Following { .. }) {
            self.start_over();
        }
    }

    /// Makes the cursor one that no hub knows, so that the next subscription rewinds the room.
    pub(crate) fn disown_cursor(&mut self) {
        self.cursor.digest = Digest::default();
        self.subscribe_again();
    }

    pub(crate) fn start_over(&mut self) {
        (self.phase, self.is_refilling, self.heard_early) = (Phase::Due, false, Epoch::ZERO);
        self.clear_deadlines();
    }

    /// The next link may be to a hub with another history, or another mind.
    pub(crate) fn disconnected(&mut self) {
        (self.is_forked, self.is_vouched, self.parking) = (false, false, None);
        self.start_over();
    }

    /// Returns whether there was one.
    pub(crate) fn clear_deadlines(&mut self) -> bool {
        self.log_deadline.take().or(self.answer_deadline.take()).is_some()
    }

    /// The number of a subscription to send now, if one is due.
    pub(crate) fn take_due(&mut self) -> Option<u64> {
        (self.phase == Phase::Due).then(|| {
            (self.phase, self.request) = (Phase::Subscribed, self.request + 1);
            self.request
        })
    }

    pub(crate) fn pause(&mut self, now: Instant) {
        self.start_over();
        // The hub may be about to read another history from its store.
        self.is_vouched = false;
        self.phase = Phase::Paused { until: now + self.pause.delay() };
        self.pause.failed();
    }

    /// Whether this subscription is the latest, and has no answer yet.
    pub(crate) fn is_awaiting(&self, request: u64) -> bool {
        self.phase == Phase::Subscribed && request == self.request
    }

    fn awaits(&self, request: u64) -> bool {
        self.is_awaiting(request) && !self.is_forked
    }

    /// Returns whether that answers the subscription.
    pub(crate) fn resumed(&mut self, request: u64, epoch: Epoch) -> bool {
        let is_awaited = self.awaits(request);
        if is_awaited {
            self.follow(epoch);
            self.refill_if_needed();
        } else {
            self.doubt_refusal(request);
        }
        is_awaited
    }

    /// A refusal that the answer to the latest subscription follows was of an earlier one. No heartbeat
    /// would list the room if it has forked, or the hub ends this subscription too.
    fn doubt_refusal(&mut self, request: u64) {
        if self.is_barred() && request == self.request {
            self.start_over();
        }
    }

    pub(crate) fn forked(&mut self, request: u64) {
        if self.awaits(request) {
            (self.is_forked, self.is_vouched) = (true, false);
            self.start_over();
        } else {
            self.doubt_refusal(request);
        }
    }

    /// Returns whether that answers the subscription. It then goes on from the deletion, as from a rewind.
    pub(crate) fn deleted(&mut self, request: u64, cursor: Cursor) -> bool {
        let is_awaited =
            request == self.request && (self.phase == Phase::Subscribed || self.is_following());
        if is_awaited {
            (self.is_forked, self.is_refilling, self.kinds) = (true, false, self.offered);
            self.installed(cursor);
            self.hear(cursor.epoch);
            self.start_over();
        }
        is_awaited
    }

    fn follow(&mut self, resumed_at: Epoch) {
        (self.phase, self.is_ready, self.is_vouched) =
            (Phase::Following { resumed_at }, true, true);
        self.heard = resumed_at.max(self.cursor.epoch).max(std::mem::take(&mut self.heard_early));
        self.log_advanced();
    }

    /// Whether a delta is the next one. If so, the cursor moves over it.
    pub(crate) fn admit(&mut self, delta: &Delta) -> bool {
        // Until the hub has vouched for the cursor, an epoch that fits may be another history's.
        if !self.is_following() {
            return false;
        }
        match self.coordinator.delta(delta.base_epoch, delta.cursor.epoch) {
            Action::Apply => {
                self.cursor = delta.cursor;
                self.log_advanced();
                return true;
            }
            Action::RequestSnapshot { .. } => self.start_over(),
            _ => {}
        }
        false
    }

    /// Whether a page is of a snapshot that would move the cursor on, or was asked to rewind it.
    pub(crate) fn wants(&self, page: &SnapshotPage) -> bool {
        let is_news = match self.is_refilling {
            // The hub vouches again first, so this cannot be another history's.
            true => self.is_following() && page.cursor.epoch >= self.cursor.epoch,
            false if self.is_widening => self.is_forked || page.cursor.epoch >= self.cursor.epoch,
            false => self.is_forked || page.cursor.epoch > self.cursor.epoch,
        };
        page.request == self.request
            && (self.phase == Phase::Subscribed || self.is_following())
            && is_news
    }

    pub(crate) fn installed(&mut self, cursor: Cursor) {
        self.rewinds += u64::from(std::mem::take(&mut self.is_forked));
        (self.cursor, self.is_widening) = (cursor, false);
        self.coordinator.snapshot(cursor.epoch);
        if !self.is_following() {
            self.follow(cursor.epoch);
        }
        if std::mem::take(&mut self.is_refilling) {
            self.kinds = self.offered;
        }
        self.refill_if_needed();
    }

    pub(crate) fn log_advanced(&mut self) {
        self.log_deadline = None;
    }

    pub(crate) fn save_answered(&mut self) {
        self.answer_deadline = None;
    }

    /// Notes that the hub is serving the room well, so that waits are short again.
    pub(crate) fn recovered(&mut self) {
        self.patience.succeeded();
        self.pause.succeeded();
    }

    /// Sets a deadline for whatever is awaited, and has none yet.
    pub(crate) fn arm(&mut self, has_in_flight: bool, now: Instant) {
        let awaits_log =
            self.phase == Phase::Subscribed || (self.is_following() && self.is_behind());
        let awaits_answer = self.is_answered() && has_in_flight;
        for (is_awaited, deadline) in
            [(awaits_log, &mut self.log_deadline), (awaits_answer, &mut self.answer_deadline)]
        {
            *deadline = is_awaited.then(|| deadline.unwrap_or_else(|| now + self.patience.delay()));
        }
    }

    fn request_deadline(&self) -> Option<Instant> {
        match self.phase {
            Phase::Paused { until } => Some(until),
            _ => self.log_deadline.into_iter().chain(self.answer_deadline).min(),
        }
    }

    pub(crate) fn deadline(&self) -> Option<Instant> {
        let parked_until = self.parking.as_ref().and_then(|parking| parking.until);
        self.request_deadline().into_iter().chain(parked_until).min()
    }

    pub(crate) fn handle_timeout(&mut self, now: Instant) {
        self.parking.take_if(|parking| parking.until.is_some_and(|until| until <= now));
        if self.request_deadline().is_some_and(|deadline| deadline <= now) {
            if !matches!(self.phase, Phase::Paused { .. }) {
                self.patience.failed();
            }
            self.start_over();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_room_is_behind_a_heartbeat_that_has_overtaken_its_snapshot() {
        let mut follower = Follower::new(RoomHead::default(), &Timing::default(), 0);
        follower.take_due().unwrap();
        follower.hear_early(Epoch::new(4));
        follower.installed(Cursor { epoch: Epoch::new(3), ..Cursor::default() });
        assert!(follower.is_behind());
    }

    #[test]
    fn a_forked_room_subscribes_again_though_an_old_refusal_came_after_its_subscription() {
        let mut follower = Follower::new(RoomHead::default(), &Timing::default(), 0);
        let request = follower.take_due().unwrap();
        follower.bar(false);
        assert_eq!(follower.take_due(), None);
        follower.forked(request);
        assert_eq!(follower.take_due(), Some(request + 1));
    }
}
