//! What the saves that have come back leave of each cell, and what that makes of later changes.

use std::collections::{HashMap, HashSet};

use syncline_crdt::rebase::{Cause, Withdrawn};
use syncline_crdt::{Counter, CounterDelta};
use syncline_wire::native::{
    Change, Condition, CrdtKind, Op, ReasonCode, Save, SaveId, Target, WriterId,
};
use syncline_wire::{Epoch, Key};

use crate::cell::{Confirmed, Live, LiveDelta, Visible};
use crate::queued::{QueuedSave, Rounds};
use crate::{CellKind, Ticket};

#[derive(Debug, Default)]
pub(super) struct Cells {
    operations: HashMap<Key, Withdrawn>,
    /// By the original id of each withdrawn save, and each cell that it changed.
    changes: HashMap<(SaveId, Key), (Ticket, Remains)>,
    /// The generations that a save has found to be deleted.
    dead: HashMap<(Key, Epoch), Ticket>,
    /// The counters that a writer has added to in this round. Without a writer, the cells that a save is to replace.
    grounded: HashSet<(Key, Option<WriterId>)>,
}

/// What there is in place of a withdrawn change.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Remains {
    /// The cell that it was for.
    Cell(Target),
    /// No cell, since it was to create this one.
    Uncreated,
    /// The cell that it was to delete or replace, of which later saves know nothing.
    Undeleted,
    /// Nothing that later saves could mean.
    Gone,
}

impl Cells {
    /// `code` is why the save came back, unless the hub had nothing left to do for it.
    pub(super) fn withdraw(
        &mut self,
        queued: &QueuedSave,
        code: Option<ReasonCode>,
        confirmed: &Confirmed,
    ) {
        self.withdraw_prediction(queued, &[]);
        let guarded = HashSet::<&Key>::from_iter(queued.save.conditions.iter().map(Condition::key));
        let is_contested = |key| match code {
            Some(ReasonCode::ConditionFailed) => guarded.contains(key),
            other => other == Some(ReasonCode::WrongKind),
        };
        for change @ Change { key, target, .. } in &queued.save.changes {
            let remains = match &change.op {
                Op::Delete => Remains::Undeleted,
                _ if change.recreate => Remains::Undeleted,
                // The cell may be someone else's, which a later deletion was not meant for.
                Op::Put(_) if is_contested(key) => Remains::Gone,
                Op::Put(_) => Remains::Cell(Target::Any),
                Op::Edit { kind, .. }
                    if has_lost_its_cell(queued, change, *kind, code, confirmed) =>
                {
                    if let Target::Generation(generation) = target {
                        self.dead.entry((key.clone(), *generation)).or_insert(queued.ticket);
                    }
                    Remains::Gone
                }
                Op::Edit { .. } => match self.remains(key, *target) {
                    Some((_, Remains::Cell(earlier))) => Remains::Cell(earlier),
                    Some((_, Remains::Uncreated)) => Remains::Uncreated,
                    Some(_) => Remains::Gone,
                    None if *target != Target::Any => Remains::Cell(*target),
                    None if self.undeleted(queued, key).is_some() => Remains::Gone,
                    None => Remains::Uncreated,
                },
            };
            self.changes.insert((queued.save.id.original(), key.clone()), (queued.ticket, remains));
        }
    }

    pub(super) fn begin_round(&mut self) {
        self.grounded.clear();
    }

    /// Takes each open save of a round, before it is rebased. A writer's first addition to a counter goes on from the
    /// confirmed cell, since a copy of the replica may have had the earlier ones accepted in another form.
    pub(super) fn ground(&mut self, queued: &QueuedSave, confirmed: &Confirmed) {
        for change @ Change { key, .. } in &queued.save.changes {
            match change.op {
                Op::Edit { kind, .. } if !change.recreate && kind != CrdtKind::Counter => {}
                Op::Edit { .. } if !change.recreate => {
                    if !self.grounded.contains(&(key.clone(), None))
                        && self.grounded.insert((key.clone(), Some(queued.save.id.writer)))
                        && let Some((counter, delta)) = addition_of(change, confirmed)
                    {
                        let withdrawn = self.operations.entry(key.clone()).or_default();
                        counter.ground(&delta, queued.added(key), withdrawn);
                    }
                }
                _ => _ = self.grounded.insert((key.clone(), None)),
            }
        }
    }

    /// Withdraws a save's operations, but not its cells. `logged` is what the hub has done instead.
    pub(super) fn withdraw_prediction(&mut self, queued: &QueuedSave, logged: &[Change]) {
        for change @ Change { key, .. } in &queued.save.changes {
            let Some(delta) = delta_of(change) else { continue };
            let withdrawn = self.operations.entry(key.clone()).or_default();
            delta.withdraw(queued.added(key), Cause(queued.ticket.get()), withdrawn);
            if let Some(real) = logged.iter().find(|real| real.key == *key).and_then(delta_of) {
                delta.fulfil(&real, withdrawn);
            }
        }
    }

    /// If a target names a withdrawn save: the last such, and what is there instead.
    fn remains(&self, key: &Key, target: Target) -> Option<(Ticket, Remains)> {
        let withdrawn = |target| {
            let Target::SameAs(id) = target else { return None };
            self.changes.get(&(id.original(), key.clone())).copied()
        };
        let earlier = |(_, remains): &(_, _)| {
            if let Remains::Cell(target) = remains { withdrawn(*target) } else { None }
        };
        std::iter::successors(withdrawn(target), earlier).last()
    }

    /// The withdrawn save that had made room for a new cell.
    fn undeleted(&self, queued: &QueuedSave, key: &Key) -> Option<Ticket> {
        let mut bases = queued
            .save
            .builds_on
            .iter()
            .filter_map(|base| self.remains(key, Target::SameAs(*base)));
        bases.find(|(_, remains)| *remains == Remains::Undeleted).map(|(ticket, _)| ticket)
    }

    /// What a target now is. `stands_alone` says whether its change makes sense in a new cell.
    fn retarget(&self, key: &Key, target: Target, stands_alone: bool) -> Result<Target, Ticket> {
        match self.remains(key, target) {
            None => Ok(target),
            Some((_, Remains::Cell(earlier))) => Ok(earlier),
            Some((_, Remains::Uncreated)) if stands_alone => Ok(Target::Any),
            Some((ticket, _)) => Err(ticket),
        }
    }

    /// A save with its targets and deltas as they now are. The error is the save that it cannot do without.
    pub(super) fn rebase(&mut self, queued: &QueuedSave) -> Result<Save, Ticket> {
        let (mut save, mut moved) = (queued.save.clone(), Vec::new());
        for condition in &mut save.conditions {
            if let Condition::Move { key, target, to } = condition {
                *target = self.retarget(key, *target, false)?;
                moved.push((to.clone(), self.operations.get(key).cloned().unwrap_or_default()));
            }
        }
        self.operations.extend(moved);
        for change in &mut save.changes {
            match self.rebase_change(change, queued) {
                // A prediction that no longer fits is not shown, and its call goes on.
                Err(_) if queued.save.call.is_some() => {}
                rebased => rebased?,
            }
        }
        Ok(save)
    }

    fn rebase_change(&mut self, change: &mut Change, queued: &QueuedSave) -> Result<(), Ticket> {
        let (key, is_edit) =
            (&change.key, !change.recreate && matches!(change.op, Op::Edit { .. }));
        // The start and the end of a text are parts of it too.
        let stands_alone = is_edit
            && !matches!(change.op, Op::Edit { kind: CrdtKind::Text | CrdtKind::RichText, .. });
        let target = self.retarget(key, change.target, stands_alone)?;
        let obstacle = match (change.target, target) {
            (Target::Any, _) => self.undeleted(queued, key),
            (_, Target::Generation(generation)) => {
                self.dead.get(&(key.clone(), generation)).copied()
            }
            _ => None,
        };
        obstacle.filter(|base| is_edit && *base < queued.ticket).map_or(Ok(()), Err)?;
        if let Some(withdrawn) = self.operations.get_mut(key)
            && let Some(mut delta) = delta_of(change)
        {
            delta.rebase(queued.added(key), withdrawn).map_err(|Cause(base)| Ticket::new(base))?;
            change.op = Op::Edit { kind: delta.kind(), delta: delta.encode().into() };
        }
        change.target = target;
        Ok(())
    }
}

fn delta_of(change: &Change) -> Option<LiveDelta> {
    let Op::Edit { kind, delta } = &change.op else { return None };
    LiveDelta::decode(*kind, delta).ok()
}

/// A change that adds to a confirmed counter, with that counter.
fn addition_of(change: &Change, confirmed: &Confirmed) -> Option<(Box<Counter>, CounterDelta)> {
    let cell = confirmed.get(change.key.as_str()).filter(|cell| {
        cell.crdt_kind() == Some(CrdtKind::Counter)
            && !change.recreate
            && !matches!(change.target, Target::Generation(named) if named != cell.generation)
    })?;
    match (Visible::decode(&cell.content(), Live::READER).ok()?, delta_of(change)?) {
        (Visible::Crdt(Live::Counter(counter)), LiveDelta::Counter(delta)) => {
            Some((counter, delta))
        }
        _ => None,
    }
}

/// Whether a save, all before which have ended, has an addition that only a rebase can make fit its counter.
pub(crate) fn misses_a_counter(save: &Save, confirmed: &Confirmed) -> bool {
    let mut additions = save.changes.iter().filter_map(|change| addition_of(change, confirmed));
    save.call.is_none() && additions.any(|(counter, delta)| counter.is_missed_by(&delta))
}

/// Whether an edit has come back because its cell is no longer there, so that the next would too.
fn has_lost_its_cell(
    queued: &QueuedSave,
    change: &Change,
    kind: CrdtKind,
    code: Option<ReasonCode>,
    confirmed: &Confirmed,
) -> bool {
    if !matches!(code, Some(ReasonCode::DeadGeneration | ReasonCode::WrongKind)) {
        return false;
    }
    // The answer may be ahead of the confirmed cells.
    queued.save.changes.len() == 1
        || match (confirmed.get(change.key.as_str()), change.target) {
            (None, target) => target != Target::Any,
            (Some(cell), _) if cell.kind() != CellKind::Crdt(kind) => true,
            (Some(cell), Target::Generation(named)) => cell.generation != named,
            (Some(_), _) => false,
        }
}
