//! Edits as an app expresses them.

mod error;
pub(super) mod json;

use serde::{Deserialize, Serialize};
use syncline_crdt::{DocumentEdit, ItemId, RichEdit, Seed};
use syncline_wire::native::{Condition, Json, Value};
use syncline_wire::{Epoch, Key};

pub use self::error::EditError;
use crate::cell::edit::json::Fields;

/// One step of a save, in the app's terms. A draft keeps these, so that it can be read and redone.
///
/// In JSON it is an object such as `{"op":"splice","key":"body","pos":0,"delete":0,"text":"Hi"}`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(into = "Fields", try_from = "Fields")]
#[non_exhaustive]
pub enum Edit {
    /// Sets a value.
    Put {
        /// The cell.
        key: Key,
        /// Its new value.
        value: Value,
        /// What the hub must find there.
        expect: Option<Expect>,
    },
    /// Makes the save depend on a cell of any kind, which it need not change.
    Expect {
        /// The cell.
        key: Key,
        /// What the hub must find there.
        expect: Expect,
    },
    /// Deletes a cell of any kind.
    Delete {
        /// The cell.
        key: Key,
    },
    /// Replaces a range of a text. Positions count Unicode scalars.
    Splice {
        /// The cell.
        key: Key,
        /// Where the range starts.
        pos: usize,
        /// Its length.
        delete: usize,
        /// What takes its place.
        text: String,
    },
    /// Adds to a counter.
    Add {
        /// The cell.
        key: Key,
        /// How much, which may be negative.
        amount: i64,
    },
    /// Adds to a set.
    SetAdd {
        /// The cell.
        key: Key,
        /// The element.
        value: Json,
    },
    /// Removes from a set, if it is there.
    SetRemove {
        /// The cell.
        key: Key,
        /// The element.
        value: Json,
    },
    /// Writes a register.
    Assign {
        /// The cell.
        key: Key,
        /// Its new value.
        value: Json,
    },
    /// Edits a sequence.
    Sequence {
        /// The cell.
        key: Key,
        /// The index of the item.
        pos: usize,
        /// What to do there.
        edit: SequenceEdit,
    },
    /// Edits a tree.
    Tree {
        /// The cell.
        key: Key,
        /// The node, as an index among the children at each depth.
        path: Vec<usize>,
        /// What to do there.
        edit: TreeEdit,
    },
    /// Edits one item of a sequence, wherever it is. An insertion goes right behind it.
    Item {
        /// The cell.
        key: Key,
        /// The item.
        id: ItemId,
        /// What to do.
        edit: SequenceEdit,
    },
    /// Gives a cell of any kind another key, which must be free.
    Move {
        /// The cell.
        key: Key,
        /// Its new key.
        to: Key,
    },
    /// Edits a rich text.
    Rich {
        /// The cell.
        key: Key,
        /// What to do.
        edit: RichEdit,
    },
    /// Edits a document.
    Document {
        /// The cell.
        key: Key,
        /// The node, as a JSON Pointer, which may start at a node's id.
        path: String,
        /// What to do there.
        edit: DocumentEdit,
    },
}

/// What to do at one index of a sequence.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum SequenceEdit {
    /// Puts a new item there.
    Insert(Json),
    /// Gives the item a new value.
    Replace(Json),
    /// Moves the item, so that it ends up at this index.
    Move(usize),
    /// Removes the item.
    Remove,
}

/// What to do at one path of a tree. Offsets count the UTF-8 bytes of a leaf.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum TreeEdit {
    /// Puts a new node there.
    Insert(Seed),
    /// Moves the node, so that it ends up at this index among its siblings.
    Move(usize),
    /// Removes the node and all below it.
    Remove,
    /// Replaces a range of the leaf.
    Splice {
        /// Where the range starts, in UTF-8 bytes.
        pos: usize,
        /// Its length, likewise.
        delete: usize,
        /// What takes its place.
        text: String,
    },
    /// Cuts the leaf in two after this many UTF-8 bytes.
    Split(usize),
    /// Joins the next leaf to this one.
    Merge,
}

/// What a cell must be for the hub to accept a save.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Expect {
    /// There is no such cell.
    Absent,
    /// It was last changed at this epoch.
    Revision(Epoch),
    /// There is such a cell, whatever it holds.
    Present,
}

impl Edit {
    /// The cell that it is about.
    pub fn key(&self) -> &Key {
        match self {
            Self::Put { key, .. }
            | Self::Expect { key, .. }
            | Self::Delete { key }
            | Self::Splice { key, .. }
            | Self::Add { key, .. }
            | Self::SetAdd { key, .. }
            | Self::SetRemove { key, .. }
            | Self::Assign { key, .. }
            | Self::Sequence { key, .. }
            | Self::Item { key, .. }
            | Self::Move { key, .. }
            | Self::Rich { key, .. }
            | Self::Document { key, .. }
            | Self::Tree { key, .. } => key,
        }
    }

    /// What it asks of the hub, if anything.
    pub(crate) fn condition(&self) -> Option<Condition> {
        match self {
            Self::Put { key, expect: Some(expect), .. } | Self::Expect { key, expect } => {
                Some(expect.of(key.clone()))
            }
            _ => None,
        }
    }

    /// If it is a keystroke or the like: the cell, and the path of the text in that.
    pub(crate) fn typed_in(&self) -> Option<(&Key, &str)> {
        match self {
            Self::Splice { key, .. }
            | Self::Rich { key, edit: RichEdit::Splice { .. } | RichEdit::Replace { .. } } => {
                Some((key, ""))
            }
            Self::Document {
                key,
                path,
                edit:
                    DocumentEdit::Splice { .. }
                    | DocumentEdit::Rich(RichEdit::Splice { .. } | RichEdit::Replace { .. }),
            } => Some((key, path)),
            _ => None,
        }
    }

    /// Whether it names nothing of its cell but a place.
    pub(crate) fn only_inserts(&self) -> bool {
        matches!(
            self,
            Self::Splice { delete: 0, .. }
                | Self::Sequence { edit: SequenceEdit::Insert(_), .. }
                | Self::Tree { edit: TreeEdit::Insert(_), .. }
                | Self::Rich {
                    edit: RichEdit::Splice { delete: 0, .. }
                        | RichEdit::Replace { delete: 0, .. }
                        | RichEdit::SplitBlock(..),
                    ..
                }
                | Self::Expect { .. }
                | Self::Delete { .. }
        )
    }
}

impl Expect {
    pub(crate) fn of(self, key: Key) -> Condition {
        match self {
            Self::Absent => Condition::Absent { key },
            Self::Present => Condition::Present { key },
            Self::Revision(revision) => Condition::Revision { key, revision },
        }
    }
}
