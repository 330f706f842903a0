//! Where blobs are kept.

use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use syncline_replica::BlobResult;
use syncline_wire::RoomName;
use syncline_wire::native::Blob;

use super::StorageError;

/// Storage for blobs, each in its room.
#[async_trait]
pub trait BlobStore: Send + Sync + 'static {
    /// Adds a chunk, which may be empty, if the blob is held just up to `offset`, and says how much is
    /// held. With the last byte it checks the hash, and puts the blob on disk. A new blob is refused
    /// if the room's would then pass `quota` bytes. Each call counts as a use.
    async fn put(
        &self,
        room: &RoomName,
        blob: Blob,
        offset: u64,
        chunk: Bytes,
        quota: u64,
    ) -> Result<BlobResult, StorageError>;

    /// Reads up to `length` bytes of a whole blob.
    async fn get(
        &self,
        room: &RoomName,
        blob: Blob,
        offset: u64,
        length: usize,
    ) -> Result<Option<Bytes>, StorageError>;

    /// The rooms with blobs, whole or not, that have been unused for this long, and those blobs.
    async fn unused(&self, time: Duration) -> Result<Vec<(RoomName, Vec<Blob>)>, StorageError>;

    /// Removes a blob, if it has still been unused for this long. Returns whether it did.
    async fn remove(
        &self,
        room: &RoomName,
        blob: Blob,
        time: Duration,
    ) -> Result<bool, StorageError>;
}
