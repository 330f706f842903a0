//! Taking back additions.

use super::Counter;
use crate::EditError;
use crate::rebase::Aliases;
use crate::revert::{Revert, in_steps};

impl Revert for Counter {
    /// What was added.
    type Step = i128;

    fn observe<R>(&mut self, edit: impl FnOnce(&mut Self) -> R) -> (R, i128) {
        let before = self.share(self.peer).total();
        (edit(self), self.share(self.peer).total() - before)
    }

    fn revert(&mut self, added: &i128, _: &mut Aliases) -> Result<(), EditError> {
        in_steps(-added).try_for_each(|amount| self.add(amount))
    }
}
