//! The cells that a view shows. In a paged room it has only those that were lately changed, and reads through to the store for the rest.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound;
use std::sync::Arc;

use parking_lot::Mutex;
use syncline_wire::Key;
use syncline_wire::native::Cell;

use crate::CellValue;
use crate::cell::{KeyRange, Visible};
use crate::derived::Observers;
use crate::store::StoredCells;

#[derive(Debug, Default)]
pub(super) struct ShownCells {
    pub(super) cells: BTreeMap<Key, Visible>,
    pub(super) observers: Observers,
    /// The cells that have failed to decode since they were last taken.
    pub(super) unreadable: Mutex<BTreeSet<Key>>,
    pub(super) rest: Option<Box<Rest>>,
}

/// The store's row for any key that is neither among the cells nor `gone` is just what is to be shown.
#[derive(Debug)]
pub(super) struct Rest {
    pub(super) stored: StoredCells,
    pub(super) gone: BTreeSet<Key>,
    /// What has been read for callers that borrow it.
    pub(super) loans: Loans,
}

#[derive(Debug, Default)]
pub(super) struct Loans {
    keys: boxcar::Vec<Key>,
    cells: boxcar::Vec<Visible>,
    /// The CRDTs that were slow to decode, and are worth keeping.
    pub(super) large: Mutex<BTreeSet<Key>>,
}

impl Loans {
    pub(super) fn is_empty(&self) -> bool {
        self.keys.is_empty() && self.cells.is_empty() && self.large.lock().is_empty()
    }
}

/// A cell that a scan has come to.
pub(crate) struct Seen<'a>(&'a ShownCells, Place<'a>);

enum Place<'a> {
    Shown(&'a Key, &'a Visible),
    Stored(Arc<Cell>, &'a Rest),
}

impl<'a> Seen<'a> {
    pub(crate) fn key(&self) -> &Key {
        match &self.1 {
            Place::Shown(key, _) => key,
            Place::Stored(cell, _) => &cell.key,
        }
    }

    /// The same, for as long as the view is borrowed.
    pub(crate) fn lend_key(&self) -> &'a Key {
        match &self.1 {
            Place::Shown(key, _) => key,
            Place::Stored(cell, Rest { loans, .. }) => {
                &loans.keys[loans.keys.push(cell.key.clone())]
            }
        }
    }

    /// A cell that does not decode reads as absent, until its room is repaired.
    pub(crate) fn value(&self) -> Option<CellValue> {
        let value = match &self.1 {
            Place::Shown(_, cell) => cell.value(),
            Place::Stored(cell, _) => Visible::value_of(&cell.content).ok(),
        };
        value.or_else(|| {
            self.0.unreadable.lock().insert(self.key().clone());
            None
        })
    }
}

impl ShownCells {
    pub(super) fn find(&self, key: &str) -> Option<Seen<'_>> {
        if let Some((key, cell)) = self.cells.get_key_value(key) {
            return Some(Seen(self, Place::Shown(key, cell)));
        }
        let rest = self.rest.as_deref().filter(|rest| !rest.gone.contains(key))?;
        let cell = rest.stored.note(rest.stored.get(key))??;
        if Visible::is_slow_to_decode(&cell) {
            rest.loans.large.lock().insert(cell.key.clone());
        }
        Some(Seen(self, Place::Stored(cell, rest)))
    }

    pub(super) fn get(&self, key: &str) -> Option<&Visible> {
        Some(match self.find(key)?.1 {
            Place::Shown(_, cell) => cell,
            Place::Stored(cell, Rest { loans, .. }) => {
                &loans.cells[loans.cells.push(Visible::to_read(cell))]
            }
        })
    }

    pub(super) fn scan<'a>(
        &'a self,
        prefix: &str,
        after: Option<&Key>,
    ) -> impl Iterator<Item = Seen<'a>> {
        let after = after.map(Key::as_str).filter(|after| *after >= prefix);
        let start = after.map_or(Bound::Included(prefix), Bound::Excluded);
        let shown = self.cells.range::<str, _>((start, Bound::Unbounded));
        let mut shown =
            shown.take_while(move |(key, _)| key.as_str().starts_with(prefix)).peekable();
        let stored = self.rest.as_deref().map(|rest| {
            let cells = rest.stored.between(KeyRange::under(prefix).after(after));
            let cells = cells.map_while(|cell| rest.stored.note(cell));
            let is_shown = |cell: &Arc<Cell>| {
                !self.cells.contains_key(&cell.key) && !rest.gone.contains(&cell.key)
            };
            (cells.filter(is_shown).peekable(), rest)
        });
        let mut stored = stored.map(Box::new);
        std::iter::from_fn(move || {
            let earlier = stored.as_deref_mut().and_then(|(cells, rest)| {
                let cell = cells.next_if(|cell| shown.peek().is_none_or(|it| cell.key < *it.0))?;
                Some(Place::Stored(cell, rest))
            });
            let place = earlier.or_else(|| shown.next().map(|(key, cell)| Place::Shown(key, cell)));
            place.map(|place| Seen(self, place))
        })
    }
}
