//! How the tree gets its nodes: by splitting, or all at once from a snapshot.

use super::branch::{BRANCH_CAPACITY, Branch, Child, Parent};
use super::leaf::{LEAF_LIMIT, Leaf};
use super::{Cursor, Order, Piece};
use crate::id::Id;
use crate::text::{History, snug};

impl Order {
    /// Builds the tree bottom-up. Piece `n` must be all of run `n`.
    pub fn from_whole_runs(pieces: &[Piece], history: &History) -> Self {
        let mut order = Self::new();
        if pieces.is_empty() {
            return order;
        }
        order.leaves = pieces.chunks(LEAF_LIMIT).map(Leaf::new).collect();
        let count = order.leaves.len() as u32;
        for (node, leaf) in (0..).zip(&mut order.leaves) {
            leaf.next = (node + 1 < count).then_some(node + 1);
            leaf.pieces().iter().for_each(|_| order.homes.add_run(node));
            order.len += leaf.width;
        }
        let mut level: Vec<_> = (0..count).map(|leaf| order.leaf_summary(leaf, history)).collect();
        let mut height = 0;
        while level.len() > 1 {
            height += 1;
            let groups = level.chunks(BRANCH_CAPACITY - 1);
            level = groups
                .map(|group| order.add_branch(Branch::new(height, group.iter().copied())))
                .collect();
            order.root = Some(level[0].node);
        }
        order
    }

    #[cold]
    pub(super) fn split_leaf(&mut self, leaf: u32, history: &History) {
        self.settle();
        let new = self.leaves.len() as u32;
        let left = &mut self.leaves[leaf as usize];
        let mut right = left.split_off();
        right.next = left.next.replace(new);
        let parent = left.parent;
        self.homes.moved(right.pieces(), new);
        snug::push(&mut self.leaves, right);
        self.cursor = Cursor::START;
        let right = self.leaf_summary(new, history);
        // If the right half lacks the smallest id, the left half has it.
        let min = parent.map(|at| self.branches[at.branch as usize].mins[usize::from(at.slot)]);
        let left = match min.filter(|min| *min < right.min) {
            Some(min) => Child { node: leaf, width: self.leaf(leaf).width, min },
            None => self.leaf_summary(leaf, history),
        };
        self.replace_child(parent, 1, [left, right]);
    }

    /// Puts the halves of a split node where it hung, in a branch of this `height`.
    fn replace_child(&mut self, parent: Option<Parent>, height: u8, [left, right]: [Child; 2]) {
        let Some(Parent { branch: node, slot }) = parent else {
            self.root = Some(self.add_branch(Branch::new(height, [left, right])).node);
            return;
        };
        let slot = usize::from(slot);
        self.branches[node as usize].set(slot, left);
        self.branches[node as usize].insert(slot + 1, right);
        self.adopt_children(node, slot + 1);

        let branch = &mut self.branches[node as usize];
        if branch.count == BRANCH_CAPACITY {
            let right = branch.split_off();
            let (parent, left) = (branch.parent, branch.summary(node));
            let right = self.add_branch(right);
            self.replace_child(parent, height + 1, [left, right]);
        }
    }

    fn add_branch(&mut self, branch: Branch) -> Child {
        let summary = branch.summary(self.branches.len() as u32);
        snug::push(&mut self.branches, branch);
        self.adopt_children(summary.node, 0);
        summary
    }

    /// Tells the children of `branch`, from slot `from` on, where they hang.
    fn adopt_children(&mut self, branch: u32, from: usize) {
        let Branch { height, count, nodes, .. } = self.branches[branch as usize];
        for (slot, &child) in nodes[..count].iter().enumerate().skip(from) {
            let parent = Some(Parent { branch, slot: slot as u8 });
            match height {
                1 => self.leaves[child as usize].parent = parent,
                _ => self.branches[child as usize].parent = parent,
            }
        }
    }

    pub(super) fn leaf_summary(&self, node: u32, history: &History) -> Child {
        let leaf = self.leaf(node);
        // As one number, ids compare without a branch.
        let ids = leaf.pieces().iter().map(|piece| history.id(piece.start).packed());
        Child { node, width: leaf.width, min: Id::unpacked(ids.fold(u128::MAX, u128::min)) }
    }
}
