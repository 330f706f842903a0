//! Positions that follow the text around them.

use serde::{Deserialize, Serialize};

use super::{Span, Text, Unit};
use crate::id::Id;
use crate::rebase::Aliases;
use crate::{EditError, PeerId};

/// Which neighbour a [`TextCursor`] stays with when text is inserted right at it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Side {
    /// The character before it, or the start of the text.
    Left,
    /// The character after it, or the end of the text.
    Right,
}

/// A position that survives edits, and means the same on every replica.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct TextCursor {
    /// The neighbour's author and counter, or none at that end of the text.
    neighbour: Option<(PeerId, u64)>,
    side: Side,
}

impl TextCursor {
    /// The same beside the copy of its neighbour, if undoing has brought that back.
    #[doc(hidden)]
    pub fn following(self, copies: &Aliases) -> Self {
        let copy = self.neighbour.map(|(peer, counter)| copies.of(None, Id::new(counter, peer)));
        Self { neighbour: copy.map(|id| (id.peer, id.counter)), ..self }
    }
}

impl Text {
    /// A cursor at `pos`, counted in `unit`.
    pub fn cursor_at(&self, unit: Unit, pos: usize, side: Side) -> Result<TextCursor, EditError> {
        let pos = self.convert(pos, unit, Unit::Scalar)?;
        let index = if side == Side::Left { pos.checked_sub(1) } else { Some(pos) };
        let neighbour = index.and_then(|index| {
            let (span, before) = self.order.span_at(index, Unit::Scalar, &self.history)?;
            let id = self.history.id(span.start.plus(index as u32 - before.scalars));
            Some((id.peer, id.counter))
        });
        Ok(TextCursor { neighbour, side })
    }

    /// Where `cursor` is now, counted in `unit`. If its neighbour was deleted, that is where the
    /// neighbour stood. There is no answer if the neighbour has yet to arrive, or was collected.
    pub fn position_of(&self, unit: Unit, cursor: TextCursor) -> Option<usize> {
        let Some((peer, counter)) = cursor.neighbour else {
            return Some(if cursor.side == Side::Left { 0 } else { self.len_in(unit) });
        };
        let start = self.history.find(Id::new(counter, peer))?.start;
        let (mut size, is_visible) = self.order.size_before(start, &self.history);
        if is_visible && cursor.side == Side::Left {
            size = size + self.history.size(Span { start, len: 1 });
        }
        Some(size.get(unit))
    }
}
