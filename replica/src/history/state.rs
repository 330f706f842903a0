//! Cells as they were at an epoch: a checkpoint, and the changes since.

use std::collections::BTreeMap;

use syncline_wire::native::{Cell, Content, Op, Value};
use syncline_wire::{Epoch, Key};

use super::Setback;
use super::segment::Piece;
use super::view::{Past, Wanted};
use crate::cell::{CrdtError, KeyRange, Live, LiveDelta, footprint};
use crate::limits::OVERHEAD_BYTES;
use crate::{CellValue, Edit};

/// A cell that has been decoded.
#[derive(Clone, Debug)]
pub(crate) enum Shown {
    Value(Value),
    Crdt(Live),
}

impl Shown {
    pub(crate) fn of(content: &Content) -> Result<Self, CrdtError> {
        Ok(match content {
            Content::Value(value) => Self::Value(value.clone()),
            Content::Crdt { kind, state, deltas } => {
                Self::Crdt(Live::restore(*kind, Live::READER, state, deltas)?)
            }
        })
    }

    pub(super) fn value(&self) -> CellValue {
        match self {
            Self::Value(value) => value.clone().into(),
            Self::Crdt(live) => live.value(),
        }
    }

    pub(super) fn live(&self) -> Option<&Live> {
        if let Self::Crdt(live) = self { Some(live) } else { None }
    }

    pub(super) fn content(&self) -> Content {
        match self {
            Self::Value(value) => Content::Value(value.clone()),
            Self::Crdt(live) => {
                Content::Crdt { kind: live.kind(), state: live.encode().into(), deltas: Vec::new() }
            }
        }
    }
}

/// The edits after which a cell shows what another does, or is as absent.
pub(crate) fn edits_between(
    key: &Key,
    from: Option<&Shown>,
    to: Option<&Shown>,
) -> Result<Vec<Edit>, CrdtError> {
    let anew = match (from, to) {
        (Some(Shown::Crdt(from)), Some(Shown::Crdt(to))) if from.kind() == to.kind() => {
            return from.updating(key, to);
        }
        (Some(Shown::Value(from)), Some(Shown::Value(to))) if from == to => return Ok(Vec::new()),
        (_, Some(Shown::Value(value))) => {
            vec![Edit::Put { key: key.clone(), value: value.clone(), expect: None }]
        }
        (_, Some(Shown::Crdt(live))) => live.filling(key),
        (_, None) => Vec::new(),
    };
    let is_in_the_way =
        !matches!((from, to), (None, _) | (Some(Shown::Value(_)), Some(Shown::Value(_))));
    Ok(is_in_the_way.then(|| Edit::Delete { key: key.clone() }).into_iter().chain(anew).collect())
}

/// What leads to a cell. Nothing is decoded before it is known to be needed.
#[derive(Debug, Default)]
pub(super) struct Trail {
    base: Option<Content>,
    /// The base has the changes through this epoch.
    base_epoch: u64,
    edits: Vec<Piece>,
    bytes: usize,
}

/// Every wanted cell of a range of keys.
pub(super) struct Cells {
    epoch: u64,
    pub(super) trails: BTreeMap<Key, Trail>,
    pub(super) range: KeyRange,
    bytes: usize,
}

/// How many cells, and how many of their bytes, may be held at once. One always may.
#[derive(Clone, Copy)]
pub(super) struct Budget {
    pub(super) cells: usize,
    pub(super) bytes: usize,
}

impl Budget {
    pub(super) const NONE: Self = Self { cells: usize::MAX, bytes: usize::MAX };
}

impl Trail {
    /// Whether it is all of its cell, even if what came before it is not known.
    pub(super) fn is_whole(&self) -> bool {
        self.base.is_some() || self.edits.first().is_some_and(Piece::replaces)
    }

    pub(super) fn shown_at(&self, epoch: Epoch) -> Result<Shown, CrdtError> {
        let mut live = match (&self.base, self.edits.first().map(|piece| &piece.op)) {
            (Some(base), None) => return Shown::of(base),
            (Some(Content::Crdt { kind, state, deltas }), _) => {
                Live::restore(*kind, Live::READER, state, deltas)?
            }
            (None, Some(Op::Edit { kind, .. })) => Live::decode(*kind, Live::READER, &[])?,
            _ => return Err(CrdtError::WrongKind),
        };
        for piece in &self.edits {
            let Op::Edit { kind, delta } = &piece.op else { continue };
            let (count, wanted) = (
                piece.count(),
                piece.count_through(self.base_epoch)..piece.count_through(epoch.get()),
            );
            let joined = match wanted.start {
                _ if count == 1 => Some(LiveDelta::decode(*kind, delta)?),
                0 if wanted.end == count => LiveDelta::joined(*kind, delta),
                0 => LiveDelta::joined_first(*kind, delta, wanted.end),
                _ => None,
            };
            if let Some(joined) = joined {
                live.apply(&joined)?;
                continue;
            }
            let (mut applied, mut places) = (Ok(()), 0..);
            LiveDelta::unpack(*kind, delta, count as usize, &mut |delta| {
                if places.next().is_some_and(|place| wanted.contains(&place)) && applied.is_ok() {
                    applied = live.apply_encoded(delta);
                }
            })?;
            applied?;
        }
        Ok(Shown::Crdt(live))
    }
}

impl Cells {
    fn has(&self, key: &str) -> bool {
        *key >= *self.range.from && !self.range.ends_by(key)
    }

    pub(super) fn get(&self, key: &Key) -> Result<Option<Shown>, Setback> {
        let shown = self.trails.get(key).map(|trail| trail.shown_at(Epoch::new(self.epoch)));
        shown.transpose().map_err(|error| Setback::damaged(format_args!("cell {key:?}: {error}")))
    }

    /// In the form for a checkpoint.
    pub(super) fn stored(&self, key: &Key) -> Result<Option<Cell>, Setback> {
        let content = match self.trails.get(key) {
            Some(Trail { base: Some(base), edits, .. }) if edits.is_empty() => Some(base.clone()),
            _ => self.get(key)?.as_ref().map(Shown::content),
        };
        let epoch = Epoch::new(self.epoch);
        Ok(content.map(|content| Cell {
            key: key.clone(),
            generation: epoch,
            revision: epoch,
            content,
        }))
    }

    fn add_base(&mut self, cell: Cell, epoch: Epoch, budget: Budget) {
        let (bytes, base_epoch) =
            (footprint(&cell) + OVERHEAD_BYTES, cell.revision.max(epoch).get());
        self.bytes += bytes;
        self.trails.insert(
            cell.key,
            Trail { base: Some(cell.content), base_epoch, edits: Vec::new(), bytes },
        );
        self.keep_within(budget);
    }

    fn add(&mut self, piece: Piece, after: u64) {
        let known = self.trails.get(&piece.key).map_or(after, |trail| trail.base_epoch);
        if piece.count_through(self.epoch) <= piece.count_through(known) {
            return;
        }
        if piece.replaces() {
            self.bytes -= self.trails.remove(&piece.key).map_or(0, |old| old.bytes);
        }
        if piece.op != Op::Delete {
            let bytes = piece.size() + 2 * OVERHEAD_BYTES + piece.key.as_str().len();
            let trail = self
                .trails
                .entry(piece.key.clone())
                .or_insert_with(|| Trail { base_epoch: after, ..Trail::default() });
            (trail.bytes, self.bytes) = (trail.bytes + bytes, self.bytes + bytes);
            match piece.op {
                Op::Put(value) => trail.base = Some(Content::Value(value)),
                _ => trail.edits.push(piece),
            }
        }
    }

    /// Gives up the end of the range for as long as it has too much.
    fn keep_within(&mut self, budget: Budget) {
        while self.trails.len() > 1
            && (self.trails.len() > budget.cells || self.bytes > budget.bytes)
            && let Some((key, trail)) = self.trails.pop_last()
        {
            (self.range.until, self.bytes) = (Some(key.to_string()), self.bytes - trail.bytes);
        }
    }
}

impl Past<'_> {
    /// The wanted cells at an epoch, from the start of a range on and as far as the budget goes. The erased ones are left out.
    pub(super) fn cells(
        self,
        epoch: Epoch,
        range: KeyRange,
        is_wanted: Wanted<'_>,
        budget: Budget,
    ) -> Result<Cells, Setback> {
        let erased = Vec::from_iter(self.index.erased_at(epoch));
        let is_wanted =
            |key: &str| is_wanted(key) && !erased.iter().any(|prefix| key.starts_with(prefix));
        let mut cells = Cells { epoch: epoch.get(), trails: BTreeMap::new(), range, bytes: 0 };
        if let Some(present) = self.present.as_ref().filter(|_| epoch == self.head) {
            for step in present.walk(cells.range.clone()) {
                match step {
                    Ok(held) if !cells.has(held.key.as_str()) => break,
                    Ok(held) if is_wanted(held.key.as_str()) => {
                        cells.add_base(held.to_cell(), epoch, budget)
                    }
                    Ok(_) => {}
                    Err(gap) => cells.range = cells.range.before(Some(&present.range_of(gap).from)),
                }
            }
            return Ok(cells);
        }
        // Before the first checkpoint, a cell is known only once a save has replaced it.
        let checkpoint = self.index.checkpoint_for(epoch);
        let (after, pages) =
            checkpoint.map_or((self.index.start, &[][..]), |it| (it.epoch, &it.pages));
        let first = pages.partition_point(|(first, _)| *first.as_str() <= *cells.range.from);
        for (first, row) in &pages[first.saturating_sub(1)..] {
            if cells.range.ends_by(first.as_str()) {
                break;
            }
            for cell in self.page(*row)? {
                if cells.has(cell.key.as_str()) && is_wanted(cell.key.as_str()) {
                    cells.add_base(cell, after, budget);
                }
            }
        }
        for source in self.sources(after.get(), epoch.get()) {
            for piece in self.read(source, &|key| cells.has(key) && is_wanted(key))?.pieces {
                if cells.has(piece.key.as_str()) {
                    cells.add(piece, after.get());
                    cells.keep_within(budget);
                }
            }
        }
        Ok(cells)
    }
}
