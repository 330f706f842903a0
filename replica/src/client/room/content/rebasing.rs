//! When a round of a rebase begins, and when the queue is remade for good.

use std::mem;
use std::sync::Arc;

use syncline_wire::native::{Reason, ReasonCode, Save};

use super::Content;
use super::outcomes::{adds_to_a_counter, is_withdrawn, rounds_ahead};
use crate::Ticket;
use crate::client::room::queue::Ending;
use crate::client::room::rebase::{Rebase, Surroundings, dependency, misses_a_counter};
use crate::draft::MadeDelta;
use crate::queued::{QueuedSave, Rounds};

/// Applying a rebase costs as much as the queue. So it waits until the hub has answered this share of the queue since the last
/// time, unless the queue is short.
const SHARE_ANSWERED: usize = 4;
const SHORT_QUEUE: usize = 32;

/// How many saves are unpacked at once, while a rebase is applied.
const UNPACKED: u64 = 4096;

#[derive(Debug, Default)]
pub(super) struct Rebasing {
    pub(super) under_way: Option<Rebase>,
    /// No save before this one is open.
    pub(super) frontier: Ticket,
    /// The queue's count of answers at which a rebase may next be applied.
    due_at: u64,
    /// The last addition to a counter that has been refused for no cause that is known here.
    doubted: Option<Ticket>,
    /// The saves that a restored hub has lost, until a rebase has taken them out of the queue's history.
    pub(super) lost: Vec<Arc<QueuedSave>>,
}

impl Content {
    /// The saves that are ready to be sent: from the first on, and before the second.
    pub(crate) fn sendable(&self) -> (Ticket, Ticket) {
        (self.rebasing.frontier, self.rebasing.under_way.as_ref().map_or(Ticket::END, Rebase::next))
    }

    pub(crate) fn is_rebasing(&self) -> bool {
        self.rebasing.under_way.is_some()
    }

    /// Draws the conclusions from a batch of answers. `is_level` says that the hub has told of all that it has accepted.
    pub(crate) fn advance(&mut self, is_level: bool) {
        while self.pass_ended(is_level) {}
        let is_done = self.queue.first_from(self.rebasing.frontier).is_none();
        if is_done
            || self.queue.len() <= SHORT_QUEUE
            || self.queue.answers() >= self.rebasing.due_at
        {
            self.apply_rebase();
        }
        if is_done {
            self.rebasing.lost = Vec::new();
        }
    }

    /// Moves the frontier over one save, or begins a round there. Returns whether there may be more to do.
    fn pass_ended(&mut self, is_level: bool) -> bool {
        let Self { queue, confirmed, drafts, rebasing, .. } = self;
        let Some(ticket) = queue.first_from(rebasing.frontier) else { return false };
        rebasing.frontier = ticket;
        if let Some(rebase) = &mut rebasing.under_way {
            rebase.fill_window(ticket, queue, &Surroundings { confirmed, drafts });
        }
        let Some(entry) = queue.alone(ticket).filter(|entry| entry.ending().is_some()) else {
            return false;
        };
        let start = rebasing.under_way.as_ref().map_or(Ticket::default(), Rebase::start);
        let rounds = match entry.ending() {
            Some(Ending::Unapplied(_)) if queue.has_in_flight() => return false,
            // Nothing has held back the saves behind one whose base a restore has lost.
            Some(Ending::Unapplied(_)) if !is_level && !rebasing.lost.is_empty() => return false,
            Some(Ending::Unapplied(reason)) => {
                let links = || entry.save().builds_on.iter().copied();
                let has_cause = match reason.code {
                    ReasonCode::Rebased => true,
                    ReasonCode::Dependency | ReasonCode::Skipped
                        if entry.is_decided_for_a_copy() =>
                    {
                        true
                    }
                    // A copy may have got what it builds on into the log in an earlier round. As the first of a round, it builds on nothing.
                    ReasonCode::Dependency
                        if entry.save().id.round() > 0
                            && entry.queued().ties().is_empty()
                            && links().next().is_some()
                            && links().all(|link| drafts.of_save(link).is_none()) =>
                    {
                        true
                    }
                    // The answer may be ahead of the delta that explains it, which one more round lets come.
                    ReasonCode::MissingBase | ReasonCode::Invalid
                        if misses_a_counter(entry.save(), confirmed)
                            || adds_to_a_counter(entry)
                                && rebasing.doubted.replace(ticket) != Some(ticket) =>
                    {
                        true
                    }
                    ReasonCode::Invalid => false,
                    _ => {
                        !rebasing.lost.is_empty() || queue.between(start, ticket).any(is_withdrawn)
                    }
                };
                // A later save is in the log only after a restore, or if the first release has sent it. This one must not overwrite that.
                if !has_cause || self.accepted.last() > Some(ticket) {
                    let base = queue
                        .bases(links())
                        .next()
                        .or_else(|| links().find_map(|link| drafts.of_save(link)));
                    let ending = match (reason.code, base) {
                        (ReasonCode::Dependency, Some(base)) => dependency(base),
                        (ReasonCode::Rebased, _) => {
                            Ending::Returned(Reason::new(ReasonCode::Skipped, &reason.detail), None)
                        }
                        _ => Ending::Returned(reason.clone(), None),
                    };
                    self.end(ticket, ending);
                    return true;
                }
                1
            }
            _ => rounds_ahead(entry),
        };
        if rounds == 0 {
            rebasing.frontier = ticket.next();
            return true;
        }
        let rebase = rebasing.under_way.get_or_insert_default();
        rebase.add_lost(mem::take(&mut rebasing.lost));
        rebase.begin_round(ticket, rounds, queue, &Surroundings { confirmed, drafts });
        true
    }

    /// Remakes the whole queue for good, and lets go of the saves that have ended.
    pub(crate) fn apply_rebase(&mut self) {
        let Some(mut rebase) = self.rebasing.under_way.take() else { return };
        let (mut ended, mut next, mut unpacked) = (Vec::new(), Ticket::default(), rebase.next());
        while let Some(ticket) = self.queue.first_from(next) {
            let Self { queue, confirmed, view, drafts, .. } = self;
            let was_remade = ticket < rebase.next();
            if !was_remade
                && rebase.remake_next(queue, &Surroundings { confirmed, drafts }).is_none()
            {
                break;
            }
            let Some(entry) = queue.get(ticket) else { break };
            let (queued, remade) = (Arc::clone(entry.queued()), entry.remade.take());
            if !entry.is_open() {
                // No later save builds on one that an earlier round, or this rebase, has withdrawn.
                ended.push((
                    ticket,
                    ticket < rebase.start() || remade.is_none() && !entry.is_accepted(),
                ));
            }
            for change in &queued.save.changes {
                view.mark_stale(&change.key);
            }
            remade.into_iter().for_each(|save| queue.replace(with_save(&queued, *save)));
            next = ticket.next();
            if next >= unpacked.plus(UNPACKED) {
                queue.pack(mem::replace(&mut unpacked, next)..=ticket);
            }
        }
        self.next_save = rebase.renamed(self.next_save, Ticket::END);
        self.view.feed.retire_writers();
        for &(ticket, is_free) in &ended {
            if is_free { self.leave(ticket) } else { self.release(ticket) }
        }
        // What kept one of them may have left since.
        ended.into_iter().for_each(|(ticket, _)| self.release(ticket));
        self.rebasing.due_at = self.queue.answers() + (self.queue.len() / SHARE_ANSWERED) as u64;
    }
}

fn with_save(queued: &QueuedSave, save: Save) -> QueuedSave {
    let mut notes = queued.notes.clone();
    for (old, new) in
        queued.save.changes.iter().zip(&save.changes).filter(|(old, new)| old.op != new.op)
    {
        if let Some(first) = MadeDelta::of(old) {
            let made = &mut notes.get_or_insert_default().first_made;
            made.extend(made.iter().all(|earlier| earlier.key != new.key).then_some(first));
        }
    }
    QueuedSave { ticket: queued.ticket, save, edits: queued.edits.clone(), notes }
}
