//! An undo manager, with selections in UTF-16 units.

use std::cell::RefCell;

use serde::{Deserialize, Serialize};
use syncline_replica::engine::{Room, UndoManager};
use syncline_replica::{Selection, Ticket, UndoOptions, Unit};
use syncline_wire::Key;
use wasm_bindgen::prelude::*;
use web_time::SystemTime;

use crate::error::Fault;
use crate::js::{from_json, to_js};
use crate::options::duration;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Options {
    keys: Vec<String>,
    prefixes: Vec<String>,
    mutators: Vec<String>,
    limit: Option<usize>,
    pause: Option<f64>,
}

#[derive(Serialize)]
struct Undone {
    ticket: Ticket,
    #[serde(skip_serializing_if = "Option::is_none")]
    selection: Option<ShownSelection>,
    #[serde(skip_serializing_if = "Option::is_none")]
    label: Option<String>,
}

#[derive(Serialize)]
struct ShownSelection {
    key: Key,
    #[serde(skip_serializing_if = "Option::is_none")]
    path: Option<String>,
    anchor: usize,
    head: usize,
}

/// `UndoManager` in `undo.ts`.
#[wasm_bindgen]
pub struct UndoCore {
    room: Room,
    manager: RefCell<Option<UndoManager>>,
}

impl UndoCore {
    pub fn new(room: &Room, options: &str) -> Result<Self, Fault> {
        let Options { keys, prefixes, mutators, limit, pause } = from_json(options)?;
        let mut options = keys.iter().fold(UndoOptions::default(), |options, key| options.key(key));
        options = prefixes.iter().fold(options, |options, prefix| options.prefix(prefix));
        options = mutators.iter().fold(options, |options, name| options.mutator(name));
        options = limit.into_iter().fold(options, UndoOptions::limit);
        options = pause
            .map(|pause| duration("pause", pause))
            .transpose()?
            .into_iter()
            .fold(options, UndoOptions::pause);
        Ok(Self { room: room.clone(), manager: RefCell::new(Some(room.undo_manager(options)?)) })
    }

    fn shown(
        &self,
        Selection { key, path, anchor, head, .. }: Selection,
    ) -> Option<ShownSelection> {
        let [anchor, head] = [anchor, head].map(|pos| {
            self.room.read(|room| {
                room.convert((key.as_str(), path.as_deref()), pos, [Unit::Scalar, Unit::Utf16])
            })
        });
        Some(ShownSelection { key, path, anchor: anchor?.ok()?, head: head?.ok()? })
    }
}

#[wasm_bindgen]
impl UndoCore {
    /// Undoes or redoes. It gives the new save's ticket, the selection and the label, if there was anything to do.
    pub fn go(&self, is_redo: bool) -> Result<JsValue, Fault> {
        let go = if is_redo { UndoManager::redo } else { UndoManager::undo };
        let made =
            self.manager.borrow().as_ref().map_or(Ok(None), |it| go(it, SystemTime::now()))?;
        Ok(made.map_or(JsValue::UNDEFINED, |made| {
            to_js(&Undone {
                ticket: made.save.ticket(),
                selection: made.selection.and_then(|it| self.shown(it)),
                label: made.label,
            })
        }))
    }

    /// Whether there is anything to undo, or to redo.
    pub fn can(&self, is_redo: bool) -> bool {
        self.manager.borrow().as_ref().is_some_and(if is_redo {
            UndoManager::can_redo
        } else {
            UndoManager::can_undo
        })
    }

    /// Notes what the user has selected.
    pub fn select(
        &self,
        key: &str,
        path: Option<String>,
        anchor: usize,
        head: usize,
    ) -> Result<(), Fault> {
        let path = path.as_deref();
        let (anchor, head) =
            (scalars(&self.room, key, path, anchor)?, scalars(&self.room, key, path, head)?);
        Ok(self
            .manager
            .borrow()
            .as_ref()
            .map_or(Ok(()), |it| it.select(key, path, anchor, head))?)
    }

    /// Covers one more cell.
    pub fn cover(&self, key: &str) -> Result<(), Fault> {
        Ok(self.manager.borrow().as_ref().map_or(Ok(()), |it| it.cover(key))?)
    }

    /// Has the next save begin a group.
    #[wasm_bindgen(js_name = endGroup)]
    pub fn end_group(&self) {
        self.manager.borrow().iter().for_each(UndoManager::end_group);
    }

    /// Forgets both stacks.
    pub fn clear(&self) {
        self.manager.borrow().iter().for_each(UndoManager::clear);
    }

    /// Records no more.
    pub fn stop(&self) {
        self.manager.take();
    }
}

/// A position in Unicode scalars. Where there is no such text, the selection finds what is wrong.
fn scalars(room: &Room, key: &str, path: Option<&str>, pos: usize) -> Result<usize, Fault> {
    match room.read(|room| room.convert((key, path), pos, [Unit::Utf16, Unit::Scalar])) {
        Some(Err(cause)) => {
            Err(syncline_replica::EditError::Refused { key: key.parse()?, cause }.into())
        }
        Some(Ok(pos)) => Ok(pos),
        None => Ok(pos),
    }
}
