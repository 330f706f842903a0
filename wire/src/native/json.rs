//! JSON values, kept as text so that numbers stay exact.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use serde::de::{Error as _, IgnoredAny};
use serde::ser::Error as _;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::value::RawValue;

/// One valid JSON value, as its author wrote it but for whitespace and needless escapes.
///
/// Numbers are never parsed, so integers beyond 2^53 and long decimals come back unchanged.
/// Values compare as their text does.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Json(Arc<str>);

/// Why text or a value is not a [`Json`].
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum JsonError {
    /// It breaks JSON's syntax, or does not fit the wanted type.
    #[error(transparent)]
    Invalid(#[from] serde_json::Error),
    /// Its arrays and objects nest too deeply.
    #[error("the JSON nests more than {} levels deep", Json::MAX_DEPTH)]
    TooDeep,
}

impl Json {
    /// The deepest nesting. It leaves room for a frame around the value within the 128 levels
    /// that common parsers allow.
    pub const MAX_DEPTH: usize = 100;

    /// Serializes a value.
    pub fn new(value: &(impl Serialize + ?Sized)) -> Result<Self, JsonError> {
        Self::from_valid(&serde_json::to_string(value)?)
    }

    /// The value `null`.
    pub fn null() -> Self {
        Self("null".into())
    }

    /// Takes back what [`as_str`](Self::as_str) gave, without checking it.
    #[doc(hidden)]
    pub fn from_own(json: &str) -> Self {
        Self(json.into())
    }

    /// Deserializes the value.
    pub fn to<'a, T: Deserialize<'a>>(&'a self) -> Result<T, JsonError> {
        Ok(serde_json::from_str(&self.0)?)
    }

    /// The value as one line of text.
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// For serde's `deserialize_with`: reads an optional field in which `null` is a value.
    #[doc(hidden)]
    pub fn even_null<'de, D: Deserializer<'de>>(input: D) -> Result<Option<Self>, D::Error> {
        Self::deserialize(input).map(Some)
    }

    /// Drops the whitespace between tokens, spells each string one way, and measures the depth on the way.
    fn from_valid(json: &str) -> Result<Self, JsonError> {
        let (mut compact, mut copied) = (String::new(), 0);
        let mut depth = 0;
        let mut bytes = json.bytes().enumerate();
        while let Some((at, byte)) = bytes.next() {
            match byte {
                b'"' => {
                    if let Some(end) = skip_string(&mut bytes) {
                        let string: String = serde_json::from_str(&json[at..=end])?;
                        compact.push_str(&json[copied..at]);
                        compact.push_str(&serde_json::to_string(&string)?);
                        copied = end + 1;
                    }
                }
                b'[' | b'{' if depth == Self::MAX_DEPTH => return Err(JsonError::TooDeep),
                b'[' | b'{' => depth += 1,
                b']' | b'}' => depth -= 1,
                b' ' | b'\t' | b'\r' | b'\n' => {
                    compact.push_str(&json[copied..at]);
                    copied = at + 1;
                }
                _ => {}
            }
        }
        Ok(Self(match copied {
            0 => json.into(),
            _ => (compact + &json[copied..]).into(),
        }))
    }
}

/// Moves past a string. Returns where it ends if it has an escape that might be spelled otherwise.
fn skip_string(bytes: &mut impl Iterator<Item = (usize, u8)>) -> Option<usize> {
    let mut has_choice = false;
    while let Some((at, byte)) = bytes.next() {
        match byte {
            b'"' => return has_choice.then_some(at),
            b'\\' => has_choice |= matches!(bytes.next(), Some((_, b'u' | b'/'))),
            _ => {}
        }
    }
    None
}

impl FromStr for Json {
    type Err = JsonError;

    fn from_str(json: &str) -> Result<Self, JsonError> {
        serde_json::from_str::<IgnoredAny>(json)?;
        Self::from_valid(json)
    }
}

impl fmt::Display for Json {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.0)
    }
}

impl fmt::Debug for Json {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.0)
    }
}

/// With `serde_json` the value is written in place. A binary format gets its text.
impl Serialize for Json {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if !serializer.is_human_readable() {
            return serializer.serialize_str(&self.0);
        }
        serde_json::from_str::<&RawValue>(&self.0).map_err(S::Error::custom)?.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Json {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        if !deserializer.is_human_readable() {
            return String::deserialize(deserializer)?.parse().map_err(D::Error::custom);
        }
        Self::from_valid(Box::<RawValue>::deserialize(deserializer)?.get())
            .map_err(D::Error::custom)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn compact(json: &str) -> String {
        json.parse::<Json>().unwrap().to_string()
    }

    #[test]
    fn numbers_stay_exact() {
        let numbers = "[123456789012345678901234567890,0.10000000000000000000001,1e999,-0]";
        assert_eq!(compact(numbers), numbers);
    }

    #[test]
    fn whitespace_goes_only_between_tokens() {
        assert_eq!(compact(" {\r\n\t\"a b\" : \"\\\" [ \\\\\" } "), r#"{"a b":"\" [ \\"}"#);
    }

    #[test]
    fn an_escaped_string_equals_the_plain_one() {
        assert_eq!(compact(r#"{"\u00e4\/": "\ud83d\ude00\u000a"}"#), r#"{"ä/":"😀\n"}"#);
        assert!(r#""\ud83d""#.parse::<Json>().is_err());
    }

    #[test]
    fn nesting_is_limited() {
        let nested = |depth| "[".repeat(depth) + &"]".repeat(depth);
        assert!(nested(100).parse::<Json>().is_ok());
        assert!(matches!(nested(101).parse::<Json>(), Err(JsonError::TooDeep)));
        assert!(matches!(nested(1_000_000).parse::<Json>(), Err(JsonError::TooDeep)));
    }

    #[test]
    fn anything_but_one_value_is_refused() {
        for text in ["", "hello", "1 2", "{\"a\":}", "]"] {
            assert!(text.parse::<Json>().is_err(), "{text}");
        }
    }
}
