//! Local edits of a tree. Offsets count UTF-8 bytes within one leaf.

use super::nodes::Body;
use super::op::{Action, Op};
use super::rank::Rank;
use super::{LeafKind, NodeId, Seed, Tree};
use crate::id::Id;
use crate::{Crdt, EditError};

impl Tree {
    /// Adds a child to an element: after the sibling `after`, or first.
    pub fn create(
        &mut self,
        parent: NodeId,
        after: Option<NodeId>,
        seed: Seed,
    ) -> Result<NodeId, EditError> {
        let id = self.next_id(1)?;
        self.author(id, parent, Action::Create { rank: self.rank_after(parent, after, id)?, seed });
        Ok(NodeId(Some(id)))
    }

    /// Removes a node and all below it.
    pub fn remove(&mut self, node: NodeId) -> Result<(), EditError> {
        self.parent(node).ok_or(EditError::NoSuchNode)?;
        self.author(self.next_id(1)?, node, Action::Remove);
        Ok(())
    }

    /// Moves a node among its siblings: after `after`, or first.
    pub fn reorder(&mut self, node: NodeId, after: Option<NodeId>) -> Result<(), EditError> {
        let (parent, id) = (self.parent(node).ok_or(EditError::NoSuchNode)?, self.next_id(1)?);
        self.author(id, node, Action::Reorder { rank: self.rank_after(parent, after, id)? });
        Ok(())
    }

    /// Replaces `delete` bytes of a leaf, from byte `at`, with `text`.
    pub fn edit_leaf(
        &mut self,
        node: NodeId,
        at: usize,
        delete: usize,
        text: &str,
    ) -> Result<(), EditError> {
        let (id, (_, old)) = (self.next_id(1)?, self.leaf(node)?);
        let (before, rest) = split(&old, at)?;
        let deleted = rest
            .get(..delete)
            .ok_or(EditError::NotABoundary { offset: at.saturating_add(delete) })?;
        let leaf = self.nodes.leaf_mut(node).ok_or(EditError::NoSuchNode)?;
        let splice = |leaf: &mut crate::Text| {
            leaf.splice(before.chars().count(), deleted.chars().count(), text)
        };
        let (edited, delta) = leaf.editable(node, self.peer).record(splice);
        edited?;
        let after = leaf.latest.iter().copied().collect();
        self.note_splice(node, at, delete, text);
        self.author(id, node, Action::Edit { after, delta: Box::new(delta) });
        Ok(())
    }

    /// Cuts a leaf in two at byte `at`, and returns the new one, which has the rest.
    ///
    /// Text that a peer concurrently types into that rest stays in the first leaf. If two peers
    /// split one leaf concurrently, each makes its own copy of the rest.
    pub fn split_leaf(&mut self, node: NodeId, at: usize) -> Result<NodeId, EditError> {
        let (parent, (kind, text)) =
            (self.parent(node).ok_or(EditError::NoSuchNode)?, self.leaf(node)?);
        let (_, rest) = split(&text, at)?;
        self.next_id(2)?;
        self.edit_leaf(node, at, rest.len(), "")?;
        self.create(parent, Some(node), Seed::Leaf(kind, rest.to_owned()))
    }

    /// Joins a leaf to the leaf just before it.
    ///
    /// A concurrent edit of `right` goes with its removal. If two peers merge the same leaves
    /// concurrently, each appends its own copy.
    pub fn merge_leaves(&mut self, left: NodeId, right: NodeId) -> Result<(), EditError> {
        let parent = self.parent(left).ok_or(EditError::NoSuchNode)?;
        let next = self.next_child(parent, &self.rank_of(parent, Some(left))?)?;
        if next.map(|(_, next)| *next) != Some(right) {
            return Err(EditError::NoSuchNode);
        }
        let ((_, start), (_, end)) = (self.leaf(left)?, self.leaf(right)?);
        self.next_id(2)?;
        self.edit_leaf(left, start.len(), 0, &end)?;
        self.remove(right)
    }

    fn leaf(&self, node: NodeId) -> Result<(LeafKind, String), EditError> {
        match self.nodes.get(node).filter(|node| node.parent.is_some()).map(|node| &node.body) {
            Some(Body::Leaf(leaf)) => Ok((leaf.kind, leaf.text().into_owned())),
            _ => Err(EditError::NoSuchNode),
        }
    }

    /// The rank of the child `after`, or one before all children.
    fn rank_of(&self, parent: NodeId, after: Option<NodeId>) -> Result<Rank, EditError> {
        let Some(sibling) = after else { return Ok(Rank::default()) };
        let node = self.nodes.get(sibling).filter(|node| node.parent == Some(parent));
        node.map(|node| node.rank.clone()).ok_or(EditError::NoSuchNode)
    }

    fn next_child(
        &self,
        parent: NodeId,
        after: &Rank,
    ) -> Result<Option<&(Rank, NodeId)>, EditError> {
        let children = self.nodes.children(parent).ok_or(EditError::NoSuchNode)?;
        Ok(children.after(after))
    }

    fn rank_after(&self, parent: NodeId, after: Option<NodeId>, id: Id) -> Result<Rank, EditError> {
        let low = self.rank_of(parent, after)?;
        Ok(Rank::between(&low, self.next_child(parent, &low)?.map(|(rank, _)| rank), id))
    }

    /// The next id, if the clock has room for `needed` of them.
    pub(super) fn next_id(&self, needed: u64) -> Result<Id, EditError> {
        self.clock
            .checked_add(needed)
            .map(|_| Id::new(self.clock + 1, self.peer))
            .ok_or(EditError::ClockExhausted)
    }

    pub(super) fn author(&mut self, id: Id, node: NodeId, action: Action) {
        let op = Op { id, previous: self.frontier.latest(self.peer), node, action };
        self.recording.note(|| op.clone());
        self.integrate(op);
    }
}

fn split(text: &str, at: usize) -> Result<(&str, &str), EditError> {
    text.split_at_checked(at).ok_or(EditError::NotABoundary { offset: at })
}
