//! The upkeep of a history, in steps of a bounded size. Which is next follows from the index alone, so any hub can take it, and
//! a kill loses at most one.

use bytes::Bytes;
use syncline_wire::Epoch;
use syncline_wire::native::Cell;

use super::index::{Checkpoint, Index, Span};
use super::segment::Segment;
use super::state::Budget;
use super::view::{Past, Source, View};
use super::{Retention, Setback, rows};
use crate::Limits;
use crate::cell::{KeyRange, fold_for_travel, footprint};
use crate::store::HistoryStore;

#[derive(Debug)]
pub(crate) enum Chore {
    /// Adds the room's cells from a key on to a checkpoint. The room fills in those that it has, and where the next start.
    Copy { start: String, cells: Vec<Cell>, next: Option<String> },
    /// Moves saves from the log to a segment.
    Archive,
    /// Adds cells to the checkpoint at an epoch.
    Check(Epoch),
    /// Writes a segment again, without what has been erased.
    Rewrite(usize),
    /// Has the store cleared of that.
    Scrub,
    /// Works out which saves have expired.
    Survey,
    /// Drops them.
    Expire,
    /// Drops all but the named versions.
    SwitchOff,
}

/// What the choice of a chore needs to know of a room. Times are in microseconds since 1970.
pub(crate) struct Outlook<'a> {
    pub(crate) horizon: Epoch,
    /// The bytes of the log in memory that are not archived, and the time of its oldest save that is not.
    pub(crate) unarchived_bytes: usize,
    pub(crate) unarchived_time: Option<u64>,
    pub(crate) cell_bytes: usize,
    pub(crate) retention: Retention,
    pub(crate) limits: &'a Limits,
    pub(crate) now: u64,
    /// For how long a few saves stay in the log.
    pub(crate) patience: u64,
}

/// What a chore has made. The rows that its index no longer names are to go.
#[derive(Debug)]
pub(crate) struct Amendment {
    /// It has the serial of the one that it is to replace.
    pub(crate) index: Index,
    pub(crate) rows: Vec<(u64, Bytes)>,
    /// Whether the store is to be cleared of deleted bytes first.
    pub(crate) scrubs: bool,
}

impl Index {
    pub(crate) fn next_chore(&self, outlook: &Outlook<'_>) -> Option<Chore> {
        let Outlook { horizon, unarchived_bytes, unarchived_time, retention, limits, .. } =
            *outlook;
        let is_overdue = |time: u64| time < retention.overdue(outlook.now);
        let lacks = |epoch: &Epoch| !self.has_checkpoint(*epoch);
        let mut named = self.versions.values().map(|version| version.epoch).filter(lacks);
        if self.awaits_copy() {
            let start =
                self.unfinished.as_ref().map(|(_, start)| start.clone()).unwrap_or_default();
            return Some(Chore::Copy { start, cells: Vec::new(), next: None });
        }
        if let Some((checkpoint, _)) = &self.unfinished {
            return Some(Chore::Check(checkpoint.epoch));
        }
        if self.is_on && retention == Retention::None {
            return Some(named.next().map_or(Chore::SwitchOff, Chore::Check));
        }
        let needed = self.expiring.map_or(horizon, |(floor, _)| floor.max(horizon));
        let is_long = self.archived < needed || unarchived_bytes >= limits.log_bytes / 4;
        // A segment is far quicker to read than the log, so a room that is written slowly does not wait for a long one.
        let has_waited = |time: u64| {
            unarchived_bytes >= limits.log_bytes / 1024
                && time.saturating_add(outlook.patience) <= outlook.now
        };
        if self.is_on
            && unarchived_time.is_some_and(|time| is_long || has_waited(time) || is_overdue(time))
        {
            return Some(Chore::Archive);
        }
        if self.is_unscrubbed {
            let segment = self.segments.iter().position(|it| it.era < self.era).map(Chore::Rewrite);
            let checkpoint = self.checkpoints.iter().find(|it| it.era < self.era);
            return segment.or(checkpoint.map(|it| Chore::Check(it.exact))).or(Some(Chore::Scrub));
        }
        if let Some((floor, _)) = self.expiring {
            let base =
                Some(floor).filter(|floor| self.exact_from.is_some_and(|first| first <= *floor));
            let needed = named.find(|epoch| *epoch < floor).or(base.filter(lacks));
            return Some(needed.map_or(Chore::Expire, Chore::Check));
        }
        if self.segments.first().is_some_and(|span| is_overdue(span.first_time)) {
            return Some(Chore::Survey);
        }
        // A checkpoint costs as much as the room, so it has to spare a reader several times that.
        let last = self.checkpoints.iter().map(|it| it.exact).max()?;
        let since: usize =
            self.segments.iter().filter(|it| it.base >= last).map(|it| it.weight).sum();
        let is_worth_it = since / 8 >= limits.log_bytes.max(outlook.cell_bytes / 2).max(1);
        is_worth_it.then_some(Chore::Check(self.archived))
    }
}

impl Amendment {
    fn add_row(&mut self, body: Bytes) -> u64 {
        self.rows.push((self.index.next_row, body));
        self.index.next_row += 1;
        self.index.next_row - 1
    }

    fn span_of(&mut self, mut segment: Segment, weight: usize) -> Span {
        segment.pack();
        Span {
            row: self.add_row(rows::write_segment(&segment)),
            base: Epoch::new(segment.base),
            end: Epoch::new(segment.end),
            first_time: segment.time_at(segment.base + 1),
            last_time: segment.time_at(segment.end),
            weight,
            is_packed: (segment.pieces.len() as u64) < (segment.end - segment.base) / 64,
            era: self.index.era,
        }
    }

    /// Adds cells to a checkpoint. With no `next` key it is finished, and takes the place of any other that is exact at its epoch.
    fn extend(
        &mut self,
        mut checkpoint: Checkpoint,
        cells: &[Cell],
        next: Option<String>,
        page_bytes: usize,
    ) {
        let mut bytes = 0;
        let fits = |cell: &Cell, _: &Cell| {
            bytes = Some(bytes + footprint(cell)).filter(|sum| *sum < page_bytes).unwrap_or(0);
            bytes > 0
        };
        for page in cells.chunk_by(fits) {
            checkpoint.pages.push((page[0].key.clone(), self.add_row(rows::write_page(page))));
        }
        match next {
            Some(next) => self.index.unfinished = Some((checkpoint, next)),
            None => {
                self.index.checkpoints.retain(|old| old.exact != checkpoint.exact);
                self.index.checkpoints.push(checkpoint);
            }
        }
    }
}

impl View {
    pub(crate) fn run(&self, chore: Chore, store: &dyn HistoryStore) -> Result<Amendment, Setback> {
        let (past, Self { index, limits, .. }) = (Past::new(self, store), self);
        let mut made = Amendment { index: Index::clone(index), rows: Vec::new(), scrubs: false };
        let unfinished = made.index.unfinished.take();
        match chore {
            Chore::Copy { mut cells, next, .. } => {
                let begun =
                    unfinished.map_or_else(|| Checkpoint::at(self.head, index.era), |(it, _)| it);
                if next.is_none() {
                    let Index { is_on, exact_from, erasures, .. } = &mut made.index;
                    let awaited = erasures
                        .iter_mut()
                        .map(|it| &mut it.until)
                        .chain(is_on.then_some(exact_from));
                    awaited.for_each(|epoch| _ = epoch.get_or_insert(self.head));
                }
                cells.iter_mut().for_each(fold_for_travel);
                made.extend(
                    Checkpoint { exact: self.head, ..begun },
                    &cells,
                    next,
                    limits.batch_bytes,
                );
            }
            Chore::Check(epoch) => {
                let (begun, start) =
                    unfinished.unwrap_or_else(|| (Checkpoint::at(epoch, index.era), String::new()));
                let budget = Budget { bytes: limits.log_bytes.saturating_mul(4), ..Budget::NONE };
                let found =
                    past.cells(epoch, KeyRange::default().starting(&start), &|_| true, budget)?;
                let cells = found.trails.keys().filter_map(|key| found.stored(key).transpose());
                let cells = cells.collect::<Result<Vec<_>, _>>()?;
                made.extend(begun, &cells, found.range.until, limits.batch_bytes);
            }
            Chore::Archive => {
                let (mut segment, mut weight) =
                    past.read_log(&|_| true, limits.log_bytes.max(1))?;
                made.index.archived = Epoch::new(segment.end);
                // Longer packs compress better. Each grows by half or more, so a save is packed again only a few times.
                let is_short = |last: &Span, weight: usize| {
                    let may_grow = last.is_packed && last.weight / 2 <= weight;
                    (last.weight < limits.log_bytes / 8 || may_grow)
                        && last.weight + weight <= limits.log_bytes
                };
                while let Some(small) = made.index.segments.pop_if(|last| is_short(last, weight)) {
                    let later = std::mem::replace(
                        &mut segment,
                        past.read(Source::Segment(&small), &|_| true)?,
                    );
                    segment.unpack()?;
                    segment.append(later);
                    weight += small.weight;
                }
                let span = made.span_of(segment, weight);
                made.index.segments.push(span);
            }
            Chore::Rewrite(place) => {
                let span = &index.segments[place];
                made.index.segments[place] =
                    made.span_of(past.read(Source::Segment(span), &|_| true)?, span.weight);
            }
            Chore::Scrub => {
                store.drop_blobs(&self.room, index.erased_at)?;
                (made.scrubs, made.index.is_unscrubbed) = (true, false);
            }
            Chore::Survey => {
                let (floor, time) = past.epoch_at(self.retention.cutoff(self.now))?;
                // A copy needs all the saves that were made while it was, so those go together.
                let copies =
                    index.checkpoints.iter().filter(|it| it.epoch < floor && floor < it.exact);
                made.index.expiring = Some(match copies.map(|it| it.exact).max() {
                    Some(later) => (later, past.time_of(later)?.unwrap_or(time)),
                    None => (floor, time),
                });
            }
            Chore::Expire => {
                let (floor, time) =
                    made.index.expiring.take().unwrap_or((index.start, index.start_time));
                made.index.segments.retain(|span| span.end > floor);
                if let Some(span) =
                    made.index.segments.first().filter(|span| span.base < floor).cloned()
                {
                    let mut segment = past.read(Source::Segment(&span), &|_| true)?;
                    segment.start_after(floor)?;
                    let share = (span.end.get() - floor.get()) as f64
                        / (span.end.get() - span.base.get()) as f64;
                    made.index.segments[0] =
                        made.span_of(segment, (span.weight as f64 * share) as usize);
                }
                (made.index.start, made.index.start_time) = (floor, time);
                made.index.drop_unreachable();
            }
            Chore::SwitchOff => {
                (made.index.is_on, made.index.segments, made.index.expiring) = Default::default();
                made.index.drop_unreachable();
            }
        }
        Ok(made)
    }
}
