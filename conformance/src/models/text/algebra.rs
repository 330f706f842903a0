//! Scenarios that state a law of merging, rather than steps.

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use syncline_crdt::{CharId, Crdt, Delta, Text, Version};

use super::Carrier;
use crate::facts::Object;

pub fn replay(scenario: &mut Object, carrier: Carrier) -> Result<()> {
    let seed = super::seed(scenario)?;
    let facts = if scenario.has("merge_orders") {
        merge_in_each_order(scenario, &seed, carrier)?
    } else if scenario.has("snapshot") {
        restore(scenario, seed, carrier)?
    } else {
        send_to_itself(scenario, seed, carrier)?
    };
    scenario.expect("expect", facts)
}

fn merge_in_each_order(scenario: &mut Object, seed: &Text, carrier: Carrier) -> Result<Value> {
    let mut replicas: Vec<(String, Text)> = Vec::new();
    scenario.each("replicas", |replica| {
        let mut text = seed.fork(replica.take("peer")?);
        text.insert(text.len(), &replica.take::<String>("insert")?)?;
        replicas.push((replica.take("name")?, text));
        Ok(())
    })?;
    let mut results = Vec::new();
    for order in scenario.take::<Vec<Vec<String>>>("merge_orders")? {
        let mut merged = seed.clone();
        for name in order {
            let found = replicas.iter().find(|(known, _)| *known == name);
            carrier.carry(&found.context("no such replica")?.1, &mut merged)?;
        }
        results.push(merged);
    }
    ensure!(results.len() > 1, "there are no orders to compare");
    Ok(json!({
        "texts_equal": results.is_sorted_by(|a, b| a.to_string() == b.to_string()),
        "version_vectors_equal": results.is_sorted_by(|a, b| a.version() == b.version()),
    }))
}

fn restore(scenario: &mut Object, mut original: Text, carrier: Carrier) -> Result<Value> {
    ensure!(scenario.take::<String>("snapshot")? == "delta_since({})", "unknown snapshot");
    let mut restored = Text::new(scenario.take("restore_peer")?);
    carrier.carry(&original, &mut restored)?;
    let text_equal = restored.to_string() == original.to_string();
    let ids_equal = ids(&restored) == ids(&original);

    let mut typed = original.len();
    if scenario.take("then_concurrent_edit")? {
        original.insert(0, "<")?;
        restored.insert(restored.len(), ">")?;
        typed += 2;
    }
    carrier.carry(&original, &mut restored)?;
    carrier.carry(&restored, &mut original)?;
    ensure!(restored.to_string() == original.to_string(), "the replicas differ after merging");
    Ok(json!({
        "restored_text_equal": text_equal,
        "op_ids_equal": ids_equal,
        "later_merge_duplicates": original.len().checked_sub(typed),
    }))
}

fn send_to_itself(scenario: &mut Object, mut text: Text, carrier: Carrier) -> Result<Value> {
    ensure!(scenario.take::<String>("frontier")? == "version_vector()", "unknown frontier");
    let ops: Vec<_> = text.char_ops_since(&text.version()).collect();
    let is_empty = text.delta_since(&text.version()).is_empty();
    ensure!(is_empty == ops.is_empty(), "the two forms of the delta disagree");
    Ok(json!({ "delta": ops, "apply_changed": carrier.carry(&text.clone(), &mut text)? }))
}

fn ids(text: &Text) -> Vec<CharId> {
    text.char_ops_since(&Version::default()).map(|op| op.id).collect()
}
