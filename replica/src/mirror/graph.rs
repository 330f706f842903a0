//! Nodes and edges, with their indexes. Each change tells the observers what it touched.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use syncline_wire::plain::{Edge, Node, NodeState, Payload};
use syncline_wire::{Key, NodeId};

use crate::derived::{Observers, Touch};

/// A node of a [`Mirror`](super::Mirror).
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct MirrorNode {
    /// The producer's handle for it.
    pub id: NodeId,
    /// Its stable address, if it has one.
    pub key: Option<Key>,
    /// How to decode its state.
    pub type_tag: String,
    /// Its latest value.
    pub state: NodeState,
    /// Whether the producer has said that the value is out of date, and sent no other since.
    pub is_stale: bool,
    /// If it is a queue, what has been pushed since the last snapshot and not popped.
    pub queue: VecDeque<Payload>,
    /// Whether it is a queue that takes no more.
    pub is_closed: bool,
}

impl MirrorNode {
    /// Its value, if that came in the frame.
    pub fn bytes(&self) -> Option<&[u8]> {
        if let NodeState::Payload(bytes) = &self.state { Some(bytes) } else { None }
    }

    pub(super) fn new(node: &Node) -> Self {
        let Node { node: id, key, type_tag, state } = node.clone();
        Self { id, key, type_tag, state, is_stale: false, queue: VecDeque::new(), is_closed: false }
    }

    fn touch(&self, observers: &mut Observers) {
        observers.touch(Touch::Node(self.id));
        observers.touch(Touch::Tag(&self.type_tag));
        self.key.iter().for_each(|key| observers.touch(Touch::Key(key.as_str())));
    }
}

#[derive(Debug, Default)]
pub(super) struct Graph {
    pub(super) nodes: BTreeMap<NodeId, MirrorNode>,
    /// A key may be on two nodes while it moves from one to the other.
    pub(super) by_key: Index<Key>,
    pub(super) by_tag: Index<String>,
    pub(super) dependencies: Index<NodeId>,
    pub(super) dependents: Index<NodeId>,
    pub(super) roots: BTreeSet<NodeId>,
    /// How many nodes, edges and queued items there are.
    pub(super) entries: usize,
    pub(super) observers: Observers,
}

pub(super) type Index<K> = BTreeMap<K, BTreeSet<NodeId>>;

fn unlist<K: Ord>(index: &mut Index<K>, key: &K, node: NodeId) -> bool {
    let Some(nodes) = index.get_mut(key) else { return false };
    let was_listed = nodes.remove(&node);
    if nodes.is_empty() {
        index.remove(key);
    }
    was_listed
}

impl Graph {
    /// Adds a node, or replaces the one with its id.
    pub(super) fn put(&mut self, node: MirrorNode) {
        if self.nodes.get(&node.id) == Some(&node) {
            return;
        }
        self.take(node.id);
        node.touch(&mut self.observers);
        self.by_tag.entry(node.type_tag.clone()).or_default().insert(node.id);
        if let Some(key) = &node.key {
            self.by_key.entry(key.clone()).or_default().insert(node.id);
        }
        self.entries += 1;
        self.nodes.insert(node.id, node);
    }

    /// Removes a node, and leaves its edges.
    pub(super) fn take(&mut self, id: NodeId) {
        let Some(node) = self.nodes.remove(&id) else { return };
        node.touch(&mut self.observers);
        unlist(&mut self.by_tag, &node.type_tag, id);
        node.key.iter().for_each(|key| _ = unlist(&mut self.by_key, key, id));
        self.entries -= 1 + node.queue.len();
    }

    /// Changes a node's value. `change` returns whether it did.
    pub(super) fn update(&mut self, id: NodeId, change: impl FnOnce(&mut MirrorNode) -> bool) {
        let Some(node) = self.nodes.get_mut(&id) else { return };
        let queued = node.queue.len();
        if change(node) {
            node.touch(&mut self.observers);
            self.entries = self.entries + node.queue.len() - queued;
        }
    }

    pub(super) fn connect(&mut self, Edge { dependent, dependency }: Edge) {
        if self.dependencies.entry(dependent).or_default().insert(dependency) {
            self.dependents.entry(dependency).or_default().insert(dependent);
            self.entries += 1;
            self.touch_edges([dependent, dependency]);
        }
    }

    pub(super) fn disconnect(&mut self, Edge { dependent, dependency }: Edge) {
        if unlist(&mut self.dependencies, &dependent, dependency) {
            unlist(&mut self.dependents, &dependency, dependent);
            self.entries -= 1;
            self.touch_edges([dependent, dependency]);
        }
    }

    fn touch_edges(&mut self, ends: [NodeId; 2]) {
        ends.into_iter().for_each(|end| self.observers.touch(Touch::Edges(end)));
    }

    pub(super) fn edges(&self) -> impl Iterator<Item = Edge> {
        self.dependencies.iter().flat_map(|(&dependent, dependencies)| {
            dependencies.iter().map(move |&dependency| Edge { dependent, dependency })
        })
    }
}
