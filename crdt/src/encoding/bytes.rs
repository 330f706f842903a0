//! Writing and reading LEB128 integers and byte strings.

use super::ensure;
use crate::{DecodeError, PeerId};

const ENDS_EARLY: DecodeError = DecodeError::BadData("the bytes end early");
const TOO_LARGE: DecodeError = DecodeError::BadData("a number is too large");

/// The bit of a byte that says that another one follows.
const MORE: u8 = 0x80;

#[derive(Debug, Default)]
pub struct Writer(Vec<u8>);

impl Writer {
    pub fn with_capacity(bytes: usize) -> Self {
        Self(Vec::with_capacity(bytes))
    }

    pub fn byte(&mut self, byte: u8) {
        self.0.push(byte);
    }

    pub fn raw(&mut self, bytes: &[u8]) {
        self.0.extend_from_slice(bytes);
    }

    pub fn number(&mut self, number: impl Into<u64>) {
        let mut rest = number.into();
        while rest >= u64::from(MORE) {
            self.byte(rest as u8 | MORE);
            rest >>= 7;
        }
        self.byte(rest as u8);
    }

    pub fn count(&mut self, count: usize) {
        self.number(count as u64);
    }

    pub fn peer(&mut self, peer: PeerId) {
        self.number(peer.get());
    }

    /// Writes `number` as its zigzag distance from `base`, which is short on either side.
    pub fn near(&mut self, base: u64, number: u64) {
        let distance = number.wrapping_sub(base).cast_signed();
        self.number(((distance << 1) ^ (distance >> 63)).cast_unsigned());
    }

    /// Writes bytes after their length.
    pub fn bytes(&mut self, bytes: &[u8]) {
        self.count(bytes.len());
        self.raw(bytes);
    }

    pub fn as_slice(&self) -> &[u8] {
        &self.0
    }

    pub fn into_vec(self) -> Vec<u8> {
        self.0
    }
}

/// The inverse of [`Writer`], method by method.
#[derive(Debug)]
pub struct Reader<'a>(&'a [u8]);

impl<'a> Reader<'a> {
    pub fn new(bytes: &'a [u8]) -> Self {
        Self(bytes)
    }

    #[inline]
    pub fn byte(&mut self) -> Result<u8, DecodeError> {
        self.0.split_off_first().copied().ok_or(ENDS_EARLY)
    }

    #[inline(always)]
    pub fn number(&mut self) -> Result<u64, DecodeError> {
        let mut number = 0;
        for shift in (0..63).step_by(7) {
            let byte = self.byte()?;
            number |= u64::from(byte & !MORE) << shift;
            if byte < MORE {
                return Ok(number);
            }
        }
        match self.byte()? {
            top @ 0..=1 => Ok(number | u64::from(top) << 63),
            _ => Err(TOO_LARGE),
        }
    }

    /// Reads a number that must fit a narrower type.
    #[inline(always)]
    pub fn narrow<T: TryFrom<u64>>(&mut self) -> Result<T, DecodeError> {
        T::try_from(self.number()?).map_err(|_| TOO_LARGE)
    }

    /// Reads the count of items that follow. Each takes a byte at least, which bounds the count.
    #[inline(always)]
    pub fn count(&mut self) -> Result<usize, DecodeError> {
        let count = self.narrow()?;
        if count <= self.0.len() { Ok(count) } else { Err(ENDS_EARLY) }
    }

    #[inline(always)]
    pub fn peer(&mut self) -> Result<PeerId, DecodeError> {
        self.number().map(PeerId::new)
    }

    #[inline]
    pub fn near(&mut self, base: u64) -> Result<u64, DecodeError> {
        let zigzag = self.number()?;
        Ok(base.wrapping_add((zigzag >> 1) ^ (zigzag & 1).wrapping_neg()))
    }

    #[inline(always)]
    pub fn bytes(&mut self) -> Result<&'a [u8], DecodeError> {
        let len = self.narrow()?;
        self.0.split_off(..len).ok_or(ENDS_EARLY)
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    #[inline]
    pub fn finish(&self) -> Result<(), DecodeError> {
        ensure(self.is_empty(), "bytes are left over")
    }
}
