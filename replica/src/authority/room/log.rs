//! The recent part of a room's log, and the saves that are being added to it.

use std::collections::HashMap;
use std::mem;
use std::sync::Arc;

use syncline_wire::native::{Cursor, Delta, Digest, Envelope, RoomFrame, Save, SaveId};
use syncline_wire::{Epoch, Protobuf, RoomName};

use super::segment::{Segment, Segments};
use super::terms::Terms;
use crate::Limits;
use crate::cell::run::{self, SHORTEST_RUN};
use crate::limits::save_size;
use crate::link::digest;
use crate::store::{LogSegment, StorageError, Term};

#[derive(Debug)]
pub(crate) struct Log {
    room: RoomName,
    horizon: Cursor,
    terms: Terms,
    segments: Segments,
    bytes: usize,
    /// The segments through this epoch are on disk.
    stored: Epoch,
    /// Accepted saves that are not in a segment yet, and their size.
    open: Vec<Save>,
    open_bytes: usize,
    /// The last save that was appended here, which is the one that most others name.
    latest: Option<(SaveId, Epoch)>,
    /// Few saves need this, so it is built when one does.
    index: Option<Index>,
}

#[derive(Debug)]
struct Index {
    saves: HashMap<SaveId, (Epoch, Digest)>,
    through: Epoch,
}

/// Where a reader's cursor lies.
pub(crate) enum Position {
    InLog,
    BeforeHorizon,
    InAnotherHistory,
}

impl Log {
    pub(crate) fn from_stored(
        room: RoomName,
        horizon: Cursor,
        stored: Vec<LogSegment>,
        terms: Vec<Term>,
    ) -> Result<Self, StorageError> {
        let mut log = Self {
            room,
            horizon,
            terms: Terms::from_stored(terms),
            segments: Segments::default(),
            bytes: 0,
            stored: horizon.epoch,
            open: Vec::new(),
            open_bytes: 0,
            latest: None,
            index: None,
        };
        log.extend(stored)?;
        Ok(log)
    }

    fn extend(&mut self, stored: Vec<LogSegment>) -> Result<(), StorageError> {
        for segment in stored {
            let epoch = self.head().epoch;
            if segment.base_epoch != epoch || segment.cursor.epoch <= epoch {
                return Err(StorageError::Damaged(format!("the log breaks off at epoch {epoch}")));
            }
            // Only many saves can have runs.
            let count = segment.cursor.epoch.get() - epoch.get();
            self.push(segment, count >= 4 * SHORTEST_RUN as u64);
        }
        self.mark_stored();
        Ok(())
    }

    /// Takes on what another hub has stored.
    pub(crate) fn follow(
        &mut self,
        horizon: Cursor,
        stored: Vec<LogSegment>,
        terms: Vec<Term>,
    ) -> Result<(), StorageError> {
        terms.into_iter().for_each(|term| self.terms.follow(term));
        self.trim(|log| log.horizon.epoch < horizon.epoch);
        self.extend(stored)
    }

    /// The cursor after the last segment.
    pub(crate) fn head(&self) -> Cursor {
        self.segments.0.back().map_or(self.horizon, |segment| segment.stored.cursor)
    }

    pub(crate) fn bytes(&self) -> usize {
        self.bytes
    }

    pub(crate) fn horizon(&self) -> Cursor {
        self.horizon
    }

    pub(crate) fn term_count(&self) -> usize {
        self.terms.len()
    }

    pub(crate) fn mark_stored(&mut self) {
        self.stored = self.head().epoch;
    }

    pub(crate) fn locate(&self, cursor: Cursor) -> Position {
        let ends_at_it = |segment: &Arc<Segment>| segment.stored.cursor == cursor;
        if cursor == self.horizon || self.segments.ending_at(cursor.epoch).is_some_and(ends_at_it) {
            Position::InLog
        } else if cursor.epoch < self.horizon.epoch && self.terms.include(cursor) {
            Position::BeforeHorizon
        } else {
            Position::InAnotherHistory
        }
    }

    /// Whether a position is in its history, however long ago that was compacted.
    pub(crate) fn has_had(&self, crate::Position { epoch, tag }: crate::Position) -> bool {
        epoch <= self.head().epoch && tag.is_none_or(|tag| self.terms.tag_at(epoch) == Some(tag))
    }

    pub(crate) fn segments(&self) -> &Segments {
        &self.segments
    }

    /// The epoch of the last accepted save, stored or not.
    pub(crate) fn last_epoch(&self) -> Epoch {
        Epoch::new(self.head().epoch.get() + self.open.len() as u64)
    }

    /// The epoch that the next accepted save gets.
    pub(crate) fn next_epoch(&self) -> Result<Epoch, StorageError> {
        let epoch = self.last_epoch().checked_add(1);
        epoch.ok_or_else(|| StorageError::Damaged("the log has no epochs left".into()))
    }

    pub(crate) fn append(&mut self, save: Save, accepted_at: u64, limits: &Limits) {
        self.open_bytes += save_size(&save);
        self.latest = Some((save.id, Epoch::new(self.last_epoch().get() + 1)));
        self.open.push(save);
        if self.open_bytes >= limits.batch_bytes {
            self.seal(accepted_at);
        }
    }

    pub(crate) fn seal(&mut self, accepted_at: u64) {
        if self.open.is_empty() {
            return;
        }
        let (base, saves) = (self.head(), mem::take(&mut self.open));
        self.open_bytes = 0;
        let mut history = blake3::Hasher::new();
        history.update(&base.digest.0).update(&accepted_at.to_le_bytes());
        for save in &saves {
            let save = save.to_protobuf();
            history.update(&(save.len() as u64).to_le_bytes()).update(&save);
        }
        let epoch = Epoch::new(base.epoch.get() + saves.len() as u64);
        let cursor =
            Cursor { epoch, digest: self.terms.tag(base.epoch, digest(history.finalize())) };
        let has_runs = saves.chunk_by(run::continues).any(|run| run.len() >= SHORTEST_RUN);
        let frame = RoomFrame::Delta(Delta { base_epoch: base.epoch, cursor, accepted_at, saves });
        let frame = Envelope::Room { room: self.room.clone(), frame }.to_protobuf().into();
        self.push(LogSegment { base_epoch: base.epoch, cursor, frame }, has_runs);
    }

    fn push(&mut self, stored: LogSegment, has_runs: bool) {
        let segment = Segment::new(stored, has_runs);
        self.bytes += segment.size();
        self.segments.0.push_back(Arc::new(segment));
    }

    /// Seals what is open, moves the horizon if the log is too long, and returns what is not stored.
    pub(crate) fn take_unstored(
        &mut self,
        accepted_at: u64,
        limits: &Limits,
    ) -> (Vec<LogSegment>, Option<Term>) {
        self.seal(accepted_at);
        // Down to three quarters, so that a full log is not trimmed by every commit.
        if self.bytes > limits.log_bytes {
            self.trim(|log| log.bytes > limits.log_bytes / 4 * 3);
        }
        let segments = self.segments.after(self.stored).map(|segment| segment.stored.clone());
        (segments.collect(), self.terms.take_unstored())
    }

    /// Moves the horizon to the head. All that it has must have been taken.
    pub(crate) fn clear(&mut self) {
        self.mark_stored();
        self.trim(|_| true);
    }

    fn trim(&mut self, is_too_long: impl Fn(&Self) -> bool) {
        let before = self.horizon;
        while is_too_long(self)
            && let Some(old) = self.segments.0.pop_front_if(|old| old.epoch() <= self.stored)
        {
            self.bytes -= old.size();
            self.horizon = old.stored.cursor;
        }
        self.index.take_if(|index| index.through <= self.horizon.epoch);
        if let Some(index) = self.index.as_mut().filter(|_| self.horizon != before) {
            index.saves.retain(|_, (epoch, _)| *epoch > self.horizon.epoch);
        }
    }

    /// The epoch of an accepted save, unless it lies before the horizon.
    pub(crate) fn epoch_of(&mut self, id: SaveId) -> Result<Option<Epoch>, StorageError> {
        Ok(match self.latest.filter(|(latest, _)| *latest == id) {
            Some((_, epoch)) => Some(epoch),
            None => self.find(id)?.map(|(epoch, _)| epoch),
        })
    }

    /// The epoch and digest of an accepted save, unless it lies before the horizon.
    pub(crate) fn find(&mut self, id: SaveId) -> Result<Option<(Epoch, Digest)>, StorageError> {
        let empty = || Index { saves: HashMap::new(), through: self.horizon.epoch };
        let mut index = self.index.take().unwrap_or_else(empty);
        for segment in self.segments.after(index.through) {
            index.extend(segment.stored.base_epoch, &segment.delta()?.saves);
        }
        index.extend(self.head().epoch, &self.open);
        Ok(self.index.insert(index).saves.get(&id).copied())
    }
}

impl Index {
    /// Adds those of `saves`, which follow `base_epoch`, that it lacks.
    fn extend(&mut self, base_epoch: Epoch, saves: &[Save]) {
        let known = self.through.get().saturating_sub(base_epoch.get()) as usize;
        for save in saves.iter().skip(known) {
            self.through = Epoch::new(self.through.get().saturating_add(1));
            self.saves.insert(save.id, (self.through, digest_of(save)));
        }
    }
}

/// Tells a resent save from another with the same id.
pub(crate) fn digest_of(save: &Save) -> Digest {
    digest(blake3::hash(&save.to_protobuf()))
}
