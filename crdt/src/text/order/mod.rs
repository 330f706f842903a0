//! The document order: a B-tree of pieces, searchable by position and by place.
//!
//! Hidden characters stay, so the tree only grows, and nodes live in two plain vectors.

mod branch;
mod by_place;
mod by_position;
mod by_size;
mod growth;
mod homes;
#[cfg(test)]
mod invariants;
mod leaf;

use branch::Branch;
use by_position::Cursor;
use homes::Homes;
use leaf::Leaf;
pub(super) use leaf::Piece;

use super::{History, Span};
use crate::id::Id;

/// The point after the first `offset` characters of a piece. Any edit makes it stale.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Gap {
    leaf: u32,
    index: usize,
    offset: u32,
}

impl Gap {
    /// Leaves split to the right, so leaf 0 is always the first.
    pub const START: Self = Self { leaf: 0, index: 0, offset: 0 };
}

/// A change to one leaf's width that its ancestors have not been told of. Edits come in bursts, so
/// one walk to the root serves many.
#[derive(Clone, Copy, Default)]
struct Unsettled {
    leaf: u32,
    change: i32,
    /// Edits may cancel out in width, and still change the size in other units.
    is_edited: bool,
}

#[derive(Clone)]
pub(super) struct Order {
    leaves: Vec<Leaf>,
    branches: Vec<Branch>,
    /// None while a single leaf holds everything.
    root: Option<u32>,
    homes: Homes,
    len: u32,
    unsettled: Unsettled,
    /// Where the last edit by position was.
    cursor: Cursor,
    /// Where the last edit by place was. Only a hint, so it may be stale.
    recent: Gap,
}

impl Order {
    pub fn new() -> Self {
        Self {
            leaves: vec![Leaf::new(&[])],
            branches: Vec::new(),
            root: None,
            homes: Homes::default(),
            len: 0,
            unsettled: Unsettled::default(),
            cursor: Cursor::START,
            recent: Gap::START,
        }
    }

    /// The number of visible characters.
    #[inline]
    pub fn len(&self) -> u32 {
        self.len
    }

    /// The number of branches above any leaf.
    pub fn height(&self) -> u8 {
        self.root.map_or(0, |root| self.branches[root as usize].height)
    }

    /// Every piece, hidden ones included, in document order.
    pub fn pieces(&self) -> impl Iterator<Item = Piece> {
        self.pieces_of_leaves(Some(0))
    }

    /// Those after `gap`, the first of them cut to start there.
    pub fn pieces_from(&self, gap: Gap) -> impl Iterator<Item = Piece> {
        let leaf = self.leaf(gap.leaf);
        let mut here = leaf.pieces()[gap.index..].iter().copied();
        let first = here.next().filter(|host| gap.offset < host.len());
        let first = first.map(|host| host.part(gap.offset, host.len()));
        first.into_iter().chain(here).chain(self.pieces_of_leaves(leaf.next))
    }

    fn pieces_of_leaves(&self, first: Option<u32>) -> impl Iterator<Item = Piece> {
        let leaves = std::iter::successors(first, |&leaf| self.leaf(leaf).next);
        leaves.flat_map(|leaf| self.leaf(leaf).pieces()).copied()
    }

    /// Shows the newest characters of the history at `gap`.
    #[inline(always)]
    pub fn insert(&mut self, gap: Gap, span: Span, history: &History) {
        if span.start.offset == 0 {
            self.lower_min(gap.leaf, history.id(span.start));
        }
        self.insert_greatest(gap, span, history);
    }

    /// The same for characters whose ids lower no subtree's smallest.
    #[inline(always)]
    fn insert_greatest(&mut self, gap: Gap, span: Span, history: &History) {
        self.leaves[gap.leaf as usize].insert(gap.index, gap.offset, Piece::new(span, true));
        if span.start.offset == 0 {
            self.homes.add_run(gap.leaf);
        }
        self.resized(gap.leaf, span.len.cast_signed(), history);
    }

    /// Hides the `len` characters after `gap`, all of one visible piece.
    #[inline]
    fn hide(&mut self, gap: Gap, len: u32, history: &History) {
        self.leaves[gap.leaf as usize].hide(gap.index, gap.offset, len);
        self.resized(gap.leaf, -len.cast_signed(), history);
    }

    #[inline]
    fn leaf(&self, leaf: u32) -> &Leaf {
        &self.leaves[leaf as usize]
    }

    /// Follows up an edit that changed a leaf's width by `change`.
    #[inline(always)]
    fn resized(&mut self, leaf: u32, change: i32, history: &History) {
        self.len = self.len.wrapping_add_signed(change);
        if self.unsettled.leaf != leaf {
            self.settle();
            self.unsettled.leaf = leaf;
        }
        self.unsettled.change += change;
        self.unsettled.is_edited = true;
        if self.leaf(leaf).needs_split() {
            self.split_leaf(leaf, history);
        }
    }

    /// Makes the widths in the branches true, and drops the sizes that may have changed. Whatever
    /// reads the widths calls this first.
    fn settle(&mut self) {
        if !std::mem::take(&mut self.unsettled.is_edited) {
            return;
        }
        let change = std::mem::take(&mut self.unsettled.change);
        let leaf = &mut self.leaves[self.unsettled.leaf as usize];
        leaf.size.take();
        let mut above = leaf.parent;
        while let Some(parent) = above {
            let branch = &mut self.branches[parent.branch as usize];
            let width = &mut branch.widths[usize::from(parent.slot)];
            *width = width.wrapping_add_signed(change);
            branch.size.take();
            above = branch.parent;
        }
    }

    fn lower_min(&mut self, leaf: u32, id: Id) {
        let mut above = self.leaf(leaf).parent;
        while let Some(parent) = above {
            let branch = &mut self.branches[parent.branch as usize];
            let min = &mut branch.mins[usize::from(parent.slot)];
            if *min < id {
                return;
            }
            *min = id;
            above = branch.parent;
        }
    }
}
