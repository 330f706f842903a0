//! A syntax tree whose leaves hold every byte of a document.

mod children;
mod edit;
mod frontier;
mod nodes;
mod op;
mod patch;
mod rank;
mod rebase;
mod revert;

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};

use children::Children;
pub use frontier::Frontier;
use nodes::{Body, Nodes};
use op::Op;
pub use op::TreeDelta;
pub use patch::TreePatch;
use serde::{Deserialize, Serialize};

use crate::encoding::{Format, INCOHERENT};
use crate::id::Id;
use crate::recording::Recording;
use crate::{ApplyError, Crdt, DecodeError, PeerId};

/// The lossless tree of the lazily specification: elements give structure, and the leaves, read in
/// order, are exactly the source text, valid or not.
///
/// Unlike the other types, it takes operations in any order. One whose node has not arrived waits,
/// up to a limit, and its [`Frontier`] shows what is missing.
///
/// ```
/// use syncline_crdt::{Crdt, LeafKind, NodeId, PeerId, Seed, Tree};
///
/// let mut tree = Tree::new(PeerId::new(1));
/// let heading = tree.create(NodeId::ROOT, None, Seed::Element("heading".into()))?;
/// let marker = tree.create(heading, None, Seed::Leaf(LeafKind::Token, "# ".into()))?;
/// let title = tree.create(heading, Some(marker), Seed::Leaf(LeafKind::Raw, "Pln".into()))?;
/// tree.edit_leaf(title, 2, 0, "a")?;
/// assert_eq!(tree.render(), "# Plan");
/// # Ok::<(), syncline_crdt::EditError>(())
/// ```
#[derive(Clone, Debug)]
pub struct Tree {
    peer: PeerId,
    clock: u64,
    nodes: Nodes,
    log: BTreeMap<(PeerId, u64), Op>,
    frontier: Frontier,
    waiting: BTreeMap<Id, Op>,
    max_waiting: usize,
    recording: Recording<Op>,
    /// Set within [`with_patches`](Self::with_patches).
    patches: Option<Vec<TreePatch>>,
    /// Set while edits are observed.
    changes: Option<Vec<revert::Change>>,
}

/// Names a node on every replica, wherever it moves.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct NodeId(Option<Id>);

impl NodeId {
    /// The element that holds the document.
    pub const ROOT: Self = Self(None);
}

/// What a leaf's text is to a parser.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum LeafKind {
    /// A marker or a delimiter.
    Token,
    /// Whitespace or a comment.
    Trivia,
    /// Text that is not parsed further.
    Raw,
    /// Text that does not parse.
    Error,
}

/// What a node is made as, or is now.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Seed {
    /// It has this name, and children.
    Element(String),
    /// It has text.
    Leaf(LeafKind, String),
}

impl Tree {
    /// How many operations may wait for others, unless set otherwise.
    pub const DEFAULT_MAX_WAITING: usize = 4096;

    /// Sets how many operations may wait. A delta that would leave more is refused as missing its base.
    pub fn set_max_waiting(&mut self, operations: usize) {
        self.max_waiting = operations;
    }

    /// The document's text.
    pub fn render(&self) -> String {
        let text = |(_, id)| match &self.nodes.get(id)?.body {
            Body::Leaf(leaf) => Some(leaf.text()),
            Body::Element { .. } => None::<Cow<'_, str>>,
        };
        self.walk().filter_map(text).collect()
    }

    /// Every live node but the root, in document order, with its depth. The root's children have 0.
    pub fn walk(&self) -> impl Iterator<Item = (usize, NodeId)> {
        let mut open = vec![self.children(NodeId::ROOT)];
        std::iter::from_fn(move || {
            loop {
                if let Some(node) = open.last_mut()?.next() {
                    open.push(self.children(node));
                    return Some((open.len() - 2, node));
                }
                open.pop();
            }
        })
    }

    /// An element's children, in order.
    pub fn children(&self, node: NodeId) -> impl Iterator<Item = NodeId> {
        self.nodes.children(node).into_iter().flat_map(Children::iter)
    }

    /// One of them, without going through those before it.
    pub fn child(&self, node: NodeId, index: usize) -> Option<NodeId> {
        self.nodes.children(node)?.get(index)
    }

    /// A node's parent, unless it is the root or was removed.
    pub fn parent(&self, node: NodeId) -> Option<NodeId> {
        self.nodes.get(node)?.parent
    }

    /// A node's name, or its kind and current text.
    pub fn get(&self, node: NodeId) -> Option<Seed> {
        Some(match &self.nodes.get(node)?.body {
            Body::Element { name, .. } => Seed::Element(name.clone()),
            Body::Leaf(leaf) => Seed::Leaf(leaf.kind, leaf.text().into_owned()),
        })
    }

    /// Checks that a delta would apply at once and leave no hole, as an ordered log requires.
    pub fn check_in_order(&self, delta: &TreeDelta) -> Result<(), ApplyError> {
        let mut reached = BTreeMap::new();
        for op in &delta.0 {
            let latest =
                |peer| reached.get(&peer).copied().unwrap_or_else(|| self.frontier.unbroken(peer));
            if op.previous > latest(op.id.peer) {
                return Err(ApplyError::MissingBase { peer: op.id.peer, counter: op.previous });
            }
            reached.insert(op.id.peer, op.id.counter.max(latest(op.id.peer)));
        }
        self.triage(delta, self.waiting.len()).map(drop)
    }

    /// Sorts the new and the waiting operations into those that can apply, in order, and the rest.
    fn triage<'a>(
        &'a self,
        delta: &'a TreeDelta,
        max_waiting: usize,
    ) -> Result<[Vec<&'a Op>; 2], ApplyError> {
        for Op { id, previous, .. } in delta.0.iter().filter(|op| !self.frontier.contains(op.id)) {
            if self.log.range((id.peer, previous + 1)..(id.peer, id.counter)).next().is_some() {
                return Err(ApplyError::Forked { peer: id.peer, counter: *previous });
            }
        }
        let all = self.waiting.values().chain(&delta.0).filter(|op| !self.frontier.contains(op.id));
        // An operation's id is greater than its bases', so one pass in that order finds all.
        let by_id: BTreeMap<Id, &Op> = all.map(|op| (op.id, op)).collect();
        let (mut ready, mut blocked, mut arrived) = (Vec::new(), Vec::new(), BTreeSet::new());
        for op in by_id.into_values() {
            match op.bases().find(|base| {
                !self.log.contains_key(&(base.peer, base.counter)) && !arrived.contains(base)
            }) {
                None => {
                    arrived.insert(op.id);
                    ready.push(op);
                }
                Some(Id { peer, counter }) if blocked.len() >= max_waiting => {
                    return Err(ApplyError::MissingBase { peer, counter });
                }
                Some(_) => blocked.push(op),
            }
        }
        Ok([ready, blocked])
    }

    fn integrate(&mut self, op: Op) {
        self.clock = self.clock.max(op.last_counter());
        self.frontier.add(op.id, op.previous);
        if self.changes.is_some() && op.id.peer == self.peer {
            let change = self.change_of(&op);
            self.changes.get_or_insert_default().extend(change);
        }
        match self.patches {
            Some(_) => self.apply_noting(&op),
            None => _ = self.nodes.apply(&op, self.peer),
        }
        self.log.insert((op.id.peer, op.id.counter), op);
    }
}

impl Crdt for Tree {
    type Delta = TreeDelta;
    type Version = Frontier;

    fn new(peer: PeerId) -> Self {
        Self {
            peer,
            clock: 0,
            nodes: Nodes::new(),
            log: BTreeMap::new(),
            frontier: Frontier::default(),
            waiting: BTreeMap::new(),
            max_waiting: Self::DEFAULT_MAX_WAITING,
            recording: Recording::default(),
            patches: None,
            changes: None,
        }
    }

    fn peer(&self) -> PeerId {
        self.peer
    }

    fn version(&self) -> Frontier {
        self.frontier.clone()
    }

    fn delta_since(&self, version: &Frontier) -> TreeDelta {
        let later = self
            .frontier
            .peers()
            .flat_map(|peer| self.log.range((peer, version.unbroken(peer))..=(peer, u64::MAX)));
        let mut ops: Vec<Op> =
            later.map(|(_, op)| op).filter(|op| !version.contains(op.id)).cloned().collect();
        ops.sort_by_key(|op| op.id);
        TreeDelta(ops)
    }

    fn record<R>(&mut self, edit: impl FnOnce(&mut Self) -> R) -> (R, TreeDelta) {
        let enclosing = self.recording.begin();
        (edit(self), TreeDelta(self.recording.end(enclosing)))
    }

    fn check(&self, delta: &TreeDelta) -> Result<(), ApplyError> {
        self.triage(delta, self.max_waiting).map(drop)
    }

    fn apply(&mut self, delta: &TreeDelta) -> Result<(), ApplyError> {
        let [ready, blocked] = self
            .triage(delta, self.max_waiting)?
            .map(|ops| ops.into_iter().cloned().collect::<Vec<_>>());
        self.waiting = blocked.into_iter().map(|op| (op.id, op)).collect();
        ready.into_iter().for_each(|op| self.integrate(op));
        Ok(())
    }

    /// Operations that wait are left out. The frontier does not claim them, so they come again.
    fn encode(&self) -> Vec<u8> {
        Format::TREE_SNAPSHOT.save(&self.delta_since(&Frontier::default()).0)
    }

    fn decode(peer: PeerId, bytes: &[u8]) -> Result<Self, DecodeError> {
        let mut tree = Self::new(peer);
        let applied = tree.apply(&TreeDelta(Format::TREE_SNAPSHOT.load(bytes)?));
        if applied.is_ok() && tree.waiting.is_empty() { Ok(tree) } else { Err(INCOHERENT) }
    }

    fn clock(&self) -> u64 {
        self.clock
    }

    fn advance_clock(&mut self, at_least: u64) {
        self.clock = self.clock.max(at_least);
    }
}
