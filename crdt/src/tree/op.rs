//! The operations of a tree.

use super::rank::Rank;
use super::{LeafKind, NodeId, Seed};
use crate::encoding::{Format, Part, Reader, Writer, ensure, list_delta};
use crate::id::Id;
use crate::{DecodeError, Delta, PeerId, TextDelta};

/// Edits of a [`Tree`](super::Tree).
#[derive(Clone, Debug)]
pub struct TreeDelta(pub(super) Vec<Op>);

list_delta!(TreeDelta, Format::TREE_DELTA);

impl TreeDelta {
    /// One delta for each operation. They may be applied in any order.
    pub fn into_parts(self) -> Vec<Self> {
        self.0.into_iter().map(|op| Self(vec![op])).collect()
    }

    /// Its highest counter, in the tree or in a leaf's text.
    pub fn last_counter(&self) -> u64 {
        self.0.iter().map(Op::last_counter).max().unwrap_or(0)
    }
}

#[derive(Clone, Debug)]
pub(super) struct Op {
    pub id: Id,
    /// The counter of the author's operation before this one, or 0.
    pub previous: u64,
    /// The node that it changes, or creates a child of.
    pub node: NodeId,
    pub action: Action,
}

#[derive(Clone, Debug)]
pub(super) enum Action {
    Create {
        rank: Rank,
        seed: Seed,
    },
    Remove,
    Reorder {
        rank: Rank,
    },
    /// `after` are the leaf's latest edits where this one was made.
    Edit {
        after: Vec<Id>,
        delta: Box<TextDelta>,
    },
}

impl Op {
    pub fn author(&self) -> Option<PeerId> {
        Some(self.id.peer)
    }

    pub fn last_counter(&self) -> u64 {
        let in_leaf =
            if let Action::Edit { delta, .. } = &self.action { delta.last_counter() } else { 0 };
        self.id.counter.max(in_leaf)
    }

    /// The operations that it cannot apply without.
    pub fn bases(&self) -> impl Iterator<Item = Id> {
        let after = if let Action::Edit { after, .. } = &self.action { &after[..] } else { &[] };
        self.node.0.into_iter().chain(after.iter().copied())
    }
}

const LEAF_KINDS: [LeafKind; 4] =
    [LeafKind::Token, LeafKind::Trivia, LeafKind::Raw, LeafKind::Error];

impl Part for Op {
    fn write(&self, writer: &mut Writer) {
        writer.link(self.id, self.previous);
        self.node.0.write(writer);
        match &self.action {
            Action::Create { rank, seed } => {
                let (kind, text) = match seed {
                    Seed::Leaf(kind, text) => (*kind as u8, text),
                    Seed::Element(name) => (4, name),
                };
                writer.byte(kind);
                rank.write(writer);
                writer.element(text);
            }
            Action::Remove => writer.byte(5),
            Action::Reorder { rank } => {
                writer.byte(6);
                rank.write(writer);
            }
            Action::Edit { after, delta } => {
                writer.byte(7);
                after.write(writer);
                writer.bytes(&delta.encode());
            }
        }
    }

    fn read(reader: &mut Reader<'_>) -> Result<Self, DecodeError> {
        let ((id, previous), node) = (reader.link()?, NodeId(Part::read(reader)?));
        let action = match reader.byte()? {
            kind @ 0..4 => Action::Create {
                rank: Part::read(reader)?,
                seed: Seed::Leaf(LEAF_KINDS[usize::from(kind)], reader.element()?),
            },
            4 => {
                Action::Create { rank: Part::read(reader)?, seed: Seed::Element(reader.element()?) }
            }
            5 => Action::Remove,
            6 => Action::Reorder { rank: Part::read(reader)? },
            7 => Action::Edit {
                after: Part::read(reader)?,
                delta: Box::new(TextDelta::decode(reader.bytes()?)?),
            },
            _ => return Err(DecodeError::BadData("an operation is unknown")),
        };
        let is_own = match &action {
            Action::Create { rank, .. } | Action::Reorder { rank } => rank.is_made_by(id),
            Action::Edit { delta, .. } => delta.is_by(id.peer) && delta.is_recordable(),
            Action::Remove => true,
        };
        ensure(is_own, "an operation holds another's work")?;
        let op = Self { id, previous, node, action };
        ensure(
            op.bases().all(|base| base.counter < id.counter),
            "an operation comes before its base",
        )?;
        Ok(op)
    }
}
