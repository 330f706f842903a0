//! How a cell has changed, for those who show it.

use std::ops::Range;

use syncline_crdt::revert::in_steps;
use syncline_crdt::{DocumentPatch, RichPatch, Seed, TextPatch};
use syncline_wire::Key;
use syncline_wire::native::Json;

use super::edit::{Edit, SequenceEdit, TreeEdit};

/// One step from a CRDT cell as it was to what it is. Positions count the steps before it as made.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Patch {
    /// A range of a text is replaced.
    #[non_exhaustive]
    Splice {
        /// Where it starts, in Unicode scalars.
        pos: usize,
        /// How many of them go.
        delete: usize,
        /// What comes in their place.
        text: String,
        /// The same range in UTF-16 units, as browsers and most editors count.
        utf16: Range<usize>,
    },
    /// A counter moves by this.
    Add(i128),
    /// A set gains this.
    SetAdd(Json),
    /// A set loses this.
    SetRemove(Json),
    /// A register holds this.
    Assign(Option<Json>),
    /// A sequence changes at this index.
    Sequence(usize, SequenceEdit),
    /// A tree changes at this path. Splits and merges come as the steps that make them.
    Tree(Vec<usize>, TreeEdit),
    /// A rich text changes.
    Rich(RichPatch),
    /// A document changes.
    Document(DocumentPatch),
}

/// Who has changed a cell.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Origin {
    /// Nobody: it was so when the watch began.
    Initial,
    /// This replica's app.
    Local,
    /// Another writer, or the hub's answer to a call.
    Remote,
    /// The hub, by handing back a save that was shown, or by finding that it had nothing left to do.
    Rollback,
    /// Nobody: it has left the part of the room that the replica holds, and may well still exist.
    Unsynced,
}

/// A cell's patches so far. They cost something, so there are none unless somebody wants them, and none
/// once they no longer tell the whole story.
#[derive(Debug, Default)]
pub(crate) struct Patches(pub(crate) Option<Vec<Patch>>);

impl Patches {
    pub(crate) fn new(are_wanted: bool) -> Self {
        Self(are_wanted.then(Vec::new))
    }

    pub(crate) fn are_wanted(&self) -> bool {
        self.0.is_some()
    }

    pub(crate) fn extend(&mut self, more: impl IntoIterator<Item = Patch>) {
        if let Some(patches) = &mut self.0 {
            patches.extend(more);
        }
    }

    pub(crate) fn append(&mut self, later: Self) {
        match later.0 {
            Some(later) => self.extend(later),
            None => self.give_up(),
        }
    }

    pub(crate) fn into_edits(self, key: &Key) -> Vec<Edit> {
        self.0.into_iter().flatten().flat_map(|patch| patch.into_edits(key)).collect()
    }

    pub(crate) fn give_up(&mut self) {
        self.0 = None;
    }
}

impl Patch {
    /// Roughly the memory that it takes.
    pub(crate) fn size(&self) -> usize {
        let content = match self {
            Self::Rich(patch) | Self::Document(DocumentPatch::Rich { patch, .. }) => {
                return size_of::<Self>() + patch.content().size();
            }
            Self::Document(
                DocumentPatch::Set { value, .. } | DocumentPatch::Insert { value, .. },
            ) => {
                return size_of::<Self>() + value.size();
            }
            Self::Splice { text, .. }
            | Self::Document(DocumentPatch::Splice { text, .. })
            | Self::Tree(
                _,
                TreeEdit::Splice { text, .. }
                | TreeEdit::Insert(Seed::Element(text) | Seed::Leaf(_, text)),
            ) => text,
            Self::SetAdd(json)
            | Self::SetRemove(json)
            | Self::Assign(Some(json))
            | Self::Sequence(_, SequenceEdit::Insert(json) | SequenceEdit::Replace(json)) => {
                json.as_str()
            }
            _ => "",
        };
        size_of::<Self>() + content.len()
    }

    /// The edits that make the same change.
    pub(crate) fn into_edits(self, key: &Key) -> Vec<Edit> {
        let key = key.clone();
        vec![match self {
            Self::Splice { pos, delete, text, .. } => Edit::Splice { key, pos, delete, text },
            Self::Add(sum) => {
                return in_steps(sum)
                    .map(|amount| Edit::Add { key: key.clone(), amount })
                    .collect();
            }
            Self::SetAdd(value) => Edit::SetAdd { key, value },
            Self::SetRemove(value) => Edit::SetRemove { key, value },
            Self::Assign(value) => Edit::Assign { key, value: value.unwrap_or_else(Json::null) },
            Self::Sequence(pos, edit) => Edit::Sequence { key, pos, edit },
            Self::Tree(path, edit) => Edit::Tree { key, path, edit },
            Self::Rich(patch) => Edit::Rich { key, edit: patch.into() },
            Self::Document(patch) => {
                let (path, edit) = patch.into_edit();
                Edit::Document { key, path, edit }
            }
        }]
    }

    /// The same as a text's own patch, in Unicode scalars.
    pub fn to_text_patch(&self) -> Option<TextPatch> {
        let Self::Splice { pos, delete, text, .. } = self else { return None };
        Some(TextPatch::new(*pos, *delete, text))
    }
}
