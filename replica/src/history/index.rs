//! What a room has of its past, and where. It is one row, which only the room's commits write.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use syncline_wire::native::{Cursor, Version};
use syncline_wire::{Epoch, Key};

/// Times are in microseconds since 1970.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Index {
    /// Counts its changes, so that a chore which began with another is turned down.
    pub(crate) serial: u64,
    /// The number of the next row. None is used twice.
    pub(super) next_row: u64,

    /// Whether saves are being kept. If not, only named versions are.
    pub(crate) is_on: bool,
    /// It has the saves after this epoch, which was reached at that time.
    pub(crate) start: Epoch,
    pub(super) start_time: u64,
    /// It has the states from this one on. `None` until the room's cells have been copied.
    pub(super) exact_from: Option<Epoch>,
    /// The saves after this epoch are still rows of the log, which keeps them for that.
    pub(crate) archived: Epoch,
    pub(super) segments: Vec<Span>,
    pub(super) checkpoints: Vec<Checkpoint>,
    /// One that is being written, and the key that its next page starts at.
    pub(super) unfinished: Option<(Checkpoint, String)>,
    /// What is about to become the start, and its time.
    pub(super) expiring: Option<(Epoch, u64)>,
    pub(crate) versions: BTreeMap<String, Version>,

    /// Counts the erasures and deletions.
    pub(crate) era: u64,
    pub(crate) erasures: Vec<Erasure>,
    /// Where the last deletion has left the room.
    pub(crate) deleted: Option<Cursor>,
    /// When the last of either was, and whether the store is yet to be cleared of what that has left.
    pub(crate) erased_at: u64,
    pub(crate) is_unscrubbed: bool,
}

/// Where a segment is stored, and which saves it has.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Span {
    pub(super) row: u64,
    pub(super) base: Epoch,
    pub(super) end: Epoch,
    pub(super) first_time: u64,
    pub(super) last_time: u64,
    /// The bytes that they took in the log.
    pub(super) weight: usize,
    /// Whether nearly all of them are in packs.
    pub(super) is_packed: bool,
    pub(super) era: u64,
}

/// All cells of the room.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Checkpoint {
    /// Each cell is as of this epoch, or of a later one up to `exact`. The two differ for a copy of a room that went on meanwhile.
    pub(super) epoch: Epoch,
    pub(super) exact: Epoch,
    pub(super) era: u64,
    /// The first key of each page, and its row.
    pub(super) pages: Vec<(Key, u64)>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Erasure {
    pub(crate) prefix: String,
    /// What its cells held through this epoch is gone.
    pub(crate) epoch: Epoch,
    /// They are known again from this one on. `None` until the room's cells have been copied.
    pub(crate) until: Option<Epoch>,
}

impl Checkpoint {
    pub(super) fn at(epoch: Epoch, era: u64) -> Self {
        Self { epoch, exact: epoch, era, ..Self::default() }
    }

    pub(super) fn rows(&self) -> impl Iterator<Item = u64> {
        self.pages.iter().map(|(_, row)| *row)
    }
}

impl Index {
    /// Starts to keep the saves of a log from its horizon on. The state there is known only if nothing came before.
    pub(crate) fn switch_on(&mut self, horizon: Epoch, time: u64) {
        let is_empty = horizon == self.deleted.unwrap_or_default().epoch;
        (self.is_on, self.start, self.archived) = (true, horizon, horizon);
        (self.start_time, self.exact_from) =
            if is_empty { (0, Some(horizon)) } else { (time, None) };
        if is_empty && !self.has_checkpoint(horizon) {
            self.checkpoints.push(Checkpoint::at(horizon, self.era));
        }
    }

    /// The log's rows before this epoch are not needed.
    pub(crate) fn log_floor(&self, horizon: Epoch) -> Epoch {
        if self.is_on { self.archived.min(horizon) } else { horizon }
    }

    /// The time of its oldest save, given that of the oldest that is not archived; or 0 if a chore cannot wait.
    pub(crate) fn oldest(&self, unarchived: Option<u64>) -> Option<u64> {
        if self.is_unscrubbed || self.unfinished.is_some() || self.expiring.is_some() {
            return Some(0);
        }
        self.segments.first().map(|span| span.first_time).or(unarchived).filter(|_| self.is_on)
    }

    pub(super) fn has_checkpoint(&self, epoch: Epoch) -> bool {
        self.checkpoints.iter().any(|it| (it.epoch, it.exact) == (epoch, epoch))
    }

    /// The one from which the fewest saves lead to an epoch.
    pub(super) fn checkpoint_for(&self, epoch: Epoch) -> Option<&Checkpoint> {
        let leads_there = |it: &&Checkpoint| {
            it.exact <= epoch && (it.epoch == epoch || self.is_on && it.epoch >= self.start)
        };
        self.checkpoints.iter().filter(leads_there).max_by_key(|it| (it.exact, it.era, it.epoch))
    }

    pub(super) fn awaits_copy(&self) -> bool {
        self.is_on && self.exact_from.is_none() || self.erasures.iter().any(|it| it.until.is_none())
    }

    /// The epoch through which a cell's past has been erased, if it has.
    pub(super) fn erased_through(&self, key: &str) -> Option<Epoch> {
        self.erasures.iter().filter(|it| key.starts_with(&it.prefix)).map(|it| it.epoch).max()
    }

    /// The prefixes of the cells that are not known at an epoch.
    pub(super) fn erased_at(&self, epoch: Epoch) -> impl Iterator<Item = &str> {
        let hides = move |it: &&Erasure| it.until.is_none_or(|until| epoch < until);
        self.erasures.iter().filter(hides).map(|it| it.prefix.as_str())
    }

    pub(crate) fn rows(&self) -> impl Iterator<Item = u64> {
        let checkpoints = self.checkpoints.iter().chain(self.unfinished.iter().map(|(it, _)| it));
        self.segments.iter().map(|span| span.row).chain(checkpoints.flat_map(Checkpoint::rows))
    }

    /// Forgets a name, and the state that only that has kept.
    pub(crate) fn unname(&mut self, name: &str) {
        self.versions.remove(name);
        self.drop_unreachable();
    }

    pub(super) fn drop_unreachable(&mut self) {
        let Self { checkpoints, versions, erasures, is_on, start, is_unscrubbed, .. } = self;
        let is_named = |epoch| versions.values().any(|version| version.epoch == epoch);
        checkpoints.retain(|it| {
            *is_on && it.epoch >= *start || it.epoch == it.exact && is_named(it.epoch)
        });
        let first = checkpoints.iter().map(|it| it.epoch).chain(is_on.then_some(*start)).min();
        let matters = |until| *is_unscrubbed || first.is_some_and(|first| first < until);
        erasures.retain(|it| it.until.is_none_or(matters));
    }

    /// Notes that the past of a prefix is to go, through the room's last save. Chores do the rest.
    pub(crate) fn erase(&mut self, prefix: String, epoch: Epoch, now: u64) {
        self.erasures.retain(|earlier| !earlier.prefix.starts_with(&prefix));
        self.erasures.push(Erasure { prefix, epoch, until: (!self.is_on).then_some(epoch) });
        (self.era, self.erased_at, self.is_unscrubbed) = (self.era + 1, now, true);
        (self.unfinished, self.expiring) = (None, None);
    }

    /// Forgets everything, for a room that its last save has deleted.
    pub(crate) fn delete(&mut self, cursor: Cursor, now: u64) {
        let (serial, next_row, era) = (self.serial, self.next_row, self.era + 1);
        let (deleted, erased_at, is_unscrubbed) = (Some(cursor), now, true);
        *self =
            Self { serial, next_row, era, deleted, erased_at, is_unscrubbed, ..Self::default() };
    }
}
