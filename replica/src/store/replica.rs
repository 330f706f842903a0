//! A replica's storage.

use std::ops::RangeInclusive;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::sync::Arc;

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use syncline_crdt::rebase::Alias;
use syncline_wire::native::{Blob, Cell, Cursor, KindSet, Prefixes, SnapshotPage};
use syncline_wire::{Epoch, Key, RoomName};

use super::{CellReader, StoredCells};
use crate::cell::attachments::{self, named_by};
use crate::cell::{CellMap, CellWrite};
use crate::queued::Stretch;
use crate::{Archive, Draft, HubInfo, Lineage, Ticket};

/// What one retry has made in place of what its draft would have, by cell.
pub(crate) type Renames = Vec<(Key, Vec<Alias>)>;

/// Everything stored about a room, read back with [`with_head`](Self::with_head). The default is a room that was never written.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct ReplicaRoom {
    /// Where it stands.
    #[doc(hidden)]
    pub head: RoomHead,
    /// The hub's cells at the cursor.
    pub(crate) cells: CellMap,
    /// The unanswered saves, in order, among some that have ended: those before the head's first, and `dequeued`.
    pub(crate) queue: Vec<Stretch>,
    pub(crate) dequeued: Vec<RangeInclusive<Ticket>>,
    pub(crate) renames: Vec<Renames>,
    /// The returned saves, and the work that the app has kept.
    pub(crate) drafts: Vec<Draft>,
    /// The latest accepted saves, in order.
    pub(crate) kept: Vec<AcceptedRecord>,
    /// The pages of an unfinished snapshot, in order.
    #[doc(hidden)]
    pub pages: Vec<SnapshotPage>,
    /// What rewinds have set aside.
    pub(crate) archives: Vec<Archive>,
    /// In a mesh, the cells whose keys show another kind.
    pub(crate) shadowed: Vec<Cell>,
    pub(crate) extent: Extent,
    /// The pages of activity that it keeps, by number.
    pub(crate) activity: Vec<(u64, Bytes)>,
    /// Set if its cells are to be read as they are needed.
    pub(crate) stored: Option<StoredCells>,
    /// Set if `pages` have only what differs from the cells. Its rows outside these prefixes are then that snapshot's.
    pub(crate) filling: Option<Prefixes>,
}

// Its reader only reads.
impl UnwindSafe for ReplicaRoom {}
impl RefUnwindSafe for ReplicaRoom {}

/// Which cells of a room a replica has. The default is all.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Extent {
    /// What the app has asked for, and what the hub has last said that it may read.
    pub(crate) selected: Prefixes,
    pub(crate) readable: Prefixes,
    /// What it subscribes to, and so what any stored pages are of.
    pub(crate) followed: Prefixes,
    /// The part of that for which the confirmed cells are the hub's at the cursor. It has no others.
    pub(crate) held: Prefixes,
}

impl ReplicaRoom {
    /// Has the cells of a room that was loaded without them be read as they are needed.
    #[doc(hidden)]
    #[must_use]
    pub fn paged(self, room: RoomName, reader: Arc<dyn CellReader + Send>) -> Self {
        Self { stored: Some(StoredCells::new(reader, room)), ..self }
    }

    /// The blobs that its cells, queue, drafts and archives name.
    pub fn blobs(&self) -> impl Iterator<Item = Blob> {
        let archived = self.archives.iter().flat_map(|archive| archive.cells.iter());
        let cells = attachments::named_in(&self.cells).chain(archived.flat_map(named_by));
        let queued = self.queue.iter().filter_map(Stretch::alone).flat_map(|queued| queued.blobs());
        cells.chain(queued).chain(self.drafts.iter().flat_map(Draft::blobs))
    }
}

/// Where a room stands.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct RoomHead {
    /// How much of the hub's log is confirmed.
    pub cursor: Cursor,
    /// The hub's epoch when it last spoke of the room.
    pub heard: Epoch,
    /// Whether a hub has ever said what the room holds.
    pub is_ready: bool,
    /// The ticket that the next save gets.
    pub next_ticket: Ticket,
    /// Every save before this one has left the queue.
    pub first_pending: Ticket,
    /// How many saves are queued.
    pub pending: usize,
    /// How many drafts it has.
    pub drafts: usize,
    /// How many archives it has.
    pub archives: usize,
    /// Whether it belongs to a mesh.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_mesh: bool,
    /// See [`Room::lineage`](crate::Room::lineage).
    #[serde(default)]
    pub lineage: Lineage,
    /// The kinds of which it has every cell.
    #[serde(default)]
    pub kinds: KindSet,
    /// See [`Room::deleted_at`](crate::Room::deleted_at).
    #[serde(default)]
    pub deleted_at: Epoch,
}

/// What can be said of a stored room without opening it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct HeldRoom {
    /// The room.
    pub name: RoomName,
    /// Where it stands.
    #[doc(hidden)]
    pub head: RoomHead,
    /// In the one head that says so, what the replica knows of its hub.
    pub(crate) hub: HubInfo,
}

/// Accepted saves that left the queue in one commit. They are read only after a fork.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct AcceptedRecord {
    /// Counts these records.
    pub number: u64,
    /// The saves, encoded.
    pub saves: Bytes,
}

/// What changed in a room since its last commit. Store its [`rows`](Self::rows).
///
/// After a failure the same commit comes again, so applying one twice must be harmless.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ReplicaCommit {
    /// The room.
    pub room: RoomName,
    /// Where it now stands.
    #[doc(hidden)]
    pub head: RoomHead,
    /// Changes to the confirmed cells.
    #[doc(hidden)]
    pub cells: Vec<CellWrite>,
    /// Forget the queued saves from this one on. `enqueued` has those that remain.
    pub(crate) requeued: Option<Ticket>,
    /// Saves that join the queue.
    #[doc(hidden)]
    pub enqueued: Vec<Stretch>,
    /// Saves that leave it.
    #[doc(hidden)]
    pub dequeued: Vec<Ticket>,
    /// Drafts to add.
    #[doc(hidden)]
    pub drafted: Vec<Draft>,
    /// Drafts to remove.
    #[doc(hidden)]
    pub discarded: Vec<Ticket>,
    /// Whether to forget what earlier retries have renamed, and what these ones have.
    pub(crate) forgets_renames: bool,
    pub(crate) renames: Vec<(Ticket, Renames)>,
    /// Forget the kept saves with numbers below this.
    pub(crate) kept_from: Option<u64>,
    /// Accepted saves to keep.
    #[doc(hidden)]
    pub kept: Option<AcceptedRecord>,
    /// Forget the snapshot pages from this position on, and put these in their place.
    pub(crate) pages: Option<(usize, Vec<SnapshotPage>)>,
    /// Archives to add.
    #[doc(hidden)]
    pub archived: Vec<Archive>,
    /// Archives to remove.
    pub(crate) unarchived: Vec<Ticket>,
    /// Shadowed cells to set.
    #[doc(hidden)]
    pub shadowed: Vec<Cell>,
    /// Forget all cells outside these prefixes, before any are written. Only a paged room has it, so it is not among the [`rows`](Self::rows).
    pub(crate) sweep: Option<Prefixes>,
    /// What to note of the pages from now on.
    pub(crate) filling: Option<Option<Prefixes>>,
    /// Pages of activity to keep, and to forget.
    pub(crate) activity: Vec<(u64, Bytes)>,
    pub(crate) dropped_activity: Vec<u64>,
    /// Its new extent.
    pub(crate) extent: Option<Extent>,
    /// What the replica knows of its hub from now on.
    pub(crate) hub: HubInfo,
}

impl ReplicaCommit {
    pub(crate) fn new(room: RoomName, head: RoomHead) -> Self {
        Self {
            room,
            head,
            cells: Vec::new(),
            enqueued: Vec::new(),
            dequeued: Vec::new(),
            drafted: Vec::new(),
            discarded: Vec::new(),
            kept_from: None,
            kept: None,
            pages: None,
            archived: Vec::new(),
            unarchived: Vec::new(),
            shadowed: Vec::new(),
            hub: HubInfo::default(),
            extent: None,
            activity: Vec::new(),
            dropped_activity: Vec::new(),
            sweep: None,
            filling: None,
            requeued: None,
            forgets_renames: false,
            renames: Vec::new(),
        }
    }
}
