//! A hub's storage.

use bytes::Bytes;
use syncline_wire::native::{Cell, Cursor, Digest, Reason, Span, WriterId};
use syncline_wire::{Epoch, RoomName};

use super::CellWrite;
use crate::Principal;

/// Work for a hub's store. A room has at most one task at a time.
#[derive(Debug)]
pub enum HubTask {
    /// Read a room, and pass it to [`Authority::loaded`](crate::Authority::loaded).
    Load(RoomName),
    /// Write this, and tell [`Authority::committed`](crate::Authority::committed).
    Commit(HubCommit),
}

/// Everything stored about a room. The default is a room that was never written.
#[derive(Clone, Debug, Default)]
pub struct HubRoom {
    /// Where the kept part of the log begins.
    pub horizon: Cursor,
    /// The log from there, in order.
    pub log: Vec<LogSegment>,
    /// The cells at the end of the log.
    pub cells: Vec<Cell>,
    /// Every writer's high-water mark.
    pub marks: Vec<WriterMark>,
    /// The sequence numbers below those marks that were not accepted.
    pub unaccepted: Vec<Unaccepted>,
}

/// What one batch of decisions changed in a room.
#[derive(Clone, Debug)]
pub struct HubCommit {
    /// The room.
    pub room: RoomName,
    /// Forget the segments that end at or before this.
    pub horizon: Cursor,
    /// Segments to add.
    pub log: Vec<LogSegment>,
    /// Changes to the cells.
    pub cells: Vec<CellWrite>,
    /// Marks to set.
    pub marks: Vec<WriterMark>,
    /// Records to add.
    pub unaccepted: Vec<Unaccepted>,
}

/// Saves that were accepted together.
#[derive(Clone, Debug)]
pub struct LogSegment {
    /// The epoch before them.
    pub base_epoch: Epoch,
    /// The cursor after them.
    pub cursor: Cursor,
    /// The delta that carries them, as the protobuf envelope that readers are sent.
    pub frame: Bytes,
}

/// How far a writer's saves have been decided.
#[derive(Clone, Debug)]
pub struct WriterMark {
    /// The writer.
    pub writer: WriterId,
    /// Who first used its id.
    pub principal: Principal,
    /// Its highest decided sequence number.
    pub through: u64,
}

/// Saves of one writer that are not in the log.
#[derive(Clone, Debug)]
pub struct Unaccepted {
    /// The writer.
    pub writer: WriterId,
    /// Their sequence numbers.
    pub span: Span,
    /// The answer that they get.
    pub reason: Reason,
    /// The digest of the save, if the hub saw it.
    pub digest: Option<Digest>,
}
