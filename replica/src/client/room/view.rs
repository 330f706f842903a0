//! What the app sees of a room: the confirmed cells, with the queue on top.
//!
//! There is at most one decoded copy of each cell. Changes that commute with the queue go straight into it.
//! Any other marks the cell stale, and it is rebuilt from its confirmed form and the queue.

mod feed;
mod paged;
mod pending;
mod shown;

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::sync::Arc;

use syncline_crdt::PeerId;
use syncline_wire::native::{Change, CrdtKind, Op, Target, WriterId};
use syncline_wire::{Epoch, Key};

use self::feed::Feed;
pub(crate) use self::feed::Untold;
use self::pending::Pending;
pub(crate) use self::pending::Replay;
use self::shown::{Seen, ShownCells};
use super::changes::Changes;
use super::queue::Queue;
use crate::cell::{
    Confirmed, CrdtError, Live, LiveDelta, MAX_CLOCK_JUMP, Patches, Staging, Visible,
};
use crate::derived::{Observers, Touch};
use crate::queued::QueuedSave;
use crate::storage_error::StorageError;
use crate::{CellValue, Origin, Ticket};

/// How many of the small CRDTs that were last changed stay decoded.
const MOST_DECODED: usize = 1024;

/// With more floors than this, and than cells, it is cheaper to go on as another writer.
const MOST_FLOORS: usize = 4096;

#[derive(Debug)]
pub(crate) struct View {
    peer: PeerId,
    /// An app's closure may be reading a clone. Nothing is changed meanwhile.
    shown: Arc<ShownCells>,
    pending: Pending,
    /// The CRDTs that were decoded to be changed, oldest first.
    decoded: VecDeque<Key>,
    stale: BTreeMap<Key, Origin>,
    pub(crate) changes: Changes,
    pub(crate) feed: Feed,
    /// The clocks of CRDTs that were rolled back or deleted, so that no operation id is used again.
    clock_floors: HashMap<Key, u64>,
    /// Whether this writer has queued edits that its next ones would know nothing of: they do not apply until they are
    /// rebased, or their cell may have moved, and they will follow it.
    has_stray_edits: bool,
}

/// A cell, who has changed it, and what it held.
type Rebuilt = (Key, Origin, Option<Visible>);

impl View {
    /// Shows the confirmed cells, without decoding any. Those with queued saves are stale.
    pub(crate) fn new(writer: WriterId, confirmed: &Confirmed, queue: &Queue) -> Self {
        let (peer, mut pending) = (PeerId::new(writer.get()), Pending::default());
        queue.stretches().for_each(|stretch| pending.add_stretch(stretch));
        let cells = confirmed.cells().loaded();
        let cells = cells.map(|held| (held.key.clone(), Visible::stored(held, peer))).collect();
        Self {
            peer,
            shown: Arc::new(ShownCells { cells, ..ShownCells::default() }),
            stale: pending.keys().map(|key| (key.clone(), Origin::Remote)).collect(),
            pending,
            decoded: VecDeque::new(),
            changes: Changes::default(),
            feed: Feed::default(),
            clock_floors: HashMap::new(),
            has_stray_edits: false,
        }
    }

    /// Shows the same cells, for as long as nothing changes them.
    pub(crate) fn share_with(&self, other: &mut Self) {
        other.shown = Arc::clone(&self.shown);
    }

    pub(crate) fn is_shared(&self) -> bool {
        Arc::strong_count(&self.shown) > 1
    }

    fn shown_mut(&mut self) -> &mut ShownCells {
        Arc::get_mut(&mut self.shown).expect("a room that is being read takes no changes")
    }

    fn cells(&mut self) -> &mut BTreeMap<Key, Visible> {
        &mut self.shown_mut().cells
    }

    pub(crate) fn observers(&self) -> &Observers {
        &self.shown.observers
    }

    pub(crate) fn note(&mut self, key: &Key, patches: Patches, origin: Origin) {
        self.shown.observers.touch(Touch::Key(key.as_str()));
        self.feed.note(key, |cell| cell.is_rollback |= origin == Origin::Rollback);
        self.changes.note(key, patches, origin);
    }

    pub(crate) fn get(&self, key: &str) -> Option<&Visible> {
        self.shown.get(key)
    }

    pub(crate) fn value(&self, key: &str) -> Option<CellValue> {
        self.shown.find(key)?.value()
    }

    pub(crate) fn contains(&self, key: &str) -> bool {
        self.shown.find(key).is_some()
    }

    pub(crate) fn has_unreadable(&self) -> bool {
        !self.shown.unreadable.lock().is_empty()
    }

    pub(crate) fn take_unreadable(&mut self) -> Vec<Key> {
        Vec::from_iter(std::mem::take(&mut *self.shown.unreadable.lock()))
    }

    pub(crate) fn forget_floors(&mut self) {
        (self.clock_floors, self.has_stray_edits) = Default::default();
    }

    /// Whether this writer can no longer be sure of using each operation id once, or only at too great a cost.
    pub(crate) fn needs_new_writer(&self) -> bool {
        self.has_stray_edits || self.clock_floors.len() > MOST_FLOORS.max(self.shown.cells.len())
    }

    /// Notes that someone else has ended a cell's generation.
    pub(crate) fn note_ended(&mut self, key: &Key) {
        let is_crdt = self.get(key.as_str()).is_none_or(|cell| cell.clock().is_some());
        self.has_stray_edits |= is_crdt && self.pending.last(key).is_some();
    }

    pub(crate) fn pending_keys(&self) -> impl Iterator<Item = &Key> {
        self.pending.keys()
    }

    pub(crate) fn peer(&self) -> PeerId {
        self.peer
    }

    /// Has another writer make the edits from now on.
    pub(crate) fn set_writer(&mut self, writer: WriterId) {
        let peer = PeerId::new(writer.get());
        self.peer = peer;
        self.forget_floors();
        self.cells().values_mut().for_each(|cell| cell.edit_as(peer));
    }

    pub(crate) fn scan<'a>(
        &'a self,
        prefix: &str,
        after: Option<&Key>,
    ) -> impl Iterator<Item = Seen<'a>> {
        self.shown.scan(prefix, after)
    }

    /// Writes a cell, and returns what it held. A CRDT's clock goes on from that of any before it.
    pub(crate) fn set(&mut self, key: &Key, cell: Option<Visible>) -> Option<Visible> {
        let is_crdt = cell.as_ref().is_some_and(|cell| cell.clock().is_some());
        let is_decoded = matches!(cell, Some(Visible::Crdt(_)));
        self.feed.note(key, |cell| cell.is_replaced = true);
        if let Some(rest) = &mut self.shown_mut().rest {
            _ = if cell.is_some() { rest.gone.remove(key) } else { rest.gone.insert(key.clone()) };
        }
        let old = match cell {
            Some(cell) => self.cells().insert(key.clone(), cell),
            None => self.cells().remove(key),
        };
        if is_decoded && !matches!(old, Some(Visible::Crdt(_))) {
            self.decoded.push_back(key.clone());
        }
        match old.as_ref().and_then(Visible::clock).or_else(|| self.clock_floors.remove(key)) {
            Some(0) | None => {}
            Some(floor) if !is_crdt => _ = self.clock_floors.insert(key.clone(), floor),
            // No queue holds enough to roll a clock back this far, so such a floor is a dead cell's. But a rebase
            // shifts a counter's clock, which no other writer shares.
            Some(floor) => {
                let is_near = |live: &&mut Live| {
                    floor.saturating_sub(live.clock()) <= MAX_CLOCK_JUMP / 2
                        || live.kind() == CrdtKind::Counter
                };
                self.live(key)
                    .filter(is_near)
                    .into_iter()
                    .for_each(|live| live.advance_clock(floor));
            }
        }
        old
    }

    /// A CRDT cell, for a transaction to edit.
    pub(crate) fn live(&mut self, key: &Key) -> Option<&mut Live> {
        let ShownCells { cells, unreadable, .. } =
            Arc::get_mut(&mut self.shown).expect("a room that is being read takes no changes");
        let cell = cells.get_mut(key)?;
        if let Visible::Stored(_) = cell {
            match cell.live() {
                Some(_) => self.decoded.push_back(key.clone()),
                None => _ = unreadable.get_mut().insert(key.clone()),
            }
        }
        cell.live()
    }

    /// Encodes again the small CRDTs that have not been changed for longest. Each must be as the queue says.
    fn encode_idle(&mut self, confirmed: &Confirmed) {
        while self.decoded.len() > MOST_DECODED
            && let Some(key) = self.decoded.pop_front()
        {
            let is_confirmed = self.pending.last(&key).is_none()
                && !self.stale.contains_key(&key)
                && confirmed.cells().is_loaded(key.as_str());
            let stored = is_confirmed.then(|| confirmed.get(key.as_str())?.whole()).flatten();
            self.cells()
                .get_mut(&key)
                .into_iter()
                .for_each(|cell| cell.encode_if_small(&key, stored));
        }
    }

    /// How to name the visible cell's generation to the hub.
    pub(crate) fn target(&self, key: &Key, confirmed: &Confirmed, queue: &Queue) -> Target {
        // A guest's cell has no generation while the save that creates it is in its host's queue.
        let generation = self.generation(key.as_str(), confirmed);
        match generation.filter(|generation| *generation > Epoch::ZERO) {
            Some(generation) if !self.pending.is_overwritten(key) => Target::Generation(generation),
            _ => self
                .last_pending(key)
                .and_then(|ticket| queue.id_of(ticket))
                .map_or(Target::Any, Target::SameAs),
        }
    }

    pub(crate) fn last_pending(&self, key: &Key) -> Option<Ticket> {
        self.pending.last(key)
    }

    /// Notes a save that a transaction has just made in the cells.
    pub(crate) fn show_edited(
        &mut self,
        queued: &QueuedSave,
        staging: &mut Staging,
        confirmed: &Confirmed,
    ) {
        for change in &queued.save.changes {
            self.note(&change.key, staging.take_patches(&change.key), Origin::Local);
            self.pending.add(change, queued.ticket);
            if let Op::Edit { delta, .. } = &change.op {
                self.feed.edited(&change.key, delta);
            }
        }
        self.encode_idle(confirmed);
    }

    pub(crate) fn pending_before(&self, key: &Key, end: Ticket) -> Option<Ticket> {
        self.pending.before(key, end)
    }

    /// Notes a change that a queued call is now predicted to make.
    pub(crate) fn show_predicted(&mut self, change: &Change, ticket: Ticket) {
        self.pending.add(change, ticket);
        self.mark_stale(&change.key);
    }

    /// Takes a save out of a cell that it is shown in.
    pub(crate) fn withdraw(&mut self, key: &Key, ticket: Ticket, origin: Origin) {
        if self.pending.remove(key, ticket).is_some() {
            let noted = self.stale.entry(key.clone()).or_insert(origin);
            *noted = origin.max(*noted);
        }
    }

    /// Notes that a save has moved from the queue to a confirmed cell, which changes nothing
    /// visible if it was shown.
    pub(crate) fn confirm(&mut self, key: &Key, ticket: Ticket) {
        self.feed.note(key, |_| {});
        if self.pending.remove(key, ticket) != Some(true) {
            self.mark_stale(key);
        }
    }

    /// Whether a stale cell has queued saves.
    pub(crate) fn must_replay(&self) -> bool {
        self.stale.keys().any(|key| self.pending.last(key).is_some())
    }

    /// Shows another writer's accepted change, unless a queued one hides it.
    pub(crate) fn merge(&mut self, change: &Change) {
        let key = &change.key;
        if change.recreate || change.op == Op::Delete {
            self.note_ended(key);
        }
        if self.pending.is_overwritten(key) {
            return;
        }
        let (mut patches, is_stale) =
            (Patches::new(self.changes.wants_patches), self.stale.contains_key(key));
        let applied = match (&change.op, self.live(key)) {
            (Op::Edit { kind, delta }, Some(live))
                if !change.recreate && live.kind() == *kind && !is_stale =>
            {
                LiveDelta::decode(*kind, delta)
                    .and_then(|delta| live.apply_noting(&delta, &mut patches))
                    .is_ok()
            }
            _ => false,
        };
        // A copy of this replica may have gone on without a save that is still shown here. If the delta is
        // really bad, the rebuild says so.
        match &change.op {
            Op::Edit { delta, .. } if applied => {
                self.feed.edited(key, delta);
                self.note(key, patches, Origin::Remote)
            }
            _ => self.mark_stale(key),
        }
    }

    /// Applies a mesh peer's delta to a cell of its kind, and returns whether any of it was news.
    pub(crate) fn absorb(&mut self, key: &Key, delta: &LiveDelta) -> Result<bool, CrdtError> {
        let mut patches = Patches::new(self.changes.wants_patches);
        let live = self.live(key).ok_or(CrdtError::WrongKind)?;
        let before = live.version();
        live.apply_noting(delta, &mut patches)?;
        let is_news = live.version() != before;
        if is_news {
            self.note(key, patches, Origin::Remote);
        }
        Ok(is_news)
    }

    /// Notes the confirmed cells that a snapshot has changed. An empty view takes its values all at once.
    pub(crate) fn install(&mut self, changed: Vec<Key>, confirmed: &Confirmed) {
        if !(self.shown.cells.is_empty() && self.pending.keys().next().is_none())
            || changed.is_empty()
            || !self.stale.is_empty()
            || self.feed.is_on
            || confirmed.is_paged()
        {
            return changed.iter().for_each(|key| self.mark_stale(key));
        }
        let mut values = Vec::with_capacity(changed.len());
        for held in confirmed.cells().iter() {
            match held.crdt_kind() {
                // Only decoding it shows whether the hub has sent something usable.
                Some(_) => self.mark_stale(held.key),
                None => values.push((held.key.clone(), Visible::stored(held, self.peer))),
            }
        }
        values.iter().for_each(|(key, _)| self.shown.observers.touch(Touch::Key(key.as_str())));
        self.changes.note_arrivals(values.iter().map(|(key, _)| key.clone()));
        *self.cells() = BTreeMap::from_iter(values);
    }

    pub(crate) fn mark_stale(&mut self, key: &Key) {
        self.stale.entry(key.clone()).or_insert(Origin::Remote);
    }

    pub(crate) fn mark_rolled_back(&mut self, key: &Key) {
        self.stale.insert(key.clone(), Origin::Rollback);
    }

    /// Rebuilds the stale cells. It fails if the confirmed form of one is unreadable.
    pub(crate) fn refresh(
        &mut self,
        confirmed: &Confirmed,
        queue: &Queue,
    ) -> Result<(), StorageError> {
        while let Some((key, origin, old)) = self.refresh_one(confirmed, queue)? {
            let has_changed = match (&old, self.get(key.as_str())) {
                (Some(old), Some(new)) => old.value() != new.value(),
                (old, new) => old.is_some() || new.is_some(),
            };
            if has_changed {
                self.note(&key, Patches::default(), origin);
            }
        }
        if !self.is_shared() {
            self.encode_idle(confirmed);
        }
        Ok(())
    }

    /// Rebuilds these and the stale cells, where nobody has seen what they hold. One that cannot be
    /// rebuilt is returned, and stays stale, so the next refresh reports it.
    pub(crate) fn restore(
        &mut self,
        keys: Vec<Key>,
        confirmed: &Confirmed,
        queue: &Queue,
    ) -> Option<Key> {
        keys.iter().for_each(|key| self.mark_stale(key));
        while let Ok(Some(_)) = self.refresh_one(confirmed, queue) {}
        self.stale.keys().next().cloned()
    }

    /// Rebuilds a stale cell, and returns what it held.
    fn refresh_one(
        &mut self,
        confirmed: &Confirmed,
        queue: &Queue,
    ) -> Result<Option<Rebuilt>, StorageError> {
        // One that is not loaded is shown as the store has it.
        while let Some(unloaded) =
            self.stale.first_entry().filter(|it| !confirmed.cells().is_loaded(it.key().as_str()))
        {
            unloaded.remove();
        }
        let Some((key, origin)) =
            self.stale.first_key_value().map(|(key, origin)| (key.clone(), *origin))
        else {
            return Ok(None);
        };
        let new = self.pending.rebuild(&key, self.peer, confirmed, queue);
        let old = self.set(&key, new.map_err(|error| StorageError::damaged_cell(&key, error))?);
        if let Some(writer) = self.pending.misfit(&key) {
            self.has_stray_edits |= writer.get() == self.peer.get();
            self.feed.retire_writers();
        }
        self.stale.pop_first();
        self.encode_idle(confirmed);
        Ok(Some((key, origin, old)))
    }
}
