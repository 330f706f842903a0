//! Printing past states, and how they differ.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, ensure};
use syncline::history::{Keys, PageQuery, Point};
use syncline::{Key, RoomName};

use super::activity::Dated;
use super::{open, open_at, selection};
use crate::args::CellArgs;
use crate::session::Session;
use crate::{complain, print_json};

fn check_selected(session: &Session, key: &Key) -> anyhow::Result<()> {
    ensure!(selection(session).covers(key.as_str()), "--only leaves out {key:?}");
    Ok(())
}

fn warn_of(erased: BTreeSet<String>) {
    for prefix in erased {
        complain(format_args!("warning: {prefix:?} is left out, since its past has been erased"));
    }
}

pub async fn get(session: &mut Session, cell: CellArgs, at: Point) -> anyhow::Result<()> {
    let CellArgs { room: name, key } = cell;
    check_selected(session, &key)?;
    let Some((room, past)) = open_at(session, &name, at).await? else { return Ok(()) };
    let Some(value) = session.inquire(&room, async || past.get(key.as_str()).await).await? else {
        return Ok(());
    };
    let absent = || format!("room {name} had no cell {key:?} at epoch {}", past.epoch());
    print_json(&value.with_context(absent)?)
}

pub async fn dump(session: &mut Session, name: &RoomName, at: Point) -> anyhow::Result<()> {
    let Some((room, past)) = open_at(session, name, at).await? else { return Ok(()) };
    let (mut cells, mut erased) = (BTreeMap::new(), BTreeSet::new());
    for prefix in selection(session).iter() {
        let mut query = PageQuery::of(prefix);
        query.limit = Some(usize::MAX);
        loop {
            let Some(page) = session.inquire(&room, async || past.page(&query).await).await? else {
                return Ok(());
            };
            cells.extend(page.cells);
            erased.extend(page.erased);
            let Some(next) = page.next else { break };
            query.start = Some(next);
        }
    }
    warn_of(erased);
    print_json(&cells)
}

pub async fn diff(
    session: &mut Session,
    name: &RoomName,
    keys: Keys,
    (mut from, mut to): (Point, Point),
) -> anyhow::Result<()> {
    let room = open(session, name).await?;
    let (history, selected) = (room.history(), selection(session));
    let (mut query, mut erased) = (PageQuery::of(keys), BTreeSet::new());
    loop {
        let ask = async || history.differences_page(&query, from.clone(), to.clone()).await;
        let Some(page) = session.inquire(&room, ask).await? else { break };
        let mut changes = page.changes.iter().filter(|it| selected.covers(it.key.as_str()));
        changes.try_for_each(print_json)?;
        erased.extend(page.erased);
        let Some(next) = page.next else { break };
        (query.start, from, to) = (Some(next), page.from.into(), page.to.into());
    }
    warn_of(erased);
    Ok(())
}

pub async fn authors(
    session: &mut Session,
    CellArgs { room, key }: CellArgs,
    path: Option<&str>,
    at: Point,
) -> anyhow::Result<()> {
    check_selected(session, &key)?;
    let Some((room, past)) = open_at(session, &room, at).await? else { return Ok(()) };
    let passages = session.inquire(&room, async || past.authors(key.as_str(), path).await).await?;
    passages.iter().flatten().try_for_each(print_json)
}

pub async fn versions(session: &mut Session, name: &RoomName) -> anyhow::Result<()> {
    let room = open(session, name).await?;
    let overview = session.inquire(&room, async || room.history().overview().await).await?;
    let mut versions = overview.into_iter().flat_map(|overview| overview.versions);
    versions.try_for_each(|version| print_json(&Dated::new(version.time_micros, version)))
}
