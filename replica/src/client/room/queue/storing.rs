//! Keeping the store's queue equal to this one, and packing runs as they form.

use std::mem;
use std::ops::RangeInclusive;
use std::sync::Arc;

use super::{Entry, Queue};
use crate::Ticket;
use crate::queued::{LONGEST_RUN, QueuedSave, Stretch};
use crate::store::ReplicaCommit;

/// How many stored saves may wait to be packed. Packing them rewrites their rows.
const MOST_LOOSE: usize = 128;

#[derive(Debug, Default)]
pub(super) struct Unstored {
    /// The store lacks the saves from this one on.
    first: Ticket,
    /// Packing has not been tried from this one on, where a row starts.
    loose: Ticket,
    /// Where the saves begin that have not been packed as a burst.
    burst: Ticket,
    is_rewritten: bool,
    removed: Vec<Ticket>,
}

impl Unstored {
    pub(super) fn note_rewritten(&mut self) {
        self.is_rewritten = true;
    }

    pub(super) fn note_removed(&mut self, ticket: Ticket) {
        self.removed.push(ticket);
    }
}

impl Queue {
    /// `ended` are among the stretches, and `next` is after them.
    pub(crate) fn from_stored(
        stretches: Vec<Stretch>,
        ended: impl Iterator<Item = RangeInclusive<Ticket>>,
        next: Ticket,
    ) -> Self {
        let mut queue = Self::default();
        stretches.into_iter().for_each(|stretch| queue.push(stretch));
        for tickets in ended {
            while let Some(ticket) =
                queue.first_from(*tickets.start()).filter(|it| tickets.contains(it))
                && queue.get(ticket).is_some()
            {
                queue.remove(ticket);
            }
        }
        Self { unstored: Unstored { first: next, loose: next, ..Unstored::default() }, ..queue }
    }

    /// Adds a save that has just been made. A burst between two commits is packed as it goes, so it takes little memory.
    pub(crate) fn push_new(&mut self, queued: Arc<QueuedSave>) {
        let (first, last) = (self.unstored.first.max(self.unstored.burst), queued.ticket);
        self.push(Stretch::Save(queued));
        if last.next() >= first.plus(LONGEST_RUN as u64) {
            self.pack(first..=last);
            self.unstored.burst = last.next();
        }
    }

    pub(crate) fn has_new_saves(&self) -> bool {
        self.entries.last_key_value().is_some_and(|(ticket, _)| *ticket >= self.unstored.first)
    }

    pub(crate) fn is_rewritten(&self) -> bool {
        self.unstored.is_rewritten
    }

    /// Adds the new saves to a commit.
    pub(crate) fn take_new_saves(&mut self, commit: &mut ReplicaCommit) {
        let first = mem::replace(&mut self.unstored.first, commit.head.next_ticket);
        commit.enqueued =
            self.entries.range(first..).map(|(_, entry)| entry.stretch.clone()).collect();
    }

    /// The same with all else that has changed.
    pub(crate) fn take_writes(&mut self, commit: &mut ReplicaCommit) {
        let Unstored { first, mut loose, .. } = self.unstored;
        if self.window_has_passed(loose) {
            loose = first;
        }
        if self.entries.range(loose..).nth(MOST_LOOSE).is_some() {
            commit.requeued = (self.pack(loose..=Ticket::END) && loose < first).then_some(loose);
            loose = commit.head.next_ticket;
        }
        if mem::take(&mut self.unstored.is_rewritten) {
            (commit.requeued, loose) = (Some(Ticket::default()), commit.head.next_ticket);
        }
        (self.unstored.first, self.unstored.loose) = (commit.requeued.unwrap_or(first), loose);
        self.take_new_saves(commit);
        commit.dequeued = mem::take(&mut self.unstored.removed);
        commit.dequeued.sort_unstable();
        if !commit.dequeued.is_empty() {
            self.ids.forget_before(self.head().unwrap_or(Ticket::END));
            self.dependents =
                self.dependents.split_off(&(self.head().unwrap_or(Ticket::END), Ticket::default()));
        }
    }

    fn window_has_passed(&self, ticket: Ticket) -> bool {
        self.sent_through() >= Some(ticket) || self.head() > Some(ticket)
    }

    /// Packs the runs among the saves that the hub has not been sent. Returns whether there were any.
    pub(crate) fn pack(&mut self, tickets: RangeInclusive<Ticket>) -> bool {
        let is_untouched = |(ticket, entry): &(&Ticket, &Entry)| {
            self.sent_through() < Some(**ticket)
                && entry.ending.is_none()
                && entry.remade.is_none()
                && entry.misfit.is_none()
        };
        let alone = self
            .entries
            .range(tickets)
            .filter(is_untouched)
            .filter_map(|(_, entry)| entry.stretch.alone());
        let mut has_packed = false;
        for run in Stretch::fold(&Vec::from_iter(alone.map(Arc::clone)))
            .into_iter()
            .filter(|it| it.alone().is_none())
        {
            let (first, last) = run.tickets().into_inner();
            // Each of the others builds only on the one before it.
            self.take(first);
            for (_, entry) in self.entries.extract_if(first..=last, |_, _| true) {
                (self.len, self.bytes) = (self.len - 1, self.bytes - entry.stretch.size());
            }
            self.insert(Entry::new(run));
            has_packed = true;
        }
        has_packed
    }
}
