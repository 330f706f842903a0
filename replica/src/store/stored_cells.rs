//! The cells of a replica's room that are in its store only.

use std::fmt;
use std::sync::{Arc, LazyLock, OnceLock};

use parking_lot::Mutex;
use syncline_wire::native::{Cell, Prefixes};
use syncline_wire::{Key, RoomName};

use super::{CellReader, Edition, Found, Seek, StorageError};
use crate::cell::{CellMap, CellSource, Held, KeyRange};
use crate::{Limits, RoomError};

/// A scan reads this much at first, and then ever more.
const FIRST_BYTES: usize = 4 << 10;
const MOST_BYTES: usize = 512 << 10;

/// Reads them where they are needed, since an app's reads do not wait. Cloning is free.
#[derive(Clone)]
pub(crate) struct StoredCells {
    reader: Arc<dyn CellReader + Send>,
    room: RoomName,
    /// Rows outside these do not count: they are of an unfinished snapshot, or about to be deleted.
    valid: Arc<Mutex<Prefixes>>,
    failure: Arc<OnceLock<RoomError>>,
}

impl StoredCells {
    pub(super) fn new(reader: Arc<dyn CellReader + Send>, room: RoomName) -> Self {
        Self { reader, room, valid: Arc::default(), failure: Arc::default() }
    }

    /// Set for good once a read has failed. Whatever has been read since may lack cells.
    pub(crate) fn failure(&self) -> Option<&RoomError> {
        self.failure.get()
    }

    /// For a reader that cannot pass an error on.
    pub(crate) fn note<T>(&self, result: Result<T, StorageError>) -> Option<T> {
        result.map_err(|error| self.failure.set(RoomError::Unreadable(error.to_string()))).ok()
    }

    pub(crate) fn set_valid(&self, keys: Prefixes) {
        *self.valid.lock() = keys;
    }

    pub(crate) fn source(&self) -> CellSource<'_> {
        static LIMITS: LazyLock<Limits> = LazyLock::new(Limits::default);
        CellSource::new(self, &self.room, Edition::default(), &LIMITS)
    }

    fn seek(&self, range: KeyRange, bytes: usize) -> Result<Found, StorageError> {
        let seeks = vec![Seek { range, bytes, is_backward: false }];
        let found = self.read(&self.room, Edition::default(), seeks)?.and_then(|mut it| it.pop());
        found.ok_or_else(|| StorageError::Failed("the store has not answered a read".into()))
    }

    pub(crate) fn get(&self, key: &str) -> Result<Option<Arc<Cell>>, StorageError> {
        Ok(self.seek(KeyRange::at(key), 1)?.cells.get(key).map(Held::shared))
    }

    /// The cells of a range, in order. It ends with the first failure.
    pub(crate) fn between(
        &self,
        range: KeyRange,
    ) -> impl Iterator<Item = Result<Arc<Cell>, StorageError>> + use<'_> {
        let valid = self.valid.lock().clone();
        let parts = valid.iter().rev().map(|prefix| KeyRange::under(prefix).within(&range));
        let (mut parts, mut bytes) =
            (Vec::from_iter(parts.filter(|it| !it.is_empty())), FIRST_BYTES);
        let next = move || {
            let part = parts.pop()?;
            Some(match self.seek(part.clone(), bytes) {
                Ok(Found { range, cells }) => {
                    let rest = range.until.map(|next| part.starting(&next));
                    parts.extend(rest.filter(|rest| !rest.is_empty()));
                    bytes = MOST_BYTES.min(2 * bytes);
                    Vec::from_iter(cells.iter().map(|held| Ok(held.shared())))
                }
                Err(error) => {
                    parts.clear();
                    vec![Err(error)]
                }
            })
        };
        std::iter::from_fn(next).flatten()
    }
}

impl CellReader for StoredCells {
    fn read(
        &self,
        room: &RoomName,
        known: Edition,
        seeks: Vec<Seek>,
    ) -> Result<Option<Vec<Found>>, StorageError> {
        // First, since rows may be deleted and their keys become valid while the read is under way.
        let valid = self.valid.lock().clone();
        let mut answers = self.reader.read(room, known, seeks)?;
        for Found { cells, .. } in answers.iter_mut().flatten().filter(|_| !valid.is_all()) {
            let void = cells.iter().map(|held| held.key).filter(|key| !valid.covers(key.as_str()));
            for key in Vec::<Key>::from_iter(void.cloned()) {
                cells.remove(key.as_str(), |_| {});
            }
        }
        Ok(answers)
    }
}

impl fmt::Debug for StoredCells {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("StoredCells").field("room", &self.room).finish_non_exhaustive()
    }
}

impl CellMap {
    /// The cells of a range, in order, with those of its gaps from the store.
    pub(crate) fn with_stored<'a>(
        &'a self,
        stored: Option<&'a StoredCells>,
        range: KeyRange,
    ) -> impl Iterator<Item = Result<Arc<Cell>, StorageError>> {
        self.walk(range.clone()).flat_map(move |step| {
            let (loaded, gap) = match step {
                Ok(held) => (Some(Ok(held.shared())), None),
                Err(gap) => (None, Some(self.range_of(gap).within(&range))),
            };
            let unloaded = stored.zip(gap).map(|(stored, gap)| stored.between(gap));
            loaded.into_iter().chain(unloaded.into_iter().flatten())
        })
    }
}
