//! Live queries: results that are kept up to date from each change.

mod changes;
mod groups;
mod horizon;
mod inbox;
mod links;
mod plan;
mod results;
mod sorted;
mod window;

use serde::Serialize;
use syncline_wire::native::Json;

pub use self::changes::{Group, ListChange, QueryUpdate, Row};
pub use self::results::Results;
use crate::pattern::BadPattern;

/// Which cells to show, and in what order.
///
/// A **field** is a member of a cell's JSON form. Dots lead deeper, as in `due.day`, and `""` is the whole cell. One that is
/// not there is `null`. Values sort as `null`, `false`, `true`, numbers, strings, arrays, objects. Numbers compare exactly, and strings by
/// their code points.
///
/// ```
/// use syncline_replica::{Comparison, Query};
///
/// let urgent = Query::of("issues/*")
///     .filter("state", Comparison::Eq, "open")
///     .join("owner", "users/*")
///     .filter("owner.team", Comparison::In, ["web", "api"])
///     .order_by_descending("priority")
///     .limit(50);
/// let workload = Query::of("issues/*").group_by("owner").sum("points").limit(0);
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Query {
    keys: String,
    filters: Vec<(String, Comparison, Result<Json, String>)>,
    /// Each with whether it is descending.
    order: Vec<(String, bool)>,
    limit: Option<usize>,
    /// A field, a room and a key.
    joins: Vec<(String, Option<String>, String)>,
    group: Option<String>,
    sums: Vec<String>,
}

/// How a field must compare with a value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Comparison {
    /// Equal to it. `1.0` equals `1`, and the order of an object's members does not count.
    Eq,
    /// Not equal.
    Ne,
    /// Of its type, and less.
    Lt,
    /// Of its type, and at most it.
    Le,
    /// Of its type, and greater.
    Gt,
    /// Of its type, and at least it.
    Ge,
    /// Equal to one of its items.
    In,
    /// An array that has it as an item, or a string that has it as a part.
    Contains,
    /// A string that has each of its words as a part, in any order and whatever their case.
    Search,
}

/// Why a query cannot run.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum QueryError {
    /// A pattern would not match what it seems to.
    #[error("the pattern {pattern:?} cannot take effect: {cause}")]
    Pattern {
        /// The pattern.
        pattern: String,
        /// What is wrong with it.
        cause: String,
    },
    /// What it says of a field cannot take effect.
    #[error("the query's field {field:?} {cause}")]
    Field {
        /// The field.
        field: String,
        /// What is wrong there.
        cause: String,
    },
}

impl From<BadPattern> for QueryError {
    fn from(BadPattern { pattern, cause }: BadPattern) -> Self {
        Self::Pattern { pattern, cause }
    }
}

impl Query {
    /// The cells whose keys match a pattern, in which `*` is any characters within a segment, and `**` any segments.
    pub fn of(keys: impl Into<String>) -> Self {
        Self { keys: keys.into(), ..Self::default() }
    }

    /// Only those whose field compares so with a value.
    pub fn filter(
        mut self,
        field: impl Into<String>,
        comparison: Comparison,
        value: impl Serialize,
    ) -> Self {
        self.filters.push((
            field.into(),
            comparison,
            Json::new(&value).map_err(|error| error.to_string()),
        ));
        self
    }

    /// Sorts by a field, where the earlier ones tie. The room and the key settle what is left.
    pub fn order_by(mut self, field: impl Into<String>) -> Self {
        self.order.push((field.into(), false));
        self
    }

    /// The same from the greatest down.
    pub fn order_by_descending(mut self, field: impl Into<String>) -> Self {
        self.order.push((field.into(), true));
        self
    }

    /// Shows only the first rows. Counts and groups are still of all that match.
    pub fn limit(self, rows: usize) -> Self {
        Self { limit: Some(rows), ..self }
    }

    /// Gives each row the cell of its room whose key is `key`, with the field's string or number in place of the `*`.
    /// Longer fields, as `owner.name` is for `owner`, are then that cell's.
    pub fn join(mut self, field: impl Into<String>, key: impl Into<String>) -> Self {
        self.joins.push((field.into(), None, key.into()));
        self
    }

    /// The same with a cell of one named room.
    pub fn join_in(
        mut self,
        field: impl Into<String>,
        room: impl Into<String>,
        key: impl Into<String>,
    ) -> Self {
        self.joins.push((field.into(), Some(room.into()), key.into()));
        self
    }

    /// Also counts the matches for each value of a field.
    pub fn group_by(self, field: impl Into<String>) -> Self {
        Self { group: Some(field.into()), ..self }
    }

    /// Also adds up a field's numbers, exactly, in each group. Without a field to group by, all matches are one group.
    pub fn sum(mut self, field: impl Into<String>) -> Self {
        self.sums.push(field.into());
        self
    }
}
