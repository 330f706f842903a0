//! Blobs that stay in the buffers that they were made in.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering};

use bytes::Bytes;

use super::arena::fnv1a;
use super::{ArenaError, BlobBackend, BlobRef};
use crate::Epoch;

/// The in-process and Arrow backends for peers in one address space. Writing and reading copy nothing, and only writing hashes.
///
/// ```
/// use bytes::Bytes;
/// use syncline_wire::{Epoch, plain::BlobTable};
///
/// let (mut table, image) = (BlobTable::in_process(1 << 20), Bytes::from(vec![7; 100_000]));
/// let blob = table.write(Epoch::new(1), image.clone())?; // Send it as a `Payload::SharedBlob`.
/// assert_eq!(table.read(&blob)?.as_ptr(), image.as_ptr());
/// table.release(Epoch::new(1)); // Once the reader has acknowledged that epoch.
/// assert!(table.read(&blob).is_err());
/// # Ok::<(), syncline_wire::plain::ArenaError>(())
/// ```
#[derive(Debug)]
pub struct BlobTable {
    backend: BlobBackend,
    /// By generation.
    blobs: BTreeMap<u64, (BlobRef, Bytes)>,
    free_bytes: usize,
}

impl BlobTable {
    /// For any bytes, up to this many at a time.
    pub fn in_process(max_bytes: usize) -> Self {
        Self { backend: BlobBackend::InProcess, blobs: BTreeMap::new(), free_bytes: max_bytes }
    }

    /// For Arrow IPC streams. Arrow's `Buffer` converts to and from [`Bytes`] without a copy. Between processes, use an
    /// [`Arena`](super::Arena::for_arrow).
    pub fn arrow(max_bytes: usize) -> Self {
        Self { backend: BlobBackend::Arrow, ..Self::in_process(max_bytes) }
    }

    /// Keeps a blob for a frame of `epoch`, and returns its descriptor. If it does not fit, send it inline.
    pub fn write(&mut self, epoch: Epoch, bytes: Bytes) -> Result<BlobRef, ArenaError> {
        // No other table resolves its descriptors.
        static WRITTEN: AtomicU64 = AtomicU64::new(1);
        self.free_bytes =
            self.free_bytes.checked_sub(bytes.len()).ok_or(ArenaError::TooLarge(bytes.len()))?;
        let generation = WRITTEN.fetch_add(1, Ordering::Relaxed);
        let blob = BlobRef {
            offset: 0,
            len: bytes.len() as u64,
            generation,
            epoch,
            checksum: fnv1a(&bytes),
            backend: self.backend,
        };
        self.blobs.insert(generation, (blob, bytes));
        Ok(blob)
    }

    /// The very bytes that were written, if every field of the descriptor is as it was.
    pub fn read(&self, blob: &BlobRef) -> Result<&Bytes, ArenaError> {
        match self.blobs.get(&blob.generation) {
            _ if blob.backend != self.backend => Err(ArenaError::WrongBackend(blob.backend)),
            Some((held, bytes)) if held == blob => Ok(bytes),
            Some((held, _)) if held.checksum != blob.checksum => Err(ArenaError::Checksum),
            _ => Err(ArenaError::Stale),
        }
    }

    /// Lets go of the blobs of these epochs. A clone that a reader has taken stays good.
    pub fn release(&mut self, through: Epoch) {
        let released = self.blobs.extract_if(.., |_, (blob, _)| blob.epoch <= through);
        self.free_bytes += released.map(|(_, (_, bytes))| bytes.len()).sum::<usize>();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_descriptor_resolves_only_unchanged_and_in_its_own_table() {
        let (mut table, mut other, epoch) =
            (BlobTable::arrow(8), BlobTable::arrow(8), Epoch::new(1));
        let blob = table.write(epoch, "batch".into()).unwrap();
        other.write(epoch, "batch".into()).unwrap();
        assert_eq!(
            (table.read(&blob), other.read(&blob)),
            (Ok(&"batch".into()), Err(ArenaError::Stale))
        );
        assert_eq!(
            BlobTable::in_process(8).read(&blob),
            Err(ArenaError::WrongBackend(BlobBackend::Arrow))
        );
        assert_eq!(table.read(&BlobRef { checksum: 1, ..blob }), Err(ArenaError::Checksum));
        assert_eq!(table.read(&BlobRef { len: 4, ..blob }), Err(ArenaError::Stale));
        assert_eq!(table.write(epoch, "batch".into()), Err(ArenaError::TooLarge(5)));
        table.release(epoch);
        table.write(epoch, "batch".into()).unwrap();
        assert_eq!(table.read(&blob), Err(ArenaError::Stale));
    }
}
