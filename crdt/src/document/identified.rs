//! The maps that an update can tell by their member `id`, wherever they are.

use foldhash::{HashMap, HashSet};

use super::Document;
use super::nodes::NodeIndex;
use crate::JsonValue;

/// The nodes whose `id` occurs once below the updated node, and once in its new value.
#[derive(Default)]
pub(super) struct Identified {
    by_id: HashMap<JsonValue, NodeIndex>,
    nodes: HashSet<NodeIndex>,
}

impl Identified {
    pub fn new(document: &Document, top: NodeIndex, value: &JsonValue) -> Self {
        let mut old = HashMap::<JsonValue, Vec<NodeIndex>>::default();
        for (_, node) in document.descendants(top) {
            if let Some(id) = document.member(node, "id") {
                old.entry(document.shown_value(id)).or_default().push(node);
            }
        }
        let mut counts = HashMap::<&JsonValue, usize>::default();
        let mut open = Vec::from_iter((!old.is_empty()).then_some(value));
        while let Some(value) = open.pop() {
            value.get("id").into_iter().for_each(|id| *counts.entry(id).or_default() += 1);
            match value {
                JsonValue::List(items) => open.extend(items),
                JsonValue::Map(members) => open.extend(members.values()),
                _ => {}
            }
        }
        old.retain(|id, nodes| nodes.len() == 1 && counts.get(id) == Some(&1));
        let by_id = HashMap::from_iter(old.into_iter().map(|(id, nodes)| (id, nodes[0])));
        Self { nodes: by_id.values().copied().collect(), by_id }
    }

    pub fn is_empty(&self) -> bool {
        self.nodes.is_empty()
    }

    pub fn node_for(&self, value: &JsonValue) -> Option<NodeIndex> {
        self.by_id.get(value.get("id")?).copied()
    }

    /// Whether a node may be edited into a value: it is the one for that, or neither belongs with another.
    pub fn allows(&self, node: NodeIndex, value: &JsonValue) -> bool {
        self.node_for(value).map_or(!self.nodes.contains(&node), |wanted| wanted == node)
    }
}
