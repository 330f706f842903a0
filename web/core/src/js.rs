//! What the core calls in TypeScript.

use js_sys::{Array, Promise, Uint8Array};
use serde::Serialize;
use serde::de::DeserializeOwned;
use wasm_bindgen::prelude::*;
use wasm_bindgen_futures::JsFuture;

use crate::error::Fault;

#[wasm_bindgen]
extern "C" {
    /// `Driver` in `driver.ts`.
    #[derive(Clone, Debug)]
    pub type Driver;

    #[wasm_bindgen(method)]
    pub fn commit(this: &Driver, writes: Array) -> Promise;
    #[wasm_bindgen(method)]
    pub fn load(this: &Driver, room: &str) -> Promise;
    #[wasm_bindgen(method)]
    pub fn report(this: &Driver, reports: String);
    #[wasm_bindgen(method)]
    pub fn dial(this: &Driver, hub: usize) -> Socket;
    #[wasm_bindgen(method)]
    pub fn token(this: &Driver, need: &str) -> Promise;
    #[wasm_bindgen(method, js_name = wakeIn)]
    pub fn wake_in(this: &Driver, milliseconds: Option<f64>);
    #[wasm_bindgen(method)]
    pub fn changed(this: &Driver);
    #[wasm_bindgen(method, getter)]
    pub fn blobs(this: &Driver) -> Blobs;

    /// `Socket` in `socket.ts`.
    pub type Socket;

    #[wasm_bindgen(method)]
    pub fn opened(this: &Socket) -> Promise;
    #[wasm_bindgen(method)]
    pub fn next(this: &Socket) -> Promise;
    #[wasm_bindgen(method)]
    pub fn send(this: &Socket, frame: Uint8Array);
    #[wasm_bindgen(method)]
    pub fn close(this: &Socket);

    /// `BlobStore` in `store/store.ts`.
    pub type Blobs;

    #[wasm_bindgen(method)]
    pub fn put(
        this: &Blobs,
        room: &str,
        blob: &str,
        offset: f64,
        chunk: Uint8Array,
        quota: f64,
    ) -> Promise;
    #[wasm_bindgen(method)]
    pub fn get(this: &Blobs, room: &str, blob: &str, offset: f64, length: usize) -> Promise;
    #[wasm_bindgen(method)]
    pub fn list(this: &Blobs, room: &str) -> Promise;
    #[wasm_bindgen(method)]
    pub fn unused(this: &Blobs, milliseconds: f64) -> Promise;
    #[wasm_bindgen(method)]
    pub fn remove(this: &Blobs, room: &str, blob: &str, milliseconds: f64) -> Promise;
}

#[wasm_bindgen(raw_module = "../dist/boundary.js")]
extern "C" {
    fn parse(json: &str) -> JsValue;
    #[wasm_bindgen(js_name = messageOf)]
    fn message_of(error: JsValue) -> String;
    #[wasm_bindgen(js_name = newError)]
    pub fn new_error(code: &str, message: &str) -> JsValue;
    fn panicked(message: &str);
}

#[wasm_bindgen(start)]
fn start() {
    std::panic::set_hook(Box::new(|panic| panicked(&panic.to_string())));
}

/// A promise's value, or the message of its error.
pub async fn settled(promise: Promise) -> Result<JsValue, String> {
    JsFuture::from(promise).await.map_err(message_of)
}

pub fn to_json(value: &(impl Serialize + ?Sized)) -> String {
    serde_json::to_string(value).expect("it has only string keys")
}

/// A plain JavaScript value, with exact numbers.
pub fn to_js(value: &(impl Serialize + ?Sized)) -> JsValue {
    parse(&to_json(value))
}

pub fn from_json<T: DeserializeOwned>(json: &str) -> Result<T, Fault> {
    Ok(syncline_replica::binding::from_json(json)?)
}
