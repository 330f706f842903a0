//! An engine whose replica is a host or a guest.

use std::sync::Arc;

use syncline_wire::RoomName;

use super::engine::Engine;
use super::room::Room;
use crate::Replica;
use crate::engine::error::CallError;

impl Engine {
    /// See [`Replica::set_can_renew`].
    #[doc(hidden)]
    pub fn set_can_renew(&self, can_renew: bool) {
        self.0.input(|state| state.replica.set_can_renew(can_renew));
    }

    /// See [`Replica::open_as_guest`].
    #[doc(hidden)]
    pub fn room_as_guest(&self, name: RoomName, snapshot: &[u8]) -> Result<Room, CallError> {
        self.0.input(|state| state.replica.open_as_guest(&name, snapshot))?;
        Ok(Room::new(Arc::clone(&self.0), name))
    }
}

impl Room {
    /// Calls one of the replica's methods for hosts and guests. No transaction may be open.
    #[doc(hidden)]
    pub fn share<T>(&self, call: impl FnOnce(&mut Replica, &RoomName) -> T) -> T {
        self.handle.input(|state| call(&mut state.replica, &self.name))
    }
}
