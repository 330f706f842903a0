//! Keeping only the first matches in order, since a query with a limit seldom needs the others.

use std::collections::BTreeMap;

use syncline_wire::{Key, RoomName};

use super::links::Address;
use crate::json_text::Order;

pub(super) type Rank = (Order, Address);

/// A rank that is borrowed.
pub(super) type Standing<'a> = (&'a Order, &'a RoomName, &'a Key);

/// Passes on the changes of the matches up to some rank. When too few are left there, it looks through all the others, and takes
/// twice as many as the last time. So it does that only a few times in its life.
#[derive(Debug)]
pub(super) struct Horizon {
    limit: usize,
    reach: Reach,
    within: usize,
    step: usize,
    /// The old and the new rank of each of those that may have changed.
    changes: Vec<(Option<Rank>, Option<Rank>)>,
}

#[derive(Debug)]
enum Reach {
    Nothing,
    Through(Rank),
    All,
}

fn owned((order, room, key): Standing<'_>) -> Rank {
    (order.clone(), (room.clone(), key.clone()))
}

impl Horizon {
    pub(super) fn new(limit: Option<usize>) -> Self {
        let (reach, limit) = limit.map_or((Reach::All, 0), |limit| (Reach::Nothing, limit));
        Self { limit, reach, within: 0, step: limit.saturating_mul(2), changes: Vec::new() }
    }

    fn holds(&self, standing: &Standing<'_>) -> bool {
        match &self.reach {
            Reach::Nothing => false,
            Reach::Through((order, (room, key))) => *standing <= (order, room, key),
            Reach::All => true,
        }
    }

    pub(super) fn note(&mut self, old: Option<Standing<'_>>, new: Option<Standing<'_>>) {
        let [old, new] = [old, new].map(|it| it.filter(|it| self.holds(it)));
        if old.is_some() || new.is_some() {
            self.within = self.within + usize::from(new.is_some()) - usize::from(old.is_some());
            self.changes.push((old.map(owned), new.map(owned)));
        }
    }

    /// The changes, once they reach far enough into `all` the matches.
    pub(super) fn take<'a>(
        &mut self,
        all: impl Iterator<Item = Standing<'a>>,
    ) -> Vec<(Option<Rank>, Option<Rank>)> {
        if self.within < self.limit && !matches!(self.reach, Reach::All) {
            self.widen(all);
        }
        // Nearly in order, a window takes them far faster.
        self.changes
            .sort_by_cached_key(|(_, new)| new.as_ref().map_or(0, |(order, _)| order.lead()));
        std::mem::take(&mut self.changes)
    }

    fn widen<'a>(&mut self, all: impl Iterator<Item = Standing<'a>>) {
        let mut next = Vec::from_iter(all.filter(|it| !self.holds(it)).map(|it| (it.0.lead(), it)));
        self.reach = match self.step < next.len() {
            true => Reach::Through(owned(next.select_nth_unstable(self.step).1.1)),
            false => Reach::All,
        };
        next.truncate(self.step.saturating_add(1));
        (self.within, self.step) = (self.within + next.len(), self.step.saturating_mul(2));
        // One that has just gone beyond the old reach has only moved.
        let mut gone = BTreeMap::from_iter(
            self.changes
                .extract_if(.., |(_, new)| new.is_none())
                .filter_map(|(old, _)| old)
                .map(|(order, address)| (address, order)),
        );
        for (order, address) in next.into_iter().map(|it| owned(it.1)) {
            self.changes.push((
                gone.remove(&address).map(|old| (old, address.clone())),
                Some((order, address)),
            ));
        }
        self.changes
            .extend(gone.into_iter().map(|(address, order)| (Some((order, address)), None)));
    }
}
