//! What a peer asks of a room's history, or has done to it. Times are in microseconds since 1970.

use std::fmt;
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use super::Condition;
use crate::{Epoch, IdempotencyKey, Key};

/// A moment in a room's history.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Point {
    /// Just after the save with this epoch.
    Epoch(Epoch),
    /// After the last save that the hub had accepted by then, in microseconds since 1970.
    Time(u64),
    /// The one that has been given this name.
    Version(String),
    /// After the latest save.
    Now,
}

impl From<Epoch> for Point {
    fn from(epoch: Epoch) -> Self {
        Self::Epoch(epoch)
    }
}

impl From<SystemTime> for Point {
    fn from(time: SystemTime) -> Self {
        let since = time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
        Self::Time(since.as_micros().try_into().unwrap_or(u64::MAX))
    }
}

/// A version's name.
impl From<&str> for Point {
    fn from(name: &str) -> Self {
        Self::Version(name.into())
    }
}

impl fmt::Display for Point {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Epoch(epoch) => write!(formatter, "epoch {epoch}"),
            Self::Time(_) => formatter.write_str("that time"),
            Self::Version(name) => write!(formatter, "the version {name:?}"),
            Self::Now => formatter.write_str("the present"),
        }
    }
}

/// Some of a room's cells. The default is all, and a string is a prefix.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Keys {
    /// Those whose keys start with this.
    Prefix(String),
    /// Just this one.
    Key(Key),
}

impl Default for Keys {
    fn default() -> Self {
        Self::Prefix(String::new())
    }
}

impl From<&str> for Keys {
    fn from(prefix: &str) -> Self {
        Self::Prefix(prefix.into())
    }
}

impl From<Key> for Keys {
    fn from(key: Key) -> Self {
        Self::Key(key)
    }
}

impl Keys {
    /// What they all start with.
    pub fn prefix(&self) -> &str {
        match self {
            Self::Prefix(prefix) => prefix,
            Self::Key(key) => key.as_str(),
        }
    }

    /// Whether a key is one of them.
    pub fn covers(&self, key: &str) -> bool {
        match self {
            Self::Prefix(prefix) => key.starts_with(prefix),
            Self::Key(only) => only.as_str() == key,
        }
    }
}

/// Which entries a page of activity has. The default is the latest 50.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct ActivityQuery {
    /// Only the changes of these cells.
    pub keys: Keys,
    /// Only this principal's.
    pub author: Option<String>,
    /// Only those at this time or later, in microseconds since 1970.
    pub since: Option<u64>,
    /// Only those before this time.
    pub until: Option<u64>,
    /// Only those after this epoch.
    pub after: Option<Epoch>,
    /// Only those at this epoch or earlier.
    pub through: Option<Epoch>,
    /// Whether the oldest come first.
    pub oldest_first: bool,
    /// About how many, up to 1,000. A page does not end while people are typing, and may end early.
    pub limit: Option<usize>,
}

/// A request about one room's history. Repeating a `request_id` gets the first reply.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Inquiry {
    /// How much is kept, and which epoch a point is.
    Overview(Point),
    /// A page of activity.
    Activity(ActivityQuery),
    /// A page of the cells at a point.
    Cells {
        /// The point.
        at: Point,
        /// Which.
        page: PageQuery,
    },
    /// A page of the cells that differ between two points.
    Differences {
        /// The one to compare with.
        from: Point,
        /// The other, which may be the earlier.
        to: Point,
        /// Which.
        page: PageQuery,
    },
    /// Who wrote each range of a text.
    Authors {
        /// Its cell.
        key: Key,
        /// Where it is, if that is a document.
        #[serde(default)]
        path: Option<String>,
        /// When.
        at: Point,
    },
    /// Gives a point a name, which keeps its state. Without a point, it removes the name.
    Name {
        /// Names the request.
        request_id: IdempotencyKey,
        /// The name.
        name: String,
        /// The point.
        at: Option<Point>,
    },
    /// Makes one save that brings cells back to a past state.
    Revert {
        /// Names the request.
        request_id: IdempotencyKey,
        /// Which.
        #[serde(default)]
        keys: Keys,
        /// The state.
        to: Point,
        /// For the save.
        #[serde(default)]
        message: Option<String>,
    },
    /// Erases all that some cells have held, but for what they hold now.
    Erase {
        /// Names the request.
        request_id: IdempotencyKey,
        /// What their keys start with.
        prefix: String,
    },
    /// Deletes the room and its past.
    Delete {
        /// Names the request.
        request_id: IdempotencyKey,
    },
    /// A page of cells, as lines of an archive.
    ExportCells {
        /// Their epoch.
        at: Epoch,
        /// Which.
        page: PageQuery,
    },
    /// A page of saves, likewise.
    ExportSaves {
        /// The epoch before them.
        after: Epoch,
        /// The last that is wanted.
        through: Epoch,
    },
    /// Makes saves of such lines.
    Import {
        /// Names the request.
        request_id: IdempotencyKey,
        /// Whether they are the first, so that the room must be new.
        is_first: bool,
        /// Whether their archive has history, which only an operator may import.
        has_history: bool,
        /// The lines.
        lines: String,
    },
}

impl Inquiry {
    /// Its id, unless it only reads.
    pub fn request_id(&self) -> Option<&IdempotencyKey> {
        match self {
            Self::Name { request_id, .. }
            | Self::Revert { request_id, .. }
            | Self::Erase { request_id, .. }
            | Self::Delete { request_id }
            | Self::Import { request_id, .. } => Some(request_id),
            _ => None,
        }
    }
}

/// Which cells a page has. The default is the first 1,000.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct PageQuery {
    /// Only these.
    pub keys: Keys,
    /// The `next` of the page before.
    pub start: Option<String>,
    /// The most of them, up to 10,000. A page may end early, and even be empty.
    pub limit: Option<usize>,
}

impl PageQuery {
    /// The first page of these.
    pub fn of(keys: impl Into<Keys>) -> Self {
        Self { keys: keys.into(), ..Self::default() }
    }
}

/// Why a text cannot be a save's message.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum BadMessage {
    /// It has no characters.
    #[error("a message cannot be empty")]
    Empty,
    /// It has too many bytes.
    #[error("the message has {bytes} bytes, and the limit is {limit}")]
    TooLong {
        /// Its length, of which a `/` or a `%` takes three.
        bytes: usize,
        /// The most allowed.
        limit: usize,
    },
}

/// A save's message is the key of a condition that always holds. So queues, drafts and older peers carry it as it is.
impl Condition {
    /// What such a key starts with.
    pub const MESSAGE_PREFIX: &str = "$message/";

    /// The key for a message. A `/` or a `%` takes three of its bytes.
    pub fn key_of_message(message: &str) -> Result<Key, BadMessage> {
        let escaped = message.replace('%', "%25").replace('/', "%2F");
        let limit = Key::MAX_BYTES - Self::MESSAGE_PREFIX.len();
        // With two segments, only its length can keep it from being a key.
        format!("{}{escaped}", Self::MESSAGE_PREFIX).parse().map_err(|_| match escaped.len() {
            0 => BadMessage::Empty,
            bytes => BadMessage::TooLong { bytes, limit },
        })
    }

    /// The message that a key carries, if any.
    pub fn message_in(key: &Key) -> Option<String> {
        let escaped = key.as_str().strip_prefix(Self::MESSAGE_PREFIX)?;
        Some(escaped.replace("%2F", "/").replace("%25", "%"))
    }

    /// Whether it carries a message, and so is about no cell.
    pub fn is_message(&self) -> bool {
        matches!(self, Self::Absent { key } if key.as_str().starts_with(Self::MESSAGE_PREFIX))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_message_comes_back_as_written() {
        for message in ["Fix a/b//c/", "100%2F %25 %", "/", "é\n"] {
            let key = Condition::key_of_message(message).unwrap();
            assert_eq!(Condition::message_in(&key).unwrap(), message);
        }
        let error = Condition::key_of_message(&"x".repeat(2000)).unwrap_err();
        assert_eq!(error, BadMessage::TooLong { bytes: 2000, limit: 1015 });
        let error = Condition::key_of_message("").unwrap_err();
        assert_eq!(error.to_string(), "a message cannot be empty");
    }
}
