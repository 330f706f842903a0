//! Decoding a link's frames, which needs nothing of the hub.

use std::mem;
use std::sync::Arc;

use bytes::Bytes;
use syncline_wire::Session;
use syncline_wire::native::{Envelope, RoomFrame};

use crate::LinkError;
use crate::cell::run;
use crate::limits::save_size;
use crate::link::Parts;

/// Decodes one link's frames apart from its [`Authority`](crate::Authority), so that links do not wait for each other.
#[derive(Debug)]
pub struct Decoder {
    session: Arc<Session>,
    parts: Parts,
}

/// A frame for [`Authority::receive_decoded`](crate::Authority::receive_decoded).
#[derive(Debug)]
pub struct Decoded {
    /// `None` for a part that does not end its frame. Any runs have been unpacked into their frame's saves.
    pub(crate) envelope: Result<Option<Envelope>, LinkError>,
    /// What it counts for in its link's backlog.
    pub(crate) bytes: usize,
}

impl Decoder {
    pub(crate) fn new(session: Arc<Session>) -> Self {
        Self { session, parts: Parts::default() }
    }

    /// At most how many bytes it decodes if it is given this frame.
    pub fn work(&self, frame: &[u8]) -> usize {
        frame.len() + self.parts.completed_by(frame.len())
    }

    /// Decodes the link's next frame.
    pub fn decode(&mut self, frame: Bytes) -> Decoded {
        let frame_bytes = frame.len();
        let envelope = self.session.decode(frame).and_then(|it| self.parts.join(it, &self.session));
        let (mut envelope, mut bytes) =
            (envelope.map_err(LinkError::from), self.parts.whole_bytes(frame_bytes));
        if let Ok(Some(Envelope::Room { frame: RoomFrame::SubmitRuns(submit, runs), .. })) =
            &mut envelope
        {
            let key = runs.first().map(|run| run.key.clone());
            match (
                run::unfold(
                    &mut submit.saves,
                    &mem::take(runs),
                    self.session.max_frame_bytes(),
                    &(),
                ),
                key,
            ) {
                (Err(error), Some(key)) => {
                    envelope = Err(LinkError::BadChange { key, cause: error.to_string() })
                }
                _ => bytes = submit.saves.iter().map(save_size).sum(),
            }
        }
        Decoded { envelope, bytes }
    }
}
