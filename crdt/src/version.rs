//! How much of each peer's history a replica has.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::PeerId;

/// The counter of each peer's latest operation. A peer's operations apply in order, so that one
/// stands for all before it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "BTreeMap<PeerId, u64>")]
pub struct Version(BTreeMap<PeerId, u64>);

impl Version {
    /// A peer's latest counter, or 0.
    pub fn get(&self, peer: PeerId) -> u64 {
        self.0.get(&peer).copied().unwrap_or(0)
    }

    /// Each peer that has an operation, by rising id.
    pub fn iter(&self) -> impl Iterator<Item = (PeerId, u64)> {
        self.0.iter().map(|(peer, counter)| (*peer, *counter))
    }

    /// Whether this has every operation that `other` has.
    pub fn includes(&self, other: &Self) -> bool {
        other.iter().all(|(peer, counter)| self.get(peer) >= counter)
    }

    /// The operations that both have.
    #[must_use]
    pub fn common(&self, other: &Self) -> Self {
        self.iter().map(|(peer, counter)| (peer, counter.min(other.get(peer)))).collect()
    }
}

impl FromIterator<(PeerId, u64)> for Version {
    fn from_iter<I: IntoIterator<Item = (PeerId, u64)>>(latest: I) -> Self {
        Self(latest.into_iter().filter(|(_, counter)| *counter > 0).collect())
    }
}

impl From<BTreeMap<PeerId, u64>> for Version {
    fn from(latest: BTreeMap<PeerId, u64>) -> Self {
        latest.into_iter().collect()
    }
}
