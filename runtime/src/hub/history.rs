//! Looking after the histories of rooms that are not in use. One that is finds its own chores.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use syncline_replica::Retention;
use syncline_wire::RoomName;
use tokio::time::{sleep, timeout};

use super::shared::Shared;
use crate::store::{HubStore, StorageError};

const LONGEST_INTERVAL: Duration = Duration::from_secs(3600);
const SHORTEST_INTERVAL: Duration = Duration::from_secs(1);

/// How often to look whether a room is done, and for how long. One that is busy goes on by itself.
const PAUSE: Duration = Duration::from_millis(5);
const PATIENCE: Duration = Duration::from_secs(10);

pub(super) async fn keep_tending(
    shared: Arc<Shared>,
    store: Arc<dyn HubStore>,
    retention: Retention,
) {
    let interval = match retention {
        Retention::For(time) => (time / 8).clamp(SHORTEST_INTERVAL, LONGEST_INTERVAL),
        _ => LONGEST_INTERVAL,
    };
    let rounds = async {
        loop {
            if let Err(error) = tend_overdue(&shared, &*store, retention).await {
                tracing::error!(%error, "cannot look for history that has expired");
            }
            sleep(interval).await;
        }
    };
    tokio::select! {
        () = rounds => {}
        () = shared.until_draining() => {}
    }
}

async fn tend_overdue(
    shared: &Shared,
    store: &dyn HubStore,
    retention: Retention,
) -> Result<(), StorageError> {
    let Some(store) = store.paged() else { return Ok(()) };
    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_micros() as u64;
    for (room, head) in store.heads().await? {
        if head.oldest.is_some_and(|time| time < retention.overdue(now)) {
            _ = timeout(PATIENCE, tend(shared, &room)).await;
        }
    }
    Ok(())
}

async fn tend(shared: &Shared, room: &RoomName) {
    shared.with(|authority| authority.tend(room));
    while shared.with(|authority| authority.is_tending(room)) {
        sleep(PAUSE).await;
    }
}
