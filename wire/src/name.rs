//! Names, checked once where they enter.

use std::borrow::Borrow;
use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

const MAX_SEGMENTS: usize = 32;

/// Why a string is not a [`Key`] or a [`RoomName`].
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum NameError {
    /// It has no characters.
    #[error("a name cannot be empty")]
    Empty,
    /// It has too many bytes.
    #[error("the name has {bytes} bytes, and the limit is {limit}")]
    TooLong {
        /// Its length.
        bytes: usize,
        /// The most allowed.
        limit: usize,
    },
    /// It has too many `/`-separated segments.
    #[error("the name has more than {MAX_SEGMENTS} segments")]
    TooManySegments,
    /// It starts or ends with `/`, or holds `//`.
    #[error("a name cannot start or end with \"/\", or contain \"//\"")]
    EmptySegment,
    /// It holds a character that such names exclude.
    #[error("the name cannot contain {0:?}")]
    Forbidden(char),
}

fn check_length(name: &str, limit: usize) -> Result<(), NameError> {
    match name.len() {
        0 => Err(NameError::Empty),
        bytes if bytes > limit => Err(NameError::TooLong { bytes, limit }),
        _ => Ok(()),
    }
}

fn check_characters(name: &str, is_forbidden: impl Fn(&char) -> bool) -> Result<(), NameError> {
    name.chars().find(is_forbidden).map_or(Ok(()), |found| Err(NameError::Forbidden(found)))
}

fn check_path(path: &str, limit: usize) -> Result<(), NameError> {
    check_length(path, limit)?;
    let segments = path.as_bytes().split(|byte| *byte == b'/');
    for (index, segment) in segments.enumerate() {
        if segment.is_empty() {
            return Err(NameError::EmptySegment);
        }
        if index == MAX_SEGMENTS {
            return Err(NameError::TooManySegments);
        }
    }
    Ok(())
}

macro_rules! name {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        #[serde(try_from = "String")]
        pub struct $name(SmolStr);

        impl $name {
            /// Checks a name against the bounds.
            pub fn new(name: &str) -> Result<Self, NameError> {
                Self::check(name)?;
                Ok(Self(name.into()))
            }

            /// The name as text.
            #[inline]
            pub fn as_str(&self) -> &str {
                &self.0
            }
        }

        impl FromStr for $name {
            type Err = NameError;

            fn from_str(name: &str) -> Result<Self, NameError> {
                Self::new(name)
            }
        }

        impl TryFrom<String> for $name {
            type Error = NameError;

            fn try_from(name: String) -> Result<Self, NameError> {
                Self::new(&name)
            }
        }

        impl Borrow<str> for $name {
            #[inline]
            fn borrow(&self) -> &str {
                &self.0
            }
        }

        impl AsRef<str> for $name {
            fn as_ref(&self) -> &str {
                &self.0
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
                fmt::Display::fmt(&self.0, formatter)
            }
        }

        /// Quoted and escaped, so that it is safe in a message or on a terminal.
        impl fmt::Debug for $name {
            fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
                fmt::Debug::fmt(&self.0, formatter)
            }
        }
    };
}

name! {
    /// The stable address of a cell or a node, such as `todos/42/title`.
    ///
    /// At most [`Key::MAX_BYTES`] bytes in at most 32 segments, none of them empty.
    Key
}

name! {
    /// The name of a room, such as `team/notes`.
    ///
    /// Shaped like a [`Key`], in at most [`RoomName::MAX_BYTES`] bytes. It has no control
    /// characters, so that lists can hold one a line, and no `*`, which patterns use.
    RoomName
}

name! {
    /// Names a command, an event or a receipt: any text of 1 to 1,024 bytes.
    Id
}

impl Id {
    fn check(id: &str) -> Result<(), NameError> {
        check_length(id, Key::MAX_BYTES)
    }
}

impl Key {
    /// The longest key.
    pub const MAX_BYTES: usize = 1024;

    fn check(name: &str) -> Result<(), NameError> {
        check_path(name, Self::MAX_BYTES)
    }
}

impl RoomName {
    /// The longest room name.
    pub const MAX_BYTES: usize = 255;

    fn check(name: &str) -> Result<(), NameError> {
        check_path(name, Self::MAX_BYTES)?;
        check_characters(name, |c| c.is_control() || *c == '*')
    }
}

name! {
    /// A caller's name for one piece of work, such as a request's UUID. At most 255 bytes.
    IdempotencyKey
}

impl IdempotencyKey {
    fn check(name: &str) -> Result<(), NameError> {
        check_length(name, 255)
    }
}

name! {
    /// The name under which a hub runs one of its app's functions. At most 255 bytes.
    MutatorName
}

impl MutatorName {
    fn check(name: &str) -> Result<(), NameError> {
        check_length(name, 255)
    }
}

name! {
    /// A room's name, or the start of one followed by `*`.
    RoomPattern
}

impl RoomPattern {
    fn check(pattern: &str) -> Result<(), NameError> {
        // A prefix is sound if some name starts with it.
        match pattern.strip_suffix('*') {
            Some(prefix) => RoomName::check(&format!("{prefix}x")),
            None => RoomName::check(pattern),
        }
    }

    /// What comes before the `*`, if there is one.
    pub fn prefix(&self) -> Option<&str> {
        self.0.strip_suffix('*')
    }

    /// Whether it matches a room's name.
    pub fn matches(&self, room: &str) -> bool {
        self.prefix().map_or(*self.0 == *room, |prefix| room.starts_with(prefix))
    }
}

impl From<RoomName> for RoomPattern {
    fn from(room: RoomName) -> Self {
        Self(room.0)
    }
}

name! {
    /// A hub's name for one request for access: up to 64 ASCII letters and digits.
    AdmissionId
}

impl AdmissionId {
    fn check(id: &str) -> Result<(), NameError> {
        check_length(id, 64)?;
        check_characters(id, |c| !c.is_ascii_alphanumeric())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_are_accepted_up_to_their_bounds() {
        assert!(Key::new(&"k".repeat(1024)).is_ok());
        assert!(Key::new(&["k"; 32].join("/")).is_ok());
        let too_long = NameError::TooLong { bytes: 1025, limit: 1024 };
        assert_eq!(Key::new(&"k".repeat(1025)), Err(too_long));
        assert_eq!(Key::new(&["k"; 33].join("/")), Err(NameError::TooManySegments));
    }

    #[test]
    fn empty_segments_are_refused() {
        assert_eq!(Key::new(""), Err(NameError::Empty));
        for key in ["/", "/a", "a/", "a//b"] {
            assert_eq!(Key::new(key), Err(NameError::EmptySegment), "{key}");
        }
    }

    #[test]
    fn room_names_hold_no_line_breaks_or_wildcards() {
        assert_eq!(RoomName::new("a\nb"), Err(NameError::Forbidden('\n')));
        assert_eq!(RoomName::new("team/*"), Err(NameError::Forbidden('*')));
        assert!(RoomName::new("équipe/メモ").is_ok());
    }
}
