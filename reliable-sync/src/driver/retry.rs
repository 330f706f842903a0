//! A deadline that backs off each time it passes.

use std::time::Instant;

use super::DriverConfig;
use crate::Backoff;

#[derive(Debug)]
pub(super) struct Retry {
    backoff: Backoff,
    deadline: Option<Instant>,
}

impl Retry {
    pub(super) fn new(config: &DriverConfig) -> Self {
        Self {
            backoff: Backoff::new(config.first_retry, config.longest_retry, config.seed),
            deadline: None,
        }
    }

    pub(super) fn deadline(&self) -> Option<Instant> {
        self.deadline
    }

    /// Sets the deadline, unless it is set.
    pub(super) fn arm(&mut self, now: Instant) {
        self.deadline.get_or_insert_with(|| now + self.backoff.delay());
    }

    /// What was awaited has come.
    pub(super) fn succeed(&mut self) {
        self.deadline = None;
        self.backoff.succeeded();
    }

    /// Clears the deadline if it has passed, and returns whether it had.
    pub(super) fn expire(&mut self, now: Instant) -> bool {
        let has_passed = self.deadline.take_if(|deadline| *deadline <= now).is_some();
        if has_passed {
            self.backoff.failed();
        }
        has_passed
    }
}
