//! Names for replicas and for their operations.

use std::fmt;

/// The author of operations. Two replicas must never edit under the same id.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize, serde::Deserialize,
)]
#[serde(transparent)]
pub struct PeerId(u64);

impl PeerId {
    /// Wraps a number. Any value will do; a random one needs no coordination.
    pub const fn new(id: u64) -> Self {
        Self(id)
    }

    /// The wrapped number.
    pub const fn get(self) -> u64 {
        self.0
    }
}

impl fmt::Display for PeerId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// The Lamport stamp of one operation. Counters start at 1, so 0 can stand for "none yet".
///
/// The order of the fields is the order of ids.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Id {
    pub counter: u64,
    pub peer: PeerId,
}

impl Id {
    pub const MAX: Self = Self::new(u64::MAX, PeerId(u64::MAX));

    pub const fn new(counter: u64, peer: PeerId) -> Self {
        Self { counter, peer }
    }

    /// A number that orders as the id does.
    pub fn packed(self) -> u128 {
        u128::from(self.counter) << 64 | u128::from(self.peer.0)
    }

    pub fn unpacked(number: u128) -> Self {
        Self::new((number >> 64) as u64, PeerId(number as u64))
    }

    /// The same author's id, `ticks` later.
    pub fn plus(self, ticks: u32) -> Self {
        Self::new(self.counter + u64::from(ticks), self.peer)
    }

    /// The last of `len` consecutive counters that start here.
    pub fn last_of(self, len: u32) -> u64 {
        self.plus(len - 1).counter
    }

    /// Whether `next` comes right after the `len` ids that start here.
    pub fn is_followed_by(self, len: u32, next: Self) -> bool {
        self.peer == next.peer && self.last_of(len) == next.counter - 1
    }

    /// Whether `len` ids can start here: there is at least one, and all are in range.
    pub fn can_start(self, len: u32) -> bool {
        self.counter > 0 && len > 0 && self.counter.checked_add(u64::from(len - 1)).is_some()
    }
}

/// A point beside a character or an item.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Anchor {
    /// The start of everything. As the end of a range, it is the end of everything.
    Edge,
    After(Id),
    /// Only rich texts and documents insert here.
    Before(Id),
}

impl Anchor {
    pub fn id(self) -> Option<Id> {
        match self {
            Self::Edge => None,
            Self::After(id) | Self::Before(id) => Some(id),
        }
    }

    /// The same side of another neighbour.
    pub fn map(self, other: impl FnOnce(Id) -> Id) -> Self {
        match self {
            Self::Edge => self,
            Self::After(id) => Self::After(other(id)),
            Self::Before(id) => Self::Before(other(id)),
        }
    }
}

impl From<Option<Id>> for Anchor {
    fn from(after: Option<Id>) -> Self {
        after.map_or(Self::Edge, Self::After)
    }
}
