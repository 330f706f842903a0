//! Taking, renewing and releasing leases, and holding saves against them.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use syncline_wire::RoomName;
use syncline_wire::native::{Condition, Lease, ReasonCode, Reply};

use super::{LEASES, hashed};
use crate::authority::judge::{Judge, Objection, returned};
use crate::authority::rate_limit::MOMENT;
use crate::limits::{FOREVER, micros, micros_since_1970};
use crate::{Denial, Mutation, Principal};

#[derive(Serialize, Deserialize)]
pub(super) struct Holding {
    pub(super) lease: Lease,
    holder: Principal,
}

/// The fence of each lease. Cloning is free.
pub(crate) type Leases = imbl::HashMap<RoomName, u64>;

/// The leases as one batch of saves finds them.
#[derive(Debug, Default)]
pub(crate) struct Reliance {
    /// `None` while the hub has not read them.
    leases: Option<Leases>,
    /// Those that saves were made under.
    named: RefCell<BTreeSet<String>>,
}

impl Reliance {
    pub(crate) fn on(leases: Option<Leases>) -> Self {
        Self { leases, named: RefCell::default() }
    }

    /// Checks a condition on a cell or a lease.
    pub(crate) fn check(&self, judge: &Judge, condition: &Condition) -> Result<(), Objection> {
        let name = condition.key().as_str().strip_prefix(Lease::PREFIX);
        let (Some(name), Condition::Revision { key, revision }) = (name, condition) else {
            return judge.check_condition(condition);
        };
        // The first release had no leases, so there may be such a cell.
        let is_cell =
            judge.readable.covers(key.as_str()) && judge.confirmed.get(key.as_str()).is_some();
        if is_cell && judge.check_condition(condition).is_ok() {
            return Ok(());
        }
        self.named.borrow_mut().insert(name.to_owned());
        match self.leases.as_ref().map(|leases| leases.get(name)) {
            None => Err(Objection::Deferred {
                wait: Some(MOMENT),
                detail: "the hub is reading its leases".into(),
            }),
            Some(Some(fence)) if *fence == revision.get() => Ok(()),
            Some(None) if is_cell => judge.check_condition(condition),
            Some(_) => Err(returned(ReasonCode::Superseded, superseded(name))),
        }
    }

    /// Whether a save had to wait, since the leases have not been read.
    pub(crate) fn is_waiting(&self) -> bool {
        self.leases.is_none() && !self.named.borrow().is_empty()
    }

    /// Whether a lease that a save was made under has changed hands since.
    pub(crate) fn is_outdated(&self, now: &Leases) -> bool {
        let has_changed = |then: &Leases| {
            self.named.borrow().iter().any(|name| then.get(&**name) != now.get(&**name))
        };
        self.leases.as_ref().is_some_and(has_changed)
    }
}

fn superseded(name: &str) -> String {
    format!("the lease {name:?} has been given up, or another has taken it")
}

fn key_of(name: &RoomName) -> String {
    format!("{LEASES}{}", hashed(&[name.as_str()]))
}

pub(super) fn acquire(
    room: &mut Mutation<'_>,
    name: &RoomName,
    lasts_micros: u64,
) -> Result<Reply, Denial> {
    let (now, earlier) = (micros_since_1970(room.now()), room.get_as::<Holding>(&key_of(name))?);
    if let Some(Holding { lease, holder }) = earlier.as_ref().filter(|it| it.lease.expires_at > now)
    {
        let (holder, left) = (holder.as_str(), Duration::from_micros(lease.expires_at - now));
        return Err(Denial::new(
            ReasonCode::Held,
            format!("{holder:?} holds the lease {name:?} for another {left:.1?}"),
        ));
    }
    // The time keeps fences rising past a release, and past a restore.
    hold(room, name, earlier.map_or(0, |it| it.lease.fence + 1).max(now), lasts_micros)
}

pub(super) fn renew(
    room: &mut Mutation<'_>,
    name: &RoomName,
    fence: u64,
    lasts_micros: u64,
) -> Result<Reply, Denial> {
    match is_held(room, name, fence)? {
        true => hold(room, name, fence, lasts_micros),
        false => Err(Denial::new(ReasonCode::Superseded, superseded(name.as_str()))),
    }
}

pub(super) fn release(room: &mut Mutation<'_>, name: &RoomName, fence: u64) -> Result<(), Denial> {
    if is_held(room, name, fence)? {
        room.delete(&key_of(name))?;
    }
    Ok(())
}

fn is_held(room: &Mutation<'_>, name: &RoomName, fence: u64) -> Result<bool, Denial> {
    let holding = room.get_as::<Holding>(&key_of(name))?;
    Ok(holding.is_some_and(|it| it.lease.fence == fence && it.holder == *room.principal()))
}

fn hold(
    room: &mut Mutation<'_>,
    name: &RoomName,
    fence: u64,
    lasts_micros: u64,
) -> Result<Reply, Denial> {
    let lease =
        Lease::new(name.clone(), fence, micros_since_1970(room.now()).saturating_add(lasts_micros));
    if !(1..=micros(FOREVER)).contains(&lasts_micros) || lease.key().is_err() {
        let detail =
            "a lease lasts for some time up to a year, and its name has at most 31 segments";
        return Err(Denial::new(ReasonCode::Invalid, detail));
    }
    let holding = Holding { lease, holder: room.principal().clone() };
    room.put(&key_of(name), &holding)?;
    Ok(Reply::Leased(holding.lease))
}
