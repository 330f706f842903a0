//! `syncline history`.

use std::num::NonZeroUsize;
use std::time::{Duration, SystemTime};

use clap::Args;
use serde::Serialize;
use syncline::history::{ActivityPage, ActivityQuery, Point, parse_point};
use syncline::{Epoch, Error, Key, Room, RoomName};

use super::{keys, prefix, require_hub, selection};
use crate::session::Session;
use crate::{complain, print_json};

/// It is the same whatever the limit, since a page is found again offline only by its query.
const PAGE_ENTRIES: usize = 200;

#[derive(Debug, Args)]
pub struct ActivityArgs {
    /// The room
    room: RoomName,
    /// Only the changes of keys that start with this
    #[arg(value_parser = prefix)]
    prefix: Option<String>,
    /// Only the changes of this cell
    #[arg(long, conflicts_with = "prefix")]
    key: Option<Key>,
    /// Only this subject's
    #[arg(long, value_name = "SUBJECT")]
    author: Option<String>,
    /// From this epoch, time or named version on
    #[arg(long, value_name = "POINT", value_parser = parse_point)]
    since: Option<Point>,
    /// Up to and including this one
    #[arg(long, value_name = "POINT", value_parser = parse_point)]
    until: Option<Point>,
    /// Print the oldest first
    #[arg(long)]
    oldest_first: bool,
    /// Print at most so many entries
    #[arg(long, value_name = "N")]
    limit: Option<NonZeroUsize>,
}

/// Something with its time in the form that `--at` takes.
#[derive(Serialize)]
pub struct Dated<T> {
    #[serde(flatten)]
    item: T,
    time: Option<String>,
}

impl<T> Dated<T> {
    pub fn new(micros: u64, item: T) -> Self {
        const YEAR_10000: u64 = 253_402_300_800_000_000;
        let time = || SystemTime::UNIX_EPOCH + Duration::from_micros(micros);
        let time = (micros < YEAR_10000).then(time).map(humantime::format_rfc3339_micros);
        Self { item, time: time.map(|time| time.to_string()) }
    }
}

pub async fn run(session: &mut Session, args: ActivityArgs) -> anyhow::Result<()> {
    let room = session.room(&args.room).await?;
    let (mut left, selected) = (args.limit.map_or(usize::MAX, usize::from), selection(session));
    let (mut next, mut has_warned) = (first_query(session, &room, args).await?, false);
    while let Some(query) = next.take().filter(|_| left > 0) {
        let Some(page) = fetch(session, &room, &query).await? else {
            let missing = "this page of the history has not been fetched before";
            anyhow::ensure!(session.has_hub(), "{missing}; pass --hub or set SYNCLINE_HUB");
            complain(missing);
            break;
        };
        if page.offline && !std::mem::replace(&mut has_warned, true) {
            complain("warning: this is the history as it was last fetched");
        }
        for mut entry in page.entries {
            entry.changes.retain(|change| selected.covers(change.key.as_str()));
            if left > 0 && (selected.is_all() || !entry.changes.is_empty()) {
                print_json(&Dated::new(entry.time_micros, entry))?;
                left -= 1;
            }
        }
        next = page.next;
    }
    Ok(())
}

/// There is none if it names a version, and the hub is not reached.
async fn first_query(
    session: &mut Session,
    room: &Room,
    args: ActivityArgs,
) -> anyhow::Result<Option<ActivityQuery>> {
    let mut bounds = [args.since, args.until];
    for point in bounds.iter_mut().flatten().filter(|it| matches!(it, Point::Version(_))) {
        require_hub(session)?;
        let past = session.inquire(room, async || room.history().at(point.clone()).await).await?;
        let Some(past) = past else { return Ok(None) };
        *point = past.epoch().into();
    }
    let mut query = ActivityQuery::default();
    (query.keys, query.author) = (keys(args.prefix, args.key), args.author);
    (query.oldest_first, query.limit) = (args.oldest_first, Some(PAGE_ENTRIES));
    match bounds[0] {
        Some(Point::Epoch(epoch)) => query.after = epoch.get().checked_sub(1).map(Epoch::new),
        Some(Point::Time(time)) => query.since = Some(time),
        _ => {}
    }
    match bounds[1] {
        Some(Point::Epoch(epoch)) => query.through = Some(epoch),
        Some(Point::Time(time)) => query.until = Some(time.saturating_add(1)),
        _ => {}
    }
    Ok(Some(query))
}

/// The hub's page, or failing that the one from before.
async fn fetch(
    session: &mut Session,
    room: &Room,
    query: &ActivityQuery,
) -> Result<Option<ActivityPage>, Error> {
    let history = room.history();
    let fresh = async || match history.activity(query).await? {
        page if page.offline => Err(Error::Offline(String::new())),
        page => Ok(page),
    };
    Ok(session.inquire(room, fresh).await?.or_else(|| history.fetched_activity(query)))
}
