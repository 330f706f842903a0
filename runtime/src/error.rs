//! What can go wrong outside an edit.

use std::io;
use std::net::SocketAddr;

use syncline_replica::store::StorageError;
use syncline_replica::{EditError, RoomError};
use syncline_transport::TransportError;
use syncline_wire::NameError;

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
    /// A room will not sync without help.
    #[error(transparent)]
    Room(#[from] RoomError),
    /// The hub's address is unusable.
    #[error(transparent)]
    Address(#[from] TransportError),
    /// The token cannot be sent in a header.
    #[error("a token holds only visible ASCII, without spaces or line breaks")]
    BadToken,
    /// A room's name breaks the rules.
    #[error("bad room name: {0}")]
    RoomName(#[from] NameError),
    /// The call needs a hub, and the client was opened without one.
    #[error("the client has no hub; its saves stay queued until it is opened with one")]
    NoHub,
    /// The client has been closed.
    #[error("the client is closed")]
    Closed,
    /// The system has no randomness for a writer id.
    #[error("cannot draw a writer id: {0}")]
    Random(io::Error),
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
}
