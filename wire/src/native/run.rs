//! Many small saves in the room of a few.

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::{CrdtKind, SaveId};
use crate::{Epoch, Key, byte_string};

/// Consecutive saves of one writer, each of which edits one CRDT and builds on the save before it. Each is
/// still decided alone.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Run {
    /// How many of its frame's other saves come before it, not counting those in runs.
    pub place: u32,
    /// Its first save.
    pub first: SaveId,
    /// How many saves it has.
    pub count: u32,
    /// The cell.
    pub key: Key,
    /// Its kind.
    pub kind: CrdtKind,
    /// The generation that they name. Without one, each names that of the save before it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub generation: Option<Epoch>,
    /// Their deltas, packed. A hub leaves them out for the link that it has them from.
    #[serde(with = "byte_string")]
    pub deltas: Bytes,
}

impl Run {
    /// A run that comes first in its frame, and has no deltas yet.
    pub fn new(
        first: SaveId,
        count: u32,
        key: Key,
        kind: CrdtKind,
        generation: Option<Epoch>,
    ) -> Self {
        Self { place: 0, first, count, key, kind, generation, deltas: Bytes::new() }
    }
}
