//! A replica with peers in place of a hub.
//!
//! Each change is pushed to every peer but the one that it came from, and passed on if it was news.
//! That is only for speed. Peers also trade digests, and pull whatever differs, so nothing depends
//! on any one frame.

mod cells;
mod edits;
mod greeting;
mod index;
mod link;
mod share;

use std::collections::{BTreeMap, VecDeque};

use bytes::Bytes;
use syncline_wire::native::{MeshFrame, Save};
use syncline_wire::{PeerId, RoomName};
use web_time::Instant;

use self::cells::{MeshCells, MeshRoom, MeshRooms, Update};
use self::edits::check_save;
pub(crate) use self::edits::rewrite_for_mesh;
use self::link::Link;
use super::config::ReplicaConfig;
use super::room::content::Content;
use super::room::{OpenSave, Room, RoomError};
use super::rooms::Local;
use super::writers::Writers;
use crate::{EditError, Limits, LinkError, Ticket};

/// This side of a link to a peer. The proof of the secret covers it, so that no stranger can relay one.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct LinkEnd {
    /// Whether this side accepted the link.
    pub is_listener: bool,
    /// Whatever the carrier has that both ends share and no other link does.
    pub binding: Vec<u8>,
}

/// Names a link to a peer. It is never reused.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct PeerLink(u64);

/// Frames, each with its link and its size.
type Postponed = VecDeque<(PeerLink, MeshFrame, usize)>;

#[derive(Debug)]
pub(crate) struct Mesh {
    id: PeerId,
    challenges: Writers,
    pub(crate) links: BTreeMap<PeerLink, Link>,
    /// What it keeps beside each open room.
    cells: BTreeMap<RoomName, MeshCells>,
    /// The frames for rooms that the app is holding, with the bytes of each room's.
    postponed: BTreeMap<RoomName, (Postponed, usize)>,
    added: u64,
    /// Numbers the summaries on all links, so that one barrier can speak of them all.
    next_nonce: u64,
    /// The first nonce since a room was last opened.
    opened_at: u64,
    pub(crate) last_failure: Option<String>,
}

impl Mesh {
    pub(crate) fn new(mut random: Writers) -> Self {
        let id = PeerId::new(random.draw().get());
        Self {
            id,
            challenges: random,
            links: BTreeMap::new(),
            cells: BTreeMap::new(),
            postponed: BTreeMap::new(),
            added: 0,
            next_nonce: 1,
            opened_at: 1,
            last_failure: None,
        }
    }

    pub(crate) fn count(&self) -> usize {
        self.links.values().filter(|link| link.is_admitted()).count()
    }

    pub(crate) fn failure(&self) -> Option<&str> {
        self.last_failure.as_deref().filter(|_| self.count() == 0)
    }

    /// Has every link compare rooms now. Returns the nonce that answers from now on echo, at least.
    pub(crate) fn probe(&mut self) -> u64 {
        self.links.values_mut().for_each(Link::probe);
        self.next_nonce
    }

    pub(crate) fn opened(&mut self, name: &RoomName, room: &Room) {
        self.cells.insert(name.clone(), MeshCells::new(&room.content));
        self.opened_at = self.probe();
    }

    pub(crate) fn released(&mut self, name: &RoomName) {
        self.cells.remove(name);
        self.postponed.remove(name);
        self.probe();
    }

    /// Whether some peer has a room, and all that do have said since `nonce` that it is as it is here.
    pub(crate) fn agree(&self, name: &RoomName, nonce: u64) -> bool {
        let mut links = self.links.values().filter(|link| link.is_admitted());
        links.clone().any(|link| link.shares(name)) && links.all(|link| link.agrees(name, nonce))
    }

    pub(crate) fn are_level(&self) -> bool {
        self.count() > 0
            && self
                .links
                .values()
                .filter(|link| link.is_admitted())
                .all(|link| link.is_level(self.opened_at))
    }

    pub(crate) fn deadline(&self) -> Option<Instant> {
        self.links.values().filter_map(Link::deadline).min()
    }

    pub(crate) fn handle_timeout(&mut self, now: Instant) {
        self.links.values_mut().for_each(|link| link.handle_timeout(now));
    }

    pub(crate) fn add_peer(
        &mut self,
        end: LinkEnd,
        config: &ReplicaConfig,
        now: Instant,
    ) -> PeerLink {
        self.added += 1;
        let mut link = Link::new(self.id, self.challenges.challenge(), end, config, now);
        if self.links.len() >= config.limits.links {
            link.close(LinkError::TooManyLinks(config.limits.links));
        }
        self.links.insert(PeerLink(self.added), link);
        PeerLink(self.added)
    }

    /// Nothing can return a save, so it is confirmed at once.
    pub(crate) fn submit(
        &mut self,
        content: &mut Content,
        save: Save,
        open: &mut OpenSave,
        limits: &Limits,
    ) -> Result<Ticket, EditError> {
        check_save(&save, open, &content.confirmed, limits)?;
        let cells =
            self.cells.get_mut(&open.room).ok_or_else(|| EditError::NotOpen(open.room.clone()))?;
        let made = content.seal(save, open);
        MeshRoom { content, cells, is_being_edited: false }.keep_local(&made);
        self.spread(&open.room, None, limits);
        Ok(made.ticket)
    }

    pub(crate) fn receive(
        &mut self,
        local: Local<'_>,
        id: PeerLink,
        frame: Bytes,
        now: Instant,
    ) -> Result<(), LinkError> {
        let (bytes, Some(link)) = (frame.len(), self.links.get_mut(&id)) else { return Ok(()) };
        let Some(frame) = link.read(frame, now)? else { return Ok(()) };
        let bytes = link.greeting.parts.whole_bytes(bytes);
        let name = match &frame {
            MeshFrame::Summary { nonce, echo, asks, rooms: theirs } => {
                local.rooms.wakeups.is_everywhere = true;
                link.take_summary(
                    (*nonce, *echo, *asks),
                    theirs,
                    &mut MeshRooms(local.rooms, &mut self.cells),
                );
                return Ok(());
            }
            MeshFrame::Changes { room, .. }
            | MeshFrame::Buckets { room, .. }
            | MeshFrame::Versions { room, .. } => room.clone(),
            _ => return Err(LinkError::WrongDirection),
        };
        if !local.rooms.open.get(&name).is_some_and(Room::is_held) {
            return self.deliver(local, &name, (id, frame, bytes), now);
        }
        // One that does not fit is not lost: the next summary has it pulled.
        let (frames, held) = self.postponed.entry(name).or_default();
        frames.extend((*held <= local.config.limits.backlog_bytes).then_some((id, frame, bytes)));
        *held += bytes;
        Ok(())
    }

    /// Gives a room a frame that came while it was held. Returns whether there may be more.
    pub(crate) fn catch_up(&mut self, local: Local<'_>, name: &RoomName, now: Instant) -> bool {
        if local.rooms.open.get(name).is_none_or(Room::is_held) {
            return false;
        }
        let Some(frame) = self.postponed.get_mut(name).and_then(|(frames, _)| frames.pop_front())
        else {
            self.postponed.remove(name);
            self.links.values_mut().for_each(|link| link.offer_turn(name));
            return false;
        };
        let id = frame.0;
        if let (Err(error), Some(link)) =
            (self.deliver(local, name, frame, now), self.links.get_mut(&id))
        {
            link.close(error);
        }
        true
    }

    fn deliver(
        &mut self,
        local: Local<'_>,
        name: &RoomName,
        (id, frame, bytes): (PeerLink, MeshFrame, usize),
        now: Instant,
    ) -> Result<(), LinkError> {
        let limits = &local.config.limits;
        let (Some(link), Some(room), Some(cells)) =
            (self.links.get_mut(&id), local.rooms.open.get_mut(name), self.cells.get_mut(name))
        else {
            return Ok(());
        };
        let mut cells = MeshRoom { content: &mut room.content, cells, is_being_edited: false };
        let MeshFrame::Changes { deltas, states, last, .. } = frame else {
            link.compare(name, frame, &mut cells, now);
            return Ok(());
        };
        // Only this room stops. It is pulled again for as long as it differs.
        let limit = limits.room_bytes;
        let is_full = cells.content.confirmed.bytes().saturating_sub(limit) > limit / 8;
        room.error = is_full.then_some(RoomError::Full { limit });
        local.rooms.wakeups.add(name);
        if is_full {
            link.took_changes(name, std::iter::empty(), last, now);
            return Ok(());
        }
        let updates =
            states.into_iter().map(Update::State).chain(deltas.into_iter().map(Update::Delta));
        let taken =
            updates.map(|update| cells.absorb(update, limits)).collect::<Result<Vec<_>, _>>();
        link.took_changes(name, taken.iter().flatten().flatten().copied(), last, now);
        room.progress += 1;
        *local.backlog_bytes += bytes;
        local.rooms.touch(name);
        self.spread(name, Some(id), limits);
        taken.map(drop)
    }

    pub(crate) fn poll_transmit(
        &mut self,
        local: Local<'_>,
        id: PeerLink,
        now: Instant,
    ) -> Result<Option<Bytes>, LinkError> {
        let Some(link) = self.links.get_mut(&id) else { return Ok(None) };
        link.poll_transmit(
            &mut MeshRooms(local.rooms, &mut self.cells),
            &local.config.limits,
            &mut self.next_nonce,
            now,
        )
    }

    /// Hands a room's latest changes to the links, but for the one that they came from.
    fn spread(&mut self, name: &RoomName, origin: Option<PeerLink>, limits: &Limits) {
        let news = self.cells.get_mut(name).map(MeshCells::take_news).unwrap_or_default();
        for (id, link) in self.links.iter_mut().filter(|_| !news.is_empty()) {
            link.changed(name, if Some(*id) == origin { &[] } else { &news }, limits);
        }
    }
}
