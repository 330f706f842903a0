//! An ordered set of tickets, which allocates nothing while they are consecutive.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use crate::Ticket;

/// Ranges, each as its first and its last ticket.
#[derive(Debug, Default)]
pub(crate) struct Tickets {
    earlier: BTreeMap<Ticket, Ticket>,
    latest: Option<(Ticket, Ticket)>,
}

impl Tickets {
    pub(crate) fn last(&self) -> Option<Ticket> {
        self.latest.map(|(_, last)| last)
    }

    pub(crate) fn last_before(&self, end: Ticket) -> Option<Ticket> {
        let earlier = || self.earlier.range(..end).next_back().map(|(first, last)| (*first, *last));
        let (_, last) = self.latest.filter(|(first, _)| *first < end).or_else(earlier)?;
        Some(last.min(end.previous()))
    }

    /// Adds some that are later than all the others.
    pub(crate) fn push(&mut self, tickets: RangeInclusive<Ticket>) {
        let (first, last) = tickets.into_inner();
        match &mut self.latest {
            Some((_, end)) if end.next() == first => *end = last,
            latest => self.earlier.extend(latest.replace((first, last))),
        }
    }

    /// Adds one that it lacks.
    pub(crate) fn insert(&mut self, ticket: Ticket) {
        match self.last() < Some(ticket) {
            true => self.push(ticket..=ticket),
            false => _ = self.earlier.insert(ticket, ticket),
        }
    }

    /// Returns whether it was there.
    pub(crate) fn remove(&mut self, ticket: Ticket) -> bool {
        let is_latest = self.latest.is_some_and(|(first, _)| first <= ticket);
        let earlier =
            || self.earlier.range(..=ticket).next_back().map(|(first, last)| (*first, *last));
        let found = if is_latest { self.latest } else { earlier() };
        let Some((first, last)) = found.filter(|(_, last)| ticket <= *last) else { return false };
        match first < ticket {
            true => self.earlier.insert(first, ticket.previous()),
            false => self.earlier.remove(&first),
        };
        let rest = (ticket < last).then(|| (ticket.next(), last));
        match is_latest {
            true => self.latest = rest.or_else(|| self.earlier.pop_last()),
            false => self.earlier.extend(rest),
        }
        true
    }

    /// Those from `start` on and before `end`.
    pub(crate) fn between(
        &self,
        start: Ticket,
        end: Ticket,
    ) -> impl Iterator<Item = RangeInclusive<Ticket>> {
        let from = self.earlier.range(..=start).next_back().map_or(start, |(first, _)| *first);
        let ranges =
            self.earlier.range(from..).map(|(first, last)| (*first, *last)).chain(self.latest);
        let cut = ranges
            .take_while(move |(first, _)| *first < end)
            .map(move |(first, last)| first.max(start)..=last.min(end.previous()));
        cut.filter(|range| !range.is_empty())
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn it_agrees_with_a_plain_set() {
        let (mut random, mut tickets, mut plain) =
            (fastrand::Rng::with_seed(1), Tickets::default(), BTreeSet::new());
        for number in 1..2000_u64 {
            if random.u8(..4) > 0 {
                tickets.push(Ticket::new(number)..=Ticket::new(number));
                plain.insert(number);
            }
            let [gone, start, end] =
                [(); 3].map(|()| random.u64(number.saturating_sub(9)..number + 2));
            assert_eq!(tickets.remove(Ticket::new(gone)), plain.remove(&gone));
            if start < number && random.bool() && plain.insert(start) {
                tickets.insert(Ticket::new(start));
            }
            assert_eq!(tickets.last().map(Ticket::get), plain.last().copied());
            assert_eq!(
                tickets.last_before(Ticket::new(end)).map(Ticket::get),
                plain.range(..end).next_back().copied()
            );
            let found = tickets
                .between(Ticket::new(start), Ticket::new(end))
                .flat_map(|it| it.start().get()..=it.end().get());
            assert!(found.eq(plain.range(start..end.max(start)).copied()));
        }
    }
}
