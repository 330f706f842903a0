//! Keeping the cells of paged rooms within the replica's budget.

use syncline_wire::RoomName;

use super::Replica;

impl Replica {
    /// Frees what reading or editing a paged room has left behind. Call it between them.
    #[doc(hidden)]
    pub fn settle_reads(&mut self, name: &RoomName) {
        if let Some(budget) = self.config.cache_bytes
            && let Some(room) = self.rooms.open.get_mut(name).filter(|room| !room.is_held())
            && (room.content.view.settle_loans(&mut room.content.confirmed)
                || room.content.cached_bytes() > budget)
        {
            self.keep_within_budget();
        }
    }

    /// Unloads cells, from the rooms that have most. It goes down to seven eighths, so that it is rarely needed.
    pub(super) fn keep_within_budget(&mut self) {
        let Some(budget) = self.config.cache_bytes else { return };
        let total: usize = self.rooms.open.values().map(|room| room.content.cached_bytes()).sum();
        if total <= budget {
            return;
        }
        let rooms = self.rooms.open.iter_mut();
        let rooms = rooms.filter(|(name, room)| !room.is_held() && !self.disk.is_writing(name));
        let mut rooms =
            Vec::from_iter(rooms.map(|(_, room)| room).filter(|room| !room.is_halted()));
        rooms.sort_by_key(|room| room.content.cached_bytes());
        let mut excess = total - budget / 8 * 7;
        while let Some(room) = rooms.pop().filter(|_| excess > 0) {
            let before = room.content.cached_bytes();
            room.content.unload(before.saturating_sub(excess));
            excess = excess.saturating_sub(before - room.content.cached_bytes());
        }
    }
}
