//! Folding frames into a graph.

use std::collections::{BTreeMap, BTreeSet};
use std::mem;

use syncline_wire::NodeId;
use syncline_wire::plain::{DeltaOp, Edge, NodeState, Snapshot};

use super::MirrorError;
use super::graph::{Graph, Index, MirrorNode};
use crate::derived::Touch;

impl Graph {
    /// Changes only what differs, so that a resync recomputes no more than the deltas would have.
    pub(super) fn replace(&mut self, snapshot: &Snapshot, limit: usize) -> Result<(), MirrorError> {
        if snapshot.nodes.len() + snapshot.edges.len() > limit {
            return Err(MirrorError::TooLarge(limit));
        }
        let nodes: BTreeSet<NodeId> = snapshot.nodes.iter().map(|node| node.node).collect();
        let gone: Vec<_> = self.nodes.keys().filter(|id| !nodes.contains(id)).copied().collect();
        gone.into_iter().for_each(|id| self.take(id));
        snapshot.nodes.iter().for_each(|node| self.put(MirrorNode::new(node)));

        let edges: BTreeSet<Edge> = snapshot.edges.iter().copied().collect();
        let gone: Vec<_> = self.edges().filter(|edge| !edges.contains(edge)).collect();
        gone.into_iter().for_each(|edge| self.disconnect(edge));
        edges.into_iter().for_each(|edge| self.connect(edge));

        if mem::replace(&mut self.roots, snapshot.roots.iter().copied().collect()) != self.roots {
            self.observers.touch(Touch::Roots);
        }
        Ok(())
    }

    pub(super) fn apply(&mut self, ops: &[DeltaOp], limit: usize) -> Result<(), MirrorError> {
        self.check(ops, limit)?;
        ops.iter().for_each(|op| self.apply_checked(op));
        Ok(())
    }

    fn check(&self, ops: &[DeltaOp], limit: usize) -> Result<(), MirrorError> {
        let (mut present, mut added) = (BTreeMap::new(), 0);
        for op in ops {
            use DeltaOp::*;
            added += usize::from(matches!(op, NodeAdd(_) | EdgeAdd(_) | QueuePush { .. }));
            match op {
                NodeAdd(node) => _ = present.insert(node.node, true),
                NodeRemove { node } => _ = present.insert(*node, false),
                CellSet { node, .. } | SlotValue { node, .. } | QueuePush { node, .. } => {
                    if !present.get(node).copied().unwrap_or_else(|| self.nodes.contains_key(node))
                    {
                        return Err(MirrorError::UnknownNode(*node));
                    }
                }
                Invalidate { .. }
                | EdgeAdd(_)
                | EdgeRemove(_)
                | QueuePop { .. }
                | QueueClose { .. } => {}
                _ => return Err(MirrorError::UnknownOperation),
            }
        }
        if self.entries + added > limit { Err(MirrorError::TooLarge(limit)) } else { Ok(()) }
    }

    fn apply_checked(&mut self, op: &DeltaOp) {
        match op {
            DeltaOp::CellSet { node, payload } | DeltaOp::SlotValue { node, payload } => {
                let state = NodeState::from(payload.clone());
                self.update(*node, |node| {
                    mem::take(&mut node.is_stale)
                        | (mem::replace(&mut node.state, state) != node.state)
                })
            }
            DeltaOp::Invalidate { node } => {
                self.update(*node, |node| !mem::replace(&mut node.is_stale, true))
            }
            DeltaOp::NodeAdd(node) => self.put(MirrorNode::new(node)),
            DeltaOp::NodeRemove { node } => self.remove(*node),
            DeltaOp::EdgeAdd(edge) => self.connect(*edge),
            DeltaOp::EdgeRemove(edge) => self.disconnect(*edge),
            DeltaOp::QueuePush { node, payload } => self.update(*node, |node| {
                node.queue.push_back(payload.clone());
                true
            }),
            DeltaOp::QueuePop { node } => {
                self.update(*node, |node| node.queue.pop_front().is_some())
            }
            DeltaOp::QueueClose { node } => {
                self.update(*node, |node| !mem::replace(&mut node.is_closed, true))
            }
            _ => unreachable!("the check refuses other operations"),
        }
    }

    /// The id may be used again, so nothing of the node stays.
    fn remove(&mut self, id: NodeId) {
        self.take(id);
        let ends = |index: &Index<NodeId>| index.get(&id).cloned().unwrap_or_default();
        for dependency in ends(&self.dependencies) {
            self.disconnect(Edge { dependent: id, dependency });
        }
        for dependent in ends(&self.dependents) {
            self.disconnect(Edge { dependent, dependency: id });
        }
        if self.roots.remove(&id) {
            self.observers.touch(Touch::Roots);
        }
    }
}
