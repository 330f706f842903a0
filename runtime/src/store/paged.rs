//! What a hub or a replica asks of a store that can read some of a room's cells.

use std::cell::Cell;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use async_trait::async_trait;
use syncline_replica::store::{CellReader, Edition, Found, Loading, Seek};
use syncline_wire::RoomName;
use tokio::runtime::Handle;

use super::{HubRoom, HubStore, ReplicaRoom, StorageError};

thread_local! {
    /// How long this thread has waited for cells so far, which is no fault of the rule that has asked for them.
    pub(crate) static WAITED: Cell<Duration> = const { Cell::new(Duration::ZERO) };
}

/// A store for rooms that are larger than memory.
#[async_trait]
pub trait PagedStore: Send + Sync {
    /// Reads as much of a room as is wanted.
    async fn load_part(&self, room: RoomName, loading: Loading) -> Result<HubRoom, StorageError>;

    /// See [`CellReader::read`].
    async fn seek(
        &self,
        room: RoomName,
        known: Edition,
        seeks: Vec<Seek>,
    ) -> Result<Option<Vec<Found>>, StorageError>;
}

/// The same for a replica.
#[async_trait]
pub trait PagedReplicaStore: Send + Sync {
    /// Reads a room that will read its cells as it needs them.
    async fn load_paged(&self, room: RoomName) -> Result<ReplicaRoom, StorageError>;
}

/// Any other store reads the whole room.
pub(crate) async fn load(
    store: &dyn HubStore,
    room: RoomName,
    loading: Loading,
) -> Result<HubRoom, StorageError> {
    match store.paged() {
        Some(paged) => paged.load_part(room, loading).await,
        None => store.load(room).await,
    }
}

/// Reads for a job on a blocking thread. A job that outlives its hub does not keep the store open.
#[derive(Clone)]
pub(crate) struct Reader(Weak<dyn HubStore>, Handle);

impl Reader {
    pub(crate) fn new(store: &Arc<dyn HubStore>) -> Self {
        Self(Arc::downgrade(store), Handle::current())
    }
}

impl CellReader for Reader {
    fn read(
        &self,
        room: &RoomName,
        known: Edition,
        seeks: Vec<Seek>,
    ) -> Result<Option<Vec<Found>>, StorageError> {
        let store = self.0.upgrade();
        let paged = store.as_deref().and_then(HubStore::paged);
        let paged = paged.ok_or_else(|| StorageError::Failed("the hub has stopped".into()))?;
        let start = Instant::now();
        let found = self.1.block_on(paged.seek(room.clone(), known, seeks));
        WAITED.set(WAITED.get() + start.elapsed());
        found
    }
}
