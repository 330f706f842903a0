//! State charts. Each is read from the fixture's text, which has the order of its states.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};
use syncline_reactive::{Chart, Graph, StateChart};

use crate::facts::Object;

#[derive(Deserialize)]
struct Holder<'a> {
    #[serde(borrow)]
    chart: &'a RawValue,
}

pub fn replay(fixture: &mut Object, text: &str) -> Result<()> {
    fixture.take::<Value>("chart")?;
    let chart = Chart::from_json(serde_json::from_str::<Holder<'_>>(text)?.chart.get())?;
    let graph = &mut Graph::new();
    let (running, actions) = StateChart::start(graph, chart.clone());
    // One leaf may be written with a list around it, or without.
    let active = |graph: &mut Graph, holder: &Object, key: &str| {
        let leaves = chart.leaves(graph.read(running.configuration())?);
        anyhow::Ok(if holder.clone().take::<Value>(key)?.is_array() {
            json!(leaves)
        } else {
            json!(leaves.join(" "))
        })
    };
    fixture.check_some(json!({ "initial_active": active(graph, fixture, "initial_active")?, "initial_actions": actions }))?;
    fixture.each("steps", |step| {
        let guards: BTreeMap<String, bool> = step.optional("guards")?.unwrap_or_default();
        let actions = running.send(graph, &step.take::<String>("event")?, |guard| {
            guards.get(guard) == Some(&true)
        })?;
        let mut matches = json!({});
        for state in
            step.clone().optional::<BTreeMap<String, Value>>("matches")?.unwrap_or_default().keys()
        {
            let cell = running.matches(graph, state)?;
            matches[state] = graph.get(cell)?.into();
        }
        step.check_some(json!({
            "accepted": actions.is_some(),
            "active": active(graph, step, "active")?,
            "actions": actions.unwrap_or_default(),
            "matches": matches,
        }))
    })
}

pub fn replay_malformed(fixture: &mut Object) -> Result<()> {
    fixture.each("cases", |case| {
        ensure!(
            Chart::from_json(&case.take::<Value>("chart")?.to_string()).is_err(),
            "the chart was taken"
        );
        Ok(())
    })
}
