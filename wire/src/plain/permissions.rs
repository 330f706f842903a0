//! Who may read, write or trigger what. Whatever is not granted is denied.

use std::collections::{HashMap, HashSet};
use std::fmt;

use super::{CrdtOp, DeltaOp, Edge, Frame};
use crate::{Key, NodeId, PeerId};

/// A kind of permission. None implies another.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Access {
    /// To be sent a node.
    Read,
    /// To change it.
    Write,
    /// To run its effect.
    TriggerEffect,
}

/// What a permission is for.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Subject {
    /// A node, and any CRDT operation that names it without a key.
    Node(NodeId),
    /// The CRDT operations with this key. The key decides which cell they reach, whatever node
    /// they name, so no grant on a node covers them.
    Key(Key),
    /// The graph as a whole: replacing it with a snapshot, or moving its epoch without a change.
    Graph,
}

/// A peer lacks a permission.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("peer {peer} has no {access:?} permission for {subject}")]
#[non_exhaustive]
pub struct Denied {
    /// The peer.
    pub peer: PeerId,
    /// What it tried.
    pub access: Access,
    /// On what.
    pub subject: Subject,
}

/// Each peer's grants.
#[derive(Clone, Debug, Default)]
pub struct Permissions(HashMap<PeerId, HashSet<(Access, Subject)>>);

impl Permissions {
    /// Grants one permission.
    pub fn allow(&mut self, peer: PeerId, access: Access, subject: impl Into<Subject>) {
        self.0.entry(peer).or_default().insert((access, subject.into()));
    }

    /// Takes one back.
    pub fn revoke(&mut self, peer: PeerId, access: Access, subject: impl Into<Subject>) {
        if let Some(grants) = self.0.get_mut(&peer) {
            grants.remove(&(access, subject.into()));
        }
    }

    /// Takes back all of a peer's.
    pub fn revoke_all(&mut self, peer: PeerId) {
        self.0.remove(&peer);
    }

    /// Checks one permission.
    pub fn check(
        &self,
        peer: PeerId,
        access: Access,
        subject: impl Into<Subject>,
    ) -> Result<(), Denied> {
        let wanted = (access, subject.into());
        if self.0.get(&peer).is_some_and(|grants| grants.contains(&wanted)) {
            return Ok(());
        }
        Err(Denied { peer, access, subject: wanted.1 })
    }

    /// An outgoing frame without what `peer` may not read. An edge needs both its ends.
    ///
    /// Epochs and frontiers stay, so that the peer sees no gap. Frames that hold no nodes, such as
    /// acknowledgements and resync requests, pass unchanged.
    pub fn filter(&self, peer: PeerId, mut frame: Frame) -> Frame {
        let readable = |node: NodeId| self.check(peer, Access::Read, node).is_ok();
        match &mut frame {
            Frame::Snapshot(snapshot) => {
                snapshot.nodes.retain(|node| readable(node.node));
                snapshot.edges.retain(|edge| ends(edge).into_iter().all(readable));
                snapshot.roots.retain(|root| readable(*root));
            }
            Frame::Delta(delta) => delta.ops.retain(|op| touched(op).into_iter().all(readable)),
            Frame::CrdtSync(sync) => {
                sync.ops.retain(|op| self.check(peer, Access::Read, subject(op)).is_ok())
            }
            _ => {}
        }
        frame
    }

    /// Checks that `peer` may write everything that an incoming frame names.
    pub fn check_writes(&self, peer: PeerId, frame: &Frame) -> Result<(), Denied> {
        let writable = |node: NodeId| self.check(peer, Access::Write, node);
        match frame {
            Frame::Snapshot(snapshot) => {
                self.check(peer, Access::Write, Subject::Graph)?;
                let nodes = snapshot.nodes.iter().map(|node| node.node);
                nodes
                    .chain(snapshot.edges.iter().flat_map(ends))
                    .chain(snapshot.roots.iter().copied())
                    .try_for_each(writable)
            }
            Frame::Delta(delta) if delta.ops.is_empty() => {
                self.check(peer, Access::Write, Subject::Graph)
            }
            Frame::Delta(delta) => delta.ops.iter().flat_map(touched).try_for_each(writable),
            Frame::CrdtSync(sync) => {
                sync.ops.iter().try_for_each(|op| self.check(peer, Access::Write, subject(op)))
            }
            _ => Ok(()),
        }
    }
}

fn ends(edge: &Edge) -> [NodeId; 2] {
    [edge.dependent, edge.dependency]
}

/// An edge's two ends, or any other op's node twice.
fn touched(op: &DeltaOp) -> [NodeId; 2] {
    match op {
        DeltaOp::EdgeAdd(edge) | DeltaOp::EdgeRemove(edge) => ends(edge),
        DeltaOp::NodeAdd(added) => [added.node; 2],
        DeltaOp::CellSet { node, .. }
        | DeltaOp::SlotValue { node, .. }
        | DeltaOp::Invalidate { node }
        | DeltaOp::NodeRemove { node }
        | DeltaOp::QueuePush { node, .. }
        | DeltaOp::QueuePop { node }
        | DeltaOp::QueueClose { node } => [*node; 2],
    }
}

fn subject(op: &CrdtOp) -> Subject {
    op.key.clone().map_or(Subject::Node(op.node), Subject::Key)
}

impl From<NodeId> for Subject {
    fn from(node: NodeId) -> Self {
        Self::Node(node)
    }
}

impl From<Key> for Subject {
    fn from(key: Key) -> Self {
        Self::Key(key)
    }
}

impl fmt::Display for Subject {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Graph => formatter.write_str("the whole graph"),
            Self::Node(node) => write!(formatter, "node {node}"),
            Self::Key(key) => write!(formatter, "key {key:?}"),
        }
    }
}
