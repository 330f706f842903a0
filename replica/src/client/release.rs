//! Closing one room while the others go on.

use syncline_wire::RoomName;

use super::Replica;

impl Replica {
    /// Stops syncing a room, and drops it from memory once everything in it is on disk. Its queue
    /// waits there for the next opening. A room that is not open is left as it is.
    pub fn release_room(&mut self, name: &RoomName) {
        let Some(mut room) = self.rooms.remove(name) else { return };
        room.content.view.changes.observers.touch_all();
        self.requests_used = self.requests_used.max(room.follower.request());
        if self.uplink.session().is_some() {
            self.unsubscribing.insert(name.clone());
        }
        self.leaving.insert(name.clone(), room);
        self.peers.probe();
        self.finish_releases();
    }

    /// Whether a released room is still being stored. Do not open it again until then.
    pub fn is_releasing(&self, name: &RoomName) -> bool {
        self.leaving.contains_key(name)
    }

    pub(super) fn finish_releases(&mut self) {
        for (name, room) in self.leaving.extract_if(.., |name, _| !self.disk.has_work_for(name)) {
            let head = room.stored.head;
            self.closed_rooms.extend((head != Default::default()).then_some((name, head)));
        }
    }
}
