//! Loading confirmed cells as they are needed, and unloading those that were not for longest.

use std::collections::BTreeSet;
use std::ops::Bound;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use syncline_wire::native::Prefixes;
use syncline_wire::{Key, RoomName};

use super::Confirmed;
use crate::Limits;
use crate::cell::{CellMap, Held, KeyRange};
use crate::store::{CellReader, Edition, Found, Seek, StorageError};

/// A seek for one range takes along this many of the next, and this much of each.
const RANGES_AHEAD: usize = 63;
const BYTES_AHEAD: usize = 16 << 10;

/// What a hook's first read takes along.
const HOOK_BYTES: usize = 1 << 10;

/// How many keys one read asks for.
const KEYS_AT_ONCE: usize = 4096;

/// How many cells a scan takes in one step.
const SCAN_CELLS: usize = 64;

#[derive(Debug, Default)]
pub(super) struct Cache {
    /// Whether the store can be asked for any of the cells.
    is_paged: bool,
    pin: Arc<()>,
    /// The sum of the footprints of the cells that are not loaded.
    pub(super) unloaded_bytes: usize,
    /// Counts the times that keys were needed. A scan does not move it, so what that has loaded goes first.
    clock: u64,
    stuck_bytes: usize,
    /// Where the last read for a hook has ended, and how much it has asked for.
    trail: Option<(String, usize)>,
}

/// Where a job gets a room's cells. The store has all but the unstored changes, which are loaded.
pub(crate) struct CellSource<'a> {
    reader: &'a dyn CellReader,
    room: &'a RoomName,
    edition: Edition,
    pub(crate) limits: &'a Limits,
    /// What the room had loaded when the job began.
    share_bytes: usize,
    is_outdated: AtomicBool,
}

/// How much of some ranges is needed: either will do.
#[derive(Clone, Copy)]
pub(crate) struct Enough {
    pub(crate) cells: usize,
    pub(crate) bytes: usize,
}

impl Enough {
    pub(crate) fn bytes(bytes: usize) -> Self {
        Self { cells: usize::MAX, bytes }
    }

    /// Counts a cell off, and returns whether that was the last.
    fn take(&mut self, held: Held<'_>) -> bool {
        self.cells = self.cells.saturating_sub(1);
        self.bytes = self.bytes.saturating_sub(held.footprint());
        self.cells == 0 || self.bytes == 0
    }
}

impl<'a> CellSource<'a> {
    pub(crate) fn new(
        reader: &'a dyn CellReader,
        room: &'a RoomName,
        edition: Edition,
        limits: &'a Limits,
    ) -> Self {
        Self { reader, room, edition, limits, share_bytes: 0, is_outdated: AtomicBool::new(false) }
    }

    /// For a room that has this share of the budget.
    pub(crate) fn beyond(self, share_bytes: usize) -> Self {
        Self { share_bytes, ..self }
    }

    /// Whether a read has failed since another hub has written the room.
    pub(crate) fn is_outdated(&self) -> bool {
        self.is_outdated.load(Ordering::Relaxed)
    }

    /// How much of a long range is loaded at a time.
    pub(crate) fn window_bytes(&self) -> usize {
        self.limits.batch_bytes.saturating_mul(2).max(1)
    }

    fn read(&self, seeks: Vec<Seek>) -> Result<Vec<Found>, StorageError> {
        self.reader.read(self.room, self.edition, seeks)?.ok_or_else(|| {
            self.is_outdated.store(true, Ordering::Relaxed);
            StorageError::Failed("another hub has written the room".into())
        })
    }
}

impl Confirmed {
    /// Cells of a store that can be asked for them, of which these are loaded and so many bytes are not.
    pub(crate) fn paged(cells: CellMap, unloaded_bytes: usize) -> Self {
        let cache = Cache { is_paged: true, unloaded_bytes, ..Cache::default() };
        Self { cache, ..Self::from_stored(cells) }
    }

    /// Nothing is unloaded while this is kept. That would free nothing of what its keeper shares.
    pub(crate) fn pin(&self) -> Arc<()> {
        Arc::clone(&self.cache.pin)
    }

    pub(crate) fn is_paged(&self) -> bool {
        self.cache.is_paged
    }

    /// Unloads all outside some prefixes, since the store has changed there. Nothing there may be unstored.
    pub(crate) fn unload_outside(&mut self, keys: &Prefixes) {
        let Self { cells, totals, .. } = Self::from_stored(self.cells.cut_to(keys));
        (self.cells, self.totals) = (cells, totals);
    }

    /// Takes a key that could not be loaded for absent. Nothing may be stored from then on.
    pub(crate) fn give_up(&mut self, key: &str) {
        self.cells.open(&KeyRange::at(key));
    }

    /// How much could not be unloaded when that was last tried.
    pub(crate) fn stuck_bytes(&self) -> usize {
        self.cache.stuck_bytes
    }

    pub(crate) fn may_unload(&self) -> bool {
        self.cache.is_paged && Arc::strong_count(&self.cache.pin) == 1
    }

    /// Notes the size of all cells, as the store has it.
    pub(crate) fn set_bytes(&mut self, bytes: usize) {
        let unloaded = bytes.saturating_sub(self.totals.bytes);
        self.cache.unloaded_bytes = if self.cells.is_whole() { 0 } else { unloaded };
    }

    /// About how much memory the loaded cells take.
    pub(crate) fn loaded_bytes(&self) -> usize {
        self.totals.bytes + self.cells.overhead()
    }

    /// Has these keys be loaded. It unloads nothing.
    pub(crate) fn load<'k>(
        &mut self,
        keys: impl IntoIterator<Item = &'k str>,
        source: &CellSource<'_>,
    ) -> Result<(), StorageError> {
        if self.cells.is_whole() {
            return Ok(());
        }
        self.cache.clock += 1;
        let time = self.cache.clock;
        let mut missing =
            Vec::from_iter(keys.into_iter().filter(|key| !self.cells.touch(key, time)));
        missing.sort_unstable();
        missing.dedup();
        let seek = |key: &&str| Seek { range: KeyRange::at(key), bytes: 1, is_backward: false };
        // New keys often lie together, and the answer for the first then covers the rest.
        let (first, rest) = missing.split_at(usize::from(missing.len() > 16));
        for keys in [first].into_iter().chain(rest.chunks(KEYS_AT_ONCE)) {
            let seeks = keys.iter().filter(|key| !self.cells.is_loaded(key)).map(seek).collect();
            self.fill(seeks, source)?;
        }
        missing.into_iter().for_each(|key| _ = self.cells.touch(key, time));
        Ok(())
    }

    /// Has a key that a hook asks for be loaded, and reads ever further ahead while it goes through keys in order. Any others may be unloaded.
    pub(crate) fn load_for_hook(
        &mut self,
        key: &str,
        source: &CellSource<'_>,
    ) -> Result<(), StorageError> {
        if !self.cells.is_loaded(key) {
            self.make_space(source);
            let range = KeyRange::default().starting(key);
            let follows = |(end, _): &(String, _)| {
                end.as_str() <= key
                    && self.cells.is_one_gap(&KeyRange::default().starting(end).through(key))
            };
            let bytes =
                self.cache.trail.take().filter(follows).map_or(HOOK_BYTES, |(_, last)| 2 * last);
            let bytes = bytes.min(source.window_bytes());
            let end = self.fill(vec![Seek { range, bytes, is_backward: false }], source)?;
            self.cache.trail = end.map(|end| (end, bytes));
        }
        self.load([key], source)
    }

    /// Has enough of some ranges be loaded, in their order and each from its start or its end, and returns those parts of them.
    /// It unloads nothing.
    pub(crate) fn load_ranges(
        &mut self,
        ranges: &[KeyRange],
        (mut enough, is_backward): (Enough, bool),
        source: &CellSource<'_>,
    ) -> Result<Vec<KeyRange>, StorageError> {
        let mut parts = Vec::new();
        for (place, range) in ranges.iter().enumerate() {
            let (mut rest, mut bytes) = (range.clone(), enough.cells.saturating_mul(256));
            loop {
                let mut walk = self.cells.walk(rest.clone());
                let mut steps =
                    std::iter::from_fn(|| if is_backward { walk.next_back() } else { walk.next() });
                let gap = match steps.find(|step| step.as_ref().map_or(true, |it| enough.take(*it)))
                {
                    None => break,
                    Some(Err(gap)) => self.cells.range_of(gap),
                    Some(Ok(last)) => {
                        parts.push(match is_backward {
                            true => range.clone().starting(last.key.as_str()),
                            false => range.clone().through(last.key.as_str()),
                        });
                        return Ok(parts);
                    }
                };
                drop(walk);
                rest = match is_backward {
                    true => rest.before(gap.until.as_deref()),
                    false => rest.starting(&gap.from),
                };
                // A store counts a cell for somewhat more than its footprint.
                bytes = bytes.min(enough.bytes.saturating_add(enough.bytes / 2));
                let ahead = ranges[place + 1..].iter().take(RANGES_AHEAD);
                let ahead = ahead.filter(|range| !self.cells.has_loaded(range));
                let seeks = [(&rest, bytes)].into_iter().chain(ahead.map(|it| (it, BYTES_AHEAD)));
                let seeks = seeks.map(|(it, bytes)| Seek { range: it.clone(), bytes, is_backward });
                self.fill(seeks.collect(), source)?;
                bytes = bytes.saturating_mul(2);
            }
            parts.push(range.clone());
        }
        Ok(parts)
    }

    /// Returns where the last answer ends.
    fn fill(
        &mut self,
        seeks: Vec<Seek>,
        source: &CellSource<'_>,
    ) -> Result<Option<String>, StorageError> {
        if seeks.is_empty() {
            return Ok(None);
        }
        let (bytes, mut end) = (self.bytes(), None);
        for Found { range, cells } in source.read(seeks)? {
            for held in self.cells.open(&range).into_iter().flat_map(|part| cells.between(part)) {
                self.totals.count(held);
                self.cells.insert(held.to_cell(), |_| {});
            }
            end = range.until;
        }
        self.set_bytes(bytes);
        Ok(end)
    }

    /// The next few keys of a range, which it moves past them. They are loaded until the next call, and any others may be unloaded.
    pub(crate) fn scan(
        &mut self,
        range: &mut KeyRange,
        source: &CellSource<'_>,
    ) -> Result<Vec<Key>, StorageError> {
        if self.cells.walk(range.clone()).next().is_some_and(|step| step.is_err()) {
            self.make_space(source);
            let enough = (Enough::bytes(source.window_bytes()), false);
            self.load_ranges(std::slice::from_ref(range), enough, source)?;
        }
        let cells = self.cells.walk(range.clone()).map_while(Result::ok).take(SCAN_CELLS);
        let keys = Vec::from_iter(cells.map(|held| held.key.clone()));
        *range = std::mem::take(range).after(keys.last().map(Key::as_str));
        Ok(keys)
    }

    /// Keeps a job that loads ever more within an eighth of the budget beyond its room's share. Any cell may be unloaded by it.
    pub(crate) fn make_space(&mut self, source: &CellSource<'_>) {
        let most = source.share_bytes.saturating_add(source.limits.cache_bytes / 8);
        if self.may_unload() && self.loaded_bytes() > most.max(2 * self.cache.stuck_bytes) {
            self.unload(source.share_bytes.saturating_add(source.limits.cache_bytes / 16));
        }
    }

    /// Unloads cells, if it [may](Self::may_unload), until they take no more than this. All that it has handed out to be written must be stored.
    pub(crate) fn unload(&mut self, kept_bytes: usize) {
        self.unload_sparing(kept_bytes, &BTreeSet::new());
    }

    /// The same, but for some keys.
    pub(crate) fn unload_sparing(&mut self, kept_bytes: usize, spared: &BTreeSet<Key>) {
        let bytes = self.bytes();
        for first in self.cells.coldest_first() {
            if self.loaded_bytes() <= kept_bytes {
                break;
            }
            let is_stored = |range: &KeyRange| {
                let later = (Bound::Included(range.from.as_str()), Bound::Unbounded);
                let unstored = self.unstored.range::<str, _>(later).next().map(|(key, _)| key);
                let mut next = unstored.into_iter().chain(spared.range::<str, _>(later).next());
                next.all(|key| range.ends_by(key.as_str()))
            };
            self.cells.unload(&first, is_stored, |held| _ = self.totals.discount(held));
        }
        self.cache.stuck_bytes =
            Some(self.loaded_bytes()).filter(|it| *it > kept_bytes).unwrap_or(0);
        self.set_bytes(bytes);
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use syncline_wire::Epoch;
    use syncline_wire::native::{Change, Json, Op, Target, Value};

    use super::*;
    use crate::store::{HubCommit, HubRoom, MemoryStore};

    #[test]
    fn it_agrees_with_a_plain_map_whatever_is_loaded() {
        let (mut random, mut limits) = (fastrand::Rng::with_seed(3), Limits::default());
        (limits.cache_bytes, limits.batch_bytes) = (6000, 700);
        let (room, mut store) = ("r".parse::<RoomName>().unwrap(), MemoryStore::default());
        let (mut cells, mut model) = (Confirmed::paged(CellMap::default(), 0), BTreeMap::new());
        for step in 1..6000 {
            let source = CellSource::new(&store, &room, Edition::default(), &limits);
            let key: Key = format!("k{}", random.u32(..900)).parse().unwrap();
            let prefix = &key.as_str()[..2];
            let under = model.keys().filter(|key: &&Key| key.as_str().starts_with(prefix));
            match random.u8(..20) {
                0 => {
                    let mut commit = HubCommit::copy_of(room.clone(), HubRoom::default());
                    commit.cells = cells.take_writes().unwrap();
                    store.commit_hub(&commit);
                }
                1 => cells.unload(random.usize(..9000)),
                2 => {
                    let (mut range, mut keys) = (KeyRange::under(prefix), Vec::new());
                    while let more @ [_, ..] = &cells.scan(&mut range, &source).unwrap()[..] {
                        keys.extend_from_slice(more);
                    }
                    assert!(keys.iter().eq(under));
                }
                3 => {
                    let (ranges, enough) =
                        ([KeyRange::under(prefix)], Enough { cells: 9, bytes: 5000 });
                    let parts = cells.load_ranges(&ranges, (enough, true), &source).unwrap();
                    let excerpt = cells.cells().excerpt(parts.clone());
                    let last = excerpt.between(parts[0].clone()).rev().map(|held| held.key);
                    assert!(last.eq(under.rev().take(9)));
                }
                action => {
                    match action % 2 {
                        0 => cells.load([key.as_str()], &source).unwrap(),
                        _ => cells.load_for_hook(key.as_str(), &source).unwrap(),
                    }
                    assert_eq!(
                        cells.get(key.as_str()).map(|it| it.revision),
                        model.get(&key).copied()
                    );
                    let (epoch, is_put) = (Epoch::new(step), u64::from(action) > 4 + step / 600);
                    let op = if is_put { Op::Put(Value::Json(Json::null())) } else { Op::Delete };
                    _ = if is_put { model.insert(key.clone(), epoch) } else { model.remove(&key) };
                    cells.apply(&Change { key, target: Target::Any, recreate: false, op }, epoch);
                }
            }
            assert_eq!(
                cells.bytes(),
                model.keys().map(|key| 68 + key.as_str().len()).sum::<usize>()
            );
        }
    }
}
