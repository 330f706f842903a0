//! The bytes of a journal: a header, then commits, then zeros.

use bytes::{Buf, BufMut, Bytes};

use crate::{Contents, Lane, StoreError, Write};

const MAGIC: [u8; 8] = *b"SYNCLOBX";
const VERSION: u32 = 1;
pub(super) const HEADER_BYTES: usize = 24;
pub(super) const COMMIT_HEAD_BYTES: usize = 16;
pub(super) const NOTE_BYTES: u64 = 12;
/// What a put takes beside its frame.
pub(super) const PUT_BYTES: usize = 18;

const PUT: u8 = 1;
const ACKNOWLEDGE: u8 = 2;
const TRUNCATE: u8 = 3;

/// A random number that names one file. It is part of each commit's checksum, as is the commit's
/// offset, so bytes inside a frame do not pass for a commit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Salt(pub(super) u64);

fn damaged(problem: impl Into<String>) -> StoreError {
    StoreError::Damaged(problem.into())
}

impl Salt {
    pub(super) fn header(self) -> Vec<u8> {
        let mut header = MAGIC.to_vec();
        header.put_u32_le(VERSION);
        header.put_u64_le(self.0);
        header.put_u32_le(crc32fast::hash(&header));
        header
    }

    pub(super) fn from_header(header: &[u8]) -> Result<Self, StoreError> {
        let mut rest = header
            .strip_prefix(&MAGIC)
            .ok_or_else(|| damaged("the file is not an outbox journal"))?;
        // The version goes first, because a newer one may have another header.
        if let Ok(found) = rest.try_get_u32_le()
            && found > VERSION
        {
            return Err(StoreError::NewerVersion {
                format: "outbox journal",
                found,
                supported: VERSION,
            });
        }
        let salt = rest.try_get_u64_le().ok().map(Self).filter(|salt| salt.header() == header);
        salt.ok_or_else(|| damaged("the journal's header does not match its checksum"))
    }

    /// Says that this file's commits reach `end`.
    pub(super) fn note(self, end: u64) -> Vec<u8> {
        [&end.to_le_bytes()[..], &self.head_sum(end, 0, 0).to_le_bytes()].concat()
    }

    /// What a note says, if it is sound and of this file.
    pub(super) fn noted_end(self, note: &[u8]) -> Option<u64> {
        Some(u64::from_le_bytes(*note.first_chunk()?)).filter(|end| self.note(*end) == note)
    }

    /// The commit of `writes` that can stand at `offset`.
    pub(super) fn commit(self, offset: u64, writes: &[Write]) -> Vec<u8> {
        let mut commit = vec![0; COMMIT_HEAD_BYTES];
        writes.iter().for_each(|write| put_record(&mut commit, write));
        let (mut head, body) = commit.split_at_mut(COMMIT_HEAD_BYTES);
        let (len, sum) = (body.len() as u64, crc32fast::hash(body));
        head.put_u64_le(len);
        head.put_u32_le(sum);
        head.put_u32_le(self.head_sum(offset, len, sum));
        commit
    }

    fn head_sum(self, offset: u64, len: u64, body_sum: u32) -> u32 {
        let fields = [self.0, offset, len, body_sum.into()].map(u64::to_le_bytes);
        crc32fast::hash(fields.as_flattened())
    }

    /// The length and the checksum of a commit's body, if `bytes` start with a sound head.
    fn head(self, offset: u64, bytes: &[u8]) -> Option<(u64, u32)> {
        let mut head = bytes.get(..COMMIT_HEAD_BYTES).filter(|head| !is_blank(head))?;
        let (len, sum) = (head.get_u64_le(), head.get_u32_le());
        (head.get_u32_le() == self.head_sum(offset, len, sum)).then_some((len, sum))
    }

    fn body(self, offset: u64, bytes: &[u8]) -> Option<&[u8]> {
        let (len, sum) = self.head(offset, bytes)?;
        let body = bytes[COMMIT_HEAD_BYTES..].get(..usize::try_from(len).ok()?)?;
        (crc32fast::hash(body) == sum).then_some(body)
    }

    /// Applies the commits in `bytes`, which run from `start` to the end of the file. Returns how
    /// many bytes they take; what follows is blank or torn.
    pub(super) fn replay(
        self,
        start: u64,
        bytes: &[u8],
        contents: &mut Contents,
    ) -> Result<usize, StoreError> {
        let offset = |at: usize| start + at as u64;
        let mut at = 0;
        while let Some(mut body) = self.body(offset(at), &bytes[at..]) {
            at += COMMIT_HEAD_BYTES + body.len();
            while !body.is_empty() {
                contents.apply(&take_record(&mut body)?);
            }
        }
        // A commit starts only after the one before it is synced, so a crash cannot explain a bad
        // one that has a successor.
        let used = bytes.iter().rposition(|byte| *byte != 0).unwrap_or(0);
        if (at + 1..=used).any(|later| self.head(offset(later), &bytes[later..]).is_some()) {
            return Err(damaged(format!(
                "the commit at byte {} does not match its checksum",
                offset(at)
            )));
        }
        Ok(at)
    }
}

pub(super) fn is_blank(bytes: &[u8]) -> bool {
    bytes.iter().all(|byte| *byte == 0)
}

fn put_record(body: &mut Vec<u8>, write: &Write) {
    let (opcode, lane, position) = match write {
        Write::Put { lane, position, .. } => (PUT, lane, position),
        Write::Acknowledge { lane, through } => (ACKNOWLEDGE, lane, through),
        Write::Truncate { lane, from } => (TRUNCATE, lane, from),
    };
    body.put_slice(&[opcode, *lane as u8]);
    body.put_u64_le(*position);
    if let Write::Put { frame, .. } = write {
        body.put_u64_le(frame.len() as u64);
        body.put_slice(frame);
    }
}

fn take_record(body: &mut &[u8]) -> Result<Write, StoreError> {
    let short = || damaged("a record runs past the end of its commit");
    let [opcode, lane] =
        [body.try_get_u8(), body.try_get_u8()].map(|byte| byte.map_err(|_| short()));
    let (opcode, lane) = (opcode?, Lane::from_number(lane?)?);
    let position = body.try_get_u64_le().map_err(|_| short())?;
    match opcode {
        PUT => {
            let len = body.try_get_u64_le().ok().and_then(|len| usize::try_from(len).ok());
            let frame = len.and_then(|len| body.split_off(..len)).ok_or_else(short)?;
            Ok(Write::Put { lane, position, frame: Bytes::copy_from_slice(frame) })
        }
        ACKNOWLEDGE => Ok(Write::Acknowledge { lane, through: position }),
        TRUNCATE => Ok(Write::Truncate { lane, from: position }),
        unknown => Err(damaged(format!("unknown opcode {unknown}"))),
    }
}
