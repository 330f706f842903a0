//! Who is present in a room. An entry lasts as long as its link follows the room.

use std::collections::{BTreeMap, BTreeSet};

use syncline_wire::native::{Prefixes, Presence};
use syncline_wire::{PeerId, RoomName};

use crate::authority::access::LinkId;
use crate::authority::links::{Awareness, Links};
use crate::store::Attendee;

#[derive(Debug, Default)]
pub(crate) struct RoomPresence {
    present: BTreeMap<PeerId, Presence>,
    /// What those of them may read who may not read the whole room.
    limited: BTreeMap<PeerId, Prefixes>,
    /// The links that want to hear of it.
    watchers: BTreeSet<LinkId>,
    /// Those of the present who are at other hubs.
    remote: BTreeSet<PeerId>,
}

impl RoomPresence {
    pub(crate) fn is_watched(&self) -> bool {
        !self.watchers.is_empty()
    }

    /// Notes what a peer may read.
    pub(crate) fn limit(&mut self, peer: PeerId, readable: Prefixes) {
        self.limited.remove(&peer);
        self.limited.extend((!readable.is_all()).then_some((peer, readable)));
    }

    /// A presence may speak of any cell that its peer can read, so only a reader of all those sees it.
    pub(crate) fn shown_to(&self, readable: &Prefixes, peer: PeerId) -> Option<&Presence> {
        let theirs = self.limited.get(&peer).unwrap_or(&Prefixes::ALL);
        self.present.get(&peer).filter(|_| readable.includes(theirs))
    }

    /// Those who are present at this hub.
    pub(crate) fn local(&self) -> Vec<Attendee> {
        let local = self.present.values().filter(|it| !self.remote.contains(&it.peer)).cloned();
        let attendee = |Presence { peer, principal, state, .. }| {
            let readable = self.limited.get(&peer).cloned().unwrap_or(Prefixes::ALL);
            Attendee { peer, principal, state, readable }
        };
        local.map(attendee).collect()
    }

    /// Replaces those who are at other hubs.
    pub(crate) fn set_remote(&mut self, remote: Vec<Attendee>, room: &RoomName, links: &mut Links) {
        let before = std::mem::replace(&mut self.remote, remote.iter().map(|it| it.peer).collect());
        for peer in &before - &self.remote {
            self.limited.remove(&peer);
            self.show(peer, None, room, links);
        }
        for Attendee { peer, principal, state, readable } in remote {
            if *self.limited.get(&peer).unwrap_or(&Prefixes::ALL) != readable {
                self.show(peer, None, room, links);
                self.limit(peer, readable);
            }
            self.show(peer, Some(Presence::new(peer, principal, state)), room, links);
        }
    }

    pub(crate) fn watch(&mut self, id: LinkId, room: &RoomName, links: &mut Links) {
        let own = links.peer(id);
        let Some(link) = links.wake(id) else { return };
        if let Some(feed) = link.feed(room).filter(|feed| feed.awareness.is_none()) {
            let others = self.present.keys().copied().filter(|peer| *peer != own);
            feed.awareness = Some(Box::new(Awareness::new(others)));
            self.watchers.insert(id);
            link.offer_turn(room);
            links.note_presence(room);
        }
    }

    pub(crate) fn leave(&mut self, id: LinkId, room: &RoomName, links: &mut Links) {
        self.watchers.remove(&id);
        self.limited.remove(&links.peer(id));
        self.set(links.peer(id), None, room, links);
    }

    pub(crate) fn set(
        &mut self,
        peer: PeerId,
        presence: Option<Presence>,
        room: &RoomName,
        links: &mut Links,
    ) {
        if self.present.get(&peer) != presence.as_ref() {
            links.note_presence(room);
            self.show(peer, presence, room, links);
        }
    }

    fn show(
        &mut self,
        peer: PeerId,
        presence: Option<Presence>,
        room: &RoomName,
        links: &mut Links,
    ) {
        if self.present.get(&peer) == presence.as_ref() {
            return;
        }
        let is_present = presence.is_some();
        match presence {
            Some(presence) => _ = self.present.insert(peer, presence),
            None => _ = self.present.remove(&peer),
        }
        for id in &self.watchers {
            let is_own = links.peer(*id) == peer;
            let Some(link) = links.wake(*id).filter(|_| !is_own) else { continue };
            if let Some(awareness) = link.feed(room).and_then(|feed| feed.awareness.as_mut()) {
                awareness.note(peer, is_present);
                link.offer_turn(room);
            }
        }
    }
}
