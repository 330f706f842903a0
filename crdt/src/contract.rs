//! What every replicated type offers.

use std::fmt::Debug;

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::{ApplyError, DecodeError, PeerId};

/// One replica of a value whose concurrent edits merge.
pub trait Crdt: Sized {
    /// The edits of this type, in the form that travels.
    type Delta: Delta;

    /// A summary of the operations that a replica has.
    type Version: Clone + Debug + Default + PartialEq + Serialize + DeserializeOwned;

    /// An empty replica that edits as `peer`.
    fn new(peer: PeerId) -> Self;

    /// Who local edits are by.
    fn peer(&self) -> PeerId;

    /// What has been applied here. Only operations advance it, never a peer's claim, so replicas
    /// with equal versions have equal values.
    fn version(&self) -> Self::Version;

    /// What a replica at `version` lacks. For the default version, that is everything.
    fn delta_since(&self, version: &Self::Version) -> Self::Delta;

    /// Takes in everything that `other` has, and returns whether any of it was new.
    fn merge(&mut self, other: &Self) -> Result<bool, ApplyError> {
        let before = self.version();
        self.apply(&other.delta_since(&before))?;
        Ok(self.version() != before)
    }

    /// A copy that edits as `peer`.
    fn fork(&self, peer: PeerId) -> Self {
        Self::decode(peer, &self.encode()).expect("a replica reads its own encoding")
    }

    /// Runs `edit` and returns its result with the delta of the local edits that it made.
    ///
    /// The cost follows the edits, not the size of the value. Nothing is undone when `edit`
    /// returns an error: the delta holds whatever succeeded before. `edit` may apply the deltas
    /// of other peers, which are left out, but not those of this one.
    fn record<R>(&mut self, edit: impl FnOnce(&mut Self) -> R) -> (R, Self::Delta);

    /// Tells what [`apply`](Self::apply) would return, without changing anything.
    fn check(&self, delta: &Self::Delta) -> Result<(), ApplyError>;

    /// Applies all of `delta`, or none of it. Operations that are already known are skipped.
    ///
    /// The delta may be this peer's own, as when a replica is rebuilt from storage; new local
    /// edits then follow on from it.
    fn apply(&mut self, delta: &Self::Delta) -> Result<(), ApplyError>;

    /// A compressed, versioned and checksummed snapshot, which can merge any late edit.
    fn encode(&self) -> Vec<u8>;

    /// Loads a snapshot as a replica that edits as `peer`.
    fn decode(peer: PeerId, bytes: &[u8]) -> Result<Self, DecodeError>;

    /// The logical clock: every later local operation gets a greater counter.
    fn clock(&self) -> u64;

    /// Moves the clock forward to `at_least`, if it is behind.
    ///
    /// After rebuilding a replica without some of its own edits, pass the old replica's
    /// [`clock`](Self::clock), so that their ids are never reused. A snapshot holds operations
    /// only, so it does not remember an advance that no edit followed.
    fn advance_clock(&mut self, at_least: u64);
}

/// Operations, with the names of those that they directly build on.
pub trait Delta: Default + Clone + Debug {
    /// The compact, versioned form. It has no checksum: that is left to the frame or the store.
    fn encode(&self) -> Vec<u8>;

    /// Reads what [`encode`](Self::encode) wrote.
    fn decode(bytes: &[u8]) -> Result<Self, DecodeError>;

    /// Whether there are no operations.
    fn is_empty(&self) -> bool;

    /// Adds a later delta of the same replica, so that one `apply` does the work of both.
    fn append(&mut self, later: Self);

    /// Whether `peer` is the author of every operation.
    fn is_by(&self, peer: PeerId) -> bool;
}
