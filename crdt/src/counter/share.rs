//! One peer's part of a counter.

use crate::DecodeError;
use crate::encoding::{Reader, Writer};

/// With totals this small, a sum needs 2³³ peers to overflow: more than memory holds.
const MAX_TOTAL: u128 = 1 << 94;

/// A peer's net total as of its operation `last`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Share {
    last: u64,
    total: i128,
}

impl Share {
    pub fn new(last: u64, total: i128) -> Option<Self> {
        (last > 0 && total.unsigned_abs() <= MAX_TOTAL).then_some(Self { last, total })
    }

    pub fn last(self) -> u64 {
        self.last
    }

    pub fn total(self) -> i128 {
        self.total
    }

    pub fn write(self, writer: &mut Writer) {
        let zigzag = ((self.total << 1) ^ (self.total >> 127)).cast_unsigned();
        writer.number(self.last);
        writer.number(zigzag as u64);
        writer.number((zigzag >> 64) as u64);
    }

    pub fn read(reader: &mut Reader<'_>) -> Result<Self, DecodeError> {
        let last = reader.number()?;
        let zigzag = u128::from(reader.number()?) | u128::from(reader.number()?) << 64;
        let total = ((zigzag >> 1) ^ (zigzag & 1).wrapping_neg()).cast_signed();
        Self::new(last, total).ok_or(DecodeError::BadData("a peer's total is out of range"))
    }
}
