//! The whole client as one machine, with no socket, clock, disk or executor in it.
//!
//! An app calls the [`Engine`] and its [`Room`]s. A driver polls the [`Effects`] with the time, carries each
//! [`Effect`] out, and moves the frames of each [`Link`]. It decides nothing. The `syncline` crate's driver
//! uses tokio, and the simulator's uses virtual time. This one has a disk in memory:
//!
//! ```
//! use std::task::{Context, Poll, Waker};
//! use std::time::{Instant, SystemTime};
//!
//! use futures_util::FutureExt;
//! use syncline_replica::engine::{Effect, Engine, Platform};
//! use syncline_replica::store::MemoryStore;
//! use syncline_replica::{Replica, Terms};
//!
//! let (now, mut disk) = (Instant::now(), MemoryStore::default());
//! let replica = Replica::new(Default::default(), 0x5eed, disk.replica_rooms()?);
//! let (engine, mut effects) = Engine::new(replica, Platform::default(), now);
//! let mut drive = || {
//!     let mut context = Context::from_waker(Waker::noop());
//!     while let Poll::Ready(Some(effect)) = effects.poll(&mut context, now) {
//!         match effect {
//!             Effect::Load(room, responder) => responder.send(disk.load_replica(&room)),
//!             Effect::Commit(commits, responder) => {
//!                 commits.iter().for_each(|commit| disk.commit_replica(commit));
//!                 responder.send(Ok(()));
//!             }
//!             _ => unreachable!("it has no hub and no blobs"),
//!         }
//!     }
//! };
//!
//! let mut opening = engine.room("notes".parse()?).boxed();
//! assert!((&mut opening).now_or_never().is_none());
//! drive();
//! let room = opening.now_or_never().unwrap()?;
//!
//! let save = room.edit(Terms::default(), SystemTime::now(), |tx| tx.add("visits", 1))?;
//! assert!(save.stored().now_or_never().is_none());
//! drive();
//! save.stored().now_or_never().unwrap()?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

// From the bottom up. Each uses only those above it.
mod effect;
mod error;

mod state;

mod shared;

mod flows;

mod driver;

mod app;

#[doc(hidden)]
pub use self::app::OpenEdit;
pub use self::app::{
    Adopted, Adoption, Cells, Engine, LiveQuery, Room, Save, UndoManager, Updates, View,
};
pub use self::driver::{Effects, Inputs, Link};
pub use self::effect::{BlobEffect, Dial, Effect, Responder};
pub use self::error::CallError;
pub use self::flows::{AdmissionList, RoomChange};
pub use self::shared::Platform;
pub use self::state::{Detail, Transfer, Update};
pub use crate::client::Undone;
