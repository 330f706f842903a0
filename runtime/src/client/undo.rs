//! Undoing and redoing saves.

use std::time::SystemTime;

use syncline_replica::engine;

use super::save::Save;
use crate::Error;

/// Undoes this client's own saves, from [`Room::undo_manager`](crate::Room::undo_manager) on. Dropping it forgets them.
///
/// An undo is a save like any other. It finds what it takes back by identity, leaves what others have written since, and
/// passes over saves that the hub has returned.
#[derive(Debug)]
pub struct UndoManager(pub(super) engine::UndoManager);

/// An undo or a redo that has been made.
pub type Undone = engine::Undone<Save>;

impl UndoManager {
    /// Takes back the latest save, or stretch of typing, that still has an effect.
    pub fn undo(&self) -> Result<Option<Undone>, Error> {
        Ok(self.0.undo(SystemTime::now())?.map(|made| made.map(Save)))
    }

    /// Takes back the latest undo. A new save in a covered cell ends the chance.
    pub fn redo(&self) -> Result<Option<Undone>, Error> {
        Ok(self.0.redo(SystemTime::now())?.map(|made| made.map(Save)))
    }

    /// Whether there is anything to undo. Others may have left none of it.
    pub fn can_undo(&self) -> bool {
        self.0.can_undo()
    }

    /// The same for redoing.
    pub fn can_redo(&self) -> bool {
        self.0.can_redo()
    }

    /// Notes what the user has selected in a text or a rich text, in Unicode scalars. Call it whenever that changes.
    pub fn select(&self, key: &str, anchor: usize, head: usize) -> Result<(), Error> {
        Ok(self.0.select(key, None, anchor, head)?)
    }

    /// The same for a text at a path of a document.
    pub fn select_in(
        &self,
        key: &str,
        path: &str,
        anchor: usize,
        head: usize,
    ) -> Result<(), Error> {
        Ok(self.0.select(key, Some(path), anchor, head)?)
    }

    /// Covers one more cell from now on.
    pub fn cover(&self, key: &str) -> Result<(), Error> {
        Ok(self.0.cover(key)?)
    }

    /// Has the next save be undone apart from those before it, even if it goes on typing.
    pub fn end_group(&self) {
        self.0.end_group();
    }

    /// Forgets all that could be undone or redone.
    pub fn clear(&self) {
        self.0.clear();
    }
}
