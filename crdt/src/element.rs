//! What sets and registers can hold.

use std::borrow::Cow;
use std::fmt::Debug;

/// A value with a byte form. Equal values must have equal bytes, and unequal ones unequal bytes.
pub trait Element: Clone + Debug {
    /// The byte form.
    fn to_bytes(&self) -> Cow<'_, [u8]>;

    /// The value with this byte form, if there is one.
    fn from_bytes(bytes: &[u8]) -> Option<Self>;
}

impl Element for Vec<u8> {
    fn to_bytes(&self) -> Cow<'_, [u8]> {
        self.into()
    }

    fn from_bytes(bytes: &[u8]) -> Option<Self> {
        Some(bytes.to_vec())
    }
}

impl Element for String {
    fn to_bytes(&self) -> Cow<'_, [u8]> {
        self.as_bytes().into()
    }

    fn from_bytes(bytes: &[u8]) -> Option<Self> {
        str::from_utf8(bytes).ok().map(Self::from)
    }
}

/// Little-endian, without the zeros at the end.
impl Element for u64 {
    fn to_bytes(&self) -> Cow<'_, [u8]> {
        self.to_le_bytes()[..8 - self.leading_zeros() as usize / 8].to_vec().into()
    }

    fn from_bytes(bytes: &[u8]) -> Option<Self> {
        let mut padded = [0; 8];
        padded.get_mut(..bytes.len())?.copy_from_slice(bytes);
        (bytes.last() != Some(&0)).then_some(Self::from_le_bytes(padded))
    }
}

/// As the number 0 or 1.
impl Element for bool {
    fn to_bytes(&self) -> Cow<'_, [u8]> {
        Cow::Borrowed(if *self { &[1] } else { &[] })
    }

    fn from_bytes(bytes: &[u8]) -> Option<Self> {
        matches!(bytes, [] | [1]).then_some(!bytes.is_empty())
    }
}

/// No bytes.
impl Element for () {
    fn to_bytes(&self) -> Cow<'_, [u8]> {
        Cow::Borrowed(&[])
    }

    fn from_bytes(bytes: &[u8]) -> Option<Self> {
        bytes.is_empty().then_some(())
    }
}

/// No bytes, or a 1 and the value's.
impl<T: Element> Element for Option<T> {
    fn to_bytes(&self) -> Cow<'_, [u8]> {
        self.as_ref().map_or(Vec::new(), |value| [&[1], &*value.to_bytes()].concat()).into()
    }

    fn from_bytes(bytes: &[u8]) -> Option<Self> {
        match bytes {
            [] => Some(None),
            [1, value @ ..] => T::from_bytes(value).map(Some),
            _ => None,
        }
    }
}
