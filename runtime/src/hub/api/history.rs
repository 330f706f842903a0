//! Reading a room's past, going back to it, and erasing it.

use std::fmt;
use std::str::FromStr;

use hyper::StatusCode;
use serde::Serialize;
use serde_json::json;
use syncline_wire::native::{
    ActivityQuery, Entry, Finding, Inquiry, Keys, PageQuery, Point, Question, Reason, ReasonCode,
    Reply,
};
use syncline_wire::{Epoch, IdempotencyKey};

use super::{Answer, Exchange, Problem, json};
use crate::history::parse_point;
use crate::hub::direct::Setback;

const MOST_ENTRIES: usize = 1000;
const MOST_CELLS: usize = 10_000;

/// The epochs that the rest of some activity is after, and through.
#[derive(Clone, Copy)]
struct Rest(Option<Epoch>, Option<Epoch>);

impl fmt::Display for Rest {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [after, through] = [self.0, self.1].map(|end| end.map(|it| it.to_string()));
        write!(formatter, "{}-{}", after.unwrap_or_default(), through.unwrap_or_default())
    }
}

impl FromStr for Rest {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let end = |text: &str| match text {
            "" => Some(None),
            number => number.parse().ok().map(|epoch| Some(Epoch::new(epoch))),
        };
        let ends = text.split_once('-');
        ends.and_then(|(after, through)| Some(Self(end(after)?, end(through)?)))
            .ok_or("give the next of the page before")
    }
}

#[derive(Serialize)]
struct Activity {
    entries: Vec<Entry>,
    next: Option<String>,
}

fn given_point(exchange: &Exchange, name: &str) -> Result<Option<Point>, Problem> {
    let point = exchange.optional::<String>(name)?.map(|text| parse_point(&text)).transpose();
    point.map_err(|error| Problem::bad(format_args!("bad {name}: {error}")))
}

/// The present, unless it is given.
pub(super) fn point(exchange: &Exchange, name: &str) -> Result<Point, Problem> {
    Ok(given_point(exchange, name)?.unwrap_or(Point::Now))
}

fn required_point(exchange: &Exchange, name: &str) -> Result<Point, Problem> {
    exchange.required::<String>(name).and_then(|_| point(exchange, name))
}

fn time(exchange: &Exchange, name: &str) -> Result<Option<u64>, Problem> {
    match given_point(exchange, name) {
        Ok(None) => Ok(None),
        Ok(Some(Point::Time(time))) => Ok(Some(time)),
        _ => Err(Problem::bad(format_args!("{name} is a time, such as 2026-01-31T09:30:00Z"))),
    }
}

pub(super) fn keys(exchange: &Exchange) -> Result<Keys, Problem> {
    match (exchange.optional("key")?, exchange.optional("prefix")?) {
        (None, prefix) => Ok(Keys::Prefix(prefix.unwrap_or_default())),
        (Some(key), None) => Ok(Keys::Key(key)),
        _ => Err(Problem::bad("key names one cell, so it takes no prefix")),
    }
}

fn limit(exchange: &Exchange, most: usize) -> Result<Option<usize>, Problem> {
    match exchange.optional("limit")? {
        Some(limit) if !(1..=most).contains(&limit) => {
            Err(Problem::bad(format_args!("limit is from 1 to {most}")))
        }
        limit => Ok(limit),
    }
}

fn page(exchange: &Exchange) -> Result<PageQuery, Problem> {
    let mut page = PageQuery::of(keys(exchange)?);
    (page.start, page.limit) = (exchange.optional("start")?, limit(exchange, MOST_CELLS)?);
    Ok(page)
}

/// As on the other routes, what a token may not read is not found.
pub(super) fn unreadable(setback: Setback) -> Problem {
    match setback {
        Setback::Refused(Reason { code: ReasonCode::Forbidden, detail, .. }) => {
            Problem::new(StatusCode::NOT_FOUND, "not_found", detail)
        }
        other => other.into(),
    }
}

async fn find(mut exchange: Exchange, inquiry: Inquiry) -> Answer {
    let question = Question::History { room: exchange.required("room")?, inquiry: inquiry.into() };
    let reply = exchange.link().await?.ask(question).await.map_err(unreadable)?;
    let Reply::Found(finding) = reply else { return Err(Setback::odd().into()) };
    match *finding {
        Finding::Overview(found) => json(StatusCode::OK, &found),
        Finding::Activity(found) => {
            let next = found.next.map(|next| Rest(next.after, next.through).to_string());
            json(StatusCode::OK, &Activity { entries: found.entries, next })
        }
        Finding::Cells(found) => json(StatusCode::OK, &found),
        Finding::Differences(found) => json(StatusCode::OK, &found),
        Finding::Authors(found) => json(StatusCode::OK, &json!({"passages": found})),
        _ => Err(Setback::odd().into()),
    }
}

pub(super) async fn activity(exchange: Exchange) -> Answer {
    let mut query = ActivityQuery::default();
    (query.keys, query.author) = (keys(&exchange)?, exchange.optional("author")?);
    (query.since, query.until) = (time(&exchange, "since")?, time(&exchange, "until")?);
    (query.oldest_first, query.limit) =
        (exchange.flag("oldest_first")?, limit(&exchange, MOST_ENTRIES)?);
    let epoch = |name| exchange.optional(name).map(|number| number.map(Epoch::new));
    let all = Rest(epoch("after")?, epoch("through")?);
    Rest(query.after, query.through) = exchange.optional("start")?.unwrap_or(all);
    find(exchange, Inquiry::Activity(query)).await
}

pub(super) async fn cells(exchange: Exchange) -> Answer {
    let inquiry = Inquiry::Cells { at: point(&exchange, "at")?, page: page(&exchange)? };
    find(exchange, inquiry).await
}

pub(super) async fn differences(exchange: Exchange) -> Answer {
    let (from, to) = (required_point(&exchange, "from")?, point(&exchange, "to")?);
    let inquiry = Inquiry::Differences { from, to, page: page(&exchange)? };
    find(exchange, inquiry).await
}

pub(super) async fn authors(exchange: Exchange) -> Answer {
    let (key, path) = (exchange.required("key")?, exchange.optional("path")?);
    let inquiry = Inquiry::Authors { key, path, at: point(&exchange, "at")? };
    find(exchange, inquiry).await
}

pub(super) async fn overview(exchange: Exchange) -> Answer {
    let inquiry = Inquiry::Overview(point(&exchange, "at")?);
    find(exchange, inquiry).await
}

async fn change(mut exchange: Exchange, inquiry: impl FnOnce(IdempotencyKey) -> Inquiry) -> Answer {
    let (room, inquiry) = (exchange.required("room")?, inquiry(exchange.request_id()?));
    let removes = !matches!(inquiry, Inquiry::Revert { .. } | Inquiry::Name { at: Some(_), .. });
    let mut link = exchange.link().await?;
    exchange.refuse_body().await?;
    match link.ask(Question::History { room, inquiry: inquiry.into() }).await {
        Ok(Reply::Done { revision, .. }) => json(StatusCode::OK, &json!({"epoch": revision})),
        Ok(_) => Err(Setback::odd().into()),
        Err(Setback::Refused(reason)) if removes && reason.code == ReasonCode::NotKept => {
            Err(Problem::new(StatusCode::NOT_FOUND, "not_found", reason.detail))
        }
        Err(setback) => Err(setback.into()),
    }
}

pub(super) async fn name(exchange: Exchange) -> Answer {
    let (name, at) = (exchange.required("name")?, Some(point(&exchange, "at")?));
    change(exchange, |request_id| Inquiry::Name { request_id, name, at }).await
}

pub(super) async fn remove_name(exchange: Exchange) -> Answer {
    let name = exchange.required("name")?;
    change(exchange, |request_id| Inquiry::Name { request_id, name, at: None }).await
}

pub(super) async fn revert(exchange: Exchange) -> Answer {
    let (keys, to) = (keys(&exchange)?, required_point(&exchange, "to")?);
    let message = exchange.optional("message")?;
    change(exchange, |request_id| Inquiry::Revert { request_id, keys, to, message }).await
}

pub(super) async fn erase(exchange: Exchange) -> Answer {
    let prefix = exchange.required("prefix")?;
    change(exchange, |request_id| Inquiry::Erase { request_id, prefix }).await
}

pub(super) async fn delete_room(exchange: Exchange) -> Answer {
    change(exchange, |request_id| Inquiry::Delete { request_id }).await
}
