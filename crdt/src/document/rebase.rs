//! Rebasing and reissuing a document's deltas.

use super::delta::{Action, At, Link, Op, Recorded, Target};
use super::nodes::ROOT;
use super::{Document, DocumentDelta, NodeKind};
use crate::Crdt;
use crate::id::Id;
use crate::rebase::{Aliases, Cause, Rebase, Site, Trace, Withdrawn};

fn site(node: Option<Id>) -> Site {
    Site { scope: None, node }
}

impl Rebase for Document {
    const HAS_PARTS: bool = true;

    fn withdraw(delta: &DocumentDelta, _: i128, cause: Cause, withdrawn: &mut Withdrawn) {
        for op in &delta.ops {
            let (parent, trace) = match op.action.target() {
                Some(Target { parent, at: At::Slot(anchor) }) => (*parent, Trace::Place(*anchor)),
                _ => (None, Trace::Nothing),
            };
            withdrawn.add((site(parent), op.id, 1), 0, cause, trace);
        }
        delta
            .leaves
            .iter()
            .for_each(|(leaf, edits)| edits.withdraw_at(site(Some(*leaf)), cause, withdrawn));
        delta
            .links
            .iter()
            .for_each(|link| withdrawn.relink(Id::new(link.to, link.peer), link.from));
    }

    fn rebase(delta: &mut DocumentDelta, _: i128, withdrawn: &mut Withdrawn) -> Result<(), Cause> {
        delta
            .links
            .iter_mut()
            .for_each(|link| link.from = withdrawn.previous(None, link.peer, link.from));
        for Op { id, action } in &mut delta.ops {
            let (node, target) = action.parts_mut();
            if let Some(node) = node {
                *node = withdrawn.target(None, *node, 1, *id)?;
            }
            let Some(Target { parent, at }) = target else { continue };
            let named = *parent;
            *parent = named.map(|parent| withdrawn.target(None, parent, 1, *id)).transpose()?;
            if let At::Slot(anchor) = at {
                *anchor = withdrawn.place(site(named), *anchor, *id, 1);
            }
        }
        for (leaf, edits) in &mut delta.leaves {
            let named = *leaf;
            *leaf = withdrawn.target(
                None,
                named,
                1,
                edits.ticks().next().map_or(Id::MAX, |(first, _)| first),
            )?;
            edits.rebase_at(site(Some(named)), withdrawn)?;
        }
        Ok(())
    }

    fn fulfil(predicted: &DocumentDelta, real: &DocumentDelta, withdrawn: &mut Withdrawn) {
        let creation = |op: &Op| match &op.action {
            Action::Create { kind, to, .. } => Some((op.id, (*kind, matches!(to.at, At::Key(..))))),
            _ => None,
        };
        let [predicted, real] =
            [predicted, real].map(|delta| Vec::from_iter(delta.ops.iter().filter_map(creation)));
        // A hub often fills in what the prediction could only guess, so the values and the keys need not agree.
        if predicted.iter().map(|(_, shape)| shape).eq(real.iter().map(|(_, shape)| shape)) {
            predicted
                .iter()
                .zip(real)
                .for_each(|((one, _), (other, _))| withdrawn.fulfilled.add(None, *one, other, 1));
        }
    }

    fn reissue(&self, delta: &DocumentDelta, aliases: &mut Aliases) -> Option<DocumentDelta> {
        let (mut clock, mut parts) = (Id::new(self.clock, self.peer), Vec::new());
        let is_new = |name: Id| name.peer == self.peer && name.counter > self.clock;
        let is_there = |name: Id| {
            is_new(name) || self.created_by(name).and_then(|node| self.depth(node)).is_some()
        };
        for op in &delta.ops {
            clock.counter = clock.counter.checked_add(1)?;
            let mut action = op.action.clone();
            let needs_node = !matches!(action, Action::Remove { .. } | Action::Move { .. });
            if let Action::Remove { seen, .. } = &mut action {
                seen.iter_mut().for_each(|id| *id = aliases.of(None, *id));
                seen.retain(|id| id.counter < clock.counter);
                seen.sort_unstable();
            }
            let (node, target) = action.parts_mut();
            if let Some(node) = node {
                *node =
                    Some(aliases.of(None, *node)).filter(|node| !needs_node || is_there(*node))?;
            }
            if let Some(Target { parent, at }) = target {
                *parent = parent.map(|parent| aliases.of(None, parent));
                parent.is_none_or(is_there).then_some(())?;
                match at {
                    At::Slot(anchor) => *anchor = anchor.map(|id| aliases.of(None, id)),
                    At::Key(key, generation) => {
                        *generation =
                            self.generation_for(*parent, key, *generation).min(clock.counter - 1)
                    }
                }
                aliases.add(None, op.id, clock, 1);
            }
            parts.push(Recorded::Op(Op { id: clock, action }));
        }
        for (leaf, edits) in &delta.leaves {
            let (leaf, edits) = (
                Some(aliases.of(None, *leaf)).filter(|leaf| is_there(*leaf))?,
                edits.reissued(clock, aliases)?,
            );
            clock.counter = clock.counter.max(edits.last_counter());
            parts.push(Recorded::Leaf(leaf, edits));
        }
        let reissued = DocumentDelta::of(
            Link { peer: self.peer, from: self.latest(self.peer), to: clock.counter },
            parts,
        );
        self.check(&reissued).ok()?;
        self.takes_effect(&reissued).then_some(reissued)
    }
}

impl Document {
    /// What is created again under a key joins what is shown there if it would have at first, and otherwise covers it.
    fn generation_for(&self, parent: Option<Id>, key: &str, first: u64) -> u64 {
        let Some(entry) = parent
            .map_or(Some(ROOT), |name| self.created_by(name))
            .and_then(|map| self.entry(map, key))
        else {
            return first;
        };
        let shown = self.winner(entry).filter(|node| self.node(*node).kind() != NodeKind::Value);
        match shown.and_then(|node| self.standing(node)) {
            Some((_, At::Key(_, generation))) if *generation == first => first,
            _ => first.max(entry.next_generation),
        }
    }

    /// Whether each move of a delta would.
    fn takes_effect(&self, delta: &DocumentDelta) -> bool {
        let mut moves =
            delta.ops.iter().filter(|op| matches!(op.action, Action::Move { .. })).peekable();
        moves.peek().is_none() || {
            let mut trial = self.clone();
            trial.apply(delta).is_ok()
                && moves.all(|op| {
                    trial.find_op(op.id).is_some_and(|index| trial.op(index).displaced != index)
                })
        }
    }
}
