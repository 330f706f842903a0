//! The activity that a replica keeps for when it is offline.

use syncline_wire::RoomName;
use syncline_wire::native::{ActivityPage, ActivityQuery};

use super::Replica;

impl Replica {
    /// Keeps a page of an open room's activity, as the hub has just given it.
    pub fn keep_activity(&mut self, name: &RoomName, query: &ActivityQuery, page: &ActivityPage) {
        if let Some(room) = self.rooms.open.get_mut(name) {
            room.activity.add(query, page, self.config.limits.activity_bytes);
            self.rooms.touch(name);
        }
    }

    /// The page that it has last kept for just this query.
    pub fn kept_activity(&self, name: &RoomName, query: &ActivityQuery) -> Option<ActivityPage> {
        let mut page = self.room(name)?.activity.get(query)?;
        page.offline = true;
        Some(page)
    }

    /// Counts a step of an export or an import as an open room's [progress](crate::Room::progress).
    pub(crate) fn note_transfer(&mut self, name: &RoomName) {
        self.rooms.open.get_mut(name).into_iter().for_each(|room| room.note_progress());
    }

    /// Why the hub is out of reach, if its last link or the last attempt at one has failed.
    pub fn unreachable(&self) -> Option<&str> {
        self.remote.hub()?.connection.failure()
    }
}
