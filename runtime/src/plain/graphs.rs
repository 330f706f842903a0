//! Publishing a graph, and following one.

use std::convert::Infallible;
use std::task::Context;
use std::time::{Duration, Instant};

use syncline_reliable_sync::{Backoff, Driver, DriverConfig, Event, Outbox};
use syncline_replica::{Mirror, MirrorError, Publisher};
use syncline_transport::framed::Framed;
use syncline_transport::{Dialer, Listener, TransportError, Url};
use syncline_wire::plain::Frame;
use syncline_wire::{Epoch, Handshake};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use super::link::{PATIENCE, too_slow};
use super::{Link, LinkError, Shared};

/// Beyond this many readers, a new one waits.
const MOST_READERS: usize = 1024;

/// Shows a graph to each peer that connects, until this is dropped. It checks no tokens, so listen on loopback or a Unix socket. It takes only
/// `tcp` and `unix` addresses, and ends at once for another. For other carriers, open each link yourself, and [publish](Link::publish) on it.
pub async fn publish(
    listener: Listener,
    handshake: Handshake,
    publisher: Shared<Publisher>,
) -> LinkError {
    if listener.url().is_websocket() || listener.url().is_secure() {
        return TransportError::BadAddress {
            address: listener.url().to_string(),
            cause: "a graph is published on tcp or unix".into(),
        }
        .into();
    }
    let mut readers = JoinSet::new();
    loop {
        tokio::select! {
            Some(_) = readers.join_next() => {}
            socket = listener.accept(), if readers.len() < MOST_READERS => {
                let Ok(socket) = socket else {
                    sleep(Duration::from_millis(100)).await;
                    continue;
                };
                let (handshake, publisher) = (handshake.clone(), publisher.clone());
                readers.spawn(async move {
                    let ended = match Link::open(Framed::new(socket, handshake.max_frame_size as usize), &handshake).await {
                        Ok(link) => link.publish(&publisher).await,
                        Err(error) => error,
                    };
                    if !matches!(ended, LinkError::Transport(_)) {
                        tracing::warn!("a reader of a graph was cut off: {ended}");
                    }
                });
            }
        }
    }
}

/// Keeps a mirror of the graph at an address, and dials again whenever the link ends. It returns only what another try would not mend.
pub async fn follow(
    dialer: Dialer,
    url: Url,
    handshake: Handshake,
    mirror: Shared<Mirror>,
) -> LinkError {
    let mut backoff =
        Backoff::new(Duration::from_millis(50), Duration::from_secs(5), handshake.peer_id.get());
    loop {
        let attempt = async {
            let transport =
                timeout(PATIENCE, dialer.connect(&url)).await.map_err(|_| too_slow())??;
            Link::open(transport, &handshake)
                .await?
                .mirror_noting(&mirror, || backoff.succeeded())
                .await
        };
        match attempt.await {
            Err(
                LinkError::Transport(TransportError::Closed(_) | TransportError::Failed(_))
                | LinkError::Mirror(MirrorError::UnknownNode(_) | MirrorError::UnknownOperation),
            ) => {}
            Err(error) => return error,
        }
        sleep(backoff.delay()).await;
        backoff.failed();
    }
}

impl Link {
    /// Shows a graph to the peer, until the link ends. Meanwhile the graph's async values go on.
    pub async fn publish(mut self, publisher: &Shared<Publisher>) -> LinkError {
        let (mut cursor, sender) = (None, self.sender.clone());
        let waker = &publisher.waker;
        loop {
            let next_frame = publisher.next(|publisher| {
                publisher
                    .graph()
                    .poll(&mut Context::from_waker(waker))
                    .unwrap_or_else(|error| tracing::warn!("an effect has failed: {error}"));
                publisher.next_frame(&mut cursor)
            });
            let step = tokio::select! {
                frame = self.receive() => frame.map(|frame| _ = cursor.take_if(|_| matches!(frame, Frame::ResyncRequest(_)))),
                sent = sender.send(next_frame) => sent,
            };
            if let Err(error) = step {
                return error;
            }
        }
    }

    /// Keeps a mirror of the peer's graph, until the link ends.
    pub async fn mirror(self, mirror: &Shared<Mirror>) -> LinkError {
        let Err(error) = self.mirror_noting(mirror, || {}).await;
        error
    }

    async fn mirror_noting(
        mut self,
        mirror: &Shared<Mirror>,
        mut applied: impl FnMut(),
    ) -> Result<Infallible, LinkError> {
        let mut driver = Driver::new(Outbox::default(), Epoch::ZERO, DriverConfig::default());
        driver.connected(Instant::now());
        mirror.quietly(Mirror::reconnected);
        loop {
            if let Event::Deliver(frame, delivery) = self.drive(&mut driver).await? {
                mirror.update(|mirror| mirror.apply(&frame))?;
                driver.applied(delivery);
                applied();
            }
        }
    }
}
