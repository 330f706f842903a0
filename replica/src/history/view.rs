//! A room's history as of one moment: its index, and the rows and the log that this leads to.

use std::sync::Arc;

use bytes::Bytes;
use syncline_wire::native::{Cell, Point, ReasonCode, WriterId};
use syncline_wire::{Epoch, RoomName};

use super::index::{Index, Span};
use super::segment::Segment;
use super::{Retention, Setback, rows};
use crate::cell::CellMap;
use crate::store::{HistoryStore, LogSegment, RowKind};
use crate::{Limits, Principal};

/// Cloning the parts that it has from its room is free.
#[derive(Debug)]
pub(crate) struct View {
    pub(crate) room: RoomName,
    pub(crate) index: Arc<Index>,
    pub(crate) head: Epoch,
    /// The part of the log that is in memory and not archived.
    pub(crate) log: Vec<LogSegment>,
    /// The cells at the head, or the first that an export needs of them. So that needs no history.
    pub(crate) present: Option<CellMap>,
    pub(crate) authors: imbl::OrdMap<WriterId, Principal>,
    pub(crate) retention: Retention,
    pub(crate) limits: Limits,
    /// In microseconds since 1970.
    pub(crate) now: u64,
}

/// A view with its store.
#[derive(Clone, Copy)]
pub(super) struct Past<'a> {
    view: &'a View,
    pub(super) store: &'a dyn HistoryStore,
}

/// Where some saves are.
#[derive(Clone, Copy)]
pub(super) enum Source<'a> {
    Segment(&'a Span),
    Log,
}

/// Which cells' changes to read.
pub(super) type Wanted<'a> = &'a dyn Fn(&str) -> bool;

impl std::ops::Deref for Past<'_> {
    type Target = View;

    fn deref(&self) -> &View {
        self.view
    }
}

impl<'a> Past<'a> {
    pub(super) fn new(view: &'a View, store: &'a dyn HistoryStore) -> Self {
        Self { view, store }
    }

    /// A row is missing. That is no damage if the room has moved on to another index.
    fn missed(self, what: std::fmt::Arguments<'_>) -> Setback {
        let stored = self.store.rows(&self.room, RowKind::HistoryIndex, 0, 1);
        let index = |(_, body): &(_, Bytes)| serde_json::from_slice::<Index>(body).ok();
        match stored.map(|rows| rows.first().and_then(index)) {
            Err(error) => error.into(),
            Ok(Some(stored)) if stored == *self.index => Setback::damaged(what),
            Ok(_) => Setback::Outdated,
        }
    }

    fn row(self, number: u64) -> Result<Bytes, Setback> {
        let found = self.store.rows(&self.room, RowKind::History, number, 1)?.into_iter().next();
        let body = found.filter(|(part, _)| *part == number).map(|(_, body)| body);
        body.ok_or_else(|| self.missed(format_args!("its row {number} is missing")))
    }

    pub(super) fn page(self, row: u64) -> Result<Vec<Cell>, Setback> {
        rows::read_page(&self.row(row)?).map_err(Setback::damaged)
    }

    /// Those with any save after one epoch and through another, oldest first.
    pub(super) fn sources(
        self,
        after: u64,
        through: u64,
    ) -> impl DoubleEndedIterator<Item = Source<'a>> {
        let (index, head) = (&self.view.index, self.head);
        let overlaps =
            move |base: Epoch, end: Epoch| base.get().max(after) < end.get().min(through);
        let segments = index.segments.iter().filter(move |span| overlaps(span.base, span.end));
        segments.map(Source::Segment).chain(overlaps(index.archived, head).then_some(Source::Log))
    }

    /// It has nothing that has been erased.
    pub(super) fn read(
        self,
        source: Source<'_>,
        is_wanted: Wanted<'_>,
    ) -> Result<Segment, Setback> {
        match source {
            Source::Segment(span) => {
                let read = rows::read_segment(&self.row(span.row)?, is_wanted);
                self.without_erased(read.map_err(Setback::damaged)?)
            }
            Source::Log => Ok(self.read_log(is_wanted, usize::MAX)?.0),
        }
    }

    /// About so many bytes of the saves that are not archived, and how many it has.
    pub(super) fn read_log(
        self,
        is_wanted: Wanted<'_>,
        most: usize,
    ) -> Result<(Segment, usize), Setback> {
        let (mut segment, mut bytes) = (Segment::after(self.index.archived), 0);
        let mut add = |segment: &mut Segment, stored: &LogSegment| {
            let is_next = stored.base_epoch.get() == segment.end && bytes < most;
            if is_next {
                let author = |writer| self.authors.get(&writer).cloned().unwrap_or_default();
                segment.add(stored.delta()?, author, is_wanted);
                bytes += stored.frame.len();
            }
            Ok::<_, Setback>((is_next, bytes < most))
        };
        let (in_memory, mut has_space) =
            (self.log.first().map_or(self.head, |it| it.base_epoch), true);
        while segment.end < in_memory.get() && has_space {
            let before = segment.end;
            for (part, body) in self.store.rows(&self.room, RowKind::Log, before, 1 << 20)? {
                if part < in_memory.get() {
                    has_space = add(&mut segment, &LogSegment::from_row(part, body)?)?.1;
                }
            }
            if segment.end == before {
                return Err(self.missed(format_args!("its log breaks off at epoch {before}")));
            }
        }
        self.log.iter().try_for_each(|stored| add(&mut segment, stored).map(drop))?;
        segment.sort();
        Ok((self.without_erased(segment)?, bytes))
    }

    fn without_erased(self, mut segment: Segment) -> Result<Segment, Setback> {
        if self.index.erasures.iter().any(|it| it.epoch.get() > segment.base) {
            segment.forget(|key| self.index.erased_through(key))?;
        }
        Ok(segment)
    }

    /// The last epoch that was reached by a time, and when. It is no earlier than the start.
    pub(super) fn epoch_at(self, time: u64) -> Result<(Epoch, u64), Setback> {
        let mut found = (self.index.start, self.index.start_time);
        for source in self.sources(self.index.start.get(), self.head.get()) {
            let times = match source {
                Source::Segment(span) if span.last_time <= time => {
                    vec![(span.end.get(), span.last_time)]
                }
                Source::Segment(span) if span.first_time > time => break,
                Source::Log if self.log_begins_after(time) => break,
                _ => self.read(source, &|_| false)?.times,
            };
            for (epoch, reached) in times {
                if reached > time {
                    return Ok(found);
                }
                found = (Epoch::new(epoch), reached);
            }
        }
        Ok(found)
    }

    /// When an epoch was reached, unless that is not kept or the room was empty.
    pub(super) fn time_of(self, epoch: Epoch) -> Result<Option<u64>, Setback> {
        if !self.is_on() || epoch <= self.index.start {
            return Ok(Some(self.index.start_time).filter(|time| self.is_on() && *time > 0));
        }
        let source = self.sources(epoch.get() - 1, epoch.get()).next();
        source.map(|it| Ok(self.read(it, &|_| false)?.time_at(epoch.get()))).transpose()
    }

    fn log_begins_after(self, time: u64) -> bool {
        let first = self.log.first().filter(|it| it.base_epoch == self.index.archived);
        first.and_then(|it| it.delta().ok()).is_some_and(|delta| delta.accepted_at > time)
    }

    pub(super) fn is_on(self) -> bool {
        self.index.is_on && self.retention != Retention::None
    }

    /// The saves through this epoch have expired, whether or not they are still stored.
    pub(super) fn floor(self) -> Result<Epoch, Setback> {
        if !self.is_on() {
            let detail = "the hub keeps no history, but for versions that were named before";
            return Err(Setback::refused(ReasonCode::NotKept, detail));
        }
        Ok(self.epoch_at(self.retention.cutoff(self.now))?.0)
    }

    /// The first epoch whose state is kept without a name.
    pub(super) fn earliest(self) -> Result<Epoch, Setback> {
        Ok(self.floor()?.max(self.index.exact_from.ok_or(Setback::Outdated)?))
    }

    /// The epoch of a point whose state is kept.
    pub(super) fn resolve(self, point: &Point) -> Result<Epoch, Setback> {
        let refused = |code, detail: String| Err(Setback::refused(code, detail));
        let epoch = match point {
            Point::Epoch(epoch) if *epoch > self.head => {
                return refused(
                    ReasonCode::Invalid,
                    format!("there is no epoch {epoch} yet; the latest is {}", self.head),
                );
            }
            Point::Epoch(epoch) => Some(*epoch),
            Point::Now => Some(self.head),
            Point::Time(time) => {
                self.floor()?;
                Some(self.epoch_at(*time)?.0).filter(|_| *time >= self.index.start_time)
            }
            Point::Version(name) => match self.index.versions.get(name) {
                Some(version) => Some(version.epoch),
                None => {
                    return refused(
                        ReasonCode::NotKept,
                        format!("the room has no version named {name:?}"),
                    );
                }
            },
            _ => {
                return refused(
                    ReasonCode::Invalid,
                    "this hub does not know the kind of point".into(),
                );
            }
        };
        let is_named = |epoch: &Epoch| self.index.versions.values().any(|it| it.epoch == *epoch);
        if let Some(epoch) =
            epoch.filter(|it| is_named(it) || *it == self.head && self.present.is_some())
        {
            return Ok(epoch);
        }
        let earliest = self.earliest()?;
        let gone = || {
            refused(
                ReasonCode::NotKept,
                format!("{point} is no longer kept; the earliest is epoch {earliest}"),
            )
        };
        epoch.filter(|epoch| *epoch >= earliest).map_or_else(gone, Ok)
    }
}
