//! Looking at a graph without running it.

use super::Graph;
use super::edges::{Edge, NONE};
use super::node::{Kind, Staleness};
use crate::NodeId;

/// How much has run since the graph was made.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Counts {
    /// The runs of computed values.
    pub computations: u64,
    /// The runs of effects.
    pub effect_runs: u64,
}

/// Looking at it.
impl Graph {
    /// How much has run.
    pub fn counts(&self) -> Counts {
        self.counts
    }

    /// How many nodes it has.
    pub fn len(&self) -> usize {
        self.nodes.len() - self.free.len() - self.doomed.len()
    }

    /// Whether it has none.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Whether a node has not been disposed.
    pub fn contains(&self, node: impl Into<NodeId>) -> bool {
        self.find(node.into()).is_ok()
    }

    /// Whether a node is a source.
    pub fn is_source(&self, node: impl Into<NodeId>) -> bool {
        self.find(node.into()).is_ok_and(|index| self.nodes[index as usize].kind == Kind::Source)
    }

    /// Whether reading a node would run nothing, and check nothing.
    pub fn is_fresh(&self, node: impl Into<NodeId>) -> bool {
        self.find(node.into())
            .is_ok_and(|index| self.nodes[index as usize].staleness == Staleness::Fresh)
    }

    /// What a node has read in its last run.
    pub fn dependencies(&self, node: impl Into<NodeId>) -> Vec<NodeId> {
        let first =
            self.find(node.into()).map_or(NONE, |index| self.nodes[index as usize].first_input);
        self.ends(first, |edge| edge.next_input, |edge| edge.input)
    }

    /// The nodes that have read it in theirs.
    pub fn dependents(&self, node: impl Into<NodeId>) -> Vec<NodeId> {
        let first =
            self.find(node.into()).map_or(NONE, |index| self.nodes[index as usize].first_reader);
        self.ends(first, |edge| edge.next_reader, |edge| edge.reader)
    }

    /// Whether there are any.
    pub fn has_dependents(&self, node: impl Into<NodeId>) -> bool {
        self.find(node.into()).is_ok_and(|index| self.nodes[index as usize].first_reader != NONE)
    }

    fn ends(&self, first: u32, next: fn(&Edge) -> u32, end: fn(&Edge) -> u32) -> Vec<NodeId> {
        let is_there =
            |end: &u32| self.nodes.get(*end as usize).is_some_and(|it| it.kind != Kind::Disposed);
        let mut ends = Vec::from_iter(
            self.edges.list(first, next).map(end).filter(is_there).map(|end| self.id(end)),
        );
        ends.sort_unstable();
        ends.dedup();
        ends
    }

    /// The nodes whose dependencies may have changed since the last call. The first call begins the list.
    pub fn take_rewired(&mut self) -> Vec<NodeId> {
        self.rewired
            .replace(Default::default())
            .into_iter()
            .flatten()
            .map(|index| self.id(index))
            .collect()
    }

    pub(super) fn note_rewired(&mut self, index: u32) {
        self.rewired.iter_mut().for_each(|rewired| _ = rewired.insert(index));
    }
}
