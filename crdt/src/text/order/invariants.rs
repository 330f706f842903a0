//! Everything that the tree promises, checked the slow way.

use super::Order;
use super::branch::{BRANCH_CAPACITY, Child, Parent};
use crate::text::History;

impl Order {
    pub fn assert_invariants(&self, history: &History) {
        let mut settled = self.clone();
        settled.settle();
        settled.assert_settled(history);
    }

    fn assert_settled(&self, history: &History) {
        let mut leaves = Vec::new();
        let root =
            self.assert_subtree(self.root.unwrap_or(0), self.height(), None, history, &mut leaves);
        assert_eq!(root.width, self.len);
        let linked = std::iter::successors(Some(0), |&leaf| self.leaf(leaf).next);
        assert_eq!(linked.collect::<Vec<_>>(), leaves, "the links follow the tree");
        assert_eq!(leaves.len(), self.leaves.len(), "every leaf is in the tree");
        self.assert_pieces_tile_the_runs(history);
        self.assert_cursor(&leaves);
    }

    /// Returns the true summary of the subtree, and adds its leaves to `leaves`.
    fn assert_subtree(
        &self,
        node: u32,
        height: u8,
        parent: Option<Parent>,
        history: &History,
        leaves: &mut Vec<u32>,
    ) -> Child {
        if height == 0 {
            self.assert_leaf(node, parent);
            leaves.push(node);
            return self.leaf_summary(node, history);
        }
        let branch = &self.branches[node as usize];
        assert_eq!((branch.parent, branch.height), (parent, height));
        assert!((1..BRANCH_CAPACITY).contains(&branch.count));
        for slot in 0..branch.count {
            let here = Some(Parent { branch: node, slot: slot as u8 });
            let child = self.assert_subtree(branch.nodes[slot], height - 1, here, history, leaves);
            assert_eq!(branch.child(slot), child);
        }
        branch.summary(node)
    }

    fn assert_leaf(&self, node: u32, parent: Option<Parent>) {
        let leaf = self.leaf(node);
        assert_eq!(leaf.parent, parent);
        assert!(!leaf.needs_split());
        assert_eq!(leaf.width, leaf.pieces().iter().map(|piece| piece.width()).sum::<u32>());
        for piece in leaf.pieces() {
            assert_eq!(self.homes.leaf_of(piece.start), node);
            assert_eq!(self.homes.leaf_of(piece.start.plus(piece.len() - 1)), node);
        }
    }

    fn assert_pieces_tile_the_runs(&self, history: &History) {
        let mut covered = vec![0; history.runs.len()];
        for piece in self.pieces() {
            assert_eq!(piece.start.offset, covered[piece.start.run as usize]);
            covered[piece.start.run as usize] += piece.len();
        }
        assert!(history.runs.iter().map(|run| run.len).eq(covered));
    }

    fn assert_cursor(&self, leaves: &[u32]) {
        let before = leaves.iter().take_while(|&&leaf| leaf != self.cursor.leaf);
        assert_eq!(self.cursor.leaf_pos, before.map(|&leaf| self.leaf(leaf).width).sum::<u32>());
        let pieces = &self.leaf(self.cursor.leaf).pieces()[..self.cursor.index];
        let within: u32 = pieces.iter().map(|piece| piece.width()).sum();
        assert_eq!(self.cursor.piece_pos, self.cursor.leaf_pos + within);
        if let Some(caret) = self.cursor.caret {
            let piece = self.leaf(self.cursor.leaf).piece(self.cursor.index);
            assert_eq!(caret, self.cursor.piece_pos + piece.width());
            assert_eq!(self.unsettled.leaf, self.cursor.leaf);
        }
    }
}
