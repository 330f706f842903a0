//! What is known of each peer: how far its operations reach, and which runs are its own.

use std::collections::BTreeMap;

use crate::PeerId;

#[derive(Clone, Default)]
pub(in crate::text) struct Author {
    /// The counter of the latest operation, or 0.
    pub last: u64,
    /// Indexes of the author's runs, by ascending counter.
    pub runs: Vec<u32>,
    /// The same for the stretches of deletions that have arrived since the snapshot.
    pub stretches: Vec<u32>,
    /// The same for its marks.
    pub marks: Vec<u32>,
    /// The counter of the latest operation in the snapshot, or 0.
    pub stored: u64,
}

#[derive(Clone)]
pub(in crate::text) struct Authors {
    local_peer: PeerId,
    /// Kept out of the list, so that a local edit looks nothing up.
    local: Author,
    remote: Vec<Author>,
    indexes: BTreeMap<PeerId, usize>,
    /// The remote author that edited last, and most likely edits next.
    recent: Option<(PeerId, usize)>,
}

impl Authors {
    pub fn new(local_peer: PeerId) -> Self {
        let (local, remote, indexes) = Default::default();
        Self { local_peer, local, remote, indexes, recent: None }
    }

    pub fn local_peer(&self) -> PeerId {
        self.local_peer
    }

    pub fn set_local_peer(&mut self, peer: PeerId) {
        let local = std::mem::take(&mut self.local);
        if local.last > 0 {
            *self.remote_entry(self.local_peer) = local;
        }
        // Its slot stays empty for as long as it is the local peer.
        if let Some(&index) = self.indexes.get(&peer) {
            self.local = std::mem::take(&mut self.remote[index]);
        }
        (self.local_peer, self.recent) = (peer, None);
    }

    #[inline]
    pub fn get(&self, peer: PeerId) -> Option<&Author> {
        match self.recent {
            _ if peer == self.local_peer => Some(&self.local),
            Some((recent, index)) if recent == peer => self.remote.get(index),
            _ => self.remote.get(*self.indexes.get(&peer)?),
        }
    }

    #[inline]
    pub fn entry(&mut self, peer: PeerId) -> &mut Author {
        match self.recent {
            _ if peer == self.local_peer => &mut self.local,
            Some((recent, index)) if recent == peer => &mut self.remote[index],
            _ => self.remote_entry(peer),
        }
    }

    #[inline(never)]
    fn remote_entry(&mut self, peer: PeerId) -> &mut Author {
        let index = *self.indexes.entry(peer).or_insert(self.remote.len());
        if index == self.remote.len() {
            self.remote.push(Author::default());
        }
        self.recent = Some((peer, index));
        &mut self.remote[index]
    }

    /// Every peer, in no order.
    pub fn iter(&self) -> impl Iterator<Item = (PeerId, &Author)> {
        let remote = self.indexes.iter().filter(|(peer, _)| **peer != self.local_peer);
        let remote = remote.map(|(&peer, &index)| (peer, &self.remote[index]));
        remote.chain([(self.local_peer, &self.local)])
    }

    /// Every peer that has made an operation, with its latest counter, by ascending id.
    pub fn latest(&self) -> Vec<(PeerId, u64)> {
        let mut latest: Vec<_> = self.iter().map(|(peer, author)| (peer, author.last)).collect();
        latest.retain(|&(_, last)| last > 0);
        latest.sort();
        latest
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn peers_that_take_turns_at_being_local_keep_one_slot_each() {
        let mut authors = Authors::new(PeerId::new(0));
        for turn in 1..=100 {
            authors.entry(authors.local_peer()).last = turn;
            authors.set_local_peer(PeerId::new(turn % 2));
        }
        assert_eq!(authors.latest(), [(PeerId::new(0), 99), (PeerId::new(1), 100)]);
        assert_eq!((authors.remote.len(), authors.iter().count()), (2, 2));
    }
}
