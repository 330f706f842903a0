//! Looking things up in a mirror, directly or for a derived view.

use std::collections::BTreeSet;
use std::ops::Bound;

use syncline_wire::NodeId;
use syncline_wire::plain::Edge;

use super::{Mirror, MirrorNode};
use crate::derived::{Reader, Touch};

fn listed(nodes: Option<&BTreeSet<NodeId>>) -> impl Iterator<Item = NodeId> {
    nodes.into_iter().flatten().copied()
}

impl Mirror {
    /// The node with this id.
    pub fn node(&self, id: NodeId) -> Option<&MirrorNode> {
        self.graph.nodes.get(&id)
    }

    /// The node with this key. Of several, it is the one with the highest id.
    pub fn by_key(&self, key: &str) -> Option<&MirrorNode> {
        self.node(*self.graph.by_key.get(key)?.last()?)
    }

    /// The nodes whose keys start with `prefix`, in key order.
    pub fn scan(&self, prefix: &str) -> impl Iterator<Item = &MirrorNode> {
        let from = self.graph.by_key.range::<str, _>((Bound::Included(prefix), Bound::Unbounded));
        let within = from.take_while(move |(key, _)| key.as_str().starts_with(prefix));
        within.filter_map(|(_, nodes)| self.node(*nodes.last()?))
    }

    /// The nodes with this type tag, by id.
    pub fn of_type<'a>(&'a self, tag: &str) -> impl Iterator<Item = &'a MirrorNode> + use<'a> {
        listed(self.graph.by_tag.get(tag)).filter_map(|id| self.node(id))
    }

    /// Every node, by id.
    pub fn nodes(&self) -> impl ExactSizeIterator<Item = &MirrorNode> {
        self.graph.nodes.values()
    }

    /// Every edge.
    pub fn edges(&self) -> impl Iterator<Item = Edge> {
        self.graph.edges()
    }

    /// The nodes that a node reads.
    pub fn dependencies(&self, id: NodeId) -> impl Iterator<Item = NodeId> {
        listed(self.graph.dependencies.get(&id))
    }

    /// The nodes that read a node.
    pub fn dependents(&self, id: NodeId) -> impl Iterator<Item = NodeId> {
        listed(self.graph.dependents.get(&id))
    }

    /// The nodes that the last snapshot named as sources, and are still there.
    pub fn roots(&self) -> impl Iterator<Item = NodeId> {
        self.graph.roots.iter().copied()
    }
}

impl<'a> Reader<'a, Mirror> {
    /// See [`Mirror::node`].
    pub fn node(&self, id: NodeId) -> Option<&'a MirrorNode> {
        self.note(Touch::Node(id)).node(id)
    }

    /// See [`Mirror::by_key`].
    pub fn by_key(&self, key: &str) -> Option<&'a MirrorNode> {
        self.note(Touch::Key(key)).by_key(key)
    }

    /// See [`Mirror::scan`].
    pub fn scan(&self, prefix: &str) -> impl Iterator<Item = &'a MirrorNode> {
        self.note_prefix(prefix).scan(prefix)
    }

    /// See [`Mirror::of_type`].
    pub fn of_type(&self, tag: &str) -> impl Iterator<Item = &'a MirrorNode> {
        self.note(Touch::Tag(tag)).of_type(tag)
    }

    /// See [`Mirror::dependencies`].
    pub fn dependencies(&self, id: NodeId) -> impl Iterator<Item = NodeId> {
        self.note(Touch::Edges(id)).dependencies(id)
    }

    /// See [`Mirror::dependents`].
    pub fn dependents(&self, id: NodeId) -> impl Iterator<Item = NodeId> {
        self.note(Touch::Edges(id)).dependents(id)
    }

    /// See [`Mirror::roots`].
    pub fn roots(&self) -> impl Iterator<Item = NodeId> {
        self.note(Touch::Roots).roots()
    }
}
