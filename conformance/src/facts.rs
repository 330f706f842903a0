//! Reading fixtures so that nothing in them can go unchecked.
//!
//! A model takes the keys that it knows out of an [`Object`], and finishing one with keys left is a
//! failure. Expectations are compared with the facts that the model observed, and one for which
//! there is no fact is a failure too.

use anyhow::{Context, Result, bail, ensure};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

/// Keys that are for people, wherever they stand.
const PROSE: [&str; 4] = ["description", "note", "notes", "$comment"];

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(transparent)]
pub struct Object(Map<String, Value>);

impl Object {
    pub fn take<T: DeserializeOwned>(&mut self, key: &str) -> Result<T> {
        let value = self.0.remove(key).with_context(|| format!("`{key}` is missing"))?;
        serde_json::from_value(value).with_context(|| format!("`{key}`"))
    }

    /// A key that may be absent or `null`.
    pub fn optional<T: DeserializeOwned>(&mut self, key: &str) -> Result<Option<T>> {
        if self.has(key) { self.take(key) } else { Ok(None) }
    }

    pub fn has(&self, key: &str) -> bool {
        self.0.contains_key(key)
    }

    /// Checks the object under `key` against `facts`.
    pub fn expect(&mut self, key: &str, facts: Value) -> Result<()> {
        let expected: Self = self.take(key)?;
        ensure!(
            expected.0.keys().any(|key| !PROSE.contains(&key.as_str())),
            "`{key}` expects nothing"
        );
        expected.check(facts)
    }

    /// Checks every remaining key against the fact of the same name.
    pub fn check(self, facts: Value) -> Result<()> {
        for (key, expected) in self.0.iter().filter(|(key, _)| !PROSE.contains(&key.as_str())) {
            match facts.get(key) {
                None => bail!("the key `{key}` is not one that the runner checks"),
                Some(actual) => {
                    ensure!(actual == expected, "`{key}` should be {expected}, and is {actual}")
                }
            }
        }
        Ok(())
    }

    /// The same, but an expected object need name only some of its fact's members.
    pub fn check_within(self, mut facts: Value) -> Result<()> {
        for (key, expected) in &self.0 {
            if let (Some(Value::Object(fact)), Value::Object(named)) =
                (facts.get_mut(key), expected)
            {
                fact.retain(|member, _| named.contains_key(member));
            }
        }
        self.check(facts)
    }

    /// Moves a key, if it is there, to an object of its own.
    pub fn split_off(&mut self, key: &str) -> Self {
        Self(self.0.remove_entry(key).into_iter().collect())
    }

    /// Checks and takes those keys for which there is a fact.
    pub fn check_some(&mut self, facts: Value) -> Result<()> {
        let (known, rest) =
            std::mem::take(&mut self.0).into_iter().partition(|(key, _)| facts.get(key).is_some());
        self.0 = rest;
        Self(known).check(facts)
    }

    pub fn finish(self) -> Result<()> {
        self.check(Value::Null)
    }

    /// Runs each object in the array under `key`, which must not be empty, and finishes it.
    pub fn each(&mut self, key: &str, mut run: impl FnMut(&mut Self) -> Result<()>) -> Result<()> {
        let items: Vec<Self> = self.take(key)?;
        ensure!(!items.is_empty(), "`{key}` is empty");
        for (index, mut item) in items.into_iter().enumerate() {
            let outcome = run(&mut item);
            let name = ["name", "id"].map(|key| item.0.remove(key)).into_iter().flatten().last();
            let place = || name.map_or(format!("{key}[{index}]"), |name| name.to_string());
            outcome.and_then(|()| item.finish()).with_context(place)?;
        }
        Ok(())
    }
}

/// The facts of both objects.
pub fn merged(mut facts: Value, more: Value) -> Value {
    if let (Value::Object(facts), Value::Object(more)) = (&mut facts, more) {
        facts.extend(more);
    }
    facts
}
