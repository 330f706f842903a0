//! What the app sees of a room: the confirmed cells, with the queue on top.
//!
//! There is one decoded copy of each cell. Changes that commute with the queue go straight into it.
//! Any other marks the cell stale, and it is rebuilt from its confirmed form and the queue.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::mem;
use std::ops::Bound;

use syncline_wire::Key;
use syncline_wire::native::{Change, Content, Op, Target, Value, WriterId};

use super::Ticket;
use super::queue::Queue;
use crate::cell::{CellKind, CellValue, Confirmed, CrdtError, Live, MAX_CLOCK_JUMP};
use crate::store::{QueuedSave, StorageError};

#[derive(Debug)]
pub(super) enum Visible {
    Value(Value),
    Crdt(Live),
}

#[derive(Debug)]
pub(super) struct View {
    writer: WriterId,
    cells: BTreeMap<Key, Visible>,
    pending: HashMap<Key, Pending>,
    stale: BTreeSet<Key>,
    changed: BTreeSet<Key>,
    /// The clocks of CRDTs that were rolled back, so that no operation id is used again.
    clock_floors: HashMap<Key, u64>,
}

/// The queued saves that are shown in one cell.
#[derive(Debug, Default)]
struct Pending {
    tickets: BTreeSet<Ticket>,
    /// Those among them that make whatever came before irrelevant.
    overwrites: BTreeSet<Ticket>,
    /// Whether one of them did not apply, and so is not shown after all.
    has_misfit: bool,
}

fn overwrites(change: &Change) -> bool {
    change.recreate || !matches!(change.op, Op::Edit { .. })
}

impl Visible {
    pub(super) fn kind(&self) -> CellKind {
        match self {
            Self::Value(_) => CellKind::Value,
            Self::Crdt(live) => CellKind::Crdt(live.kind()),
        }
    }

    pub(super) fn value(&self) -> CellValue {
        match self {
            Self::Value(value) => value.clone().into(),
            Self::Crdt(live) => live.value(),
        }
    }
}

impl View {
    /// An empty view, in which every confirmed cell is stale.
    pub(super) fn new(writer: WriterId, confirmed: &Confirmed) -> Self {
        Self {
            writer,
            cells: BTreeMap::new(),
            pending: HashMap::new(),
            stale: confirmed.cells().keys().cloned().collect(),
            changed: BTreeSet::new(),
            clock_floors: HashMap::new(),
        }
    }

    pub(super) fn get(&self, key: &str) -> Option<&Visible> {
        self.cells.get(key)
    }

    pub(super) fn scan<'a>(
        &'a self,
        prefix: &'a str,
    ) -> impl Iterator<Item = (&'a Key, &'a Visible)> {
        let from_prefix = self.cells.range::<str, _>((Bound::Included(prefix), Bound::Unbounded));
        from_prefix.take_while(move |(key, _)| key.as_str().starts_with(prefix))
    }

    /// Writes a cell for a transaction, and returns whether there was one.
    pub(super) fn set(&mut self, key: &Key, cell: Option<Visible>) -> bool {
        let old = match cell {
            Some(cell) => self.cells.insert(key.clone(), cell),
            None => self.cells.remove(key),
        };
        old.is_some()
    }

    /// A CRDT cell, for a transaction to edit.
    pub(super) fn live(&mut self, key: &Key) -> Option<&mut Live> {
        let Visible::Crdt(live) = self.cells.get_mut(key)? else { return None };
        // No queue holds enough to roll a clock back this far, so such a floor is a dead cell's.
        let is_near = |floor: &&u64| floor.saturating_sub(live.clock()) <= MAX_CLOCK_JUMP / 2;
        if let Some(floor) = self.clock_floors.get(key).filter(is_near) {
            live.advance_clock(*floor);
        }
        Some(live)
    }

    /// How to name the visible cell's generation to the hub.
    pub(super) fn target(&self, key: &Key, confirmed: &Confirmed, queue: &Queue) -> Target {
        match confirmed.get(key.as_str()) {
            Some(cell) if self.last_overwrite(key).is_none() => Target::Generation(cell.generation),
            _ => {
                let last = self.last_pending(key).and_then(|ticket| queue.get(ticket));
                last.map_or(Target::Any, |queued| Target::SameAs(queued.save.id))
            }
        }
    }

    pub(super) fn last_pending(&self, key: &Key) -> Option<Ticket> {
        self.pending.get(key)?.tickets.last().copied()
    }

    fn last_overwrite(&self, key: &Key) -> Option<Ticket> {
        self.pending.get(key)?.overwrites.last().copied()
    }

    /// Notes a queued save whose changes are already in the cells, or whose cells are stale.
    pub(super) fn show(&mut self, queued: &QueuedSave) {
        for change in &queued.save.changes {
            let pending = self.pending.entry(change.key.clone()).or_default();
            pending.tickets.insert(queued.ticket);
            if overwrites(change) {
                pending.overwrites.insert(queued.ticket);
            }
            self.changed.insert(change.key.clone());
        }
    }

    /// Takes a save out of the cells that it is shown in.
    pub(super) fn withdraw(&mut self, queued: &QueuedSave) {
        for change in &queued.save.changes {
            if self.forget(&change.key, queued.ticket).is_some() {
                self.mark_stale(&change.key);
            }
        }
    }

    /// Notes that a save has moved from the queue to the confirmed cells, which changes nothing
    /// visible if it was shown.
    pub(super) fn confirm(&mut self, queued: &QueuedSave) {
        for change in &queued.save.changes {
            if self.forget(&change.key, queued.ticket) != Some(true) {
                self.mark_stale(&change.key);
            }
        }
    }

    /// If the save was pending in the cell, returns whether all that was pending there is shown.
    fn forget(&mut self, key: &Key, ticket: Ticket) -> Option<bool> {
        let pending = self.pending.get_mut(key)?;
        pending.tickets.take(&ticket)?;
        pending.overwrites.remove(&ticket);
        let was_shown = !pending.has_misfit;
        if pending.tickets.is_empty() {
            self.pending.remove(key);
        }
        Some(was_shown)
    }

    /// Shows another writer's accepted change.
    pub(super) fn merge(&mut self, change: &Change) -> Result<(), StorageError> {
        let key = &change.key;
        let commutes = self
            .pending
            .get(key)
            .is_none_or(|pending| pending.overwrites.is_empty() && !pending.has_misfit);
        match (&change.op, self.cells.get_mut(key)) {
            (Op::Edit { kind, delta }, Some(Visible::Crdt(live)))
                if commutes
                    && !change.recreate
                    && live.kind() == *kind
                    && !self.stale.contains(key) =>
            {
                live.apply_encoded(delta)
                    .map_err(|error| StorageError::damaged_cell(key, error))?;
                self.changed.insert(key.clone());
            }
            _ => self.mark_stale(key),
        }
        Ok(())
    }

    pub(super) fn mark_stale(&mut self, key: &Key) {
        self.stale.insert(key.clone());
    }

    /// Rebuilds the stale cells. It fails if the confirmed form of one is unreadable.
    pub(super) fn refresh(
        &mut self,
        confirmed: &Confirmed,
        queue: &Queue,
    ) -> Result<(), StorageError> {
        while let Some(key) = self.stale.first().cloned() {
            let new = self
                .rebuild(&key, confirmed, queue)
                .map_err(|error| StorageError::damaged_cell(&key, error))?;
            self.stale.pop_first();
            let old = self.cells.remove(&key);
            if let Some(Visible::Crdt(old)) = &old {
                let floor = self.clock_floors.entry(key.clone()).or_default();
                *floor = old.clock().max(*floor);
            }
            if old.as_ref().map(Visible::value) != new.as_ref().map(Visible::value) {
                self.changed.insert(key.clone());
            }
            self.cells.extend(new.map(|new| (key, new)));
        }
        Ok(())
    }

    fn rebuild(
        &mut self,
        key: &Key,
        confirmed: &Confirmed,
        queue: &Queue,
    ) -> Result<Option<Visible>, CrdtError> {
        let confirmed = confirmed.get(key.as_str());
        let mut cell = match confirmed.map(|cell| &cell.content) {
            None => None,
            Some(Content::Value(value)) => Some(Visible::Value(value.clone())),
            Some(Content::Crdt { kind, state, deltas }) => {
                Some(Visible::Crdt(Live::restore(*kind, self.writer, state, deltas)?))
            }
        };
        let Some(pending) = self.pending.get_mut(key) else { return Ok(cell) };
        pending.has_misfit = false;
        let start = pending.overwrites.last().map_or(Bound::Unbounded, Bound::Included);
        for ticket in pending.tickets.range((start, Bound::Unbounded)) {
            let Some(change) = queue.change(*ticket, key) else { continue };
            let is_dead = match change.target {
                Target::Any => false,
                Target::Generation(named) => confirmed.is_none_or(|cell| cell.generation != named),
                Target::SameAs(_) => cell.is_none(),
            };
            pending.has_misfit |=
                (is_dead && !overwrites(change)) || replay(&mut cell, change, self.writer).is_err();
        }
        Ok(cell)
    }

    pub(super) fn take_changed(&mut self) -> Vec<Key> {
        mem::take(&mut self.changed).into_iter().collect()
    }
}

/// Applies a queued change, or leaves the cell as it is.
fn replay(cell: &mut Option<Visible>, change: &Change, writer: WriterId) -> Result<(), CrdtError> {
    *cell = match (&change.op, cell.as_mut().filter(|_| !change.recreate)) {
        (Op::Delete, _) => None,
        (Op::Put(value), _) => Some(Visible::Value(value.clone())),
        (Op::Edit { kind, delta }, None) => {
            Some(Visible::Crdt(Live::restore(*kind, writer, &[], std::slice::from_ref(delta))?))
        }
        (Op::Edit { kind, delta }, Some(Visible::Crdt(live))) if live.kind() == *kind => {
            return live.apply_encoded(delta);
        }
        (Op::Edit { .. }, Some(_)) => return Err(CrdtError::WrongKind),
    };
    Ok(())
}
