//! The keyed CRDT plane.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use syncline_replica::{CrdtPlane, Derived};
use syncline_wire::PeerId;
use syncline_wire::plain::{CrdtOp, CrdtSync, Frame, Payload};

use crate::codecs::through_every_codec;
use crate::facts::Object;

fn ingest(plane: &mut CrdtPlane, frame: &CrdtSync) -> Result<usize> {
    match through_every_codec(&json!({ "CrdtSync": frame }))? {
        Frame::CrdtSync(frame) => Ok(plane.ingest(&frame)?),
        other => anyhow::bail!("it came back as {other:?}"),
    }
}

fn plane_after(ops: Vec<CrdtOp>) -> Result<(CrdtPlane, usize)> {
    let mut plane = CrdtPlane::new(PeerId::new(0));
    let applied = ingest(&mut plane, &CrdtSync { frontier: Vec::new(), ops })?;
    Ok((plane, applied))
}

pub fn replay_ingest(fixture: &mut Object) -> Result<()> {
    fixture.each("scenarios", |scenario| {
        let ops: Vec<CrdtOp> = scenario.take("ops")?;
        let (mut plane, applied) = plane_after(ops.clone())?;
        let redelivered = ingest(&mut plane, &CrdtSync { frontier: Vec::new(), ops: ops.clone() })?;
        let (reversed, _) = plane_after(ops.iter().rev().cloned().collect())?;
        let is_order_independent = reversed.scan("").eq(plane.scan(""));
        scenario.check_some(
            json!({ "redeliver": redelivered == 0, "reverse_order_equivalent": is_order_independent }),
        )?;

        // The fixtures name a cell by the node id that its writers gave it, too.
        let cells: BTreeMap<_, _> = ops.iter().map(|op| (op.node, &op.key)).collect();
        let state = |node, key: &Option<syncline_wire::Key>| {
            key.as_ref().map_or_else(|| plane.get_unkeyed(node), |key| plane.get(key.as_str()))
        };
        let is_max_stamp = cells.iter().all(|(node, key)| {
            let latest = ops.iter().filter(|op| op.node == *node).max_by_key(|op| op.stamp);
            latest.map(|op| &op.state) == state(*node, key)
        });
        let converged = cells.iter().map(|(node, key)| json!({ "node": node, "key": key, "state": state(*node, key) }));
        scenario.expect("expect", json!({
            "resolution": is_max_stamp.then_some("max_stamp"),
            "applied_count": applied,
            "redeliver_applied_count": redelivered,
            "order_independent": is_order_independent,
            "converged": converged.collect::<Vec<_>>(),
        }))
    })
}

fn value(state: &Payload) -> Option<Value> {
    let Payload::Inline(bytes) = state else { return None };
    serde_json::from_slice(bytes).ok()
}

pub fn replay_family(fixture: &mut Object) -> Result<()> {
    let prefix = fixture.take::<String>("namespace")? + "/";
    ensure!(fixture.take::<String>("value_type")? == "bool", "only booleans are counted");
    fixture.each("scenarios", |scenario| {
        let mut origin = CrdtPlane::new(scenario.take("origin_peer")?);
        let mut target = CrdtPlane::new(scenario.take("target_peer")?);
        let family = prefix.clone();
        let mut count_true = Derived::<CrdtPlane, _>::new(move |cells| {
            cells.scan(&family).filter(|(_, state)| value(state) == Some(true.into())).count()
        });
        count_true.get(&target);
        scenario.each("origin_sets", |set| {
            let key = format!("{prefix}{}", set.take::<String>("key")?).parse()?;
            Ok(origin
                .set(key, set.take::<bool>("value")?.to_string(), set.take("now")?)
                .map(drop)?)
        })?;

        let frame = origin.since(&target.advertisement().frontier);
        ingest(&mut target, &frame)?;
        let was_invalidated = count_true.observer().is_stale();
        let reingested = ingest(&mut target, &frame)?;
        scenario.check_some(json!({ "reingest": reingested == 0 }))?;
        let values: BTreeMap<_, _> = target
            .scan(&prefix)
            .map(|(key, state)| (&key.as_str()[prefix.len()..], value(state)))
            .collect();
        scenario.expect(
            "expect",
            json!({
                "target_keys": values.keys().collect::<Vec<_>>(),
                "target_values": values,
                "target_present_count": values.len(),
                "target_count_true": count_true.get(&target),
                "target_epoch_bumped": was_invalidated,
                "reingest_applied": reingested,
            }),
        )
    })
}
