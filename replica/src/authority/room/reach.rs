//! Holding a save to the keys that its author may read and write.

use syncline_wire::Key;
use syncline_wire::native::{Condition, Lease, Prefixes, ReasonCode, Save};

use crate::Edit;
use crate::authority::admission::Reach;
use crate::authority::judge::{Objection, returned};

fn check(keys: &Prefixes, key: &Key, verb: &str) -> Result<(), Objection> {
    match keys.covers(key.as_str()) {
        true => Ok(()),
        false => Err(returned(ReasonCode::Forbidden, format!("its author may not {verb} {key:?}"))),
    }
}

impl Reach {
    /// This comes before any look at the cells, and names only keys that the author has named.
    pub(crate) fn check(&self, save: &Save, edits: Option<&[Edit]>) -> Result<(), Objection> {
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
            message if message.is_message() => Ok(()),
            other => check(&self.read, other.key(), "read"),
        }
    }
}
