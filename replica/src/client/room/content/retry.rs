//! Making a draft's edits again, on the characters, items and nodes that they were first made on.

use std::collections::{HashMap, HashSet};

use syncline_wire::Key;
use syncline_wire::native::CrdtKind;

use super::Content;
use crate::cell::{Live, LiveDelta, Staging, Visible};
use crate::store::Renames;
use crate::{Draft, Edit, EditError};

impl Content {
    /// Returns the new names of what the draft had made.
    pub(crate) fn stage_retry(
        &mut self,
        draft: &Draft,
        staging: &mut Staging,
    ) -> Result<Renames, EditError> {
        let edits = draft.edits();
        let moved = HashSet::<&Key>::from_iter(edits.iter().flat_map(|edit| match edit {
            Edit::Move { key, to } => vec![key, to],
            _ => Vec::new(),
        }));
        let deletions =
            edits.iter().zip(0..).filter(|(edit, _)| matches!(edit, Edit::Delete { .. }));
        let last_deletions =
            HashMap::<&Key, usize>::from_iter(deletions.map(|(edit, at)| (edit.key(), at)));
        let (mut renames, mut is_reissued) = (Renames::new(), HashMap::new());
        for (edit, at) in edits.iter().zip(0..) {
            let key = edit.key();
            let kind = edit.weigh().map(|(kind, _)| kind).filter(|_| !moved.contains(key));
            let is_made = match (kind, is_reissued.get(key)) {
                (None, _) => false,
                // Its cell is deleted afterwards, so it need not fit.
                (Some(_), _) if last_deletions.get(key) > Some(&at) => true,
                (Some(_), Some(is_reissued)) => *is_reissued,
                (Some(kind), None) => {
                    let delta =
                        self.reissue(draft, key, kind, staging.may_be_done, &mut renames)?;
                    is_reissued.insert(key, delta.is_some());
                    delta
                        .map(|delta| staging.apply_delta(&mut self.workspace(), key, delta))
                        .transpose()?
                        .is_some()
                }
            };
            match is_made {
                true => staging.edits.push(edit.clone()),
                false => staging.apply(&mut self.workspace(), edit.clone())?,
            }
        }
        Ok(renames)
    }

    /// A draft's edits of one cell as new operations, or `None` to make them by their positions.
    fn reissue(
        &mut self,
        draft: &Draft,
        key: &Key,
        kind: CrdtKind,
        may_be_done: bool,
        renames: &mut Renames,
    ) -> Result<Option<LiveDelta>, EditError> {
        let mut deltas = draft
            .deltas()
            .iter()
            .filter(|made| made.key == *key)
            .filter_map(|made| made.decode())
            .peekable();
        let is_absent = self.view.get(key.as_str()).is_none();
        if is_absent {
            self.view.set(key, Live::decode(kind, self.view.peer(), &[]).ok().map(Visible::Crdt));
        }
        let live =
            self.view.get(key.as_str()).and_then(Visible::crdt).filter(|live| live.kind() == kind);
        let is_named = live.is_some() && deltas.peek().is_some();
        let aliases = self.drafts.aliases.entry(key.clone()).or_default();
        let reissued = deltas.find_map(|delta| {
            let (delta, added) = (live?.reissue(&delta, aliases), aliases.take_added());
            delta.inspect(|_| renames.push((key.clone(), added)))
        });
        if is_absent {
            self.view.set(key, None);
        }
        let base = draft.depends_on().filter(|base| self.drafts.get(*base).is_some());
        // Without its neighbours, an insertion can still go to its position and harm nothing.
        let is_harmless =
            || draft.edits().iter().filter(|edit| edit.key() == key).all(Edit::only_inserts);
        match base {
            _ if reissued.is_some() || !is_named || may_be_done => Ok(reissued),
            Some(base) => Err(EditError::NeedsDraft { draft: draft.id(), base }),
            None if is_harmless() => Ok(None),
            None => Err(EditError::Gone(key.clone())),
        }
    }
}
