//! Every place that an item has ever had, in order.
//!
//! This is a treap whose nodes know their parents, so a slot can be found by index or give its
//! index, both in O(log n).

use std::hash::{BuildHasher, RandomState};

use crate::id::Id;

/// A slot's number, which never changes. 0 stands for none.
pub(crate) type Slot = u32;

const LEFT: usize = 0;
const RIGHT: usize = 1;

#[derive(Clone, Debug)]
pub(crate) struct Slots {
    nodes: Vec<Node>,
    root: Slot,
    /// Unknown to peers, so that none can craft a deep tree. It has no effect on the order.
    random: u64,
}

#[derive(Clone, Debug)]
struct Node {
    id: Id,
    /// The slot with the least id in the subtree, which lets an insertion skip many concurrent ones at once.
    least: Slot,
    children: [Slot; 2],
    parent: Slot,
    /// The filled slots in the subtree.
    count: u32,
    is_filled: bool,
}

impl Slots {
    pub fn new() -> Self {
        let none =
            Node { id: Id::MAX, least: 0, children: [0; 2], parent: 0, count: 0, is_filled: false };
        Self { nodes: vec![none], root: 0, random: RandomState::new().hash_one(0) | 1 }
    }

    fn node(&self, slot: Slot) -> &Node {
        &self.nodes[slot as usize]
    }

    fn node_mut(&mut self, slot: Slot) -> &mut Node {
        &mut self.nodes[slot as usize]
    }

    pub fn len(&self) -> usize {
        self.node(self.root).count as usize
    }

    pub fn id(&self, slot: Slot) -> Id {
        self.node(slot).id
    }

    fn least(&self, subtree: Slot) -> Id {
        self.id(self.node(subtree).least)
    }

    fn priority(&self, slot: Slot) -> u64 {
        let mixed = u64::from(slot).wrapping_mul(self.random);
        (mixed ^ mixed >> 32).wrapping_mul(0xd134_2543_de82_ef95)
    }

    /// The filled slot at `index`.
    pub fn at(&self, mut index: usize) -> Option<Slot> {
        let mut slot = self.root;
        while slot != 0 {
            let node = self.node(slot);
            match index.checked_sub(self.node(node.children[LEFT]).count as usize) {
                None => slot = node.children[LEFT],
                Some(0) if node.is_filled => return Some(slot),
                Some(rest) => {
                    (slot, index) = (node.children[RIGHT], rest - usize::from(node.is_filled))
                }
            }
        }
        None
    }

    /// The filled slots, in order.
    pub fn filled(&self) -> impl Iterator<Item = Slot> {
        let (mut ancestors, mut next) = (Vec::new(), self.root);
        std::iter::from_fn(move || {
            loop {
                while self.node(next).count > 0 {
                    ancestors.push(next);
                    next = self.node(next).children[LEFT];
                }
                let slot = ancestors.pop()?;
                next = self.node(slot).children[RIGHT];
                if self.node(slot).is_filled {
                    return Some(slot);
                }
            }
        })
    }

    /// How many filled slots come before this one.
    pub fn index_of(&self, mut slot: Slot) -> usize {
        let mut index = self.node(self.node(slot).children[LEFT]).count;
        while let parent @ 1.. = self.node(slot).parent {
            if self.node(parent).children[RIGHT] == slot {
                index += self.node(parent).count - self.node(slot).count;
            }
            slot = parent;
        }
        index as usize
    }

    pub fn fill(&mut self, mut slot: Slot, is_filled: bool) {
        let change = i32::from(is_filled)
            - i32::from(std::mem::replace(&mut self.node_mut(slot).is_filled, is_filled));
        while slot != 0 && change != 0 {
            let node = self.node_mut(slot);
            (node.count, slot) = (node.count.wrapping_add_signed(change), node.parent);
        }
    }

    /// Adds an empty slot after `origin`, behind any that follow it with greater ids.
    pub fn insert(&mut self, origin: Slot, id: Id) -> Slot {
        self.insert_before(self.first_lesser_after(origin, id), id)
    }

    /// The slot after this one, filled or not. The first is after 0, and 0 is after the last.
    pub fn next(&self, slot: Slot) -> Slot {
        let mut next = if slot == 0 { self.root } else { self.node(slot).children[RIGHT] };
        if next == 0 {
            next = slot;
            while next != 0 && self.side_of(next) == RIGHT {
                next = self.node(next).parent;
            }
            return self.node(next).parent;
        }
        while let left @ 1.. = self.node(next).children[LEFT] {
            next = left;
        }
        next
    }

    /// Adds an empty slot right before `next`, or last.
    pub fn insert_before(&mut self, next: Slot, id: Id) -> Slot {
        let (mut parent, mut side) = match next {
            0 => (self.root, RIGHT),
            next => (next, LEFT),
        };
        while let child @ 1.. = self.node(parent).children[side] {
            (parent, side) = (child, RIGHT);
        }
        let slot = self.nodes.len() as Slot;
        let (children, count, is_filled) = Default::default();
        self.nodes.push(Node { id, least: slot, children, parent, count, is_filled });
        self.attach(parent, side, slot);
        while parent != 0 && self.least(parent) > id {
            self.node_mut(parent).least = slot;
            parent = self.node(parent).parent;
        }
        while let parent @ 1.. = self.node(slot).parent
            && self.priority(parent) < self.priority(slot)
        {
            self.rotate_up(slot);
        }
        slot
    }

    fn first_lesser_after(&self, mut slot: Slot, id: Id) -> Slot {
        let mut subtree = if slot == 0 { self.root } else { self.node(slot).children[RIGHT] };
        while self.least(subtree) >= id {
            while slot != 0 && self.side_of(slot) == RIGHT {
                slot = self.node(slot).parent;
            }
            slot = self.node(slot).parent;
            if slot == 0 || self.id(slot) < id {
                return slot;
            }
            subtree = self.node(slot).children[RIGHT];
        }
        loop {
            let [left, right] = self.node(subtree).children;
            subtree = match self.least(left) < id {
                true => left,
                false if self.id(subtree) < id => return subtree,
                false => right,
            };
        }
    }

    fn side_of(&self, slot: Slot) -> usize {
        usize::from(self.node(self.node(slot).parent).children[RIGHT] == slot)
    }

    fn attach(&mut self, parent: Slot, side: usize, child: Slot) {
        match parent {
            0 => self.root = child,
            _ => self.node_mut(parent).children[side] = child,
        }
        if child != 0 {
            self.node_mut(child).parent = parent;
        }
    }

    fn rotate_up(&mut self, slot: Slot) {
        let (parent, side) = (self.node(slot).parent, self.side_of(slot));
        self.attach(self.node(parent).parent, self.side_of(parent), slot);
        self.attach(parent, side, self.node(slot).children[1 - side]);
        self.attach(slot, 1 - side, parent);
        for changed in [parent, slot] {
            let node = self.node(changed);
            let [left, right] = node.children.map(|child| self.node(child));
            let lesser = |one, other| if self.id(other) < self.id(one) { other } else { one };
            let summary = (
                left.count + right.count + u32::from(node.is_filled),
                lesser(lesser(changed, left.least), right.least),
            );
            let node = self.node_mut(changed);
            (node.count, node.least) = summary;
        }
    }
}
