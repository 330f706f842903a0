//! Bringing a node up to date.

use std::mem;
use std::panic::{AssertUnwindSafe, catch_unwind};

use super::Graph;
use super::edges::NONE;
use super::node::{Kind, Staleness};
use crate::{Error, NodeId};

/// A node's first run finds its inputs by reading them, and so runs them inside itself. Past this depth the runs
/// are unwound to half of it, and go on from the innermost.
const DEEPEST: u32 = 192;

/// What a run has done to its node's value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Ran {
    Same,
    Changed,
    /// It had none, since it had failed or never run.
    Recovered,
    Failed,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Run {
    pub(super) node: u32,
    pub(super) number: u64,
    /// The edge to the input that it has read last, and the one that came next in its last run.
    pub(super) last: u32,
    pub(super) next: u32,
    pub(super) is_rewired: bool,
    pub(super) may_write: bool,
}

impl Run {
    pub(super) const UNTRACKED: Self =
        Self { node: NONE, number: 0, last: NONE, next: NONE, is_rewired: false, may_write: true };
}

impl Graph {
    /// For a read.
    pub(super) fn pull(&mut self, id: NodeId) -> Result<(), Error> {
        let pulled = self.refresh(id.index);
        // A recovery may have queued effects, which may in turn have changed it.
        if self.depth == 0 && self.holds == 0 && !self.is_settled() {
            return self.settle_and_pull(id, pulled);
        }
        pulled
    }

    #[cold]
    fn settle_and_pull(&mut self, id: NodeId, pulled: Result<(), Error>) -> Result<(), Error> {
        self.settle().and(pulled).and(self.find(id)).and_then(|_| self.pull(id))
    }

    #[inline(always)]
    pub(super) fn refresh(&mut self, index: u32) -> Result<(), Error> {
        if !self.interrupted.is_empty() {
            return Err(Error::Interrupted);
        }
        if self.nodes[index as usize].is_busy {
            return Err(Error::Cycle(self.id(index)));
        }
        if self.depth >= DEEPEST && self.failure(index).is_ok() {
            self.interrupted.push(index);
            return Err(Error::Interrupted);
        }
        if self.depth == DEEPEST / 2 {
            self.check_resuming(index)
        } else {
            self.check(index)
        }
        match self.nodes[index as usize].kind {
            _ if !self.interrupted.is_empty() => Err(Error::Interrupted),
            _ if self.failures.is_empty() => Ok(()),
            Kind::Computed => self.failure(index),
            // An effect's failure is told once, and it may be due to run again.
            _ => self.failures.remove(&index).map_or(Ok(()), Err),
        }
    }

    #[inline]
    fn failure(&self, index: u32) -> Result<(), Error> {
        if self.failures.is_empty() {
            return Ok(());
        }
        self.failures.get(&index).cloned().map_or(Ok(()), Err)
    }

    /// The unwound nodes count as busy while they wait, so that a long cycle is found too.
    #[cold]
    fn check_resuming(&mut self, index: u32) {
        let mut waiting = vec![index];
        while let Some(next) = waiting.pop() {
            self.nodes[next as usize].is_busy = false;
            self.check(next);
            if !self.interrupted.is_empty() {
                self.interrupted.push(next);
            }
            for unwound in self.interrupted.drain(..).rev() {
                if !mem::replace(&mut self.nodes[unwound as usize].is_busy, true) {
                    waiting.push(unwound);
                }
            }
        }
    }

    /// Checks a node's inputs in order, and theirs, and runs each node as soon as one of its inputs has changed.
    fn check(&mut self, index: u32) {
        let base = self.checking.len();
        let (mut at, mut edge) = (index, self.nodes[index as usize].first_input);
        loop {
            let node = &mut self.nodes[at as usize];
            match node.staleness {
                Staleness::Doubted if edge != NONE => {
                    let (input, next) = (self.edges[edge].input, self.edges[edge].next_input);
                    edge = next;
                    match self.nodes.get(input as usize) {
                        Some(it) if it.staleness == Staleness::Fresh => {}
                        Some(it) if !it.is_busy && self.failure(input).is_ok() => {
                            let first = it.first_input;
                            self.nodes[at as usize].is_busy = true;
                            self.checking.push((at, next));
                            (at, edge) = (input, first);
                        }
                        // Its run will find what is wrong with that input.
                        _ => self.nodes[at as usize].staleness = Staleness::Stale,
                    }
                    continue;
                }
                Staleness::Stale
                    if self.failures.is_empty() || !self.failures.contains_key(&at) =>
                {
                    self.run(at)
                }
                Staleness::Stale => {}
                _ => {
                    (node.staleness, node.has_told, node.is_busy) = (Staleness::Fresh, false, false)
                }
            }
            if self.checking.len() == base {
                return;
            }
            if !self.interrupted.is_empty() {
                for (waiting, _) in self.checking.drain(base..).rev() {
                    self.nodes[waiting as usize].is_busy = false;
                    self.interrupted.push(waiting);
                }
                return;
            }
            (at, edge) = self.checking.pop().expect("it is above its base");
        }
    }

    #[inline(always)]
    fn run(&mut self, index: u32) {
        if self.nodes[index as usize].has_cleanups {
            self.clean_up(index);
        }
        let node = &mut self.nodes[index as usize];
        let is_effect = node.kind == Kind::Effect;
        let Some(mut body) = node.body.take_if(|_| node.kind != Kind::Disposed) else {
            (node.staleness, node.is_busy) = (Staleness::Fresh, false);
            return;
        };
        // An effect may make itself stale again. A computed value stays so until it has its result.
        if is_effect {
            node.staleness = Staleness::Fresh;
        }
        (node.has_told, node.is_busy) = (false, true);
        *if is_effect { &mut self.counts.effect_runs } else { &mut self.counts.computations } += 1;
        let number = self.counts.effect_runs + self.counts.computations;
        let may_write = is_effect && self.run.may_write;
        let run = Run { node: index, number, next: node.first_input, may_write, ..Run::UNTRACKED };

        let outer = mem::replace(&mut self.run, run);
        self.depth += 1;
        let ran = self.guarded(|graph| body(graph, index));
        self.depth -= 1;
        let run = mem::replace(&mut self.run, outer);

        let node = &mut self.nodes[index as usize];
        (node.body, node.is_busy) = (Some(body), false);
        if !self.interrupted.is_empty() {
            node.staleness = Staleness::Stale;
            return self.interrupted.push(index);
        }
        if run.next != NONE || run.is_rewired {
            self.disconnect_after(index, run.last);
            self.note_rewired(index);
        }
        let ran = ran.unwrap_or_else(|| self.fail(index, Error::failed("a closure has panicked")));
        if !is_effect {
            self.announce(index, ran);
        }
    }

    /// Tells a computed value's readers what its run has done.
    #[inline]
    fn announce(&mut self, index: u32, ran: Ran) {
        let node = &mut self.nodes[index as usize];
        node.has_told = false;
        if ran != Ran::Failed {
            node.staleness = Staleness::Fresh;
        }
        let mut edge = if ran == Ran::Same { NONE } else { node.first_reader };
        while edge != NONE {
            let reader = self.edges[edge].reader;
            edge = self.edges[edge].next_reader;
            let node = &mut self.nodes[reader as usize];
            if node.staleness == Staleness::Doubted {
                node.staleness = Staleness::Stale;
            } else if ran == Ran::Recovered && !node.is_busy && !node.has_told {
                // No write has warned it.
                self.invalidate(reader);
            }
        }
    }

    #[inline]
    pub(super) fn keep<T: PartialEq + 'static>(&mut self, index: u32, value: T) -> Ran {
        let place = &mut self.nodes[index as usize].place;
        match self.values.get_mut(place) {
            Some(old) if *old == value => Ran::Same,
            Some(old) => {
                *old = value;
                Ran::Changed
            }
            None => {
                self.values.put(place, value);
                Ran::Recovered
            }
        }
    }

    #[cold]
    pub(super) fn fail(&mut self, index: u32, error: Error) -> Ran {
        let node = &mut self.nodes[index as usize];
        if node.kind == Kind::Computed {
            self.values.clear(&mut node.place);
        }
        if self.interrupted.is_empty() {
            self.failures.insert(index, error);
        }
        Ran::Failed
    }

    /// Runs an app's closure, and keeps a panic until the graph is in order again.
    #[inline]
    pub(super) fn guarded<T>(&mut self, closure: impl FnOnce(&mut Self) -> T) -> Option<T> {
        let result = catch_unwind(AssertUnwindSafe(|| closure(self)));
        result.map_err(|panic| _ = self.panic.get_or_insert(panic)).ok()
    }
}
