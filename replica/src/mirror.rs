//! A copy of a lazily-ipc graph.

mod apply;
mod graph;
mod read;

use std::fmt;

use syncline_reliable_sync::{Action, Coordinator};
use syncline_wire::plain::Frame;
use syncline_wire::{Epoch, NodeId};

use self::graph::Graph;
pub use self::graph::MirrorNode;
use crate::derived::{Derived, Observers, Reader, Sealed, Source};

/// Folds the snapshots and deltas of a plain link into a graph of nodes and edges.
///
/// ```
/// use std::sync::mpsc;
/// use syncline_replica::Mirror;
/// use syncline_wire::Codec;
///
/// let mut mirror = Mirror::new();
/// let (tell, told) = mpsc::channel();
/// mirror.observe(|graph| graph.of_type("todo").count(), move |count| _ = tell.send(*count));
///
/// mirror.apply(&Codec::Json.decode(r#"{"Snapshot": {"epoch": 4, "edges": [], "roots": [7],
///     "nodes": [{"node": 7, "type_tag": "todo", "key": "todos/milk", "state": {"Payload": [48]}}]}}"#.into())?)?;
/// mirror.apply(&Codec::Json.decode(r#"{"Delta": {"base_epoch": 4, "epoch": 5,
///     "ops": [{"CellSet": {"node": 7, "payload": {"Inline": [49]}}}]}}"#.into())?)?;
///
/// assert_eq!(mirror.by_key("todos/milk").unwrap().bytes(), Some(&b"1"[..]));
/// assert!(told.try_iter().eq([0, 1])); // the delta left the count as it was
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct Mirror {
    graph: Graph,
    /// `None` until a connection's first snapshot.
    stream: Option<Coordinator>,
    epoch: Epoch,
    max_entries: usize,
    subscriptions: Vec<(Subscription, Callback)>,
    subscriptions_made: u64,
}

type Callback = Box<dyn FnMut(&Mirror) + Send>;

/// Names a view that a [`Mirror`] keeps up to date.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Subscription(u64);

/// Why a frame was not applied. The graph is as it was.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum MirrorError {
    /// The delta writes to a node that is not there. Ask for a snapshot.
    #[error("the delta writes to node {0}, which the graph does not have")]
    UnknownNode(NodeId),
    /// The delta has an operation from a later version. Ask for a snapshot.
    #[error("the delta has an operation that this version does not know")]
    UnknownOperation,
    /// The graph could pass its limit.
    #[error("the graph would have more than {0} nodes, edges and queued items")]
    TooLarge(usize),
}

impl Mirror {
    /// The most nodes, edges and queued items, unless set otherwise.
    pub const DEFAULT_MAX_ENTRIES: usize = 1 << 24;

    /// An empty graph that waits for a snapshot.
    pub fn new() -> Self {
        Self::with_max_entries(Self::DEFAULT_MAX_ENTRIES)
    }

    /// The same with another limit.
    pub fn with_max_entries(max_entries: usize) -> Self {
        let (graph, stream, epoch, subscriptions) = Default::default();
        Self { graph, stream, epoch, max_entries, subscriptions, subscriptions_made: 0 }
    }

    /// The epoch that it shows.
    pub fn epoch(&self) -> Epoch {
        self.epoch
    }

    /// A new connection has begun. Its first snapshot is adopted at any epoch, since its producer
    /// may have been restored, and no delta is before that.
    pub fn reconnected(&mut self) {
        self.stream = None;
    }

    /// Folds in a frame, whole or not at all, and says what became of it. On
    /// [`Action::RequestSnapshot`], send a `ResyncRequest`. Frames of other kinds are ignored.
    pub fn apply(&mut self, frame: &Frame) -> Result<Action, MirrorError> {
        let mut stream = match (&self.stream, frame) {
            (Some(_), Frame::Snapshot(old)) if old.epoch < self.epoch => return Ok(Action::Ignore),
            (Some(stream), _) => stream.clone(),
            (None, Frame::Delta(_)) => return Ok(Action::RequestSnapshot { from: self.epoch }),
            (None, Frame::Snapshot(_)) => Coordinator::default(),
            (None, _) => return Ok(Action::Ignore),
        };
        let action = stream.ingest(frame);
        match (action, frame) {
            (Action::Apply, Frame::Snapshot(all)) => self.graph.replace(all, self.max_entries)?,
            (Action::Apply, Frame::Delta(delta)) => {
                self.graph.apply(&delta.ops, self.max_entries)?
            }
            _ => {}
        }
        (self.epoch, self.stream) = (stream.last_epoch(), Some(stream));
        let mut subscriptions = std::mem::take(&mut self.subscriptions);
        subscriptions.iter_mut().for_each(|(_, refresh)| refresh(self));
        self.subscriptions = subscriptions;
        Ok(action)
    }

    /// Calls `notify` with the result of `compute` now, and after each frame that changes it.
    /// `compute` runs again only when something that it read has changed. To ask instead of being
    /// told, keep a [`Derived`].
    pub fn observe<T: PartialEq + Send + 'static>(
        &mut self,
        compute: impl FnMut(&Reader<'_, Self>) -> T + Send + 'static,
        mut notify: impl FnMut(&T) + Send + 'static,
    ) -> Subscription {
        let mut view = Derived::new(compute);
        let mut refresh = move |mirror: &Self| _ = view.changed(mirror).map(&mut notify);
        refresh(self);
        self.subscriptions_made += 1;
        self.subscriptions.push((Subscription(self.subscriptions_made), Box::new(refresh)));
        Subscription(self.subscriptions_made)
    }

    /// Ends that.
    pub fn unobserve(&mut self, subscription: Subscription) {
        self.subscriptions.retain(|(other, _)| *other != subscription);
    }
}

impl Default for Mirror {
    fn default() -> Self {
        Self::new()
    }
}

impl Source for Mirror {}

impl Sealed for Mirror {
    fn observers(&self) -> &Observers {
        &self.graph.observers
    }
}

impl fmt::Debug for Mirror {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let nodes = self.graph.nodes.len();
        formatter.debug_struct("Mirror").field("epoch", &self.epoch).field("nodes", &nodes).finish()
    }
}
