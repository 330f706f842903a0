//! Plain frames, and the graphs in them.

use super::pb::delta_op::Op;
use super::pb::plain_frame::Frame as Pb;
use super::{Convert, enumeration, malformed, missing, pb, required};
use crate::plain::{
    BlobBackend, BlobRef, CausalReceipts, CommandEvents, CrdtOp, CrdtSync, Delta, DeltaOp, Edge,
    Frame, Node, NodeState, OutboxAck, Payload, ResyncRequest, Snapshot, Stamp,
};
use crate::{DecodeError, Epoch, Key, NodeId, PeerId};

enumeration!(BlobBackend { Shm, Arrow, InProcess } else Err(missing("a blob's backend")));

impl Convert for Frame {
    type Pb = pb::PlainFrame;

    fn to_pb(&self) -> pb::PlainFrame {
        let frame = match self {
            Self::Snapshot(snapshot) => Pb::Snapshot(pb::Snapshot {
                epoch: snapshot.epoch.get(),
                nodes: snapshot.nodes.to_pb(),
                edges: snapshot.edges.to_pb(),
                roots: snapshot.roots.iter().map(|root| root.get()).collect(),
            }),
            Self::Delta(delta) => Pb::Delta(pb::Delta {
                base_epoch: delta.base_epoch.get(),
                epoch: delta.epoch.get(),
                ops: delta.ops.to_pb(),
            }),
            Self::CrdtSync(sync) => Pb::CrdtSync(pb::CrdtSync {
                frontier: sync.frontier.to_pb(),
                ops: sync.ops.to_pb(),
            }),
            Self::ResyncRequest(request) => Pb::ResyncRequest(request.from_epoch.get()),
            Self::OutboxAck(ack) => Pb::OutboxAck(ack.through_epoch.get()),
            Self::CausalReceipts(list) => {
                Pb::CausalReceipts(pb::CausalReceipts { receipts: list.receipts.to_pb() })
            }
            Self::CommandSubmit(submit) => Pb::CommandSubmit(*submit.to_pb()),
            Self::CommandCancel(cancel) => Pb::CommandCancel(*cancel.to_pb()),
            Self::CommandEvents(list) => {
                Pb::CommandEvents(pb::CommandEvents { events: list.events.to_pb() })
            }
            Self::CommandProjection(projection) => Pb::CommandProjection(projection.to_pb()),
        };
        pb::PlainFrame { frame: Some(frame) }
    }

    fn from_pb(frame: pb::PlainFrame) -> Result<Self, DecodeError> {
        Ok(match frame.frame.ok_or_else(|| missing("the plain frame"))? {
            Pb::Snapshot(snapshot) => Self::Snapshot(Snapshot {
                epoch: Epoch::new(snapshot.epoch),
                nodes: Vec::from_pb(snapshot.nodes)?,
                edges: Vec::from_pb(snapshot.edges)?,
                roots: snapshot.roots.into_iter().map(NodeId::new).collect(),
            }),
            Pb::Delta(delta) => Self::Delta(Delta {
                base_epoch: Epoch::new(delta.base_epoch),
                epoch: Epoch::new(delta.epoch),
                ops: Vec::from_pb(delta.ops)?,
            }),
            Pb::CrdtSync(sync) => Self::CrdtSync(CrdtSync {
                frontier: Vec::from_pb(sync.frontier)?,
                ops: Vec::from_pb(sync.ops)?,
            }),
            Pb::ResyncRequest(from) => {
                Self::ResyncRequest(ResyncRequest { from_epoch: Epoch::new(from) })
            }
            Pb::OutboxAck(through) => {
                Self::OutboxAck(OutboxAck { through_epoch: Epoch::new(through) })
            }
            Pb::CausalReceipts(list) => {
                Self::CausalReceipts(CausalReceipts { receipts: Vec::from_pb(list.receipts)? })
            }
            Pb::CommandSubmit(submit) => Self::CommandSubmit(Box::new(Convert::from_pb(submit)?)),
            Pb::CommandCancel(cancel) => Self::CommandCancel(Box::new(Convert::from_pb(cancel)?)),
            Pb::CommandEvents(list) => {
                Self::CommandEvents(CommandEvents { events: Vec::from_pb(list.events)? })
            }
            Pb::CommandProjection(projection) => {
                Self::CommandProjection(Convert::from_pb(projection)?)
            }
        })
    }
}

impl Convert for DeltaOp {
    type Pb = pb::DeltaOp;

    fn to_pb(&self) -> pb::DeltaOp {
        let write = |node: &NodeId, payload: &Payload| pb::NodeWrite {
            node: node.get(),
            payload: Some(payload.to_pb()),
        };
        let op = match self {
            Self::CellSet { node, payload } => Op::CellSet(write(node, payload)),
            Self::SlotValue { node, payload } => Op::SlotValue(write(node, payload)),
            Self::Invalidate { node } => Op::Invalidate(node.get()),
            Self::NodeAdd(node) => Op::NodeAdd(node.to_pb()),
            Self::NodeRemove { node } => Op::NodeRemove(node.get()),
            Self::EdgeAdd(edge) => Op::EdgeAdd(edge.to_pb()),
            Self::EdgeRemove(edge) => Op::EdgeRemove(edge.to_pb()),
            Self::QueuePush { node, payload } => Op::QueuePush(write(node, payload)),
            Self::QueuePop { node } => Op::QueuePop(node.get()),
            Self::QueueClose { node } => Op::QueueClose(node.get()),
        };
        pb::DeltaOp { op: Some(op) }
    }

    fn from_pb(op: pb::DeltaOp) -> Result<Self, DecodeError> {
        let (id, payload) = (NodeId::new, |payload| required(payload, "a payload"));
        Ok(match op.op.ok_or_else(|| missing("a delta's op"))? {
            Op::CellSet(write) => {
                Self::CellSet { node: id(write.node), payload: payload(write.payload)? }
            }
            Op::SlotValue(write) => {
                Self::SlotValue { node: id(write.node), payload: payload(write.payload)? }
            }
            Op::Invalidate(node) => Self::Invalidate { node: id(node) },
            Op::NodeAdd(node) => Self::NodeAdd(Node::from_pb(node)?),
            Op::NodeRemove(node) => Self::NodeRemove { node: id(node) },
            Op::EdgeAdd(edge) => Self::EdgeAdd(Edge::from_pb(edge)?),
            Op::EdgeRemove(edge) => Self::EdgeRemove(Edge::from_pb(edge)?),
            Op::QueuePush(write) => {
                Self::QueuePush { node: id(write.node), payload: payload(write.payload)? }
            }
            Op::QueuePop(node) => Self::QueuePop { node: id(node) },
            Op::QueueClose(node) => Self::QueueClose { node: id(node) },
        })
    }
}

impl Convert for Node {
    type Pb = pb::Node;

    fn to_pb(&self) -> pb::Node {
        let state = match &self.state {
            NodeState::Payload(bytes) => Some(Payload::Inline(bytes.clone()).to_pb()),
            NodeState::SharedBlob(blob) => Some(Payload::SharedBlob(*blob).to_pb()),
            NodeState::Opaque => None,
        };
        pb::Node {
            node: self.node.get(),
            type_tag: self.type_tag.clone(),
            state,
            key: self.key.as_ref().map(Key::to_string),
        }
    }

    fn from_pb(node: pb::Node) -> Result<Self, DecodeError> {
        Ok(Self {
            node: NodeId::new(node.node),
            type_tag: node.type_tag,
            state: node
                .state
                .map(Payload::from_pb)
                .transpose()?
                .map_or(NodeState::Opaque, Into::into),
            key: key(node.key)?,
        })
    }
}

fn key(key: Option<String>) -> Result<Option<Key>, DecodeError> {
    key.map(Key::try_from).transpose().map_err(malformed)
}

impl Convert for Edge {
    type Pb = pb::Edge;

    fn to_pb(&self) -> pb::Edge {
        pb::Edge { dependent: self.dependent.get(), dependency: self.dependency.get() }
    }

    fn from_pb(edge: pb::Edge) -> Result<Self, DecodeError> {
        Ok(Self {
            dependent: NodeId::new(edge.dependent),
            dependency: NodeId::new(edge.dependency),
        })
    }
}

impl Convert for Payload {
    type Pb = pb::Payload;

    fn to_pb(&self) -> pb::Payload {
        let payload = match *self {
            Self::Inline(ref bytes) => pb::payload::Payload::Inline(bytes.clone()),
            Self::SharedBlob(BlobRef { offset, len, generation, epoch, checksum, backend }) => {
                let (epoch, backend) = (epoch.get(), backend.to_pb());
                pb::payload::Payload::SharedBlob(pb::BlobRef {
                    offset,
                    len,
                    generation,
                    epoch,
                    checksum,
                    backend,
                })
            }
        };
        pb::Payload { payload: Some(payload) }
    }

    fn from_pb(payload: pb::Payload) -> Result<Self, DecodeError> {
        Ok(match payload.payload.ok_or_else(|| missing("a payload"))? {
            pb::payload::Payload::Inline(bytes) => Self::Inline(bytes),
            pb::payload::Payload::SharedBlob(pb::BlobRef {
                offset,
                len,
                generation,
                epoch,
                checksum,
                backend,
            }) => {
                let (epoch, backend) = (Epoch::new(epoch), BlobBackend::from_pb(backend)?);
                Self::SharedBlob(BlobRef { offset, len, generation, epoch, checksum, backend })
            }
        })
    }
}

impl Convert for CrdtOp {
    type Pb = pb::CrdtOp;

    fn to_pb(&self) -> pb::CrdtOp {
        pb::CrdtOp {
            node: self.node.get(),
            key: self.key.as_ref().map(Key::to_string),
            stamp: Some(self.stamp.to_pb()),
            state: Some(self.state.to_pb()),
        }
    }

    fn from_pb(op: pb::CrdtOp) -> Result<Self, DecodeError> {
        Ok(Self {
            node: NodeId::new(op.node),
            key: key(op.key)?,
            stamp: required(op.stamp, "an op's stamp")?,
            state: required(op.state, "an op's state")?,
        })
    }
}

impl Convert for (PeerId, Stamp) {
    type Pb = pb::PeerStamp;

    fn to_pb(&self) -> pb::PeerStamp {
        pb::PeerStamp { peer: self.0.get(), stamp: Some(self.1.to_pb()) }
    }

    fn from_pb(entry: pb::PeerStamp) -> Result<Self, DecodeError> {
        Ok((PeerId::new(entry.peer), required(entry.stamp, "a frontier's stamp")?))
    }
}

impl Convert for Stamp {
    type Pb = pb::Stamp;

    fn to_pb(&self) -> pb::Stamp {
        pb::Stamp { wall_time: self.wall_time, logical: self.logical, peer: self.peer.get() }
    }

    fn from_pb(stamp: pb::Stamp) -> Result<Self, DecodeError> {
        Ok(Self {
            wall_time: stamp.wall_time,
            logical: stamp.logical,
            peer: PeerId::new(stamp.peer),
        })
    }
}
