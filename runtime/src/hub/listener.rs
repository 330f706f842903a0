//! Accepting connections, and taking each as far as a link.

use std::sync::Arc;
use std::time::Duration;

use syncline_transport::framed::Framed;
use syncline_transport::tls::ServerTls;
use syncline_transport::{AnyTransport, Listener, Socket, TransportError, Url};
use tokio::sync::Semaphore;
use tokio::time::{sleep, timeout};

use super::purpose::{Purpose, Role};
use super::shared::{Peer, Shared};
use super::{http, link};
use crate::Error;

/// Accepting fails when file descriptors run out. Retrying at once would only spin.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

/// How many connections may be on their way to a link beyond the limit on links, so that a full hub
/// can still say so, and answer for its health.
const SPARE_CONNECTIONS: usize = 64;

/// A bound address, and how its connections are served.
pub(super) struct Door {
    listener: Listener,
    tls: Option<ServerTls>,
    /// On a byte stream, which has no request to say so.
    purpose: Purpose,
}

impl Door {
    /// `address` is a URL, or the `HOST:PORT` of a WebSocket.
    pub(super) async fn open(
        address: &str,
        tls: Option<&ServerTls>,
        checks_tokens: bool,
    ) -> Result<Self, Error> {
        let url: Url = match (address.contains("://"), tls) {
            (true, _) => address.parse(),
            (false, Some(_)) => format!("wss://{address}").parse(),
            (false, None) => format!("ws://{address}").parse(),
        }?;
        let bad = |cause: String| TransportError::BadAddress { address: url.to_string(), cause };
        let purpose = Purpose::read(None, url.query()).map_err(|error| bad(error.to_string()))?;
        if url.query().is_some() && (url.is_websocket() || matches!(purpose.role, Role::Native)) {
            return Err(
                bad("only a plain link on TCP or a Unix socket takes options here".into()).into()
            );
        }
        if url.is_secure() && tls.is_none() {
            return Err(bad("TLS needs a certificate and its key".into()).into());
        }
        let failed = |cause| Error::Listen { address: url.to_string(), cause };
        let exposed =
            url.resolve().await.map_err(failed)?.into_iter().find(|at| !at.ip().is_loopback());
        match exposed {
            Some(exposed) if !checks_tokens => return Err(Error::NotLoopback(exposed)),
            Some(_) if !url.is_secure() => {
                tracing::warn!(%url, "tokens and data travel unencrypted, unless a proxy adds TLS")
            }
            _ => {}
        }
        let listener = Listener::bind(&url).await.map_err(failed)?;
        Ok(Self { listener, tls: tls.filter(|_| url.is_secure()).cloned(), purpose })
    }

    pub(super) fn url(&self) -> &Url {
        self.listener.url()
    }

    pub(super) async fn run(self, shared: Arc<Shared>) {
        let places =
            shared.limits.links.saturating_add(SPARE_CONNECTIONS).min(Semaphore::MAX_PERMITS);
        let (places, Self { listener, tls, purpose }) = (Arc::new(Semaphore::new(places)), self);
        let is_websocket = listener.url().is_websocket();
        loop {
            let socket = match listener.accept().await {
                Ok(socket) => socket,
                Err(error) => {
                    tracing::error!(%error, "cannot accept a connection");
                    sleep(ACCEPT_PAUSE).await;
                    continue;
                }
            };
            let Ok(place) = Arc::clone(&places).try_acquire_owned() else {
                shared.metrics.dropped_connections.inc();
                continue;
            };
            let (shared, tls) = (Arc::clone(&shared), tls.clone());
            let purpose = (!is_websocket).then(|| purpose.clone());
            Arc::clone(&shared).spawn_connection(async move {
                // Boxed, so that a link does not carry the memory of its opening for life.
                match Box::pin(open(&shared, socket, tls, purpose)).await {
                    Ok(Some((transport, peer))) => link::serve(shared, transport, peer).await,
                    Ok(None) => {}
                    Err(error) => tracing::debug!(%error, "a connection failed to open"),
                }
                drop(place);
            });
        }
    }
}

/// Gives no link for a connection that stays with HTTP.
async fn open(
    shared: &Arc<Shared>,
    mut socket: Socket,
    tls: Option<ServerTls>,
    purpose: Option<Purpose>,
) -> Result<Option<(AnyTransport, Peer)>, TransportError> {
    if let Some(tls) = tls {
        let late = |_| TransportError::Failed("TLS did not open in time".into());
        socket = timeout(shared.timing.handshake, tls.accept(socket)).await.map_err(late)??;
    }
    let Some(purpose) = purpose else { return http::serve(shared, socket).await };
    let framed = Framed::new(socket, shared.limits.frame_bytes);
    let framed =
        if matches!(purpose.role, Role::Plain(_)) { framed } else { framed.giving_reasons() };
    Ok(Some((AnyTransport::new(framed), shared.peer(purpose))))
}
