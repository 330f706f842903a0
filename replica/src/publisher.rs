//! The producing end of a plain link.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;

use bytes::Bytes;
use foldhash::{HashMap, HashSet};
use parking_lot::Mutex;
use serde::Serialize;
use syncline_reactive::{self as reactive, Cell, Effect, Graph};
use syncline_wire::plain::{Delta, DeltaOp, Edge, Frame, Node, NodeState, Payload, Snapshot};
use syncline_wire::{Epoch, Key, NodeId};

/// About this much of the latest deltas is kept. A reader that is further behind gets a snapshot.
const LOG_BYTES: usize = 4 << 20;

/// Shows chosen cells of a [`Graph`], with the edges between them, as the frames that any lazily peer mirrors.
///
/// A published computed value is kept up to date. While it fails or is pending, it is invalid. An edge leads through the nodes that are not published.
///
/// ```
/// use syncline_replica::{Mirror, Publisher};
///
/// let mut publisher = Publisher::default();
/// let count = publisher.graph().source(2);
/// let double = publisher.graph().computed(move |graph| Ok(graph.get(count)? * 2));
/// publisher.publish("count".parse()?, count)?;
/// publisher.publish("double".parse()?, double)?;
///
/// let (mut mirror, mut cursor) = (Mirror::new(), None);
/// for value in [3, 4] {
///     publisher.graph().set(count, value)?;
///     while let Some(frame) = publisher.next_frame(&mut cursor) {
///         mirror.apply(&frame)?;
///     }
/// }
/// assert_eq!(mirror.by_key("double").unwrap().bytes(), Some(&b"8"[..]));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug, Default)]
pub struct Publisher {
    graph: Graph,
    nodes: BTreeMap<NodeId, Published>,
    /// For each published cell, and for the effect that watches it.
    ids: HashMap<reactive::NodeId, NodeId>,
    keys: HashMap<Key, NodeId>,
    last_id: u64,
    /// Since the last delta: the new values, the removals, and the nodes whose edges have led through those.
    changed: Arc<Mutex<BTreeMap<NodeId, Option<Bytes>>>>,
    removals: Vec<DeltaOp>,
    rewired: Vec<reactive::NodeId>,
    epoch: Epoch,
    log: VecDeque<Delta>,
    log_bytes: usize,
}

#[derive(Debug)]
struct Published {
    cell: reactive::NodeId,
    effect: Effect,
    key: Key,
    type_tag: String,
    is_source: bool,
    /// What the deltas have said of it, once they have.
    value: Option<Option<Bytes>>,
    dependencies: BTreeSet<NodeId>,
}

/// Why a cell was not published.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum PublishError {
    /// The cell, or another with its key, is published already.
    #[error("the cell or the key {0:?} is published already")]
    Taken(Key),
    /// The cell is not of this graph, or an effect has failed.
    #[error(transparent)]
    Graph(#[from] reactive::Error),
}

impl Publisher {
    /// Takes over a graph.
    pub fn new(graph: Graph) -> Self {
        Self { graph, ..Self::default() }
    }

    /// The graph, to use. What happens in it between two frames is one delta.
    pub fn graph(&mut self) -> &mut Graph {
        &mut self.graph
    }

    /// Publishes a cell as JSON, with the type tag `json`, until it is disposed or withdrawn.
    pub fn publish<C: Cell<Value: Serialize>>(
        &mut self,
        key: Key,
        cell: C,
    ) -> Result<NodeId, PublishError> {
        self.publish_as(key, cell, "json", |value| serde_json::to_vec(value).ok().map(Bytes::from))
    }

    /// The same in an encoding of your own. A value that has none is invalid.
    pub fn publish_as<C: Cell>(
        &mut self,
        key: Key,
        cell: C,
        type_tag: impl Into<String>,
        encode: impl Fn(&C::Value) -> Option<Bytes> + Send + 'static,
    ) -> Result<NodeId, PublishError> {
        self.keys.get(&key).copied().into_iter().for_each(|id| self.remove_if_disposed(id));
        if self.keys.contains_key(&key) || self.ids.contains_key(&cell.into()) {
            return Err(PublishError::Taken(key));
        }
        if !self.graph.contains(cell) {
            return Err(reactive::Error::Disposed(cell.into()).into());
        }
        self.last_id += 1;
        let (id, changed) = (NodeId::new(self.last_id), Arc::clone(&self.changed));
        let effect = self.graph.effect(move |graph| {
            let value = graph.read(cell).ok().and_then(&encode);
            changed.lock().insert(id, value);
            Ok(())
        })?;
        self.ids.extend([(cell.into(), id), (effect.into(), id)]);
        self.keys.insert(key.clone(), id);
        self.nodes.insert(
            id,
            Published {
                is_source: self.graph.is_source(cell),
                type_tag: type_tag.into(),
                cell: cell.into(),
                effect,
                key,
                value: None,
                dependencies: BTreeSet::new(),
            },
        );
        Ok(id)
    }

    /// Stops publishing a cell, and leaves it in the graph.
    pub fn withdraw(&mut self, cell: impl Cell) {
        self.ids.get(&cell.into()).copied().into_iter().for_each(|id| self.remove(id));
    }

    fn remove_if_disposed(&mut self, id: NodeId) {
        if self.nodes.get(&id).is_some_and(|node| !self.graph.contains(node.cell)) {
            self.remove(id);
        }
    }

    fn remove(&mut self, id: NodeId) {
        let Some(node) = self.nodes.remove(&id) else { return };
        self.rewired.extend(self.graph.dependents(node.cell));
        [node.cell, node.effect.into()].iter().for_each(|it| _ = self.ids.remove(it));
        self.keys.remove(&node.key);
        self.changed.lock().remove(&id);
        _ = self.graph.dispose(node.effect);
        self.removals.extend(node.value.map(|_| DeltaOp::NodeRemove { node: id }));
    }

    /// The next frame for a reader, which moves its cursor on. Start each connection with `None`, and go back to that on a `ResyncRequest`.
    pub fn next_frame(&mut self, cursor: &mut Option<Epoch>) -> Option<Frame> {
        self.commit();
        if *cursor == Some(self.epoch) {
            return None;
        }
        let next = cursor
            .and_then(|at| self.log.binary_search_by_key(&at, |delta| delta.base_epoch).ok())
            .map(|at| &self.log[at]);
        *cursor = Some(next.map_or(self.epoch, |delta| delta.epoch));
        Some(next.cloned().map_or_else(|| Frame::Snapshot(self.snapshot()), Frame::Delta))
    }

    /// Makes a delta of what has changed, and returns whether anything has. [`next_frame`](Self::next_frame) does so too.
    pub fn commit(&mut self) -> bool {
        let (mut rewired, changed) =
            (self.graph.take_rewired(), std::mem::take(&mut *self.changed.lock()));
        let touched = Vec::from_iter(
            rewired.iter().filter_map(|node| self.ids.get(node)).chain(changed.keys()).copied(),
        );
        touched.into_iter().for_each(|id| self.remove_if_disposed(id));
        let mut ops = std::mem::take(&mut self.removals);
        ops.extend(changed.into_iter().filter_map(|(id, value)| self.revalue(id, value)));
        rewired.append(&mut self.rewired);
        for id in self.nearest_published(rewired, Graph::dependents) {
            self.rewire(id, &mut ops);
        }
        if ops.is_empty() {
            return false;
        }
        let base_epoch = self.epoch;
        self.epoch = Epoch::new(base_epoch.get() + 1);
        self.log_bytes +=
            weight(self.log.push_back_mut(Delta { base_epoch, epoch: self.epoch, ops }));
        while self.log_bytes > LOG_BYTES && self.log.len() > 1 {
            self.log_bytes -= self.log.pop_front().as_ref().map_or(0, weight);
        }
        true
    }

    fn revalue(&mut self, id: NodeId, value: Option<Bytes>) -> Option<DeltaOp> {
        let node = self.nodes.get_mut(&id)?;
        match (node.value.replace(value.clone()), value.clone().map(Payload::Inline)) {
            (None, _) => {
                self.rewired
                    .extend(self.graph.dependents(node.cell).into_iter().chain([node.cell]));
                Some(DeltaOp::NodeAdd(node.told(id)))
            }
            (Some(old), _) if old == value => None,
            (_, None) => Some(DeltaOp::Invalidate { node: id }),
            (_, Some(payload)) if node.is_source => Some(DeltaOp::CellSet { node: id, payload }),
            (_, Some(payload)) => Some(DeltaOp::SlotValue { node: id, payload }),
        }
    }

    fn rewire(&mut self, dependent: NodeId, ops: &mut Vec<DeltaOp>) {
        let new = self.nearest_published(
            self.graph.dependencies(self.nodes[&dependent].cell),
            Graph::dependencies,
        );
        let (old, edge) = (&self.nodes[&dependent].dependencies, |dependency: &NodeId| Edge {
            dependent,
            dependency: *dependency,
        });
        ops.extend(
            old.difference(&new)
                .filter(|it| self.nodes.contains_key(it))
                .map(edge)
                .map(DeltaOp::EdgeRemove),
        );
        ops.extend(new.difference(old).map(edge).map(DeltaOp::EdgeAdd));
        self.nodes.entry(dependent).and_modify(|node| node.dependencies = new);
    }

    /// The first published nodes on each way from these.
    fn nearest_published(
        &self,
        mut from: Vec<reactive::NodeId>,
        next: fn(&Graph, reactive::NodeId) -> Vec<reactive::NodeId>,
    ) -> BTreeSet<NodeId> {
        let (mut seen, mut found) = (HashSet::default(), BTreeSet::new());
        while let Some(node) = from.pop() {
            match self.ids.get(&node) {
                Some(id) => _ = found.insert(*id),
                None if seen.insert(node) => from.extend(next(&self.graph, node)),
                None => {}
            }
        }
        found
    }

    fn snapshot(&self) -> Snapshot {
        let edges = self.nodes.iter().flat_map(|(id, node)| {
            node.dependencies.iter().map(|it| Edge { dependent: *id, dependency: *it })
        });
        Snapshot {
            epoch: self.epoch,
            nodes: self.nodes.iter().map(|(id, node)| node.told(*id)).collect(),
            edges: edges.collect(),
            roots: self
                .nodes
                .iter()
                .filter(|(_, node)| node.is_source)
                .map(|(id, _)| *id)
                .collect(),
        }
    }
}

impl Published {
    fn told(&self, node: NodeId) -> Node {
        let state = self.value.clone().flatten().map_or(NodeState::Opaque, NodeState::Payload);
        Node { node, type_tag: self.type_tag.clone(), state, key: Some(self.key.clone()) }
    }
}

fn weight(delta: &Delta) -> usize {
    let payload = |op: &DeltaOp| match op {
        DeltaOp::CellSet { payload: Payload::Inline(bytes), .. }
        | DeltaOp::SlotValue { payload: Payload::Inline(bytes), .. }
        | DeltaOp::NodeAdd(Node { state: NodeState::Payload(bytes), .. }) => bytes.len(),
        _ => 0,
    };
    delta.ops.iter().map(|op| size_of::<DeltaOp>() + payload(op)).sum()
}
