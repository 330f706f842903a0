//! Presence: each device shows its own number, and in the end sees exactly the others that show one.

use std::collections::BTreeMap;
use std::time::Duration;

use syncline_replica::store::{Attendee, Meeting};
use syncline_wire::RoomName;
use syncline_wire::native::Json;

use super::Simulation;
use super::referee::{Broken, Promise};

/// What each hub has told a shared store of its peers in a room, and until when that holds.
pub(super) type Present = BTreeMap<(RoomName, usize), (Vec<Attendee>, Duration)>;

impl Simulation {
    pub(super) fn show_presence(&mut self, index: usize, room: usize) -> Result<(), Broken> {
        let (is_shown, device) = (self.random.u8(..4) > 0, &mut self.devices[index]);
        self.agenda.note(format_args!("device{index} is present in room{room}: {is_shown}"));
        let state = Json::new(&index).ok().filter(|_| is_shown);
        device.presence.insert(room, is_shown);
        let shown = device.app.rooms[&room].0.set_presence(state);
        shown.map_err(|error| Promise::MatchesModel.broken(error))
    }

    pub(super) fn meet(&mut self, hub: usize, meeting: Meeting) -> Vec<(RoomName, Vec<Attendee>)> {
        let (now, present) = (self.agenda.now(), &mut self.store.present);
        for (room, peers) in meeting.shown {
            self.hubs[1 - hub].authority.hint_presence(&room);
            present.insert((room, hub), (peers, now + meeting.lasts));
        }
        let theirs = |room: RoomName| {
            let shown = present.get(&(room.clone(), 1 - hub)).filter(|(_, until)| now < *until);
            (room, shown.map(|(peers, _)| peers.clone()).unwrap_or_default())
        };
        meeting.wanted.into_iter().map(theirs).collect()
    }

    /// Presence lasts as long as its subscription, and is not sent again while that lives. Real links
    /// lose a frame only by closing, so these do the same once the storm is over.
    pub(super) fn renew_links_with_presence(&mut self) -> Result<(), Broken> {
        for index in 0..self.devices.len() {
            if !self.devices[index].presence.is_empty() {
                self.drop_link(index, &"it may have lost presence");
                self.run_device(index)?;
            }
        }
        Ok(())
    }

    pub(super) fn check_presence(&self) -> Result<(), Broken> {
        for (index, device) in self.devices.iter().enumerate() {
            for &room in device.presence.keys() {
                let is_shown =
                    |other: &usize| self.devices[*other].presence.get(&room) == Some(&true);
                let expected =
                    (0..self.devices.len()).filter(|other| *other != index).filter(is_shown);
                let expected = expected
                    .map(|other| (other.to_string(), self.devices[other].principal.to_string()));
                let shown = self.shown(index, room);
                let seen = shown.others();
                let mut seen = Vec::from_iter(
                    seen.map(|other| (other.state.to_string(), other.principal.clone())),
                );
                seen.sort();
                Promise::Settles.require(
                    expected.eq(seen.iter().cloned()),
                    format_args!("device{index} ends seeing {seen:?} in room{room}"),
                )?;
            }
        }
        Ok(())
    }
}
