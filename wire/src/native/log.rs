//! A room's log, for people and audits to read.

use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};

use super::Save;
use crate::Epoch;

/// Consecutive entries of the part of a log that a hub still has.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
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

/// One accepted save.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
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
    /// When the hub accepted it, if this system's clock can name that time.
    pub fn time(&self) -> Option<SystemTime> {
        SystemTime::UNIX_EPOCH.checked_add(Duration::from_micros(self.accepted_at))
    }
}
