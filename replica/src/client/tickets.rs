//! An ordered set of tickets, which allocates nothing while it has only one.

use std::collections::BTreeSet;

use super::Ticket;

#[derive(Debug, Default)]
pub(super) struct Tickets {
    earlier: BTreeSet<Ticket>,
    last: Option<Ticket>,
}

impl Tickets {
    pub(super) fn last(&self) -> Option<Ticket> {
        self.last
    }

    /// Adds one that is later than all the others.
    pub(super) fn push(&mut self, ticket: Ticket) {
        self.earlier.extend(self.last.replace(ticket));
    }

    /// Returns whether it was there.
    pub(super) fn remove(&mut self, ticket: Ticket) -> bool {
        let is_last = self.last == Some(ticket);
        if is_last {
            self.last = self.earlier.pop_last();
        }
        is_last || self.earlier.remove(&ticket)
    }

    pub(super) fn starting_at(&self, first: Ticket) -> impl Iterator<Item = Ticket> {
        self.earlier.range(first..).copied().chain(self.last.filter(|last| *last >= first))
    }
}
