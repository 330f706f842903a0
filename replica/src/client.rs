//! The replica's side: showing edits at once, storing them, and seeing each to its outcome.
//!
//! A [`Replica`] is its [`rooms`], the [`disk`] that they are committed to, and a [`remote`] that they sync
//! with: a [`hub`] or a [`mesh`].

mod config;
mod disk;
mod event;
mod hub;
mod mesh;
mod queue_state;
mod remote;
mod replica;
mod room;
mod rooms;
mod sharing;
mod status;
mod writers;

pub use self::config::{MeshConfig, ReplicaConfig};
pub use self::event::{Answer, Changed, Event, Outcome};
pub use self::hub::owner::HubInfo;
pub use self::hub::{TokenNeed, Unauthorized};
pub use self::mesh::{LinkEnd, PeerLink};
pub use self::queue_state::{QueueState, SaveState};
pub use self::replica::{Replica, Selection, Undone};
pub(crate) use self::room::OpenSave;
pub use self::room::forecast::Forecast;
pub use self::room::undo::UndoOptions;
pub(crate) use self::room::undo::{UndoId, Way};
pub use self::room::{Room, RoomError, Terms, Upload};
pub(crate) use self::rooms::Wakeups;
pub use self::sharing::{Taken, Work};
pub use self::status::{Barrier, State, Status};
