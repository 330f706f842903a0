//! Which blobs a save may name, and a reader of part of the room may read. Each check may unload any cell.

use std::collections::BTreeSet;

use syncline_wire::native::{Blob, Prefixes, ReasonCode, Save};

use super::{Answer, Batch, Room};
use crate::Principal;
use crate::authority::access::LinkId;
use crate::authority::blob_task::BlobTask;
use crate::authority::judge::{Judge, Naming, Objection, returned};
use crate::authority::known_blobs::Fact;
use crate::cell::{CellSource, attachments};
use crate::store::StorageError;

impl Room {
    /// Lets a reader of these cells read a blob, if one of them names it.
    pub(crate) fn clear_blob(
        &mut self,
        (mut task, keys): (Box<BlobTask>, Prefixes),
        source: &CellSource<'_>,
    ) -> Result<Answer, StorageError> {
        let Judge { namers, confirmed, .. } = &mut self.judge;
        if namers.find((task.blob, Naming::Any), &keys, confirmed, source)? {
            task.needs = keys;
        }
        Ok(Answer { blob_task: Some(task), ..Answer::default() })
    }

    /// An author who reads only part of the room may name a blob that one of those cells names, or that they have sent. The
    /// answer is the same whether or not the hub has any other. `is_submitted` says that a replica has made the save,
    /// and so can be asked for its blobs.
    pub(super) fn check_own_blobs(
        &mut self,
        (save, is_submitted): (&Save, bool),
        (author, offerer): (&Principal, Option<LinkId>),
        batch: &Batch<'_>,
    ) -> Result<(), Objection> {
        let Judge { namers, confirmed, readable, .. } = &mut self.judge;
        if readable.is_all() {
            return Ok(());
        }
        for blob in BTreeSet::from_iter(attachments::brought_by(save)) {
            let knows = |fact| batch.blobs.knows(batch.room, blob, fact);
            if knows(Fact::SentBy(author.clone()))
                || namers.find((blob, Naming::Any), readable, confirmed, batch.source)?
            {
                continue;
            }
            let is_it = |named: Blob| named == blob;
            let is_offered = offerer.is_some_and(|link| !knows(Fact::MissedBy(link)))
                && attachments::of_save(save).any(is_it);
            if is_submitted && (is_offered || save.blobs().any(is_it)) {
                return Err(Objection::NeedsBlobs);
            }
            let detail = "it names a blob that its author can neither read nor has sent";
            return Err(returned(ReasonCode::MissingBlob, detail));
        }
        Ok(())
    }

    /// A cell's value may be a blob that is another's, or that the store has lately found whole.
    pub(super) fn check_blobs_are_held(
        &mut self,
        (save, is_submitted): (&Save, bool),
        batch: &Batch<'_>,
    ) -> Result<(), Objection> {
        let Judge { namers, confirmed, .. } = &mut self.judge;
        for blob in save.blobs() {
            let detail = match &save.call {
                _ if confirmed.blobs().contains_key(&blob) || batch.blobs.has(batch.room, blob) => {
                    continue;
                }
                None if is_submitted => return Err(Objection::NeedsBlobs),
                None => "it names a blob that the room lacks; upload that first",
                Some(_) => "its mutator names a blob that has not just been uploaded",
            };
            let is_unloaded = save.call.is_some()
                && !confirmed.cells().is_whole()
                && namers.find((blob, Naming::AsValue), &Prefixes::ALL, confirmed, batch.source)?;
            if !is_unloaded {
                return Err(returned(ReasonCode::MissingBlob, detail));
            }
        }
        Ok(())
    }
}
