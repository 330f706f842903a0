//! A room's past, apart from the log that its readers follow.
//!
//! The `index` says which rows a room has: compressed `segment`s of saves, and checkpoints of cells. No row ever changes, so a
//! `view` of the index can be read on any thread, while the room goes on. The `state` at an epoch is a checkpoint and the
//! saves since, and every `inquiry` is answered from that. A `chore` makes new rows in the same way, and the room then takes
//! them on with a commit.

// Each module uses only those above it.
mod index;
mod segment;

mod dense;
mod rows;
mod view;

mod state;
mod story;

mod activity;
mod authors;
mod chore;
mod lines;

mod exporter;
mod importer;
mod inquiry;

use std::time::Duration;

use syncline_wire::native::{Reason, ReasonCode};

pub(crate) use self::chore::{Amendment, Chore, Outlook};
pub use self::exporter::Exporter;
pub use self::importer::Importer;
pub(crate) use self::index::Index;
pub(crate) use self::inquiry::{Conclusion, Deed, Restoration};
pub(crate) use self::lines::{Line, at_line, read_lines};
pub(crate) use self::rows::blobs_in;
pub(crate) use self::state::{Shown, edits_between};
pub(crate) use self::view::View;
use crate::limits::micros;
use crate::store::StorageError;

/// For how long a hub keeps the past of its rooms. A named version outlives that.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Retention {
    /// It keeps none, and drops what it has.
    None,
    /// For this long.
    For(Duration),
    /// For good.
    All,
}

/// 30 days.
impl Default for Retention {
    fn default() -> Self {
        Self::For(Duration::from_secs(30 * 24 * 3600))
    }
}

impl Retention {
    /// The saves before this time can no longer be read. Both are in microseconds since 1970.
    pub(crate) fn cutoff(self, now: u64) -> u64 {
        match self {
            Self::None => u64::MAX,
            Self::For(time) => now.saturating_sub(micros(time)),
            Self::All => 0,
        }
    }

    /// A room has a chore if its history has a save from before this time. Dropping saves takes a checkpoint, so they are
    /// stored for up to an eighth longer.
    #[doc(hidden)]
    pub fn overdue(self, now: u64) -> u64 {
        match self {
            Self::For(time) => self.cutoff(now).saturating_sub(micros(time) / 8).max(1),
            other => other.cutoff(now).max(1),
        }
    }
}

/// Why work on a history has no result.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Setback {
    #[error("the room's history is being rewritten")]
    Outdated,
    #[error("{}", .0.detail)]
    Refused(Reason),
    #[error(transparent)]
    Storage(#[from] StorageError),
}

impl Setback {
    pub(crate) fn refused(code: ReasonCode, detail: impl Into<String>) -> Self {
        Self::Refused(Reason::new(code, detail))
    }

    fn damaged(cause: impl std::fmt::Display) -> Self {
        StorageError::Damaged(format!("the room's history: {cause}")).into()
    }
}
