//! The specification's JSON form of a chart.

use std::fmt;
use std::marker::PhantomData;

use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

use super::{Chart, ChartBuilder, ChartError, State, Transition};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct WrittenChart {
    initial: String,
    states: InOrder<WrittenState>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct WrittenState {
    parent: Option<String>,
    kind: Option<WrittenKind>,
    initial: Option<String>,
    parallel: bool,
    history: Option<History>,
    default: Option<String>,
    on: Option<InOrder<Box<RawValue>>>,
    entry: Vec<String>,
    exit: Vec<String>,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
enum WrittenKind {
    Atomic,
    Compound,
    Parallel,
    History,
    Final,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
enum History {
    Shallow,
    Deep,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct WrittenTransition {
    target: String,
    guard: Option<String>,
    #[serde(default)]
    action: Vec<String>,
    #[serde(default)]
    internal: bool,
}

/// An object's members as they were written.
struct InOrder<T>(Vec<(String, T)>);

impl<'de, T: Deserialize<'de>> Deserialize<'de> for InOrder<T> {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        struct Members<T>(PhantomData<T>);

        impl<'de, T: Deserialize<'de>> Visitor<'de> for Members<T> {
            type Value = InOrder<T>;

            fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
                formatter.write_str("an object")
            }

            fn visit_map<A: MapAccess<'de>>(self, mut members: A) -> Result<InOrder<T>, A::Error> {
                std::iter::from_fn(|| members.next_entry().transpose())
                    .collect::<Result<_, _>>()
                    .map(InOrder)
            }
        }

        input.deserialize_map(Members(PhantomData))
    }
}

impl Chart {
    /// Reads the lazily specification's form. Give it the text, since a parsed JSON map loses the order of the states.
    /// An event may also have a list of transitions. `run`, `context` and guards that are expressions are refused.
    pub fn from_json(json: &str) -> Result<Self, ChartError> {
        let chart: WrittenChart = serde_json::from_str(json.trim_start_matches('\u{feff}'))
            .map_err(|error| ChartError::Json(error.to_string()))?;
        let states = chart.states.0.into_iter().map(|(name, state)| state.named(name));
        ChartBuilder { states: states.collect::<Result<_, _>>()?, initial: Some(chart.initial) }
            .build()
    }
}

impl WrittenState {
    fn named(self, name: String) -> Result<State, ChartError> {
        let Self { parent, kind, initial, parallel, history, default, on, entry, exit } = self;
        let mut transitions = Vec::new();
        for (event, written) in on.into_iter().flat_map(|on| on.0) {
            let bad = |error| ChartError::Json(format!("the event {event:?} of {name:?}: {error}"));
            transitions.extend(
                transitions_in(&written).map_err(bad)?.into_iter().map(|it| (event.clone(), it)),
            );
        }
        let inferred = match () {
            _ if history.is_some() => WrittenKind::History,
            _ if parallel => WrittenKind::Parallel,
            _ if initial.is_some() => WrittenKind::Compound,
            _ if kind == Some(WrittenKind::Final) => WrittenKind::Final,
            _ => WrittenKind::Atomic,
        };
        let (is_final, history) =
            (inferred == WrittenKind::Final, history.map(|it| it == History::Deep));
        let state = State {
            name,
            parent,
            initial,
            is_parallel: parallel,
            is_final,
            history,
            default,
            transitions,
            entry,
            exit,
        };
        if kind.is_none_or(|kind| kind == inferred) {
            Ok(state)
        } else {
            Err(state.fault("is not of the kind that it says"))
        }
    }
}

fn transitions_in(json: &RawValue) -> serde_json::Result<Vec<Transition>> {
    let one = |json: &RawValue| {
        if json.get().starts_with('"') {
            return serde_json::from_str::<String>(json.get()).map(Transition::to);
        }
        let WrittenTransition { target, guard, action, internal } =
            serde_json::from_str(json.get())?;
        Ok(Transition { target, guard, actions: action, is_internal: internal })
    };
    let list: Vec<&RawValue> =
        if json.get().starts_with('[') { serde_json::from_str(json.get())? } else { vec![json] };
    list.into_iter().map(one).collect()
}
