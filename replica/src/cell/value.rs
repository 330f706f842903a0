//! What an app sees of a cell.

use std::collections::BTreeSet;
use std::fmt;

use bytes::Bytes;
use serde::de::DeserializeOwned;
use serde::{Serialize, Serializer};
use serde_json::json;
use syncline_crdt::{JsonValue, RichContent, Seed};
use syncline_wire::native::{Blob, Content, CrdtKind, Json, JsonError, Value};

/// The visible content of a cell.
///
/// It serializes as plain JSON: a value as itself, bytes as an array, text as a string, a
/// counter as a number, a set or a sequence as an array, a tree as its `text` and its `nodes`, a rich text as a
/// Quill delta, and a document as an object.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum CellValue {
    /// A JSON value.
    Json(Json),
    /// Opaque bytes.
    Bytes(Bytes),
    /// Content that travels separately. Its JSON form is `{"blob":"HASH-SIZE"}`.
    Blob(Blob),
    /// The characters of a text cell.
    Text(String),
    /// The sum in a counter cell.
    Counter(i128),
    /// The elements of a set cell.
    Set(BTreeSet<Json>),
    /// The items of a sequence cell.
    Sequence(Vec<Json>),
    /// The value in a register cell.
    Register(Option<Json>),
    /// The nodes of a tree cell, in document order.
    Tree(Vec<TreeNode>),
    /// The content of a rich text cell.
    RichText(RichContent),
    /// All of a document cell.
    Document(JsonValue),
}

/// One node of a tree cell. The list of them is flat, so that no depth can exhaust a stack.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct TreeNode {
    /// 0 for a child of the root.
    pub depth: usize,
    /// An element's name, or a leaf's kind and text.
    pub content: Seed,
}

fn tree_json(nodes: &[TreeNode]) -> serde_json::Value {
    let mut text = String::new();
    let node = |TreeNode { depth, content }: &TreeNode| match content {
        Seed::Element(name) => json!({ "depth": depth, "element": name }),
        Seed::Leaf(kind, part) => {
            text.push_str(part);
            json!({ "depth": depth, "leaf": kind, "text": part })
        }
    };
    let nodes: serde_json::Value = nodes.iter().map(node).collect();
    json!({ "nodes": nodes, "text": text })
}

impl CellValue {
    /// Deserializes the cell's JSON form.
    pub fn to<T: DeserializeOwned>(&self) -> Result<T, JsonError> {
        match self {
            Self::Json(json) => json.to(),
            other => Ok(serde_json::from_str(&serde_json::to_string(other)?)?),
        }
    }

    /// The same, with the cell's key in any error.
    #[doc(hidden)]
    pub fn to_named<T: DeserializeOwned>(&self, key: &str) -> Result<T, JsonError> {
        let named = |error| serde::de::Error::custom(format_args!("cell {key:?}: {error}"));
        self.to().map_err(|error| JsonError::Invalid(named(error)))
    }

    pub(crate) fn into_value(self) -> Option<Value> {
        match self {
            Self::Json(json) => Some(Value::Json(json)),
            Self::Bytes(bytes) => Some(Value::Bytes(bytes)),
            Self::Blob(blob) => Some(Value::Blob(blob)),
            _ => None,
        }
    }

    /// Roughly the memory that it takes.
    pub fn size(&self) -> usize {
        let item = |json: &Json| size_of::<Json>() + json.as_str().len();
        let node = |node: &TreeNode| match &node.content {
            Seed::Element(text) | Seed::Leaf(_, text) => size_of::<TreeNode>() + text.len(),
        };
        size_of::<Self>()
            + match self {
                Self::Json(json) => item(json),
                Self::Bytes(bytes) => bytes.len(),
                Self::Text(text) => text.len(),
                Self::Counter(_) | Self::Blob(_) => 0,
                Self::Set(elements) => elements.iter().map(item).sum(),
                Self::Sequence(items) => items.iter().map(item).sum(),
                Self::Register(value) => value.iter().map(item).sum(),
                Self::Tree(nodes) => nodes.iter().map(node).sum(),
                Self::RichText(content) => content.size(),
                Self::Document(value) => value.size(),
            }
    }
}

impl From<Value> for CellValue {
    fn from(value: Value) -> Self {
        match value {
            Value::Json(json) => Self::Json(json),
            Value::Bytes(bytes) => Self::Bytes(bytes),
            Value::Blob(blob) => Self::Blob(blob),
        }
    }
}

impl Serialize for CellValue {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Json(json) => json.serialize(serializer),
            Self::Bytes(bytes) => serializer.serialize_bytes(bytes),
            Self::Blob(blob) => serializer.collect_map([("blob", blob)]),
            Self::Text(text) => serializer.serialize_str(text),
            Self::Counter(sum) => serializer.serialize_i128(*sum),
            Self::Set(elements) => elements.serialize(serializer),
            Self::Sequence(items) => items.serialize(serializer),
            Self::Register(value) => value.serialize(serializer),
            Self::Tree(nodes) => tree_json(nodes).serialize(serializer),
            Self::RichText(content) => content.serialize(serializer),
            Self::Document(value) => value.serialize(serializer),
        }
    }
}

/// One line of JSON.
impl fmt::Display for CellValue {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&serde_json::to_string(self).map_err(|_| fmt::Error)?)
    }
}

/// Which edits a cell takes. A cell keeps its kind until it is deleted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum CellKind {
    /// JSON, bytes or a blob, which each write replaces.
    Value,
    /// A CRDT, in which concurrent edits merge.
    Crdt(CrdtKind),
}

impl CellKind {
    pub(crate) fn of(content: &Content) -> Self {
        match content {
            Content::Value(_) => Self::Value,
            Content::Crdt { kind, .. } => Self::Crdt(*kind),
        }
    }
}

impl fmt::Display for CellKind {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Value => formatter.write_str("value"),
            Self::Crdt(kind) => kind.fmt(formatter),
        }
    }
}
