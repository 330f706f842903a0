//! An application behind a coordinator, for the models to send frames to.

use std::collections::BTreeMap;

use anyhow::Result;
use serde_json::{Value, json};
use syncline_reliable_sync::{Action, Coordinator};
use syncline_wire::plain::{Delta, DeltaOp, Frame, Node, NodeState, Payload, Snapshot};
use syncline_wire::{Epoch, NodeId};

use crate::codecs::through_every_codec;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Graph {
    pub nodes: BTreeMap<NodeId, Vec<u8>>,
    pub pushed: Vec<Vec<u8>>,
}

#[derive(Default)]
pub struct Receiver {
    pub coordinator: Coordinator,
    pub graph: Graph,
    /// The epoch after each frame that was applied.
    pub applied: Vec<Epoch>,
}

impl Graph {
    pub fn of<'a>(frames: impl IntoIterator<Item = &'a Frame>) -> Self {
        let mut graph = Self::default();
        frames.into_iter().for_each(|frame| graph.fold(frame));
        graph
    }

    pub fn fold(&mut self, frame: &Frame) {
        match frame {
            Frame::Snapshot(snapshot) => {
                let value = |node: &Node| match &node.state {
                    NodeState::Payload(bytes) => Some((node.node, bytes.to_vec())),
                    _ => None,
                };
                self.nodes = snapshot.nodes.iter().filter_map(value).collect();
            }
            Frame::Delta(delta) => delta.ops.iter().for_each(|op| match op {
                DeltaOp::CellSet { node, payload: Payload::Inline(bytes) }
                | DeltaOp::SlotValue { node, payload: Payload::Inline(bytes) } => {
                    _ = self.nodes.insert(*node, bytes.to_vec())
                }
                DeltaOp::QueuePush { payload: Payload::Inline(bytes), .. } => {
                    self.pushed.push(bytes.to_vec())
                }
                _ => {}
            }),
            _ => {}
        }
    }

    pub fn snapshot(&self, epoch: Epoch) -> Snapshot {
        let node = |(node, bytes): (&NodeId, &Vec<u8>)| Node {
            node: *node,
            type_tag: "bytes".into(),
            state: NodeState::Payload(bytes.clone().into()),
            key: None,
        };
        Snapshot { epoch, nodes: self.nodes.iter().map(node).collect(), ..Snapshot::default() }
    }
}

impl Receiver {
    pub fn at(epoch: Epoch) -> Self {
        Self { coordinator: Coordinator::new(epoch), ..Self::default() }
    }

    pub fn epoch(&self) -> Epoch {
        self.coordinator.last_epoch()
    }

    /// Returns the action's name, and the epoch that it asks from.
    pub fn take(&mut self, frame: &Frame) -> (&'static str, Option<Epoch>) {
        match self.coordinator.ingest(frame) {
            Action::Apply => {
                self.graph.fold(frame);
                self.applied.push(self.epoch());
                ("Apply", None)
            }
            Action::Ignore => ("Ignore", None),
            Action::RequestSnapshot { from } => ("RequestSnapshot", Some(from)),
        }
    }
}

/// Decodes the bodies of deltas.
pub fn deltas(bodies: Vec<Value>) -> Result<Vec<Frame>> {
    bodies.into_iter().map(|body| through_every_codec(&json!({ "Delta": body }))).collect()
}

/// A delta that writes its own epoch into a node of that number.
pub fn step_to(epoch: u64) -> Frame {
    let write = DeltaOp::CellSet {
        node: NodeId::new(epoch),
        payload: Payload::Inline(epoch.to_le_bytes().to_vec().into()),
    };
    Frame::Delta(Delta {
        base_epoch: Epoch::new(epoch.saturating_sub(1)),
        epoch: Epoch::new(epoch),
        ops: vec![write],
    })
}

pub fn epoch_of(frame: &Frame) -> Option<Epoch> {
    match frame {
        Frame::Snapshot(snapshot) => Some(snapshot.epoch),
        Frame::Delta(delta) => Some(delta.epoch),
        _ => None,
    }
}
