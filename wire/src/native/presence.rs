//! Who is in a room now. None of it is ever stored.

use serde::{Deserialize, Serialize};

use super::Json;
use crate::PeerId;

/// What one peer shows the others.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Presence {
    /// The hub's number for the peer's link.
    pub peer: PeerId,
    /// Who it is, by its token.
    pub principal: String,
    /// Whatever the app has set, such as a name and a cursor.
    pub state: Json,
}

impl Presence {
    /// Takes the fields in their order.
    pub fn new(peer: PeerId, principal: String, state: Json) -> Self {
        Self { peer, principal, state }
    }
}

/// How the others in a room have changed.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct PresenceUpdate {
    /// Those that have come or changed.
    pub present: Vec<Presence>,
    /// Those that have gone.
    pub gone: Vec<PeerId>,
}

/// One link that follows a room.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Follower {
    /// The hub's number for it.
    pub peer: PeerId,
    /// Who it is.
    pub principal: String,
    /// How many epochs it has still to be sent.
    pub lag: u64,
    /// Whether it is a plain link.
    pub is_plain: bool,
}
