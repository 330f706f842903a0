//! What the app sees of a room: the confirmed cells, with the queue on top.
//!
//! There is one decoded copy of each cell. Changes that commute with the queue go straight into it.
//! Any other marks the cell stale, and it is rebuilt from its confirmed form and the queue.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ops::Bound;

use syncline_crdt::{Delta, PeerId, TextDelta, TextPatch, Unit};
use syncline_wire::Key;
use syncline_wire::native::{Change, Op, Target, WriterId};

use super::Ticket;
use super::changes::Changes;
use super::queue::Queue;
use super::tickets::Tickets;
use crate::Edit;
use crate::cell::{Confirmed, CrdtError, Live, MAX_CLOCK_JUMP, Visible};
use crate::store::{QueuedSave, StorageError};

#[derive(Debug)]
pub(super) struct View {
    peer: PeerId,
    cells: BTreeMap<Key, Visible>,
    pending: HashMap<Key, Pending>,
    stale: BTreeSet<Key>,
    pub(super) changes: Changes,
    /// The clocks of CRDTs that were rolled back or deleted, so that no operation id is used again.
    clock_floors: HashMap<Key, u64>,
}

/// The queued saves that are shown in one cell.
#[derive(Debug, Default)]
struct Pending {
    tickets: Tickets,
    /// Those among them that make whatever came before irrelevant.
    overwrites: Tickets,
    /// Whether one of them did not apply, and so is not shown after all.
    has_misfit: bool,
}

fn overwrites(change: &Change) -> bool {
    change.recreate || !matches!(change.op, Op::Edit { .. })
}

impl View {
    /// An empty view, in which every confirmed cell is stale.
    pub(super) fn new(writer: WriterId, confirmed: &Confirmed) -> Self {
        Self {
            peer: PeerId::new(writer.get()),
            cells: BTreeMap::new(),
            pending: HashMap::new(),
            stale: confirmed.cells().keys().cloned().collect(),
            changes: Changes::default(),
            clock_floors: HashMap::new(),
        }
    }

    pub(super) fn get(&self, key: &str) -> Option<&Visible> {
        self.cells.get(key)
    }

    pub(super) fn peer(&self) -> PeerId {
        self.peer
    }

    /// Has another writer make the edits from now on. Every cell is rebuilt for it.
    pub(super) fn set_writer(&mut self, writer: WriterId) {
        self.peer = PeerId::new(writer.get());
        self.stale.extend(self.cells.keys().cloned());
    }

    pub(super) fn scan<'a>(
        &'a self,
        prefix: &str,
        after: Option<&Key>,
    ) -> impl Iterator<Item = (&'a Key, &'a Visible)> {
        let after = after.map(Key::as_str).filter(|after| *after >= prefix);
        let start = after.map_or(Bound::Included(prefix), Bound::Excluded);
        let cells = self.cells.range::<str, _>((start, Bound::Unbounded));
        cells.take_while(move |(key, _)| key.as_str().starts_with(prefix))
    }

    /// Writes a cell, and returns what it held.
    pub(super) fn set(&mut self, key: &Key, cell: Option<Visible>) -> Option<Visible> {
        let old = match cell {
            Some(cell) => self.cells.insert(key.clone(), cell),
            None => self.cells.remove(key),
        };
        if let Some(Visible::Crdt(old)) = &old {
            let floor = self.clock_floors.entry(key.clone()).or_default();
            *floor = old.clock().max(*floor);
        }
        old
    }

    /// A CRDT cell, for a transaction to edit.
    pub(super) fn live(&mut self, key: &Key) -> Option<&mut Live> {
        let live = self.cells.get_mut(key)?.live()?;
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
        self.pending.get(key)?.tickets.last()
    }

    fn last_overwrite(&self, key: &Key) -> Option<Ticket> {
        self.pending.get(key)?.overwrites.last()
    }

    /// Notes a save that a transaction has just made in the cells, with these edits.
    pub(super) fn show_edited(&mut self, queued: &QueuedSave, edits: &[Edit]) {
        let mut splices: HashMap<&Key, Vec<TextPatch>> = HashMap::new();
        for edit in edits.iter().filter(|_| self.changes.wants_patches) {
            if let Edit::Splice { key, pos, delete, text } = edit {
                splices.entry(key).or_default().push(TextPatch::new(*pos, *delete, text));
            }
        }
        for change in &queued.save.changes {
            // Without a target, the cell is new here.
            let was_there = change.target != Target::Any && !overwrites(change);
            self.changes.note(&change.key, splices.remove(&change.key).filter(|_| was_there));
            self.add_pending(change, queued.ticket);
        }
    }

    /// Notes a save from the store, which the next refresh shows.
    pub(super) fn show_stored(&mut self, queued: &QueuedSave) {
        for change in &queued.save.changes {
            self.mark_stale(&change.key);
            self.add_pending(change, queued.ticket);
        }
    }

    fn add_pending(&mut self, change: &Change, ticket: Ticket) {
        let pending = self.pending.entry(change.key.clone()).or_default();
        pending.tickets.push(ticket);
        if overwrites(change) {
            pending.overwrites.push(ticket);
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
        pending.tickets.remove(ticket).then_some(())?;
        pending.overwrites.remove(ticket);
        let was_shown = !pending.has_misfit;
        if pending.tickets.last().is_none() {
            self.pending.remove(key);
        }
        Some(was_shown)
    }

    /// Shows another writer's accepted change, unless a queued one hides it.
    pub(super) fn merge(&mut self, change: &Change) {
        let key = &change.key;
        if self.last_overwrite(key).is_some() {
            return;
        }
        match (&change.op, self.cells.get_mut(key)) {
            (Op::Edit { kind, delta }, Some(Visible::Crdt(live)))
                if !change.recreate && live.kind() == *kind && !self.stale.contains(key) =>
            {
                match apply(live, delta, self.changes.wants_patches) {
                    Ok(patches) => self.changes.note(key, patches),
                    // A copy of this replica may have gone on without a save that is still shown
                    // here. If the delta is really bad, the rebuild says so.
                    Err(_) => self.mark_stale(key),
                }
            }
            _ => self.mark_stale(key),
        }
    }

    /// Applies a mesh peer's delta to a cell of its kind, and returns whether any of it was news.
    pub(super) fn absorb(&mut self, key: &Key, delta: &[u8]) -> Result<bool, CrdtError> {
        let live = self.cells.get_mut(key).and_then(Visible::live).ok_or(CrdtError::WrongKind)?;
        let before = live.version();
        let patches = apply(live, delta, self.changes.wants_patches)?;
        let is_news = live.version() != before;
        if is_news {
            self.changes.note(key, patches);
        }
        Ok(is_news)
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
        while let Some((key, old)) = self.refresh_one(confirmed, queue)? {
            if old.as_ref().map(Visible::value) != self.get(key.as_str()).map(Visible::value) {
                self.changes.note(&key, None);
            }
        }
        Ok(())
    }

    /// Rebuilds these and the stale cells, where nobody has seen what they hold. One that cannot be
    /// rebuilt is returned, and stays stale, so the next refresh reports it.
    pub(super) fn restore(
        &mut self,
        keys: Vec<Key>,
        confirmed: &Confirmed,
        queue: &Queue,
    ) -> Option<Key> {
        self.stale.extend(keys);
        while let Ok(Some(_)) = self.refresh_one(confirmed, queue) {}
        self.stale.first().cloned()
    }

    /// Rebuilds a stale cell, and returns what it held.
    fn refresh_one(
        &mut self,
        confirmed: &Confirmed,
        queue: &Queue,
    ) -> Result<Option<(Key, Option<Visible>)>, StorageError> {
        let Some(key) = self.stale.first().cloned() else { return Ok(None) };
        let new = self.rebuild(&key, confirmed, queue);
        let old = self.set(&key, new.map_err(|error| StorageError::damaged_cell(&key, error))?);
        self.stale.pop_first();
        Ok(Some((key, old)))
    }

    fn rebuild(
        &mut self,
        key: &Key,
        confirmed: &Confirmed,
        queue: &Queue,
    ) -> Result<Option<Visible>, CrdtError> {
        let confirmed = confirmed.get(key.as_str()).filter(|_| self.last_overwrite(key).is_none());
        let mut cell =
            confirmed.map(|cell| Visible::decode(&cell.content, self.peer)).transpose()?;
        let Some(pending) = self.pending.get_mut(key) else { return Ok(cell) };
        pending.has_misfit = false;
        let start = pending.overwrites.last().unwrap_or_default();
        for ticket in pending.tickets.starting_at(start) {
            let Some(change) = queue.change(ticket, key) else { continue };
            let is_dead = match change.target {
                Target::Any => false,
                Target::Generation(named) => confirmed.is_none_or(|cell| cell.generation != named),
                Target::SameAs(_) => cell.is_none(),
            };
            pending.has_misfit |=
                (is_dead && !overwrites(change)) || replay(&mut cell, change, self.peer).is_err();
        }
        Ok(cell)
    }
}

/// Applies another writer's delta, and says how a text changed if that is wanted.
fn apply(
    live: &mut Live,
    delta: &[u8],
    wants_patches: bool,
) -> Result<Option<Vec<TextPatch>>, CrdtError> {
    match live {
        Live::Text(text) if wants_patches => {
            Ok(Some(text.apply_with_patches(&TextDelta::decode(delta)?, Unit::Scalar)?))
        }
        _ => live.apply_encoded(delta).map(|()| None),
    }
}

/// Applies a queued change, or leaves the cell as it is.
fn replay(cell: &mut Option<Visible>, change: &Change, peer: PeerId) -> Result<(), CrdtError> {
    *cell = match (&change.op, cell.as_mut().filter(|_| !change.recreate)) {
        (Op::Delete, _) => None,
        (Op::Put(value), _) => Some(Visible::Value(value.clone())),
        (Op::Edit { kind, delta }, None) => {
            Some(Visible::Crdt(Live::restore(*kind, peer, &[], std::slice::from_ref(delta))?))
        }
        (Op::Edit { kind, delta }, Some(Visible::Crdt(live))) if live.kind() == *kind => {
            return live.apply_encoded(delta);
        }
        (Op::Edit { .. }, Some(_)) => return Err(CrdtError::WrongKind),
    };
    Ok(())
}
