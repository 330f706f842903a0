//! A replica's private addresses for characters. They never leave it, and never change.

use crate::id::Id;

/// A character: the index of its run in the history, and its offset in that run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Place {
    pub run: u32,
    pub offset: u32,
}

impl Place {
    /// The first character of a run.
    pub fn first_of(run: usize) -> Self {
        Self { run: run as u32, offset: 0 }
    }

    /// A number that orders as the place does, and is quicker to compare.
    pub fn packed(self) -> u64 {
        u64::from(self.run) << 32 | u64::from(self.offset)
    }

    pub fn plus(self, chars: u32) -> Self {
        Self { offset: self.offset + chars, ..self }
    }
}

/// Consecutive characters of one run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Span {
    pub start: Place,
    pub len: u32,
}

impl Span {
    /// The place just past the last character.
    pub fn end(self) -> Place {
        self.start.plus(self.len)
    }
}

/// The order in which a deletion spends its ticks on its characters.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Direction {
    /// First to last: a selection, or the delete key held down.
    Forward,
    /// Last to first: backspace held down.
    Backward,
}

impl Direction {
    /// Whether each tick from `id` on is newer than the one it deletes of `len` from `target` on.
    #[inline]
    pub fn is_causal(self, id: Id, target: Id, len: u32) -> bool {
        match self {
            Self::Forward => target.counter < id.counter,
            Self::Backward => target.last_of(len) < id.counter,
        }
    }

    /// When `total` characters are deleted, the first tick spent on the `len` from `offset` on.
    pub fn first_tick(self, total: u32, offset: u32, len: u32) -> u32 {
        match self {
            Self::Forward => offset,
            Self::Backward => total - offset - len,
        }
    }
}
