//! A replica's storage.

use std::sync::Arc;

use syncline_wire::native::{Cell, Cursor, Save};
use syncline_wire::{Epoch, RoomName};

use super::CellWrite;
use crate::{Draft, Edit, Ticket};

/// Everything stored about a room. The default is a room that was never written.
#[derive(Clone, Debug, Default)]
pub struct ReplicaRoom {
    /// Where it stands.
    pub head: RoomHead,
    /// The hub's cells at the cursor.
    pub cells: Vec<Cell>,
    /// The unanswered saves, in order.
    pub queue: Vec<QueuedSave>,
    /// The returned saves.
    pub drafts: Vec<Draft>,
}

/// Where a room stands.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct RoomHead {
    /// How much of the hub's log is confirmed.
    pub cursor: Cursor,
    /// The hub's epoch when it last spoke of the room.
    pub heard: Epoch,
    /// The ticket that the next save gets.
    pub next_ticket: Ticket,
}

/// What can be said of a stored room without opening it.
#[derive(Clone, Debug)]
pub struct HeldRoom {
    /// The room.
    pub name: RoomName,
    /// Where it stands.
    pub head: RoomHead,
    /// How many saves are queued.
    pub pending: usize,
    /// How many drafts it has.
    pub drafts: usize,
}

/// A save that the hub has not answered.
#[derive(Clone, Debug)]
pub struct QueuedSave {
    /// Its place in the queue.
    pub ticket: Ticket,
    /// What the hub is sent.
    pub save: Save,
    /// What the app asked for, which a draft would keep.
    pub edits: Vec<Edit>,
}

/// What changed in a room since its last commit. Apply the fields in order.
///
/// After a failure the same commit comes again, so applying one twice must be harmless.
#[derive(Clone, Debug)]
pub struct ReplicaCommit {
    /// The room.
    pub room: RoomName,
    /// Where it now stands.
    pub head: RoomHead,
    /// Changes to the confirmed cells.
    pub cells: Vec<CellWrite>,
    /// Saves that join the queue.
    pub enqueued: Vec<Arc<QueuedSave>>,
    /// Saves that leave it.
    pub dequeued: Vec<Ticket>,
    /// Drafts to add.
    pub drafted: Vec<Draft>,
    /// Drafts to remove.
    pub discarded: Vec<Ticket>,
}
