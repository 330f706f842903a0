//! The operations that stand for others.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::Scope;
use crate::PeerId;
use crate::id::{Anchor, Id};

/// New ids for the characters, items and nodes of one CRDT.
#[derive(Clone, Debug, Default)]
pub struct Aliases {
    /// By the last id of each range.
    ranges: BTreeMap<(Scope, PeerId, u64), Alias>,
    added: Vec<Alias>,
    are_copies: bool,
    /// Whether the CRDT is empty, so that an insertion which follows anything older may go at the start.
    pub is_starting_anew: bool,
}

/// Consecutive ids, and the first of those that stand for them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Alias {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    leaf: Option<(PeerId, u64)>,
    old: (PeerId, u64),
    new: (PeerId, u64),
    len: u32,
}

impl Aliases {
    /// For what undoing brings back, which always has later ids.
    pub fn for_copies() -> Self {
        Self { are_copies: true, ..Self::default() }
    }

    /// Takes on ones that [`take_added`](Self::take_added) has given.
    pub fn extend(&mut self, aliases: impl IntoIterator<Item = Alias>) {
        self.ranges.extend(aliases.into_iter().filter_map(|alias| Some((alias.address()?, alias))));
    }

    /// Removes those that have come since the last call, and returns them.
    pub fn take_added(&mut self) -> Vec<Alias> {
        let added = self.keep_added();
        self.forget(&added);
        added
    }

    /// Returns them, and leaves them in force.
    pub fn keep_added(&mut self) -> Vec<Alias> {
        std::mem::take(&mut self.added)
    }

    /// Removes some.
    pub fn forget(&mut self, aliases: &[Alias]) {
        aliases.iter().filter_map(Alias::address).for_each(|it| _ = self.ranges.remove(&it));
    }

    pub(crate) fn add(&mut self, scope: Scope, old: Id, new: Id, len: u32) {
        let pair = |id: Id| (id.peer, id.counter);
        let alias = Alias { leaf: scope.map(pair), old: pair(old), new: pair(new), len };
        self.extend([alias]);
        self.added.push(alias);
    }

    /// What stands for the start of a range, and for how many of its ids.
    pub(crate) fn of_range(&self, scope: Scope, mut first: Id, mut len: u32) -> (Id, u32) {
        // Work may have come back again after a retry. No honest chain is longer than this.
        for _ in 0..self.ranges.len() {
            let later = (scope, first.peer, first.counter)..=(scope, first.peer, u64::MAX);
            let Some(((.., last), alias)) = self.ranges.range(later).next() else { break };
            let Some(offset) = first.counter.checked_sub(alias.old.1) else {
                len = u64::from(len).min(alias.old.1 - first.counter) as u32;
                break;
            };
            len = u64::from(len).min(last - first.counter + 1) as u32;
            first = Id::new(alias.new.1 + offset, alias.new.0);
            // A leaf's text uses withdrawn ids again, so a new one may look like an old one.
            if scope.is_some() && !self.are_copies {
                break;
            }
        }
        (first, len)
    }

    /// What stands for a whole range, part by part.
    pub(crate) fn of_each(
        &self,
        scope: Scope,
        first: Id,
        len: u32,
    ) -> impl Iterator<Item = (Id, u32)> {
        let mut done = 0;
        std::iter::from_fn(move || {
            let part = (done < len).then(|| self.of_range(scope, first.plus(done), len - done))?;
            done += part.1;
            Some(part)
        })
    }

    /// What stands for a character, unless the operation `by` named it when it had been copied already.
    pub(crate) fn of_seen_by(&self, id: Id, by: Id) -> Id {
        let first = self.ranges.range((None, id.peer, id.counter)..).next();
        let is_later = first.is_some_and(|(_, alias)| alias.new.1 > by.counter);
        if is_later { self.of(None, id) } else { id }
    }

    /// Where a reissued insertion goes. The reissued operations come after `clock`.
    pub(crate) fn of_origin(&self, scope: Scope, origin: Anchor, clock: Id) -> Anchor {
        let origin = origin.map(|id| self.of(scope, id));
        let is_new = |id: Id| id.peer == clock.peer && id.counter > clock.counter;
        if self.is_starting_anew && !origin.id().is_some_and(is_new) {
            Anchor::Edge
        } else {
            origin
        }
    }

    pub(crate) fn of(&self, scope: Scope, id: Id) -> Id {
        self.of_range(scope, id, 1).0
    }
}

impl Alias {
    fn address(&self) -> Option<(Scope, PeerId, u64)> {
        let id = |(peer, counter)| Id::new(counter, peer);
        let is_sound = id(self.old).can_start(self.len) && id(self.new).can_start(self.len);
        is_sound.then(|| (self.leaf.map(id), self.old.0, id(self.old).last_of(self.len)))
    }
}
