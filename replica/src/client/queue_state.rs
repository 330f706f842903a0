//! A room's queue, as an app shows it.

use std::ops::RangeInclusive;

use serde::Serialize;

use crate::Ticket;

/// How far a queued save has got.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum SaveState {
    /// It is shown, and not on the local disk yet.
    Made,
    /// It is on the local disk, and waits to be sent.
    Stored,
    /// It is stored, and the hub has told the queue to wait.
    Deferred,
    /// It has been sent on the present link.
    Sent,
}

/// The saves that wait for their outcome, at one moment.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct QueueState(Vec<(RangeInclusive<Ticket>, SaveState)>);

impl QueueState {
    pub(crate) fn new(
        tickets: impl Iterator<Item = RangeInclusive<Ticket>>,
        sent_through: Option<Ticket>,
        unstored: Ticket,
        is_deferred: bool,
    ) -> Self {
        let waiting = if is_deferred { SaveState::Deferred } else { SaveState::Stored };
        let unsent = sent_through.map_or(Ticket::default(), Ticket::next);
        let mut ranges = Vec::<(RangeInclusive<Ticket>, _)>::new();
        for (mut first, last) in tickets.map(RangeInclusive::into_inner) {
            for (end, state) in
                [(unsent, SaveState::Sent), (unstored, waiting), (Ticket::END, SaveState::Made)]
            {
                let part = first..=last.min(end.previous());
                first = first.max(end);
                match ranges.last_mut() {
                    _ if part.is_empty() => {}
                    Some((range, same))
                        if *same == state && range.end().next() == *part.start() =>
                    {
                        *range = *range.start()..=*part.end()
                    }
                    _ => ranges.push((part, state)),
                }
            }
        }
        Self(ranges)
    }

    /// How many there are.
    pub fn len(&self) -> usize {
        self.0.iter().map(|(range, _)| (range.end().get() - range.start().get() + 1) as usize).sum()
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Each with its state, oldest first.
    pub fn iter(&self) -> impl DoubleEndedIterator<Item = (Ticket, SaveState)> {
        self.0.iter().flat_map(|(range, state)| {
            (range.start().get()..=range.end().get()).map(|number| (Ticket::new(number), *state))
        })
    }

    /// The same with neighbours of one state together.
    pub fn ranges(&self) -> impl Iterator<Item = (RangeInclusive<Ticket>, SaveState)> {
        self.0.iter().cloned()
    }

    /// The state of one, unless it has left the queue.
    pub fn state(&self, ticket: Ticket) -> Option<SaveState> {
        let (range, state) =
            self.0.get(self.0.partition_point(|(range, _)| *range.end() < ticket))?;
        range.contains(&ticket).then_some(*state)
    }
}
