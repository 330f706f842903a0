//! A graph, whole or as changes.

use serde::{Deserialize, Serialize};

use super::{NodeState, Payload};
use crate::{Epoch, Key, NodeId};

/// Everything in a graph at one epoch.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Snapshot {
    /// The epoch that it shows.
    pub epoch: Epoch,
    /// Every node.
    pub nodes: Vec<Node>,
    /// Every dependency.
    pub edges: Vec<Edge>,
    /// The nodes that are sources, rather than derived.
    pub roots: Vec<NodeId>,
}

/// A node and its value.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Node {
    /// Its handle.
    pub node: NodeId,
    /// Tells a reader how to decode `state`.
    pub type_tag: String,
    /// Its value.
    pub state: NodeState,
    /// Its stable address, if it has one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub key: Option<Key>,
}

/// One node's dependence on another.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Edge {
    /// The node that reads.
    pub dependent: NodeId,
    /// The node that is read.
    pub dependency: NodeId,
}

/// The changes that lead from one epoch to a later one. They apply in order, and all or none.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Delta {
    /// The epoch that it applies to.
    pub base_epoch: Epoch,
    /// The epoch that it leads to, which may be several ahead.
    pub epoch: Epoch,
    /// The changes.
    pub ops: Vec<DeltaOp>,
}

/// One change to a graph.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub enum DeltaOp {
    /// A source cell was written.
    CellSet {
        /// The cell.
        node: NodeId,
        /// Its new value.
        payload: Payload,
    },
    /// A derived node was recomputed.
    SlotValue {
        /// The node.
        node: NodeId,
        /// Its new value.
        payload: Payload,
    },
    /// A derived node is out of date, and not yet recomputed.
    Invalidate {
        /// The node.
        node: NodeId,
    },
    /// A node appeared.
    NodeAdd(Node),
    /// A node is gone, and its handle is free.
    NodeRemove {
        /// The node.
        node: NodeId,
    },
    /// A dependency appeared.
    EdgeAdd(Edge),
    /// A dependency is gone.
    EdgeRemove(Edge),
    /// An item joined the tail of a queue.
    QueuePush {
        /// The queue.
        node: NodeId,
        /// The item.
        payload: Payload,
    },
    /// The item at the head of a queue left it.
    QueuePop {
        /// The queue.
        node: NodeId,
    },
    /// A queue takes no more items.
    QueueClose {
        /// The queue.
        node: NodeId,
    },
}
