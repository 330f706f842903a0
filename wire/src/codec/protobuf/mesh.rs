//! The frames of a mesh.

use super::pb::mesh_frame::Frame;
use super::{Convert, malformed, missing, pb};
use crate::native::{CrdtKind, Digest, MeshCell, MeshFrame};
use crate::{DecodeError, Key, RoomName};

impl Convert for MeshFrame {
    type Pb = pb::MeshFrame;

    fn to_pb(&self) -> pb::MeshFrame {
        let frame = match *self {
            Self::Hello { challenge, is_listener } => {
                Frame::Hello(pb::MeshHello { challenge: challenge.to_pb(), is_listener })
            }
            Self::Credential { ref token } => Frame::Credential(pb::MeshCredential {
                token: token.as_ref().map(|token| token.expose().into()),
            }),
            Self::Proof(proof) => Frame::Proof(proof.to_pb()),
            Self::Summary { nonce, echo, asks, ref rooms } => {
                Frame::Summary(pb::MeshSummary { nonce, echo, asks, rooms: rooms.to_pb() })
            }
            Self::Buckets { ref room, ref digests } => {
                Frame::Buckets(pb::MeshBuckets { room: room.to_pb(), digests: digests.to_pb() })
            }
            Self::Versions { ref room, places: (from, through), ref cells, last } => {
                Frame::Versions(pb::MeshVersions {
                    room: room.to_pb(),
                    from,
                    through,
                    cells: cells.to_pb(),
                    last,
                })
            }
            Self::Changes { ref room, ref deltas, ref states, last } => {
                Frame::Changes(pb::MeshChanges {
                    room: room.to_pb(),
                    deltas: deltas.to_pb(),
                    states: states.to_pb(),
                    last,
                })
            }
        };
        pb::MeshFrame { frame: Some(frame) }
    }

    fn from_pb(frame: pb::MeshFrame) -> Result<Self, DecodeError> {
        Ok(match frame.frame.ok_or_else(|| missing("the mesh frame"))? {
            Frame::Hello(hello) => Self::Hello {
                challenge: Digest::from_pb(hello.challenge)?,
                is_listener: hello.is_listener,
            },
            Frame::Credential(credential) => Self::Credential {
                token: credential
                    .token
                    .map(|token| token.parse())
                    .transpose()
                    .map_err(malformed)?,
            },
            Frame::Proof(proof) => Self::Proof(Digest::from_pb(proof)?),
            Frame::Summary(pb::MeshSummary { nonce, echo, asks, rooms }) => {
                Self::Summary { nonce, echo, asks, rooms: Vec::from_pb(rooms)? }
            }
            Frame::Buckets(pb::MeshBuckets { room, digests }) => {
                Self::Buckets { room: RoomName::from_pb(room)?, digests: Vec::from_pb(digests)? }
            }
            Frame::Versions(pb::MeshVersions { room, from, through, cells, last }) => {
                Self::Versions {
                    room: RoomName::from_pb(room)?,
                    places: (from, through),
                    cells: Vec::from_pb(cells)?,
                    last,
                }
            }
            Frame::Changes(pb::MeshChanges { room, deltas, states, last }) => Self::Changes {
                room: RoomName::from_pb(room)?,
                deltas: Vec::from_pb(deltas)?,
                states: Vec::from_pb(states)?,
                last,
            },
        })
    }
}

impl Convert for (RoomName, Digest) {
    type Pb = pb::RoomDigest;

    fn to_pb(&self) -> pb::RoomDigest {
        pb::RoomDigest { room: self.0.to_pb(), digest: self.1.to_pb() }
    }

    fn from_pb(room: pb::RoomDigest) -> Result<Self, DecodeError> {
        Ok((RoomName::from_pb(room.room)?, Digest::from_pb(room.digest)?))
    }
}

impl Convert for MeshCell {
    type Pb = pb::MeshCell;

    fn to_pb(&self) -> pb::MeshCell {
        pb::MeshCell { key: self.key.to_pb(), kind: self.kind.to_pb(), bytes: self.bytes.clone() }
    }

    fn from_pb(cell: pb::MeshCell) -> Result<Self, DecodeError> {
        Ok(Self {
            key: Key::from_pb(cell.key)?,
            kind: CrdtKind::from_pb(cell.kind)?,
            bytes: cell.bytes,
        })
    }
}
