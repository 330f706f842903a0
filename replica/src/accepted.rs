//! A room's accepted saves, as a reader with no replica gets them.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use syncline_wire::native::{CrdtKind, Cursor, Json};
use syncline_wire::{Epoch, Key, MutatorName, RoomName};

use crate::{CellValue, Principal};

/// A point in a room's history. As text it is `EPOCH-TAG`, where the tag tells it from the same epoch
/// after a restore. A bare epoch is taken on trust.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Position {
    pub(crate) epoch: Epoch,
    pub(crate) tag: Option<[u8; 8]>,
}

/// Why a text is no [`Position`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("a cursor is an epoch, perhaps with a hyphen and 16 hexadecimal digits")]
#[non_exhaustive]
pub struct BadPosition;

impl Position {
    /// An epoch of the segment that ends at `cursor`.
    pub(crate) fn within(cursor: Cursor, epoch: Epoch) -> Self {
        Self {
            epoch,
            tag: (epoch > Epoch::ZERO).then(|| std::array::from_fn(|at| cursor.digest.0[at])),
        }
    }

    /// How many saves lie before it.
    pub fn epoch(self) -> Epoch {
        self.epoch
    }
}

impl From<Cursor> for Position {
    fn from(cursor: Cursor) -> Self {
        Self::within(cursor, cursor.epoch)
    }
}

impl fmt::Display for Position {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}", self.epoch)?;
        self.tag.iter().try_for_each(|tag| write!(formatter, "-{:016x}", u64::from_be_bytes(*tag)))
    }
}

impl FromStr for Position {
    type Err = BadPosition;

    fn from_str(text: &str) -> Result<Self, BadPosition> {
        let (epoch, tag) =
            text.split_once('-').map_or((text, None), |(epoch, tag)| (epoch, Some(tag)));
        let read = |tag: &str| {
            u64::from_str_radix(tag, 16).ok().filter(|_| tag.len() == 16).map(u64::to_be_bytes)
        };
        let tag = tag.map(|tag| read(tag).ok_or(BadPosition)).transpose()?;
        Ok(Self { epoch: Epoch::new(epoch.parse().map_err(|_| BadPosition)?), tag })
    }
}

impl From<Position> for String {
    fn from(position: Position) -> Self {
        position.to_string()
    }
}

impl TryFrom<String> for Position {
    type Error = BadPosition;

    fn try_from(text: String) -> Result<Self, BadPosition> {
        text.parse()
    }
}

/// The next saves of a room, in order. In JSON it is a webhook's body.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct AcceptedSaves {
    /// The room.
    pub room: RoomName,
    /// What the reader has missed before them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub gap: Option<Gap>,
    /// The saves.
    pub saves: Vec<AcceptedSave>,
    /// Where the next ones begin.
    pub cursor: Position,
}

/// Saves that the hub can no longer tell of. Read the room's cells again.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Gap {
    /// The epoch that the reader had reached.
    pub after: Epoch,
    /// The epoch from which it goes on.
    pub through: Epoch,
    /// The same, as a position.
    pub cursor: Position,
    /// Whether the reader has had saves that the hub has since lost, by a restore.
    pub restored: bool,
}

/// One accepted save.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct AcceptedSave {
    /// Its epoch.
    pub epoch: Epoch,
    /// Its position, which no other save of the room ever has.
    pub cursor: Position,
    /// Who made it.
    pub author: Principal,
    /// When the hub accepted it, in microseconds since 1970.
    pub time_micros: u64,
    /// The mutator that made its changes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mutator: Option<MutatorName>,
    /// What that returned.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub result: Option<Json>,
    /// One for each cell.
    pub changes: Vec<CellChange>,
}

/// What a save has done to one cell.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(tag = "op", rename_all = "snake_case")]
#[non_exhaustive]
pub enum CellChange {
    /// It has set a value.
    Put {
        /// The cell.
        key: Key,
        /// The value.
        value: CellValue,
    },
    /// It has deleted it.
    Delete {
        /// The cell.
        key: Key,
    },
    /// It has edited a CRDT.
    #[non_exhaustive]
    Edit {
        /// The cell.
        key: Key,
        /// Its kind.
        kind: CrdtKind,
        /// What it shows after the save, unless a later save has changed it again.
        #[serde(skip_serializing_if = "Option::is_none")]
        value: Option<CellValue>,
    },
}
