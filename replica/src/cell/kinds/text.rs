//! Text cells.

use syncline_crdt::revert::Revert;
use syncline_crdt::{ApplyError, Crdt, DecodeError, Text, TextDelta, TextPatch, Unit};
use syncline_wire::Key;
use syncline_wire::native::CrdtKind;

use crate::cell::edit::json::Fields;
use crate::cell::edit::{Edit, EditError};
use crate::cell::kind::{Aliases, CrdtEditError, CrdtError, DeltaOf, Kind, StepOf, Weight};
use crate::cell::patch::{Patch, Patches};
use crate::cell::transaction::Transaction;
use crate::cell::value::CellValue;

pub(crate) struct TextKind;

impl Kind for TextKind {
    type Crdt = Text;
    const VERBS: &[&str] = &["splice"];

    fn value(text: &Text) -> CellValue {
        CellValue::Text(text.into())
    }

    fn len(text: &Text) -> usize {
        text.len()
    }

    fn weigh(edit: &Edit) -> Option<Weight> {
        let Edit::Splice { text, delete, .. } = edit else { return None };
        Some(if text.is_empty() && *delete > 0 {
            Weight::OnlyRemoves
        } else {
            Weight::Adds(text.len())
        })
    }

    fn edit(
        crdt: &mut Self::Crdt,
        edit: &Edit,
        _: u64,
        patches: &mut Patches,
    ) -> Result<(), CrdtEditError> {
        let Edit::Splice { pos, delete, text, .. } = edit else { unreachable!("it was weighed") };
        let in_utf16 = |offset| crdt.convert(offset, Unit::Scalar, Unit::Utf16).ok();
        let utf16 = patches
            .are_wanted()
            .then(|| Some(in_utf16(*pos)?..in_utf16(pos.checked_add(*delete)?)?));
        crdt.splice(*pos, *delete, text)?;
        patches.extend(utf16.flatten().map(|utf16| Patch::Splice {
            pos: *pos,
            delete: *delete,
            text: text.clone(),
            utf16,
        }));
        Ok(())
    }

    fn clear(key: &Key, value: CellValue) -> Vec<Edit> {
        let CellValue::Text(text) = value else { return Vec::new() };
        vec![Edit::Splice {
            key: key.clone(),
            pos: 0,
            delete: text.chars().count(),
            text: String::new(),
        }]
    }

    fn fill(key: &Key, crdt: &Self::Crdt) -> Vec<Edit> {
        vec![Edit::Splice { key: key.clone(), pos: 0, delete: 0, text: crdt.into() }]
    }

    fn update(key: &Key, from: &Text, to: &Text) -> Result<Vec<Edit>, CrdtEditError> {
        let mut patches = Patches::new(true);
        noting(&mut from.clone(), &mut patches, |text| text.set(&String::from(to)))?;
        Ok(patches.into_edits(key))
    }

    fn revert(
        crdt: &mut Self::Crdt,
        step: &StepOf<Self>,
        copies: &mut Aliases,
        patches: &mut Patches,
    ) -> Result<(), CrdtEditError> {
        noting(crdt, patches, |text| text.revert(step, copies))
    }

    fn apply(
        crdt: &mut Self::Crdt,
        delta: &DeltaOf<Self>,
        patches: &mut Patches,
    ) -> Result<(), ApplyError> {
        noting(crdt, patches, |text| text.apply(delta))
    }

    fn shared_clock(delta: &DeltaOf<Self>) -> Result<u64, CrdtError> {
        delta.is_recordable().then(|| delta.last_counter()).ok_or(CrdtError::NotAnEdit)
    }

    fn fits_pack(delta: &[u8]) -> bool {
        TextDelta::fits_pack::<false>(delta)
    }

    fn pack(deltas: &mut dyn Iterator<Item = &[u8]>) -> Option<Vec<u8>> {
        TextDelta::pack::<false>(deltas)
    }

    fn unpack(packed: &[u8], count: usize, take: &mut dyn FnMut(&[u8])) -> Result<(), DecodeError> {
        TextDelta::unpack::<false>(packed, count, take)
    }

    fn joined(packed: &[u8]) -> Option<TextDelta> {
        TextDelta::joined(packed).ok()
    }

    fn joined_first(packed: &[u8], count: u64) -> Option<TextDelta> {
        TextDelta::joined_first(packed, count).ok()
    }

    fn read(_: &str, key: Key, fields: &mut Fields) -> Result<Edit, String> {
        let (pos, delete, text) = fields.take_splice()?;
        Ok(Edit::Splice { key, pos, delete, text })
    }

    fn write(edit: Edit) -> Fields {
        let Edit::Splice { key, pos, delete, text } = edit else { unreachable!("it was weighed") };
        Fields {
            pos: Some(pos),
            delete: Some(delete),
            text: Some(text),
            ..Fields::new("splice", key)
        }
    }
}

fn noting<T>(text: &mut Text, patches: &mut Patches, change: impl FnOnce(&mut Text) -> T) -> T {
    let (result, [scalars, utf16]) = text.with_patches([Unit::Scalar, Unit::Utf16], change);
    let patch = |(TextPatch { pos, delete, insert, .. }, wide): (TextPatch, TextPatch)| {
        Patch::Splice { pos, delete, text: insert, utf16: wide.pos..wide.pos + wide.delete }
    };
    patches.extend(scalars.into_iter().zip(utf16).map(patch));
    result
}

impl<'a> Transaction<'a> {
    /// A text cell.
    pub fn text(&mut self, key: &str) -> Result<TextEditor<'_, 'a>, EditError> {
        Ok(TextEditor { key: self.key_of(key, CrdtKind::Text)?, transaction: self })
    }
}

/// Edits one text cell within a [`Transaction`]. Positions count Unicode scalars.
#[derive(Debug)]
pub struct TextEditor<'t, 'a> {
    transaction: &'t mut Transaction<'a>,
    key: Key,
}

impl TextEditor<'_, '_> {
    /// The number of Unicode scalars.
    pub fn len(&self) -> usize {
        self.transaction.len_of(&self.key)
    }

    /// Whether the text is empty or absent.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Inserts `text` at `pos`.
    pub fn insert(&mut self, pos: usize, text: &str) -> Result<(), EditError> {
        self.splice(pos, 0, text)
    }

    /// Appends `text`.
    pub fn push(&mut self, text: &str) -> Result<(), EditError> {
        self.splice(self.len(), 0, text)
    }

    /// Deletes `count` scalars from `pos`.
    pub fn delete(&mut self, pos: usize, count: usize) -> Result<(), EditError> {
        self.splice(pos, count, "")
    }

    /// Replaces `delete` scalars from `pos` with `text`.
    pub fn splice(&mut self, pos: usize, delete: usize, text: &str) -> Result<(), EditError> {
        self.transaction.apply(Edit::Splice {
            key: self.key.clone(),
            pos,
            delete,
            text: text.to_owned(),
        })
    }
}
