//! A room whose cells are in the store, and only some of them in memory too.
//!
//! A cell is loaded before it changes, and stays until the store has it and no queued save concerns it. A snapshot is
//! kept as its differences from the confirmed cells. But its cells of a part that is not held yet go straight to the store,
//! where they do not count until the last page has come.

use std::collections::{BTreeMap, BTreeSet};
use std::mem;
use std::sync::Arc;

use syncline_wire::Key;
use syncline_wire::native::{Cell, Prefixes, SnapshotPage};

use super::Content;
use crate::cell::{CellMap, CellWrite, KeyRange};
use crate::queued::Stretch;
use crate::store::{ReplicaCommit, StoredCells};

/// The view has most of a loaded cell once more.
const COPIES: usize = 2;

/// What a snapshot has for each of some keys.
type Arrivals = BTreeMap<Key, Option<Arc<Cell>>>;

/// What is done to the store's rows without loading their cells.
#[derive(Debug, Default)]
pub(crate) struct Bulk {
    /// Set while a snapshot is arriving: the keys of which it is kept as differences.
    filling: Option<Prefixes>,
    /// The same, as the store has it or is about to.
    stored_filling: Option<Prefixes>,
    /// What the next commit does, and the one under way.
    unstored: Step,
    storing: Step,
    /// Whether some of the snapshot's cells are in the store only.
    has_spilled: bool,
    /// Cells outside these prefixes have come or gone without being listed.
    pub(crate) replaced_outside: Option<Prefixes>,
}

#[derive(Debug, Default)]
struct Step {
    /// The rows outside these are deleted first.
    kept: Prefixes,
    arrivals: Arrivals,
}

impl Bulk {
    /// `filling` is what the store says of an unfinished snapshot.
    pub(super) fn from_stored(filling: Option<Prefixes>) -> Self {
        let has_spilled = filling.as_ref().is_some_and(|valid| !valid.is_all());
        Self { stored_filling: filling.clone(), filling, has_spilled, ..Self::default() }
    }

    /// Its rows have been removed one by one.
    pub(super) fn drop_filling(&mut self) {
        (self.filling, self.has_spilled) = (None, false);
    }

    pub(crate) fn is_filling(&self) -> bool {
        self.filling.is_some()
    }

    pub(crate) fn has_unstored(&self) -> bool {
        let Step { kept, arrivals } = &self.unstored;
        self.filling != self.stored_filling || !kept.is_all() || !arrivals.is_empty()
    }

    pub(super) fn take_writes(&mut self, commit: &mut ReplicaCommit) {
        if !self.has_unstored() {
            return;
        }
        self.storing = mem::take(&mut self.unstored);
        commit.sweep = Some(self.storing.kept.clone());
        commit.cells.extend(self.storing.arrivals.iter().map(|(key, cell)| {
            cell.clone().map_or_else(|| CellWrite::Remove(key.clone()), CellWrite::Put)
        }));
        self.stored_filling.clone_from(commit.filling.insert(self.filling.clone()));
    }

    fn valid(&self) -> Prefixes {
        let kept = self.unstored.kept.intersection(&self.storing.kept);
        self.filling.as_ref().map_or(kept.clone(), |valid| kept.intersection(valid))
    }

    fn note_replaced(&mut self, kept: &Prefixes) {
        let earlier = self.replaced_outside.take().unwrap_or(Prefixes::ALL);
        self.replaced_outside = Some(earlier.intersection(kept));
    }
}

impl Content {
    /// Has the store give the cells that are not in memory.
    pub(super) fn read_through(&mut self, stored: StoredCells) {
        self.view.read_through(stored);
        self.show_valid();
        self.load_queued();
    }

    fn show_valid(&self) {
        self.view.stored().into_iter().for_each(|stored| stored.set_valid(self.bulk.valid()));
    }

    /// The keys whose confirmed cells a rebase may look at.
    fn queued_keys(&self) -> BTreeSet<Key> {
        let mut keys = BTreeSet::from_iter(self.view.pending_keys().cloned());
        let taken = self.rebasing.under_way.iter().flat_map(|rebase| rebase.lost());
        let lost = self.rebasing.lost.iter().chain(taken).cloned().map(Stretch::Save);
        for stretch in self.queue.stretches().cloned().chain(lost) {
            match stretch {
                Stretch::Run(queued) => _ = keys.insert(queued.run.key.clone()),
                Stretch::Save(queued) => {
                    keys.extend(queued.save.changes.iter().map(|it| it.key.clone()))
                }
            }
        }
        keys
    }

    pub(crate) fn load_queued(&mut self) {
        if self.confirmed.is_paged() {
            self.view.load(&self.queued_keys(), &mut self.confirmed);
        }
    }

    /// About how much memory its cells take, if they can leave it.
    pub(crate) fn cached_bytes(&self) -> usize {
        if self.confirmed.is_paged() { COPIES * self.confirmed.loaded_bytes() } else { 0 }
    }

    /// Brings that down to this, unless a long queue has lately stood in the way. No commit may be under way.
    pub(crate) fn unload(&mut self, kept_bytes: usize) {
        let is_stuck = self.confirmed.loaded_bytes() / 2 < self.confirmed.stuck_bytes();
        if !is_stuck || self.queue.len() == 0 {
            self.confirmed.unload_sparing(kept_bytes / COPIES, &self.queued_keys());
            self.view.forget_unloaded(&self.confirmed);
        }
    }

    /// The last commit is done.
    pub(crate) fn committed(&mut self) {
        let Step { kept, arrivals } = mem::take(&mut self.bulk.storing);
        self.bulk.has_spilled |= !arrivals.is_empty();
        if !kept.is_all() {
            self.show_valid();
        }
    }

    /// Drops the confirmed cells outside some prefixes that are not loaded.
    pub(super) fn sweep(&mut self, kept: &Prefixes) {
        if self.confirmed.is_paged() {
            self.abandon_fill();
            self.bulk.unstored.kept = self.bulk.unstored.kept.intersection(kept);
            self.show_valid();
            self.replaced(kept);
        }
    }

    fn replaced(&mut self, kept: &Prefixes) {
        self.bulk.note_replaced(kept);
        self.view.observers().touch_all();
        self.predictions.start_over(self.queue.last_call().is_some());
    }

    /// A snapshot begins. It has no cells outside `held`.
    pub(crate) fn begin_fill(&mut self, held: Prefixes) {
        self.bulk.filling = self.confirmed.is_paged().then_some(held);
        self.show_valid();
    }

    pub(crate) fn abandon_fill(&mut self) {
        if let Some(valid) = self.bulk.filling.take() {
            let Bulk { unstored, storing, has_spilled, .. } = &mut self.bulk;
            if mem::take(has_spilled) || !storing.arrivals.is_empty() {
                unstored.kept = unstored.kept.intersection(&valid);
            }
            (unstored.arrivals, storing.arrivals) = Default::default();
            self.show_valid();
        }
    }

    /// Leaves in a page only how it differs from the confirmed cells. It has every cell of `range` that there is.
    /// `is_fork` says that the same revision may be another history's.
    pub(crate) fn sift(&mut self, page: &mut SnapshotPage, range: Option<KeyRange>, is_fork: bool) {
        let Some(valid) = &self.bulk.filling else { return };
        let is_new = |key: &Key| !valid.covers(key.as_str());
        let removed = page.removed.extract_if(.., |key| is_new(key)).map(|key| (key, None));
        self.bulk.unstored.arrivals.extend(removed);
        let cells = page.cells.extract_if(.., |cell| is_new(&cell.key));
        self.bulk.unstored.arrivals.extend(cells.map(|it| (it.key.clone(), Some(Arc::new(it)))));
        let Some(range) = range else { return };
        let mut theirs = BTreeMap::from_iter(page.cells.drain(..).map(|it| (it.key.clone(), it)));
        let ours = self.confirmed.cells().with_stored(self.view.stored(), range);
        for ours in ours.map_while(|cell| self.view.note_failure(cell)) {
            let is_same = |theirs: &Cell| match is_fork {
                true => *theirs == *ours,
                false => (theirs.generation, theirs.revision) == (ours.generation, ours.revision),
            };
            match theirs.get(&ours.key).map(is_same) {
                Some(true) => _ = theirs.remove(&ours.key),
                Some(false) => {}
                None => page.removed.push(ours.key.clone()),
            }
        }
        page.cells.extend(theirs.into_values());
    }

    /// The confirmed cells as they are with a snapshot's differences, which it loads. The new part is shown from now on.
    pub(crate) fn end_fill(&mut self, differing: CellMap, removed: BTreeSet<Key>) -> CellMap {
        let Some(valid) = self.bulk.filling.clone() else { return differing };
        let mut arrivals = mem::take(&mut self.bulk.storing.arrivals);
        arrivals.append(&mut self.bulk.unstored.arrivals);
        let has_spilled = mem::take(&mut self.bulk.has_spilled);
        if has_spilled {
            self.confirmed.unload_outside(&valid);
            self.view.forget_unloaded(&self.confirmed);
            self.replaced(&valid);
        }
        // They still seem absent, so each is written and shown anew, whatever the store has of it.
        self.view.load(arrivals.keys(), &mut self.confirmed);
        self.bulk.filling = None;
        self.show_valid();
        if has_spilled {
            self.load_queued();
            let pending = self.view.pending_keys().filter(|key| !valid.covers(key.as_str()));
            Vec::from_iter(pending.cloned()).iter().for_each(|key| self.view.mark_stale(key));
        }
        let keys = Vec::from_iter(differing.iter().map(|held| held.key).chain(&removed));
        self.view.load(keys, &mut self.confirmed);
        let mut cells = self.confirmed.cells().clone();
        removed.iter().for_each(|key| cells.remove(key.as_str(), |_| {}));
        differing.iter().for_each(|held| cells.insert(held.to_cell(), |_| {}));
        for (key, cell) in arrivals {
            match cell {
                Some(cell) => cells.insert(Arc::unwrap_or_clone(cell), |_| {}),
                None => self.confirmed.erase(&key),
            }
        }
        cells
    }
}
