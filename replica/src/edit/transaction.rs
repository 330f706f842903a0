//! Turning an app's edits into one save.

use std::collections::BTreeMap;
use std::mem;

use bytes::Bytes;
use serde::Serialize;
use syncline_wire::native::{
    Change, Condition, CrdtKind, Json, JsonError, Op, Save, SaveId, Target, Value,
};
use syncline_wire::{Key, NameError, RoomName};

use super::queue::Queue;
use super::view::{View, Visible};
use super::{Edit, Expect, Ticket};
use crate::cell::{CellKind, CellValue, Confirmed, Live, LiveDelta};

/// Why an edit was not made. Nothing of its transaction is shown or stored.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum EditError {
    /// The key breaks the rules for keys.
    #[error("bad key: {0}")]
    Key(#[from] NameError),
    /// The value has no JSON form.
    #[error("bad value: {0}")]
    Value(#[from] JsonError),
    /// The cell takes other edits.
    #[error("{key:?} is a {actual} cell, not a {wanted} cell; delete it first to change its kind")]
    WrongKind {
        /// The cell.
        key: Key,
        /// Its kind.
        actual: CellKind,
        /// The kind that the edit needs.
        wanted: CellKind,
    },
    /// The CRDT refused, as for a position past the end of a text.
    #[error("cannot edit {key:?}: {cause}")]
    Refused {
        /// The cell.
        key: Key,
        /// Why.
        cause: syncline_crdt::EditError,
    },
    /// The save is over [`Limits::save_bytes`](crate::Limits::save_bytes).
    #[error("the save has {bytes} bytes, and the limit is {limit}; split it")]
    TooLarge {
        /// Its size.
        bytes: usize,
        /// The limit.
        limit: usize,
    },
    /// The queue is at [`Limits::queue_bytes`](crate::Limits::queue_bytes).
    #[error("the room's queue is at its limit of {limit} bytes; let it sync first")]
    QueueFull {
        /// The limit.
        limit: usize,
    },
    /// The room has no draft with this id.
    #[error("there is no draft {0}")]
    NoSuchDraft(Ticket),
    /// The room has not been opened.
    #[error("the room {0:?} is not open")]
    NotOpen(RoomName),
}

/// Edits to one room that become one save. Each sees the ones before it.
///
/// If it is abandoned, by an error or a panic, its edits vanish.
pub struct Transaction<'a> {
    id: SaveId,
    wall_micros: u64,
    pub(super) view: &'a mut View,
    confirmed: &'a Confirmed,
    queue: &'a Queue,
    staged: BTreeMap<Key, Staged>,
    conditions: Vec<Condition>,
    edits: Vec<Edit>,
}

/// The net effect on one cell.
struct Staged {
    /// Whether the cell was visible before the transaction.
    existed: bool,
    recreate: bool,
    op: StagedOp,
}

enum StagedOp {
    Put(Value),
    Delete,
    Edit(LiveDelta),
}

impl<'a> Transaction<'a> {
    pub(super) fn new(
        id: SaveId,
        wall_micros: u64,
        view: &'a mut View,
        confirmed: &'a Confirmed,
        queue: &'a Queue,
    ) -> Self {
        Self {
            id,
            wall_micros,
            view,
            confirmed,
            queue,
            staged: BTreeMap::new(),
            conditions: Vec::new(),
            edits: Vec::new(),
        }
    }

    /// Reads a cell.
    pub fn get(&self, key: &str) -> Option<CellValue> {
        self.view.get(key).map(Visible::value)
    }

    /// Sets a cell to the JSON form of `value`.
    pub fn put(&mut self, key: &str, value: &(impl Serialize + ?Sized)) -> Result<(), EditError> {
        self.apply(Edit::Put {
            key: key.parse()?,
            value: Value::Json(Json::new(value)?),
            expect: None,
        })
    }

    /// Like [`put`](Self::put), but the hub returns the whole save unless the cell is as expected.
    pub fn put_if(
        &mut self,
        key: &str,
        value: &(impl Serialize + ?Sized),
        expect: Expect,
    ) -> Result<(), EditError> {
        self.apply(Edit::Put {
            key: key.parse()?,
            value: Value::Json(Json::new(value)?),
            expect: Some(expect),
        })
    }

    /// Sets a cell to opaque bytes.
    pub fn put_bytes(&mut self, key: &str, bytes: impl Into<Bytes>) -> Result<(), EditError> {
        self.apply(Edit::Put { key: key.parse()?, value: Value::Bytes(bytes.into()), expect: None })
    }

    /// Deletes a cell of any kind. If there is none here, it succeeds and deletes nothing.
    pub fn delete(&mut self, key: &str) -> Result<(), EditError> {
        self.apply(Edit::Delete { key: key.parse()? })
    }

    /// Makes an edit that is given as data.
    pub fn apply(&mut self, edit: Edit) -> Result<(), EditError> {
        match &edit {
            Edit::Put { key, value, expect } => {
                self.check_kind(key, CellKind::Value)?;
                let existed = self.view.set(key, Some(Visible::Value(value.clone())));
                self.stage(key, existed, StagedOp::Put(value.clone()));
                self.conditions.extend(expect.map(|expect| expect.of(key.clone())));
            }
            Edit::Delete { key } => {
                let existed = self.view.set(key, None);
                self.stage(key, existed, StagedOp::Delete);
            }
            other => {
                let ((key, kind), now) =
                    (other.crdt().expect("every other edit is of a CRDT"), self.wall_micros);
                self.edit_crdt(key, kind, |live| other.make(live, now))?;
            }
        }
        self.edits.push(edit);
        Ok(())
    }

    pub(super) fn check_kind(&self, key: &Key, wanted: CellKind) -> Result<(), EditError> {
        match self.view.get(key.as_str()).map(Visible::kind) {
            Some(actual) if actual != wanted => {
                Err(EditError::WrongKind { key: key.clone(), actual, wanted })
            }
            _ => Ok(()),
        }
    }

    fn edit_crdt(
        &mut self,
        key: &Key,
        kind: CrdtKind,
        edit: impl FnOnce(&mut Live) -> Result<LiveDelta, syncline_crdt::EditError>,
    ) -> Result<(), EditError> {
        self.check_kind(key, CellKind::Crdt(kind))?;
        let is_new = self.view.get(key.as_str()).is_none();
        if is_new {
            let empty = Live::decode(kind, self.id.writer, &[]).expect("edits have known kinds");
            self.view.set(key, Some(Visible::Crdt(empty)));
        }
        match edit(self.view.live(key).expect("the cell was checked or created")) {
            Ok(delta) => {
                self.stage(key, !is_new, StagedOp::Edit(delta));
                Ok(())
            }
            Err(cause) => {
                if is_new {
                    self.view.set(key, None);
                }
                Err(EditError::Refused { key: key.clone(), cause })
            }
        }
    }

    fn stage(&mut self, key: &Key, existed: bool, op: StagedOp) {
        let Some(staged) = self.staged.get_mut(key) else {
            self.staged.insert(key.clone(), Staged { existed, recreate: false, op });
            return;
        };
        match (&mut staged.op, op) {
            (StagedOp::Edit(delta), StagedOp::Edit(later)) => delta.append(later),
            (_, StagedOp::Delete) => (staged.recreate, staged.op) = (false, StagedOp::Delete),
            (StagedOp::Delete, op) => (staged.recreate, staged.op) = (staged.existed, op),
            (earlier, op) => *earlier = op,
        }
    }

    /// The save so far. Its changes are in key order.
    pub(super) fn to_save(&self) -> Save {
        let changes: Vec<Change> =
            self.staged.iter().filter_map(|(key, staged)| self.change(key, staged)).collect();
        let mut builds_on: Vec<SaveId> =
            changes.iter().filter_map(|change| self.base(change)).collect();
        builds_on.sort_unstable();
        builds_on.dedup();
        Save { id: self.id, builds_on, conditions: self.conditions.clone(), changes }
    }

    fn change(&self, key: &Key, Staged { existed, recreate, op }: &Staged) -> Option<Change> {
        let op = match op {
            StagedOp::Put(value) => Op::Put(value.clone()),
            // Whatever the hub may have under this key, the author has not seen it.
            StagedOp::Delete if !existed => return None,
            StagedOp::Delete => Op::Delete,
            StagedOp::Edit(delta) => Op::Edit { kind: delta.kind(), delta: delta.encode().into() },
        };
        // A plain put stands whatever became of the value that it replaces.
        let is_targeted = *existed && (*recreate || !matches!(op, Op::Put(_)));
        let target = is_targeted.then(|| self.view.target(key, self.confirmed, self.queue));
        Some(Change {
            key: key.clone(),
            target: target.unwrap_or_default(),
            recreate: *recreate,
            op,
        })
    }

    /// The queued save without which a change would not mean what its author saw.
    fn base(&self, change: &Change) -> Option<SaveId> {
        let last = self.queue.get(self.view.last_pending(&change.key)?)?.save.id;
        let builds_on_last = match (&change.op, change.target) {
            (_, Target::SameAs(_)) => true,
            _ if change.recreate => false,
            // Each writer's additions form a chain of their own.
            (Op::Edit { kind: CrdtKind::Counter, .. }, Target::Generation(_)) => {
                last.writer == self.id.writer
            }
            (op, _) => matches!(op, Op::Edit { .. }),
        };
        builds_on_last.then_some(last)
    }

    /// Leaves the edits in the view, and returns them.
    pub(super) fn keep(mut self) -> Vec<Edit> {
        self.staged.clear();
        mem::take(&mut self.edits)
    }
}

impl Drop for Transaction<'_> {
    fn drop(&mut self) {
        self.staged.keys().for_each(|key| self.view.mark_stale(key));
        // A cell that cannot be rebuilt stays stale, so the room's next refresh reports it.
        _ = self.view.refresh(self.confirmed, self.queue);
    }
}
