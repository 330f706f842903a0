//! The stored format. A room is a head and a set of rows, each with an address and a body, so a
//! store needs no more than an ordered table and a transaction.

pub(super) mod cells;
pub(super) mod changes;
pub(super) mod hub;
mod queue;
mod relay;
mod replica;

use std::fmt::Display;
use std::ops::RangeInclusive;

use bytes::Bytes;
use serde::Serialize;
use serde::de::DeserializeOwned;
use syncline_wire::Protobuf;

use crate::cell::KeyRange;
use crate::storage_error::StorageError;

/// What a row holds. The numbers are stored.
pub(super) mod kind {
    pub const CELL: u8 = 1;
    pub const QUEUED: u8 = 2;
    pub const DRAFT: u8 = 3;
    pub const KEPT: u8 = 4;
    pub const PAGE: u8 = 5;
    pub const ARCHIVE: u8 = 6;
    pub const SEGMENT: u8 = 7;
    pub const TERM: u8 = 8;
    pub const MARK: u8 = 9;
    pub const DECISION: u8 = 10;
    pub const KEYED: u8 = 11;
    pub const SHADOWED: u8 = 12;
    pub const DEQUEUED: u8 = 13;
    pub const RENAMES: u8 = 14;
    pub const EXTENT: u8 = 15;
    pub const FILLING: u8 = 16;
    pub const HISTORY_INDEX: u8 = 17;
    pub const HISTORY: u8 = 18;
    pub const ACTIVITY: u8 = 19;
}

/// The greatest part, which databases with signed integers can hold.
const LAST_PART: u64 = i64::MAX as u64;

/// A row as it is read. A store gives them in order of kind, key and part.
pub(super) struct Row {
    pub(super) kind: u8,
    pub(super) part: u64,
    pub(super) body: Bytes,
}

/// One room's rows, within a transaction. A commit deletes no row that it has put, so deletions may go first.
pub(super) trait Table {
    type Error;

    fn put(&mut self, kind: u8, key: &str, part: u64, body: &[u8]) -> Result<(), Self::Error>;

    fn delete(
        &mut self,
        kind: u8,
        key: &str,
        parts: RangeInclusive<u64>,
    ) -> Result<(), Self::Error>;
}

/// A commit of either side.
pub(super) trait Encode {
    #[cfg(feature = "sqlite")]
    fn room(&self) -> &syncline_wire::RoomName;
    fn head(&self) -> Vec<u8>;

    /// The keys whose cells go first.
    fn swept(&self) -> Vec<KeyRange> {
        Vec::new()
    }

    fn write<T: Table>(&self, table: &mut T) -> Result<(), T::Error>;
}

/// A room of either side. The default is one that was never written.
pub(super) trait Decode: Default {
    fn from_head(head: &[u8]) -> Result<Self, Damage>;
    fn add(&mut self, row: Row) -> Result<(), Damage>;

    /// The lowest kind of row that it takes.
    fn first_kind(&self) -> u8 {
        0
    }

    /// Set if it needs no rows of history, nor those of the log before this part.
    #[cfg(feature = "sqlite")]
    fn first_of_log(&self) -> Option<u64> {
        None
    }
}

/// A room that takes all its rows, from its head if it has one.
pub(super) fn start_whole<R: Decode>(head: Option<&[u8]>) -> Result<R, Damage> {
    head.map_or_else(|| Ok(R::default()), R::from_head)
}

/// What is wrong with stored bytes.
pub(super) struct Damage(pub(super) String);

impl<E: Display> From<E> for Damage {
    fn from(cause: E) -> Self {
        Self(cause.to_string())
    }
}

impl From<Damage> for StorageError {
    fn from(Damage(cause): Damage) -> Self {
        Self::Damaged(cause)
    }
}

fn to_json(value: &impl Serialize) -> Vec<u8> {
    serde_json::to_vec(value).expect("stored records have only string keys")
}

/// A line of JSON, and then bytes.
fn labelled(mut label: Vec<u8>, bytes: &[u8]) -> Vec<u8> {
    label.reserve_exact(1 + bytes.len());
    label.push(b'\n');
    label.extend_from_slice(bytes);
    label
}

impl Row {
    fn json<T: DeserializeOwned>(&self) -> Result<T, Damage> {
        Ok(serde_json::from_slice(&self.body)?)
    }

    fn protobuf<T: Protobuf>(self) -> Result<T, Damage> {
        Ok(T::from_own_protobuf(self.body)?)
    }

    /// Takes the line of JSON off a [`labelled`] body.
    fn take_label<T: DeserializeOwned>(&mut self) -> Result<T, Damage> {
        let end = self.body.iter().position(|byte| *byte == b'\n').ok_or("a row has no label")?;
        Ok(serde_json::from_slice(&self.body.split_to(end + 1))?)
    }

    fn unknown(&self) -> Damage {
        format_args!("a row is of the unknown kind {}", self.kind).into()
    }
}
