//! The task that carries out an engine's effects.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::task::{Poll, ready};
use std::time::{Duration, Instant};

use futures_util::future::{BoxFuture, lazy};
use futures_util::{FutureExt, TryFutureExt};
use parking_lot::Mutex;
use syncline_replica::TokenNeed;
use syncline_replica::engine::{BlobEffect, Dial, Effect, Effects, Inputs, Responder};
use syncline_transport::Transport;
use syncline_wire::native::Token;
use tokio::task::JoinSet;

use super::link::{self, Dialer};
use crate::panics::caught;
use crate::store::{BlobStore, FileBlobs, ReplicaStore, StorageError};

pub(super) type Provider =
    Box<dyn Fn(TokenNeed) -> BoxFuture<'static, Result<Token, String>> + Send>;
pub(super) type Hook = Box<dyn Fn(Option<Token>) -> BoxFuture<'static, bool> + Send + Sync>;

/// All that the effects act on.
pub(super) struct Driver {
    pub(super) inputs: Inputs,
    pub(super) store: Arc<dyn ReplicaStore>,
    pub(super) is_paged: bool,
    pub(super) blobs: Option<FileBlobs>,
    pub(super) hubs: Vec<Mutex<Dialer>>,
    pub(super) provider: Option<Mutex<Provider>>,
    pub(super) hook: Option<Hook>,
}

/// Runs work on an engine. A panic may have left that unsound, so it stops the client.
pub(super) async fn guarded<T>(inputs: &Inputs, work: impl Future<Output = T>) -> Option<T> {
    caught(work).await.map_err(|message| inputs.panicked(message)).ok()
}

impl Driver {
    pub(super) async fn run(self, mut effects: Effects) {
        let (driver, mut jobs, mut commit) = (Arc::new(self), JoinSet::new(), None);
        let mut timer = pin!(tokio::time::sleep(Duration::ZERO));
        let polling = poll_fn(|context| {
            loop {
                while jobs.try_join_next().is_some() {}
                // The rows outlive the poll, so that they are not freed under the engine's lock.
                let _rows = commit.take_if(|(_, job): &mut (_, BoxFuture<'_, ()>)| {
                    job.poll_unpin(context).is_ready()
                });
                match effects.poll(context, Instant::now()) {
                    Poll::Ready(None) => return Poll::Ready(()),
                    // Every save waits for this, so it spares the hop to another task.
                    Poll::Ready(Some(Effect::Commit(rows, responder))) => {
                        commit = Some((
                            Arc::clone(&rows),
                            Arc::clone(&driver).carry_out(Effect::Commit(rows, responder)).boxed(),
                        ))
                    }
                    Poll::Ready(Some(effect)) => {
                        _ = jobs.spawn(Arc::clone(&driver).carry_out(effect))
                    }
                    Poll::Pending => {
                        let Some(deadline) = effects.deadline().map(Into::into) else {
                            return Poll::Pending;
                        };
                        if timer.deadline() != deadline {
                            timer.as_mut().reset(deadline);
                        }
                        ready!(timer.as_mut().poll(context));
                    }
                }
            }
        });
        guarded(&driver.inputs, polling).await;
        jobs.extend(commit.map(|(_, job)| job));
        while jobs.join_next().await.is_some() {}
        drop(driver);
        drop(effects);
    }

    async fn carry_out(self: Arc<Self>, effect: Effect) {
        match effect {
            Effect::Commit(rows, responder) => {
                on_store(responder, async { self.store.commit(rows).await }).await
            }
            Effect::Load(room, responder) => {
                let load = async {
                    match self.store.paged().filter(|_| self.is_paged) {
                        Some(store) => store.load_paged(room).await,
                        None => self.store.load(room).await,
                    }
                };
                on_store(responder, load).await
            }
            Effect::Blob(effect) if let Some(blobs) = &self.blobs => {
                _ = guarded(&self.inputs, on_blobs(blobs, effect)).await
            }
            Effect::Dial(dial) => _ = guarded(&self.inputs, self.dial(dial)).await,
            Effect::FetchToken(need, responder) if let Some(provider) = &self.provider => {
                self.ask_app(responder, lazy(|_| provider.lock()(need)).flatten()).await
            }
            Effect::Admit(token, responder) if let Some(hook) = &self.hook => {
                self.ask_app(responder, async { Ok(hook(token).await) }).await
            }
            _ => {}
        }
    }

    async fn dial(&self, mut dial: Dial) {
        let hub = &self.hubs[dial.hub()];
        let dialled = tokio::select! {
            dialled = caught(lazy(|_| hub.lock()()).flatten().map_err(|error| error.to_string())) => dialled,
            () = dial.cancelled() => return,
        };
        match dialled.unwrap_or_else(|panic| Err(format!("dialling panicked: {panic}"))) {
            Ok(transport) => {
                if let Some(link) = self.inputs.connected(dial, Instant::now()) {
                    link::converse(link, transport.split()).await
                }
            }
            Err(cause) => {
                tracing::debug!(cause, "no link to the hub");
                self.inputs.dial_failed(dial, cause, Instant::now())
            }
        }
    }

    async fn ask_app<T>(
        &self,
        mut responder: Responder<T, String>,
        answer: impl Future<Output = Result<T, String>>,
    ) {
        tokio::select! {
            answer = caught(answer) => responder.send(answer.unwrap_or_else(|panic| Err(format!("it panicked: {panic}")))),
            () = responder.cancelled() => {}
            () = self.inputs.closing() => {}
        }
    }
}

async fn on_store<T>(responder: Responder<T>, work: impl Future<Output = Result<T, StorageError>>) {
    responder.send(
        caught(work).await.unwrap_or_else(|panic| {
            Err(StorageError::Failed(format!("the store panicked: {panic}")))
        }),
    );
}

async fn on_blobs(blobs: &FileBlobs, effect: BlobEffect) {
    match effect {
        BlobEffect::Put { room, blob, offset, chunk, quota, responder, .. } => {
            responder.send(blobs.put(&room, blob, offset, chunk, quota).await)
        }
        BlobEffect::Get { room, blob, offset, length, responder, .. } => {
            responder.send(blobs.get(&room, blob, offset, length).await)
        }
        BlobEffect::List(room, responder) => responder.send(blobs.list(&room).await),
        BlobEffect::Unused(time, responder) => responder.send(blobs.unused(time).await),
        BlobEffect::Remove(room, blob, time, responder) => {
            let removed = blobs.remove(&room, blob, time).await;
            responder.send(
                removed.inspect_err(|error| tracing::error!(%room, %error, "cannot remove a blob")),
            )
        }
        _ => {}
    }
}
