//! The names of a hub's rooms. A room exists once it has accepted a save.

use std::collections::BTreeSet;
use std::mem;
use std::ops::Bound;

use syncline_wire::RoomName;
use syncline_wire::native::{Envelope, Reply};

use super::access::Caller;
use super::admission::is_reserved;
use super::{Authority, LinkId};
use crate::limits::OVERHEAD_BYTES;
use crate::store::StorageError;

/// It is read from the store when first asked for, and then kept current.
#[derive(Debug, Default)]
pub(super) struct Directory {
    names: BTreeSet<RoomName>,
    pub(super) stage: Stage,
    pub(super) failure: Option<StorageError>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) enum Stage {
    #[default]
    Unused,
    Wanted,
    Reading,
    Current,
}

impl Directory {
    /// Whether it would be news that a room exists.
    pub(super) fn lacks(&self, name: &RoomName) -> bool {
        self.stage != Stage::Unused && !is_reserved(name) && !self.names.contains(name)
    }
}

impl Authority {
    /// Takes the result of a [`HubTask::List`](crate::store::HubTask::List).
    pub fn listed(&mut self, result: Result<Vec<RoomName>, StorageError>) {
        self.directory.stage = if result.is_ok() { Stage::Current } else { Stage::Unused };
        self.directory.failure = result.as_ref().err().cloned();
        result.into_iter().flatten().for_each(|name| self.room_exists(&name));
    }

    /// Has the links that have listed rooms do so again.
    pub(super) fn forget_rooms(&mut self) {
        self.directory.names.clear();
        for id in mem::take(&mut self.listers) {
            self.links.wake(id).into_iter().for_each(|link| link.list_again());
        }
    }

    /// Tells the links that have listed rooms, if it is news.
    pub(super) fn room_exists(&mut self, name: &RoomName) {
        if !self.directory.lacks(name) {
            return;
        }
        self.directory.names.insert(name.clone());
        for id in self.listers.iter().copied() {
            let Some(link) = self.links.wake(id).filter(|link| !link.is_cut()) else { continue };
            if link
                .identity
                .caller
                .as_ref()
                .is_some_and(|caller| self.registry.may_read(caller, name))
            {
                link.directory += 1;
                // One that is not reading finds the gap in the numbers, and lists again.
                if link.is_reading(&self.limits) {
                    link.send(&Envelope::RoomAdded { serial: link.directory, room: name.clone() });
                }
            }
        }
    }

    /// A page of the rooms that `caller` may read, unless the store has to be asked first.
    pub(super) fn list_rooms(
        &mut self,
        id: LinkId,
        caller: &Caller,
        prefix: &str,
        after: Option<RoomName>,
    ) -> Option<Reply> {
        if self.directory.stage != Stage::Current {
            if self.directory.stage == Stage::Unused {
                self.directory.stage = Stage::Wanted;
            }
            return None;
        }
        self.listers.insert(id);
        let after = after.as_ref().map(RoomName::as_str).filter(|after| *after >= prefix);
        let rest = self.directory.names.range::<str, _>((
            after.map_or(Bound::Included(prefix), Bound::Excluded),
            Bound::Unbounded,
        ));
        let rest = rest.take_while(|name| name.as_str().starts_with(prefix));
        let mut rest = rest.filter(|name| self.registry.may_read(caller, name)).peekable();
        let (mut rooms, mut bytes) = (Vec::new(), 0);
        while let Some(name) = rest.next_if(|_| bytes <= self.limits.batch_bytes) {
            bytes += OVERHEAD_BYTES + name.as_str().len();
            rooms.push(name.clone());
        }
        Some(Reply::Rooms { rooms, more: rest.peek().is_some() })
    }
}
