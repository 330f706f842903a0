//! Which peer has inserted which characters.

use std::ops::Range;

use super::delta::Action;
use super::{RichText, RichTextDelta, Text, TextDelta};
use crate::PeerId;

/// Characters with consecutive ids: their peer, and their counters.
pub type Insertion = (PeerId, Range<u64>);

#[doc(hidden)]
impl Text {
    /// Its characters, from left to right.
    pub fn authorship(&self) -> impl Iterator<Item = Insertion> {
        self.order.pieces().filter(|piece| piece.is_visible()).map(|piece| {
            let (span, id) = (piece.span(), self.history.id(piece.span().start));
            (id.peer, id.counter..id.counter.saturating_add(span.len.into()))
        })
    }
}

#[doc(hidden)]
impl TextDelta {
    /// The characters that it inserts.
    pub fn authorship(&self) -> impl Iterator<Item = Insertion> {
        let inserts = self
            .ops
            .iter()
            .filter(|op| matches!(op.action, Action::Insert { .. } | Action::InsertBlank { .. }));
        inserts.map(|op| (op.id.peer, op.id.counter..op.last().saturating_add(1)))
    }
}

#[doc(hidden)]
impl RichText {
    /// See [`Text::authorship`].
    pub fn authorship(&self) -> impl Iterator<Item = Insertion> {
        self.text.authorship()
    }
}

#[doc(hidden)]
impl RichTextDelta {
    /// See [`TextDelta::authorship`].
    pub fn authorship(&self) -> impl Iterator<Item = Insertion> {
        self.0.authorship()
    }
}
