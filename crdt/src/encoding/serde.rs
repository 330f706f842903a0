//! Serde for every replica and delta, by way of their compact encodings. A replica is its peer and
//! its snapshot; a delta is its bytes.

use std::hash::Hash;

use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_bytes::ByteBuf;

use crate::*;

macro_rules! serde {
    ($([$($generics:tt)*] $replica:ty, $delta:ty;)*) => {$(
        impl<$($generics)*> Serialize for $replica {
            fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                (Crdt::peer(self), ByteBuf::from(Crdt::encode(self))).serialize(serializer)
            }
        }

        impl<'de, $($generics)*> Deserialize<'de> for $replica {
            fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                let (peer, snapshot): (PeerId, ByteBuf) = Deserialize::deserialize(deserializer)?;
                Crdt::decode(peer, &snapshot).map_err(D::Error::custom)
            }
        }

        impl<$($generics)*> Serialize for $delta {
            fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.serialize_bytes(&Delta::encode(self))
            }
        }

        impl<'de, $($generics)*> Deserialize<'de> for $delta {
            fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                Delta::decode(&ByteBuf::deserialize(deserializer)?).map_err(D::Error::custom)
            }
        }
    )*};
}

serde! {
    [] Text, TextDelta;
    [] Counter, CounterDelta;
    [] Tree, TreeDelta;
    [] RichText, RichTextDelta;
    [] Document, DocumentDelta;
    [T: Element] Sequence<T>, SequenceDelta<T>;
    [T: Element] LwwRegister<T>, LwwRegisterDelta<T>;
    [T: Element] MvRegister<T>, MvRegisterDelta<T>;
    [T: Element + Eq + Hash] OrSet<T>, SetDelta<T>;
    [K: Element + Eq + Hash, V: Element] LwwMap<K, V>, MapDelta<K, V>;
}
