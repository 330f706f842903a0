//! The lasting names of items.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::PeerId;
use crate::id::Id;

/// Names an item of a sequence, or a node of a document, on every replica, wherever it moves. As text and in JSON it is a string such as `7@42`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct ItemId(pub(crate) Id);

/// Text that is not an [`ItemId`].
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0:?} is not the id of an item, which is two numbers with `@` between them")]
pub struct BadItemId(String);

impl fmt::Display for ItemId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}@{}", self.0.counter, self.0.peer)
    }
}

impl FromStr for ItemId {
    type Err = BadItemId;

    fn from_str(text: &str) -> Result<Self, BadItemId> {
        let id = text.split_once('@').and_then(|(counter, peer)| {
            Some(Id::new(counter.parse().ok()?, PeerId::new(peer.parse().ok()?)))
        });
        id.map(Self).ok_or_else(|| BadItemId(text.to_owned()))
    }
}

impl From<ItemId> for String {
    fn from(id: ItemId) -> Self {
        id.to_string()
    }
}

impl TryFrom<String> for ItemId {
    type Error = BadItemId;

    fn try_from(text: String) -> Result<Self, BadItemId> {
        text.parse()
    }
}
