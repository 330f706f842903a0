//! A local-first sync engine. Apps edit shared state offline, edits merge, and every save is
//! confirmed on the hub's disk exactly once, or handed back with the reason.
//!
//! A [`Client`] keeps a replica in a folder. Its [`Room`]s hold cells, addressed by key: values,
//! texts, counters, sets, sequences, registers and trees.
//! A [`Hub`] orders each room's saves and passes them on. A [`Mesh`] does without one.
//!
//! ```
//! use syncline::{Client, Hub, Outcome};
//!
//! # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # let folder = tempfile::tempdir()?;
//! # let folder = folder.path();
//! let hub = Hub::builder(folder.join("hub")).listen("127.0.0.1:0").start().await?;
//! let client = Client::builder(folder.join("replica")).hub(hub.url()).open().await?;
//! let room = client.room("team/notes").await?;
//!
//! let save = room.edit(|tx| {
//!     tx.text("body")?.insert(0, "Hello")?;
//!     tx.put("title", "Plan")
//! })?; // visible now
//! save.stored().await?; // on this disk
//! match save.outcome().await? {
//!     Outcome::Accepted { epoch } => println!("on the hub's disk at epoch {epoch}"),
//!     Outcome::Returned(draft) => println!("handed back: {}", draft.reason()),
//! }
//! assert_eq!(room.get("title").unwrap().to::<String>()?, "Plan");
//! # client.close().await?;
//! # hub.shutdown().await;
//! # Ok(()) }
//! ```
//!
//! # Offline, and back
//!
//! Opening and editing never wait for a hub. Saves stay queued on disk, across restarts, and the next
//! client on the folder that has a hub sends them. Edits of CRDTs merge. A value can carry a condition, and a
//! save whose condition fails comes back as a [`Draft`].
//!
//! ```
//! use syncline::{Client, Expect, Hub};
//!
//! # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # let folder = tempfile::tempdir()?;
//! # let folder = folder.path();
//! for name in ["ada", "bob"] {
//!     let offline = Client::builder(folder.join(name)).open().await?;
//!     let room = offline.room("trip").await?;
//!     room.edit(|tx| tx.add("travellers", 1))?;
//!     room.edit(|tx| tx.put_if("window seat", name, Expect::Absent))?;
//!     offline.close().await?;
//! }
//!
//! let hub = Hub::builder(folder.join("hub")).listen("127.0.0.1:0").start().await?;
//! let ada = Client::builder(folder.join("ada")).hub(hub.url()).open().await?;
//! ada.room("trip").await?.sync().await?;
//! let bob = Client::builder(folder.join("bob")).hub(hub.url()).open().await?;
//! let room = bob.room("trip").await?;
//! room.sync().await?;
//!
//! assert_eq!(room.get_as("travellers")?, Some(2));
//! assert_eq!(room.get_as("window seat")?, Some("ada".to_owned()));
//! assert_eq!(room.drafts().len(), 1); // Bob's claim, with the reason
//! # Ok(()) }
//! ```
//!
//! # Following changes
//!
//! [`Room::updates`] streams each change under a prefix, whoever made it. [`Room::derive`] streams a value that is
//! computed from cells, and computes it again only when one of those has changed.
//!
//! ```
//! # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # let folder = tempfile::tempdir()?;
//! # let client = syncline::Client::builder(folder.path()).open().await?;
//! let room = client.room("chores").await?;
//! let mut count = room.derive(|cells| cells.keys("todos/").count());
//! assert_eq!(count.next().await, Some(0));
//! room.edit(|tx| tx.put("todos/1", "Water the plants"))?;
//! assert_eq!(count.next().await, Some(1));
//! # Ok(()) }
//! ```
//!
//! For lists, use [`Room::query`] or [`Client::query`]. A query's results cost only as much as each change.
//!
//! This crate only moves bytes and runs timers. Every decision is made by the state machines in
//! `syncline-replica`.

mod auth;
mod client;
mod endpoint;
mod error;
#[cfg(feature = "folder")]
pub mod folder;
pub mod history;
mod hub;
#[cfg(doctest)]
#[path = "../tests/manual/doctests.rs"]
mod manual;
mod panics;
pub mod plain;
mod random;
#[cfg(feature = "javascript")]
mod script;
pub mod store;
mod trial;

pub use auth::{Authenticator, IdentityProvider, Keys, KeysError, ProviderBuilder};
pub use client::{
    Admissions, Adopted, Adoption, Change, Client, ClientBuilder, Decided, Mesh, MeshBuilder,
    Operated, Page, Peering, Returned, Room, Save, SaveBuilder, Statuses, UndoManager, Undone,
    Watch,
};
pub use error::Error;
pub use hub::{Deliveries, Delivery, Hub, HubBuilder, Webhook};
#[cfg(feature = "javascript")]
pub use script::{Script, ScriptError};
pub use syncline_reactive as reactive;
pub use syncline_replica::engine::{
    AdmissionList, Cells, LiveQuery, RoomChange, Transfer, Update, Updates, View,
};
pub use syncline_replica::{
    AcceptedSave, AcceptedSaves, Access, Archive, Attributes, BadItemId, BadPosition, Block,
    CellChange, CellKind, CellValue, ChartEvent, ChartRule, Comparison, Denial, Document,
    DocumentEdit, DocumentEditor, DocumentPatch, Draft, Edit, EditError, Expect, Gap, Group,
    Growth, HubInfo, ItemId, JsonNumber, JsonValue, LeafKind, Limits, ListChange, MarkType,
    Mutation, NodeKind, Origin, Outcome, Patch, PlainTerms, Position, Principal, Query, QueryError,
    QueryUpdate, QueueState, Retention, Review, RichContent, RichEdit, RichPatch, RichSpan,
    RichText, RichTextEditor, RoomError, Row, Rules, RulesError, SaveState, Seed, Selection,
    SequenceEdit, SequenceEditor, Side, State, Status, TextCursor, TextEditor, TextPatch, Ticket,
    Timing, TokenNeed, Transaction, Transitions, TreeEdit, TreeNode, Unauthorized, UndoOptions,
    Unique, Unit, Who,
};
pub use syncline_transport as transport;
pub use syncline_wire as wire;
pub use syncline_wire::native::{
    Admission, AdmissionState, BadBlob, BadMessage, BadToken, Blob, CrdtKind, HubLimits,
    Invitation, Json, JsonError, Lease, LogEntry, LogPage, Obstacle, Op, Prefixes, Presence,
    Reason, ReasonCode, Refusal, Rights, RoomSet, Token, TokenFault, Value,
};
pub use syncline_wire::{
    AdmissionId, Codec, Epoch, IdempotencyKey, Key, MutatorName, NameError, PeerId, RoomName,
    RoomPattern,
};
pub use trial::{Trial, Tried};
