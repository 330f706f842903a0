//! Sharing a hub's budget for cells among its rooms.

use super::{Rooms, Slot};
use crate::authority::room::Room;

/// A room's share.
#[derive(Debug, Default)]
pub(super) struct Memory {
    /// What its cells take, or are to take if it is cut.
    pub(super) bytes: usize,
    pub(super) is_cut: bool,
    /// When it last had work, by a clock that only counts.
    pub(super) used: u64,
}

impl Memory {
    /// A cut stands until it is carried out.
    pub(super) fn set(&mut self, bytes: usize) {
        self.bytes = if self.is_cut { bytes.min(self.bytes) } else { bytes };
    }
}

impl Rooms {
    /// Counts the rooms again that have changed without a job.
    pub(crate) fn recount(&mut self, budget: usize) {
        let names = Vec::from_iter(self.select(Slot::is_miscounted).cloned());
        for name in &names {
            self.update(name, |slot| slot.memory.set(slot.room().map_or(0, Room::cached_bytes)));
        }
        if !names.is_empty() {
            self.keep_within(budget);
        }
    }

    /// Cuts the shares of the rooms that were used longest ago. It goes down to seven eighths, so that it is rarely needed.
    pub(super) fn keep_within(&mut self, budget: usize) {
        if self.cached_bytes <= budget {
            return;
        }
        let sharing = self.slots.iter().filter(|(_, slot)| slot.memory.bytes > 0);
        let mut names = Vec::from_iter(sharing.map(|(name, it)| (it.memory.used, name.clone())));
        names.sort_unstable();
        for (_, name) in names {
            let excess @ 1.. = self.cached_bytes.saturating_sub(budget / 8 * 7) else { break };
            self.update(&name, |slot| {
                slot.memory.bytes = slot.memory.bytes.saturating_sub(excess);
                slot.memory.is_cut = true;
            });
        }
    }
}
