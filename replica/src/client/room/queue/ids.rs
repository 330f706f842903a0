//! Which ticket a save's id belongs to.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use syncline_wire::native::{SaveId, WriterId};

use crate::Ticket;
use crate::queued::Rounds;

/// Ids and tickets rise together, so a writer mostly needs one range: its first id, with its first and last tickets.
#[derive(Debug, Default)]
pub(super) struct Ids(BTreeMap<SaveId, (Ticket, Ticket)>);

impl Ids {
    pub(super) fn add(&mut self, first: SaveId, tickets: RangeInclusive<Ticket>) {
        let (id, (start, end)) = (first.original(), tickets.into_inner());
        match self.0.range_mut(..id).next_back() {
            Some((from, (first, last)))
                if from.writer == id.writer
                    && last.next() == start
                    && first.plus(id.sequence - from.sequence) == start =>
            {
                *last = end
            }
            _ => _ = self.0.insert(id, (start, end)),
        }
    }

    pub(super) fn ticket_of(&self, id: SaveId) -> Option<Ticket> {
        let id = id.original();
        let (from, (first, last)) =
            self.0.range(..=id).next_back().filter(|(from, _)| from.writer == id.writer)?;
        Some(first.plus(id.sequence - from.sequence)).filter(|ticket| ticket <= last)
    }

    pub(super) fn tickets_of(&self, first: SaveId, last: u64) -> Vec<RangeInclusive<Ticket>> {
        let (low, high) =
            (first.original(), first.original().sequence.saturating_add(last - first.sequence));
        let ranges = self.0.range(SaveId { sequence: 0, ..low }..=SaveId { sequence: high, ..low });
        let cut = ranges.map(|(from, (start, end))| {
            start.plus(low.sequence.saturating_sub(from.sequence))
                ..=start.plus(high - from.sequence).min(*end)
        });
        cut.filter(|range| !range.is_empty()).collect()
    }

    pub(super) fn has(&self, writer: WriterId) -> bool {
        self.0
            .range(SaveId { writer, sequence: 0 }..)
            .next()
            .is_some_and(|(id, _)| id.writer == writer)
    }

    /// In the order of their ids.
    pub(super) fn ranges(&self) -> impl Iterator<Item = RangeInclusive<Ticket>> {
        self.0.values().map(|(first, last)| *first..=*last)
    }

    /// Forgets the ranges that end before a ticket.
    pub(super) fn forget_before(&mut self, ticket: Ticket) {
        self.0.retain(|_, (_, last)| *last >= ticket);
    }
}
