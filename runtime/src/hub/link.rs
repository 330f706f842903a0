//! The task that moves frames over one of a hub's links.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::{Duration, Instant};

use syncline_replica::{Authority, LinkError, Transmit};
use syncline_transport::{FrameSink, FrameSource, Transport, TransportError};
use tokio::time::{sleep, timeout};

use super::shared::{Peer, Seat, Shared};

/// How long a closing link has to take its last frames.
const GRACE: Duration = Duration::from_secs(5);

/// How long the peer has to read the reason. Dropping a socket with unread input resets it, which
/// can discard what was sent last.
const LINGER: Duration = Duration::from_millis(500);

enum Ending {
    Transport(TransportError),
    Protocol(LinkError),
    NotReading,
}

impl From<TransportError> for Ending {
    fn from(error: TransportError) -> Self {
        Self::Transport(error)
    }
}

pub(super) async fn serve(shared: Arc<Shared>, transport: impl Transport, peer: Peer) {
    let (mut sink, mut source) = transport.split();
    let seat = shared.seat(peer);
    let Err(ending) =
        tokio::try_join!(read(&seat, &mut source), write(&seat, &mut sink), enforce_grace(&seat));
    let reason = match &ending {
        Ending::Transport(TransportError::Closed(_)) | Ending::NotReading => String::new(),
        Ending::Transport(error) => error.to_string(),
        Ending::Protocol(error) => error.to_string(),
    };
    match ending {
        Ending::Protocol(LinkError::Draining) => {}
        Ending::Protocol(_) => tracing::warn!(reason, "closing a link"),
        _ => tracing::debug!(reason, "a link ended"),
    }
    let goodbye = async {
        sink.close(&reason).await?;
        if matches!(ending, Ending::Transport(_)) {
            sleep(LINGER).await;
        }
        loop {
            source.receive().await?;
        }
    };
    let _: Result<Result<(), TransportError>, _> = timeout(LINGER, goodbye).await;
}

async fn read(seat: &Seat, source: &mut impl FrameSource) -> Result<Infallible, Ending> {
    loop {
        seat.wait(|authority, id| authority.wants_input(id).then_some(())).await;
        match source.advance().await? {
            Some(frame) => seat.with(|authority, id| authority.receive(id, frame, Instant::now())),
            None => seat.with(|authority, id| authority.receiving(id, Instant::now())),
        }
    }
}

async fn write(seat: &Seat, sink: &mut impl FrameSink) -> Result<Infallible, Ending> {
    loop {
        let mut next = Some(seat.wait(Authority::poll_transmit).await);
        while let Some(transmit) = next {
            match transmit {
                Transmit::Frame(frame, codec) => sink.send(frame, codec.into()).await?,
                Transmit::Close(reason) => return Err(Ending::Protocol(reason)),
            }
            next = seat.with(Authority::poll_transmit);
        }
        sink.flush().await?;
    }
}

async fn enforce_grace(seat: &Seat) -> Result<Infallible, Ending> {
    seat.wait(|authority, id| authority.is_closing(id).then_some(())).await;
    sleep(GRACE).await;
    Err(Ending::NotReading)
}
