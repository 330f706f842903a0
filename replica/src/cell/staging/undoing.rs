//! What it takes to undo a transaction's edits, and undoing them as the edits of another.

use std::sync::Arc;

use syncline_crdt::rebase::Aliases;
use syncline_wire::native::{Target, Value};
use syncline_wire::{Epoch, Key};

use super::{StagedOp, Staging, Workspace};
use crate::cell::{CellKind, CellValue, Edit, EditError, Expect, LiveStep, Patches};

/// Whether the edits of a key are wanted.
pub(crate) type Coverage = Arc<dyn Fn(&Key) -> bool + Send + Sync>;

/// What one edit did to one cell.
#[derive(Clone, Debug)]
pub(crate) struct Step {
    pub(crate) key: Key,
    pub(crate) what: CellStep,
}

#[derive(Clone, Debug)]
pub(crate) enum CellStep {
    Edited(Box<LiveStep>, Generation),
    Wrote {
        before: Option<Value>,
        after: Option<Value>,
    },
    /// A CRDT, which these edits make again.
    Deleted(Vec<Edit>),
    /// A CRDT was made in place of a deleted cell, with this value.
    Recreated(CellValue),
    MovedFrom(Key, Generation),
}

/// Which of the cells that its key has had a step is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Generation {
    Known(Epoch),
    /// It is known once the step's save is confirmed.
    Awaited,
    /// Undoing has brought the cell back, and the new one stands for it.
    Any,
}

impl Generation {
    fn is_current(self, cells: &dyn Workspace, key: &Key) -> bool {
        let Self::Known(first) = self else { return true };
        generation(cells, key).is_none_or(|now| now == first)
    }
}

impl Step {
    pub(crate) fn generation_mut(&mut self) -> Option<&mut Generation> {
        match &mut self.what {
            CellStep::Edited(_, generation) | CellStep::MovedFrom(_, generation) => {
                Some(generation)
            }
            _ => None,
        }
    }

    /// Whether it has put a cell under a key that had none.
    pub(crate) fn starts_generation(&self) -> bool {
        use CellStep::{MovedFrom, Recreated, Wrote};
        matches!(self.what, MovedFrom(..) | Recreated(_) | Wrote { before: None, .. })
    }

    /// Whether taking it back replaces a whole cell.
    pub(crate) fn is_whole(&self) -> bool {
        matches!(self.what, CellStep::Wrote { .. } | CellStep::Recreated(_))
    }

    /// For an earlier step of the same cell, whose save has come back.
    pub(crate) fn inherit(&mut self, withdrawn: &Self) {
        match (&mut self.what, &withdrawn.what) {
            (CellStep::Edited(step, _), CellStep::Edited(gone, _)) => step.inherit(gone),
            (CellStep::Wrote { before, .. }, CellStep::Wrote { before: earlier, after })
                if before == after =>
            {
                before.clone_from(earlier)
            }
            _ => {}
        }
    }
}

fn generation(cells: &dyn Workspace, key: &Key) -> Option<Epoch> {
    if let Target::Generation(generation) = cells.target(key) { Some(generation) } else { None }
}

fn value(cells: &dyn Workspace, key: &Key) -> Option<Value> {
    cells.get(key.as_str())?.into_value()
}

impl Staging {
    pub(super) fn is_undoable(&self, key: &Key) -> bool {
        self.undoable.as_ref().is_some_and(|covers| covers(key))
    }

    /// For an edit of a whole cell, which is about to be made.
    pub(super) fn step_before(&self, cells: &dyn Workspace, edit: &Edit) -> Option<Step> {
        let (key, what) = match (edit, cells.kind(edit.key())) {
            (Edit::Move { key, to }, _) if self.is_undoable(key) || self.is_undoable(to) => {
                (to, CellStep::MovedFrom(key.clone(), Generation::Awaited))
            }
            _ if !self.is_undoable(edit.key()) => return None,
            (Edit::Put { key, value: after, .. }, _) => {
                (key, CellStep::Wrote { before: value(cells, key), after: Some(after.clone()) })
            }
            (Edit::Delete { key }, Some(CellKind::Value)) => {
                (key, CellStep::Wrote { before: value(cells, key), after: None })
            }
            (Edit::Delete { key }, Some(_)) => {
                let mut edits = Vec::new();
                cells.read(key, &mut |live| edits = live.filling(key));
                (key, CellStep::Deleted(edits))
            }
            _ => return None,
        };
        Some(Step { key: key.clone(), what })
    }

    /// For an edit of a CRDT, which has been made and is about to be staged.
    pub(super) fn note_step(
        &mut self,
        cells: &dyn Workspace,
        key: &Key,
        existed: bool,
        step: LiveStep,
    ) {
        let recreated =
            (!existed && self.staged.contains_key(key)).then(|| cells.get(key.as_str())).flatten();
        let is_old = self.staged.get(key).map_or(existed, |staged| {
            staged.existed && !staged.recreate && staged.moved_from.is_none()
        });
        let known = generation(cells, key).filter(|_| is_old).map(Generation::Known);
        let edited = || CellStep::Edited(Box::new(step), known.unwrap_or(Generation::Awaited));
        self.steps.push(Step {
            key: key.clone(),
            what: recreated.map_or_else(edited, CellStep::Recreated),
        });
    }

    /// Takes back what is left of a step. `is_pending` says whether a queued save will change the cell's revision.
    pub(crate) fn revert(
        &mut self,
        cells: &mut dyn Workspace,
        Step { key, what }: &Step,
        is_pending: bool,
        copies: &mut Aliases,
    ) -> Result<(), EditError> {
        let (kind, delete) = (cells.kind(key), Edit::Delete { key: key.clone() });
        let edit = match what {
            CellStep::Edited(step, first) if first.is_current(cells, key) => {
                return self.revert_crdt(cells, key, step, copies);
            }
            CellStep::Deleted(edits) if kind.is_none() => {
                let undoable = self.undoable.take();
                edits.iter().try_for_each(|edit| self.apply(cells, edit.clone()))?;
                self.undoable = undoable;
                self.steps.extend(
                    cells
                        .get(key.as_str())
                        .map(|value| Step { key: key.clone(), what: CellStep::Recreated(value) }),
                );
                return Ok(());
            }
            CellStep::MovedFrom(from, first)
                if kind.is_some() && cells.kind(from).is_none() && first.is_current(cells, key) =>
            {
                return self.apply(cells, Edit::Move { key: key.clone(), to: from.clone() });
            }
            CellStep::Recreated(value) if cells.get(key.as_str()).as_ref() == Some(value) => delete,
            CellStep::Wrote { before, after }
                if before != after
                    && kind.is_some() == after.is_some()
                    && value(cells, key) == *after =>
            {
                before.clone().map_or(delete, |value| Edit::Put {
                    key: key.clone(),
                    value,
                    expect: None,
                })
            }
            _ => return Ok(()),
        };
        // Someone may have written what has yet to arrive here.
        if !is_pending && !self.staged.contains_key(key) {
            let expect = cells.revision(key.as_str()).map_or(Expect::Absent, Expect::Revision);
            self.apply(cells, Edit::Expect { key: key.clone(), expect })?;
        }
        self.apply(cells, edit)
    }

    fn revert_crdt(
        &mut self,
        cells: &mut dyn Workspace,
        key: &Key,
        step: &LiveStep,
        copies: &mut Aliases,
    ) -> Result<(), EditError> {
        let mut patches = Patches::new(true);
        let Some((reverted, delta, inverse)) =
            cells.live(key).and_then(|live| live.revert(step, copies, &mut patches))
        else {
            return Ok(());
        };
        if !delta.is_empty() {
            self.edits
                .extend(patches.0.iter().flatten().flat_map(|patch| patch.clone().into_edits(key)));
            self.note_step(cells, key, true, inverse);
            self.stage(
                key,
                true,
                StagedOp::Edit(delta),
                if self.wants_patches { patches } else { Patches::default() },
            );
        }
        reverted.map_err(|cause| EditError::Refused { key: key.clone(), cause })
    }
}
