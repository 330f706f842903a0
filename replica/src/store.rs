//! What the machines read from storage and write to it, as data.
//!
//! A store applies a commit whole or not at all, and reports success only once it is on disk.

mod history;
mod hub;
mod memory;
mod paging;
mod replica;
mod rows;
mod shared;
#[cfg(feature = "sqlite")]
pub mod sqlite;
mod stored_cells;
mod task;

pub(crate) use self::history::HistoryWrites;
pub use self::hub::{HubCommit, HubRoom};
pub use self::memory::MemoryStore;
pub(crate) use self::paging::NoReader;
pub(crate) use self::replica::{Extent, Renames};
pub use self::replica::{HeldRoom, ReplicaCommit, ReplicaRoom};
pub use self::rows::changes::{DeletedRows, PutRow, RowChanges};
pub(crate) use self::stored_cells::StoredCells;
pub use self::task::HubTask;
// What the rows hold, and how hubs share a store. Only Syncline's own crates may rely on these.
#[doc(hidden)]
pub use self::{
    history::{HistoryStore, RowKind},
    hub::{Decision, Edition, HubHead, KeyedVerdict, LogSegment, Term, WriterMark},
    paging::{CellReader, Found, Loading, Seek},
    replica::{AcceptedRecord, RoomHead},
    shared::{Attendee, Findings, Meeting, News, Refresh, SharedTask, Survey},
};
pub use crate::storage_error::StorageError;
#[doc(hidden)]
pub use crate::{
    cell::{CellMap, CellWrite, KeyRange},
    queued::{QueuedRun, QueuedSave, Stretch},
};
