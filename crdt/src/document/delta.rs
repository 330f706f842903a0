//! Edits to a document, in the form that travels. A node is named by any operation that has created it.

use compact_str::CompactString;
use smallvec::SmallVec;

use super::NodeKind;
use crate::encoding::Format;
use crate::id::{Anchor, Id};
use crate::{DecodeError, Delta, JsonValue, PeerId, RichTextDelta};

/// Edits of a [`Document`](super::Document).
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct DocumentDelta {
    pub(super) links: SmallVec<[Link; 1]>,
    pub(super) ops: Vec<Op>,
    /// The edits of texts, which come after the other operations.
    pub(super) leaves: Vec<(Id, RichTextDelta)>,
    /// They change nothing, and are there for a rebase.
    pub(super) vacated: Vec<Vacated>,
    /// Whether it leaves out overwritten values. It then links every author, so that what overwrote them is not missed.
    pub(super) is_catch_up: bool,
}

#[doc(hidden)]
impl DocumentDelta {
    /// The same in all of its texts, which share one clock.
    pub fn authorship(&self) -> impl Iterator<Item = crate::Insertion> {
        self.leaves.iter().flat_map(|(_, delta)| delta.authorship())
    }

    /// Whether it edits nothing but texts.
    pub fn is_typing(&self) -> bool {
        self.ops.is_empty()
    }
}

/// The delta takes a replica that has an author's operations up to `from` on to `to`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Link {
    pub peer: PeerId,
    pub from: u64,
    pub to: u64,
}

/// A key of a map that a move or a removal has left free, and the operation that had filled it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Vacated {
    pub placement: Id,
    pub parent: Option<Id>,
    pub key: CompactString,
}

/// One tick. All that it names is older.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Op {
    pub id: Id,
    pub action: Action,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Action {
    /// Only a plain value starts with one. Other nodes start empty.
    Create {
        to: Target,
        kind: NodeKind,
        value: JsonValue,
    },
    /// Only a move that `revives` takes a node that has been removed.
    Move {
        node: Id,
        to: Target,
        revives: bool,
    },
    /// `seen` are the moves that had brought nodes into it, in order. What others bring in goes back.
    Remove {
        node: Id,
        seen: Vec<Id>,
    },
    /// An undo counts as `age` ticks older than it is, so that it loses to whatever beats the write that it takes back.
    Set {
        node: Id,
        value: JsonValue,
        age: u64,
    },
    Add {
        node: Id,
        amount: i64,
    },
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Target {
    /// `None` for the root.
    pub parent: Option<Id>,
    pub at: At,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum At {
    /// With a generation, which is above that of each node that the author has seen under the key.
    Key(CompactString, u64),
    /// Beside the slot that an operation has made in the list.
    Slot(Anchor),
}

#[derive(Clone, Debug)]
pub(super) enum Recorded {
    Op(Op),
    Leaf(Id, RichTextDelta),
    Vacated(Vacated),
}

impl Action {
    pub fn target(&self) -> Option<&Target> {
        if let Self::Create { to, .. } | Self::Move { to, .. } = self { Some(to) } else { None }
    }

    /// The node that it changes, unless it creates one.
    pub fn node(&self) -> Option<Id> {
        match self {
            Self::Create { .. } => None,
            Self::Move { node, .. }
            | Self::Remove { node, .. }
            | Self::Set { node, .. }
            | Self::Add { node, .. } => Some(*node),
        }
    }

    pub fn parts_mut(&mut self) -> (Option<&mut Id>, Option<&mut Target>) {
        match self {
            Self::Create { to, .. } => (None, Some(to)),
            Self::Move { node, to, .. } => (Some(node), Some(to)),
            Self::Remove { node, .. } | Self::Set { node, .. } | Self::Add { node, .. } => {
                (Some(node), None)
            }
        }
    }
}

impl DocumentDelta {
    pub(super) fn of(link: Link, recorded: Vec<Recorded>) -> Self {
        let mut delta = Self::default();
        delta.links.extend((!recorded.is_empty()).then_some(link));
        // This reuses the allocation.
        let ops = recorded.into_iter().filter_map(|part| {
            match part {
                Recorded::Op(op) => return Some(op),
                Recorded::Leaf(node, edits) => delta.add_leaf(node, edits),
                Recorded::Vacated(vacated) => delta.vacated.push(vacated),
            }
            None
        });
        delta.ops = ops.collect();
        delta
    }

    fn add_leaf(&mut self, node: Id, edits: RichTextDelta) {
        match self.leaves.last_mut() {
            Some((last, earlier)) if *last == node => earlier.append(edits),
            _ => self.leaves.push((node, edits)),
        }
    }

    /// The first id of each operation, and its last counter.
    pub(super) fn ticks(&self) -> impl Iterator<Item = (Id, u64)> {
        let leaves = self.leaves.iter().flat_map(|(_, edits)| edits.ticks());
        self.ops.iter().map(|op| (op.id, op.id.counter)).chain(leaves)
    }

    /// Whether it holds only what [`record`](crate::Crdt::record) can produce. Require this of a writer that is not trusted.
    pub fn is_recordable(&self) -> bool {
        !self.is_catch_up
            && self.leaves.iter().all(|(_, edits)| edits.is_recordable())
            && self.ticks().map(|(_, last)| last).max().unwrap_or(0) == self.last_counter()
    }

    /// Applying it moves a clock this far.
    pub fn last_counter(&self) -> u64 {
        self.links.iter().map(|link| link.to).max().unwrap_or(0)
    }
}

impl Delta for DocumentDelta {
    fn encode(&self) -> Vec<u8> {
        Format::DOCUMENT_DELTA.encode(self)
    }

    fn decode(bytes: &[u8]) -> Result<Self, DecodeError> {
        Format::DOCUMENT_DELTA.decode(bytes)
    }

    fn is_empty(&self) -> bool {
        self.links.is_empty()
    }

    fn append(&mut self, later: Self) {
        for link in later.links {
            match self.links.last_mut() {
                Some(last) if (last.peer, last.to) == (link.peer, link.from) => last.to = link.to,
                _ => self.links.push(link),
            }
        }
        self.ops.extend(later.ops);
        self.vacated.extend(later.vacated);
        later.leaves.into_iter().for_each(|(node, edits)| self.add_leaf(node, edits));
        self.is_catch_up |= later.is_catch_up;
    }

    fn is_by(&self, peer: PeerId) -> bool {
        self.links.iter().all(|link| link.peer == peer || link.from == link.to)
            && self.ticks().all(|(id, _)| id.peer == peer)
    }
}
