//! Removing a replica's blobs: those that nothing names, and those of a room that the hub has taken away.

use std::collections::HashSet;
use std::time::Duration;

use syncline_wire::RoomName;
use syncline_wire::native::Blob;

use super::blobs::on_store;
use crate::cell::{KeyRange, attachments};
use crate::engine::effect::{BlobEffect, Effect};
use crate::engine::error::CallError;
use crate::engine::shared::Shared;
use crate::store::{ReplicaRoom, StorageError};

const INTERVAL: Duration = Duration::from_secs(3600);

/// How many cells of a paged room are read before the engine's other work gets a turn.
const CELLS_AT_ONCE: u64 = 4096;

pub(in crate::engine) async fn keep_collecting(shared: &Shared) {
    loop {
        shared.sleep(INTERVAL).await;
        _ = collect(shared).await;
    }
}

pub(in crate::engine) async fn collect(shared: &Shared) -> Result<usize, CallError> {
    if !shared.platform.has_blobs {
        return Ok(0);
    }
    let (grace, mut removed) = (shared.timing.blob_grace, 0);
    for (room, unused) in on_store(shared, |responder| BlobEffect::Unused(grace, responder)).await?
    {
        // Memory first: what leaves it is on the disk by then.
        let mut pinned: HashSet<Blob> = shared.lock().replica.blobs(&room).collect();
        match shared.storage(|responder| Effect::Load(room.clone(), responder)).await {
            Ok(stored) => match blobs_of(shared, &stored).await {
                Ok(blobs) => pinned.extend(blobs),
                Err(_) => continue,
            },
            Err(CallError::Storage(_)) => continue,
            Err(closed) => return Err(closed),
        }
        pinned.extend(shared.lock().replica.blobs(&room));
        for blob in unused.into_iter().filter(|blob| !pinned.contains(blob)) {
            removed += usize::from(
                on_store(shared, |responder| {
                    BlobEffect::Remove(room.clone(), blob, grace, responder)
                })
                .await?,
            );
        }
    }
    Ok(removed)
}

/// It may miss the blob of a confirmed cell that moves meanwhile, which can be fetched again.
async fn blobs_of(shared: &Shared, room: &ReplicaRoom) -> Result<HashSet<Blob>, StorageError> {
    let mut blobs = HashSet::from_iter(room.blobs());
    let Some(stored) = &room.stored else { return Ok(blobs) };
    for (count, cell) in (1..).zip(stored.between(KeyRange::default())) {
        blobs.extend(attachments::named_by(&*cell?));
        if count % CELLS_AT_ONCE == 0 {
            shared.sleep(Duration::from_micros(1)).await;
        }
    }
    Ok(blobs)
}

/// What this fails to remove is collected later, since nothing names it.
pub(in crate::engine) async fn purge(shared: &Shared, room: RoomName, mut kept: HashSet<Blob>) {
    let held = on_store(shared, |responder| BlobEffect::List(room.clone(), responder)).await;
    kept.extend(shared.lock().purges.added(&room));
    for blob in held.into_iter().flatten().filter(|blob| !kept.contains(blob)) {
        _ = on_store(shared, |responder| {
            BlobEffect::Remove(room.clone(), blob, Duration::ZERO, responder)
        })
        .await;
    }
    let mut state = shared.lock();
    state.purges.finish();
    state.signals.notify_room(&room);
}
