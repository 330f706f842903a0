//! What can go wrong outside an edit.

use std::io;
use std::net::SocketAddr;
use std::time::Duration;

use syncline_replica::engine::CallError;
use syncline_replica::store::StorageError;
use syncline_replica::{Draft, EditError, QueryError, RoomError, RulesError, Unauthorized};
use syncline_transport::TransportError;
use syncline_wire::NameError;
use syncline_wire::native::{BadToken, JsonError, Reason};

/// Why a client or a hub could not do something.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The local store failed. A client keeps trying to write what it holds.
    #[error(transparent)]
    Storage(#[from] StorageError),
    /// An edit was refused.
    #[error(transparent)]
    Edit(#[from] EditError),
    /// A cell or a result is not of the type asked for.
    #[error("the JSON does not fit the type: {0}")]
    Type(#[from] JsonError),
    /// A call has no result, because the hub handed it back.
    #[error("{}", .0.reason())]
    Returned(Box<Draft>),
    /// A save was accepted, but it called no mutator, or the hub has pruned the result.
    #[error("the save was accepted, and the hub has no result for it")]
    NoResult,
    /// A held read did not find what it was waiting for.
    #[error("the condition did not hold within {0:?}")]
    TimedOut(Duration),
    /// A room will not sync without help.
    #[error(transparent)]
    Room(#[from] RoomError),
    /// The hub's address is unusable.
    #[error(transparent)]
    Address(#[from] TransportError),
    /// The text given as a token cannot be one.
    #[error(transparent)]
    BadToken(#[from] BadToken),
    /// Sync is paused until [`Client::reauthorize`](crate::Client::reauthorize). Saves stay queued.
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
    /// A room's name breaks the rules.
    #[error("bad room name: {0}")]
    RoomName(#[from] NameError),
    /// The call needs a hub, and the client was opened without one.
    #[error("there is no hub; a client's saves stay queued until it is opened with one")]
    NoHub,
    /// The call needs the hub now, and that is out of reach for this cause. Nothing has been changed.
    #[error("the room's history is on the hub, which is out of reach: {0}")]
    Offline(String),
    /// An archive cannot be read or written.
    #[error("cannot read or write the archive: {0}")]
    Archive(io::Error),
    /// A mesh was opened with no way to tell whom to let in.
    #[error("a mesh needs a secret of at least 16 bytes, or a hook that admits peers")]
    OpenMesh,
    /// The client's store has no place for blobs.
    #[error("the store has no folder for blobs")]
    NoBlobFolder,
    /// The client has been closed.
    #[error("the client is closed")]
    Closed,
    /// One of the client's tasks has panicked, so it has stopped. What was stored is safe for the next opening.
    #[error("the client has stopped after a panic: {0}")]
    Panicked(String),
    /// The system has no randomness for an id or a secret.
    #[error("the system gives no randomness: {0}")]
    Random(io::Error),
    /// One of the hub's rules cannot take effect.
    #[error(transparent)]
    Rules(#[from] RulesError),
    /// A query cannot run.
    #[error(transparent)]
    Query(#[from] QueryError),
    /// The hub cannot have its port.
    #[error("cannot listen on {address}: {cause}")]
    Listen {
        /// The address asked for.
        address: String,
        /// The system's answer.
        cause: io::Error,
    },
    /// The hub was asked to serve other machines.
    #[error(
        "{0} is not a loopback address, and a hub that checks no tokens serves only this machine"
    )]
    NotLoopback(SocketAddr),
    /// One of a hub's settings cannot take effect.
    #[error("{0}")]
    Setting(String),
}

impl From<CallError> for Error {
    fn from(error: CallError) -> Self {
        match error {
            CallError::Storage(error) => Self::Storage(error),
            CallError::Edit(error) => Self::Edit(error),
            CallError::Room(error) => Self::Room(error),
            CallError::Unauthorized(trouble) => Self::Unauthorized(trouble),
            CallError::Refused(reason) => Self::Refused(reason),
            CallError::BadReply => Self::BadReply,
            CallError::RequestId(error) => Self::RequestId(error),
            CallError::Query(error) => Self::Query(error),
            CallError::NoHub => Self::NoHub,
            CallError::Offline(cause) => Self::Offline(cause),
            CallError::NoBlobs => Self::NoBlobFolder,
            CallError::Panicked(message) => Self::Panicked(message),
            _ => Self::Closed,
        }
    }
}
