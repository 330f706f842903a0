//! What a hub tells of a room's history.

use std::collections::BTreeMap;
use std::ops::Not;

use serde::{Deserialize, Serialize};

use super::{ActivityQuery, Blob, CrdtKind, Json};
use crate::{Epoch, Key, MutatorName};

/// The answer to an [`Inquiry`](super::Inquiry) that reads.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Finding {
    /// How much is kept.
    Overview(Overview),
    /// A page of activity.
    Activity(ActivityPage),
    /// A page of cells.
    Cells(PastCells),
    /// A page of differences.
    Differences(Differences),
    /// A text, from its start to its end.
    Authors(Vec<Passage>),
    /// Part of an archive.
    Lines {
        /// Whole lines.
        lines: String,
        /// The blobs that they name.
        blobs: Vec<Blob>,
        /// Where the next cells start, unless these are the last.
        start: Option<String>,
        /// What the next saves come after, likewise.
        after: Option<Epoch>,
    },
}

/// What a hub keeps of a room's past.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Overview {
    /// The epoch of the point that was asked about.
    pub epoch: Epoch,
    /// The earliest epoch whose state is kept without a name.
    pub earliest: Epoch,
    /// When the room reached it, in microseconds since 1970, if that is known.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub earliest_micros: Option<u64>,
    /// The earliest from which on nothing has been erased.
    pub whole_from: Epoch,
    /// The prefixes whose past has been erased, each after the epoch from which it is known again, in that order.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub erased: Vec<(Epoch, String)>,
    /// The room's epoch.
    pub latest: Epoch,
    /// That of its last deletion.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub deleted_at: Option<Epoch>,
    /// The named versions, oldest first.
    pub versions: Vec<Version>,
}

/// A point with a name.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Version {
    /// The name.
    pub name: String,
    /// The point.
    pub epoch: Epoch,
    /// Who has named it.
    pub author: String,
    /// When, in microseconds since 1970.
    pub time_micros: u64,
}

/// Some entries of a room's activity.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ActivityPage {
    /// The entries, in the order that was asked for.
    pub entries: Vec<Entry>,
    /// What to ask for next, unless this is the last page.
    pub next: Option<ActivityQuery>,
    /// Whether the hub is out of reach, and this is the page as it was last fetched.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub offline: bool,
}

/// One save, or one author's run of typing in one cell.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Entry {
    /// The epoch of its last save.
    pub epoch: Epoch,
    /// That of its first.
    pub first_epoch: Epoch,
    /// The principal that the hub has verified. It is empty on a hub that names none.
    pub author: String,
    /// When the hub accepted its last save, in microseconds since 1970.
    pub time_micros: u64,
    /// Its author's words. Only those who may read all of the save see them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
    /// The mutator that has made it. Only readers of the whole room see that.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub mutator: Option<MutatorName>,
    /// What it changed, in key order.
    pub changes: Vec<Difference>,
    /// Whether it has more changes than a page can hold.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub truncated: bool,
}

/// How one cell has changed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Difference {
    /// The cell.
    pub key: Key,
    /// Its kind, unless it is a value.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub kind: Option<CrdtKind>,
    /// What it showed. A CRDT that was edited has this and `after` only if it is small, and a text never.
    #[serde(
        default,
        deserialize_with = "Json::even_null",
        skip_serializing_if = "Option::is_none"
    )]
    pub before: Option<Json>,
    /// What it shows.
    #[serde(
        default,
        deserialize_with = "Json::even_null",
        skip_serializing_if = "Option::is_none"
    )]
    pub after: Option<Json>,
    /// Whether there was no such cell.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub created: bool,
    /// Whether it is gone.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub deleted: bool,
    /// How its text has changed.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub text: Vec<TextChange>,
    /// Any other edits of a CRDT, in the JSON form of edits.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub edits: Vec<Json>,
    /// Whether its content is left out, since it is too large for a page.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub truncated: bool,
}

impl Difference {
    /// One that says no more than which cell it is of.
    pub fn new(key: Key, kind: Option<CrdtKind>) -> Self {
        let (before, after, created, deleted, text, edits, truncated) = Default::default();
        Self { key, kind, before, after, created, deleted, text, edits, truncated }
    }
}

/// Text that has gone or come at one place, or whose marks have.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct TextChange {
    /// Which text, if the cell is a document.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub path: Option<String>,
    /// Where it began when it was made, in Unicode scalars.
    pub pos: usize,
    /// What has gone.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub deleted: String,
    /// What has come.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub inserted: String,
    /// The text that has gained or lost marks.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub marked: String,
    /// Those that it has gained. A block's type is the mark `block`, and an embed's content `embed`.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub marks_added: BTreeMap<String, Json>,
    /// Those that it has lost.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub marks_removed: BTreeMap<String, Json>,
}

/// Some cells as they were.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct PastCells {
    /// When. Ask for the next page at this epoch.
    pub epoch: Epoch,
    /// What each showed.
    pub cells: BTreeMap<Key, Json>,
    /// The kinds of those that are not values.
    pub kinds: BTreeMap<Key, CrdtKind>,
    /// Where the next page starts, unless this is the last.
    pub next: Option<String>,
    /// The prefixes that are left out, since their past has been erased.
    pub erased: Vec<String>,
}

/// Some of the cells that differ between two epochs.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Differences {
    /// The one compared with. Ask for the next page between these two.
    pub from: Epoch,
    /// The other.
    pub to: Epoch,
    /// The cells, in key order.
    pub changes: Vec<Difference>,
    /// Where the next page starts, unless this is the last.
    pub next: Option<String>,
    /// The prefixes that are left out, since their past has been erased.
    pub erased: Vec<String>,
}

/// A range of a text that one principal has written.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Passage {
    /// Where it starts, in Unicode scalars.
    pub start: usize,
    /// Where it ends.
    pub end: usize,
    /// Who. It is unknown for what the hub has written for someone, once that save is no longer kept.
    pub author: Option<String>,
    /// Its characters.
    pub text: String,
}
