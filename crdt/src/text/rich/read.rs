//! Reading a rich text's content.

use std::ops::Range;
use std::sync::Arc;

use super::{EMBEDDED, KIND, OWN, PATH, RichText};
use crate::id::{Anchor, Id};
use crate::rich::{EMBED, MARKER};
use crate::text::delta::{Effect, Style};
use crate::text::{Place, Span, Unit};
use crate::{Attributes, Block, EditError, JsonValue, RichContent, RichSpan};

impl RichText {
    /// All that it shows.
    pub fn content(&self) -> RichContent {
        self.read(0..self.len())
    }

    /// A part of that.
    pub fn slice(&self, range: Range<usize>) -> Result<RichContent, EditError> {
        self.check_range(&range).map(|()| self.read(range))
    }

    /// The block that holds `pos`.
    pub fn block_at(&self, pos: usize) -> Block {
        self.marker_from(pos).map_or_else(Block::default, |marker| self.block(marker))
    }

    pub(super) fn check_range(
        &self,
        &Range { start, end }: &Range<usize>,
    ) -> Result<(), EditError> {
        match end <= self.len() {
            _ if start > end => Err(EditError::BadValue(
                format!("the range {start}..{end} ends before it starts").into(),
            )),
            true => Ok(()),
            false => Err(EditError::OutOfRange { pos: start, count: end - start, len: self.len() }),
        }
    }

    fn place_at(&self, pos: usize) -> Option<Place> {
        let (span, before) = self.text.order.span_at(pos, Unit::Scalar, &self.text.history)?;
        Some(span.start.plus(pos as u32 - before.scalars))
    }

    /// The first marker at `pos` or after it.
    pub(super) fn marker_from(&self, pos: usize) -> Option<Id> {
        let (order, history) = (&self.text.order, &self.text.history);
        let pieces = order.pieces_from(order.find(self.place_at(pos)?));
        pieces.filter(|piece| piece.is_visible()).find_map(|piece| {
            let offset = history.text(piece.span())?.chars().position(|letter| letter == MARKER)?;
            Some(history.id(piece.start.plus(offset as u32)))
        })
    }

    pub(super) fn read(&self, range: Range<usize>) -> RichContent {
        let mut content = RichContent::default();
        let Some(first) = self.place_at(range.start) else { return content };
        let (order, boundaries) = (&self.text.order, &self.styles().0);
        let (mut current, mut left) =
            (self.styles().holding_at(first, &self.text), range.len() as u32);
        let mut marks = None;
        for piece in order.pieces_from(order.find(first)) {
            let mut start = piece.start;
            while left > 0 {
                let next = boundaries.get(current + 1).filter(|next| piece.contains(next.place));
                let end = next.map_or(piece.span().end(), |next| {
                    next.place.plus(matches!(next.anchor, Anchor::After(_)).into())
                });
                let len = (end.offset - start.offset).min(left);
                if piece.is_visible() && len > 0 {
                    let marks =
                        marks.get_or_insert_with(|| self.marks(&boundaries[current].winners));
                    self.push(Span { start, len }, marks, &mut content);
                    left -= len;
                }
                if next.is_none() {
                    break;
                }
                (start, current, marks) = (end, current + 1, None);
            }
            if left == 0 {
                break;
            }
        }
        content
    }

    fn push(&self, span: Span, marks: &Attributes, content: &mut RichContent) {
        let (text, first) =
            (self.text.history.text(span).unwrap_or_default(), self.text.history.id(span.start));
        let mut done = 0;
        for ((at, letter), offset) in text.char_indices().zip(0..) {
            let special = match letter {
                MARKER => RichSpan::Marker(self.block(first.plus(offset))),
                EMBED => match self
                    .attributes_of(first.plus(offset))
                    .find(|style| style.name == EMBEDDED)
                {
                    Some(embed) => RichSpan::Embed(embed.value.clone(), marks.clone()),
                    None => continue,
                },
                _ => continue,
            };
            content.push_text(&text[done..at], marks);
            content.push(special);
            done = at + letter.len_utf8();
        }
        content.push_text(&text[done..], marks);
    }

    /// The styles of those among some marks that show anything.
    pub(super) fn shown<'a>(&'a self, winners: &'a [u32]) -> impl Iterator<Item = &'a Arc<Style>> {
        let styles = winners.iter().map(|&index| &self.text.history.marks[index as usize].1.style);
        styles.filter(|style| !style.is_removal())
    }

    pub(super) fn attributes_of(&self, character: Id) -> impl Iterator<Item = &Arc<Style>> {
        self.shown(self.attributes.get(&character).map_or(&[], |winners| winners))
    }

    fn marks(&self, winners: &[u32]) -> Attributes {
        let mut marks = Attributes::new();
        let mut added = Vec::new();
        for style in self.shown(winners) {
            match style.effect {
                Effect::Add => added.push(style),
                _ => _ = marks.insert(style.name.to_string(), style.value.clone()),
            }
        }
        added.sort_unstable_by_key(|style| style.key());
        for alike in added.chunk_by(|one, next| one.name == next.name) {
            let values = alike.iter().map(|style| style.value.clone()).collect();
            marks.insert(alike[0].name.to_string(), JsonValue::List(values));
        }
        marks
    }

    fn block(&self, marker: Id) -> Block {
        let mut block = Block::default();
        for style in self.attributes_of(marker) {
            match (style.name.as_str(), &style.value) {
                (KIND, JsonValue::String(kind)) => block.kind.clone_from(kind),
                (PATH, JsonValue::List(path)) => {
                    block.path =
                        path.iter().filter_map(JsonValue::as_str).map(str::to_owned).collect()
                }
                (name, value) => block
                    .attributes
                    .extend(name.strip_prefix(OWN).map(|name| (name.into(), value.clone()))),
            }
        }
        block
    }
}
