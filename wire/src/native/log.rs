//! A room's log, for people and audits to read.

use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};

use super::Save;
use crate::Epoch;

/// Consecutive entries of the part of a log that a hub still has.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct LogPage {
    /// The epoch that was asked from.
    pub after: Epoch,
    /// The entries through this epoch have been compacted away.
    pub horizon: Epoch,
    /// The room's epoch.
    pub head: Epoch,
    /// The first entries after both `after` and `horizon`. There are none only at the head.
    pub entries: Vec<LogEntry>,
}

impl LogPage {
    /// A page with no entries yet.
    pub fn new(after: Epoch, horizon: Epoch, head: Epoch) -> Self {
        Self { after, horizon, head, entries: Vec::new() }
    }
}

/// One accepted save.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct LogEntry {
    /// Its epoch.
    pub epoch: Epoch,
    /// The principal that its writer belongs to. It is empty on a hub that names none.
    pub author: String,
    /// When the hub accepted it, in microseconds since 1970.
    pub accepted_at: u64,
    /// What it changed.
    pub save: Save,
}

impl LogEntry {
    /// Takes the fields in their order.
    pub fn new(epoch: Epoch, author: String, accepted_at: u64, save: Save) -> Self {
        Self { epoch, author, accepted_at, save }
    }

    /// When the hub accepted it, if this system's clock can name that time.
    pub fn time(&self) -> Option<SystemTime> {
        SystemTime::UNIX_EPOCH.checked_add(Duration::from_micros(self.accepted_at))
    }
}
