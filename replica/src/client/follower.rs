//! A room's subscription: how far it has got, and when to ask again.
//!
//! Whatever goes missing, a delta, a page, a save or an outcome, the cure is the same: subscribe
//! again from the cursor, catch up, and resend what is still queued.

use std::collections::BTreeMap;
use std::time::Instant;

use syncline_reliable_sync::{Action, Backoff, Coordinator};
use syncline_wire::native::{Cell, Cursor, Delta, SnapshotPage};
use syncline_wire::{Epoch, Key};

use crate::Timing;
use crate::store::RoomHead;

#[derive(Debug)]
pub(super) struct Follower {
    cursor: Cursor,
    coordinator: Coordinator,
    heard: Epoch,
    phase: Phase,
    staged: Option<Staged>,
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
    /// Saves are sent once the cursor reaches `resumed_at`, by when the log has named those that
    /// the hub already has.
    Following {
        resumed_at: Epoch,
    },
}

#[derive(Debug)]
struct Staged {
    cursor: Cursor,
    pages: u64,
    cells: BTreeMap<Key, Cell>,
}

impl Follower {
    pub(super) fn new(head: RoomHead, timing: &Timing, seed: u64) -> Self {
        Self {
            cursor: head.cursor,
            coordinator: Coordinator::new(head.cursor.epoch),
            heard: head.heard,
            phase: Phase::Due,
            staged: None,
            log_deadline: None,
            answer_deadline: None,
            patience: Backoff::new(timing.request, timing.request * 8, seed),
            pause: Backoff::new(timing.first_retry, timing.longest_retry, !seed),
        }
    }

    pub(super) fn cursor(&self) -> Cursor {
        self.cursor
    }

    pub(super) fn heard(&self) -> Epoch {
        self.heard
    }

    pub(super) fn is_following(&self) -> bool {
        matches!(self.phase, Phase::Following { .. })
    }

    pub(super) fn is_behind(&self) -> bool {
        self.cursor.epoch < self.heard
    }

    pub(super) fn may_submit(&self) -> bool {
        matches!(self.phase, Phase::Following { resumed_at } if resumed_at <= self.cursor.epoch)
    }

    pub(super) fn hear(&mut self, epoch: Epoch) {
        self.heard = self.heard.max(epoch);
    }

    pub(super) fn start_over(&mut self) {
        self.phase = Phase::Due;
        self.clear_deadlines();
    }

    /// Returns whether there was one.
    pub(super) fn clear_deadlines(&mut self) -> bool {
        self.log_deadline.take().or(self.answer_deadline.take()).is_some()
    }

    /// Whether to send a subscription now.
    pub(super) fn take_due(&mut self) -> bool {
        let is_due = self.phase == Phase::Due;
        if is_due {
            self.phase = Phase::Subscribed;
        }
        is_due
    }

    pub(super) fn pause(&mut self, now: Instant) {
        self.start_over();
        self.phase = Phase::Paused { until: now + self.pause.delay() };
        self.pause.failed();
    }

    pub(super) fn resumed(&mut self, epoch: Epoch) {
        if self.phase == Phase::Subscribed {
            self.phase = Phase::Following { resumed_at: epoch };
            self.heard = epoch.max(self.cursor.epoch);
            self.staged = None;
            self.log_advanced();
        }
    }

    /// Whether a delta is the next one. If so, the cursor moves over it.
    pub(super) fn admit(&mut self, delta: &Delta) -> bool {
        self.hear(delta.cursor.epoch);
        match self.coordinator.delta(delta.base_epoch, delta.cursor.epoch) {
            Action::Apply => {
                self.cursor = delta.cursor;
                self.log_advanced();
                return true;
            }
            Action::RequestSnapshot { .. } if self.is_following() => self.start_over(),
            _ => {}
        }
        false
    }

    /// Whether a page is the next of a snapshot that would move the cursor on.
    pub(super) fn wants(&self, page: &SnapshotPage) -> bool {
        let continues =
            |staged: &Staged| staged.cursor == page.cursor && staged.pages == page.index;
        page.cursor.epoch > self.cursor.epoch
            && (page.index == 0 || self.staged.as_ref().is_some_and(continues))
    }

    /// Keeps a wanted page. After the last, the cursor moves and all the cells are returned.
    pub(super) fn stage(&mut self, page: &mut SnapshotPage) -> Option<BTreeMap<Key, Cell>> {
        let fresh = Staged { cursor: page.cursor, pages: 0, cells: BTreeMap::new() };
        let mut staged = self.staged.take().filter(|_| page.index > 0).unwrap_or(fresh);
        staged.cells.extend(page.cells.drain(..).map(|cell| (cell.key.clone(), cell)));
        staged.pages += 1;
        self.hear(page.cursor.epoch);
        self.log_advanced();
        if !page.last {
            self.staged = Some(staged);
            return None;
        }
        self.cursor = page.cursor;
        self.coordinator.snapshot(page.cursor.epoch);
        self.resumed(page.cursor.epoch);
        Some(staged.cells)
    }

    fn log_advanced(&mut self) {
        self.log_deadline = None;
    }

    pub(super) fn save_answered(&mut self) {
        self.answer_deadline = None;
    }

    /// Notes that the hub is serving the room well, so that waits are short again.
    pub(super) fn recovered(&mut self) {
        self.patience.succeeded();
        self.pause.succeeded();
    }

    /// Sets a deadline for whatever is awaited, and has none yet.
    pub(super) fn arm(&mut self, has_in_flight: bool, now: Instant) {
        let awaits_log =
            self.phase == Phase::Subscribed || (self.is_following() && self.is_behind());
        let awaits_answer = self.is_following() && has_in_flight;
        for (is_awaited, deadline) in
            [(awaits_log, &mut self.log_deadline), (awaits_answer, &mut self.answer_deadline)]
        {
            *deadline = is_awaited.then(|| deadline.unwrap_or_else(|| now + self.patience.delay()));
        }
    }

    pub(super) fn deadline(&self) -> Option<Instant> {
        match self.phase {
            Phase::Paused { until } => Some(until),
            _ => self.log_deadline.into_iter().chain(self.answer_deadline).min(),
        }
    }

    pub(super) fn handle_timeout(&mut self, now: Instant) {
        if self.deadline().is_some_and(|deadline| deadline <= now) {
            if !matches!(self.phase, Phase::Paused { .. }) {
                self.patience.failed();
            }
            self.start_over();
        }
    }
}
