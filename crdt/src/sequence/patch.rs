//! Changes as indexes, for whoever shows the list.

use super::Sequence;
use super::log::Place;
use crate::Element;

/// One step from a [`Sequence`] as it was to what it is. Each index counts the steps before it as made.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum SequencePatch<T> {
    /// There is a new item at this index.
    Insert(usize, T),
    /// The item at this index has a new value.
    Replace(usize, T),
    /// The item at the first index is now at the second.
    Move(usize, usize),
    /// The item at this index is gone.
    Remove(usize),
}

/// Where an item is, and which operation has its value.
pub(super) type Standing = Option<(usize, Option<Place>)>;

impl<T: Element> Sequence<T> {
    /// Runs `change`, which may edit and apply deltas, and tells how the items changed.
    pub fn with_patches<R>(
        &mut self,
        change: impl FnOnce(&mut Self) -> R,
    ) -> (R, Vec<SequencePatch<T>>) {
        let enclosing = self.patches.replace(Vec::new());
        let result = change(self);
        let patches = std::mem::replace(&mut self.patches, enclosing).unwrap_or_default();
        self.patches.iter_mut().for_each(|all| all.extend_from_slice(&patches));
        (result, patches)
    }

    pub(super) fn standing(&self, item: Place) -> Standing {
        let mark = self.value_of(item).map(|_| self.state(item))?;
        Some((self.slots.index_of(mark.current), mark.value))
    }

    pub(super) fn note_patch(&mut self, item: Place, before: Standing) {
        let patch = match (before, self.standing(item), self.value_of(item)) {
            (None, Some((at, _)), Some(value)) => SequencePatch::Insert(at, value.clone()),
            (Some((at, _)), None, _) => SequencePatch::Remove(at),
            (Some((from, _)), Some((to, _)), _) if from != to => SequencePatch::Move(from, to),
            (Some((at, old)), Some((_, new)), Some(value)) if old != new => {
                SequencePatch::Replace(at, value.clone())
            }
            _ => return,
        };
        self.patches.get_or_insert_default().push(patch);
    }
}
