//! Values computed from a room.

use std::future::poll_fn;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use futures_util::Stream;
use syncline_replica::{Derived, Observer, Reader};

use super::Room;
use crate::Error;

/// Reads a room's cells for a view or a held read, and notes which.
pub type Cells<'a> = Reader<'a, syncline_replica::Room>;

/// A memoised value, from [`Room::derive`]. As a stream it gives the value, and then each different
/// one, until the client closes. A slow consumer gets the latest.
#[derive(Debug)]
pub struct View<T> {
    room: Room,
    derived: Derived<syncline_replica::Room, T>,
}

impl Room {
    /// A value that is computed when it is asked for, and again only after a cell that it read has
    /// changed. The client is locked while `compute` runs, so read only through its argument.
    pub fn derive<T: Clone + PartialEq>(
        &self,
        compute: impl FnMut(&Cells<'_>) -> T + Send + 'static,
    ) -> View<T> {
        View { room: self.clone(), derived: Derived::new(compute) }
    }

    /// Waits until `read` finds what it is looking for, or fails with [`Error::TimedOut`]. It runs at
    /// once, and again after a cell that it read has changed. The client is locked meanwhile.
    pub async fn wait_until<T>(
        &self,
        timeout: Duration,
        mut read: impl FnMut(&Cells<'_>) -> Option<T>,
    ) -> Result<T, Error> {
        let mut observer = Observer::default();
        let found = poll_fn(|context| {
            let state = self.shared().lock();
            let Some(room) = state.replica.room(self.name()) else {
                return Poll::Ready(Err(self.not_open()));
            };
            if observer.is_stale()
                && let Some(found) = observer.read(room, &mut read)
            {
                return Poll::Ready(Ok(found));
            }
            observer.wake_when_stale(context.waker());
            if state.audience.is_dismissed {
                Poll::Ready(Err(Error::Closed))
            } else {
                Poll::Pending
            }
        });
        tokio::time::timeout(timeout, found).await.unwrap_or(Err(Error::TimedOut(timeout)))
    }
}

impl<T: Clone + PartialEq> View<T> {
    /// The value now.
    pub fn get(&mut self) -> T {
        self.derived.get(self.room.of(&self.room.shared().lock().replica)).clone()
    }

    /// The value, once it is not the one that this gave last.
    pub async fn next(&mut self) -> Option<T> {
        futures_util::StreamExt::next(self).await
    }
}

/// The value is never pinned.
impl<T> Unpin for View<T> {}

impl<T: Clone + PartialEq> Stream for View<T> {
    type Item = T;

    fn poll_next(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<T>> {
        let Self { room, derived } = self.get_mut();
        let state = room.shared().lock();
        let Some(room) = state.replica.room(room.name()) else { return Poll::Ready(None) };
        match derived.changed(room).cloned() {
            None if !state.audience.is_dismissed => {
                derived.observer().wake_when_stale(context.waker());
                Poll::Pending
            }
            value => Poll::Ready(value),
        }
    }
}
