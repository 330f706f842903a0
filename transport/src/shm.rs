//! Large payloads between processes on one machine, through a mapped file.
//!
//! The writer puts each payload in its arena, and sends only the descriptor, in a plain frame on any
//! carrier. The reader maps the same file, and reads the bytes where they are.
//!
//! ```
//! use syncline_transport::shm::{BlobReader, BlobWriter};
//! use syncline_wire::{Codec, Epoch, Session, feature, plain::Payload};
//!
//! # let folder = tempfile::tempdir()?;
//! # let path = folder.path().join("arena"); // On Linux, put it in /dev/shm.
//! let session = Session::preconfigured(Codec::Json, 1 << 20).with_feature(feature::SHARED_BLOB);
//! let mut writer = BlobWriter::create(&path, 1 << 20)?;
//! let payload = writer.payload(&session, Epoch::new(1), vec![7; 100_000].into());
//! assert!(matches!(payload, Payload::SharedBlob(_)));
//!
//! // In the other process. SAFETY: the epoch is released only after the read.
//! let reader = unsafe { BlobReader::open(&path) }?;
//! assert_eq!(reader.read(&payload, <[u8]>::len)?, 100_000);
//! writer.release(Epoch::new(1)); // Once the reader has acknowledged that epoch.
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

#![allow(unsafe_code)]

use std::collections::VecDeque;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::atomic::{Ordering, fence};

use bytes::Bytes;
use memmap2::{Mmap, MmapMut};
use syncline_wire::plain::{Arena, ArenaError, BlobRef, Payload};
use syncline_wire::{Epoch, Session, feature};

/// A smaller payload is cheaper to send than to describe.
const SMALLEST_BLOB_BYTES: usize = 4 << 10;

/// The writing side of an arena. It removes the file when dropped; readers keep what they have mapped.
#[derive(Debug)]
pub struct BlobWriter {
    arena: Arena<MmapMut>,
    /// The blobs that a reader may still want, oldest first.
    lent: VecDeque<BlobRef>,
    path: PathBuf,
}

/// The reading side.
#[derive(Debug)]
pub struct BlobReader {
    arena: Arena<Mmap>,
    file: File,
}

impl BlobWriter {
    /// Makes an arena in a new file, which only this user can open.
    pub fn create(path: impl AsRef<Path>, bytes: usize) -> io::Result<Self> {
        let (path, mut options) = (std::path::absolute(path)?, File::options());
        #[cfg(unix)]
        std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
        let mut file = options.read(true).write(true).create_new(true).open(&path)?;
        // Written out, since a full disk would otherwise show only as a signal when a page is touched.
        let filled = io::copy(&mut io::Read::take(io::repeat(0), bytes as u64), &mut file);
        // SAFETY: the file is new and private, and readers map it read-only, so nothing else writes it.
        let region = filled.and_then(|_| unsafe { MmapMut::map_mut(&file) });
        let region = region.inspect_err(|_| _ = fs::remove_file(&path))?;
        Ok(Self { arena: Arena::new(region), lent: VecDeque::new(), path })
    }

    /// Has it be the [Arrow backend](Arena::for_arrow). Its readers must say so too.
    #[must_use]
    pub fn for_arrow(mut self) -> Self {
        self.arena.for_arrow();
        self
    }

    /// The payload for a frame of `epoch`. It is inline if it is small, if the peer lacks the feature
    /// `shared-blob`, or if the arena has no space that has been [released](Self::release).
    pub fn payload(&mut self, session: &Session, epoch: Epoch, bytes: Bytes) -> Payload {
        let place = self.arena.next_place(bytes.len());
        let overlaps = |blob: &BlobRef| {
            let end = blob.offset + blob.len + Arena::<Mmap>::HEADER_BYTES as u64;
            blob.offset < place.end as u64 && (place.start as u64) < end
        };
        if session.has(feature::SHARED_BLOB)
            && bytes.len() >= SMALLEST_BLOB_BYTES
            && !self.lent.iter().any(overlaps)
            && let Ok(blob) = self.arena.write(epoch, &bytes)
        {
            self.lent.push_back(blob);
            return Payload::SharedBlob(blob);
        }
        Payload::Inline(bytes)
    }

    /// Lets the blobs of these epochs be overwritten.
    pub fn release(&mut self, through: Epoch) {
        self.lent.retain(|blob| blob.epoch > through);
    }
}

impl Drop for BlobWriter {
    fn drop(&mut self) {
        _ = fs::remove_file(&self.path);
    }
}

impl BlobReader {
    /// Maps a writer's file.
    ///
    /// # Safety
    ///
    /// While [`read`](Self::read) lends a blob, nobody may change its bytes or shorten the file. A
    /// [`BlobWriter`] does neither, if it releases an epoch only after the reader is done with it.
    pub unsafe fn open(path: impl AsRef<Path>) -> io::Result<Self> {
        let file = File::open(path)?;
        // SAFETY: the caller vouches for the lent bytes, and `read` checks the length before it looks.
        Ok(Self { arena: Arena::new(unsafe { Mmap::map(&file) }?), file })
    }

    /// Has it read the [Arrow backend](Arena::for_arrow).
    #[must_use]
    pub fn for_arrow(mut self) -> Self {
        self.arena.for_arrow();
        self
    }

    /// Lends a payload's bytes to `read`, without a copy. A descriptor is checked against its header
    /// and checksum first. If the blob is overwritten meanwhile, the result is dropped for an error.
    pub fn read<T>(
        &self,
        payload: &Payload,
        read: impl FnOnce(&[u8]) -> T,
    ) -> Result<T, ArenaError> {
        let blob = match payload {
            Payload::Inline(bytes) => return Ok(read(bytes)),
            Payload::SharedBlob(blob) => blob,
        };
        if !self.file.metadata().is_ok_and(|file| file.len() >= self.arena.region().len() as u64) {
            return Err(ArenaError::OutOfBounds);
        }
        let result = read(self.arena.read(blob)?);
        fence(Ordering::Acquire);
        self.arena.check_header(blob).map(|()| result)
    }
}
