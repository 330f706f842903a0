//! Making an outbox smaller without losing any effect.

use std::collections::VecDeque;
use std::sync::Arc;

use syncline_wire::Epoch;
use syncline_wire::plain::{Delta, DeltaOp, Frame, Snapshot};

use super::retained::{Entry, has_queue_ops};
use super::{Lane, Outbox, Write};

/// Why an outbox declined a snapshot in place of its frames. It is unchanged.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum CoalesceError {
    /// The peer is owed queue operations, whose order and number no snapshot conveys.
    #[error("a snapshot cannot stand for queue operations; fuse them, or pause their producer")]
    QueueOps,
    /// The snapshot does not cover all that was offered to the outbox.
    #[error("the snapshot is older than epoch {head}; take a new one")]
    Stale {
        /// The last epoch offered.
        head: Epoch,
    },
}

/// How far the frames go that were turned away. They are owed while the head is behind them.
#[derive(Debug, Default)]
pub(super) struct Refused {
    pub(super) through: u64,
    queue_ops_through: u64,
}

impl Refused {
    pub(super) fn note(&mut self, position: u64, frame: &Frame) {
        self.through = self.through.max(position);
        if has_queue_ops(frame) {
            self.queue_ops_through = self.queue_ops_through.max(position);
        }
    }
}

impl Outbox {
    /// Replaces every unacknowledged snapshot and delta with `snapshot`, which also stands for
    /// any that were refused. It works on a full outbox. CRDT frames stay.
    pub fn coalesce(&mut self, snapshot: Snapshot) -> Result<(), CoalesceError> {
        let (graph, epoch) = (self.lane(Lane::Graph), snapshot.epoch.get());
        if graph.has_queue_ops() || self.refused.queue_ops_through > graph.head {
            return Err(CoalesceError::QueueOps);
        }
        let head = graph.head.max(self.refused.through);
        if epoch < head {
            return Err(CoalesceError::Stale { head: Epoch::new(head) });
        }
        if epoch > graph.acknowledged {
            self.truncate(0);
            self.put(Lane::Graph, epoch, Frame::Snapshot(snapshot));
            self.measure();
        }
        Ok(())
    }

    /// Joins each run of deltas that only push to queues into one delta over all their epochs.
    /// Returns how many frames fewer there are.
    ///
    /// A receiver cannot apply part of a delta, so frames that it may have seen are left alone.
    /// After a restart, those are all that the store held.
    pub fn fuse(&mut self) -> usize {
        let runs = self.runs();
        let Some(first) = runs.iter().position(|run| run.frames > 1) else { return 0 };
        let (before, head) = (self.len(), self.lane(Lane::Graph).head);
        let mut entries = self.truncate(runs[first].from).into_iter();
        for run in &runs[first..] {
            if let Some((position, frame)) = join(entries.by_ref().take(run.frames)) {
                self.put(Lane::Graph, position, frame);
            }
        }
        self.lane_mut(Lane::Graph).head = head;
        self.measure();
        before - self.len()
    }

    /// Cuts the frames that no receiver can have seen into the runs that may be joined.
    fn runs(&self) -> Vec<Run> {
        let graph = self.lane(Lane::Graph);
        let seen = graph.exposed.max(graph.pinned).max(graph.acknowledged);
        let start = graph.entries.partition_point(|entry| entry.position <= seen);
        let mut runs = Vec::<Run>::new();
        for entry in graph.entries.range(start..) {
            let pushes = pushes(entry);
            let extends = |run: &&mut Run| {
                pushes.is_some_and(|delta| run.open_at == Some(delta.base_epoch))
                    && run.bytes + entry.bytes <= self.limits.fused_bytes
            };
            let open_at = pushes.map(|delta| delta.epoch);
            match runs.last_mut().filter(extends) {
                Some(run) => {
                    *run = Run {
                        frames: run.frames + 1,
                        bytes: run.bytes + entry.bytes,
                        open_at,
                        ..*run
                    };
                }
                None => {
                    runs.push(Run { from: entry.position, frames: 1, bytes: entry.bytes, open_at })
                }
            }
        }
        runs
    }

    /// The store forgets the frames in the same commit that brings their replacements, so a crash
    /// leaves one form or the other.
    fn truncate(&mut self, from: u64) -> VecDeque<Entry> {
        self.unstored.retain(|write| match write {
            Write::Put { lane: Lane::Graph, position, .. }
            | Write::Truncate { lane: Lane::Graph, from: position } => *position < from,
            _ => true,
        });
        self.unstored.push(Write::Truncate { lane: Lane::Graph, from });
        self.lane_mut(Lane::Graph).split_off(from)
    }
}

struct Run {
    from: u64,
    frames: usize,
    bytes: usize,
    /// The base epoch of a delta that could join it.
    open_at: Option<Epoch>,
}

/// The entry's delta, if it does nothing but push.
fn pushes(entry: &Entry) -> Option<&Delta> {
    let Frame::Delta(delta) = &*entry.frame else { return None };
    let only_pushes = delta.ops.iter().all(|op| matches!(op, DeltaOp::QueuePush { .. }));
    (entry.has_queue_ops && only_pushes).then_some(delta)
}

fn join(run: impl Iterator<Item = Entry>) -> Option<(u64, Frame)> {
    let frames = run.map(|entry| (entry.position, Arc::unwrap_or_clone(entry.frame)));
    frames.reduce(|(_, mut joined), (position, next)| {
        if let (Frame::Delta(joined), Frame::Delta(next)) = (&mut joined, next) {
            joined.epoch = next.epoch;
            joined.ops.extend(next.ops);
        }
        (position, joined)
    })
}
