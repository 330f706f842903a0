//! Cells and saves for a reader with no replica. A job only takes what they are made from.

use std::sync::Arc;

use serde::Serialize;
use serde::ser::Serializer;
use syncline_wire::native::{Change, Cursor, Op, Prefixes};
use syncline_wire::{Epoch, Key, RoomName};

use super::Room;
use super::marks::Authors;
use super::segment::Segment;
use crate::cell::{CellMap, CellSource, Enough, Held, KeyRange, Visible};
use crate::limits::OVERHEAD_BYTES;
use crate::store::StorageError;
use crate::{AcceptedSave, AcceptedSaves, CellChange, CellValue, Gap, Position};

/// A page ends once it has this much, whatever its limit.
const PAGE_BYTES: usize = 4 << 20;

/// Common web frameworks refuse a body of over 100 kB.
const SAVES_BYTES: usize = 48 << 10;

/// What a reader wants of a room.
#[derive(Clone, Debug)]
pub enum Reading {
    /// A page of its cells.
    Cells(CellRange),
    /// Its next saves.
    Saves(SaveRange),
}

/// Which cells a page has.
#[derive(Clone, Debug, Default)]
pub struct CellRange {
    /// What their keys start with.
    pub prefix: String,
    /// The last key of the page before.
    pub after: Option<Key>,
    /// Whether they go from the last key to the first.
    pub is_descending: bool,
    /// The most of them.
    pub limit: usize,
}

/// Which saves a reader gets.
#[derive(Clone, Debug, Default)]
pub struct SaveRange {
    /// Where it stands. Without this, it starts at the end.
    pub after: Option<Position>,
    /// The last epoch that it wants for now.
    pub through: Option<Epoch>,
    /// It is told only of the cells whose keys start with this.
    pub prefix: String,
}

/// A room at one moment, as far as a [`Reading`] needs it. Any thread may read it.
#[derive(Debug)]
pub struct Image {
    head: Cursor,
    cells: CellMap,
    /// Where its saves begin, and why that is not where the reader stood.
    start: (Position, Option<Gap>),
    segments: Vec<Arc<Segment>>,
    authors: Authors,
    pub(crate) readable: Prefixes,
}

/// Some cells, in order.
#[derive(Debug, Serialize)]
pub struct CellPage {
    /// The room's epoch.
    pub epoch: Epoch,
    /// The cells, each with its revision.
    #[serde(serialize_with = "as_object")]
    pub cells: Vec<(Key, CellValue, Epoch)>,
    /// What the next page comes after, unless this is the last.
    pub next: Option<Key>,
    /// From where to follow the room.
    pub cursor: Position,
}

fn as_object<S: Serializer>(cells: &[(Key, CellValue, Epoch)], out: S) -> Result<S::Ok, S::Error> {
    out.collect_map(cells.iter().map(|(key, value, _)| (key, value)))
}

impl Room {
    /// Everything decided must be on disk.
    pub(super) fn image(
        &mut self,
        reading: &Reading,
        readable: Prefixes,
        source: &CellSource<'_>,
    ) -> Result<Image, StorageError> {
        let (head, horizon) = (self.log.head(), self.log.horizon());
        let gap = |after: Position, start: Cursor, restored| {
            (
                start.into(),
                Some(Gap {
                    after: after.epoch,
                    through: start.epoch,
                    cursor: start.into(),
                    restored,
                }),
            )
        };
        let start = match reading {
            Reading::Saves(SaveRange { after: Some(after), .. }) if !self.log.has_had(*after) => {
                gap(*after, head, true)
            }
            Reading::Saves(SaveRange { after: Some(after), .. }) if after.epoch < horizon.epoch => {
                gap(*after, horizon, false)
            }
            Reading::Saves(SaveRange { after: Some(after), .. }) => (*after, None),
            _ => (head.into(), None),
        };
        let segments = self.log.segments().excerpt(start.0.epoch, SAVES_BYTES);
        let confirmed = &mut self.judge.confirmed;
        match reading {
            _ if confirmed.cells().is_whole() => {}
            Reading::Cells(range) => {
                let enough = Enough { cells: range.limit.saturating_add(1), bytes: PAGE_BYTES };
                let ranges = range.within(&readable);
                confirmed.load_ranges(&ranges, (enough, range.is_descending), source)?;
            }
            Reading::Saves(range) => {
                let keys = readable.intersection(&Prefixes::from_iter([&range.prefix]));
                for segment in &segments {
                    let saves = segment.delta()?.saves;
                    let changes = saves.iter().flat_map(|save| &save.changes);
                    let edited = changes.filter(|it| matches!(it.op, Op::Edit { .. }));
                    let edited = edited.map(|it| it.key.as_str()).filter(|key| keys.covers(key));
                    confirmed.load(edited, source)?;
                }
            }
        }
        let (cells, authors) = (self.cells().clone(), self.marks.authors().clone());
        Ok(Image { head, cells, start, segments, authors, readable })
    }
}

impl CellRange {
    /// Its keys among some prefixes, in its order.
    fn within(&self, readable: &Prefixes) -> Vec<KeyRange> {
        let after = self.after.as_ref().map(Key::as_str);
        let keys = readable.intersection(&Prefixes::from_iter([&self.prefix]));
        let ranges = keys.iter().map(KeyRange::under);
        match self.is_descending {
            true => ranges.rev().map(|range| range.before(after)).collect(),
            false => ranges.map(|range| range.after(after)).collect(),
        }
    }
}

fn value_of(held: Held<'_>) -> Result<CellValue, StorageError> {
    Visible::value_of(&held.content()).map_err(|error| StorageError::damaged_cell(held.key, error))
}

impl Image {
    /// The room's epoch.
    pub fn epoch(&self) -> Epoch {
        self.head.epoch
    }

    /// The page that it was taken for.
    pub fn cells(&self, range: &CellRange) -> Result<CellPage, StorageError> {
        let step = |mut walk| {
            std::iter::from_fn(move || match range.is_descending {
                true => DoubleEndedIterator::next_back(&mut walk),
                false => Iterator::next(&mut walk),
            })
        };
        let walks = range.within(&self.readable).into_iter().map(|range| self.cells.walk(range));
        let mut rest = walks.flat_map(step).peekable();
        let (mut cells, mut bytes) = (Vec::new(), 0);
        while let Some(Ok(held)) =
            rest.next_if(|step| step.is_ok() && cells.len() < range.limit && bytes < PAGE_BYTES)
        {
            let value = value_of(held)?;
            bytes += held.key.as_str().len() + value.size();
            cells.push((held.key.clone(), value, held.revision));
        }
        let next = rest.peek().and(cells.last()).map(|(key, ..)| key.clone());
        Ok(CellPage { epoch: self.head.epoch, cells, next, cursor: self.head.into() })
    }

    /// The saves that it was taken for. One that changes nothing under the prefix only moves the cursor.
    pub fn saves(&self, room: &RoomName, range: &SaveRange) -> Result<AcceptedSaves, StorageError> {
        let ((cursor, gap), mut bytes) = (self.start.clone(), 0);
        let mut read = AcceptedSaves { room: room.clone(), gap, saves: Vec::new(), cursor };
        let keys = self.readable.intersection(&Prefixes::from_iter([&range.prefix]));
        for segment in &self.segments {
            let delta = segment.delta()?;
            let epochs = (delta.base_epoch.get() + 1..).map(Epoch::new);
            for (save, epoch) in
                delta.saves.into_iter().zip(epochs).filter(|(_, at)| *at > cursor.epoch)
            {
                if bytes >= SAVES_BYTES || range.through.is_some_and(|through| epoch > through) {
                    return Ok(read);
                }
                read.cursor = Position::within(delta.cursor, epoch);
                let wanted = save.changes.into_iter().filter(|it| keys.covers(it.key.as_str()));
                let changes = wanted
                    .map(|change| self.change(change, epoch))
                    .collect::<Result<Vec<_>, _>>()?;
                if changes.is_empty() && !keys.is_all() {
                    continue;
                }
                let call = save.call.filter(|_| self.readable.is_all());
                let (mutator, result) =
                    call.map_or((None, None), |call| (Some(call.mutator), call.result));
                let author = self.authors.get(&save.id.writer).cloned().unwrap_or_default();
                let save = AcceptedSave {
                    epoch,
                    cursor: read.cursor,
                    author,
                    time_micros: delta.accepted_at,
                    mutator,
                    result,
                    changes,
                };
                bytes += serde_json::to_vec(&save).map_or(OVERHEAD_BYTES, |json| json.len());
                read.saves.push(save);
            }
        }
        Ok(read)
    }

    fn change(
        &self,
        Change { key, op, .. }: Change,
        epoch: Epoch,
    ) -> Result<CellChange, StorageError> {
        Ok(match op {
            Op::Put(value) => CellChange::Put { key, value: value.into() },
            Op::Delete => CellChange::Delete { key },
            Op::Edit { kind, .. } => {
                let value = self
                    .cells
                    .get(key.as_str())
                    .filter(|held| held.revision == epoch)
                    .map(value_of);
                CellChange::Edit { key, kind, value: value.transpose()? }
            }
        })
    }
}
