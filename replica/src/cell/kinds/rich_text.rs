//! Rich text cells.

pub(super) mod json;

use std::ops::Range;

use serde::Serialize;
use syncline_crdt::revert::Revert;
use syncline_crdt::{
    ApplyError, Block, Crdt, DecodeError, DocumentEdit, JsonValue, MarkType, RichContent, RichEdit,
    RichText, RichTextDelta, TextDelta, Unit,
};
use syncline_wire::Key;
use syncline_wire::native::{CrdtKind, Json, JsonError};

use crate::cell::edit::json::Fields;
use crate::cell::edit::{Edit, EditError};
use crate::cell::kind::{Aliases, CrdtEditError, CrdtError, Kind, StepOf, Weight};
use crate::cell::live::Live;
use crate::cell::patch::{Patch, Patches};
use crate::cell::transaction::Transaction;
use crate::cell::value::CellValue;

pub(crate) struct RichTextKind;

impl Kind for RichTextKind {
    type Crdt = RichText;
    const VERBS: &[&str] = &json::VERBS;
    const HOLDS_JSON: bool = true;

    fn value(text: &RichText) -> CellValue {
        CellValue::RichText(text.content())
    }

    fn len(text: &RichText) -> usize {
        text.len()
    }

    fn elements(value: CellValue) -> Vec<Json> {
        Vec::from_iter(Json::new(&value))
    }

    fn weigh(edit: &Edit) -> Option<Weight> {
        if let Edit::Rich { edit, .. } = edit { Some(weight(edit)) } else { None }
    }

    fn edit(
        crdt: &mut RichText,
        edit: &Edit,
        _: u64,
        patches: &mut Patches,
    ) -> Result<(), CrdtEditError> {
        let Edit::Rich { edit, .. } = edit else { unreachable!("it was weighed") };
        noting(crdt, patches, |text| text.edit(edit))
    }

    fn clear(key: &Key, value: CellValue) -> Vec<Edit> {
        let CellValue::RichText(content) = value else { return Vec::new() };
        let edit = RichEdit::Splice { pos: 0, delete: content.len(), text: String::new() };
        vec![Edit::Rich { key: key.clone(), edit }]
    }

    fn fill(key: &Key, crdt: &RichText) -> Vec<Edit> {
        vec![Edit::Rich {
            key: key.clone(),
            edit: RichEdit::Replace { pos: 0, delete: 0, content: crdt.content() },
        }]
    }

    fn update(key: &Key, from: &RichText, to: &RichText) -> Result<Vec<Edit>, CrdtEditError> {
        let mut patches = Patches::new(true);
        noting(&mut from.clone(), &mut patches, |text| text.update(&to.content()))?;
        Ok(patches.into_edits(key))
    }

    fn revert(
        crdt: &mut RichText,
        step: &StepOf<Self>,
        copies: &mut Aliases,
        patches: &mut Patches,
    ) -> Result<(), CrdtEditError> {
        noting(crdt, patches, |text| text.revert(step, copies))
    }

    fn apply(
        crdt: &mut RichText,
        delta: &RichTextDelta,
        patches: &mut Patches,
    ) -> Result<(), ApplyError> {
        noting(crdt, patches, |text| text.apply(delta))
    }

    fn shared_clock(delta: &RichTextDelta) -> Result<u64, CrdtError> {
        delta.is_recordable().then(|| delta.last_counter()).ok_or(CrdtError::NotAnEdit)
    }

    fn fits_pack(delta: &[u8]) -> bool {
        TextDelta::fits_pack::<true>(delta)
    }

    fn pack(deltas: &mut dyn Iterator<Item = &[u8]>) -> Option<Vec<u8>> {
        TextDelta::pack::<true>(deltas)
    }

    fn unpack(packed: &[u8], count: usize, take: &mut dyn FnMut(&[u8])) -> Result<(), DecodeError> {
        TextDelta::unpack::<true>(packed, count, take)
    }

    fn joined(packed: &[u8]) -> Option<RichTextDelta> {
        RichTextDelta::joined(packed).ok()
    }

    fn joined_first(packed: &[u8], count: u64) -> Option<RichTextDelta> {
        RichTextDelta::joined_first(packed, count).ok()
    }

    fn read(verb: &str, key: Key, fields: &mut Fields) -> Result<Edit, String> {
        Ok(Edit::Rich { key, edit: json::read(verb, fields)? })
    }

    fn write(edit: Edit) -> Fields {
        let Edit::Rich { key, edit } = edit else { unreachable!("it was weighed") };
        json::write(edit, key, &json::VERBS)
    }
}

pub(super) fn weight(edit: &RichEdit) -> Weight {
    match edit {
        RichEdit::Splice { text, delete: 1.., .. } if text.is_empty() => Weight::OnlyRemoves,
        RichEdit::Splice { text, .. } => Weight::Adds(text.len()),
        RichEdit::Replace { content, .. } => Weight::Adds(content.len()),
        _ => Weight::Adds(0),
    }
}

fn noting<T>(
    text: &mut RichText,
    patches: &mut Patches,
    change: impl FnOnce(&mut RichText) -> T,
) -> T {
    if !patches.are_wanted() {
        return change(text);
    }
    let (result, steps) = text.with_patches(change);
    patches.extend(steps.into_iter().map(Patch::Rich));
    result
}

pub(super) fn json_value(value: &(impl Serialize + ?Sized)) -> Result<JsonValue, EditError> {
    Ok(JsonValue::new(value).map_err(JsonError::from)?)
}

impl Live {
    /// A rich text; or with a path, a text of either kind in a document.
    pub(crate) fn rich_text(&self, path: Option<&str>) -> Option<&RichText> {
        match (self, path) {
            (Self::RichText(text), None) => Some(text),
            (Self::Document(document), Some(path)) => document.text(path),
            _ => None,
        }
    }

    /// A position in a text of either kind, in other units.
    pub(crate) fn convert(
        &self,
        path: Option<&str>,
        offset: usize,
        [from, to]: [Unit; 2],
    ) -> Option<Result<usize, syncline_crdt::EditError>> {
        Some(match self {
            Self::Text(text) if path.is_none() => text.convert(offset, from, to),
            other => other.rich_text(path)?.convert(offset, from, to),
        })
    }

    /// The units of such a text, or the items of a sequence.
    pub(crate) fn length(&self, path: Option<&str>, unit: Unit) -> Option<usize> {
        Some(match self {
            Self::Text(text) if path.is_none() => text.len_in(unit),
            Self::Sequence(_) if path.is_none() => self.len(),
            other => other.rich_text(path)?.len_in(unit),
        })
    }
}

impl<'a> Transaction<'a> {
    /// A rich text cell.
    pub fn rich_text(&mut self, key: &str) -> Result<RichTextEditor<'_, 'a>, EditError> {
        Ok(RichTextEditor {
            key: self.key_of(key, CrdtKind::RichText)?,
            path: None,
            transaction: self,
        })
    }
}

/// Edits one rich text within a [`Transaction`]. Each Unicode scalar, embed and block marker takes one position.
#[derive(Debug)]
pub struct RichTextEditor<'t, 'a> {
    pub(super) transaction: &'t mut Transaction<'a>,
    pub(super) key: Key,
    /// Where it is, if the cell is a document.
    pub(super) path: Option<String>,
}

impl RichTextEditor<'_, '_> {
    /// The number of positions.
    pub fn len(&self) -> usize {
        self.read(RichText::len)
    }

    /// Whether the text is empty or absent.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// What it shows.
    pub fn content(&self) -> RichContent {
        self.read(RichText::content)
    }

    /// Inserts `text` at `pos`, with the marks that are there. A newline ends a paragraph.
    pub fn insert(&mut self, pos: usize, text: &str) -> Result<(), EditError> {
        self.splice(pos, 0, text)
    }

    /// Deletes `count` positions. Deleting a marker joins its block to the next.
    pub fn delete(&mut self, pos: usize, count: usize) -> Result<(), EditError> {
        self.splice(pos, count, "")
    }

    /// Does both.
    pub fn splice(&mut self, pos: usize, delete: usize, text: &str) -> Result<(), EditError> {
        self.edit(RichEdit::Splice { pos, delete, text: text.to_owned() })
    }

    /// Replaces `delete` positions with content that has its own marks, embeds and blocks.
    pub fn replace(
        &mut self,
        pos: usize,
        delete: usize,
        content: RichContent,
    ) -> Result<(), EditError> {
        self.edit(RichEdit::Replace { pos, delete, content })
    }

    /// Marks a range with a value. `null`, as which `()` serializes, removes the mark.
    pub fn mark(
        &mut self,
        range: Range<usize>,
        mark: impl Into<MarkType>,
        value: &(impl Serialize + ?Sized),
    ) -> Result<(), EditError> {
        self.edit(RichEdit::Mark(range, mark.into(), json_value(value)?))
    }

    /// Removes one value of a mark that overlaps, such as one comment.
    pub fn unmark(
        &mut self,
        range: Range<usize>,
        mark: impl Into<MarkType>,
        value: &(impl Serialize + ?Sized),
    ) -> Result<(), EditError> {
        self.edit(RichEdit::Unmark(range, mark.into(), json_value(value)?))
    }

    /// Inserts a marker, so that what is before `pos` in its block becomes `block`.
    pub fn split_block(&mut self, pos: usize, block: Block) -> Result<(), EditError> {
        self.edit(RichEdit::SplitBlock(pos, block))
    }

    /// Changes the block that holds `pos`.
    pub fn set_block(&mut self, pos: usize, block: Block) -> Result<(), EditError> {
        self.edit(RichEdit::SetBlock(pos, block))
    }

    /// Makes the changes of a Quill delta, whose lengths count UTF-16 units.
    pub fn apply_quill(&mut self, delta: &(impl Serialize + ?Sized)) -> Result<(), EditError> {
        self.edit(RichEdit::Quill(json_value(delta)?))
    }

    fn read<T: Default>(&self, read: impl Fn(&RichText) -> T) -> T {
        let found = self
            .transaction
            .read_crdt(&self.key, |live| live.rich_text(self.path.as_deref()).map(&read));
        found.flatten().unwrap_or_default()
    }

    fn edit(&mut self, edit: RichEdit) -> Result<(), EditError> {
        let key = self.key.clone();
        self.transaction.apply(match self.path.clone() {
            Some(path) => Edit::Document { key, path, edit: DocumentEdit::Rich(edit) },
            None => Edit::Rich { key, edit },
        })
    }
}
