//! What a hub takes.

use serde::{Deserialize, Serialize};

/// The limits of a hub that an app can plan for. Sizes are in bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct HubLimits {
    /// The largest save.
    pub save_bytes: u64,
    /// The largest CRDT cell, compressed.
    pub cell_bytes: u64,
    /// A room's quota.
    pub room_bytes: u64,
    /// The largest blob.
    pub blob_bytes: u64,
    /// The most that one room's blobs may take.
    pub room_blob_bytes: u64,
    /// The largest presence.
    pub presence_bytes: u64,
    /// The most rooms that one link may follow.
    pub rooms_per_link: u64,
    /// How many saves it decides each second for one principal.
    pub saves_per_second: u64,
}
