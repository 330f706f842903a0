//! Finding characters by position, as local edits do.

use super::{Gap, Order};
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
}

impl Cursor {
    /// Valid in any tree.
    pub const START: Self = Self { leaf: 0, leaf_pos: 0, index: 0, piece_pos: 0 };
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

    /// Hides characters from `pos` on: `count` of them, or fewer if their piece ends first.
    #[inline]
    pub fn hide_at(&mut self, pos: u32, count: u32, history: &History) -> Span {
        let (gap, rest) = self.seek(pos);
        let len = rest.len.min(count);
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
        let (mut node, mut within) = (self.root.unwrap_or(0), pos);
        for _ in 0..self.height() {
            (node, within) = self.branches[node as usize].child_at(within);
        }
        let leaf_pos = pos - within;
        self.cursor = Cursor { leaf: node, leaf_pos, index: 0, piece_pos: leaf_pos };
    }
}
