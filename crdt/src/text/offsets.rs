//! Lengths, offsets and edits in UTF-8 and UTF-16.

use super::size::Size;
use super::{Span, Text, Unit};
use crate::EditError;

impl Text {
    /// The length in `unit`.
    pub fn len_in(&self, unit: Unit) -> usize {
        if self.counts_like_scalars(unit) {
            self.len()
        } else {
            self.order.size(&self.history).get(unit)
        }
    }

    /// Converts an offset between units, in time logarithmic in the size of the text.
    ///
    /// ```
    /// # use syncline_crdt::{EditError, PeerId, Text, Unit};
    /// let mut text = Text::new(PeerId::new(1));
    /// text.insert(0, "a🦀b")?;
    /// assert_eq!(text.convert(3, Unit::Utf16, Unit::Utf8), Ok(5));
    /// let inside = text.convert(2, Unit::Utf16, Unit::Scalar);
    /// assert_eq!(inside, Err(EditError::NotABoundary { offset: 2 }));
    /// # Ok::<(), EditError>(())
    /// ```
    pub fn convert(&self, offset: usize, from: Unit, to: Unit) -> Result<usize, EditError> {
        if self.counts_like_scalars(from) && self.counts_like_scalars(to) && offset <= self.len() {
            return Ok(offset);
        }
        let Some((span, before)) = self.order.span_at(offset, from, &self.history) else {
            let len = self.len_in(from);
            let beyond = EditError::OutOfRange { pos: offset, count: 0, len };
            return if offset == len { Ok(self.len_in(to)) } else { Err(beyond) };
        };
        let size = before + self.prefix_reaching(span, offset - before.get(from), from);
        if size.get(from) == offset {
            Ok(size.get(to))
        } else {
            Err(EditError::NotABoundary { offset })
        }
    }

    /// Like [`splice`](Self::splice), with `pos` and `delete` counted in `unit`.
    pub fn splice_in(
        &mut self,
        unit: Unit,
        pos: usize,
        delete: usize,
        text: &str,
    ) -> Result<(), EditError> {
        let len = self.len_in(unit);
        if pos > len || delete > len - pos {
            return Err(EditError::OutOfRange { pos, count: delete, len });
        }
        let start = self.convert(pos, unit, Unit::Scalar)?;
        let end = if delete == 0 { start } else { self.convert(pos + delete, unit, Unit::Scalar)? };
        self.splice(start, end - start, text)
    }

    /// Whether every character ever held takes one of `unit`.
    fn counts_like_scalars(&self, unit: Unit) -> bool {
        self.history.content.total().get(unit) == self.history.content.chars() as usize
    }

    /// The size of the shortest start of `span` that is at least `wanted` long.
    fn prefix_reaching(&self, span: Span, wanted: usize, unit: Unit) -> Size {
        let prefix = |len| self.history.size(Span { len, ..span });
        let (mut low, mut high) = (0, span.len);
        while low < high {
            let middle = low.midpoint(high);
            if prefix(middle).get(unit) < wanted {
                low = middle + 1;
            } else {
                high = middle;
            }
        }
        prefix(low)
    }
}
