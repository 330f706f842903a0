//! A link within one process.

use async_trait::async_trait;
use bytes::Bytes;
use syncline_wire::DEFAULT_MAX_FRAME_BYTES;
use tokio::sync::mpsc;

use crate::{FrameSink, FrameSource, Framing, Transport, TransportError};

/// How many unread frames make the sender wait.
pub(crate) const WINDOW_FRAMES: usize = 64;

pub(crate) type Item = Result<Bytes, TransportError>;

/// One end of a link within the process.
#[derive(Debug)]
pub struct Memory(MemorySink, MemorySource);

/// The sending half of a [`Memory`] link.
#[derive(Debug)]
pub struct MemorySink {
    channel: Option<mpsc::Sender<Item>>,
    max_frame_bytes: usize,
}

/// The receiving half of a [`Memory`] link.
#[derive(Debug)]
pub struct MemorySource(mpsc::Receiver<Item>);

/// Both ends of a new link, with the default frame limit.
pub fn pair() -> (Memory, Memory) {
    pair_with_limit(DEFAULT_MAX_FRAME_BYTES)
}

/// Both ends of a new link. As on a network, it is the receiver that refuses a larger frame.
pub fn pair_with_limit(max_frame_bytes: usize) -> (Memory, Memory) {
    let (to_right, from_left) = mpsc::channel(WINDOW_FRAMES);
    let (to_left, from_right) = mpsc::channel(WINDOW_FRAMES);
    let end = |sender, receiver| {
        Memory(MemorySink { channel: Some(sender), max_frame_bytes }, MemorySource(receiver))
    };
    (end(to_right, from_right), end(to_left, from_left))
}

/// One end of a link, and the bare channels of the other.
#[cfg(feature = "ffi")]
pub(crate) fn with_raw_end(
    max_frame_bytes: usize,
) -> (Memory, mpsc::Sender<Item>, mpsc::Receiver<Item>) {
    let (ours, Memory(sink, source)) = pair_with_limit(max_frame_bytes);
    (ours, sink.channel.expect("it is not closed yet"), source.0)
}

impl Transport for Memory {
    type Sink = MemorySink;
    type Source = MemorySource;

    fn split(self) -> (MemorySink, MemorySource) {
        (self.0, self.1)
    }
}

fn gone() -> TransportError {
    TransportError::Closed(String::new())
}

#[async_trait]
impl FrameSink for MemorySink {
    async fn send(&mut self, frame: Bytes, _: Framing) -> Result<(), TransportError> {
        let (bytes, limit) = (frame.len(), self.max_frame_bytes);
        let item =
            if bytes <= limit { Ok(frame) } else { Err(TransportError::TooLarge { bytes, limit }) };
        self.channel.as_ref().ok_or_else(gone)?.send(item).await.map_err(|_| gone())
    }

    async fn flush(&mut self) -> Result<(), TransportError> {
        Ok(())
    }

    async fn close(&mut self, reason: &str) -> Result<(), TransportError> {
        let channel = self.channel.take().ok_or_else(gone)?;
        channel.send(Err(TransportError::Closed(reason.to_owned()))).await.map_err(|_| gone())
    }
}

#[async_trait]
impl FrameSource for MemorySource {
    async fn advance(&mut self) -> Result<Option<Bytes>, TransportError> {
        self.0.recv().await.unwrap_or_else(|| Err(gone())).map(Some)
    }
}
