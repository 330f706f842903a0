//! Running a link's work on blobs, and collecting those that no cell names.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use syncline_replica::store::{Edition, Loading};
use syncline_replica::{BlobResult, BlobTask, BlobWork};

use super::shared::{Seat, Shared};
use crate::store::{HubStore, StorageError, paged};

const COLLECTION_INTERVAL: Duration = Duration::from_secs(3600);

pub(super) async fn serve(seat: &Seat, task: BlobTask) {
    let result = run(&seat.shared, &task).await;
    if let Err(error) = &result {
        tracing::error!(room = %task.room, %error, "cannot read or write a blob");
        seat.shared.metrics.storage_failures.inc();
    }
    seat.with(|authority, id| authority.blob_done(id, task, result, Instant::now()));
}

async fn run(
    shared: &Shared,
    BlobTask { room, blob, offset, work, .. }: &BlobTask,
) -> Result<BlobResult, StorageError> {
    match (&shared.blobs, work) {
        (Some(blobs), BlobWork::Put(chunk)) => {
            blobs.put(room, *blob, *offset, chunk.clone(), shared.limits.room_blob_bytes).await
        }
        (Some(blobs), BlobWork::Get(length)) => Ok(blobs
            .get(room, *blob, *offset, *length)
            .await?
            .map_or(BlobResult::Missing, BlobResult::Chunk)),
        (None, BlobWork::Put(_)) => Ok(BlobResult::NoSpace),
        (None, BlobWork::Get(_)) => Ok(BlobResult::Missing),
    }
}

/// A blob that the stored cells do not name can be named only after a use, which keeps it.
pub(super) async fn collect(shared: &Shared, store: &dyn HubStore) -> Result<usize, StorageError> {
    let (Some(blobs), grace, mut removed) = (&shared.blobs, shared.timing.blob_grace, 0) else {
        return Ok(0);
    };
    let _collecting = shared.pins.collecting.lock().await;
    let unused = blobs.unused(grace).await?;
    shared.pins.keep_only(&unused.iter().map(|(room, _)| room).collect());
    let editions = match store.shared() {
        Some(store) if !unused.is_empty() => {
            store.editions(&Vec::from_iter(unused.iter().map(|(room, _)| room.clone()))).await?
        }
        _ => vec![Edition::default(); unused.len()],
    };
    for ((room, unused), edition) in unused.into_iter().zip(editions) {
        if shared.pins.has_all(&room, edition, &unused) {
            continue;
        }
        shared.pins.expect(&room);
        // A room that cannot be read keeps its blobs, and stops no other's collection.
        let Ok(stored) = paged::load(store, room.clone(), Loading::Blobs).await else { continue };
        let pinned = shared.workers.run(move || stored.blobs().collect::<HashSet<_>>()).await;
        for blob in unused.into_iter().filter(|blob| !pinned.contains(blob)) {
            removed += usize::from(blobs.remove(&room, blob, grace).await?);
        }
        shared.pins.note(&room, edition, pinned);
    }
    Ok(removed)
}

pub(super) async fn keep_collecting(shared: Arc<Shared>, store: Arc<dyn HubStore>) {
    loop {
        if let Err(error) = collect(&shared, &*store).await {
            tracing::error!(%error, "cannot collect blobs");
        }
        if tokio::time::timeout(COLLECTION_INTERVAL, shared.until_draining()).await.is_ok() {
            return;
        }
    }
}
