//! Outgoing frames, kept until the peer has them.

mod coalesce;
mod journal;
mod limits;
mod retained;
#[cfg(feature = "sqlite")]
mod sqlite;
mod store;

use bytes::Bytes;
use syncline_wire::plain::Frame;
use syncline_wire::{Epoch, Protobuf};

pub use self::coalesce::CoalesceError;
use self::coalesce::Refused;
pub use self::journal::JournalStore;
pub use self::limits::OutboxLimits;
pub(crate) use self::retained::{Entry, Retained, has_queue_ops};
#[cfg(feature = "sqlite")]
pub use self::sqlite::SqliteStore;
pub use self::store::{Contents, Lane, MemoryStore, OutboxStore, StoreError, Write};

/// Why an outbox did not take a frame. It holds what it held before.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum AppendError {
    /// The peer is too far behind. Wait for its acknowledgements.
    #[error("the outbox is full; wait for the peer to acknowledge")]
    Full,
    /// The frame does not move on from those before it.
    #[error(
        "the frame does not advance from epoch {head}, which the outbox has reached; a restored graph needs a new outbox"
    )]
    OutOfOrder {
        /// The outbox's last epoch.
        head: Epoch,
    },
    /// An earlier delta was refused, and this one would leave a hole in its place.
    #[error("the deltas after epoch {head} were refused; append them first, or coalesce")]
    Gap {
        /// The outbox's last epoch.
        head: Epoch,
    },
    /// Each connection would start with a snapshot, which cannot stand for queue items.
    #[error("queue operations need a driver that opens with a replay")]
    NeedsReplay,
    /// Acknowledgements and requests are the driver's to make.
    #[error("only snapshots, deltas and CRDT frames go through an outbox")]
    NotData,
}

/// The frames that one peer has not acknowledged.
///
/// Appends and acknowledgements take effect in memory, and [`commit`](Self::commit) writes all of
/// them together. A frame is offered for sending only after that.
#[derive(Debug, Default)]
pub struct Outbox {
    lanes: [Retained; 2],
    unstored: Vec<Write>,
    limits: OutboxLimits,
    is_full: bool,
    refused: Refused,
}

impl Outbox {
    /// An empty outbox.
    pub fn new(limits: OutboxLimits) -> Self {
        Self { limits, ..Self::default() }
    }

    /// The outbox that `store` holds.
    pub fn open(store: &mut impl OutboxStore, limits: OutboxLimits) -> Result<Self, StoreError> {
        let (contents, mut outbox) = (store.load()?, Self::new(limits));
        for lane in [Lane::Graph, Lane::Crdt] {
            let retained = outbox.lane_mut(lane);
            (retained.acknowledged, retained.head) = (contents.cursor(lane), contents.cursor(lane));
            for (position, bytes) in contents.frames(lane) {
                retained.push(position, decode(bytes)?, bytes.len());
            }
            // Any of them may have gone out before the restart.
            (retained.stored, retained.exposed) = (retained.head, retained.head);
        }
        outbox.measure();
        Ok(outbox)
    }

    /// How many frames it holds.
    pub fn len(&self) -> usize {
        self.lanes.iter().map(|lane| lane.entries.len()).sum()
    }

    /// Whether the peer has acknowledged everything.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Whether it has reached the high watermark, and not yet drained to the low one.
    pub fn is_full(&self) -> bool {
        self.is_full
    }

    fn measure(&mut self) {
        self.is_full = self.limits.is_full(self.is_full, self.len(), self.bytes());
    }

    fn bytes(&self) -> usize {
        self.lanes.iter().map(|lane| lane.bytes).sum()
    }

    /// The last epoch that the peer has acknowledged.
    pub fn acknowledged(&self) -> Epoch {
        Epoch::new(self.lane(Lane::Graph).acknowledged)
    }

    /// Adds a snapshot, a delta or a CRDT frame.
    pub fn append(&mut self, frame: Frame) -> Result<(), AppendError> {
        let head = Epoch::new(self.lane(Lane::Graph).head);
        let (lane, position) = match &frame {
            Frame::Snapshot(snapshot) if snapshot.epoch > head => {
                (Lane::Graph, snapshot.epoch.get())
            }
            Frame::Delta(delta) if (head..delta.epoch).contains(&delta.base_epoch) => {
                (Lane::Graph, delta.epoch.get())
            }
            Frame::Snapshot(_) | Frame::Delta(_) => return Err(AppendError::OutOfOrder { head }),
            Frame::CrdtSync(_) => {
                (Lane::Crdt, self.lane(Lane::Crdt).head.checked_add(1).ok_or(AppendError::Full)?)
            }
            _ => return Err(AppendError::NotData),
        };
        let skips = matches!(&frame, Frame::Delta(delta) if delta.base_epoch > head);
        if self.is_full || (skips && self.refused.through > head.get()) {
            if lane == Lane::Graph {
                self.refused.note(position, &frame);
            }
            return Err(if self.is_full { AppendError::Full } else { AppendError::Gap { head } });
        }
        self.put(lane, position, frame);
        self.measure();
        Ok(())
    }

    fn put(&mut self, lane: Lane, position: u64, frame: Frame) {
        let bytes = Bytes::from(frame.to_protobuf());
        self.lane_mut(lane).push(position, frame, bytes.len());
        self.unstored.push(Write::Put { lane, position, frame: bytes });
    }

    /// Forgets the snapshots and deltas through an epoch. Returns `false`, and does nothing, for
    /// one that was acknowledged before or lies beyond what is stored.
    pub fn acknowledge(&mut self, through: Epoch) -> bool {
        self.acknowledge_lane(Lane::Graph, through.get())
    }

    pub(crate) fn acknowledge_lane(&mut self, lane: Lane, through: u64) -> bool {
        let retained = self.lane_mut(lane);
        if through <= retained.acknowledged || through > retained.stored {
            return false;
        }
        retained.acknowledge(through);
        self.measure();
        self.unstored
            .pop_if(|last| matches!(last, Write::Acknowledge { lane: same, .. } if *same == lane));
        self.unstored.push(Write::Acknowledge { lane, through });
        true
    }

    /// The stored snapshots and deltas after `cursor`, in order. They count as sent from now on,
    /// so [`fuse`](Self::fuse) leaves them alone.
    pub fn replay_from(&mut self, cursor: Epoch) -> impl Iterator<Item = &Frame> {
        let graph = self.lane_mut(Lane::Graph);
        graph.pinned = graph.pinned.max(graph.stored);
        graph.after(cursor.get()).map(|entry| &*entry.frame)
    }

    /// Writes everything since the last commit as one. After an error, nothing new is offered for
    /// sending, and the next commit tries it all again.
    pub fn commit(&mut self, store: &mut impl OutboxStore) -> Result<(), StoreError> {
        if !self.unstored.is_empty() {
            store.commit(&self.unstored)?;
            self.unstored.clear();
        }
        self.lanes.iter_mut().for_each(|lane| lane.stored = lane.head);
        Ok(())
    }

    /// Notes that the sender's graph is at `epoch`, which no frame here may have reached.
    pub(crate) fn reach(&mut self, epoch: Epoch) -> Result<(), AppendError> {
        let graph = self.lane_mut(Lane::Graph);
        if epoch.get() < graph.head {
            return Err(AppendError::OutOfOrder { head: Epoch::new(graph.head) });
        }
        if graph.stored == graph.head {
            graph.stored = epoch.get();
        }
        (graph.head, graph.pinned) = (epoch.get(), epoch.get());
        Ok(())
    }

    pub(crate) fn lane(&self, lane: Lane) -> &Retained {
        &self.lanes[lane as usize]
    }

    pub(crate) fn lane_mut(&mut self, lane: Lane) -> &mut Retained {
        &mut self.lanes[lane as usize]
    }
}

fn decode(bytes: &Bytes) -> Result<Frame, StoreError> {
    Frame::from_own_protobuf(bytes.clone()).map_err(|error| StoreError::Damaged(error.to_string()))
}
