//! Changes as positions and content, for whoever shows a rich text.

use std::ops::Range;

use super::RichText;
use crate::RichPatch;
use crate::id::Anchor;
use crate::text::patch::Extent;
use crate::text::{Side, Unit};

impl RichText {
    /// Runs `change`, which may edit and apply deltas but not replace the text, and tells how the content changed.
    pub fn with_patches<R>(&mut self, change: impl FnOnce(&mut Self) -> R) -> (R, Vec<RichPatch>) {
        let (before, marks) = (Extent::of(&self.text.history), self.indexed);
        let result = change(self);
        let [scalars, utf16] =
            [Unit::Scalar, Unit::Utf16].map(|unit| self.text.patches_since(before, unit));
        let inserted =
            Vec::from_iter(scalars.iter().map(|it| it.pos..it.pos + it.insert.chars().count()));
        let splices = scalars.iter().zip(utf16).zip(&inserted).map(|((patch, wide), range)| {
            RichPatch::Splice {
                pos: patch.pos,
                delete: patch.delete,
                content: self.read(range.clone()),
                utf16: wide.pos..wide.pos + wide.delete,
            }
        });
        let is_inserted = |range: &Range<usize>| {
            let at = inserted.partition_point(|it| it.end < range.end);
            inserted.get(at).is_some_and(|it| it.start <= range.start)
        };
        let in_utf16 =
            |pos| self.convert(pos, Unit::Scalar, Unit::Utf16).expect("it is in the text");
        let formats =
            self.marked_since(marks).into_iter().filter(|range| !is_inserted(range)).map(|range| {
                let utf16 = in_utf16(range.start)..in_utf16(range.end);
                RichPatch::Format { pos: range.start, content: self.read(range), utf16 }
            });
        (result, splices.chain(formats).collect())
    }

    /// The ranges that the marks from this index on cover, from left to right.
    fn marked_since(&self, first: usize) -> Vec<Range<usize>> {
        let marks = self.text.history.marks[first..].iter();
        let ranges = marks.filter_map(|(_, mark)| {
            Some(self.position(mark.start, Side::Left)?..self.position(mark.end, Side::Right)?)
        });
        let mut ranges = Vec::from_iter(ranges.filter(|range| !range.is_empty()));
        ranges.sort_unstable_by_key(|range| range.start);
        ranges.dedup_by(|next, joined| {
            let touches = next.start <= joined.end;
            joined.end = if touches { joined.end.max(next.end) } else { joined.end };
            touches
        });
        ranges
    }

    /// `edge` says which end of the text an anchor without a character is.
    pub(super) fn position(&self, anchor: Anchor, edge: Side) -> Option<usize> {
        let Some(id) = anchor.id() else {
            return Some(if edge == Side::Left { 0 } else { self.len() });
        };
        let (before, is_visible) =
            self.text.order.size_before(self.text.history.find(id)?.start, &self.text.history);
        Some(before.scalars as usize + usize::from(is_visible && anchor == Anchor::After(id)))
    }
}
