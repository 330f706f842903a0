//! Flat state machines for fields.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use syncline_reactive::{Chart, State, Transition};

use super::chart::{ChartRule, Guard};
use super::field::Field;
use crate::Principal;
use crate::pattern::Pattern;

/// The ways in which one field of some cells may change: a [`ChartRule`] with no nesting, whose events are just writes.
///
/// A state is the field's JSON value, in a cell of any kind. An absent cell or field is in the state
/// `null`, which `()` names: so creating and deleting are transitions too. A write that leaves the
/// state as it is needs none.
#[derive(Clone, Debug)]
#[must_use]
pub struct Transitions {
    field: Field,
    edges: Vec<Edge>,
}

#[derive(Clone)]
struct Edge {
    from: String,
    to: String,
    may: Arc<Guard>,
}

impl Transitions {
    /// For the cells whose keys match a pattern, in which `*` is any characters within a segment, and
    /// `**` any segments. A hub does not start with a pattern that has other wildcards, or can match nothing.
    pub fn of(keys: impl Into<String>) -> Self {
        Self { field: Field::of(&keys.into()), edges: Vec::new() }
    }

    /// Only in the rooms that match such a pattern. A `*` at its very end is all the rest of the name.
    pub fn in_rooms(mut self, pattern: impl Into<String>) -> Self {
        self.field.rooms = Pattern::of_rooms(&pattern.into());
        self
    }

    /// Takes a member of the cell's object for its state. Call it again to go deeper. A write that
    /// leaves no object there, or one with the member twice, is rejected.
    pub fn field(mut self, name: impl Into<String>) -> Self {
        self.field.path.push(name.into());
        self
    }

    /// Lets anyone go from one state to another.
    pub fn allow(
        self,
        from: impl Into<serde_json::Value>,
        to: impl Into<serde_json::Value>,
    ) -> Self {
        self.allow_if(from, to, |_| true)
    }

    /// Lets those for whom `may` holds go from one state to another.
    pub fn allow_if(
        mut self,
        from: impl Into<serde_json::Value>,
        to: impl Into<serde_json::Value>,
        may: impl Fn(&Principal) -> bool + Send + Sync + 'static,
    ) -> Self {
        let (from, to) = (from.into().to_string(), to.into().to_string());
        self.edges.push(Edge { from, to, may: Arc::new(move |who| Ok(may(who))) });
        self
    }

    /// Each state is named by its JSON, and each event by the state that it leads to.
    pub(super) fn into_rule(self) -> ChartRule {
        let state = |name: &str| State::new(name).within("");
        let (mut states, mut guards) =
            (BTreeMap::from([("null".to_owned(), state("null"))]), BTreeMap::new());
        for Edge { from, to, may } in self.edges {
            let guard = guards.len().to_string();
            states.entry(to.clone()).or_insert_with(|| state(&to));
            let source = states.remove(&from).unwrap_or_else(|| state(&from));
            states.insert(from, source.on(&to, Transition::to(&to).guard(&guard)));
            guards.insert(guard, may);
        }
        let chart = states
            .into_values()
            .fold(Chart::builder().state(State::new("").initial("null")), |chart, state| {
                chart.state(state)
            });
        ChartRule::flat(
            self.field,
            chart.build().expect("it has one root, and every state that it names"),
            guards,
        )
    }
}

impl fmt::Debug for Edge {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} to {}", self.from, self.to)
    }
}
