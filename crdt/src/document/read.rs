//! Reading a document.

use serde::de::DeserializeOwned;

use super::nodes::{Body, NodeIndex, ROOT};
use super::{Document, NodeKind};
use crate::{ItemId, JsonValue, RichText};

impl Document {
    /// All that it shows, as plain JSON.
    pub fn value(&self) -> JsonValue {
        self.value_of(ROOT, 0)
    }

    /// Deserializes that.
    pub fn to<T: DeserializeOwned>(&self) -> Result<T, serde_json::Error> {
        self.value().to()
    }

    /// What is at a path.
    pub fn get(&self, path: &str) -> Option<JsonValue> {
        self.find(path).ok().map(|node| self.shown_value(node))
    }

    /// The kind of the node there.
    pub fn kind(&self, path: &str) -> Option<NodeKind> {
        self.find(path).ok().map(|node| self.node(node).kind())
    }

    /// Its id, which is the same on every replica and wherever it moves.
    pub fn id(&self, path: &str) -> Option<ItemId> {
        self.find(path).ok().map(|node| ItemId(self.node(node).id))
    }

    /// Where a node is now, unless it has been removed.
    pub fn path(&self, id: ItemId) -> Option<String> {
        self.path_of(self.with_id(id)?)
    }

    /// The ids of a list's items, or of a map's members in the order of their keys.
    pub fn children(&self, path: &str) -> Option<Vec<ItemId>> {
        let children = match &self.node(self.find(path).ok()?).body {
            Body::List(list) => list.iter().collect(),
            Body::Map(_) => Vec::from_iter(
                self.members(self.find(path).ok()?).into_iter().map(|(_, node)| node),
            ),
            _ => return None,
        };
        Some(children.into_iter().map(|child| ItemId(self.node(child).id)).collect())
    }

    /// The text or the rich text at a path, for its cursors and its content.
    pub fn text(&self, path: &str) -> Option<&RichText> {
        match &self.node(self.find(path).ok()?).body {
            Body::Text(text) | Body::RichText(text) => Some(text),
            _ => None,
        }
    }

    /// A map's keys and nodes, in order.
    pub(super) fn members(&self, map: NodeIndex) -> Vec<(&str, NodeIndex)> {
        let Body::Map(entries) = &self.node(map).body else { return Vec::new() };
        let mut members = Vec::from_iter(
            entries.iter().filter_map(|(key, it)| Some((key.as_str(), self.winner(it)?))),
        );
        // Most keys differ within eight bytes, which compare as one number.
        let head = |key: &str| {
            key.bytes().chain([0; 8]).take(8).fold(0, |head, byte| head << 8 | u64::from(byte))
        };
        match members.len() {
            ..32 => members.sort_unstable(),
            _ => members.sort_by_cached_key(|(key, _)| (head(key), *key)),
        }
        members
    }

    pub(super) fn shown_value(&self, node: NodeIndex) -> JsonValue {
        self.value_of(node, self.depth(node).unwrap_or(0))
    }

    pub(super) fn value_of(&self, node: NodeIndex, depth: usize) -> JsonValue {
        let (below, is_shown) =
            (|child| self.value_of(child, depth + 1), depth < Self::SHOWN_DEPTH);
        match &self.node(node).body {
            Body::Value(value, _) => value.clone(),
            Body::Counter(sum) => (*sum).into(),
            Body::Text(text) => text.plain().into(),
            Body::RichText(text) => text.content().to_quill(),
            Body::List(list) => {
                JsonValue::List(list.iter().filter(|_| is_shown).map(below).collect())
            }
            Body::Map(_) => {
                let members = self.members(node).into_iter().filter(|_| is_shown);
                JsonValue::Map(members.map(|(key, child)| (key.to_owned(), below(child))).collect())
            }
        }
    }
}
