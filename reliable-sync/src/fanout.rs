//! One producer and many peers, each with its own outbox and lease.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use syncline_wire::plain::Frame;
use syncline_wire::{Epoch, PeerId};

use crate::{
    AppendError, Driver, DriverConfig, Lane, Outbox, OutboxLimits, OutboxStore, StoreError, Write,
};

/// How a [`Fanout`] behaves.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct FanoutConfig {
    /// How long a peer stays after its last [renewal](Fanout::renew). Default: 60 s.
    pub lease: Duration,
    /// The most peers, counting evicted ones whose stores are not yet cleared. Default: 1,024.
    pub peers: usize,
    /// The limits of each peer's outbox.
    pub limits: OutboxLimits,
    /// The configuration of each peer's driver. Its seed is varied by peer.
    pub driver: DriverConfig,
}

impl Default for FanoutConfig {
    fn default() -> Self {
        Self {
            lease: Duration::from_secs(60),
            peers: 1024,
            limits: OutboxLimits::default(),
            driver: DriverConfig::default(),
        }
    }
}

/// Why a peer was not added.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum JoinError {
    /// The peer still has its lease and its outbox.
    #[error("peer {0} is already a member; renew its lease and reconnect its driver")]
    AlreadyMember(PeerId),
    /// [`FanoutConfig::peers`] is reached.
    #[error("the limit of {0} peers is reached")]
    TooManyPeers(usize),
    /// The peer's store failed.
    #[error(transparent)]
    Store(#[from] StoreError),
}

/// A peer whose lease ran out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Eviction {
    /// The peer.
    pub peer: PeerId,
    /// The last epoch that it acknowledged.
    pub acknowledged: Epoch,
    /// How many unacknowledged frames were given up.
    pub frames: usize,
}

/// Sends one stream to many peers, so that a slow or absent one holds up no other.
///
/// A peer leaves only when its lease expires: never for a full outbox, a missing acknowledgement
/// or a lost link. Stores are touched only by [`join`](Self::join), [`resume`](Self::resume) and
/// [`commit`](Self::commit).
#[derive(Debug)]
pub struct Fanout<S> {
    config: FanoutConfig,
    members: BTreeMap<PeerId, Member<S>>,
    /// The stores of evicted peers, until they are cleared.
    abandoned: BTreeMap<PeerId, S>,
}

#[derive(Debug)]
struct Member<S> {
    driver: Driver,
    store: S,
    /// `None` for a lease too long for the clock.
    expiry: Option<Instant>,
}

impl<S: OutboxStore> Fanout<S> {
    /// A fan-out with no peers.
    pub fn new(config: FanoutConfig) -> Self {
        Self { config, members: BTreeMap::new(), abandoned: BTreeMap::new() }
    }

    /// Adds a new or evicted peer. Frames in `store` are dropped, and the peer starts from a
    /// snapshot, whatever epoch it claims.
    pub fn join(&mut self, peer: PeerId, mut store: S, now: Instant) -> Result<(), JoinError> {
        self.make_room(peer)?;
        clear(&mut store)?;
        self.admit(peer, store, Epoch::ZERO, now)?.start_fresh();
        Ok(())
    }

    /// Takes a peer back after this process has restarted, with the frames in `store` and a new
    /// lease. `applied` is as in [`Driver::new`].
    pub fn resume(
        &mut self,
        peer: PeerId,
        store: S,
        applied: Epoch,
        now: Instant,
    ) -> Result<(), JoinError> {
        self.make_room(peer)?;
        self.admit(peer, store, applied, now)?;
        Ok(())
    }

    fn make_room(&mut self, peer: PeerId) -> Result<(), JoinError> {
        if self.members.contains_key(&peer) {
            return Err(JoinError::AlreadyMember(peer));
        }
        // The peer may come back on the same storage, which must not be cleared under it later.
        self.abandoned.get_mut(&peer).map_or(Ok(()), clear)?;
        self.abandoned.remove(&peer);
        if self.members.len() + self.abandoned.len() >= self.config.peers {
            return Err(JoinError::TooManyPeers(self.config.peers));
        }
        Ok(())
    }

    fn admit(
        &mut self,
        peer: PeerId,
        mut store: S,
        applied: Epoch,
        now: Instant,
    ) -> Result<&mut Driver, StoreError> {
        let config = DriverConfig {
            seed: self.config.driver.seed ^ peer.get(),
            ..self.config.driver.clone()
        };
        let driver = Driver::new(Outbox::open(&mut store, self.config.limits)?, applied, config);
        let member = Member { driver, store, expiry: now.checked_add(self.config.lease) };
        Ok(&mut self.members.entry(peer).or_insert(member).driver)
    }

    /// Extends a peer's lease. Call it on every frame or heartbeat from the peer. Returns `false`
    /// if the peer is no member, and so must [`join`](Self::join).
    #[must_use]
    pub fn renew(&mut self, peer: PeerId, now: Instant) -> bool {
        let Some(member) = self.members.get_mut(&peer) else { return false };
        member.expiry =
            member.expiry.zip(now.checked_add(self.config.lease)).map(|(old, new)| old.max(new));
        true
    }

    /// A member's driver, to connect, feed and poll.
    pub fn driver(&mut self, peer: PeerId) -> Option<&mut Driver> {
        self.members.get_mut(&peer).map(|member| &mut member.driver)
    }

    /// Every member's driver, by rising id.
    pub fn drivers(&mut self) -> impl Iterator<Item = (PeerId, &mut Driver)> {
        self.members.iter_mut().map(|(peer, member)| (*peer, &mut member.driver))
    }

    /// Queues a frame for every peer that can take it, and returns those that cannot.
    ///
    /// For each of them, either [coalesce](Driver::coalesce), or [send](Driver::send) the frame
    /// again after [`Event::Writable`](crate::Event::Writable).
    #[must_use = "these peers have not been given the frame"]
    pub fn broadcast(&mut self, frame: &Frame) -> Vec<(PeerId, AppendError)> {
        self.drivers()
            .filter_map(|(peer, driver)| Some((peer, driver.send(frame.clone()).err()?)))
            .collect()
    }

    /// Commits each outbox and clears the stores of evicted peers. Returns the stores that
    /// failed, which the next call tries again; the others are not held up.
    #[must_use = "these peers get nothing new until their stores work"]
    pub fn commit(&mut self) -> Vec<(PeerId, StoreError)> {
        let mut failures = Vec::new();
        for (peer, Member { driver, store, .. }) in &mut self.members {
            failures.extend(driver.commit(store).err().map(|error| (*peer, error)));
        }
        self.abandoned.retain(|peer, store| {
            clear(store).map_err(|error| failures.push((*peer, error))).is_err()
        });
        failures
    }

    /// When to call [`handle_timeout`](Self::handle_timeout): the first lease or retry that is due.
    pub fn next_deadline(&self) -> Option<Instant> {
        let deadlines = |member: &Member<S>| [member.expiry, member.driver.next_deadline()];
        self.members.values().flat_map(deadlines).flatten().min()
    }

    /// Evicts the peers whose leases have expired, and runs the timers of the rest. The next
    /// [`commit`](Self::commit) clears the stores of those evicted.
    #[must_use = "close these peers' links, and withdraw their presence"]
    pub fn handle_timeout(&mut self, now: Instant) -> Vec<Eviction> {
        let mut evictions = Vec::new();
        let has_expired =
            |_: &PeerId, member: &mut Member<S>| member.expiry.is_some_and(|expiry| expiry <= now);
        for (peer, Member { driver, store, .. }) in self.members.extract_if(.., has_expired) {
            let outbox = driver.outbox();
            evictions.push(Eviction {
                peer,
                acknowledged: outbox.acknowledged(),
                frames: outbox.len(),
            });
            self.abandoned.insert(peer, store);
        }
        self.drivers().for_each(|(_, driver)| driver.handle_timeout(now));
        evictions
    }
}

fn clear(store: &mut impl OutboxStore) -> Result<(), StoreError> {
    store.commit(&Lane::ALL.map(|lane| Write::Truncate { lane, from: 0 }))
}
