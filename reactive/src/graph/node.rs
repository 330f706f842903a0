//! What the graph keeps for each node.

use super::Graph;
use super::edges::NONE;
use super::pulling::Ran;
use super::values::Place;

/// Runs the node with this index, and keeps its result.
pub(super) type Body = Box<dyn FnMut(&mut Graph, u32) -> Ran + Send>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    Source,
    Computed,
    Effect,
    Disposed,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Staleness {
    Fresh,
    /// An input may have changed.
    Doubted,
    /// One has, or it has no value.
    Stale,
}

pub(super) struct Node {
    /// It is taken out while it runs.
    pub(super) body: Option<Body>,
    /// The run that has read it last, so that a second read adds no edge.
    pub(super) read_in: u64,
    pub(super) generation: u32,
    pub(super) place: Place,
    pub(super) first_input: u32,
    pub(super) first_reader: u32,
    pub(super) kind: Kind,
    pub(super) staleness: Staleness,
    /// Whether all that reads it has been marked, and the effects there queued. A write need go no further.
    pub(super) has_told: bool,
    /// It is being checked or run, so reaching it again is a cycle.
    pub(super) is_busy: bool,
    pub(super) is_eager: bool,
    pub(super) has_cleanups: bool,
}

impl Node {
    #[inline]
    pub(super) fn new(kind: Kind, place: Place, body: Option<Body>) -> Self {
        Self {
            body,
            read_in: 0,
            generation: 0,
            place,
            first_input: NONE,
            first_reader: NONE,
            kind,
            staleness: if kind == Kind::Source { Staleness::Fresh } else { Staleness::Stale },
            has_told: false,
            is_busy: false,
            is_eager: kind == Kind::Effect,
            has_cleanups: false,
        }
    }
}
