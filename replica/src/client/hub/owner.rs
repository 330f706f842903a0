//! Whom a replica belongs to, and what else it remembers of its hub.

use std::sync::LazyLock;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use syncline_wire::RoomName;
use syncline_wire::native::HubLimits;
use web_time::SystemTime;

use crate::Principal;
use crate::client::room::follower::REMOVED;
use crate::store::{HeldRoom, ReplicaCommit, RoomHead};

/// The store keeps this in the head of this room. No hub serves a room of such a name, and it looks like
/// one that was taken away, so no list shows it.
pub(crate) static OWNER_ROOM: LazyLock<RoomName> =
    LazyLock::new(|| RoomName::new("$owner").expect("a valid name"));

/// How far the stored time of the last sync may fall behind while a replica is open, in microseconds.
const SYNC_LAG: u64 = 60_000_000;

/// What a replica remembers of its hub, offline and across restarts.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct HubInfo {
    #[serde(rename = "owner", skip_serializing_if = "Option::is_none")]
    pub(crate) principal: Option<Principal>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) limits: Option<HubLimits>,
    /// In microseconds since 1970.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) synced_at: Option<u64>,
}

impl HubInfo {
    /// Whom the replica belongs to, once it has synced with a token.
    pub fn principal(&self) -> Option<&Principal> {
        self.principal.as_ref()
    }

    /// The hub's limits, as it last told them. One of the first release does not.
    pub fn limits(&self) -> Option<HubLimits> {
        self.limits
    }

    /// When the replica was last [synced](crate::State::Synced), by its own clock. After a crash it may be a minute early.
    pub fn last_synced(&self) -> Option<SystemTime> {
        SystemTime::UNIX_EPOCH.checked_add(Duration::from_micros(self.synced_at?))
    }
}

#[derive(Debug)]
pub(crate) struct Owner {
    pub(crate) info: HubInfo,
    stored: HubInfo,
    /// Whether the time is to be stored however little it has moved, since no later one may come.
    pub(crate) is_last_time: bool,
}

impl Owner {
    pub(crate) fn from_stored(held: &[HeldRoom]) -> Self {
        let stored = held
            .iter()
            .find(|room| room.name == *OWNER_ROOM)
            .map(|room| room.hub.clone())
            .unwrap_or_default();
        Self { info: stored.clone(), stored, is_last_time: false }
    }

    /// Takes `principal` for the owner if there is none yet. Otherwise returns the owner if that is another.
    pub(crate) fn other_than(&mut self, principal: &Principal) -> Option<&Principal> {
        Some(&*self.info.principal.get_or_insert_with(|| principal.clone()))
            .filter(|owner| *owner != principal)
    }

    /// Whether the principal is.
    pub(crate) fn is_stored(&self) -> bool {
        self.info.principal == self.stored.principal
    }

    pub(crate) fn commit(&self) -> Option<ReplicaCommit> {
        let lag = self.info.synced_at.unwrap_or(0).abs_diff(self.stored.synced_at.unwrap_or(0));
        let is_due = !self.is_stored()
            || self.info.limits != self.stored.limits
            || lag > if self.is_last_time { 0 } else { SYNC_LAG };
        is_due.then(|| {
            let mut commit = ReplicaCommit::new(
                OWNER_ROOM.clone(),
                RoomHead { cursor: REMOVED, ..RoomHead::default() },
            );
            commit.hub = self.info.clone();
            commit
        })
    }

    pub(crate) fn committed(&mut self, commits: &[ReplicaCommit]) {
        if let Some(commit) = commits.last().filter(|commit| commit.room == *OWNER_ROOM) {
            self.stored = commit.hub.clone();
        }
    }
}
