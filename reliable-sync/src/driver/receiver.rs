//! Deciding what to deliver, and acknowledging it once it is applied.

use std::collections::VecDeque;
use std::mem;
use std::time::Instant;

use syncline_wire::Epoch;
use syncline_wire::plain::{CrdtSync, Delta, Frame, OutboxAck, ResyncRequest};

use super::crdt_sender::answer_to;
use super::retry::Retry;
use super::{DriverConfig, Opening};
use crate::{Action, Coordinator};

/// Names a delivered frame to [`Driver::applied`](super::Driver::applied).
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Delivery(u64);

#[derive(Debug)]
pub(super) struct Receiver {
    opening: Opening,
    coordinator: Coordinator,
    /// Whether a snapshot or a delta has been delivered on this connection.
    has_started: bool,
    needs_snapshot: bool,
    is_request_due: bool,
    pub(super) retry: Retry,
    delivered: u64,
    unapplied: VecDeque<(Delivery, Answer)>,
    max_unapplied: usize,
    applied: Epoch,
    /// Whether `applied` is known to be an epoch of this connection's history.
    may_acknowledge: bool,
    is_ack_due: bool,
    frontiers_due: VecDeque<CrdtSync>,
}

/// What to tell the peer once a frame is applied.
#[derive(Debug)]
enum Answer {
    Epoch { epoch: Epoch, is_of_this_connection: bool },
    Frontier(CrdtSync),
    Nothing,
}

impl Receiver {
    pub(super) fn new(applied: Epoch, config: &DriverConfig) -> Self {
        Self {
            opening: config.opening,
            coordinator: Coordinator::new(applied),
            has_started: false,
            needs_snapshot: false,
            is_request_due: false,
            retry: Retry::new(config),
            delivered: 0,
            unapplied: VecDeque::new(),
            max_unapplied: config.unapplied_frames.max(1),
            applied,
            may_acknowledge: false,
            is_ack_due: false,
            frontiers_due: VecDeque::new(),
        }
    }

    pub(super) fn connected(&mut self) {
        let replays = self.opening == Opening::Replay;
        // A replay starts from the first acknowledgement, so that waits for all that was delivered.
        let mut is_last = replays;
        for (_, answer) in self.unapplied.iter_mut().rev() {
            if let Answer::Epoch { is_of_this_connection, .. } = answer {
                *is_of_this_connection = mem::take(&mut is_last);
            }
        }
        (self.has_started, self.may_acknowledge) = (false, is_last);
        self.retry.succeed();
        self.repeat();
    }

    /// Says again what the peer may not have heard.
    pub(super) fn repeat(&mut self) {
        self.is_ack_due = true;
        self.is_request_due = self.needs_snapshot;
    }

    pub(super) fn has_space(&self) -> bool {
        self.unapplied.len() + self.frontiers_due.len() < self.max_unapplied
    }

    /// Returns a delivery if the application is to have the frame.
    pub(super) fn admit(&mut self, frame: &Frame) -> Option<Delivery> {
        let answer = match frame {
            Frame::Snapshot(snapshot) => {
                self.wants_snapshot(snapshot.epoch).then(|| self.advance(snapshot.epoch))?
            }
            Frame::Delta(delta) => self.wants_delta(delta).then(|| self.advance(delta.epoch))?,
            Frame::CrdtSync(sync) if !sync.ops.is_empty() => Answer::Frontier(CrdtSync {
                frontier: answer_to(&sync.ops).into_iter().collect(),
                ops: Vec::new(),
            }),
            _ => Answer::Nothing,
        };
        self.delivered += 1;
        self.unapplied.push_back((Delivery(self.delivered), answer));
        Some(Delivery(self.delivered))
    }

    fn wants_snapshot(&mut self, epoch: Epoch) -> bool {
        let last = self.coordinator.last_epoch();
        if !self.has_started || epoch > last || (epoch == last && self.needs_snapshot) {
            return self.coordinator.snapshot(epoch) == Action::Apply;
        }
        // A repeat means that the acknowledgement was lost.
        self.is_ack_due = true;
        false
    }

    fn wants_delta(&mut self, delta: &Delta) -> bool {
        let is_trusted = self.has_started || self.opening == Opening::Replay;
        if is_trusted && self.coordinator.delta(delta.base_epoch, delta.epoch) == Action::Apply {
            return true;
        }
        // The coordinator ignores a delta that starts before the cursor, even if it ends after it.
        if !is_trusted || delta.epoch > self.coordinator.last_epoch().max(delta.base_epoch) {
            self.is_request_due |= !mem::replace(&mut self.needs_snapshot, true);
        } else {
            self.is_ack_due = true;
        }
        false
    }

    fn advance(&mut self, epoch: Epoch) -> Answer {
        (self.has_started, self.needs_snapshot, self.is_request_due) = (true, false, false);
        self.retry.succeed();
        Answer::Epoch { epoch, is_of_this_connection: true }
    }

    pub(super) fn applied(&mut self, through: Delivery) {
        while let Some((_, answer)) =
            self.unapplied.pop_front_if(|(delivery, _)| *delivery <= through)
        {
            match answer {
                Answer::Epoch { epoch, is_of_this_connection } => {
                    (self.applied, self.may_acknowledge, self.is_ack_due) =
                        (epoch, is_of_this_connection, true);
                }
                Answer::Frontier(frontier) => self.frontiers_due.push_back(frontier),
                Answer::Nothing => {}
            }
        }
    }

    pub(super) fn poll_transmit(&mut self, now: Instant) -> Option<Frame> {
        if mem::take(&mut self.is_ack_due) && self.may_acknowledge {
            return Some(Frame::OutboxAck(OutboxAck { through_epoch: self.applied }));
        }
        if mem::take(&mut self.is_request_due) {
            self.retry.arm(now);
            return Some(Frame::ResyncRequest(ResyncRequest {
                from_epoch: self.coordinator.last_epoch(),
            }));
        }
        self.frontiers_due.pop_front().map(Frame::CrdtSync)
    }
}
