//! Which queued saves are shown in each cell, and the cell that they make.

use std::collections::HashMap;

use syncline_crdt::PeerId;
use syncline_wire::Key;
use syncline_wire::native::{Change, Op, Run, Target, WriterId};

use crate::Ticket;
use crate::cell::{Confirmed, CrdtError, Held, Live, Visible};
use crate::client::room::queue::Queue;
use crate::client::room::tickets::Tickets;
use crate::queued::Stretch;

#[derive(Debug, Default)]
pub(super) struct Pending(HashMap<Key, InCell>);

#[derive(Debug, Default)]
struct InCell {
    tickets: Tickets,
    /// Those among them that make whatever came before irrelevant.
    overwrites: Tickets,
    /// The writer of the last of them that did not apply, and so is not shown after all.
    misfit: Option<WriterId>,
}

fn overwrites(change: &Change) -> bool {
    change.recreate || !matches!(change.op, Op::Edit { .. })
}

impl Pending {
    pub(super) fn keys(&self) -> impl Iterator<Item = &Key> {
        self.0.keys()
    }

    pub(super) fn last(&self, key: &Key) -> Option<Ticket> {
        self.0.get(key)?.tickets.last()
    }

    pub(super) fn before(&self, key: &Key, end: Ticket) -> Option<Ticket> {
        self.0.get(key)?.tickets.last_before(end)
    }

    pub(super) fn misfit(&self, key: &Key) -> Option<WriterId> {
        self.0.get(key)?.misfit
    }

    pub(super) fn is_overwritten(&self, key: &Key) -> bool {
        self.0.get(key).is_some_and(|cell| cell.overwrites.last().is_some())
    }

    pub(super) fn add(&mut self, change: &Change, ticket: Ticket) {
        let cell = self.0.entry(change.key.clone()).or_default();
        cell.tickets.insert(ticket);
        if overwrites(change) {
            cell.overwrites.insert(ticket);
        }
    }

    pub(super) fn add_stretch(&mut self, stretch: &Stretch) {
        match stretch {
            Stretch::Save(queued) => {
                queued.save.changes.iter().for_each(|change| self.add(change, queued.ticket))
            }
            Stretch::Run(queued) => {
                self.0.entry(queued.run.key.clone()).or_default().tickets.push(stretch.tickets())
            }
        }
    }

    /// If the save was pending in the cell, returns whether all that was pending there is shown.
    pub(super) fn remove(&mut self, key: &Key, ticket: Ticket) -> Option<bool> {
        let cell = self.0.get_mut(key)?;
        cell.tickets.remove(ticket).then_some(())?;
        cell.overwrites.remove(ticket);
        let was_shown = cell.misfit.is_none();
        if cell.tickets.last().is_none() {
            self.0.remove(key);
        }
        Some(was_shown)
    }

    /// A cell with its queued saves, in which local edits are by `peer`.
    pub(super) fn rebuild(
        &mut self,
        key: &Key,
        peer: PeerId,
        confirmed: &Confirmed,
        queue: &Queue,
    ) -> Result<Option<Visible>, CrdtError> {
        if !self.0.contains_key(key) {
            let held = confirmed.get(key.as_str());
            return held.map(|cell| Visible::decode(&cell.content(), peer)).transpose();
        }
        // The keys that the cell has had, latest first, each with its last overwrite and the end of its time there.
        let stay = |key, end| {
            (key, self.0.get(key).and_then(|cell: &InCell| cell.overwrites.last_before(end)), end)
        };
        let earlier = |&(key, overwrite, _): &(&Key, Option<Ticket>, _)| {
            Some(stay(queue.alone(overwrite?)?.queued().moved_from(key)?, overwrite?))
        };
        let stays = Vec::from_iter(std::iter::successors(Some(stay(key, Ticket::END)), earlier));
        let confirmed = stays
            .last()
            .filter(|(_, overwrite, _)| overwrite.is_none())
            .and_then(|(key, ..)| confirmed.get(key.as_str()));
        let cell = confirmed.map(|cell| Visible::decode(&cell.content(), peer)).transpose()?;
        let (mut replay, mut misfit) = (Replay { cell, confirmed, peer }, None);
        for (key, overwrite, end) in stays.into_iter().rev() {
            let tickets = self
                .0
                .get(key)
                .into_iter()
                .flat_map(|cell| cell.tickets.between(overwrite.unwrap_or_default(), end));
            for stretch in tickets.flat_map(|tickets| queue.unconfirmed(tickets)) {
                misfit =
                    if replay.stretch(stretch, key) { misfit } else { Some(stretch.id().writer) };
            }
        }
        self.0.get_mut(key).into_iter().for_each(|cell| cell.misfit = misfit);
        Ok(replay.cell)
    }
}

/// A cell as queued changes are applied to it. Each step returns whether it has applied.
pub(crate) struct Replay<'a> {
    pub(crate) cell: Option<Visible>,
    pub(crate) confirmed: Option<Held<'a>>,
    pub(crate) peer: PeerId,
}

impl Replay<'_> {
    pub(crate) fn stretch(&mut self, stretch: &Stretch, key: &Key) -> bool {
        match stretch {
            Stretch::Run(queued) => self.run(&queued.run),
            Stretch::Save(queued) => queued
                .change(key)
                .is_none_or(|change| self.change(change, queued.moved_from(key).is_some())),
        }
    }

    fn is_live(&self, target: Target) -> bool {
        match target {
            Target::Any => true,
            Target::Generation(named) => {
                self.confirmed.is_some_and(|cell| cell.generation == named)
            }
            Target::SameAs(_) => self.cell.is_some(),
        }
    }

    fn run(&mut self, run: &Run) -> bool {
        self.is_live(run.generation.map_or(Target::SameAs(run.first), Target::Generation))
            && self
                .cell
                .as_mut()
                .and_then(Visible::live)
                .is_some_and(|live| live.apply_run(run).is_ok())
    }

    /// `is_moved` says that it starts from the cell so far, which it has taken from another key.
    pub(crate) fn change(&mut self, change: &Change, is_moved: bool) -> bool {
        if !overwrites(change) && !self.is_live(change.target) || is_moved && self.cell.is_none() {
            return false;
        }
        self.cell = match (&change.op, self.cell.as_mut().filter(|_| !change.recreate || is_moved))
        {
            (Op::Delete, _) => None,
            (Op::Put(_), _) if is_moved => return true,
            (Op::Put(value), _) => Some(Visible::Value(value.clone())),
            (Op::Edit { kind, delta }, None) => {
                match Live::restore(*kind, self.peer, &[], std::slice::from_ref(delta)) {
                    Ok(live) => Some(Visible::Crdt(live)),
                    Err(_) => return false,
                }
            }
            (Op::Edit { kind, delta }, Some(cell)) => {
                return cell
                    .live()
                    .is_some_and(|live| live.kind() == *kind && live.apply_encoded(delta).is_ok());
            }
        };
        true
    }
}
