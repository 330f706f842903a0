//! Holding a save to the keys that its author may read and write.

use std::collections::BTreeSet;

use syncline_wire::Key;
use syncline_wire::native::{Condition, Lease, Prefixes, ReasonCode, Save};

use super::{Batch, Room};
use crate::authority::access::LinkId;
use crate::authority::admission::Reach;
use crate::authority::judge::{Judge, Objection, returned};
use crate::authority::known_blobs::Fact;
use crate::cell::attachments;
use crate::{Edit, Who};

fn check(keys: &Prefixes, key: &Key, verb: &str) -> Result<(), Objection> {
    match keys.covers(key.as_str()) {
        true => Ok(()),
        false => Err(returned(ReasonCode::Forbidden, format!("its author may not {verb} {key:?}"))),
    }
}

impl Reach {
    /// This comes before any look at the cells, and names only keys that the author has named.
    pub(super) fn check(&self, save: &Save, edits: Option<&[Edit]>) -> Result<(), Objection> {
        if self.write.is_all() {
            return Ok(());
        }
        save.changes.iter().try_for_each(|change| check(&self.write, &change.key, "write"))?;
        save.conditions.iter().try_for_each(|condition| self.check_condition(condition))?;
        edits.into_iter().flatten().try_for_each(|edit| match edit {
            Edit::Expect { key, expect } => self.check_condition(&expect.of(key.clone())),
            Edit::Move { key, to } => {
                check(&self.write, key, "write").and(check(&self.write, to, "write"))
            }
            other => check(&self.write, other.key(), "write"),
        })
    }

    /// The same for what the hub has made of a save, whose keys may be secrets.
    pub(super) fn check_made(&self, made: &Save) -> Result<(), Objection> {
        let detail = "its mutator changes a cell that its author may not write";
        self.check(made, None).map_err(|_| returned(ReasonCode::Forbidden, detail))
    }

    fn check_condition(&self, condition: &Condition) -> Result<(), Objection> {
        match condition {
            Condition::Revision { key, .. } if key.as_str().starts_with(Lease::PREFIX) => Ok(()),
            other => check(&self.read, other.key(), "read"),
        }
    }
}

impl Room {
    /// An author who reads only part of the room may name a blob that one of those cells names, or that they have sent. The
    /// answer is the same whether or not the hub has any other. It may unload any cell.
    pub(super) fn check_own_blobs(
        &mut self,
        (save, edits): (&Save, Option<&[Edit]>),
        (who, offerer): (&Who<'_>, Option<LinkId>),
        batch: &Batch<'_>,
    ) -> Result<(), Objection> {
        let edited = serde_json::to_vec(&edits).expect("edits have only string keys");
        let blobs = attachments::brought_by(save).into_iter().chain(attachments::in_bytes(&edited));
        for blob in BTreeSet::from_iter(blobs) {
            let knows = |fact| batch.blobs.knows(batch.room, blob, fact);
            let Judge { namers, confirmed, readable, .. } = &mut self.judge;
            if knows(Fact::SentBy(who.principal.clone()))
                || namers.is_named(blob, readable, confirmed, batch.source)?
            {
                continue;
            }
            let is_cell = save.blobs().any(|named| named == blob);
            let may_follow = offerer.is_some_and(|link| !knows(Fact::MissedBy(link)));
            let detail = format!("its author can neither read the blob {blob}, nor has sent it");
            return Err(
                match is_cell || may_follow && attachments::of_save(save).any(|it| it == blob) {
                    true => Objection::NeedsBlobs,
                    false => returned(ReasonCode::MissingBlob, detail),
                },
            );
        }
        Ok(())
    }
}
