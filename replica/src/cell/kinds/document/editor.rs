//! How an app edits a document cell.

use serde::Serialize;
use syncline_crdt::{Document, DocumentEdit, ItemId, JsonValue, NodeKind};
use syncline_wire::Key;
use syncline_wire::native::CrdtKind;

use crate::cell::edit::{Edit, EditError};
use crate::cell::kinds::rich_text::{RichTextEditor, json_value};
use crate::cell::live::Live;
use crate::cell::transaction::Transaction;

impl Live {
    pub(crate) fn document(&self) -> Option<&Document> {
        if let Self::Document(document) = self { Some(document) } else { None }
    }
}

impl<'a> Transaction<'a> {
    /// A document cell.
    pub fn document(&mut self, key: &str) -> Result<DocumentEditor<'_, 'a>, EditError> {
        Ok(DocumentEditor { key: self.key_of(key, CrdtKind::Document)?, transaction: self })
    }
}

/// Edits one document within a [`Transaction`], as the methods of [`Document`] do.
///
/// A path is a JSON Pointer, such as `/todo/0/title`. It may also start at a node's id, as in `7@42/title`.
#[derive(Debug)]
pub struct DocumentEditor<'t, 'a> {
    transaction: &'t mut Transaction<'a>,
    key: Key,
}

impl<'a> DocumentEditor<'_, 'a> {
    /// What is at a path.
    pub fn get(&self, path: &str) -> Option<JsonValue> {
        self.read(|document| document.get(path))
    }

    /// The id of the node there, which is the same on every replica and wherever it moves.
    pub fn id(&self, path: &str) -> Option<ItemId> {
        self.read(|document| document.id(path))
    }

    /// Puts a value at a path, and creates the maps on the way. A map or a list that was there is replaced whole.
    pub fn set(&mut self, path: &str, value: &(impl Serialize + ?Sized)) -> Result<(), EditError> {
        self.edit(path, DocumentEdit::Set(json_value(value)?))
    }

    /// Makes the smallest edit after which a path, or `""` for the whole document, reads as `value`.
    pub fn update(
        &mut self,
        path: &str,
        value: &(impl Serialize + ?Sized),
    ) -> Result<(), EditError> {
        self.edit(path, DocumentEdit::Update(json_value(value)?))
    }

    /// Inserts an item into a list. The index `-` appends.
    pub fn insert(
        &mut self,
        path: &str,
        value: &(impl Serialize + ?Sized),
    ) -> Result<(), EditError> {
        self.edit(path, DocumentEdit::Insert(json_value(value)?))
    }

    /// Inserts a text, a rich text or a counter that starts as `value`.
    pub fn create(
        &mut self,
        path: &str,
        kind: NodeKind,
        value: &(impl Serialize + ?Sized),
    ) -> Result<(), EditError> {
        self.edit(path, DocumentEdit::Create(kind, json_value(value)?))
    }

    /// Removes a node and all below it.
    pub fn remove(&mut self, path: &str) -> Result<(), EditError> {
        self.edit(path, DocumentEdit::Remove)
    }

    /// Moves a node, which keeps its id and what others do to it meanwhile. `to` counts it as gone from `from`.
    pub fn move_to(&mut self, from: &str, to: &str) -> Result<(), EditError> {
        self.edit(to, DocumentEdit::MoveFrom(from.to_owned()))
    }

    /// Adds to a counter, which is created if absent.
    pub fn add(&mut self, path: &str, amount: i64) -> Result<(), EditError> {
        self.edit(path, DocumentEdit::Add(amount))
    }

    /// Replaces `delete` Unicode scalars of a text, which is created if absent.
    pub fn splice(
        &mut self,
        path: &str,
        pos: usize,
        delete: usize,
        text: &str,
    ) -> Result<(), EditError> {
        self.edit(path, DocumentEdit::Splice { pos, delete, text: text.to_owned() })
    }

    /// The rich text at a path, which its first edit creates if it is absent.
    pub fn rich_text(&mut self, path: &str) -> RichTextEditor<'_, 'a> {
        RichTextEditor {
            transaction: self.transaction,
            key: self.key.clone(),
            path: Some(path.to_owned()),
        }
    }

    fn read<T>(&self, read: impl Fn(&Document) -> Option<T>) -> Option<T> {
        self.transaction.read_crdt(&self.key, |live| read(live.document()?))?
    }

    fn edit(&mut self, path: &str, edit: DocumentEdit) -> Result<(), EditError> {
        self.transaction.apply(Edit::Document {
            key: self.key.clone(),
            path: path.to_owned(),
            edit,
        })
    }
}
