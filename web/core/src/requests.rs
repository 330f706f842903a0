//! The calls that wait, and the streams. Each is JSON, so that any tab can make it of the one with the store.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::future::poll_fn;
use std::sync::{Arc, Mutex, PoisonError};
use std::task::{Poll, Waker};

use futures_util::{Stream, StreamExt};
use serde::{Deserialize, Serialize};
use syncline_replica::engine::{CallError, Engine, Inputs, Room, Transfer};
use syncline_replica::{EditError, Principal, Ticket};
use syncline_wire::native::{Blob, Inquiry, Json, Operation, Prefixes, Question, Reply};
use syncline_wire::{Epoch, RoomName};
use web_time::Instant;

use crate::error::Fault;
use crate::forecast;
use crate::js::{from_json, to_json};

mod shown;

/// Every field of every request.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Request {
    method: String,
    room: Option<RoomName>,
    #[serde(default)]
    prefix: String,
    #[serde(default)]
    principal: String,
    #[serde(default)]
    request_id: String,
    #[serde(default)]
    id: Ticket,
    #[serde(default)]
    after: Epoch,
    pattern: Option<String>,
    keys: Option<Prefixes>,
    token: Option<String>,
    can_renew: Option<bool>,
    blob: Option<Blob>,
    /// JSON in a string.
    state: Option<String>,
    operation: Option<Operation>,
    inquiry: Option<Inquiry>,
    /// JSON in a string, from `archives.rs`.
    question: Option<String>,
}

/// The latest transfers, and who waits for them to change.
#[derive(Default)]
struct Transfers {
    running: Vec<Transfer>,
    waiting: Vec<Waker>,
}

pub struct Responder {
    pub engine: Engine,
    rooms: RefCell<BTreeMap<RoomName, Room>>,
    transfers: Arc<Mutex<Transfers>>,
}

type Tell<'a> = &'a dyn Fn(String);

fn needed<T>(field: Option<T>) -> Result<T, Fault> {
    field.ok_or_else(|| Fault::invalid("the request lacks a field"))
}

fn answer(value: impl Serialize) -> Result<String, Fault> {
    Ok(to_json(&value))
}

async fn tell_all(mut items: impl Stream<Item = String> + Unpin, tell: Tell<'_>) {
    while let Some(item) = items.next().await {
        tell(item);
    }
}

impl Responder {
    pub fn new(engine: Engine, inputs: &Inputs) -> Self {
        let transfers = Arc::<Mutex<Transfers>>::default();
        let latest = Arc::clone(&transfers);
        inputs.report_transfers(move |running| {
            let mut all = latest.lock().unwrap_or_else(PoisonError::into_inner);
            all.running = running.to_vec();
            all.waiting.drain(..).for_each(Waker::wake);
        });
        Self { engine, rooms: RefCell::default(), transfers }
    }

    pub fn room(&self, name: &RoomName) -> Result<Room, Fault> {
        Ok(self
            .rooms
            .borrow()
            .get(name)
            .cloned()
            .ok_or_else(|| EditError::NotOpen(name.clone()))?)
    }

    pub async fn answer(&self, mut request: Request, tell: Tell<'_>) -> Result<String, Fault> {
        let engine = &self.engine;
        match (&*request.method, request.room.take()) {
            ("open", Some(name)) => {
                let room = engine.room(name.clone()).await?;
                self.rooms.borrow_mut().insert(name, room);
            }
            ("release", Some(name)) => {
                self.rooms.borrow_mut().remove(&name);
                engine.release(&name).await?
            }
            ("select", Some(name)) => engine.select(&name, needed(request.keys)?)?,
            (_, Some(name)) => return answer_in(&self.room(&name)?, request, tell).await,
            ("resume", _) => engine.resume().await?,
            ("close", _) => engine.close().await?,
            ("reconnect", _) => engine.reconnect(),
            ("reauthorize", _) => {
                request.can_renew.into_iter().for_each(|can_renew| engine.set_can_renew(can_renew));
                engine.reauthorize(
                    request.token.map(|it| it.parse()).transpose().map_err(Fault::invalid)?,
                )
            }
            ("handOver", _) => engine.hand_over(Principal::new(request.principal)).await?,
            ("heldRooms", _) => {
                let mut names = Vec::from_iter(engine.replica().room_names().cloned());
                names.sort_unstable();
                return answer(names);
            }
            ("rooms", _) => return answer(engine.rooms(&request.prefix).await?),
            ("hubInfo", _) => return answer(shown::hub_info(&engine.replica().hub_info())),
            ("collectBlobs", _) => return answer(engine.collect_blobs().await?),
            ("admissions", _) => return answer(engine.admissions().await?.admissions),
            ("invitations", _) => return answer(engine.invitations().await?),
            ("lookUp", _) => {
                return answer(match engine.look_up(&request.request_id).await {
                    Err(CallError::Refused(reason)) if reason.code.uses_key() => {
                        Reply::Refused(reason)
                    }
                    reply => reply?,
                });
            }
            ("who", _) => return Ok(forecast::who(&engine.replica().caller())),
            ("operate", _) => {
                return answer(
                    engine.operate(&request.request_id, needed(request.operation)?).await?,
                );
            }
            ("statuses", _) => tell_all(engine.statuses().map(|_| "null".into()), tell).await,
            ("watchRooms", _) => {
                tell_all(engine.watch_rooms(&request.prefix).map(shown::room_change), tell).await
            }
            ("adoptRooms", _) => {
                let matching = request
                    .pattern
                    .map(|it| engine.adopt_matching(&it))
                    .transpose()
                    .map_err(Fault::invalid)?;
                let adoption = matching.unwrap_or_else(|| engine.adopt_rooms(&request.prefix));
                tell_all(adoption.map(shown::adopted), tell).await
            }
            ("transfers", _) => self.tell_transfers(tell).await,
            (other, _) => return Err(Fault::invalid(format_args!("unknown request {other:?}"))),
        }
        answer(())
    }

    async fn tell_transfers(&self, tell: Tell<'_>) {
        poll_fn(|context| {
            let mut all = self.transfers.lock().unwrap_or_else(PoisonError::into_inner);
            all.waiting.push(context.waker().clone());
            let shown = shown::transfers(&all.running);
            drop(all);
            tell(shown);
            Poll::Pending
        })
        .await
    }
}

async fn answer_in(room: &Room, request: Request, tell: Tell<'_>) -> Result<String, Fault> {
    let Request { method, id, after, blob, state, keys, inquiry, question, .. } = request;
    match &*method {
        "ready" => room.ready().await?,
        "sync" => room.sync().await?,
        "holdKeys" => match room.hold_keys(needed(keys)?).await {},
        "log" => return Ok(shown::log(&room.log(after).await?)),
        "inquire" => return answer(room.inquire(needed(inquiry)?).await?),
        "transfer" => return answer(to_json(&transfer(room, &needed(question)?).await?)),
        "archives" => return Ok(room.inspect(|_, room| shown::archives(room))),
        "queuedEdits" => return answer(room.inspect(|_, room| room.queued_edits(id))),
        "queue" => tell_all(room.queue().map(shown::queue), tell).await,
        "setPresence" => room.set_presence(state.as_deref().map(from_json::<Json>).transpose()?)?,
        "presence" => tell_all(room.presence().map(shown::presence), tell).await,
        "blobAdded" => room.blob_added(needed(blob)?, Instant::now()),
        "blobsSettled" => room.blobs_settled().await,
        "uploadBlob" => room.upload_blob(needed(blob)?).await?,
        "downloadBlob" => room.download_blob(needed(blob)?).await?,
        other => return Err(Fault::invalid(format_args!("unknown request {other:?}"))),
    }
    answer(())
}

/// An exporter judges for itself whether the lack of a blob matters.
async fn transfer(room: &Room, question: &str) -> Result<Reply, Fault> {
    let question = from_json(question)?;
    let is_for_blob = matches!(question, Question::GetBlob { .. });
    match room.transfer(question).await {
        Err(CallError::Refused(reason)) if is_for_blob => Ok(Reply::Refused(reason)),
        reply => Ok(reply?),
    }
}
