//! Declaring a chart, and checking it.

use std::sync::Arc;

use foldhash::HashMap;

use super::{Chart, Definition, Edge, Index, Kind, Vertex};

/// How deep states may nest.
const DEEPEST: usize = 128;

/// Why a chart cannot be built, or cannot go on.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum ChartError {
    /// The JSON is not that of a chart.
    #[error("bad chart: {0}")]
    Json(String),
    /// A name is no state's.
    #[error("the chart has no state {0:?}")]
    UnknownState(String),
    /// A state breaks a rule.
    #[error("the state {state:?} {fault}")]
    BadState {
        /// Its name.
        state: String,
        /// What is wrong with it.
        fault: &'static str,
    },
    /// It has no root, or several.
    #[error("a chart needs exactly one state without a parent")]
    Roots,
    /// The chart can never be in this configuration.
    #[error("the chart cannot be in {0}")]
    BadConfiguration(String),
    /// Its final states lead to each other without end.
    #[error("the chart's `done.state` events never end")]
    Endless,
}

/// One state of a chart that is being declared. It is compound if it has an [`initial`](Self::initial) state.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct State {
    pub(super) name: String,
    pub(super) parent: Option<String>,
    pub(super) initial: Option<String>,
    pub(super) is_parallel: bool,
    pub(super) is_final: bool,
    /// Whether it is deep.
    pub(super) history: Option<bool>,
    pub(super) default: Option<String>,
    pub(super) transitions: Vec<(String, Transition)>,
    pub(super) entry: Vec<String>,
    pub(super) exit: Vec<String>,
}

/// Where an event leads.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Transition {
    pub(super) target: String,
    pub(super) guard: Option<String>,
    pub(super) actions: Vec<String>,
    pub(super) is_internal: bool,
}

/// A chart's states, in the order that settles conflicts.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct ChartBuilder {
    pub(super) states: Vec<State>,
    /// Where to start, in place of the root's own initial state.
    pub(super) initial: Option<String>,
}

impl State {
    /// The root, until it is put [within](Self::within) another.
    pub fn new(name: impl Into<String>) -> Self {
        Self { name: name.into(), ..Self::default() }
    }

    /// Puts it in another state.
    pub fn within(self, parent: impl Into<String>) -> Self {
        Self { parent: Some(parent.into()), ..self }
    }

    /// The state in it that is entered with it.
    pub fn initial(self, state: impl Into<String>) -> Self {
        Self { initial: Some(state.into()), ..self }
    }

    /// Has all of its children active at once.
    pub fn parallel(self) -> Self {
        Self { is_parallel: true, ..self }
    }

    /// Entering it raises the event `done.state.PARENT`, and the same for a parallel state once all of its regions are done.
    pub fn finishing(self) -> Self {
        Self { is_final: true, ..self }
    }

    /// Makes it a target that leads back to the child in which its parent was last left.
    pub fn shallow_history(self) -> Self {
        Self { history: Some(false), ..self }
    }

    /// The same down to the innermost states.
    pub fn deep_history(self) -> Self {
        Self { history: Some(true), ..self }
    }

    /// Where a history leads before its parent has ever been left.
    pub fn by_default(self, state: impl Into<String>) -> Self {
        Self { default: Some(state.into()), ..self }
    }

    /// Adds a transition. Of several for one event, the first whose guard passes is taken.
    pub fn on(mut self, event: impl Into<String>, transition: impl Into<Transition>) -> Self {
        self.transitions.push((event.into(), transition.into()));
        self
    }

    /// Adds an action to its entry.
    pub fn entry(mut self, action: impl Into<String>) -> Self {
        self.entry.push(action.into());
        self
    }

    /// Adds one to its exit.
    pub fn exit(mut self, action: impl Into<String>) -> Self {
        self.exit.push(action.into());
        self
    }

    pub(super) fn fault(&self, fault: &'static str) -> ChartError {
        ChartError::BadState { state: self.name.clone(), fault }
    }
}

impl Transition {
    /// To a state.
    pub fn to(target: impl Into<String>) -> Self {
        Self { target: target.into(), ..Self::default() }
    }

    /// Only if a guard passes.
    pub fn guard(self, guard: impl Into<String>) -> Self {
        Self { guard: Some(guard.into()), ..self }
    }

    /// Adds an action, which comes between those of the exits and those of the entries.
    pub fn action(mut self, action: impl Into<String>) -> Self {
        self.actions.push(action.into());
        self
    }

    /// Stays in its own state, if the target is that or is in it.
    pub fn internal(self) -> Self {
        Self { is_internal: true, ..self }
    }
}

impl From<&str> for Transition {
    fn from(target: &str) -> Self {
        Self::to(target)
    }
}

impl Chart {
    /// Declares one in code.
    pub fn builder() -> ChartBuilder {
        ChartBuilder::default()
    }
}

impl ChartBuilder {
    /// Adds a state.
    pub fn state(mut self, state: State) -> Self {
        self.states.push(state);
        self
    }

    /// Checks the chart.
    pub fn build(self) -> Result<Chart, ChartError> {
        let ordered = self.in_document_order()?;
        let places =
            HashMap::from_iter(ordered.iter().zip(0..).map(|((state, _), at)| (&*state.name, at)));
        let find = |name: &String| {
            places.get(&**name).copied().ok_or_else(|| ChartError::UnknownState(name.clone()))
        };
        let mut states = Vec::new();
        for (at, &(state, end)) in ordered.iter().enumerate() {
            let edge = |(event, it): &(String, Transition)| {
                let Transition { guard, actions, is_internal, .. } = it.clone();
                Ok(Edge {
                    event: event.clone(),
                    target: find(&it.target)?,
                    guard,
                    actions,
                    is_internal,
                })
            };
            states.push(Vertex {
                name: state.name.clone(),
                parent: state.parent.as_ref().map(find).transpose()?,
                end,
                kind: kind_of(state, end > at + 1, find)?,
                edges: state.transitions.iter().map(edge).collect::<Result<_, _>>()?,
                entry: state.entry.clone(),
                exit: state.exit.clone(),
            });
        }
        let definition = Definition { states, initial: self.initial.as_ref().map_or(Ok(0), find)? };
        match (0..ordered.len())
            .find_map(|at| Some(ordered[at].0.fault(definition.misplacement(at)?)))
        {
            Some(error) => Err(error),
            None => Ok(Chart(Arc::new(definition))),
        }
    }

    /// Each state, with the end of those in it.
    fn in_document_order(&self) -> Result<Vec<(&State, Index)>, ChartError> {
        type Children<'a> = HashMap<Option<&'a str>, Vec<&'a State>>;

        fn visit<'a>(
            state: &'a State,
            children: &Children<'a>,
            depth: usize,
            ordered: &mut Vec<(&'a State, Index)>,
        ) -> Result<(), ChartError> {
            (depth < DEEPEST).then_some(()).ok_or_else(|| state.fault("is nested too deep"))?;
            let at = ordered.len();
            ordered.push((state, 0));
            for child in children.get(&Some(&*state.name)).into_iter().flatten() {
                visit(child, children, depth + 1, ordered)?;
            }
            ordered[at].1 = ordered.len();
            Ok(())
        }

        let (mut children, mut names, mut ordered) =
            (Children::default(), HashMap::default(), Vec::new());
        for state in &self.states {
            names
                .insert(&state.name, state)
                .map_or(Ok(()), |_| Err(state.fault("is declared twice")))?;
            children.entry(state.parent.as_deref()).or_default().push(state);
        }
        if let Some(parent) =
            self.states.iter().flat_map(|it| &it.parent).find(|it| !names.contains_key(it))
        {
            return Err(ChartError::UnknownState(parent.clone()));
        }
        let Some([root]) = children.get(&None).map(Vec::as_slice) else {
            return Err(ChartError::Roots);
        };
        visit(root, &children, 0, &mut ordered)?;
        ordered.iter().for_each(|(state, _)| _ = names.remove(&state.name));
        let stray = self.states.iter().find(|state| names.contains_key(&state.name));
        stray.map_or(Ok(ordered), |state| Err(state.fault("is inside itself")))
    }
}

fn kind_of(
    state: &State,
    has_children: bool,
    find: impl Fn(&String) -> Result<Index, ChartError>,
) -> Result<Kind, ChartError> {
    let marks =
        [state.initial.is_some(), state.is_parallel, state.is_final, state.history.is_some()];
    let is_inert = state.transitions.is_empty() && state.entry.is_empty() && state.exit.is_empty();
    let fault = match state {
        _ if marks.into_iter().filter(|mark| *mark).count() > 1 => "is of two kinds",
        State { default: Some(_), history: None, .. } => "has a default, and is no history",
        State { initial: Some(initial), .. } => {
            return Ok(Kind::Compound { initial: find(initial)? });
        }
        State { is_parallel: true, .. } if has_children => return Ok(Kind::Parallel),
        State { is_parallel: true, .. } => "is parallel, and has no regions",
        State { is_final: false, history: None, .. } if has_children => {
            "has children, and no initial one"
        }
        _ if has_children => "cannot have children",
        State { history: Some(_), .. } if !is_inert => {
            "is a history, which is never active, so it cannot have transitions or actions"
        }
        State { history: Some(is_deep), default, .. } => {
            return Ok(Kind::History {
                is_deep: *is_deep,
                default: default.as_ref().map(find).transpose()?,
            });
        }
        _ => return Ok(if state.is_final { Kind::Final } else { Kind::Atomic }),
    };
    Err(state.fault(fault))
}

impl Definition {
    fn misplacement(&self, state: Index) -> Option<&'static str> {
        let leads_in = |outer, inner| self.holds(outer, inner) && !self.is_history(inner);
        Some(match (self.states[state].kind, self.states[state].parent) {
            (Kind::Compound { initial }, _) if !leads_in(state, initial) => {
                "has an initial state that is not in it, or is a history"
            }
            (Kind::History { .. }, None) => "is a history of nothing",
            (Kind::History { default: Some(default), .. }, Some(parent))
                if !leads_in(parent, default) =>
            {
                "has a default that is not in its parent, or is a history"
            }
            (Kind::Parallel, _) if self.children(state).all(|child| self.is_history(child)) => {
                "is parallel, and has no regions"
            }
            _ => return None,
        })
    }
}
