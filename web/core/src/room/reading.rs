//! Reading a room's cells as plain JavaScript values.

use js_sys::Uint8Array;
use serde::Serialize;
use syncline_replica::binding::spans_of;
use syncline_replica::{CellValue, Document, ItemId, RichContent, Side, Unit};
use syncline_wire::Key;
use syncline_wire::native::Json;
use wasm_bindgen::prelude::*;

use super::RoomCore;
use crate::error::Fault;
use crate::js::{from_json, to_js, to_json};

#[derive(Serialize)]
struct Item {
    id: ItemId,
    value: Json,
}

fn or_undefined(value: Option<impl Serialize>) -> JsValue {
    value.map_or(JsValue::UNDEFINED, |value| to_js(&value))
}

/// A rich text in its JSON form, such as a past one, as escaped HTML.
#[wasm_bindgen(js_name = htmlOf)]
pub fn html_of(delta: &str) -> Result<String, Fault> {
    Ok(from_json::<RichContent>(delta)?.to_html())
}

impl RoomCore {
    fn document<T>(&self, key: &str, read: impl FnOnce(&Document) -> Option<T>) -> Option<T> {
        self.room.read(|room| read(room.document(key)?))
    }

    fn content(&self, key: &str, path: Option<String>) -> Option<RichContent> {
        self.room.read(|room| Some(room.rich_text(key, path.as_deref())?.content()))
    }
}

/// Each is a method of `Room` in `room.ts`.
#[allow(missing_docs)]
#[wasm_bindgen]
impl RoomCore {
    /// Throws for a key with no cell here that is outside the part that is held.
    #[wasm_bindgen(js_name = checkHeld)]
    pub fn check_held(&self, key: &str) -> Result<(), Fault> {
        Ok(self.room.read(|room| room.try_get(key)).map(drop)?)
    }

    #[wasm_bindgen(js_name = isHeld)]
    pub fn is_held(&self, prefix: &str) -> bool {
        self.room.inspect(|_, room| room.held().covers(prefix))
    }

    pub fn selection(&self) -> Vec<String> {
        self.room.inspect(|_, room| room.selection().clone().into())
    }

    pub fn readable(&self) -> Vec<String> {
        self.room.inspect(|_, room| room.readable().clone().into())
    }

    pub fn get(&self, key: &str) -> JsValue {
        match self.look(|tx| tx.get(key), |room| room.get(key)) {
            Some(CellValue::Text(text)) => text.into(),
            Some(CellValue::Bytes(bytes)) => Uint8Array::from(&*bytes).into(),
            other => or_undefined(other),
        }
    }

    pub fn kind(&self, key: &str) -> Option<String> {
        self.room.read(|room| room.kind(key)).map(|kind| kind.to_string())
    }

    pub fn keys(&self, prefix: &str) -> JsValue {
        self.look(|tx| to_js(&tx.keys(prefix)), |room| to_js(&Vec::from_iter(room.keys(prefix))))
    }

    #[wasm_bindgen(js_name = isConfirmed)]
    pub fn is_confirmed(&self, prefix: &str) -> bool {
        self.room
            .inspect(|_, room| !room.pending_keys().any(|key| key.as_str().starts_with(prefix)))
    }

    /// The cells, and the indexes of those that are bytes.
    pub fn entries(
        &self,
        prefix: &str,
        after: Option<String>,
        limit: Option<usize>,
    ) -> Result<JsValue, Fault> {
        let after = after.map(|key| key.parse::<Key>()).transpose()?;
        Ok(self.room.read(|room| {
            let cells = Vec::from_iter(
                room.scan_after(prefix, after.as_ref()).take(limit.unwrap_or(usize::MAX)),
            );
            let bytes =
                (0..cells.len()).filter(|index| matches!(cells[*index].1, CellValue::Bytes(_)));
            to_js(&(&cells, Vec::from_iter(bytes)))
        }))
    }

    pub fn revision(&self, key: &str) -> Option<f64> {
        self.look(|tx| tx.revision(key), |room| room.revision(key))
            .map(|revision| revision.get() as f64)
    }

    pub fn length(&self, key: &str, path: Option<String>) -> usize {
        self.room.read(|room| room.length(key, path.as_deref(), Unit::Utf16)).unwrap_or(0)
    }

    pub fn items(&self, key: &str) -> JsValue {
        let items = self.room.read(|room| room.items(key));
        or_undefined(
            items.map(|items| {
                Vec::from_iter(items.into_iter().map(|(id, value)| Item { id, value }))
            }),
        )
    }

    pub fn node(&self, key: &str, path: &str) -> JsValue {
        or_undefined(self.document(key, |document| document.get(path)))
    }

    #[wasm_bindgen(js_name = nodeId)]
    pub fn node_id(&self, key: &str, path: &str) -> Option<String> {
        self.document(key, |document| Some(document.id(path)?.to_string()))
    }

    #[wasm_bindgen(js_name = nodePath)]
    pub fn node_path(&self, key: &str, path: &str) -> Option<String> {
        self.document(key, |document| document.path(document.id(path)?))
    }

    pub fn spans(&self, key: &str, path: Option<String>) -> JsValue {
        or_undefined(self.content(key, path).as_ref().map(spans_of))
    }

    pub fn html(&self, key: &str, path: Option<String>) -> Option<String> {
        Some(self.content(key, path)?.to_html())
    }

    pub fn markdown(&self, key: &str, path: Option<String>) -> Option<String> {
        Some(self.content(key, path)?.to_markdown())
    }

    pub fn cursor(
        &self,
        key: &str,
        path: Option<String>,
        pos: usize,
        is_right: bool,
    ) -> Option<String> {
        let side = if is_right { Side::Right } else { Side::Left };
        Some(to_json(
            &self
                .room
                .read(|room| room.text_cursor(key, path.as_deref(), Unit::Utf16, pos, side))?,
        ))
    }

    pub fn position(&self, key: &str, path: Option<String>, cursor: &str) -> Option<usize> {
        let cursor = from_json(cursor).ok()?;
        self.room.read(|room| room.text_position(key, path.as_deref(), Unit::Utf16, cursor))
    }
}
