//! An app's own decisions on the hub.

mod cells;
mod chart;
mod denial;
mod error;
mod field;
mod mutation;
mod review;
mod transitions;

use std::collections::{HashMap, HashSet};
use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use serde::Serialize;
use serde::de::DeserializeOwned;
use syncline_wire::native::{Call, Change, Condition, Json, ReasonCode, Save};
use syncline_wire::{MutatorName, RoomName};
use web_time::SystemTime;

use self::cells::Cells;
pub use self::chart::{ChartEvent, ChartRule};
pub use self::denial::Denial;
pub use self::error::RulesError;
pub use self::mutation::Mutation;
use self::mutation::Overlay;
pub use self::review::Review;
pub use self::transitions::Transitions;
use super::judge::{Checked, Judge, Objection, returned, whole};
use crate::cell::Staging;
use crate::limits::micros_since_1970;
use crate::{Limits, Principal, Transaction};

type Validator = dyn Fn(&Review<'_>) -> Result<(), Denial> + Send + Sync;
type Mutator = dyn Fn(&mut Mutation<'_>, &Json) -> Result<Json, Denial> + Send + Sync;

/// The validators, mutators and charts that a hub applies to every room.
///
/// A room runs them for one save at a time, and a slow one holds up only that room. Several rooms may run
/// them at once. They may run again for a save whose commit failed, so keep them free of side effects.
/// One that panics fails only that save.
///
/// ```
/// use syncline_replica::{Denial, Rules, Transitions};
///
/// let rules = Rules::new()
///     .validate(|save| match save.keys().find(|key| key.as_str().starts_with("admin/")) {
///         Some(key) if save.principal().as_str() != "root" => {
///             Err(Denial::reject(format!("only root may write {key}")))
///         }
///         _ => Ok(()),
///     })
///     .mutator("open_order", |room, item: String| {
///         let id = room.get_as::<u64>("next_order")?.unwrap_or(1);
///         room.put("next_order", &(id + 1))?;
///         room.put(&format!("orders/{id}"), &serde_json::json!({"item": item, "state": "open"}))?;
///         Ok(id)
///     })
///     .transitions(
///         Transitions::of("orders/*")
///             .field("state")
///             .allow((), "open")
///             .allow_if("open", "shipped", |who| who.as_str() == "warehouse"),
///     );
/// ```
#[derive(Clone, Default)]
#[must_use]
pub struct Rules {
    validators: Vec<Arc<Validator>>,
    mutators: HashMap<String, Arc<Mutator>>,
    charts: Vec<Arc<ChartRule>>,
}

/// Where, for whom and when a save is decided.
#[derive(Clone, Copy)]
pub(crate) struct Context<'a> {
    pub(crate) room: &'a RoomName,
    pub(crate) principal: &'a Principal,
    pub(crate) now: SystemTime,
}

impl Rules {
    /// No rules: every save that fits its room is accepted.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a check of every save, just before it would be accepted. A call is checked after its
    /// mutator has run, even if that writes nothing.
    pub fn validate(
        mut self,
        check: impl Fn(&Review<'_>) -> Result<(), Denial> + Send + Sync + 'static,
    ) -> Self {
        self.validators.push(Arc::new(check));
        self
    }

    /// Adds a function that clients call by name. It reads, decides and writes as one save, and its
    /// result goes to the caller. Like its changes, the result is in the log for every reader.
    pub fn mutator<A: DeserializeOwned, R: Serialize>(
        mut self,
        name: impl Into<String>,
        run: impl Fn(&mut Mutation<'_>, A) -> Result<R, Denial> + Send + Sync + 'static,
    ) -> Self {
        self.mutators.insert(name.into(), typed(run));
        self
    }

    /// Declares how a field may change. Any other change of it is rejected, whoever makes it.
    pub fn transitions(mut self, transitions: Transitions) -> Self {
        self.charts.push(Arc::new(transitions.into_rule()));
        self
    }

    /// Has a chart govern a field. Clients send it a [`ChartEvent`] by calling the mutator `name`.
    pub fn chart(mut self, name: impl Into<String>, mut rule: ChartRule) -> Self {
        rule.name = Some(name.into());
        self.charts.push(Arc::new(rule));
        self
    }

    /// Finds a rule that cannot take effect.
    pub fn check(&self) -> Result<(), RulesError> {
        let mut names = HashSet::new();
        for name in self.mutators.keys().chain(self.charts.iter().flat_map(|rule| &rule.name)) {
            if !names.insert(name) {
                return Err(RulesError::Chart {
                    name: name.clone(),
                    cause: "another mutator has its name".into(),
                });
            }
            name.parse::<MutatorName>()
                .map_err(|error| RulesError::Mutator(name.clone(), error))?;
        }
        self.charts.iter().try_for_each(|rule| rule.verify())
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.validators.is_empty() && self.mutators.is_empty() && self.charts.is_empty()
    }

    /// Runs a save's mutator, and returns the save with its changes, moves and result. The room is not changed yet.
    pub(crate) fn mutate(
        &self,
        judge: &mut Judge,
        (save, call): (&Save, &Call),
        context: Context<'_>,
        limits: &Limits,
    ) -> Result<(Save, Vec<Checked>), Objection> {
        let name = &call.mutator;
        let unknown =
            || returned(ReasonCode::UnknownMutator, format!("no mutator is named {name:?}"));
        let chart =
            self.charts.iter().find(|rule| rule.name.as_deref() == Some(name.as_str())).cloned();
        let chart = chart.map(|rule| typed(move |room, sent| rule.send(room, &sent)));
        let mutator =
            chart.or_else(|| self.mutators.get(name.as_str()).cloned()).ok_or_else(unknown)?;
        let arguments = call.arguments.clone().unwrap_or_else(Json::null);
        let mut overlay = Overlay::new(Cells::new(judge));
        let mut staging = Staging::new(micros_since_1970(context.now));
        let made = guard(format_args!("the mutator {name:?}"), context, || {
            let mut mutation = Mutation::new(Transaction::new(&mut overlay, &mut staging), context);
            let result = mutator(&mut mutation, &arguments)?;
            Ok((mutation.is_skipped(), result))
        });
        let is_written = matches!(made, Ok((false, _)));
        let mut changes = if is_written { staging.changes(&overlay) } else { Vec::new() };
        let conditions = staging.conditions(&overlay, is_written);
        let mut edited = overlay.finish()?;
        let (_, result) = made?;
        if result.as_str().len() > limits.result_bytes {
            let detail = format!("the result of {name:?} passes {} bytes", limits.result_bytes);
            return Err(returned(ReasonCode::TooLarge, detail));
        }
        conditions.iter().try_for_each(|condition| judge.check_condition(condition))?;
        for (_, to) in staging.moves() {
            if let (Ok(at), Some(live)) =
                (changes.binary_search_by(|change| change.key.cmp(to)), edited.get(to))
            {
                changes[at].op = whole(live);
            }
        }
        let check = |change: &Change| judge.check_made(change, edited.remove(&change.key), limits);
        let checked = changes.iter().map(check).collect::<Result<_, _>>()?;
        let mut mutated = Save { changes, ..save.clone() };
        mutated
            .conditions
            .extend(conditions.into_iter().filter(|it| matches!(it, Condition::Move { .. })));
        mutated.call.iter_mut().for_each(|call| call.result = Some(result.clone()));
        Ok((mutated, checked))
    }

    /// Holds a save that fits its room against the charts and the validators.
    pub(crate) fn review(
        &self,
        judge: &mut Judge,
        save: &Save,
        checked: &[Checked],
        context: Context<'_>,
    ) -> Result<(), Objection> {
        if self.validators.is_empty() && self.charts.is_empty() {
            return Ok(());
        }
        let review = Review::new(Cells::new(judge), save, checked, context);
        let verdict = guard(format_args!("a validator"), context, || {
            self.charts.iter().try_for_each(|rule| rule.check(&review))?;
            self.validators.iter().try_for_each(|validator| validator(&review))
        });
        review.finish()?;
        verdict
    }
}

fn typed<A: DeserializeOwned, R: Serialize>(
    run: impl Fn(&mut Mutation<'_>, A) -> Result<R, Denial> + Send + Sync + 'static,
) -> Arc<Mutator> {
    Arc::new(move |mutation, arguments| {
        let bad = |error| Denial::new(ReasonCode::Invalid, format!("bad arguments: {error}"));
        Ok(Json::new(&run(mutation, arguments.to().map_err(bad)?)?)?)
    })
}

/// Runs an app's code. What a panic says may be private, so it stays in the hub's own output.
fn guard<T>(
    hook: fmt::Arguments<'_>,
    context: Context<'_>,
    run: impl FnOnce() -> Result<T, Denial>,
) -> Result<T, Objection> {
    match catch_unwind(AssertUnwindSafe(run)) {
        Ok(result) => result.map_err(|denial| denial.into_objection(context.now)),
        Err(_) => Err(returned(ReasonCode::HookFailed, format!("{hook} panicked on the hub"))),
    }
}

impl fmt::Debug for Rules {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter
            .debug_struct("Rules")
            .field("validators", &self.validators.len())
            .field("mutators", &self.mutators.keys())
            .field("charts", &self.charts)
            .finish()
    }
}
