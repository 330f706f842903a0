//! Sequence cells.

use std::collections::HashMap;

use serde::Serialize;
use syncline_crdt::revert::Revert;
use syncline_crdt::{ApplyError, Crdt, ItemId, Sequence, SequencePatch};
use syncline_wire::Key;
use syncline_wire::native::{CrdtKind, Json};

use super::item::Item;
use crate::cell::edit::json::{Fields, needed};
use crate::cell::edit::{Edit, EditError, SequenceEdit};
use crate::cell::kind::{Aliases, CrdtEditError, CrdtError, DeltaOf, Kind, StepOf, Weight};
use crate::cell::live::Live;
use crate::cell::patch::{Patch, Patches};
use crate::cell::transaction::Transaction;
use crate::cell::value::CellValue;

pub(crate) struct SequenceKind;

impl Kind for SequenceKind {
    type Crdt = Sequence<Item>;
    const VERBS: &[&str] =
        &["sequence_insert", "sequence_replace", "sequence_move", "sequence_remove"];
    const HOLDS_JSON: bool = true;

    fn value(items: &Self::Crdt) -> CellValue {
        CellValue::Sequence(items.iter().map(|item| item.0.clone()).collect())
    }

    fn len(items: &Self::Crdt) -> usize {
        items.len()
    }

    fn elements(value: CellValue) -> Vec<Json> {
        if let CellValue::Sequence(items) = value { items } else { Vec::new() }
    }

    fn weigh(edit: &Edit) -> Option<Weight> {
        let (Edit::Sequence { edit, .. } | Edit::Item { edit, .. }) = edit else { return None };
        Some(match edit {
            SequenceEdit::Insert(value) | SequenceEdit::Replace(value) => {
                Weight::Adds(value.as_str().len())
            }
            SequenceEdit::Move(_) => Weight::Adds(0),
            SequenceEdit::Remove => Weight::OnlyRemoves,
        })
    }

    fn edit(
        crdt: &mut Self::Crdt,
        edit: &Edit,
        _: u64,
        patches: &mut Patches,
    ) -> Result<(), CrdtEditError> {
        let (pos, edit) = &match edit {
            Edit::Sequence { pos, edit, .. } => (*pos, edit),
            Edit::Item { id, edit, .. } => {
                let pos = crdt.index_of(*id).ok_or(CrdtEditError::NoSuchItem(*id))?;
                (pos + usize::from(matches!(edit, SequenceEdit::Insert(_))), edit)
            }
            _ => unreachable!("it was weighed"),
        };
        match edit {
            SequenceEdit::Insert(value) => crdt.insert(*pos, Item(value.clone())),
            SequenceEdit::Replace(value) => crdt.replace(*pos, Item(value.clone())),
            SequenceEdit::Move(to) => crdt.move_to(*pos, *to),
            SequenceEdit::Remove => crdt.remove(*pos),
        }?;
        patches.extend([Patch::Sequence(*pos, SequenceEdit::clone(edit))]);
        Ok(())
    }

    fn clear(key: &Key, value: CellValue) -> Vec<Edit> {
        let remove = |pos| Edit::Sequence { key: key.clone(), pos, edit: SequenceEdit::Remove };
        (0..Self::elements(value).len()).rev().map(remove).collect()
    }

    fn fill(key: &Key, crdt: &Self::Crdt) -> Vec<Edit> {
        let insert = |(pos, item): (usize, &Item)| Edit::Sequence {
            key: key.clone(),
            pos,
            edit: SequenceEdit::Insert(item.0.clone()),
        };
        if crdt.is_empty() {
            let remove = Edit::Sequence { key: key.clone(), pos: 0, edit: SequenceEdit::Remove };
            return vec![insert((0, &Item(Json::null()))), remove];
        }
        crdt.iter().enumerate().map(insert).collect()
    }

    fn update(key: &Key, from: &Self::Crdt, to: &Self::Crdt) -> Result<Vec<Edit>, CrdtEditError> {
        let mut numbers = HashMap::new();
        let [old, new] = [from, to].map(|items| {
            let number = |item: &Item| {
                let next = numbers.len() as u64;
                *numbers.entry(item.0.clone()).or_insert(next)
            };
            Vec::from_iter(items.iter().map(number))
        });
        let (items, mut edits) = (Vec::from_iter(to.iter()), Vec::new());
        for (gone, come) in syncline_crdt::differences(&old, &new) {
            let at = |pos, edit| Edit::Sequence { key: key.clone(), pos, edit };
            edits.extend(gone.map(|_| at(come.start, SequenceEdit::Remove)));
            edits.extend(come.map(|pos| at(pos, SequenceEdit::Insert(items[pos].0.clone()))));
        }
        Ok(edits)
    }

    fn revert(
        crdt: &mut Self::Crdt,
        step: &StepOf<Self>,
        copies: &mut Aliases,
        patches: &mut Patches,
    ) -> Result<(), CrdtEditError> {
        noting(crdt, patches, |items| items.revert(step, copies))
    }

    fn apply(
        crdt: &mut Self::Crdt,
        delta: &DeltaOf<Self>,
        patches: &mut Patches,
    ) -> Result<(), ApplyError> {
        noting(crdt, patches, |items| items.apply(delta))
    }

    fn shared_clock(delta: &DeltaOf<Self>) -> Result<u64, CrdtError> {
        Ok(delta.last_counter())
    }

    fn read(verb: &str, key: Key, fields: &mut Fields) -> Result<Edit, String> {
        let edit = match verb {
            "sequence_insert" => SequenceEdit::Insert(fields.take_json()?),
            "sequence_replace" => SequenceEdit::Replace(fields.take_json()?),
            "sequence_move" => SequenceEdit::Move(needed(fields.to.take(), "to")?),
            _ => SequenceEdit::Remove,
        };
        Ok(match fields.id.take() {
            Some(id) => Edit::Item { key, id, edit },
            None => Edit::Sequence { key, pos: needed(fields.pos.take(), "pos")?, edit },
        })
    }

    fn write(edit: Edit) -> Fields {
        let (key, pos, id, edit) = match edit {
            Edit::Sequence { key, pos, edit } => (key, Some(pos), None, edit),
            Edit::Item { key, id, edit } => (key, None, Some(id), edit),
            _ => unreachable!("it was weighed"),
        };
        let new = |verb| Fields { pos, id, ..Fields::new(verb, key) };
        match edit {
            SequenceEdit::Insert(value) => Fields { value: Some(value), ..new("sequence_insert") },
            SequenceEdit::Replace(value) => {
                Fields { value: Some(value), ..new("sequence_replace") }
            }
            SequenceEdit::Move(to) => Fields { to: Some(to), ..new("sequence_move") },
            SequenceEdit::Remove => new("sequence_remove"),
        }
    }
}

fn noting<T>(
    items: &mut Sequence<Item>,
    patches: &mut Patches,
    change: impl FnOnce(&mut Sequence<Item>) -> T,
) -> T {
    let (result, steps) = items.with_patches(change);
    patches.extend(steps.into_iter().map(|step| match step {
        SequencePatch::Insert(pos, Item(value)) => {
            Patch::Sequence(pos, SequenceEdit::Insert(value))
        }
        SequencePatch::Replace(pos, Item(value)) => {
            Patch::Sequence(pos, SequenceEdit::Replace(value))
        }
        SequencePatch::Move(pos, to) => Patch::Sequence(pos, SequenceEdit::Move(to)),
        SequencePatch::Remove(pos) => Patch::Sequence(pos, SequenceEdit::Remove),
    }));
    result
}

impl Live {
    /// The items of a sequence, with their ids.
    pub(crate) fn items(&self) -> Option<Vec<(ItemId, Json)>> {
        let Self::Sequence(items) = self else { return None };
        Some(items.ids().zip(items.iter().map(|item| item.0.clone())).collect())
    }
}

impl<'a> Transaction<'a> {
    /// A sequence cell.
    pub fn sequence(&mut self, key: &str) -> Result<SequenceEditor<'_, 'a>, EditError> {
        Ok(SequenceEditor { key: self.key_of(key, CrdtKind::Sequence)?, transaction: self })
    }
}

/// Edits one sequence cell within a [`Transaction`].
#[derive(Debug)]
pub struct SequenceEditor<'t, 'a> {
    transaction: &'t mut Transaction<'a>,
    key: Key,
}

impl SequenceEditor<'_, '_> {
    /// The number of items.
    pub fn len(&self) -> usize {
        self.transaction.len_of(&self.key)
    }

    /// Whether the sequence is empty or absent.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Inserts an item, so that it is at `pos`.
    pub fn insert(
        &mut self,
        pos: usize,
        value: &(impl Serialize + ?Sized),
    ) -> Result<(), EditError> {
        self.edit(pos, SequenceEdit::Insert(Json::new(value)?))
    }

    /// Appends an item.
    pub fn push(&mut self, value: &(impl Serialize + ?Sized)) -> Result<(), EditError> {
        self.insert(self.len(), value)
    }

    /// Gives an item a new value.
    pub fn replace(
        &mut self,
        pos: usize,
        value: &(impl Serialize + ?Sized),
    ) -> Result<(), EditError> {
        self.edit(pos, SequenceEdit::Replace(Json::new(value)?))
    }

    /// Moves an item, so that it ends up at `to`.
    pub fn move_to(&mut self, pos: usize, to: usize) -> Result<(), EditError> {
        self.edit(pos, SequenceEdit::Move(to))
    }

    /// Removes an item.
    pub fn remove(&mut self, pos: usize) -> Result<(), EditError> {
        self.edit(pos, SequenceEdit::Remove)
    }

    /// The id of the item at `pos`. It names the item on every replica, wherever it moves.
    pub fn id_at(&self, pos: usize) -> Option<ItemId> {
        self.read(|items| items.id_at(pos))
    }

    /// Where an item is, unless it has been removed.
    pub fn position_of(&self, id: ItemId) -> Option<usize> {
        self.read(|items| items.index_of(id))
    }

    /// Inserts an item right behind another.
    pub fn insert_after(
        &mut self,
        id: ItemId,
        value: &(impl Serialize + ?Sized),
    ) -> Result<(), EditError> {
        self.edit_item(id, SequenceEdit::Insert(Json::new(value)?))
    }

    /// Gives the item with this id a new value.
    pub fn replace_item(
        &mut self,
        id: ItemId,
        value: &(impl Serialize + ?Sized),
    ) -> Result<(), EditError> {
        self.edit_item(id, SequenceEdit::Replace(Json::new(value)?))
    }

    /// Moves the item with this id, so that it ends up at `to`.
    pub fn move_item(&mut self, id: ItemId, to: usize) -> Result<(), EditError> {
        self.edit_item(id, SequenceEdit::Move(to))
    }

    /// Removes the item with this id.
    pub fn remove_item(&mut self, id: ItemId) -> Result<(), EditError> {
        self.edit_item(id, SequenceEdit::Remove)
    }

    fn read<T>(&self, read: impl Fn(&Sequence<Item>) -> Option<T>) -> Option<T> {
        self.transaction.read_crdt(&self.key, |live| {
            if let Live::Sequence(items) = live { read(items) } else { None }
        })?
    }

    fn edit_item(&mut self, id: ItemId, edit: SequenceEdit) -> Result<(), EditError> {
        self.transaction.apply(Edit::Item { key: self.key.clone(), id, edit })
    }

    fn edit(&mut self, pos: usize, edit: SequenceEdit) -> Result<(), EditError> {
        self.transaction.apply(Edit::Sequence { key: self.key.clone(), pos, edit })
    }
}
