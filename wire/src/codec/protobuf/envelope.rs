//! Native envelopes, and the frames that follow a room's log.

use bytes::Bytes;

use super::pb::envelope::Frame;
use super::{Convert, enumeration, malformed, missing, pb, required};
use crate::native::{
    Cursor, Delta, Digest, Envelope, Mark, Obstacle, RoomFrame, SaveId, SnapshotPage, Span, Submit,
    Subscribe, Unavailable,
};
use crate::{DecodeError, Epoch, RoomName};

enumeration!(Obstacle { Storage, Forked, TooManyRooms, Other } else Ok(Self::Other));

impl Convert for Envelope {
    type Pb = pb::Envelope;

    fn to_pb(&self) -> pb::Envelope {
        let (room, frame) = match self {
            Self::Room { room, frame } => (room.as_str(), room_frame_to_pb(frame)),
            Self::Receiving => ("", Frame::Receiving(pb::Empty {})),
            Self::Ping { nonce } => ("", Frame::Ping(pb::Ping { nonce: *nonce })),
            Self::Heartbeat { nonce, rooms } => {
                ("", Frame::Heartbeat(pb::Heartbeat { nonce: *nonce, rooms: rooms.to_pb() }))
            }
        };
        pb::Envelope { room: room.into(), frame: Some(frame) }
    }

    fn from_pb(envelope: pb::Envelope) -> Result<Self, DecodeError> {
        let frame = match envelope.frame.ok_or_else(|| missing("the envelope's frame"))? {
            Frame::Receiving(_) => return Ok(Self::Receiving),
            Frame::Ping(ping) => return Ok(Self::Ping { nonce: ping.nonce }),
            Frame::Heartbeat(beat) => {
                return Ok(Self::Heartbeat { nonce: beat.nonce, rooms: Vec::from_pb(beat.rooms)? });
            }
            Frame::Subscribe(subscribe) => RoomFrame::Subscribe(Subscribe {
                cursor: subscribe.cursor.map(Cursor::from_pb).transpose()?.unwrap_or_default(),
                unanswered: Vec::from_pb(subscribe.unanswered)?,
            }),
            Frame::Submit(submit) => RoomFrame::Submit(Submit {
                after: submit.after.map(SaveId::from_pb).transpose()?,
                saves: Vec::from_pb(submit.saves)?,
            }),
            Frame::Resumed(resumed) => RoomFrame::Resumed { epoch: Epoch::new(resumed.epoch) },
            Frame::SnapshotPage(page) => RoomFrame::SnapshotPage(SnapshotPage {
                cursor: required(page.cursor, "a snapshot's cursor")?,
                index: page.index,
                cells: Vec::from_pb(page.cells)?,
                last: page.last,
                marks: Vec::from_pb(page.marks)?,
            }),
            Frame::Delta(delta) => RoomFrame::Delta(Delta {
                base_epoch: Epoch::new(delta.base_epoch),
                cursor: required(delta.cursor, "a delta's cursor")?,
                accepted_at: delta.accepted_at,
                saves: Vec::from_pb(delta.saves)?,
            }),
            Frame::Outcomes(list) => RoomFrame::Outcomes(Vec::from_pb(list.outcomes)?),
            Frame::Unavailable(unavailable) => RoomFrame::Unavailable(Unavailable {
                cause: Obstacle::from_pb(unavailable.cause)?,
                detail: unavailable.detail,
            }),
        };
        Ok(Self::Room { room: envelope.room.parse().map_err(malformed)?, frame })
    }
}

fn room_frame_to_pb(frame: &RoomFrame) -> Frame {
    match frame {
        RoomFrame::Subscribe(subscribe) => Frame::Subscribe(pb::Subscribe {
            cursor: Some(subscribe.cursor.to_pb()),
            unanswered: subscribe.unanswered.to_pb(),
        }),
        RoomFrame::Submit(submit) => Frame::Submit(pb::Submit {
            after: submit.after.as_ref().map(SaveId::to_pb),
            saves: submit.saves.to_pb(),
        }),
        RoomFrame::Resumed { epoch } => Frame::Resumed(pb::Resumed { epoch: epoch.get() }),
        RoomFrame::SnapshotPage(page) => Frame::SnapshotPage(pb::SnapshotPage {
            cursor: Some(page.cursor.to_pb()),
            index: page.index,
            cells: page.cells.to_pb(),
            last: page.last,
            marks: page.marks.to_pb(),
        }),
        RoomFrame::Delta(delta) => Frame::Delta(pb::RoomDelta {
            base_epoch: delta.base_epoch.get(),
            cursor: Some(delta.cursor.to_pb()),
            accepted_at: delta.accepted_at,
            saves: delta.saves.to_pb(),
        }),
        RoomFrame::Outcomes(outcomes) => {
            Frame::Outcomes(pb::Outcomes { outcomes: outcomes.to_pb() })
        }
        RoomFrame::Unavailable(unavailable) => Frame::Unavailable(pb::Unavailable {
            cause: unavailable.cause.to_pb(),
            detail: unavailable.detail.clone(),
        }),
    }
}

impl Convert for (RoomName, Epoch) {
    type Pb = pb::RoomEpoch;

    fn to_pb(&self) -> pb::RoomEpoch {
        pb::RoomEpoch { room: self.0.as_str().into(), epoch: self.1.get() }
    }

    fn from_pb(room: pb::RoomEpoch) -> Result<Self, DecodeError> {
        Ok((room.room.parse().map_err(malformed)?, Epoch::new(room.epoch)))
    }
}

impl Convert for Cursor {
    type Pb = pb::Cursor;

    fn to_pb(&self) -> pb::Cursor {
        pb::Cursor { epoch: self.epoch.get(), digest: Bytes::copy_from_slice(&self.digest.0) }
    }

    fn from_pb(cursor: pb::Cursor) -> Result<Self, DecodeError> {
        let digest =
            cursor.digest[..].try_into().map_err(|_| malformed("a digest has 16 bytes"))?;
        Ok(Self { epoch: Epoch::new(cursor.epoch), digest: Digest(digest) })
    }
}

impl Convert for Mark {
    type Pb = pb::Mark;

    fn to_pb(&self) -> pb::Mark {
        let spans = self.unaccepted.iter().map(|&Span { first, last }| pb::Span { first, last });
        pb::Mark { writer: self.writer.get(), through: self.through, unaccepted: spans.collect() }
    }

    fn from_pb(mark: pb::Mark) -> Result<Self, DecodeError> {
        let spans = mark.unaccepted.iter().map(|&pb::Span { first, last }| Span { first, last });
        Ok(Self {
            writer: mark.writer.try_into().map_err(malformed)?,
            through: mark.through,
            unaccepted: spans.collect(),
        })
    }
}
