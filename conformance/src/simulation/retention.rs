//! For how long a run's hubs keep history.

use std::time::{Duration, SystemTime};

use fastrand::Rng;
use syncline_replica::store::MemoryStore;
use syncline_replica::{Authority, Retention};

use super::referee::{Broken, Promise};

#[derive(Clone, Copy, Debug)]
pub(super) struct Policy {
    pub(super) retention: Retention,
    /// What an operator changes that to at times, and back.
    pub(super) other: Option<Retention>,
}

pub(super) fn micros(time: SystemTime) -> u64 {
    time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_micros() as u64
}

impl Policy {
    pub(super) const NONE: Self = Self { retention: Retention::None, other: None };

    pub(super) fn draw(random: &mut Rng) -> Self {
        let brief = Retention::For(Duration::from_secs(random.u64(2..20)));
        let on = [Retention::All, brief][random.usize(..2)];
        match random.u8(..6) {
            0 => Self { retention: Retention::None, other: Some(on) },
            1 => Self { retention: on, other: Some(Retention::None) },
            _ => Self { retention: on, other: None },
        }
    }

    pub(super) fn is_on(self) -> bool {
        self.retention != Retention::None
    }

    /// Returns whether there is another.
    pub(super) fn switch(&mut self) -> bool {
        self.other.as_mut().map(|other| std::mem::swap(other, &mut self.retention)).is_some()
    }

    /// Whether a state has expired, given when the save after it was accepted.
    pub(super) fn has_expired(self, replaced: Option<u64>, now: SystemTime) -> bool {
        match self.retention {
            Retention::For(time) => replaced.is_some_and(|then| then <= micros(now - time)),
            _ => false,
        }
    }

    /// Has a hub look after the rooms that nobody uses, as its driver does.
    pub(super) fn tend(self, hub: &mut Authority, store: &MemoryStore, now: SystemTime) {
        for (room, head) in store.hub_heads().expect("they were stored") {
            if head.oldest.is_some_and(|time| time < self.retention.overdue(micros(now))) {
                hub.tend(&room);
            }
        }
    }

    /// Once all has been quiet for a while, the store has nothing that has expired, and no chore is left half done.
    pub(super) fn check_tended(self, store: &MemoryStore, now: SystemTime) -> Result<(), Broken> {
        store.hub_heads().expect("they were stored").into_iter().try_for_each(|(room, head)| {
            let is_overdue =
                head.oldest.is_some_and(|time| time < self.retention.overdue(micros(now)));
            Promise::Bounded.require(!is_overdue, format_args!("{room} keeps expired history"))
        })
    }
}
