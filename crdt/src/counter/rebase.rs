//! Rebasing a counter's deltas. Each has its author's total, so it takes the amount to know what it added.
//!
//! A hub sees only which addition a delta follows, and not what total it took that one to have. Two copies of a
//! replica may have withdrawn different additions. So each withdrawal shifts the ids of the later ones by a hash of
//! its amount: an id then stands for one total, and a delta that counts on another does not apply.

use super::{Counter, CounterDelta, Share, Update};
use crate::id::Id;
use crate::rebase::{Cause, Rebase, Withdrawn};

/// Every shift is a multiple of this, so the ids of one addition all leave the same remainder.
const STEP: u64 = 1 << 8;

/// What the next addition goes on from, in place of one that has been withdrawn or rebased.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Footing {
    last: u64,
    total: i128,
    /// What is added to the next one's id. It wraps.
    shift: u64,
}

/// It is at most 2³², so the most saves that one writer can make do not use up the ids. Two copies of a replica must agree on it.
fn shift_for(number: i128) -> u64 {
    let mix = |bits: u64| bits.wrapping_mul(0x9e37_79b9_7f4a_7c15);
    let folded = (number as u64).wrapping_add(mix((number >> 64) as u64));
    ((mix(folded) >> 40) + 1) * STEP
}

impl Update {
    /// What it goes on from, if that has changed.
    fn new_footing(&self, withdrawn: &Withdrawn) -> Option<Footing> {
        withdrawn.footings.get(&Id::new(self.previous, self.author)).copied()
    }

    fn footing(&self, added: i128, withdrawn: &Withdrawn) -> Footing {
        let own = Footing { last: self.previous, total: self.share.total() - added, shift: 0 };
        self.new_footing(withdrawn).unwrap_or(own)
    }

    fn id(&self) -> Id {
        Id::new(self.share.last(), self.author)
    }
}

#[doc(hidden)]
impl Counter {
    /// Its author's share here, if both that and the update go on from earlier additions.
    fn share_before(&self, update: &Update) -> Option<Share> {
        self.shares.get(&update.author).copied().filter(|_| update.previous > 0)
    }

    /// Whether a delta follows another addition than its author's latest here.
    pub fn is_missed_by(&self, delta: &CounterDelta) -> bool {
        let misses = |it: &Update| self.share_before(it).is_some_and(|to| to.last() != it.previous);
        delta.updates.first().is_some_and(misses)
    }

    /// Has a rebase put a delta right after its author's latest addition here, whichever copy of the replica has made that.
    pub fn ground(&self, delta: &CounterDelta, added: i128, withdrawn: &mut Withdrawn) {
        let Some(update) = delta.updates.first() else { return };
        let assumed = update.footing(added, withdrawn);
        let Some(real) = self.share_before(update).filter(|it| it.last() != assumed.last) else {
            return;
        };
        let (last, total) = (real.last(), real.total());
        let shift = match last.wrapping_sub(assumed.last) {
            // It is the same addition, so the next gets the id that the other copy would give it.
            distance if distance.is_multiple_of(STEP) => distance,
            _ => (last.saturating_sub(assumed.last) / STEP * STEP)
                .wrapping_add(shift_for(total - assumed.total)),
        };
        let footing = Footing { last, total, shift: assumed.shift.wrapping_add(shift) };
        withdrawn.footings.insert(Id::new(update.previous, update.author), footing);
    }
}

impl Rebase for Counter {
    fn withdraw(delta: &CounterDelta, added: i128, _: Cause, withdrawn: &mut Withdrawn) {
        for update in &delta.updates {
            let footing = update.footing(added, withdrawn);
            let shift = footing.shift.wrapping_add(shift_for(added));
            withdrawn.footings.insert(update.id(), Footing { shift, ..footing });
        }
    }

    fn rebase(
        delta: &mut CounterDelta,
        added: i128,
        withdrawn: &mut Withdrawn,
    ) -> Result<(), Cause> {
        for update in &mut delta.updates {
            let Some(footing) = update.new_footing(withdrawn) else { continue };
            let (last, total) =
                (update.share.last().wrapping_add(footing.shift), footing.total + added);
            if let Some(share) = Share::new(last, total).filter(|_| last > footing.last) {
                withdrawn.footings.insert(update.id(), Footing { last, total, ..footing });
                (update.previous, update.share) = (footing.last, share);
            }
        }
        Ok(())
    }
}
