//! Taking back a document's edits, node by node. A removed node comes back as itself.
//!
//! What an edit has created on the way, under a key, is only emptied: others may have created it too, or be writing in it.

use std::hash::{BuildHasher, Hash, Hasher};

use foldhash::quality::FixedState;
use foldhash::{HashMap, HashSet};

use super::Document;
use super::author::Spot;
use super::delta::{Action, At, Op};
use super::nodes::{Body, NodeIndex};
use crate::id::Id;
use crate::rebase::Aliases;
use crate::revert::{Revert, in_steps};
use crate::text::RichStep;
use crate::{EditError, JsonValue, RichText};

/// What some edits did, each to the node that it names.
#[derive(Clone, Debug, Default)]
pub struct DocumentStep(Vec<(Id, Change)>);

#[derive(Clone, Debug)]
enum Change {
    /// With the hash of what it read as afterwards. It goes only while it still does, and so with nobody else's work.
    Appeared(u64),
    /// A move or a removal, and the placement before it.
    Placed {
        by: Id,
        before: Id,
    },
    Wrote {
        by: Id,
        before: JsonValue,
        after: JsonValue,
    },
    Added(i64),
    Edited(RichStep),
}

#[derive(Clone)]
pub(super) struct Journal {
    step: DocumentStep,
    /// The nodes from here on are new. What is done inside one goes when it does.
    first_new: NodeIndex,
    /// The new nodes that count as old, since they were created on the way.
    implicit: HashSet<NodeIndex>,
    /// Where each removal is among the changes.
    removals: HashMap<Id, usize>,
}

impl Document {
    pub(super) fn is_observed(&self, node: NodeIndex) -> bool {
        self.journal.as_ref().is_some_and(|it| node < it.first_new || it.implicit.contains(&node))
    }

    fn push_change(&mut self, node: NodeIndex, change: Change) {
        let name = self.named(node);
        self.journal.iter_mut().for_each(|journal| journal.step.0.push((name, change.clone())));
    }

    /// Call it before `op` is made.
    pub(super) fn note_change(&mut self, Op { id, action }: &Op, node: NodeIndex) {
        if !self.is_observed(node) || id.peer != self.peer {
            return;
        }
        let change = match action {
            Action::Create { .. } => return,
            Action::Move { revives: true, .. } => {
                let removal = self.op(self.node(node).placement).op.id;
                // A node that goes and comes back in one step has moved.
                if let Some(Journal { step, removals, .. }) = &mut self.journal
                    && let Some(at) = removals.remove(&removal)
                    && let (_, Change::Placed { by, .. }) = &mut step.0[at]
                {
                    return *by = *id;
                }
                Change::Appeared(0)
            }
            Action::Move { .. } | Action::Remove { .. } => {
                if let (Some(journal), Action::Remove { .. }) = (&mut self.journal, action) {
                    journal.removals.insert(*id, journal.step.0.len());
                }
                Change::Placed { by: *id, before: self.op(self.node(node).placement).op.id }
            }
            Action::Set { value, .. } => {
                Change::Wrote { by: *id, before: self.value_of(node, 0), after: value.clone() }
            }
            Action::Add { amount, .. } => Change::Added(*amount),
        };
        self.push_change(node, change);
    }

    pub(super) fn note_creation(&mut self, node: NodeIndex, parent: NodeIndex) {
        if self.is_observed(parent) {
            self.push_change(node, Change::Appeared(0));
        }
    }

    /// For the node that has just been created.
    pub(super) fn note_implicit(&mut self, node: NodeIndex) {
        let is_keyed = matches!(self.standing(node), Some((_, At::Key(..))));
        let name = self.named(node);
        if let Some(journal) = self.journal.as_mut().filter(|_| is_keyed)
            && journal.step.0.pop_if(|(last, _)| *last == name).is_some()
        {
            journal.implicit.insert(node);
        }
    }

    pub(super) fn note_step(&mut self, leaf: NodeIndex, step: RichStep) {
        self.push_change(leaf, Change::Edited(step));
    }

    /// Whether it holds no more than undoing leaves of one that was created on the way.
    fn is_hollow(&self, node: NodeIndex) -> bool {
        let below = self.descendants(node).into_iter().map(|(_, below)| below);
        below.chain([node]).all(|node| match &self.node(node).body {
            Body::Value(..) => false,
            Body::Counter(sum) => *sum == 0,
            Body::Text(text) | Body::RichText(text) => text.is_empty(),
            Body::List(list) => list.slots.len() == 0,
            Body::Map(_) => true,
        })
    }

    /// The hash of what a node reads as, but for its hollow members.
    fn fingerprint(&self, node: NodeIndex) -> u64 {
        let (mut hasher, mut open) = (FixedState::default().build_hasher(), vec![node]);
        while let Some(node) = open.pop() {
            match &self.node(node).body {
                Body::Map(_) => {
                    let mut members = self.members(node);
                    members.retain(|(_, member)| !self.is_hollow(*member));
                    members.sort_unstable();
                    Vec::from_iter(members.iter().map(|(key, _)| key)).hash(&mut hasher);
                    open.extend(members.into_iter().map(|(_, member)| member));
                }
                Body::List(list) => {
                    list.slots.len().hash(&mut hasher);
                    open.extend(list.iter());
                }
                _ => self.value_of(node, 0).hash(&mut hasher),
            }
        }
        hasher.finish()
    }

    /// Puts a node back where a placement had it, if that is still possible and takes no place but a hollow one's. It joins the
    /// `waiting` if its parent has been removed, since it may have taken the key of one that it was inside.
    fn put_back(
        &mut self,
        (node, before): (NodeIndex, Id),
        waiting: &mut Vec<(NodeIndex, Id)>,
        copies: &mut Aliases,
    ) {
        let Some(placement) = self.find_op(before) else { return };
        let (logged, is_move) = (self.op(placement), self.move_of(placement).is_some());
        let (parent, at) =
            (logged.parent, logged.op.action.target().map(|target| target.at.clone()));
        let was_inside = |other: NodeIndex| {
            let places = waiting
                .iter()
                .filter(|(waiter, _)| *waiter == other)
                .filter_map(|(_, it)| self.find_op(*it));
            places
                .flat_map(|placement| self.ancestry(self.op(placement).parent))
                .any(|above| above == node)
        };
        let gives_way = |other| self.is_hollow(other) || was_inside(other);
        let spot = match &at {
            Some(At::Key(key, _)) if self.member(parent, key).is_none_or(gives_way) => {
                Spot::Key(parent, key)
            }
            Some(At::Slot(_)) => Spot::After(parent, logged.slot),
            _ => return,
        };
        if self.depth(parent).is_none() {
            waiting.push((node, before));
        } else if self.ancestry(parent).all(|above| above != node) {
            self.move_node(node, spot);
            if is_move {
                copies.add(None, copies.of(None, before), Id::new(self.clock, self.peer), 1);
            }
        }
    }
}

impl Revert for Document {
    type Step = DocumentStep;

    fn observe<R>(&mut self, edit: impl FnOnce(&mut Self) -> R) -> (R, DocumentStep) {
        let ((step, implicit, removals), first_new) =
            (Default::default(), self.nodes.len() as NodeIndex);
        self.journal = Some(Journal { step, first_new, implicit, removals });
        let result = edit(self);
        let mut step = self.journal.take().map(|journal| journal.step).unwrap_or_default();
        for (name, change) in &mut step.0 {
            if let (Change::Appeared(hash), Some(node)) = (change, self.created_by(*name)) {
                *hash = self.fingerprint(node);
            }
        }
        (result, step)
    }

    fn revert(
        &mut self,
        DocumentStep(changes): &DocumentStep,
        copies: &mut Aliases,
    ) -> Result<(), EditError> {
        self.check_room()?;
        let changes = Vec::from_iter(
            changes.iter().filter_map(|(name, it)| Some((self.created_by(*name)?, *name, it))),
        );
        let is_unchanged = |node, change: &Change| matches!(change, Change::Appeared(hash) if *hash == self.fingerprint(node));
        let doomed = HashSet::from_iter(
            changes.iter().filter(|(node, _, it)| is_unchanged(*node, it)).map(|(node, ..)| *node),
        );
        let mut waiting = Vec::new();
        for (node, name, change) in changes.into_iter().rev() {
            let is_there = self.depth(node).is_some();
            match (change, &self.node(node).body) {
                (Change::Placed { by, before }, _)
                    if self.op(self.node(node).placement).op.id == copies.of(None, *by) =>
                {
                    self.put_back((node, *before), &mut waiting, copies)
                }
                _ if !is_there => {}
                (Change::Appeared(_), _)
                    if doomed.contains(&node)
                        && !self.ancestry(node).nth(1).is_some_and(|it| doomed.contains(&it)) =>
                {
                    self.remove_node(node)
                }
                (Change::Wrote { by, before, after }, Body::Value(now, writer))
                    if now == after && [by.peer, self.peer].contains(&writer.by.peer) =>
                {
                    let age = self.clock + 1 - writer.rank;
                    self.author(Action::Set { node: name, value: before.clone(), age });
                }
                (Change::Added(amount), _) => in_steps(-i128::from(*amount))
                    .for_each(|amount| _ = self.author(Action::Add { node: name, amount })),
                (Change::Edited(step), _) => {
                    self.edit_leaf(node, |text| text.revert(step, copies))?
                }
                _ => {}
            }
        }
        waiting.into_iter().for_each(|waiter| self.put_back(waiter, &mut Vec::new(), copies));
        Ok(())
    }

    fn inherit(later: &mut DocumentStep, withdrawn: &DocumentStep) {
        for (name, change) in &mut later.0 {
            for (_, gone) in withdrawn.0.iter().rev().filter(|(other, _)| other == name) {
                match (&mut *change, gone) {
                    (Change::Placed { before, .. }, Change::Placed { by, before: earlier })
                        if before == by =>
                    {
                        *before = *earlier
                    }
                    (
                        Change::Wrote { before, .. },
                        Change::Wrote { before: earlier, after, .. },
                    ) if before == after => before.clone_from(earlier),
                    (Change::Edited(step), Change::Edited(gone)) => RichText::inherit(step, gone),
                    _ => {}
                }
            }
        }
    }
}
