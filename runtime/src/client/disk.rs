//! The task that carries a replica's commits to its store.

use std::sync::Arc;
use std::time::Instant;

use super::shared::Shared;
use crate::store::ReplicaStore;

pub(super) async fn run(shared: Arc<Shared>, store: Arc<dyn ReplicaStore>) {
    loop {
        let (commit, retry_at, is_closing) = {
            let mut state = shared.lock();
            // A closing client has no time to back off, so it makes its last attempt at once.
            let last_attempt = state.replica.commit_retry_at().filter(|_| state.is_closing);
            let commit = state.replica.poll_commit(last_attempt.unwrap_or_else(Instant::now));
            (commit, state.replica.commit_retry_at(), state.is_closing)
        };
        // That may have finished a release, or cleared the backlog that the link is waiting for.
        shared.announce();
        if let Some(commit) = commit {
            // This outlives the update, so that the commit is not freed under the lock.
            let result = store.commit(Arc::clone(&commit)).await;
            let has_failed = result.is_err();
            shared.update(|replica| replica.committed(result, Instant::now()));
            if has_failed && is_closing {
                break;
            }
        } else if is_closing {
            break;
        } else if let Some(retry_at) = retry_at {
            _ = tokio::time::timeout_at(retry_at.into(), shared.to_disk.notified()).await;
        } else {
            shared.to_disk.notified().await;
        }
    }
    drop(store);
    shared.finish_closing();
}
