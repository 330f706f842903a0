//! Where a chart stands, and how to store that.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Chart, ChartError, Definition, Index, Kind};

/// The active states of one chart, and what its histories remember. It means nothing to another chart.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Configuration {
    pub(super) active: BTreeSet<Index>,
    /// For each history, the states that it leads to.
    pub(super) histories: BTreeMap<Index, Vec<Index>>,
}

#[derive(Serialize, Deserialize)]
#[serde(untagged, deny_unknown_fields)]
enum Stored {
    Leaf(String),
    Leaves(Vec<String>),
    Remembering { active: Vec<String>, history: BTreeMap<String, Vec<String>> },
}

impl Configuration {
    pub(super) fn leaves(&self, chart: &Definition) -> impl Iterator<Item = Index> {
        self.active
            .iter()
            .copied()
            .filter(|it| chart.states.get(*it).is_some_and(|state| state.end == it + 1))
    }
}

/// Its configurations.
impl Chart {
    /// Whether a state is active, by itself or through one in it.
    pub fn matches(&self, configuration: &Configuration, state: &str) -> bool {
        self.0.find(state).is_some_and(|state| configuration.active.contains(&state))
    }

    /// The innermost active states, in document order: one for each parallel region.
    pub fn leaves(&self, configuration: &Configuration) -> Vec<&str> {
        configuration.leaves(&self.0).map(|leaf| &*self.0.states[leaf].name).collect()
    }

    /// Whether the root is done.
    pub fn is_done(&self, configuration: &Configuration) -> bool {
        self.0.is_done(0, configuration)
    }

    /// A configuration as JSON: the name of its leaf, or a list of them, or `{"active": […], "history": {…}}` once a history
    /// remembers anything. It has only names, so it outlasts changes to the rest of the chart.
    pub fn store(&self, configuration: &Configuration) -> Value {
        let name =
            |state: &Index| self.0.states.get(*state).map_or(String::new(), |it| it.name.clone());
        let mut active = Vec::from_iter(self.leaves(configuration).into_iter().map(str::to_owned));
        let remembered = |(history, states): (&Index, &Vec<Index>)| {
            (name(history), states.iter().map(name).collect())
        };
        let history = BTreeMap::from_iter(configuration.histories.iter().map(remembered));
        json!(match active.len() {
            _ if !history.is_empty() => Stored::Remembering { active, history },
            1 => Stored::Leaf(active.remove(0)),
            _ => Stored::Leaves(active),
        })
    }

    /// Reads that back, unless the chart cannot be in it.
    pub fn restore(&self, stored: &Value) -> Result<Configuration, ChartError> {
        let (chart, bad) = (&*self.0, || ChartError::BadConfiguration(stored.to_string()));
        let (leaves, history) = match Stored::deserialize(stored).map_err(|_| bad())? {
            Stored::Leaf(leaf) => (vec![leaf], BTreeMap::new()),
            Stored::Leaves(leaves) => (leaves, BTreeMap::new()),
            Stored::Remembering { active, history } => (active, history),
        };
        let find =
            |name: &String| chart.find(name).ok_or_else(|| ChartError::UnknownState(name.clone()));
        let find_all = |names: &[String]| names.iter().map(find).collect::<Result<Vec<_>, _>>();
        let around =
            |states: &[Index]| BTreeSet::from_iter(states.iter().flat_map(|it| chart.upwards(*it)));
        let mut configuration =
            Configuration { active: around(&find_all(&leaves)?), histories: BTreeMap::new() };
        for (name, states) in &history {
            let (history, states) = (find(name)?, find_all(states)?);
            let parent = chart.states[history]
                .parent
                .filter(|_| chart.is_history(history))
                .ok_or_else(bad)?;
            let is_sound = !states.is_empty() && states.iter().all(|it| chart.holds(parent, *it));
            (is_sound && chart.has_no_rivals(&around(&states))).then_some(()).ok_or_else(bad)?;
            configuration.histories.insert(history, states);
        }
        chart.is_whole(&configuration.active).then_some(configuration).ok_or_else(bad)
    }
}

impl Definition {
    /// No two of these are children of one compound state, and none is a history.
    fn has_no_rivals(&self, states: &BTreeSet<Index>) -> bool {
        states.iter().all(|state| match self.states[*state].kind {
            Kind::Compound { .. } => {
                self.children(*state).filter(|it| states.contains(it)).count() <= 1
            }
            _ => !self.is_history(*state),
        })
    }

    pub(super) fn is_whole(&self, active: &BTreeSet<Index>) -> bool {
        let is_filled = |state: &Index| match self.states[*state].kind {
            Kind::Compound { .. } => self.children(*state).any(|it| active.contains(&it)),
            _ => self.children(*state).all(|it| active.contains(&it) || self.is_history(it)),
        };
        active.first() == Some(&0)
            && active.last() < Some(&self.states.len())
            && self.has_no_rivals(active)
            && active.iter().all(is_filled)
    }

    pub(super) fn is_done(&self, state: Index, configuration: &Configuration) -> bool {
        let mut children =
            self.children(state).filter(|child| configuration.active.contains(child));
        match self.states[state].kind {
            Kind::Final => true,
            Kind::Compound { .. } => children.any(|child| self.states[child].kind == Kind::Final),
            Kind::Parallel => children.all(|child| self.is_done(child, configuration)),
            _ => false,
        }
    }
}
