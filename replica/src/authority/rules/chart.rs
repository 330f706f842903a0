//! State charts for fields.

use std::cell::OnceCell;
use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use syncline_reactive::{Chart, Configuration, Step};
use syncline_wire::Key;
use syncline_wire::native::{Json, ReasonCode};

use super::field::Field;
use super::{Denial, Mutation, Review, RulesError};
use crate::Who;
use crate::pattern::Pattern;

pub(super) type Guard = dyn Fn(&Who<'_>) -> Result<bool, Denial> + Send + Sync;
type Action = dyn Fn(&mut Mutation<'_>, &ChartEvent) -> Result<(), Denial> + Send + Sync;

/// A [`Chart`] that governs one field of some cells, which holds its [stored](Chart::store) configuration.
///
/// Clients send it a [`ChartEvent`] through [its mutator](super::Rules::chart). They may also write the field themselves, if an event
/// that has no actions would do the same for them. The field or its cell may be deleted once the chart is done.
///
/// ```
/// use syncline_reactive::Chart;
/// use syncline_replica::{ChartRule, Rules};
///
/// let chart = Chart::from_json(r#"{"initial": "open", "states": {
///     "order": {"initial": "open"},
///     "open": {"parent": "order", "on": {"ship": {"target": "shipped", "guard": "is_staff"}}},
///     "shipped": {"parent": "order", "kind": "final", "entry": ["count"]}}}"#)?;
/// let orders = ChartRule::new("orders/*", chart)
///     .field("state")
///     .guard("is_staff", |who| who.as_str().starts_with("staff/"))
///     .action("count", |room, _| Ok(room.add("shipped", 1)?));
/// Rules::new().chart("order", orders).check()?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
#[must_use]
pub struct ChartRule {
    field: Field,
    chart: Chart,
    guards: BTreeMap<String, Arc<Guard>>,
    actions: BTreeMap<String, Arc<Action>>,
    may_delete: Option<Arc<Guard>>,
    /// That of its mutator. A flat rule has none, and names each state by its JSON.
    pub(super) name: Option<String>,
}

/// The arguments of a chart's mutator. Its result is the cell's new state.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct ChartEvent {
    /// The cell.
    pub key: Key,
    /// Without one, it starts the chart in a cell that has no state.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub event: Option<String>,
    /// For the actions.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub data: Option<Json>,
}

impl ChartRule {
    /// For the cells whose keys match a pattern, as in [`Transitions::of`](super::Transitions::of).
    pub fn new(keys: impl Into<String>, chart: Chart) -> Self {
        Self::flat(Field::of(&keys.into()), chart, BTreeMap::new())
    }

    pub(super) fn flat(field: Field, chart: Chart, guards: BTreeMap<String, Arc<Guard>>) -> Self {
        Self { field, chart, guards, actions: BTreeMap::new(), may_delete: None, name: None }
    }

    /// Only in the rooms that match such a pattern. A `*` at its very end is all the rest of the name.
    pub fn in_rooms(mut self, pattern: impl Into<String>) -> Self {
        self.field.rooms = Pattern::of_rooms(&pattern.into());
        self
    }

    /// Takes a member of the cell's object for its state. Call it again to go deeper.
    pub fn field(mut self, name: impl Into<String>) -> Self {
        self.field.path.push(name.into());
        self
    }

    /// Says for whom one of the chart's guards passes.
    pub fn guard(
        self,
        name: impl Into<String>,
        passes: impl Fn(&Who<'_>) -> bool + Send + Sync + 'static,
    ) -> Self {
        self.try_guard(name, move |who| Ok(passes(who)))
    }

    /// The same for a guard that can fail the save.
    pub fn try_guard(
        mut self,
        name: impl Into<String>,
        passes: impl Fn(&Who<'_>) -> Result<bool, Denial> + Send + Sync + 'static,
    ) -> Self {
        self.guards.insert(name.into(), Arc::new(passes));
        self
    }

    /// Says what one of its actions does, in the save that changes the state. If it fails, nothing is written.
    pub fn action(
        mut self,
        name: impl Into<String>,
        run: impl Fn(&mut Mutation<'_>, &ChartEvent) -> Result<(), Denial> + Send + Sync + 'static,
    ) -> Self {
        self.actions.insert(name.into(), Arc::new(run));
        self
    }

    /// Lets those for whom `may` holds delete it in any state.
    pub fn deletable_if(self, may: impl Fn(&Who<'_>) -> bool + Send + Sync + 'static) -> Self {
        self.try_deletable_if(move |who| Ok(may(who)))
    }

    /// The same for a check that can fail the save.
    pub fn try_deletable_if(
        self,
        may: impl Fn(&Who<'_>) -> Result<bool, Denial> + Send + Sync + 'static,
    ) -> Self {
        Self { may_delete: Some(Arc::new(may)), ..self }
    }

    /// Finds what cannot take effect.
    pub(super) fn verify(&self) -> Result<(), RulesError> {
        self.field.patterns()?;
        let unmatched = |kind, used: BTreeSet<&str>, given: BTreeSet<&str>| {
            let name = used.symmetric_difference(&given).next()?;
            Some(if used.contains(name) {
                format!("its {kind} {name:?} is not defined")
            } else {
                format!("it has no {kind} {name:?}")
            })
        };
        let cause = unmatched(
            "guard",
            self.chart.guards().collect(),
            self.guards.keys().map(String::as_str).collect(),
        )
        .or_else(|| {
            unmatched(
                "action",
                self.chart.actions().collect(),
                self.actions.keys().map(String::as_str).collect(),
            )
        });
        cause.map_or(Ok(()), |cause| {
            Err(RulesError::Chart { name: self.name.clone().unwrap_or_default(), cause })
        })
    }

    /// Its mutator.
    pub(super) fn send(&self, room: &mut Mutation<'_>, sent: &ChartEvent) -> Result<Json, Denial> {
        Asker::asking(room.who(), |who| self.send_as(who, room, sent))
    }

    fn send_as(
        &self,
        who: &Asker<'_>,
        room: &mut Mutation<'_>,
        sent: &ChartEvent,
    ) -> Result<Json, Denial> {
        let key = &sent.key;
        if !self.field.is_in(room.room(), key)? {
            return Err(Denial::new(
                ReasonCode::Invalid,
                format!("the chart does not govern {key:?} in this room"),
            ));
        }
        let state = self.field.read(room.get(key.as_str())).map_err(|error| unclear(key, error))?;
        let step = match (&sent.event, self.configuration(&state)) {
            (None, _) if state == "null" => Some(self.chart.start()),
            (Some(event), Some(from)) => {
                self.chart.send(&from, event, self.guards_for(Some(who))).map_err(failed)?
            }
            _ => None,
        };
        let Some(Step { configuration, actions, .. }) = step else {
            let wish =
                sent.event.as_ref().map_or("start".into(), |event| format!("send {event:?} to"));
            return Err(self.refusal(
                format!("{:?} may not {wish} {key:?} in the state {state}", who.who.as_str()),
                &state,
                who,
            ));
        };
        let state = Json::new(&self.chart.store(&configuration))?;
        self.field.write(room, key.as_str(), &state)?;
        for name in &actions {
            self.actions
                .get(name)
                .ok_or_else(|| failed(format!("the action {name:?} is not defined")))?(
                room, sent
            )?;
        }
        Ok(state)
    }

    /// Holds a save's writes against it, but for the one that its mutator has made.
    pub(super) fn check(&self, save: &Review<'_>) -> Result<(), Denial> {
        Asker::asking(save.who(), |who| self.check_as(who, save))
    }

    fn check_as(&self, asker: &Asker<'_>, save: &Review<'_>) -> Result<(), Denial> {
        let call = save
            .save()
            .call
            .as_ref()
            .filter(|call| Some(call.mutator.as_str()) == self.name.as_deref());
        let sent = call.and_then(|call| call.arguments.as_ref()?.to::<ChartEvent>().ok());
        for key in save.keys().filter(|key| sent.as_ref().is_none_or(|sent| sent.key != **key)) {
            if !self.field.is_in(save.room(), key)? {
                continue;
            }
            // What was written before the rule was declared may be of any shape.
            let from = self.field.read(save.before(key.as_str())).unwrap_or_else(|_| "null".into());
            let to =
                self.field.read(save.after(key.as_str())).map_err(|error| unclear(key, error))?;
            if from != to && !self.leads(&from, &to, Some(asker)) {
                let who = if self.leads(&from, &to, None) {
                    format!("{:?} may not", save.principal().as_str())
                } else {
                    "nobody may".into()
                };
                let how = if self.name.is_some() { " with a plain write" } else { "" };
                return Err(self.refusal(
                    format!("{who} take {key:?} from {from} to {to}{how}"),
                    &from,
                    asker,
                ));
            }
        }
        Ok(())
    }

    /// Whether a principal, or else anyone, may write one state over another.
    fn leads(&self, from: &str, to: &str, who: Option<&Asker<'_>>) -> bool {
        let is_plain = |step: &Step| {
            step.actions.is_empty()
                && Some(self.chart.store(&step.configuration)) == self.stored(to)
        };
        let may_delete =
            || self.may_delete.as_ref().is_some_and(|may| who.is_none_or(|who| who.passes(&**may)));
        match self.configuration(from) {
            from if self.name.is_some() && to == "null" => from.is_some_and(|from| self.chart.is_done(&from)) || may_delete(),
            Some(from) => self.chart.allowed(&from, self.guards_for(who)).into_iter().any(|event| {
                matches!(self.chart.send(&from, event, self.guards_for(who)), Ok(Some(step)) if is_plain(&step))
            }),
            None => from == "null" && is_plain(&self.chart.start()),
        }
    }

    fn stored(&self, state: &str) -> Option<serde_json::Value> {
        if self.name.is_some() { state.parse().ok() } else { Some(state.into()) }
    }

    fn configuration(&self, state: &str) -> Option<Configuration> {
        self.chart.restore(&self.stored(state)?).ok()
    }

    fn guards_for(&self, who: Option<&Asker<'_>>) -> impl Fn(&str) -> bool {
        move |name| {
            self.guards.get(name).is_some_and(|passes| who.is_none_or(|who| who.passes(&**passes)))
        }
    }

    /// Adds what the principal could do instead.
    fn refusal(&self, refused: String, state: &str, who: &Asker<'_>) -> Denial {
        let events = self
            .configuration(state)
            .map(|from| self.chart.allowed(&from, self.guards_for(Some(who))));
        let allowed = match (events, &self.name) {
            (Some(events), _) if events.is_empty() => "nothing".into(),
            (Some(states), None) => states.join(", "),
            (Some(events), Some(name)) => format!(
                "sending {} through {name:?}",
                Vec::from_iter(events.iter().map(|it| format!("{it:?}"))).join(" or ")
            ),
            (None, Some(name)) if state == "null" => format!("starting it through {name:?}"),
            (None, _) => "nothing".into(),
        };
        Denial::new(
            ReasonCode::ForbiddenTransition,
            format!("{refused}; allowed from there: {allowed}"),
        )
    }
}

/// Whom guards are asked about. A chart takes only yes or no, so a guard's failure waits here.
struct Asker<'a> {
    who: Who<'a>,
    failure: OnceCell<Denial>,
}

impl<'a> Asker<'a> {
    fn asking<T>(who: Who<'a>, ask: impl FnOnce(&Self) -> Result<T, Denial>) -> Result<T, Denial> {
        let asker = Self { who, failure: OnceCell::new() };
        let answer = ask(&asker);
        asker.failure.into_inner().map_or(answer, Err)
    }

    fn passes(&self, guard: &Guard) -> bool {
        self.failure.get().is_none()
            && guard(&self.who).map_err(|denial| self.failure.set(denial)).unwrap_or(false)
    }
}

fn unclear(key: &Key, cause: impl fmt::Display) -> Denial {
    Denial::new(ReasonCode::ForbiddenTransition, format!("{key:?} has no clear state: {cause}"))
}

fn failed(cause: impl ToString) -> Denial {
    Denial::fault(cause.to_string())
}

impl fmt::Debug for ChartRule {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter
            .debug_struct("ChartRule")
            .field("name", &self.name)
            .field("field", &self.field)
            .finish_non_exhaustive()
    }
}
