//! What a [`RichText`](crate::RichText) shows, as a plain value, and its forms in other formats.

mod edit;
mod html;
mod mark_type;
mod markdown;
pub(crate) mod quill;

use std::collections::BTreeMap;

pub use edit::{RichEdit, RichPatch};
pub use mark_type::{Growth, MarkType};

use crate::JsonValue;

/// What stands for a block marker in the plain text. Every newline is one.
pub(crate) const MARKER: char = '\n';
/// What stands for an embed.
pub(crate) const EMBED: char = '\u{fffc}';

/// Marks, or the attributes of a block, by name. A mark whose type overlaps has the list of its values.
pub type Attributes = BTreeMap<String, JsonValue>;

/// Formatted text. With serde it is a Quill delta.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct RichContent {
    spans: Vec<RichSpan>,
}

/// A part of a [`RichContent`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum RichSpan {
    /// Characters with the same marks. There is no newline among them.
    Text(String, Attributes),
    /// Something else in a line, such as `{"image":"cat.png"}`, and its marks. It takes one position.
    Embed(JsonValue, Attributes),
    /// The end of a block. It takes one position.
    Marker(Block),
}

/// A paragraph, or whatever else holds a line of text.
///
/// Any type and attributes may be used. The exports know these:
///
/// | Type | Attributes |
/// |---|---|
/// | `paragraph`, `quote`, `bullet`, `ordered`, `cell` | |
/// | `heading` | `level`, from 1 |
/// | `code`, for one line | `language` |
/// | `task` | `checked` |
///
/// In a path they know `list`, which nests a block under the list item before it, and `quote`, `table`, `row` and
/// `cell`. Neighbours share the containers that their paths start with, so tell two apart by a suffix: `row:1`, `row:2`.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Block {
    /// Its type.
    pub kind: String,
    /// What it is inside, from the outermost in.
    pub path: Vec<String>,
    /// Each merges apart from the others.
    pub attributes: Attributes,
}

impl Block {
    pub(crate) const PARAGRAPH: &str = "paragraph";

    /// A block of this type, at the top level.
    pub fn new(kind: impl Into<String>) -> Self {
        Self { kind: kind.into(), path: Vec::new(), attributes: Attributes::new() }
    }

    /// The same with an attribute.
    #[must_use]
    pub fn with(mut self, name: &str, value: impl Into<JsonValue>) -> Self {
        self.attributes.insert(name.to_owned(), value.into());
        self
    }

    /// The same with this path.
    #[must_use]
    pub fn within(self, path: impl IntoIterator<Item: Into<String>>) -> Self {
        Self { path: path.into_iter().map(Into::into).collect(), ..self }
    }

    fn level(&self) -> usize {
        self.attributes.get("level").and_then(JsonValue::as_number).unwrap_or(1).clamp(1, 6)
    }

    fn language(&self) -> Option<&str> {
        self.attributes.get("language")?.as_str()
    }

    fn is_checked(&self) -> bool {
        self.attributes.get("checked") == Some(&JsonValue::Bool(true))
    }

    /// The innermost entry of its path that is of this type.
    fn container(&self, kind: &str) -> Option<&str> {
        self.path.iter().map(String::as_str).rfind(|entry| type_of(entry) == kind)
    }
}

/// An entry of a path without its suffix.
fn type_of(entry: &str) -> &str {
    entry.split_once(':').map_or(entry, |(kind, _)| kind)
}

impl Default for Block {
    fn default() -> Self {
        Self::new(Self::PARAGRAPH)
    }
}

impl RichSpan {
    /// The positions that it takes.
    pub(crate) fn len(&self) -> usize {
        if let Self::Text(text, _) = self { text.chars().count() } else { 1 }
    }

    /// The value of one of its marks.
    pub fn mark(&self, name: &str) -> Option<&JsonValue> {
        match self {
            Self::Text(_, marks) | Self::Embed(_, marks) => marks.get(name),
            Self::Marker(_) => None,
        }
    }

    /// The same, unless that is `false`.
    fn active(&self, name: &str) -> Option<&JsonValue> {
        self.mark(name).filter(|value| **value != JsonValue::Bool(false))
    }
}

impl RichContent {
    /// Its parts, in order. Neighbouring texts differ in their marks.
    pub fn spans(&self) -> &[RichSpan] {
        &self.spans
    }

    /// The number of positions.
    pub fn len(&self) -> usize {
        self.spans.iter().map(RichSpan::len).sum()
    }

    /// Whether it has none.
    pub fn is_empty(&self) -> bool {
        self.spans.is_empty()
    }

    /// Each block with its content. What follows the last marker is a paragraph.
    pub fn blocks(&self) -> impl Iterator<Item = (Block, &[RichSpan])> {
        let lines = self.spans.split_inclusive(|span| matches!(span, RichSpan::Marker(_)));
        lines.map(|line| match line {
            [content @ .., RichSpan::Marker(block)] => (block.clone(), content),
            content => (Block::default(), content),
        })
    }

    /// One character for each position: a marker is a newline, and an embed U+FFFC.
    pub fn plain(&self) -> String {
        let mut plain = String::new();
        for span in &self.spans {
            match span {
                RichSpan::Text(text, _) => plain.push_str(text),
                RichSpan::Embed(..) => plain.push(EMBED),
                RichSpan::Marker(_) => plain.push(MARKER),
            }
        }
        plain
    }

    /// Appends a span. A newline in a text becomes the marker of a paragraph.
    pub fn push(&mut self, span: RichSpan) {
        let RichSpan::Text(text, marks) = span else { return self.spans.push(span) };
        self.push_lines(&text, &marks, &Block::default());
    }

    fn push_lines(&mut self, text: &str, marks: &Attributes, block: &Block) {
        for (line, number) in text.split(MARKER).zip(0..) {
            self.spans.extend((number > 0).then(|| RichSpan::Marker(block.clone())));
            self.push_text(line, marks);
        }
    }

    /// For a text without newlines.
    pub(crate) fn push_text(&mut self, text: &str, marks: &Attributes) {
        match self.spans.last_mut() {
            _ if text.is_empty() => {}
            Some(RichSpan::Text(before, same)) if same == marks => before.push_str(text),
            _ => self.spans.push(RichSpan::Text(text.to_owned(), marks.clone())),
        }
    }

    /// Roughly the memory that it takes.
    pub fn size(&self) -> usize {
        let named =
            |all: &Attributes| all.iter().map(|(name, it)| name.len() + it.size()).sum::<usize>();
        let span = |span: &RichSpan| match span {
            RichSpan::Text(text, marks) => text.len() + named(marks),
            RichSpan::Embed(value, marks) => value.size() + named(marks),
            RichSpan::Marker(block) => named(&block.attributes) + block.path.concat().len(),
        };
        self.spans.iter().map(|it| size_of::<RichSpan>() + span(it)).sum()
    }
}

impl FromIterator<RichSpan> for RichContent {
    fn from_iter<I: IntoIterator<Item = RichSpan>>(spans: I) -> Self {
        let mut content = Self::default();
        spans.into_iter().for_each(|span| content.push(span));
        content
    }
}

/// The address, unless following it could run a script.
fn safe_url(url: &JsonValue) -> Option<&str> {
    let url = url.as_str()?;
    let scheme = url.split(['/', '?', '#']).next()?.split_once(':');
    let is_known =
        |scheme: &str| ["http", "https", "mailto", "tel"].contains(&&*scheme.to_lowercase());
    scheme.is_none_or(|(scheme, _)| is_known(scheme)).then_some(url)
}
