//! Following part of a room, on a link with [`SELECTIONS`](crate::feature::SELECTIONS).

use serde::{Deserialize, Serialize};

use super::{Delta, Prefixes};
use crate::Epoch;

/// Which cells a subscription is for. The default is the whole room.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Interest {
    /// Those that it wants.
    pub keys: Prefixes,
    /// Those that it has as of its cursor. If it wants more, a snapshot brings the rest, and what has changed of these.
    pub held: Prefixes,
    /// Those that it thinks it may read. If that is wrong, the answer is a [`Readable`].
    pub readable: Prefixes,
}

impl Interest {
    /// Takes the fields in their order.
    pub fn new(keys: Prefixes, held: Prefixes, readable: Prefixes) -> Self {
        Self { keys, held, readable }
    }
}

/// Which cells a subscriber may read. Its subscription has ended, and the next should name these.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Readable {
    /// The subscription that this answers.
    pub request: u64,
    /// The cells.
    pub keys: Prefixes,
    /// Whether its cursor is in the room's history, so that the hub has the cells that it must give up.
    pub is_vouched: bool,
}

impl Readable {
    /// Takes the fields in their order.
    pub fn new(request: u64, keys: Prefixes, is_vouched: bool) -> Self {
        Self { request, keys, is_vouched }
    }
}

/// A stretch of the log, without the saves and changes that are of no [`Interest`] to one subscription.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Excerpt {
    /// That subscription.
    pub request: u64,
    /// The stretch. It may have no saves.
    pub delta: Delta,
    /// The epoch of each of its saves.
    pub epochs: Vec<Epoch>,
}

impl Excerpt {
    /// Takes the fields in their order.
    pub fn new(request: u64, delta: Delta, epochs: Vec<Epoch>) -> Self {
        Self { request, delta, epochs }
    }
}
