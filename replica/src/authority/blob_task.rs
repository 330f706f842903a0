//! A link's work on blobs: who may ask for it, and how its result is answered.

use std::time::Duration;

use bytes::Bytes;
use syncline_wire::RoomName;
use syncline_wire::native::{Blob, Prefixes, Reason, ReasonCode, Reply};

use super::access::Caller;
use super::admission::Registry;
use super::rate_limit::later;
use crate::Limits;
use crate::limits::OVERHEAD_BYTES;
use crate::store::StorageError;

/// Work for the store of blobs.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct BlobTask {
    /// The room that the blob belongs to.
    pub room: RoomName,
    /// The blob.
    pub blob: Blob,
    /// Where to start.
    pub offset: u64,
    /// What to do there.
    pub work: BlobWork,
    pub(crate) nonce: u64,
    /// What its asker must be able to read when it is done: the whole room, cells of which one names the blob, or nothing if
    /// they have sent it.
    pub(crate) needs: Prefixes,
    /// If it is for a receipt: the task that waits for that, and its result.
    pub(crate) sequel: Option<Box<(BlobTask, BlobResult)>>,
}

/// What a [`BlobTask`] does.
#[derive(Clone, Debug)]
pub enum BlobWork {
    /// Add this, which may be nothing, if the store has the blob just up to the offset.
    Put(Bytes),
    /// Read up to this many bytes.
    Get(usize),
}

/// How a [`BlobTask`] went.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum BlobResult {
    /// The store has this much of the blob, and not all.
    Partial(u64),
    /// It has all of it on disk, and has checked the hash.
    Whole,
    /// It had all of it, and dropped it since the hash was another.
    Mismatch,
    /// The room has no space for it.
    NoSpace,
    /// What was read.
    Chunk(Bytes),
    /// There is nothing to read.
    Missing,
}

impl BlobTask {
    pub(crate) fn new(
        room: RoomName,
        (blob, offset): (Blob, u64),
        work: BlobWork,
        nonce: u64,
    ) -> Self {
        Self { room, blob, offset, work, nonce, needs: Prefixes::ALL, sequel: None }
    }

    pub(crate) fn brings_content(&self) -> bool {
        matches!(&self.work, BlobWork::Put(chunk) if !chunk.is_empty())
    }

    /// What it counts for in its link's backlog.
    pub(crate) fn size(&self) -> usize {
        4 * OVERHEAD_BYTES + if let BlobWork::Put(chunk) = &self.work { chunk.len() } else { 0 }
    }

    /// Why the store is not asked, if there is a reason.
    pub(crate) fn objection(
        &self,
        caller: &Caller,
        registry: &Registry,
        limits: &Limits,
        hold: Option<&str>,
    ) -> Option<Reply> {
        let (Self { room, blob, offset, .. }, limit) = (self, limits.blob_bytes);
        match &self.work {
            BlobWork::Get(_) => (!registry.may_read(caller, room)).then(no_such_room),
            _ if registry.writable(caller, room).is_empty() => Some(refusal(
                ReasonCode::Forbidden,
                "there is no such room that this token may write",
            )),
            _ if blob.size > limit => Some(refusal(
                ReasonCode::TooLarge,
                format!("the blob has {} bytes, and the hub's limit is {limit}", blob.size),
            )),
            BlobWork::Put(chunk) if offset.saturating_add(chunk.len() as u64) > blob.size => {
                Some(refusal(ReasonCode::Invalid, "the chunk reaches past the end of its blob"))
            }
            BlobWork::Put(_) => hold.map(|reason| later(Duration::from_secs(1), reason)),
        }
    }

    /// For an asker that may now read these cells.
    pub(crate) fn reply(
        &self,
        result: Result<BlobResult, StorageError>,
        readable: &Prefixes,
        limits: &Limits,
    ) -> Reply {
        match result {
            _ if readable.is_empty() => no_such_room(),
            Ok(BlobResult::Partial(held)) => Reply::Held { held, whole: false },
            Ok(BlobResult::Whole) => Reply::Held { held: self.blob.size, whole: true },
            Ok(BlobResult::Chunk(chunk)) => Reply::Chunk { chunk },
            Ok(BlobResult::Mismatch) => refusal(
                ReasonCode::Invalid,
                "the blob does not match its hash, which must be BLAKE3; if an earlier upload had begun it, send it again",
            ),
            Ok(BlobResult::NoSpace) => refusal(
                ReasonCode::RoomFull,
                format!("the room's blobs are at their quota of {} bytes", limits.room_blob_bytes),
            ),
            Ok(BlobResult::Missing) => {
                refusal(ReasonCode::MissingBlob, "the hub has no such blob in the room")
            }
            Err(error) => later(Duration::from_secs(1), error.to_string()),
        }
    }
}

pub(crate) fn no_such_room() -> Reply {
    refusal(ReasonCode::Forbidden, "there is no such room for this token")
}

fn refusal(code: ReasonCode, detail: impl Into<String>) -> Reply {
    Reply::Refused(Reason::new(code, detail))
}
