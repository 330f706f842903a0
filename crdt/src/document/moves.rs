//! Moves and removals, which take effect in the order of their ids.
//!
//! A move does nothing if it would make a cycle, or lose its node or another. So whatever the peers do apart, each
//! node is in one place, and stays within reach unless someone has removed it or what it was in.

use smallvec::SmallVec;

use super::delta::{Action, At, Op};
use super::nodes::{Body, Logged, NodeIndex, OpIndex, ROOT};
use super::{Document, DocumentPatch};
use crate::id::Id;

/// A move or a removal, and the placement that each node had which it has relocated.
#[derive(Clone)]
pub(super) struct Performed {
    op: OpIndex,
    before: Relocated,
}

type Relocated = SmallVec<[(NodeIndex, OpIndex); 1]>;

/// Operations that have come after later ones, and the id from which all must be performed again.
#[derive(Default)]
pub(super) struct Late {
    ops: Vec<OpIndex>,
    from: Option<Id>,
}

impl Document {
    pub(super) fn reconsider_from(&self, id: Id, late: &mut Late) {
        if late.from.is_some() || self.moves.last().is_some_and(|last| self.op(last.op).op.id > id)
        {
            late.from = Some(late.from.map_or(id, |from| from.min(id)));
        }
    }

    pub(super) fn schedule(&mut self, op: OpIndex, late: &mut Late) {
        self.reconsider_from(self.op(op).op.id, late);
        match late.from {
            Some(_) => late.ops.push(op),
            None => self.perform(op),
        }
    }

    pub(super) fn replay(&mut self, Late { mut ops, from }: Late) {
        let Some(from) = from else { return };
        let kept = self.moves.partition_point(|performed| self.op(performed.op).op.id < from);
        let (patches, mut first) = (self.patches.take(), Vec::new());
        for Performed { op, before } in self.moves.split_off(kept).into_iter().rev() {
            for (node, placement) in before.into_iter().rev() {
                first.push((node, self.node(node).placement));
                self.relocate(node, placement);
            }
            ops.push(op);
        }
        ops.sort_by_key(|op| self.op(*op).op.id);
        ops.into_iter().for_each(|op| self.perform(op));
        if let Some(patches) = patches {
            first.extend(self.moves[kept..].iter().flat_map(|performed| performed.before.clone()));
            self.retrace(first, patches);
        }
    }

    /// Reports only where nodes have ended up. `first` starts with the placement that each had.
    fn retrace(&mut self, mut first: Vec<(NodeIndex, OpIndex)>, patches: Vec<DocumentPatch>) {
        first.sort_by_key(|(node, _)| *node);
        first.dedup_by_key(|(node, _)| *node);
        first.retain(|(node, placement)| self.node(*node).placement != *placement);
        // With parents before their children, no step on the way makes a cycle.
        let ends = first.iter().map(|&(node, _)| {
            (self.depth(node).unwrap_or(usize::MAX), node, self.node(node).placement)
        });
        let mut ends = Vec::from_iter(ends);
        ends.sort_unstable();
        first.into_iter().for_each(|(node, placement)| self.relocate(node, placement));
        self.patches = Some(patches);
        ends.into_iter().for_each(|(_, node, placement)| self.relocate(node, placement));
    }

    fn relocate(&mut self, node: NodeIndex, placement: OpIndex) {
        let from = self.wanted_path(node);
        self.settle(node, false);
        let from = from.and_then(|from| self.note_uncovered(node, from));
        self.nodes[node as usize].placement = placement;
        self.settle(node, true);
        self.note_relocation(node, from);
    }

    fn perform(&mut self, op: OpIndex) {
        let Logged { op: Op { id, ref action }, node, .. } = *self.op(op);
        let (is_there, old) = (self.standing(node).is_some(), self.node(node).placement);
        let (is_removal, revives) =
            (action.target().is_none(), matches!(action, Action::Move { revives: true, .. }));
        let mut before = Relocated::new();
        if (is_there || revives) && (is_removal || self.admits(op, node, id)) {
            self.ops[op as usize].displaced = old;
            before.push((node, old));
            self.relocate(node, op);
            if is_removal {
                self.rescue(op, &mut before);
            }
        }
        self.moves.push(Performed { op, before });
    }

    /// Whether a node can go where a placement aims, at the turn of the operation `now`.
    fn admits(&mut self, placement: OpIndex, node: NodeIndex, now: Id) -> bool {
        let Logged { op, parent, .. } = &self.ops[placement as usize];
        let Some(target) = op.action.target() else { return false };
        let above =
            self.ancestry(*parent).take(Self::MAX_DEPTH).find(|above| [ROOT, node].contains(above));
        let (Some(ROOT), At::Key(key, _)) = (above, &target.at) else { return above == Some(ROOT) };
        // A creation takes effect at once, so one that is here may still be to come.
        let is_to_come = |other: NodeIndex| {
            let Op { action, .. } = &self.op(self.node(other).placement).op;
            matches!(action, Action::Create { .. }) && self.node(other).earliest > now
        };
        let occupants = self.entry(*parent, key).map_or(&[][..], |entry| &entry.occupants);
        let is_free = occupants.iter().all(|other| *other == node || is_to_come(*other));
        if let Body::Map(entries) = &mut self.nodes[*parent as usize].body {
            entries.get_mut(key).into_iter().for_each(|entry| entry.is_contested = true);
        }
        is_free
    }

    /// The move that has put a node where it is, if one has.
    pub(super) fn move_of(&self, placement: OpIndex) -> Option<Id> {
        let Op { id, action } = &self.op(placement).op;
        matches!(action, Action::Move { .. }).then_some(*id)
    }

    /// Sends back the nodes that were moved into a removed one without its remover's knowing.
    fn rescue(&mut self, removal: OpIndex, before: &mut Relocated) {
        let is_unseen =
            |this: &Self, placement| match (&this.op(removal).op.action, this.move_of(placement)) {
                (Action::Remove { seen, .. }, Some(id)) => seen.binary_search(&id).is_err(),
                _ => false,
            };
        let mut strays = self.descendants(self.op(removal).node);
        strays.retain(|(_, node)| is_unseen(self, self.node(*node).placement));
        strays.sort_unstable_by_key(|(depth, node)| (*depth, self.node(*node).id));
        for (_, node) in strays {
            let mut placement = self.node(node).placement;
            while self.depth(node).is_none() && is_unseen(self, placement) {
                placement = self.op(placement).displaced;
                if self.admits(placement, node, self.op(removal).op.id) {
                    before.push((node, self.node(node).placement));
                    self.relocate(node, placement);
                }
            }
        }
    }
}
