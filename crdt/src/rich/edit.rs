//! Changes of a rich text, as data. Positions count Unicode scalars.

use std::ops::Range;

use super::{Block, MarkType, RichContent};
use crate::JsonValue;

/// One edit of a [`RichText`](crate::RichText), which has a method for each.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum RichEdit {
    /// Replaces a range with text, which takes the marks that are there.
    Splice {
        /// Where the range starts.
        pos: usize,
        /// Its length.
        delete: usize,
        /// What takes its place.
        text: String,
    },
    /// Replaces a range with content that has just its own marks.
    Replace {
        /// Where the range starts.
        pos: usize,
        /// Its length.
        delete: usize,
        /// What takes its place.
        content: RichContent,
    },
    /// Marks a range with a value, or for `null` removes the mark.
    Mark(Range<usize>, MarkType, JsonValue),
    /// Removes one value of a mark that overlaps.
    Unmark(Range<usize>, MarkType, JsonValue),
    /// Ends a block at this position.
    SplitBlock(usize, Block),
    /// Changes the block that holds this position.
    SetBlock(usize, Block),
    /// Formats the text from this position on as this content is formatted.
    Format(usize, RichContent),
    /// Makes the changes of a Quill delta.
    Quill(JsonValue),
}

/// One step from a rich text as it was to what it is. Each position counts the steps before it as made.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum RichPatch {
    /// A range is replaced.
    #[non_exhaustive]
    Splice {
        /// Where it starts.
        pos: usize,
        /// Its length.
        delete: usize,
        /// What takes its place.
        content: RichContent,
        /// The same range in UTF-16 units.
        utf16: Range<usize>,
    },
    /// A range has the same characters, and now these marks and blocks.
    #[non_exhaustive]
    Format {
        /// Where it starts.
        pos: usize,
        /// All of it.
        content: RichContent,
        /// The same range in UTF-16 units.
        utf16: Range<usize>,
    },
}

impl RichPatch {
    /// What it inserts or formats.
    pub fn content(&self) -> &RichContent {
        let (Self::Splice { content, .. } | Self::Format { content, .. }) = self;
        content
    }
}

/// The edit that makes the same change to a copy.
impl From<RichPatch> for RichEdit {
    fn from(patch: RichPatch) -> Self {
        match patch {
            RichPatch::Splice { pos, delete, content, .. } => {
                Self::Replace { pos, delete, content }
            }
            RichPatch::Format { pos, content, .. } => Self::Format(pos, content),
        }
    }
}
