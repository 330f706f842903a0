//! Nested JSON that merges.
//!
//! A node stands where its *placement* says: its creation, or the latest move or removal that took effect. Creations
//! commute. Moves and removals do not, so they take effect in the order of their ids, and a late one has those after it
//! undone and done again, as in Kleppmann's replicated tree. Texts are [`RichText`](crate::RichText)s on the document's
//! clock.

mod apply;
mod author;
mod check;
mod codec;
mod delta;
mod edit;
mod identified;
mod list;
mod moves;
mod nodes;
mod patch;
mod path;
mod read;
mod rebase;
mod revert;
mod since;
mod update;

use std::collections::BTreeMap;
use std::fmt;

pub use delta::DocumentDelta;
use delta::{Link, Recorded};
pub use edit::DocumentEdit;
use foldhash::HashMap;
use moves::Performed;
pub use nodes::NodeKind;
use nodes::{Body, Logged, Node, NodeIndex, OpIndex};
pub use patch::DocumentPatch;
pub use path::pointer_step;
use revert::Journal;

use crate::id::Id;
use crate::recording::Recording;
use crate::{ApplyError, Crdt, DecodeError, PeerId, Version};

/// A JSON object of maps, lists, texts, rich texts, counters and plain values, each of which merges.
///
/// Paths are JSON Pointers, such as `/todo/0/title`. One may also start at a node's [`id`](Self::id), as in
/// `7@42/title`, which finds the node wherever it has moved.
///
/// ```
/// use serde_json::json;
/// use syncline_crdt::{Crdt, Document, PeerId};
///
/// let mut ada = Document::new(PeerId::new(1));
/// ada.update(&json!({ "todo": [{ "title": "Fix" }], "done": [] }))?;
/// let mut bob = ada.fork(PeerId::new(2));
/// ada.move_to("/todo/0", "/done/0")?;
/// bob.set("/todo/0/title", "Fix the door")?;
/// ada.merge(&bob)?;
/// assert_eq!(ada.value().to_string(), r#"{"done":[{"title":"Fix the door"}],"todo":[]}"#);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
pub struct Document {
    peer: PeerId,
    clock: u64,
    authors: BTreeMap<PeerId, Author>,
    /// In order of arrival. Of the writes to a value, only its node keeps the latest.
    ops: Vec<Logged>,
    nodes: Vec<Node>,
    /// The nodes that several peers can create, by their ids.
    shared: HashMap<Id, NodeIndex>,
    /// The moves and removals, by rising id.
    moves: Vec<Performed>,
    recording: Recording<Recorded>,
    /// Set within [`with_patches`](Self::with_patches).
    patches: Option<Vec<DocumentPatch>>,
    /// Set while edits are observed.
    journal: Option<Journal>,
}

#[derive(Clone, Default)]
struct Author {
    latest: u64,
    /// By rising counter.
    ops: Vec<(u64, OpIndex)>,
}

impl Document {
    /// No edit puts a node deeper than this.
    pub const MAX_DEPTH: usize = 64;

    /// Concurrent moves can add up to more than any edit may. Whatever is below this is not shown.
    const SHOWN_DEPTH: usize = 72;

    /// An empty object that edits as `peer`.
    pub fn new(peer: PeerId) -> Self {
        let (clock, authors, ops, shared, moves, recording, patches, journal) = Default::default();
        Self {
            peer,
            clock,
            authors,
            ops,
            nodes: vec![Node::root()],
            shared,
            moves,
            recording,
            patches,
            journal,
        }
    }

    fn latest(&self, peer: PeerId) -> u64 {
        self.authors.get(&peer).map_or(0, |author| author.latest)
    }

    fn reach(&mut self, Id { counter, peer }: Id) {
        let author = self.authors.entry(peer).or_default();
        (author.latest, self.clock) = (author.latest.max(counter), self.clock.max(counter));
    }

    fn find_op(&self, id: Id) -> Option<OpIndex> {
        let ops = &self.authors.get(&id.peer)?.ops;
        Some(ops[ops.binary_search_by_key(&id.counter, |(counter, _)| *counter).ok()?].1)
    }
}

impl Crdt for Document {
    type Delta = DocumentDelta;
    type Version = Version;

    fn new(peer: PeerId) -> Self {
        Self::new(peer)
    }

    fn peer(&self) -> PeerId {
        self.peer
    }

    fn version(&self) -> Version {
        self.authors.iter().map(|(peer, author)| (*peer, author.latest)).collect()
    }

    fn delta_since(&self, version: &Version) -> DocumentDelta {
        self.since(version)
    }

    fn fork(&self, peer: PeerId) -> Self {
        let mut fork = Self { peer, patches: None, journal: None, ..self.clone() };
        for node in &mut fork.nodes {
            if let Body::Text(text) | Body::RichText(text) = &mut node.body {
                **text = text.fork(peer);
            }
        }
        fork
    }

    fn record<R>(&mut self, edit: impl FnOnce(&mut Self) -> R) -> (R, DocumentDelta) {
        let (from, enclosing) = (self.latest(self.peer), self.recording.begin());
        let result = edit(self);
        let link = Link { peer: self.peer, from, to: self.latest(self.peer) };
        (result, DocumentDelta::of(link, self.recording.end(enclosing)))
    }

    fn check(&self, delta: &DocumentDelta) -> Result<(), ApplyError> {
        self.prepare(delta).map(drop)
    }

    fn apply(&mut self, delta: &DocumentDelta) -> Result<(), ApplyError> {
        self.prepare(delta).map(|news| self.take_in(news, delta))
    }

    fn encode(&self) -> Vec<u8> {
        self.save()
    }

    fn decode(peer: PeerId, bytes: &[u8]) -> Result<Self, DecodeError> {
        Self::load(peer, bytes)
    }

    fn clock(&self) -> u64 {
        self.clock
    }

    fn advance_clock(&mut self, at_least: u64) {
        self.clock = self.clock.max(at_least);
    }
}

impl fmt::Debug for Document {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Document")
            .field("peer", &self.peer)
            .field("clock", &self.clock)
            .field("value", &self.value())
            .finish()
    }
}
