//! `query/`: the 50 most urgent open issues with their owners, kept by a live query and asked of SQLite. Neither has a disk.

use std::fmt::Write;

use anyhow::Result;
use rusqlite::Connection;
use serde::{Deserialize, Serialize};
use syncline_benches::{Contender, race};
use syncline_replica::{Comparison::Eq, Limits, Query, Replica, ReplicaConfig, Results};
use syncline_wire::RoomName;

use crate::Comparison;

const USERS: u32 = 1000;

/// In one round.
const EDITS: u64 = 2000;

const TOP: &str = "SELECT issues.id, title, state, priority, owner, users.name FROM issues LEFT JOIN users ON users.id = owner
    WHERE state = 'open' ORDER BY priority DESC, issues.id LIMIT 50";

#[derive(Serialize, Deserialize)]
struct Issue {
    title: String,
    state: String,
    priority: u32,
    owner: u32,
}

#[derive(Serialize, Deserialize)]
struct User {
    name: String,
}

type Top = Vec<(u32, String)>;

/// A third are open.
fn issue(id: u32, random: &mut fastrand::Rng) -> Issue {
    let state = ["open", "closed", "parked"][random.usize(..3)].into();
    Issue {
        title: format!("Something is wrong in part {id}"),
        state,
        priority: random.u32(..1_000_000),
        owner: random.u32(..USERS),
    }
}

fn query() -> Query {
    Query::of("issues/*")
        .filter("state", Eq, "open")
        .order_by_descending("priority")
        .join("owner", "users/*")
        .limit(50)
}

pub fn run(comparison: &mut Comparison) -> Result<()> {
    if comparison.wants("query/first") {
        let ((replica, _), database) = (replica(100_000)?, database(100_000)?);
        let mut kept = Vec::new();
        let ours = Contender::new("syncline", || {
            let results = kept.push_mut(Results::new("tracker", &query())?);
            results.refresh(&replica);
            shown(results)
        });
        let theirs = Contender::new("sqlite", || selected(&database));
        comparison.report(&race(
            "query/first",
            &selected(&database)?,
            ours.at_most(31),
            vec![theirs],
        )?)?;
    }
    for (case, issues) in [("query/update", 100_000), ("query/update-1000000", 1_000_000)] {
        if comparison.wants(case) {
            comparison.report(&update(case, issues)?.per(EDITS))?;
        }
    }
    Ok(())
}

/// An edit gives a random issue new values, and each side then has the new result.
fn update(case: &str, issues: u32) -> Result<syncline_benches::Row> {
    let ((mut replica, room), database) = (replica(issues)?, database(issues)?);
    database.execute_batch(
        "CREATE INDEX top ON issues (state, priority DESC, id, title, owner); ANALYZE",
    )?;
    let mut results = Results::new("tracker", &query())?;
    results.refresh(&replica);
    let edits = || {
        let mut random = fastrand::Rng::with_seed(1);
        std::iter::repeat_with(move || {
            let id = random.u32(..issues);
            (id, issue(id, &mut random))
        })
    };
    let (mut our_edits, mut their_edits, our_last) =
        (edits(), edits(), std::cell::RefCell::new(Top::new()));
    let ours = Contender::new("syncline", || {
        let mut key = String::new();
        for (id, issue) in our_edits.by_ref().take(EDITS as usize) {
            key.clear();
            write!(key, "issues/{id:07}")?;
            replica.edit(&room, |tx| tx.put(&key, &issue))?;
            while replica.poll_event().is_some() {}
            std::hint::black_box(results.refresh(&replica));
        }
        our_last.replace(shown(&results)?);
        Ok(true)
    });
    let theirs = Contender::new("sqlite", || {
        let mut write = database.prepare_cached(
            "UPDATE issues SET title = ?, state = ?, priority = ?, owner = ? WHERE id = ?",
        )?;
        let mut top = Top::new();
        for (id, Issue { title, state, priority, owner }) in
            their_edits.by_ref().take(EDITS as usize)
        {
            write.execute((title, state, priority, owner, id))?;
            top = selected(&database)?;
        }
        Ok(top == *our_last.borrow())
    });
    race(case, &true, ours, vec![theirs])
}

fn replica(issues: u32) -> Result<(Replica, RoomName)> {
    let (mut config, mut limits) = (ReplicaConfig::default(), Limits::default());
    limits.queue_bytes = usize::MAX / 2;
    config.limits = limits;
    let (mut replica, room) = (Replica::new(config, 1, Vec::new()), "tracker".parse()?);
    replica.open_room(&room, Default::default())?;
    replica.edit(&room, |tx| {
        (0..USERS)
            .try_for_each(|id| tx.put(&format!("users/{id}"), &User { name: format!("User {id}") }))
    })?;
    let mut random = fastrand::Rng::with_seed(0);
    for first in (0..issues).step_by(1000) {
        replica.edit(&room, |tx| {
            (first..first + 1000)
                .try_for_each(|id| tx.put(&format!("issues/{id:07}"), &issue(id, &mut random)))
        })?;
        while replica.poll_event().is_some() {}
    }
    Ok((replica, room))
}

fn shown(results: &Results) -> Result<Top> {
    let row = |row: &syncline_replica::Row| {
        Ok((row.key.as_str()["issues/".len()..].parse()?, row.joined["owner"].to::<User>()?.name))
    };
    results.rows().map(row).collect()
}

fn database(issues: u32) -> Result<Connection> {
    let database = Connection::open_in_memory()?;
    database.execute_batch(
        "CREATE TABLE issues (id INTEGER PRIMARY KEY, title TEXT, state TEXT, priority INTEGER, owner INTEGER);
        CREATE TABLE users (id INTEGER PRIMARY KEY, name TEXT); BEGIN",
    )?;
    let mut random = fastrand::Rng::with_seed(0);
    for id in 0..USERS {
        database
            .prepare_cached("INSERT INTO users VALUES (?, ?)")?
            .execute((id, format!("User {id}")))?;
    }
    for id in 0..issues {
        let Issue { title, state, priority, owner } = issue(id, &mut random);
        database
            .prepare_cached("INSERT INTO issues VALUES (?, ?, ?, ?, ?)")?
            .execute((id, title, state, priority, owner))?;
    }
    database.execute_batch("COMMIT")?;
    Ok(database)
}

fn selected(database: &Connection) -> Result<Top> {
    Ok(database
        .prepare_cached(TOP)?
        .query_map((), |row| Ok((row.get(0)?, row.get(5)?)))?
        .collect::<Result<_, _>>()?)
}
