//! Edits to a text, in the form that travels.

mod codec;
mod mark;

use std::borrow::Cow;

pub(super) use codec::{read_ops, write_ops};
use compact_str::CompactString;
pub(super) use mark::{Effect, Mark, Style, StyleKey};
use smallvec::SmallVec;

use super::Direction;
use crate::encoding::Format;
use crate::id::{Anchor, Id};
use crate::{DecodeError, Delta, PeerId};

/// Insertions into and deletions from a [`Text`](crate::Text). A keystroke needs no allocation.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct TextDelta {
    pub(super) ops: Ops,
}

pub(super) type Ops = SmallVec<[Op; 1]>;

/// Consecutive ticks of one author, one per character inserted or deleted.
///
/// Whoever makes one ensures that it has a tick, that all its counters are in range, and that its
/// own id has a greater counter than those that it names.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Op {
    /// The id of the first tick.
    pub id: Id,
    pub len: u32,
    /// The counter of the author's operation before this one, or 0. Lamport counters have gaps, so
    /// without it a lost operation would go unnoticed.
    pub previous: u64,
    pub action: Action,
}

/// A tag of its own is quicker to write and to match than a niche.
#[derive(Clone, Debug, PartialEq, Eq)]
#[repr(u64)]
pub(super) enum Action {
    Insert {
        origin: Anchor,
        text: CompactString,
    },
    /// Inserts characters whose text a snapshot has dropped. The same delta must delete them.
    InsertBlank {
        origin: Anchor,
    },
    /// Stands for all of the author's collected operations, of which this tick was the latest.
    Collected,
    /// Deletes the characters with consecutive ids from `target` up.
    Delete {
        target: Id,
        direction: Direction,
    },
    /// Formats a rich text, in one tick.
    Mark(Box<Mark>),
}

/// The text of one ASCII character. Its length is known when compiling, so it is built in place.
#[inline(always)]
pub(super) fn keystroke(byte: u8) -> CompactString {
    CompactString::new(char::from(byte & 0x7f).encode_utf8(&mut [0; 4]))
}

impl TextDelta {
    #[inline(always)]
    pub(super) fn of(op: Op) -> Self {
        Self { ops: Ops::from_buf([op]) }
    }

    /// Whether it holds only what [`record`](crate::Crdt::record) can produce: no blanks and no
    /// collection marks. Require this of a writer that is not trusted.
    pub fn is_recordable(&self) -> bool {
        !self
            .ops
            .iter()
            .any(|op| matches!(op.action, Action::InsertBlank { .. } | Action::Collected))
    }

    /// The highest counter of any operation, or 0. Applying the delta moves a clock that far.
    pub fn last_counter(&self) -> u64 {
        self.ops.iter().map(Op::last).max().unwrap_or(0)
    }
}

impl Op {
    /// The mark that an author's operations have been collected as far as `id`.
    pub fn collected(id: Id) -> Self {
        Self { id, len: 1, previous: 0, action: Action::Collected }
    }

    /// A key that sorts operations after all that they build on. A run needs only its origin,
    /// while a deletion may end on a character that is newer than its own first tick.
    pub fn causal_rank(&self) -> Id {
        match self.action {
            Action::Delete { .. } => self.id.plus(self.len - 1),
            _ => self.id,
        }
    }

    /// The counter of the last tick.
    pub fn last(&self) -> u64 {
        self.id.last_of(self.len)
    }

    /// The part that is news to a replica which knows the author up to the counter `known`.
    #[inline]
    pub fn after(&self, known: u64) -> Option<Cow<'_, Self>> {
        if known < self.id.counter {
            Some(Cow::Borrowed(self))
        } else if known < self.last() {
            Some(Cow::Owned(self.without_first((known - self.id.counter) as u32 + 1)))
        } else {
            None
        }
    }

    #[cold]
    fn without_first(&self, ticks: u32) -> Self {
        let before = self.id.plus(ticks - 1);
        let action = match &self.action {
            Action::Insert { text, .. } => Action::Insert {
                origin: Anchor::After(before),
                text: text.chars().skip(ticks as usize).collect(),
            },
            Action::InsertBlank { .. } => Action::InsertBlank { origin: Anchor::After(before) },
            Action::Collected | Action::Mark(_) => self.action.clone(),
            &Action::Delete { target, direction } => Action::Delete {
                target: if direction == Direction::Forward { target.plus(ticks) } else { target },
                direction,
            },
        };
        Self { id: before.plus(1), len: self.len - ticks, previous: before.counter, action }
    }
}

impl TextDelta {
    const fn format<const RICH: bool>() -> Format {
        if RICH { Format::RICH_TEXT_DELTA } else { Format::TEXT_DELTA }
    }

    pub(super) fn encode_as<const RICH: bool>(&self) -> Vec<u8> {
        let mut writer = Self::format::<RICH>().writer();
        write_ops(&mut writer, &self.ops);
        writer.into_vec()
    }

    #[inline(always)]
    pub(super) fn decode_as<const RICH: bool>(bytes: &[u8]) -> Result<Self, DecodeError> {
        let mut reader = Self::format::<RICH>().reader(bytes)?;
        let ops = read_ops::<RICH>(&mut reader)?;
        reader.finish()?;
        Ok(Self { ops })
    }
}

impl Delta for TextDelta {
    fn encode(&self) -> Vec<u8> {
        self.encode_as::<false>()
    }

    #[inline]
    fn decode(bytes: &[u8]) -> Result<Self, DecodeError> {
        Self::decode_as::<false>(bytes)
    }

    fn is_empty(&self) -> bool {
        self.ops.is_empty()
    }

    fn append(&mut self, later: Self) {
        self.ops.extend(later.ops);
    }

    fn is_by(&self, peer: PeerId) -> bool {
        self.ops.iter().all(|op| op.id.peer == peer)
    }
}
