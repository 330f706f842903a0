//! Turning an app's edits into the changes of one save.

mod undoing;

use std::collections::BTreeMap;
use std::mem;
use std::sync::OnceLock;

use syncline_crdt::PeerId;
use syncline_wire::native::{Change, Condition, CrdtKind, Op, Prefixes, Target, Value};
use syncline_wire::{Epoch, Key};

pub(crate) use self::undoing::{CellStep, Coverage, Generation, Step};
use super::edit::{Edit, EditError};
use super::patch::Patches;
use super::value::{CellKind, CellValue};
use super::visible::Visible;
use crate::cell::{Live, LiveDelta, LiveStep};
use crate::limits::OVERHEAD_BYTES;

/// The cells that a transaction works on: a replica's view, or a hub's room.
pub(crate) trait Workspace {
    /// The author of CRDT operations.
    fn peer(&self) -> PeerId;
    fn get(&self, key: &str) -> Option<CellValue>;
    fn kind(&self, key: &Key) -> Option<CellKind>;
    /// Shows a CRDT cell to `read`, if there is one.
    fn read(&self, key: &Key, read: &mut dyn FnMut(&Live));
    fn keys(&self, prefix: &str) -> Vec<Key>;
    fn revision(&self, key: &str) -> Option<Epoch>;
    /// How a change names the generation that a cell had before the transaction.
    fn target(&self, key: &Key) -> Target;
    /// Writes a cell, and returns whether there was one.
    fn set(&mut self, key: &Key, cell: Option<Visible>) -> bool;
    /// Deletes a cell, and returns it.
    fn take(&mut self, key: &Key) -> Option<Visible>;
    /// A CRDT cell, unless it is unreadable.
    fn live(&mut self, key: &Key) -> Option<&mut Live>;
    /// Puts cells back as they were.
    fn restore(&mut self, keys: Vec<Key>);

    /// Returns whether there is such a cell.
    fn check_kind(&self, key: &Key, wanted: CellKind) -> Result<bool, EditError> {
        match self.kind(key) {
            Some(actual) if actual != wanted => {
                Err(EditError::WrongKind { key: key.clone(), actual, wanted })
            }
            found => Ok(found.is_some()),
        }
    }

    /// The edits that empty a cell. A value's is one that fails, and says why.
    fn clearing(&self, key: &Key) -> Vec<Edit> {
        let kind =
            if let Some(CellKind::Crdt(kind)) = self.kind(key) { kind } else { CrdtKind::Register };
        self.get(key.as_str()).map_or(Vec::new(), |value| Live::clearing(kind, key, value))
    }
}

/// Gives the edits to make in place of one, or `None` to make it as it is.
pub(crate) type Rewrite = fn(&Edit, &dyn Workspace) -> Result<Option<Vec<Edit>>, EditError>;

/// What a transaction has done so far. Its edits are in the workspace until they are
/// [taken back](Self::abandon).
pub(crate) struct Staging {
    wall_micros: u64,
    /// Boxed, since most transactions touch one cell and a node has space for eleven.
    staged: BTreeMap<Key, Box<Staged>>,
    conditions: Vec<Condition>,
    pub(crate) edits: Vec<Edit>,
    /// Work with an idempotency key may have been done already, after which it need not fit.
    pub(crate) may_be_done: bool,
    pub(crate) has_misfit: bool,
    /// Whether a mutator makes the edits. Its conditions are of the cells that it finds on the hub, so they are left out.
    pub(crate) is_prediction: bool,
    pub(crate) wants_patches: bool,
    pub(crate) rewrite: Option<Rewrite>,
    /// The keys whose edits may be undone, and what that takes.
    pub(crate) undoable: Option<Coverage>,
    pub(crate) steps: Vec<Step>,
    /// The least that its save will take, and the most that it may.
    bytes: usize,
    pub(crate) max_bytes: usize,
    /// The keys that it may write, and those of which it can tell whether they hold a cell.
    pub(crate) selected: Prefixes,
    pub(crate) synced: Prefixes,
    /// The first key or prefix outside those at which it may have taken a cell for absent.
    blind_read: OnceLock<String>,
}

/// The net effect on one cell.
struct Staged {
    /// Whether the cell was visible before the transaction.
    existed: bool,
    recreate: bool,
    op: StagedOp,
    /// The key at which the transaction found the cell that `op` starts from, if that is another.
    moved_from: Option<Key>,
    /// Whether any cell has moved here, which asks for the key to be free.
    is_destination: bool,
    /// The least that its change will take.
    bytes: usize,
    patches: Patches,
}

enum StagedOp {
    Put(Value),
    Delete,
    Edit(LiveDelta),
}

impl Staging {
    pub(crate) fn new(wall_micros: u64) -> Self {
        let (staged, conditions, edits, may_be_done, has_misfit, wants_patches, rewrite, bytes) =
            Default::default();
        Self {
            wall_micros,
            staged,
            conditions,
            edits,
            may_be_done,
            has_misfit,
            is_prediction: false,
            wants_patches,
            rewrite,
            undoable: None,
            steps: Vec::new(),
            bytes,
            max_bytes: usize::MAX,
            selected: Prefixes::ALL,
            synced: Prefixes::ALL,
            blind_read: OnceLock::new(),
        }
    }

    pub(crate) fn check_selected(&self, key: &Key) -> Result<(), EditError> {
        self.selected
            .covers(key.as_str())
            .then_some(())
            .ok_or_else(|| EditError::NotSynced(key.to_string()))
    }

    pub(crate) fn check_synced(&self, prefix: &str) -> Result<(), EditError> {
        self.synced.covers(prefix).then_some(()).ok_or_else(|| EditError::NotSynced(prefix.into()))
    }

    pub(crate) fn note_read(&self, prefix: &str) {
        if !self.synced.covers(prefix) {
            self.blind_read.get_or_init(|| prefix.to_owned());
        }
    }

    /// Its edits may rest on such a read, so they make no save.
    pub(crate) fn check_reads(&self) -> Result<(), EditError> {
        self.blind_read.get().map_or(Ok(()), |prefix| self.check_synced(prefix))
    }

    pub(crate) fn wall_micros(&self) -> u64 {
        self.wall_micros
    }

    pub(crate) fn apply(
        &mut self,
        cells: &mut dyn Workspace,
        mut edit: Edit,
    ) -> Result<(), EditError> {
        match &mut edit {
            Edit::Expect { .. } if self.is_prediction => return Ok(()),
            Edit::Put { expect, .. } if self.is_prediction => *expect = None,
            Edit::Expect { .. } => {}
            Edit::Delete { key } | Edit::Move { key, .. } if cells.kind(key).is_none() => {
                self.check_synced(key.as_str())?
            }
            other => self.check_selected(other.key())?,
        }
        if let Some(edits) = self.rewrite.map_or(Ok(None), |rewrite| rewrite(&edit, cells))? {
            return edits.into_iter().try_for_each(|edit| self.apply(cells, edit));
        }
        let (bytes, of_cell) = self.bytes_after(&edit);
        if bytes > self.max_bytes {
            return Err(EditError::TooLarge { bytes, limit: self.max_bytes });
        }
        let step = self.undoable.as_ref().and_then(|_| self.step_before(cells, &edit));
        match self.make(cells, &edit) {
            Ok(()) => {
                self.steps.extend(step);
                self.bytes = bytes;
                self.staged.get_mut(edit.key()).into_iter().for_each(|cell| cell.bytes = of_cell);
            }
            Err(EditError::WrongKind { .. } | EditError::Refused { .. }) if self.may_be_done => {
                self.has_misfit = true
            }
            Err(error) => return Err(error),
        }
        self.edits.push(edit);
        Ok(())
    }

    /// The least that the save and the cell's change would take with an edit. Making an edit costs far
    /// more than its size, so a save past the limit is refused before that.
    fn bytes_after(&self, edit: &Edit) -> (usize, usize) {
        let (key, named) = (edit.key(), OVERHEAD_BYTES + edit.key().as_str().len());
        let before = self.staged.get(key).map_or(0, |staged| staged.bytes);
        let (after, condition) = match edit {
            Edit::Expect { .. } => (before, named),
            Edit::Put { value, .. } => (OVERHEAD_BYTES + named + value.size(), 0),
            Edit::Delete { .. } => (0, 0),
            Edit::Move { to, .. } => (0, before + named + to.as_str().len()),
            other => (before.max(OVERHEAD_BYTES + named) + other.added_bytes(), 0),
        };
        (self.bytes - before + after + condition, after)
    }

    fn make(&mut self, cells: &mut dyn Workspace, edit: &Edit) -> Result<(), EditError> {
        match edit {
            Edit::Put { key, value, expect } => {
                cells.check_kind(key, CellKind::Value)?;
                let existed = cells.set(key, Some(Visible::Value(value.clone())));
                self.stage(key, existed, StagedOp::Put(value.clone()), Patches::default());
                self.conditions.extend(expect.map(|expect| expect.of(key.clone())));
            }
            Edit::Expect { key, expect } => self.conditions.push(expect.of(key.clone())),
            Edit::Delete { key } => {
                let existed = cells.set(key, None);
                self.stage(key, existed, StagedOp::Delete, Patches::default());
            }
            Edit::Move { key, to } => self.move_cell(cells, key, to)?,
            other => self.edit_crdt(cells, other)?,
        }
        Ok(())
    }

    fn edit_crdt(&mut self, cells: &mut dyn Workspace, edit: &Edit) -> Result<(), EditError> {
        let (key, (kind, _)) = (edit.key(), edit.weigh().expect("every other edit is of a CRDT"));
        let (wall_micros, is_observed) = (self.wall_micros, self.is_undoable(key));
        self.change_crdt(cells, key, kind, |live, patches| {
            let made = match is_observed {
                true => live
                    .edit_observed(edit, wall_micros, patches)
                    .map(|(delta, step)| (delta, Some(step))),
                false => live.edit(edit, wall_micros, patches).map(|delta| (delta, None)),
            };
            made.map_err(|cause| EditError::Refused { key: key.clone(), cause })
        })
    }

    /// Makes the edits of a delta that is known to apply. The caller adds them to [`edits`](Self::edits).
    pub(crate) fn apply_delta(
        &mut self,
        cells: &mut dyn Workspace,
        key: &Key,
        delta: LiveDelta,
    ) -> Result<(), EditError> {
        let is_observed = self.is_undoable(key);
        self.change_crdt(cells, key, delta.kind(), |live, patches| {
            let step = match is_observed {
                true => live.apply_observed(&delta, patches).map(Some),
                false => live.apply_noting(&delta, patches).map(|()| None),
            };
            step.map(|step| (delta, step)).map_err(|_| EditError::Gone(key.clone()))
        })
    }

    fn change_crdt(
        &mut self,
        cells: &mut dyn Workspace,
        key: &Key,
        kind: CrdtKind,
        change: impl FnOnce(&mut Live, &mut Patches) -> Result<(LiveDelta, Option<LiveStep>), EditError>,
    ) -> Result<(), EditError> {
        let existed = cells.check_kind(key, CellKind::Crdt(kind))?;
        if !existed {
            let empty = Live::decode(kind, cells.peer(), &[]).expect("a known kind");
            cells.set(key, Some(Visible::Crdt(empty)));
        }
        let live = cells.live(key).ok_or_else(|| EditError::Unreadable(key.clone()))?;
        let mut patches = Patches::new(self.wants_patches && existed);
        let (delta, step) =
            change(live, &mut patches).inspect_err(|_| _ = existed || cells.set(key, None))?;
        step.into_iter().for_each(|step| self.note_step(cells, key, existed, step));
        self.stage(key, existed, StagedOp::Edit(delta), patches);
        Ok(())
    }

    fn move_cell(
        &mut self,
        cells: &mut dyn Workspace,
        key: &Key,
        to: &Key,
    ) -> Result<(), EditError> {
        cells.kind(key).ok_or_else(|| EditError::NoSuchCell(key.clone()))?;
        if key == to {
            return Ok(());
        }
        cells.kind(to).map_or(Ok(()), |_| Err(EditError::Occupied(to.clone())))?;
        let untouched = match cells.live(key) {
            Some(live) => Some(StagedOp::Edit(live.no_delta())),
            None => cells.get(key.as_str()).and_then(CellValue::into_value).map(StagedOp::Put),
        };
        let mut op = untouched.ok_or_else(|| EditError::Unreadable(key.clone()))?;
        let mut moved_from = Some(key.clone());
        if let Some(staged) = self.staged.get_mut(key) {
            // What the transaction itself has put or created needs nothing of the old cell.
            let is_old =
                staged.existed && !staged.recreate && matches!(staged.op, StagedOp::Edit(_));
            moved_from = staged.moved_from.take().or(moved_from.filter(|_| is_old));
            op = mem::replace(&mut staged.op, StagedOp::Delete);
        }
        let cell = cells.take(key);
        cells.set(to, cell);
        self.stage(key, true, StagedOp::Delete, Patches::default());
        self.stage(to, false, op, Patches::default());
        self.staged.get_mut(to).into_iter().for_each(|staged| {
            (staged.moved_from, staged.is_destination) = (moved_from.clone(), true)
        });
        Ok(())
    }

    fn stage(&mut self, key: &Key, existed: bool, op: StagedOp, patches: Patches) {
        let Some(staged) = self.staged.get_mut(key) else {
            self.staged.insert(
                key.clone(),
                Box::new(Staged {
                    existed,
                    recreate: false,
                    op,
                    moved_from: None,
                    is_destination: false,
                    bytes: 0,
                    patches,
                }),
            );
            return;
        };
        staged.patches.append(patches);
        staged.moved_from.take_if(|_| !matches!(op, StagedOp::Edit(_)));
        match (&mut staged.op, op) {
            (StagedOp::Edit(delta), StagedOp::Edit(later)) => delta.append(later),
            (_, StagedOp::Delete) => (staged.recreate, staged.op) = (false, StagedOp::Delete),
            (StagedOp::Delete, op) => (staged.recreate, staged.op) = (staged.existed, op),
            (earlier, op) => *earlier = op,
        }
    }

    /// The net changes so far, in key order.
    pub(crate) fn changes(&self, cells: &dyn Workspace) -> Vec<Change> {
        let mut changes = Vec::with_capacity(self.staged.len());
        changes.extend(self.staged.iter().filter_map(|(key, staged)| staged.change(key, cells)));
        changes
    }

    /// The cells that it has moved: each from a key, to a key.
    pub(crate) fn moves(&self) -> impl Iterator<Item = (&Key, &Key)> {
        self.staged.iter().filter_map(|(to, staged)| Some((staged.moved_from.as_ref()?, to)))
    }

    /// Those that the app has stated, and if `with_moves`, those of its moves.
    pub(crate) fn conditions(&self, cells: &dyn Workspace, with_moves: bool) -> Vec<Condition> {
        let mut conditions = self.conditions.clone();
        let is_taken = |staged: &Staged| {
            staged.is_destination && !staged.existed && !matches!(staged.op, StagedOp::Delete)
        };
        let taken = self.staged.iter().filter(|(_, staged)| with_moves && is_taken(staged));
        conditions.extend(taken.map(|(key, _)| Condition::Absent { key: key.clone() }));
        for (key, to) in self.moves().filter(|_| with_moves) {
            conditions.push(Condition::Move {
                key: key.clone(),
                target: cells.target(key),
                to: to.clone(),
            });
        }
        conditions
    }

    pub(crate) fn has_edits(&self) -> bool {
        !self.staged.is_empty()
    }

    /// How a cell has changed, once.
    pub(crate) fn take_patches(&mut self, key: &Key) -> Patches {
        self.staged.get_mut(key).map(|staged| mem::take(&mut staged.patches)).unwrap_or_default()
    }

    /// Takes the edits out of the workspace.
    pub(crate) fn abandon(&mut self, cells: &mut dyn Workspace) {
        if !self.staged.is_empty() {
            cells.restore(mem::take(&mut self.staged).into_keys().collect());
        }
    }

    /// Leaves them there for good.
    pub(crate) fn keep(&mut self) {
        self.staged.clear();
    }
}

impl Staged {
    fn change(&self, key: &Key, cells: &dyn Workspace) -> Option<Change> {
        let (Self { existed, op, .. }, recreate) =
            (self, &(self.recreate || self.moved_from.is_some()));
        let op = match op {
            StagedOp::Put(value) => Op::Put(value.clone()),
            // Whatever the hub may have under this key, the author has not seen it.
            StagedOp::Delete if !existed => return None,
            StagedOp::Delete => Op::Delete,
            StagedOp::Edit(delta) => Op::Edit { kind: delta.kind(), delta: delta.encode().into() },
        };
        // A plain put stands whatever became of the value that it replaces.
        let is_targeted = *existed && (*recreate || !matches!(op, Op::Put(_)));
        let target = is_targeted.then(|| cells.target(key));
        Some(Change {
            key: key.clone(),
            target: target.unwrap_or_default(),
            recreate: *recreate,
            op,
        })
    }
}
