//! Why a call to the engine fails.

use syncline_wire::NameError;
use syncline_wire::native::Reason;

use crate::storage_error::StorageError;
use crate::{EditError, Replica, RoomError, Unauthorized};

/// Why an [`Engine`](super::Engine) could not do something.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum CallError {
    /// The local store failed. The engine keeps trying to write what it holds.
    #[error(transparent)]
    Storage(#[from] StorageError),
    /// An edit was refused.
    #[error(transparent)]
    Edit(#[from] EditError),
    /// A room will not sync without help.
    #[error(transparent)]
    Room(#[from] RoomError),
    /// Sync is paused until the app reauthorizes. Saves stay queued.
    #[error(transparent)]
    Unauthorized(Unauthorized),
    /// The hub did not carry out an operation.
    #[error("{}", .0.detail.replace(char::is_control, " "))]
    Refused(Reason),
    /// The hub's reply does not fit the question.
    #[error("the hub's reply does not fit the question")]
    BadReply,
    /// A request's id breaks the rules.
    #[error("bad request id: {0}")]
    RequestId(NameError),
    /// A query cannot run.
    #[error(transparent)]
    Query(#[from] crate::QueryError),
    /// The call needs a hub, and there is none.
    #[error("there is no hub; a client's saves stay queued until it is opened with one")]
    NoHub,
    /// The call needs the hub now, and that is out of reach for this cause. It has asked for nothing that changes anything.
    #[error("the room's history is on the hub, which is out of reach: {0}")]
    Offline(String),
    /// The driver has no place for blobs.
    #[error("the store has no place for blobs")]
    NoBlobs,
    /// The engine has been closed.
    #[error("the client is closed")]
    Closed,
    /// Part of the client has panicked, so it has stopped. What was stored is safe.
    #[error("the client has stopped after a panic: {0}")]
    Panicked(String),
}

impl CallError {
    pub(super) fn pause_of(replica: &Replica) -> Option<Self> {
        replica.unauthorized().filter(|trouble| trouble.is_paused).cloned().map(Self::Unauthorized)
    }

    pub(super) fn storage_of(replica: &Replica) -> Option<Self> {
        replica.storage_error().cloned().map(Self::Storage)
    }
}
