//! Making a draft's edits again, on the characters, items and nodes that they were first made on.

use std::collections::HashMap;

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
        let (mut renames, may_be_done) = (Renames::new(), staging.may_be_done);
        self.stage_deltas(draft.staged(), staging, |content, keys, kind| {
            content.reissue(draft, keys, kind, may_be_done, &mut renames)
        })?;
        Ok(renames)
    }

    /// Makes edits, those of each CRDT as the one delta that `delta_of` gives for its first and last keys, if it does.
    pub(super) fn stage_deltas(
        &mut self,
        edits: &[Edit],
        staging: &mut Staging,
        mut delta_of: impl FnMut(&mut Self, [&Key; 2], CrdtKind) -> Result<Option<LiveDelta>, EditError>,
    ) -> Result<(), EditError> {
        let mut has_delta = HashMap::new();
        for (edit, last_key) in edits.iter().zip(last_keys(edits)) {
            let key = edit.key();
            let is_made = match (edit.weigh(), last_key) {
                (None, _) => false,
                // Its cell is deleted afterwards, so it need not fit.
                (Some(_), None) => true,
                (Some(_), Some(last)) if has_delta.contains_key(last) => has_delta[last],
                (Some((kind, _)), Some(last)) => {
                    let delta = delta_of(self, [key, last], kind)?;
                    has_delta.insert(last, delta.is_some());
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
        Ok(())
    }

    /// A draft's edits of one cell as new operations, or `None` to make them by their positions. The draft has
    /// them under the key that the cell ends up with.
    fn reissue(
        &mut self,
        draft: &Draft,
        [key, last]: [&Key; 2],
        kind: CrdtKind,
        may_be_done: bool,
        renames: &mut Renames,
    ) -> Result<Option<LiveDelta>, EditError> {
        let deltas =
            draft.deltas().iter().filter(|made| made.key == *last).filter_map(|made| made.decode());
        self.view.load([key], &mut self.confirmed);
        let is_absent = self.view.get(key.as_str()).is_none();
        if is_absent {
            self.view.set(key, Live::decode(kind, self.view.peer(), &[]).ok().map(Visible::Crdt));
        }
        let live =
            self.view.get(key.as_str()).and_then(Visible::crdt).filter(|live| live.kind() == kind);
        let is_empty =
            is_absent || live.is_some_and(|live| live.len() == 0 && kind != CrdtKind::Tree);
        let is_named = live.is_some() && deltas.clone().next().is_some();
        let base = draft.depends_on().filter(|base| self.drafts.get(*base).is_some());
        // Where there is nothing, an insertion cannot land in the wrong place.
        let is_harmless = is_empty
            && draft.edits().iter().filter(|edit| edit.key() == key).all(Edit::only_inserts);
        let aliases = self.drafts.aliases.entry(key.clone()).or_default();
        let mut attempt = |is_starting_anew| {
            aliases.is_starting_anew = is_starting_anew;
            let reissued = deltas.clone().find_map(|delta| {
                let (delta, added) = (live?.reissue(&delta, aliases), aliases.take_added());
                delta.inspect(|_| renames.push((last.clone(), added)))
            });
            aliases.is_starting_anew = false;
            reissued
        };
        let may_start_anew = is_harmless && base.is_none() && !may_be_done;
        let reissued = attempt(false).or_else(|| may_start_anew.then(|| attempt(true))?);
        if is_absent {
            self.view.set(key, None);
        }
        match base {
            _ if reissued.is_some() || !is_named || may_be_done => Ok(reissued),
            Some(base) => Err(EditError::NeedsDraft { draft: draft.id(), base }),
            None if is_harmless => Ok(None),
            None => Err(EditError::Gone(key.clone())),
        }
    }
}

/// For each edit, the key that its cell has after all of them, unless it is deleted.
fn last_keys(edits: &[Edit]) -> Vec<Option<&Key>> {
    let mut fates = HashMap::<&Key, Option<&Key>>::new();
    let mut keys = Vec::new();
    for edit in edits.iter().rev() {
        match edit {
            Edit::Delete { key } => _ = fates.insert(key, None),
            Edit::Move { key, to } => {
                _ = fates.insert(key, fates.get(to).copied().unwrap_or(Some(to)))
            }
            _ => {}
        }
        keys.push(fates.get(edit.key()).copied().unwrap_or(Some(edit.key())));
    }
    keys.reverse();
    keys
}
