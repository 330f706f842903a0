//! Live queries, as TypeScript writes and reads them.

use serde::{Deserialize, Serialize};
use syncline_replica::{CellValue, Comparison, Group, ListChange, Query, QueryUpdate, Row};
use syncline_wire::native::Json;

/// `wired` in `query.ts` makes it.
#[derive(Deserialize)]
pub struct WiredQuery {
    keys: String,
    filters: Vec<(String, Comparison, Json)>,
    order: Vec<(String, bool)>,
    limit: Option<usize>,
    joins: Vec<(String, Option<String>, String)>,
    group: Option<String>,
    sums: Vec<String>,
}

impl From<WiredQuery> for Query {
    fn from(wired: WiredQuery) -> Self {
        let mut query = Self::of(wired.keys);
        for (field, comparison, value) in wired.filters {
            query = query.filter(field, comparison, value);
        }
        for (field, is_descending) in wired.order {
            query = if is_descending {
                query.order_by_descending(field)
            } else {
                query.order_by(field)
            };
        }
        for (field, room, key) in wired.joins {
            query = match room {
                Some(room) => query.join_in(field, room, key),
                None => query.join(field, key),
            };
        }
        let query = wired
            .group
            .into_iter()
            .fold(wired.sums.into_iter().fold(query, Self::sum), Self::group_by);
        wired.limit.into_iter().fold(query, Self::limit)
    }
}

#[derive(Serialize)]
pub struct ShownResults {
    rows: Vec<ListChange<Row>>,
    groups: Vec<ListChange<Group>>,
    count: usize,
    /// Which values are bytes: a step of `rows`, and a joined field or none.
    bytes: Vec<(usize, Option<String>)>,
}

impl From<QueryUpdate> for ShownResults {
    fn from(QueryUpdate { rows, groups, count, .. }: QueryUpdate) -> Self {
        let mut bytes = Vec::new();
        for (at, Row { value, joined, .. }) in rows.iter().map(ListChange::item).enumerate() {
            let cells =
                joined.iter().map(|(field, cell)| (Some(field), cell)).chain([(None, value)]);
            bytes.extend(
                cells
                    .filter(|(_, cell)| matches!(cell, CellValue::Bytes(_)))
                    .map(|(field, _)| (at, field.cloned())),
            );
        }
        Self { rows, groups, count, bytes }
    }
}
