//! Which operations a tree has, holes included.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::PeerId;
use crate::id::Id;

/// A dotted version: for each peer, the stretches of its history that have been applied.
///
/// Unlike one counter for each peer, it shows a hole, so that the hole gets filled.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Frontier(BTreeMap<PeerId, Stretches>);

/// The last counter of each stretch, by the counter before its first.
type Stretches = BTreeMap<u64, u64>;

impl Frontier {
    pub(super) fn contains(&self, id: Id) -> bool {
        let stretch =
            self.0.get(&id.peer).and_then(|stretches| stretches.range(..id.counter).next_back());
        stretch.is_some_and(|(_, last)| id.counter <= *last)
    }

    /// The counter through which a peer's history has no hole.
    pub(super) fn unbroken(&self, peer: PeerId) -> u64 {
        self.0.get(&peer).and_then(|stretches| stretches.get(&0)).copied().unwrap_or(0)
    }

    pub(super) fn latest(&self, peer: PeerId) -> u64 {
        self.0.get(&peer).and_then(BTreeMap::last_key_value).map_or(0, |(_, last)| *last)
    }

    pub(super) fn peers(&self) -> impl Iterator<Item = PeerId> {
        self.0.keys().copied()
    }

    /// An operation also covers the counters that its author skipped since `previous`.
    pub(super) fn add(&mut self, id: Id, previous: u64) {
        let stretches = self.0.entry(id.peer).or_default();
        let (mut before, mut last) = (previous, id.counter);
        while let Some((&start, &end)) =
            stretches.range(..=last).next_back().filter(|(_, end)| **end >= before)
        {
            stretches.remove(&start);
            (before, last) = (before.min(start), last.max(end));
        }
        stretches.insert(before, last);
    }
}
