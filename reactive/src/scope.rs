//! Nodes that end together.

use crate::{Error, Graph, NodeId};

/// Owns the nodes that are made [within](Graph::within) it. That bounds their lives, and not who may read them.
/// Dropping it disposes nothing.
#[derive(Debug, Default)]
#[must_use]
pub struct Scope(Vec<NodeId>);

impl Scope {
    /// A scope with no nodes.
    pub fn new() -> Self {
        Self::default()
    }

    /// Its nodes, oldest first.
    pub fn nodes(&self) -> &[NodeId] {
        &self.0
    }

    /// Gives its nodes to the graph, so that ending it disposes nothing.
    pub fn disarm(&mut self) {
        self.0.clear();
    }
}

impl Graph {
    /// Gives a scope the nodes that `make` makes. It does not get those that their closures make in turn.
    pub fn within<T>(&mut self, scope: &mut Scope, make: impl FnOnce(&mut Self) -> T) -> T {
        let outer = self.adopted.replace((self.depth(), Vec::new()));
        let made = make(self);
        scope.0.extend(
            std::mem::replace(&mut self.adopted, outer).into_iter().flat_map(|(_, nodes)| nodes),
        );
        made
    }

    /// Disposes a scope's nodes, the latest first, even if others still read them.
    pub fn end(&mut self, scope: Scope) -> Result<(), Error> {
        self.batch(|graph| scope.0.into_iter().rev().try_for_each(|node| graph.dispose(node)))
    }

    /// Makes nodes that no scope is to own.
    pub(crate) fn unscoped<T>(&mut self, make: impl FnOnce(&mut Self) -> T) -> T {
        self.within(&mut Scope::new(), make)
    }
}
