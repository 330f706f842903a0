//! Which rows have joined which cells.

use foldhash::{HashMap, HashSet};
use syncline_wire::{Key, RoomName};

pub(super) type Address = (RoomName, Key);

#[derive(Debug, Default)]
pub(super) struct Links {
    targets: HashMap<RoomName, HashMap<Key, Vec<Address>>>,
    rows: HashMap<RoomName, HashMap<Key, HashSet<Address>>>,
}

impl Links {
    /// Replaces a row's links.
    pub(super) fn set(&mut self, row: Address, targets: Vec<Address>) {
        let of_room = self.targets.entry(row.0.clone()).or_default();
        for (room, key) in of_room.remove(&row.1).into_iter().flatten() {
            let cells = self.rows.entry(room).or_default();
            if cells.get_mut(&key).is_some_and(|rows| rows.remove(&row) && rows.is_empty()) {
                cells.remove(&key);
            }
        }
        for (room, key) in targets.iter().cloned() {
            self.rows.entry(room).or_default().entry(key).or_default().insert(row.clone());
        }
        of_room.extend((!targets.is_empty()).then_some((row.1, targets)));
    }

    pub(super) fn remove_rows_of(&mut self, room: &RoomName) {
        let keys =
            Vec::from_iter(self.targets.get(room).into_iter().flat_map(HashMap::keys).cloned());
        keys.into_iter().for_each(|key| self.set((room.clone(), key), Vec::new()));
    }

    pub(super) fn to_cell(
        &self,
        room: &RoomName,
        key: &Key,
    ) -> impl Iterator<Item = &Address> + use<'_> {
        self.rows.get(room).and_then(|cells| cells.get(key)).into_iter().flatten()
    }

    pub(super) fn to_room(&self, room: &RoomName) -> impl Iterator<Item = &Address> + use<'_> {
        self.rows.get(room).into_iter().flat_map(HashMap::values).flatten()
    }
}
