//! How the view of a paged room takes cells in and lets them go.

use std::mem;

use syncline_wire::{Epoch, Key};

use super::View;
use super::shown::Rest;
use crate::RoomError;
use crate::cell::{Confirmed, Visible};
use crate::store::{StorageError, StoredCells};

impl View {
    pub(crate) fn read_through(&mut self, stored: StoredCells) {
        let (gone, loans) = Default::default();
        self.shown_mut().rest = Some(Box::new(Rest { stored, gone, loans }));
    }

    pub(crate) fn stored(&self) -> Option<&StoredCells> {
        self.shown.rest.as_ref().map(|rest| &rest.stored)
    }

    pub(crate) fn failure(&self) -> Option<&RoomError> {
        self.stored()?.failure()
    }

    pub(crate) fn note_failure<T>(&self, result: Result<T, StorageError>) -> Option<T> {
        match self.stored() {
            Some(stored) => stored.note(result),
            None => result.ok(),
        }
    }

    /// The generation and the revision of a confirmed cell, loaded or not.
    fn epochs(&self, key: &str, confirmed: &Confirmed) -> Option<[Epoch; 2]> {
        match self.stored().filter(|_| !confirmed.cells().is_loaded(key)) {
            Some(stored) => {
                self.note_failure(stored.get(key))?.map(|it| [it.generation, it.revision])
            }
            None => confirmed.get(key).map(|held| [held.generation, held.revision]),
        }
    }

    pub(crate) fn generation(&self, key: &str, confirmed: &Confirmed) -> Option<Epoch> {
        self.epochs(key, confirmed).map(|[generation, _]| generation)
    }

    /// A guest's cell has none while the save that creates it is in its host's queue.
    pub(crate) fn revision(&self, key: &str, confirmed: &Confirmed) -> Option<Epoch> {
        self.epochs(key, confirmed).map(|[_, revision]| revision).filter(|it| *it > Epoch::ZERO)
    }

    /// Has cells be in memory, as they must be before they change. If that fails they seem absent, and the room is halted.
    pub(crate) fn load<'k>(
        &mut self,
        keys: impl IntoIterator<Item = &'k Key, IntoIter: Clone>,
        confirmed: &mut Confirmed,
    ) {
        let Some(stored) = self.stored() else { return };
        let keys = keys.into_iter();
        let loaded = confirmed.load(keys.clone().map(Key::as_str), &stored.source());
        let has_failed = self.note_failure(loaded).is_none();
        for key in keys {
            if has_failed {
                confirmed.give_up(key.as_str());
            }
            let is_gone = self.shown.rest.as_ref().is_some_and(|rest| rest.gone.contains(key));
            if !is_gone && !self.shown.cells.contains_key(key) {
                let cell = confirmed.get(key.as_str()).map(|held| Visible::stored(held, self.peer));
                self.set(key, cell);
            }
        }
    }

    /// Ends what readers have borrowed, and loads the cells that were slow to read. Returns whether there were any.
    pub(crate) fn settle_loans(&mut self, confirmed: &mut Confirmed) -> bool {
        if self.shown.rest.as_ref().is_none_or(|rest| rest.loans.is_empty()) {
            return false;
        }
        let loans = self.shown_mut().rest.as_mut().map(|rest| mem::take(&mut rest.loans));
        let large = loans.unwrap_or_default().large.into_inner();
        self.load(&large, confirmed);
        !large.is_empty()
    }

    /// Lets go of the cells that are no longer loaded, but for those with queued saves.
    pub(crate) fn forget_unloaded(&mut self, confirmed: &Confirmed) {
        let is_loaded = |key: &Key| confirmed.cells().is_loaded(key.as_str());
        let unloaded = self.shown.cells.keys().filter(|key| !is_loaded(key));
        for key in Vec::from_iter(unloaded.filter(|key| self.pending.last(key).is_none()).cloned())
        {
            self.set(&key, None);
        }
        self.decoded.retain(is_loaded);
        let mut rest = self.shown_mut().rest.take();
        for Rest { gone, .. } in rest.iter_mut().map(Box::as_mut) {
            gone.retain(|key| is_loaded(key) || self.pending.last(key).is_some());
        }
        self.shown_mut().rest = rest;
    }
}
