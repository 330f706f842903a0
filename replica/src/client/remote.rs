//! What a replica syncs with. All that differs between a hub's replica and a mesh's peer is chosen here.

use syncline_wire::{PeerId, RoomName};
use web_time::Instant;

use super::config::ReplicaConfig;
use super::hub::HubLink;
use super::hub::owner::{OWNER_ROOM, Owner};
use super::mesh::{Mesh, rewrite_for_mesh};
use super::room::content::Content;
use super::room::{OpenSave, Room};
use super::rooms::{Local, Rooms};
use super::status::{Barrier, Status};
use super::writers::Writers;
use crate::storage_error::StorageError;
use crate::store::{HeldRoom, RoomHead};
use crate::{EditError, Limits, LinkError, Ticket};

#[derive(Debug)]
pub(crate) enum Remote {
    Hub(Box<HubLink>),
    Mesh(Box<Mesh>),
}

impl Remote {
    pub(crate) fn new(
        config: &mut ReplicaConfig,
        held: &[HeldRoom],
        writers: &mut Writers,
        seed: u64,
    ) -> Self {
        let (peer, challenges) = (PeerId::new(writers.draw().get()), writers.split());
        match config.mesh {
            Some(_) => Self::Mesh(Box::new(Mesh::new(challenges))),
            None => Self::Hub(Box::new(HubLink::new(config, peer, Owner::from_stored(held), seed))),
        }
    }

    pub(crate) fn hub(&self) -> Option<&HubLink> {
        if let Self::Hub(hub) = self { Some(hub) } else { None }
    }

    pub(crate) fn hub_mut(&mut self) -> Option<&mut HubLink> {
        if let Self::Hub(hub) = self { Some(hub) } else { None }
    }

    pub(crate) fn mesh(&self) -> Option<&Mesh> {
        if let Self::Mesh(mesh) = self { Some(mesh) } else { None }
    }

    pub(crate) fn mesh_mut(&mut self) -> Option<&mut Mesh> {
        if let Self::Mesh(mesh) = self { Some(mesh) } else { None }
    }

    /// Checks that a stored room is one of its own, and makes a new one so.
    pub(crate) fn claim(&self, name: &RoomName, head: &mut RoomHead) -> Result<(), StorageError> {
        match self {
            Self::Hub(_) if *name == *OWNER_ROOM => {
                Err(StorageError::Unsuitable(format!("the name {name:?} is reserved")))
            }
            Self::Hub(_) if !head.is_mesh => Ok(()),
            Self::Mesh(_) if head.is_mesh || *head == RoomHead::default() => {
                (head.is_mesh, head.is_ready) = (true, true);
                Ok(())
            }
            _ => Err(StorageError::OtherKind),
        }
    }

    /// Has a room repaired or tidied, if that is due.
    pub(crate) fn tidy(&mut self, name: &RoomName, room: &mut Room) {
        if let (true, Self::Hub(hub)) = (room.repair() | room.tidy(), self) {
            hub.schedule.wake(name, room);
        }
    }

    pub(crate) fn opened(&mut self, name: &RoomName, room: &Room) {
        match self {
            Self::Hub(hub) => hub.schedule.wake(name, room),
            Self::Mesh(mesh) => mesh.opened(name, room),
        }
    }

    pub(crate) fn released(&mut self, name: &RoomName) {
        match self {
            Self::Hub(hub) => hub.released(name),
            Self::Mesh(mesh) => mesh.released(name),
        }
    }

    /// Notes that a room may have more to send.
    pub(crate) fn wake(&mut self, name: &RoomName, room: &Room) {
        self.hub_mut().into_iter().for_each(|hub| hub.schedule.wake(name, room));
    }

    /// Sets the terms on which edits are made.
    pub(crate) fn begin(&self, OpenSave { terms, staging, .. }: &mut OpenSave) {
        match self {
            Self::Hub(_) => {
                staging.may_be_done = terms.idempotency_key.is_some() && terms.call.is_none()
            }
            Self::Mesh(_) => staging.rewrite = Some(rewrite_for_mesh),
        }
    }

    /// Takes a save that the app has made. A hub's goes to the queue, and a mesh's straight to the confirmed cells.
    pub(crate) fn submit(
        &mut self,
        content: &mut Content,
        open: &mut OpenSave,
        limits: &Limits,
    ) -> Result<Ticket, EditError> {
        let save = content.prepare(open, limits)?;
        match self {
            Self::Hub(_) => {
                if let Some(twin) =
                    save.once.as_ref().and_then(|once| content.queue.find_once(once))
                {
                    return Ok(twin);
                }
                let queued = content.seal(save, open);
                let ticket = queued.ticket;
                content.enqueue(queued);
                Ok(ticket)
            }
            Self::Mesh(mesh) => mesh.submit(content, save, open, limits),
        }
    }

    /// Gives a room something that came while it was held. Returns whether there may be more.
    pub(crate) fn catch_up(
        &mut self,
        local: Local<'_>,
        name: &RoomName,
        now: Instant,
    ) -> Result<bool, LinkError> {
        match self {
            Self::Hub(hub) => hub.catch_up(local, name, now),
            Self::Mesh(mesh) => Ok(mesh.catch_up(local, name, now)),
        }
    }

    pub(crate) fn deadline(&self) -> Option<Instant> {
        match self {
            Self::Hub(hub) => hub.deadline(),
            Self::Mesh(mesh) => mesh.deadline(),
        }
    }

    pub(crate) fn handle_timeout(
        &mut self,
        rooms: &mut Rooms,
        now: Instant,
    ) -> Result<(), LinkError> {
        match self {
            Self::Hub(hub) => hub.handle_timeout(rooms, now),
            Self::Mesh(mesh) => {
                mesh.handle_timeout(now);
                Ok(())
            }
        }
    }

    pub(crate) fn barrier(&mut self, name: &RoomName, room: &mut Room) -> Barrier {
        let nonce = match self {
            Self::Hub(hub) => hub.probe(room),
            Self::Mesh(mesh) => mesh.probe(),
        };
        Barrier::new(name, room, nonce)
    }

    pub(crate) fn has_passed(&self, barrier: &mut Barrier, room: &Room) -> bool {
        match self {
            Self::Hub(_) => barrier.is_passed_by(room),
            Self::Mesh(mesh) => {
                mesh.agree(&barrier.room, barrier.nonce)
                    && room.stored.head.next_ticket == room.content.next_ticket
            }
        }
    }

    pub(crate) fn status(&self, rooms: &Rooms, config: &ReplicaConfig, is_stored: bool) -> Status {
        match self {
            Self::Hub(hub) => {
                let status = Status::of_rooms(rooms, || hub.is_caught_up(rooms, config.has_hub));
                let credentials = &hub.connection.credentials;
                Status {
                    connected: hub.connection.session().is_some(),
                    unreachable: hub.connection.failure().map(str::to_owned),
                    unauthorized: credentials.trouble().cloned(),
                    deferred: status.deferred.or(hub.asks.deferred().map(str::to_owned)),
                    needs_attention: status.needs_attention || credentials.is_paused(),
                    ..status
                }
            }
            Self::Mesh(mesh) => Status {
                connected: mesh.count() > 0,
                peers: mesh.count(),
                unreachable: mesh.failure().map(str::to_owned),
                ..Status::of_rooms(rooms, || mesh.are_level() && is_stored)
            },
        }
    }
}
