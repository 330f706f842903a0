//! Cutting a long frame into parts, and joining them again, since gateways cap the size of a message.

use std::mem;

use bytes::Bytes;
use syncline_wire::native::{Envelope, Part};
use syncline_wire::{DecodeError, Session, feature};

use crate::Limits;

/// More than any codec spends on a part besides its bytes.
const HEAD_BYTES: usize = 128;

/// One link's long frames, in both directions.
#[derive(Debug, Default)]
pub(crate) struct Parts {
    /// What is left to send of one.
    unsent: Option<Part>,
    cut: u64,
    /// The serial number of the one that is arriving, and its bytes so far.
    arriving: u64,
    received: Vec<u8>,
    total: usize,
    /// The size of what was last passed on, if that came in parts.
    joined_bytes: Option<usize>,
}

impl Parts {
    /// What to send for a frame: itself, or its first part. Take the [rest](Self::rest) before any other frame.
    pub(crate) fn first(&mut self, frame: Bytes, session: &Session, limits: &Limits) -> Bytes {
        if frame.len() <= limits.part_bytes || !session.has(feature::PARTS) {
            return frame;
        }
        self.cut += 1;
        let whole = Part::new(self.cut, 0, frame.len() as u64, frame);
        self.take_part(whole, session, limits)
    }

    /// The next part, if a frame is unfinished.
    pub(crate) fn rest(&mut self, session: &Session, limits: &Limits) -> Option<Bytes> {
        self.unsent.take().map(|rest| self.take_part(rest, session, limits))
    }

    fn take_part(&mut self, mut rest: Part, session: &Session, limits: &Limits) -> Bytes {
        // A codec may spend two bytes on one.
        let size = (limits.part_bytes.saturating_sub(HEAD_BYTES) / 2).clamp(1, rest.bytes.len());
        let part = Part::new(rest.serial, rest.offset, rest.total, rest.bytes.split_to(size));
        rest.offset += size as u64;
        self.unsent = Some(rest).filter(|rest| !rest.bytes.is_empty());
        session.codec().encode(&Envelope::Part(part))
    }

    /// Passes an envelope on, unless it is a part. The last part gives the whole. A frame that misses
    /// a part is lost, like any other that does not arrive.
    pub(crate) fn join(
        &mut self,
        envelope: Envelope,
        session: &Session,
    ) -> Result<Option<Envelope>, DecodeError> {
        self.joined_bytes = None;
        let Envelope::Part(Part { serial, offset, total, bytes, .. }) = envelope else {
            return Ok(Some(envelope));
        };
        let (total, limit) = (total.try_into().unwrap_or(usize::MAX), session.max_frame_bytes());
        if total > limit {
            return Err(DecodeError::TooLarge { bytes: total, limit });
        }
        if offset == 0 && serial != self.arriving {
            (self.arriving, self.received, self.total) = (serial, Vec::new(), total);
        }
        if (serial, offset) != (self.arriving, self.received.len() as u64) {
            return Ok(None);
        }
        self.received.extend_from_slice(&bytes);
        let is_whole = self.received.len() >= total;
        self.joined_bytes = is_whole.then_some(self.received.len());
        is_whole.then(|| session.decode(mem::take(&mut self.received).into())).transpose()
    }

    /// The size of the frame that is arriving, if a part of this size may be its last.
    pub(crate) fn completed_by(&self, part_bytes: usize) -> usize {
        let may_end = !self.received.is_empty() && self.received.len() + part_bytes >= self.total;
        if may_end { self.total } else { 0 }
    }

    /// What the last envelope counts for in a backlog, given the size of the frame that completed it.
    pub(crate) fn whole_bytes(&self, frame_bytes: usize) -> usize {
        self.joined_bytes.unwrap_or(frame_bytes)
    }
}

#[cfg(test)]
mod tests {
    use std::iter::successors;

    use syncline_wire::Codec;
    use syncline_wire::native::Reply;

    use super::*;

    fn session(codec: Codec) -> Session {
        Session::preconfigured(codec, 16 << 20)
            .with_feature(feature::ROOMS)
            .with_feature(feature::PARTS)
    }

    fn long(byte: u8) -> Envelope {
        Envelope::Reply {
            nonce: 1,
            reply: Box::new(Reply::Chunk { chunk: vec![byte; 400_000].into() }),
        }
    }

    fn cut(sender: &mut Parts, envelope: &Envelope, session: &Session) -> Vec<Bytes> {
        let limits = Limits::default();
        let first = sender.first(session.encode(envelope).unwrap(), session, &limits);
        successors(Some(first), |_| sender.rest(session, &limits)).collect()
    }

    fn join<'a>(frames: impl Iterator<Item = &'a Bytes>, session: &Session) -> Vec<Envelope> {
        let mut receiver = Parts::default();
        let take =
            |frame: &Bytes| receiver.join(session.decode(frame.clone()).unwrap(), session).unwrap();
        frames.filter_map(take).collect()
    }

    #[test]
    fn no_part_passes_the_limit_in_any_codec() {
        for session in [Codec::Json, Codec::MessagePack, Codec::Protobuf].map(session) {
            let frames = cut(&mut Parts::default(), &long(255), &session);
            assert!(frames.iter().all(|frame| frame.len() <= 256 << 10));
            assert!(join(frames.iter(), &session) == [long(255)]);
        }
    }

    #[test]
    fn the_parts_of_two_frames_never_make_one() {
        let (session, mut sender) = (session(Codec::Protobuf), Parts::default());
        let [one, two, three] = [1, 2, 3].map(|byte| cut(&mut sender, &long(byte), &session));
        let frames = one[..2].iter().chain(&two[2..]).chain(&three[..2]).chain(&three);
        assert!(join(frames, &session) == [long(3)]);
    }

    #[test]
    fn a_frame_past_the_limit_is_refused_at_its_first_part() {
        let part = Part::new(1, 0, u64::MAX, Bytes::new());
        let joined = Parts::default().join(Envelope::Part(part), &session(Codec::Protobuf));
        assert!(matches!(joined, Err(DecodeError::TooLarge { .. })));
    }

    #[test]
    fn a_peer_without_the_feature_gets_the_frame_whole() {
        let session =
            Session::preconfigured(Codec::Protobuf, 16 << 20).with_feature(feature::ROOMS);
        assert_eq!(cut(&mut Parts::default(), &long(0), &session).len(), 1);
    }
}
