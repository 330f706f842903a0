//! Blobs' names, and the engine's work on their store.

use js_sys::{Array, Promise, Uint8Array};
use syncline_replica::BlobResult;
use syncline_replica::engine::BlobEffect;
use syncline_replica::store::StorageError;
use syncline_wire::RoomName;
use syncline_wire::native::Blob;
use wasm_bindgen::prelude::*;

use crate::error::Fault;
use crate::js::{Blobs, from_json, settled};

/// Gives content its name.
#[wasm_bindgen]
#[derive(Debug, Default)]
pub struct BlobHasher(blake3::Hasher);

#[wasm_bindgen]
impl BlobHasher {
    /// For no content yet.
    #[wasm_bindgen(constructor)]
    pub fn new() -> Self {
        Self::default()
    }

    /// Takes more.
    pub fn update(&mut self, chunk: &[u8]) {
        self.0.update(chunk);
    }

    /// The name. This frees it.
    pub fn finish(self) -> String {
        Blob { hash: self.0.finalize().into(), size: self.0.count() }.to_string()
    }
}

/// The name in a reference to a blob, checked.
#[wasm_bindgen(js_name = blobName)]
pub fn blob_name(reference: &str) -> Result<String, Fault> {
    from_json::<Blob>(reference).map(|blob| blob.to_string())
}

async fn done<T>(work: Promise, read: impl FnOnce(JsValue) -> T) -> Result<T, StorageError> {
    settled(work).await.map(read).map_err(StorageError::Failed)
}

fn names(list: JsValue) -> Vec<Blob> {
    Array::from(&list).iter().filter_map(|name| name.as_string()?.parse().ok()).collect()
}

fn held(held: JsValue) -> BlobResult {
    match held.as_string().as_deref() {
        Some("whole") => BlobResult::Whole,
        Some("no_space") => BlobResult::NoSpace,
        Some(_) => BlobResult::Mismatch,
        None => BlobResult::Partial(held.as_f64().unwrap_or_default() as u64),
    }
}

fn by_room(rooms: JsValue) -> Vec<(RoomName, Vec<Blob>)> {
    let room = |pair: JsValue| {
        let pair = Array::from(&pair);
        Some((pair.get(0).as_string()?.parse().ok()?, names(pair.get(1))))
    };
    Array::from(&rooms).iter().filter_map(room).collect()
}

pub async fn carry_out(store: &Blobs, effect: BlobEffect) {
    match effect {
        BlobEffect::Put { room, blob, offset, chunk, quota, responder, .. } => {
            let chunk = Uint8Array::from(&*chunk);
            let put =
                store.put(room.as_str(), &blob.to_string(), offset as f64, chunk, quota as f64);
            responder.send(done(put, held).await)
        }
        BlobEffect::Get { room, blob, offset, length, responder, .. } => {
            let get = store.get(room.as_str(), &blob.to_string(), offset as f64, length);
            let chunk = |chunk: JsValue| Some(chunk.dyn_ref::<Uint8Array>()?.to_vec().into());
            responder.send(done(get, chunk).await)
        }
        BlobEffect::List(room, responder) => {
            responder.send(done(store.list(room.as_str()), names).await)
        }
        BlobEffect::Unused(time, responder) => {
            responder.send(done(store.unused(time.as_millis() as f64), by_room).await)
        }
        BlobEffect::Remove(room, blob, time, responder) => {
            let remove = store.remove(room.as_str(), &blob.to_string(), time.as_millis() as f64);
            responder.send(done(remove, |removed| removed.is_truthy()).await)
        }
        _ => {}
    }
}
