//! Replicas and a hub in one room, with faults between the steps.

use std::collections::BTreeMap;

use anyhow::{Result, bail};
use serde_json::{Value, json};
use syncline_replica::Limits;

use crate::facts::Object;
use crate::{Direction, World};

pub fn replay(fixture: &mut Object) -> Result<()> {
    fixture.each("scenarios", |scenario| {
        let mut limits = Limits::default();
        limits.log_bytes = scenario.optional("log_bytes")?.unwrap_or(limits.log_bytes);
        limits.batch_bytes = scenario.optional("batch_bytes")?.unwrap_or(limits.batch_bytes);
        let mut world = World::new(limits, 0);
        scenario.each("steps", |step| run(&mut world, step))
    })
}

fn run(world: &mut World, step: &mut Object) -> Result<()> {
    let action: String = step.take("do")?;
    if action == "crash_hub" {
        world.crash_hub();
        return Ok(());
    }
    let name: String = step.take("replica")?;
    match action.as_str() {
        "save" => _ = world.save(&name, step.take("edits")?)?,
        "restart" => world.crash(&name),
        "sync" => {
            let lost = match step.optional::<String>("lose")?.as_deref() {
                None => None,
                Some("answers") => Some(Direction::ToReplica),
                Some(other) => bail!("cannot lose {other:?}"),
            };
            world.visit(&name, lost)?;
        }
        "check" => step.expect("expect", facts(world, &name))?,
        other => bail!("unknown step {other:?}"),
    }
    Ok(())
}

fn facts(world: &mut World, name: &str) -> Value {
    let room = world.room(name);
    json!({
        "cells": room.scan("").collect::<BTreeMap<_, _>>(),
        "epoch": room.epoch(),
        "pending": room.pending(),
        "drafts": room.drafts().map(|draft| draft.reason().code).collect::<Vec<_>>(),
    })
}
