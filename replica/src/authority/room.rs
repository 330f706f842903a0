//! A loaded room: what it holds, where a reader starts, and what its next commit writes.

use std::collections::BTreeSet;

use syncline_wire::native::{Bookmark, Cursor, LogEntry, LogPage, SaveId};
use syncline_wire::{Epoch, Key, RoomName};

use super::decide::Batch;
use super::feed::{Place, Start};
use super::judge::Judge;
use super::keyed::Keyed;
use super::log::{Log, Position};
use super::marks::Marks;
use super::plain::PlainFeed;
use super::snapshot::Snapshot;
use crate::Limits;
use crate::cell::Confirmed;
use crate::limits::{OVERHEAD_BYTES, save_size};
use crate::store::{Edition, HubCommit, HubRoom, News, StorageError};

#[derive(Debug)]
pub(super) struct Room {
    pub(super) log: Log,
    pub(super) judge: Judge,
    pub(super) marks: Marks,
    pub(super) keyed: Keyed,
    /// What the store has, once any commit under way is done.
    pub(super) edition: Edition,
}

/// Where [`News`] has left a room.
#[derive(PartialEq)]
pub(super) enum Standing {
    Current,
    Behind,
    /// It does not lead on from what is in memory.
    Lost,
}

impl Room {
    pub(super) fn from_stored(name: &RoomName, stored: HubRoom) -> Result<Self, StorageError> {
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
    pub(super) fn follow(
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
    pub(super) fn bytes(&self) -> usize {
        let terms = self.log.term_count() * OVERHEAD_BYTES;
        self.judge.confirmed.bytes() + self.marks.bytes() + self.keyed.bytes() + terms
    }

    /// Where a reader starts, or `None` if it has history that this room lacks. Everything decided
    /// must be on disk.
    pub(super) fn place(&self, start: &Start, unanswered: &[SaveId]) -> Option<Place> {
        let head = self.log.head();
        let is_new = start.cursor == Cursor::default() && head.epoch > Epoch::ZERO;
        match self.log.locate(start.cursor) {
            _ if is_new || start.rewind => {}
            Position::InLog => return Some(Place::Log(start.cursor.epoch)),
            Position::InAnotherHistory => return None,
            Position::BeforeHorizon => {}
        }
        let marks = unanswered.iter().map(|first| self.marks.mark_from(*first)).collect();
        let mut snapshot = Snapshot::new(head, self.judge.confirmed.cells().clone(), marks);
        if let Some(bookmark) = &start.bookmark
            && let Some(outdated) = self.outdated(bookmark)
        {
            snapshot = snapshot.continuing(bookmark.clone(), outdated);
        }
        Some(Place::Snapshot(Box::new(snapshot)))
    }

    /// The keys up to a bookmark that have changed since, if the log can tell.
    fn outdated(&self, bookmark: &Bookmark) -> Option<BTreeSet<Key>> {
        let Position::InLog = self.log.locate(bookmark.cursor) else { return None };
        let mut keys = BTreeSet::new();
        for delta in self.log.published_after(bookmark.cursor.epoch) {
            let changes = delta.ok()?.saves.into_iter().flat_map(|save| save.changes);
            keys.extend(changes.map(|change| change.key).filter(|key| *key <= bookmark.through));
        }
        Some(keys)
    }

    pub(super) fn log_page(&self, after: Epoch, limits: &Limits) -> Result<LogPage, StorageError> {
        let (horizon, head) = (self.log.horizon().epoch, self.log.published());
        let (mut page, mut bytes) = (LogPage::new(after, horizon, head), 0);
        for delta in self.log.published_after(after) {
            let delta = delta?;
            let epochs = (delta.base_epoch.get()..).map(|before| Epoch::new(before + 1));
            for (save, epoch) in delta.saves.into_iter().zip(epochs).filter(|(_, at)| *at > after) {
                if bytes > limits.batch_bytes {
                    return Ok(page);
                }
                let author = self.marks.principal(save.id.writer).cloned().unwrap_or_default();
                let author = author.as_str().to_owned();
                bytes += save_size(&save) + OVERHEAD_BYTES + author.len();
                page.entries.push(LogEntry::new(epoch, author, delta.accepted_at, save));
            }
        }
        Ok(page)
    }

    /// Gives a plain link the cells. Everything decided must be on disk.
    pub(super) fn show(&self, feed: &mut PlainFeed) {
        feed.update(self.log.published(), self.judge.confirmed.cells().clone());
    }

    /// What the decisions since the last commit changed, if anything.
    pub(super) fn take_commit(
        &mut self,
        batch: &Batch<'_>,
    ) -> Result<Option<HubCommit>, StorageError> {
        if !self.marks.has_unstored() {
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
