//! The recent part of a room's log. Every reader shares it, already encoded.

use std::collections::{HashMap, VecDeque};
use std::mem;
use std::sync::{Mutex, PoisonError};

use bytes::Bytes;
use syncline_wire::native::{Cursor, Delta, Digest, Envelope, RoomFrame, Save, SaveId};
use syncline_wire::{Codec, Epoch, Protobuf, RoomName, Session};

use super::terms::Terms;
use crate::limits::{OVERHEAD_BYTES, save_size};
use crate::link::digest;
use crate::store::{LogSegment, StorageError, Term};
use crate::{Limits, LinkError};

#[derive(Debug)]
pub(super) struct Log {
    room: RoomName,
    horizon: Cursor,
    terms: Terms,
    segments: VecDeque<Segment>,
    bytes: usize,
    /// Readers see the segments through this epoch, which are on disk.
    published: Epoch,
    /// Accepted saves that are not in a segment yet, and their size.
    open: Vec<Save>,
    open_bytes: usize,
    /// Few saves need this, so it is built when one does.
    index: Option<Index>,
}

#[derive(Debug)]
pub(super) struct Segment {
    stored: LogSegment,
    transcoded: Mutex<Vec<(Codec, Bytes)>>,
}

#[derive(Debug)]
struct Index {
    saves: HashMap<SaveId, (Epoch, Digest)>,
    through: Epoch,
}

/// Where a reader's cursor lies.
pub(super) enum Position {
    InLog,
    BeforeHorizon,
    InAnotherHistory,
}

impl Log {
    pub(super) fn from_stored(
        room: RoomName,
        horizon: Cursor,
        stored: Vec<LogSegment>,
        terms: Vec<Term>,
    ) -> Result<Self, StorageError> {
        let mut log = Self {
            room,
            horizon,
            terms: Terms::from_stored(terms),
            segments: VecDeque::new(),
            bytes: 0,
            published: horizon.epoch,
            open: Vec::new(),
            open_bytes: 0,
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
            self.push(segment);
        }
        self.publish();
        Ok(())
    }

    /// Takes on what another hub has stored.
    pub(super) fn follow(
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
    pub(super) fn head(&self) -> Cursor {
        self.segments.back().map_or(self.horizon, |segment| segment.stored.cursor)
    }

    pub(super) fn horizon(&self) -> Cursor {
        self.horizon
    }

    pub(super) fn term_count(&self) -> usize {
        self.terms.len()
    }

    pub(super) fn published(&self) -> Epoch {
        self.published
    }

    pub(super) fn publish(&mut self) {
        self.published = self.head().epoch;
    }

    pub(super) fn locate(&self, cursor: Cursor) -> Position {
        let found = self.segments.binary_search_by_key(&cursor.epoch, Segment::epoch);
        if cursor == self.horizon || found.is_ok_and(|at| self.segments[at].stored.cursor == cursor)
        {
            Position::InLog
        } else if cursor.epoch < self.horizon.epoch && self.terms.include(cursor) {
            Position::BeforeHorizon
        } else {
            Position::InAnotherHistory
        }
    }

    pub(super) fn segment_after(&self, epoch: Epoch) -> Option<&Segment> {
        let at = self.segments.binary_search_by_key(&epoch, |segment| segment.stored.base_epoch);
        self.segments.get(at.ok()?)
    }

    /// The epoch of the last accepted save, stored or not.
    pub(super) fn last_epoch(&self) -> Epoch {
        Epoch::new(self.head().epoch.get() + self.open.len() as u64)
    }

    /// The epoch that the next accepted save gets.
    pub(super) fn next_epoch(&self) -> Result<Epoch, StorageError> {
        let epoch = self.last_epoch().checked_add(1);
        epoch.ok_or_else(|| StorageError::Damaged("the log has no epochs left".into()))
    }

    pub(super) fn append(&mut self, save: Save, accepted_at: u64, limits: &Limits) {
        self.open_bytes += save_size(&save);
        self.open.push(save);
        if self.open_bytes >= limits.batch_bytes {
            self.seal(accepted_at);
        }
    }

    fn seal(&mut self, accepted_at: u64) {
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
        let frame = RoomFrame::Delta(Delta { base_epoch: base.epoch, cursor, accepted_at, saves });
        let frame = Envelope::Room { room: self.room.clone(), frame }.to_protobuf().into();
        self.push(LogSegment { base_epoch: base.epoch, cursor, frame });
    }

    fn push(&mut self, stored: LogSegment) {
        let segment = Segment { stored, transcoded: Mutex::default() };
        self.bytes += segment.size();
        self.segments.push_back(segment);
    }

    /// Seals what is open, moves the horizon if the log is too long, and returns what is not stored.
    pub(super) fn take_unstored(
        &mut self,
        accepted_at: u64,
        limits: &Limits,
    ) -> (Vec<LogSegment>, Option<Term>) {
        self.seal(accepted_at);
        // Down to three quarters, so that a full log is not trimmed by every commit.
        if self.bytes > limits.log_bytes {
            self.trim(|log| log.bytes > limits.log_bytes / 4 * 3);
        }
        let segments = self.segments_after(self.published).map(|segment| segment.stored.clone());
        (segments.collect(), self.terms.take_unstored())
    }

    fn trim(&mut self, is_too_long: impl Fn(&Self) -> bool) {
        let before = self.horizon;
        while is_too_long(self)
            && let Some(old) = self.segments.pop_front_if(|old| old.epoch() <= self.published)
        {
            self.bytes -= old.size();
            self.horizon = old.stored.cursor;
        }
        self.index.take_if(|index| index.through <= self.horizon.epoch);
        if let Some(index) = self.index.as_mut().filter(|_| self.horizon != before) {
            index.saves.retain(|_, (epoch, _)| *epoch > self.horizon.epoch);
        }
    }

    /// The stored deltas that end after `epoch`.
    pub(super) fn published_after(
        &self,
        epoch: Epoch,
    ) -> impl Iterator<Item = Result<Delta, StorageError>> {
        let segments = self.segments_after(epoch);
        segments.take_while(|segment| segment.epoch() <= self.published).map(Segment::delta)
    }

    fn segments_after(&self, epoch: Epoch) -> impl Iterator<Item = &Segment> {
        self.segments.range(self.segments.partition_point(|segment| segment.epoch() <= epoch)..)
    }

    /// The epoch and digest of an accepted save, unless it lies before the horizon.
    pub(super) fn find(&mut self, id: SaveId) -> Result<Option<(Epoch, Digest)>, StorageError> {
        let empty = || Index { saves: HashMap::new(), through: self.horizon.epoch };
        let mut index = self.index.take().unwrap_or_else(empty);
        for segment in self.segments_after(index.through) {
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

impl Segment {
    pub(super) fn epoch(&self) -> Epoch {
        self.stored.cursor.epoch
    }

    fn size(&self) -> usize {
        self.stored.frame.len() + 2 * OVERHEAD_BYTES
    }

    /// The delta in a link's codec. It is encoded once, however many read it.
    pub(super) fn frame(&self, session: &Session) -> Result<Bytes, LinkError> {
        let codec = session.codec();
        let mut frames = self.transcoded.lock().unwrap_or_else(PoisonError::into_inner);
        let frame = match frames.iter().find(|(made_for, _)| *made_for == codec) {
            _ if codec == Codec::Protobuf => self.stored.frame.clone(),
            Some((_, frame)) => frame.clone(),
            None => {
                let frame = session.encode(&Envelope::from_protobuf(self.stored.frame.clone())?)?;
                frames.push((codec, frame.clone()));
                frame
            }
        };
        session.admit(&frame)?;
        Ok(frame)
    }

    fn delta(&self) -> Result<Delta, StorageError> {
        match Envelope::from_own_protobuf(self.stored.frame.clone()) {
            Ok(Envelope::Room { frame: RoomFrame::Delta(delta), .. }) => Ok(delta),
            _ => Err(StorageError::Damaged(format!(
                "the log is unreadable before epoch {}",
                self.epoch()
            ))),
        }
    }
}

/// Tells a resent save from another with the same id.
pub(super) fn digest_of(save: &Save) -> Digest {
    digest(blake3::hash(&save.to_protobuf()))
}
