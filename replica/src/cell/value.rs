//! What an app sees of a cell.

use std::fmt;

use bytes::Bytes;
use serde::de::DeserializeOwned;
use serde::{Serialize, Serializer};
use syncline_wire::native::{Content, CrdtKind, Json, JsonError, Value};

/// The visible content of a cell.
///
/// It serializes as plain JSON: a value as itself, bytes as an array, text as a string and a
/// counter as a number.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum CellValue {
    /// A JSON value.
    Json(Json),
    /// Opaque bytes.
    Bytes(Bytes),
    /// The characters of a text cell.
    Text(String),
    /// The sum in a counter cell.
    Counter(i128),
}

impl CellValue {
    /// Deserializes the cell's JSON form.
    pub fn to<T: DeserializeOwned>(&self) -> Result<T, JsonError> {
        match self {
            Self::Json(json) => json.to(),
            other => Json::new(other)?.to(),
        }
    }
}

impl From<Value> for CellValue {
    fn from(value: Value) -> Self {
        match value {
            Value::Json(json) => Self::Json(json),
            Value::Bytes(bytes) => Self::Bytes(bytes),
        }
    }
}

impl Serialize for CellValue {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Json(json) => json.serialize(serializer),
            Self::Bytes(bytes) => serializer.serialize_bytes(bytes),
            Self::Text(text) => serializer.serialize_str(text),
            Self::Counter(sum) => serializer.serialize_i128(*sum),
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
    /// JSON or bytes, which each write replaces.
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
