//! Changes as paths, for whoever shows a document.

use std::ops::Range;

use super::delta::At;
use super::nodes::{Body, NodeIndex};
use super::{Document, DocumentEdit};
use crate::revert::Revert;
use crate::{JsonValue, RichPatch, RichText};

/// One step from a [`Document`] as it was to what it is. Each path counts the steps before it as made.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum DocumentPatch {
    /// A map's member or a list's item is now this.
    Set {
        /// Which.
        path: String,
        /// Its value.
        value: JsonValue,
    },
    /// A list has a new item.
    Insert {
        /// Where.
        path: String,
        /// Its value.
        value: JsonValue,
    },
    /// A node is gone.
    Remove {
        /// Which.
        path: String,
    },
    /// A node has moved, as in JSON Patch: it is taken out, and then inserted into a list or set in a map.
    Move {
        /// Where it was.
        from: String,
        /// Where it is.
        path: String,
    },
    /// A counter has changed.
    Add {
        /// Which.
        path: String,
        /// By how much.
        amount: i64,
    },
    /// A range of a text is replaced.
    #[non_exhaustive]
    Splice {
        /// Which text.
        path: String,
        /// Where the range starts, in Unicode scalars.
        pos: usize,
        /// Its length.
        delete: usize,
        /// What takes its place.
        text: String,
        /// The same range in UTF-16 units.
        utf16: Range<usize>,
    },
    /// A rich text has changed.
    Rich {
        /// Which.
        path: String,
        /// How.
        patch: RichPatch,
    },
}

impl DocumentPatch {
    /// The same as a path and an edit. A text or a counter that it brings is then a plain value.
    pub fn into_edit(self) -> (String, DocumentEdit) {
        match self {
            Self::Set { path, value } => (path, DocumentEdit::Set(value)),
            Self::Insert { path, value } => (path, DocumentEdit::Insert(value)),
            Self::Remove { path } => (path, DocumentEdit::Remove),
            Self::Move { from, path } => (path, DocumentEdit::MoveFrom(from)),
            Self::Add { path, amount } => (path, DocumentEdit::Add(amount)),
            Self::Splice { path, pos, delete, text, .. } => {
                (path, DocumentEdit::Splice { pos, delete, text })
            }
            Self::Rich { path, patch } => (path, DocumentEdit::Rich(patch.into())),
        }
    }
}

impl Document {
    /// Runs `change`, which may edit and apply deltas, and tells how the value changed.
    pub fn with_patches<R>(
        &mut self,
        change: impl FnOnce(&mut Self) -> R,
    ) -> (R, Vec<DocumentPatch>) {
        let enclosing = self.patches.replace(Vec::new());
        let result = change(self);
        let patches = std::mem::replace(&mut self.patches, enclosing).unwrap_or_default();
        self.patches.iter_mut().for_each(|all| all.extend_from_slice(&patches));
        (result, patches)
    }

    /// A node's path, if it is shown and patches are wanted.
    pub(super) fn wanted_path(&self, node: NodeIndex) -> Option<String> {
        self.patches.as_ref().and_then(|_| self.path_of(node))
    }

    fn push_patch(&mut self, patch: DocumentPatch) {
        self.patches.get_or_insert_default().push(patch);
    }

    pub(super) fn note_patch(
        &mut self,
        node: NodeIndex,
        patch: impl FnOnce(&Self, String) -> DocumentPatch,
    ) {
        if let Some(path) = self.wanted_path(node) {
            self.push_patch(patch(self, path));
        }
    }

    /// For a node that has just left `path`. Returns that, unless another now shows there.
    pub(super) fn note_uncovered(&mut self, node: NodeIndex, path: String) -> Option<String> {
        let (placement, At::Key(key, _)) = self.standing(node)? else { return Some(path) };
        let Some(uncovered) = self.member(placement.parent, key) else { return Some(path) };
        self.push_patch(DocumentPatch::Set { path, value: self.shown_value(uncovered) });
        None
    }

    pub(super) fn note_relocation(&mut self, node: NodeIndex, from: Option<String>) {
        let to = self.wanted_path(node);
        if let (Some(from), Some(path)) = (&from, &to) {
            let [was, is] = [from, path].map(|path| path.matches('/').count());
            // Beyond the depth that is shown, a move changes what its node reads as.
            if was == is || was.max(is) + self.height(node) <= Self::SHOWN_DEPTH {
                let moved = (from != path)
                    .then(|| DocumentPatch::Move { from: from.clone(), path: path.clone() });
                return moved.into_iter().for_each(|patch| self.push_patch(patch));
            }
        }
        from.into_iter().for_each(|path| self.push_patch(DocumentPatch::Remove { path }));
        if let Some(path) = to {
            let value = self.shown_value(node);
            self.push_patch(match self.standing(node) {
                Some((_, At::Slot(_))) => DocumentPatch::Insert { path, value },
                _ => DocumentPatch::Set { path, value },
            });
        }
    }

    /// Changes a text or a rich text, for whoever wants patches or observes.
    pub(super) fn change_leaf<R>(
        &mut self,
        leaf: NodeIndex,
        change: impl FnOnce(&mut RichText) -> R,
    ) -> Option<R> {
        let (path, is_observed) = (self.wanted_path(leaf), self.is_observed(leaf));
        let is_plain = matches!(self.node(leaf).body, Body::Text(_));
        let (Body::Text(text) | Body::RichText(text)) = self.body_mut(leaf) else { return None };
        let observed = |text: &mut RichText| match is_observed {
            true => {
                let (result, step) = text.observe(change);
                (result, Some(step))
            }
            false => (change(text), None),
        };
        let ((result, step), patches) =
            if path.is_some() { text.with_patches(observed) } else { (observed(text), Vec::new()) };
        step.into_iter().for_each(|step| self.note_step(leaf, step));
        for (patch, path) in patches.into_iter().zip(path.into_iter().cycle()) {
            match patch {
                RichPatch::Splice { pos, delete, content, utf16 } if is_plain => {
                    self.push_patch(DocumentPatch::Splice {
                        path,
                        pos,
                        delete,
                        text: content.plain(),
                        utf16,
                    })
                }
                _ if is_plain => {}
                patch => self.push_patch(DocumentPatch::Rich { path, patch }),
            }
        }
        Some(result)
    }
}
