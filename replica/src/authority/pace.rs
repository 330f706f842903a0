//! How fast each principal may make the hub work.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use super::Principal;

/// A bucket for each principal, which holds one period's worth and refills evenly.
#[derive(Debug)]
pub(super) struct Pace {
    period: Duration,
    /// The time in which one unit refills.
    unit: Duration,
    /// When each bucket that is not full will be.
    full_at: HashMap<Principal, Instant>,
}

impl Pace {
    pub(super) fn new(units: u32, period: Duration) -> Self {
        Self { period, unit: period / units.max(1), full_at: HashMap::new() }
    }

    /// Takes units out of a bucket, or says how long to wait. No call costs more than a full bucket.
    pub(super) fn take(
        &mut self,
        who: &Principal,
        units: usize,
        now: Instant,
    ) -> Result<(), Duration> {
        let cost = self.unit.saturating_mul(units.try_into().unwrap_or(u32::MAX)).min(self.period);
        let Some(full_at) = self.full_at.get_mut(who) else {
            self.full_at.insert(who.clone(), now + cost);
            return Ok(());
        };
        let used = full_at.saturating_duration_since(now) + cost;
        if used > self.period {
            // A little longer than needed, so that the next attempt gets more than one unit.
            return Err(used - self.period + Duration::from_millis(250));
        }
        *full_at = now + used;
        Ok(())
    }

    pub(super) fn forget_full(&mut self, now: Instant) {
        self.full_at.retain(|_, full_at| *full_at > now);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bucket_gives_one_burst_and_then_its_rate() {
        let (mut pace, start) = (Pace::new(10, Duration::from_secs(1)), Instant::now());
        let [one, other] = ["one", "other"].map(Principal::new);
        let mut taken = |who, now| (0..100).take_while(|_| pace.take(who, 1, now).is_ok()).count();
        assert_eq!((taken(&one, start), taken(&other, start)), (10, 10));
        assert_eq!(taken(&one, start + Duration::from_millis(300)), 3);
        assert_eq!(taken(&one, start + Duration::from_secs(60)), 10);
    }
}
