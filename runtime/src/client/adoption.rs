//! Opening and releasing rooms, by hand and as the hub lists them.

use std::collections::{BTreeSet, HashSet};
use std::sync::{Arc, Weak};

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use syncline_wire::RoomName;
use tokio::sync::{Mutex, OwnedMutexGuard, mpsc};

use super::{Client, Room, RoomChange};
use crate::Error;

/// How many events may be unread before adoption waits for its consumer.
const UNREAD_EVENTS: usize = 1024;

/// One item of an [`Adoption`].
#[derive(Debug)]
#[non_exhaustive]
pub enum Adopted {
    /// A room is open, and the hub has said what it holds.
    Ready(Room),
    /// A room could not be opened, or the hub cannot serve it. The others go on.
    Failed(RoomName, Error),
    /// A room has left the hub's list, and has been released.
    Released(RoomName),
    /// Rooms are waiting, since [`Limits::adopting_rooms`](crate::Limits::adopting_rooms) are loading.
    /// It is said once.
    Throttled,
    /// Rooms are left out, since [`Limits::adopted_rooms`](crate::Limits::adopted_rooms) are held.
    /// It is said once.
    Full,
}

/// Rooms being adopted as they appear, from [`Client::adopt_rooms`]. Dropping it ends that, and leaves
/// the adopted rooms open.
#[derive(Debug)]
pub struct Adoption(mpsc::Receiver<Adopted>);

impl Adoption {
    /// The next event, until the client closes.
    pub async fn next(&mut self) -> Option<Adopted> {
        self.0.recv().await
    }
}

impl futures_util::Stream for Adoption {
    type Item = Adopted;

    fn poll_next(
        mut self: std::pin::Pin<&mut Self>,
        context: &mut std::task::Context<'_>,
    ) -> std::task::Poll<Option<Adopted>> {
        self.0.poll_recv(context)
    }
}

impl Client {
    /// Opens a room from the local disk, without waiting for the hub. From now on it syncs. Opening it
    /// again gives another handle on the same room.
    pub async fn room(&self, name: impl AsRef<str>) -> Result<Room, Error> {
        let (name, shared) = (RoomName::new(name.as_ref())?, self.shared());
        let _turn = self.turn(&name).await;
        self.finish_release(&name).await?;
        if shared.lock().replica.room(&name).is_none() {
            let store = shared.lock().store.clone().ok_or(Error::Closed)?;
            let stored = store.load(name.clone()).await?;
            shared.update(|replica| replica.open_room(&name, stored))?;
        }
        Ok(Room::new(self.clone(), name))
    }

    /// Stops syncing a room, and waits until its pending work is on the local disk and it has left
    /// memory. Its streams end, and its handles see no cells until it is opened again. Releasing a
    /// room that is not open does nothing.
    pub async fn release(&self, name: impl AsRef<str>) -> Result<(), Error> {
        let (name, shared) = (RoomName::new(name.as_ref())?, self.shared());
        let _turn = self.turn(&name).await;
        shared.update(|replica| replica.release_room(&name));
        self.finish_release(&name).await?;
        shared.lock().audience.dismiss_room(&name);
        Ok(())
    }

    async fn finish_release(&self, name: &RoomName) -> Result<(), Error> {
        let finished = self.shared().wait_while_open(|replica| match replica.is_releasing(name) {
            true => replica.storage_error().map(|error| Err(error.clone().into())),
            false => Some(Ok(())),
        });
        finished.await
    }

    /// Openings and releases of one room happen in the order in which they were asked for.
    async fn turn(&self, name: &RoomName) -> OwnedMutexGuard<()> {
        let lock = {
            let mut turns = self.0.turns.lock();
            turns.retain(|_, lock| lock.strong_count() > 0);
            let lock =
                turns.get(name).and_then(Weak::upgrade).unwrap_or_else(|| Arc::new(Mutex::new(())));
            turns.insert(name.clone(), Arc::downgrade(&lock));
            lock
        };
        lock.lock_owned().await
    }

    /// Opens each of the hub's rooms whose name starts with `prefix`, now and as they appear, and
    /// releases those that go.
    pub fn adopt_rooms(&self, prefix: &str) -> Adoption {
        let (events, receiver) = mpsc::channel(UNREAD_EVENTS);
        let (client, prefix) = (self.clone(), prefix.to_owned());
        tokio::spawn(async move {
            tokio::select! {
                _ = client.adopt(&prefix, &events) => {}
                () = events.closed() => {}
            }
        });
        Adoption(receiver)
    }

    async fn adopt(&self, prefix: &str, events: &mpsc::Sender<Adopted>) -> Option<()> {
        let (limits, mut changes) = (&self.shared().limits, self.watch_rooms(prefix));
        let (mut waiting, mut held) = (BTreeSet::new(), HashSet::new());
        let (mut loading, mut leaving) = (FuturesUnordered::new(), FuturesUnordered::new());
        let mut unsaid = [Some(Adopted::Throttled), Some(Adopted::Full)];
        loop {
            while loading.len() < limits.adopting_rooms
                && held.len() < limits.adopted_rooms
                && let Some(name) = waiting.pop_first()
            {
                held.insert(RoomName::clone(&name));
                loading.push(self.load(name));
            }
            if let Some(notice) = unsaid[usize::from(held.len() >= limits.adopted_rooms)]
                .take_if(|_| !waiting.is_empty())
            {
                events.send(notice).await.ok()?;
            }
            tokio::select! {
                change = changes.next() => match change? {
                    RoomChange::Added(name) => _ = waiting.insert(name),
                    RoomChange::Removed(name) if !waiting.remove(&name) && held.remove(&name) => leaving.push(self.leave(name)),
                    _ => {}
                },
                Some(event) = loading.next() => events.send(event).await.ok()?,
                Some(name) = leaving.next() => {
                    // It may have come back meanwhile.
                    waiting.extend(held.take(&name));
                    events.send(Adopted::Released(name)).await.ok()?
                }
            }
        }
    }

    async fn load(&self, name: RoomName) -> Adopted {
        let loaded = async {
            let room = self.room(&name).await?;
            tokio::select! {
                biased;
                ready = room.ready() => ready?,
                error = room.trouble() => return Err(error),
            }
            Ok(room)
        };
        let loaded = loaded.await;
        loaded.map_or_else(|error| Adopted::Failed(name, error), Adopted::Ready)
    }

    /// The room's queue is settled first, so that its unsent work is in drafts.
    async fn leave(&self, name: RoomName) -> RoomName {
        _ = Room::new(self.clone(), name.clone()).sync().await;
        _ = self.release(&name).await;
        name
    }
}
