//! One frame per WebSocket message. Text and binary messages are both accepted.

use std::fmt::Display;
use std::future::poll_fn;
use std::str::FromStr;
use std::task::Poll;

use async_trait::async_trait;
use bytes::Bytes;
use futures_util::stream::{SplitSink, SplitStream};
use futures_util::{SinkExt, StreamExt};
use tokio::net::TcpStream;
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::client::IntoClientRequest;
use tokio_tungstenite::tungstenite::error::{CapacityError, Error};
use tokio_tungstenite::tungstenite::handshake::server::{ErrorResponse, Request, Response};
use tokio_tungstenite::tungstenite::http::{StatusCode, Uri, header};
use tokio_tungstenite::tungstenite::protocol::frame::coding::CloseCode;
use tokio_tungstenite::tungstenite::protocol::{CloseFrame, Message, WebSocketConfig};

use crate::metered::{Meter, Metered};
use crate::{FrameSink, FrameSource, Framing, Transport, TransportError};

/// A control frame carries 125 bytes, and the close code takes two (RFC 6455, section 5.5).
const MAX_REASON_BYTES: usize = 123;

/// A checked `ws://` address.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Url {
    uri: Uri,
    host: String,
    port: u16,
}

impl FromStr for Url {
    type Err = TransportError;

    fn from_str(address: &str) -> Result<Self, TransportError> {
        let bad = |cause: &dyn Display| TransportError::BadAddress {
            address: address.to_owned(),
            cause: cause.to_string(),
        };
        let uri: Uri = address.parse().map_err(|error| bad(&error))?;
        let (Some("ws"), Some(authority)) = (uri.scheme_str(), uri.authority()) else {
            return Err(bad(&"expected ws://HOST:PORT"));
        };
        let port = match authority.port_u16() {
            Some(port) => port,
            None if authority.as_str().ends_with(authority.host()) => 80,
            None => return Err(bad(&"the port must be a number up to 65535")),
        };
        Ok(Self { host: authority.host().trim_matches(['[', ']']).to_owned(), port, uri })
    }
}

impl Display for Url {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.uri.fmt(formatter)
    }
}

/// The HTTP request with which a peer asks for a link.
#[derive(Debug)]
pub struct Upgrade<'a>(&'a Request);

impl Upgrade<'_> {
    /// The request's path, still percent-encoded.
    pub fn path(&self) -> &str {
        self.0.uri().path()
    }

    /// The request's query, still percent-encoded.
    pub fn query(&self) -> Option<&str> {
        self.0.uri().query()
    }

    /// The bytes of a header.
    pub fn header(&self, name: &str) -> Option<&[u8]> {
        self.0.headers().get(name).map(|value| value.as_bytes())
    }
}

/// An open WebSocket.
#[derive(Debug)]
pub struct WebSocket(WebSocketStream<Metered>);

impl WebSocket {
    /// Dials a server. A `token` is sent as a bearer credential.
    pub async fn connect(
        url: &Url,
        token: Option<&str>,
        max_frame_bytes: usize,
    ) -> Result<Self, TransportError> {
        let mut request = (&url.uri).into_client_request().map_err(describe)?;
        if let Some(token) = token {
            let credential = format!("Bearer {token}").parse().map_err(failed)?;
            request.headers_mut().insert(header::AUTHORIZATION, credential);
        }
        let stream = TcpStream::connect((url.host.as_str(), url.port)).await.map_err(failed)?;
        stream.set_nodelay(true).map_err(failed)?;
        let opened = tokio_tungstenite::client_async_with_config(
            request,
            Metered::new(stream),
            config(max_frame_bytes),
        );
        Ok(Self(opened.await.map_err(describe)?.0))
    }

    /// Answers a client. If `admit` refuses it, the client gets status 403 and the reason.
    pub async fn accept<T>(
        stream: TcpStream,
        max_frame_bytes: usize,
        admit: impl FnOnce(Upgrade<'_>) -> Result<T, String> + Unpin,
    ) -> Result<(Self, T), TransportError> {
        stream.set_nodelay(true).map_err(failed)?;
        let mut admitted = None;
        let callback = |request: &Request, response: Response| {
            admitted = Some(admit(Upgrade(request)).map_err(forbidden)?);
            Ok(response)
        };
        let opened = tokio_tungstenite::accept_hdr_async_with_config(
            Metered::new(stream),
            callback,
            config(max_frame_bytes),
        );
        let socket = Self(opened.await.map_err(describe)?);
        Ok((socket, admitted.expect("the upgrade succeeds only through the callback")))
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

fn forbidden(reason: String) -> ErrorResponse {
    let mut response = ErrorResponse::new(Some(reason));
    *response.status_mut() = StatusCode::FORBIDDEN;
    response
}

fn failed(cause: impl Display) -> TransportError {
    TransportError::Failed(cause.to_string())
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

fn shorten(reason: &str) -> &str {
    &reason[..reason.floor_char_boundary(MAX_REASON_BYTES)]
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
