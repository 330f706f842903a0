//! The engine's records in the forms of `records.ts`.

use serde::Serialize;
use syncline_replica::engine::{Adopted, RoomChange, Transfer};
use syncline_replica::{CellValue, HubInfo, QueueState, Room, SaveState, Ticket};
use syncline_wire::native::{Blob, HubLimits, Json, LogPage, Presence};
use syncline_wire::{Epoch, Key, RoomName};
use web_time::SystemTime;

use crate::error::Fault;
use crate::js::to_json;

/// An object with these members. Unlike `serde_json::json!`, it keeps their numbers exact.
macro_rules! object {
    ($($name:ident: $type:ty = $value:expr),* $(,)?) => {{
        #[derive(Serialize)]
        #[serde(rename_all = "camelCase")]
        struct Object { $($name: $type,)* }
        Object { $($name: $value,)* }
    }};
}

#[derive(Serialize)]
struct Step {
    r#type: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    name: Option<RoomName>,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<Fault>,
}

fn step(r#type: &'static str, name: Option<RoomName>, error: Option<Fault>) -> String {
    to_json(&Step { r#type, name, error })
}

pub fn room_change(change: RoomChange) -> String {
    match change {
        RoomChange::Added(name) => step("added", Some(name), None),
        RoomChange::Removed(name) => step("removed", Some(name), None),
        _ => step("listed", None, None),
    }
}

pub fn adopted(adopted: Adopted) -> String {
    match adopted {
        Adopted::Ready(room) => step("ready", Some(room.name().clone()), None),
        Adopted::Failed(name, error) => step("failed", Some(name), Some(error.into())),
        Adopted::Released(name) => step("released", Some(name), None),
        Adopted::Throttled => step("throttled", None, None),
        _ => step("full", None, None),
    }
}

pub fn hub_info(info: &HubInfo) -> impl Serialize + use<> {
    let since_1970 =
        info.last_synced().and_then(|time| time.duration_since(SystemTime::UNIX_EPOCH).ok());
    object! {
        principal: Option<String> = info.principal().map(ToString::to_string),
        last_synced: Option<u64> = since_1970.map(|time| time.as_millis() as u64),
        limits: Option<HubLimits> = info.limits(),
    }
}

pub fn transfers(all: &[Transfer]) -> String {
    to_json(&Vec::from_iter(all.iter().map(|transfer| {
        object! {
            room: RoomName = transfer.room.clone(),
            blob: Blob = transfer.blob,
            direction: &'static str = if transfer.is_upload { "upload" } else { "download" },
            done: u64 = transfer.done,
            size: u64 = transfer.blob.size,
        }
    })))
}

pub fn log(page: &LogPage) -> String {
    #[derive(Serialize)]
    struct Page<T> {
        horizon: Epoch,
        head: Epoch,
        entries: Vec<T>,
    }

    let entries = page.entries.iter().map(|entry| {
        object! {
            epoch: Epoch = entry.epoch,
            author: String = entry.author.clone(),
            accepted_at: u64 = entry.accepted_at / 1000,
            keys: Vec<Key> = entry.save.changes.iter().map(|change| change.key.clone()).collect(),
        }
    });
    to_json(&Page { horizon: page.horizon, head: page.head, entries: entries.collect() })
}

pub fn archives(room: &Room) -> String {
    to_json(&Vec::from_iter(room.archives().map(|archive| {
        object! {
            id: Ticket = archive.id(),
            epoch: Epoch = archive.epoch(),
            cells: Vec<(Key, CellValue)> = archive.cells().into_iter().flatten().collect(),
        }
    })))
}

pub fn queue(queue: QueueState) -> String {
    to_json(&Vec::from_iter(queue.ranges().map(|(tickets, state)| {
        object! { first: Ticket = *tickets.start(), last: Ticket = *tickets.end(), state: SaveState = state }
    })))
}

pub fn presence(others: Vec<Presence>) -> String {
    to_json(&Vec::from_iter(others.into_iter().map(|Presence { peer, principal, state, .. }| {
        object! { peer: String = peer.to_string(), principal: String = principal, state: Json = state }
    })))
}
