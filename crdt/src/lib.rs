//! Conflict-free replicated data types with small causal deltas, all behind one [`Crdt`] trait:
//! [`Text`], [`Counter`], [`OrSet`], [`LwwRegister`], [`MvRegister`], [`LwwMap`], [`Sequence`],
//! [`Tree`], [`RichText`] and [`Document`], with a [`HybridClock`] for stamps.
//!
//! Each replica has a [`PeerId`] of its own and edits without asking anyone. [`Crdt::record`]
//! turns edits into a [`Delta`], and replicas that have applied the same deltas hold the same
//! value.
//!
//! # Editing apart
//!
//! Ada starts a shopping list and sends it to Bob. Then both edit at once.
//!
//! ```
//! use syncline_crdt::{Crdt, Delta, PeerId, Text, TextDelta};
//!
//! let mut ada = Text::new(PeerId::new(1));
//! let mut bob = Text::new(PeerId::new(2));
//!
//! let (edited, list) = ada.record(|text| text.insert(0, "tea, milk"));
//! edited?;
//! let bytes = list.encode(); // Any transport will do.
//! bob.apply(&TextDelta::decode(&bytes)?)?;
//!
//! let (edited, from_ada) = ada.record(|text| text.splice(0, 3, "coffee"));
//! edited?;
//! let (edited, from_bob) = bob.record(|text| text.insert(9, ", jam"));
//! edited?;
//!
//! ada.apply(&from_bob)?;
//! bob.apply(&from_ada)?;
//! assert_eq!(ada.to_string(), "coffee, milk, jam");
//! assert_eq!(bob.to_string(), "coffee, milk, jam");
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! # Lost and repeated deltas
//!
//! A delta names what it builds on. One that comes too early is refused and changes nothing, so
//! keep it and try again later. One that comes twice is harmless.
//!
//! ```
//! # use syncline_crdt::{ApplyError, Crdt, PeerId, Text};
//! # let mut ada = Text::new(PeerId::new(1));
//! # let mut bob = Text::new(PeerId::new(2));
//! let (_, first) = ada.record(|text| text.insert(0, "tea"));
//! let (_, second) = ada.record(|text| text.insert(3, ", milk"));
//!
//! assert!(matches!(bob.apply(&second), Err(ApplyError::MissingBase { .. })));
//! for delta in [&first, &second, &first] {
//!     bob.apply(delta)?;
//! }
//! assert_eq!(bob.to_string(), "tea, milk");
//! # Ok::<(), ApplyError>(())
//! ```
//!
//! # Snapshots
//!
//! A snapshot leaves deleted text out, yet still merges an edit made in the middle of that text.
//!
//! ```
//! # use syncline_crdt::{Crdt, PeerId, Text};
//! # let mut ada = Text::new(PeerId::new(1));
//! # let mut bob = Text::new(PeerId::new(2));
//! # bob.apply(&ada.record(|text| text.insert(0, "tea, milk")).1)?;
//! ada.delete(0, 9)?;
//! let stored = ada.encode();
//! let (_, late) = bob.record(|text| text.insert(5, "oats"));
//!
//! let mut reopened = Text::decode(PeerId::new(3), &stored)?;
//! reopened.apply(&late)?;
//! assert_eq!(reopened.to_string(), "oats");
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

#![forbid(unsafe_code)]

mod clock;
mod contract;
mod counter;
mod document;
mod element;
mod encoding;
mod error;
mod id;
mod json;
mod keyed;
mod recording;
mod rich;
mod sequence;
mod slots;
mod text;
mod tree;
mod version;

// For `syncline-replica`, which keeps a queue of deltas. None is part of the stable interface.
#[doc(hidden)]
pub mod packing;
#[doc(hidden)]
pub mod rebase;
#[doc(hidden)]
pub mod revert;

pub use clock::{HybridClock, Stamp};
pub use contract::{Crdt, Delta};
pub use counter::{Counter, CounterDelta};
#[doc(hidden)]
pub use document::pointer_step;
pub use document::{Document, DocumentDelta, DocumentEdit, DocumentPatch, NodeKind};
pub use element::Element;
pub use error::{ApplyError, DecodeError, EditError, PathProblem};
pub use id::PeerId;
pub use json::{JsonNumber, JsonValue};
pub use keyed::{
    LwwMap, LwwRegister, LwwRegisterDelta, MapDelta, MvRegister, MvRegisterDelta, OrSet, SetDelta,
};
pub use rich::{Attributes, Block, Growth, MarkType, RichContent, RichEdit, RichPatch, RichSpan};
pub use sequence::{BadItemId, ItemId, Sequence, SequenceDelta, SequencePatch};
pub use text::{
    CharId, CharOp, RichText, RichTextDelta, Side, Text, TextCursor, TextDelta, TextPatch,
    UndoHistory, Unit,
};
#[doc(hidden)]
pub use text::{Insertion, differences};
pub use tree::{Frontier, LeafKind, NodeId, Seed, Tree, TreeDelta, TreePatch};
pub use version::Version;
