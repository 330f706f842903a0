//! What an app edits a room through.

use bytes::Bytes;
use serde::Serialize;
use serde::de::DeserializeOwned;
use syncline_wire::native::{Blob, CrdtKind, Json, Value};
use syncline_wire::{Epoch, Key};

use super::edit::{Edit, EditError, Expect};
use super::live::Live;
use super::staging::{Staging, Workspace};
use super::value::{CellKind, CellValue};

/// Edits to one room that become one save. Each sees the ones before it.
///
/// If it is abandoned, by an error or a panic, its edits vanish.
pub struct Transaction<'a> {
    cells: Reach<'a>,
    staging: &'a mut Staging,
}

/// Gives a transaction its workspace for one step at a time, so that no lock is held between them.
pub(crate) trait Lender {
    fn lend(&self, step: &mut dyn FnMut(&mut dyn Workspace));
}

enum Reach<'a> {
    Own(&'a mut dyn Workspace),
    Lent(&'a dyn Lender),
}

fn borrow<T>(lender: &dyn Lender, step: impl FnOnce(&mut dyn Workspace) -> T) -> T {
    let (mut step, mut result) = (Some(step), None);
    lender.lend(&mut |workspace| result = step.take().map(|step| step(workspace)));
    result.expect("a lender runs the step")
}

impl<'a> Transaction<'a> {
    pub(crate) fn new(workspace: &'a mut dyn Workspace, staging: &'a mut Staging) -> Self {
        Self { cells: Reach::Own(workspace), staging }
    }

    pub(crate) fn lent(lender: &'a dyn Lender, staging: &'a mut Staging) -> Self {
        Self { cells: Reach::Lent(lender), staging }
    }

    /// The same for a while.
    pub(crate) fn reborrow(&mut self) -> Transaction<'_> {
        match &mut self.cells {
            Reach::Own(workspace) => Transaction::new(*workspace, self.staging),
            Reach::Lent(lender) => Transaction::lent(*lender, self.staging),
        }
    }

    /// Has its further edits be a mutator's prediction.
    pub(crate) fn predict(&mut self) {
        (self.staging.is_prediction, self.staging.may_be_done) = (true, false);
    }

    fn read<T>(&self, read: impl FnOnce(&dyn Workspace) -> T) -> T {
        match &self.cells {
            Reach::Own(workspace) => read(*workspace),
            Reach::Lent(lender) => borrow(*lender, |workspace| read(workspace)),
        }
    }

    /// Reads a cell. If that finds none outside the [synced](Self::is_synced) keys, the transaction fails with
    /// [`EditError::NotSynced`], as it does after listing keys there.
    pub fn get(&self, key: &str) -> Option<CellValue> {
        self.read(|cells| cells.get(key)).or_else(|| {
            self.staging.note_read(key);
            None
        })
    }

    /// Reads a cell through its JSON form.
    pub fn get_as<T: DeserializeOwned>(&self, key: &str) -> Result<Option<T>, EditError> {
        match self.read(|cells| cells.get(key)) {
            Some(value) => Ok(Some(value.to_named(key)?)),
            None => self.staging.check_synced(key).map(|()| None),
        }
    }

    /// Whether a key or a prefix is in the part of the room that the replica holds. Elsewhere, a cell that is missing may well exist.
    pub fn is_synced(&self, prefix: &str) -> bool {
        self.staging.synced.covers(prefix)
    }

    /// The keys that start with `prefix`, in order.
    pub fn keys(&self, prefix: &str) -> Vec<Key> {
        self.staging.note_read(prefix);
        self.read(|cells| cells.keys(prefix))
    }

    /// The epoch of a cell's last confirmed change. A queued save that changes the cell will move it
    /// on, so a condition on it then fails.
    pub fn revision(&self, key: &str) -> Option<Epoch> {
        self.staging.note_read(key);
        self.read(|cells| cells.revision(key))
    }

    /// Has the hub return the whole save unless a cell, of any kind, is as expected.
    pub fn expect(&mut self, key: &str, expect: Expect) -> Result<(), EditError> {
        self.apply(Edit::Expect { key: key.parse()?, expect })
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

    /// Sets a cell to a blob that this replica or the hub has in the room.
    pub fn put_blob(&mut self, key: &str, blob: Blob) -> Result<(), EditError> {
        self.apply(Edit::Put { key: key.parse()?, value: Value::Blob(blob), expect: None })
    }

    /// Deletes a cell of any kind. If there is none here, it succeeds and deletes nothing. In a mesh
    /// room it [clears](Self::clear) the cell.
    pub fn delete(&mut self, key: &str) -> Result<(), EditError> {
        self.apply(Edit::Delete { key: key.parse()? })
    }

    /// Deletes every cell here whose key starts with `prefix`. One that someone else adds meanwhile stays.
    pub fn delete_prefix(&mut self, prefix: &str) -> Result<(), EditError> {
        self.staging.check_synced(prefix)?;
        self.keys(prefix).into_iter().try_for_each(|key| self.apply(Edit::Delete { key }))
    }

    /// Gives a cell another key, which must be free here and on the hub. It takes along what others have done to it
    /// meanwhile, and edits of a CRDT that reach the hub later follow it.
    pub fn move_cell(&mut self, key: &str, to: &str) -> Result<(), EditError> {
        self.apply(Edit::Move { key: key.parse()?, to: to.parse()? })
    }

    /// Empties a CRDT cell as it is seen here, so concurrent edits survive. A counter goes to 0, and
    /// a register to `null`. An absent cell stays absent.
    pub fn clear(&mut self, key: &str) -> Result<(), EditError> {
        self.staging.check_synced(key)?;
        let Ok(key) = key.parse() else { return Ok(()) };
        self.read(|cells| cells.clearing(&key)).into_iter().try_for_each(|edit| self.apply(edit))
    }

    /// Makes an edit that is given as data.
    pub fn apply(&mut self, edit: Edit) -> Result<(), EditError> {
        match &mut self.cells {
            Reach::Own(workspace) => self.staging.apply(*workspace, edit),
            Reach::Lent(lender) => borrow(*lender, |workspace| self.staging.apply(workspace, edit)),
        }
    }

    /// The key of a cell that takes a kind's edits.
    pub(crate) fn key_of(&self, key: &str, kind: CrdtKind) -> Result<Key, EditError> {
        let key = key.parse()?;
        if !self.staging.may_be_done {
            self.read(|cells| cells.check_kind(&key, CellKind::Crdt(kind)))?;
        }
        Ok(key)
    }

    pub(crate) fn read_crdt<T>(&self, key: &Key, read: impl Fn(&Live) -> T) -> Option<T> {
        let mut found = None;
        self.read(|cells| cells.read(key, &mut |live| found = Some(read(live))));
        found
    }

    /// The characters of a text, or the items of a sequence.
    pub(crate) fn len_of(&self, key: &Key) -> usize {
        self.read_crdt(key, Live::len).unwrap_or(0)
    }
}

impl std::fmt::Debug for Transaction<'_> {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_struct("Transaction").finish_non_exhaustive()
    }
}
