//! Who may do what: tokens, and the rooms that they cover.

use std::collections::BTreeSet;
use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::Prefixes;
use crate::{RoomName, RoomPattern};

/// A credential for a hub. It prints as `Token(..)`, so that no log or error can show it.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct Token(Arc<str>);

/// Why a string is not a [`Token`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("a token is 1 to {} visible ASCII characters, without spaces", Token::MAX_BYTES)]
#[non_exhaustive]
pub struct BadToken;

impl Token {
    /// The longest token.
    pub const MAX_BYTES: usize = 16 << 10;

    /// The secret itself.
    pub fn expose(&self) -> &str {
        &self.0
    }
}

/// Takes a token as it comes from a file: a byte-order mark and surrounding space are dropped.
impl FromStr for Token {
    type Err = BadToken;

    fn from_str(text: &str) -> Result<Self, BadToken> {
        let token = text.trim_start_matches('\u{feff}').trim();
        let is_sound = (1..=Self::MAX_BYTES).contains(&token.len())
            && token.bytes().all(|byte| byte.is_ascii_graphic());
        is_sound.then(|| Self(token.into())).ok_or(BadToken)
    }
}

impl TryFrom<String> for Token {
    type Error = BadToken;

    fn try_from(text: String) -> Result<Self, BadToken> {
        text.parse()
    }
}

impl fmt::Debug for Token {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("Token(..)")
    }
}

/// Why a hub does not take a token. It is not an outcome: queued saves stay queued.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum TokenFault {
    /// None was presented.
    #[error("the hub needs a token")]
    Missing,
    /// Its time is over.
    #[error("the token has expired")]
    Expired,
    /// It has been revoked.
    #[error("access has been revoked")]
    Revoked,
    /// The hub cannot check it now. The same token may do later.
    #[error("the hub cannot check tokens now")]
    Unchecked,
    /// It names someone other than the replica's owner. Only replicas say this.
    #[error("the token is another principal's")]
    OtherPrincipal = 5,
    /// It is altered, or not for this hub, or the cause is one that this version does not know.
    #[error("the token is not valid on this hub")]
    #[serde(other)]
    Invalid = 4,
}

/// The rooms, and the parts of rooms, that someone may read and write. The default is none.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Rights {
    /// The rooms to read.
    #[serde(skip_serializing_if = "RoomSet::is_empty")]
    pub read: RoomSet,
    /// The rooms to read and write.
    #[serde(skip_serializing_if = "RoomSet::is_empty")]
    pub write: RoomSet,
    /// Rooms, each with a prefix of the keys to read there.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub read_keys: BTreeSet<(RoomPattern, String)>,
    /// The same to read and write.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub write_keys: BTreeSet<(RoomPattern, String)>,
}

/// The prefixes that hold for every room that a name or a pattern stands for.
fn prefixes_in<'a>(
    keys: &'a BTreeSet<(RoomPattern, String)>,
    rooms: &'a str,
) -> impl Iterator<Item = &'a String> {
    keys.iter().filter(move |(pattern, _)| pattern.matches(rooms)).map(|(_, prefix)| prefix)
}

impl Rights {
    /// Adds rooms to read.
    #[must_use]
    pub fn read(mut self, rooms: RoomPattern) -> Self {
        self.read.extend([rooms]);
        self
    }

    /// Adds rooms to read and write.
    #[must_use]
    pub fn write(mut self, rooms: RoomPattern) -> Self {
        self.write.extend([rooms]);
        self
    }

    /// Adds the cells under a prefix to read.
    #[must_use]
    pub fn read_keys(mut self, rooms: RoomPattern, prefix: impl Into<String>) -> Self {
        self.read_keys.insert((rooms, prefix.into()));
        self
    }

    /// Adds the cells under a prefix to read and write.
    #[must_use]
    pub fn write_keys(mut self, rooms: RoomPattern, prefix: impl Into<String>) -> Self {
        self.write_keys.insert((rooms, prefix.into()));
        self
    }

    /// Adds all that others allow.
    pub fn add(&mut self, more: &Self) {
        self.read.extend(more.read.iter().cloned());
        self.write.extend(more.write.iter().cloned());
        self.read_keys.extend(more.read_keys.iter().cloned());
        self.write_keys.extend(more.write_keys.iter().cloned());
    }

    /// Whether they allow reading a whole room.
    pub fn may_read(&self, room: &RoomName) -> bool {
        self.read.contains(room) || self.may_write(room)
    }

    /// Whether they allow writing it.
    pub fn may_write(&self, room: &RoomName) -> bool {
        self.write.contains(room)
    }

    /// The cells of a room that they allow reading.
    pub fn readable(&self, room: &RoomName) -> Prefixes {
        self.readable_in(room.as_str())
    }

    /// Those that they allow writing.
    pub fn writable(&self, room: &RoomName) -> Prefixes {
        self.writable_in(room.as_str())
    }

    fn readable_in(&self, rooms: &str) -> Prefixes {
        if self.read.has(rooms) || self.write.has(rooms) {
            return Prefixes::ALL;
        }
        prefixes_in(&self.read_keys, rooms).chain(prefixes_in(&self.write_keys, rooms)).collect()
    }

    fn writable_in(&self, rooms: &str) -> Prefixes {
        if self.write.has(rooms) {
            Prefixes::ALL
        } else {
            prefixes_in(&self.write_keys, rooms).collect()
        }
    }

    /// Whether they allow all that others do.
    pub fn covers(&self, other: &Self) -> bool {
        other.write.iter().all(|rooms| self.write.covers(rooms))
            && other.read.iter().all(|rooms| self.read.covers(rooms) || self.write.covers(rooms))
            && other
                .write_keys
                .iter()
                .all(|(rooms, keys)| self.writable_in(rooms.as_str()).covers(keys))
            && other
                .read_keys
                .iter()
                .all(|(rooms, keys)| self.readable_in(rooms.as_str()).covers(keys))
    }

    /// The patterns of rooms, of every kind.
    pub fn patterns(&self) -> impl Iterator<Item = &RoomPattern> {
        let parts = self.read_keys.iter().chain(&self.write_keys).map(|(rooms, _)| rooms);
        self.read.iter().chain(self.write.iter()).chain(parts)
    }
}

/// The rooms that any of some patterns match. Single names are looked up, so many stay cheap.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "Vec<RoomPattern>", into = "Vec<RoomPattern>")]
pub struct RoomSet {
    names: BTreeSet<RoomPattern>,
    prefixes: BTreeSet<RoomPattern>,
}

impl RoomSet {
    /// Whether a pattern matches the room.
    pub fn contains(&self, room: &RoomName) -> bool {
        self.has(room.as_str())
    }

    /// Whether it has every room that `pattern` matches.
    pub fn covers(&self, pattern: &RoomPattern) -> bool {
        self.has(pattern.as_str())
    }

    fn has(&self, name: &str) -> bool {
        self.names.contains(name) || self.prefixes.iter().any(|prefix| prefix.matches(name))
    }

    /// Whether it has no pattern.
    pub fn is_empty(&self) -> bool {
        self.names.is_empty() && self.prefixes.is_empty()
    }

    /// The patterns.
    pub fn iter(&self) -> impl Iterator<Item = &RoomPattern> {
        self.names.iter().chain(&self.prefixes)
    }
}

impl Extend<RoomPattern> for RoomSet {
    fn extend<I: IntoIterator<Item = RoomPattern>>(&mut self, patterns: I) {
        for pattern in patterns {
            let set = if pattern.prefix().is_some() { &mut self.prefixes } else { &mut self.names };
            set.insert(pattern);
        }
    }
}

impl From<Vec<RoomPattern>> for RoomSet {
    fn from(patterns: Vec<RoomPattern>) -> Self {
        let mut set = Self::default();
        set.extend(patterns);
        set
    }
}

impl From<RoomSet> for Vec<RoomPattern> {
    fn from(set: RoomSet) -> Self {
        set.names.into_iter().chain(set.prefixes).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_set_covers_only_what_lies_within_its_patterns() {
        let set = RoomSet::from(["team/*", "solo"].map(|text| text.parse().unwrap()).to_vec());
        for within in ["team/a", "team/a/b", "team/*", "team/a*", "solo"] {
            assert!(set.covers(&within.parse().unwrap()), "{within}");
        }
        for beyond in ["team", "team*", "teams/a", "solo*", "solo/a", "*"] {
            assert!(!set.covers(&beyond.parse().unwrap()), "{beyond}");
        }
    }

    #[test]
    fn rights_by_key_cover_only_what_lies_within_their_rooms_and_prefixes() {
        let rooms = |pattern: &str| pattern.parse().unwrap();
        let ours =
            Rights::default().read_keys(rooms("team/*"), "a/").write_keys(rooms("solo"), "b/");
        let covers = |pattern, prefix| {
            let none = Rights::default;
            [none().read_keys(rooms(pattern), prefix), none().write_keys(rooms(pattern), prefix)]
                .map(|it| ours.covers(&it))
        };
        assert_eq!(covers("team/x*", "a/b"), [true, false]);
        assert_eq!(covers("solo", "b/"), [true, true]);
        for (pattern, prefix) in [("team*", "a/"), ("team/x", "a"), ("solo*", "b/"), ("solo", "a/")]
        {
            assert_eq!(covers(pattern, prefix), [false, false], "{pattern} {prefix}");
        }
        assert!(!ours.covers(&Rights::default().read(rooms("solo"))));
    }

    #[test]
    fn a_token_is_read_as_files_hold_it_and_never_printed() {
        let token: Token = "\u{feff}s3cret\r\n".parse().unwrap();
        assert_eq!((token.expose(), &*format!("{token:?}")), ("s3cret", "Token(..)"));
        for bad in ["", "two words", "a\nb", "é", &"x".repeat(Token::MAX_BYTES + 1)] {
            assert_eq!(bad.parse::<Token>(), Err(BadToken));
        }
    }
}
