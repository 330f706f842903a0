//! A replica's presence in a room, and what it knows of the others'.

use std::collections::BTreeMap;
use std::mem;

use syncline_wire::native::{Json, Presence, PresenceUpdate, RoomFrame};
use syncline_wire::{PeerId, RoomName};

use super::{Replica, Room};
use crate::EditError;

#[derive(Debug, Default)]
pub(super) struct Company {
    own: Option<Json>,
    is_wanted: bool,
    is_unsent: bool,
    others: BTreeMap<PeerId, Presence>,
    version: u64,
}

impl Company {
    /// The hub forgets both sides of it with each subscription.
    pub(super) fn start_over(&mut self) {
        self.is_unsent = self.is_wanted;
        self.version += u64::from(!mem::take(&mut self.others).is_empty());
    }

    pub(super) fn next_frame(&mut self) -> Option<RoomFrame> {
        mem::take(&mut self.is_unsent).then(|| RoomFrame::SetPresence { state: self.own.clone() })
    }

    pub(super) fn take(&mut self, PresenceUpdate { present, gone }: PresenceUpdate, most: usize) {
        gone.iter().for_each(|peer| _ = self.others.remove(peer));
        for presence in present {
            if self.others.len() < most || self.others.contains_key(&presence.peer) {
                self.others.insert(presence.peer, presence);
            }
        }
        self.version += 1;
    }
}

impl Room {
    /// The other peers that show a presence, once [`Replica::watch_presence`] has asked for them.
    pub fn others(&self) -> impl Iterator<Item = &Presence> {
        self.company.others.values()
    }

    /// Rises when those may have changed.
    pub fn presence_version(&self) -> u64 {
        self.company.version
    }
}

impl Replica {
    /// Shows a room's other peers this, or nothing, whenever the replica is linked. It watches too.
    pub fn set_presence(&mut self, name: &RoomName, state: Option<Json>) -> Result<(), EditError> {
        let (bytes, limit) = (
            state.as_ref().map_or(0, |json| json.as_str().len()),
            self.config.limits.presence_bytes,
        );
        if bytes > limit {
            return Err(EditError::PresenceTooLarge { bytes, limit });
        }
        self.watch_presence(name)?;
        let company = &mut self.open(name)?.company;
        (company.own, company.is_unsent) = (state, true);
        Ok(())
    }

    /// Has the hub tell of a room's other peers.
    pub fn watch_presence(&mut self, name: &RoomName) -> Result<(), EditError> {
        let company = &mut self.open(name)?.company;
        company.is_unsent |= !mem::replace(&mut company.is_wanted, true);
        self.senders.insert(name.clone());
        Ok(())
    }
}
