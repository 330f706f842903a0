//! The frames that codecs and outboxes are measured on.

use syncline_wire::plain::{Delta, DeltaOp, Frame, Payload};
use syncline_wire::{Epoch, NodeId};

/// A delta of 100 cell writes, each of 64 seeded random bytes.
pub fn cell_writes() -> Frame {
    let mut random = fastrand::Rng::with_seed(1);
    let write = |node| {
        let bytes = std::iter::repeat_with(|| random.u8(..)).take(64).collect();
        DeltaOp::CellSet { node: NodeId::new(node), payload: Payload::Inline(bytes) }
    };
    Frame::Delta(Delta {
        base_epoch: Epoch::new(40),
        epoch: Epoch::new(41),
        ops: (1..=100).map(write).collect(),
    })
}

/// The delta that leads to `epoch`, with one write of 64 bytes.
pub fn cell_write(epoch: u64) -> Frame {
    let write = DeltaOp::CellSet {
        node: NodeId::new(1),
        payload: Payload::Inline(vec![epoch as u8; 64].into()),
    };
    Frame::Delta(Delta {
        base_epoch: Epoch::new(epoch - 1),
        epoch: Epoch::new(epoch),
        ops: vec![write],
    })
}
