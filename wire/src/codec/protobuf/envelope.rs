//! Native envelopes.

use std::mem;

use super::pb::envelope::Frame;
use super::question::Exchanged;
use super::{Convert, enumeration, malformed, missing, pb, required};
use crate::native::{
    Deferral, Envelope, Excerpt, HubLimits, Interest, MeshFrame, Obstacle, Part, Readable,
    RoomFrame, Submit, TokenFault, Unavailable,
};
use crate::{DecodeError, Epoch, RoomName};

enumeration!(Obstacle { Storage, Full, TooManyRooms, NotFound, TooLarge, Withdrawn, RightsChanged, Other } else Ok(Self::Other));
enumeration!(TokenFault { Missing, Expired, Revoked, Unchecked, OtherPrincipal, Invalid } else Ok(Self::Invalid));

impl Convert for Envelope {
    type Pb = pb::Envelope;

    fn to_pb(&self) -> pb::Envelope {
        let (room, frame) = match *self {
            Self::Room { ref room, ref frame } => (room.as_str(), room_frame_to_pb(frame)),
            Self::Limits(ref limits) => ("", Frame::Limits(HubLimits::to_pb(limits))),
            Self::Receiving => ("", Frame::Receiving(pb::Empty {})),
            Self::Ping { nonce } => ("", Frame::Ping(pb::Ping { nonce })),
            Self::Heartbeat { nonce, ref rooms, holding, directory } => (
                "",
                Frame::Heartbeat(pb::Heartbeat { nonce, rooms: rooms.to_pb(), holding, directory }),
            ),
            Self::Authenticate { request, ref token } => (
                "",
                Frame::Authenticate(pb::Authenticate { request, token: token.expose().into() }),
            ),
            Self::Authenticated { request, lasts_micros } => (
                "",
                Frame::Authenticated(pb::Authenticated { request, lasts_micros, principal: None }),
            ),
            Self::AuthenticatedAs { request, lasts_micros, ref principal } => {
                let principal = Some(principal.clone());
                ("", Frame::Authenticated(pb::Authenticated { request, lasts_micros, principal }))
            }
            Self::Part(Part { serial, offset, total, ref bytes }) => {
                ("", Frame::Part(pb::Part { serial, offset, total, bytes: bytes.clone() }))
            }
            Self::Unauthorized { request, fault } => {
                ("", Frame::Unauthorized(pb::Unauthorized { request, fault: fault.to_pb() }))
            }
            Self::RoomAdded { serial, ref room } => (room.as_str(), Frame::RoomAdded(serial)),
            Self::Mesh(ref frame) => ("", Frame::Mesh(MeshFrame::to_pb(frame))),
            Self::Ask { nonce, ref question } => ("", Frame::Ask(question.to_exchange(nonce))),
            Self::Reply { nonce, ref reply } => ("", Frame::Reply(reply.to_exchange(nonce))),
        };
        pb::Envelope { room: room.into(), frame: Some(frame) }
    }

    fn from_pb(envelope: pb::Envelope) -> Result<Self, DecodeError> {
        let frame = match envelope.frame.ok_or_else(|| missing("the envelope's frame"))? {
            Frame::Limits(limits) => {
                return Ok(Self::Limits(Box::new(HubLimits::from_pb(limits)?)));
            }
            Frame::Receiving(_) => return Ok(Self::Receiving),
            Frame::Ping(pb::Ping { nonce }) => return Ok(Self::Ping { nonce }),
            Frame::Heartbeat(pb::Heartbeat { nonce, rooms, holding, directory }) => {
                return Ok(Self::Heartbeat {
                    nonce,
                    rooms: Vec::from_pb(rooms)?,
                    holding,
                    directory,
                });
            }
            Frame::Authenticate(pb::Authenticate { request, token }) => {
                return Ok(Self::Authenticate {
                    request,
                    token: token.parse().map_err(malformed)?,
                });
            }
            Frame::Authenticated(pb::Authenticated { request, lasts_micros, principal }) => {
                return Ok(match principal {
                    None => Self::Authenticated { request, lasts_micros },
                    Some(principal) => Self::AuthenticatedAs { request, lasts_micros, principal },
                });
            }
            Frame::Part(pb::Part { serial, offset, total, bytes }) => {
                return Ok(Self::Part(Part { serial, offset, total, bytes }));
            }
            Frame::Unauthorized(pb::Unauthorized { request, fault }) => {
                return Ok(Self::Unauthorized { request, fault: TokenFault::from_pb(fault)? });
            }
            Frame::Mesh(frame) => return Ok(Self::Mesh(Box::new(MeshFrame::from_pb(frame)?))),
            Frame::Ask(ask) => {
                return Ok(Self::Ask {
                    nonce: ask.nonce,
                    question: Exchanged::from_exchange(ask)?,
                });
            }
            Frame::Reply(reply) => {
                return Ok(Self::Reply {
                    nonce: reply.nonce,
                    reply: Exchanged::from_exchange(reply)?,
                });
            }
            Frame::RoomAdded(serial) => {
                return Ok(Self::RoomAdded { serial, room: RoomName::from_pb(envelope.room)? });
            }
            Frame::Unsubscribe(_) => RoomFrame::Unsubscribe,
            Frame::SetPresence(set) => {
                RoomFrame::SetPresence { state: Option::from_pb(set.state)? }
            }
            Frame::Presence(update) => RoomFrame::Presence(Convert::from_pb(update)?),
            Frame::Subscribe(mut subscribe) => match subscribe.interest.take() {
                None => RoomFrame::Subscribe(Convert::from_pb(subscribe)?),
                Some(pb::Interest { keys, held, readable }) => RoomFrame::SubscribeTo(
                    Convert::from_pb(subscribe)?,
                    Box::new(Interest::new(keys.into(), held.into(), readable.into())),
                ),
            },
            Frame::Deleted(page) => RoomFrame::Deleted(Convert::from_pb(page)?),
            Frame::Readable(pb::Readable { request, keys, is_vouched }) => {
                RoomFrame::Readable(Readable::new(request, keys.into(), is_vouched))
            }
            Frame::Excerpt(pb::Excerpt { request, delta, epochs }) => {
                let (delta, epochs) =
                    (required(delta, "an excerpt's delta")?, epochs.into_iter().map(Epoch::new));
                RoomFrame::Excerpt(Box::new(Excerpt::new(request, delta, epochs.collect())))
            }
            Frame::Submit(mut submit) => match Vec::from_pb(mem::take(&mut submit.runs))? {
                runs if runs.is_empty() => RoomFrame::Submit(Submit::from_pb(submit)?),
                runs => RoomFrame::SubmitRuns(Submit::from_pb(submit)?, runs),
            },
            Frame::Resumed(pb::Resumed { request, epoch }) => {
                RoomFrame::Resumed { request, epoch: Epoch::new(epoch) }
            }
            Frame::Forked(pb::Forked { request }) => RoomFrame::Forked { request },
            Frame::SnapshotPage(page) => RoomFrame::SnapshotPage(Convert::from_pb(page)?),
            Frame::Delta(mut delta) => match Vec::from_pb(mem::take(&mut delta.runs))? {
                runs if runs.is_empty() => RoomFrame::Delta(Convert::from_pb(delta)?),
                runs => RoomFrame::DeltaRuns(Convert::from_pb(delta)?, runs),
            },
            Frame::Outcomes(list) => RoomFrame::Outcomes(Vec::from_pb(list.outcomes)?),
            Frame::Deferred(deferral) => RoomFrame::Deferred(Deferral {
                save: required(deferral.save, "a deferral's save")?,
                wait_micros: deferral.wait_micros,
                needs_blobs: deferral.needs_blobs,
                detail: deferral.detail,
            }),
            Frame::ReadLog(read) => RoomFrame::ReadLog { after: Epoch::new(read.after) },
            Frame::LogPage(page) => RoomFrame::LogPage(Convert::from_pb(page)?),
            Frame::Unavailable(unavailable) => RoomFrame::Unavailable(Unavailable {
                cause: Obstacle::from_pb(unavailable.cause)?,
                detail: unavailable.detail,
            }),
        };
        Ok(Self::Room { room: RoomName::from_pb(envelope.room)?, frame })
    }
}

fn room_frame_to_pb(frame: &RoomFrame) -> Frame {
    match frame {
        RoomFrame::Unsubscribe => Frame::Unsubscribe(pb::Empty {}),
        RoomFrame::SetPresence { state } => {
            Frame::SetPresence(pb::SetPresence { state: state.to_pb() })
        }
        RoomFrame::Presence(update) => Frame::Presence(update.to_pb()),
        RoomFrame::Subscribe(subscribe) => Frame::Subscribe(subscribe.to_pb()),
        RoomFrame::SubscribeTo(subscribe, interest) => {
            let Interest { keys, held, readable } = Interest::clone(interest);
            let interest =
                pb::Interest { keys: keys.into(), held: held.into(), readable: readable.into() };
            Frame::Subscribe(pb::Subscribe { interest: Some(interest), ..subscribe.to_pb() })
        }
        &RoomFrame::Readable(Readable { request, ref keys, is_vouched }) => {
            Frame::Readable(pb::Readable { request, keys: keys.clone().into(), is_vouched })
        }
        RoomFrame::Deleted(page) => Frame::Deleted(page.to_pb()),
        RoomFrame::Excerpt(excerpt) => Frame::Excerpt(pb::Excerpt {
            request: excerpt.request,
            delta: Some(excerpt.delta.to_pb()),
            epochs: excerpt.epochs.iter().map(|epoch| epoch.get()).collect(),
        }),
        RoomFrame::Submit(submit) => Frame::Submit(submit.to_pb()),
        RoomFrame::SubmitRuns(submit, runs) => {
            Frame::Submit(pb::Submit { runs: runs.to_pb(), ..submit.to_pb() })
        }
        RoomFrame::DeltaRuns(delta, runs) => {
            Frame::Delta(pb::RoomDelta { runs: runs.to_pb(), ..delta.to_pb() })
        }
        &RoomFrame::Resumed { request, epoch } => {
            Frame::Resumed(pb::Resumed { request, epoch: epoch.get() })
        }
        &RoomFrame::Forked { request } => Frame::Forked(pb::Forked { request }),
        RoomFrame::SnapshotPage(page) => Frame::SnapshotPage(page.to_pb()),
        RoomFrame::Delta(delta) => Frame::Delta(delta.to_pb()),
        RoomFrame::Outcomes(outcomes) => {
            Frame::Outcomes(pb::Outcomes { outcomes: outcomes.to_pb() })
        }
        RoomFrame::Deferred(deferral) => Frame::Deferred(pb::Deferral {
            save: Some(deferral.save.to_pb()),
            wait_micros: deferral.wait_micros,
            needs_blobs: deferral.needs_blobs,
            detail: deferral.detail.clone(),
        }),
        RoomFrame::ReadLog { after } => Frame::ReadLog(pb::ReadLog { after: after.get() }),
        RoomFrame::LogPage(page) => Frame::LogPage(page.to_pb()),
        RoomFrame::Unavailable(unavailable) => Frame::Unavailable(pb::Unavailable {
            cause: unavailable.cause.to_pb(),
            detail: unavailable.detail.clone(),
        }),
    }
}

impl Convert for (RoomName, Epoch) {
    type Pb = pb::RoomEpoch;

    fn to_pb(&self) -> pb::RoomEpoch {
        pb::RoomEpoch { room: self.0.to_pb(), epoch: self.1.get() }
    }

    fn from_pb(room: pb::RoomEpoch) -> Result<Self, DecodeError> {
        Ok((RoomName::from_pb(room.room)?, Epoch::new(room.epoch)))
    }
}

macro_rules! same_fields {
    ($name:ident { $($field:ident),* }) => {
        impl Convert for $name {
            type Pb = pb::$name;

            fn to_pb(&self) -> pb::$name {
                pb::$name { $($field: self.$field),* }
            }

            fn from_pb(pb::$name { $($field),* }: pb::$name) -> Result<Self, DecodeError> {
                Ok(Self { $($field),* })
            }
        }
    };
}

same_fields!(HubLimits {
    save_bytes,
    cell_bytes,
    room_bytes,
    blob_bytes,
    room_blob_bytes,
    presence_bytes,
    rooms_per_link,
    saves_per_second
});
