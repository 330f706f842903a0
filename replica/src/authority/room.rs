//! A loaded room: what it holds, where a reader starts, and what its next commit writes.

mod admissions;
mod blobs;
mod cut;
mod decide;
mod deeds;
mod import;
mod keyed;
mod log;
mod marks;
mod moves;
mod past;
mod placing;
mod proposals;
mod published;
mod reach;
mod reading;
mod segment;
mod snapshot;
mod terms;

use syncline_wire::RoomName;
use syncline_wire::native::{Cursor, Obstacle, Save};

pub use self::admissions::close_admissions;
pub(crate) use self::cut::Cut;
pub(crate) use self::decide::{Answer, Batch, FORBIDDEN, Stop, Submission};
pub(crate) use self::deeds::Petition;
use self::keyed::Keyed;
use self::log::{Log, Position};
use self::marks::Marks;
use self::past::Past;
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
    past: Past,
    /// What the store has, once any commit under way is done.
    pub(crate) edition: Edition,
    /// Whether its last commit has erased something, so that it has to be loaded again.
    pub(crate) is_spent: bool,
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
            is_spent: false,
            past: Past::from_stored(stored.index, stored.horizon.epoch),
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
            self.judge.confirmed.set_bytes(commit.cell_bytes);
            self.past.follow(commit.history.index, commit.horizon.epoch);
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
            || self.past.has_unstored()
            || self.judge.confirmed.has_unstored())
    }

    /// What the decisions since the last commit changed, if anything.
    pub(crate) fn take_commit(
        &mut self,
        batch: &Batch<'_>,
    ) -> Result<Option<HubCommit>, StorageError> {
        if !self.marks.has_unstored() && !self.keyed.has_unstored() && !self.past.has_unstored() {
            return Ok(None);
        }
        let (mut log, term) = self.log.take_unstored(batch.wall_micros(), batch.limits);
        self.is_spent = self.past.writes.erases;
        if self.is_spent {
            self.log.clear();
        }
        let (history, trims) = self.take_history()?;
        log.retain(|segment| segment.base_epoch >= history.log_floor);
        let mut commit = HubCommit {
            room: batch.room.clone(),
            horizon: self.log.horizon(),
            base: self.edition,
            trims,
            cursor: self.log.head(),
            log,
            cells: self.judge.confirmed.take_writes()?,
            cell_bytes: if history.clears_cells { 0 } else { self.judge.confirmed.bytes() },
            marks: Vec::new(),
            decisions: Vec::new(),
            forgotten: Vec::new(),
            forgotten_keys: Vec::new(),
            keyed: Vec::new(),
            terms: term.into_iter().collect(),
            history,
        };
        self.edition = commit.edition();
        self.marks.prune(batch.limits.detail_bytes);
        self.marks.take_unstored(&mut commit);
        self.keyed.take_unstored(&mut commit);
        Ok(Some(commit))
    }
}
