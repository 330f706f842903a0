//! Where a reader starts, and with which cells.

use std::collections::BTreeSet;
use std::sync::Arc;

use syncline_wire::native::{Bookmark, Cursor, KindSet, Mark, Prefixes, SaveId, SnapshotPage};
use syncline_wire::{Epoch, Key};

use super::log::Position;
use super::snapshot::{Had, Snapshot};
use super::{Cut, Image, Reading, Room};
use crate::cell::{CellMap, CellSource, Enough, KeyRange};
use crate::store::StorageError;

/// What a link waits for.
#[derive(Debug)]
pub(crate) enum Wish {
    Feed(Start),
    /// As far as it may read these cells.
    Image(Reading, Prefixes),
    /// All of these cells at once, for a plain link.
    Cells(Prefixes),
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
    /// `None` if it follows the whole room.
    pub(crate) cut: Option<Arc<Cut>>,
    /// The cells that it has as of its cursor, if it lacks some that it follows.
    pub(crate) held: Option<Prefixes>,
    /// Whether it is wrong about what it may read.
    pub(crate) is_mistaken: bool,
    /// Whether its snapshots may move on to a later cursor, and so need only some of their cells at a time.
    pub(crate) takes_windows: bool,
    /// What it has of a snapshot whose window has run out.
    pub(crate) sent: Option<Had>,
    /// The room's epoch when it was first placed, if it has been.
    pub(crate) followed_from: Option<Epoch>,
}

impl Wish {
    pub(crate) fn reads_log(&self) -> bool {
        matches!(self, Self::Feed(it) if it.bookmark.is_some() || it.held.is_some() || it.sent.is_some())
    }
}

/// How a link goes on.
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
    /// What it has is of a room that has been deleted.
    Deleted(Box<SnapshotPage>),
    /// The snapshot that it was being sent is of such a history, so it has to ask again.
    Astray,
    /// It is to be told what it may read.
    Mistaken {
        /// Whether the room has all of its history.
        is_vouched: bool,
    },
    Image(Box<Image>),
    /// `None` if they are far more than a frame takes.
    Cells(Option<CellMap>),
}

impl Room {
    /// Everything decided must be on disk.
    pub(crate) fn place(
        &mut self,
        wish: Wish,
        source: &CellSource<'_>,
    ) -> Result<Placement, StorageError> {
        self.judge.confirmed.make_space(source);
        match wish {
            Wish::Feed(start) => self.place_feed(start, source),
            Wish::Image(reading, keys) => {
                Ok(Placement::Image(Box::new(self.image(&reading, keys, source)?)))
            }
            Wish::Cells(keys) => {
                let ranges = Vec::from_iter(keys.iter().map(KeyRange::under));
                let enough = Enough::bytes(source.limits.frame_bytes.saturating_mul(2));
                self.judge.confirmed.load_ranges(&ranges, (enough, false), source)?;
                Ok(Placement::Cells(
                    self.cells().has_part(&keys, None).then(|| self.cells().clone()),
                ))
            }
        }
    }

    fn place_feed(
        &mut self,
        mut start: Start,
        source: &CellSource<'_>,
    ) -> Result<Placement, StorageError> {
        if let Some(cursor) =
            self.index().deleted.filter(|deleted| self.is_late(&start, deleted.epoch))
        {
            let page = SnapshotPage {
                cursor,
                last: true,
                marks: self.marks_for(&start),
                ..SnapshotPage::default()
            };
            return Ok(Placement::Deleted(Box::new(page)));
        }
        let cursor = start.sent.as_ref().map_or(start.cursor, |sent| sent.cursor);
        let (head, position) = (self.log.head(), self.log.locate(cursor));
        let is_new = cursor == Cursor::default() && head.epoch > Epoch::ZERO;
        let is_vouched = !matches!(position, Position::InAnotherHistory);
        match position {
            Position::InAnotherHistory if start.sent.is_some() => return Ok(Placement::Astray),
            _ if start.is_mistaken => return Ok(Placement::Mistaken { is_vouched }),
            _ if is_new || start.rewind || start.sent.is_some() => {}
            Position::InLog if start.held.is_none() => return Ok(Placement::Log(cursor.epoch)),
            Position::InAnotherHistory => return Ok(Placement::Forked),
            Position::InLog | Position::BeforeHorizon => {}
        }
        let had = match (start.sent.take(), start.bookmark.take(), start.held.take()) {
            (Some(sent), ..) => Some(sent),
            (_, Some(Bookmark { cursor, through }), _) => {
                Some(Had { cursor, through: Some(through), held: None, pages: 0 })
            }
            (_, _, held @ Some(_)) if !start.rewind => {
                Some(Had { cursor, through: None, held, pages: 0 })
            }
            _ => None,
        };
        let snapshot = Box::new(self.snapshot(&start, had, source)?);
        // Only a replica with newer kinds can have missed cells.
        let is_refill = start.rewind && start.kinds != KindSet::default() && is_vouched;
        Ok(Placement::Snapshot { snapshot, is_refill })
    }

    /// Whether a subscriber has known the room before an epoch, and not since.
    fn is_late(&self, start: &Start, epoch: Epoch) -> bool {
        let has_known = start.cursor != Cursor::default()
            || start.bookmark.as_ref().is_some_and(|it| it.cursor.epoch < epoch)
            || start.unanswered.iter().any(|first| self.marks.is_ended(first.writer));
        start.followed_from.map_or(has_known && start.cursor.epoch < epoch, |first| first < epoch)
    }

    fn marks_for(&self, start: &Start) -> Vec<Mark> {
        let mark = |first: &SaveId| {
            let (mut mark, authors) = (self.marks.mark_from(*first), self.marks.authors());
            if start.cut.as_ref().is_some_and(|cut| !cut.sees_results(first.writer, authors)) {
                mark.results.clear();
            }
            mark
        };
        start.unanswered.iter().map(mark).collect()
    }

    /// It leaves out what a reader has had, if the log can tell what has changed of that.
    fn snapshot(
        &mut self,
        start: &Start,
        had: Option<Had>,
        source: &CellSource<'_>,
    ) -> Result<Snapshot, StorageError> {
        let keys = start.cut.as_ref().map_or(Prefixes::ALL, |cut| cut.keys.clone());
        let outdated = had.as_ref().and_then(|had| {
            self.changed_since(had.cursor, |key| keys.covers(key.as_str()) && had.includes(key))
        });
        let marks = self.marks_for(start);
        let mut snapshot =
            Snapshot::new(self.log.head(), (start.kinds, keys), marks, had.zip(outdated));
        let (confirmed, mut ranges) = (&mut self.judge.confirmed, Vec::new());
        if !confirmed.cells().is_whole() {
            let unsent = Vec::from_iter(snapshot.unsent());
            let bytes = if start.takes_windows { source.window_bytes() } else { usize::MAX };
            confirmed.load(snapshot.outdated(), source)?;
            ranges = confirmed.load_ranges(&unsent, (Enough::bytes(bytes), false), source)?;
            ranges.extend(snapshot.outdated().map(KeyRange::at));
        }
        snapshot.cells = confirmed.cells().excerpt(ranges);
        let is_large = || snapshot.size_passes(source.window_bytes());
        snapshot.pin = (!start.takes_windows && is_large()).then(|| confirmed.pin());
        Ok(snapshot)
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
}
