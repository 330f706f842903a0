//! Names that both sides and their stores share.

use std::fmt;
use std::num::ParseIntError;
use std::str::FromStr;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use syncline_wire::IdempotencyKey;

/// Names a question to a [`Replica`](crate::Replica).
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct AskId(pub(crate) u64);

/// A replica's number for one of its saves in a room. Tickets rise in the order of the saves,
/// across restarts, and a returned save keeps its ticket as the id of its draft.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Ticket(u64);

impl Ticket {
    /// Wraps a number.
    pub const fn new(number: u64) -> Self {
        Self(number)
    }

    /// The number.
    pub const fn get(self) -> u64 {
        self.0
    }

    pub(crate) fn next(self) -> Self {
        self.plus(1)
    }

    /// Later than any.
    pub(crate) const END: Self = Self(u64::MAX);

    pub(crate) fn previous(self) -> Self {
        Self(self.0.saturating_sub(1))
    }

    pub(crate) fn plus(self, saves: u64) -> Self {
        Self(self.0.saturating_add(saves))
    }
}

/// The first ticket.
impl Default for Ticket {
    fn default() -> Self {
        Self(1)
    }
}

impl fmt::Display for Ticket {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(formatter)
    }
}

impl FromStr for Ticket {
    type Err = ParseIntError;

    fn from_str(number: &str) -> Result<Self, ParseIntError> {
        number.parse().map(Self)
    }
}

/// Who is on a link. A writer id belongs to the first principal that uses it in a room.
///
/// The default is the one principal of a hub that does not authenticate.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Principal(Arc<str>);

impl Principal {
    /// A principal with this name.
    pub fn new(name: impl Into<Arc<str>>) -> Self {
        Self(name.into())
    }

    /// Its name.
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for Principal {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(formatter)
    }
}

/// Names an unbroken run of confirmed states in one replica's room. Within it, each state comes from the
/// earlier ones by somebody's saves. Another begins when the replica follows a restored hub, loses the
/// room, or is made anew: what is missing then may have been lost, and not deleted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Lineage(u64);

impl Lineage {
    pub(crate) fn from_random(bits: u64) -> Self {
        Self(bits)
    }
}

/// A key that stands for a text of any length.
pub(crate) fn key_of(text: &str) -> IdempotencyKey {
    blake3::hash(text.as_bytes()).to_hex()[..32].parse().expect("it is short")
}
