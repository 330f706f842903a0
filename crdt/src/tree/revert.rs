//! Taking back a tree's edits. A removal is final, so nodes come back with new ids.

use super::op::{Action, Op};
use super::rank::Rank;
use super::{NodeId, Seed, Tree};
use crate::id::Id;
use crate::rebase::Aliases;
use crate::revert::Revert;
use crate::text::TextStep;
use crate::{Crdt, Delta, EditError};

/// What one local operation did.
#[derive(Clone, Debug)]
pub struct Change(Id, Effect);

#[derive(Clone, Debug)]
enum Effect {
    Created(Seed),
    /// From this rank, to that.
    Reordered(Rank, Rank),
    /// Its parent and its rank there; then it and all below it, each after its parent and the siblings before it.
    Removed(NodeId, Rank, Vec<(Id, NodeId, Seed)>),
    Edited(TextStep),
}

impl Tree {
    /// Call it before `op` is made. The text of a leaf that it edits may have changed already.
    pub(super) fn change_of(&self, op: &Op) -> Option<Change> {
        let effect = match &op.action {
            Action::Create { seed, .. } => {
                return Some(Change(op.id, Effect::Created(seed.clone())));
            }
            Action::Reorder { rank } => {
                Effect::Reordered(self.nodes.get(op.node)?.rank.clone(), rank.clone())
            }
            Action::Remove => {
                let (mut nodes, mut open) = (Vec::new(), vec![op.node]);
                while let Some(node) = open.pop() {
                    nodes.push((node.0?, self.parent(node)?, self.get(node)?));
                    open.extend(Vec::from_iter(self.children(node)).into_iter().rev());
                }
                Effect::Removed(self.parent(op.node)?, self.nodes.get(op.node)?.rank.clone(), nodes)
            }
            Action::Edit { delta, .. } => {
                let mut leaf = self.nodes.leaf(op.node)?.clone();
                Effect::Edited(TextStep::of(delta, leaf.editable(op.node, self.peer)))
            }
        };
        Some(Change(op.node.0?, effect))
    }

    /// The last child that ranks before `rank`, other than `node`.
    fn sibling_before(&self, parent: NodeId, rank: &Rank, node: NodeId) -> Option<NodeId> {
        let is_before =
            |child: &NodeId| self.nodes.get(*child).is_some_and(|child| child.rank < *rank);
        self.children(parent).take_while(is_before).filter(|child| *child != node).last()
    }

    fn take_back(
        &mut self,
        Change(id, effect): &Change,
        copies: &mut Aliases,
    ) -> Result<(), EditError> {
        let now = |node: NodeId, copies: &Aliases| NodeId(node.0.map(|id| copies.of(None, id)));
        let node = now(NodeId(Some(*id)), copies);
        match (effect, self.parent(node).filter(|_| self.path_is_live(node))) {
            (Effect::Created(seed), Some(_))
                if self.get(node).as_ref() == Some(seed) && self.child(node, 0).is_none() =>
            {
                self.remove(node)
            }
            (Effect::Reordered(before, after), Some(parent)) if self.is_ranked_as(node, after) => {
                self.reorder(node, self.sibling_before(parent, before, node))
            }
            (Effect::Edited(step), Some(_)) if node.0 == Some(*id) => {
                let (next, peer) = (self.next_id(1)?, self.peer);
                let leaf = self.nodes.leaf_mut(node).ok_or(EditError::NoSuchNode)?;
                // The leaf itself changes as the operation is made, so that there are patches.
                let mut text = leaf.editable(node, peer).clone();
                let (reverted, delta) = text.record(|text| step.revert(text, node.0, copies));
                let after = leaf.latest.iter().copied().collect();
                if !delta.is_empty() {
                    self.author(next, node, Action::Edit { after, delta: Box::new(delta) });
                }
                reverted
            }
            (Effect::Removed(parent, rank, nodes), None)
                if self.path_is_live(now(*parent, copies)) =>
            {
                for (old, above, seed) in nodes {
                    let above = now(*above, copies);
                    let after = if old == id {
                        self.sibling_before(above, rank, node)
                    } else {
                        self.children(above).last()
                    };
                    let copy = self.create(above, after, seed.clone())?;
                    copy.0
                        .into_iter()
                        .for_each(|copy| copies.add(None, copies.of(None, *old), copy, 1));
                }
                Ok(())
            }
            _ => Ok(()),
        }
    }

    /// Whether this peer was the last to place a node, which is where `rank` would put it.
    fn is_ranked_as(&self, id: NodeId, rank: &Rank) -> bool {
        let Some((node, parent)) = self.nodes.get(id).zip(self.parent(id)) else { return false };
        let is_own = node.ranked_by.is_some_and(|by| by.peer == self.peer);
        node.rank == *rank
            || is_own
                && self.sibling_before(parent, rank, id)
                    == self.sibling_before(parent, &node.rank, id)
    }
}

impl Revert for Tree {
    type Step = Vec<Change>;

    fn observe<R>(&mut self, edit: impl FnOnce(&mut Self) -> R) -> (R, Vec<Change>) {
        self.changes = Some(Vec::new());
        (edit(self), self.changes.take().unwrap_or_default())
    }

    fn revert(&mut self, step: &Vec<Change>, copies: &mut Aliases) -> Result<(), EditError> {
        step.iter().rev().try_for_each(|change| self.take_back(change, copies))
    }
}
