//! A store in memory, for tests and simulations.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::ops::RangeInclusive;

use bytes::Bytes;
use syncline_wire::RoomName;

use super::rows::{Damage, Decode, Encode, Row, Table, hub};
use super::{HeldRoom, HubCommit, HubRoom, ReplicaCommit, ReplicaRoom, StorageError};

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
        let held = |(name, room): (&RoomName, &Room)| {
            let ReplicaRoom { head, .. } = Decode::from_head(&room.head)?;
            Ok(HeldRoom { name: name.clone(), head })
        };
        self.0.iter().map(held).collect()
    }

    /// Lists a hub's rooms that have accepted a save.
    pub fn hub_rooms(&self) -> Result<Vec<RoomName>, StorageError> {
        let found =
            self.0.iter().map(|(name, room)| Ok(hub::exists(&room.head)?.then(|| name.clone())));
        found.filter_map(Result::transpose).collect()
    }

    /// Reads a replica's room.
    pub fn load_replica(&self, room: &RoomName) -> Result<ReplicaRoom, StorageError> {
        Ok(self.load(room)?)
    }

    /// Reads a hub's room.
    pub fn load_hub(&self, room: &RoomName) -> Result<HubRoom, StorageError> {
        Ok(self.load(room)?)
    }

    /// Writes a replica's commit.
    pub fn commit_replica(&mut self, commit: &ReplicaCommit) {
        self.commit(commit);
    }

    /// Writes a hub's commit.
    pub fn commit_hub(&mut self, commit: &HubCommit) {
        self.commit(commit);
    }

    /// The bytes in all of its rows.
    pub fn size(&self) -> usize {
        self.0.values().flat_map(|room| room.rows.values()).map(Bytes::len).sum()
    }

    fn load<R: Decode>(&self, name: &RoomName) -> Result<R, Damage> {
        let Some(stored) = self.0.get(name) else { return Ok(R::default()) };
        let mut room = R::from_head(&stored.head)?;
        for (&(kind, _, part), body) in &stored.rows {
            room.add(Row { kind, part, body: body.clone() })?;
        }
        Ok(room)
    }

    fn commit(&mut self, commit: &impl Encode) {
        let room = self.0.entry(commit.room().clone()).or_default();
        room.head = commit.head();
        let Ok(()) = commit.write(room);
    }
}

impl Table for Room {
    type Error = Infallible;

    fn put(&mut self, kind: u8, key: &str, part: u64, body: &[u8]) -> Result<(), Infallible> {
        self.rows.insert((kind, key.to_owned(), part), Bytes::copy_from_slice(body));
        Ok(())
    }

    fn delete(
        &mut self,
        kind: u8,
        key: &str,
        parts: RangeInclusive<u64>,
    ) -> Result<(), Infallible> {
        let [first, last] = [parts.start(), parts.end()].map(|part| (kind, key.to_owned(), *part));
        self.rows.extract_if(first..=last, |_, _| true).for_each(drop);
        Ok(())
    }
}
