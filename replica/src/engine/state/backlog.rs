//! What one watch has not read yet.

use std::collections::{BTreeMap, BTreeSet, HashSet, VecDeque};
use std::ops::Bound;
use std::task::Waker;

use syncline_wire::Key;
use syncline_wire::native::Prefixes;

use crate::{CellValue, Origin, Patch, Room};

/// One change to a room's cells.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Update {
    /// A cell holds this. A CRDT comes so at first, when it is created, after a rollback, and after a lag.
    #[non_exhaustive]
    Set {
        /// The cell.
        key: Key,
        /// All of its content.
        value: CellValue,
        /// Who has changed it.
        origin: Origin,
    },
    /// A CRDT was edited.
    #[non_exhaustive]
    Patched {
        /// The cell.
        key: Key,
        /// What to do, in order, to the cell as the watch last had it.
        patches: Vec<Patch>,
        /// Who has changed it.
        origin: Origin,
    },
    /// A cell is gone.
    #[non_exhaustive]
    Deleted {
        /// The cell.
        key: Key,
        /// Who has deleted it.
        origin: Origin,
    },
    /// The consumer fell so far behind that steps are skipped. The updates that follow bring each cell up to
    /// date all the same. Each has the last of its steps' origins, in the order of [`Origin`].
    Lagged,
}

/// Which edits a watch gets as patches. For any other it gets the whole cell.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Detail {
    /// Those of every kind.
    Patches,
    /// Those of a text.
    TextPatches,
    /// None.
    Whole,
}

#[derive(Debug)]
pub(in crate::engine) struct Backlog {
    prefix: String,
    pub(super) detail: Detail,
    limit: usize,
    /// A watch that is made during an edit starts after it.
    has_started: bool,
    steps: VecDeque<(Update, usize)>,
    step_bytes: usize,
    /// The cells that changed once `steps` was full. Each is read when its turn comes, so a slow
    /// consumer costs no more than an entry for each.
    behind: BTreeMap<Key, Origin>,
    /// They take turns, so that a busy cell cannot hide the others.
    last_read: Option<Key>,
    /// The cells that the consumer has once it has read `steps`.
    known: HashSet<Key>,
    lag: Lag,
    pub(in crate::engine) has_ended: bool,
    pub(in crate::engine) waker: Option<Waker>,
}

#[derive(Debug, Default, PartialEq)]
enum Lag {
    #[default]
    None,
    Untold,
    Told,
}

impl Backlog {
    pub(in crate::engine) fn new(prefix: &str, detail: Detail, limit: usize) -> Self {
        let (has_started, steps, step_bytes, behind, last_read, known, lag, has_ended, waker) =
            Default::default();
        Self {
            prefix: prefix.into(),
            detail,
            limit,
            has_started,
            steps,
            step_bytes,
            behind,
            last_read,
            known,
            lag,
            has_ended,
            waker,
        }
    }

    /// The room can be read, since nobody is editing it.
    pub(in crate::engine) fn resume(&mut self, room: &Room) {
        if !std::mem::replace(&mut self.has_started, true) {
            for seen in room.content.view.scan(&self.prefix.clone(), None) {
                self.note(seen.key(), None, Origin::Initial, room);
            }
        }
        if !self.behind.is_empty() {
            self.wake();
        }
    }

    /// Finds the cells that have come or gone outside some prefixes.
    pub(super) fn compare(&mut self, kept: &Prefixes, room: &Room) {
        if kept.covers(&self.prefix) {
            return;
        }
        let known = self.known.iter().filter(|key| !kept.covers(key.as_str()));
        for key in BTreeSet::from_iter(known.filter(|key| !room.contains(key.as_str())).cloned()) {
            let is_held = room.held().covers(key.as_str());
            self.note(&key, None, if is_held { Origin::Remote } else { Origin::Unsynced }, room);
        }
        for seen in room.content.view.scan(&self.prefix.clone(), None) {
            if !kept.covers(seen.key().as_str()) {
                self.note(seen.key(), None, Origin::Remote, room);
            }
        }
    }

    pub(super) fn note(
        &mut self,
        key: &Key,
        patches: Option<&[Patch]>,
        origin: Origin,
        room: &Room,
    ) {
        if !self.has_started
            || !key.as_str().starts_with(&self.prefix)
            || patches.is_some_and(<[_]>::is_empty)
        {
            return;
        }
        self.wake();
        if !self.behind.is_empty() || self.step_bytes > self.limit {
            return self.skip(key, origin, room);
        }
        let update = match (patches, self.detail) {
            (Some(patches), Detail::Patches)
            | (Some(patches @ [Patch::Splice { .. }, ..]), Detail::TextPatches) => {
                Update::Patched { key: key.clone(), patches: patches.to_vec(), origin }
            }
            _ => match self.whole(key.clone(), origin, room) {
                Some(update) => update,
                None => return,
            },
        };
        let size = size_of::<Update>()
            + match &update {
                Update::Set { value, .. } => value.size(),
                Update::Patched { patches, .. } => patches.iter().map(Patch::size).sum(),
                _ => 0,
            };
        self.step_bytes += size;
        self.steps.push_back((update, size));
    }

    fn skip(&mut self, key: &Key, origin: Origin, room: &Room) {
        let earlier = self.behind.remove(key);
        // A cell that came and went unseen needs no entry.
        if self.known.contains(key) || room.contains(key.as_str()) {
            self.behind.insert(key.clone(), earlier.map_or(origin, |earlier| earlier.max(origin)));
        }
        if earlier.is_some() && self.lag == Lag::None {
            self.lag = Lag::Untold;
        }
    }

    /// Nothing is said of a cell that may only have failed to be read.
    fn whole(&mut self, key: Key, origin: Origin, room: &Room) -> Option<Update> {
        let Some(value) = room.get(key.as_str()) else {
            self.known.remove(&key);
            return room
                .content
                .view
                .failure()
                .is_none()
                .then_some(Update::Deleted { key, origin });
        };
        self.known.insert(key.clone());
        Some(Update::Set { key, value, origin })
    }

    /// The cells that are behind are read from `room`, and wait while there is none.
    pub(in crate::engine) fn take(&mut self, room: Option<&Room>) -> Option<Update> {
        if let Some((update, size)) = self.steps.pop_front() {
            self.step_bytes -= size;
            return Some(update);
        }
        let room = room?;
        let update = if self.lag == Lag::Untold {
            self.lag = Lag::Told;
            Update::Lagged
        } else {
            let after = self.last_read.take().map_or(Bound::Unbounded, Bound::Excluded);
            let (next, _) = self
                .behind
                .range((after, Bound::Unbounded))
                .next()
                .or(self.behind.first_key_value())?;
            let (next, origin) = self.behind.remove_entry(&next.clone())?;
            self.last_read = Some(next.clone());
            self.whole(next, origin, room)?
        };
        if self.behind.is_empty() {
            (self.lag, self.last_read) = (Lag::None, None);
        }
        Some(update)
    }

    pub(super) fn end(&mut self) {
        self.has_ended = true;
        self.wake();
    }

    fn wake(&mut self) {
        self.waker.take().into_iter().for_each(Waker::wake);
    }
}
