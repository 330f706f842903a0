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
//! assert_eq!(commit[0].rows().put.len(), 1); // write this to disk, then:
//! replica.committed(Ok(()), Instant::now());
//! assert!(replica.room(&notes).unwrap().is_stored(ticket)); // only now may it be sent
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! # A hub, by hand
//!
//! A driver carries frames between the two, and runs their storage work. This one uses no network and no disk.
//!
//! ```
//! use std::time::{Instant, SystemTime};
//! use syncline_replica::store::{HubTask, MemoryStore};
//! use syncline_replica::{Authority, Principal, Replica, State, Transmit};
//!
//! let (now, notes) = (Instant::now(), "team/notes".parse()?);
//! let mut hub = Authority::new(Default::default(), Default::default(), now);
//! let mut replica = Replica::new(Default::default(), 0x5eed, Vec::new());
//! let (mut hub_disk, mut disk) = (MemoryStore::default(), MemoryStore::default());
//! replica.open_room(&notes, disk.load_replica(&notes)?)?;
//! replica.edit(&notes, |tx| tx.add("visits", 1))?;
//!
//! let link = hub.connected(Principal::new("ada"), now);
//! replica.connected(now);
//! while replica.status().state != State::Synced {
//!     if let Some(commits) = replica.poll_commit(now) {
//!         commits.iter().for_each(|commit| disk.commit_replica(commit));
//!         replica.committed(Ok(()), now);
//!     }
//!     while let Some(frame) = replica.poll_transmit(now)? {
//!         hub.receive(link, frame, now);
//!     }
//!     for task in hub.poll_storage(now, SystemTime::now()) {
//!         match task {
//!             HubTask::Load(room) => hub.loaded(&room, hub_disk.load_hub(&room)),
//!             HubTask::Commit(commit) => {
//!                 hub_disk.commit_hub(&commit);
//!                 hub.committed(&commit.room, Ok(()));
//!             }
//!             HubTask::List => hub.listed(hub_disk.hub_rooms()),
//!             _ => unreachable!("this hub has its store to itself"),
//!         }
//!     }
//!     while let Some(Transmit::Frame(frame, _)) = hub.poll_transmit(link) {
//!         replica.receive(frame, now)?;
//!     }
//! }
//! assert_eq!(hub_disk.hub_rooms()?, [notes]);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

// What both sides share, from the bottom up.
mod accepted;
mod archive;
mod cell;
mod derived;
mod draft;
mod history;
mod ids;
mod json_text;
mod limits;
mod link;
mod pattern;
mod queued;
mod storage_error;
pub mod store;

// The two sides, and the machine that an app drives.
mod authority;
mod client;
mod dispatch;
pub mod engine;
mod query;

// For plain links.
mod mirror;
mod plane;
mod publisher;

/// For a driver that serves requests over links with no frames, and delivers accepted saves.
#[doc(hidden)]
pub mod direct {
    pub use crate::authority::{
        CellPage, CellRange, Image, Proposal, Reading, Request, Response, SaveRange,
    };
    pub use crate::dispatch::Dispatch;
}

pub use accepted::{AcceptedSave, AcceptedSaves, BadPosition, CellChange, Gap, Position};
pub use archive::Archive;
#[doc(hidden)]
pub use authority::{
    ADMISSIONS_ROOM, Decoded, Decoder, Encoded, Encoding, HubWork, Job, JobResult, Outgoing,
    close_admissions,
};
pub use authority::{
    Access, Authority, BlobResult, BlobTask, BlobWork, ChartEvent, ChartRule, Counts, Credential,
    Denial, LinkId, Mutation, PlainTerms, Review, Rules, RulesError, Transitions, Transmit, Unique,
    Who,
};
#[doc(hidden)]
pub use cell::binding;
pub use cell::{
    CellKind, CellValue, DocumentEditor, Edit, EditError, Expect, Origin, Patch, RichTextEditor,
    SequenceEdit, SequenceEditor, TextEditor, Transaction, TreeEdit, TreeNode,
};
pub use client::{
    Answer, Barrier, Changed, Event, HubInfo, LinkEnd, MeshConfig, Outcome, PeerLink, QueueState,
    Replica, ReplicaConfig, Room, RoomError, SaveState, Selection, State, Status, Terms, TokenNeed,
    Unauthorized, UndoOptions, Upload,
};
#[doc(hidden)]
pub use client::{Forecast, Taken, Work};
pub use derived::{Derived, Observer, Reader, Source};
pub use draft::Draft;
pub use history::Retention;
#[doc(hidden)]
pub use history::{Exporter, Importer};
pub use ids::{AskId, Lineage, Principal, Ticket};
pub use limits::{Limits, Timing};
pub use link::LinkError;
pub use mirror::{Mirror, MirrorError, MirrorNode, Subscription};
pub use plane::{CrdtPlane, PlaneError, PlaneLink};
pub use publisher::{PublishError, Publisher};
pub use query::{Comparison, Group, ListChange, Query, QueryError, QueryUpdate, Results, Row};
pub use syncline_crdt::{
    Attributes, BadItemId, Block, Document, DocumentEdit, DocumentPatch, Growth, ItemId,
    JsonNumber, JsonValue, LeafKind, MarkType, NodeKind, RichContent, RichEdit, RichPatch,
    RichSpan, RichText, Seed, Side, TextCursor, TextPatch, Unit,
};
pub use syncline_reliable_sync::Action;
pub use syncline_wire::native::Prefixes;
