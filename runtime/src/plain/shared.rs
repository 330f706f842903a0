//! A machine that an app and its links take turns at.

use std::sync::Arc;
use std::task::{Wake, Waker};

use parking_lot::Mutex;
use tokio::sync::watch;

/// Clones share one value. A closure holds its lock, so it must not use the same value again.
#[derive(Debug)]
pub struct Shared<T> {
    value: Arc<Mutex<T>>,
    changes: watch::Sender<()>,
    /// Waking it counts as a change.
    pub(super) waker: Waker,
}

struct Alarm(watch::Sender<()>);

impl Wake for Alarm {
    fn wake(self: Arc<Self>) {
        self.0.send_replace(());
    }
}

impl<T> Clone for Shared<T> {
    fn clone(&self) -> Self {
        Self {
            value: Arc::clone(&self.value),
            changes: self.changes.clone(),
            waker: self.waker.clone(),
        }
    }
}

impl<T> Shared<T> {
    /// Shares a value.
    pub fn new(value: T) -> Self {
        let changes = watch::Sender::default();
        Self {
            value: Arc::new(Mutex::new(value)),
            waker: Arc::new(Alarm(changes.clone())).into(),
            changes,
        }
    }

    /// Looks at it.
    pub fn read<R>(&self, read: impl FnOnce(&T) -> R) -> R {
        read(&self.value.lock())
    }

    /// Changes it, and tells its links and those who wait. They see all of the change or none.
    pub fn update<R>(&self, update: impl FnOnce(&mut T) -> R) -> R {
        let result = self.quietly(update);
        self.changes.send_replace(());
        result
    }

    /// Waits until `check` finds something. It runs now, and after each change.
    pub async fn wait_for<R>(&self, mut check: impl FnMut(&T) -> Option<R>) -> R {
        self.next(|value| check(value)).await
    }

    pub(super) fn quietly<R>(&self, update: impl FnOnce(&mut T) -> R) -> R {
        update(&mut self.value.lock())
    }

    pub(super) async fn next<R>(&self, mut take: impl FnMut(&mut T) -> Option<R>) -> R {
        let mut changes = self.changes.subscribe();
        loop {
            match self.quietly(&mut take) {
                Some(found) => return found,
                None => _ = changes.changed().await,
            }
        }
    }
}
