//! What each operation does, once it is known to apply.

use foldhash::HashMap;

use super::check::News;
use super::delta::{Action, At, DocumentDelta, Op, Target};
use super::list::List;
use super::moves::Late;
use super::nodes::{Body, Logged, Node, NodeIndex, OpIndex, ROOT, Write, shared_id};
use super::{Document, DocumentPatch, NodeKind};
use crate::id::Id;
use crate::slots::Slot;
use crate::{Crdt, JsonValue, RichText};

impl Document {
    pub(super) fn take_in(&mut self, News { ops, leaves }: News<'_>, delta: &DocumentDelta) {
        let mut late = Late::default();
        ops.into_iter().for_each(|op| _ = self.integrate(op.clone(), &mut late));
        self.replay(late);
        for (name, edits) in leaves {
            if let Some(leaf) = self.created_by(name) {
                self.change_leaf(leaf, |text| text.apply(&edits));
            }
        }
        delta.links.iter().for_each(|link| self.reach(Id::new(link.to, link.peer)));
    }

    /// Returns the node that the operation is about. What is out of order is left in `late`.
    pub(super) fn integrate(&mut self, mut op: Op, late: &mut Late) -> NodeIndex {
        let named = |name: Option<Id>| {
            name.map_or(ROOT, |name| self.created_by(name).expect("it was checked"))
        };
        let (node, parent) =
            (named(op.action.node()), named(op.action.target().and_then(|to| to.parent)));
        self.note_change(&op, node);
        let (id, index) = (op.id, self.ops.len() as OpIndex);
        let node = match &mut op.action {
            Action::Set { value, age, .. } => {
                self.write(node, std::mem::take(value), Write { rank: id.counter - *age, by: id });
                return node;
            }
            Action::Create { to, kind, value } => {
                self.node_for(id, (parent, to), *kind, std::mem::take(value))
            }
            _ => node,
        };
        let slot = op.action.target().map_or(0, |to| self.make_place(id, (parent, to), node, late));
        self.authors.entry(id.peer).or_default().ops.push((id.counter, index));
        self.ops.push(Logged { op, node, parent, slot, displaced: index });
        match self.op(index).op.action {
            Action::Create { .. } if self.node(node).creation == index => self.appear(node, parent),
            Action::Move { .. } | Action::Remove { .. } => self.schedule(index, late),
            Action::Add { amount, .. } => self.count(node, amount),
            _ => {}
        }
        node
    }

    /// A new node for the next operation of the log, or the one that another peer has created there.
    fn node_for(
        &mut self,
        id: Id,
        (parent, to): (NodeIndex, &Target),
        kind: NodeKind,
        value: JsonValue,
    ) -> NodeIndex {
        let (new, shared) =
            (self.nodes.len() as NodeIndex, shared_id(self.node(parent).id, &to.at, kind));
        let node = shared.map_or(new, |shared| *self.shared.entry(shared).or_insert(new));
        if let Some(Node { earliest, .. }) = self.nodes.get_mut(node as usize) {
            *earliest = id.min(*earliest);
            return node;
        }
        let body = match kind {
            NodeKind::Value => Body::Value(value, Write { rank: id.counter, by: id }),
            NodeKind::Counter => Body::Counter(0),
            NodeKind::Text => Body::Text(Box::new(RichText::new(self.peer))),
            NodeKind::RichText => Body::RichText(Box::new(RichText::new(self.peer))),
            NodeKind::List => Body::List(Box::new(List::new())),
            NodeKind::Map => Body::Map(HashMap::default()),
        };
        let creation = self.ops.len() as OpIndex;
        self.nodes.push(Node {
            id: shared.unwrap_or(id),
            creation,
            earliest: id,
            placement: creation,
            body,
        });
        new
    }

    /// Makes the key or the slot that an operation aims at, whether or not the node gets there.
    fn make_place(
        &mut self,
        id: Id,
        (parent, to): (NodeIndex, &Target),
        node: NodeIndex,
        late: &mut Late,
    ) -> Slot {
        let neighbour = if let At::Slot(anchor) = to.at {
            anchor.id().and_then(|id| self.find_op(id))
        } else {
            None
        };
        let neighbour = neighbour
            .map(|op| self.op(op))
            .filter(|op| op.parent == parent)
            .map_or(0, |op| op.slot);
        match (&to.at, self.body_mut(parent)) {
            (At::Slot(anchor), Body::List(list)) => {
                return list.insert(*anchor, neighbour, id, node);
            }
            (At::Key(key, generation), Body::Map(entries)) => {
                let entry = entries.entry(key.clone()).or_default();
                entry.next_generation = entry.next_generation.max(generation + 1);
                if entry.is_contested {
                    self.reconsider_from(id, late);
                }
            }
            _ => {}
        }
        0
    }

    fn appear(&mut self, node: NodeIndex, parent: NodeIndex) {
        self.settle(node, true);
        self.note_creation(node, parent);
        self.note_relocation(node, None);
    }

    fn write(&mut self, node: NodeIndex, new: JsonValue, by: Write) {
        if let Body::Value(value, writer) = self.body_mut(node)
            && by > *writer
        {
            (*value, *writer) = (new, by);
            self.note_patch(node, |this, path| DocumentPatch::Set {
                path,
                value: this.value_of(node, 0),
            });
        }
    }

    fn count(&mut self, node: NodeIndex, amount: i64) {
        // The log holds too few operations to overflow it.
        if let Body::Counter(sum) = self.body_mut(node) {
            *sum += i128::from(amount);
        }
        self.note_patch(node, |_, path| DocumentPatch::Add { path, amount });
    }
}
