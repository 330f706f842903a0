//! The steps of a storage task. A process can die before any of them.

use syncline_replica::store::StorageError;

use super::Simulation;

/// A task, and once it has run, what its caller will be told.
pub(super) struct Job<T> {
    pub(super) task: T,
    pub(super) result: Option<Result<(), StorageError>>,
}

impl<T> Job<T> {
    pub(super) fn new(task: T) -> Self {
        Self { task, result: None }
    }
}

impl Simulation {
    /// Whether a write is made, and what is reported of it.
    pub(super) fn write_luck(&mut self) -> (bool, Result<(), StorageError>) {
        let is_made = !self.chance(self.plan.rates.disk_failure);
        if is_made && !self.chance(self.plan.rates.unknown_result) {
            return (true, Ok(()));
        }
        self.referee.tally.disk_failures += 1;
        (is_made, Err(StorageError::Failed("a simulated failure".into())))
    }
}
