//! The graph: making nodes, and reading and writing them.
//!
//! A write **pushes** doubt to all that may depend on it, and queues the effects there. A read **pulls**: it checks a
//! doubted node's inputs in order, and runs it only if one has changed. Both walk with a stack of their own.

mod disposing;
mod edges;
mod inspecting;
mod node;
mod pulling;
mod pushing;
mod values;

use std::any::Any;
use std::collections::BTreeSet;
use std::fmt;
use std::marker::PhantomData;
use std::sync::atomic::{AtomicU32, Ordering};

use foldhash::HashMap;

use self::edges::{Edges, NONE};
pub use self::inspecting::Counts;
use self::node::{Body, Kind, Node, Staleness};
use self::pulling::{Ran, Run};
use self::values::Values;
use crate::merge::Merge;
use crate::task::Alarms;
use crate::{Cell, Computed, Effect, Error, NodeId, Source};

type Cleanup = Box<dyn FnOnce(&mut Graph) + Send>;

/// Sources, computed values and effects, with the edges between them.
///
/// Effects run at the end of the outermost call that has queued them. If one fails, the others still run, and that call returns the
/// first error, though its write stands. A panic in a closure is passed on at the same point, and leaves the graph usable.
pub struct Graph {
    nodes: Vec<Node>,
    free: Vec<u32>,
    /// Differs between graphs, so that one's handle is unlikely to work in another.
    first_generation: u32,
    edges: Edges,
    values: Values,

    /// The closure that is running.
    run: Run,
    /// How many runs are inside each other.
    depth: u32,
    counts: Counts,
    /// The nodes that are being checked, each with the edge to its next input.
    checking: Vec<(u32, u32)>,
    /// The runs that are being unwound to save the stack, innermost first.
    interrupted: Vec<u32>,
    /// Kept until the next write, or the end of the outermost call, so that one read runs no node twice.
    failures: HashMap<u32, Error>,
    panic: Option<Box<dyn Any + Send>>,

    /// How many calls hold the effects back.
    holds: u32,
    queued: Vec<u32>,
    marking: Vec<u32>,
    cleanups: HashMap<u32, Vec<Cleanup>>,
    /// The nodes that are disposed with another.
    parts: HashMap<u32, NodeId>,
    /// Disposed while a closure was running, and not yet taken apart.
    doomed: Vec<(u32, Kind)>,
    /// The nodes that a scope is to own, and the depth at which they are made.
    pub(crate) adopted: Option<(u32, Vec<NodeId>)>,
    rewired: Option<BTreeSet<u32>>,
    pub(crate) alarms: Alarms,
}

/// Making nodes.
impl Graph {
    /// A graph with no nodes.
    pub fn new() -> Self {
        static GRAPHS: AtomicU32 = AtomicU32::new(0);
        Self {
            nodes: Vec::new(),
            free: Vec::new(),
            first_generation: GRAPHS.fetch_add(0x9e37_79b9, Ordering::Relaxed),
            edges: Edges::default(),
            values: Values::default(),
            run: Run::UNTRACKED,
            depth: 0,
            counts: Counts::default(),
            checking: Vec::new(),
            interrupted: Vec::new(),
            failures: HashMap::default(),
            panic: None,
            holds: 0,
            queued: Vec::new(),
            marking: Vec::new(),
            cleanups: HashMap::default(),
            parts: HashMap::default(),
            doomed: Vec::new(),
            adopted: None,
            rewired: None,
            alarms: Alarms::default(),
        }
    }

    /// A value to [set](Self::set).
    pub fn source<T: PartialEq + Send + 'static>(&mut self, value: T) -> Source<T> {
        self.merging(value)
    }

    /// A value to [merge](Self::merge) into, by the policy `M`.
    pub fn merging<M, T: PartialEq + Send + 'static>(&mut self, value: T) -> Source<T, M> {
        let place = self.values.insert(Some(value));
        Source(self.add(Node::new(Kind::Source, place, None)), PhantomData)
    }

    /// A value that is worked out when it is read, and again only after what it read has changed. If the result is
    /// equal to the last, nothing that reads it runs. `compute` should have no side effects, since in a chain of
    /// hundreds it may be [interrupted](Error::Interrupted).
    pub fn computed<T: PartialEq + Send + 'static>(
        &mut self,
        mut compute: impl FnMut(&mut Self) -> Result<T, Error> + Send + 'static,
    ) -> Computed<T> {
        let body: Body = Box::new(move |graph, index| match compute(graph) {
            _ if !graph.interrupted.is_empty() => Ran::Failed,
            Ok(value) => graph.keep(index, value),
            Err(error) => graph.fail(index, error),
        });
        let place = self.values.insert(None::<T>);
        Computed(self.add(Node::new(Kind::Computed, place, Some(body))), PhantomData)
    }

    /// Runs a closure now, and again whenever what it has read changes. It may write. If the first run fails, or what that
    /// sets off does, the effect is disposed.
    pub fn effect(
        &mut self,
        mut run: impl FnMut(&mut Self) -> Result<(), Error> + Send + 'static,
    ) -> Result<Effect, Error> {
        let body: Body = Box::new(move |graph, index| match run(graph) {
            Ok(()) => Ran::Same,
            Err(error) => graph.fail(index, error),
        });
        let id = self.add(Node::new(Kind::Effect, Default::default(), Some(body)));
        let first_run = self.batch(|graph| graph.refresh(id.index).or_else(Error::unless_pending));
        first_run.inspect_err(|_| _ = self.dispose(id))?;
        Ok(Effect(id))
    }

    /// In an effect: has `cleanup` run before the effect does again, or when it is disposed.
    ///
    /// # Panics
    ///
    /// If no effect is running.
    pub fn on_cleanup(&mut self, cleanup: impl FnOnce(&mut Self) + Send + 'static) {
        let node = self.nodes.get_mut(self.run.node as usize).filter(|it| it.kind == Kind::Effect);
        node.expect("only an effect has cleanups").has_cleanups = true;
        self.cleanups.entry(self.run.node).or_default().push(Box::new(cleanup));
    }

    /// Has a computed value worked out now, and with the effects after each change; or no longer.
    pub fn set_eager<T>(&mut self, cell: Computed<T>, is_eager: bool) -> Result<(), Error> {
        let index = self.find(cell.0)?;
        self.nodes[index as usize].is_eager = is_eager;
        if is_eager {
            self.batch(|graph| graph.refresh(index).or_else(Error::unless_pending))
        } else {
            Ok(())
        }
    }

    #[inline]
    fn add(&mut self, node: Node) -> NodeId {
        let id = match self.free.pop() {
            Some(index) => {
                let old = &mut self.nodes[index as usize];
                *old = Node { generation: old.generation, ..node };
                NodeId { index, generation: old.generation }
            }
            None => {
                let index = u32::try_from(self.nodes.len()).ok().filter(|it| *it != NONE);
                self.nodes.push(Node { generation: self.first_generation, ..node });
                NodeId {
                    index: index.expect("fewer than 2^32 nodes"),
                    generation: self.first_generation,
                }
            }
        };
        if let Some((_, adopted)) = self.adopted.as_mut().filter(|(at, _)| *at == self.depth) {
            adopted.push(id);
        }
        id
    }

    #[inline]
    fn find(&self, id: NodeId) -> Result<u32, Error> {
        match self.nodes.get(id.index as usize) {
            Some(node) if node.generation == id.generation => Ok(id.index),
            _ => Err(Error::Disposed(id)),
        }
    }

    fn id(&self, index: u32) -> NodeId {
        NodeId { index, generation: self.nodes[index as usize].generation }
    }

    pub(crate) fn running(&self) -> NodeId {
        self.id(self.run.node)
    }

    pub(crate) fn depth(&self) -> u32 {
        self.depth
    }
}

/// Reading and writing.
impl Graph {
    /// A clone of a cell's value. In a closure, this makes it an input.
    #[inline(always)]
    pub fn get<C: Cell<Value: Clone>>(&mut self, cell: C) -> Result<C::Value, Error> {
        self.read(cell).cloned()
    }

    /// The same without the clone.
    #[inline(always)]
    pub fn read<C: Cell>(&mut self, cell: C) -> Result<&C::Value, Error> {
        let id = cell.into();
        let index = self.find(id)?;
        let is_fresh = self.nodes[index as usize].staleness == Staleness::Fresh;
        if self.run.node != NONE {
            self.track(index);
        }
        if !is_fresh {
            self.pull(id)?;
        }
        self.values.get(&self.nodes[index as usize].place).ok_or(Error::Disposed(id))
    }

    /// Reads without making inputs.
    pub fn untracked<T>(&mut self, read: impl FnOnce(&mut Self) -> T) -> T {
        let untracked = Run { may_write: self.run.may_write, ..Run::UNTRACKED };
        let outer = std::mem::replace(&mut self.run, untracked);
        let result = read(self);
        self.run = outer;
        result
    }

    /// Replaces a source's value. An equal one changes nothing.
    #[inline]
    pub fn set<T: PartialEq + 'static, M>(
        &mut self,
        source: Source<T, M>,
        value: T,
    ) -> Result<(), Error> {
        self.modify(source, |held| {
            *held != value && {
                *held = value;
                true
            }
        })
    }

    /// Folds a write into a source, at once even in a batch. An effect that feeds a source merges once for each of
    /// its runs, and so once for a whole batch.
    pub fn merge<T: PartialEq + 'static, M: Merge<T>>(
        &mut self,
        source: Source<T, M>,
        write: T,
    ) -> Result<(), Error> {
        self.modify(source, |held| {
            let merged = M::merge(held, write);
            *held != merged && {
                *held = merged;
                true
            }
        })
    }

    /// Changes a source's value in place. `change` returns whether it did.
    #[inline]
    pub fn modify<T: 'static, M>(
        &mut self,
        source: Source<T, M>,
        change: impl FnOnce(&mut T) -> bool,
    ) -> Result<(), Error> {
        let index = self.check_writable(source)?;
        let node = &mut self.nodes[index as usize];
        let held = self.values.get_mut(&mut node.place);
        if change(held.ok_or(Error::Disposed(source.0))?) && node.first_reader != NONE {
            self.changed(index);
            return self.settle();
        }
        Ok(())
    }

    #[inline]
    pub(crate) fn check_writable<T, M>(&self, source: Source<T, M>) -> Result<u32, Error> {
        if self.run.may_write { self.find(source.0) } else { Err(Error::WriteInComputed(source.0)) }
    }

    /// Tells a source's readers of a change, from anywhere.
    pub(crate) fn touch(&mut self, source: Source<()>) -> Result<(), Error> {
        self.changed(self.find(source.0)?);
        self.settle()
    }

    pub(crate) fn is_tracking(&self) -> bool {
        self.run.node != NONE
    }

    /// Changes a source that is a cache, of which no reader needs to hear.
    pub(crate) fn cache<T: 'static>(&mut self, source: Source<T>) -> Result<&mut T, Error> {
        let index = self.find(source.0)?;
        self.values.get_mut(&mut self.nodes[index as usize].place).ok_or(Error::Disposed(source.0))
    }

    /// Holds the effects back until `write` has ended. Reads see its writes at once. Those stand even if it fails.
    pub fn batch<T>(
        &mut self,
        write: impl FnOnce(&mut Self) -> Result<T, Error>,
    ) -> Result<T, Error> {
        self.holds += 1;
        let result = self.guarded(write);
        self.holds -= 1;
        let settled = self.settle();
        let value = result.unwrap_or(Err(Error::Interrupted))?;
        settled.map(|()| value)
    }
}

impl Default for Graph {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for Graph {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Graph").field("nodes", &self.len()).finish_non_exhaustive()
    }
}
