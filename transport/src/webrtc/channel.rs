//! Frames as the messages of a data channel.

use async_trait::async_trait;
use bytes::{Bytes, BytesMut};
use tokio::sync::{mpsc, oneshot};

use crate::transport::{failed, shorten};
use crate::{FrameSink, FrameSource, Framing, Transport, TransportError};

/// A larger message stalls the channels of other lazily peers.
const PLAIN_MESSAGE_BYTES: usize = 65_536;

/// Every browser takes a message of this size, with the byte before it.
const FRAGMENT_BYTES: usize = (16 << 10) - 1;

/// The first byte of each message on a channel that fragments.
const LAST: u8 = 0;
const MORE: u8 = 1;
const FAREWELL: u8 = 2;

pub(super) enum Outgoing {
    /// It is binary, unless this says otherwise.
    Message(Bytes, Framing),
    /// Closes once all before it has arrived. The sender is dropped then, or told why it has not.
    Close(oneshot::Sender<TransportError>),
}

pub(super) type Incoming = Result<Bytes, TransportError>;

/// An open data channel.
#[derive(Debug)]
pub struct DataChannel(ChannelSink, ChannelSource);

/// The sending half of a [`DataChannel`].
#[derive(Debug)]
pub struct ChannelSink {
    messages: mpsc::Sender<Outgoing>,
    fragments: bool,
    /// The rest of a frame whose sending was cancelled.
    rest: Option<Bytes>,
}

/// The receiving half of a [`DataChannel`].
#[derive(Debug)]
pub struct ChannelSource {
    messages: mpsc::Receiver<Incoming>,
    /// Set if the channel fragments.
    partial: Option<BytesMut>,
    binding: Vec<u8>,
    max_frame_bytes: usize,
}

impl DataChannel {
    pub(super) fn new(
        (outgoing, incoming): (mpsc::Sender<Outgoing>, mpsc::Receiver<Incoming>),
        fragments: bool,
        binding: Vec<u8>,
        max_frame_bytes: usize,
    ) -> Self {
        let source = ChannelSource {
            messages: incoming,
            partial: fragments.then(BytesMut::new),
            binding,
            max_frame_bytes,
        };
        Self(ChannelSink { messages: outgoing, fragments, rest: None }, source)
    }

    /// Whether it takes frames of any size, as a native link needs.
    pub fn fragments(&self) -> bool {
        self.0.fragments
    }
}

impl Transport for DataChannel {
    type Sink = ChannelSink;
    type Source = ChannelSource;

    fn split(self) -> (ChannelSink, ChannelSource) {
        (self.0, self.1)
    }
}

fn gone<E>(_: E) -> TransportError {
    TransportError::Closed(String::new())
}

fn marked(mark: u8, bytes: &[u8]) -> Outgoing {
    Outgoing::Message([&[mark], bytes].concat().into(), Framing::Binary)
}

#[async_trait]
impl FrameSink for ChannelSink {
    async fn send(&mut self, frame: Bytes, framing: Framing) -> Result<(), TransportError> {
        if self.fragments {
            self.flush().await?;
            self.rest = Some(frame);
            return self.flush().await;
        }
        if frame.len() > PLAIN_MESSAGE_BYTES {
            return Err(TransportError::TooLarge {
                bytes: frame.len(),
                limit: PLAIN_MESSAGE_BYTES,
            });
        }
        self.messages.send(Outgoing::Message(frame, framing)).await.map_err(gone)
    }

    async fn flush(&mut self) -> Result<(), TransportError> {
        while let Some(rest) = &mut self.rest {
            let place = self.messages.reserve().await.map_err(gone)?;
            let fragment = rest.split_to(rest.len().min(FRAGMENT_BYTES));
            let is_last = self.rest.take_if(|rest| rest.is_empty()).is_some();
            place.send(marked(if is_last { LAST } else { MORE }, &fragment));
        }
        Ok(())
    }

    async fn close(&mut self, reason: &str) -> Result<(), TransportError> {
        self.flush().await?;
        if self.fragments {
            self.messages.send(marked(FAREWELL, shorten(reason).as_bytes())).await.map_err(gone)?;
        }
        let (done, is_done) = oneshot::channel();
        self.messages.send(Outgoing::Close(done)).await.map_err(gone)?;
        // The peer may hang up on reading the reason, before it has acknowledged it.
        is_done.await.map_or(Ok(()), Err)
    }
}

#[async_trait]
impl FrameSource for ChannelSource {
    fn binding(&self) -> &[u8] {
        &self.binding
    }

    async fn advance(&mut self) -> Result<Option<Bytes>, TransportError> {
        let message = self.messages.recv().await.ok_or(()).map_err(gone)??;
        let limit = self.max_frame_bytes;
        let check = |bytes| {
            if bytes > limit { Err(TransportError::TooLarge { bytes, limit }) } else { Ok(()) }
        };
        let Some(partial) = &mut self.partial else {
            return check(message.len()).map(|()| Some(message));
        };
        match message.split_first() {
            Some((&FAREWELL, reason)) => {
                Err(TransportError::Closed(shorten(&String::from_utf8_lossy(reason)).into()))
            }
            Some((&mark @ (LAST | MORE), fragment)) => {
                check(partial.len() + fragment.len())?;
                partial.extend_from_slice(fragment);
                Ok((mark == LAST).then(|| std::mem::take(partial).freeze()))
            }
            _ => Err(failed("a message is no fragment")),
        }
    }
}
