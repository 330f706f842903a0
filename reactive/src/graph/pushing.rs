//! Marking what a write may have changed, and running the effects there.

use std::mem;
use std::panic::resume_unwind;

use foldhash::HashMap;

use super::Graph;
use super::edges::NONE;
use super::node::{Kind, Staleness};
use super::pulling::Run;
use crate::{Error, NodeId};

/// An effect that runs this often before one call returns is a runaway. A long cascade runs each effect seldom.
const MOST_RUNS: u32 = 10_000;

/// Runs are counted only after this many rounds of effects.
const UNCOUNTED_ROUNDS: u32 = 16;

impl Graph {
    /// A source has been written.
    pub(super) fn changed(&mut self, source: u32) {
        if !self.failures.is_empty() {
            self.failures.clear();
        }
        self.alarms.note_write();
        self.mark_readers(source, Staleness::Stale);
        self.spread();
    }

    /// Has a node run again, though no input has changed.
    #[cold]
    pub(super) fn invalidate(&mut self, index: u32) {
        self.failures.clear();
        self.mark(index, Staleness::Stale);
        self.spread();
    }

    /// The same, unless it has been disposed.
    pub(crate) fn retry(&mut self, id: NodeId) {
        if self.find(id).is_ok() {
            self.invalidate(id.index);
        }
    }

    /// Has a node run again at its next read, and tells nothing that reads it.
    pub(crate) fn expire(&mut self, id: NodeId) {
        if self.find(id).is_ok() {
            self.nodes[id.index as usize].staleness = Staleness::Stale;
        }
    }

    #[inline]
    fn spread(&mut self) {
        while let Some(marked) = self.marking.pop() {
            self.mark_readers(marked, Staleness::Doubted);
        }
    }

    #[inline]
    fn mark_readers(&mut self, index: u32, staleness: Staleness) {
        let mut edge = self.nodes[index as usize].first_reader;
        while edge != NONE {
            let reader = self.edges[edge].reader;
            edge = self.edges[edge].next_reader;
            self.mark(reader, staleness);
        }
    }

    #[inline]
    fn mark(&mut self, index: u32, staleness: Staleness) {
        let node = &mut self.nodes[index as usize];
        node.staleness = node.staleness.max(staleness);
        if !mem::replace(&mut node.has_told, true) {
            if node.is_eager {
                self.queued.push(index);
            }
            if node.first_reader != NONE {
                self.marking.push(index);
            }
        }
    }

    #[inline]
    pub(super) fn is_settled(&self) -> bool {
        self.queued.is_empty()
            && self.failures.is_empty()
            && self.doomed.is_empty()
            && self.panic.is_none()
    }

    /// Ends a call. The outermost runs the effects.
    #[inline]
    pub(super) fn settle(&mut self) -> Result<(), Error> {
        if self.holds > 0 || self.depth > 0 || self.is_settled() { Ok(()) } else { self.flush() }
    }

    fn flush(&mut self) -> Result<(), Error> {
        let (mut result, mut round, mut runs) =
            (Ok(()), Vec::new(), HashMap::<u32, u32>::default());
        let (outer, adopted) = (mem::replace(&mut self.run, Run::UNTRACKED), self.adopted.take());
        self.holds += 1;
        for rounds in 0u32.. {
            self.take_apart_doomed();
            if self.queued.is_empty() {
                break;
            }
            mem::swap(&mut round, &mut self.queued);
            for index in round.drain(..) {
                let is_counted = rounds >= UNCOUNTED_ROUNDS;
                let ran = match self.nodes[index as usize].is_eager {
                    false => Ok(()),
                    true if is_counted
                        && *runs.entry(index).and_modify(|it| *it += 1).or_default()
                            >= MOST_RUNS =>
                    {
                        self.halt(index)
                    }
                    true => self.run_queued(index),
                };
                result = result.and(ran);
            }
        }
        if round.capacity() > self.queued.capacity() {
            self.queued = round;
        }
        self.holds -= 1;
        (self.run, self.adopted) = (outer, adopted);
        self.failures.clear();
        self.panic.take().map_or(result, |panic| resume_unwind(panic))
    }

    #[inline]
    fn run_queued(&mut self, index: u32) -> Result<(), Error> {
        match self.refresh(index) {
            // Whoever reads it gets its error.
            Err(_) if self.nodes[index as usize].kind == Kind::Computed => Ok(()),
            ran => ran.or_else(Error::unless_pending),
        }
    }

    /// Its inputs are brought up to date, or the next write would stop short of it.
    #[cold]
    fn halt(&mut self, index: u32) -> Result<(), Error> {
        let inputs =
            self.edges.list(self.nodes[index as usize].first_input, |edge| edge.next_input);
        for input in Vec::from_iter(inputs.map(|edge| edge.input).filter(|input| *input != NONE)) {
            _ = self.refresh(input);
        }
        self.nodes[index as usize].has_told = false;
        Err(Error::Runaway(self.id(index)))
    }
}
