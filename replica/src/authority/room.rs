//! A loaded room: what it holds, where a reader starts, and what its next commit writes.

mod admissions;
mod cut;
mod decide;
mod history;
mod keyed;
mod log;
mod marks;
mod moves;
mod proposals;
mod published;
mod reach;
mod reading;
mod segment;
mod snapshot;

use std::collections::BTreeSet;
use std::sync::Arc;

use syncline_wire::native::{Bookmark, Cursor, KindSet, Obstacle, Prefixes, SaveId};
use syncline_wire::{Epoch, Key, RoomName};

pub use self::admissions::close_admissions;
pub(crate) use self::cut::Cut;
pub(crate) use self::decide::{Answer, Batch, FORBIDDEN, Stop, Submission};
use self::keyed::Keyed;
use self::log::{Log, Position};
use self::marks::Marks;
pub use self::proposals::Proposal;
pub(crate) use self::published::{LogExcerpt, Published};
pub use self::reading::{CellPage, CellRange, Image, Reading, SaveRange};
pub(crate) use self::segment::Segment;
pub(crate) use self::snapshot::Snapshot;
use super::blob_task::BlobTask;
use super::judge::Judge;
use crate::cell::{CellMap, Confirmed, attachments};
use crate::limits::OVERHEAD_BYTES;
use crate::store::{Edition, HubCommit, HubRoom, News, StorageError};

#[derive(Debug)]
pub(crate) struct Room {
    log: Log,
    judge: Judge,
    marks: Marks,
    keyed: Keyed,
    /// What the store has, once any commit under way is done.
    pub(crate) edition: Edition,
}

/// What a subscriber has. The default is nothing.
#[derive(Clone, Debug, Default)]
pub(crate) struct Start {
    pub(crate) cursor: Cursor,
    pub(crate) rewind: bool,
    pub(crate) bookmark: Option<Bookmark>,
    /// The saves that it wants snapshots to account for.
    pub(crate) unanswered: Vec<SaveId>,
    pub(crate) kinds: KindSet,
    /// What it wants in place of a feed.
    pub(crate) reading: Option<Reading>,
    /// `None` if it follows the whole room.
    pub(crate) cut: Option<Arc<Cut>>,
    /// The cells that it has as of its cursor, if it lacks some that it follows.
    pub(crate) held: Option<Prefixes>,
    /// Whether it is wrong about what it may read.
    pub(crate) is_mistaken: bool,
}

impl Start {
    pub(crate) fn reads_log(&self) -> bool {
        self.bookmark.is_some() || self.held.is_some()
    }
}

/// How a subscriber goes on.
#[derive(Debug)]
pub(crate) enum Placement {
    /// With the log after this epoch.
    Log(Epoch),
    Snapshot {
        snapshot: Box<Snapshot>,
        /// Whether it has asked for the snapshot, though the room has all of its history.
        is_refill: bool,
    },
    /// It has history that this room lacks.
    Forked,
    /// It is to be told what it may read.
    Mistaken {
        /// Whether the room has all of its history.
        is_vouched: bool,
    },
    Image(Box<Image>),
}

/// Where [`News`] has left a room.
#[derive(Debug, PartialEq)]
pub(crate) enum Standing {
    Current,
    Behind,
    /// It does not lead on from what is in memory.
    Lost,
}

impl Room {
    pub(crate) fn from_stored(name: &RoomName, stored: HubRoom) -> Result<Self, StorageError> {
        let log = Log::from_stored(name.clone(), stored.horizon, stored.log, stored.terms)?;
        Ok(Self {
            edition: Edition { cursor: log.head(), ..stored.edition },
            log,
            judge: Judge::new(Confirmed::from_stored(stored.cells)),
            marks: Marks::from_stored(stored.marks, stored.decisions),
            keyed: Keyed::from_stored(stored.keyed),
        })
    }

    /// Takes on what other hubs have stored. Everything decided must be on disk.
    pub(crate) fn follow(
        &mut self,
        News { edition, commits, .. }: News,
    ) -> Result<Standing, StorageError> {
        let before = self.edition;
        for commit in commits {
            if commit.base != self.edition {
                return Ok(Standing::Lost);
            }
            self.edition = commit.edition();
            self.log.follow(commit.horizon, commit.log, commit.terms)?;
            commit.cells.into_iter().try_for_each(|write| self.judge.follow(write))?;
            self.marks.follow(commit.marks, commit.decisions, commit.forgotten);
            self.keyed.follow(commit.forgotten_keys, commit.keyed);
        }
        Ok(match self.edition {
            reached if reached == edition => Standing::Current,
            reached if reached == before => Standing::Lost,
            _ => Standing::Behind,
        })
    }

    /// What counts against its quota: all that no compaction frees.
    pub(crate) fn bytes(&self) -> usize {
        let terms = self.log.term_count() * OVERHEAD_BYTES;
        self.judge.confirmed.bytes() + self.marks.bytes() + self.keyed.bytes() + terms
    }

    pub(crate) fn log_bytes(&self) -> usize {
        self.log.bytes()
    }

    pub(crate) fn cells(&self) -> &CellMap {
        self.judge.confirmed.cells()
    }

    /// Everything decided must be on disk.
    pub(crate) fn place(&self, start: Start) -> Placement {
        if let Some(reading) = &start.reading {
            return Placement::Image(Box::new(self.image(reading)));
        }
        let (head, position) = (self.log.head(), self.log.locate(start.cursor));
        let is_new = start.cursor == Cursor::default() && head.epoch > Epoch::ZERO;
        let is_vouched = !matches!(position, Position::InAnotherHistory);
        match position {
            _ if start.is_mistaken => return Placement::Mistaken { is_vouched },
            _ if is_new || start.rewind => {}
            Position::InLog if start.held.is_none() => return Placement::Log(start.cursor.epoch),
            Position::InAnotherHistory => return Placement::Forked,
            Position::InLog | Position::BeforeHorizon => {}
        }
        let mark = |first: &SaveId| {
            let mut mark = self.marks.mark_from(*first);
            if start
                .cut
                .as_ref()
                .is_some_and(|cut| !cut.sees_results(first.writer, self.marks.authors()))
            {
                mark.results.clear();
            }
            mark
        };
        let keys = start.cut.as_ref().map_or(Prefixes::ALL, |cut| cut.keys.clone());
        let marks = start.unanswered.iter().map(mark).collect();
        let mut snapshot =
            Snapshot::new(head, self.cells().clone(), (start.kinds, keys.clone()), marks);
        if let Some(bookmark) = start.bookmark {
            let is_had = |key: &Key| *key <= bookmark.through && keys.covers(key.as_str());
            if let Some(outdated) = self.changed_since(bookmark.cursor, is_had) {
                snapshot = snapshot.continuing(bookmark, outdated);
            }
        } else if let Some(held) = start.held.filter(|_| !start.rewind)
            && let Some(outdated) =
                self.changed_since(start.cursor, |key| held.covers(key.as_str()))
        {
            snapshot = snapshot.adding_to(held, outdated);
        }
        // Only a replica with newer kinds can have missed cells.
        let is_refill = start.rewind && start.kinds != KindSet::default() && is_vouched;
        Placement::Snapshot { snapshot: Box::new(snapshot), is_refill }
    }

    /// Tells a former reader whether the hub has all that it had.
    pub(crate) fn check_cursor(&self, cursor: Cursor) -> Answer {
        let cause = match self.log.locate(cursor) {
            Position::InAnotherHistory => Obstacle::NotFound,
            _ => Obstacle::Withdrawn,
        };
        Answer { stop: Some(Stop::Hidden(cause)), ..Answer::default() }
    }

    /// Lets a reader of these cells read a blob, if one of them names it.
    pub(crate) fn clear_blob(&self, mut task: Box<BlobTask>, keys: Prefixes) -> Answer {
        if self
            .cells()
            .within(&keys)
            .any(|held| attachments::named_by(&held.shared()).contains(&task.blob))
        {
            task.needs = keys;
        }
        Answer { blob_task: Some(task), ..Answer::default() }
    }

    /// Those of some keys that have changed after a cursor, if the log can tell.
    fn changed_since(
        &self,
        cursor: Cursor,
        is_wanted: impl Fn(&Key) -> bool,
    ) -> Option<BTreeSet<Key>> {
        let Position::InLog = self.log.locate(cursor) else { return None };
        let mut keys = BTreeSet::new();
        for segment in self.log.segments().after(cursor.epoch) {
            let changes = segment.delta().ok()?.saves.into_iter().flat_map(|save| save.changes);
            keys.extend(changes.map(|change| change.key).filter(&is_wanted));
        }
        Some(keys)
    }

    /// What the decisions since the last commit changed, if anything.
    pub(crate) fn take_commit(
        &mut self,
        batch: &Batch<'_>,
    ) -> Result<Option<HubCommit>, StorageError> {
        if !self.marks.has_unstored() && !self.keyed.has_unstored() {
            return Ok(None);
        }
        let horizon = self.log.horizon();
        let (log, term) = self.log.take_unstored(batch.wall_micros(), batch.limits);
        let mut commit = HubCommit {
            room: batch.room.clone(),
            horizon: self.log.horizon(),
            base: self.edition,
            trims: self.log.horizon() != horizon,
            cursor: self.log.head(),
            log,
            cells: self.judge.confirmed.take_writes()?,
            marks: Vec::new(),
            decisions: Vec::new(),
            forgotten: Vec::new(),
            forgotten_keys: Vec::new(),
            keyed: Vec::new(),
            terms: term.into_iter().collect(),
        };
        self.edition = commit.edition();
        self.marks.prune(batch.limits.detail_bytes);
        self.marks.take_unstored(&mut commit);
        self.keyed.take_unstored(&mut commit);
        Ok(Some(commit))
    }
}
