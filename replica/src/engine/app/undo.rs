//! An app's handle on an undo manager.

use std::sync::Arc;

use syncline_wire::RoomName;
use web_time::SystemTime;

use super::holding;
use super::save::Save;
use crate::client::{UndoId, Undone, Way};
use crate::engine::error::CallError;
use crate::engine::shared::Handle;
use crate::{EditError, Selection, UndoOptions};

/// Undoes the saves that this opening of a room makes from now on, in the cells that it covers. Dropping it forgets them.
#[derive(Debug)]
pub struct UndoManager {
    handle: Arc<Handle>,
    room: RoomName,
    id: UndoId,
}

impl UndoManager {
    pub(super) fn new(
        handle: &Arc<Handle>,
        room: &RoomName,
        options: UndoOptions,
    ) -> Result<Self, CallError> {
        let id = handle.lock().replica.add_undo_manager(room, options)?;
        Ok(Self { handle: Arc::clone(handle), room: room.clone(), id })
    }

    /// Takes back the latest group of saves that still has an effect, as a new save.
    pub fn undo(&self, wall: SystemTime) -> Result<Option<Undone<Save>>, CallError> {
        self.go(Way::Undo, wall)
    }

    /// Takes back the latest undo, in the same way.
    pub fn redo(&self, wall: SystemTime) -> Result<Option<Undone<Save>>, CallError> {
        self.go(Way::Redo, wall)
    }

    fn go(&self, way: Way, wall: SystemTime) -> Result<Option<Undone<Save>>, CallError> {
        let state = &mut *holding::lock_to_edit(&self.handle, &self.room, wall)?;
        let made = state.replica.undo(&self.room, self.id, way);
        state.publish_edit();
        Ok(made?.map(|made| made.map(|ticket| Save::new(&self.handle, &self.room, ticket, state))))
    }

    /// Whether there is anything to undo. Others may have left none of it.
    pub fn can_undo(&self) -> bool {
        self.has(Way::Undo)
    }

    /// The same for redoing.
    pub fn can_redo(&self) -> bool {
        self.has(Way::Redo)
    }

    fn has(&self, way: Way) -> bool {
        self.handle
            .lock()
            .replica
            .stacks(&self.room, self.id)
            .is_ok_and(|stacks| !stacks.stack(way).is_empty())
    }

    /// Notes what the user has selected in a text; `path` is for one in a document.
    pub fn select(
        &self,
        key: &str,
        path: Option<&str>,
        anchor: usize,
        head: usize,
    ) -> Result<(), CallError> {
        let selection = Selection {
            key: key.parse().map_err(EditError::from)?,
            path: path.map(str::to_owned),
            anchor,
            head,
        };
        Ok(holding::lock_to_read(&self.handle, &self.room)
            .replica
            .select(&self.room, self.id, &selection)?)
    }

    /// Covers one more cell from now on.
    pub fn cover(&self, key: &str) -> Result<(), CallError> {
        Ok(self.handle.lock().replica.cover(&self.room, self.id, key)?)
    }

    /// Has the next save begin a group, even if it goes on typing.
    pub fn end_group(&self) {
        _ = self
            .handle
            .lock()
            .replica
            .stacks(&self.room, self.id)
            .map(|stacks| stacks.typing = None);
    }

    /// Forgets all that could be undone or redone.
    pub fn clear(&self) {
        _ = self.handle.lock().replica.stacks(&self.room, self.id).map(|stacks| stacks.clear());
    }
}

impl Drop for UndoManager {
    fn drop(&mut self) {
        self.handle.lock().replica.remove_undo_manager(&self.room, self.id);
    }
}
