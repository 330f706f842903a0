//! The receiver's judgement of each incoming snapshot and delta.

use syncline_wire::Epoch;
use syncline_wire::plain::Frame;

/// What to do with a frame.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    /// Fold it into the state.
    Apply,
    /// Drop it, and ask the sender to fill the gap before it.
    RequestSnapshot {
        /// The last epoch applied.
        from: Epoch,
    },
    /// Drop it.
    Ignore,
}

/// Detects gaps and repeats in a stream of epochs.
///
/// | Frame | Action |
/// |---|---|
/// | A snapshot | Apply |
/// | A delta from the last epoch | Apply |
/// | A delta from an earlier epoch, or one that advances nothing | Ignore |
/// | A delta from a later epoch | Request a snapshot, once per gap |
///
/// It has no clock and trusts every snapshot. The [`Driver`](crate::Driver) adds deadlines and
/// refuses stale snapshots.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Coordinator {
    last_epoch: Epoch,
    resyncing: bool,
}

impl Coordinator {
    /// A receiver that has applied everything through `last_epoch`.
    pub fn new(last_epoch: Epoch) -> Self {
        Self { last_epoch, resyncing: false }
    }

    /// The last epoch for which the answer was [`Action::Apply`].
    pub fn last_epoch(&self) -> Epoch {
        self.last_epoch
    }

    /// Whether it has asked for a gap to be filled, and is waiting.
    pub fn is_resyncing(&self) -> bool {
        self.resyncing
    }

    /// Judges a plain frame. Only snapshots and deltas have epochs, so it ignores the rest.
    pub fn ingest(&mut self, frame: &Frame) -> Action {
        match frame {
            Frame::Snapshot(snapshot) => self.snapshot(snapshot.epoch),
            Frame::Delta(delta) => self.delta(delta.base_epoch, delta.epoch),
            _ => Action::Ignore,
        }
    }

    /// Judges a snapshot of any protocol.
    pub fn snapshot(&mut self, epoch: Epoch) -> Action {
        *self = Self::new(epoch);
        Action::Apply
    }

    /// Judges a delta of any protocol.
    pub fn delta(&mut self, base_epoch: Epoch, epoch: Epoch) -> Action {
        if epoch <= base_epoch || base_epoch < self.last_epoch {
            Action::Ignore
        } else if base_epoch == self.last_epoch {
            *self = Self::new(epoch);
            Action::Apply
        } else if std::mem::replace(&mut self.resyncing, true) {
            Action::Ignore
        } else {
            Action::RequestSnapshot { from: self.last_epoch }
        }
    }
}
