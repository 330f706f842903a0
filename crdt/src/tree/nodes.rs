//! The nodes of a tree, and what each operation does to them.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};

use super::children::Children;
use super::op::{Action, Op};
use super::rank::Rank;
use super::{LeafKind, NodeId, Seed};
use crate::id::Id;
use crate::{ApplyError, Crdt, PeerId, Text, TextDelta};

#[derive(Clone, Debug)]
pub(super) struct Nodes(BTreeMap<NodeId, Node>);

#[derive(Clone, Debug)]
pub(super) struct Node {
    /// `None` for the root, and for a node that has been removed.
    pub parent: Option<NodeId>,
    pub rank: Rank,
    pub ranked_by: Option<Id>,
    pub body: Body,
}

#[derive(Clone, Debug)]
pub(super) enum Body {
    Element { name: String, children: Children },
    Leaf(Leaf),
}

#[derive(Clone, Debug)]
pub(super) struct Leaf {
    pub kind: LeafKind,
    seed: String,
    /// Most leaves are never edited, and need no more than their seed.
    text: Option<Box<Text>>,
    /// The edits that no other follows.
    pub latest: BTreeSet<Id>,
    /// Edits that build on more than they said. Trying them again keeps the order from mattering.
    early: Vec<TextDelta>,
}

impl Leaf {
    pub fn new(kind: LeafKind, seed: String) -> Self {
        Self { kind, seed, text: None, latest: BTreeSet::new(), early: Vec::new() }
    }

    pub fn text(&self) -> Cow<'_, str> {
        self.text.as_deref().map_or(Cow::Borrowed(&self.seed), |text| String::from(text).into())
    }

    pub fn take_in(&mut self, delta: &TextDelta, node: NodeId, editor: PeerId) {
        let mut early = std::mem::take(&mut self.early);
        let text = self.editable(node, editor);
        let mut is_early =
            |delta: &TextDelta| matches!(text.apply(delta), Err(ApplyError::MissingBase { .. }));
        if is_early(delta) {
            early.push(delta.clone());
        } else {
            while let Some(applied) = early.iter().position(|delta| !is_early(delta)) {
                early.swap_remove(applied);
            }
        }
        self.early = early;
    }

    /// The seed counts as typed by the leaf's creator, so every replica gives it the same ids.
    pub fn editable(&mut self, node: NodeId, editor: PeerId) -> &mut Text {
        self.text.get_or_insert_with(|| {
            let mut seeded = Text::new(node.0.map_or(editor, |id| id.peer));
            // A seed too large for a text leaves it empty, on every replica alike.
            _ = seeded.insert(0, &std::mem::take(&mut self.seed));
            Box::new(seeded.fork(editor))
        })
    }
}

impl Nodes {
    pub fn new() -> Self {
        let body = Body::Element { name: String::new(), children: Children::default() };
        Self(
            [(NodeId::ROOT, Node { parent: None, rank: Rank::default(), ranked_by: None, body })]
                .into(),
        )
    }

    pub fn get(&self, id: NodeId) -> Option<&Node> {
        self.0.get(&id)
    }

    pub fn children(&self, id: NodeId) -> Option<&Children> {
        if let Body::Element { children, .. } = &self.get(id)?.body { Some(children) } else { None }
    }

    fn children_mut(&mut self, id: NodeId) -> Option<&mut Children> {
        if let Body::Element { children, .. } = &mut self.0.get_mut(&id)?.body {
            Some(children)
        } else {
            None
        }
    }

    pub fn leaf(&self, id: NodeId) -> Option<&Leaf> {
        if let Body::Leaf(leaf) = &self.get(id)?.body { Some(leaf) } else { None }
    }

    pub fn leaf_mut(&mut self, id: NodeId) -> Option<&mut Leaf> {
        if let Body::Leaf(leaf) = &mut self.0.get_mut(&id)?.body { Some(leaf) } else { None }
    }

    /// An operation that makes no sense, such as a child for a leaf, does nothing on any replica.
    pub fn apply(&mut self, op: &Op, editor: PeerId) -> Option<()> {
        match &op.action {
            Action::Create { rank, seed } => {
                let id = NodeId(Some(op.id));
                self.children_mut(op.node)?.insert(rank.clone(), id);
                let body = match seed.clone() {
                    Seed::Element(name) => Body::Element { name, children: Children::default() },
                    Seed::Leaf(kind, seed) => Body::Leaf(Leaf::new(kind, seed)),
                };
                self.0.insert(
                    id,
                    Node { parent: Some(op.node), rank: rank.clone(), ranked_by: id.0, body },
                );
            }
            Action::Remove => {
                let node = self.0.get_mut(&op.node)?;
                let (parent, rank) = (node.parent.take()?, std::mem::take(&mut node.rank));
                self.children_mut(parent)?.remove(&rank);
            }
            Action::Reorder { rank } => {
                let node = self.0.get_mut(&op.node).filter(|node| node.ranked_by < Some(op.id))?;
                let (parent, old) = (node.parent?, std::mem::replace(&mut node.rank, rank.clone()));
                node.ranked_by = Some(op.id);
                let siblings = self.children_mut(parent)?;
                siblings.remove(&old);
                siblings.insert(rank.clone(), op.node);
            }
            Action::Edit { after, delta } => {
                let leaf = self.leaf_mut(op.node)?;
                leaf.take_in(delta, op.node, editor);
                after.iter().for_each(|followed| _ = leaf.latest.remove(followed));
                leaf.latest.insert(op.id);
            }
        }
        Some(())
    }
}
