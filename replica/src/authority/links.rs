//! All of a hub's links, and which of them have news for whoever moves their bytes.

mod decoder;
mod direct;
mod encoding;
mod feed;
mod identity;
mod link;
mod plain;

use std::collections::{BTreeMap, BTreeSet};
use std::mem;

use syncline_wire::{PeerId, RoomName};
use web_time::Instant;

pub use self::decoder::{Decoded, Decoder};
pub use self::direct::{Request, Response};
pub use self::encoding::{Encoded, Encoding};
pub(crate) use self::feed::{Awareness, Feed, Place, RoomView};
pub use self::identity::Credential;
pub(crate) use self::identity::Vetting;
pub(crate) use self::link::{Link, Served};
pub use self::link::{Outgoing, Transmit};
pub use self::plain::PlainTerms;
use super::access::LinkId;
use super::counts::Counts;
use crate::{Limits, LinkError, Timing};

#[derive(Debug, Default)]
pub(crate) struct Links {
    links: BTreeMap<LinkId, Link>,
    woken: BTreeSet<LinkId>,
    added: u64,
    draining: bool,
    /// How many of the links are only being told that there are too many.
    surplus: usize,
    pub(crate) counts: Counts,
    /// Tells this hub from the others on its store, if it shares one.
    pub(crate) hub_number: Option<u32>,
    /// The rooms whose presence those others have to be told.
    pub(crate) presence_news: BTreeSet<RoomName>,
}

impl Links {
    pub(crate) fn add(&mut self, mut link: Link, limits: &Limits) -> LinkId {
        if self.draining {
            link.close(LinkError::Draining);
        } else if !link.is_closing() && self.links.len() - self.surplus >= limits.links {
            link.close(LinkError::TooManyLinks(limits.links));
            self.counts.turned_away += 1;
            self.surplus += 1;
        }
        self.added += 1;
        self.links.insert(LinkId(self.added), link);
        LinkId(self.added)
    }

    pub(crate) fn remove(&mut self, id: LinkId) -> Option<Link> {
        let link = self.links.remove(&id)?;
        self.counts.unauthorized +=
            u64::from(matches!(link.closing, Some(LinkError::Unauthorized(_))));
        self.surplus -= usize::from(matches!(link.closing, Some(LinkError::TooManyLinks(_))));
        Some(link)
    }

    pub(crate) fn is_draining(&self) -> bool {
        self.draining
    }

    pub(crate) fn is_shared(&self) -> bool {
        self.hub_number.is_some()
    }

    /// What other peers know a link by: 17 bits of the hub's number and 36 of the link's, so that it is
    /// exact in JavaScript.
    pub(crate) fn peer(&self, id: LinkId) -> PeerId {
        let hub = u64::from(self.hub_number.unwrap_or(0)) % (1 << 17);
        PeerId::new((hub << 36) + id.0 % (1 << 36))
    }

    pub(crate) fn note_presence(&mut self, room: &RoomName) {
        if self.is_shared() {
            self.presence_news.insert(room.clone());
        }
    }

    pub(crate) fn select(&self, is_wanted: impl Fn(&Link) -> bool) -> Vec<LinkId> {
        self.links.iter().filter(|(_, link)| is_wanted(link)).map(|(id, _)| *id).collect()
    }

    pub(crate) fn counts(&self) -> Counts {
        let waiting_bytes = self.links.values().map(|link| link.waiting_bytes as u64).sum();
        Counts { links: self.links.len() as u64, waiting_bytes, ..self.counts }
    }

    pub(crate) fn get(&self, id: LinkId) -> Option<&Link> {
        self.links.get(&id)
    }

    pub(crate) fn get_mut(&mut self, id: LinkId) -> Option<&mut Link> {
        self.links.get_mut(&id)
    }

    /// A link that is about to change.
    pub(crate) fn wake(&mut self, id: LinkId) -> Option<&mut Link> {
        let link = self.links.get_mut(&id)?;
        self.woken.insert(id);
        Some(link)
    }

    pub(crate) fn take_woken(&mut self) -> impl Iterator<Item = LinkId> + use<> {
        mem::take(&mut self.woken).into_iter()
    }

    pub(crate) fn close(&mut self, id: LinkId, reason: LinkError) {
        if let Some(link) = self.wake(id) {
            link.close(reason);
        }
    }

    /// Returns when the next token expires.
    pub(crate) fn handle_timeout(&mut self, now: Instant, timing: &Timing) -> Option<Instant> {
        for (id, link) in &mut self.links {
            if link.handle_timeout(now, timing) {
                self.woken.insert(*id);
            }
        }
        self.links.values().filter_map(|link| link.identity.expires).filter(|at| *at > now).min()
    }

    pub(crate) fn send_heartbeats(&mut self) {
        self.links.values_mut().for_each(Link::send_heartbeat);
        self.woken.extend(self.links.keys());
    }

    pub(crate) fn check_tokens_again(&mut self) {
        self.links.values_mut().for_each(|link| link.identity.check_again());
        self.woken.extend(self.links.keys());
    }

    pub(crate) fn drain(&mut self) {
        self.draining = true;
        for (id, link) in &mut self.links {
            link.closing.get_or_insert(LinkError::Draining);
            self.woken.insert(*id);
        }
    }
}
