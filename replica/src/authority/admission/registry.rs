//! The admissions as they are on disk, indexed for the checks that every frame needs.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use serde::de::DeserializeOwned;
use syncline_wire::native::{
    Admission, AdmissionState, Content, Invitation, Prefixes, Reply, Rights, Value,
};
use syncline_wire::{AdmissionId, RoomName};
use web_time::SystemTime;

use super::invitations::may_withdraw;
use super::leases::{Holding, Leases};
use super::operations::is_owner;
use super::{ADMISSIONS, CLOSED, FENCES, INVITATIONS, LEASES, is_reserved, state_at};
use crate::authority::access::Caller;
use crate::cell::{CellMap, Held, KeyRange};
use crate::limits::micros_since_1970;
use crate::{Limits, Principal, Timing};

#[derive(Debug, Default)]
pub(crate) struct Registry {
    /// `None` until the room has been read.
    cells: Option<CellMap>,
    grants: HashMap<Principal, Grants>,
    /// Each principal's tokens are revoked if they were issued by then.
    fences: HashMap<Principal, u64>,
    pub(crate) leases: Leases,
}

/// Whether a caller may write a room.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Permission {
    /// These keys, of which there are some.
    Write(Reach),
    None,
    /// Its token has been revoked, which is no outcome.
    Revoked,
}

/// The cells of a room that a caller may read and write. The default is all.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Reach {
    pub(crate) read: Prefixes,
    pub(crate) write: Prefixes,
}

#[derive(Debug, Default)]
struct Grants {
    each: BTreeMap<AdmissionId, Rights>,
    all: Rights,
}

/// Whose rights an update has changed.
#[derive(Default)]
struct Changes {
    changed: BTreeSet<Principal>,
    /// Those of them who have lost a grant.
    revoked: BTreeSet<Principal>,
}

fn read<T: DeserializeOwned>(held: Held<'_>) -> Option<T> {
    match &*held.content() {
        Content::Value(Value::Json(json)) => json.to().ok(),
        _ => None,
    }
}

impl Registry {
    pub(crate) fn is_loaded(&self) -> bool {
        self.cells.is_some()
    }

    /// Has the next update start from nothing, since it may be from another history.
    pub(crate) fn doubt(&mut self) {
        self.cells = None;
    }

    /// Takes on the stored cells, at the cost of those that differ. Returns whose rights have changed.
    pub(crate) fn update(&mut self, cells: &CellMap) -> BTreeSet<Principal> {
        if !self.is_loaded() {
            *self = Self::default();
        }
        let (old, mut changes) =
            (self.cells.replace(cells.clone()).unwrap_or_default(), Changes::default());
        for (old, new) in old.diff(cells) {
            let Some(held) = new.or(old) else { continue };
            let key = held.key;
            if key.as_str().starts_with(LEASES)
                && let Some(Holding { lease, .. }) = read(held)
            {
                match new {
                    Some(_) => self.leases.insert(lease.name, lease.fence),
                    None => self.leases.remove(&lease.name),
                };
            } else if new.is_none() {
                continue;
            } else if key.as_str().starts_with(FENCES)
                && let Some((principal, time)) = read::<(Principal, u64)>(held)
            {
                self.fences.insert(principal.clone(), time);
                changes.changed.insert(principal);
            } else if key.as_str().starts_with(ADMISSIONS)
                && let Some(admission) = read(held)
            {
                self.note(admission, &mut changes);
            }
        }
        for principal in &changes.revoked {
            if let Some(Grants { each, all }) = self.grants.get_mut(principal) {
                *all = Rights::default();
                each.values().for_each(|rights| all.add(rights));
            }
        }
        changes.changed
    }

    fn note(&mut self, admission: Admission, changes: &mut Changes) {
        let principal = Principal::new(admission.principal);
        if admission.state == AdmissionState::Approved {
            let grants = self.grants.entry(principal.clone()).or_default();
            grants.all.add(&admission.rights);
            grants.each.insert(admission.id, admission.rights);
            changes.changed.insert(principal);
        } else if let Some(grants) = self.grants.get_mut(&principal)
            && grants.each.remove(&admission.id).is_some()
        {
            changes.revoked.insert(principal.clone());
            changes.changed.insert(principal);
        }
    }

    pub(crate) fn is_fenced(&self, caller: &Caller) -> bool {
        let Caller::Bearer(access) = caller else { return false };
        let issued_at = access.issued_at.map_or(0, micros_since_1970);
        self.fences.get(&access.principal).is_some_and(|fence| issued_at <= *fence)
    }

    pub(crate) fn is_owner(&self, caller: &Caller, rights: &Rights) -> bool {
        is_owner(caller, rights, |key| read(self.get(key)?))
    }

    /// Whether a caller may read any of a room.
    pub(crate) fn may_read(&self, caller: &Caller, room: &RoomName) -> bool {
        !self.readable(caller, room).is_empty()
    }

    pub(crate) fn readable(&self, caller: &Caller, room: &RoomName) -> Prefixes {
        self.allowed(caller, room, Rights::readable)
    }

    pub(crate) fn writable(&self, caller: &Caller, room: &RoomName) -> Prefixes {
        self.allowed(caller, room, Rights::writable)
    }

    /// What holds for a frame of saves that is about to be decided.
    pub(crate) fn permission(&self, caller: &Caller, room: &RoomName) -> Permission {
        match self.writable(caller, room) {
            _ if self.is_fenced(caller) => Permission::Revoked,
            write if write.is_empty() => Permission::None,
            write => Permission::Write(Reach { read: self.readable(caller, room), write }),
        }
    }

    fn allowed(
        &self,
        caller: &Caller,
        room: &RoomName,
        keys: fn(&Rights, &RoomName) -> Prefixes,
    ) -> Prefixes {
        match caller {
            Caller::Hub => Prefixes::ALL,
            _ if is_reserved(room) => Prefixes::none(),
            Caller::Trusted(_) => Prefixes::ALL,
            Caller::Bearer(access) => {
                match (keys(&access.rights, room), self.grants.get(&access.principal)) {
                    (own, Some(grants)) if !own.is_all() => own.union(&keys(&grants.all, room)),
                    (own, _) => own,
                }
            }
        }
    }

    /// A page of the admissions that `caller` has requested or may decide.
    pub(crate) fn list(
        &self,
        caller: &Caller,
        after: Option<&AdmissionId>,
        (limits, timing): (&Limits, &Timing),
        now: SystemTime,
    ) -> Reply {
        let (admissions, next) = self.page(ADMISSIONS, after, limits, |held| {
            let mut admission = read::<Admission>(held)?;
            (admission.revision, admission.state) =
                (held.revision, state_at(&admission, timing, now));
            let is_visible = admission.principal == caller.principal().as_str()
                || self.is_owner(caller, &admission.rights);
            is_visible.then_some(admission)
        });
        Reply::Admissions { admissions, next, closed: self.get(CLOSED).map(|held| held.revision) }
    }

    /// A page of the invitations that `caller` may withdraw.
    pub(crate) fn invitations(
        &self,
        caller: &Caller,
        after: Option<&AdmissionId>,
        limits: &Limits,
        now: SystemTime,
    ) -> Reply {
        let (invitations, next) = self.page(INVITATIONS, after, limits, |held| {
            let open = read::<Invitation>(held).filter(|it| it.expires_at > micros_since_1970(now));
            open.filter(|it| may_withdraw(caller, it, |key| read(self.get(key)?)))
        });
        Reply::Invitations { invitations, next }
    }

    fn get(&self, key: &str) -> Option<Held<'_>> {
        self.cells.as_ref()?.get(key)
    }

    /// What `show` makes of the cells under a prefix, and the id that the next page comes after. What it
    /// leaves out counts too, so that no page is more work than another.
    fn page<T>(
        &self,
        prefix: &str,
        after: Option<&AdmissionId>,
        limits: &Limits,
        show: impl Fn(Held<'_>) -> Option<T>,
    ) -> (Vec<T>, Option<AdmissionId>) {
        let start = format!("{prefix}{}", after.map_or("", AdmissionId::as_str));
        let range = || KeyRange::under(prefix).after(Some(&start));
        let mut rest = self.cells.iter().flat_map(|cells| cells.between(range())).peekable();
        let (mut shown, mut bytes, mut last) = (Vec::new(), 0, None);
        while let Some(held) = rest.next_if(|_| bytes <= limits.batch_bytes) {
            (bytes, last) = (bytes + held.size, Some(held.key));
            shown.extend(show(held));
        }
        (shown, rest.peek().and(last).and_then(|key| key.as_str()[prefix.len()..].parse().ok()))
    }
}
