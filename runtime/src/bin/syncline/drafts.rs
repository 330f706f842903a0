//! `syncline drafts` and `syncline archives`.

use std::collections::BTreeMap;

use serde::Serialize;
use syncline::{
    CellValue, Edit, Epoch, IdempotencyKey, Json, Key, MutatorName, ReasonCode, Refusal, Room,
    Ticket,
};

use crate::print_json;

#[derive(Serialize)]
struct DraftLine<'a> {
    id: Ticket,
    outcome: Refusal,
    code: ReasonCode,
    reason: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    depends_on: Option<Ticket>,
    #[serde(skip_serializing_if = "Option::is_none")]
    message: Option<String>,
    edits: &'a [Edit],
    #[serde(skip_serializing_if = "Option::is_none")]
    mutator: Option<&'a MutatorName>,
    #[serde(skip_serializing_if = "Option::is_none")]
    arguments: Option<&'a Json>,
    #[serde(skip_serializing_if = "Option::is_none")]
    idempotency_key: Option<&'a IdempotencyKey>,
}

#[derive(Serialize)]
struct ArchiveLine {
    id: Ticket,
    epoch: Epoch,
    cells: BTreeMap<Key, CellValue>,
}

pub fn drafts(room: &Room, retry: Option<Ticket>, discard: Option<Ticket>) -> anyhow::Result<()> {
    match (retry, discard) {
        (Some(id), _) => Ok(room.retry_draft(id).map(drop)?),
        (_, Some(id)) => Ok(room.discard_draft(id).map(drop)?),
        (None, None) => room.drafts().iter().try_for_each(|draft| {
            let (code, (mutator, arguments)) = (draft.reason().code, draft.call().unzip());
            print_json(&DraftLine {
                id: draft.id(),
                outcome: code.refusal(),
                code,
                reason: draft.reason().to_string(),
                depends_on: draft.depends_on(),
                message: draft.message(),
                edits: draft.edits(),
                mutator,
                arguments,
                idempotency_key: draft.idempotency_key(),
            })
        }),
    }
}

pub fn archives(room: &Room, discard: Option<Ticket>) -> anyhow::Result<()> {
    match discard {
        Some(id) => Ok(room.discard_archive(id).map(drop)?),
        None => room.archives().iter().try_for_each(|archive| {
            print_json(&ArchiveLine {
                id: archive.id(),
                epoch: archive.epoch(),
                cells: archive.cells()?,
            })
        }),
    }
}
