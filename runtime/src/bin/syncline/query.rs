//! `syncline query`.

use std::collections::BTreeSet;

use anyhow::Context;
use clap::Args;
use futures_util::FutureExt;
use serde::Serialize;
use syncline::{Comparison, Json, ListChange, LiveQuery, Query, QueryError, RoomName};

use crate::session::{Session, open_room};
use crate::{complain, print_json};

#[derive(Debug, Args)]
pub struct QueryArgs {
    /// The rooms, such as team/*; a * at the very end is all the rest of the name
    rooms: String,
    /// The cells, such as issues/*; * is one segment, and ** any number
    keys: String,
    /// Only if a field, such as due.day, equals a JSON value; also !=, <, <=, >, >=, @= (is in this array), ~= (contains) and *= (has these words, in any case)
    #[arg(long = "where", value_name = "FIELD=JSON", value_parser = filter)]
    filters: Vec<(String, Comparison, Json)>,
    /// Sort by a field, and then by room and key; repeat it to settle ties, and write --order=-FIELD for one that descends
    #[arg(long, value_name = "FIELD")]
    order: Vec<String>,
    /// Sort from the greatest down
    #[arg(long, requires = "order")]
    desc: bool,
    /// Print only the first rows
    #[arg(long, value_name = "N", conflicts_with_all = ["group", "sum"])]
    limit: Option<usize>,
    /// Add the cell of the row's room that a field names, as in owner=users/*; owner.name is then a field
    #[arg(long, value_name = "FIELD=KEY", value_parser = join)]
    join: Vec<(String, String)>,
    /// Print a count for each value of a field, and no rows
    #[arg(long, value_name = "FIELD", conflicts_with = "order")]
    group: Option<String>,
    /// Print the sum of a field, for each group or for all, and no rows
    #[arg(long, value_name = "FIELD", conflicts_with = "order")]
    sum: Vec<String>,
    /// Keep running, and print each change to the results
    #[arg(long)]
    follow: bool,
}

const OPERATORS: [(&str, Comparison); 9] = [
    ("!=", Comparison::Ne),
    ("<=", Comparison::Le),
    (">=", Comparison::Ge),
    ("@=", Comparison::In),
    ("~=", Comparison::Contains),
    ("*=", Comparison::Search),
    ("=", Comparison::Eq),
    ("<", Comparison::Lt),
    (">", Comparison::Gt),
];

fn filter(text: &str) -> anyhow::Result<(String, Comparison, Json)> {
    let found = OPERATORS
        .iter()
        .filter_map(|(sign, comparison)| Some((text.split_once(sign)?, *comparison)));
    let ((field, value), comparison) =
        found.min_by_key(|((field, _), _)| field.len()).context("write it as FIELD=JSON")?;
    Ok((field.trim().into(), comparison, crate::args::json(value).map_err(anyhow::Error::msg)?))
}

fn join(text: &str) -> anyhow::Result<(String, String)> {
    let (field, key) = text.split_once('=').context("write it as FIELD=KEY")?;
    Ok((field.into(), key.into()))
}

impl QueryArgs {
    pub fn check(&self) -> Result<(), QueryError> {
        syncline_replica::Results::new(&self.rooms, &self.query()).map(drop)
    }

    fn query(&self) -> Query {
        let order = |query: Query, field: &String| match field.strip_prefix('-') {
            None if !self.desc => query.order_by(field),
            bare => query.order_by_descending(bare.unwrap_or(field)),
        };
        let limit = if self.group.is_some() || !self.sum.is_empty() { Some(0) } else { self.limit };
        let query =
            self.filters.iter().fold(Query::of(&self.keys), |query, (field, comparison, value)| {
                query.filter(field, *comparison, value)
            });
        let query = self.join.iter().fold(query, |query, (field, key)| query.join(field, key));
        let query = self.sum.iter().fold(self.order.iter().fold(query, order), Query::sum);
        limit.into_iter().fold(self.group.iter().fold(query, Query::group_by), Query::limit)
    }
}

/// A row or a group, with what has become of it.
#[derive(Serialize)]
struct Line<T> {
    #[serde(flatten)]
    item: T,
    change: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    from: Option<usize>,
    index: usize,
}

fn print_change(change: ListChange<impl Serialize>) -> anyhow::Result<()> {
    print_json(&match change {
        ListChange::Insert { index, item } => Line { item, change: "insert", from: None, index },
        ListChange::Update { index, item } => Line { item, change: "update", from: None, index },
        ListChange::Move { from, index, item } => {
            Line { item, change: "move", from: Some(from), index }
        }
        ListChange::Remove { index, item } => Line { item, change: "remove", from: None, index },
    })
}

pub async fn run(session: &mut Session, args: QueryArgs) -> anyhow::Result<()> {
    let client = session.client.clone();
    if session.selection.is_some() {
        anyhow::ensure!(!args.rooms.contains('*'), "--only is for a query of one room");
        open_room(&client, &args.rooms.parse()?, &session.selection).await?;
    }
    let mut live = client.query(&args.rooms, &args.query()).await?;
    catch_up(session, &args.rooms, &live).await?;
    live.next().await;
    // It has now asked for the prefixes that it needs.
    if !live.is_complete() && live.problem().is_none() {
        if session.is_in_touch() {
            catch_up(session, &args.rooms, &live).await?;
            live.next().now_or_never();
        }
        if !live.is_complete() {
            complain(
                "warning: the results may lack rows, since some of their cells are not synced",
            );
        }
    }
    live.rows().try_for_each(print_json)?;
    live.groups().try_for_each(print_json)?;
    if !args.follow || !session.is_in_touch() {
        return live.problem().map_or(Ok(()), |problem| {
            Err(anyhow::anyhow!("the results are incomplete: {problem}"))
        });
    }
    session.exit_when_asked()?;
    let follow = async {
        let mut told = None;
        loop {
            if told.as_deref() != live.problem() {
                told = live
                    .problem()
                    .map(str::to_owned)
                    .inspect(|it| complain(format_args!("the results are incomplete: {it}")));
            }
            let Some(update) = live.next().await else { return Ok(()) };
            update.rows.into_iter().try_for_each(print_change)?;
            update.groups.into_iter().try_for_each(print_change)?;
            tokio::task::coop::consume_budget().await;
        }
    };
    tokio::select! {
        result = follow => result,
        result = session.until_refused() => Ok(result?),
    }
}

async fn catch_up(session: &mut Session, pattern: &str, live: &LiveQuery) -> anyhow::Result<()> {
    let Some((prefix, _)) = pattern.split_once('*') else {
        return session.room(&pattern.parse()?).await.map(drop);
    };
    let client = session.client.clone();
    let listed = session.answer(client.rooms(prefix)).await?.transpose()?.unwrap_or_default();
    let names: BTreeSet<RoomName> =
        listed.into_iter().chain(client.held_rooms()).filter(|name| live.reads(name)).collect();
    let mut rooms = Vec::new();
    for name in &names {
        rooms.push(client.room(name).await?);
    }
    Ok(session.sync(&rooms).await?)
}
