//! The write hold. It lives in the store, so that it outlasts a restart and another process can set it.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Mutex;

use super::shared::Shared;
use crate::store::{HubStore, StorageError};

/// How often the store is asked whether someone else has set or lifted the hold.
const POLL: Duration = Duration::from_millis(500);

pub(super) struct Hold {
    shared: Arc<Shared>,
    /// Locked from the store's answer to the machine's update, so that an old answer undoes nothing.
    store: Mutex<Arc<dyn HubStore>>,
}

impl Hold {
    pub(super) fn new(shared: Arc<Shared>, store: Arc<dyn HubStore>) -> Self {
        Self { shared, store: Mutex::new(store) }
    }

    pub(super) async fn set(&self, reason: Option<String>) -> Result<(), StorageError> {
        let store = self.store.lock().await;
        store.set_hold(reason.clone()).await?;
        self.shared.with(|authority| authority.set_hold(reason));
        Ok(())
    }

    pub(super) async fn read(&self) -> Result<(), StorageError> {
        let store = self.store.lock().await;
        let reason = store.hold().await?;
        self.shared.with(|authority| authority.set_hold(reason));
        Ok(())
    }

    /// Follows the store until the hub drains. It is never cancelled, so no read outlives it.
    pub(super) async fn follow(self: Arc<Self>) {
        let mut has_failed = false;
        while tokio::time::timeout(POLL, self.shared.until_draining()).await.is_err() {
            let result = self.read().await;
            if let (Err(error), false) = (&result, has_failed) {
                tracing::error!(%error, "cannot read the write hold; it stays as it is");
            }
            has_failed = result.is_err();
        }
    }
}
