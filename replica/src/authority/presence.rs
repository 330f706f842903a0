//! Who is present in a room. An entry lasts as long as its link follows the room.

use std::collections::{BTreeMap, BTreeSet};

use syncline_wire::native::{Presence, PresenceUpdate};
use syncline_wire::{PeerId, RoomName};

use super::LinkId;
use super::links::Links;
use crate::limits::OVERHEAD_BYTES;

#[derive(Debug, Default)]
pub(super) struct Company {
    present: BTreeMap<PeerId, Presence>,
    /// The links that want to hear of it.
    watchers: BTreeSet<LinkId>,
    /// Those of the present who are at other hubs.
    remote: BTreeSet<PeerId>,
}

/// What one link has been told, and has yet to be. A slow one gets only the latest of each peer.
#[derive(Debug, Default)]
pub(super) struct Awareness {
    changed: BTreeSet<PeerId>,
    told: BTreeSet<PeerId>,
}

impl Company {
    pub(super) fn is_watched(&self) -> bool {
        !self.watchers.is_empty()
    }

    /// Those who are present at this hub.
    pub(super) fn local(&self) -> Vec<Presence> {
        self.present.values().filter(|it| !self.remote.contains(&it.peer)).cloned().collect()
    }

    /// Replaces those who are at other hubs.
    pub(super) fn set_remote(&mut self, remote: Vec<Presence>, room: &RoomName, links: &mut Links) {
        let before = std::mem::replace(&mut self.remote, remote.iter().map(|it| it.peer).collect());
        (&before - &self.remote).into_iter().for_each(|peer| self.show(peer, None, room, links));
        remote.into_iter().for_each(|it| self.show(it.peer, Some(it), room, links));
    }
    pub(super) fn watch(&mut self, id: LinkId, room: &RoomName, links: &mut Links) {
        let own = links.peer(id);
        let Some(link) = links.wake(id) else { return };
        if let Some(feed) = link.feed(room).filter(|feed| feed.awareness.is_none()) {
            let changed = self.present.keys().copied().filter(|peer| *peer != own).collect();
            feed.awareness = Some(Box::new(Awareness { changed, told: BTreeSet::new() }));
            self.watchers.insert(id);
            link.offer_turn(room);
            links.note_presence(room);
        }
    }

    pub(super) fn leave(&mut self, id: LinkId, room: &RoomName, links: &mut Links) {
        self.watchers.remove(&id);
        self.set(links.peer(id), None, room, links);
    }

    pub(super) fn set(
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
            if let Some(Awareness { changed, told }) =
                link.feed(room).and_then(|feed| feed.awareness.as_deref_mut())
            {
                _ = if is_present || told.contains(&peer) {
                    changed.insert(peer)
                } else {
                    changed.remove(&peer)
                };
                link.offer_turn(room);
            }
        }
    }
}

impl Awareness {
    pub(super) fn next_update(
        &mut self,
        company: &Company,
        batch_bytes: usize,
    ) -> Option<PresenceUpdate> {
        let (mut update, mut bytes) = (PresenceUpdate::default(), 0);
        while bytes <= batch_bytes
            && let Some(peer) = self.changed.pop_first()
        {
            bytes += OVERHEAD_BYTES;
            if let Some(presence) = company.present.get(&peer) {
                bytes += presence.principal.len() + presence.state.as_str().len();
                self.told.insert(peer);
                update.present.push(presence.clone());
            } else {
                self.told.remove(&peer);
                update.gone.push(peer);
            }
        }
        (bytes > 0).then_some(update)
    }
}
