//! Anti-entropy for cells that have several writers.

use serde::{Deserialize, Serialize};

use super::Payload;
use crate::{Key, NodeId, PeerId};

/// States to merge, and how much the sender has seen.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct CrdtSync {
    /// The highest stamp that the sender has from each peer. Empty means unchanged.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub frontier: Vec<(PeerId, Stamp)>,
    /// The states.
    pub ops: Vec<CrdtOp>,
}

/// The state of one cell. Merging it twice is the same as merging it once.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct CrdtOp {
    /// The sender's handle for the cell.
    pub node: NodeId,
    /// The cell's stable address. Unlike a node's, it is written as `null` when unset.
    pub key: Option<Key>,
    /// When the state was produced.
    pub stamp: Stamp,
    /// The state.
    pub state: Payload,
}

/// A reading of a hybrid logical clock. Stamps order by their fields, first to last.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
#[serde(deny_unknown_fields)]
pub struct Stamp {
    /// Microseconds since 1970.
    pub wall_time: u64,
    /// Orders readings within one microsecond.
    pub logical: u64,
    /// The peer that made it.
    pub peer: PeerId,
}
