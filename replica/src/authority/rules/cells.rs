//! A room's cells as hooks read them.

use std::cell::{OnceCell, RefCell};

use syncline_crdt::PeerId;
use syncline_wire::Key;
use syncline_wire::native::Content;

use crate::CellValue;
use crate::authority::judge::{Decoded, Judge};
use crate::cell::{Confirmed, Live};
use crate::store::StorageError;

/// A hook cannot be asked to handle a damaged cell. It reads as absent, and whatever the hook then
/// says is dropped.
pub(crate) struct Cells<'a> {
    pub(crate) confirmed: &'a Confirmed,
    decoded: RefCell<&'a mut Decoded>,
    damage: OnceCell<StorageError>,
}

impl<'a> Cells<'a> {
    pub(crate) fn new(judge: &'a mut Judge) -> Self {
        let decoded = RefCell::new(&mut judge.decoded);
        Self { confirmed: &judge.confirmed, decoded, damage: OnceCell::new() }
    }

    pub(crate) fn peer(&self) -> PeerId {
        self.decoded.borrow().peer()
    }

    pub(crate) fn get(&self, key: &str) -> Option<CellValue> {
        let cell = self.confirmed.get(key)?;
        match &*cell.content() {
            Content::Value(value) => Some(value.clone().into()),
            Content::Crdt { .. } => self.read_crdt(cell.key, Live::value),
        }
    }

    pub(crate) fn keys<'p>(&self, prefix: &'p str) -> impl Iterator<Item = &'a Key> + use<'a, 'p> {
        self.confirmed
            .cells()
            .from(prefix)
            .map(|held| held.key)
            .take_while(move |key| key.as_str().starts_with(prefix))
    }

    /// Reads a cell that is known to be a CRDT.
    pub(crate) fn read_crdt<T>(&self, key: &Key, read: impl FnOnce(&Live) -> T) -> Option<T> {
        self.note(self.decoded.borrow_mut().get(key, self.confirmed).map(|live| read(live)))
    }

    /// Takes such a cell out, to edit it. Unless it comes back, it is decoded afresh.
    pub(crate) fn take_crdt(&self, key: &Key) -> Option<Live> {
        self.note(self.decoded.borrow_mut().take(key, self.confirmed))
    }

    pub(crate) fn note<T>(&self, result: Result<T, StorageError>) -> Option<T> {
        result.map_err(|error| self.damage.set(error)).ok()
    }

    pub(crate) fn finish(self) -> Result<(), StorageError> {
        self.damage.into_inner().map_or(Ok(()), Err)
    }
}
