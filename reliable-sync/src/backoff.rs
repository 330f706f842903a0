//! Delays between attempts.

use std::time::Duration;

/// Delays that double up to a ceiling, each shortened at random by up to half, so that peers which
/// failed together do not retry together.
#[derive(Clone, Debug)]
pub struct Backoff {
    first: Duration,
    ceiling: Duration,
    failures: u32,
    jitter: fastrand::Rng,
}

impl Backoff {
    /// No delay is longer than this, so adding one to an `Instant` cannot overflow.
    const LONGEST: Duration = Duration::from_secs(365 * 24 * 3600);

    /// The same `seed` gives the same delays.
    pub fn new(first: Duration, ceiling: Duration, seed: u64) -> Self {
        let ceiling = ceiling.min(Self::LONGEST);
        Self { first, ceiling, failures: 0, jitter: fastrand::Rng::with_seed(seed) }
    }

    /// How long to wait now.
    pub fn delay(&mut self) -> Duration {
        let full = self.first.saturating_mul(2_u32.saturating_pow(self.failures)).min(self.ceiling);
        full.mul_f64(1.0 - self.jitter.f64() / 2.0)
    }

    /// Notes a failure, so that later delays are longer.
    pub fn failed(&mut self) {
        self.failures = self.failures.saturating_add(1);
    }

    /// Notes a success, so that delays start from the first again.
    pub fn succeeded(&mut self) {
        self.failures = 0;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn delays_double_to_the_ceiling_and_start_over_after_a_success() {
        let mut backoff = Backoff::new(Duration::from_millis(100), Duration::from_millis(500), 7);
        for full in [100, 200, 400].into_iter().chain([500; 100]) {
            assert!((full / 2..=full).contains(&backoff.delay().as_millis()));
            backoff.failed();
        }
        backoff.succeeded();
        assert!(backoff.delay() <= Duration::from_millis(100));
    }

    #[test]
    fn peers_with_different_seeds_spread_out() {
        let delay = |seed| Backoff::new(Duration::from_secs(1), Duration::MAX, seed).delay();
        assert_eq!(delay(1), delay(1));
        assert_ne!(delay(1), delay(2));
    }
}
