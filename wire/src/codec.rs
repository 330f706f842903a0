//! Frames to bytes, and back.

pub(crate) mod byte_string;
mod json;
mod protobuf;

use std::fmt;
use std::str::FromStr;

use bytes::Bytes;
use serde::Serialize;
use serde::de::DeserializeOwned;

pub use self::protobuf::Protobuf;
use crate::{native, plain};

/// How frames are written as bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Codec {
    /// Compact JSON. A frame has exactly one encoding.
    Json,
    /// Protocol Buffers, as `proto/syncline.proto` describes. The default for native links.
    Protobuf,
}

/// A codec name that this crate does not know.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("unknown codec {0:?}; use json or protobuf")]
pub struct UnknownCodec(String);

/// Why a frame cannot be written.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum EncodeError {
    /// The peer would refuse it.
    #[error("the frame takes {bytes} bytes, and the link's limit is {limit}")]
    TooLarge {
        /// Its encoded size.
        bytes: usize,
        /// The negotiated limit.
        limit: usize,
    },
    /// The codec does not carry this family of frames.
    #[error("{0} cannot carry this kind of frame")]
    Unsupported(Codec),
}

/// Why bytes are not a frame.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum DecodeError {
    /// There are more of them than the link allows.
    #[error("the frame has {bytes} bytes, and the link's limit is {limit}")]
    TooLarge {
        /// Its size.
        bytes: usize,
        /// The negotiated limit.
        limit: usize,
    },
    /// They break the codec's syntax or the frame's shape.
    #[error("bad {codec} frame: {cause}")]
    Malformed {
        /// The codec that read them.
        codec: Codec,
        /// What is wrong: one short line, without control characters.
        cause: String,
    },
    /// The codec does not carry this family of frames.
    #[error("{0} cannot carry this kind of frame")]
    Unsupported(Codec),
}

impl DecodeError {
    /// A parser's message may quote the input, which the peer chose.
    const MAX_CAUSE_CHARS: usize = 240;

    pub(crate) fn malformed(codec: Codec, cause: impl fmt::Display) -> Self {
        let cause = cause.to_string();
        let printable = |c: char| if c.is_control() { char::REPLACEMENT_CHARACTER } else { c };
        let cause = cause.chars().take(Self::MAX_CAUSE_CHARS).map(printable).collect();
        Self::Malformed { codec, cause }
    }
}

/// A whole frame: a [`plain::Frame`] or a [`native::Envelope`].
pub trait Message: sealed::Message {}

impl Message for plain::Frame {}
impl Message for native::Envelope {}

mod sealed {
    use super::*;

    pub trait Message: Serialize + DeserializeOwned {
        fn encode(&self, codec: Codec) -> Result<Vec<u8>, EncodeError>;
        fn decode(codec: Codec, bytes: Bytes) -> Result<Self, DecodeError>;
    }

    impl Message for plain::Frame {
        fn encode(&self, codec: Codec) -> Result<Vec<u8>, EncodeError> {
            match codec {
                Codec::Json => Ok(json::encode(self, json::ByteArrays)),
                Codec::Protobuf => Err(EncodeError::Unsupported(codec)),
            }
        }

        fn decode(codec: Codec, bytes: Bytes) -> Result<Self, DecodeError> {
            match codec {
                Codec::Json => json::decode(&bytes),
                Codec::Protobuf => Err(DecodeError::Unsupported(codec)),
            }
        }
    }

    impl Message for native::Envelope {
        fn encode(&self, codec: Codec) -> Result<Vec<u8>, EncodeError> {
            match codec {
                Codec::Json => Ok(json::encode(self, json::Base64Strings)),
                Codec::Protobuf => Ok(self.to_protobuf()),
            }
        }

        fn decode(codec: Codec, bytes: Bytes) -> Result<Self, DecodeError> {
            match codec {
                Codec::Json => json::decode(&bytes),
                Codec::Protobuf => Self::from_protobuf(bytes),
            }
        }
    }
}

impl Codec {
    /// Encodes a frame of any size. On a link, use [`Session::encode`](crate::Session::encode).
    pub fn encode<M: Message>(self, message: &M) -> Result<Bytes, EncodeError> {
        message.encode(self).map(Bytes::from)
    }

    /// Decodes a frame of any size. On a link, use [`Session::decode`](crate::Session::decode).
    pub fn decode<M: Message>(self, frame: Bytes) -> Result<M, DecodeError> {
        M::decode(self, frame)
    }

    /// Whether its frames are UTF-8 text.
    pub fn is_text(self) -> bool {
        self == Self::Json
    }
}

impl fmt::Display for Codec {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::Json => "json",
            Self::Protobuf => "protobuf",
        })
    }
}

impl FromStr for Codec {
    type Err = UnknownCodec;

    fn from_str(name: &str) -> Result<Self, UnknownCodec> {
        match name {
            "json" => Ok(Self::Json),
            "protobuf" => Ok(Self::Protobuf),
            _ => Err(UnknownCodec(name.to_owned())),
        }
    }
}
