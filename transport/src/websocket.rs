//! One frame per WebSocket message. Text and binary messages are both accepted.

use std::future::poll_fn;
use std::task::Poll;

use async_trait::async_trait;
use bytes::Bytes;
use futures_util::stream::{SplitSink, SplitStream};
use futures_util::{SinkExt, StreamExt};
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::error::{CapacityError, Error};
use tokio_tungstenite::tungstenite::handshake::server::create_response_with_body;
use tokio_tungstenite::tungstenite::http::{Request, Response};
use tokio_tungstenite::tungstenite::protocol::frame::coding::CloseCode;
use tokio_tungstenite::tungstenite::protocol::{CloseFrame, Message, Role, WebSocketConfig};

use crate::metered::{Meter, Metered};
use crate::transport::{failed, shorten};
use crate::{FrameSink, FrameSource, Framing, Socket, Transport, TransportError, Url};

/// An open WebSocket. A [`Dialer`](crate::Dialer) opens the client's end.
#[derive(Debug)]
pub struct WebSocket(WebSocketStream<Metered>);

impl WebSocket {
    pub(crate) async fn open(
        socket: Socket,
        url: &Url,
        max_frame_bytes: usize,
    ) -> Result<Self, TransportError> {
        let mut request = url.with_query();
        if let (Some("/"), Some(query)) = (url.path.as_deref(), request.find('?')) {
            request.insert(query, '/');
        }
        let socket = Metered::new(socket);
        let opened =
            tokio_tungstenite::client_async_with_config(request, socket, config(max_frame_bytes));
        Ok(Self(opened.await.map_err(describe)?.0))
    }

    /// Answers a client, whatever path it asks for.
    pub async fn accept(socket: Socket, max_frame_bytes: usize) -> Result<Self, TransportError> {
        let opened = tokio_tungstenite::accept_async_with_config(
            Metered::new(socket),
            config(max_frame_bytes),
        );
        opened.await.map(Self).map_err(describe)
    }

    /// For an HTTP server of the caller's: the response that accepts a request for a WebSocket.
    #[doc(hidden)] // It would tie this API to one version of `http`.
    pub fn response<A, B: Default>(request: &Request<A>) -> Result<Response<B>, TransportError> {
        create_response_with_body(request, B::default).map_err(describe)
    }

    /// Takes the stream over from that server, with any bytes that it read past the request.
    pub async fn upgraded(socket: Socket, unread: &[u8], max_frame_bytes: usize) -> Self {
        let (socket, config) = (Metered::new(socket), config(max_frame_bytes));
        Self(
            WebSocketStream::from_partially_read(socket, unread.into(), Role::Server, config).await,
        )
    }
}

fn config(max_frame_bytes: usize) -> Option<WebSocketConfig> {
    let limit = Some(max_frame_bytes);
    // The default read buffer, 128 KiB, would be most of an idle connection's memory.
    Some(
        WebSocketConfig::default()
            .read_buffer_size(8 << 10)
            .max_message_size(limit)
            .max_frame_size(limit),
    )
}

fn describe(error: Error) -> TransportError {
    match error {
        Error::ConnectionClosed | Error::AlreadyClosed => TransportError::Closed(String::new()),
        Error::Capacity(CapacityError::MessageTooLong { size, max_size }) => {
            TransportError::TooLarge { bytes: size, limit: max_size }
        }
        Error::Http(response) => {
            let body = String::from_utf8_lossy(response.body().as_deref().unwrap_or_default());
            failed(format_args!("HTTP {}: {:?}", response.status(), shorten(&body)))
        }
        other => failed(other),
    }
}

/// The sending half of a [`WebSocket`].
#[derive(Debug)]
pub struct WebSocketSink(SplitSink<WebSocketStream<Metered>, Message>);

/// The receiving half of a [`WebSocket`].
#[derive(Debug)]
pub struct WebSocketSource(SplitStream<WebSocketStream<Metered>>, Meter);

impl Transport for WebSocket {
    type Sink = WebSocketSink;
    type Source = WebSocketSource;

    fn split(self) -> (WebSocketSink, WebSocketSource) {
        let meter = self.0.get_ref().meter();
        let (sink, source) = self.0.split();
        (WebSocketSink(sink), WebSocketSource(source, meter))
    }
}

#[async_trait]
impl FrameSink for WebSocketSink {
    async fn send(&mut self, frame: Bytes, framing: Framing) -> Result<(), TransportError> {
        let message = match framing {
            Framing::Text => Message::Text(frame.try_into().map_err(failed)?),
            Framing::Binary => Message::Binary(frame),
        };
        self.0.feed(message).await.map_err(describe)
    }

    async fn flush(&mut self) -> Result<(), TransportError> {
        self.0.flush().await.map_err(describe)
    }

    async fn close(&mut self, reason: &str) -> Result<(), TransportError> {
        let code = if reason.is_empty() { CloseCode::Normal } else { CloseCode::Policy };
        let close = CloseFrame { code, reason: shorten(reason).into() };
        self.0.send(Message::Close(Some(close))).await.map_err(describe)
    }
}

#[async_trait]
impl FrameSource for WebSocketSource {
    async fn advance(&mut self) -> Result<Option<Bytes>, TransportError> {
        let Self(messages, meter) = self;
        loop {
            let message = poll_fn(|context| match messages.poll_next_unpin(context) {
                Poll::Pending if meter.has_advanced() => Poll::Ready(None),
                polled => polled.map(|next| Some(next.unwrap_or(Err(Error::ConnectionClosed)))),
            })
            .await;
            meter.reset();
            return match message.transpose().map_err(describe)? {
                None => Ok(None),
                Some(Message::Binary(frame)) => Ok(Some(frame)),
                Some(Message::Text(frame)) => Ok(Some(frame.into())),
                Some(Message::Close(close)) => Err(TransportError::Closed(
                    close.map(|close| close.reason.to_string()).unwrap_or_default(),
                )),
                Some(Message::Ping(_) | Message::Pong(_) | Message::Frame(_)) => continue,
            };
        }
    }
}
