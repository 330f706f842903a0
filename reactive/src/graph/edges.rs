//! The edges. Each is in two lists: its reader's inputs, in the order of reading, and its input's readers.

use std::ops::{Index, IndexMut};

use super::Graph;

/// No node, or no edge.
pub(super) const NONE: u32 = u32::MAX;

#[derive(Clone, Copy, Debug)]
pub(super) struct Edge {
    /// `NONE` once that is disposed. The reader drops the edge at its next run.
    pub(super) input: u32,
    pub(super) reader: u32,
    pub(super) next_input: u32,
    pub(super) next_reader: u32,
    /// Of the first, the last.
    previous_reader: u32,
}

#[derive(Default)]
pub(super) struct Edges {
    all: Vec<Edge>,
    free: Vec<u32>,
}

impl Index<u32> for Edges {
    type Output = Edge;

    #[inline]
    fn index(&self, edge: u32) -> &Edge {
        &self.all[edge as usize]
    }
}

impl IndexMut<u32> for Edges {
    #[inline]
    fn index_mut(&mut self, edge: u32) -> &mut Edge {
        &mut self.all[edge as usize]
    }
}

impl Edges {
    pub(super) fn list(&self, first: u32, next: fn(&Edge) -> u32) -> impl Iterator<Item = &Edge> {
        let get = |edge: u32| self.all.get(edge as usize);
        std::iter::successors(get(first), move |edge| get(next(edge)))
    }
}

impl Graph {
    /// Makes a node an input of the one that is running. Most runs read what the last did, in its order.
    #[inline]
    pub(super) fn track(&mut self, input: u32) {
        if std::mem::replace(&mut self.nodes[input as usize].read_in, self.run.number)
            == self.run.number
        {
            return;
        }
        match self.edges.all.get(self.run.next as usize) {
            Some(edge) if edge.input == input => {
                (self.run.last, self.run.next) = (self.run.next, edge.next_input)
            }
            _ => self.connect(input),
        }
    }

    fn connect(&mut self, input: u32) {
        let (reader, first) = (self.run.node, self.nodes[input as usize].first_reader);
        let edge = self.edges.free.pop().unwrap_or(self.edges.all.len() as u32);
        let previous_reader = match first {
            NONE => {
                self.nodes[input as usize].first_reader = edge;
                edge
            }
            first => {
                let last = std::mem::replace(&mut self.edges[first].previous_reader, edge);
                self.edges[last].next_reader = edge;
                last
            }
        };
        let new =
            Edge { input, reader, next_input: self.run.next, next_reader: NONE, previous_reader };
        match self.edges.all.get_mut(edge as usize) {
            Some(old) => *old = new,
            None => self.edges.all.push(new),
        }
        *self.link_after(reader, self.run.last) = edge;
        (self.run.last, self.run.is_rewired) = (edge, true);
    }

    /// Where the input after the edge `last` is named.
    fn link_after(&mut self, reader: u32, last: u32) -> &mut u32 {
        match last {
            NONE => &mut self.nodes[reader as usize].first_input,
            last => &mut self.edges[last].next_input,
        }
    }

    /// Drops a node's inputs after the edge `last`.
    pub(super) fn disconnect_after(&mut self, reader: u32, last: u32) {
        let mut edge = std::mem::replace(self.link_after(reader, last), NONE);
        while edge != NONE {
            let Edge { input, next_input, next_reader, previous_reader, .. } = self.edges[edge];
            if let Some(input) = self.nodes.get_mut(input as usize) {
                if input.first_reader == edge {
                    input.first_reader = next_reader;
                } else {
                    self.edges[previous_reader].next_reader = next_reader;
                }
                let after = if next_reader == NONE { input.first_reader } else { next_reader };
                if after != NONE {
                    self.edges[after].previous_reader = previous_reader;
                }
            }
            self.edges.free.push(edge);
            edge = next_input;
        }
    }
}
