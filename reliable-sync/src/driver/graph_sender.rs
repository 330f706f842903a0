//! Sending snapshots and deltas until they are acknowledged.

use std::sync::Arc;
use std::time::Instant;

use syncline_wire::Epoch;
use syncline_wire::plain::{Frame, Snapshot};

use super::retry::Retry;
use super::{DriverConfig, Opening};
use crate::outbox::Entry;
use crate::{Lane, Outbox};

#[derive(Debug)]
pub(super) struct GraphSender {
    pub(super) opening: Opening,
    phase: Phase,
    /// Nothing that the peer has counts, until it acknowledges a snapshot.
    pub(super) is_fresh: bool,
    /// Whether the peer has said where it stands, on this connection.
    has_cursor: bool,
    /// The last epoch sent on this connection.
    sent: u64,
    /// A snapshot that the peer needs, until it is acknowledged. It is never stored: after a
    /// restart the application makes a fresh one.
    snapshot: Option<(u64, Arc<Frame>)>,
    pub(super) retry: Retry,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Phase {
    AwaitingCursor,
    NeedsSnapshot,
    AwaitingSnapshot,
    SnapshotDue,
    Streaming,
}

impl GraphSender {
    pub(super) fn new(config: &DriverConfig) -> Self {
        Self {
            opening: config.opening,
            phase: Phase::Streaming,
            is_fresh: false,
            has_cursor: false,
            sent: 0,
            snapshot: None,
            retry: Retry::new(config),
        }
    }

    pub(super) fn connected(&mut self, outbox: &Outbox, now: Instant) {
        self.retry.succeed();
        self.snapshot.take_if(|(epoch, _)| !owes_queue_ops_after(outbox, *epoch));
        self.has_cursor = self.opening == Opening::Snapshot;
        self.sent = outbox.lane(Lane::Graph).acknowledged;
        self.phase = match self.opening {
            Opening::Snapshot => Phase::NeedsSnapshot,
            Opening::Replay if self.is_fresh && self.snapshot.is_none() => Phase::NeedsSnapshot,
            Opening::Replay => {
                // A peer that never names its cursor gets everything once this has passed.
                self.retry.arm(now);
                Phase::AwaitingCursor
            }
        };
    }

    /// Whether to ask the application for a snapshot now.
    pub(super) fn take_request(&mut self) -> bool {
        let is_needed = self.phase == Phase::NeedsSnapshot;
        if is_needed {
            self.phase = Phase::AwaitingSnapshot;
        }
        is_needed
    }

    pub(super) fn provide(&mut self, snapshot: Snapshot) {
        self.snapshot = Some((snapshot.epoch.get(), Arc::new(Frame::Snapshot(snapshot))));
        (self.phase, self.has_cursor) = (Phase::SnapshotDue, true);
    }

    pub(super) fn acknowledged(&mut self, through: Epoch, outbox: &mut Outbox) {
        let lane = outbox.lane(Lane::Graph);
        let is_plausible = (lane.acknowledged..=lane.exposed).contains(&through.get());
        // Until the peer has a snapshot that it needs, its epochs may be those of another history.
        if !matches!(self.phase, Phase::AwaitingCursor | Phase::Streaming) {
            return;
        }
        if !std::mem::replace(&mut self.has_cursor, true) {
            self.retry.succeed();
            self.sent = lane.acknowledged;
            self.phase = match &self.snapshot {
                Some((epoch, _)) if !is_plausible || through.get() < *epoch => Phase::SnapshotDue,
                _ if is_plausible => Phase::Streaming,
                _ => Phase::NeedsSnapshot,
            };
        }
        if !is_plausible || self.snapshot.as_ref().is_some_and(|(epoch, _)| through.get() < *epoch)
        {
            return;
        }
        self.is_fresh = false;
        self.sent = self.sent.max(through.get());
        if outbox.acknowledge(through) | self.snapshot.take().is_some() {
            self.retry.succeed();
        }
    }

    pub(super) fn resync(&mut self, from: Epoch, outbox: &Outbox) {
        let lane = outbox.lane(Lane::Graph);
        let follows =
            |frame: &Frame| !matches!(frame, Frame::Delta(delta) if delta.base_epoch != from);
        let can_replay = from.get() <= lane.exposed
            && lane.after(from.get()).next().is_some_and(|next| follows(&next.frame));
        self.has_cursor = true;
        // A new snapshot would skip the queue items that the peer has missed.
        match (self.phase, &self.snapshot) {
            (Phase::NeedsSnapshot | Phase::AwaitingSnapshot | Phase::SnapshotDue, _) => {}
            (_, Some((epoch, _))) if owes_queue_ops_after(outbox, *epoch) => {
                self.phase = Phase::SnapshotDue
            }
            (_, None) if can_replay && lane.has_queue_ops() => {
                (self.phase, self.sent) = (Phase::Streaming, from.get())
            }
            _ => self.phase = Phase::NeedsSnapshot,
        }
    }

    /// Goes back to the first thing that is not acknowledged.
    pub(super) fn resend(&mut self, outbox: &Outbox) {
        self.sent = outbox.lane(Lane::Graph).acknowledged;
        if matches!(self.phase, Phase::AwaitingCursor | Phase::Streaming) {
            let is_due = self.snapshot.is_some() && self.has_cursor;
            self.phase = if is_due { Phase::SnapshotDue } else { Phase::Streaming };
        }
    }

    pub(super) fn poll_transmit(
        &mut self,
        outbox: &mut Outbox,
        now: Instant,
    ) -> Option<Arc<Frame>> {
        let lane = outbox.lane_mut(Lane::Graph);
        let next = match self.phase {
            Phase::SnapshotDue => self.snapshot.clone().filter(|(epoch, _)| *epoch <= lane.stored),
            Phase::Streaming => {
                // A peer adopts a connection's first snapshot at any epoch. So while its cursor is
                // unknown, it gets none that it may have moved on from, and asks if it needs one.
                let may_rewind = |entry: &&Entry| {
                    !self.has_cursor
                        && entry.position < lane.exposed
                        && matches!(*entry.frame, Frame::Snapshot(_))
                };
                lane.after(self.sent)
                    .find(|entry| !may_rewind(entry))
                    .map(|entry| (entry.position, Arc::clone(&entry.frame)))
            }
            _ => return None,
        };
        if let Some((epoch, _)) = next {
            (self.phase, self.sent) = (Phase::Streaming, epoch);
            lane.exposed = lane.exposed.max(epoch);
        }
        if next.is_some() || self.sent > lane.acknowledged {
            self.retry.arm(now);
        }
        next.map(|(_, frame)| frame)
    }
}

fn owes_queue_ops_after(outbox: &Outbox, epoch: u64) -> bool {
    let lane = outbox.lane(Lane::Graph);
    lane.has_queue_ops() && lane.head > epoch
}
