//! Exporting, importing and copying rooms.

use std::io;

use futures_util::{StreamExt, TryStreamExt, stream};
use http_body_util::{BodyExt, StreamBody};
use hyper::body::Frame;
use hyper::{StatusCode, header};
use serde_json::json;
use syncline_replica::{Exporter, Importer};
use syncline_wire::Epoch;
use syncline_wire::native::{Question, Reason, ReasonCode, Reply};

use super::history::{keys, point, unreadable};
use super::{Answer, Exchange, Problem, json};
use crate::hub::direct::{Direct, Setback};
use crate::hub::http::{respond, with};

async fn next_lines(link: &mut Direct, exporter: &mut Exporter) -> Result<Option<String>, Setback> {
    let Some(question) = exporter.question() else { return Ok(None) };
    let reply = match link.ask(question).await {
        Err(Setback::Refused(reason)) => Reply::Refused(reason),
        other => other?,
    };
    exporter.take(reply).map(Some).map_err(Setback::Refused)
}

/// Gives the room's epoch, if a reply has told it.
async fn ask_each(
    link: &mut Direct,
    questions: Result<Vec<Question>, Reason>,
) -> Result<Option<Epoch>, Problem> {
    let bad = |reason: Reason| match reason.code {
        ReasonCode::Invalid => Problem::bad(reason.detail),
        _ => reason.into(),
    };
    let mut epoch = None;
    for question in questions.map_err(bad)? {
        if let Reply::Done { revision, .. } = link.ask(question).await? {
            epoch = Some(revision);
        }
    }
    Ok(epoch)
}

/// A failure after the first line breaks the response off, and the archive then lacks its last.
pub(super) async fn export(mut exchange: Exchange) -> Answer {
    let mut exporter = Exporter::of_room(exchange.required("room")?, exchange.flag("history")?);
    let mut link = exchange.link().await?;
    let first = next_lines(&mut link, &mut exporter).await.map_err(unreadable)?;
    let rest = stream::try_unfold((link, exporter), |(mut link, mut exporter)| async {
        let lines = next_lines(&mut link, &mut exporter).await.map_err(io::Error::other)?;
        Ok(lines.map(|lines| (lines, (link, exporter))))
    });
    let frames = stream::iter(first).map(Ok).chain(rest).map_ok(|it| Frame::data(it.into()));
    let body = BodyExt::boxed_unsync(StreamBody::new(frames));
    let response = respond(StatusCode::OK, "application/x-ndjson", body);
    Ok(with(response, [(header::CONTENT_DISPOSITION, "attachment")]))
}

pub(super) async fn import(mut exchange: Exchange) -> Answer {
    let mut importer = Importer::new(exchange.required("room")?, exchange.request_id()?);
    let (mut link, mut epoch) = (exchange.link().await?, None);
    while let Some(chunk) = exchange.chunk().await? {
        epoch = ask_each(&mut link, importer.push(&chunk)).await?.or(epoch);
    }
    epoch = ask_each(&mut link, importer.finish()).await?.or(epoch);
    json(StatusCode::OK, &json!({"epoch": epoch}))
}

pub(super) async fn copy(mut exchange: Exchange) -> Answer {
    let (room, at) = (exchange.required("room")?, point(&exchange, "at")?);
    let mut exporter = Exporter::of_cells(room, at, keys(&exchange)?);
    let mut importer = Importer::new(exchange.required("new")?, exchange.request_id()?);
    let (mut link, mut epoch) = (exchange.link().await?, None);
    exchange.refuse_body().await?;
    while let Some(lines) = next_lines(&mut link, &mut exporter).await.map_err(unreadable)? {
        epoch = ask_each(&mut link, importer.push(lines.as_bytes())).await?.or(epoch);
    }
    epoch = ask_each(&mut link, importer.finish()).await?.or(epoch);
    json(StatusCode::OK, &json!({"epoch": epoch}))
}
