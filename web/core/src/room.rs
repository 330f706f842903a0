//! One open room: reading it, and its transaction.

mod reading;
mod sharing;

use std::cell::RefCell;
use std::rc::Rc;

use syncline_replica::engine::{Detail, OpenEdit, Room};
use syncline_replica::{Replica, Terms, Transaction, binding};
use wasm_bindgen::prelude::*;
use web_time::SystemTime;

use crate::error::Fault;
use crate::js::from_json;
use crate::options::SaveOptions;
use crate::undo::UndoCore;
use crate::watches::Watches;

/// The cells of `Room` in `room.ts`. During a transaction they show its edits.
#[wasm_bindgen]
pub struct RoomCore {
    room: Room,
    open: RefCell<Option<OpenEdit>>,
    watches: Rc<Watches>,
    blob_limit: u64,
}

impl RoomCore {
    pub fn new(room: Room, watches: &Rc<Watches>, blob_limit: u64) -> Self {
        Self { room, open: RefCell::default(), watches: Rc::clone(watches), blob_limit }
    }

    fn edit<T, E: Into<Fault>>(
        &self,
        edit: impl FnOnce(&mut Transaction<'_>) -> Result<T, E>,
    ) -> Result<T, Fault> {
        self.open.borrow_mut().as_mut().ok_or_else(no_transaction)?.edit(edit).map_err(Into::into)
    }

    /// An open transaction reads for itself, so that it fails if it has taken an unsynced cell for absent.
    fn look<T>(
        &self,
        in_transaction: impl FnOnce(&mut Transaction<'_>) -> T,
        in_room: impl FnOnce(&syncline_replica::Room) -> T,
    ) -> T {
        match self.open.borrow_mut().as_mut() {
            Some(open) => open.edit(in_transaction),
            None => self.room.read(in_room),
        }
    }
}

fn no_transaction() -> Fault {
    Fault::new("transaction", "the transaction has ended")
}

#[wasm_bindgen]
impl RoomCore {
    /// Begins a save, or a draft.
    pub fn begin(&self, options: Option<String>, is_kept: bool) -> Result<(), Fault> {
        let terms = match options {
            Some(options) => from_json::<SaveOptions>(&options)?.terms(&self.room)?,
            None => Terms::default(),
        };
        self.open.replace(Some(self.room.begin(terms, SystemTime::now(), is_kept)?));
        Ok(())
    }

    /// Makes an edit that is given as a line of `syncline apply`.
    pub fn apply(&self, edit: &str) -> Result<(), Fault> {
        let edit = from_json(edit)?;
        self.edit(|tx| tx.apply(edit))
    }

    /// Replaces a range of a text of either kind.
    pub fn splice(
        &self,
        key: &str,
        path: Option<String>,
        is_rich: bool,
        pos: usize,
        count: usize,
        text: String,
    ) -> Result<(), Fault> {
        self.edit(|tx| binding::splice(tx, (key, path.as_deref()), is_rich, [pos, count], text))
    }

    /// Replaces a range of a rich text, in Unicode scalars, with spans.
    pub fn replace(
        &self,
        key: &str,
        path: Option<String>,
        pos: usize,
        delete: usize,
        spans: &str,
    ) -> Result<(), Fault> {
        self.edit(|tx| binding::replace(tx, (key, path.as_deref()), [pos, delete], spans))
    }

    /// Has the further edits be those of the call's mutator.
    pub fn predict(&self) -> Result<(), Fault> {
        self.edit(|tx| {
            binding::predict(tx);
            Ok::<_, Fault>(())
        })
    }

    /// Empties a CRDT.
    pub fn clear(&self, key: &str) -> Result<(), Fault> {
        self.edit(|tx| tx.clear(key))
    }

    /// A position in a text, in Unicode scalars.
    pub fn scalars(&self, key: &str, path: Option<String>, pos: usize) -> Result<usize, Fault> {
        self.edit(|tx| binding::scalars(tx, (key, path.as_deref()), pos))
    }

    /// Makes the save or the draft, and gives its ticket.
    pub fn finish(&self) -> Result<f64, Fault> {
        Ok(self.open.take().ok_or_else(no_transaction)?.finish()?.get() as f64)
    }

    /// Takes its edits back.
    pub fn abandon(&self) {
        self.open.take();
    }

    /// Carries out an `Amendment` of `session.ts`. It gives a ticket that is stored with it: a retry's own.
    pub fn amend(&self, amendment: &str, id: &str) -> Result<f64, Fault> {
        let (room, id) = (&self.room, from_json(id)?);
        match amendment {
            "retryDraft" => {
                return Ok(room.retry_draft(id, SystemTime::now())?.ticket().get() as f64);
            }
            "discardDraft" => _ = room.discard_draft(id)?,
            _ => _ = room.discard_archive(id)?,
        }
        Ok(room.share(Replica::bookmark)?.get() as f64)
    }

    /// Starts a watch, and gives its number.
    pub fn watch(
        &self,
        prefix: String,
        is_exact: bool,
        has_patches: bool,
        has_initial: bool,
    ) -> u32 {
        let detail = if has_patches { Detail::Patches } else { Detail::Whole };
        self.watches.add(&self.room, prefix, is_exact, detail, has_initial)
    }

    /// Starts an undo manager.
    #[wasm_bindgen(js_name = undoManager)]
    pub fn undo_manager(&self, options: &str) -> Result<UndoCore, Fault> {
        UndoCore::new(&self.room, options)
    }

    /// Gives a presence back, unless it cannot be shown.
    #[wasm_bindgen(js_name = checkPresence)]
    pub fn check_presence(&self, state: String) -> Result<String, Fault> {
        self.room.inspect(|replica, _| {
            replica.check_presence(&from_json(&state)?).map_err(Fault::from)
        })?;
        Ok(state)
    }

    /// The most bytes of one blob.
    #[wasm_bindgen(js_name = blobLimit)]
    pub fn blob_limit(&self) -> f64 {
        self.blob_limit as f64
    }
}
