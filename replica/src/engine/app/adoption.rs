//! Opening and releasing rooms as the hub lists them.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::convert::Infallible;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};

use futures_util::future::{self, AbortHandle, FutureExt};
use futures_util::stream::{FuturesUnordered, Stream, StreamExt};
use parking_lot::Mutex;
use syncline_wire::RoomName;

use super::room::Room;
use crate::Replica;
use crate::engine::error::CallError;
use crate::engine::flows::discovery::{self, RoomChange};
use crate::engine::flows::opening;
use crate::engine::shared::{Handle, first};
use crate::pattern::Pattern;

/// Past this many unread events, a room's new one replaces its last.
const UNREAD_EVENTS: usize = 1024;

/// One item of an [`Adoption`].
#[derive(Debug)]
#[non_exhaustive]
pub enum Adopted {
    /// A room is open, and the hub has said what it holds, now or in an earlier opening.
    Ready(Room),
    /// A room could not be opened, or the hub cannot serve it. The others go on.
    Failed(RoomName, CallError),
    /// A room has left the hub's list, and has been released.
    Released(RoomName),
    /// Rooms are waiting, since [`Limits::adopting_rooms`](crate::Limits::adopting_rooms) are loading. It is said once.
    Throttled,
    /// Rooms are left out, since [`Limits::adopted_rooms`](crate::Limits::adopted_rooms) are held. It is said once.
    Full,
}

/// A stream of rooms being adopted. That goes on whether or not it is read, and ends when it is dropped.
#[derive(Debug)]
pub struct Adoption {
    inbox: Arc<Mutex<Inbox>>,
    task: AbortHandle,
}

#[derive(Debug, Default)]
struct Inbox {
    unread: BTreeMap<u64, Adopted>,
    count: u64,
    /// The number of each room's last unread event.
    latest: HashMap<RoomName, u64>,
    has_ended: bool,
    waker: Option<Waker>,
}

/// Ends the stream when dropped.
struct Reporter(Arc<Mutex<Inbox>>);

impl Adopted {
    fn room(&self) -> Option<&RoomName> {
        match self {
            Self::Ready(room) => Some(room.name()),
            Self::Failed(name, _) | Self::Released(name) => Some(name),
            Self::Throttled | Self::Full => None,
        }
    }
}

impl Reporter {
    fn report(&self, event: Adopted) {
        let inbox = &mut *self.0.lock();
        inbox.count += 1;
        let last = event.room().and_then(|room| inbox.latest.insert(room.clone(), inbox.count));
        if let Some(last) = last.filter(|_| inbox.unread.len() >= UNREAD_EVENTS) {
            inbox.unread.remove(&last);
        }
        inbox.unread.insert(inbox.count, event);
        inbox.waker.take().into_iter().for_each(Waker::wake);
    }
}

impl Drop for Reporter {
    fn drop(&mut self) {
        let mut inbox = self.0.lock();
        inbox.has_ended = true;
        inbox.waker.take().into_iter().for_each(Waker::wake);
    }
}

impl Adoption {
    pub(super) fn start(handle: &Arc<Handle>, prefix: &str, only: Option<Pattern>) -> Self {
        let inbox = Arc::default();
        let (work, task) = future::abortable(adopt(
            Arc::clone(handle),
            prefix.into(),
            only,
            Reporter(Arc::clone(&inbox)),
        ));
        handle.spawn(Box::pin(work.map(drop)));
        Self { inbox, task }
    }
}

impl Drop for Adoption {
    fn drop(&mut self) {
        self.task.abort();
    }
}

impl Stream for Adoption {
    type Item = Adopted;

    fn poll_next(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Adopted>> {
        let mut inbox = self.inbox.lock();
        let Some((number, event)) = inbox.unread.pop_first() else {
            inbox.waker = Some(context.waker().clone());
            return if inbox.has_ended { Poll::Ready(None) } else { Poll::Pending };
        };
        if let Some(room) = event.room().filter(|room| inbox.latest.get(*room) == Some(&number)) {
            inbox.latest.remove(room);
        }
        Poll::Ready(Some(event))
    }
}

enum Step {
    Listed(RoomChange),
    Loaded(Adopted),
    Left(RoomName),
}

async fn adopt(handle: Arc<Handle>, prefix: String, only: Option<Pattern>, reporter: Reporter) {
    let is_wanted = |name: &RoomName| only.as_ref().is_none_or(|only| only.matches(name.as_str()));
    // The rooms that a hub has served before do not wait for one now.
    let mut waiting: BTreeSet<RoomName> = handle
        .lock()
        .replica
        .rooms
        .synced()
        .filter(|name| name.as_str().starts_with(&prefix) && is_wanted(name))
        .cloned()
        .collect();
    let mut changes =
        discovery::follow(Arc::clone(&handle), &prefix, waiting.clone()).map(Step::Listed);
    let (limits, mut held, mut loading) = (&handle.limits, BTreeSet::new(), 0);
    let (mut work, mut unsaid) =
        (FuturesUnordered::new(), [Some(Adopted::Throttled), Some(Adopted::Full)]);
    loop {
        while loading < limits.adopting_rooms
            && held.len() < limits.adopted_rooms
            && let Some(name) = waiting.pop_first()
        {
            held.insert(name.clone());
            loading += 1;
            work.push(load(&handle, name).map(Step::Loaded).boxed());
        }
        let notice = unsaid[usize::from(held.len() >= limits.adopted_rooms)]
            .take_if(|_| !waiting.is_empty());
        notice.into_iter().for_each(|notice| reporter.report(notice));
        match futures_util::stream::select(&mut work, &mut changes).next().await {
            Some(Step::Listed(RoomChange::Added(name))) if is_wanted(&name) => {
                _ = waiting.insert(name)
            }
            Some(Step::Listed(RoomChange::Removed(name)))
                if !waiting.remove(&name) && held.remove(&name) =>
            {
                work.push(leave(&handle, name).map(Step::Left).boxed())
            }
            Some(Step::Listed(_)) => {}
            Some(Step::Loaded(event)) => {
                loading -= 1;
                reporter.report(event);
            }
            Some(Step::Left(name)) => {
                // It may have come back meanwhile.
                waiting.extend(held.take(&name));
                reporter.report(Adopted::Released(name));
            }
            None => return,
        }
    }
}

async fn load(handle: &Arc<Handle>, name: RoomName) -> Adopted {
    let room = Room::new(Arc::clone(handle), name.clone());
    let loaded = async {
        until_sound(handle, |replica| !replica.is_releasing(&name)).await;
        opening::open(handle, &name).await?;
        let trouble = room.wait::<Infallible>(|_, room| Some(Err(room.error()?.clone().into())));
        first(room.ready(), trouble.map(|trouble| trouble.map(drop))).await
    };
    match loaded.await {
        Ok(()) => Adopted::Ready(room),
        Err(error) => Adopted::Failed(name, error),
    }
}

/// The room's queue is settled first, so that its unsent work is in drafts.
async fn leave(handle: &Arc<Handle>, name: RoomName) -> RoomName {
    let room = Room::new(Arc::clone(handle), name.clone());
    while room.sync().await.is_err() && is_failing(handle) {
        until_sound(handle, |replica| replica.storage_error().is_none()).await;
    }
    _ = opening::release(handle, &name).await;
    name
}

fn is_failing(handle: &Handle) -> bool {
    handle.lock().replica.storage_error().is_some()
}

/// Waits out a failing disk. Nobody would try again if adoption gave up.
async fn until_sound(handle: &Handle, is_done: impl Fn(&Replica) -> bool) {
    while !is_done(&handle.lock().replica) {
        handle.sleep(handle.timing.first_retry).await;
    }
}
