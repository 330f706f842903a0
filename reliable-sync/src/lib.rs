//! Delivery for lazily-ipc links that lose frames, drop, and crash at either end.
//!
//! - The [`Coordinator`] judges each incoming snapshot and delta.
//! - The [`Outbox`] keeps each outgoing frame until the peer has committed it, on any
//!   [`OutboxStore`].
//! - The [`Driver`] runs both over one link, with deadlines and retransmission.
//!
//! None of them has a socket, a clock or a disk. You pass in frames and the time:
//!
//! ```
//! use std::time::Instant;
//! use syncline_reliable_sync::{Driver, DriverConfig, Event, MemoryStore, Outbox, OutboxLimits};
//! use syncline_wire::Epoch;
//! use syncline_wire::plain::{Delta, Frame, Snapshot};
//!
//! let now = Instant::now();
//! let mut store = MemoryStore::default();
//! let outbox = Outbox::open(&mut store, OutboxLimits::default())?;
//! let mut sender = Driver::new(outbox, Epoch::ZERO, DriverConfig::default());
//! let mut receiver = Driver::new(Outbox::default(), Epoch::ZERO, DriverConfig::default());
//! sender.connected(now);
//! receiver.connected(now);
//!
//! // A connection starts with a snapshot. Deltas follow, each once it is stored.
//! assert_eq!(sender.poll_event(), Some(Event::SnapshotWanted));
//! sender.provide_snapshot(Snapshot::default())?;
//! sender.send(Frame::Delta(Delta { base_epoch: Epoch::ZERO, epoch: Epoch::new(1), ops: vec![] }))?;
//! sender.commit(&mut store)?;
//! while let Some(frame) = sender.poll_transmit(now) {
//!     receiver.receive(Frame::clone(&frame))?;
//! }
//!
//! // The receiver acknowledges only what its application has committed.
//! while let Some(event) = receiver.poll_event() {
//!     if let Event::Deliver(_frame, delivery) = event {
//!         receiver.applied(delivery);
//!     }
//! }
//! assert_eq!(sender.outbox().len(), 1);
//! sender.receive(Frame::clone(&receiver.poll_transmit(now).unwrap()))?;
//! assert!(sender.outbox().is_empty());
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod backoff;
mod command;
mod coordinator;
mod driver;
mod fanout;
mod outbox;
mod receipt;

pub use backoff::Backoff;
pub use command::{Call, CallError, Caller, CommandPlane, Executor, Order};
pub use coordinator::{Action, Coordinator};
pub use driver::{Backlogged, Delivery, Driver, DriverConfig, Event, Opening};
pub use fanout::{Eviction, Fanout, FanoutConfig, JoinError};
#[cfg(feature = "sqlite")]
pub use outbox::SqliteStore;
pub use outbox::{
    AppendError, CoalesceError, Contents, JournalStore, Lane, MemoryStore, Outbox, OutboxLimits,
    OutboxStore, StoreError, Write,
};
pub use receipt::{Folded, ProjectionError, ProjectionLimits, ReceiptProjection};
