//! What a room remembers of each writer, for good: enough to answer any resent save.

use std::collections::{BTreeMap, BTreeSet};
use std::mem;

use syncline_wire::native::{Digest, Mark, Reason, ReasonCode, SaveId, Span, Verdict, WriterId};

use crate::Principal;
use crate::limits::{OVERHEAD_BYTES, verdict_size};
use crate::link::writer_of;
use crate::queued::Rounds;
use crate::store::{Decision, HubCommit, WriterMark};

/// Whose each writer id is. Cloning is free.
pub(crate) type Authors = imbl::OrdMap<WriterId, Principal>;

#[derive(Debug, Default)]
pub(crate) struct Marks {
    writers: BTreeMap<WriterId, WriterMark>,
    authors: Authors,
    /// By the last save of each span.
    decisions: BTreeMap<SaveId, Decision>,
    /// The decisions that still have their details, oldest first, and the size of those.
    detailed: BTreeMap<u64, SaveId>,
    detail_bytes: usize,
    /// The writers all of whose saves were forbidden. Each has a mark and one decision.
    strangers: BTreeSet<WriterId>,
    unstored_writers: BTreeSet<WriterId>,
    unstored_decisions: BTreeSet<SaveId>,
}

/// What became of a save.
pub(crate) enum Fate<'a> {
    Undecided,
    /// It was accepted, and there is no more to say.
    Accepted,
    Recorded(&'a Decision),
}

/// What a decision means for one of its saves. A save is skipped for good only if a later one has passed it. If an
/// earlier one has, by taking an id in a later round, this one may do so too.
pub(crate) fn verdict_for(id: SaveId, Decision { span, verdict, .. }: &Decision) -> Verdict {
    let passer = SaveId { sequence: span.last.saturating_add(1), ..id };
    match verdict {
        Verdict::Returned(Reason { code: ReasonCode::Skipped, detail, .. })
            if passer.original() <= id.original() =>
        {
            Verdict::Returned(Reason::new(ReasonCode::Rebased, detail))
        }
        other => other.clone(),
    }
}

impl Marks {
    pub(crate) fn from_stored(writers: Vec<WriterMark>, decisions: Vec<Decision>) -> Self {
        let mut marks = Self::default();
        marks.follow(writers, decisions, Vec::new());
        marks
    }

    /// Takes on what has been stored.
    pub(crate) fn follow(
        &mut self,
        writers: Vec<WriterMark>,
        decisions: Vec<Decision>,
        forgotten: Vec<SaveId>,
    ) {
        forgotten.into_iter().for_each(|last| self.unindex(last));
        // All go before any comes, since a serial that was pruned may have been used again.
        decisions.iter().for_each(|decision| self.unindex(decision.last()));
        decisions.into_iter().for_each(|decision| self.index(decision));
        for mark @ WriterMark { writer, through, .. } in writers {
            let is_strangers = |Decision { span, verdict, .. }: &Decision| {
                span.first == 1
                    && matches!(verdict, Verdict::Returned(reason) if reason.code == ReasonCode::Forbidden)
            };
            match self
                .decisions
                .get(&SaveId { writer, sequence: through })
                .is_some_and(is_strangers)
            {
                true => self.strangers.insert(writer),
                false => self.strangers.remove(&writer),
            };
            let principal = mark.principal.clone();
            if self.writers.insert(writer, mark).is_none() {
                self.authors.insert(writer, principal);
            }
        }
    }

    /// What they count for against the room's quota. Details have a limit of their own, and those who
    /// may not write must not be able to fill it.
    pub(crate) fn bytes(&self) -> usize {
        let records = self.writers.len() + self.decisions.len() - self.detailed.len();
        records.saturating_sub(2 * self.strangers.len()) * OVERHEAD_BYTES
    }

    pub(crate) fn principal(&self, writer: WriterId) -> Option<&Principal> {
        self.writers.get(&writer).map(|mark| &mark.principal)
    }

    /// Whether the room has been deleted since it first heard of a writer.
    pub(crate) fn is_ended(&self, writer: WriterId) -> bool {
        self.writers.get(&writer).is_some_and(|mark| mark.is_ended)
    }

    pub(crate) fn end_all(&mut self) {
        for (writer, mark) in self.writers.iter_mut().filter(|(_, mark)| !mark.is_ended) {
            mark.is_ended = true;
            self.unstored_writers.insert(*writer);
        }
    }

    pub(crate) fn authors(&self) -> &Authors {
        &self.authors
    }

    fn through(&self, writer: WriterId) -> u64 {
        self.writers.get(&writer).map_or(0, |mark| mark.through)
    }

    /// The id of a writer's next save.
    fn next(&self, writer: WriterId) -> SaveId {
        SaveId { writer, sequence: self.through(writer).saturating_add(1) }
    }

    /// That of the next save that the hub makes for a principal. Anyone can work its writer id out and take it
    /// first, so there is always another.
    pub(crate) fn next_for(&self, principal: &Principal) -> SaveId {
        let first = writer_of(blake3::hash(principal.as_str().as_bytes()));
        let after = |writer: &WriterId| Some(writer_of(blake3::hash(&writer.get().to_le_bytes())));
        let is_usable = |writer: &WriterId| {
            self.writers.get(writer).is_none_or(|mark| {
                mark.principal == *principal && !mark.is_ended && mark.through < u64::from(u32::MAX)
            })
        };
        self.next(std::iter::successors(Some(first), after).find(is_usable).unwrap_or(first))
    }

    fn decisions_from(&self, id: SaveId) -> impl Iterator<Item = &Decision> {
        self.decisions.range(id..=SaveId { sequence: u64::MAX, ..id }).map(|(_, record)| record)
    }

    pub(crate) fn fate(&self, id: SaveId) -> Fate<'_> {
        if !(1..=self.through(id.writer)).contains(&id.sequence) {
            return Fate::Undecided;
        }
        match self.decisions_from(id).next() {
            Some(decision) if decision.span.first <= id.sequence => Fate::Recorded(decision),
            _ => Fate::Accepted,
        }
    }

    pub(crate) fn is_in_log(&self, id: SaveId) -> bool {
        matches!(
            self.fate(id),
            Fate::Accepted | Fate::Recorded(Decision { verdict: Verdict::Accepted { .. }, .. })
        )
    }

    /// Moves a writer's mark up to a save that has just been decided. Unless it is then
    /// [recorded](Self::record), it reads as accepted.
    pub(crate) fn advance(
        &mut self,
        id @ SaveId { writer, sequence }: SaveId,
        principal: &Principal,
    ) {
        self.strangers.remove(&writer);
        let expected = self.set_mark(id, principal) + 1;
        if expected < sequence {
            let detail = "the hub has decided later saves of its writer without it";
            let verdict = Verdict::Returned(Reason::new(ReasonCode::Skipped, detail));
            self.add(writer, Span { first: expected, last: sequence - 1 }, verdict, None);
        }
    }

    /// Returns where it stood.
    fn set_mark(&mut self, SaveId { writer, sequence }: SaveId, principal: &Principal) -> u64 {
        let fresh = || {
            self.authors.insert(writer, principal.clone());
            WriterMark { writer, principal: principal.clone(), through: 0, is_ended: false }
        };
        self.unstored_writers.insert(writer);
        mem::replace(&mut self.writers.entry(writer).or_insert_with(fresh).through, sequence)
    }

    pub(crate) fn record(&mut self, id: SaveId, verdict: Verdict, digest: Digest) {
        self.add(id.writer, Span { first: id.sequence, last: id.sequence }, verdict, Some(digest));
    }

    /// Records that a save is forbidden, with any of its writer's before it that are undecided. A whole
    /// run of them costs as much as one.
    pub(crate) fn forbid(&mut self, id: SaveId, principal: &Principal, verdict: Verdict) {
        let span = Span { first: self.next(id.writer).sequence, last: id.sequence };
        if span.first == 1 {
            self.strangers.insert(id.writer);
        }
        self.set_mark(id, principal);
        self.unstored_decisions.insert(id);
        self.index(Decision { writer: id.writer, span, verdict, digest: None, serial: None });
        self.join_to_previous(id);
    }

    fn add(&mut self, writer: WriterId, span: Span, verdict: Verdict, digest: Option<Digest>) {
        let serial = self.detailed.last_key_value().map_or(0, |(last, _)| last.saturating_add(1));
        let decision = Decision { writer, span, verdict, digest, serial: Some(serial) };
        self.unstored_decisions.insert(decision.last());
        self.index(decision);
    }

    fn index(&mut self, decision: Decision) {
        // Only a store that has lost its marks can lead to a second decision.
        self.unindex(decision.last());
        if let Some(serial) = decision.serial {
            self.detailed.insert(serial, decision.last());
            self.detail_bytes += verdict_size(&decision.verdict);
        }
        self.decisions.insert(decision.last(), decision);
    }

    fn unindex(&mut self, last: SaveId) {
        if let Some(old) = self.decisions.remove(&last)
            && old.serial.and_then(|serial| self.detailed.remove(&serial)).is_some()
        {
            self.detail_bytes -= verdict_size(&old.verdict);
        }
    }

    /// Drops the oldest reasons and results. Which saves are in the log is never forgotten.
    pub(crate) fn prune(&mut self, detail_bytes: usize) {
        while self.detail_bytes > detail_bytes
            && let Some((_, last)) = self.detailed.pop_first()
            && let Some(decision) = self.decisions.get_mut(&last)
        {
            self.detail_bytes -= verdict_size(&decision.verdict);
            self.unstored_decisions.insert(last);
            decision.serial = None;
            match &mut decision.verdict {
                Verdict::Accepted { .. } => _ = self.decisions.remove(&last),
                Verdict::Satisfied { result, .. } => *result = None,
                Verdict::Returned(reason) => reason.detail = String::new(),
            }
            self.join_to_previous(last);
        }
    }

    /// Makes one span of a pruned decision and the one just before it, if they say the same.
    fn join_to_previous(&mut self, last: SaveId) -> Option<()> {
        let later = self.decisions.get(&last)?;
        let before = SaveId { sequence: later.span.first.checked_sub(1)?, ..last };
        let earlier = self.decisions.get(&before).filter(|earlier| earlier.serial.is_none())?;
        let is_alike = match (&earlier.verdict, &later.verdict) {
            // The later epoch includes the earlier.
            (Verdict::Satisfied { epoch: one, .. }, Verdict::Satisfied { epoch: other, .. }) => {
                one <= other
            }
            (one, other) => one == other,
        };
        let first = is_alike.then_some(earlier.span.first)?;
        self.decisions.remove(&before);
        self.unstored_decisions.insert(before);
        let joined = self.decisions.get_mut(&last)?;
        (joined.span.first, joined.digest) = (first, None);
        Some(())
    }

    /// What has been decided of one writer's saves, from `first` on.
    pub(crate) fn mark_from(&self, first: SaveId) -> Mark {
        let (mut unaccepted, mut results) = (Vec::<Span>::new(), Vec::new());
        for Decision { span, verdict, .. } in self.decisions_from(first) {
            match (verdict, unaccepted.last_mut()) {
                (Verdict::Accepted { result, .. }, _) => {
                    results.extend(result.clone().map(|result| (span.last, result)))
                }
                (_, Some(run)) if run.last.checked_add(1) == Some(span.first) => {
                    run.last = span.last
                }
                _ => unaccepted.push(*span),
            }
        }
        Mark { writer: first.writer, through: self.through(first.writer), unaccepted, results }
    }

    pub(crate) fn has_unstored(&self) -> bool {
        !self.unstored_writers.is_empty()
    }

    pub(crate) fn take_unstored(&mut self, commit: &mut HubCommit) {
        let writers = mem::take(&mut self.unstored_writers);
        commit.marks.extend(writers.iter().filter_map(|writer| self.writers.get(writer)).cloned());
        for last in mem::take(&mut self.unstored_decisions) {
            match self.decisions.get(&last) {
                Some(decision) => commit.decisions.push(decision.clone()),
                None => commit.forgotten.push(last),
            }
        }
    }
}
