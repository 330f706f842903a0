//! SQLite, as a store for clients and for hubs.

use std::path::PathBuf;
use std::sync::{Arc, Weak};

use async_trait::async_trait;
use bytes::Bytes;
use parking_lot::Mutex;
use syncline_replica::store::sqlite::{SqliteReader, SqliteReads};
use syncline_replica::store::{CellReader, Edition, Found, HubHead, Loading, RowKind, Seek};
use syncline_wire::{Epoch, RoomName};
use tokio::sync::Semaphore;

use super::paged::{PagedReplicaStore, PagedStore};
use super::{
    BlobStore, FileBlobs, HeldRoom, HubCommit, HubRoom, HubStore, ReplicaCommit, ReplicaRoom,
    ReplicaStore, SqliteHubStore, SqliteReplicaStore, StorageError, blocking,
};

/// How many rooms a hub reads at once, beside its commits.
const READERS: usize = 4;

/// The embedded store, run on tokio's blocking threads.
#[derive(Debug)]
pub struct Sqlite<S>(Arc<Connections<S>>, pub(super) FileBlobs);

#[derive(Debug)]
struct Connections<S> {
    /// First, so that the writer closes last, and so folds the log into the file.
    readers: Mutex<Vec<SqliteReader>>,
    /// As many as there are readers, unless there are none.
    permits: Arc<Semaphore>,
    writer: Mutex<S>,
}

impl Sqlite<SqliteReplicaStore> {
    /// Opens or creates a replica's store in `folder`.
    pub async fn replica(folder: impl Into<PathBuf>) -> Result<Self, StorageError> {
        Self::open(folder.into(), SqliteReplicaStore::open).await
    }

    /// Opens it only to read, even while another process has it. Every commit fails.
    pub async fn replica_to_read(folder: impl Into<PathBuf>) -> Result<Self, StorageError> {
        Self::open(folder.into(), SqliteReplicaStore::open_to_read).await
    }
}

impl Sqlite<SqliteHubStore> {
    /// Opens or creates a hub's store in `folder`.
    pub async fn hub(folder: impl Into<PathBuf>) -> Result<Self, StorageError> {
        let store = Self::open(folder.into(), SqliteHubStore::open).await?;
        let open =
            |store: &mut SqliteHubStore| Ok((0..READERS).map_while(|_| store.reader()).collect());
        let readers: Vec<_> = store.run(open).await?;
        store.0.permits.add_permits(readers.len().max(1));
        *store.0.readers.lock() = readers;
        Ok(store)
    }

    async fn read<T: Send + 'static>(
        &self,
        work: impl Fn(SqliteReads<'_>) -> Result<T, StorageError> + Send + 'static,
    ) -> Result<T, StorageError> {
        let store = Arc::clone(&self.0);
        let permit = Arc::clone(&store.permits).acquire_owned().await;
        blocking(move || {
            let mut reader = store.readers.lock().pop();
            let read = reader.as_mut().and_then(|reader| work(reader.reads()).ok());
            store.readers.lock().extend(reader);
            drop(permit);
            // The writer has to meet any damage itself, since it then writes no more.
            read.map_or_else(|| work(store.writer.lock().reads()), Ok)
        })
        .await
    }
}

impl<S: Send + 'static> Sqlite<S> {
    pub(super) async fn open(
        folder: PathBuf,
        open: fn(PathBuf) -> Result<S, StorageError>,
    ) -> Result<Self, StorageError> {
        let blobs = FileBlobs::new(&folder);
        let (readers, permits) = (Mutex::default(), Arc::new(Semaphore::new(0)));
        let writer = blocking(move || open(folder)).await?.into();
        Ok(Self(Arc::new(Connections { readers, permits, writer }), blobs))
    }

    pub(super) async fn run<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut S) -> Result<T, StorageError> + Send + 'static,
    ) -> Result<T, StorageError> {
        let store = Arc::clone(&self.0);
        blocking(move || work(&mut store.writer.lock())).await
    }
}

#[async_trait]
impl ReplicaStore for Sqlite<SqliteReplicaStore> {
    async fn rooms(&self) -> Result<Vec<HeldRoom>, StorageError> {
        self.run(SqliteReplicaStore::rooms).await
    }

    async fn load(&self, room: RoomName) -> Result<ReplicaRoom, StorageError> {
        self.run(move |store| store.load(&room)).await
    }

    async fn commit(&self, commits: Arc<[ReplicaCommit]>) -> Result<(), StorageError> {
        self.run(move |store| store.commit(&commits)).await
    }

    fn blobs(&self) -> Option<FileBlobs> {
        Some(self.1.clone())
    }

    fn paged(&self) -> Option<&dyn PagedReplicaStore> {
        Some(self)
    }
}

#[async_trait]
impl PagedReplicaStore for Sqlite<SqliteReplicaStore> {
    async fn load_paged(&self, room: RoomName) -> Result<ReplicaRoom, StorageError> {
        let connections = Arc::clone(&self.0);
        self.run(move |store| {
            let stored = store.reads().load_bare(&room)?;
            if connections.readers.lock().is_empty() {
                connections.readers.lock().extend(store.reader());
            }
            Ok(stored.paged(room, Arc::new(ReplicaReader(Arc::downgrade(&connections)))))
        })
        .await
    }
}

/// Reads on the thread that asks. A room's handle that outlives its client does not keep the store open.
struct ReplicaReader(Weak<Connections<SqliteReplicaStore>>);

impl CellReader for ReplicaReader {
    fn read(
        &self,
        room: &RoomName,
        _: Edition,
        seeks: Vec<Seek>,
    ) -> Result<Option<Vec<Found>>, StorageError> {
        let store = self.0.upgrade();
        let store = store.ok_or_else(|| StorageError::Failed("the client is closed".into()))?;
        let read = store.readers.lock().first_mut().map(|it| it.reads().seek(room, &seeks));
        // The writer has to meet any damage itself, since it then writes no more.
        let again = || store.writer.lock().reads().seek(room, &seeks);
        read.and_then(Result::ok).map_or_else(again, Ok).map(Some)
    }
}

#[async_trait]
impl HubStore for Sqlite<SqliteHubStore> {
    async fn load(&self, room: RoomName) -> Result<HubRoom, StorageError> {
        self.load_part(room, Loading::Whole).await
    }

    async fn commit(&self, commits: Vec<HubCommit>) -> Result<(), StorageError> {
        self.run(move |store| store.commit(&commits)).await
    }

    async fn rooms(&self) -> Result<Vec<RoomName>, StorageError> {
        self.run(SqliteHubStore::rooms).await
    }

    async fn epochs(&self) -> Result<Vec<(RoomName, Epoch)>, StorageError> {
        self.run(SqliteHubStore::epochs).await
    }

    fn blobs(&self) -> Option<Arc<dyn BlobStore>> {
        Some(Arc::new(self.1.clone()))
    }

    async fn hold(&self) -> Result<Option<String>, StorageError> {
        self.run(SqliteHubStore::hold).await
    }

    async fn set_hold(&self, reason: Option<String>) -> Result<(), StorageError> {
        self.run(move |store| store.set_hold(reason.as_deref())).await
    }

    fn paged(&self) -> Option<&dyn PagedStore> {
        Some(self)
    }
}

#[async_trait]
impl PagedStore for Sqlite<SqliteHubStore> {
    async fn load_part(&self, room: RoomName, loading: Loading) -> Result<HubRoom, StorageError> {
        self.read(move |store| store.load(&room, loading)).await
    }

    async fn seek(
        &self,
        room: RoomName,
        _: Edition,
        seeks: Vec<Seek>,
    ) -> Result<Option<Vec<Found>>, StorageError> {
        self.read(move |store| store.seek(&room, &seeks)).await.map(Some)
    }

    async fn rows(
        &self,
        room: RoomName,
        kind: RowKind,
        first: u64,
        bytes: usize,
    ) -> Result<Vec<(u64, Bytes)>, StorageError> {
        self.read(move |store| store.rows(&room, kind, first, bytes)).await
    }

    async fn heads(&self) -> Result<Vec<(RoomName, HubHead)>, StorageError> {
        self.read(|store| store.heads()).await
    }
}
