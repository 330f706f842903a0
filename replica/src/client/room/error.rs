//! What stops a room.

use syncline_wire::native::Obstacle;

/// Why a room is not syncing. It can still be read and edited.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum RoomError {
    /// The hub cannot serve it. Its saves stay queued, and the replica keeps asking.
    #[error("the hub cannot serve the room: {detail}")]
    Unavailable {
        /// The kind of trouble.
        cause: Obstacle,
        /// The hub's words, without control characters.
        detail: String,
    },
    /// The hub has no such room for this token, so the replica has dropped its cells, or archived them if
    /// the hub may lack them. Its queued saves
    /// come back as drafts, but for those that the hub had accepted. It returns if access does.
    #[error("there is no such room for this token")]
    NotFound,
    /// The replica holds part of the room, and the hub is of a release that serves only whole rooms.
    #[error("the hub is too old to sync part of a room")]
    WholeRoomsOnly,
    /// The hub sent data that does not apply. None of it is stored, unless it went straight to the store under a
    /// [cache size](crate::ReplicaConfig::cache_bytes), and the room waits until the replica is opened again.
    #[error("the hub sent unusable data: {0}")]
    BadData(String),
    /// A room that is [not all in memory](crate::ReplicaConfig::cache_bytes) has failed to read a cell from the store, so reads may lack
    /// some. It takes no edits and stores nothing more of the hub's, until it is opened again.
    #[error("cannot read the room's cells: {0}")]
    Unreadable(String),
    /// A mesh's room is too large to take anything more from peers.
    #[error("the room is past its quota of {limit} bytes")]
    Full {
        /// The quota.
        limit: usize,
    },
}

impl RoomError {
    /// Whether waiting may help.
    pub fn is_transient(&self) -> bool {
        matches!(self, Self::Unavailable { cause: Obstacle::Storage | Obstacle::Other, .. })
    }
}
