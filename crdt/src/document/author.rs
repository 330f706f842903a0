//! Making local operations. Their callers have checked that they can be made.

use super::delta::{Action, At, Op, Recorded, Target, Vacated};
use super::moves::Late;
use super::nodes::{Body, NodeIndex};
use super::{Document, NodeKind};
use crate::id::Id;
use crate::revert::in_steps;
use crate::slots::Slot;
use crate::{Crdt, Delta, EditError, JsonValue, RichContent, RichText};

/// Where a node is to go.
#[derive(Clone, Copy)]
pub(super) enum Spot<'a> {
    /// Whatever is there goes.
    Key(NodeIndex, &'a str),
    /// Right after this slot of the list, or first for 0.
    After(NodeIndex, Slot),
}

/// What one edit may add to a counter, so that it takes few operations.
const MOST_ADDED: u128 = 1 << 70;

impl NodeKind {
    /// The kind that a value gets unless another is asked for.
    pub(super) fn of(value: &JsonValue) -> Self {
        match value {
            JsonValue::List(_) => Self::List,
            JsonValue::Map(_) => Self::Map,
            _ => Self::Value,
        }
    }

    /// Fails unless a node of this kind can read as `value`.
    pub(super) fn check(self, value: &JsonValue) -> Result<(), EditError> {
        let fits = match self {
            Self::RichText => return RichText::check_content(&RichContent::from_quill(value)?),
            Self::Text => value.as_str().is_some(),
            Self::Counter => {
                value.as_number().is_some_and(|sum: i128| sum.unsigned_abs() <= MOST_ADDED)
            }
            _ => self == Self::of(value),
        };
        if fits {
            Ok(())
        } else {
            Err(EditError::BadValue(format!("a {self} cannot hold this value").into()))
        }
    }
}

impl Document {
    /// How many operations an edit takes is not known beforehand, so it asks for more than any could use.
    pub(super) fn check_room(&self) -> Result<(), EditError> {
        self.clock.checked_add(1 << 40).ok_or(EditError::ClockExhausted)?;
        if self.has_room_for(1 << 28) { Ok(()) } else { Err(EditError::TooLarge) }
    }

    pub(super) fn author(&mut self, action: Action) -> NodeIndex {
        let op = Op { id: Id::new(self.clock + 1, self.peer), action };
        self.recording.note(|| Recorded::Op(op.clone()));
        self.reach(op.id);
        self.integrate(op, &mut Late::default())
    }

    /// For a node other than the root.
    pub(super) fn named(&self, node: NodeIndex) -> Id {
        self.name(node).expect("the root neither moves nor changes")
    }

    pub(super) fn slot_of(&self, node: NodeIndex) -> Slot {
        self.op(self.node(node).placement).slot
    }

    /// Removes all that is under a key, shown or not, but for one node.
    pub(super) fn vacate(&mut self, map: NodeIndex, key: &str, spared: Option<NodeIndex>) {
        let Some(entry) = self.entry(map, key) else { return };
        let (mut occupants, shown) = (entry.occupants.clone(), self.winner(entry));
        // With the shown one last, no other comes into view.
        occupants.sort_by_key(|node| Some(*node) == shown);
        occupants
            .into_iter()
            .filter(|node| Some(*node) != spared)
            .for_each(|node| self.remove_one(node));
    }

    /// Removes what a node hides, which would otherwise show when it leaves.
    fn remove_hidden_by(&mut self, node: NodeIndex) {
        if let Some((placement, At::Key(key, _))) = self.standing(node) {
            self.vacate(placement.parent, &key.clone(), Some(node));
        }
    }

    fn note_leaving(&mut self, node: NodeIndex) {
        if let Some((logged, At::Key(key, _))) = self.standing(node) {
            let (placement, parent, key) = (logged.op.id, self.name(logged.parent), key.clone());
            self.recording.note(|| Recorded::Vacated(Vacated { placement, parent, key }));
        }
    }

    fn remove_one(&mut self, node: NodeIndex) {
        self.note_leaving(node);
        let below = self.descendants(node).into_iter();
        let mut seen =
            Vec::from_iter(below.filter_map(|(_, below)| self.move_of(self.node(below).placement)));
        seen.sort_unstable();
        self.author(Action::Remove { node: self.named(node), seen });
    }

    pub(super) fn remove_node(&mut self, node: NodeIndex) {
        self.remove_hidden_by(node);
        self.remove_one(node);
    }

    fn target(&mut self, spot: Spot<'_>) -> Target {
        let (Spot::Key(parent, _) | Spot::After(parent, _)) = spot;
        let at = match (spot, self.body_mut(parent)) {
            (Spot::After(_, left), Body::List(list)) => At::Slot(list.anchor_after(left)),
            (Spot::Key(_, key), Body::Map(entries)) => {
                let generation = entries.get(key).map(|entry| entry.next_generation);
                generation.iter().for_each(|_| self.vacate(parent, key, None));
                At::Key(key.into(), generation.unwrap_or(0))
            }
            _ => unreachable!("a spot is of its parent's kind"),
        };
        Target { parent: self.name(parent), at }
    }

    pub(super) fn move_node(&mut self, node: NodeIndex, spot: Spot<'_>) {
        self.remove_hidden_by(node);
        self.note_leaving(node);
        let (to, revives) = (self.target(spot), self.standing(node).is_none());
        self.author(Action::Move { node: self.named(node), to, revives });
    }

    /// An empty node.
    pub(super) fn create_node(&mut self, spot: Spot<'_>, kind: NodeKind) -> NodeIndex {
        let to = self.target(spot);
        self.author(Action::Create { to, kind, value: JsonValue::Null })
    }

    /// A node that reads as `value`, which its kind [holds](NodeKind::check).
    pub(super) fn build(
        &mut self,
        spot: Spot<'_>,
        kind: NodeKind,
        value: &JsonValue,
    ) -> Result<NodeIndex, EditError> {
        if kind == NodeKind::Value {
            let to = self.target(spot);
            return Ok(self.author(Action::Create { to, kind, value: value.clone() }));
        }
        let node = self.create_node(spot, kind);
        match (kind, value) {
            (NodeKind::Map, JsonValue::Map(members)) => {
                for (key, member) in members {
                    self.build(Spot::Key(node, key), NodeKind::of(member), member)?;
                }
            }
            (NodeKind::List, JsonValue::List(items)) => {
                let mut left = 0;
                for item in items {
                    let item = self.build(Spot::After(node, left), NodeKind::of(item), item)?;
                    left = self.slot_of(item);
                }
            }
            _ => self.fill_leaf(node, value)?,
        }
        Ok(node)
    }

    /// Makes a node without children read as `value`, which its kind holds.
    pub(super) fn fill_leaf(
        &mut self,
        leaf: NodeIndex,
        value: &JsonValue,
    ) -> Result<(), EditError> {
        let node = self.named(leaf);
        match &self.node(leaf).body {
            Body::Counter(sum) => {
                let amounts = in_steps(value.as_number().unwrap_or(*sum) - sum);
                amounts.for_each(|amount| _ = self.author(Action::Add { node, amount }));
            }
            Body::Text(_) => {
                self.edit_leaf(leaf, |text| text.update_plain(value.as_str().unwrap_or_default()))?
            }
            Body::RichText(_) => {
                self.edit_leaf(leaf, |text| text.update(&RichContent::from_quill(value)?))?
            }
            _ => _ = self.author(Action::Set { node, value: value.clone(), age: 0 }),
        }
        Ok(())
    }

    pub(super) fn edit_leaf(
        &mut self,
        leaf: NodeIndex,
        edit: impl FnOnce(&mut RichText) -> Result<(), EditError>,
    ) -> Result<(), EditError> {
        let (clock, name) = (self.clock, self.named(leaf));
        let recorded = self.change_leaf(leaf, |text| {
            text.advance_clock(clock);
            text.record(edit)
        });
        let (edited, edits) = recorded.expect("its caller has checked the kind");
        if !edits.is_empty() {
            self.reach(Id::new(edits.last_counter(), self.peer));
            self.recording.note(|| Recorded::Leaf(name, edits));
        }
        edited
    }
}
