//! Keeping two planes alike over one link.

use std::collections::{BTreeMap, VecDeque};

use syncline_wire::PeerId;
use syncline_wire::plain::{CrdtOp, CrdtSync, Payload, Stamp};

use super::{CrdtPlane, PlaneError};

/// Writes go out in frames of about this size.
const BATCH_BYTES: usize = 64 << 10;

/// One end of an ordered link between two [`CrdtPlane`]s. Make a new one for each connection.
///
/// It sends no write until it knows what the peer has, and then each peer's in the order of their stamps. So a link that
/// breaks leaves no hole behind a frontier.
#[derive(Debug, Default)]
pub struct PlaneLink {
    has_advertised: bool,
    /// What the peer has, or has been sent.
    known: Option<BTreeMap<PeerId, Stamp>>,
    unsent: VecDeque<CrdtOp>,
}

impl PlaneLink {
    /// Takes a frame from the peer, and returns how many of its writes were new.
    pub fn receive(
        &mut self,
        plane: &mut CrdtPlane,
        frame: &CrdtSync,
    ) -> Result<usize, PlaneError> {
        self.note(frame);
        plane.ingest(frame)
    }

    /// The next frame to send. Ask again after each change to the plane.
    pub fn poll_transmit(&mut self, plane: &CrdtPlane) -> Option<CrdtSync> {
        if !std::mem::replace(&mut self.has_advertised, true) {
            return Some(plane.advertisement());
        }
        if self.unsent.is_empty() {
            let news = plane.since(&Vec::from_iter(self.known.clone()?));
            self.note(&news);
            self.unsent = news.ops.into();
        }
        let mut bytes = 0;
        let mut fits = |op: &mut CrdtOp| {
            let size = size_of::<CrdtOp>()
                + if let Payload::Inline(state) = &op.state { state.len() } else { 0 };
            bytes += size;
            bytes == size || bytes <= BATCH_BYTES
        };
        let ops = Vec::from_iter(std::iter::from_fn(|| self.unsent.pop_front_if(&mut fits)));
        (!ops.is_empty()).then_some(CrdtSync { frontier: Vec::new(), ops })
    }

    fn note(&mut self, frame: &CrdtSync) {
        let known = self.known.get_or_insert_default();
        for (peer, stamp) in frame
            .frontier
            .iter()
            .copied()
            .chain(frame.ops.iter().map(|op| (op.stamp.peer, op.stamp)))
        {
            known.entry(peer).and_modify(|it| *it = stamp.max(*it)).or_insert(stamp);
        }
    }
}
