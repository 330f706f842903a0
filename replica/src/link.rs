//! What both ends of a native link share.

mod parts;

use std::time::Duration;

use syncline_wire::native::{Digest, KindSet, SESSION_ID, TokenFault, WriterId};
use syncline_wire::{
    Codec, DecodeError, EncodeError, Handshake, HandshakeError, Key, PeerId, Session, feature,
};

pub(crate) use self::parts::Parts;
use crate::Limits;

/// A peer that has not introduced itself may send this many parts of a long frame. A handshake or a
/// token takes two at most.
pub(crate) const EARLY_PARTS: u8 = 4;

/// Why a machine gave up a link.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum LinkError {
    /// The two ends have no terms in common.
    #[error(transparent)]
    Handshake(#[from] HandshakeError),
    /// The peer sent something that is not a frame.
    #[error(transparent)]
    Decode(#[from] DecodeError),
    /// A frame does not fit the link.
    #[error(transparent)]
    Encode(#[from] EncodeError),
    /// The peer sent a frame that only this side may send.
    #[error("the frame is of a kind that only travels the other way")]
    WrongDirection,
    /// The peer has stopped sending, even heartbeats.
    #[error("nothing was heard for {0:?}")]
    Silent(Duration),
    /// A plain link tried to write.
    #[error("a plain link is read-only")]
    ReadOnly,
    /// A room cannot be served, and the link has no other way to say so.
    #[error("{0}")]
    Unavailable(String),
    /// The hub is stopping.
    #[error("the hub is shutting down")]
    Draining,
    /// The hub does not take the link's token.
    #[error(transparent)]
    Unauthorized(#[from] TokenFault),
    /// The peer has not introduced itself in time.
    #[error("the handshake and the token did not come within {0:?}")]
    Slow(Duration),
    /// The peer is sending far more than a handshake or a token.
    #[error("a long frame came before the handshake and the token")]
    Premature,
    /// The hub has as many links as it may.
    #[error("it is at its limit of {0} connections")]
    TooManyLinks(usize),
    /// A renewed token names someone else.
    #[error("the new token is another principal's")]
    OtherPrincipal,
    /// A mesh does not let the peer in.
    #[error("the peer is not admitted to the mesh: the secrets differ, or the hook has refused it")]
    NotAdmitted,
    /// A peer sent something that does not apply.
    #[error("the peer's change to {key:?} is unusable: {cause}")]
    BadChange {
        /// The cell.
        key: Key,
        /// What is wrong.
        cause: String,
    },
}

pub(crate) fn handshake(peer: PeerId, codec: Codec, limits: &Limits, kinds: KindSet) -> Handshake {
    kinds
        .features()
        .fold(Handshake::new(peer, SESSION_ID, codec), Handshake::with_feature)
        .with_feature(feature::ROOMS)
        .with_feature(feature::PARTS)
        .with_max_frame_bytes(limits.frame_bytes)
}

/// The same between a replica and a hub.
pub(crate) fn hub_handshake(
    peer: PeerId,
    codec: Codec,
    limits: &Limits,
    kinds: KindSet,
) -> Handshake {
    [
        feature::PRINCIPALS,
        feature::WITHDRAWALS,
        feature::ATTACHMENTS,
        feature::RUNS,
        feature::MOVES,
        feature::LIMITS,
        feature::SHARING,
        feature::SELECTIONS,
        feature::HISTORY,
    ]
    .into_iter()
    .fold(handshake(peer, codec, limits, kinds), Handshake::with_feature)
}

pub(crate) fn negotiate(ours: &Handshake, theirs: &Handshake) -> Result<Session, LinkError> {
    Ok(ours.negotiate_requiring(theirs, &[feature::ROOMS])?)
}

pub(crate) fn digest(hash: blake3::Hash) -> Digest {
    Digest(std::array::from_fn(|at| hash.as_bytes()[at]))
}

pub(crate) fn writer_of(hash: blake3::Hash) -> WriterId {
    WriterId::from_random(u64::from_le_bytes(std::array::from_fn(|at| hash.as_bytes()[at])))
}
