//! Rebasing and reissuing a tree's deltas. A rank names no sibling, so only nodes and leaves' texts can be missed.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use super::nodes::Leaf;
use super::op::{Action, Op};
use super::{NodeId, Seed, Tree, TreeDelta};
use crate::id::Id;
use crate::rebase::{Aliases, Cause, Rebase, Trace, Withdrawn};

impl Rebase for Tree {
    const HAS_PARTS: bool = true;

    fn has_passed(&self, delta: &TreeDelta) -> bool {
        delta.0.iter().any(|op| self.frontier.contains(op.id))
    }

    fn withdraw(delta: &TreeDelta, _: i128, cause: Cause, withdrawn: &mut Withdrawn) {
        for op in &delta.0 {
            let trace = match &op.action {
                Action::Edit { after, delta } => {
                    delta.withdraw(op.node.0.into(), cause, withdrawn);
                    Trace::Superseded(after.clone())
                }
                _ => Trace::Nothing,
            };
            withdrawn.add((None, op.id, 1), op.previous, cause, trace);
        }
    }

    fn rebase(delta: &mut TreeDelta, _: i128, withdrawn: &mut Withdrawn) -> Result<(), Cause> {
        for Op { id, previous, node, action } in &mut delta.0 {
            *previous = withdrawn.previous(None, id.peer, *previous);
            node.0.map_or(Ok(()), |node| withdrawn.require(None, node, 1))?;
            if let Action::Edit { after, delta } = action {
                *after = withdrawn.in_force_for(std::mem::take(after));
                delta.rebase(node.0.into(), withdrawn)?;
            }
        }
        Ok(())
    }

    fn reissue(&self, delta: &TreeDelta, aliases: &mut Aliases) -> Option<TreeDelta> {
        let (mut ops, mut previous) = (Vec::new(), self.frontier.latest(self.peer));
        // Copies of the leaves that it edits or creates, as far as it has got.
        let mut leaves = BTreeMap::<NodeId, Leaf>::new();
        for (op, ticks) in delta.0.iter().zip(1..) {
            let id = Id::new(self.clock.checked_add(ticks)?, self.peer);
            let node = NodeId(op.node.0.map(|node| aliases.of(None, node)));
            let is_there = match op.action {
                _ if node
                    .0
                    .is_none_or(|node| node.peer == self.peer && node.counter > self.clock) =>
                {
                    true
                }
                Action::Remove => self.nodes.get(node).is_some(),
                _ => self.path_is_live(node),
            };
            let action = match is_there.then_some(&op.action)? {
                Action::Remove => Action::Remove,
                Action::Reorder { rank } => {
                    aliases.add(None, op.id, id, 1);
                    Action::Reorder { rank: rank.renamed(|id| aliases.of(None, id)) }
                }
                Action::Create { rank, seed } => {
                    aliases.add(None, op.id, id, 1);
                    if let Seed::Leaf(kind, text) = seed {
                        let [old, new] = [op.id, id].map(|creator| Id::new(1, creator.peer));
                        aliases.add(Some(op.id), old, new, text.chars().count() as u32);
                        leaves.insert(NodeId(Some(id)), Leaf::new(*kind, text.clone()));
                    }
                    Action::Create {
                        rank: rank.renamed(|id| aliases.of(None, id)),
                        seed: seed.clone(),
                    }
                }
                Action::Edit { delta, .. } => {
                    let leaf = match leaves.entry(node) {
                        Entry::Occupied(edited) => edited.into_mut(),
                        Entry::Vacant(first) => first.insert(self.nodes.leaf(node)?.clone()),
                    };
                    let delta =
                        leaf.editable(node, self.peer).reissue_in(op.node.0, delta, aliases)?;
                    leaf.take_in(&delta, node, self.peer);
                    let after = std::mem::replace(&mut leaf.latest, [id].into());
                    Action::Edit { after: Vec::from_iter(after), delta: Box::new(delta) }
                }
            };
            ops.push(Op {
                id,
                previous: std::mem::replace(&mut previous, id.counter),
                node,
                action,
            });
        }
        Some(TreeDelta(ops))
    }
}

impl Tree {
    /// Whether neither a node nor any above it has been removed.
    pub(super) fn path_is_live(&self, node: NodeId) -> bool {
        std::iter::successors(Some(node), |node| self.parent(*node)).last() == Some(NodeId::ROOT)
    }
}
