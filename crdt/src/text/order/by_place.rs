//! Finding characters by place and by id, as remote edits do.

use super::branch::BRANCH_CAPACITY;
use super::{Cursor, Gap, Order, Piece};
use crate::id::Id;
use crate::text::{History, Place, Span};

impl Order {
    /// The gap right after `origin`.
    #[inline]
    pub fn gap_after(&mut self, origin: Option<Place>) -> Gap {
        // The edit to come may shift the cursor's position.
        self.cursor = Cursor::START;
        origin.map_or(Gap::START, |origin| {
            let gap = self.locate(origin);
            Gap { offset: gap.offset + 1, ..gap }
        })
    }

    /// Where a character with this id belongs if it cannot stay at `gap`, right after its origin.
    ///
    /// Siblings go by descending id, and descendants have greater ids than their ancestors. So the
    /// character goes before the first smaller id, with no need to look at anybody's origin.
    pub fn skip_greater(&self, gap: Gap, id: Id, history: &History) -> Option<Gap> {
        // Ids ascend within a piece, so the first character left of each decides for all of it.
        let (next, place) = self.next_character(gap)?;
        if history.id(place) < id {
            return None;
        }
        let smaller = self.first_below_in(next.leaf, next.index + 1, id, history).or_else(|| {
            let leaf = self.next_leaf_below(next.leaf, id)?;
            self.first_below_in(leaf, 0, id, history)
        });
        Some(smaller.unwrap_or_else(|| self.end()))
    }

    /// Hides the start of `span`, as far as one piece reaches. Returns how many characters that
    /// covers, and whether they were visible.
    pub fn hide_start_of(&mut self, span: Span, history: &History) -> (u32, bool) {
        self.cursor = Cursor::START;
        let gap = self.locate(span.start);
        let piece = self.leaf(gap.leaf).piece(gap.index);
        let len = span.len.min(piece.len() - gap.offset);
        if piece.is_visible() {
            self.hide(gap, len, history);
        }
        (len, piece.is_visible())
    }

    /// Puts the newest run, which is a handle, right before the character at `place`.
    pub fn insert_handle(&mut self, place: Place, handle: Place, history: &History) {
        self.cursor = Cursor::START;
        let (gap, piece) = (self.locate(place), Piece::new(Span { start: handle, len: 1 }, false));
        self.leaves[gap.leaf as usize].insert(gap.index, gap.offset, piece);
        self.homes.add_run(gap.leaf);
        self.resized(gap.leaf, 0, history);
    }

    /// A number that orders characters as the document does, hidden or not, until the next edit.
    pub fn rank(&self, place: Place) -> u128 {
        let gap = self.find(place);
        let (mut rank, mut bits) = ((gap.index as u128) << 32 | u128::from(gap.offset), 40);
        let mut above = self.leaf(gap.leaf).parent;
        while let Some(parent) = above {
            (rank, bits) =
                (rank | u128::from(parent.slot) << bits, bits + BRANCH_CAPACITY.ilog2() + 1);
            above = self.branches[parent.branch as usize].parent;
        }
        rank
    }

    /// The runs of the pieces around the last edit by place.
    #[inline]
    pub fn recent_runs(&self) -> impl Iterator<Item = u32> {
        let pieces = self.leaf(self.recent.leaf).pieces().iter();
        pieces.skip(self.recent.index.saturating_sub(1)).take(3).map(|piece| piece.start.run)
    }

    /// The pieces that hold `span`, cut to fit it.
    pub fn pieces_of(&self, span: Span) -> impl Iterator<Item = Piece> {
        let mut rest = span;
        std::iter::from_fn(move || {
            let gap = (rest.len > 0).then(|| self.find(rest.start))?;
            let host = self.leaf(gap.leaf).piece(gap.index);
            let part = Span { len: rest.len.min(host.len() - gap.offset), ..rest };
            rest = Span { start: part.end(), len: rest.len - part.len };
            Some(Piece::new(part, host.is_visible()))
        })
    }

    /// The gap right before `place`.
    #[inline]
    pub fn find(&self, place: Place) -> Gap {
        let Gap { leaf, index, .. } = self.recent;
        self.locate_in(leaf, index.saturating_sub(1), place)
            .or_else(|| self.locate_in(self.homes.first_leaf(place.run), 0, place))
            .or_else(|| self.locate_in(self.homes.leaf_of(place), 0, place))
            .expect("every character is in its home leaf")
    }

    /// Like `find`, and lets the next search start there.
    #[inline]
    fn locate(&mut self, place: Place) -> Gap {
        self.recent = self.find(place);
        self.recent
    }

    /// Looks for `place` in a leaf, from piece `from` on.
    #[inline]
    fn locate_in(&self, leaf: u32, from: usize, place: Place) -> Option<Gap> {
        let pieces = self.leaf(leaf).pieces();
        let index = (from..pieces.len()).find(|&index| pieces[index].contains(place))?;
        Some(Gap { leaf, index, offset: place.offset - pieces[index].start.offset })
    }

    /// The character after `gap`, and the same gap as seen from that character's piece.
    fn next_character(&self, gap: Gap) -> Option<(Gap, Place)> {
        let leaf = self.leaf(gap.leaf);
        let next = if gap.offset < leaf.pieces().get(gap.index)?.len() {
            gap
        } else if gap.index + 1 < leaf.pieces().len() {
            Gap { index: gap.index + 1, offset: 0, ..gap }
        } else {
            Gap { leaf: leaf.next?, index: 0, offset: 0 }
        };
        Some((next, self.leaf(next.leaf).piece(next.index).start.plus(next.offset)))
    }

    fn first_below_in(&self, leaf: u32, from: usize, id: Id, history: &History) -> Option<Gap> {
        let pieces = self.leaf(leaf).pieces();
        let index = (from..pieces.len()).find(|&index| history.id(pieces[index].start) < id)?;
        Some(Gap { leaf, index, offset: 0 })
    }

    /// The first leaf after `leaf` that holds an id below `id`.
    fn next_leaf_below(&self, leaf: u32, id: Id) -> Option<u32> {
        let mut parent = self.leaf(leaf).parent?;
        let (mut node, height) = loop {
            let branch = &self.branches[parent.branch as usize];
            match branch.first_below(usize::from(parent.slot) + 1, id) {
                Some(node) => break (node, branch.height),
                None => parent = branch.parent?,
            }
        };
        for _ in 1..height {
            node = self.branches[node as usize].first_below(0, id)?;
        }
        Some(node)
    }

    /// The gap after the last piece of a tree that has one.
    fn end(&self) -> Gap {
        let leaf = (0..self.height()).fold(self.root.unwrap_or(0), |node, _| {
            let branch = &self.branches[node as usize];
            branch.nodes[branch.count - 1]
        });
        let index = self.leaf(leaf).pieces().len() - 1;
        Gap { leaf, index, offset: self.leaf(leaf).piece(index).len() }
    }
}
