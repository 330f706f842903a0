//! How saves leave the queue: for the confirmed cells, or for the drafts.

use std::sync::Arc;

use syncline_wire::native::{
    Change, Condition, CrdtKind, Json, Mark, Op, Prefixes, Reason, ReasonCode, Save, SaveId,
    Verdict,
};
use syncline_wire::{Epoch, Key};

use super::Content;
use crate::cell::CellMap;
use crate::client::event::{Answer, Outcome};
use crate::client::room::queue::{Ending, Entry};
use crate::queued::Rounds;
use crate::{Draft, Origin, Ticket};

/// The hub's word.
impl Content {
    /// The open save that has this id now.
    pub(crate) fn sent_as(&mut self, id: SaveId) -> Option<Ticket> {
        let ticket = self.queue.ticket_of(id)?;
        self.queue
            .get(ticket)
            .is_some_and(|entry| entry.is_open() && entry.save().id == id)
            .then_some(ticket)
    }

    /// Takes the save at `epoch` of the hub's log. Call [`advance`](Self::advance) after a batch.
    pub(crate) fn confirm(&mut self, save: &Save, epoch: Epoch) {
        let (ticket, held) = (self.queue.ticket_of(save.id), self.scope.extent.held.clone());
        let own = ticket
            .and_then(|ticket| self.queue.get(ticket))
            .filter(|entry| entry.is_open() && is_logged_as(entry, save, &held));
        let changes = save.changes.iter().filter(|change| held.covers(change.key.as_str()));
        let is_as_shown = own.as_ref().map(|entry| {
            entry.save().id == save.id
                && changes.clone().count() == save.changes.len()
                && save.call.is_none()
                && entry.save().changes == save.changes
        });
        let mut predicted = Vec::new();
        if let Some((ticket, is_as_shown)) = ticket.zip(is_as_shown) {
            let result = save.call.as_ref().and_then(|call| call.result.clone());
            predicted = self.accept(
                ticket,
                save.id,
                (epoch, result),
                (!is_as_shown).then(|| changes.clone().cloned().collect()),
            );
        }
        for change in changes {
            if is_as_shown.is_none() {
                self.touch(&change.key);
            }
            if is_as_shown != Some(true) && !predicted.contains(&change.key) {
                self.view.merge(change);
            }
            self.view.feed.note(&change.key, |_| {});
            self.confirmed.apply(change, epoch);
        }
    }

    /// Replaces the confirmed cells, and ends the queued saves that the new ones contain.
    pub(crate) fn install(&mut self, cells: CellMap, marks: &[Mark], epoch: Epoch) {
        let is_ended = |key: &&Key| {
            let before = self.confirmed.get(key.as_str()).map(|cell| cell.generation);
            before.is_some() && before != cells.get(key.as_str()).map(|cell| cell.generation)
        };
        let ended = Vec::from_iter(self.view.pending_keys().filter(is_ended).cloned());
        ended.iter().for_each(|key| self.view.note_ended(key));
        let changed = self.confirmed.install(cells);
        changed.iter().for_each(|key| self.touch(key));
        self.view.install(changed, &self.confirmed);
        for first in self.queue.firsts() {
            let Some(mark) = marks.iter().find(|mark| mark.writer == first.writer) else {
                continue;
            };
            for (start, last) in accepted_spans(mark, first.sequence) {
                let start = SaveId { sequence: start, ..first };
                for tickets in self.queue.tickets_of(start, last) {
                    for ticket in (tickets.start().get()..=tickets.end().get()).map(Ticket::new) {
                        let Some(entry) = self.queue.get(ticket).filter(|entry| entry.is_open())
                        else {
                            continue;
                        };
                        let id = entry.save().id.original().later_by(start.round());
                        self.accept(
                            ticket,
                            id,
                            (epoch, mark.result(id.sequence).cloned()),
                            Some(Vec::new()),
                        );
                    }
                }
            }
        }
    }

    /// Returns the cells that go on showing its prediction, for the sake of the saves that build on that.
    fn accept(
        &mut self,
        ticket: Ticket,
        id: SaveId,
        (epoch, result): (Epoch, Option<Json>),
        logged: Option<Vec<Change>>,
    ) -> Vec<Key> {
        let mut predicted = Vec::new();
        if let Some(entry) = self.queue.alone(ticket).filter(|_| logged.is_some()) {
            for Change { key, op, .. } in &entry.queued().save.changes {
                let is_built_on =
                    matches!(op, Op::Edit { .. }) && self.view.last_pending(key) > Some(ticket);
                match is_built_on
                    && entry.save().call.is_some()
                    && self.queue.has_dependents(ticket)
                {
                    true => predicted.push(key.clone()),
                    false => self.view.withdraw(key, ticket, Origin::Remote),
                }
            }
        }
        if let Some((logged, entry)) = logged.as_ref().zip(self.queue.alone(ticket)) {
            self.touch_difference(&Arc::clone(entry.queued()).save.changes, logged);
        }
        self.end(ticket, Ending::Accepted { id, epoch, result, logged });
        predicted
    }

    /// `reach` is the epoch up to which an accepted save has nothing more to wait for.
    pub(crate) fn take_verdict(&mut self, id: SaveId, verdict: Verdict, reach: Epoch) {
        match verdict {
            // It leaves the queue only as the cursor moves over it, so it is never missing from view.
            Verdict::Accepted { epoch, .. } if epoch > reach => {}
            Verdict::Accepted { epoch, result } => {
                self.sent_as(id).into_iter().for_each(|ticket| {
                    _ = self.accept(ticket, id, (epoch, result.clone()), Some(Vec::new()))
                })
            }
            Verdict::Satisfied { epoch, result } => {
                if self.sent_as(id).is_some() {
                    self.satisfied.insert(id, (epoch, result));
                }
            }
            Verdict::Returned(reason) => self
                .sent_as(id)
                .into_iter()
                .for_each(|ticket| self.refuse(ticket, id, reason.clone())),
        }
    }

    fn refuse(&mut self, ticket: Ticket, id: SaveId, reason: Reason) {
        let has_lost = !self.rebasing.lost.is_empty();
        let ending = match reason.code {
            ReasonCode::Dependency | ReasonCode::Skipped | ReasonCode::Rebased => {
                Ending::Unapplied(reason)
            }
            ReasonCode::MissingBase if has_lost => Ending::Unapplied(reason),
            // A copy of the replica may have rebased the addition before it otherwise.
            ReasonCode::MissingBase | ReasonCode::Invalid
                if (has_lost || id.round() > 0)
                    && self.queue.alone(ticket).is_some_and(adds_to_a_counter) =>
            {
                Ending::Unapplied(reason)
            }
            ReasonCode::ReusedId if id.round() > 0 => return self.queue.ask_again(ticket),
            ReasonCode::Forbidden => {
                Ending::Returned(self.queue.hindrance(ticket).unwrap_or(reason), None)
            }
            // The hub records no such verdict, and so drops the frames that follow this save.
            ReasonCode::WrongWriter => {
                self.queue.rewind();
                Ending::Returned(reason, None)
            }
            _ => Ending::Returned(reason, None),
        };
        // A late answer from the round before says nothing of what the save is about to be remade as.
        if !(matches!(ending, Ending::Unapplied(_)) && ticket >= self.sendable().1) {
            self.end(ticket, ending);
        }
    }

    /// Ends the satisfied saves that wait for no later epoch than this.
    pub(crate) fn end_satisfied(&mut self, reached: Epoch) {
        for (id, (epoch, result)) in
            Vec::from_iter(self.satisfied.extract_if(.., |_, (epoch, _)| *epoch <= reached))
        {
            if let Some(ticket) = self.sent_as(id) {
                self.end(ticket, Ending::Satisfied { epoch, result });
            }
        }
    }
}

/// Leaving the queue.
impl Content {
    pub(super) fn end(&mut self, ticket: Ticket, ending: Ending) {
        self.queue.end(ticket, ending);
        if self.rebasing.under_way.is_none() {
            self.release(ticket);
        }
    }

    /// Lets an ended save go unless a rebase may need it, and likewise those that it has kept in the queue.
    pub(super) fn release(&mut self, ticket: Ticket) {
        let (mut next, mut bases, told) = (Some(ticket), Vec::new(), self.answers.len());
        while let Some(ticket) = next.take().or_else(|| bases.pop()) {
            let Some(entry) = self
                .queue
                .alone(ticket)
                .filter(|entry| !entry.is_open() && rounds_ahead(entry) == 0)
            else {
                continue;
            };
            if !(is_withdrawn(entry) && self.queue.has_dependents(ticket)) {
                bases.extend(self.queue.bases(entry.save().builds_on.iter().copied()));
                self.leave(ticket);
            }
        }
        self.answers[told..].sort_by_key(|answer| answer.ticket);
    }

    pub(super) fn leave(&mut self, ticket: Ticket) {
        let Some((mut queued, Some(ending))) = self.queue.remove(ticket) else { return };
        let keys = queued.save.changes.iter().map(|change| &change.key);
        if !matches!(ending, Ending::Accepted { .. }) {
            keys.clone().for_each(|key| self.touch(key));
        }
        if !matches!(ending, Ending::Accepted { logged: None, .. })
            && queued.save.changes.iter().any(|change| matches!(change.op, Op::Edit { .. }))
        {
            self.view.feed.retire_writers();
        }
        match &ending {
            Ending::Accepted { logged: None, .. } => {
                keys.for_each(|key| self.view.confirm(key, ticket))
            }
            Ending::Accepted { .. } => {
                keys.for_each(|key| self.view.withdraw(key, ticket, Origin::Remote))
            }
            _ => keys.for_each(|key| self.view.withdraw(key, ticket, Origin::Rollback)),
        }
        let (epoch, result) = match ending {
            Ending::Accepted { id, epoch, result, .. } => {
                if queued.save.id != id {
                    Arc::make_mut(&mut queued).save.id = id;
                }
                self.accepted.push(queued);
                self.undo.confirm(ticket, epoch, |key| self.view.generation(key, &self.confirmed));
                (epoch, result)
            }
            Ending::Satisfied { epoch, result } => {
                self.undo.withdraw(ticket, false);
                (epoch, result)
            }
            Ending::Returned(reason, base) => {
                return self.add_returned(Draft::returned(&queued, reason, base));
            }
            Ending::Unapplied(reason) => {
                return self.add_returned(Draft::returned(&queued, reason, None));
            }
        };
        self.answers.push(Answer { ticket, outcome: Outcome::Accepted { epoch }, result });
    }

    /// Lets the accepted saves go, and forgets every other answer, since the queue is about to meet another history.
    pub(super) fn release_accepted(&mut self) {
        self.apply_rebase();
        let accepted =
            self.queue.between(Ticket::default(), Ticket::END).filter(|entry| entry.is_accepted());
        for queued in Vec::from_iter(accepted.map(|entry| Arc::clone(entry.queued()))) {
            self.leave(queued.ticket);
        }
        self.queue.forget_answers();
        (self.satisfied, self.rebasing.frontier) = Default::default();
    }
}

/// Whether an ended save has shown something that the log does not have.
pub(super) fn is_withdrawn(entry: &Entry) -> bool {
    !entry.is_accepted() || entry.queued().predicts_edits()
}

pub(super) fn adds_to_a_counter(entry: &Entry) -> bool {
    entry.save().changes.iter().any(|it| matches!(it.op, Op::Edit { kind: CrdtKind::Counter, .. }))
}

/// By how many rounds a copy of the replica was ahead when it had a save accepted.
pub(super) fn rounds_ahead(entry: &Entry) -> u64 {
    let Some(Ending::Accepted { id, .. }) = entry.ending() else { return 0 };
    id.round().saturating_sub(entry.save().id.round())
}

/// Whether a logged save with an entry's id is its work. The hub may have followed a cell that has moved,
/// and has left out the changes that are not for this part of the room.
fn is_logged_as(entry: &Entry, logged: &Save, held: &Prefixes) -> bool {
    let own = entry.save();
    let ops = |save: &'_ Save| Vec::from_iter(save.changes.iter().map(|change| change.op.clone()));
    own.changes == logged.changes
        || own.id.round() + logged.id.round() > 0
        || own.call.is_some() && logged.call.is_some()
        || own.conditions.iter().any(|condition| matches!(condition, Condition::Move { .. }))
        || ops(own) == ops(logged)
        || *held != Prefixes::ALL
            && logged.changes.iter().all(|change| own.changes.iter().any(|it| it.op == change.op))
}

/// The first and last sequence numbers of each stretch that a mark accepts, from `first` on.
fn accepted_spans(mark: &Mark, first: u64) -> impl Iterator<Item = (u64, u64)> {
    let starts = std::iter::once(first)
        .chain(mark.unaccepted.iter().map(move |span| span.last.saturating_add(1).max(first)));
    let lasts = mark.unaccepted.iter().map(|span| span.first.saturating_sub(1)).chain([u64::MAX]);
    starts.zip(lasts.map(|last| last.min(mark.through))).filter(|(start, last)| start <= last)
}
