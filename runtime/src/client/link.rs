//! The task that keeps a link to the hub open, and moves frames over it.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use futures_util::future::BoxFuture;
use syncline_replica::LinkError;
use syncline_transport::{FrameSink, FrameSource, Framing, Transport, TransportError};
use tokio::time::{sleep_until, timeout, timeout_at};

use super::shared::{Shared, State};

/// How long a goodbye may take. It is a courtesy: nothing depends on it.
const CLOSE_TIMEOUT: Duration = Duration::from_millis(250);

type Halves = (Box<dyn FrameSink>, Box<dyn FrameSource>);

pub(super) type Dialer = Box<dyn Fn() -> BoxFuture<'static, Result<Halves, TransportError>> + Send>;

pub(super) fn dialer<T, F>(dial: impl Fn() -> F + Send + 'static) -> Dialer
where
    T: Transport,
    F: Future<Output = Result<T, TransportError>> + Send + 'static,
{
    Box::new(move || {
        let dialling = dial();
        Box::pin(async {
            let (sink, source) = dialling.await?.split();
            Ok((Box::new(sink) as _, Box::new(source) as _))
        })
    })
}

#[derive(Debug, thiserror::Error)]
enum Failure {
    #[error(transparent)]
    Transport(#[from] TransportError),
    #[error(transparent)]
    Protocol(#[from] LinkError),
    #[error("the hub did not accept the connection in time")]
    Dial,
    #[error("the client is closed")]
    Closed,
}

pub(super) async fn run(shared: Arc<Shared>, dialer: Dialer, dial_timeout: Duration) {
    loop {
        let failure = match unless_closing(&shared, timeout(dial_timeout, dialer())).await {
            Some(Ok(Ok(halves))) => converse(&shared, halves).await,
            Some(Ok(Err(error))) => error.into(),
            Some(Err(_)) => Failure::Dial,
            None => return,
        };
        tracing::debug!(%failure, "no link to the hub");
        let redial_at = shared.update(|replica| {
            replica.disconnected(failure.to_string(), Instant::now());
            replica.redial_at().unwrap_or_else(Instant::now)
        });
        if unless_closing(&shared, sleep_until(redial_at.into())).await.is_none() {
            return;
        }
    }
}

async fn unless_closing<T>(shared: &Shared, work: impl Future<Output = T>) -> Option<T> {
    tokio::select! {
        biased;
        () = shared.wait(|state| state.is_closing.then_some(())) => None,
        result = work => Some(result),
    }
}

async fn converse(shared: &Shared, (mut sink, mut source): Halves) -> Failure {
    shared.update(|replica| replica.connected(Instant::now()));
    let all = async {
        tokio::try_join!(read(shared, &mut *source), write(shared, &mut *sink), keep_time(shared))
    };
    let Err(failure) = unless_closing(shared, all).await.unwrap_or(Err(Failure::Closed));
    let reason = match &failure {
        Failure::Protocol(error) => error.to_string(),
        _ => String::new(),
    };
    _ = timeout(CLOSE_TIMEOUT, sink.close(&reason)).await;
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
            state.replica.poll_transmit(Instant::now()).transpose()
        };
        let frame = shared.wait(next).await?;
        // The frame may have set a deadline.
        shared.announce();
        sink.send(frame, Framing::Binary).await?;
        sink.flush().await?;
    }
}

async fn keep_time(shared: &Shared) -> Result<Infallible, Failure> {
    loop {
        let deadline = shared.wait(|state| state.replica.next_deadline()).await;
        let moved_up =
            shared.wait(|state| state.replica.next_deadline().filter(|next| *next < deadline));
        if timeout_at(deadline.into(), moved_up).await.is_err() {
            shared.update(|replica| replica.handle_timeout(Instant::now()))?;
        }
    }
}
