//! Sending snapshots and deltas until they are acknowledged.

use std::sync::Arc;
use std::time::Instant;

use syncline_wire::Epoch;
use syncline_wire::plain::{Frame, Snapshot};

use super::retry::Retry;
use super::{DriverConfig, Opening};
use crate::{Lane, Outbox};

#[derive(Debug)]
pub(super) struct GraphSender {
    opening: Opening,
    phase: Phase,
    /// Nothing that the peer has counts, until it acknowledges a snapshot.
    pub(super) is_fresh: bool,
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
            sent: 0,
            snapshot: None,
            retry: Retry::new(config),
        }
    }

    pub(super) fn connected(&mut self, outbox: &Outbox, now: Instant) {
        self.retry.succeed();
        self.snapshot = None;
        self.sent = outbox.lane(Lane::Graph).acknowledged;
        self.phase = match self.opening {
            Opening::Snapshot => Phase::NeedsSnapshot,
            Opening::Replay if self.is_fresh => Phase::NeedsSnapshot,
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
        self.phase = Phase::SnapshotDue;
    }

    pub(super) fn acknowledged(&mut self, through: Epoch, outbox: &mut Outbox) {
        let lane = outbox.lane(Lane::Graph);
        let is_plausible = (lane.acknowledged..=lane.exposed).contains(&through.get());
        match self.phase {
            Phase::AwaitingCursor => {
                self.retry.succeed();
                self.phase = if is_plausible { Phase::Streaming } else { Phase::NeedsSnapshot };
            }
            Phase::Streaming => {}
            // Until the peer has the snapshot, its epochs may be those of another history.
            _ => return,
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
            |frame: &Frame| matches!(frame, Frame::Delta(delta) if delta.base_epoch == from);
        let can_replay = from.get() <= lane.exposed
            && lane.after(from.get()).next().is_some_and(|next| follows(&next.frame));
        match self.phase {
            Phase::NeedsSnapshot | Phase::AwaitingSnapshot | Phase::SnapshotDue => {}
            // A snapshot would skip the queue items that the peer has missed.
            _ if can_replay && lane.has_queue_ops() && self.snapshot.is_none() => {
                (self.phase, self.sent) = (Phase::Streaming, from.get());
            }
            _ => self.phase = Phase::NeedsSnapshot,
        }
    }

    /// Goes back to the first thing that is not acknowledged.
    pub(super) fn resend(&mut self, outbox: &Outbox) {
        self.sent = outbox.lane(Lane::Graph).acknowledged;
        if matches!(self.phase, Phase::AwaitingCursor | Phase::Streaming) {
            self.phase =
                if self.snapshot.is_some() { Phase::SnapshotDue } else { Phase::Streaming };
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
                lane.after(self.sent).next().map(|entry| (entry.position, Arc::clone(&entry.frame)))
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
