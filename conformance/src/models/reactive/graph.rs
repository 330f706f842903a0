//! A graph of numbers, in which a computed value is the sum of what it reads.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Value, json};
use syncline_reactive::merge::Sum;
use syncline_reactive::{Computed, Effect, Error, Graph, NodeId, Scope, Source};

use crate::facts::{Object, merged};

pub fn replay(fixture: &mut Object) -> Result<()> {
    if fixture.take::<String>("shape")? == "steps" {
        let mut model = Model::default();
        return fixture.each("steps", |step| model.step(step));
    }
    let mut models = BTreeMap::new();
    fixture.each("scenarios", |scenario| {
        let model: &mut Model = models.entry(scenario.clone().take::<String>("id")?).or_default();
        scenario.each("steps", |step| model.step(step))
    })?;
    let mut expected: Object = fixture.take("expected")?;
    for name in expected.take::<Vec<String>>("observationally_equal")? {
        let (model, mut expected) =
            (models.get_mut(&name).context("no such scenario")?, expected.clone());
        model.check(expected.take("final_state")?, json!({}))?;
        let mut after: Object = expected.take("after_publish")?;
        let outcome = model.run(after.take("op")?)?;
        model.check(after, outcome)?;
        expected.finish()?;
    }
    Ok(())
}

#[derive(Clone, Copy)]
enum Node {
    Source(Source<i64, Sum>),
    Computed(Computed<i64>),
    Effect(Effect),
}

impl Node {
    fn id(self) -> NodeId {
        match self {
            Self::Source(source) => source.into(),
            Self::Computed(computed) => computed.into(),
            Self::Effect(effect) => effect.into(),
        }
    }

    fn get(self, graph: &mut Graph) -> Result<i64, Error> {
        match self {
            Self::Source(source) => graph.get(source),
            Self::Computed(computed) => graph.get(computed),
            Self::Effect(_) => Err(Error::BadKey("an effect has no value")),
        }
    }
}

/// What the closures have done, by their nodes' names.
#[derive(Default)]
struct Log {
    runs: BTreeMap<String, u64>,
    merges: BTreeMap<String, u64>,
    failures_due: BTreeMap<String, u64>,
    observers: Vec<String>,
    cleaned: Vec<String>,
}

#[derive(Clone, Default)]
struct SharedLog(Arc<Mutex<Log>>);

impl SharedLog {
    fn get(&self) -> MutexGuard<'_, Log> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn merge(&self, graph: &mut Graph, (name, source): &Named, write: i64) -> Result<(), Error> {
        *self.get().merges.entry(name.clone()).or_default() += 1;
        graph.merge(*source, write)
    }
}

type Named = (String, Source<i64, Sum>);

/// Logs its name when it is dropped.
struct Witness(String, SharedLog);

impl Drop for Witness {
    fn drop(&mut self) {
        self.1.get().cleaned.push(self.0.clone());
    }
}

#[derive(Default)]
struct Model {
    graph: Graph,
    nodes: BTreeMap<String, Node>,
    scopes: BTreeMap<String, Scope>,
    log: SharedLog,
}

impl Model {
    fn step(&mut self, step: &mut Object) -> Result<()> {
        let outcome = self.run(step.take("op")?)?;
        self.check(step.optional("expect")?.unwrap_or_default(), outcome)
    }

    /// Returns the facts of the operation itself.
    fn run(&mut self, mut op: Object) -> Result<Value> {
        self.log.get().observers.clear();
        let fresh = Vec::from_iter(
            self.nodes.values().map(|it| it.id()).filter(|it| self.graph.is_fresh(*it)),
        );
        let (value, error) = match self.apply(&mut op).map_err(anyhow::Error::downcast::<Error>) {
            Ok(value) => (value, None),
            Err(Ok(Error::Disposed(_))) => (None, Some("read_after_dispose")),
            Err(Ok(Error::Failed(_))) => (None, Some("compute_failed")),
            Err(Ok(Error::Runaway(_))) => (None, Some("drain_exhausted")),
            Err(other) => return Err(other.map_or_else(|error| error, Into::into)),
        };
        op.finish()?;
        let observers = self.log.get().observers.clone();
        Ok(json!({
            "value": value,
            "error": error,
            "drain_exhausted": error == Some("drain_exhausted"),
            "observed_count": observers.len() + fresh.into_iter().filter(|it| !self.graph.is_fresh(*it)).count(),
            "observed_by": observers,
        }))
    }

    fn apply(&mut self, op: &mut Object) -> Result<Option<i64>> {
        match op.take::<String>("type")?.as_str() {
            kind @ ("cell" | "merge_cell") => {
                ensure!(kind == "cell" || op.take::<String>("policy")? == "Sum", "unknown policy");
                let (name, value): (String, _) = (op.take("id")?, op.take("value")?);
                self.log.get().merges.insert(name.clone(), 0);
                self.nodes.insert(name, Node::Source(self.graph.merging(value)));
            }
            kind @ ("computed" | "signal") => {
                let (reads, offset) = (self.reads(op)?, op.optional("offset")?.unwrap_or(0));
                let name: String = op.take("id")?;
                let cell = self.scoped(op, |model| Ok(model.computed(name, reads, offset)))?;
                if kind == "signal" {
                    self.graph.set_eager(cell, true)?;
                    return Ok(self
                        .graph
                        .is_fresh(cell)
                        .then(|| self.graph.get(cell))
                        .transpose()?);
                }
            }
            "effect" => return self.scoped(&mut op.split_off("scope"), |model| model.effect(op)),
            "read" => return Ok(Some(self.node(&op.take::<String>("id")?)?.get(&mut self.graph)?)),
            "set_cell" => self.graph.set(self.source(op.take("id")?)?.1, op.take("value")?)?,
            "batch" => self.batch(op)?,
            "fail_next" => {
                _ = self.log.get().failures_due.insert(op.take("id")?, op.take("count")?)
            }
            "dispose" => self.dispose(&op.take::<String>("id")?)?,
            "dispose_stale_handle" => {
                ensure!(op.take::<String>("handle_kind")? == "cell", "unknown kind of handle");
                self.graph.dispose(self.source(op.take("handle_of")?)?.1)?;
            }
            "dispose_signal" => match self.node(&op.take::<String>("id")?)? {
                Node::Computed(cell) => self.graph.set_eager(cell, false)?,
                _ => bail!("it is no signal"),
            },
            "begin_scope" => _ = self.scopes.insert(op.take("scope")?, Scope::new()),
            "disarm" => {
                self.scopes.get_mut(&op.take::<String>("scope")?).context("no such scope")?.disarm()
            }
            "end_scope" => self
                .graph
                .end(self.scopes.remove(&op.take::<String>("scope")?).context("no such scope")?)?,
            "fanout" => {
                let (prefix, reads): (String, _) = (op.take("id_prefix")?, self.reads(op)?);
                ensure!(op.take::<bool>("read_each")?, "an unread subscriber has no edge");
                (0..op.take("count")?)
                    .try_for_each(|at: usize| self.subscribe(format!("{prefix}_{at}"), &reads))?;
            }
            "dispose_fanout" => {
                let prefix: String = op.take("id_prefix")?;
                (0..op.take("count")?)
                    .try_for_each(|at: usize| self.dispose(&format!("{prefix}_{at}")))?;
            }
            "churn" => self.churn(op)?,
            other => bail!("unknown op {other:?}"),
        }
        Ok(None)
    }

    fn scoped<T>(
        &mut self,
        op: &mut Object,
        make: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        let Some(name) = op.optional::<String>("scope")? else { return make(self) };
        let mut scope = self.scopes.remove(&name).context("no such scope")?;
        let made = self.within(&mut scope, make);
        self.scopes.insert(name, scope);
        made
    }

    fn within<T>(&mut self, scope: &mut Scope, make: impl FnOnce(&mut Self) -> T) -> T {
        let mut graph = std::mem::take(&mut self.graph);
        let made = graph.within(scope, |graph| {
            std::mem::swap(graph, &mut self.graph);
            let made = make(self);
            std::mem::swap(graph, &mut self.graph);
            made
        });
        self.graph = graph;
        made
    }

    fn computed(&mut self, name: String, reads: Vec<Node>, offset: i64) -> Computed<i64> {
        self.log.get().runs.insert(name.clone(), 0);
        let witness = Witness(name.clone(), self.log.clone());
        let cell = self.graph.computed(move |graph| {
            let Witness(name, log) = &witness;
            *log.get().runs.entry(name.clone()).or_default() += 1;
            let total = sum(graph, &reads)? + offset;
            match log.get().failures_due.get_mut(name) {
                Some(due @ 1..) => *due -= 1,
                _ => return Ok(total),
            }
            Err(Error::failed("it was told to"))
        });
        self.nodes.insert(name, Node::Computed(cell));
        cell
    }

    /// Returns the value of the source that it feeds.
    fn effect(&mut self, op: &mut Object) -> Result<Option<i64>> {
        let (name, reads, log): (String, _, _) =
            (op.take("id")?, self.reads(op)?, self.log.clone());
        let fed = op.optional("merges_into")?.map(|name| self.source(name)).transpose()?;
        let own = op.optional("writes_own_cone")?.map(|name| self.source(name)).transpose()?;
        let (shown, key) = (fed.clone(), name.clone());
        let effect = self.graph.effect(move |graph| {
            *log.get().runs.entry(name.clone()).or_default() += 1;
            log.get().observers.push(name.clone());
            let witness = Witness(name.clone(), log.clone());
            graph.on_cleanup(|_| drop(witness));
            let total = sum(graph, &reads)?;
            fed.iter().try_for_each(|fed| log.merge(graph, fed, total))?;
            own.iter().filter(|_| total != 0).try_for_each(|(_, own)| graph.set(*own, total + 1))
        })?;
        self.nodes.insert(key, Node::Effect(effect));
        Ok(shown.map(|(_, source)| self.graph.get(source)).transpose()?)
    }

    fn batch(&mut self, op: &mut Object) -> Result<()> {
        let mut writes = Vec::new();
        for key in ["writes", "merges"] {
            if op.has(key) {
                op.each(key, |write| {
                    writes.push((key, self.source(write.take("id")?)?, write.take("value")?));
                    Ok(())
                })?;
            }
        }
        Ok(self.graph.batch(|graph| {
            writes.iter().try_for_each(|(key, named, value)| match *key {
                "writes" => graph.set(named.1, *value),
                _ => self.log.merge(graph, named, *value),
            })
        })?)
    }

    fn churn(&mut self, op: &mut Object) -> Result<()> {
        let (reads, prefix): (_, String) =
            ([self.node(&op.take::<String>("source")?)?], op.take("id_prefix")?);
        let (width, mode): (usize, String) = (op.take("live_width")?, op.take("mode")?);
        ensure!(op.take::<bool>("read_each")?, "an unread subscriber has no edge");
        for at in (0..width).cycle().take(op.take("cycles")?) {
            let (name, mut scope) = (format!("{prefix}_{at}"), Scope::new());
            match mode.as_str() {
                "dispose_then_create" => {
                    self.dispose(&name).and_then(|()| self.subscribe(name, &reads))?
                }
                "scope_per_cycle" => {
                    self.within(&mut scope, |model| model.subscribe(name, &reads))?
                }
                other => bail!("unknown mode {other:?}"),
            }
            self.graph.end(scope)?;
        }
        Ok(())
    }

    fn subscribe(&mut self, name: String, reads: &[Node]) -> Result<()> {
        let cell = self.computed(name, reads.to_vec(), 0);
        Ok(self.graph.get(cell).map(drop)?)
    }

    fn dispose(&mut self, name: &str) -> Result<()> {
        Ok(self.graph.dispose(self.node(name)?.id())?)
    }

    fn node(&self, name: &str) -> Result<Node> {
        self.nodes.get(name).copied().with_context(|| format!("no node {name:?}"))
    }

    fn source(&self, name: String) -> Result<Named> {
        let Node::Source(source) = self.node(&name)? else { bail!("{name:?} is no source") };
        Ok((name, source))
    }

    fn reads(&self, op: &mut Object) -> Result<Vec<Node>> {
        op.take::<Vec<String>>("reads")?.iter().map(|name| self.node(name)).collect()
    }

    fn check(&mut self, expected: Object, outcome: Value) -> Result<()> {
        let mut read = BTreeMap::new();
        for name in expected
            .clone()
            .optional::<BTreeMap<String, Value>>("read")?
            .into_iter()
            .flatten()
            .map(|it| it.0)
        {
            let value = self.node(&name)?.get(&mut self.graph)?;
            read.insert(name, value);
        }
        let (graph, log) = (&self.graph, self.log.get());
        let each = |fact: &dyn Fn(NodeId) -> Value| {
            Value::from_iter(self.nodes.iter().map(|(name, node)| (name.clone(), fact(node.id()))))
        };
        let state = json!({
            "read": read,
            "readable": each(&|node| graph.contains(node).into()),
            "dependents_of": each(&|node| graph.dependents(node).len().into()),
            "dependencies_of": each(&|node| graph.dependencies(node).len().into()),
            "computes_of": log.runs,
            "merges_of": log.merges,
            "cleanup_order": log.cleaned,
            "scope_owned_count": Value::from_iter(self.scopes.iter().map(|(name, scope)| (name.clone(), scope.nodes().len()))),
        });
        expected.check_within(merged(state, outcome))
    }
}

fn sum(graph: &mut Graph, nodes: &[Node]) -> Result<i64, Error> {
    nodes.iter().map(|node| node.get(graph)).sum()
}
