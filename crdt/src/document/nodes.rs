//! The nodes of a document, and where each stands.

use std::fmt;
use std::hash::Hasher;

use compact_str::CompactString;
use foldhash::HashMap;
use serde::{Deserialize, Serialize};
use siphasher::sip128::{Hasher128, SipHasher13};
use smallvec::SmallVec;

use super::Document;
use super::delta::{Action, At, Op};
use super::list::List;
use crate::id::Id;
use crate::slots::Slot;
use crate::{JsonValue, PeerId, RichText};

pub(super) type NodeIndex = u32;
pub(super) type OpIndex = u32;

pub(super) const ROOT: NodeIndex = 0;
pub(super) const ROOT_ID: Id = Id::new(0, PeerId::new(0));

/// What a node of a [`Document`] is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum NodeKind {
    /// A string, a number, a boolean or `null`. Of concurrent writes, one wins.
    Value,
    /// The sum of everyone's additions. It reads as a number.
    Counter,
    /// Characters that merge. It reads as a string.
    Text,
    /// A [`RichText`]. It reads as a Quill delta.
    RichText,
    /// An array.
    List,
    /// An object.
    Map,
}

#[derive(Clone)]
pub(super) struct Node {
    pub id: Id,
    /// Its creation that arrived first, by which local operations name it; and the least id of any.
    pub creation: OpIndex,
    pub earliest: Id,
    /// Of no meaning for the root.
    pub placement: OpIndex,
    pub body: Body,
}

#[derive(Clone)]
pub(super) enum Body {
    Value(JsonValue, Write),
    Counter(i128),
    Text(Box<RichText>),
    RichText(Box<RichText>),
    List(Box<List>),
    Map(HashMap<CompactString, Entry>),
}

/// The operation that has written a plain value, and the counter that it counts as having. The greatest wins.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Write {
    pub rank: u64,
    pub by: Id,
}

/// One key of a map.
#[derive(Clone, Default)]
pub(super) struct Entry {
    /// There are several only after concurrent writes. One of them is shown.
    pub occupants: SmallVec<[NodeIndex; 2]>,
    pub next_generation: u64,
    /// Whether a move has depended on who was here.
    pub is_contested: bool,
}

/// An operation, with what its ids stand for here.
#[derive(Clone)]
pub(super) struct Logged {
    pub op: Op,
    pub node: NodeIndex,
    /// For one with a target: that node, and the slot that it has made if that is a list.
    pub parent: NodeIndex,
    pub slot: Slot,
    /// For a move: the placement that it last took over from.
    pub displaced: OpIndex,
}

impl Node {
    pub fn root() -> Self {
        Self {
            id: ROOT_ID,
            creation: 0,
            earliest: ROOT_ID,
            placement: 0,
            body: Body::Map(HashMap::default()),
        }
    }

    pub fn kind(&self) -> NodeKind {
        match self.body {
            Body::Value(..) => NodeKind::Value,
            Body::Counter(_) => NodeKind::Counter,
            Body::Text(_) => NodeKind::Text,
            Body::RichText(_) => NodeKind::RichText,
            Body::List(_) => NodeKind::List,
            Body::Map(_) => NodeKind::Map,
        }
    }
}

/// The id of what is created under a key, which is the same for all who create it there. A plain value has its creation's.
pub(super) fn shared_id(parent: Id, at: &At, kind: NodeKind) -> Option<Id> {
    let At::Key(key, generation) = at else { return None };
    (kind != NodeKind::Value).then(|| {
        let mut hasher = SipHasher13::new();
        let numbers = [parent.counter, parent.peer.get(), *generation, kind as u64];
        numbers.iter().for_each(|number| hasher.write(&number.to_le_bytes()));
        hasher.write(key.as_bytes());
        let (counter, peer) = hasher.finish128().as_u64();
        Id::new(counter, PeerId::new(peer))
    })
}

impl Document {
    pub(super) fn node(&self, node: NodeIndex) -> &Node {
        &self.nodes[node as usize]
    }

    pub(super) fn body_mut(&mut self, node: NodeIndex) -> &mut Body {
        &mut self.nodes[node as usize].body
    }

    pub(super) fn op(&self, op: OpIndex) -> &Logged {
        &self.ops[op as usize]
    }

    /// The node that an operation has created.
    pub(super) fn created_by(&self, id: Id) -> Option<NodeIndex> {
        let logged = self.op(self.find_op(id)?);
        matches!(logged.op.action, Action::Create { .. }).then_some(logged.node)
    }

    /// How an operation names a node, unless that is the root.
    pub(super) fn name(&self, node: NodeIndex) -> Option<Id> {
        (node != ROOT).then(|| self.op(self.node(node).creation).op.id)
    }

    /// Where a node stands, unless it is the root or has been removed.
    pub(super) fn standing(&self, node: NodeIndex) -> Option<(&Logged, &At)> {
        let placement = (node != ROOT).then(|| self.op(self.node(node).placement))?;
        Some((placement, &placement.op.action.target()?.at))
    }

    /// The node, and those above it.
    pub(super) fn ancestry(&self, node: NodeIndex) -> impl Iterator<Item = NodeIndex> {
        let parent = |node: &NodeIndex| self.standing(*node).map(|(placement, _)| placement.parent);
        std::iter::successors(Some(node), parent).take(Self::SHOWN_DEPTH + 1)
    }

    /// How far a node is below the root, unless it or one above it has been removed.
    pub(super) fn depth(&self, node: NodeIndex) -> Option<usize> {
        self.ancestry(node).position(|above| above == ROOT)
    }

    pub(super) fn entry(&self, map: NodeIndex, key: &str) -> Option<&Entry> {
        if let Body::Map(entries) = &self.node(map).body { entries.get(key) } else { None }
    }

    /// The occupant that is shown: the one put there knowing most, and then the one whose loss would cost most.
    pub(super) fn winner(&self, entry: &Entry) -> Option<NodeIndex> {
        if let [only] = entry.occupants[..] {
            return Some(only);
        }
        entry.occupants.iter().copied().max_by_key(|&node| {
            let Op { action, .. } = &self.op(self.node(node).placement).op;
            let generation = match action.target().map(|target| &target.at) {
                Some(At::Key(_, generation)) => *generation,
                _ => 0,
            };
            (
                generation,
                matches!(action, Action::Move { .. }),
                self.node(node).kind(),
                self.node(node).id,
            )
        })
    }

    /// Every child, shown or not, in no order.
    pub(super) fn for_each_child(&self, node: NodeIndex, visit: impl FnMut(NodeIndex)) {
        match &self.node(node).body {
            Body::List(list) => list.iter().for_each(visit),
            Body::Map(entries) => {
                entries.values().flat_map(|it| it.occupants.iter().copied()).for_each(visit)
            }
            _ => {}
        }
    }

    /// All that is below a node, level by level, each with how far below.
    pub(super) fn descendants(&self, node: NodeIndex) -> Vec<(usize, NodeIndex)> {
        let (mut found, mut next) = (Vec::new(), 0);
        self.for_each_child(node, |child| found.push((1, child)));
        while let Some(&(depth, node)) = found.get(next) {
            self.for_each_child(node, |child| found.push((depth + 1, child)));
            next += 1;
        }
        found
    }

    pub(super) fn height(&self, node: NodeIndex) -> usize {
        self.descendants(node).last().map_or(0, |(depth, _)| *depth)
    }

    /// Enters a node where its placement says, or takes it out of there.
    pub(super) fn settle(&mut self, node: NodeIndex, is_there: bool) {
        let Logged { op, parent, slot, .. } = &self.ops[self.node(node).placement as usize];
        match (op.action.target().map(|target| &target.at), &mut self.nodes[*parent as usize].body)
        {
            (Some(At::Slot(_)), Body::List(list)) => list.slots.fill(*slot, is_there),
            (Some(At::Key(key, _)), Body::Map(entries)) => match entries.get_mut(key) {
                Some(entry) if is_there => entry.occupants.push(node),
                Some(entry) => entry.occupants.retain(|other| *other != node),
                None => {}
            },
            _ => {}
        }
    }
}

impl fmt::Display for NodeKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Value => "plain value",
            Self::Counter => "counter",
            Self::Text => "text",
            Self::RichText => "rich text",
            Self::List => "list",
            Self::Map => "map",
        })
    }
}
