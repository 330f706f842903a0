//! Making a save, or calling a mutator.

use hyper::StatusCode;
use serde::Serialize;
use syncline_replica::direct::Proposal;
use syncline_replica::{Edit, Expect};
use syncline_wire::native::{Condition, Json, Lease, Verdict};
use syncline_wire::{Epoch, MutatorName, RoomName};

use super::{Answer, Exchange, Problem, json};

/// A longer body is parsed on a thread of its own.
const QUICK_BYTES: usize = 64 << 10;

#[derive(Serialize)]
struct Accepted {
    epoch: Epoch,
    #[serde(skip_serializing_if = "Option::is_none")]
    result: Option<Json>,
}

pub(super) async fn save(exchange: Exchange) -> Answer {
    propose(exchange, None).await
}

pub(super) async fn call(exchange: Exchange) -> Answer {
    let mutator = exchange.required("mutator")?;
    propose(exchange, Some(mutator)).await
}

async fn propose(mut exchange: Exchange, mutator: Option<MutatorName>) -> Answer {
    let (room, lease, idempotency_key) =
        (exchange.required("room")?, lease(&exchange)?, exchange.idempotency_key()?);
    let message = message(&exchange)?;
    let mut link = exchange.link().await?;
    let body = exchange.json_text().await?;
    let read =
        exchange.shared.workers.run_unless(body.len() <= QUICK_BYTES, move || read(&body, mutator));
    let mut proposal = Proposal { idempotency_key, ..read.await? };
    proposal.edits.extend(lease.into_iter().chain(message));
    match link.write(&room, proposal).await? {
        Verdict::Accepted { epoch, result } | Verdict::Satisfied { epoch, result } => {
            json(StatusCode::OK, &Accepted { epoch, result })
        }
        Verdict::Returned(reason) => Err(reason.into()),
    }
}

fn read(body: &str, mutator: Option<MutatorName>) -> Result<Proposal, Problem> {
    let Some(mutator) = mutator else {
        let edits = match body.trim_start().starts_with('[') {
            true => serde_json::from_str(body),
            false => serde_json::from_str(body).map(|edit| vec![edit]),
        };
        let edits = edits.map_err(|error| {
            Problem::bad(format_args!("the body is no edit, and no array of edits: {error}"))
        })?;
        return Ok(Proposal { edits, ..Proposal::default() });
    };
    let arguments = if body.trim().is_empty() { Ok(Json::null()) } else { body.parse() };
    let arguments =
        arguments.map_err(|error| Problem::bad(format_args!("the body is not JSON: {error}")))?;
    Ok(Proposal { call: Some((mutator, arguments)), ..Proposal::default() })
}

/// The condition that carries a message.
fn message(exchange: &Exchange) -> Result<Option<Edit>, Problem> {
    let Some(message) = exchange.optional::<String>("message")? else { return Ok(None) };
    let key = Condition::key_of_message(&message).map_err(Problem::bad)?;
    Ok(Some(Edit::Expect { key, expect: Expect::Absent }))
}

/// The condition that a lease is still held.
fn lease(exchange: &Exchange) -> Result<Option<Edit>, Problem> {
    match (exchange.optional::<RoomName>("lease")?, exchange.optional("fence")?) {
        (None, None) => Ok(None),
        (Some(name), Some(fence)) => {
            let key = Lease::new(name, fence, 0)
                .key()
                .map_err(|error| Problem::bad(format_args!("bad lease: {error}")))?;
            Ok(Some(Edit::Expect { key, expect: Expect::Revision(Epoch::new(fence)) }))
        }
        _ => Err(Problem::bad("lease and fence go together")),
    }
}
