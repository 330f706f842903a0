//! A loaded room: what it holds, where a reader starts, and what its next commit writes.

mod admissions;
mod blobs;
mod cut;
mod decide;
mod history;
mod keyed;
mod log;
mod marks;
mod moves;
mod placing;
mod proposals;
mod published;
mod reach;
mod reading;
mod segment;
mod snapshot;

use syncline_wire::RoomName;
use syncline_wire::native::{Cursor, Obstacle, Save};

pub use self::admissions::close_admissions;
pub(crate) use self::cut::Cut;
pub(crate) use self::decide::{Answer, Batch, FORBIDDEN, Stop, Submission};
use self::keyed::Keyed;
use self::log::{Log, Position};
use self::marks::Marks;
pub(crate) use self::placing::{Placement, Start, Wish};
pub use self::proposals::Proposal;
pub(crate) use self::published::{LogExcerpt, Published};
pub use self::reading::{CellPage, CellRange, Image, Reading, SaveRange};
pub(crate) use self::segment::Segment;
pub(crate) use self::snapshot::{Had, Snapshot};
use super::judge::Judge;
use crate::cell::{CellMap, CellSource, Confirmed};
use crate::limits::OVERHEAD_BYTES;
use crate::store::{Edition, HubCommit, HubRoom, Loading, News, StorageError};

#[derive(Debug)]
pub(crate) struct Room {
    log: Log,
    judge: Judge,
    marks: Marks,
    keyed: Keyed,
    /// What the store has, once any commit under way is done.
    pub(crate) edition: Edition,
    /// Whether the size of its cells is exact. A hub of the first release does not say what it has done to those that are not loaded.
    is_measured: bool,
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
        let confirmed = match stored.loading {
            Loading::Paged(_) => Confirmed::paged(stored.cells, stored.unloaded_bytes),
            _ => Confirmed::from_stored(stored.cells),
        };
        Ok(Self {
            is_measured: true,
            edition: Edition { cursor: log.head(), ..stored.edition },
            log,
            judge: Judge::new(confirmed),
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
            commit.cell_bytes.into_iter().for_each(|bytes| self.judge.confirmed.set_bytes(bytes));
            self.is_measured = commit.cell_bytes.is_some() || self.is_whole();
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

    pub(crate) fn is_whole(&self) -> bool {
        self.cells().is_whole()
    }

    /// About how much memory [`unload`](Self::unload) could free.
    pub(crate) fn cached_bytes(&self) -> usize {
        if self.judge.confirmed.may_unload() { self.judge.loaded_bytes() } else { 0 }
    }

    /// Keeps about this much of its cells. Everything decided must be on disk.
    pub(crate) fn unload(&mut self, kept_bytes: usize) {
        if self.cached_bytes() > kept_bytes {
            self.judge.unload(kept_bytes);
        }
    }

    /// Loads in one go the cells that many saves name.
    pub(crate) fn prepare<'s>(
        &mut self,
        saves: impl Iterator<Item = &'s Save>,
        source: &CellSource<'_>,
    ) -> Result<(), StorageError> {
        self.judge.load(saves, source)
    }

    pub(crate) fn cells(&self) -> &CellMap {
        self.judge.confirmed.cells()
    }

    /// Tells a former reader whether the hub has all that it had.
    pub(crate) fn check_cursor(&self, cursor: Cursor) -> Answer {
        let cause = match self.log.locate(cursor) {
            Position::InAnotherHistory => Obstacle::NotFound,
            _ => Obstacle::Withdrawn,
        };
        Answer { stop: Some(Stop::Hidden(cause)), ..Answer::default() }
    }

    /// Whether it is just as the store has it.
    pub(crate) fn is_stored(&self) -> bool {
        !(self.marks.has_unstored()
            || self.keyed.has_unstored()
            || self.judge.confirmed.has_unstored())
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
            cell_bytes: self.is_measured.then(|| self.judge.confirmed.bytes()),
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
