//! Letting links in by their tokens, and holding them to their rights as those change.

mod early_tokens;

use std::sync::Arc;
use std::time::Duration;

use syncline_wire::feature;
use syncline_wire::native::{Envelope, TokenFault};
use web_time::{Instant, SystemTime};

use self::early_tokens::EarlyTokens;
use super::access::{Access, Caller, LinkId};
use super::admission::{ADMISSIONS_ROOM, Registry};
use super::links::{Link, Links};
use super::rooms::{Rooms, Slot};
use crate::limits::{FOREVER, micros};
use crate::store::Edition;
use crate::{LinkError, Timing};

#[derive(Debug, Default)]
pub(crate) struct Gate {
    pub(crate) registry: Registry,
    /// The state of the admissions that is in force.
    pub(crate) edition: Option<Edition>,
    /// Whether anything has needed the admissions, and whether a link's token has.
    pub(crate) uses_registry: bool,
    pub(crate) checks_tokens: bool,
    pub(crate) early_tokens: EarlyTokens,
}

impl Gate {
    /// Has the admissions read, unless they are in memory. From then on they stay there.
    pub(crate) fn want_registry(&mut self, rooms: &mut Rooms) {
        self.uses_registry = true;
        rooms.open(&ADMISSIONS_ROOM, Slot::want_loaded);
    }

    /// Puts a sound token in force on a link. Returns whether its rights differ from the last one's.
    pub(crate) fn enter(
        &mut self,
        link: &mut Link,
        mut access: Access,
        timing: &Timing,
        (now, wall): (Instant, SystemTime),
    ) -> Result<bool, LinkError> {
        self.early_tokens.backdate(&mut access, wall, timing.token_skew);
        let left = |end: SystemTime| end.duration_since(wall).unwrap_or_default().min(FOREVER);
        let (lasts, access) = (access.expires_at.map(left), Arc::new(access));
        let (caller, old) = (Caller::Bearer(Arc::clone(&access)), link.identity.caller.as_ref());
        if self.registry.is_fenced(&caller) {
            return Err(TokenFault::Revoked.into());
        }
        if lasts == Some(Duration::ZERO) {
            return Err(TokenFault::Expired.into());
        }
        if old.is_some_and(|old| *old.principal() != access.principal) {
            return Err(LinkError::OtherPrincipal);
        }
        let is_alike = matches!(old, Some(Caller::Bearer(old)) if old.rights == access.rights);
        (link.identity.caller, link.identity.expires) =
            (Some(caller), lasts.map(|time| now + time));
        let (request, lasts_micros) = (link.identity.request, lasts.map(micros));
        let principal = access.principal.to_string();
        match link.has(feature::PRINCIPALS) {
            _ if link.identity.is_rechecked => {}
            true => link.send(&Envelope::AuthenticatedAs { request, lasts_micros, principal }),
            false => link.send(&Envelope::Authenticated { request, lasts_micros }),
        }
        Ok(!is_alike)
    }

    /// Ends a link's feeds of rooms that it may no longer read as before, and tells it of those that it now may.
    pub(crate) fn apply_rights(&self, id: LinkId, links: &mut Links, rooms: &mut Rooms) {
        let Some(link) = links.wake(id) else { return };
        let Some(caller) = link.identity.caller.clone() else { return };
        let may_read = |room: &_| self.registry.may_read(&caller, room);
        let mut lost = Vec::from_iter(link.rooms().cloned());
        lost.retain(|room| link.set_readable(room, self.registry.readable(&caller, room)));
        if link.guest.as_ref().is_some_and(|room| !self.registry.writable(&caller, room).is_all()) {
            link.close(LinkError::Unavailable("there is no such session for this token".into()));
        }
        if link.hidden().any(may_read) {
            link.send_heartbeat();
        }
        if let Some(room) = link.start_plain() {
            rooms.open(&room, |slot| slot.subscribers.start(id));
        }
        lost.iter().for_each(|room| rooms.unsubscribe(id, room, links));
    }

    /// Puts the admissions in force, just after the store has read or written them. Returns the links
    /// whose rights have changed.
    pub(crate) fn follow_registry(&mut self, links: &mut Links, rooms: &mut Rooms) -> Vec<LinkId> {
        let room = rooms.get(&ADMISSIONS_ROOM).and_then(Slot::room);
        let bearer =
            |link: &Link| link.identity.caller.clone().filter(|it| matches!(it, Caller::Bearer(_)));
        if room.is_none() && links.is_shared() {
            // Another hub may revoke anyone meanwhile.
            self.registry.doubt();
            let reason = LinkError::Unavailable("the hub has to read its admissions again".into());
            for id in links.select(|link| bearer(link).is_some()) {
                links.close(id, reason.clone());
            }
        }
        self.edition = room.map(|room| room.edition);
        let was_loaded = self.registry.is_loaded();
        let changed = room.map(|room| self.registry.update(room.cells()));
        if !was_loaded {
            for id in links.select(|link| link.identity.check.is_some()) {
                match changed {
                    Some(_) => _ = links.wake(id),
                    None => links.close(id, TokenFault::Unchecked.into()),
                }
            }
        }
        let Some(changed) = changed.filter(|changed| !changed.is_empty()) else {
            return Vec::new();
        };
        let affected =
            links.select(|link| bearer(link).is_some_and(|it| changed.contains(it.principal())));
        for id in affected.iter().copied() {
            match links.get(id).and_then(bearer).is_some_and(|it| self.registry.is_fenced(&it)) {
                true => links.close(id, TokenFault::Revoked.into()),
                false => self.apply_rights(id, links, rooms),
            }
        }
        affected
    }
}
