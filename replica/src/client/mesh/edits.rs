//! The edits that a mesh takes. It has no hub to arbitrate, or to judge a save's size.

use syncline_wire::native;
use syncline_wire::native::{Change, Save};

use crate::cell::{Confirmed, Weight, Workspace};
use crate::client::OpenSave;
use crate::limits::save_size;
use crate::{Edit, EditError, Limits};

/// Its cells are cleared, never deleted, and it has no values.
pub(crate) fn rewrite_for_mesh(
    edit: &Edit,
    cells: &dyn Workspace,
) -> Result<Option<Vec<Edit>>, EditError> {
    match edit {
        Edit::Delete { key } => Ok(Some(cells.clearing(key))),
        Edit::Put { .. } | Edit::Expect { .. } | Edit::Move { .. } => Err(EditError::NeedsHub),
        _ => Ok(None),
    }
}

pub(crate) fn check_save(
    save: &Save,
    OpenSave { terms, staging, .. }: &OpenSave,
    cells: &Confirmed,
    limits: &Limits,
) -> Result<(), EditError> {
    if save.call.is_some()
        || save.once.is_some()
        || save.deadline.is_some()
        || !terms.after.is_empty()
    {
        return Err(EditError::NeedsHub);
    }
    if staging.edits.iter().all(|edit| matches!(edit.weigh(), Some((_, Weight::OnlyRemoves)))) {
        return Ok(());
    }
    let checkpoint = |change: &Change| match cells
        .get(change.key.as_str())
        .and_then(|held| Some(&held.whole()?.content))
    {
        Some(native::Content::Crdt { state, .. }) => state.len(),
        _ => 0,
    };
    let largest = save.changes.iter().map(checkpoint).max().unwrap_or(0);
    let sizes = [(cells.bytes(), limits.room_bytes), (largest, limits.cell_bytes)];
    let passed = sizes.into_iter().find(|(bytes, limit)| bytes + save_size(save) > *limit);
    passed.map_or(Ok(()), |(_, limit)| Err(EditError::Full { limit }))
}
