//! Collaborative text, ordered by RGA.
//!
//! Two structures share the work. The [`History`] only grows: it says who inserted and deleted
//! what. The [`Order`] arranges pieces of that history as a document, and knows nothing of
//! content. They speak of characters by [`Place`], which is smaller than an id and needs no search.

mod authorship;
mod char_ops;
mod check;
mod collect;
mod cursor;
mod delta;
mod diff;
pub(crate) mod fugue;
mod history;
mod merge;
mod offsets;
mod order;
mod packing;
mod patch;
mod place;
mod rebase;
mod record;
mod rich;
mod since;
mod size;
mod snapshot;
mod snug;
#[cfg(test)]
mod tests;
mod undo;

use std::fmt;

pub use authorship::Insertion;
pub use char_ops::{CharId, CharOp};
pub use cursor::{Side, TextCursor};
pub use delta::TextDelta;
pub use diff::differences;
pub(crate) use diff::hunks;
use history::History;
use order::Order;
pub use patch::TextPatch;
use place::{Direction, Place, Span};
pub use rich::RichStep;
pub use rich::{RichText, RichTextDelta};
pub use size::Unit;
pub use undo::TextStep;
pub use undo::UndoHistory;

use crate::{ApplyError, Crdt, DecodeError, EditError, PeerId, Version};

/// The most bytes that a text holds, and so a bound on every length and offset inside it.
const MAX_BYTES: usize = i32::MAX as usize;

/// A string that many peers edit at once. Positions and lengths count Unicode scalars,
/// except in the methods that take a [`Unit`].
///
/// It holds up to 2 GiB, counting what was deleted since it was created or decoded. Read it with
/// `to_string`, with `String::from` (which copies only once), or through [`chunks`](Self::chunks).
#[derive(Clone)]
pub struct Text {
    history: History,
    order: Order,
}

impl Text {
    /// An empty text that edits as `peer`.
    pub fn new(peer: PeerId) -> Self {
        Self { history: History::new(peer), order: Order::new() }
    }

    /// The number of characters.
    #[inline]
    pub fn len(&self) -> usize {
        self.order.len() as usize
    }

    /// Whether there are no characters.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The text from start to end, in borrowed parts.
    pub fn chunks(&self) -> impl Iterator<Item = &str> {
        let visible = self.order.pieces().filter(|piece| piece.is_visible());
        visible.filter_map(|piece| self.history.text(piece.span()))
    }

    /// Inserts `text` so that it starts at `pos`.
    #[inline]
    pub fn insert(&mut self, pos: usize, text: &str) -> Result<(), EditError> {
        self.splice(pos, 0, text)
    }

    /// Deletes `count` characters, starting at `pos`.
    #[inline]
    pub fn delete(&mut self, pos: usize, count: usize) -> Result<(), EditError> {
        self.splice(pos, count, "")
    }

    /// Replaces `delete` characters at `pos` with `text`.
    #[inline(always)]
    pub fn splice(&mut self, pos: usize, delete: usize, text: &str) -> Result<(), EditError> {
        self.splice_by(pos, delete, text, Self::insert_checked)
    }

    /// `insert` places text that does not go on from the caret, given its position and its length.
    #[inline(always)]
    fn splice_by(
        &mut self,
        pos: usize,
        delete: usize,
        text: &str,
        insert: impl FnOnce(&mut Self, u32, &str, u32),
    ) -> Result<(), EditError> {
        let len = self.len();
        if pos > len || delete > len - pos {
            return Err(EditError::OutOfRange { pos, count: delete, len });
        }
        let chars = count_chars(text);
        self.check_room(delete + chars, text.len())?;
        // All three are at most `MAX_BYTES`, so they fit.
        if delete > 0 {
            self.delete_checked(pos as u32, delete as u32);
        }
        match chars as u32 {
            0 => {}
            chars if self.order.is_caret_at(pos as u32) => {
                self.order.type_on(pos as u32, chars);
                self.history.type_on(text, chars);
            }
            chars => insert(self, pos as u32, text, chars),
        }
        Ok(())
    }

    /// Whether local edits can spend this many ticks and add this many bytes.
    #[inline(always)]
    fn check_room(&self, ticks: usize, bytes: usize) -> Result<(), EditError> {
        if !self.history.has_room_for(bytes) {
            return Err(EditError::TooLarge);
        }
        self.clock().checked_add(ticks as u64).map(drop).ok_or(EditError::ClockExhausted)
    }

    fn insert_checked(&mut self, pos: u32, text: &str, chars: u32) {
        // A local id is the greatest so far, so it belongs right after its origin.
        let (gap, origin) = self.order.gap_at(pos);
        let span = self.history.insert(self.history.next_id(), origin, text, chars, true);
        self.order.type_at(gap, pos, span, &self.history);
    }

    fn delete_checked(&mut self, pos: u32, mut count: u32) {
        while count > 0 {
            let span = self.order.hide_at(pos, count, &self.history);
            self.history.delete(self.history.next_id(), span, Direction::Forward);
            count -= span.len;
        }
    }
}

#[inline]
fn count_chars(text: &str) -> usize {
    match text.len() {
        len @ (0 | 1) => len,
        len if text.is_ascii() => len,
        _ => text.chars().count(),
    }
}

impl Crdt for Text {
    type Delta = TextDelta;
    type Version = Version;

    fn new(peer: PeerId) -> Self {
        Self::new(peer)
    }

    fn peer(&self) -> PeerId {
        self.history.peer()
    }

    fn version(&self) -> Version {
        self.history.authors.iter().map(|(peer, author)| (peer, author.last)).collect()
    }

    fn delta_since(&self, version: &Version) -> TextDelta {
        since::delta_since(&self.history, version)
    }

    fn fork(&self, peer: PeerId) -> Self {
        let mut fork = self.clone();
        // The run at the caret belongs to the old author.
        fork.order.drop_caret();
        fork.history.authors.set_local_peer(peer);
        fork
    }

    #[inline]
    fn record<R>(&mut self, edit: impl FnOnce(&mut Self) -> R) -> (R, TextDelta) {
        let start = record::Start::new(&self.history);
        let result = edit(self);
        (result, start.local_edits(&self.history))
    }

    fn check(&self, delta: &TextDelta) -> Result<(), ApplyError> {
        check::check(&self.history, &delta.ops)
    }

    fn apply(&mut self, delta: &TextDelta) -> Result<(), ApplyError> {
        let is_merged = match &*delta.ops {
            [op] => self.merge_if_plain(op),
            ops => self.merge_all_if_plain(ops),
        };
        if is_merged {
            return Ok(());
        }
        self.check(delta)?;
        delta.ops.iter().for_each(|op| self.merge_checked(op));
        Ok(())
    }

    fn encode(&self) -> Vec<u8> {
        snapshot::save::<false>(self)
    }

    fn decode(peer: PeerId, bytes: &[u8]) -> Result<Self, DecodeError> {
        snapshot::load::<false>(peer, bytes)
    }

    #[inline]
    fn clock(&self) -> u64 {
        self.history.clock()
    }

    fn advance_clock(&mut self, at_least: u64) {
        // A run cannot span a gap in the counters.
        self.order.drop_caret();
        self.history.advance_clock(at_least);
    }
}

impl From<&Text> for String {
    fn from(text: &Text) -> Self {
        let mut string = Self::with_capacity(text.len());
        string.extend(text.chunks());
        string
    }
}

impl fmt::Display for Text {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&String::from(self))
    }
}

impl fmt::Debug for Text {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Text")
            .field("peer", &self.history.peer())
            .field("clock", &self.clock())
            .field("text", &String::from(self))
            .finish()
    }
}
