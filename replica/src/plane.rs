//! The keyed CRDT plane of lazily-ipc: cells that several peers write, with no hub.

mod link;
mod liveness;
mod read;
mod stamps;

use std::collections::{BTreeMap, BTreeSet};

use bytes::Bytes;
use syncline_wire::plain::{CrdtOp, CrdtSync, Payload, Stamp};
use syncline_wire::{Key, NameError, NodeId, PeerId};

pub use self::link::PlaneLink;
use crate::derived::{Observers, Sealed, Source, Touch};

/// Last-writer-wins cells that converge by exchanging `CrdtSync` frames.
///
/// A cell is identified by its key, and by its node id only if it has none. A key that is new here
/// materialises when it is ingested. Each write returns the frame that carries it.
///
/// ```
/// use syncline_replica::CrdtPlane;
/// use syncline_wire::PeerId;
///
/// let [mut ada, mut bob] = [1, 2].map(|peer| CrdtPlane::new(PeerId::new(peer)));
/// ada.set("title".parse()?, "Plan", 1_000)?;
///
/// // Ada only says what she has. Bob asks for what he lacks, and gets it.
/// let request = bob.answer(&ada.advertisement()).unwrap();
/// bob.ingest(&ada.answer(&request).unwrap())?;
/// assert_eq!(bob.bytes("title"), Some(&b"Plan"[..]));
/// assert_eq!(bob.answer(&ada.advertisement()), None);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug)]
pub struct CrdtPlane {
    peer: PeerId,
    keyed: BTreeMap<Key, Cell>,
    unkeyed: BTreeMap<NodeId, Cell>,
    /// Every write that is held, by its peer and its stamp.
    by_peer: BTreeMap<PeerId, BTreeSet<(Stamp, Address)>>,
    writes: usize,
    max_writes: usize,
    observers: Observers,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Address {
    Node(NodeId),
    Key(Key),
}

/// Each peer's latest write. Those that lost are kept and passed on too, or else frontiers would
/// never agree.
#[derive(Debug, Default)]
struct Cell(BTreeMap<PeerId, CrdtOp>);

impl Cell {
    fn winner(&self) -> Option<&CrdtOp> {
        self.0.values().max_by_key(|op| op.stamp)
    }
}

/// Why a [`CrdtPlane`] did not change.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum PlaneError {
    /// The plane could pass its limit.
    #[error("the plane would hold more than {0} writes")]
    TooLarge(usize),
    /// The cell has the very last stamp, so no write can follow it.
    #[error("no stamp is left for {0:?}")]
    ClockExhausted(Key),
    /// A document and a process make no key.
    #[error("bad document or process name: {0}")]
    Name(#[from] NameError),
    /// A process's name is more than one segment of a key.
    #[error("a process's name cannot contain \"/\"")]
    NestedProcess,
}

impl CrdtPlane {
    /// The most writes that it holds, one for each cell and peer, unless set otherwise.
    pub const DEFAULT_MAX_WRITES: usize = 1 << 22;

    /// An empty plane that writes as `peer`. To restore one, ingest what [`since`](Self::since) gave
    /// for an empty frontier.
    pub fn new(peer: PeerId) -> Self {
        Self::with_max_writes(peer, Self::DEFAULT_MAX_WRITES)
    }

    /// The same with another limit.
    pub fn with_max_writes(peer: PeerId, max_writes: usize) -> Self {
        let (keyed, unkeyed, by_peer, observers) = Default::default();
        Self { peer, keyed, unkeyed, by_peer, writes: 0, max_writes, observers }
    }

    /// Writes a cell at a time in microseconds since 1970. It supersedes every write seen so far,
    /// whatever their stamps.
    pub fn set(
        &mut self,
        key: Key,
        state: impl Into<Bytes>,
        now_micros: u64,
    ) -> Result<CrdtSync, PlaneError> {
        let latest = self.by_peer.get(&self.peer).and_then(BTreeSet::last).map(|(stamp, _)| *stamp);
        let seen = self.keyed.get(&key).and_then(Cell::winner).map(|op| op.stamp);
        let stamp = stamps::next(self.peer, &key, latest, seen, now_micros)
            .ok_or_else(|| PlaneError::ClockExhausted(key.clone()))?;
        // Some peers look at the node id before the key, and 0 is none of theirs.
        let (node, state) = (NodeId::new(0), Payload::Inline(state.into()));
        let ops = vec![CrdtOp { node, key: Some(key), stamp, state }];
        let frame = CrdtSync { frontier: Vec::new(), ops };
        self.ingest(&frame).map(|_| frame)
    }

    /// Merges a frame's writes, all or none, and returns how many were new. The frame's frontier is
    /// only a claim, and changes nothing.
    pub fn ingest(&mut self, frame: &CrdtSync) -> Result<usize, PlaneError> {
        let added = frame.ops.iter().filter(|op| self.held(&address(op), op.stamp.peer).is_none());
        if self.writes + added.count() > self.max_writes {
            return Err(PlaneError::TooLarge(self.max_writes));
        }
        Ok(frame.ops.iter().filter(|op| self.merge(op)).count())
    }

    fn held(&self, address: &Address, peer: PeerId) -> Option<&CrdtOp> {
        let cell = match address {
            Address::Key(key) => self.keyed.get(key),
            Address::Node(node) => self.unkeyed.get(node),
        };
        cell?.0.get(&peer)
    }

    fn merge(&mut self, op: &CrdtOp) -> bool {
        let (address, peer) = (address(op), op.stamp.peer);
        if self.held(&address, peer).is_some_and(|held| rank(held) >= rank(op)) {
            return false;
        }
        let (cell, node, touch) = match &op.key {
            Some(key) => (
                self.keyed.entry(key.clone()).or_default(),
                NodeId::new(0),
                Touch::Key(key.as_str()),
            ),
            None => (self.unkeyed.entry(op.node).or_default(), op.node, Touch::Node(op.node)),
        };
        let stamps = self.by_peer.entry(peer).or_default();
        match cell.0.insert(peer, CrdtOp { node, ..op.clone() }) {
            Some(old) => _ = stamps.remove(&(old.stamp, address.clone())),
            None => self.writes += 1,
        }
        stamps.insert((op.stamp, address));
        self.observers.touch(touch);
        true
    }

    /// A frame with no writes, and the highest stamp of those held from each peer.
    pub fn advertisement(&self) -> CrdtSync {
        let highest =
            |(peer, stamps): (&PeerId, &BTreeSet<(Stamp, _)>)| Some((*peer, stamps.last()?.0));
        CrdtSync { frontier: self.by_peer.iter().filter_map(highest).collect(), ops: Vec::new() }
    }

    /// The same with the writes beyond a frontier, each peer's in the order of their stamps.
    ///
    /// A frontier cannot show a hole. So send frames through a `Driver`, which loses none, or now
    /// and then send everything, by passing an empty frontier.
    pub fn since(&self, frontier: &[(PeerId, Stamp)]) -> CrdtSync {
        let known: BTreeMap<PeerId, Stamp> = frontier.iter().copied().collect();
        let mut frame = self.advertisement();
        for (peer, stamps) in &self.by_peer {
            let news = stamps.iter().rev().take_while(|(stamp, _)| Some(stamp) > known.get(peer));
            let news: Vec<_> = news.filter_map(|(_, address)| self.held(address, *peer)).collect();
            frame.ops.extend(news.into_iter().rev().cloned());
        }
        frame
    }

    /// What to send back after ingesting a frame: the writes that its sender lacks, and a frontier
    /// that asks for those that it has claimed but not sent. `None` once both agree.
    pub fn answer(&self, frame: &CrdtSync) -> Option<CrdtSync> {
        // With writes, an empty frontier means an unchanged one.
        if frame.frontier.is_empty() && !frame.ops.is_empty() {
            return None;
        }
        let answer = self.since(&frame.frontier);
        let held: BTreeMap<PeerId, Stamp> = answer.frontier.iter().copied().collect();
        let lacks = frame.frontier.iter().any(|(peer, stamp)| Some(stamp) > held.get(peer));
        (lacks || !answer.ops.is_empty()).then_some(answer)
    }
}

fn address(op: &CrdtOp) -> Address {
    op.key.clone().map_or(Address::Node(op.node), Address::Key)
}

/// A peer that uses one stamp twice is at fault, but everyone must still pick the same write.
fn rank(op: &CrdtOp) -> impl Ord {
    match &op.state {
        Payload::Inline(bytes) => (op.stamp, Ok(bytes)),
        Payload::SharedBlob(blob) => (op.stamp, Err((blob.checksum, blob.generation, blob.offset))),
    }
}

impl Source for CrdtPlane {}

impl Sealed for CrdtPlane {
    fn observers(&self) -> &Observers {
        &self.observers
    }
}
