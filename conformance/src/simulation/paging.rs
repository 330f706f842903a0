//! Hubs and replicas that keep few cells in memory, and read the rest as they need them.

use std::sync::{Arc, Mutex, MutexGuard};

use bytes::Bytes;
use fastrand::Rng;
use syncline_replica::store::{
    CellReader, Edition, Found, HistoryStore, Loading, MemoryStore, ReplicaRoom, RowKind, Seek,
    StorageError,
};
use syncline_replica::{Job, JobResult, Limits};
use syncline_wire::RoomName;
use syncline_wire::native::SnapshotPage;

use super::Tally;

/// Every second seed has such a hub.
pub(super) fn limit_cache(limits: &mut Limits, seed: u64) {
    if seed % 2 == 1 {
        limits.cache_bytes = [0, 1200, 3000][(seed / 2 % 3) as usize];
    }
}

pub(super) fn loading(room: &RoomName, limits: &Limits) -> Loading {
    Loading::to_serve(room, limits.cache_bytes / 2)
}

pub(super) fn moves_on(page: &SnapshotPage) -> bool {
    page.bookmark.as_ref().is_some_and(|bookmark| bookmark.cursor != page.cursor)
}

/// The store, as one job finds it.
pub(super) struct Reader<'a> {
    pub(super) store: &'a MemoryStore,
    /// Where a shared store has the job's room.
    pub(super) edition: Option<Edition>,
    /// How many of a thousand reads fail.
    pub(super) failures: u32,
    pub(super) state: Mutex<(Rng, Tally)>,
}

impl<'a> Reader<'a> {
    pub(super) fn new(store: &'a MemoryStore, seed: u64) -> Self {
        let state = Mutex::new((Rng::with_seed(seed), Tally::default()));
        Self { store, edition: None, failures: 0, state }
    }

    pub(super) fn run(self, job: Job, tally: &mut Tally) -> JobResult {
        let is_on_past = job.room().is_none();
        let result = job.run_with(&self);
        *tally += self.state.into_inner().expect("no read panics").1;
        // A job catches its panics, and the room would recover from them unnoticed.
        let failure = result.failure().map(|(_, error)| error.to_string());
        assert!(!failure.is_some_and(|cause| cause.contains("panicked")), "a job has panicked");
        if let Some((_, error @ StorageError::Damaged(_))) = result.failure().filter(|_| is_on_past)
        {
            panic!("{error}");
        }
        result
    }
}

impl CellReader for Reader<'_> {
    fn read(
        &self,
        room: &RoomName,
        known: Edition,
        seeks: Vec<Seek>,
    ) -> Result<Option<Vec<Found>>, StorageError> {
        let (random, tally) = &mut *self.state.lock().expect("no read panics");
        if random.u32(..1000) < self.failures {
            tally.disk_failures += 1;
            return Err(StorageError::Failed("a simulated failure".into()));
        }
        // Another hub seldom commits just then, so in a storm the store sometimes only says so.
        let pretends = |random: &mut Rng| self.failures > 0 && random.u8(..50) == 0;
        if self.edition.is_some_and(|edition| edition != known || pretends(random)) {
            tally.outdated_reads += 1;
            return Ok(None);
        }
        tally.cell_reads += 1;
        self.store.read(room, known, seeks)
    }

    fn history(&self) -> &dyn HistoryStore {
        self
    }
}

impl HistoryStore for Reader<'_> {
    fn rows(
        &self,
        room: &RoomName,
        kind: RowKind,
        first: u64,
        bytes: usize,
    ) -> Result<Vec<(u64, Bytes)>, StorageError> {
        let (random, tally) = &mut *self.state.lock().expect("no read panics");
        if random.u32(..1000) < self.failures {
            tally.disk_failures += 1;
            return Err(StorageError::Failed("a simulated failure".into()));
        }
        tally.history_reads += 1;
        self.store.rows(room, kind, first, bytes)
    }
}

/// Two seeds in five have replicas that are paged in most of their openings.
pub(super) fn replica_cache(seed: u64, opening: u64) -> Option<usize> {
    let is_paged = seed / 3 % 5 < 2 && !(seed + opening).is_multiple_of(5);
    is_paged.then(|| [0, 2500, 6000][(opening % 3) as usize])
}

/// A replica's store, which its rooms may read at any time. A clone is a copy.
#[derive(Default)]
pub(super) struct Disk(Arc<Shelf>);

#[derive(Default)]
struct Shelf(Mutex<MemoryStore>);

impl Clone for Disk {
    fn clone(&self) -> Self {
        Self(Arc::new(Shelf(Mutex::new(self.store().clone()))))
    }
}

impl Disk {
    pub(super) fn store(&self) -> MutexGuard<'_, MemoryStore> {
        self.0.0.lock().expect("no read panics")
    }

    pub(super) fn load(
        &self,
        room: &RoomName,
        is_paged: bool,
    ) -> Result<ReplicaRoom, StorageError> {
        match is_paged {
            true => Ok(self.store().load_bare(room)?.paged(room.clone(), self.0.clone())),
            false => self.store().load_replica(room),
        }
    }
}

impl CellReader for Shelf {
    fn read(
        &self,
        room: &RoomName,
        known: Edition,
        seeks: Vec<Seek>,
    ) -> Result<Option<Vec<Found>>, StorageError> {
        self.0.lock().expect("no read panics").read(room, known, seeks)
    }
}
