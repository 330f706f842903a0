//! What a query tells.

use std::collections::BTreeMap;

use serde::Serialize;
use syncline_wire::native::Json;
use syncline_wire::{Key, RoomName};

use crate::CellValue;

/// A cell that a query shows.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Row {
    /// Its room.
    pub room: RoomName,
    /// Its key.
    pub key: Key,
    /// What it holds.
    pub value: CellValue,
    /// By field, the joined cells that exist.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub joined: BTreeMap<String, CellValue>,
}

/// The matches that have one value in a field.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Group {
    /// That value.
    pub value: Json,
    /// How many they are.
    pub count: usize,
    /// By field, the sum of their numbers. It is `null` while one of those has a digit over 400 places from the point.
    pub sums: BTreeMap<String, Json>,
}

/// One step of a list. Its indexes count in the list as the steps before it have left that.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(tag = "change", rename_all = "snake_case")]
#[allow(missing_docs)]
pub enum ListChange<T> {
    /// An item has come.
    Insert { index: usize, item: T },
    /// One has changed in its place.
    Update { index: usize, item: T },
    /// One has left `from`, and is now at `index`. It may have changed too.
    Move { from: usize, index: usize, item: T },
    /// One has gone.
    Remove { index: usize, item: T },
}

impl<T> ListChange<T> {
    /// The item as it now is, or as it last was.
    pub fn item(&self) -> &T {
        let (Self::Insert { item, .. }
        | Self::Update { item, .. }
        | Self::Move { item, .. }
        | Self::Remove { item, .. }) = self;
        item
    }

    /// Takes the step in a list that has taken all before it.
    ///
    /// # Panics
    ///
    /// If the list is too short for it.
    pub fn apply(self, list: &mut Vec<T>) {
        match self {
            Self::Insert { index, item } => list.insert(index, item),
            Self::Update { index, item } => list[index] = item,
            Self::Move { from, index, item } => {
                list.remove(from);
                list.insert(index, item);
            }
            Self::Remove { index, .. } => _ = list.remove(index),
        }
    }
}

/// The steps from one result of a query to the next. Each result shows only whole saves.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct QueryUpdate {
    /// Those of its rows.
    pub rows: Vec<ListChange<Row>>,
    /// Those of its groups, which are sorted by their values.
    pub groups: Vec<ListChange<Group>>,
    /// How many cells match now, whatever the limit.
    pub count: usize,
}
