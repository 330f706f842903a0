//! The named replicas of a CRDT scenario, and the steps that copy or merge them.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use serde_json::{Value, json};
use syncline_crdt::{Crdt, PeerId};

use crate::facts::Object;

/// A scenario starts with one replica, `a`.
pub struct Replicas<C>(BTreeMap<String, C>);

impl<C: Crdt + Clone> Replicas<C> {
    pub fn new(peer: u64) -> Self {
        Self([("a".to_owned(), C::new(PeerId::new(peer)))].into())
    }

    pub fn get(&mut self, name: &str) -> Result<&mut C> {
        self.0.get_mut(name).with_context(|| format!("there is no replica {name:?}"))
    }

    /// The replica that a step is `on`.
    pub fn on(&mut self, step: &mut Object) -> Result<&mut C> {
        self.get(&step.optional("on")?.unwrap_or_else(|| "a".to_owned()))
    }

    /// Runs a fork, a clone or a merge, and returns the replica that it made or changed.
    pub fn exchange(&mut self, step: &mut Object) -> Result<Option<String>> {
        let (name, replica) = if let Some(name) = step.optional::<String>("fork")? {
            (name, self.get("a")?.fork(PeerId::new(step.take("peer")?)))
        } else if let Some(name) = step.optional("clone")? {
            (name, self.get(&step.take::<String>("from")?)?.clone())
        } else if let Some(mut merge) = step.optional::<Object>("merge")? {
            let (name, from): (String, String) = (merge.take("into")?, merge.take("from")?);
            let mut merged = self.get(&name)?.clone();
            merged.merge(self.get(&from)?)?;
            merge.finish().map(|()| (name, merged))?
        } else {
            return Ok(None);
        };
        self.0.insert(name.clone(), replica);
        Ok(Some(name))
    }

    /// What `read` finds on each replica that the expectation under `key` names.
    pub fn facts_on(
        &mut self,
        expect: &Value,
        key: &str,
        read: impl Fn(&C, &Value) -> Value,
    ) -> Result<Value> {
        let named = expect[key].as_object().into_iter().flatten();
        named.map(|(name, wanted)| Ok((name.clone(), read(self.get(name)?, wanted)))).collect()
    }

    /// The names of those in the list that read the same as its first.
    pub fn agreeing(&mut self, names: &Value, read: impl Fn(&C) -> Value) -> Value {
        let names = names.as_array().into_iter().flatten();
        let readings: Vec<_> =
            names.filter_map(|name| Some((name, read(self.0.get(name.as_str()?)?)))).collect();
        readings
            .iter()
            .filter(|(_, reading)| *reading == readings[0].1)
            .map(|(name, _)| json!(name))
            .collect()
    }
}
