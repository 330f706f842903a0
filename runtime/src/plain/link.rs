//! One open link.

use std::fmt;
use std::time::{Duration, Instant};

use bytes::Bytes;
use syncline_reliable_sync::{Driver, Event};
use syncline_replica::{CrdtPlane, MirrorError, PlaneError, PlaneLink};
use syncline_transport::{FrameSink, FrameSource, Framing, Transport, TransportError};
use syncline_wire::plain::Frame;
use syncline_wire::{DecodeError, EncodeError, Handshake, HandshakeError, Session};
use tokio::sync::mpsc;
use tokio::time::{sleep_until, timeout};

use super::Shared;

/// How long a peer has to open a link, and to take what is left when that is dropped.
pub(super) const PATIENCE: Duration = Duration::from_secs(10);

/// With this many frames unwritten, sending waits.
const UNWRITTEN_FRAMES: usize = 16;

/// Why a plain link did not open, or has ended.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum LinkError {
    /// The carrier has failed or closed.
    #[error(transparent)]
    Transport(#[from] TransportError),
    /// The peers cannot talk.
    #[error(transparent)]
    Handshake(#[from] HandshakeError),
    /// A frame is beyond the link's terms.
    #[error(transparent)]
    Encode(#[from] EncodeError),
    /// One of the peer's is, or is malformed.
    #[error(transparent)]
    Decode(#[from] DecodeError),
    /// A mirror cannot take one of them.
    #[error(transparent)]
    Mirror(#[from] MirrorError),
    /// A plane cannot.
    #[error(transparent)]
    Plane(#[from] PlaneError),
}

/// Plain frames over any carrier. A task of its own writes them, so two peers that both send cannot block each other.
/// Cancelling a call loses no frame that has arrived.
pub struct Link {
    pub(super) sender: Sender,
    source: Box<dyn FrameSource>,
    /// Dropping it ends the writer.
    _life: mpsc::Sender<()>,
}

#[derive(Clone)]
pub(super) struct Sender {
    session: Session,
    frames: mpsc::Sender<Bytes>,
}

pub(super) fn too_slow() -> TransportError {
    TransportError::Failed(format!("the link did not open within {PATIENCE:?}"))
}

fn broken<E>(_: E) -> TransportError {
    TransportError::Failed("the link can send no more".into())
}

impl Sender {
    /// Asks for a frame only once there is space for it.
    pub(super) async fn send(&self, frame: impl Future<Output = Frame>) -> Result<(), LinkError> {
        let permit = self.frames.reserve().await.map_err(broken)?;
        permit.send(self.session.encode(&frame.await)?);
        Ok(())
    }
}

impl Link {
    /// Exchanges handshakes.
    pub async fn open(transport: impl Transport, ours: &Handshake) -> Result<Self, LinkError> {
        let (mut sink, mut source) = transport.split();
        let exchange = async {
            sink.send(ours.encode(), Framing::Text).await?;
            sink.flush().await?;
            source.receive().await
        };
        let theirs =
            Handshake::decode(&timeout(PATIENCE, exchange).await.map_err(|_| too_slow())??)?;
        Ok(Self::start(sink, source, ours.negotiate(&theirs)?))
    }

    /// For a link whose ends were configured alike, and send no handshake.
    pub fn preconfigured(transport: impl Transport, session: Session) -> Self {
        let (sink, source) = transport.split();
        Self::start(sink, source, session)
    }

    fn start(mut sink: impl FrameSink, source: impl FrameSource, session: Session) -> Self {
        let ((frames, mut unwritten), (life, mut death)) =
            (mpsc::channel(UNWRITTEN_FRAMES), mpsc::channel(1));
        let framing = session.codec().into();
        let write = async move {
            while let Some(frame) = unwritten.recv().await {
                sink.send(frame, framing).await?;
                if unwritten.is_empty() {
                    sink.flush().await?;
                }
            }
            sink.close("").await
        };
        tokio::spawn(async move {
            tokio::select! {
                _ = write => {}
                () = async { death.recv().await; tokio::time::sleep(PATIENCE).await } => {}
            }
        });
        Self { sender: Sender { session, frames }, source: Box::new(source), _life: life }
    }

    /// Its terms.
    pub fn session(&self) -> &Session {
        &self.sender.session
    }

    /// Queues a frame, and waits while the peer is too far behind.
    pub async fn send(&mut self, frame: Frame) -> Result<(), LinkError> {
        self.sender.send(std::future::ready(frame)).await
    }

    /// The next frame.
    pub async fn receive(&mut self) -> Result<Frame, LinkError> {
        Ok(self.sender.session.decode(self.source.receive().await?)?)
    }

    /// Moves a driver's frames and runs its timers, until it has an event. Tell it that it is [connected](Driver::connected) first, and
    /// [commit](Driver::commit) what you send. Between events, this can be cancelled in order to do that. After an error, the driver is disconnected.
    pub async fn drive(&mut self, driver: &mut Driver) -> Result<Event, LinkError> {
        self.next_event(driver).await.inspect_err(|_| driver.disconnected())
    }

    async fn next_event(&mut self, driver: &mut Driver) -> Result<Event, LinkError> {
        let (Sender { session, frames }, mut may_have_output) = (&self.sender, true);
        loop {
            if let Some(event) = driver.poll_event() {
                return Ok(event);
            }
            let deadline = driver.next_deadline();
            tokio::select! {
                biased;
                permit = frames.reserve(), if may_have_output => match driver.poll_transmit(Instant::now()) {
                    Some(frame) => permit.map_err(broken)?.send(session.encode(&*frame)?),
                    None => {
                        may_have_output = false;
                        continue;
                    }
                },
                frame = self.source.receive(), if driver.wants_input() => {
                    driver.receive(session.decode(frame?)?).expect("it wants input")
                }
                () = async { match deadline {
                    Some(at) => sleep_until(at.into()).await,
                    None => std::future::pending().await,
                } } => driver.handle_timeout(Instant::now()),
            }
            may_have_output = true;
        }
    }

    /// Keeps a plane and the peer's alike, until the link ends. With several links, a plane passes on what each brings.
    pub async fn exchange(mut self, plane: &Shared<CrdtPlane>) -> LinkError {
        let (mut state, sender) = (PlaneLink::default(), self.sender.clone());
        loop {
            let step = tokio::select! {
                sent = sender.send(plane.next(|plane| state.poll_transmit(plane).map(Frame::CrdtSync))) => sent,
                frame = self.receive() => frame.and_then(|frame| match frame {
                    Frame::CrdtSync(sync) => Ok(plane.update(|plane| state.receive(plane, &sync).map(drop))?),
                    _ => Ok(()),
                }),
            };
            if let Err(error) = step {
                return error;
            }
        }
    }
}

impl fmt::Debug for Link {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Link").field("session", self.session()).finish_non_exhaustive()
    }
}
