//! Both sides of a Syncline room as state machines: the [`Replica`] that an app edits, and the
//! [`Authority`] that a hub runs.
//!
//! Neither has a socket, a clock, a random source or a database. Frames and the time go in; frames,
//! storage work, events and the next deadline come out. The `syncline` crate drives them with
//! tokio, and anything else that can move bytes can drive them too.
//!
//! For plain lazily-ipc links there are a [`Mirror`] of a graph and a [`CrdtPlane`] of keyed cells.
//! A [`Derived`] value follows either, or a room.
//!
//! ```
//! use std::time::Instant;
//! use syncline_replica::store::ReplicaRoom;
//! use syncline_replica::{CellValue, Replica, ReplicaConfig};
//!
//! let random_seed = 0x5eed;
//! let mut replica = Replica::new(ReplicaConfig::default(), random_seed, Vec::new());
//! let notes = "team/notes".parse()?;
//! replica.open_room(&notes, ReplicaRoom::default())?;
//!
//! let ticket = replica.edit(&notes, |tx| tx.text("body")?.insert(0, "Hello"))?;
//! let room = replica.room(&notes).unwrap();
//! assert_eq!(room.get("body"), Some(CellValue::Text("Hello".into()))); // visible at once
//! assert!(!room.is_stored(ticket));
//!
//! let commit = replica.poll_commit(Instant::now()).unwrap();
//! assert_eq!(commit[0].enqueued.len(), 1); // write this to disk, then:
//! replica.committed(Ok(()), Instant::now());
//! assert!(replica.room(&notes).unwrap().is_stored(ticket)); // only now may it be sent
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod authority;
mod cell;
mod client;
mod derived;
mod edit;
mod limits;
mod link;
mod mirror;
mod plane;
pub mod store;

pub use authority::{
    Access, Authority, BlobResult, BlobTask, BlobWork, Counts, Credential, Denial, LinkId,
    Mutation, PlainTerms, Principal, Review, Rules, Transitions, Transmit,
};
pub use cell::{CellKind, CellValue, TreeNode};
pub use client::{
    Answer, Archive, AskId, Barrier, Changed, Draft, Event, LinkEnd, MeshConfig, Outcome, PeerLink,
    Replica, ReplicaConfig, Room, RoomError, State, Status, Terms, Ticket, TokenNeed, Unauthorized,
    Upload,
};
pub use derived::{Derived, Observer, Reader, Source};
pub use edit::{
    Edit, EditError, Expect, SequenceEdit, SequenceEditor, TextEditor, Transaction, TreeEdit,
};
pub use limits::{Limits, Timing};
pub use link::LinkError;
pub use mirror::{Mirror, MirrorError, MirrorNode, Subscription};
pub use plane::{CrdtPlane, PlaneError};
pub use syncline_crdt::{LeafKind, Seed, TextCursor, TextPatch};
pub use syncline_reliable_sync::Action;
