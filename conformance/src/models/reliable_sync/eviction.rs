//! Slow, lost and returning peers. The fixture gives only states and verdicts, so a real fan-out is
//! driven into each state.

use std::collections::BTreeMap;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use syncline_crdt::{Crdt, OrSet};
use syncline_reliable_sync::{
    Event, Fanout, FanoutConfig, Lane, MemoryStore, Opening, OutboxStore,
};
use syncline_wire::plain::{Frame, OutboxAck};
use syncline_wire::{Epoch, PeerId};

use super::receiver::{Graph, Receiver, epoch_of, step_to};
use crate::facts::Object;

pub fn replay(fixture: &mut Object) -> Result<Vec<String>> {
    let mut skipped = Vec::new();
    fixture.each("scenarios", |scenario| {
        let facts = if scenario.has("queue") {
            let name: String = std::mem::take(scenario).take("name")?;
            skipped.push(format!("{name}: Syncline has no consensus-backed queue"));
            return Ok(());
        } else if scenario.has("peers") {
            lease(scenario.take("peers")?)?
        } else {
            rejoin(
                scenario.take("sender_final_epoch")?,
                scenario.take("returning_peer_last_epoch")?,
            )?
        };
        scenario.expect("expect", facts)
    })?;
    Ok(skipped)
}

/// A producer whose peers are present in an OR-set for as long as they are members.
struct Producer {
    fanout: Fanout<MemoryStore>,
    config: FanoutConfig,
    present: OrSet<u64>,
    now: Instant,
}

impl Producer {
    fn new(capacity: usize) -> Self {
        let mut config = FanoutConfig::default();
        (config.limits.frames, config.driver.opening) = (capacity, Opening::Replay);
        Self {
            fanout: Fanout::new(config.clone()),
            config,
            present: OrSet::new(syncline_crdt::PeerId::new(0)),
            now: Instant::now(),
        }
    }

    /// Adds a peer that has been sent `frames` and has acknowledged some.
    fn add(&mut self, peer: PeerId, frames: u64, acknowledged: u64) -> Result<MemoryStore> {
        let store = MemoryStore::default();
        self.fanout.resume(peer, store.clone(), Epoch::ZERO, self.now)?;
        self.present.insert(peer.get())?;
        let driver = self.fanout.driver(peer).context("it did not join")?;
        (1..=frames).try_for_each(|epoch| driver.send(step_to(epoch)))?;
        driver.commit(&mut store.clone())?;
        driver.connected(self.now);
        for through in [0, acknowledged] {
            driver.receive(Frame::OutboxAck(OutboxAck { through_epoch: Epoch::new(through) }))?;
            while driver.poll_transmit(self.now).is_some() {}
        }
        Ok(store)
    }

    /// Lets half a lease pass, and returns who was evicted.
    fn wait(&mut self, renewed: &[PeerId]) -> Result<Vec<PeerId>> {
        self.now += self.config.lease / 2;
        ensure!(
            renewed.iter().all(|peer| self.fanout.renew(*peer, self.now)),
            "a renewing peer was evicted"
        );
        let evicted: Vec<PeerId> =
            self.fanout.handle_timeout(self.now).iter().map(|eviction| eviction.peer).collect();
        evicted.iter().try_for_each(|peer| self.present.remove(&peer.get()).map(drop))?;
        ensure!(self.fanout.commit().is_empty(), "a store failed");
        Ok(evicted)
    }
}

fn lease(peers: BTreeMap<String, Object>) -> Result<Value> {
    let (mut states, mut fresh) = (Vec::new(), Vec::new());
    for (name, mut state) in peers {
        let peer = PeerId::new(if name == "B" { 2 } else { 1 });
        let retained: u16 =
            state.optional("retained")?.map_or_else(|| state.take("retained_before"), Ok)?;
        let acknowledged = u64::from(state.take::<u16>("acked_through")?);
        fresh.extend(state.take::<bool>("lease_fresh")?.then_some(peer));
        states.push((peer, acknowledged + u64::from(retained), acknowledged));
        state.finish()?;
    }
    let head = states.iter().map(|(_, frames, _)| *frames).max().context("there are no peers")?;
    let (mut producer, mut stores, b) =
        (Producer::new(head as usize), BTreeMap::new(), PeerId::new(2));
    for (peer, frames, acknowledged) in states {
        stores.insert(peer, producer.add(peer, frames, acknowledged)?);
    }
    let (early, evicted) = (producer.wait(&fresh)?, producer.wait(&fresh)?.contains(&b));
    let refused: Vec<PeerId> =
        producer.fanout.broadcast(&step_to(head + 1)).into_iter().map(|(peer, _)| peer).collect();
    Ok(json!({
        "B_evicted": evicted,
        "B_is_full": refused.contains(&b),
        "A_stalled_by_B": refused.contains(&PeerId::new(1)),
        "orset_presence_removed": !producer.present.contains(&b.get()),
        "outbox_reclaimed": stores.get_mut(&b).context("there is no B")?.load()?.frames(Lane::Graph).count() == 0,
        "eviction_gated_on": (early.is_empty() && evicted).then_some("lease_expiry"),
        "rung": if evicted { Some("evict") } else { refused.contains(&b).then_some("backpressure") },
    }))
}

fn rejoin(head: u16, cursor: Epoch) -> Result<Value> {
    let (mut producer, peer, head) =
        (Producer::new(usize::from(head)), PeerId::new(2), u64::from(head));
    let store = producer.add(peer, head, 0)?;
    // The peer announces itself again just as it is being evicted.
    let mut announced = OrSet::new(syncline_crdt::PeerId::new(peer.get()));
    announced.merge(&producer.present)?;
    announced.insert(peer.get())?;
    ensure!([producer.wait(&[])?, producer.wait(&[])?].concat() == [peer], "it was not evicted");
    producer.present.merge(&announced)?;

    producer.fanout.join(peer, store, producer.now)?;
    let driver = producer.fanout.driver(peer).context("it did not join")?;
    let full_run = Graph::of(&(1..=head).map(step_to).collect::<Vec<_>>());
    driver.connected(producer.now);
    driver.receive(Frame::OutboxAck(OutboxAck { through_epoch: cursor }))?;
    if driver.poll_event() == Some(Event::SnapshotWanted) {
        driver.provide_snapshot(full_run.snapshot(Epoch::new(head)))?;
    }
    let sent: Vec<_> = std::iter::from_fn(|| driver.poll_transmit(producer.now))
        .filter(|frame| epoch_of(frame).is_some())
        .collect();
    let mut receiver = Receiver::at(cursor);
    Ok(json!({
        "action": sent.iter().map(|frame| receiver.take(frame).0).last(),
        "adopts_snapshot": sent.iter().any(|frame| matches!(**frame, Frame::Snapshot(_))),
        "replays_stale_cursor": sent.iter().any(|frame| matches!(**frame, Frame::Delta(_))),
        "receiver_last_epoch_after": receiver.epoch(),
        "graph_equals_full_run": receiver.graph == full_run,
        "add_wins_over_stale_remove": producer.present.contains(&peer.get()),
    }))
}
