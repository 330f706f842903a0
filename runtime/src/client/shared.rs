//! The replica's machine behind a lock, and the wake-ups for those who drive it.

use std::sync::Arc;

use parking_lot::{Mutex, MutexGuard};
use syncline_replica::Replica;
use tokio::sync::Notify;

use super::watch::Audience;
use crate::Error;
use crate::store::ReplicaStore;

pub(super) struct Shared {
    state: Mutex<State>,
    /// Wakes the task that commits.
    pub(super) to_disk: Notify,
    /// Wakes everyone else. An edit does not: it matters to them only once it is stored.
    changed: Notify,
}

pub(super) struct State {
    pub(super) replica: Replica,
    pub(super) audience: Audience,
    /// `None` once the last commit is done.
    pub(super) store: Option<Arc<dyn ReplicaStore>>,
    pub(super) is_closing: bool,
}

impl Shared {
    pub(super) fn new(replica: Replica, store: Arc<dyn ReplicaStore>) -> Self {
        let state =
            State { replica, audience: Audience::default(), store: Some(store), is_closing: false };
        Self { state: Mutex::new(state), to_disk: Notify::new(), changed: Notify::new() }
    }

    pub(super) fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock()
    }

    /// Gives the machine input, and tells everyone who may care.
    pub(super) fn update<T>(&self, input: impl FnOnce(&mut Replica) -> T) -> T {
        let mut state = self.lock();
        let result = input(&mut state.replica);
        self.publish(state);
        self.announce();
        result
    }

    /// Passes on the machine's events, and has what changed stored.
    pub(super) fn publish(&self, mut state: MutexGuard<'_, State>) {
        while let Some(event) = state.replica.poll_event() {
            state.audience.tell(event);
        }
        drop(state);
        self.to_disk.notify_one();
    }

    pub(super) fn announce(&self) {
        self.changed.notify_waiters();
    }

    /// Waits until `check` has an answer.
    pub(super) async fn wait<T>(&self, mut check: impl FnMut(&mut State) -> Option<T>) -> T {
        loop {
            // Made before the check, so that no change between the two is missed.
            let changed = self.changed.notified();
            if let Some(answer) = check(&mut self.lock()) {
                return answer;
            }
            changed.await;
        }
    }

    /// Like [`wait`](Self::wait), but it fails if the client closes first.
    pub(super) async fn wait_while_open<T>(
        &self,
        mut check: impl FnMut(&mut Replica) -> Option<Result<T, Error>>,
    ) -> Result<T, Error> {
        self.wait(|state| {
            check(&mut state.replica)
                .or_else(|| state.store.is_none().then_some(Err(Error::Closed)))
        })
        .await
    }

    pub(super) fn begin_closing(&self) {
        self.lock().is_closing = true;
        self.to_disk.notify_one();
        self.announce();
    }

    pub(super) fn finish_closing(&self) {
        let mut state = self.lock();
        state.store = None;
        state.audience.dismiss();
        drop(state);
        self.announce();
    }
}
