//! Two drivers, their applications and a link between them, in virtual time.

use std::sync::Arc;
use std::time::Instant;

use syncline_reliable_sync::{
    Driver, DriverConfig, Event, MemoryStore, Opening, Outbox, OutboxLimits,
};
use syncline_wire::plain::{
    CrdtOp, CrdtSync, Delta, DeltaOp, Frame, Node, NodeState, Payload, Snapshot, Stamp,
};
use syncline_wire::{Epoch, NodeId, PeerId};

const NODE: NodeId = NodeId::new(1);

/// An application whose graph is a history: one byte for each epoch.
pub struct End {
    pub driver: Driver,
    pub store: MemoryStore,
    pub history: Vec<u8>,
    pub merged: Vec<u64>,
    pub pushes: Vec<u8>,
    pub snapshots_applied: usize,
    sends_graph: bool,
    opening: Opening,
}

pub struct Pair {
    pub sender: End,
    pub receiver: End,
    pub now: Instant,
}

fn inline(byte: u8) -> Payload {
    Payload::Inline(vec![byte].into())
}

pub fn snapshot(history: &[u8]) -> Snapshot {
    let node = Node {
        node: NODE,
        type_tag: "history".into(),
        state: NodeState::Payload(history.to_vec().into()),
        key: None,
    };
    Snapshot { epoch: Epoch::new(history.len() as u64), nodes: vec![node], ..Snapshot::default() }
}

pub fn delta(base: u64, bytes: &[u8]) -> Frame {
    let ops =
        bytes.iter().map(|byte| DeltaOp::CellSet { node: NODE, payload: inline(*byte) }).collect();
    Frame::Delta(Delta {
        base_epoch: Epoch::new(base),
        epoch: Epoch::new(base + bytes.len() as u64),
        ops,
    })
}

pub fn push(base: u64, byte: u8) -> Frame {
    let ops = vec![DeltaOp::QueuePush { node: NODE, payload: inline(byte) }];
    Frame::Delta(Delta { base_epoch: Epoch::new(base), epoch: Epoch::new(base + 1), ops })
}

pub fn crdt(wall_time: u64) -> Frame {
    let stamp = Stamp { wall_time, logical: 0, peer: PeerId::new(1) };
    Frame::CrdtSync(CrdtSync {
        frontier: Vec::new(),
        ops: vec![CrdtOp { node: NODE, key: None, stamp, state: inline(0) }],
    })
}

impl End {
    pub fn new(opening: Opening, history: &[u8], mut store: MemoryStore) -> Self {
        let mut config = DriverConfig::default();
        config.opening = opening;
        let outbox = Outbox::open(&mut store, OutboxLimits::default()).unwrap();
        let driver = Driver::new(outbox, Epoch::new(history.len() as u64), config);
        Self {
            driver,
            store,
            history: history.to_vec(),
            merged: Vec::new(),
            pushes: Vec::new(),
            snapshots_applied: 0,
            sends_graph: false,
            opening,
        }
    }

    /// Loses all but the store and what the application had applied.
    pub fn crash(&mut self) {
        let merged = std::mem::take(&mut self.merged);
        *self = Self {
            merged,
            sends_graph: self.sends_graph,
            ..Self::new(self.opening, &self.history, self.store.clone())
        };
    }

    pub fn send(&mut self, frame: Frame) {
        self.driver.send(frame).unwrap();
        self.driver.commit(&mut self.store).unwrap();
    }

    /// Makes one epoch for each byte.
    pub fn write(&mut self, bytes: &[u8]) {
        for byte in bytes {
            self.send(delta(self.history.len() as u64, &[*byte]));
            self.history.push(*byte);
        }
    }

    /// The same, as queue items.
    pub fn enqueue(&mut self, bytes: &[u8]) {
        for byte in bytes {
            self.send(push(self.history.len() as u64, *byte));
            self.history.push(*byte);
        }
    }

    pub fn work(&mut self) {
        while let Some(event) = self.driver.poll_event() {
            match event {
                Event::SnapshotWanted if self.sends_graph => {
                    self.driver.provide_snapshot(snapshot(&self.history)).unwrap()
                }
                Event::Deliver(frame, delivery) => {
                    self.apply(frame);
                    self.driver.applied(delivery);
                }
                _ => {}
            }
        }
        self.driver.commit(&mut self.store).unwrap();
    }

    fn apply(&mut self, frame: Frame) {
        match frame {
            Frame::Snapshot(snapshot) => {
                let NodeState::Payload(history) = &snapshot.nodes[0].state else {
                    panic!("{snapshot:?}")
                };
                self.history = history.to_vec();
                self.snapshots_applied += 1;
            }
            Frame::Delta(delta) => self.history.extend(delta.ops.iter().map(|op| match op {
                DeltaOp::CellSet { payload: Payload::Inline(byte), .. } => byte[0],
                DeltaOp::QueuePush { payload: Payload::Inline(byte), .. } => {
                    self.pushes.push(byte[0]);
                    byte[0]
                }
                other => panic!("{other:?}"),
            })),
            Frame::CrdtSync(sync) => {
                self.merged.extend(sync.ops.iter().map(|op| op.stamp.wall_time))
            }
            other => panic!("{other:?}"),
        }
    }

    pub fn frames(&mut self, now: Instant) -> Vec<Frame> {
        std::iter::from_fn(|| self.driver.poll_transmit(now)).map(Arc::unwrap_or_clone).collect()
    }
}

impl Pair {
    /// Two ends with these histories, not yet connected.
    pub fn apart(opening: Opening, sender: &[u8], receiver: &[u8]) -> Self {
        let end = |history| End::new(opening, history, MemoryStore::default());
        Self {
            sender: End { sends_graph: true, ..end(sender) },
            receiver: end(receiver),
            now: Instant::now(),
        }
    }

    /// Two empty ends, connected and at rest.
    pub fn new(opening: Opening) -> Self {
        let mut pair = Self::apart(opening, b"", b"");
        pair.connect();
        pair.exchange();
        pair
    }

    pub fn connect(&mut self) {
        for end in [&mut self.sender, &mut self.receiver] {
            end.driver.disconnected();
            end.driver.connected(self.now);
        }
    }

    /// Moves frames, without letting time pass, until there are none.
    pub fn exchange(&mut self) {
        self.exchange_copies(|_| 1);
    }

    /// The same, on a link that delivers each frame as often as `copies` says.
    pub fn exchange_copies(&mut self, mut copies: impl FnMut(&Frame) -> usize) {
        let mut carry = |from: &mut End, to: &mut End| {
            from.work();
            let frames = from.frames(self.now);
            for frame in &frames {
                (0..copies(frame)).for_each(|_| to.driver.receive(frame.clone()).unwrap());
            }
            frames.len()
        };
        while carry(&mut self.sender, &mut self.receiver)
            + carry(&mut self.receiver, &mut self.sender)
            > 0
        {}
    }

    /// Jumps to the next deadline. Returns `false` if there is none.
    pub fn wait(&mut self) -> bool {
        let deadlines = [&self.sender, &self.receiver].map(|end| end.driver.next_deadline());
        let Some(deadline) = deadlines.into_iter().flatten().min() else { return false };
        self.now = self.now.max(deadline);
        self.sender.driver.handle_timeout(self.now);
        self.receiver.driver.handle_timeout(self.now);
        true
    }

    /// Runs on a sound link until nothing is awaited, and checks that all has arrived.
    pub fn settle(&mut self) {
        for _ in 0..20 {
            self.exchange();
            if !self.wait() {
                assert_eq!(self.receiver.history, self.sender.history);
                assert_eq!(self.sender.driver.outbox().len(), 0);
                return;
            }
        }
        panic!("the link never falls silent");
    }
}
