//! Which visible cells have changed, for events and for derived views.

use std::collections::BTreeMap;
use std::mem;

use syncline_crdt::TextPatch;
use syncline_wire::Key;

use super::Changed;
use crate::derived::{Observers, Touch};

#[derive(Debug, Default)]
pub(super) struct Changes {
    /// Since the last event. A text has its patches for as long as they tell the whole story.
    cells: BTreeMap<Key, Option<Vec<TextPatch>>>,
    /// Patches cost something, so they are made only on request.
    pub(super) wants_patches: bool,
    pub(super) observers: Observers,
}

impl Changes {
    pub(super) fn note(&mut self, key: &Key, patches: Option<Vec<TextPatch>>) {
        self.observers.touch(Touch::Key(key.as_str()));
        match (self.cells.get_mut(key), patches) {
            (Some(Some(earlier)), Some(later)) => earlier.extend(later),
            (Some(earlier), _) => *earlier = None,
            (None, patches) => _ = self.cells.insert(key.clone(), patches),
        }
    }

    pub(super) fn take(&mut self) -> Vec<Changed> {
        mem::take(&mut self.cells)
            .into_iter()
            .map(|(key, patches)| Changed { key, patches })
            .collect()
    }
}
