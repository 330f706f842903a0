//! What a hub has done since it started.

use syncline_wire::native::{Outcome, Verdict};

/// A hub's figures, for its operators. The answers to resent saves count again.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Counts {
    /// The links that are open.
    pub links: u64,
    /// The rooms in memory.
    pub rooms: u64,
    /// About how much memory their cells take, of those that can be read from the store again.
    pub cached_bytes: u64,
    /// The bytes of saves that wait for their answers.
    pub waiting_bytes: u64,
    /// The saves answered as accepted.
    pub accepted: u64,
    /// The saves handed back.
    pub returned: u64,
    /// The times that a queue was told to wait.
    pub deferrals: u64,
    /// The links closed for their tokens.
    pub unauthorized: u64,
    /// The links closed because there were too many.
    pub turned_away: u64,
}

impl Counts {
    pub(crate) fn add_outcomes(&mut self, outcomes: &[Outcome]) {
        let is_returned = |outcome: &&Outcome| matches!(outcome.verdict, Verdict::Returned(_));
        let returned = outcomes.iter().filter(is_returned).count();
        self.returned += returned as u64;
        self.accepted += (outcomes.len() - returned) as u64;
    }
}
