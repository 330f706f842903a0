//! Operations in the order that they were applied, found by id.

use std::collections::BTreeMap;

use super::op::{Action, Op};
use crate::id::Id;
use crate::{ApplyError, PeerId, Version};

#[derive(Clone, Debug)]
pub(super) struct Log<T> {
    pub ops: Vec<Op<T>>,
    /// Each author's counters, rising, with their places in `ops`.
    authors: BTreeMap<PeerId, Vec<(u64, u32)>>,
}

impl<T: Clone> Log<T> {
    pub fn new() -> Self {
        Self { ops: Vec::new(), authors: BTreeMap::new() }
    }

    pub fn latest(&self, peer: PeerId) -> u64 {
        self.authors.get(&peer).and_then(|ops| ops.last()).map_or(0, |(counter, _)| *counter)
    }

    pub fn version(&self) -> Version {
        self.authors.keys().map(|peer| (*peer, self.latest(*peer))).collect()
    }

    pub fn find(&self, id: Id) -> Option<u32> {
        let ops = self.authors.get(&id.peer)?;
        Some(ops[ops.binary_search_by_key(&id.counter, |(counter, _)| *counter).ok()?].1)
    }

    pub fn has_room_for(&self, ops: usize) -> bool {
        self.ops.len() + ops < i32::MAX as usize
    }

    pub fn push(&mut self, op: Op<T>) -> u32 {
        let place = self.ops.len() as u32;
        self.authors.entry(op.id.peer).or_default().push((op.id.counter, place));
        self.ops.push(op);
        place
    }

    pub fn since(&self, version: &Version) -> Vec<Op<T>> {
        let news = self.authors.iter().flat_map(|(peer, ops)| {
            let known = version.get(*peer);
            &ops[ops.partition_point(|(counter, _)| *counter <= known)..]
        });
        let mut ops: Vec<Op<T>> =
            news.map(|(_, place)| self.ops[*place as usize].clone()).collect();
        // The order of ids is causal, and the same on every replica.
        ops.sort_by_key(|op| op.id);
        ops
    }

    pub fn check(&self, ops: &[Op<T>]) -> Result<(), ApplyError> {
        let (mut reached, mut earlier) = (BTreeMap::new(), BTreeMap::new());
        let latest_with = |reached: &BTreeMap<PeerId, u64>, peer| {
            reached.get(&peer).copied().unwrap_or_else(|| self.latest(peer))
        };
        for op in ops {
            let latest = |peer| latest_with(&reached, peer);
            let (peer, counter) = (op.id.peer, op.previous);
            match latest(peer) {
                known if op.id.counter <= known => continue,
                known if counter < known => return Err(ApplyError::Forked { peer, counter }),
                known if counter > known => return Err(ApplyError::MissingBase { peer, counter }),
                _ => {}
            }
            let require = |base: Id, suits: fn(Action) -> bool| {
                let found = self.find(base).map(|place| self.ops[place as usize].action);
                let Id { peer, counter } = base;
                match found.or_else(|| earlier.get(&base).copied()) {
                    Some(action) if suits(action) => Ok(()),
                    None if counter > latest(peer) => {
                        Err(ApplyError::MissingBase { peer, counter })
                    }
                    _ => Err(ApplyError::UnknownItem { peer, counter }),
                }
            };
            op.action
                .item()
                .map_or(Ok(()), |item| require(item, |action| action.item().is_none()))?;
            op.action
                .origin()
                .flatten()
                .map_or(Ok(()), |origin| require(origin, |action| action.origin().is_some()))?;
            reached.insert(peer, op.id.counter);
            earlier.insert(op.id, op.action);
        }
        let is_missing = |id: &Id| id.counter > latest_with(&reached, id.peer);
        if let Some(Id { peer, counter }) =
            ops.iter().filter_map(|op| op.superseded_by).find(is_missing)
        {
            return Err(ApplyError::MissingBase { peer, counter });
        }
        if self.has_room_for(ops.len()) { Ok(()) } else { Err(ApplyError::TooLarge) }
    }
}
