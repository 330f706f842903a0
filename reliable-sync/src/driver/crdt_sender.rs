//! Sending CRDT frames until they are acknowledged.
//!
//! They have no epoch, so `OutboxAck` cannot speak of them. A receiver answers with a frontier
//! instead, which lists every stamp in the frame. To others that reads as the highest of each peer,
//! which cannot show a hole, so only one batch is out at a time.

use std::collections::BTreeSet;
use std::time::Instant;

use syncline_wire::PeerId;
use syncline_wire::plain::{CrdtOp, CrdtSync, Frame, Stamp};

use super::DriverConfig;
use super::retry::Retry;
use crate::{Lane, Outbox};

#[derive(Debug)]
pub(super) struct CrdtSender {
    batch_bytes: usize,
    trusts_frontiers: bool,
    batch: Option<Batch>,
    advertisement: Option<CrdtSync>,
    pub(super) retry: Retry,
}

#[derive(Debug)]
struct Batch {
    through: u64,
    sync: CrdtSync,
    answer: BTreeSet<(PeerId, Stamp)>,
    is_sent: bool,
}

/// The frontier that acknowledges `ops`.
pub(super) fn answer_to(ops: &[CrdtOp]) -> BTreeSet<(PeerId, Stamp)> {
    ops.iter().map(|op| (op.stamp.peer, op.stamp)).collect()
}

impl CrdtSender {
    pub(super) fn new(config: &DriverConfig) -> Self {
        Self {
            batch_bytes: config.crdt_batch_bytes,
            trusts_frontiers: config.trusts_frontiers,
            batch: None,
            advertisement: None,
            retry: Retry::new(config),
        }
    }

    pub(super) fn advertise(&mut self, frontier: CrdtSync) {
        self.advertisement = Some(frontier);
    }

    /// Returns whether `sync` acknowledges the batch. Its stamps must match exactly: a higher one
    /// may have reached the peer by another way, and says nothing of the ones below it.
    pub(super) fn acknowledged(&mut self, sync: &CrdtSync, outbox: &mut Outbox) -> bool {
        let frontier: BTreeSet<(PeerId, Stamp)> = sync.frontier.iter().copied().collect();
        let covers = |entry: &(PeerId, Stamp)| {
            frontier.range(entry..).next().is_some_and(|(peer, _)| *peer == entry.0)
        };
        let is_answered = |batch: &mut Batch| {
            batch.answer == frontier || (self.trusts_frontiers && batch.answer.iter().all(covers))
        };
        let Some(batch) = self.batch.take_if(is_answered) else { return false };
        outbox.acknowledge_lane(Lane::Crdt, batch.through);
        self.retry.succeed();
        true
    }

    pub(super) fn resend(&mut self) {
        if let Some(batch) = &mut self.batch {
            batch.is_sent = false;
        }
    }

    pub(super) fn poll_transmit(&mut self, outbox: &mut Outbox, now: Instant) -> Option<Frame> {
        if self.batch.is_none() {
            self.batch = self.next_batch(outbox);
        }
        match &mut self.batch {
            Some(batch) if !batch.is_sent => {
                batch.is_sent = true;
                self.retry.arm(now);
                Some(Frame::CrdtSync(batch.sync.clone()))
            }
            Some(_) => None,
            None => self.advertisement.take().map(Frame::CrdtSync),
        }
    }

    fn next_batch(&self, outbox: &Outbox) -> Option<Batch> {
        let (mut batch, mut through, mut bytes) = (CrdtSync::default(), None, 0);
        for entry in outbox.lane(Lane::Crdt).after(0) {
            bytes += entry.bytes;
            if through.is_some() && bytes > self.batch_bytes {
                break;
            }
            through = Some(entry.position);
            if let Frame::CrdtSync(sync) = &*entry.frame {
                batch.ops.extend_from_slice(&sync.ops);
                if !sync.frontier.is_empty() {
                    batch.frontier.clone_from(&sync.frontier);
                }
            }
        }
        Some(Batch {
            through: through?,
            answer: answer_to(&batch.ops),
            sync: batch,
            is_sent: false,
        })
    }
}
