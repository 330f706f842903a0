//! Lengths in each of the units that editors count in.

use std::iter::Sum;
use std::ops::Add;

use serde::{Deserialize, Serialize};

/// What an offset or a length counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Unit {
    /// Unicode scalars, as Rust's `char` and Python's strings do.
    Scalar,
    /// Bytes of UTF-8, as Rust's `str` does.
    Utf8,
    /// Code units of UTF-16, as JavaScript and the Language Server Protocol do.
    Utf16,
}

/// The length of some text in every unit. None is greater than the bytes, so all fit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Size {
    pub scalars: u32,
    pub utf8: u32,
    pub utf16: u32,
}

impl Size {
    pub fn get(self, unit: Unit) -> usize {
        match unit {
            Unit::Scalar => self.scalars as usize,
            Unit::Utf8 => self.utf8 as usize,
            Unit::Utf16 => self.utf16 as usize,
        }
    }
}

impl Add for Size {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            scalars: self.scalars + other.scalars,
            utf8: self.utf8 + other.utf8,
            utf16: self.utf16 + other.utf16,
        }
    }
}

impl Sum for Size {
    fn sum<I: Iterator<Item = Self>>(sizes: I) -> Self {
        sizes.fold(Self::default(), Self::add)
    }
}
