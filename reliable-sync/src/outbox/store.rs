//! What an outbox needs of storage.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, PoisonError};

use bytes::Bytes;

/// Durable storage for one outbox.
pub trait OutboxStore {
    /// Reads everything.
    fn load(&mut self) -> Result<Contents, StoreError>;

    /// Applies all of `writes` or none, and succeeds only once they would survive a crash.
    /// After a failure the same writes come again, with more behind them.
    fn commit(&mut self, writes: &[Write]) -> Result<(), StoreError>;
}

/// One of an outbox's two queues. Each has its own acknowledgements, so neither prunes the other.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Lane {
    /// Snapshots and deltas. A frame's position is its epoch.
    Graph,
    /// CRDT frames. Positions count them.
    Crdt,
}

impl Lane {
    pub(crate) const ALL: [Self; 2] = [Self::Graph, Self::Crdt];

    /// The lane that stores write as `number`.
    pub(super) fn from_number(number: u8) -> Result<Self, StoreError> {
        let lane = Self::ALL.get(usize::from(number)).copied();
        lane.ok_or_else(|| StoreError::Damaged(format!("there is no lane {number}")))
    }
}

/// One change to a store.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Write {
    /// Keep a frame, in place of any at its position, unless the lane's cursor has passed it.
    Put {
        /// Its lane.
        lane: Lane,
        /// Its place there.
        position: u64,
        /// Its bytes.
        frame: Bytes,
    },
    /// Raise a lane's cursor, never lower it, and forget the frames up to it.
    Acknowledge {
        /// The lane.
        lane: Lane,
        /// The last position that the peer has.
        through: u64,
    },
    /// Forget the frames from a position on, because they are replaced or given up.
    Truncate {
        /// The lane.
        lane: Lane,
        /// The first position to forget.
        from: u64,
    },
}

/// Why a store cannot be read or written.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum StoreError {
    /// Reading or writing failed. It may work later.
    #[error("the outbox's storage failed: {0}")]
    Failed(String),
    /// What was read makes no sense. It is left as it is.
    #[error("the outbox's stored data is damaged: {0}")]
    Damaged(String),
    /// A later release wrote the store. It is left as it is.
    #[error("{format} version {found} is newer than version {supported}; upgrade to read it")]
    NewerVersion {
        /// The name of the format, such as `outbox journal`.
        format: &'static str,
        /// The store's version.
        found: u32,
        /// The newest version that this release reads.
        supported: u32,
    },
}

impl From<std::io::Error> for StoreError {
    fn from(error: std::io::Error) -> Self {
        Self::Failed(error.to_string())
    }
}

/// All that a store holds. Applying the writes of every commit to the default gives it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Contents([LaneContents; 2]);

#[derive(Clone, Debug, Default, PartialEq, Eq)]
struct LaneContents {
    cursor: u64,
    frames: BTreeMap<u64, Bytes>,
    bytes: usize,
}

impl Contents {
    /// The last acknowledged position of a lane.
    pub fn cursor(&self, lane: Lane) -> u64 {
        self.0[lane as usize].cursor
    }

    /// A lane's frames, by rising position.
    pub fn frames(&self, lane: Lane) -> impl Iterator<Item = (u64, &Bytes)> {
        self.0[lane as usize].frames.iter().map(|(position, frame)| (*position, frame))
    }

    /// The size of all frames, counting `overhead` bytes more for each.
    pub(super) fn bytes(&self, overhead: usize) -> usize {
        self.0.iter().map(|lane| lane.bytes + lane.frames.len() * overhead).sum()
    }

    /// Does what a write says.
    pub fn apply(&mut self, write: &Write) {
        let (Write::Put { lane, .. }
        | Write::Acknowledge { lane, .. }
        | Write::Truncate { lane, .. }) = write;
        let LaneContents { cursor, frames, bytes } = &mut self.0[*lane as usize];
        match write {
            Write::Put { position, frame, .. } => {
                if position > cursor {
                    *bytes += frame.len();
                    *bytes -= frames.insert(*position, frame.clone()).map_or(0, |old| old.len());
                }
            }
            Write::Acknowledge { through, .. } => {
                *cursor = (*cursor).max(*through);
                while let Some(first) = frames.first_entry().filter(|first| first.key() <= cursor) {
                    *bytes -= first.remove().len();
                }
            }
            Write::Truncate { from, .. } => {
                *bytes -= frames.split_off(from).values().map(Bytes::len).sum::<usize>();
            }
        }
    }
}

/// A store that lasts as long as the process. Clones are handles on the same contents.
#[derive(Clone, Debug, Default)]
pub struct MemoryStore(Arc<Mutex<Contents>>);

impl OutboxStore for MemoryStore {
    fn load(&mut self) -> Result<Contents, StoreError> {
        Ok(self.0.lock().unwrap_or_else(PoisonError::into_inner).clone())
    }

    fn commit(&mut self, writes: &[Write]) -> Result<(), StoreError> {
        let mut contents = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        writes.iter().for_each(|write| contents.apply(write));
        Ok(())
    }
}
