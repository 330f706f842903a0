//! A hybrid logical clock.

use crate::{EditError, PeerId};

/// A moment on a [`HybridClock`]. Stamps are ordered by their fields, from first to last.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Stamp {
    /// Microseconds since the Unix epoch.
    pub wall_micros: u64,
    /// Orders the stamps of one microsecond.
    pub logical: u64,
    /// Whose clock made it.
    pub peer: PeerId,
}

/// Makes stamps that follow the wall clock, yet always rise. The caller supplies the time.
///
/// ```
/// use syncline_crdt::{HybridClock, PeerId};
///
/// let mut clock = HybridClock::new(PeerId::new(1));
/// let first = clock.tick(1_000)?;
/// assert!(clock.tick(900)? > first); // The wall clock was set back.
/// # Ok::<(), syncline_crdt::EditError>(())
/// ```
#[derive(Clone, Debug)]
pub struct HybridClock {
    last: Stamp,
    max_lead_micros: u64,
}

impl HybridClock {
    /// How far ahead of the local time a stamp may pull a clock, unless set otherwise: a minute.
    pub const DEFAULT_MAX_LEAD_MICROS: u64 = 60_000_000;

    /// A clock that stamps as `peer`.
    pub fn new(peer: PeerId) -> Self {
        Self::with_max_lead(peer, Self::DEFAULT_MAX_LEAD_MICROS)
    }

    /// A clock that follows stamps up to `max_lead_micros` ahead of the local time.
    pub fn with_max_lead(peer: PeerId, max_lead_micros: u64) -> Self {
        Self { last: Stamp { wall_micros: 0, logical: 0, peer }, max_lead_micros }
    }

    /// A stamp later than all that this clock has made or followed.
    pub fn tick(&mut self, now_micros: u64) -> Result<Stamp, EditError> {
        let Stamp { wall_micros, logical, peer } = self.last;
        let (wall_micros, logical) = match logical.checked_add(1) {
            _ if now_micros > wall_micros => (now_micros, 0),
            Some(next) => (wall_micros, next),
            None => (wall_micros.checked_add(1).ok_or(EditError::ClockExhausted)?, 0),
        };
        self.last = Stamp { wall_micros, logical, peer };
        Ok(self.last)
    }

    /// Makes later stamps exceed `seen`, and returns `true`, unless it is too far ahead.
    ///
    /// Such a stamp is still valid. Not following it keeps one wrong clock from spreading.
    pub fn observe(&mut self, seen: Stamp, now_micros: u64) -> bool {
        let is_near = seen.wall_micros.saturating_sub(now_micros) <= self.max_lead_micros;
        if is_near {
            self.last = self.last.max(Stamp { peer: self.last.peer, ..seen });
        }
        is_near
    }
}
