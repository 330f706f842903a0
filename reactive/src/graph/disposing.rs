//! Taking nodes out of the graph.

use std::mem;

use super::Graph;
use super::edges::NONE;
use super::node::{Kind, Staleness};
use super::pulling::Run;
use crate::{Error, NodeId};

impl Graph {
    /// Removes a node with its edges, and runs an effect's cleanups. What has read it fails at its next run, but no
    /// effect runs because of this. Doing it twice does nothing. An error is that of an effect that a cleanup has set off.
    pub fn dispose(&mut self, node: impl Into<NodeId>) -> Result<(), Error> {
        let Ok(index) = self.find(node.into()) else { return Ok(()) };
        let node = &mut self.nodes[index as usize];
        (node.generation, node.is_eager) = (node.generation.wrapping_add(1), false);
        let kind = mem::replace(&mut node.kind, Kind::Disposed);
        self.doomed.push((index, kind));
        self.alarms.note_write();
        self.orphan_readers(index);
        if let Some(part) = self.parts.remove(&index) {
            return self.dispose(part);
        }
        if self.depth == 0 {
            self.holds += 1;
            self.take_apart_doomed();
            self.holds -= 1;
        }
        self.settle()
    }

    /// Has `part` disposed with `owner`.
    pub(crate) fn attach(&mut self, owner: NodeId, part: NodeId) {
        self.parts.insert(owner.index, part);
    }

    /// Marks all that depends on a node, and leaves it to be told by the next write.
    fn orphan_readers(&mut self, index: u32) {
        let mut marked = vec![(index, Staleness::Stale)];
        while let Some((input, staleness)) = marked.pop() {
            let mut edge = self.nodes[input as usize].first_reader;
            while edge != NONE {
                let reader = self.edges[edge].reader;
                edge = self.edges[edge].next_reader;
                let node = &mut self.nodes[reader as usize];
                if node.staleness == Staleness::Fresh {
                    marked.push((reader, Staleness::Doubted));
                }
                node.staleness = node.staleness.max(staleness);
            }
        }
    }

    /// No closure may be running, since that would hold on to edges.
    pub(super) fn take_apart_doomed(&mut self) {
        while !self.doomed.is_empty() {
            for (index, kind) in mem::take(&mut self.doomed) {
                self.clean_up(index);
                self.orphan_readers(index);
                self.disconnect_after(index, NONE);
                let node = &mut self.nodes[index as usize];
                let mut edge = mem::replace(&mut node.first_reader, NONE);
                node.body = None;
                if kind != Kind::Effect {
                    self.values.remove(&mut node.place);
                }
                while edge != NONE {
                    self.edges[edge].input = NONE;
                    self.note_rewired(self.edges[edge].reader);
                    edge = self.edges[edge].next_reader;
                }
                self.failures.remove(&index);
                self.free.push(index);
            }
        }
    }

    /// Runs an effect's cleanups, the latest first.
    #[cold]
    pub(super) fn clean_up(&mut self, index: u32) {
        if !mem::take(&mut self.nodes[index as usize].has_cleanups) {
            return;
        }
        let outer = mem::replace(&mut self.run, Run::UNTRACKED);
        self.depth += 1;
        for cleanup in self.cleanups.remove(&index).into_iter().flatten().rev() {
            self.guarded(cleanup);
        }
        self.depth -= 1;
        self.run = outer;
    }
}

/// Runs the cleanups that are left, and no effect.
impl Drop for Graph {
    fn drop(&mut self) {
        self.holds += 1;
        let mut effects = Vec::from_iter(self.cleanups.keys().copied());
        effects.sort_unstable();
        effects.into_iter().rev().for_each(|effect| self.clean_up(effect));
    }
}
