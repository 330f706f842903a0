//! Finding characters by position, as local edits do.

use super::{Gap, Order, Piece};
use crate::text::{History, Place, Span};

/// A piece whose position is known. People edit close to their last edit, so most searches start
/// here and never touch a branch.
///
/// An edit at the cursor changes nothing before the cursor's piece, so it stays valid.
#[derive(Clone, Copy, Debug)]
pub(super) struct Cursor {
    pub leaf: u32,
    pub leaf_pos: u32,
    pub index: usize,
    pub piece_pos: u32,
    /// The end of the cursor's piece, if the last edit was a local insertion that ended there.
    pub caret: Option<u32>,
}

impl Cursor {
    /// Valid in any tree.
    pub const START: Self = Self { leaf: 0, leaf_pos: 0, index: 0, piece_pos: 0, caret: None };
}

impl Order {
    /// The gap right after the first `pos` visible characters, and the last of those.
    #[inline(always)]
    pub fn gap_at(&mut self, pos: u32) -> (Gap, Option<Place>) {
        let Some(before) = pos.checked_sub(1) else {
            self.cursor = Cursor::START;
            return (Gap::START, None);
        };
        let (gap, rest) = self.seek(before);
        (Gap { offset: gap.offset + 1, ..gap }, Some(rest.start))
    }

    /// The visible character at `pos`.
    pub fn place_at(&mut self, pos: u32) -> Place {
        self.drop_caret();
        self.seek(pos).1.start
    }

    /// Shows a local insertion at `gap`, which is at `pos`, and leaves the caret after it.
    #[inline(always)]
    pub fn type_at(&mut self, gap: Gap, pos: u32, span: Span, history: &History) {
        let host = self.leaf(gap.leaf).piece(gap.index);
        if gap.offset > 0 && !host.joins(Piece::new(span, true)) {
            (self.cursor.index, self.cursor.piece_pos) = (gap.index + 1, pos);
        }
        self.cursor.caret = Some(pos + span.len);
        self.insert_greatest(gap, span, history);
    }

    #[inline]
    pub fn is_caret_at(&self, pos: u32) -> bool {
        self.cursor.caret == Some(pos)
    }

    pub fn drop_caret(&mut self) {
        self.cursor.caret = None;
    }

    /// Shows `len` more characters of the latest run at the caret, which is at `pos`.
    #[inline]
    pub fn type_on(&mut self, pos: u32, len: u32) {
        self.leaves[self.cursor.leaf as usize].extend(self.cursor.index, len);
        self.cursor.caret = Some(pos + len);
        self.len += len;
        // The insertion that placed the caret made this leaf the unsettled one.
        self.unsettled.change += len.cast_signed();
    }

    /// Hides characters from `pos` on: `count` of them, or fewer if their piece ends first.
    #[inline]
    pub fn hide_at(&mut self, pos: u32, count: u32, history: &History) -> Span {
        let (gap, rest) = self.seek(pos);
        let len = rest.len.min(count);
        self.drop_caret();
        self.hide(gap, len, history);
        Span { len, ..rest }
    }

    /// The gap before the visible character at `pos`, and what follows it in its piece.
    #[inline(always)]
    fn seek(&mut self, pos: u32) -> (Gap, Span) {
        if pos.wrapping_sub(self.cursor.leaf_pos) >= self.leaf(self.cursor.leaf).width {
            self.descend(pos);
        }
        let Cursor { leaf, mut index, mut piece_pos, .. } = self.cursor;
        let node = self.leaf(leaf);
        while pos < piece_pos {
            index -= 1;
            piece_pos -= node.piece(index).width();
        }
        while pos - piece_pos >= node.piece(index).width() {
            piece_pos += node.piece(index).width();
            index += 1;
        }
        let (piece, offset) = (node.piece(index), pos - piece_pos);
        (self.cursor.index, self.cursor.piece_pos) = (index, piece_pos);
        let rest = Span { start: piece.start.plus(offset), len: piece.width() - offset };
        (Gap { leaf, index, offset }, rest)
    }

    /// Moves the cursor to the start of the leaf that holds `pos`.
    #[inline(never)]
    fn descend(&mut self, pos: u32) {
        self.settle();
        let (mut node, mut within) = (self.root.unwrap_or(0), pos);
        for _ in 0..self.height() {
            (node, within) = self.branches[node as usize].child_at(within);
        }
        let leaf_pos = pos - within;
        self.cursor = Cursor { leaf: node, leaf_pos, index: 0, piece_pos: leaf_pos, caret: None };
    }
}
