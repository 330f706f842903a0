//! What a hub or a replica asks of a store that can read some of a room's cells.

use std::cell::Cell;
use std::collections::HashSet;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant, SystemTime};

use async_trait::async_trait;
use bytes::Bytes;
use syncline_replica::store::{
    CellReader, Edition, Found, HistoryStore, HubHead, Loading, RowKind, Seek,
};
use syncline_wire::RoomName;
use syncline_wire::native::Blob;
use tokio::runtime::Handle;

use super::{BlobResult, HubRoom, HubStore, ReplicaRoom, StorageError};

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

    /// See [`HistoryStore::rows`].
    async fn rows(
        &self,
        room: RoomName,
        kind: RowKind,
        first: u64,
        bytes: usize,
    ) -> Result<Vec<(u64, Bytes)>, StorageError>;

    /// Lists all rooms.
    async fn heads(&self) -> Result<Vec<(RoomName, HubHead)>, StorageError>;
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

    fn store(&self) -> Result<Arc<dyn HubStore>, StorageError> {
        self.0.upgrade().ok_or_else(|| StorageError::Failed("the hub has stopped".into()))
    }
}

fn paged(store: &dyn HubStore) -> Result<&dyn PagedStore, StorageError> {
    store
        .paged()
        .ok_or_else(|| StorageError::Unsuitable("this store can only read rooms whole".into()))
}

impl CellReader for Reader {
    fn read(
        &self,
        room: &RoomName,
        known: Edition,
        seeks: Vec<Seek>,
    ) -> Result<Option<Vec<Found>>, StorageError> {
        let (store, start) = (self.store()?, Instant::now());
        let found = self.1.block_on(paged(&*store)?.seek(room.clone(), known, seeks));
        WAITED.set(WAITED.get() + start.elapsed());
        found
    }

    fn history(&self) -> &dyn HistoryStore {
        self
    }
}

impl HistoryStore for Reader {
    fn rows(
        &self,
        room: &RoomName,
        kind: RowKind,
        first: u64,
        bytes: usize,
    ) -> Result<Vec<(u64, Bytes)>, StorageError> {
        self.1.block_on(paged(&*self.store()?)?.rows(room.clone(), kind, first, bytes))
    }

    fn use_blob(&self, room: &RoomName, blob: Blob) -> Result<bool, StorageError> {
        let Some(blobs) = self.store()?.blobs() else { return Ok(false) };
        self.1.block_on(async {
            let is_there = blobs.get(room, blob, 0, 0).await?.is_some();
            Ok(is_there
                && blobs.put(room, blob, 0, Bytes::new(), u64::MAX).await? == BlobResult::Whole)
        })
    }

    fn drop_blobs(&self, room: &RoomName, used_by: u64) -> Result<(), StorageError> {
        let (store, then) =
            (self.store()?, SystemTime::UNIX_EPOCH + Duration::from_micros(used_by));
        let (Some(blobs), unused) = (store.blobs(), || then.elapsed().unwrap_or_default()) else {
            return Ok(());
        };
        self.1.block_on(async {
            let found = blobs.unused(unused()).await?.into_iter().find(|(name, _)| name == room);
            let Some((_, found)) = found else { return Ok(()) };
            let named =
                HashSet::<_>::from_iter(load(&*store, room.clone(), Loading::Blobs).await?.blobs());
            for blob in found.into_iter().filter(|blob| !named.contains(blob)) {
                blobs.remove(room, blob, unused()).await?;
            }
            Ok(())
        })
    }
}
