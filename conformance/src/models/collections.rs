//! The specification's registers, counter and sequence.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Value, json};
use syncline_crdt::{Counter, Crdt, ItemId, LwwRegister, MvRegister, PeerId, Sequence, Stamp};

use super::replicas::Replicas;
use crate::facts::Object;

pub fn replay_registers(fixture: &mut Object) -> Result<()> {
    let write = |register: &mut LwwRegister<String>, step: &mut Object| {
        let stamp = Stamp {
            wall_micros: step.take("wall")?,
            logical: step.take("logical")?,
            peer: register.peer(),
        };
        Ok(register.set(step.take("value")?, stamp)?)
    };
    let stamped = |register: &LwwRegister<String>| {
        let stamp = register.stamp().map(|stamp| json!({ "wall": stamp.wall_micros, "logical": stamp.logical, "peer": stamp.peer }));
        json!({ "value_on": register.get(), "stamp_on": stamp })
    };
    fixture.each("scenarios", |scenario| match scenario.take::<String>("register")?.as_str() {
        "lww" => register(scenario, |_, register, step| write(register, step), stamped),
        "mv" => register(
            scenario,
            |_, register: &mut MvRegister<String>, step| Ok(register.set(step.take("value")?)?),
            |register| json!({ "values_on": register.values() }),
        ),
        "pncounter" => register(
            scenario,
            |op, counter: &mut Counter, step| {
                Ok(counter.add(
                    i64::from(step.take::<u32>("amount")?) * if op == "decr" { -1 } else { 1 },
                )?)
            },
            |counter| json!({ "value_on": counter.value() }),
        ),
        other => bail!("unknown register {other:?}"),
    })
}

fn register<C: Crdt + Clone>(
    scenario: &mut Object,
    edit: impl Fn(&str, &mut C, &mut Object) -> Result<()>,
    read: impl Fn(&C) -> Value,
) -> Result<()> {
    let mut seed: Object = scenario.take("seed")?;
    let (mut replicas, mut changed) = (Replicas::<C>::new(seed.take("peer")?), None);
    if seed.has("value") {
        edit("set", replicas.get("a")?, &mut seed)?;
    }
    seed.finish()?;
    scenario.each("steps", |step| {
        let into = step
            .clone()
            .optional::<Value>("merge")?
            .and_then(|merge| merge["into"].as_str().map(String::from));
        let before =
            into.map(|name| replicas.get(&name).map(|replica| read(replica))).transpose()?;
        if let Some(name) = replicas.exchange(step)? {
            let after = read(replicas.get(&name)?);
            changed = before.map(|before| before != after).or(changed);
            return Ok(());
        }
        let (replica, op): (_, String) = (replicas.on(step)?, step.take("op")?);
        ensure!(["set", "incr", "decr"].contains(&op.as_str()), "unknown op {op:?}");
        ensure!(PeerId::new(step.take("peer")?) == replica.peer(), "the replica is another peer");
        edit(&op, replica, step)
    })?;
    let (expect, mut facts): (Value, _) =
        (scenario.clone().take("expect")?, json!({ "changed": changed }));
    for key in ["value_on", "values_on", "stamp_on"] {
        facts[key] = replicas.facts_on(&expect, key, |replica, _| read(replica)[key].take())?;
    }
    scenario.expect("expect", facts)
}

/// Items are named by the fixture, and hold their values as JSON text.
type Names = BTreeMap<String, ItemId>;

pub fn replay_sequences(fixture: &mut Object) -> Result<()> {
    fixture.each("scenarios", |scenario| {
        let mut seed: Object = scenario.optional("replica")?.map_or_else(|| scenario.take("seed"), Ok)?;
        let (mut replicas, mut names) = (Replicas::<Sequence<String>>::new(seed.take("peer")?), Names::new());
        if seed.has("inserts") {
            seed.each("inserts", |step| edit_sequence("insert_back", replicas.get("a")?, step, &mut names))?;
        }
        seed.finish()?;
        // Facts that name no replica are about the last that a step made or changed.
        let mut last = "a".to_owned();
        scenario.each("steps", |step| match replicas.exchange(step)? {
            Some(name) => step.optional::<u64>("now").map(|_| last = name),
            None => edit_sequence(&step.take::<String>("op")?, replicas.on(step)?, step, &mut names),
        })?;

        let order = |list: &Sequence<String>| {
            let placed: BTreeMap<usize, &String> = names.iter().filter_map(|(name, id)| Some((list.index_of(*id)?, name))).collect();
            json!(placed.into_values().collect::<Vec<_>>())
        };
        let value = |list: &Sequence<String>, name: &str| list.get(list.index_of(*names.get(name)?)?)?.parse::<Value>().ok();
        let values = |list: &Sequence<String>, wanted: &Value| wanted.as_object().into_iter().flatten().map(|(name, _)| (name.clone(), value(list, name))).collect();
        let those = |list: &Sequence<String>, wanted: &Value, are_present: bool| {
            let known = wanted.as_array().into_iter().flatten().filter_map(Value::as_str).filter(|name| names.contains_key(*name));
            known.filter(|name| value(list, name).is_some() == are_present).collect::<Value>()
        };
        let (expect, list): (Value, _) = (scenario.clone().take("expect")?, replicas.get(&last)?.clone());
        let groups = expect["orders_equal"].as_array().into_iter().flatten();
        scenario.expect("expect", json!({
            "order": order(&list),
            "len": list.len(),
            "get": values(&list, &expect["get"]),
            "contains_all": those(&list, &expect["contains_all"], true),
            "orders_equal": groups.map(|group| replicas.agreeing(group, order)).collect::<Value>(),
            "order_on": replicas.facts_on(&expect, "order_on", |list, _| order(list))?,
            "get_on": replicas.facts_on(&expect, "get_on", values)?,
            "not_contains_on": replicas.facts_on(&expect, "not_contains_on", |list, wanted| those(list, wanted, false))?,
        }))
    })
}

fn edit_sequence(
    op: &str,
    list: &mut Sequence<String>,
    step: &mut Object,
    names: &mut Names,
) -> Result<()> {
    // This makes the logical clock a hybrid one.
    list.advance_clock(step.take("now")?);
    let name: String = step.take("id")?;
    let index_of =
        |name: &str| names.get(name).and_then(|id| list.index_of(*id)).context("no such item");
    match op {
        "insert_back" | "insert_front" => {
            let at = if op == "insert_back" { list.len() } else { 0 };
            list.insert(at, step.take::<Value>("value")?.to_string())?;
            names.insert(name, list.id_at(at).context("it was not inserted")?);
        }
        "move_after" => {
            let (from, anchor) = (index_of(&name)?, index_of(&step.take::<String>("anchor")?)?);
            list.move_to(from, anchor + usize::from(anchor < from))?;
        }
        "set_value" => list.replace(index_of(&name)?, step.take::<Value>("value")?.to_string())?,
        "remove" => list.remove(index_of(&name)?)?,
        other => bail!("unknown op {other:?}"),
    }
    Ok(())
}
