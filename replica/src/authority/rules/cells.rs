//! A room's cells as hooks read them. Each is loaded when it is asked for.

use std::cell::{Cell, OnceCell, RefCell};

use syncline_crdt::PeerId;
use syncline_wire::native::{Content, Prefixes};
use syncline_wire::{Epoch, Key};

use crate::authority::judge::{Decoded, Judge};
use crate::cell::{Beneath, CellSource, Confirmed, Held, KeyRange, Live, Visible};
use crate::store::StorageError;
use crate::{CellKind, CellValue};

/// A hook cannot be asked to handle a cell that is damaged or cannot be loaded. It reads as absent, and whatever the hook then
/// says is dropped.
pub(crate) struct Cells<'a> {
    confirmed: RefCell<&'a mut Confirmed>,
    source: &'a CellSource<'a>,
    decoded: RefCell<&'a mut Decoded>,
    damage: OnceCell<StorageError>,
    readable: &'a Prefixes,
    has_seen_secrets: Cell<bool>,
}

impl<'a> Cells<'a> {
    pub(crate) fn new(judge: &'a mut Judge, source: &'a CellSource<'a>) -> Self {
        let (damage, has_seen_secrets) = Default::default();
        Self {
            confirmed: RefCell::new(&mut judge.confirmed),
            source,
            decoded: RefCell::new(&mut judge.decoded),
            damage,
            readable: &judge.readable,
            has_seen_secrets,
        }
    }

    /// Whether a hook has asked about a key that the save's author may not read. What it says may then give that away.
    pub(crate) fn has_seen_secrets(&self) -> bool {
        self.has_seen_secrets.get()
    }

    fn touch(&self, key: &str) {
        self.has_seen_secrets.update(|has| has || !self.readable.covers(key));
    }

    /// After one failure the store is not asked again.
    fn read<T>(&self, read: impl FnOnce(&mut Confirmed) -> Result<T, StorageError>) -> Option<T> {
        self.damage.get().is_none().then(|| self.note(read(&mut self.confirmed.borrow_mut())))?
    }

    fn loaded<T>(
        &self,
        key: &str,
        read: impl FnOnce(&Confirmed) -> Result<T, StorageError>,
    ) -> Option<T> {
        self.touch(key);
        self.read(|confirmed| {
            confirmed.load_for_hook(key, self.source)?;
            read(confirmed)
        })
    }

    fn held<T>(&self, key: &str, read: impl FnOnce(Held<'_>) -> T) -> Option<T> {
        self.loaded(key, |confirmed| Ok(confirmed.get(key).map(read)))?
    }

    /// Reads a cell that will not be read again soon, so that it does not stay decoded.
    pub(crate) fn peek(&self, key: &str) -> Option<CellValue> {
        self.note(self.held(key, |cell| {
            Visible::value_of(&cell.content())
                .map_err(|error| StorageError::damaged_cell(cell.key, error))
        })?)
    }

    pub(crate) fn note<T>(&self, result: Result<T, StorageError>) -> Option<T> {
        result.map_err(|error| self.damage.set(error)).ok()
    }

    pub(crate) fn finish(self) -> Result<(), StorageError> {
        self.damage.into_inner().map_or(Ok(()), Err)
    }
}

impl Beneath for Cells<'_> {
    fn peer(&self) -> PeerId {
        self.decoded.borrow().peer()
    }

    fn get(&self, key: &str) -> Option<CellValue> {
        let value = self.held(key, |cell| match &*cell.content() {
            Content::Value(value) => Ok(value.clone().into()),
            Content::Crdt { .. } => Err(cell.key.clone()),
        });
        value?.map_or_else(|crdt| self.read_crdt(&crdt, Live::value), Some)
    }

    fn kind(&self, key: &Key) -> Option<CellKind> {
        self.held(key.as_str(), |cell| cell.kind())
    }

    fn keys(&self, prefix: &str) -> impl Iterator<Item = Key> {
        let mut range = KeyRange::under(prefix);
        self.touch(prefix);
        let next = move || self.read(|cells| cells.scan(&mut range, self.source));
        std::iter::from_fn(next).take_while(|keys| !keys.is_empty()).flatten()
    }

    fn revision(&self, key: &str) -> Option<Epoch> {
        self.held(key, |cell| cell.revision)
    }

    fn read_crdt<T>(&self, key: &Key, read: impl FnOnce(&Live) -> T) -> Option<T> {
        let mut decoded = self.decoded.borrow_mut();
        self.loaded(key.as_str(), |cells| decoded.get(key, cells).map(|live| read(live)))
    }

    /// Unless it comes back, it is decoded afresh.
    fn take_crdt(&self, key: &Key) -> Option<Live> {
        self.loaded(key.as_str(), |cells| self.decoded.borrow_mut().take(key, cells))
    }
}
