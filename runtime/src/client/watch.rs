//! Following a room's cells as they change.

use std::collections::{BTreeSet, HashSet, VecDeque};
use std::ops::Bound;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};

use futures_util::Stream;
use parking_lot::Mutex;
use syncline_replica::{CellValue, TextPatch};
use syncline_wire::Key;

use super::Room;

/// One item of a [`Watch`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Change {
    /// A cell holds this. A text comes so at first, after a rollback, and after a lag.
    Set {
        /// The cell.
        key: Key,
        /// All of its content.
        value: CellValue,
    },
    /// A text was edited.
    Text {
        /// The cell.
        key: Key,
        /// What to do, in order, to the text as the watch last had it. They count Unicode scalars.
        patches: Vec<TextPatch>,
    },
    /// A cell is gone.
    Deleted {
        /// The cell.
        key: Key,
    },
    /// The consumer fell so far behind that steps are skipped. The changes that follow bring each
    /// cell up to date all the same.
    Lagged,
}

/// What one watch has not read yet.
#[derive(Debug, Default)]
pub(super) struct Backlog {
    prefix: String,
    pub(super) wants_patches: bool,
    limit: usize,
    steps: VecDeque<(Change, usize)>,
    step_bytes: usize,
    /// The cells that changed once `steps` was full. Each is read when its turn comes, so a slow
    /// consumer costs no more than an entry for each.
    behind: BTreeSet<Key>,
    /// They take turns, so that a busy cell cannot hide the others.
    last_read: Option<Key>,
    /// The cells that the consumer has once it has read `steps`.
    known: HashSet<Key>,
    lag: Lag,
    has_ended: bool,
    waker: Option<Waker>,
}

#[derive(Debug, Default, PartialEq)]
enum Lag {
    #[default]
    None,
    Untold,
    Told,
}

impl Backlog {
    pub(super) fn note(
        &mut self,
        key: &Key,
        patches: Option<&[TextPatch]>,
        room: &syncline_replica::Room,
    ) {
        if !key.as_str().starts_with(&self.prefix) || patches.is_some_and(<[_]>::is_empty) {
            return;
        }
        self.wake();
        if self.behind.is_empty() && self.step_bytes <= self.limit {
            let change = match patches.filter(|_| self.wants_patches) {
                Some(patches) => Change::Text { key: key.clone(), patches: patches.to_vec() },
                None => self.whole(key.clone(), room),
            };
            let size = size_of::<Change>()
                + match &change {
                    Change::Set { value, .. } => value.size(),
                    Change::Text { patches, .. } => patches
                        .iter()
                        .map(|patch| size_of::<TextPatch>() + patch.insert.len())
                        .sum(),
                    _ => 0,
                };
            self.step_bytes += size;
            self.steps.push_back((change, size));
            return;
        }
        // A cell that came and went unseen needs no entry.
        let is_skipped = match self.known.contains(key) || room.contains(key.as_str()) {
            true => !self.behind.insert(key.clone()),
            false => self.behind.remove(key),
        };
        if is_skipped && self.lag == Lag::None {
            self.lag = Lag::Untold;
        }
    }

    fn whole(&mut self, key: Key, room: &syncline_replica::Room) -> Change {
        let Some(value) = room.get(key.as_str()) else {
            self.known.remove(&key);
            return Change::Deleted { key };
        };
        self.known.insert(key.clone());
        Change::Set { key, value }
    }

    fn take(&mut self, room: &syncline_replica::Room) -> Option<Change> {
        if let Some((change, size)) = self.steps.pop_front() {
            self.step_bytes -= size;
            return Some(change);
        }
        let change = if self.lag == Lag::Untold {
            self.lag = Lag::Told;
            Change::Lagged
        } else {
            let after = self.last_read.take().map_or(Bound::Unbounded, Bound::Excluded);
            let next = self
                .behind
                .range((after, Bound::Unbounded))
                .next()
                .or(self.behind.first())?
                .clone();
            self.last_read = self.behind.take(&next);
            self.whole(next, room)
        };
        if self.behind.is_empty() {
            (self.lag, self.last_read) = (Lag::None, None);
        }
        Some(change)
    }

    pub(super) fn end(&mut self) {
        self.has_ended = true;
        self.wake();
    }

    fn wake(&mut self) {
        self.waker.take().into_iter().for_each(Waker::wake);
    }
}

/// A stream of [`Change`]s, from [`Room::watch`]. It ends when the client closes, or the room is released.
#[derive(Debug)]
pub struct Watch {
    room: Room,
    backlog: Arc<Mutex<Backlog>>,
}

impl Watch {
    pub(super) fn new(room: &Room, prefix: &str, wants_patches: bool) -> Self {
        let limit = room.shared().limits.watch_bytes;
        let mut backlog =
            Backlog { prefix: prefix.into(), wants_patches, limit, ..Backlog::default() };
        let mut state = room.shared().lock();
        let cells = room.of(&state.replica);
        cells.keys(prefix).for_each(|key| backlog.note(key, None, cells));
        let backlog = Arc::new(Mutex::new(backlog));
        state.audience.add_watcher(room.name(), &backlog);
        if wants_patches {
            state.replica.report_patches(room.name(), true);
        }
        Self { room: room.clone(), backlog }
    }

    /// The next change.
    pub async fn next(&mut self) -> Option<Change> {
        futures_util::StreamExt::next(self).await
    }
}

impl Stream for Watch {
    type Item = Change;

    fn poll_next(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Change>> {
        let state = self.room.shared().lock();
        let mut backlog = self.backlog.lock();
        // A released room's cells are not gone, so nothing is read from it.
        let Some(room) = state.replica.room(self.room.name()) else {
            return Poll::Ready(backlog.steps.pop_front().map(|(change, _)| change));
        };
        match backlog.take(room) {
            None if !state.audience.is_dismissed && !backlog.has_ended => {
                backlog.waker = Some(context.waker().clone());
                Poll::Pending
            }
            change => Poll::Ready(change),
        }
    }
}
