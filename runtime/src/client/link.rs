//! The task that keeps a link to the hub open, and moves frames over it.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use futures_util::future::BoxFuture;
use syncline_replica::LinkError;
use syncline_transport::{
    AnyTransport, FrameSink, FrameSource, Framing, Transport, TransportError,
};
use tokio::time::{timeout, timeout_at};

use super::shared::{Shared, State};

/// How long a goodbye may take. It is a courtesy: nothing depends on it.
const CLOSE_TIMEOUT: Duration = Duration::from_millis(250);

pub(super) type Dial =
    Box<dyn Fn() -> BoxFuture<'static, Result<AnyTransport, TransportError>> + Send>;

pub(super) fn dialer<T, F>(dial: impl Fn() -> F + Send + 'static) -> Dial
where
    T: Transport,
    F: Future<Output = Result<T, TransportError>> + Send + 'static,
{
    Box::new(move || {
        let dialling = dial();
        Box::pin(async { dialling.await.map(AnyTransport::new) })
    })
}

#[derive(Debug, thiserror::Error)]
pub(super) enum Failure {
    #[error(transparent)]
    Transport(#[from] TransportError),
    #[error(transparent)]
    Protocol(#[from] LinkError),
    #[error("the connection was not accepted in time")]
    Dial,
    #[error("the client is closed")]
    Closed,
}

impl Failure {
    /// Ends the link, and gives the reason if the other side is at fault.
    pub(super) async fn say(&self, sink: &mut dyn FrameSink) {
        let reason =
            if let Self::Protocol(error) = self { error.to_string() } else { String::new() };
        _ = timeout(CLOSE_TIMEOUT, sink.close(&reason)).await;
    }
}

pub(super) async fn run(shared: Arc<Shared>, dialer: Dial, dial_timeout: Duration) {
    loop {
        let failure = match shared.unless_closing(timeout(dial_timeout, dialer())).await {
            Some(Ok(Ok(transport))) => converse(&shared, transport).await,
            Some(Ok(Err(error))) => error.into(),
            Some(Err(_)) => Failure::Dial,
            None => return,
        };
        tracing::debug!(%failure, "no link to the hub");
        shared.update(|replica| replica.disconnected(failure.to_string(), Instant::now()));
        if shared.unless_closing(await_redial(&shared)).await.is_none() {
            return;
        }
    }
}

/// Waits until it is time to dial again. Reauthorizing moves that time up.
async fn await_redial(shared: &Shared) {
    let time = |state: &mut State| (!state.replica.is_paused()).then(|| state.replica.redial_at());
    while let Some(planned) = shared.wait(time).await {
        let moved = shared.wait(|state| (time(state) != Some(Some(planned))).then_some(()));
        if timeout_at(planned.into(), moved).await.is_err() {
            return;
        }
    }
}

async fn converse(shared: &Shared, transport: AnyTransport) -> Failure {
    let (mut sink, mut source) = transport.split();
    shared.update(|replica| replica.connected(Instant::now()));
    let all = async {
        tokio::try_join!(read(shared, &mut *source), write(shared, &mut *sink), keep_time(shared))
    };
    let Err(failure) = shared.unless_closing(all).await.unwrap_or(Err(Failure::Closed));
    failure.say(&mut *sink).await;
    failure
}

async fn read(shared: &Shared, source: &mut dyn FrameSource) -> Result<Infallible, Failure> {
    loop {
        shared.wait(|state| state.replica.wants_input().then_some(())).await;
        match source.advance().await? {
            Some(frame) => shared.update(|replica| replica.receive(frame, Instant::now()))?,
            None => shared.update(|replica| replica.receiving(Instant::now())),
        }
    }
}

async fn write(shared: &Shared, sink: &mut dyn FrameSink) -> Result<Infallible, Failure> {
    loop {
        let next = |state: &mut State| {
            state.replica.set_wall_clock(SystemTime::now());
            let frame = state.replica.poll_transmit(Instant::now()).transpose();
            // A question that does not fit a frame is answered here.
            if state.tell_audience() {
                shared.announce();
            }
            frame
        };
        let frame = shared.wait(next).await?;
        // The frame may have set a deadline.
        shared.announce();
        sink.send(frame, Framing::Binary).await?;
        sink.flush().await?;
    }
}

pub(super) async fn keep_time(shared: &Shared) -> Result<Infallible, Failure> {
    loop {
        let deadline = shared.wait(|state| state.replica.next_deadline()).await;
        let moved_up =
            shared.wait(|state| state.replica.next_deadline().filter(|next| *next < deadline));
        if timeout_at(deadline.into(), moved_up).await.is_err() {
            shared.update(|replica| replica.handle_timeout(Instant::now()))?;
        }
    }
}
