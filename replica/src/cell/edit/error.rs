//! Why an edit is refused before it becomes a save.

use syncline_wire::native::{BadMessage, JsonError};
use syncline_wire::{Key, NameError, RoomName};

use crate::Ticket;
use crate::cell::value::CellKind;

/// Why an edit was not made. Nothing of its transaction is shown or stored.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum EditError {
    /// The app's own reason for abandoning a transaction.
    #[error("{0}")]
    Abandoned(String),
    /// A key or a name breaks the rules.
    #[error("bad key: {0}")]
    Key(#[from] NameError),
    /// A save's message is empty or too long.
    #[error(transparent)]
    Message(BadMessage),
    /// The value has no JSON form.
    #[error("bad value: {0}")]
    Value(#[from] JsonError),
    /// The replica does not sync this key or prefix, so it cannot tell what is there.
    #[error(
        "{0:?} is not synced: it is not selected, not fetched yet, or not readable with this token"
    )]
    NotSynced(String),
    /// The replica has failed to read a cell from its store, so nothing may rest on what it has read.
    #[error("{0}")]
    Storage(String),
    /// A selection has too many prefixes.
    #[error("a selection has at most {limit} prefixes")]
    TooManyPrefixes {
        /// The limit.
        limit: usize,
    },
    /// The cell takes other edits.
    #[error("{key:?} is a {actual} cell, not a {wanted} cell; delete it first to change its kind")]
    WrongKind {
        /// The cell.
        key: Key,
        /// Its kind.
        actual: CellKind,
        /// The kind that the edit needs.
        wanted: CellKind,
    },
    /// The CRDT refused, as for a position past the end of a text.
    #[error("cannot edit {key:?}: {cause}")]
    Refused {
        /// The cell.
        key: Key,
        /// Why.
        cause: syncline_crdt::EditError,
    },
    /// The stored cell is damaged.
    #[error("the stored form of {0:?} is unreadable")]
    Unreadable(Key),
    /// No longer returned: a prediction may make any edit.
    #[error("a prediction cannot edit the CRDT {0:?}")]
    Unpredictable(Key),
    /// The save is over [`Limits::save_bytes`](crate::Limits::save_bytes).
    #[error("the save has {bytes} bytes or more, and the limit is {limit}; split it")]
    TooLarge {
        /// Its size, as far as it had got.
        bytes: usize,
        /// The limit.
        limit: usize,
    },
    /// The queue and the drafts are at [`Limits::queue_bytes`](crate::Limits::queue_bytes).
    #[error(
        "the room's queue and drafts are at their limit of {limit} bytes; sync, or discard drafts"
    )]
    QueueFull {
        /// The limit.
        limit: usize,
    },
    /// A mesh room has no hub to arbitrate, so it holds only CRDT cells, and its saves have no terms.
    #[error(
        "a mesh room has only CRDT cells, without moves, conditions, terms or drafts; `assign` sets a register"
    )]
    NeedsHub,
    /// A mesh room, or a cell in it, is at its limit.
    #[error("the mesh room or the cell is at its limit of {limit} bytes")]
    Full {
        /// The limit.
        limit: usize,
    },
    /// A presence is over [`Limits::presence_bytes`](crate::Limits::presence_bytes).
    #[error("the presence has {bytes} bytes, and the limit is {limit}")]
    PresenceTooLarge {
        /// Its size.
        bytes: usize,
        /// The limit.
        limit: usize,
    },
    /// The room has no draft with this id.
    #[error("there is no draft {0}")]
    NoSuchDraft(Ticket),
    /// A save is tied to one that was never made.
    #[error("there is no save {0}")]
    NoSuchSave(Ticket),
    /// A draft edits what another one has created.
    #[error("draft {draft} edits what draft {base} creates; retry that one first")]
    NeedsDraft {
        /// The draft that was retried.
        draft: Ticket,
        /// The other.
        base: Ticket,
    },
    /// The characters, items or nodes that a draft edits are no longer in this cell.
    #[error("what the draft edits is no longer in {0:?}; make its edits anew, and discard it")]
    Gone(Key),
    /// There is no cell to move.
    #[error("there is no cell {0:?} to move")]
    NoSuchCell(Key),
    /// A cell cannot move to the key of another.
    #[error("there is a cell {0:?} already; delete it first to move another there")]
    Occupied(Key),
    /// An undo manager's options leave it nothing to do.
    #[error("an undo manager needs a key, a prefix or a mutator to cover, and a limit above 0")]
    IdleUndoManager,
    /// A selection is not within a text.
    #[error("{0:?} has no text with those positions")]
    NoSuchSelection(Key),
    /// The room has no archive with this id.
    #[error("there is no archive {0}")]
    NoSuchArchive(Ticket),
    /// Code that runs inside an edit, a view or a held read of a room has tried to edit that room.
    #[error(
        "the room {0:?} cannot be edited from inside a closure that is reading or editing it; use the transaction, or edit afterwards"
    )]
    Nested(RoomName),
    /// The closures of two threads have each used the other's room, and this edit has given way.
    #[error(
        "the edit of {0:?} and a closure on another thread each needed the other's room; make it again"
    )]
    Deadlock(RoomName),
    /// The room has not been opened.
    #[error("the room {0:?} is not open")]
    NotOpen(RoomName),
    /// A save says which call undoes it, and is not a call that could be made again.
    #[error(
        "only a call can be undone by another, and not if it has an idempotency key or a lease, or is kept as a draft"
    )]
    NotUndoable,
}
