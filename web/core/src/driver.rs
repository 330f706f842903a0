//! The task that hands an engine's effects to TypeScript.

use std::cell::RefCell;
use std::future::poll_fn;
use std::rc::Rc;
use std::sync::Arc;
use std::task::{Poll, Waker};

use futures_util::future::LocalBoxFuture;
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, Stream, StreamExt};
use js_sys::{Array, Uint8Array};
use syncline_replica::engine::{Effect, Effects, Inputs, Responder};
use syncline_replica::store::{ReplicaCommit, StorageError};
use syncline_replica::{Answer, TokenNeed};
use syncline_wire::RoomName;
use syncline_wire::native::{BadToken, Token};
use wasm_bindgen::JsValue;
use wasm_bindgen_futures::spawn_local;
use web_time::Instant;

use crate::js::{Driver, settled, to_json};
use crate::{blobs, link, records, reports};

/// Wakes the task when TypeScript's timer has run out.
pub type Alarm = Rc<RefCell<(Option<Instant>, Option<Waker>)>>;

pub async fn run(
    driver: Driver,
    mut effects: Effects,
    mut answers: impl Stream<Item = (RoomName, Answer)> + Unpin,
    alarm: Alarm,
) {
    let inputs = effects.inputs();
    // The store is let go of only once these have ended.
    let mut storing = FuturesUnordered::<LocalBoxFuture<'_, ()>>::new();
    let mut commit = None::<LocalBoxFuture<'_, Option<Arc<[ReplicaCommit]>>>>;
    poll_fn(|context| {
        loop {
            while let Poll::Ready(Some(())) = storing.poll_next_unpin(context) {}
            let ended = commit.as_mut().map(|commit| commit.poll_unpin(context));
            let effect = effects.poll(context, Instant::now());
            if let Some(Poll::Ready(stored)) = ended {
                commit = None;
                if let Some(commits) = stored {
                    let answers =
                        Vec::from_iter(std::iter::from_fn(|| answers.next().now_or_never()?));
                    driver.report(to_json(&reports::of_commits(&commits, &answers)));
                }
            }
            match effect {
                Poll::Ready(None) => return Poll::Ready(()),
                Poll::Ready(Some(Effect::Commit(commits, responder))) => {
                    commit = Some(store(&driver, commits, responder).boxed_local())
                }
                Poll::Ready(Some(effect @ (Effect::Load(..) | Effect::Blob(_)))) => {
                    storing.push(carry_out(driver.clone(), inputs.clone(), effect).boxed_local())
                }
                Poll::Ready(Some(effect)) => {
                    spawn_local(carry_out(driver.clone(), inputs.clone(), effect))
                }
                Poll::Pending => {
                    let deadline = effects.deadline();
                    if alarm.replace((deadline, Some(context.waker().clone()))).0 != deadline {
                        let wait = deadline.map(|at| at.saturating_duration_since(Instant::now()));
                        driver.wake_in(wait.map(|wait| wait.as_secs_f64() * 1e3));
                    }
                    return Poll::Pending;
                }
            }
        }
    })
    .await;
    driver.wake_in(None);
    while storing.next().await.is_some() {}
}

/// Gives the commits back once they are on disk.
async fn store(
    driver: &Driver,
    commits: Arc<[ReplicaCommit]>,
    responder: Responder<()>,
) -> Option<Arc<[ReplicaCommit]>> {
    let write = |commit: &ReplicaCommit| {
        let rows = commit.rows();
        let [head, record] =
            [&rows.head, &records::encode(&rows)].map(|bytes| Uint8Array::from(&**bytes));
        let next_ticket = JsValue::from(commit.head.next_ticket.get() as f64);
        Array::of4(&commit.room.as_str().into(), &head, &record, &next_ticket)
    };
    let result = settled(driver.commit(commits.iter().map(write).collect())).await;
    let stored = result.is_ok().then_some(commits);
    responder.send(result.map(drop).map_err(StorageError::Failed));
    stored
}

async fn carry_out(driver: Driver, inputs: Inputs, effect: Effect) {
    match effect {
        Effect::Load(room, responder) => {
            let parts = settled(driver.load(room.as_str())).await.map_err(StorageError::Failed);
            let bytes = |part: JsValue| Uint8Array::from(part).to_vec();
            let parts = parts.map(|parts| Vec::from_iter(Array::from(&parts).iter().map(bytes)));
            responder.send(parts.and_then(|parts| records::room(&parts)))
        }
        Effect::Blob(effect) => blobs::carry_out(&driver.blobs(), effect).await,
        Effect::Dial(dial) => link::dial(&driver, &inputs, dial).await,
        Effect::FetchToken(need, responder) => responder.send(token(&driver, need).await),
        _ => {}
    }
}

async fn token(driver: &Driver, need: TokenNeed) -> Result<Token, String> {
    let need = match need {
        TokenNeed::First => "first",
        TokenNeed::Expiring => "expiring",
        _ => "refused",
    };
    let token = settled(driver.token(need)).await?.as_string().ok_or("it has given no string")?;
    token.parse().map_err(|error: BadToken| error.to_string())
}

/// A guest has no disk and no link: its host stores its saves.
pub async fn run_guest(mut effects: Effects) {
    while let Some(effect) = poll_fn(|context| effects.poll(context, Instant::now())).await {
        if let Effect::Commit(_, responder) = effect {
            responder.send(Ok(()));
        }
    }
}
