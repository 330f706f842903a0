//! Protocol Buffers. The message types come from `proto/syncline.proto`; the modules here convert
//! between them and the checked types of this crate.

#[rustfmt::skip]
#[allow(dead_code, missing_docs, clippy::all)]
#[path = "protobuf/generated.rs"]
mod pb;

mod census;
mod command;
mod envelope;
mod graph;
mod history;
mod mesh;
mod outcome;
mod question;
mod save;

use std::fmt;

use bytes::Bytes;
use prost::Message as _;

use super::{Codec, DecodeError};
use crate::native::{Cell, Envelope, Json, Save, SnapshotPage};
use crate::plain::Frame;
use crate::{IdempotencyKey, Key, MutatorName, RoomName};

/// Frames, and the parts of them that stores keep, in protobuf.
///
/// Only this crate implements it.
pub trait Protobuf: Sized {
    /// The encoding. Equal values give equal bytes.
    fn to_protobuf(&self) -> Vec<u8>;

    /// Reads and checks an encoding. Byte strings in the result share `bytes`.
    fn from_protobuf(bytes: Bytes) -> Result<Self, DecodeError>;

    /// The same for bytes that this process stored, whose lists may be of any length.
    #[doc(hidden)]
    fn from_own_protobuf(bytes: Bytes) -> Result<Self, DecodeError>;
}

macro_rules! protobuf {
    ($($name:ty: $layout:ident),*) => {$(
        impl Protobuf for $name {
            fn to_protobuf(&self) -> Vec<u8> {
                self.to_pb().encode_to_vec()
            }

            fn from_protobuf(bytes: Bytes) -> Result<Self, DecodeError> {
                census::check(&bytes, &pb::layout::$layout)?;
                Self::from_own_protobuf(bytes)
            }

            fn from_own_protobuf(bytes: Bytes) -> Result<Self, DecodeError> {
                Self::from_pb(prost::Message::decode(bytes).map_err(malformed)?)
            }
        }
    )*};
}

protobuf!(Frame: PLAINFRAME, Envelope: ENVELOPE, Save: SAVE, Cell: CELL, SnapshotPage: SNAPSHOTPAGE);

/// A type that has a counterpart in the `.proto`.
trait Convert: Sized {
    type Pb;

    fn to_pb(&self) -> Self::Pb;
    fn from_pb(pb: Self::Pb) -> Result<Self, DecodeError>;
}

impl<T: Convert> Convert for Vec<T> {
    type Pb = Vec<T::Pb>;

    fn to_pb(&self) -> Self::Pb {
        self.iter().map(T::to_pb).collect()
    }

    fn from_pb(list: Self::Pb) -> Result<Self, DecodeError> {
        let mut converted = Vec::with_capacity(list.len());
        for item in list {
            converted.push(T::from_pb(item)?);
        }
        Ok(converted)
    }
}

impl<T: Convert> Convert for Option<T> {
    type Pb = Option<T::Pb>;

    fn to_pb(&self) -> Self::Pb {
        self.as_ref().map(T::to_pb)
    }

    fn from_pb(field: Self::Pb) -> Result<Self, DecodeError> {
        field.map(T::from_pb).transpose()
    }
}

impl<T: Convert> Convert for Box<T> {
    type Pb = Box<T::Pb>;

    fn to_pb(&self) -> Self::Pb {
        Box::new(T::to_pb(self))
    }

    fn from_pb(field: Self::Pb) -> Result<Self, DecodeError> {
        T::from_pb(*field).map(Self::new)
    }
}

macro_rules! checked_strings {
    ($($name:ty),*) => {$(
        impl Convert for $name {
            type Pb = String;

            fn to_pb(&self) -> String {
                self.as_str().into()
            }

            fn from_pb(text: String) -> Result<Self, DecodeError> {
                text.parse().map_err(malformed)
            }
        }
    )*};
}

checked_strings!(Key, RoomName, IdempotencyKey, MutatorName, Json);

/// Converts a field that proto3 lets a sender omit, but the protocol does not.
fn required<T: Convert>(field: Option<T::Pb>, name: &str) -> Result<T, DecodeError> {
    T::from_pb(field.ok_or_else(|| missing(name))?)
}

fn missing(name: &str) -> DecodeError {
    malformed(format_args!("{name} is missing, or is of a kind that this version does not know"))
}

fn malformed(cause: impl fmt::Display) -> DecodeError {
    DecodeError::malformed(Codec::Protobuf, cause)
}

/// Pairs the variants of one of our enums with those of the same name in the `.proto`.
macro_rules! enumeration {
    ($name:ident { $($variant:ident),* } else $unknown:expr) => {
        impl Convert for $name {
            type Pb = i32;

            fn to_pb(&self) -> i32 {
                match self {
                    $(Self::$variant => pb::$name::$variant.into(),)*
                }
            }

            fn from_pb(number: i32) -> Result<Self, DecodeError> {
                match pb::$name::try_from(number) {
                    $(Ok(pb::$name::$variant) => Ok(Self::$variant),)*
                    _ => $unknown,
                }
            }
        }
    };
}
use enumeration;
