//! What a room remembers of each writer, for good: enough to answer any resent save.

use std::collections::{BTreeMap, BTreeSet};
use std::mem;

use syncline_wire::native::{Digest, Mark, Reason, ReasonCode, SaveId, Span, WriterId};

use super::Principal;
use crate::store::{Unaccepted, WriterMark};

#[derive(Debug, Default)]
pub(super) struct Marks {
    writers: BTreeMap<WriterId, WriterMark>,
    /// By the last save of each span.
    unaccepted: BTreeMap<SaveId, Unaccepted>,
    unstored_writers: BTreeSet<WriterId>,
    unstored_unaccepted: Vec<Unaccepted>,
}

/// What became of a save.
pub(super) enum Fate<'a> {
    Undecided,
    Accepted,
    Unaccepted(&'a Unaccepted),
}

impl Marks {
    pub(super) fn from_stored(marks: Vec<WriterMark>, unaccepted: Vec<Unaccepted>) -> Self {
        Self {
            writers: marks.into_iter().map(|mark| (mark.writer, mark)).collect(),
            unaccepted: unaccepted.into_iter().map(|record| (last_of(&record), record)).collect(),
            ..Self::default()
        }
    }

    pub(super) fn may_write(&self, principal: &Principal, writer: WriterId) -> bool {
        self.writers.get(&writer).is_none_or(|mark| mark.principal == *principal)
    }

    fn through(&self, writer: WriterId) -> u64 {
        self.writers.get(&writer).map_or(0, |mark| mark.through)
    }

    fn unaccepted_from(&self, id: SaveId) -> impl Iterator<Item = &Unaccepted> {
        self.unaccepted.range(id..=SaveId { sequence: u64::MAX, ..id }).map(|(_, record)| record)
    }

    pub(super) fn fate(&self, id: SaveId) -> Fate<'_> {
        if !(1..=self.through(id.writer)).contains(&id.sequence) {
            return Fate::Undecided;
        }
        match self.unaccepted_from(id).next() {
            Some(record) if record.span.first <= id.sequence => Fate::Unaccepted(record),
            _ => Fate::Accepted,
        }
    }

    /// Records the decision on a save above its writer's mark: accepted, unless `returned` says why not.
    pub(super) fn record(
        &mut self,
        id: SaveId,
        principal: &Principal,
        returned: Option<(Reason, Digest)>,
    ) {
        let SaveId { writer, sequence } = id;
        let fresh = || WriterMark { writer, principal: principal.clone(), through: 0 };
        let expected =
            mem::replace(&mut self.writers.entry(writer).or_insert_with(fresh).through, sequence)
                + 1;
        self.unstored_writers.insert(writer);
        // Without a record, the numbers jumped over would read as accepted.
        if expected < sequence {
            let reason = Reason::new(
                ReasonCode::Skipped,
                "the hub has decided later saves of its writer without it",
            );
            let span = Span { first: expected, last: sequence - 1 };
            self.add(Unaccepted { writer, span, reason, digest: None });
        }
        if let Some((reason, digest)) = returned {
            let span = Span { first: sequence, last: sequence };
            self.add(Unaccepted { writer, span, reason, digest: Some(digest) });
        }
    }

    fn add(&mut self, record: Unaccepted) {
        self.unstored_unaccepted.push(record.clone());
        self.unaccepted.insert(last_of(&record), record);
    }

    /// What has been decided of one writer's saves, from `first` on.
    pub(super) fn mark_from(&self, first: SaveId) -> Mark {
        let mut unaccepted: Vec<Span> = Vec::new();
        for Unaccepted { span, .. } in self.unaccepted_from(first) {
            match unaccepted.last_mut() {
                Some(run) if run.last.checked_add(1) == Some(span.first) => run.last = span.last,
                _ => unaccepted.push(*span),
            }
        }
        Mark { writer: first.writer, through: self.through(first.writer), unaccepted }
    }

    pub(super) fn has_unstored(&self) -> bool {
        !self.unstored_writers.is_empty()
    }

    pub(super) fn take_unstored(&mut self) -> (Vec<WriterMark>, Vec<Unaccepted>) {
        let writers = mem::take(&mut self.unstored_writers);
        let marks = writers.iter().filter_map(|writer| self.writers.get(writer)).cloned().collect();
        (marks, mem::take(&mut self.unstored_unaccepted))
    }
}

fn last_of(record: &Unaccepted) -> SaveId {
    SaveId { writer: record.writer, sequence: record.span.last }
}
