//! The tasks that open a peer's links, and move frames over them.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Instant;

use futures_util::future::BoxFuture;
use syncline_reliable_sync::Backoff;
use syncline_replica::{Limits, LinkEnd, PeerLink, Timing};
use syncline_transport::framed::Framed;
use syncline_transport::tls::ServerTls;
use syncline_transport::websocket::WebSocket;
use syncline_transport::{
    AnyTransport, FrameSink, FrameSource, Framing, Listener, Socket, Transport, TransportError,
};
use syncline_wire::native::Token;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use crate::client::link::{Dial, Failure, keep_time};
use crate::client::shared::{Shared, State};

pub(super) type Hook = Box<dyn Fn(Option<Token>) -> BoxFuture<'static, bool> + Send + Sync>;

pub(super) struct Node {
    pub(super) shared: Arc<Shared>,
    pub(super) hook: Option<Hook>,
    pub(super) limits: Limits,
    pub(super) timing: Timing,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Side {
    Dialler,
    Listener,
}

/// A link's place in the replica, which it gives up when dropped.
struct Seat<'a>(&'a Shared, PeerLink);

impl Drop for Seat<'_> {
    fn drop(&mut self) {
        self.0.update(|replica| replica.remove_peer(self.1));
    }
}

impl Node {
    pub(super) async fn keep_time(self: Arc<Self>) {
        self.shared.unless_closing(keep_time(&self.shared)).await;
    }

    pub(super) fn backoff(&self) -> Backoff {
        Backoff::new(
            self.timing.first_retry,
            self.timing.longest_retry,
            getrandom::u64().unwrap_or(0),
        )
    }

    pub(super) fn failed(&self, failure: &dyn std::fmt::Display) {
        tracing::debug!(%failure, "no link to a peer");
        self.shared.update(|replica| replica.peer_failed(failure.to_string()));
    }

    pub(super) async fn keep_linked(self: Arc<Self>, dial: Dial) {
        let mut pause = self.backoff();
        loop {
            self.link_once(dial(), &mut pause).await
        }
    }

    /// Dials, runs the link to its end, and waits until it is time to dial again.
    pub(super) async fn link_once(
        &self,
        dial: impl Future<Output = Result<impl Transport, TransportError>>,
        pause: &mut Backoff,
    ) {
        match timeout(self.timing.silence, dial).await {
            Ok(Ok(transport)) => {
                if self.converse(AnyTransport::new(transport), Side::Dialler).await {
                    pause.succeeded()
                }
            }
            Ok(Err(error)) => self.failed(&error),
            Err(_) => self.failed(&Failure::Dial),
        }
        sleep(pause.delay()).await;
        pause.failed();
    }

    pub(super) async fn listen(self: Arc<Self>, listener: Listener, tls: Option<ServerTls>) {
        let (mut links, is_websocket) = (JoinSet::new(), listener.url().is_websocket());
        while let Some(accepted) = self.shared.unless_closing(listener.accept()).await {
            while links.try_join_next().is_some() {}
            match accepted {
                Ok(socket) if links.len() <= self.limits.links => {
                    let (node, tls) = (Arc::clone(&self), tls.clone());
                    links.spawn(async move {
                        let opened =
                            timeout(node.timing.handshake, node.open(socket, tls, is_websocket))
                                .await;
                        node.converse(opened.ok()?.ok()?, Side::Listener).await.then_some(())
                    });
                }
                Ok(_) => {}
                Err(_) => sleep(self.timing.first_retry).await,
            }
        }
    }

    async fn open(
        &self,
        mut socket: Socket,
        tls: Option<ServerTls>,
        is_websocket: bool,
    ) -> Result<AnyTransport, TransportError> {
        if let Some(tls) = tls {
            socket = tls.accept(socket).await?;
        }
        Ok(match is_websocket {
            true => AnyTransport::new(WebSocket::accept(socket, self.limits.frame_bytes).await?),
            false => {
                AnyTransport::new(Framed::new(socket, self.limits.frame_bytes).giving_reasons())
            }
        })
    }

    /// Runs a link to its end. Returns whether it lasted long enough to count as a good one.
    pub(super) async fn converse(&self, transport: AnyTransport, side: Side) -> bool {
        let ((mut sink, mut source), opened) = (transport.split(), Instant::now());
        let mut end = LinkEnd::default();
        (end.is_listener, end.binding) = (side == Side::Listener, source.binding().to_vec());
        let seat = Seat(&self.shared, self.shared.update(|replica| replica.add_peer(end, opened)));
        let Err(failure) =
            tokio::try_join!(self.read(seat.1, &mut *source), self.write(seat.1, &mut *sink));
        drop(seat);
        self.failed(&failure);
        failure.say(&mut *sink).await;
        opened.elapsed() >= self.timing.heartbeat
    }

    async fn read(
        &self,
        id: PeerLink,
        source: &mut dyn FrameSource,
    ) -> Result<Infallible, Failure> {
        loop {
            let next = |State { replica, .. }: &mut State| {
                replica
                    .poll_candidate(id)
                    .map(Some)
                    .or(replica.wants_input_from(id).then_some(None))
            };
            if let (Some(token), Some(hook)) = (self.shared.wait(next).await, &self.hook) {
                let is_admitted = hook(token).await;
                self.shared.update(|replica| replica.admit(id, is_admitted));
                continue;
            }
            match source.advance().await? {
                Some(frame) => {
                    self.shared.update(|replica| replica.receive_from(id, frame, Instant::now()))?
                }
                None => self.shared.update(|replica| replica.receiving_from(id, Instant::now())),
            }
        }
    }

    async fn write(&self, id: PeerLink, sink: &mut dyn FrameSink) -> Result<Infallible, Failure> {
        loop {
            let next =
                |state: &mut State| state.replica.poll_transmit_to(id, Instant::now()).transpose();
            let frame = self.shared.wait(next).await?;
            // The frame may have set a deadline.
            self.shared.announce();
            let sent = async { sink.send(frame, Framing::Binary).await.and(sink.flush().await) };
            let given_up = self.shared.wait(|state| state.replica.peer_error(id).cloned());
            tokio::select! {
                biased;
                sent = sent => sent?,
                error = given_up => return Err(error.into()),
            }
        }
    }
}
