//! The frames of lazily-ipc v1, which mirror one graph of nodes and edges.

mod arena;
mod command;
mod crdt_sync;
mod graph;
mod payload;
mod permissions;
mod receipt;
mod table;

use serde::{Deserialize, Serialize};

pub use self::arena::{Arena, ArenaError};
pub use self::command::{
    CommandCancel, CommandEvent, CommandEventKind, CommandEvents, CommandPolicy, CommandProjection,
    CommandState, CommandStatus, CommandSubmit, Dedupe,
};
pub use self::crdt_sync::{CrdtOp, CrdtSync, Stamp};
pub use self::graph::{Delta, DeltaOp, Edge, Node, Snapshot};
pub use self::payload::{BlobBackend, BlobRef, NodeState, Payload};
pub use self::permissions::{Access, Denied, Permissions, Subject};
pub use self::receipt::{CausalReceipts, Receipt, ReceiptOutcome};
pub use self::table::BlobTable;
use crate::Epoch;
pub use crate::name::Id;

/// One message on a plain link.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Frame {
    /// The whole graph.
    Snapshot(Snapshot),
    /// The changes between two epochs.
    Delta(Delta),
    /// State for cells that have several writers.
    CrdtSync(CrdtSync),
    /// The receiver missed something.
    ResyncRequest(ResyncRequest),
    /// The receiver has committed something.
    OutboxAck(OutboxAck),
    /// What became of requests.
    CausalReceipts(CausalReceipts),
    /// A command.
    CommandSubmit(Box<CommandSubmit>),
    /// A request to give one up.
    CommandCancel(Box<CommandCancel>),
    /// The progress of commands.
    CommandEvents(CommandEvents),
    /// Where every command stands.
    CommandProjection(CommandProjection),
}

/// Asks for a [`Snapshot`], after a gap in the deltas.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ResyncRequest {
    /// The last epoch that the receiver applied.
    pub from_epoch: Epoch,
}

/// Tells the sender which frames it may forget.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct OutboxAck {
    /// The last epoch that the receiver committed.
    pub through_epoch: Epoch,
}
