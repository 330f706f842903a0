//! What a save builds on, so that the hub applies it only where it means what its author saw, and in its turn.

use syncline_wire::Key;
use syncline_wire::native::{Change, Condition, Op, Save, SaveId, Target};

use super::{Ending, Queue};
use crate::Ticket;
use crate::queued::{Rounds, Stretch};

/// The last queued save to change a cell.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Base {
    pub(crate) id: SaveId,
    /// Whether that change is a predicted edit.
    pub(crate) is_predicted: bool,
}

impl Base {
    pub(crate) fn new(save: &Save, change: &Change) -> Self {
        Self {
            id: save.id,
            is_predicted: save.call.is_some() && matches!(change.op, Op::Edit { .. }),
        }
    }

    /// No hub gets a prediction, so a save that follows one always has to be rebased.
    pub(crate) fn link_from(self, save: &Save) -> SaveId {
        if self.is_predicted && save.call.is_none() { self.id.predicted() } else { self.id }
    }
}

/// All that a save builds on, given the last save in each of its cells, and any `others`.
pub(crate) fn links(
    save: &Save,
    last_in: impl Fn(&Key) -> Option<Base>,
    others: impl Iterator<Item = SaveId>,
) -> Vec<SaveId> {
    let link = |change: &Change| {
        let last = last_in(&change.key)?;
        let needs_last = match (&change.op, change.target) {
            (_, Target::SameAs(_)) => true,
            _ if change.recreate => false,
            (op, _) => matches!(op, Op::Edit { .. }),
        };
        needs_last.then(|| last.link_from(save))
    };
    let source = |condition: &Condition| match condition {
        Condition::Move { key, .. } => last_in(key).map(|last| last.link_from(save)),
        _ => None,
    };
    let sources = save.conditions.iter().filter_map(source);
    let mut links =
        Vec::from_iter(save.changes.iter().filter_map(link).chain(sources).chain(others));
    links.sort_unstable();
    links.dedup();
    links
}

/// What the save after this one must build on, so that it is not applied if this one has to be remade. It
/// would overtake it otherwise. A put passes on what it waits for, since nothing need wait for the put itself.
pub(crate) fn guard_after(save: &Save, may_fail: impl Fn(SaveId) -> bool) -> Option<SaveId> {
    let mut open = save.builds_on.iter().filter(|link| may_fail(**link));
    let (first, is_only) = (*open.next()?, open.next().is_none());
    let edits = save.changes.iter().any(|change| matches!(change.op, Op::Edit { .. }));
    Some(if is_only && !edits { first } else { save.id })
}

impl Queue {
    /// The [guard](guard_after) for the next save.
    pub(crate) fn guard(&self) -> Option<SaveId> {
        match &self.entries.last_key_value()?.1.stretch {
            Stretch::Save(queued) => guard_after(&queued.save, |link| self.may_fail(link)),
            run => self.id_of(*run.tickets().end()),
        }
    }

    /// Whether a link is not known to be in the log.
    pub(super) fn may_fail(&self, link: SaveId) -> bool {
        self.ticket_of(link).is_some_and(|ticket| {
            // Before a crash, or from a copy, it may have got there in another round.
            let ending = self.alone(ticket).and_then(|entry| entry.ending());
            !matches!(ending, Some(Ending::Accepted { id, .. }) if *id == link)
        })
    }

    pub(crate) fn base(&self, ticket: Ticket, key: &Key) -> Option<Base> {
        match self.alone(ticket) {
            Some(entry) => Some(Base::new(&entry.queued().save, entry.queued().change(key)?)),
            None => Some(Base { id: self.id_of(ticket)?, is_predicted: false }),
        }
    }
}
