//! What is known of each peer: how far its operations reach, and which runs are its own.

use std::collections::BTreeMap;

use crate::PeerId;

#[derive(Clone, Default)]
pub(in crate::text) struct Author {
    /// The counter of the latest operation, or 0.
    pub last: u64,
    /// Indexes of the author's runs, by ascending counter.
    pub runs: Vec<u32>,
    /// The same for the deletions that have arrived since the snapshot.
    pub deletions: Vec<u32>,
    /// The counter of the latest operation in the snapshot, or 0.
    pub stored: u64,
}

#[derive(Clone)]
pub(in crate::text) struct Authors {
    local_peer: PeerId,
    /// Kept out of the map, so that a local edit looks nothing up.
    local: Author,
    remote: BTreeMap<PeerId, Author>,
}

impl Authors {
    pub fn new(local_peer: PeerId) -> Self {
        Self { local_peer, local: Author::default(), remote: BTreeMap::new() }
    }

    pub fn local_peer(&self) -> PeerId {
        self.local_peer
    }

    pub fn set_local_peer(&mut self, peer: PeerId) {
        let local = std::mem::take(&mut self.local);
        if local.last > 0 {
            self.remote.insert(self.local_peer, local);
        }
        self.local = self.remote.remove(&peer).unwrap_or_default();
        self.local_peer = peer;
    }

    #[inline]
    pub fn get(&self, peer: PeerId) -> Option<&Author> {
        if peer == self.local_peer { Some(&self.local) } else { self.remote.get(&peer) }
    }

    #[inline]
    pub fn entry(&mut self, peer: PeerId) -> &mut Author {
        if peer == self.local_peer { &mut self.local } else { self.remote_entry(peer) }
    }

    #[inline(never)]
    fn remote_entry(&mut self, peer: PeerId) -> &mut Author {
        self.remote.entry(peer).or_default()
    }

    /// Every peer, in no order.
    pub fn iter(&self) -> impl Iterator<Item = (PeerId, &Author)> {
        let all = self.remote.iter().chain([(&self.local_peer, &self.local)]);
        all.map(|(&peer, author)| (peer, author))
    }

    /// Every peer that has made an operation, with its latest counter, by ascending id.
    pub fn latest(&self) -> Vec<(PeerId, u64)> {
        let mut latest: Vec<_> = self.iter().map(|(peer, author)| (peer, author.last)).collect();
        latest.retain(|&(_, last)| last > 0);
        latest.sort();
        latest
    }
}
