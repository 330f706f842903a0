//! Which visible cells have changed since the last event, and how.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::mem;

use syncline_wire::Key;

use crate::cell::Patches;
use crate::client::event::Changed;
use crate::{Origin, Patch};

#[derive(Debug, Default)]
pub(crate) struct Changes {
    cells: BTreeMap<Key, (Patches, Origin)>,
    pub(crate) wants_patches: bool,
}

impl Changes {
    pub(crate) fn note(&mut self, key: &Key, patches: Patches, origin: Origin) {
        match self.cells.entry(key.clone()) {
            Entry::Vacant(vacant) => _ = vacant.insert((patches, origin)),
            Entry::Occupied(mut noted) => {
                let (earlier, by) = noted.get_mut();
                earlier.append(if *by == origin { patches } else { Patches::default() });
                *by = origin.max(*by);
            }
        }
    }

    /// The same for many cells that have come whole from the hub.
    pub(crate) fn note_arrivals(&mut self, keys: impl Iterator<Item = Key>) {
        let arrivals = keys.map(|key| (key, (Patches::default(), Origin::Remote))).collect();
        for (key, (patches, origin)) in mem::replace(&mut self.cells, arrivals) {
            self.note(&key, patches, origin);
        }
    }

    pub(crate) fn take(&mut self) -> Vec<Changed> {
        let changed = |(key, (Patches(steps), origin)): (Key, (Patches, Origin))| {
            let patches =
                steps.as_ref().and_then(|steps| steps.iter().map(Patch::to_text_patch).collect());
            Changed { key, patches, steps, origin }
        };
        mem::take(&mut self.cells).into_iter().map(changed).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn patches_never_mix_two_origins() {
        let (mut changes, key) = (Changes::default(), "k".parse().unwrap());
        let mut noted = |origins: [Origin; 2]| {
            origins
                .into_iter()
                .for_each(|origin| changes.note(&key, Patches(Some(vec![Patch::Add(1)])), origin));
            changes
                .take()
                .pop()
                .map(|changed| (changed.steps.map(|steps| steps.len()), changed.origin))
        };
        assert_eq!(noted([Origin::Local; 2]), Some((Some(2), Origin::Local)));
        assert_eq!(noted([Origin::Rollback, Origin::Remote]), Some((None, Origin::Rollback)));
    }
}
