//! Text replicas that edit, fork, merge and collect. Each scenario runs once per [`Carrier`].

mod algebra;
mod carrier;

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail, ensure};
use carrier::Carrier;
use serde::Deserialize;
use serde_json::{Value, json};
use syncline_crdt::{Crdt, PeerId, Text, Version};

use crate::facts::Object;

pub fn replay(fixture: &mut Object) -> Result<()> {
    let original = fixture.clone();
    for carrier in Carrier::ALL {
        *fixture = original.clone();
        let run = |scenario: &mut Object| {
            if scenario.has("steps") {
                replay_steps(scenario, carrier)
            } else {
                algebra::replay(scenario, carrier)
            }
        };
        fixture.each("scenarios", run).with_context(|| format!("with {carrier:?}"))?;
    }
    Ok(())
}

/// The replica that a scenario starts from.
fn seed(scenario: &mut Object) -> Result<Text> {
    let (mut owner, content): (Object, String) = match scenario.optional("replica")? {
        Some(owner) => (owner, scenario.take("seed")?),
        None => {
            let mut seed: Object = scenario.take("seed")?;
            let content = seed.take("text")?;
            (seed, content)
        }
    };
    let mut text = Text::new(owner.take("peer")?);
    owner.finish()?;
    text.insert(0, &content)?;
    Ok(text)
}

fn replay_steps(scenario: &mut Object, carrier: Carrier) -> Result<()> {
    let mut replicas = Replicas { carrier, texts: [(FIRST.to_owned(), seed(scenario)?)].into() };
    scenario.each("steps", |step| replicas.step(step))?;
    replicas.check(scenario.take("expect")?)
}

/// The name of the seeded replica.
const FIRST: &str = "a";

struct Replicas {
    carrier: Carrier,
    texts: BTreeMap<String, Text>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Route {
    from: String,
    into: String,
    peer: Option<PeerId>,
}

impl Replicas {
    fn get(&mut self, name: &str) -> Result<&mut Text> {
        self.texts.get_mut(name).with_context(|| format!("no replica is called {name:?}"))
    }

    fn step(&mut self, step: &mut Object) -> Result<()> {
        if let Some(op) = step.optional::<String>("op")? {
            let name = step.optional("on")?.unwrap_or(FIRST.to_owned());
            edit(self.get(&name)?, &op, step)
        } else if let Some([one, other]) = step.optional::<[String; 2]>("exchange")? {
            self.carry(&one, &other)?;
            self.carry(&other, &one).map(drop)
        } else if let Some(key) = ["merge", "delta", "snapshot"].iter().find(|key| step.has(key)) {
            let Route { from, into, peer } = step.take(key)?;
            self.texts.extend(peer.map(|peer| (into.clone(), Text::new(peer))));
            step.check_some(json!({ "expect_changed": self.carry(&from, &into)? }))
        } else {
            self.create(step)
        }
    }

    fn create(&mut self, step: &mut Object) -> Result<()> {
        let (name, text) = if let Some(name) = step.optional("fork")? {
            (name, self.get(FIRST)?.fork(step.take("peer")?))
        } else if let Some(name) = step.optional("clone")? {
            (name, self.get(&step.take::<String>("from")?)?.clone())
        } else {
            (step.take("new")?, Text::new(step.take("peer")?))
        };
        self.texts.insert(name, text);
        Ok(())
    }

    fn carry(&mut self, from: &str, into: &str) -> Result<bool> {
        let (carrier, from) = (self.carrier, self.get(from)?.clone());
        carrier.carry(&from, self.get(into)?)
    }

    fn check(&mut self, mut expect: Object) -> Result<()> {
        let pairs: Vec<[String; 2]> = expect.optional("texts_equal")?.unwrap_or_default();
        for [one, other] in &pairs {
            let texts = [self.get(one)?.to_string(), self.get(other)?.to_string()];
            ensure!(texts[0] == texts[1], "{one} and {other} differ: {texts:?}");
        }
        self.check_each(&mut expect, "text_on", |text| json!(text.to_string()))?;
        self.check_each(&mut expect, "version_vector_on", |text| json!(text.version()))?;
        // Where replicas are compared, the other facts are about what they converged on.
        let first = self.get(pairs.first().map_or(FIRST, |[one, _]| one))?;
        let content = first.to_string();
        expect.check(json!({
            "text": content,
            "len": first.len(),
            "tombstone_count": first.tombstone_count(),
            "a_starts_with": content.chars().next(),
            "a_ends_with": content.chars().next_back(),
        }))
    }

    /// Checks an expectation that has one value per replica.
    fn check_each(&self, expect: &mut Object, key: &str, read: fn(&Text) -> Value) -> Result<()> {
        let facts = self.texts.iter().map(|(name, text)| (name.clone(), read(text)));
        if expect.has(key) { expect.expect(key, facts.collect()) } else { Ok(()) }
    }
}

fn edit(text: &mut Text, op: &str, step: &mut Object) -> Result<()> {
    match op {
        "insert" => text.insert(step.take("index")?, &step.take::<String>("ch")?)?,
        "insert_str" => text.insert(step.take("index")?, &step.take::<String>("str")?)?,
        "delete" => text.delete(step.take("index")?, 1)?,
        "gc" => {
            let stable = if step.take("stable")? { text.version() } else { Version::default() };
            step.check_some(json!({ "expect_collected": text.collect_tombstones(&stable) }))?;
        }
        unknown => bail!("unknown op {unknown:?}"),
    }
    Ok(())
}
