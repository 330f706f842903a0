//! Bringing a replica up to date without the operations that it missed.
//!
//! The delta describes each peer that has news, or whose writes that news superseded: which of its
//! old writes are still in force, as ranges, and its new ones. Other peers are left out.

use std::collections::BTreeMap;
use std::hash::Hash;

use super::Store;
use super::parts::{Piece, Share};
use crate::id::Id;
use crate::{Element, PeerId, Version};

impl<K: Element + Eq + Hash, V: Element> Store<K, V> {
    pub fn since(&self, version: &Version) -> Vec<Piece<K, V>> {
        let is_news = |peer: &PeerId, counter: &u64| *counter > version.get(*peer);
        let authors = self
            .latest
            .iter()
            .filter(|(peer, counter)| is_news(peer, counter))
            .map(|(peer, _)| *peer);
        let victims = self
            .superseded
            .iter()
            .filter(|((by, _), counter)| is_news(by, counter))
            .map(|((_, of), _)| *of);
        let mut writes: BTreeMap<PeerId, Vec<(u64, &K, &V)>> =
            authors.chain(victims).map(|peer| (peer, Vec::new())).collect();
        if writes.is_empty() {
            return Vec::new();
        }
        for (key, in_force) in &self.keys {
            for (id, value) in in_force.iter() {
                writes.entry(id.peer).and_modify(|list| list.push((id.counter, key, value)));
            }
        }
        let share = |(peer, writes)| (peer, self.share(peer, version.get(peer), writes));
        let mut shares: BTreeMap<PeerId, Share<K, V>> = writes.into_iter().map(share).collect();
        for ((by, of), counter) in &self.superseded {
            if !shares.contains_key(by) {
                shares.entry(*of).and_modify(|share| share.needs.push(Id::new(*counter, *by)));
            }
        }
        vec![Piece::CatchUp(shares.into_values().collect())]
    }

    fn share(&self, peer: PeerId, known: u64, mut writes: Vec<(u64, &K, &V)>) -> Share<K, V> {
        writes.sort_unstable_by_key(|(counter, ..)| *counter);
        let (old, new) = writes.split_at(writes.partition_point(|(counter, ..)| *counter <= known));
        let runs = old.chunk_by(|one, next| one.0 + 1 == next.0);
        let superseded =
            self.superseded.range((peer, PeerId::new(0))..=(peer, PeerId::new(u64::MAX)));
        Share {
            peer,
            base: known.min(self.latest(peer)),
            latest: self.latest(peer),
            needs: Vec::new(),
            kept: runs.map(|run| (run[0].0, run[run.len() - 1].0)).collect(),
            added: new
                .iter()
                .map(|&(counter, key, value)| (counter, key.clone(), value.clone()))
                .collect(),
            superseded: superseded
                .filter(|(_, counter)| **counter > known)
                .map(|((_, of), counter)| (*of, *counter))
                .collect(),
        }
    }

    pub(super) fn catch_up(&mut self, shares: &[Share<K, V>]) {
        let is_ended = |id: Id| {
            shares
                .binary_search_by_key(&id.peer, |share| share.peer)
                .is_ok_and(|at| shares[at].ends(id.counter))
        };
        self.keys.retain(|_, writes| {
            writes.retain(|id| !is_ended(id));
            !writes.is_empty()
        });
        for Share { peer, latest, added, superseded, .. } in shares {
            let known = self.latest(*peer);
            let added = &added[added.partition_point(|(counter, ..)| *counter <= known)..];
            self.keys.reserve(added.len());
            for (counter, key, value) in added {
                self.keys
                    .entry(key.clone())
                    .or_default()
                    .insert(Id::new(*counter, *peer), value.clone());
            }
            let news =
                superseded.iter().filter(|(_, counter)| *counter > known && counter <= latest);
            self.superseded.extend(news.map(|(of, counter)| ((*peer, *of), *counter)));
            if *latest > known {
                self.see(Id::new(*latest, *peer));
            }
        }
    }
}
