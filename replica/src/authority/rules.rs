//! An app's own decisions on the hub.

mod cells;
mod chart;
mod denial;
mod error;
mod field;
mod maker;
mod mutation;
mod review;
mod transitions;
mod unique;

use std::collections::{HashMap, HashSet};
use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use serde::Serialize;
use serde::de::DeserializeOwned;
use syncline_wire::native::{Call, Json, ReasonCode, Save};
use syncline_wire::{MutatorName, RoomName};
use web_time::SystemTime;

use self::cells::Cells;
pub use self::chart::{ChartEvent, ChartRule};
pub use self::denial::Denial;
pub use self::error::RulesError;
pub(crate) use self::maker::Maker;
pub use self::mutation::Mutation;
pub use self::review::Review;
pub use self::transitions::Transitions;
pub use self::unique::Unique;
use super::access::{Access, Who};
use super::judge::{Checked, Judge, Objection, returned};
use crate::Transaction;
use crate::cell::CellSource;

type Grantor = dyn Fn(Access) -> Result<Access, Denial> + Send + Sync;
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
    unique: Vec<Arc<Unique>>,
    rights: Option<Arc<Grantor>>,
}

/// Where, for whom and when a save is decided.
#[derive(Clone, Copy)]
pub(crate) struct Context<'a> {
    pub(crate) room: &'a RoomName,
    pub(crate) who: Who<'a>,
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

    /// Keeps a field from having the same value in two cells of a room.
    pub fn unique(mut self, unique: Unique) -> Self {
        self.unique.push(Arc::new(unique));
        self
    }

    /// Gives each token rights, by its [claims](Access::claims). A denial refuses the token.
    pub fn rights(
        self,
        grant: impl Fn(Access) -> Result<Access, Denial> + Send + Sync + 'static,
    ) -> Self {
        Self { rights: Some(Arc::new(grant)), ..self }
    }

    /// Whether there is such a rule.
    pub fn has_rights(&self) -> bool {
        self.rights.is_some()
    }

    /// What a sound token stands for under it. A driver applies this before [`Authority::checked`](crate::Authority::checked).
    pub fn grant(&self, mut access: Access) -> Result<Access, Denial> {
        let Some(grant) = &self.rights else { return Ok(access) };
        if access.is_from_provider {
            (access.rights, access.owns) = Default::default();
        }
        catch_unwind(AssertUnwindSafe(|| grant(access)))
            .unwrap_or_else(|_| Err(Denial::fault("the rule for rights panicked")))
    }

    /// Finds a rule that cannot take effect.
    pub fn check(&self) -> Result<(), RulesError> {
        let mut names = HashSet::new();
        for name in self.mutator_names() {
            if !names.insert(name) {
                return Err(RulesError::Chart {
                    name: name.clone(),
                    cause: "another mutator has its name".into(),
                });
            }
            name.parse::<MutatorName>()
                .map_err(|error| RulesError::Mutator(name.clone(), error))?;
        }
        self.unique.iter().try_for_each(|rule| rule.verify())?;
        self.charts.iter().try_for_each(|rule| rule.verify())
    }

    /// Whether no save has anything to do with them.
    pub(crate) fn is_empty(&self) -> bool {
        self.mutators.is_empty() && !self.reviews()
    }

    fn reviews(&self) -> bool {
        !(self.validators.is_empty() && self.charts.is_empty() && self.unique.is_empty())
    }

    /// Whether a call can have this name.
    pub fn has_mutator(&self, name: &str) -> bool {
        self.mutator_names().any(|known| known == name)
    }

    fn mutator_names(&self) -> impl Iterator<Item = &String> {
        self.mutators.keys().chain(self.charts.iter().flat_map(|rule| &rule.name))
    }

    pub(crate) fn mutator_of<'a>(&self, call: &'a Call) -> Result<Maker<'a>, Objection> {
        let name = &call.mutator;
        let unknown =
            || returned(ReasonCode::UnknownMutator, format!("no mutator is named {name:?}"));
        Ok(Maker::Mutator(self.find(name.as_str()).ok_or_else(unknown)?, call))
    }

    fn find(&self, name: &str) -> Option<Arc<Mutator>> {
        let chart = self.charts.iter().find(|rule| rule.name.as_deref() == Some(name)).cloned();
        let chart = chart.map(|rule| typed(move |room, sent| rule.send(room, &sent)));
        chart.or_else(|| self.mutators.get(name).cloned())
    }

    /// Runs a mutator on a replica's cells. Returns whether its edits are to be shown.
    pub(crate) fn predict<'a>(
        &self,
        (name, arguments): (&MutatorName, &Json),
        transaction: Transaction<'a>,
        context: Context<'a>,
    ) -> bool {
        let mut mutation = Mutation::new(transaction, context);
        let run = |mutator: Arc<Mutator>| {
            guard(format_args!("{name}"), context, || mutator(&mut mutation, arguments))
        };
        self.find(name.as_str()).map(run).is_some_and(|result| result.is_ok())
            && !mutation.is_skipped()
    }

    /// Holds a save that fits its room against the charts, the validators and the unique fields.
    pub(crate) fn review(
        &self,
        (judge, source): (&mut Judge, &CellSource<'_>),
        save: &Save,
        checked: &[Checked],
        context: Context<'_>,
    ) -> Result<(), Objection> {
        let mut indexes = std::mem::take(&mut judge.indexes).of(&self.unique);
        if !self.reviews() {
            return Ok(());
        }
        let review = Review::new(Cells::new(judge, source), save, checked, context);
        let verdict = guard(format_args!("a validator"), context, || {
            self.charts.iter().try_for_each(|rule| rule.check(&review))?;
            self.validators.iter().try_for_each(|validator| validator(&review))
        });
        let verdict = match verdict {
            Err(objection) if review.has_seen_secrets() => Err(objection.without_detail()),
            Err(objection) => Err(objection),
            Ok(()) => guard(format_args!("a validator"), context, || {
                let mut unique = self.unique.iter().zip(indexes.iter_mut());
                unique.try_for_each(|(rule, index)| rule.check(&review, index))
            }),
        };
        review.finish()?;
        judge.indexes = indexes;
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
            .field("unique", &self.unique)
            .field("has_rights", &self.has_rights())
            .finish()
    }
}
