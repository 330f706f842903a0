//! The bottom of the tree: pieces of runs, side by side.

use std::sync::OnceLock;

use super::branch::Parent;
use crate::text::size::Size;
use crate::text::{Place, Span};

pub(super) const LEAF_CAPACITY: usize = 32;

/// An edit adds two pieces at most, so a leaf is split as soon as it holds more than this.
pub(super) const LEAF_LIMIT: usize = LEAF_CAPACITY - 2;

/// Characters that are neighbours both in a run and in the document, all visible or all hidden.
#[derive(Clone, Copy, Debug, Default)]
pub(in crate::text) struct Piece {
    pub start: Place,
    /// Negative when hidden, which keeps a piece at 12 bytes.
    signed_len: i32,
}

impl Piece {
    pub fn new(span: Span, visible: bool) -> Self {
        let len = span.len.cast_signed();
        Self { start: span.start, signed_len: if visible { len } else { -len } }
    }

    pub fn is_visible(self) -> bool {
        self.signed_len > 0
    }

    pub fn len(self) -> u32 {
        self.signed_len.unsigned_abs()
    }

    /// How many positions the piece takes up.
    pub fn width(self) -> u32 {
        self.signed_len.max(0).cast_unsigned()
    }

    pub fn span(self) -> Span {
        Span { start: self.start, len: self.len() }
    }

    pub fn contains(self, place: Place) -> bool {
        self.start.run == place.run && place.offset.wrapping_sub(self.start.offset) < self.len()
    }

    pub fn part(self, from: u32, to: u32) -> Self {
        Self::new(Span { start: self.start.plus(from), len: to - from }, self.is_visible())
    }

    pub fn joins(self, next: Self) -> bool {
        self.span().end() == next.start && self.is_visible() == next.is_visible()
    }
}

#[derive(Clone)]
pub(super) struct Leaf {
    pub parent: Option<Parent>,
    /// The leaf that follows in the document.
    pub next: Option<u32>,
    /// The sum of the pieces' widths.
    pub width: u32,
    /// The same in every unit, if it has been asked for.
    pub size: OnceLock<Size>,
    count: u32,
    slots: [Piece; LEAF_CAPACITY],
}

impl Leaf {
    pub fn new(pieces: &[Piece]) -> Self {
        let mut slots = [Piece::default(); LEAF_CAPACITY];
        slots[..pieces.len()].copy_from_slice(pieces);
        let width = pieces.iter().map(|piece| piece.width()).sum();
        Self {
            parent: None,
            next: None,
            width,
            size: OnceLock::new(),
            count: pieces.len() as u32,
            slots,
        }
    }

    #[inline]
    pub fn pieces(&self) -> &[Piece] {
        &self.slots[..self.count as usize]
    }

    #[inline]
    pub fn piece(&self, index: usize) -> Piece {
        self.slots[index]
    }

    #[inline]
    pub fn needs_split(&self) -> bool {
        self.count as usize > LEAF_LIMIT
    }

    /// Moves the second half of the pieces to a new, unlinked leaf.
    pub fn split_off(&mut self) -> Self {
        let keep = self.count / 2;
        let right = Self::new(&self.pieces()[keep as usize..]);
        self.count = keep;
        self.width -= right.width;
        right
    }

    /// Puts `new` after the first `offset` characters of piece `index`.
    #[inline(always)]
    pub fn insert(&mut self, index: usize, offset: u32, new: Piece) {
        let host = self.slots[index];
        self.width += new.width();
        if offset == 0 {
            self.add(index, [new]);
        } else if offset < host.len() {
            self.slots[index] = host.part(0, offset);
            self.add(index + 1, [new, host.part(offset, host.len())]);
        } else if host.joins(new) {
            self.slots[index].signed_len += new.signed_len;
        } else {
            self.add(index + 1, [new]);
        }
    }

    /// Lengthens the visible piece `index`.
    #[inline]
    pub fn extend(&mut self, index: usize, len: u32) {
        self.slots[index].signed_len += len.cast_signed();
        self.width += len;
    }

    /// Hides `len` characters of the visible piece `index`, from `offset` on.
    #[inline]
    pub fn hide(&mut self, index: usize, offset: u32, len: u32) {
        let host = self.slots[index];
        let hidden = Piece::new(Span { start: host.start.plus(offset), len }, false);
        let (head, tail) = (host.part(0, offset), host.part(offset + len, host.len()));
        self.width -= len;
        match (head.is_visible(), tail.is_visible()) {
            (true, true) => {
                self.slots[index] = head;
                self.add(index + 1, [hidden, tail]);
            }
            (true, false) => {
                self.slots[index] = head;
                if !self.prepend_to(index + 1, hidden) {
                    self.add(index + 1, [hidden]);
                }
            }
            (false, true) => {
                self.slots[index] = tail;
                if !self.append_before(index, hidden) {
                    self.add(index, [hidden]);
                }
            }
            (false, false) => self.replace_and_join(index, hidden),
        }
    }

    #[inline]
    fn replace_and_join(&mut self, index: usize, piece: Piece) {
        self.slots[index] = piece;
        let last = index + usize::from(self.prepend_to(index + 1, piece));
        let end = last + usize::from(self.append_before(index, self.slots[last]));
        if index < end {
            self.slots.copy_within(end..self.count as usize, index);
            self.count -= (end - index) as u32;
        }
    }

    /// Joins `piece` to the front of piece `index`, if they fit together.
    fn prepend_to(&mut self, index: usize, piece: Piece) -> bool {
        let joins = self.pieces().get(index).is_some_and(|&next| piece.joins(next));
        if joins {
            self.slots[index].start = piece.start;
            self.slots[index].signed_len += piece.signed_len;
        }
        joins
    }

    /// Joins `piece` to the end of the piece before `index`, if they fit together.
    fn append_before(&mut self, index: usize, piece: Piece) -> bool {
        let joins = index > 0 && self.slots[index - 1].joins(piece);
        if joins {
            self.slots[index - 1].signed_len += piece.signed_len;
        }
        joins
    }

    fn add<const N: usize>(&mut self, index: usize, pieces: [Piece; N]) {
        if index < self.count as usize {
            self.slots.copy_within(index..self.count as usize, index + N);
        }
        self.slots[index..index + N].copy_from_slice(&pieces);
        self.count += N as u32;
    }
}
