//! Plain JSON whose numbers stay exact.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

use compact_str::{CompactString, ToCompactString};
use serde::de::{DeserializeOwned, Error as _};
use serde::ser::Error as _;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::Error;
use serde_json::value::RawValue;

/// What a [`Document`](crate::Document) reads as, and what a mark holds. Values compare as their text does,
/// but for the order of an object's members.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum JsonValue {
    /// `null`.
    #[default]
    Null,
    /// `true` or `false`.
    Bool(bool),
    /// A number.
    Number(JsonNumber),
    /// A string.
    String(String),
    /// An array.
    List(Vec<JsonValue>),
    /// An object.
    Map(BTreeMap<String, JsonValue>),
}

/// A number as it was written, so that none is rounded.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct JsonNumber(CompactString);

impl JsonNumber {
    /// Its digits.
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl JsonValue {
    const MAX_DEPTH: usize = 100;

    /// The JSON form of a value, which may nest 100 levels deep.
    pub fn new(value: &(impl Serialize + ?Sized)) -> Result<Self, Error> {
        Self::from_valid(&serde_json::to_string(value)?, Self::MAX_DEPTH)
    }

    /// Deserializes it.
    pub fn to<T: DeserializeOwned>(&self) -> Result<T, Error> {
        serde_json::from_str(&serde_json::to_string(self)?)
    }

    /// A member of an object.
    pub fn get(&self, name: &str) -> Option<&Self> {
        if let Self::Map(members) = self { members.get(name) } else { None }
    }

    /// The string that it is.
    pub fn as_str(&self) -> Option<&str> {
        if let Self::String(text) = self { Some(text) } else { None }
    }

    /// The number that it is, if the type holds that.
    pub fn as_number<T: FromStr>(&self) -> Option<T> {
        if let Self::Number(number) = self { number.0.parse().ok() } else { None }
    }

    /// Roughly the memory that it takes.
    pub fn size(&self) -> usize {
        size_of::<Self>()
            + match self {
                Self::Null | Self::Bool(_) => 0,
                Self::Number(number) => number.0.len(),
                Self::String(text) => text.len(),
                Self::List(items) => items.iter().map(Self::size).sum(),
                Self::Map(members) => members.iter().map(|(name, it)| name.len() + it.size()).sum(),
            }
    }

    /// Whether its arrays and objects nest no more deeply than this.
    pub(crate) fn fits(&self, levels: usize) -> bool {
        match self {
            Self::List(items) => levels > 0 && items.iter().all(|item| item.fits(levels - 1)),
            Self::Map(members) => levels > 0 && members.values().all(|it| it.fits(levels - 1)),
            _ => true,
        }
    }

    pub(crate) fn parse(json: &str, levels: usize) -> Result<Self, Error> {
        Self::from_valid(serde_json::from_str::<&RawValue>(json)?.get(), levels)
    }

    /// Each level is read as raw text, since serde would round the numbers.
    fn from_valid(json: &str, levels: usize) -> Result<Self, Error> {
        let inner = |raw: &RawValue| Self::from_valid(raw.get(), levels - 1);
        Ok(match json.as_bytes().first() {
            Some(b'[' | b'{') if levels == 0 => {
                return Err(<Error as serde::de::Error>::custom("the JSON nests too deeply"));
            }
            Some(b'[') => {
                let items: Vec<&RawValue> = serde_json::from_str(json)?;
                Self::List(items.into_iter().map(inner).collect::<Result<_, _>>()?)
            }
            Some(b'{') => {
                let members: BTreeMap<String, &RawValue> = serde_json::from_str(json)?;
                let members = members.into_iter().map(|(name, raw)| Ok((name, inner(raw)?)));
                Self::Map(members.collect::<Result<_, Error>>()?)
            }
            Some(b'"') => Self::String(serde_json::from_str(json)?),
            Some(b't' | b'f') => Self::Bool(json == "true"),
            Some(b'n') => Self::Null,
            _ => Self::Number(JsonNumber(json.into())),
        })
    }
}

impl FromStr for JsonValue {
    type Err = Error;

    fn from_str(json: &str) -> Result<Self, Error> {
        Self::parse(json, Self::MAX_DEPTH)
    }
}

impl From<bool> for JsonValue {
    fn from(value: bool) -> Self {
        Self::Bool(value)
    }
}

impl From<&str> for JsonValue {
    fn from(text: &str) -> Self {
        Self::String(text.to_owned())
    }
}

impl From<String> for JsonValue {
    fn from(text: String) -> Self {
        Self::String(text)
    }
}

macro_rules! integers {
    ($($type:ty),*) => {$(
        impl From<$type> for JsonValue {
            fn from(number: $type) -> Self {
                Self::Number(JsonNumber(number.to_compact_string()))
            }
        }
    )*};
}
integers!(i32, i64, i128, u32, u64, usize);

/// One line of JSON.
impl fmt::Display for JsonValue {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&serde_json::to_string(self).map_err(|_| fmt::Error)?)
    }
}

impl fmt::Debug for JsonValue {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, formatter)
    }
}

/// Only `serde_json` takes its numbers as they are.
impl Serialize for JsonValue {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Null => serializer.serialize_unit(),
            Self::Bool(value) => serializer.serialize_bool(*value),
            Self::Number(JsonNumber(digits)) => serde_json::from_str::<&RawValue>(digits)
                .map_err(S::Error::custom)?
                .serialize(serializer),
            Self::String(text) => serializer.serialize_str(text),
            Self::List(items) => items.serialize(serializer),
            Self::Map(members) => members.serialize(serializer),
        }
    }
}

impl<'de> Deserialize<'de> for JsonValue {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let raw = Box::<RawValue>::deserialize(deserializer)?;
        Self::from_valid(raw.get(), Self::MAX_DEPTH).map_err(D::Error::custom)
    }
}
