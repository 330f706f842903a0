//! What a replica asks of the hub.

use std::fmt;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::{Blob, CrdtKind, Digest, Json, Value};
use crate::{Epoch, IdempotencyKey, Key, MutatorName, byte_string};

/// The author of saves and CRDT operations: one opening of one replica.
///
/// It is below 2^53, so that JavaScript reads it exactly.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "u64")]
pub struct WriterId(u64);

/// A number too large to be a [`WriterId`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the writer id {0} is not below 2^53")]
pub struct WriterIdError(u64);

impl WriterId {
    const MAX: u64 = (1 << 53) - 1;

    /// Makes an id from random bits, of which it keeps 53.
    pub const fn from_random(bits: u64) -> Self {
        Self(bits & Self::MAX)
    }

    /// The number.
    pub const fn get(self) -> u64 {
        self.0
    }
}

impl TryFrom<u64> for WriterId {
    type Error = WriterIdError;

    fn try_from(number: u64) -> Result<Self, WriterIdError> {
        if number <= Self::MAX { Ok(Self(number)) } else { Err(WriterIdError(number)) }
    }
}

impl fmt::Display for WriterId {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(formatter)
    }
}

/// The name of a save within its room.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct SaveId {
    /// Its author.
    pub writer: WriterId,
    /// Counts that author's saves in the room, from 1.
    pub sequence: u64,
}

impl fmt::Display for SaveId {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}-{}", self.writer, self.sequence)
    }
}

/// A stretch of a replica's queue, in order.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Submit {
    /// The save before these in the queue, unless they are its head. The hub drops the frame if
    /// it has not decided that one, so a lost frame cannot change the order.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub after: Option<SaveId>,
    /// The saves.
    pub saves: Vec<Save>,
    /// The sender's clock, in microseconds since 1970, if a save has a deadline. The hub judges
    /// deadlines by this, so it does not matter how wrong either clock is.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sent_at: Option<u64>,
    /// Whether the saves are bare ids, because the room was not found or they do not fit a frame.
    /// Each gets its recorded outcome, or else is rejected, whatever the sender's rights are.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub settle: bool,
}

/// Changes to one room that happen together or not at all.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Save {
    /// Its name.
    pub id: SaveId,
    /// Earlier saves without which it makes no sense. It is returned if one of them was.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub builds_on: Vec<SaveId>,
    /// What must hold just before it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub conditions: Vec<Condition>,
    /// At most one change for each key.
    pub changes: Vec<Change>,
    /// It expires if the hub first sees it later than this, in microseconds since 1970 on its
    /// author's clock.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub deadline: Option<u64>,
    /// Makes it one with every other save that has the same key.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub once: Option<Box<Once>>,
    /// A mutator that makes its changes. It is then submitted with none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub call: Option<Box<Call>>,
}

impl Save {
    /// A save of these changes, and nothing more.
    pub fn new(id: SaveId, changes: Vec<Change>) -> Self {
        let (builds_on, conditions) = Default::default();
        Self { id, builds_on, conditions, changes, deadline: None, once: None, call: None }
    }

    /// The blobs that it names.
    pub fn blobs(&self) -> impl Iterator<Item = Blob> {
        self.changes
            .iter()
            .filter_map(|change| if let Op::Put(value) = &change.op { value.blob() } else { None })
    }
}

/// What identifies a piece of work across saves, writers and processes.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Once {
    /// Its name, among those of one principal in one room.
    pub key: IdempotencyKey,
    /// A digest of the work as the app expressed it, which is the same whichever writer does it.
    pub body: Digest,
    /// Whether the save only asks for the first one's outcome, because its edits no longer fit.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub replay_only: bool,
}

/// A request that the hub run one of its app's functions.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Call {
    /// The function.
    pub mutator: MutatorName,
    /// Its arguments. The log leaves them out.
    #[serde(
        default,
        deserialize_with = "Json::even_null",
        skip_serializing_if = "Option::is_none"
    )]
    pub arguments: Option<Json>,
    /// What it returned. Only the log has this.
    #[serde(
        default,
        deserialize_with = "Json::even_null",
        skip_serializing_if = "Option::is_none"
    )]
    pub result: Option<Json>,
}

/// Something that the hub checks before it accepts a save.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Condition {
    /// There is no such cell.
    Absent {
        /// The cell.
        key: Key,
    },
    /// The cell was last changed at this epoch.
    Revision {
        /// The cell.
        key: Key,
        /// The epoch.
        revision: Epoch,
    },
    /// There is such a cell. The log leaves this out. It needs [`MOVES`](crate::feature::MOVES).
    Present {
        /// The cell.
        key: Key,
    },
    /// The cell is there, and the save's change of `to` starts from its content. The save must delete or
    /// recreate `key`. The log has the whole content in that change instead. It needs
    /// [`MOVES`](crate::feature::MOVES).
    Move {
        /// The cell.
        key: Key,
        /// Which generation of it.
        #[serde(default, skip_serializing_if = "Target::is_any")]
        target: Target,
        /// Its new key.
        to: Key,
    },
}

/// What a save does to one cell.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Change {
    /// The cell.
    pub key: Key,
    /// Which generation of it.
    #[serde(default, skip_serializing_if = "Target::is_any")]
    pub target: Target,
    /// Whether the cell is deleted first, so that `op` starts a new generation of any kind.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub recreate: bool,
    /// The change itself.
    pub op: Op,
}

/// The generation that a [`Change`] is for. If that one has been deleted, the save is returned.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Target {
    /// Whichever is live. The change joins a cell of the same kind, or creates one.
    #[default]
    Any,
    /// The one created at this epoch.
    Generation(Epoch),
    /// The one that an earlier save changed, for a cell whose creation is not confirmed yet.
    SameAs(SaveId),
}

impl Target {
    fn is_any(&self) -> bool {
        *self == Self::Any
    }
}

/// The operation of a [`Change`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Op {
    /// Sets a value.
    Put(Value),
    /// Ends the cell. Deleting an absent cell succeeds.
    Delete,
    /// Edits a CRDT.
    Edit {
        /// Its type.
        kind: CrdtKind,
        /// An encoded delta, all of whose operations are by the save's writer.
        #[serde(with = "byte_string")]
        delta: Bytes,
    },
}

impl Condition {
    /// The cell that it is about.
    pub fn key(&self) -> &Key {
        match self {
            Self::Absent { key }
            | Self::Revision { key, .. }
            | Self::Present { key }
            | Self::Move { key, .. } => key,
        }
    }
}
