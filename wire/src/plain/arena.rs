//! The layout of the memory that a [`BlobRef`] points into.
//!
//! Each blob follows a 40-byte header of little-endian fields: the magic number, the version and the
//! header's length in 4, 2 and 2 bytes, then the generation, epoch, length and checksum in 8 each.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::atomic::{Ordering, fence};

use super::{BlobBackend, BlobRef};
use crate::Epoch;

const MAGIC: u32 = u32::from_be_bytes(*b"LZSH");
const VERSION: u16 = 1;

/// A ring of blobs in any region of bytes. When one does not fit before the end, it starts again at
/// the beginning, and the descriptors of those it overwrites stop resolving.
#[derive(Debug)]
pub struct Arena<R> {
    region: R,
    backend: BlobBackend,
    next_offset: usize,
    generation: u64,
    /// Where the blobs that still resolve begin.
    headers: BTreeSet<usize>,
}

/// Why an arena cannot take or give a blob.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum ArenaError {
    /// The blob and its header are larger than the region.
    #[error("a blob of {0} bytes does not fit the arena")]
    TooLarge(usize),
    /// The descriptor is for another kind of memory.
    #[error("the descriptor is for the {0:?} backend")]
    WrongBackend(BlobBackend),
    /// The descriptor reaches past the region.
    #[error("the descriptor points outside the arena")]
    OutOfBounds,
    /// The header there is not the descriptor's.
    #[error("the descriptor is stale: its blob has been overwritten")]
    Stale,
    /// The blob is not what was written.
    #[error("the blob does not match its checksum")]
    Checksum,
}

impl<R: AsRef<[u8]>> Arena<R> {
    /// The bytes before each blob.
    pub const HEADER_BYTES: usize = 40;

    /// Lays an arena over a region, without touching it.
    pub fn new(region: R) -> Self {
        Self {
            region,
            backend: BlobBackend::Shm,
            next_offset: 0,
            generation: 0,
            headers: BTreeSet::new(),
        }
    }

    /// Makes it the Arrow backend, for blobs that are Arrow IPC streams. Each starts a multiple of 8 bytes into the
    /// region, as Arrow needs to read it in place.
    pub fn for_arrow(&mut self) {
        self.backend = BlobBackend::Arrow;
    }

    /// The region.
    pub fn region(&self) -> &[u8] {
        self.region.as_ref()
    }

    /// Checks a descriptor against the header and the checksum, and lends its blob.
    pub fn read(&self, blob: &BlobRef) -> Result<&[u8], ArenaError> {
        Some(self.locate(blob)?)
            .filter(|bytes| fnv1a(bytes) == blob.checksum)
            .ok_or(ArenaError::Checksum)
    }

    /// Checks it against the header alone. A blob's header is always overwritten before its bytes.
    pub fn check_header(&self, blob: &BlobRef) -> Result<(), ArenaError> {
        self.locate(blob).map(drop)
    }

    fn locate(&self, blob: &BlobRef) -> Result<&[u8], ArenaError> {
        if blob.backend != self.backend {
            return Err(ArenaError::WrongBackend(blob.backend));
        }
        let split = || {
            let rest = self.region().get(usize::try_from(blob.offset).ok()?..)?;
            let (header, rest) = rest.split_at_checked(Self::HEADER_BYTES)?;
            Some((header, rest.get(..usize::try_from(blob.len).ok()?)?))
        };
        let (found, bytes) = split().ok_or(ArenaError::OutOfBounds)?;
        if found == header(blob) { Ok(bytes) } else { Err(ArenaError::Stale) }
    }

    /// Where the next blob would go with its header, if it had this many bytes.
    pub fn next_place(&self, bytes: usize) -> Range<usize> {
        let size = Self::HEADER_BYTES.saturating_add(bytes);
        let start = self.next_offset.next_multiple_of(if self.backend == BlobBackend::Arrow {
            8
        } else {
            1
        });
        if size <= self.region().len().saturating_sub(start) {
            start..start + size
        } else {
            0..size
        }
    }

    /// Copies a blob in, and returns its descriptor.
    pub fn write(&mut self, epoch: Epoch, bytes: &[u8]) -> Result<BlobRef, ArenaError>
    where
        R: AsMut<[u8]>,
    {
        let Range { start: offset, end } = self.next_place(bytes.len());
        let region = self.region.as_mut();
        if end > region.len() {
            return Err(ArenaError::TooLarge(bytes.len()));
        }
        // Another process may be reading the blobs that this one replaces.
        while let Some(old) = self
            .headers
            .extract_if(offset.saturating_sub(Self::HEADER_BYTES - 1)..end, |_| true)
            .next()
        {
            region[old..old + Self::HEADER_BYTES].fill(0);
        }
        fence(Ordering::Release);
        let place = &mut region[offset..end];
        self.headers.insert(offset);
        self.generation += 1;
        self.next_offset = end;
        let blob = BlobRef {
            offset: offset as u64,
            len: bytes.len() as u64,
            generation: self.generation,
            epoch,
            checksum: fnv1a(bytes),
            backend: self.backend,
        };
        place[Self::HEADER_BYTES..].copy_from_slice(bytes);
        place[..Self::HEADER_BYTES].copy_from_slice(&header(&blob));
        Ok(blob)
    }
}

fn header(blob: &BlobRef) -> Vec<u8> {
    let lead =
        u64::from(MAGIC) | u64::from(VERSION) << 32 | (Arena::<&[u8]>::HEADER_BYTES as u64) << 48;
    [lead, blob.generation, blob.epoch.get(), blob.len, blob.checksum]
        .map(u64::to_le_bytes)
        .concat()
}

pub(super) fn fnv1a(bytes: &[u8]) -> u64 {
    let mut hasher = fnv::FnvHasher::default();
    std::hash::Hasher::write(&mut hasher, bytes);
    std::hash::Hasher::finish(&hasher)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_descriptor_resolves_only_while_its_blob_is_intact() {
        let mut arena = Arena::new([0; 100]);
        let [first, second] =
            [b"first", b"other"].map(|blob| arena.write(Epoch::ZERO, blob).unwrap());
        assert_eq!(arena.read(&first), Ok(&b"first"[..]));
        arena.write(Epoch::ZERO, b"first").unwrap();
        assert_eq!(arena.read(&first), Err(ArenaError::Stale));
        assert_eq!(
            arena.read(&BlobRef { offset: u64::MAX, ..second }),
            Err(ArenaError::OutOfBounds)
        );
        arena.region[85] ^= 1;
        assert_eq!(arena.read(&second), Err(ArenaError::Checksum));
        assert_eq!(arena.write(Epoch::ZERO, &[0; 61]), Err(ArenaError::TooLarge(61)));
    }
}
