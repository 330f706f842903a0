//! The parts that all encodings share: headers, checksums, integers and compressed blocks.

// `packing` shows these to `syncline-replica` alone.
#[doc(hidden)]
mod block;
#[doc(hidden)]
mod bytes;
mod list;
mod serde;

pub use block::{read_block, write_block};
pub use bytes::{Reader, Writer};
pub(crate) use list::{INCOHERENT, Part, list_delta};

use crate::DecodeError;

/// An encoding. Its tag and its version are the first two bytes.
pub(crate) struct Format {
    name: &'static str,
    tag: u8,
    version: u8,
}

impl Format {
    pub const TEXT_DELTA: Self = Self::new("text delta", b't', 1);
    pub const TEXT_SNAPSHOT: Self = Self::new("text snapshot", b'T', 1);
    pub const COUNTER_DELTA: Self = Self::new("counter delta", b'c', 1);
    pub const COUNTER_SNAPSHOT: Self = Self::new("counter snapshot", b'C', 1);
    pub const SET_DELTA: Self = Self::new("set delta", b's', 1);
    pub const SET_SNAPSHOT: Self = Self::new("set snapshot", b'S', 1);
    pub const MULTI_VALUE_DELTA: Self = Self::new("multi-value register delta", b'v', 1);
    pub const MULTI_VALUE_SNAPSHOT: Self = Self::new("multi-value register snapshot", b'V', 1);
    pub const MAP_DELTA: Self = Self::new("map delta", b'm', 1);
    pub const MAP_SNAPSHOT: Self = Self::new("map snapshot", b'M', 1);
    pub const SEQUENCE_DELTA: Self = Self::new("sequence delta", b'q', 1);
    pub const SEQUENCE_SNAPSHOT: Self = Self::new("sequence snapshot", b'Q', 1);
    pub const TREE_DELTA: Self = Self::new("tree delta", b'n', 1);
    pub const TREE_SNAPSHOT: Self = Self::new("tree snapshot", b'N', 1);
    pub const REGISTER_DELTA: Self = Self::new("register delta", b'r', 1);
    pub const REGISTER_SNAPSHOT: Self = Self::new("register snapshot", b'R', 1);
    pub const RICH_TEXT_DELTA: Self = Self::new("rich text delta", b'f', 1);
    pub const RICH_TEXT_SNAPSHOT: Self = Self::new("rich text snapshot", b'F', 1);
    pub const DOCUMENT_DELTA: Self = Self::new("document delta", b'd', 1);
    pub const DOCUMENT_SNAPSHOT: Self = Self::new("document snapshot", b'D', 1);

    const fn new(name: &'static str, tag: u8, version: u8) -> Self {
        Self { name, tag, version }
    }

    /// A writer that holds the header.
    pub fn writer(&self) -> Writer {
        // Room for a keystroke, the commonest delta by far.
        let mut writer = Writer::with_capacity(32);
        writer.raw(&[self.tag, self.version]);
        writer
    }

    /// Checks the header, and reads on from there.
    #[inline]
    pub fn reader<'a>(&self, bytes: &'a [u8]) -> Result<Reader<'a>, DecodeError> {
        let mut reader = Reader::new(bytes);
        ensure(reader.byte()? == self.tag, "the bytes are of another format")?;
        let found = reader.byte()?;
        if found > self.version {
            return Err(DecodeError::NewerVersion {
                format: self.name,
                found,
                supported: self.version,
            });
        }
        ensure(found > 0, "format versions start at 1")?;
        Ok(reader)
    }

    /// Like [`reader`](Self::reader), for bytes that [`seal`] ended with a checksum.
    pub fn sealed_reader<'a>(&self, bytes: &'a [u8]) -> Result<Reader<'a>, DecodeError> {
        // The header goes first, because a newer version may check its bytes another way.
        self.reader(bytes)?;
        match bytes.split_last_chunk() {
            Some((body, sum)) if crc32fast::hash(body).to_le_bytes() == *sum => self.reader(body),
            _ => Err(DecodeError::Checksum),
        }
    }
}

/// Ends an encoding with the checksum of all of it.
pub(crate) fn seal(mut writer: Writer) -> Vec<u8> {
    let sum = crc32fast::hash(writer.as_slice());
    writer.raw(&sum.to_le_bytes());
    writer.into_vec()
}

/// Refuses the data with `problem` unless the condition `holds`.
pub(crate) fn ensure(holds: bool, problem: &'static str) -> Result<(), DecodeError> {
    if holds { Ok(()) } else { Err(DecodeError::BadData(problem)) }
}
