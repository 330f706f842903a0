//! The confirmed cells with the first saves of the queue on top. A cell is worked out when it is read.

use std::cell::{Ref, RefCell};
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound;

use syncline_crdt::PeerId;
use syncline_wire::native::{Change, Condition};
use syncline_wire::{Epoch, Key};

use crate::cell::{Beneath, CellMap, Confirmed, KeyRange, Live, Visible};
use crate::client::room::view::Replay;
use crate::queued::Stretch;
use crate::store::StoredCells;
use crate::{CellKind, CellValue};

/// What a mutator has looked at.
#[derive(Debug, Default)]
pub(crate) struct Reads {
    keys: BTreeSet<Key>,
    prefixes: BTreeSet<String>,
}

impl Reads {
    pub(super) fn extend(&mut self, keys: impl Iterator<Item = Key>) {
        self.keys.extend(keys);
    }

    pub(super) fn meet(&self, touched: &BTreeSet<Key>) -> bool {
        let is_under = |prefix: &String| {
            let mut later = touched.range::<str, _>((Bound::Included(&**prefix), Bound::Unbounded));
            later.next().is_some_and(|key| key.as_str().starts_with(prefix))
        };
        !self.keys.is_disjoint(touched) || self.prefixes.iter().any(is_under)
    }
}

pub(super) struct Replayed {
    /// A cell that the store gives may be newer than the others. Its change has the calls that read it predicted again.
    confirmed: RefCell<Confirmed>,
    stored: Option<StoredCells>,
    peer: PeerId,
    cells: RefCell<BTreeMap<Key, Cell>>,
    reads: RefCell<Reads>,
}

#[derive(Default)]
struct Cell {
    /// `None` until it is first read.
    shown: Option<Option<Visible>>,
    /// The saves that it does not show yet.
    waiting: Vec<Stretch>,
}

impl Replayed {
    pub(super) fn new((confirmed, stored): (CellMap, Option<StoredCells>), peer: PeerId) -> Self {
        let confirmed = RefCell::new(Confirmed::only_to_read(confirmed));
        Self { confirmed, stored, peer, cells: RefCell::default(), reads: RefCell::default() }
    }

    /// A cell that cannot be read seems absent, and the forecast is not taken.
    fn confirmed(&self, key: &str) -> Ref<'_, Confirmed> {
        if let Some(stored) = &self.stored {
            let mut confirmed = self.confirmed.borrow_mut();
            if stored.note(confirmed.load([key], &stored.source())).is_none() {
                confirmed.give_up(key);
            }
        }
        self.confirmed.borrow()
    }

    /// Adds the next part of the queue.
    pub(super) fn push(&mut self, stretch: Stretch) {
        let keys = match &stretch {
            Stretch::Run(queued) => vec![queued.run.key.clone()],
            Stretch::Save(queued) => {
                queued.save.changes.iter().map(|change| change.key.clone()).collect()
            }
        };
        let moves =
            stretch.alone().into_iter().flat_map(|queued| &queued.save.conditions).filter_map(
                |it| match it {
                    Condition::Move { key, to, .. } => Some((
                        to.clone(),
                        Cell { shown: Some(self.with(key, Option::take)), waiting: Vec::new() },
                    )),
                    _ => None,
                },
            );
        let moved = Vec::from_iter(moves);
        self.cells.get_mut().extend(moved);
        keys.into_iter().for_each(|key| {
            self.cells.get_mut().entry(key).or_default().waiting.push(stretch.clone())
        });
    }

    fn with<T>(&self, key: &Key, read: impl FnOnce(&mut Option<Visible>) -> T) -> T {
        let (mut cells, confirmed) = (self.cells.borrow_mut(), self.confirmed(key.as_str()));
        let confirmed = confirmed.get(key.as_str());
        let Cell { shown, waiting } = cells.entry(key.clone()).or_default();
        let cell =
            shown.take().unwrap_or_else(|| confirmed.map(|held| Visible::stored(held, self.peer)));
        let mut replay = Replay { cell, confirmed, peer: self.peer };
        waiting.drain(..).for_each(|stretch| _ = replay.stretch(&stretch, key));
        read(shown.insert(replay.cell))
    }

    fn read<T>(&self, key: &Key, read: impl FnOnce(&Visible) -> Option<T>) -> Option<T> {
        self.reads.borrow_mut().keys.insert(key.clone());
        self.with(key, |cell| read(cell.as_ref()?))
    }

    /// Whether an edit would apply next.
    pub(super) fn fits(&self, change: &Change) -> bool {
        let cell = self.with(&change.key, |cell| match cell {
            Some(Visible::Value(value)) => Some(Visible::Value(value.clone())),
            other => other.as_ref()?.crdt().cloned().map(Visible::Crdt),
        });
        let confirmed = self.confirmed(change.key.as_str());
        Replay { cell, confirmed: confirmed.get(change.key.as_str()), peer: self.peer }
            .change(change, false)
    }

    /// What has been read since the last time.
    pub(super) fn take_reads(&mut self) -> Reads {
        self.reads.take()
    }
}

impl Beneath for Replayed {
    fn peer(&self) -> PeerId {
        self.peer
    }

    fn get(&self, key: &str) -> Option<CellValue> {
        self.read(&key.parse().ok()?, Visible::value)
    }

    fn kind(&self, key: &Key) -> Option<CellKind> {
        self.read(key, |cell| Some(cell.kind()))
    }

    fn keys(&self, prefix: &str) -> impl Iterator<Item = Key> {
        self.reads.borrow_mut().prefixes.insert(prefix.to_owned());
        let is_under = |key: &&Key| key.as_str().starts_with(prefix);
        let confirmed = self.confirmed.borrow().cells().clone();
        let confirmed = confirmed.with_stored(self.stored.as_ref(), KeyRange::under(prefix));
        let confirmed = confirmed.filter_map(|cell| match &self.stored {
            Some(stored) => stored.note(cell),
            None => cell.ok(),
        });
        let mut keys = BTreeSet::from_iter(confirmed.map(|cell| cell.key.clone()));
        let cells = self.cells.borrow();
        let changed =
            cells.range::<str, _>((Bound::Included(prefix), Bound::Unbounded)).map(|(key, _)| key);
        let changed = Vec::from_iter(changed.take_while(is_under).cloned());
        drop(cells);
        for key in changed {
            _ = if self.with(&key, |cell| cell.is_some()) {
                keys.insert(key)
            } else {
                keys.remove(&key)
            };
        }
        keys.into_iter()
    }

    fn revision(&self, key: &str) -> Option<Epoch> {
        self.reads.borrow_mut().keys.extend(key.parse::<Key>().ok());
        self.confirmed(key).get(key).map(|cell| cell.revision)
    }

    fn read_crdt<T>(&self, key: &Key, read: impl FnOnce(&Live) -> T) -> Option<T> {
        self.read(key, |cell| cell.crdt().map(read))
    }

    fn take_crdt(&self, key: &Key) -> Option<Live> {
        self.read_crdt(key, Live::clone)
    }
}
