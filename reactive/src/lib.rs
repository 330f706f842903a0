//! Values that follow other values.
//!
//! A [`Graph`] holds **sources**, which you write, **computed** values, which are worked out when they are read, and
//! **effects**, which run again when what they read has changed. Handles are small and `Copy`. Each closure gets the graph,
//! which notes what it reads.
//!
//! ```
//! use std::sync::mpsc;
//! use syncline_reactive::Graph;
//!
//! let mut graph = Graph::new();
//! let (price, count) = (graph.source(3), graph.source(1));
//! let total = graph.computed(move |graph| Ok(graph.get(price)? * graph.get(count)?));
//!
//! let (show, shown) = mpsc::channel();
//! graph.effect(move |graph| Ok(_ = show.send(graph.get(total)?)))?;
//! graph.set(count, 4)?;
//! // An effect never sees half of a batch, and this one leaves the total as it was.
//! graph.batch(|graph| graph.set(price, 6).and(graph.set(count, 2)))?;
//! assert!(shown.try_iter().eq([3, 12]));
//! # Ok::<(), syncline_reactive::Error>(())
//! ```
//!
//! A node lives until it is [disposed](Graph::dispose), alone or with a [`Scope`].
//!
//! | For | Use |
//! |---|---|
//! | A value that takes time | [`Graph::async_computed`] |
//! | A source whose writes add up | [`Graph::merging`] |
//! | Entries that change, come, go and move independently | [`SourceMap`], [`ComputedMap`], [`reconcile`] |
//! | A fold over a tree that redoes only an edit's ancestors | [`SourceTree`], [`TreeFold`] |
//! | Keys for paragraphs that outlast edits | [`blocks`] |
//! | Backpressure | [`Queue`] |
//! | States and events | [`Machine`], [`Chart`], [`StateChart`] |

#![forbid(unsafe_code)]

pub mod blocks;
mod chart;
mod error;
mod graph;
mod handle;
mod keyed;
mod machine;
pub mod merge;
mod queue;
mod scope;
mod task;

pub use chart::{
    Chart, ChartBuilder, ChartError, Configuration, State, StateChart, Step, Transition,
};
pub use error::Error;
pub use graph::{Counts, Graph};
pub use handle::{Cell, Computed, Effect, NodeId, Source};
pub use keyed::{ComputedMap, KeyedEdit, KeyedMap, SourceMap, SourceTree, TreeFold, reconcile};
pub use machine::Machine;
pub use queue::{PopError, PushError, Queue};
pub use scope::Scope;
