//! Remaking queued saves without the ones that have come back.
//!
//! A save keeps its ticket, its terms and the ids of its operations, but for additions to a counter. It gets an id in a later [round](Rounds),
//! builds on other saves, and its deltas no longer name withdrawn operations. All that follows from the stored
//! saves and the hub's recorded answers, so a copy of the replica, or this one after a crash, comes to the same.

mod cells;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ops::Range;
use std::sync::Arc;

use syncline_wire::Key;
use syncline_wire::native::{Condition, Reason, ReasonCode, Save, SaveId, Target};

use self::cells::Cells;
pub(crate) use self::cells::misses_a_counter;
use super::drafts::Drafts;
use super::queue::{Base, Ending, Queue, guard_after, links};
use crate::Ticket;
use crate::cell::Confirmed;
use crate::queued::{QueuedSave, Rounds};

/// A rebase that has not been [applied](super::content::Content::apply_rebase) to the queue. Until then, it remakes only the saves
/// that are about to be sent, so that another refusal wastes little.
#[derive(Debug, Default)]
pub(crate) struct Rebase {
    /// The first save of each round, and how many rounds its id is past the stored one.
    rounds: Vec<(Ticket, u64)>,
    cells: Cells,
    returned: BTreeSet<Ticket>,
    lost: BTreeMap<Ticket, Arc<QueuedSave>>,
    round: Round,
}

/// How far the latest round has got.
#[derive(Debug, Default)]
struct Round {
    next: Ticket,
    last_in: HashMap<Key, Base>,
    guard: Option<SaveId>,
    /// How many saves it has remade, and the queue's count of answers when it began.
    remade: usize,
    answers: u64,
}

/// The rest of a room.
pub(crate) struct Surroundings<'a> {
    pub(crate) confirmed: &'a Confirmed,
    pub(crate) drafts: &'a Drafts,
}

pub(crate) fn dependency(base: Ticket) -> Ending {
    let detail = format!("it builds on save {base}, which did not reach the room's log");
    Ending::Returned(Reason::new(ReasonCode::Dependency, detail), Some(base))
}

impl Rebase {
    /// The first save of the latest round. None before it is open.
    pub(crate) fn start(&self) -> Ticket {
        self.rounds.last().map_or(Ticket::default(), |(first, _)| *first)
    }

    /// The first save that has yet to be remade.
    pub(crate) fn next(&self) -> Ticket {
        self.round.next
    }

    /// The id that a stored one now stands for.
    pub(crate) fn renamed(&self, id: SaveId, ticket: Ticket) -> SaveId {
        let begun = &self.rounds[..self.rounds.partition_point(|(first, _)| *first <= ticket)];
        id.later_by(begun.last().map_or(0, |(_, rounds)| *rounds))
    }

    /// Begins again from `first`, some rounds later. Every save before it has ended.
    pub(crate) fn begin_round(
        &mut self,
        first: Ticket,
        rounds: u64,
        queue: &mut Queue,
        room: &Surroundings<'_>,
    ) {
        let mut ticket = self.start();
        while let Some(ended) = queue.first_from(ticket).filter(|ended| *ended < first) {
            self.withdraw_lost(ticket..ended, room);
            self.withdraw_if_ended(ended, queue, room);
            ticket = ended.next();
        }
        self.withdraw_lost(ticket..first, room);
        queue.reopen(first, self.round.next);
        queue.slow_down();
        self.cells.begin_round();
        self.rounds.push((first, self.rounds.last().map_or(0, |(_, before)| *before) + rounds));
        self.round = Round { next: first, answers: queue.answers(), ..Round::default() };
    }

    /// Notes saves that a restored hub has taken out of the queue's history.
    pub(crate) fn add_lost(&mut self, lost: Vec<Arc<QueuedSave>>) {
        self.lost.extend(lost.into_iter().map(|queued| (queued.ticket, queued)));
    }

    /// Those of them that it has yet to take out.
    pub(crate) fn lost(&self) -> impl Iterator<Item = &Arc<QueuedSave>> {
        self.lost.values()
    }

    fn withdraw_lost(&mut self, tickets: Range<Ticket>, room: &Surroundings<'_>) {
        self.lost
            .range(tickets)
            .for_each(|(_, lost)| self.cells.withdraw(lost, None, room.confirmed));
    }

    fn withdraw_if_ended(&mut self, ticket: Ticket, queue: &Queue, room: &Surroundings<'_>) {
        let Some(entry) = queue.alone(ticket) else { return };
        match entry.ending() {
            Some(Ending::Accepted { logged, .. }) if entry.queued().predicts_edits() => self
                .cells
                .withdraw_prediction(entry.queued(), logged.as_deref().unwrap_or_default()),
            Some(Ending::Returned(reason, _)) => {
                self.returned.insert(ticket);
                self.cells.withdraw(entry.queued(), Some(reason.code), room.confirmed)
            }
            Some(Ending::Satisfied { .. }) => {
                self.cells.withdraw(entry.queued(), None, room.confirmed)
            }
            _ => {}
        }
    }

    /// Remakes as many saves as may be sent, and at least those through `frontier`.
    pub(crate) fn fill_window(
        &mut self,
        frontier: Ticket,
        queue: &mut Queue,
        room: &Surroundings<'_>,
    ) {
        let remade = self.round.remade;
        while self.round.next <= frontier && self.remake_next(queue, room).is_some() {
            self.round.remade = remade;
        }
        while self.round.remade
            < queue.most_in_flight().saturating_add((queue.answers() - self.round.answers) as usize)
            && self.remake_next(queue, room).is_some()
        {}
    }

    /// Remakes one more save, or finds that it has to come back. Returns its ticket.
    pub(crate) fn remake_next(
        &mut self,
        queue: &mut Queue,
        room: &Surroundings<'_>,
    ) -> Option<Ticket> {
        let ticket = queue.first_from(self.round.next)?;
        let entry = queue.get(ticket)?;
        let (queued, is_open) = (entry.queued().clone(), entry.is_open());
        self.withdraw_lost(self.round.next..ticket, room);
        self.round.next = ticket.next();
        if is_open {
            self.cells.ground(&queued, room.confirmed);
        }
        if is_open || entry.is_accepted() {
            let remade = match self.remake(&queued, queue, room) {
                // A copy of the replica, which knew less, has got it into the log.
                Err(_) if !is_open => {
                    Ok(Save { id: self.renamed(queued.save.id, ticket), ..queued.save.clone() })
                }
                remade => remade,
            };
            match remade {
                Ok(save) => {
                    self.round.last_in.extend(
                        save.changes
                            .iter()
                            .map(|change| (change.key.clone(), Base::new(&save, change))),
                    );
                    (self.round.guard, self.round.remade) =
                        (guard_after(&save, |_| true), self.round.remade + 1);
                    queue.get(ticket)?.remade = Some(Box::new(save));
                    return Some(ticket);
                }
                Err(base) => queue.end(ticket, dependency(base)),
            }
        }
        self.withdraw_if_ended(ticket, queue, room);
        Some(ticket)
    }

    /// The error is the save that it cannot do without.
    fn remake(
        &mut self,
        queued: &QueuedSave,
        queue: &Queue,
        room: &Surroundings<'_>,
    ) -> Result<Save, Ticket> {
        let has_come_back =
            |tie: &&Ticket| self.returned.contains(tie) || room.drafts.get(**tie).is_some();
        queued.ties().iter().find(has_come_back).map_or(Ok(()), |tie| Err(*tie))?;
        let mut save = self.cells.rebase(queued)?;
        save.id = self.renamed(save.id, queued.ticket);
        let moved = save.conditions.iter_mut().filter_map(|condition| {
            if let Condition::Move { target, .. } = condition { Some(target) } else { None }
        });
        for target in save.changes.iter_mut().map(|change| &mut change.target).chain(moved) {
            if let Target::SameAs(earlier) = target
                && let Some(ticket) = queue.ticket_of(*earlier)
            {
                *earlier = self.renamed(*earlier, ticket);
            }
        }
        let ties = queued.ties().iter().filter(|tie| **tie >= self.start());
        let ties = ties.filter_map(|tie| {
            queue.alone(*tie).map(|tie| tie.save().id).or_else(|| queue.id_of(*tie))
        });
        save.builds_on =
            links(&save, |key| self.round.last_in.get(key).copied(), ties.chain(self.round.guard));
        Ok(save)
    }
}
