//! Turning a room into an archive and back. Questions and replies are JSON, so that any tab can have the host ask them.

use syncline_replica::engine::CallError;
use syncline_replica::{Exporter, Importer};
use syncline_wire::Epoch;
use syncline_wire::native::{Question, Reason, ReasonCode};
use wasm_bindgen::prelude::*;

use crate::error::Fault;
use crate::js::{from_json, to_json};

/// See [`Exporter`].
#[wasm_bindgen]
pub struct ExporterCore(Exporter);

#[wasm_bindgen]
impl ExporterCore {
    /// For a room as it is.
    #[wasm_bindgen(js_name = ofRoom)]
    pub fn of_room(room: &str, has_history: bool) -> Result<Self, Fault> {
        Ok(Self(Exporter::of_room(room.parse()?, has_history)))
    }

    /// For the cells under a prefix as they were.
    #[wasm_bindgen(js_name = ofCells)]
    pub fn of_cells(room: &str, epoch: f64, prefix: &str) -> Result<Self, Fault> {
        Ok(Self(Exporter::of_cells(room.parse()?, Epoch::new(epoch as u64).into(), prefix.into())))
    }

    /// What to ask next, unless the archive is whole.
    pub fn question(&self) -> Option<String> {
        self.0.question().as_ref().map(to_json)
    }

    /// Takes the reply, and gives the next lines.
    pub fn take(&mut self, reply: &str) -> Result<Vec<u8>, Fault> {
        Ok(self.0.take(from_json(reply)?).map_err(CallError::Refused)?.into())
    }
}

/// See [`Importer`].
#[wasm_bindgen]
pub struct ImporterCore(Importer);

#[wasm_bindgen]
impl ImporterCore {
    /// For a room that does not exist.
    #[wasm_bindgen(constructor)]
    pub fn new(room: &str, request_id: &str) -> Result<Self, Fault> {
        let request_id = request_id.parse().map_err(CallError::RequestId)?;
        Ok(Self(Importer::new(room.parse()?, request_id)))
    }

    /// Takes the next bytes, and gives what to ask.
    pub fn push(&mut self, bytes: &[u8]) -> Result<Vec<String>, Fault> {
        shown(self.0.push(bytes))
    }

    /// The last questions. This frees it.
    pub fn finish(self) -> Result<Vec<String>, Fault> {
        shown(self.0.finish())
    }
}

fn shown(questions: Result<Vec<Question>, Reason>) -> Result<Vec<String>, Fault> {
    let bad = |reason: Reason| match reason.code {
        ReasonCode::TooLarge => Fault::new("too_large", reason.detail),
        _ => Fault::invalid(reason.detail),
    };
    Ok(questions.map_err(bad)?.iter().map(to_json).collect())
}
