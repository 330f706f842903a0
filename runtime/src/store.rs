//! Where clients and hubs keep their data. SQLite is built in, and for hubs PostgreSQL, with the feature
//! `postgres`. These traits admit others.
//!
//! A commit must be applied whole or not at all, and may succeed only once it is on disk. A store needs
//! only an ordered table: see [`RowChanges`].

mod blobs;
mod files;
pub(crate) mod paged;
#[cfg(feature = "postgres")]
mod postgres;
pub(crate) mod shared;
mod sqlite;

use std::path::PathBuf;
use std::sync::Arc;

use async_trait::async_trait;
pub use syncline_replica::BlobResult;
pub use syncline_replica::store::sqlite::{SqliteHubAdmin, SqliteHubStore, SqliteReplicaStore};
pub use syncline_replica::store::{
    DeletedRows, HeldRoom, HubCommit, HubRoom, PutRow, ReplicaCommit, ReplicaRoom, RowChanges,
    StorageError,
};
use syncline_wire::{Epoch, RoomName};

pub use self::blobs::BlobStore;
pub use self::files::{FileBlobs, blob_of};
use self::paged::{PagedReplicaStore, PagedStore};
#[cfg(feature = "postgres")]
pub use self::postgres::Postgres;
use self::shared::SharedStore;
pub use self::sqlite::Sqlite;

/// A replica's storage.
#[async_trait]
pub trait ReplicaStore: Send + Sync + 'static {
    /// Lists the stored rooms.
    async fn rooms(&self) -> Result<Vec<HeldRoom>, StorageError>;

    /// Reads a room. One that was never written is the default.
    async fn load(&self, room: RoomName) -> Result<ReplicaRoom, StorageError>;

    /// Writes all of `commits` in one transaction.
    async fn commit(&self, commits: Arc<[ReplicaCommit]>) -> Result<(), StorageError>;

    /// Set if it can read some of a room's cells.
    #[doc(hidden)]
    fn paged(&self) -> Option<&dyn PagedReplicaStore> {
        None
    }

    /// Where its blobs are kept. By default it has none.
    fn blobs(&self) -> Option<FileBlobs> {
        None
    }
}

/// A hub's storage.
#[async_trait]
pub trait HubStore: Send + Sync + 'static {
    /// Reads a room. One that was never written is the default.
    async fn load(&self, room: RoomName) -> Result<HubRoom, StorageError>;

    /// Writes `commits`, which are for different rooms.
    async fn commit(&self, commits: Vec<HubCommit>) -> Result<(), StorageError>;

    /// Lists the rooms whose [cursors](HubCommit::cursor) are past epoch 0.
    async fn rooms(&self) -> Result<Vec<RoomName>, StorageError>;

    /// The same, each with its epoch. Only deliveries need it, and by default it reads every room.
    async fn epochs(&self) -> Result<Vec<(RoomName, Epoch)>, StorageError> {
        let mut epochs = Vec::new();
        for room in self.rooms().await? {
            epochs.push((room.clone(), self.load(room).await?.epoch()));
        }
        Ok(epochs)
    }

    /// Where its blobs are kept. By default it takes none.
    fn blobs(&self) -> Option<Arc<dyn BlobStore>> {
        None
    }

    /// Why writes are held, if they are.
    async fn hold(&self) -> Result<Option<String>, StorageError>;

    /// Stores that.
    async fn set_hold(&self, reason: Option<String>) -> Result<(), StorageError>;

    /// Set if it can read some of a room's cells.
    #[doc(hidden)]
    fn paged(&self) -> Option<&dyn PagedStore> {
        None
    }

    /// Set if other hubs may be writing it too.
    #[doc(hidden)]
    fn shared(&self) -> Option<Arc<dyn SharedStore>> {
        None
    }
}

async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, StorageError> + Send + 'static,
) -> Result<T, StorageError> {
    tokio::task::spawn_blocking(work)
        .await
        .map_err(|error| StorageError::Failed(error.to_string()))?
}

/// A builder's choice of store.
pub(crate) enum Choice<S: ?Sized> {
    Folder(PathBuf),
    Given(Arc<S>),
}
