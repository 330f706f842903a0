//! The order of a list: a slot for each time that a node was put there, in [Fugue's order](crate::text::fugue).

use std::collections::BTreeMap;

use super::nodes::NodeIndex;
use crate::id::{Anchor, Id};
use crate::slots::{Slot, Slots};

/// A row of handles gets a shortcut if it is longer.
const SHORT_ROW: usize = 16;
const HANDLE: NodeIndex = NodeIndex::MAX;

#[derive(Clone)]
pub(super) struct List {
    pub slots: Slots,
    /// For each slot, its node or [`HANDLE`], and its own handle or 0.
    tenants: Vec<(NodeIndex, Slot)>,
    /// Prepending leaves a row of handles. These lead from the first of a row to a later one.
    shortcuts: BTreeMap<Slot, Slot>,
}

impl List {
    pub fn new() -> Self {
        Self { slots: Slots::new(), tenants: vec![(0, 0)], shortcuts: BTreeMap::new() }
    }

    pub fn get(&self, index: usize) -> Option<NodeIndex> {
        self.slots.at(index).map(|slot| self.tenants[slot as usize].0)
    }

    pub fn iter(&self) -> impl Iterator<Item = NodeIndex> {
        self.slots.filled().map(|slot| self.tenants[slot as usize].0)
    }

    /// What a new slot names so as to be right after `left`, or first for 0.
    pub fn anchor_after(&mut self, left: Slot) -> Anchor {
        let (first, after) = (self.slots.next(left), (left != 0).then(|| self.slots.id(left)));
        if first == 0 || after > Some(self.slots.id(first)) {
            return after.into();
        }
        let mut right = self.shortcuts.get(&first).copied().unwrap_or(first);
        let (mut last, mut count) = (right, 0);
        while self.tenants[right as usize].0 == HANDLE {
            (last, right, count) = (right, self.slots.next(right), count + 1);
        }
        self.shortcuts.extend((count > SHORT_ROW).then_some((first, last)));
        Anchor::Before(self.slots.id(right))
    }

    /// Adds an empty slot for a node. `neighbour` is the slot that `anchor` names.
    pub fn insert(&mut self, anchor: Anchor, neighbour: Slot, id: Id, node: NodeIndex) -> Slot {
        let origin = match anchor {
            Anchor::Before(_) if neighbour != 0 => self.handle_of(neighbour),
            _ => neighbour,
        };
        self.tenants.push((node, 0));
        self.slots.insert(origin, id)
    }

    fn handle_of(&mut self, slot: Slot) -> Slot {
        match self.tenants[slot as usize].1 {
            0 => {
                self.tenants.push((HANDLE, 0));
                self.tenants[slot as usize].1 = self.slots.insert_before(slot, self.slots.id(slot));
            }
            // A second insertion here may break a row.
            _ => self.shortcuts.clear(),
        }
        self.tenants[slot as usize].1
    }
}
