//! The unacknowledged frames of one lane.

use std::collections::VecDeque;
use std::sync::Arc;

use syncline_wire::plain::{DeltaOp, Frame};

#[derive(Debug)]
pub(crate) struct Entry {
    pub(crate) position: u64,
    pub(crate) frame: Arc<Frame>,
    pub(crate) bytes: usize,
    /// A queue is its items in order, so no snapshot can stand for this frame.
    pub(super) has_queue_ops: bool,
}

#[derive(Debug, Default)]
pub(crate) struct Retained {
    pub(super) entries: VecDeque<Entry>,
    pub(super) bytes: usize,
    queue_frames: usize,
    /// The peer has everything through here.
    pub(crate) acknowledged: u64,
    /// Frames through here may have been sent.
    pub(crate) exposed: u64,
    /// A receiver may come to rest at any position through here, so none of them is fused away.
    pub(super) pinned: u64,
    /// Frames through here are in the store.
    pub(crate) stored: u64,
    /// The last position used.
    pub(crate) head: u64,
}

pub(crate) fn has_queue_ops(frame: &Frame) -> bool {
    matches!(frame, Frame::Delta(delta) if delta.ops.iter().any(is_queue_op))
}

fn is_queue_op(op: &DeltaOp) -> bool {
    matches!(op, DeltaOp::QueuePush { .. } | DeltaOp::QueuePop { .. } | DeltaOp::QueueClose { .. })
}

impl Retained {
    pub(super) fn push(&mut self, position: u64, frame: Frame, bytes: usize) {
        let has_queue_ops = has_queue_ops(&frame);
        self.queue_frames += usize::from(has_queue_ops);
        self.bytes += bytes;
        self.head = position;
        self.entries.push_back(Entry { position, frame: Arc::new(frame), bytes, has_queue_ops });
    }

    pub(super) fn acknowledge(&mut self, through: u64) {
        (self.acknowledged, self.exposed) = (through, self.exposed.max(through));
        while let Some(entry) = self.entries.pop_front_if(|entry| entry.position <= through) {
            self.forget(&entry);
        }
    }

    /// Removes the frames from a position on, and returns them.
    pub(super) fn split_off(&mut self, from: u64) -> VecDeque<Entry> {
        let start = self.entries.partition_point(|entry| entry.position < from);
        let removed = self.entries.split_off(start);
        removed.iter().for_each(|entry| self.forget(entry));
        removed
    }

    fn forget(&mut self, entry: &Entry) {
        self.queue_frames -= usize::from(entry.has_queue_ops);
        self.bytes -= entry.bytes;
    }

    pub(crate) fn has_queue_ops(&self) -> bool {
        self.queue_frames > 0
    }

    /// The stored frames after a position, in order.
    pub(crate) fn after(&self, position: u64) -> impl Iterator<Item = &Entry> {
        let start = self.entries.partition_point(|entry| entry.position <= position);
        self.entries.range(start..).take_while(|entry| entry.position <= self.stored)
    }
}
