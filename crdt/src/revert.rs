//! Taking back local edits by what they named, and leaving what others have written since.

use std::fmt::Debug;

use crate::rebase::Aliases;
use crate::{Crdt, EditError};

/// A CRDT whose edits can be undone. The undoing is an edit like any other, and observing it gives the redoing.
pub trait Revert: Crdt {
    /// What some edits did. It names things by id, so it outlives snapshots and rebases.
    type Step: Clone + Debug;

    /// Runs `edit`, and returns what its local edits did.
    fn observe<R>(&mut self, edit: impl FnOnce(&mut Self) -> R) -> (R, Self::Step);

    /// Takes back what is left of a step. What comes back under a new id is noted in `copies`, by which
    /// earlier steps find it.
    fn revert(&mut self, step: &Self::Step, copies: &mut Aliases) -> Result<(), EditError>;

    /// Has a step that overwrote a withdrawn one bring back what that one overwrote.
    fn inherit(_later: &mut Self::Step, _withdrawn: &Self::Step) {}
}

/// Amounts that add up to `total`.
pub fn in_steps(mut total: i128) -> impl Iterator<Item = i64> {
    std::iter::from_fn(move || {
        let step =
            Some(total.clamp((-i64::MAX).into(), i64::MAX.into())).filter(|step| *step != 0)?;
        total -= step;
        Some(step as i64)
    })
}
