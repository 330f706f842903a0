//! Long frames, in pieces that any gateway lets through.

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use crate::byte_string;

/// A stretch of an encoded envelope. The parts of one travel in order, with nothing between them.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Part {
    /// Counts the envelopes that its sender has cut up on this link.
    pub serial: u64,
    /// Where the stretch starts.
    pub offset: u64,
    /// The size of the whole envelope.
    pub total: u64,
    /// The stretch.
    #[serde(with = "byte_string")]
    pub bytes: Bytes,
}

impl Part {
    /// The stretch at `offset` of an envelope of `total` bytes.
    pub fn new(serial: u64, offset: u64, total: u64, bytes: Bytes) -> Self {
        Self { serial, offset, total, bytes }
    }
}
