//! Frames on a byte stream, each after its length as a little-endian `u32`.

use async_trait::async_trait;
use bytes::{Buf, BufMut, Bytes, BytesMut};
use tokio::io::{AsyncReadExt, AsyncWriteExt, ReadHalf, WriteHalf};

use crate::transport::{STEP_BYTES, failed, shorten};
use crate::{FrameSink, FrameSource, Framing, Socket, Stream, Transport, TransportError};

const PREFIX_BYTES: usize = 4;

/// In place of a length, this says that the rest of the stream is the reason for closing it.
const FAREWELL: u32 = u32::MAX;

/// Smaller frames are gathered, up to this much, into one write.
const GATHER_BYTES: usize = 64 << 10;

/// An open byte stream.
#[derive(Debug)]
pub struct Framed {
    socket: Socket,
    max_frame_bytes: usize,
    gives_reasons: bool,
}

impl Framed {
    /// Frames a stream. It closes without a word, as any lazily-ipc peer expects.
    pub fn new(stream: impl Stream, max_frame_bytes: usize) -> Self {
        Self { socket: Box::new(stream), max_frame_bytes, gives_reasons: false }
    }

    /// Tells the peer why it closes, which only a peer that uses this crate understands.
    #[must_use]
    pub fn giving_reasons(self) -> Self {
        Self { gives_reasons: true, ..self }
    }
}

/// The sending half of a [`Framed`] stream.
#[derive(Debug)]
pub struct FramedSink {
    stream: WriteHalf<Socket>,
    /// What is not written yet, in order. It outlives a cancelled call, so no frame is ever cut short.
    gathered: BytesMut,
    large: Bytes,
    gives_reasons: bool,
}

/// The receiving half of a [`Framed`] stream.
#[derive(Debug)]
pub struct FramedSource {
    stream: ReadHalf<Socket>,
    buffer: BytesMut,
    unreported: usize,
    max_frame_bytes: usize,
}

impl Transport for Framed {
    type Sink = FramedSink;
    type Source = FramedSource;

    fn split(self) -> (FramedSink, FramedSource) {
        let Self { socket, max_frame_bytes, gives_reasons } = self;
        let ((reader, writer), (gathered, large, buffer)) =
            (tokio::io::split(socket), Default::default());
        (
            FramedSink { stream: writer, gathered, large, gives_reasons },
            FramedSource { stream: reader, buffer, unreported: 0, max_frame_bytes },
        )
    }
}

impl FramedSink {
    async fn write_out(&mut self) -> Result<(), TransportError> {
        let mut unwritten = (&mut self.gathered).chain(&mut self.large);
        self.stream.write_all_buf(&mut unwritten).await.map_err(failed)?;
        (self.gathered, self.large) = Default::default();
        Ok(())
    }
}

#[async_trait]
impl FrameSink for FramedSink {
    async fn send(&mut self, frame: Bytes, _: Framing) -> Result<(), TransportError> {
        let too_large =
            TransportError::TooLarge { bytes: frame.len(), limit: FAREWELL as usize - 1 };
        let length = u32::try_from(frame.len()).ok().filter(|length| *length != FAREWELL);
        if !self.large.is_empty() || self.gathered.len() >= GATHER_BYTES {
            self.write_out().await?;
        }
        self.gathered.put_u32_le(length.ok_or(too_large)?);
        match frame.len() < GATHER_BYTES {
            true => self.gathered.extend_from_slice(&frame),
            false => self.large = frame,
        }
        Ok(())
    }

    async fn flush(&mut self) -> Result<(), TransportError> {
        self.write_out().await?;
        self.stream.flush().await.map_err(failed)
    }

    async fn close(&mut self, reason: &str) -> Result<(), TransportError> {
        self.write_out().await?;
        if self.gives_reasons && !reason.is_empty() {
            self.gathered.put_u32_le(FAREWELL);
            self.gathered.extend_from_slice(shorten(reason).as_bytes());
        }
        self.flush().await?;
        self.stream.shutdown().await.map_err(failed)
    }
}

impl FramedSource {
    fn length(&self) -> Option<u32> {
        self.buffer.first_chunk().copied().map(u32::from_le_bytes)
    }

    fn ending(&self) -> TransportError {
        match self.length() {
            Some(FAREWELL) => {
                let reason = String::from_utf8_lossy(&self.buffer[PREFIX_BYTES..]);
                TransportError::Closed(shorten(&reason).to_owned())
            }
            _ if self.buffer.is_empty() => TransportError::Closed(String::new()),
            _ => failed("the stream ended within a frame"),
        }
    }
}

#[async_trait]
impl FrameSource for FramedSource {
    async fn advance(&mut self) -> Result<Option<Bytes>, TransportError> {
        loop {
            let (held, limit) = (self.buffer.len(), self.max_frame_bytes);
            let missing = match self.length().map(|length| (length, length as usize)) {
                Some((FAREWELL, _)) if held >= STEP_BYTES => return Err(self.ending()),
                None | Some((FAREWELL, _)) => 0,
                Some((_, bytes)) if bytes > limit => {
                    return Err(TransportError::TooLarge { bytes, limit });
                }
                Some((_, bytes)) if held - PREFIX_BYTES >= bytes => {
                    self.buffer.advance(PREFIX_BYTES);
                    self.unreported = 0;
                    let frame = self.buffer.split_to(bytes).freeze();
                    if bytes > STEP_BYTES {
                        // The rest would otherwise keep a long frame's memory alive.
                        self.buffer = BytesMut::from(&self.buffer[..]);
                    }
                    return Ok(Some(frame));
                }
                Some(_) if self.unreported >= STEP_BYTES => {
                    self.unreported = 0;
                    return Ok(None);
                }
                Some((_, bytes)) => bytes - (held - PREFIX_BYTES),
            };
            // Memory follows what has arrived, not what a length claims.
            if self.buffer.capacity() - held < missing.clamp(1, STEP_BYTES) {
                self.buffer.reserve(missing.min(held * 16).max(STEP_BYTES));
            }
            match self.stream.read_buf(&mut self.buffer).await {
                Ok(0) => return Err(self.ending()),
                Ok(bytes) => self.unreported += bytes,
                Err(_) if self.length() == Some(FAREWELL) => return Err(self.ending()),
                Err(error) => return Err(failed(error)),
            }
        }
    }
}
