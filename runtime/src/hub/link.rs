//! The task that moves frames over one of a hub's links.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use syncline_replica::{Authority, Encoding, LinkError, Outgoing, Transmit};
use syncline_transport::signaling::SignalingServer;
use syncline_transport::{FrameSink, FrameSource, Transport, TransportError};
use syncline_wire::RoomName;
use tokio::time::{sleep, timeout};

use super::errands;
use super::purpose::Role;
use super::shared::{Peer, Seat, Shared};

/// How long a closing link has to take its last frames.
pub(super) const GRACE: Duration = Duration::from_secs(5);

/// How long the peer has to read the reason. Dropping a socket with unread input resets it, which
/// can discard what was sent last.
const LINGER: Duration = Duration::from_millis(500);

/// A longer frame is decoded on a thread of its own.
const QUICK_BYTES: usize = 64 << 10;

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
    if let (Role::Signaling(session), Some(server)) =
        (peer.role.clone(), shared.web.signaling.clone())
    {
        let seat = shared.seat(peer);
        return tokio::select! {
            () = Box::pin(signal(&seat, server, session, transport)) => {}
            never = errands::run(&seat) => match never {}
        };
    }
    let (mut sink, mut source) = transport.split();
    let seat = shared.seat(peer);
    // Unlike `try_join!`, this does not try to read each time that there is something to write.
    let duties = [
        read(&seat, &mut source).boxed(),
        write(&seat, &mut sink).boxed(),
        errands::run(&seat).map(Ok).boxed(),
        enforce_grace(&seat).boxed(),
    ];
    let Err(ending) = FuturesUnordered::from_iter(duties).next().await.expect("there are four");
    let reason = match &ending {
        Ending::Transport(TransportError::Closed(_)) | Ending::NotReading => String::new(),
        Ending::Transport(error) => error.to_string(),
        Ending::Protocol(error) => error.to_string(),
    };
    match ending {
        Ending::Protocol(LinkError::Draining) => {}
        Ending::Protocol(LinkError::Unauthorized(_)) => tracing::info!(reason, "refusing a link"),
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

/// The hub only decides whether the peer may be there.
async fn signal(
    seat: &Seat,
    server: SignalingServer,
    session: RoomName,
    transport: impl Transport,
) {
    seat.wait(|authority, id| (authority.is_let_in(id) || authority.is_closing(id)).then_some(()))
        .await;
    let evicted = seat.wait(|authority, id| match authority.poll_transmit(id)? {
        Transmit::Close(reason) => Some(reason.to_string()),
        Transmit::Frame(..) => None,
    });
    if seat.with(|authority, id| authority.is_let_in(id)) {
        return server.serve(session.as_str(), transport, evicted).await;
    }
    let (mut sink, mut source) = transport.split();
    let goodbye = async {
        _ = sink.close(&evicted.await).await;
        while source.receive().await.is_ok() {}
    };
    _ = timeout(LINGER, goodbye).await;
}

async fn read(seat: &Seat, source: &mut impl FrameSource) -> Result<Infallible, Ending> {
    let mut decoder = None;
    loop {
        seat.wait(|authority, id| authority.wants_input(id).then_some(())).await;
        let Some(frame) = source.advance().await? else {
            seat.with(|authority, id| authority.receiving(id, Instant::now()));
            continue;
        };
        seat.shared.metrics.received_bytes.inc_by(frame.len() as u64);
        let Some(mut own) =
            decoder.take().or_else(|| seat.with(|authority, id| authority.decoder(id)))
        else {
            seat.with(|authority, id| authority.receive(id, frame, Instant::now()));
            continue;
        };
        let is_quick = own.work(&frame) <= QUICK_BYTES;
        let decoded;
        (decoded, decoder) =
            seat.shared.workers.run_unless(is_quick, move || (own.decode(frame), Some(own))).await;
        seat.with(|authority, id| authority.receive_decoded(id, decoded, Instant::now()));
    }
}

async fn write(seat: &Seat, sink: &mut impl FrameSink) -> Result<Infallible, Ending> {
    loop {
        let mut next = Some(seat.wait(Authority::poll_outgoing).await);
        while let Some(outgoing) = next {
            let transmit = match outgoing {
                Outgoing::Ready(transmit) => Some(transmit),
                // Boxed, since most frames do not come here.
                Outgoing::Encode(encoding) => Box::pin(encode(seat, encoding)).await,
            };
            match transmit {
                Some(Transmit::Frame(frame, codec)) => {
                    seat.shared.metrics.sent_bytes.inc_by(frame.len() as u64);
                    sink.send(frame, codec.into()).await?
                }
                Some(Transmit::Close(reason)) => return Err(Ending::Protocol(reason)),
                None => {}
            }
            next = seat.with(Authority::poll_outgoing);
        }
        sink.flush().await?;
    }
}

async fn encode(seat: &Seat, encoding: Encoding) -> Option<Transmit> {
    let encoded = seat.shared.workers.run_unless(encoding.is_quick(), || encoding.run()).await;
    seat.with(|authority, id| authority.encoded(id, encoded))
}

async fn enforce_grace(seat: &Seat) -> Result<Infallible, Ending> {
    seat.wait(|authority, id| authority.is_closing(id).then_some(())).await;
    sleep(GRACE).await;
    Err(Ending::NotReading)
}
