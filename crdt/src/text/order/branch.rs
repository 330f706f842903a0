//! The inner nodes of the tree, which summarise their children.

use std::sync::OnceLock;

use crate::id::Id;
use crate::text::size::Size;

pub(super) const BRANCH_CAPACITY: usize = 16;

/// Where a node hangs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Parent {
    pub branch: u32,
    pub slot: u8,
}

/// A subtree as its parent sees it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Child {
    /// An index into the leaves or the branches, depending on the parent's height.
    pub node: u32,
    /// The visible characters, which steer a search by position.
    pub width: u32,
    /// The smallest id, which lets a merge skip the whole subtree.
    pub min: Id,
}

/// Children are stored field by field, so that all the widths fit a cache line.
#[derive(Clone)]
pub(super) struct Branch {
    pub parent: Option<Parent>,
    /// 1 if the children are leaves.
    pub height: u8,
    pub count: usize,
    /// The size of the visible characters below, if it has been asked for.
    pub size: OnceLock<Size>,
    pub widths: [u32; BRANCH_CAPACITY],
    pub nodes: [u32; BRANCH_CAPACITY],
    pub mins: [Id; BRANCH_CAPACITY],
}

impl Branch {
    pub fn new(height: u8, children: impl IntoIterator<Item = Child>) -> Self {
        let mut branch = Self {
            parent: None,
            height,
            count: 0,
            size: OnceLock::new(),
            widths: [0; BRANCH_CAPACITY],
            nodes: [0; BRANCH_CAPACITY],
            mins: [Id::MAX; BRANCH_CAPACITY],
        };
        for child in children {
            branch.set(branch.count, child);
            branch.count += 1;
        }
        branch
    }

    pub fn child(&self, slot: usize) -> Child {
        Child { node: self.nodes[slot], width: self.widths[slot], min: self.mins[slot] }
    }

    pub fn set(&mut self, slot: usize, child: Child) {
        self.nodes[slot] = child.node;
        self.widths[slot] = child.width;
        self.mins[slot] = child.min;
    }

    pub fn insert(&mut self, slot: usize, child: Child) {
        self.nodes.copy_within(slot..self.count, slot + 1);
        self.widths.copy_within(slot..self.count, slot + 1);
        self.mins.copy_within(slot..self.count, slot + 1);
        self.set(slot, child);
        self.count += 1;
    }

    /// Moves the second half of the children to a new, unlinked branch.
    pub fn split_off(&mut self) -> Self {
        let keep = self.count / 2;
        let right = Self::new(self.height, (keep..self.count).map(|slot| self.child(slot)));
        self.count = keep;
        right
    }

    /// This branch, which is number `node`, as its parent sees it.
    pub fn summary(&self, node: u32) -> Child {
        Child {
            node,
            width: self.widths[..self.count].iter().sum(),
            min: self.mins[..self.count].iter().copied().fold(Id::MAX, Id::min),
        }
    }

    /// The child that holds position `pos`, and the position within it.
    #[inline]
    pub fn child_at(&self, mut pos: u32) -> (u32, u32) {
        let mut slot = 0;
        while pos >= self.widths[slot] {
            pos -= self.widths[slot];
            slot += 1;
        }
        (self.nodes[slot], pos)
    }

    /// The first child from slot `from` on that holds an id below `id`.
    pub fn first_below(&self, from: usize, id: Id) -> Option<u32> {
        (from..self.count).find(|&slot| self.mins[slot] < id).map(|slot| self.nodes[slot])
    }
}
