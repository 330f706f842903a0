//! The rooms that a hub has in memory, and which of them have work.

mod audience;
mod errands;
mod inbox;
mod job;
mod memory;
mod presence;
mod slot;
mod subscribers;

use std::collections::{BTreeMap, BTreeSet};
use std::mem;
use std::time::Duration;

use syncline_wire::RoomName;
use web_time::Instant;

use self::errands::Errands;
pub(crate) use self::errands::{Asked, Done};
pub(crate) use self::inbox::Request;
pub(crate) use self::job::Conditions;
pub use self::job::{HubWork, Job, JobResult};
use self::job::{Made, Task};
pub(crate) use self::presence::RoomPresence;
pub(crate) use self::slot::{Checks, Progress, Slot, Tending};
use super::access::LinkId;
use super::admission::{ADMISSIONS_ROOM, Registry};
use super::links::Links;

#[derive(Debug, Default)]
pub(crate) struct Rooms {
    slots: BTreeMap<RoomName, Slot>,
    /// Those that have requests waiting, and nothing under way.
    due: BTreeSet<RoomName>,
    /// The jobs that free the rooms that have been dropped.
    freeing: Vec<Job>,
    pub(crate) errands: Errands,
    /// The sum of their shares of memory, and how many jobs have used any.
    cached_bytes: usize,
    uses: u64,
}

impl Rooms {
    pub(crate) fn len(&self) -> usize {
        self.slots.len()
    }

    pub(crate) fn cached_bytes(&self) -> usize {
        self.cached_bytes
    }

    pub(crate) fn get(&self, name: &RoomName) -> Option<&Slot> {
        self.slots.get(name)
    }

    pub(crate) fn select(
        &self,
        is_wanted: impl Fn(&Slot) -> bool,
    ) -> impl Iterator<Item = &RoomName> {
        self.slots.iter().filter(move |(_, slot)| is_wanted(slot)).map(|(name, _)| name)
    }

    /// Changes a room, if it is in memory.
    pub(crate) fn update<T>(
        &mut self,
        name: &RoomName,
        change: impl FnOnce(&mut Slot) -> T,
    ) -> Option<T> {
        let slot = self.slots.get_mut(name)?;
        self.cached_bytes -= slot.memory.bytes;
        let result = change(slot);
        if slot.discarded.is_some() {
            slot.memory = Default::default();
        }
        self.cached_bytes += slot.memory.bytes;
        if slot.is_due() && !self.due.contains(name) {
            self.due.insert(name.clone());
        }
        let free = |room| Job { name: name.clone(), task: Task::Free(room) };
        self.freeing.extend(slot.discarded.take().map(free));
        slot.errands.drain(..).for_each(|errand| self.errands.add(errand));
        Some(result)
    }

    /// The same for a room that is needed.
    pub(crate) fn open(&mut self, name: &RoomName, change: impl FnOnce(&mut Slot)) {
        if !self.slots.contains_key(name) {
            self.slots.insert(name.clone(), Slot::default());
        }
        self.update(name, change);
    }

    pub(crate) fn unsubscribe(&mut self, id: LinkId, name: &RoomName, links: &mut Links) {
        self.update(name, |slot| slot.subscribers.remove(id, name, links));
    }

    pub(crate) fn has_work(&self) -> bool {
        !(self.due.is_empty() && self.freeing.is_empty()) || self.errands.has_work()
    }

    /// Begins the next step of each room that has one.
    pub(crate) fn poll(
        &mut self,
        links: &mut Links,
        registry: &Registry,
        conditions: &Conditions,
    ) -> Vec<HubWork> {
        let advance = |name: RoomName| {
            let slot = self.slots.get_mut(&name).filter(|slot| slot.is_due())?;
            slot.advance(&name, links, registry, conditions)
        };
        let work = mem::take(&mut self.due).into_iter().filter_map(advance);
        let errands = std::iter::from_fn(|| self.errands.start_next());
        let errands = errands.map(|errand| Job {
            name: errand.view().room.clone(),
            task: Task::Errand(Box::new(errand)),
        });
        work.chain(self.freeing.drain(..).chain(errands).map(HubWork::Run)).collect()
    }

    pub(crate) fn finished(
        &mut self,
        JobResult { name, made }: JobResult,
        links: &mut Links,
        checks: Checks<'_>,
    ) -> Progress {
        // What a room cannot unload must not have it try again at once.
        let is_use = !matches!(made, Ok(Made::Unloaded(_) | Made::Nothing));
        self.uses += 1;
        let used = is_use.then_some(self.uses);
        let progress = self.update(&name, |slot| {
            slot.memory.used = used.unwrap_or(slot.memory.used);
            slot.finished(&name, made, links, checks)
        });
        if is_use {
            self.keep_within(checks.limits.cache_bytes);
        }
        progress.unwrap_or(Progress::None)
    }

    /// Drops the rooms that have been unused for this long.
    pub(crate) fn drop_idle(&mut self, limit: Duration, now: Instant) {
        self.slots.retain(|name, slot| {
            let stays =
                *name == *ADMISSIONS_ROOM || slot.idle_time(now).is_none_or(|idle| idle < limit);
            self.cached_bytes -= if stays { 0 } else { slot.memory.bytes };
            if !stays && let Some(room) = slot.take_room() {
                self.freeing.push(Job { name: name.clone(), task: Task::Free(room) });
            }
            stays
        });
    }
}
