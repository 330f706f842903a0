//! Rebasing a counter's deltas. Each has its author's total, so it takes the amount to know what it added.

use super::{Counter, CounterDelta, Share, Update};
use crate::id::Id;
use crate::rebase::{Cause, Rebase, Trace, Withdrawn};

impl Update {
    /// The author's total before it, if that has changed.
    fn base(&self, withdrawn: &Withdrawn) -> Option<i128> {
        withdrawn.totals.get(&Id::new(self.previous, self.author)).copied()
    }

    fn id(&self) -> Id {
        Id::new(self.share.last(), self.author)
    }
}

impl Counter {
    /// Has a rebase go on from this replica's totals, whatever the deltas that made them once said.
    #[doc(hidden)]
    pub fn ground(&self, withdrawn: &mut Withdrawn) {
        let total = |(peer, share): (&_, &Share)| (Id::new(share.last(), *peer), share.total());
        withdrawn.totals.extend(self.shares.iter().map(total));
    }
}

impl Rebase for Counter {
    fn withdraw(delta: &CounterDelta, added: i128, cause: Cause, withdrawn: &mut Withdrawn) {
        for update in &delta.updates {
            let total = update.base(withdrawn).unwrap_or(update.share.total() - added);
            withdrawn.totals.insert(update.id(), total);
            withdrawn.add((None, update.id(), 1), update.previous, cause, Trace::Nothing);
        }
    }

    fn rebase(
        delta: &mut CounterDelta,
        added: i128,
        withdrawn: &mut Withdrawn,
    ) -> Result<(), Cause> {
        for update in &mut delta.updates {
            let Some(base) = update.base(withdrawn) else { continue };
            update.share = Share::new(update.share.last(), base + added).unwrap_or(update.share);
            update.previous = withdrawn.previous(None, update.author, update.previous);
            withdrawn.totals.insert(update.id(), update.share.total());
        }
        Ok(())
    }
}
