//! CRDT replicas that edit, and pass each other named deltas.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use serde_json::{Value, json};
use syncline_crdt::{ApplyError, Counter, Crdt, Delta, PeerId, Text};

use crate::facts::Object;

pub fn replay_text(fixture: &mut Object) -> Result<()> {
    let edit = |text: &mut Text, step: &mut Object| {
        let (pos, delete, inserted): (usize, usize, String) = step.take("splice")?;
        Ok(text.splice(pos, delete, &inserted).is_ok())
    };
    replay(fixture, edit, |text| json!(text.to_string()))
}

pub fn replay_counter(fixture: &mut Object) -> Result<()> {
    let edit =
        |counter: &mut Counter, step: &mut Object| Ok(counter.add(step.take("add")?).is_ok());
    replay(fixture, edit, |counter| json!(counter.value().to_string()))
}

fn replay<C: Crdt>(
    fixture: &mut Object,
    edit: impl Fn(&mut C, &mut Object) -> Result<bool>,
    read: impl Fn(&C) -> Value,
) -> Result<()> {
    fixture.each("scenarios", |scenario| {
        let mut replicas: BTreeMap<u64, C> = BTreeMap::new();
        let mut deltas: BTreeMap<String, Vec<u8>> = BTreeMap::new();
        scenario.each("steps", |step| {
            let peer = step.take("peer")?;
            let replica = replicas.entry(peer).or_insert_with(|| C::new(PeerId::new(peer)));
            let result = match step.optional::<String>("apply")? {
                Some(name) => match replica
                    .apply(&Delta::decode(deltas.get(&name).context("no such delta")?)?)
                {
                    Ok(_) => "ok",
                    Err(ApplyError::MissingBase { .. }) => "missing_base",
                    Err(_) => "refused",
                },
                None => {
                    let (made, delta) = replica.record(|replica| edit(replica, step));
                    deltas.extend(step.optional("delta")?.map(|name| (name, delta.encode())));
                    if made? { "ok" } else { "refused" }
                }
            };
            // Every step goes through a snapshot, so that those are checked too.
            *replica = C::decode(PeerId::new(peer), &replica.encode())?;
            step.expect("expect", json!({ "result": result, "value": read(replica) }))
        })
    })
}
