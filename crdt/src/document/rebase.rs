//! Rebasing and reissuing a document's deltas.

use compact_str::CompactString;
use foldhash::{HashMap, HashSet};

use super::delta::{Action, At, Link, Op, Recorded, Target, Vacated};
use super::nodes::{NodeIndex, ROOT};
use super::{Document, DocumentDelta, NodeKind};
use crate::Crdt;
use crate::id::Id;
use crate::rebase::{Aliases, Cause, Rebase, Site, Trace, Withdrawn};

fn site(node: Option<Id>) -> Site {
    Site { scope: None, node }
}

/// Fails if an operation counts on a key's being free that is not. A plain value can do without, until it leaves.
fn check_keys(id: Id, action: &Action, withdrawn: &mut Withdrawn) -> Result<(), Cause> {
    if let Action::Move { node, .. } | Action::Remove { node, .. } = action {
        withdrawn.covers.get(node).map_or(Ok(()), |cause| Err(*cause))?;
    }
    let Some(Target { parent, at: At::Key(key, _) }) = action.target() else { return Ok(()) };
    match (withdrawn.unvacated.get(&(*parent, key.clone())), action) {
        (Some(&cause), Action::Create { kind: NodeKind::Value, .. }) => {
            withdrawn.covers.insert(id, cause);
            Ok(())
        }
        (cause, _) => cause.map_or(Ok(()), |cause| Err(*cause)),
    }
}

/// What a delta that is being made again has done to keys so far.
#[derive(Default)]
struct Reissuing {
    left: HashSet<NodeIndex>,
    next_generations: HashMap<(Option<Id>, CompactString), u64>,
}

impl Rebase for Document {
    const HAS_PARTS: bool = true;

    fn has_passed(&self, delta: &DocumentDelta) -> bool {
        delta.ticks().any(|(id, _)| id.counter <= self.latest(id.peer))
    }

    fn withdraw(delta: &DocumentDelta, _: i128, cause: Cause, withdrawn: &mut Withdrawn) {
        for op in &delta.ops {
            let (parent, trace) = match op.action.target() {
                Some(Target { parent, at: At::Slot(anchor) }) => (*parent, Trace::Place(*anchor)),
                _ => (None, Trace::Nothing),
            };
            withdrawn.add((site(parent), op.id, 1), 0, cause, trace);
        }
        for Vacated { placement, parent, key } in &delta.vacated {
            if withdrawn.require(None, *placement, 1).is_ok() {
                withdrawn.unvacated.insert((*parent, key.clone()), cause);
            }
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
            check_keys(*id, action, withdrawn)?;
            if let Action::Set { node, age, .. } = action {
                // What the hub has created in place of a prediction may be younger.
                *age = (id.counter - withdrawn.target(None, *node, 1, *id)?.counter).min(*age);
            }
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
        let mut keys = Reissuing::default();
        for op in &delta.ops {
            clock.counter = clock.counter.checked_add(1)?;
            let mut action = op.action.clone();
            let needs_node = !matches!(action, Action::Remove { .. } | Action::Move { .. });
            if let Action::Remove { seen, .. } = &mut action {
                seen.iter_mut().for_each(|id| *id = aliases.of(None, *id));
                seen.retain(|id| id.counter < clock.counter);
                seen.sort_unstable();
            }
            if let Action::Set { age, .. } = &mut action {
                *age = 0;
            }
            let created = if let Action::Create { kind, .. } = action { Some(kind) } else { None };
            let (node, target) = action.parts_mut();
            if let Some(node) = node {
                *node =
                    Some(aliases.of(None, *node)).filter(|node| !needs_node || is_there(*node))?;
                keys.left.extend(self.created_by(*node).filter(|_| !needs_node));
            }
            if let Some(Target { parent, at }) = target {
                *parent = parent.map(|parent| aliases.of(None, parent));
                parent.is_none_or(is_there).then_some(())?;
                match at {
                    At::Slot(anchor) => *anchor = anchor.map(|id| aliases.of(None, id)),
                    At::Key(key, generation) => {
                        let place = (*parent, key.clone());
                        let next = self.generation_for(place, *generation, created, &mut keys)?;
                        *generation = next.min(clock.counter - 1)
                    }
                }
                aliases.add(None, op.id, clock, 1);
            }
            parts.push(Recorded::Op(Op { id: clock, action }));
        }
        parts.extend(delta.vacated.iter().cloned().map(|Vacated { placement, parent, key }| {
            let parent = parent.map(|parent| aliases.of(None, parent));
            Recorded::Vacated(Vacated { placement: aliases.of(None, placement), parent, key })
        }));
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
    /// A plain value that is created again covers what is under its key. Anything else joins that, as if they had been created apart,
    /// and fails if it cannot.
    fn generation_for(
        &self,
        (parent, key): (Option<Id>, CompactString),
        first: u64,
        created: Option<NodeKind>,
        Reissuing { left, next_generations }: &mut Reissuing,
    ) -> Option<u64> {
        let map = parent.map_or(Some(ROOT), |name| self.created_by(name));
        let entry = map.and_then(|map| self.entry(map, &key));
        let shown = entry.and_then(|entry| self.winner(entry)).filter(|node| !left.contains(node));
        let next = next_generations.entry((parent, key)).or_default();
        let free = first.max(*next).max(entry.map_or(0, |entry| entry.next_generation));
        let generation = match (shown, created.filter(|kind| *kind != NodeKind::Value)) {
            (Some(shown), Some(kind)) if *next == 0 => match self.standing(shown)? {
                (placement, At::Key(_, generation)) if matches!(placement.op.action, Action::Create { kind: same, .. } if same == kind) => {
                    *generation
                }
                _ => return None,
            },
            _ => free,
        };
        *next = free.checked_add(1)?;
        Some(generation)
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
