//! Local edits of a rich text. Positions count Unicode scalars.

use std::ops::Range;

use super::RichText;
use super::format::{Look, attributes_of};
use crate::id::Id;
use crate::rich::quill::{self, QuillOp};
use crate::text::delta::{Effect, Mark, Style};
use crate::text::{Span, Text, Unit};
use crate::{Block, EditError, JsonValue, MarkType, RichContent, RichEdit};

impl RichText {
    /// Makes an edit that is given as data.
    pub fn edit(&mut self, edit: &RichEdit) -> Result<(), EditError> {
        match edit {
            RichEdit::Splice { pos, delete, text } => self.splice(*pos, *delete, text),
            RichEdit::Replace { pos, delete, content } => self.replace(*pos, *delete, content),
            RichEdit::Mark(range, mark, value) => {
                self.mark(range.clone(), mark.clone(), value.clone())
            }
            RichEdit::Unmark(range, mark, value) => {
                self.unmark(range.clone(), mark.clone(), value.clone())
            }
            RichEdit::SplitBlock(pos, block) => self.split_block(*pos, block),
            RichEdit::SetBlock(pos, block) => self.set_block(*pos, block),
            RichEdit::Format(pos, content) => self.format(*pos, content),
            RichEdit::Quill(delta) => self.apply_quill(delta),
        }
    }

    /// Inserts `text` so that it starts at `pos`.
    #[inline]
    pub fn insert(&mut self, pos: usize, text: &str) -> Result<(), EditError> {
        self.splice(pos, 0, text)
    }

    /// Deletes `count` positions. Deleting a marker joins its block to the next, whose type they keep.
    #[inline]
    pub fn delete(&mut self, pos: usize, count: usize) -> Result<(), EditError> {
        self.splice(pos, count, "")
    }

    /// Replaces `delete` positions with `text`, which takes the marks that are there. A newline ends a paragraph.
    #[inline]
    pub fn splice(&mut self, pos: usize, delete: usize, text: &str) -> Result<(), EditError> {
        match delete == 0 || text.is_empty() {
            true => self.splice_plainly(pos, delete, text),
            false => self.overwrite(pos, delete, text),
        }
    }

    /// The text goes behind the first character that it replaces, and so inside the marks that start there.
    fn overwrite(&mut self, pos: usize, delete: usize, text: &str) -> Result<(), EditError> {
        self.check_range(&(pos..pos.saturating_add(delete)))?;
        self.check_room(text.len())?;
        self.splice_plainly(pos + 1, delete - 1, text)?;
        self.splice_plainly(pos, 1, "")
    }

    #[inline]
    fn splice_plainly(&mut self, pos: usize, delete: usize, text: &str) -> Result<(), EditError> {
        // Text that is typed where a link's last character was deleted is outside the link.
        let last_edge = |text: &Text, span: Span| {
            let first = text.history.id(span.start);
            let within = (first.peer, first.counter)..=(first.peer, first.last_of(span.len));
            let (_, counter) = self.edges.range(within).next_back()?;
            Some(span.start.plus((counter - first.counter) as u32))
        };
        self.text.splice_by(pos, delete, text, |it, pos, text, chars| {
            it.insert_fugue((pos, text, chars), last_edge)
        })
    }

    /// Replaces `delete` positions with content, which has just its own marks.
    pub fn replace(
        &mut self,
        pos: usize,
        delete: usize,
        content: &RichContent,
    ) -> Result<(), EditError> {
        let (looks, plain) = (Look::of(content)?, content.plain());
        self.check_room(plain.len())?;
        self.splice(pos, delete, &plain).map(|()| self.conform(pos, &looks))
    }

    /// Formats the text from `pos` on as `content` is formatted, which must have the same characters.
    pub fn format(&mut self, pos: usize, content: &RichContent) -> Result<(), EditError> {
        let looks = Look::of(content)?;
        if self.slice(pos..pos.saturating_add(content.len()))?.plain() != content.plain() {
            return Err(EditError::BadValue(
                format!("the text at {pos} is not the one to format").into(),
            ));
        }
        self.check_room(0).map(|()| self.conform(pos, &looks))
    }

    /// Makes it show `content`, and keeps the characters and the marks that the two have in common.
    pub fn update(&mut self, content: &RichContent) -> Result<(), EditError> {
        let looks = Look::of(content)?;
        self.update_plain(&content.plain()).map(|()| self.conform(0, &looks))
    }

    pub(crate) fn update_plain(&mut self, plain: &str) -> Result<(), EditError> {
        self.check_room(0)?;
        self.text
            .differences(plain)?
            .iter()
            .try_for_each(|it| self.splice(it.pos, it.delete, &it.insert))
    }

    /// Marks a range with a value. If the mark overlaps, that is added to any others. `null` removes all.
    pub fn mark(
        &mut self,
        range: Range<usize>,
        mark: impl Into<MarkType>,
        value: impl Into<JsonValue>,
    ) -> Result<(), EditError> {
        let (MarkType { name, growth, overlaps }, value) = (mark.into(), value.into());
        let is_added = overlaps && value != JsonValue::Null;
        let style = Style::new(if is_added { Effect::Add } else { Effect::Set }, &name, value)?;
        self.check_range(&range)?;
        self.check_room(0)?;
        if range.is_empty() {
            return Ok(());
        }
        if self.has_overlaps && !is_added {
            let mut winners = self.winners_over(&range).concat();
            winners.sort_unstable();
            winners.dedup();
            let added =
                self.shown(&winners).filter(|old| old.effect == Effect::Add && old.name == name);
            for removal in Vec::from_iter(added.map(|old| old.removal())) {
                self.put_over(range.clone(), removal, growth);
            }
        }
        self.put_over(range, style, growth);
        Ok(())
    }

    /// Removes one value of a mark that overlaps, such as one comment, from a range.
    pub fn unmark(
        &mut self,
        range: Range<usize>,
        mark: impl Into<MarkType>,
        value: impl Into<JsonValue>,
    ) -> Result<(), EditError> {
        let MarkType { name, growth, overlaps } = mark.into();
        if !overlaps {
            let problem =
                format!("the mark {name:?} does not overlap; mark it with `null` to remove it");
            return Err(EditError::BadValue(problem.into()));
        }
        let style = Style::new(Effect::Remove, &name, value.into())?;
        self.check_range(&range)?;
        self.check_room(0)?;
        if !range.is_empty() {
            self.put_over(range, style, growth);
        }
        Ok(())
    }

    /// Inserts a marker, so that what is before `pos` in its block becomes `block`. What is after it stays as it was.
    pub fn split_block(&mut self, pos: usize, block: &Block) -> Result<(), EditError> {
        let attributes = attributes_of(block)?;
        self.check_room(1)?;
        self.insert(pos, "\n")?;
        let marker = Id::new(self.text.history.clock(), self.text.history.peer());
        attributes.into_iter().for_each(|style| self.put(Mark::on_character(marker, style)));
        Ok(())
    }

    /// Changes the block that holds `pos`. If that has no marker yet, it gets one at the end of the text.
    pub fn set_block(&mut self, pos: usize, block: &Block) -> Result<(), EditError> {
        self.check_range(&(pos..pos))?;
        let Some(marker) = self.marker_from(pos) else {
            return self.split_block(self.len(), block);
        };
        let attributes = attributes_of(block)?;
        self.check_room(0).map(|()| self.set_attributes(marker, &attributes))
    }

    /// Makes the changes of a Quill delta, whose lengths count UTF-16 units: all of them, or none.
    pub fn apply_quill(&mut self, delta: &JsonValue) -> Result<(), EditError> {
        let ops = quill::read(delta)?;
        let reach = ops.iter().map(QuillOp::passed).fold(0, usize::saturating_add);
        // Quill's text always ends in a newline. This one gets it when a delta first reaches it.
        let is_open = || self.marker_from(self.len().saturating_sub(1)).is_none();
        if reach == self.len_in(Unit::Utf16) + 1 && is_open() {
            let close =
                |it: &mut Self| it.insert(it.len(), "\n").and_then(|()| it.apply_quill(delta));
            return close(&mut self.clone()).and_then(|()| close(self));
        }
        let (mut edits, mut bytes) = (Vec::new(), 0);
        // How far it has got in the old text, in both units, and in the new one.
        let (mut units, mut old, mut pos) = (0_usize, 0, 0);
        for op in ops {
            units = units.saturating_add(op.passed());
            let passed =
                std::mem::replace(&mut old, self.convert(units, Unit::Utf16, Unit::Scalar)?)..old;
            let (delete, text, content) = match op {
                QuillOp::Insert(content) => (0, content.plain(), content),
                QuillOp::Delete(_) => (passed.len(), String::new(), RichContent::default()),
                QuillOp::Retain(_, changes) if changes.is_empty() => {
                    pos += passed.len();
                    continue;
                }
                QuillOp::Retain(_, changes) => {
                    (0, String::new(), self.read(passed).retained(changes)?)
                }
            };
            bytes += text.len();
            edits.push((pos, delete, text, Look::of(&content)?));
            pos += content.len();
        }
        self.check_room(bytes)?;
        edits.iter().try_for_each(|(pos, delete, text, _)| self.splice(*pos, *delete, text))?;
        edits.iter().for_each(|(pos, .., looks)| self.conform(*pos, looks));
        Ok(())
    }

    /// How many marks an edit takes is not known beforehand, so it asks for more ticks than any could use.
    pub(super) fn check_room(&self, bytes: usize) -> Result<(), EditError> {
        self.text.check_room(u32::MAX as usize, bytes)
    }
}
