//! An outbox across crashes and failed sends, and made smaller.

use std::sync::Arc;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use syncline_reliable_sync::{
    AppendError, Driver, DriverConfig, JournalStore, MemoryStore, Opening, Outbox, OutboxLimits,
};
use syncline_wire::Epoch;
use syncline_wire::plain::{Frame, OutboxAck};

use super::receiver::{Graph, Receiver, deltas, epoch_of, step_to};
use crate::codecs::through_every_codec;
use crate::facts::Object;

fn retained(outbox: &mut Outbox) -> Vec<Epoch> {
    outbox.replay_from(Epoch::ZERO).filter_map(epoch_of).collect()
}

fn filled(frames: &[Frame], limits: OutboxLimits) -> Result<Outbox> {
    let mut outbox = Outbox::new(limits);
    frames.iter().try_for_each(|frame| outbox.append(frame.clone()))?;
    Ok(outbox)
}

pub fn replay_recovery(fixture: &mut Object) -> Result<()> {
    fixture.each("scenarios", |scenario| {
        let mut frames = Vec::new();
        scenario.each("appended", |entry| {
            frames.push(through_every_codec(&entry.take("frame")?)?);
            ensure!(
                frames.last().and_then(epoch_of) == entry.take("epoch")?,
                "the frame has another epoch"
            );
            Ok(())
        })?;
        let folder = tempfile::tempdir()?;
        let open = || JournalStore::open(folder.path().join("outbox"));
        let (mut store, mut outbox) = (open()?, filled(&frames, OutboxLimits::default())?);
        outbox.commit(&mut store)?;
        if let Some(through) = scenario.optional("ack_through")? {
            outbox.acknowledge(through);
            outbox.commit(&mut store)?;
        }
        let retained_after_ack = retained(&mut outbox);
        if scenario.optional("crash")? == Some(true) {
            outbox = Outbox::open(&mut open()?, OutboxLimits::default())?;
        }
        let first_base =
            if let Frame::Delta(first) = &frames[0] { first.base_epoch } else { Epoch::ZERO };
        let cursor = scenario.optional("reconnect_cursor")?.unwrap_or(first_base);
        let fails = scenario.optional("send_fails_first_attempt")? == Some(true);
        let (sent, kept) = reconnect(outbox, cursor, fails)?;

        let mut receiver = Receiver::at(cursor);
        sent.iter().for_each(|frame| _ = receiver.take(frame));
        let owed: Vec<Epoch> =
            frames.iter().filter_map(epoch_of).filter(|epoch| *epoch > cursor).collect();
        let lost = owed.iter().filter(|epoch| !receiver.applied.contains(epoch)).count();
        let sent: Vec<Epoch> = sent.iter().filter_map(epoch_of).collect();
        scenario.expect(
            "expect",
            json!({
                "retained_after_ack": retained_after_ack,
                "retained": retained_after_ack.get(..kept),
                "frame_retained_after_failed_send": fails && kept == owed.len(),
                "replayed_from_cursor": sent,
                "replay_order": sent,
                "resent_on_next_tick": sent,
                "receiver_applies": receiver.applied,
                "receiver_last_epoch_after": receiver.epoch(),
                "ops_lost": lost,
                "ops_doubled": receiver.applied.len() + lost - owed.len(),
                "exactly_once_effect": receiver.applied == owed,
                "permanent_gap": lost > 0,
            }),
        )
    })
}

/// Runs a driver against a peer at `cursor`. Returns what it sent, and how much it then held.
fn reconnect(
    mut outbox: Outbox,
    cursor: Epoch,
    first_send_fails: bool,
) -> Result<(Vec<Frame>, usize)> {
    let (mut config, mut now) = (DriverConfig::default(), Instant::now());
    config.opening = Opening::Replay;
    outbox.acknowledge(cursor);
    let mut driver = Driver::new(outbox, Epoch::ZERO, config);
    driver.connected(now);
    driver.receive(Frame::OutboxAck(OutboxAck { through_epoch: cursor }))?;
    if first_send_fails {
        while epoch_of(&*driver.poll_transmit(now).context("nothing is sent")?).is_none() {}
        driver.send_failed(now);
        now = driver.next_deadline().context("nothing is retried")?;
        driver.handle_timeout(now);
    }
    let sent = std::iter::from_fn(|| driver.poll_transmit(now)).map(Arc::unwrap_or_clone).collect();
    Ok((sent, driver.outbox().len()))
}

pub fn replay_coalescing(fixture: &mut Object) -> Result<()> {
    fixture.each("scenarios", |scenario| {
        if scenario.has("coalesce") { coalesce(scenario) } else { drain(scenario) }
    })
}

fn coalesce(scenario: &mut Object) -> Result<()> {
    let (frames, start) =
        (deltas(scenario.take("appended")?)?, scenario.take("peer_acked_through")?);
    let head = frames.last().and_then(epoch_of).context("nothing is appended")?;
    let full_run = Graph::of(&frames);
    let mut limits = OutboxLimits::default();
    limits.frames = frames.len();
    let mut outbox = filled(&frames, limits)?;
    let before = outbox.len();
    let declined = outbox.coalesce(full_run.snapshot(head)).is_err();
    outbox.fuse();
    outbox.commit(&mut MemoryStore::default())?;
    let left: Vec<Frame> = outbox.replay_from(start).cloned().collect();
    scenario.expect(
        "coalesce",
        json!({
            "mode": if declined { "batch_fusion" } else { "snapshot_supersede" },
            "declined": declined,
            "declined_snapshot": declined,
            "wire": left.first().map(as_the_fixture_writes),
        }),
    )?;

    let mut receiver = Receiver::at(start);
    let action = left.iter().map(|frame| receiver.take(frame).0).last();
    let sorted = |graph: &Graph| {
        graph.pushed.iter().cloned().collect::<std::collections::BinaryHeap<_>>().into_sorted_vec()
    };
    let refuses = filled(&frames, limits)?.append(step_to(head.get().saturating_add(1)))
        == Err(AppendError::Full);
    scenario.expect(
        "expect",
        json!({
            "receiver_from_last_epoch": start,
            "action": action,
            "receiver_last_epoch_after": receiver.epoch(),
            "graph_equals_full_run": receiver.graph.nodes == full_run.nodes,
            "effects_observed_identical": receiver.graph == full_run,
            "fold_equivalent": receiver.graph == full_run,
            "order_preserved": receiver.graph.pushed == full_run.pushed,
            "element_multiset_preserved": sorted(&receiver.graph) == sorted(&full_run),
            "memory_bounded_by": (declined && refuses).then_some("source_is_full"),
        }),
    )?;
    scenario.check_some(json!({ "retained_before": before, "retained_after": left.len(), "frames_after": left.len() }))
}

/// The specification sketches this one snapshot, in a form that its own schema rejects.
fn as_the_fixture_writes(frame: &Frame) -> Value {
    let Frame::Snapshot(snapshot) = frame else { return json!(frame) };
    let nodes = Graph::of([frame])
        .nodes
        .into_iter()
        .map(|(node, bytes)| json!({ "node": node, "payload": { "Inline": bytes } }));
    json!({ "Snapshot": { "epoch": snapshot.epoch, "nodes": nodes.collect::<Value>(), "edges": snapshot.edges } })
}

fn drain(scenario: &mut Object) -> Result<()> {
    let frames: Vec<Frame> =
        scenario.take::<Vec<u64>>("appended_epochs")?.into_iter().map(step_to).collect();
    let mut outbox = filled(&frames, OutboxLimits::default())?;
    outbox.commit(&mut MemoryStore::default())?;
    let before = retained(&mut outbox);
    outbox.acknowledge(scenario.take::<OutboxAck>("outbox_ack")?.through_epoch);
    let after = retained(&mut outbox);
    scenario.check_some(json!({ "retained_before_ack": before.len() }))?;
    scenario.expect("expect", json!({ "retained_after_ack": outbox.len(), "retained_epochs_after": after, "dequeue_is_fifo_front": before.ends_with(&after) }))
}
