//! Delivering a replica's events to those who asked for them.

use std::collections::{BTreeSet, HashMap};
use std::pin::Pin;
use std::sync::{Arc, Weak};
use std::task::{Context, Poll};

use futures_util::Stream;
use futures_util::task::AtomicWaker;
use parking_lot::Mutex;
use syncline_replica::{CellValue, Draft, Event, Outcome, Ticket};
use syncline_wire::{Key, RoomName};
use tokio::sync::{mpsc, oneshot};

use super::Room;

#[derive(Default)]
pub(super) struct Audience {
    rooms: HashMap<RoomName, RoomAudience>,
    returned: Vec<mpsc::UnboundedSender<(RoomName, Draft)>>,
    is_dismissed: bool,
}

#[derive(Default)]
struct RoomAudience {
    outcomes: HashMap<Ticket, oneshot::Sender<Outcome>>,
    watchers: Vec<Weak<Watcher>>,
}

#[derive(Debug)]
pub(super) struct Watcher {
    prefix: String,
    /// A set, so that a slow consumer costs no more than one entry for each cell.
    unread: Mutex<BTreeSet<Key>>,
    waker: AtomicWaker,
}

impl Audience {
    pub(super) fn outcome(
        &mut self,
        room: &RoomName,
        ticket: Ticket,
    ) -> oneshot::Receiver<Outcome> {
        let (sender, receiver) = oneshot::channel();
        self.rooms.entry(room.clone()).or_default().outcomes.insert(ticket, sender);
        receiver
    }

    pub(super) fn watcher(
        &mut self,
        room: &RoomName,
        prefix: &str,
        unread: BTreeSet<Key>,
    ) -> Arc<Watcher> {
        let watcher = Arc::new(Watcher {
            prefix: prefix.to_owned(),
            unread: unread.into(),
            waker: AtomicWaker::new(),
        });
        self.rooms.entry(room.clone()).or_default().watchers.push(Arc::downgrade(&watcher));
        watcher
    }

    pub(super) fn returned(&mut self) -> Returned {
        let (sender, receiver) = mpsc::unbounded_channel();
        self.returned.extend((!self.is_dismissed).then_some(sender));
        Returned(receiver)
    }

    pub(super) fn tell(&mut self, event: Event) {
        match event {
            Event::Changed { room, keys } => {
                if let Some(audience) = self.rooms.get_mut(&room) {
                    audience.watchers.retain(|watcher| {
                        watcher.upgrade().inspect(|alive| alive.note(&keys)).is_some()
                    });
                }
            }
            Event::Answered { room, outcomes } => {
                let waiting = &mut self.rooms.entry(room.clone()).or_default().outcomes;
                for (ticket, outcome) in outcomes {
                    if let Outcome::Returned(draft) = &outcome {
                        self.returned.retain(|listener| {
                            listener.send((room.clone(), draft.clone())).is_ok()
                        });
                    }
                    if let Some(author) = waiting.remove(&ticket) {
                        _ = author.send(outcome);
                    }
                }
            }
            _ => {}
        }
    }

    /// Ends every stream and wait.
    pub(super) fn dismiss(&mut self) {
        let watchers = self.rooms.values().flat_map(|room| &room.watchers);
        watchers.filter_map(Weak::upgrade).for_each(|watcher| watcher.waker.wake());
        *self = Self { is_dismissed: true, ..Self::default() };
    }
}

impl Watcher {
    fn note(&self, keys: &[Key]) {
        let mut watched =
            keys.iter().filter(|key| key.as_str().starts_with(&self.prefix)).peekable();
        if watched.peek().is_some() {
            self.unread.lock().extend(watched.cloned());
            self.waker.wake();
        }
    }
}

/// A cell's new content.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Change {
    /// The cell.
    pub key: Key,
    /// What it holds now, or `None` if it is gone.
    pub value: Option<CellValue>,
}

/// A stream of [`Change`]s, from [`Room::watch`]. It ends when the client closes.
#[derive(Debug)]
pub struct Watch {
    room: Room,
    watcher: Arc<Watcher>,
    /// Keys take turns, so that a busy cell cannot hide the others.
    round: BTreeSet<Key>,
}

impl Watch {
    pub(super) fn new(room: Room, watcher: Arc<Watcher>) -> Self {
        let round = std::mem::take(&mut *watcher.unread.lock());
        Self { room, watcher, round }
    }

    /// The next change.
    pub async fn next(&mut self) -> Option<Change> {
        futures_util::StreamExt::next(self).await
    }
}

impl Stream for Watch {
    type Item = Change;

    fn poll_next(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Change>> {
        let Self { room, watcher, round } = self.get_mut();
        let state = room.shared().lock();
        let mut unread = watcher.unread.lock();
        if round.is_empty() {
            std::mem::swap(round, &mut unread);
        }
        match round.pop_first() {
            Some(key) => {
                unread.remove(&key);
                let value = state.replica.room(room.name()).and_then(|room| room.get(key.as_str()));
                Poll::Ready(Some(Change { key, value }))
            }
            None if state.audience.is_dismissed => Poll::Ready(None),
            None => {
                watcher.waker.register(context.waker());
                Poll::Pending
            }
        }
    }
}

/// A stream of saves that the hub handed back, with their rooms, from
/// [`Client::returned`](super::Client::returned). It ends when the client closes.
#[derive(Debug)]
pub struct Returned(mpsc::UnboundedReceiver<(RoomName, Draft)>);

impl Returned {
    /// The next draft.
    pub async fn next(&mut self) -> Option<(RoomName, Draft)> {
        self.0.recv().await
    }
}

impl Stream for Returned {
    type Item = (RoomName, Draft);

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        self.0.poll_recv(context)
    }
}
