//! A store in memory, for tests and simulations.

use std::collections::BTreeMap;

use bytes::Bytes;
use syncline_wire::RoomName;

use super::hub::{HubCommit, HubRoom};
use super::replica::{HeldRoom, ReplicaCommit, ReplicaRoom};
use super::rows::changes::{DeletedRows, PutRow, RowChanges};
use super::rows::{Damage, Decode, Encode, Row, start_whole};
use super::{CellReader, Edition, Found, HistoryStore, HubHead, KeyRange, Loading, RowKind, Seek};
use crate::storage_error::StorageError;

/// A hub's or a replica's rooms, in the bytes that a durable store would hold. A clone is a backup.
#[derive(Clone, Debug, Default)]
pub struct MemoryStore(BTreeMap<RoomName, Room>);

#[derive(Clone, Debug, Default)]
struct Room {
    head: Vec<u8>,
    rows: BTreeMap<(u8, String, u64), Bytes>,
}

impl MemoryStore {
    /// Lists a replica's rooms.
    pub fn replica_rooms(&self) -> Result<Vec<HeldRoom>, StorageError> {
        self.0.iter().map(|(name, room)| HeldRoom::new(name.clone(), &room.head)).collect()
    }

    /// Lists a hub's rooms that have accepted a save.
    pub fn hub_rooms(&self) -> Result<Vec<RoomName>, StorageError> {
        let heads = self.hub_heads()?.into_iter();
        Ok(heads.filter(|(_, head)| head.exists()).map(|(name, _)| name).collect())
    }

    /// Lists all of them.
    #[doc(hidden)]
    pub fn hub_heads(&self) -> Result<Vec<(RoomName, HubHead)>, StorageError> {
        self.0.iter().map(|(name, room)| Ok((name.clone(), HubHead::read(&room.head)?))).collect()
    }

    /// Reads a replica's room.
    pub fn load_replica(&self, room: &RoomName) -> Result<ReplicaRoom, StorageError> {
        Ok(self.load(room, start_whole)?)
    }

    /// The same without its cells, to be [paged](ReplicaRoom::paged).
    #[doc(hidden)]
    pub fn load_bare(&self, room: &RoomName) -> Result<ReplicaRoom, StorageError> {
        Ok(self.load(room, ReplicaRoom::start_bare)?)
    }

    /// Reads a hub's room.
    pub fn load_hub(&self, room: &RoomName) -> Result<HubRoom, StorageError> {
        Ok(self.load(room, start_whole)?)
    }

    /// Reads as much of it as is wanted.
    #[doc(hidden)]
    pub fn load_part(&self, room: &RoomName, loading: Loading) -> Result<HubRoom, StorageError> {
        Ok(self.load(room, |head| HubRoom::start(head, loading))?)
    }

    /// Writes a replica's commit.
    pub fn commit_replica(&mut self, commit: &ReplicaCommit) {
        self.commit(&commit.room, commit.swept(), commit.rows());
    }

    /// Writes a hub's commit.
    pub fn commit_hub(&mut self, commit: &HubCommit) {
        self.commit(&commit.room, commit.swept(), commit.rows());
    }

    /// The kind and the body of each of a room's rows, in order.
    #[doc(hidden)]
    pub fn bodies(&self, room: &RoomName) -> Vec<(u8, Bytes)> {
        let rows = self.0.get(room).into_iter().flat_map(|room| &room.rows);
        rows.map(|((kind, ..), body)| (*kind, body.clone())).collect()
    }

    /// The bytes in all of its rows.
    pub fn size(&self) -> usize {
        self.0.values().flat_map(|room| room.rows.values()).map(Bytes::len).sum()
    }

    fn load<R: Decode>(
        &self,
        name: &RoomName,
        start: impl FnOnce(Option<&[u8]>) -> Result<R, Damage>,
    ) -> Result<R, Damage> {
        let Some(stored) = self.0.get(name) else { return start(None) };
        let mut room = start(Some(&stored.head))?;
        for (&(kind, _, part), body) in stored.rows.range((room.first_kind(), String::new(), 0)..) {
            room.add(Row { kind, part, body: body.clone() })?;
        }
        Ok(room)
    }

    fn commit(
        &mut self,
        name: &RoomName,
        swept: Vec<KeyRange>,
        RowChanges { head, deleted, put }: RowChanges,
    ) {
        let room = self.0.entry(name.clone()).or_default();
        room.head = head;
        for KeyRange { from, until } in swept {
            room.rows.extract_if((Found::KIND, from, 0)..end_of(until), |_, _| true).for_each(drop);
        }
        for DeletedRows { kind, key, parts } in deleted {
            let [first, last] = [parts.start(), parts.end()].map(|part| (kind, key.clone(), *part));
            room.rows.extract_if(first..=last, |_, _| true).for_each(drop);
        }
        room.rows.extend(
            put.into_iter()
                .map(|PutRow { kind, key, part, body }| ((kind, key, part), body.into())),
        );
    }
}

/// The address after the rows of all cells before a key.
fn end_of(until: Option<String>) -> (u8, String, u64) {
    until.map_or((Found::KIND + 1, String::new(), 0), |end| (Found::KIND, end, 0))
}

impl CellReader for MemoryStore {
    fn read(
        &self,
        room: &RoomName,
        _: Edition,
        seeks: Vec<Seek>,
    ) -> Result<Option<Vec<Found>>, StorageError> {
        let none = BTreeMap::new();
        let rows = self.0.get(room).map_or(&none, |room| &room.rows);
        let row = |((kind, key, part), body): (&(u8, String, u64), &Bytes)| {
            Ok((key.clone(), Row { kind: *kind, part: *part, body: body.clone() }))
        };
        let answer = |seek: Seek| {
            let start = (Found::KIND, seek.range.from.clone(), 0);
            let end = end_of(seek.range.until.clone().filter(|_| seek.is_backward));
            match (rows.range(start..end).map(row), seek.is_backward) {
                (rows, true) => seek.answer(rows.rev(), StorageError::from),
                (rows, false) => seek.answer(rows, StorageError::from),
            }
        };
        seeks.into_iter().map(answer).collect::<Result<_, _>>().map(Some)
    }

    fn history(&self) -> &dyn HistoryStore {
        self
    }
}

impl HistoryStore for MemoryStore {
    fn rows(
        &self,
        room: &RoomName,
        kind: RowKind,
        first: u64,
        bytes: usize,
    ) -> Result<Vec<(u64, Bytes)>, StorageError> {
        let at = |part| (kind as u8, String::new(), part);
        let rows =
            self.0.get(room).into_iter().flat_map(|room| room.rows.range(at(first)..=at(u64::MAX)));
        RowKind::enough(rows.map(|((.., part), body)| Ok((*part, body.clone()))), bytes)
    }
}
