//! Which rooms have something for the hub, and when one will.

use std::collections::BTreeSet;

use syncline_wire::RoomName;
use syncline_wire::native::RoomFrame;
use web_time::Instant;

use crate::client::room::queue::Capacity;
use crate::client::room::{Room, Upload};
use crate::client::rooms::{Rooms, add, next_in_turn};

#[derive(Debug, Default)]
pub(crate) struct Schedule {
    /// The rooms that may have a frame to send, and the last that sent one.
    senders: BTreeSet<RoomName>,
    last_sender: Option<RoomName>,
    /// The released rooms that the hub has not been told of.
    pub(crate) unsubscribing: BTreeSet<RoomName>,
    /// The rooms that may have a blob to send.
    uploaders: BTreeSet<RoomName>,
    /// No room's deadline is earlier than this.
    pub(crate) deadline: Option<Instant>,
}

impl Schedule {
    /// Notes that a room may have a frame or a blob to send.
    pub(crate) fn wake(&mut self, name: &RoomName, room: &Room) {
        add(&mut self.senders, name);
        if room.content.queue.uploads.has_unstarted() {
            add(&mut self.uploaders, name);
        }
    }

    pub(crate) fn note_deadline(&mut self, deadline: Option<Instant>) {
        self.deadline = self.deadline.into_iter().chain(deadline).min();
    }

    /// The rooms take turns.
    pub(crate) fn next_frame(
        &mut self,
        rooms: &mut Rooms,
        capacity: &Capacity,
        wall_micros: u64,
        now: Instant,
    ) -> Option<(RoomName, RoomFrame)> {
        if let Some(room) = self.unsubscribing.pop_first() {
            return Some((room, RoomFrame::Unsubscribe));
        }
        while let Some(name) = next_in_turn(&self.senders, self.last_sender.as_ref()) {
            if let Some(room) = rooms.open.get_mut(&name) {
                if let Some(frame) = room.poll_frame(capacity, wall_micros) {
                    self.note_deadline(room.arm(now));
                    self.last_sender = Some(name.clone());
                    return Some((name, frame));
                }
                // It may have found that it cannot subscribe.
                if room.error.is_some() {
                    rooms.wakeups.add(&name);
                }
            }
            self.senders.remove(&name);
        }
        None
    }

    pub(crate) fn next_upload(&mut self, rooms: &mut Rooms) -> Option<Upload> {
        while let Some(name) = self.uploaders.first() {
            if let Some(upload) = rooms.open.get_mut(name).and_then(|room| room.start_upload(name))
            {
                return Some(upload);
            }
            self.uploaders.pop_first();
        }
        None
    }

    pub(crate) fn handle_timeout(&mut self, rooms: &mut Rooms, now: Instant) {
        if self.deadline.take_if(|deadline| *deadline <= now).is_some() {
            for (name, room) in &mut rooms.open {
                room.follower.handle_timeout(now);
                self.note_deadline(room.follower.deadline());
                self.wake(name, room);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::client::writers::Writers;

    #[test]
    fn each_woken_room_subscribes_once_and_gets_a_deadline() {
        let (mut rooms, mut schedule) =
            (Rooms::new(Vec::new(), Writers::new(1)), Schedule::default());
        for name in ["b", "a"].map(|name| name.parse().unwrap()) {
            schedule.wake(&name, rooms.insert(&name, Room::default()));
        }
        let capacity = Capacity::default();
        let next = || {
            schedule
                .next_frame(&mut rooms, &capacity, 0, Instant::now())
                .map(|(name, _)| name.to_string())
        };
        assert_eq!(Vec::from_iter(std::iter::from_fn(next)), ["a", "b"]);
        assert!(schedule.deadline.is_some());
    }
}
