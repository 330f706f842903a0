//! State charts: nested and parallel states, with history, guards and actions.

mod building;
mod configuration;
mod json;
mod stepping;

use std::sync::Arc;

pub use self::building::{ChartBuilder, ChartError, State, Transition};
pub use self::configuration::Configuration;
pub use self::stepping::Step;
use crate::{Computed, Error, Graph, Source};

/// The states and transitions of a chart, checked. It has no current state: each [`Step`] leads from one
/// [`Configuration`] to the next. Guards and actions are names, which the caller gives a meaning.
///
/// ```
/// use syncline_reactive::Chart;
///
/// let chart = Chart::from_json(r#"{"initial": "open", "states": {
///     "order": {"initial": "open"},
///     "open": {"parent": "order", "on": {"ship": {"target": "shipped", "guard": "is_paid"}}},
///     "shipped": {"parent": "order", "kind": "final", "entry": ["send_mail"]}}}"#)?;
///
/// let open = chart.start().configuration;
/// assert_eq!(chart.send(&open, "ship", |_| false)?, None);
/// let step = chart.send(&open, "ship", |guard| guard == "is_paid")?.unwrap();
/// assert!(chart.matches(&step.configuration, "shipped") && step.actions == ["send_mail"]);
/// # Ok::<(), syncline_reactive::ChartError>(())
/// ```
#[derive(Clone, Debug)]
pub struct Chart(Arc<Definition>);

/// A state's place in document order: the order of declaration, but with each state right before those in it.
type Index = usize;

#[derive(Debug)]
struct Definition {
    /// The root is first.
    states: Vec<Vertex>,
    initial: Index,
}

#[derive(Debug)]
struct Vertex {
    name: String,
    parent: Option<Index>,
    /// The states in it are those after it and before this one.
    end: Index,
    kind: Kind,
    edges: Vec<Edge>,
    entry: Vec<String>,
    exit: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Kind {
    Atomic,
    Final,
    Compound { initial: Index },
    Parallel,
    History { is_deep: bool, default: Option<Index> },
}

#[derive(Debug)]
struct Edge {
    event: String,
    target: Index,
    guard: Option<String>,
    actions: Vec<String>,
    is_internal: bool,
}

impl Definition {
    fn find(&self, name: &str) -> Option<Index> {
        self.states.iter().position(|state| state.name == name)
    }

    /// Whether `inner` is in `outer`, and not that itself.
    fn holds(&self, outer: Index, inner: Index) -> bool {
        outer < inner && inner < self.states[outer].end
    }

    /// The state itself, and then those around it.
    fn upwards(&self, state: Index) -> impl Iterator<Item = Index> {
        std::iter::successors(Some(state), |state| self.states[*state].parent)
    }

    fn children(&self, state: Index) -> impl Iterator<Item = Index> {
        let inside = move |child: Index| Some(child).filter(|child| self.holds(state, *child));
        std::iter::successors(inside(state + 1), move |child| inside(self.states[*child].end))
    }

    fn is_history(&self, state: Index) -> bool {
        matches!(self.states[state].kind, Kind::History { .. })
    }
}

/// What it has.
impl Chart {
    /// Its events, in document order. One that several states take comes for each.
    pub fn events(&self) -> impl Iterator<Item = &str> {
        self.edges().map(|edge| &*edge.event)
    }

    /// The names of its guards, likewise.
    pub fn guards(&self) -> impl Iterator<Item = &str> {
        self.edges().filter_map(|edge| edge.guard.as_deref())
    }

    /// Those of its actions.
    pub fn actions(&self) -> impl Iterator<Item = &str> {
        let of_states =
            self.0.states.iter().flat_map(|state| state.entry.iter().chain(&state.exit));
        of_states.chain(self.edges().flat_map(|edge| &edge.actions)).map(String::as_str)
    }

    fn edges(&self) -> impl Iterator<Item = &Edge> {
        self.0.states.iter().flat_map(|state| &state.edges)
    }
}

/// A chart whose configuration is a source of a graph.
#[derive(Clone, Debug)]
pub struct StateChart {
    chart: Chart,
    configuration: Source<Configuration>,
}

impl StateChart {
    /// Enters a chart, and returns the actions that this takes too.
    pub fn start(graph: &mut Graph, chart: Chart) -> (Self, Vec<String>) {
        let Step { configuration, actions } = chart.start();
        (Self { chart, configuration: graph.source(configuration) }, actions)
    }

    /// The configuration, to read.
    pub fn configuration(&self) -> Source<Configuration> {
        self.configuration
    }

    /// Whether a state is active, by itself or through one in it.
    pub fn matches(&self, graph: &mut Graph, state: &str) -> Result<Computed<bool>, ChartError> {
        self.chart.0.find(state).ok_or_else(|| ChartError::UnknownState(state.into()))?;
        let (Self { chart, configuration }, state) = (self.clone(), state.to_owned());
        Ok(graph.computed(move |graph| Ok(chart.matches(graph.read(configuration)?, &state))))
    }

    /// Returns the actions to take, in order, unless the event is refused. See [`Chart::send`].
    pub fn send(
        &self,
        graph: &mut Graph,
        event: &str,
        passes: impl FnMut(&str) -> bool,
    ) -> Result<Option<Vec<String>>, Error> {
        let from = graph.untracked(|graph| graph.get(self.configuration))?;
        let step = self.chart.send(&from, event, passes).map_err(Error::failed)?;
        step.map(|step| graph.set(self.configuration, step.configuration).map(|()| step.actions))
            .transpose()
    }
}
