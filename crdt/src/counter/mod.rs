//! A counter that goes up and down.

mod delta;
mod rebase;
mod revert;
mod share;

use std::collections::BTreeMap;

pub use delta::CounterDelta;
use delta::Update;
pub(crate) use rebase::Footing;
use share::Share;

use crate::encoding::{Format, Reader, Writer, ensure, read_block, seal, write_block};
use crate::{ApplyError, Crdt, DecodeError, EditError, PeerId, Version};

/// A PN-counter: the sum of everything that every peer has added, negative amounts included.
///
/// ```
/// use syncline_crdt::{Counter, Crdt, PeerId};
///
/// let mut ada = Counter::new(PeerId::new(1));
/// let mut bob = Counter::new(PeerId::new(2));
/// let (added, delta) = ada.record(|stock| stock.add(5));
/// added?;
/// bob.add(-2)?;
/// bob.apply(&delta)?;
/// assert_eq!(bob.value(), 3);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug)]
pub struct Counter {
    peer: PeerId,
    /// Counts this peer's additions alone. Order across peers means nothing to a sum, and this
    /// way nobody else can exhaust the clock.
    clock: u64,
    shares: BTreeMap<PeerId, Share>,
    value: i128,
}

impl Counter {
    /// A counter at zero that edits as `peer`.
    pub fn new(peer: PeerId) -> Self {
        Self { peer, clock: 0, shares: BTreeMap::new(), value: 0 }
    }

    /// The sum of all additions.
    pub fn value(&self) -> i128 {
        self.value
    }

    /// Adds `amount`, which may be negative. One peer's net total is limited to ±2⁹⁴.
    pub fn add(&mut self, amount: i64) -> Result<(), EditError> {
        let last = self.clock.checked_add(1).ok_or(EditError::ClockExhausted)?;
        let total = self.share(self.peer).total() + i128::from(amount);
        self.adopt(self.peer, Share::new(last, total).ok_or(EditError::TooLarge)?);
        Ok(())
    }

    fn share(&self, peer: PeerId) -> Share {
        self.shares.get(&peer).copied().unwrap_or_default()
    }

    /// Takes `share` as the peer's, unless a later one is known.
    fn adopt(&mut self, peer: PeerId, share: Share) {
        let known = self.shares.entry(peer).or_default();
        if share.last() <= known.last() {
            return;
        }
        self.value += share.total() - known.total();
        *known = share;
        if peer == self.peer {
            self.advance_clock(share.last());
        }
    }

    /// Whether each addition in a [recorded](Crdt::record) delta comes right after its author's
    /// latest here. A delta carries its author's total, so one that was made without an addition
    /// that is here would undo that addition.
    pub fn check_in_order(&self, delta: &CounterDelta) -> Result<(), ApplyError> {
        let mut reached = BTreeMap::new();
        for &Update { author: peer, previous: counter, share } in &delta.updates {
            let known =
                reached.insert(peer, share.last()).unwrap_or_else(|| self.share(peer).last());
            if counter < known {
                return Err(ApplyError::Forked { peer, counter });
            }
        }
        self.check(delta)
    }
}

impl Crdt for Counter {
    type Delta = CounterDelta;
    type Version = Version;

    fn peer(&self) -> PeerId {
        self.peer
    }

    fn version(&self) -> Version {
        self.shares.iter().map(|(peer, share)| (*peer, share.last())).collect()
    }

    /// A share is whole in itself, so it builds on nothing.
    fn delta_since(&self, version: &Version) -> CounterDelta {
        let news = self.shares.iter().filter(|(peer, share)| share.last() > version.get(**peer));
        CounterDelta {
            updates: news.map(|(&author, &share)| Update { author, previous: 0, share }).collect(),
        }
    }

    fn new(peer: PeerId) -> Self {
        Self::new(peer)
    }

    fn record<R>(&mut self, edit: impl FnOnce(&mut Self) -> R) -> (R, CounterDelta) {
        let author = self.peer;
        let previous = self.share(author).last();
        let result = edit(self);
        let share = self.share(author);
        let update = (share.last() > previous).then_some(Update { author, previous, share });
        (result, CounterDelta { updates: update.into_iter().collect() })
    }

    fn check(&self, delta: &CounterDelta) -> Result<(), ApplyError> {
        let mut reached = BTreeMap::new();
        for &Update { author, previous, share } in &delta.updates {
            let last = reached.entry(author).or_insert_with(|| self.share(author).last());
            if previous > *last {
                return Err(ApplyError::MissingBase { peer: author, counter: previous });
            }
            *last = share.last().max(*last);
        }
        Ok(())
    }

    fn apply(&mut self, delta: &CounterDelta) -> Result<(), ApplyError> {
        self.check(delta)?;
        for update in &delta.updates {
            self.adopt(update.author, update.share);
        }
        Ok(())
    }

    fn encode(&self) -> Vec<u8> {
        let mut shares = Writer::default();
        for (&peer, share) in &self.shares {
            shares.peer(peer);
            share.write(&mut shares);
        }
        let mut writer = Format::COUNTER_SNAPSHOT.writer();
        write_block(&mut writer, shares.as_slice());
        seal(writer)
    }

    fn decode(peer: PeerId, bytes: &[u8]) -> Result<Self, DecodeError> {
        let mut reader = Format::COUNTER_SNAPSHOT.sealed_reader(bytes)?;
        let block = read_block(&mut reader)?;
        reader.finish()?;
        let mut shares = Reader::new(&block);
        let mut counter = Self::new(peer);
        while !shares.is_empty() {
            let author = shares.peer()?;
            ensure(!counter.shares.contains_key(&author), "a peer is listed twice")?;
            counter.adopt(author, Share::read(&mut shares)?);
        }
        Ok(counter)
    }

    fn clock(&self) -> u64 {
        self.clock
    }

    fn advance_clock(&mut self, at_least: u64) {
        self.clock = self.clock.max(at_least);
    }
}
