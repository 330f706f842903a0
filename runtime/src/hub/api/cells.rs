//! Listing rooms, and reading their cells.

use std::collections::BTreeMap;

use hyper::StatusCode;
use serde::Serialize;
use serde_json::json;
use syncline_replica::direct::{CellPage, CellRange};
use syncline_wire::native::{Question, Reply};
use syncline_wire::{Epoch, Key};

use super::{Answer, Exchange, Problem, json};
use crate::hub::direct::Setback;

const USUAL_CELLS: usize = 1000;
const MOST_CELLS: usize = 10_000;

#[derive(Serialize)]
struct Shown<'a> {
    #[serde(flatten)]
    page: &'a CellPage,
    #[serde(skip_serializing_if = "Option::is_none")]
    revisions: Option<BTreeMap<&'a Key, Epoch>>,
}

pub(super) async fn rooms(mut exchange: Exchange) -> Answer {
    let (prefix, after) =
        (exchange.optional("prefix")?.unwrap_or_default(), exchange.optional("after")?);
    let Reply::Rooms { rooms, more } =
        exchange.link().await?.ask(Question::Rooms { prefix, after }).await?
    else {
        return Err(Setback::odd().into());
    };
    json(StatusCode::OK, &json!({"rooms": rooms, "next": rooms.last().filter(|_| more)}))
}

pub(super) async fn cells(mut exchange: Exchange) -> Answer {
    let (room, key) = (exchange.required("room")?, exchange.optional::<Key>("key")?);
    let (range, has_revisions) = (range(&exchange, key.as_ref())?, exchange.flag("revisions")?);
    let mut page = exchange.link().await?.cells(&room, range).await?;
    if let Some(key) = key {
        page.cells.retain(|(found, ..)| *found == key);
        page.next = None;
    }
    let revisions = has_revisions
        .then(|| page.cells.iter().map(|(key, _, revision)| (key, *revision)).collect());
    json(StatusCode::OK, &Shown { page: &page, revisions })
}

fn range(exchange: &Exchange, key: Option<&Key>) -> Result<CellRange, Problem> {
    let (prefix, after, limit) =
        (exchange.optional("prefix")?, exchange.optional("after")?, exchange.optional("limit")?);
    let is_descending = exchange.flag("desc")?;
    match (key, limit.unwrap_or(USUAL_CELLS)) {
        (None, limit @ 1..=MOST_CELLS) => {
            Ok(CellRange { prefix: prefix.unwrap_or_default(), after, is_descending, limit })
        }
        (None, _) => Err(Problem::bad(format_args!("limit is from 1 to {MOST_CELLS}"))),
        (Some(key), _)
            if prefix.is_none() && after.is_none() && limit.is_none() && !is_descending =>
        {
            Ok(CellRange { prefix: key.to_string(), limit: 1, ..CellRange::default() })
        }
        (Some(_), _) => {
            Err(Problem::bad("key names one cell, so it takes no prefix, after, desc or limit"))
        }
    }
}
