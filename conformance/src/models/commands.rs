//! Receipts, and commands as their caller sees them.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Value, json};
use syncline_reliable_sync::{
    Call, CallError, Caller, Folded, ProjectionError, ProjectionLimits, ReceiptProjection,
};
use syncline_wire::plain::{Frame, Id};
use syncline_wire::{Codec, DEFAULT_MAX_FRAME_BYTES, Session, feature};

use crate::codecs::through_every_codec;
use crate::facts::Object;

fn frame(wire: &Value) -> Result<Frame> {
    let frame = through_every_codec(wire)?;
    ensure!(json!(frame) == *wire, "it is written as {}", json!(frame));
    Ok(frame)
}

pub fn replay_receipts(fixture: &mut Object) -> Result<()> {
    let Frame::CausalReceipts(batch) = frame(&fixture.take("wire")?)? else {
        bail!("it holds no receipts")
    };
    let request = &batch.receipts.first().context("it holds no receipts")?.causation_id;
    let mut assertions: Object = fixture.take("assertions")?;
    let generation = assertions.take("current_generation")?;
    let mut projection = ReceiptProjection::default();
    projection.track(request.clone(), generation)?;
    let (mut stale, mut nonterminal) = (Vec::new(), Vec::new());
    for receipt in &batch.receipts {
        match projection.fold(receipt)? {
            Folded::Stale => stale.push(&receipt.receipt_id),
            _ if projection.terminal(request.as_str())?.is_none() => {
                nonterminal.push(receipt.outcome)
            }
            _ => {}
        }
    }
    assertions.check(json!({ "receipt_count": batch.receipts.len(),
        "causation_id": request,
        "terminal_outcome": projection.terminal(request.as_str())?.map(|receipt| receipt.outcome),
        "stale_receipt_ids": stale,
        "nonterminal_outcomes": nonterminal,
    }))
}

pub fn replay_commands(fixture: &mut Object) -> Result<()> {
    if fixture.has("scenarios") {
        fixture.each("scenarios", replay_stream)
    } else {
        replay_stream(fixture)
    }
}

fn replay_stream(scenario: &mut Object) -> Result<()> {
    let mut frames = Vec::new();
    scenario.each("frames", |step| {
        let frame = frame(&step.take("wire")?)?;
        let schema =
            if matches!(frame, Frame::CausalReceipts(_)) { "receipts" } else { "message-passing" };
        ensure!(
            step.optional::<String>("schema")?.is_none_or(|named| named == schema),
            "its schema is {schema}"
        );
        frames.push(frame);
        Ok(())
    })?;
    let mut caller = Caller::new(session_for(&frames), ProjectionLimits::default());
    let mut calls: BTreeMap<Id, Call> = BTreeMap::new();
    let (mut ignored, mut unresolved, mut facts) =
        (Vec::new(), Vec::new(), json!({ "conflict": false }));
    for (index, frame) in frames.iter().enumerate() {
        let before = caller.plane().projection();
        let folded = match frame {
            Frame::CommandSubmit(submit) => match caller.submit((**submit).clone()) {
                Err(CallError::ReusedId(_)) => Ok(Folded::Duplicate),
                call => Ok(calls
                    .insert(submit.command_id.clone(), call?)
                    .map_or(Folded::Recorded, |_| Folded::Duplicate)),
            },
            Frame::CommandCancel(cancel) => caller.cancel((**cancel).clone()),
            other => caller.receive(other),
        };
        match folded {
            Ok(Folded::Recorded) => {}
            Ok(_) => ignored.push(index),
            Err(ProjectionError::Conflict(command)) => {
                facts["conflict"] = json!(caller.plane().get(command.as_str()).is_err());
                facts["conflict_command_id"] = json!(command);
                facts["conflict_after_frame_index"] = json!(index);
                facts["projection_before_conflict"] = json!(before);
            }
            Err(other) => return Err(other.into()),
        }
        if facts.get("terminal_after_frame_index").is_none()
            && caller.plane().projection().commands.iter().any(|state| state.terminal)
        {
            facts["terminal_after_frame_index"] = json!(index);
        }
        match calls.first_key_value().map(|(command, call)| (command, call.result())) {
            Some((_, None)) => unresolved.push(index),
            Some((command, Some(result))) if facts.get("rpc").is_none() => {
                let state = match result {
                    Err(CallError::NotApplied(state)) => Some(*state),
                    other => other.ok(),
                };
                facts["rpc"] = json!({
                    "command_id": command,
                    "resolves_after_frame_index": index,
                    "unresolved_after_frame_indices": unresolved,
                    "terminal_status": state.map(|state| state.status),
                });
            }
            _ => {}
        }
    }
    facts["ignored_frame_indices"] = json!(ignored);
    facts["projection"] = json!(caller.plane().projection());
    scenario.expect("expect", facts)
}

/// A link that negotiated whatever the commands need.
fn session_for(frames: &[Frame]) -> Session {
    let required = frames.iter().flat_map(|frame| match frame {
        Frame::CommandSubmit(submit) => submit.required_features.as_slice(),
        _ => &[],
    });
    let session = Session::preconfigured(Codec::Json, DEFAULT_MAX_FRAME_BYTES)
        .with_feature(feature::COMMANDS);
    required.fold(session, Session::with_feature)
}
