//! A room's saves as server-sent events.

use std::fmt::Write;

use futures_util::{StreamExt, stream};
use http_body_util::{BodyExt, StreamBody};
use hyper::StatusCode;
use hyper::body::Frame;
use hyper::header::HeaderName;
use syncline_replica::direct::SaveRange;
use syncline_replica::{AcceptedSaves, Position};
use syncline_wire::native::Obstacle;
use syncline_wire::{Epoch, RoomName};
use tokio::time::timeout;

use super::{Answer, Exchange, Problem, to_json};
use crate::hub::direct::{Direct, Setback};
use crate::hub::http::{respond, with};

struct Follower {
    link: Direct,
    room: RoomName,
    range: SaveRange,
    /// Where the room was when it was read, if the reader has had all up to there.
    caught_up: Option<Epoch>,
}

pub(super) async fn follow(mut exchange: Exchange) -> Answer {
    // A browser that connects again keeps its first query, so the header comes first.
    let last = exchange
        .header("last-event-id")
        .filter(|id| !id.is_empty())
        .map(str::parse::<Position>)
        .transpose();
    let last = last.map_err(|error| Problem::bad(format_args!("bad Last-Event-ID: {error}")))?;
    let (after, prefix) =
        (last.or(exchange.optional("after")?), exchange.optional("prefix")?.unwrap_or_default());
    let (room, range) = (exchange.required("room")?, SaveRange { after, through: None, prefix });
    let mut follower = Follower { link: exchange.link().await?, room, range, caught_up: None };
    let first = follower.next().await?;
    let rest = stream::unfold(Some(follower), |follower| async {
        let mut follower = follower?;
        Some(match follower.next().await {
            Ok(events) => (events, Some(follower)),
            Err(setback) => {
                (format!("event: problem\ndata: {}\n\n", Problem::from(setback).to_json()), None)
            }
        })
    });
    let frames = stream::iter([first]).chain(rest).map(|events| Ok(Frame::data(events.into())));
    let response =
        respond(StatusCode::OK, "text/event-stream", StreamBody::new(frames).boxed_unsync());
    // nginx would hold the events back.
    Ok(with(response, [(HeaderName::from_static("x-accel-buffering"), "no")]))
}

impl Follower {
    /// The next events, or else a comment that keeps the connection open.
    async fn next(&mut self) -> Result<String, Setback> {
        if let Some(epoch) = self.caught_up {
            let heartbeat = self.link.shared().timing.heartbeat;
            let Ok(moved) = timeout(heartbeat, self.link.moved_from(epoch)).await else {
                return Ok(":\n\n".into());
            };
            match moved {
                // As after an erasure. Reading again tells of the gap.
                Err(Setback::Unavailable(why)) if why.cause == Obstacle::RightsChanged => {}
                other => other?,
            }
        }
        let (saves, epoch) = self.link.saves(&self.room, self.range.clone()).await?;
        self.caught_up = (saves.cursor.epoch() >= epoch).then_some(epoch);
        let before = self.range.after.replace(saves.cursor);
        Ok(events(&saves, before))
    }
}

fn events(
    AcceptedSaves { gap, saves, cursor, .. }: &AcceptedSaves,
    mut told: Option<Position>,
) -> String {
    let mut text = String::new();
    if let Some(gap) = gap {
        _ = write!(text, "event: gap\nid: {}\ndata: {}\n\n", told.insert(gap.cursor), to_json(gap));
    }
    for save in saves {
        _ = write!(text, "id: {}\ndata: {}\n\n", told.insert(save.cursor), to_json(save));
    }
    // An id with no data is no event, but it is where a browser resumes.
    if told != Some(*cursor) {
        _ = write!(text, "id: {cursor}\n\n");
    }
    if text.is_empty() { ":\n\n".into() } else { text }
}
