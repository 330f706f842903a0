//! Choosing which part of a room to hold.

use std::sync::Arc;

use syncline_wire::RoomName;
use syncline_wire::native::Prefixes;

use super::Replica;
use crate::EditError;
use crate::client::room::scope::Scope;
use crate::limits::MOST_PREFIXES;

impl Replica {
    /// Holds and syncs only these cells of a room, from now on and after a restart. For a room that is not open, it holds from
    /// the opening, so that nothing else is fetched.
    ///
    /// Other cells leave at once, but for those that queued saves or live queries need. New ones are not
    /// [synced](crate::Room::is_synced) until the hub has sent them.
    pub fn select_keys(&mut self, name: &RoomName, keys: Prefixes) -> Result<(), EditError> {
        if !keys.is_all() {
            self.remote.hub().ok_or(EditError::NeedsHub)?;
        }
        if keys.iter().count() > MOST_PREFIXES {
            return Err(EditError::TooManyPrefixes { limit: MOST_PREFIXES });
        }
        match self.rooms.open.get_mut(name) {
            Some(room) if *room.selection() == keys => {}
            Some(room) => {
                room.content.scope.select(keys);
                self.rooms.has_parts = true;
                self.rooms.touch(name);
                self.tidy(name);
            }
            None => _ = self.rooms.preselected.insert(name.clone(), keys),
        }
        Ok(())
    }

    /// Holds these cells too, until they are dropped and the room is [reviewed](Self::review).
    pub(crate) fn hold_keys(&mut self, name: &RoomName, keys: &Arc<Prefixes>) {
        self.own_scope(name).into_iter().for_each(|scope| scope.add_query(keys));
        self.tidy(name);
    }

    pub(crate) fn review(&mut self, name: &RoomName) {
        self.own_scope(name).into_iter().for_each(Scope::review);
        self.tidy(name);
    }

    /// A guest's is its host's.
    fn own_scope(&mut self, name: &RoomName) -> Option<&mut Scope> {
        let content = &mut self.rooms.open.get_mut(name)?.content;
        content.guest.is_none().then_some(&mut content.scope)
    }

    pub(super) fn tidy(&mut self, name: &RoomName) {
        let Some(room) = self.rooms.open.get_mut(name) else { return };
        self.remote.tidy(name, room);
        if room.content.scope.version != room.stored.scope {
            self.rooms.touch(name);
            self.rooms.wakeups.add(name);
        }
    }
}
