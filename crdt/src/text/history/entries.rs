//! The records that the history is made of. Each covers many characters.

use crate::id::Id;
use crate::text::{Direction, Place, Span};

/// Characters with consecutive ids, each the origin of the next.
#[derive(Clone, Copy, Debug)]
pub(in crate::text) struct Run {
    /// The id of the first character.
    pub id: Id,
    pub len: u32,
    // Sentinels instead of options keep a run at 32 bytes.
    origin: Place,
    content: u32,
}

const NO_ORIGIN: Place = Place { run: u32::MAX, offset: 0 };
const NO_CONTENT: u32 = u32::MAX;
const HANDLE: u32 = NO_CONTENT - 1;

impl Run {
    pub fn new(id: Id, len: u32, origin: Option<Place>, content: Option<u32>) -> Self {
        Self {
            id,
            len,
            origin: origin.unwrap_or(NO_ORIGIN),
            content: content.unwrap_or(NO_CONTENT),
        }
    }

    /// The origin of what goes before the character `id`. See [`fugue`](crate::text::fugue).
    pub fn handle(id: Id, origin: Option<Place>) -> Self {
        Self::new(id, 1, origin, Some(HANDLE))
    }

    #[inline]
    pub fn is_handle(&self) -> bool {
        self.content == HANDLE
    }

    /// The character that the first one was typed after, unless that was the start of the text.
    pub fn origin(&self) -> Option<Place> {
        (self.origin.run != NO_ORIGIN.run).then_some(self.origin)
    }

    /// Where the characters start in the content, unless a snapshot dropped them.
    pub fn content(&self) -> Option<u32> {
        (self.content < HANDLE).then_some(self.content)
    }

    /// The counter of the last character.
    pub fn last(&self) -> u64 {
        self.id.last_of(self.len)
    }
}

/// Consecutive ticks of one author, spent on hiding consecutive characters.
#[derive(Clone, Copy, Debug)]
pub(in crate::text) struct Deletion {
    /// The id of the first tick.
    pub id: Id,
    pub target: Span,
    pub direction: Direction,
}

impl Deletion {
    /// The counter of the last tick.
    pub fn last(&self) -> u64 {
        self.id.last_of(self.target.len)
    }

    /// The part that deletes `len` characters from `offset` on.
    pub fn part(&self, offset: u32, len: u32) -> Self {
        Self {
            id: self.id.plus(self.direction.first_tick(self.target.len, offset, len)),
            target: Span { start: self.target.start.plus(offset), len },
            direction: self.direction,
        }
    }

    /// Grows to cover `next` too, if it carries on in the same direction.
    #[inline]
    pub(super) fn absorb(&mut self, next: &Self) -> bool {
        if !self.id.is_followed_by(self.target.len, next.id) {
            return false;
        }
        let (direction, start) = if self.target.end() == next.target.start {
            (Direction::Forward, self.target.start)
        } else if next.target.end() == self.target.start {
            (Direction::Backward, next.target.start)
        } else {
            return false;
        };
        if !self.can_go(direction) || !next.can_go(direction) {
            return false;
        }
        self.direction = direction;
        self.target = Span { start, len: self.target.len + next.target.len };
        true
    }

    fn can_go(&self, direction: Direction) -> bool {
        self.direction == direction || self.target.len == 1
    }
}
