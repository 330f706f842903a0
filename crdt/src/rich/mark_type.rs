//! How a mark behaves.

use serde::{Deserialize, Serialize};

/// The name of a mark, with how it behaves. Each operation carries that, so replicas need share no schema.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct MarkType {
    /// Such as `bold`.
    pub name: String,
    /// Where typing extends it.
    pub growth: Growth,
    /// Whether a character may have several values of it at once, as with comments.
    pub overlaps: bool,
}

/// The edges of a mark at which typed text gets the mark too.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Growth {
    /// Neither, as for a link.
    None,
    /// Before its first character.
    Start,
    /// After its last, as for bold.
    End,
    /// Both.
    Both,
}

impl MarkType {
    /// `link` and `comment` do not grow, and any other name grows at its end. Only `comment` overlaps.
    pub fn new(name: impl Into<String>) -> Self {
        let name = name.into();
        Self { growth: Growth::of(&name), overlaps: name == "comment", name }
    }

    /// The same, growing at these edges.
    #[must_use]
    pub fn growing(self, growth: Growth) -> Self {
        Self { growth, ..self }
    }

    /// The same, with or without overlaps.
    #[must_use]
    pub fn overlapping(self, overlaps: bool) -> Self {
        Self { overlaps, ..self }
    }
}

impl From<&str> for MarkType {
    fn from(name: &str) -> Self {
        Self::new(name)
    }
}

impl Growth {
    pub(crate) fn of(name: &str) -> Self {
        if matches!(name, "link" | "comment") { Self::None } else { Self::End }
    }

    /// At the start, and at the end. The edge of a removal is the opposite edge of the mark that it leaves.
    pub(crate) fn edges(self, is_removal: bool) -> (bool, bool) {
        let (start, end) =
            (matches!(self, Self::Start | Self::Both), matches!(self, Self::End | Self::Both));
        if is_removal { (!end, !start) } else { (start, end) }
    }
}
