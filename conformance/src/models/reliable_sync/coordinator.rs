//! The coordinator's decision on each frame of a stream.

use anyhow::{Result, bail};
use serde_json::json;
use syncline_wire::plain::Frame;

use super::receiver::{Receiver, deltas};
use crate::codecs::through_every_codec;
use crate::facts::Object;

pub fn replay_streams(fixture: &mut Object) -> Result<()> {
    fixture.each("scenarios", |scenario| {
        let mut receiver = Receiver::at(scenario.take("start_last_epoch")?);
        receiver.graph.nodes = scenario.optional("state_before")?.unwrap_or_default();
        // What a receiver would hold that had been able to apply every delta shown.
        let (before, mut without_drops, mut requests) = (receiver.graph.clone(), receiver.graph.clone(), 0);
        scenario.each("inbound", |step| {
            if step.optional("dropped")? == Some(true) {
                return Ok(());
            }
            let frame = through_every_codec(&step.take("frame")?)?;
            let (action, from) = receiver.take(&frame);
            requests += usize::from(from.is_some());
            let mut reason = None;
            if let Frame::Delta(delta) = &frame {
                without_drops.fold(&frame);
                reason = match action {
                    "Ignore" if delta.base_epoch < receiver.epoch() => Some("base_epoch_below_last_epoch_already_applied"),
                    "Ignore" if receiver.coordinator.is_resyncing() => Some("resyncing_suppress_duplicate_request"),
                    _ => None,
                };
            }
            std::mem::take(step).check(json!({ "expect_action": action, "request_from": from, "reason": reason, "last_epoch_after": receiver.epoch() }))
        })?;
        let nodes = &receiver.graph.nodes;
        scenario.expect("expect", json!({
            "final_last_epoch": receiver.epoch(),
            "resync_requests_emitted": requests,
            "state_after": nodes,
            "converged_nodes": nodes,
            "net_effect_unchanged": receiver.graph == before,
            "equals_no_drop_receiver": without_drops.nodes.iter().all(|(node, value)| nodes.get(node) == Some(value)),
        }))
    })
}

pub fn replay_spans(fixture: &mut Object, sample: Option<Frame>) -> Result<()> {
    let Some(Frame::Delta(sample)) = sample else { bail!("`wire` is not a delta") };
    let span = sample.epoch.get().saturating_sub(sample.base_epoch.get());
    fixture.expect(
        "assertions",
        json!({
            "base_epoch": sample.base_epoch,
            "epoch": sample.epoch,
            "span": span,
            "is_multi_epoch": span > 1,
            "op_count": sample.ops.len(),
        }),
    )?;
    fixture.each("scenarios", |scenario| {
        let start = scenario.take("receiver_last_epoch")?;
        let (mut at_once, mut stepwise) = (Receiver::at(start), Receiver::at(start));
        let (action, from) = at_once.take(&deltas(vec![scenario.take("delta")?])?[0]);
        for unit in deltas(scenario.optional("equivalent_unit_fold")?.unwrap_or_default())? {
            stepwise.take(&unit);
        }
        scenario.expect("expect", json!({
            "action": action,
            "request_from": from,
            "applied": !at_once.applied.is_empty(),
            "receiver_last_epoch_after": at_once.epoch(),
            "atomic_advance": at_once.applied == [stepwise.epoch()],
            "fold_equivalent": at_once.graph == stepwise.graph && at_once.epoch() == stepwise.epoch(),
        }))
    })
}
