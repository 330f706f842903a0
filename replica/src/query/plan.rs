//! A query, checked, and what it makes of one cell.

use std::borrow::Cow;

use syncline_wire::native::Json;
use syncline_wire::{Key, RoomName};

use super::groups::Share;
use super::links::Address;
use super::{Comparison, Query, QueryError};
use crate::CellValue;
use crate::json_text::Order;
use crate::json_text::{Path, items, string, text_of};
use crate::pattern::Pattern;

#[derive(Debug)]
pub(super) struct Plan {
    pub(super) rooms: Pattern,
    pub(super) keys: Pattern,
    pub(super) joins: Vec<Join>,
    filters: Vec<Filter>,
    order: Vec<(Field, bool)>,
    /// The field to group by, and those to sum.
    tally: Option<(Option<Field>, Vec<Field>)>,
    /// Whether a joined cell can change what matches, where, or in which group. If not, only the shown rows are joined.
    pub(super) is_decided_by_joins: bool,
    has_fields: bool,
}

#[derive(Debug)]
pub(super) struct Join {
    pub(super) field: String,
    path: Path,
    pub(super) room: Option<RoomName>,
    /// The key, around its `*`.
    pub(super) prefix: String,
    suffix: String,
}

#[derive(Debug)]
struct Field {
    /// The join whose cell it is in.
    join: Option<usize>,
    path: Path,
}

#[derive(Debug)]
struct Filter {
    field: Field,
    comparison: Comparison,
    value: Json,
    /// For `In` those of its items, sorted, and else its own.
    orders: Vec<Order>,
    /// For `Search`, folded.
    words: Vec<String>,
}

/// A cell that matches.
#[derive(Debug)]
pub(super) struct Match {
    pub(super) order: Order,
    pub(super) share: Option<Box<Share>>,
}

fn fault(field: &str, cause: impl ToString) -> QueryError {
    QueryError::Field { field: field.into(), cause: cause.to_string() }
}

fn path(field: &str) -> Result<Path, QueryError> {
    match field {
        "" => Ok(Path::default()),
        _ if field.split('.').any(str::is_empty) => {
            Err(fault(field, "has an empty name beside a dot"))
        }
        _ => Ok(field.split('.').collect()),
    }
}

impl Plan {
    pub(super) fn new(rooms: &str, query: &Query) -> Result<Self, QueryError> {
        let joins =
            query.joins.iter().map(|join| Join::new(join, query)).collect::<Result<Vec<_>, _>>()?;
        let (mut has_fields, mut is_decided_by_joins) = (false, false);
        let mut field = |name: &String| {
            let joined = joins.iter().zip(0..).find_map(|(join, at)| {
                Some((at, name.strip_prefix(&join.field)?.strip_prefix('.')?))
            });
            (has_fields, is_decided_by_joins) = (true, is_decided_by_joins || joined.is_some());
            path(name)?;
            Ok::<_, QueryError>(Field {
                join: joined.map(|it| it.0),
                path: path(joined.map_or(name, |it| it.1))?,
            })
        };
        let filters = query
            .filters
            .iter()
            .map(|filter| Filter::new(field(&filter.0)?, filter))
            .collect::<Result<_, _>>()?;
        let order = query
            .order
            .iter()
            .map(|(name, is_descending)| Ok((field(name)?, *is_descending)))
            .collect::<Result<_, QueryError>>()?;
        let group = query.group.as_ref().map(&mut field).transpose()?;
        let sums = query.sums.iter().map(field).collect::<Result<Vec<_>, _>>()?;
        let tally = (group.is_some() || !sums.is_empty()).then_some((group, sums));
        let (rooms, keys) = (Pattern::of_rooms(rooms)?, Pattern::of_keys(&query.keys)?);
        Ok(Self { rooms, keys, joins, filters, order, tally, is_decided_by_joins, has_fields })
    }

    /// Whether a room's cells are joined to rows.
    pub(super) fn joins_in(&self, room: &RoomName) -> bool {
        self.joins.iter().any(|join| join.room.as_ref() == Some(room))
    }

    /// `join` reads the cells that are joined to this one. It is called only if they can still decide anything.
    pub(super) fn evaluate(
        &self,
        cell: &CellValue,
        join: impl FnOnce(&str) -> Vec<Option<CellValue>>,
    ) -> Option<Match> {
        let own = if self.has_fields { text_of(cell) } else { Cow::from("") };
        let mut filters = self.filters.iter().filter(|filter| filter.field.join.is_none());
        filters.all(|filter| filter.passes(filter.field.path.find(&own))).then_some(())?;

        let joined = if self.is_decided_by_joins { join(&own) } else { Vec::new() };
        let joined =
            Vec::from_iter(joined.iter().map(|cell| cell.as_ref().map_or("null".into(), text_of)));
        let find = |field: &Field| field.path.find(field.join.map_or(&own, |join| &joined[join]));
        let mut filters = self.filters.iter().filter(|filter| filter.field.join.is_some());
        filters.all(|filter| filter.passes(find(&filter.field))).then_some(())?;

        let mut order = Order::default();
        self.order
            .iter()
            .for_each(|(field, is_descending)| order.push(find(field), *is_descending));
        let share = self.tally.as_ref().map(|(group, sums)| {
            let value = |field| Json::from_own(find(field));
            Box::new(Share(
                group.as_ref().map_or_else(Json::null, value),
                sums.iter().map(value).collect(),
            ))
        });
        Some(Match { order, share })
    }
}

impl Join {
    fn new(
        (field, room, key): &(String, Option<String>, String),
        query: &Query,
    ) -> Result<Self, QueryError> {
        let overlaps = |other: &&String| format!("{field}.").starts_with(&format!("{other}."));
        if query.joins.iter().map(|join| &join.0).filter(overlaps).count() > 1 {
            return Err(fault(field, "is joined twice, or is in a joined cell"));
        }
        let around = key.split_once('*').filter(|(_, suffix)| !suffix.contains('*'));
        let (prefix, suffix) = around.ok_or_else(|| {
            fault(field, format!("is joined to {key:?}, which needs exactly one *"))
        })?;
        Key::new(key).map_err(|error| fault(field, format!("is joined to a bad key: {error}")))?;
        let room = room.as_deref().map(RoomName::new).transpose();
        let room =
            room.map_err(|error| fault(field, format!("is joined to a bad room: {error}")))?;
        Ok(Self {
            field: field.clone(),
            path: path(field)?,
            room,
            prefix: prefix.into(),
            suffix: suffix.into(),
        })
    }

    /// The cell that a row with this JSON names.
    pub(super) fn target(&self, room: &RoomName, json: &str) -> Option<Address> {
        let found = self.path.find(json);
        let id = string(found).or_else(|| {
            found.starts_with(|it: char| it == '-' || it.is_ascii_digit()).then(|| found.into())
        })?;
        let key = Key::new(&[&self.prefix, &*id, &self.suffix].concat()).ok()?;
        Some((self.room.as_ref().unwrap_or(room).clone(), key))
    }
}

impl Filter {
    fn new(
        field: Field,
        (name, comparison, value): &(String, Comparison, Result<Json, String>),
    ) -> Result<Self, QueryError> {
        let value = value
            .clone()
            .map_err(|error| fault(name, format!("is compared with what is no JSON: {error}")))?;
        let mut orders = match comparison {
            Comparison::In if value.as_str().starts_with('[') => {
                items(value.as_str()).map(Order::of).collect()
            }
            Comparison::In => {
                return Err(fault(
                    name,
                    "is to be one of several values, so give an array of them",
                ));
            }
            _ => vec![Order::of(value.as_str())],
        };
        orders.sort();
        let words = match (comparison, string(value.as_str())) {
            (Comparison::Search, Some(text)) => text.split_whitespace().map(fold).collect(),
            (Comparison::Search, None) => {
                return Err(fault(name, "is to be searched, so give a string of words"));
            }
            _ => Vec::new(),
        };
        Ok(Self { field, comparison: *comparison, value, orders, words })
    }

    fn passes(&self, json: &str) -> bool {
        let wanted = self.value.as_str();
        let is_wanted = |json| self.orders.binary_search(&Order::of(json)).is_ok();
        let compare = || {
            Some(Order::of(json))
                .filter(|found| found.has_type_of(&self.orders[0]))
                .map(|found| found.cmp(&self.orders[0]))
        };
        match self.comparison {
            // A string has one spelling.
            Comparison::Eq if wanted.starts_with('"') => json == wanted,
            Comparison::Eq | Comparison::In => is_wanted(json),
            Comparison::Ne => !is_wanted(json),
            Comparison::Lt => compare().is_some_and(|it| it.is_lt()),
            Comparison::Le => compare().is_some_and(|it| it.is_le()),
            Comparison::Gt => compare().is_some_and(|it| it.is_gt()),
            Comparison::Ge => compare().is_some_and(|it| it.is_ge()),
            Comparison::Contains => match string(json).zip(string(wanted)) {
                Some((text, part)) => text.contains(&*part),
                None => items(json).any(is_wanted),
            },
            Comparison::Search => string(json)
                .map(|text| fold(&text))
                .is_some_and(|text| self.words.iter().all(|word| text.contains(word.as_str()))),
        }
    }
}

/// Without its case. Going through the upper one makes `ß` as `ss`, and a final sigma as any other.
fn fold(text: &str) -> String {
    if text.is_ascii() {
        return text.to_ascii_lowercase();
    }
    let lower = text.chars().flat_map(char::to_lowercase);
    lower.flat_map(char::to_uppercase).flat_map(char::to_lowercase).collect()
}
