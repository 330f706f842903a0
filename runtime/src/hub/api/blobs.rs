//! Putting and getting blobs.

use std::io;
use std::ops::Range;

use bytes::{Buf, Bytes};
use futures_util::{TryStreamExt, stream};
use http_body_util::{BodyExt, StreamBody};
use http_range_header::parse_range_header;
use hyper::body::Frame;
use hyper::{StatusCode, header};
use serde_json::json;
use syncline_wire::RoomName;
use syncline_wire::native::{Blob, Question, Reason, ReasonCode, Reply};
use tokio::io::{AsyncReadExt, AsyncSeekExt, AsyncWriteExt};

use super::{Answer, Exchange, Problem, json};
use crate::hub::direct::{Direct, Setback};
use crate::hub::http::{respond, with};

const CHUNK_BYTES: usize = 512 << 10;

/// One blob of one room.
struct Place {
    link: Direct,
    room: RoomName,
    blob: Blob,
}

impl Place {
    async fn named(exchange: &mut Exchange) -> Result<Self, Problem> {
        let (room, blob) = (exchange.required("room")?, exchange.required("blob")?);
        Ok(Self { link: exchange.link().await?, room, blob })
    }

    async fn get(&mut self, offset: u64, length: u32) -> Result<Bytes, Setback> {
        match self
            .link
            .ask(Question::GetBlob { room: self.room.clone(), blob: self.blob, offset, length })
            .await?
        {
            Reply::Chunk { chunk } => Ok(chunk),
            _ => Err(Setback::odd()),
        }
    }

    /// Returns how much the hub has then.
    async fn put(&mut self, offset: u64, chunk: Bytes) -> Result<u64, Setback> {
        match self
            .link
            .ask(Question::PutBlob { room: self.room.clone(), blob: self.blob, offset, chunk })
            .await?
        {
            Reply::Held { held, .. } => Ok(held),
            _ => Err(Setback::odd()),
        }
    }

    /// Adds what the hub lacks of a chunk, given that it has `held` bytes. Another upload may be ahead of this.
    async fn add(
        &mut self,
        mut held: u64,
        mut offset: u64,
        mut chunk: Bytes,
    ) -> Result<u64, Problem> {
        while held < offset + chunk.len() as u64 {
            let missing = || {
                Problem::new(
                    StatusCode::CONFLICT,
                    "blob_gap",
                    format_args!("the hub has only {held} bytes of the blob; go on from there"),
                )
            };
            chunk
                .advance(held.checked_sub(offset).ok_or_else(|| missing().member("held", held))?
                    as usize);
            (offset, held) = (held, self.put(held, chunk.clone()).await?);
            if held == offset {
                return Err(Problem::unavailable("the store has not taken the chunk"));
            }
        }
        Ok(held)
    }

    fn answer(&self, held: u64) -> Answer {
        let status = if held == self.blob.size { StatusCode::OK } else { StatusCode::ACCEPTED };
        json(status, &json!({"blob": self.blob, "held": held}))
    }
}

pub(super) async fn get(mut exchange: Exchange) -> Answer {
    let mut place = Place::named(&mut exchange).await?;
    place.get(0, 0).await.map_err(|setback| match setback {
        Setback::Refused(reason) => Problem::new(StatusCode::NOT_FOUND, "not_found", reason.detail),
        other => other.into(),
    })?;
    let (blob, part) = (place.blob, wanted(&exchange, place.blob.size)?);
    let Range { start, end } = part.clone().unwrap_or(0..blob.size);
    let chunks = stream::try_unfold((place, start), move |(mut place, offset)| async move {
        let chunk = match end - offset {
            0 => return Ok(None),
            rest => place
                .get(offset, rest.min(CHUNK_BYTES as u64) as u32)
                .await
                .map_err(io::Error::other)?,
        };
        let offset = offset + chunk.len() as u64;
        if chunk.is_empty() {
            Err(io::ErrorKind::UnexpectedEof.into())
        } else {
            Ok(Some((chunk, (place, offset))))
        }
    });
    let status = if part.is_some() { StatusCode::PARTIAL_CONTENT } else { StatusCode::OK };
    // With the sandbox of every route, these keep a browser from running it as a page or a script.
    let response = respond(
        status,
        "application/octet-stream",
        StreamBody::new(chunks.map_ok(Frame::data)).boxed_unsync(),
    );
    let headers = [
        (header::CONTENT_DISPOSITION, "attachment".into()),
        (header::CONTENT_LENGTH, (end - start).to_string()),
        (header::ACCEPT_RANGES, "bytes".into()),
        (header::ETAG, format!("\"{blob}\"")),
        (header::CACHE_CONTROL, "private, max-age=31536000, immutable".into()),
        (header::VARY, "authorization".into()),
    ];
    let range =
        part.map(|_| (header::CONTENT_RANGE, format!("bytes {start}-{}/{}", end - 1, blob.size)));
    Ok(with(response, headers.into_iter().chain(range)))
}

/// The one range that is asked for. A server may pass over any other form, and send all (RFC 9110, section 14.2).
fn wanted(exchange: &Exchange, size: u64) -> Result<Option<Range<u64>>, Problem> {
    use http_range_header::{EndPosition, StartPosition};
    let ranges = exchange.header(header::RANGE).and_then(|range| parse_range_header(range).ok());
    let Some([range]) = ranges.as_ref().map(|parsed| &*parsed.ranges) else { return Ok(None) };
    let part = match (range.start, range.end) {
        (StartPosition::FromLast(count), _) => size.saturating_sub(count)..size,
        (StartPosition::Index(start), EndPosition::Index(last)) => {
            start..last.saturating_add(1).min(size)
        }
        (StartPosition::Index(start), EndPosition::LastByte) => start..size,
    };
    let outside = || {
        Problem::new(
            StatusCode::RANGE_NOT_SATISFIABLE,
            "bad_range",
            format_args!("the blob has {size} bytes"),
        )
    };
    if part.is_empty() {
        Err(outside().with(header::CONTENT_RANGE, format_args!("bytes */{size}")))
    } else {
        Ok(Some(part))
    }
}

/// Takes a blob whose name is known, or with `Content-Range` a part of it.
pub(super) async fn put(mut exchange: Exchange) -> Answer {
    let mut place = Place::named(&mut exchange).await?;
    let Range { start: mut offset, end } = sent(&exchange, place.blob.size)?;
    let expected = end - offset;
    let wrong_length = || Problem::bad(format_args!("the body must have {expected} bytes"));
    if exchange.length().is_some_and(|length| length != expected) {
        return Err(wrong_length());
    }
    let (mut held, mut buffer) = (place.put(0, Bytes::new()).await?, Vec::new());
    while let Some(chunk) = exchange.chunk().await? {
        buffer.extend(chunk);
        let reached = offset + buffer.len() as u64;
        if reached > end {
            return Err(wrong_length());
        }
        if buffer.len() >= CHUNK_BYTES || reached == end {
            (held, offset) =
                (place.add(held, offset, std::mem::take(&mut buffer).into()).await?, reached);
        }
    }
    if offset == end { place.answer(held) } else { Err(wrong_length()) }
}

/// The part that the body is. `bytes */SIZE` is none, and so only asks how much the hub has.
fn sent(exchange: &Exchange, size: u64) -> Result<Range<u64>, Problem> {
    let Some(range) = exchange.header(header::CONTENT_RANGE) else { return Ok(0..size) };
    let read = |range: &str| match range.split_once('-') {
        Some((start, last)) => Some(start.parse().ok()?..last.parse::<u64>().ok()?.checked_add(1)?)
            .filter(|it| !it.is_empty()),
        None => (range == "*").then_some(0..0),
    };
    let part = range
        .strip_prefix("bytes ")
        .and_then(|range| read(range.strip_suffix(&format!("/{size}"))?));
    part.filter(|part| part.end <= size).ok_or_else(|| {
        Problem::bad(format_args!("Content-Range is bytes FIRST-LAST/{size}, or bytes */{size}"))
    })
}

/// Takes a blob for a client that cannot hash it. The name is known only at the end, so it waits in a file until then.
pub(super) async fn post(mut exchange: Exchange) -> Answer {
    let (room, blob) = (
        exchange.required("room")?,
        Blob { hash: [0; 32], size: exchange.length().unwrap_or_default() },
    );
    let mut place = Place { link: exchange.link().await?, room, blob };
    // A chunk past the end stores nothing, and is refused as that only if the right and the size are in order.
    match place.put(u64::MAX, Bytes::new()).await {
        Err(Setback::Refused(Reason { code: ReasonCode::Invalid, .. })) => {}
        other => _ = other?,
    }
    let no_space =
        |error: io::Error| Problem::unavailable(format_args!("cannot keep the upload: {error}"));
    let (mut file, mut hasher) =
        (tokio::fs::File::from_std(tempfile::tempfile().map_err(no_space)?), blake3::Hasher::new());
    let limit = exchange.shared.limits.blob_bytes.min(exchange.shared.limits.room_blob_bytes);
    while let Some(chunk) = exchange.chunk().await? {
        if hasher.update(&chunk).count() > limit {
            return Err(Reason::new(
                ReasonCode::TooLarge,
                format!("the blob is over the hub's limit of {limit} bytes"),
            )
            .into());
        }
        file.write_all(&chunk).await.map_err(no_space)?;
    }
    file.flush().await.and(file.rewind().await).map_err(no_space)?;
    place.blob = Blob { hash: hasher.finalize().into(), size: hasher.count() };
    let (mut held, mut offset) = (place.put(0, Bytes::new()).await?, 0);
    while held < place.blob.size {
        let mut chunk = vec![0; (place.blob.size - offset).min(CHUNK_BYTES as u64) as usize];
        let length = file.read_exact(&mut chunk).await.map_err(no_space)? as u64;
        (held, offset) = (place.add(held, offset, chunk.into()).await?, offset + length);
    }
    place.answer(held)
}
