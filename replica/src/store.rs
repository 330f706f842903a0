//! What the machines read from storage and write to it, as data.
//!
//! A store applies a commit whole or not at all, and reports success only once it is on disk.

mod hub;
mod memory;
mod replica;
mod rows;
mod shared;
#[cfg(feature = "sqlite")]
pub mod sqlite;

use std::fmt;
use std::sync::Arc;

use syncline_wire::Key;
use syncline_wire::native::Cell;

pub use self::hub::{HubCommit, HubRoom, HubTask};
pub use self::memory::MemoryStore;
pub use self::replica::{HeldRoom, ReplicaCommit, ReplicaRoom};
pub use self::rows::changes::{DeletedRows, PutRow, RowChanges};

// What the rows hold, and how hubs share a store. Only Syncline's own crates may rely on these.
#[doc(hidden)]
pub use self::{
    hub::{Decision, KeyedVerdict, LogSegment, Term, WriterMark},
    replica::{KeptSaves, QueuedSave, RoomHead},
    shared::{Edition, Findings, Meeting, News, Refresh, SharedTask, Survey},
};
#[doc(hidden)]
pub use crate::authority::{ADMISSIONS_ROOM, close_admissions};

/// A change to the stored cells of a room.
#[doc(hidden)]
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum CellWrite {
    /// Store this in place of everything under its key.
    Replace(Arc<Cell>),
    /// The same where the store has no CRDT under the key, and so no deltas to forget.
    Put(Arc<Cell>),
    /// Store more of a CRDT.
    Append {
        /// How many of its deltas are stored already.
        after: usize,
        /// Its new revision, and further deltas.
        part: Cell,
    },
    /// Forget everything under this key.
    Remove(Key),
}

/// Why a store cannot be opened, read or written.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum StorageError {
    /// Reading or writing failed. It may work later.
    #[error("storage failed: {0}")]
    Failed(String),
    /// What was read makes no sense. It is left as it is.
    #[error("the stored data is damaged: {0}")]
    Damaged(String),
    /// A later release wrote it. It is left as it is.
    #[error(
        "{store} has format version {found}, and this release reads up to {supported}; upgrade Syncline"
    )]
    NewerFormat {
        /// Where it is.
        store: String,
        /// Its version.
        found: u32,
        /// The newest version that this release knows.
        supported: u32,
    },
    /// A hub's room was opened in a mesh, or the other way round.
    #[error("a room belongs to a hub or to a mesh, and this one is of the other kind")]
    OtherKind,
    /// It cannot serve as it is set up. Trying again will not help.
    #[error("{0}")]
    Unsuitable(String),
    /// Another process has it open.
    #[error("{0} is in use by another process")]
    InUse(String),
}

impl StorageError {
    pub(crate) fn damaged_cell(key: &Key, cause: impl fmt::Display) -> Self {
        Self::Damaged(format!("cell {key:?}: {cause}"))
    }
}
