//! Making recorded edits fit a history that lacks some of what they were made on.
//!
//! There are two ways. [`Rebase::rebase`] keeps an operation's id, and changes only what it builds on, so
//! cursors and item ids stay good. [`Rebase::reissue`] makes the same edits as new operations, for work whose
//! first ids can no longer be used.

mod aliases;
mod withdrawn;

pub use aliases::{Alias, Aliases};
pub use withdrawn::{Cause, Withdrawn};
pub(crate) use withdrawn::{Scope, Site, Trace};

use crate::Crdt;

/// A CRDT whose deltas can do without earlier ones. `added` is what a counter's delta adds, which it does not say.
pub trait Rebase: Crdt {
    /// Whether its edits name characters, items or nodes. Only such deltas can be reissued.
    const HAS_PARTS: bool = false;

    /// Notes that no replica will ever apply a delta.
    fn withdraw(delta: &Self::Delta, added: i128, cause: Cause, withdrawn: &mut Withdrawn);

    /// Has the next delta build on what survives. It fails if that edits what a withdrawn one created.
    fn rebase(delta: &mut Self::Delta, added: i128, withdrawn: &mut Withdrawn)
    -> Result<(), Cause>;

    /// Whether applying a recorded delta would skip one of its operations. That is so once a later one of
    /// the same peer has been rebased without it, and applied.
    fn has_passed(&self, _: &Self::Delta) -> bool {
        false
    }

    /// Has what `real` inserts stand for what a withdrawn prediction does, as far as they agree.
    fn fulfil(_predicted: &Self::Delta, _real: &Self::Delta, _: &mut Withdrawn) {}

    /// The edits of an unapplied delta as this replica's next operations, unless something that they name is
    /// not here. What they create gets aliases, by which deltas that built on this one find it.
    fn reissue(&self, _: &Self::Delta, _: &mut Aliases) -> Option<Self::Delta> {
        None
    }
}
