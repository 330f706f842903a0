//! Measuring the document in any unit.
//!
//! Edits keep only the scalar widths true. A node's size in all units is worked out when someone
//! asks, and is remembered until an edit below it settles.

use super::{Order, Piece};
use crate::text::size::Size;
use crate::text::{History, Place, Span, Unit};

impl Order {
    /// The size of all visible characters.
    pub fn size(&self, history: &History) -> Size {
        self.size_of(self.root.unwrap_or(0), self.height(), history)
    }

    /// The size of the visible characters before `place`, and whether it is visible itself.
    pub fn size_before(&self, place: Place, history: &History) -> (Size, bool) {
        let gap = self.find(place);
        let leaf = self.leaf(gap.leaf);
        let host = leaf.piece(gap.index);
        let head = Piece::new(Span { start: host.start, len: gap.offset }, host.is_visible());
        let earlier = leaf.pieces()[..gap.index].iter().chain([&head]);
        let mut size: Size = earlier.map(|&piece| piece_size(piece, history)).sum();
        let mut above = leaf.parent;
        while let Some(parent) = above {
            let branch = &self.branches[parent.branch as usize];
            let earlier = branch.nodes[..usize::from(parent.slot)].iter();
            size = size + earlier.map(|&node| self.size_of(node, branch.height - 1, history)).sum();
            above = branch.parent;
        }
        (size, host.is_visible())
    }

    /// The visible piece that covers `offset` and the size before it, unless the text ends first.
    pub fn span_at(&self, offset: usize, unit: Unit, history: &History) -> Option<(Span, Size)> {
        let mut before = Size::default();
        let mut covers = |size: Size| {
            let covers = (before + size).get(unit) > offset;
            if !covers {
                before = before + size;
            }
            covers
        };
        let mut node = self.root.unwrap_or(0);
        for height in (0..self.height()).rev() {
            let branch = &self.branches[node as usize];
            let mut children = branch.nodes[..branch.count].iter().copied();
            node = children.find(|&child| covers(self.size_of(child, height, history)))?;
        }
        let mut pieces = self.leaf(node).pieces().iter();
        let piece = pieces.find(|&&piece| covers(piece_size(piece, history)))?;
        Some((piece.span(), before))
    }

    fn size_of(&self, node: u32, height: u8, history: &History) -> Size {
        let measure = || self.measure(node, height, history);
        match height {
            _ if self.is_unsettled(node, height) => measure(),
            0 => *self.leaf(node).size.get_or_init(measure),
            _ => *self.branches[node as usize].size.get_or_init(measure),
        }
    }

    fn measure(&self, node: u32, height: u8, history: &History) -> Size {
        if height == 0 {
            return self.leaf(node).pieces().iter().map(|&piece| piece_size(piece, history)).sum();
        }
        let branch = &self.branches[node as usize];
        let children = branch.nodes[..branch.count].iter();
        children.map(|&child| self.size_of(child, height - 1, history)).sum()
    }

    /// Whether the node is the unsettled leaf or above it, and so changes without notice.
    fn is_unsettled(&self, node: u32, height: u8) -> bool {
        let first = self.leaf(self.unsettled.leaf).parent;
        let mut above = std::iter::successors(first, |at| self.branches[at.branch as usize].parent);
        match height.checked_sub(1) {
            None => node == self.unsettled.leaf,
            Some(steps) => above.nth(steps.into()).is_some_and(|parent| parent.branch == node),
        }
    }
}

fn piece_size(piece: Piece, history: &History) -> Size {
    if piece.is_visible() { history.size(piece.span()) } else { Size::default() }
}
