//! A room's cells as hooks read them.

use std::cell::{Cell, OnceCell, RefCell};

use syncline_crdt::PeerId;
use syncline_wire::native::{Content, Prefixes};
use syncline_wire::{Epoch, Key};

use crate::authority::judge::{Decoded, Judge};
use crate::cell::{Beneath, Confirmed, Held, Live, Visible};
use crate::store::StorageError;
use crate::{CellKind, CellValue};

/// A hook cannot be asked to handle a damaged cell. It reads as absent, and whatever the hook then
/// says is dropped.
pub(crate) struct Cells<'a> {
    confirmed: &'a Confirmed,
    decoded: RefCell<&'a mut Decoded>,
    damage: OnceCell<StorageError>,
    readable: &'a Prefixes,
    has_seen_secrets: Cell<bool>,
}

impl<'a> Cells<'a> {
    pub(crate) fn new(judge: &'a mut Judge) -> Self {
        let decoded = RefCell::new(&mut judge.decoded);
        let (damage, has_seen_secrets) = Default::default();
        Self {
            confirmed: &judge.confirmed,
            decoded,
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

    fn held(&self, key: &str) -> Option<Held<'a>> {
        self.touch(key);
        self.confirmed.get(key)
    }

    /// Reads a cell that will not be read again soon, so that it does not stay decoded.
    pub(crate) fn peek(&self, key: &str) -> Option<CellValue> {
        let cell = self.held(key)?;
        self.note(
            Visible::value_of(&cell.content())
                .map_err(|error| StorageError::damaged_cell(cell.key, error)),
        )
    }

    pub(crate) fn under<'p>(&self, prefix: &'p str) -> impl Iterator<Item = &'a Key> + use<'a, 'p> {
        self.touch(prefix);
        self.confirmed.cells().under(prefix, "").map(|held| held.key)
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
        let cell = self.held(key)?;
        match &*cell.content() {
            Content::Value(value) => Some(value.clone().into()),
            Content::Crdt { .. } => self.read_crdt(cell.key, Live::value),
        }
    }

    fn kind(&self, key: &Key) -> Option<CellKind> {
        self.held(key.as_str()).map(|cell| cell.kind())
    }

    fn keys(&self, prefix: &str) -> impl Iterator<Item = Key> {
        self.under(prefix).cloned()
    }

    fn revision(&self, key: &str) -> Option<Epoch> {
        self.held(key).map(|cell| cell.revision)
    }

    fn read_crdt<T>(&self, key: &Key, read: impl FnOnce(&Live) -> T) -> Option<T> {
        self.touch(key.as_str());
        self.note(self.decoded.borrow_mut().get(key, self.confirmed).map(|live| read(live)))
    }

    /// Unless it comes back, it is decoded afresh.
    fn take_crdt(&self, key: &Key) -> Option<Live> {
        self.touch(key.as_str());
        self.note(self.decoded.borrow_mut().take(key, self.confirmed))
    }
}
