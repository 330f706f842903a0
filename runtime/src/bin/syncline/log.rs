//! `syncline log`.

use serde::Serialize;
use syncline::{CellValue, CrdtKind, Epoch, Key, LogEntry, MutatorName, Op, Prefixes, RoomName};

use crate::session::Session;
use crate::{complain, print_json};

#[derive(Serialize)]
struct Line<'a> {
    epoch: Epoch,
    author: &'a str,
    writer: u64,
    time_micros: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    mutator: Option<&'a MutatorName>,
    changes: Vec<Change<'a>>,
}

#[derive(Serialize)]
#[serde(tag = "op", rename_all = "snake_case")]
enum Change<'a> {
    Put { key: &'a Key, value: CellValue },
    Delete { key: &'a Key },
    Edit { key: &'a Key, kind: CrdtKind, bytes: usize },
}

pub async fn run(session: &mut Session, room: &RoomName, mut after: Epoch) -> anyhow::Result<()> {
    anyhow::ensure!(session.has_hub(), "only the hub has the log; pass --hub or set SYNCLINE_HUB");
    let room = session.room(room).await?;
    let (keys, mut end) = (room.selection(), None);
    while end.is_none_or(|end| after < end) {
        let Some(page) = session.answer(room.log(after)).await?.transpose()? else { break };
        if page.horizon > after {
            complain(format_args!("the log is compacted through epoch {}", page.horizon));
        }
        page.entries.iter().try_for_each(|entry| print_json(&line(entry, &keys)))?;
        let Some(last) = page.entries.last().filter(|last| last.epoch > after) else { break };
        (after, end) = (last.epoch, end.or(Some(page.head)));
    }
    Ok(())
}

fn line<'a>(entry: &'a LogEntry, keys: &Prefixes) -> Line<'a> {
    let selected = entry.save.changes.iter().filter(|change| keys.covers(change.key.as_str()));
    let changes = selected.map(|change| match (&change.key, &change.op) {
        (key, Op::Put(value)) => Change::Put { key, value: value.clone().into() },
        (key, Op::Delete) => Change::Delete { key },
        (key, Op::Edit { kind, delta }) => Change::Edit { key, kind: *kind, bytes: delta.len() },
    });
    Line {
        epoch: entry.epoch,
        author: &entry.author,
        writer: entry.save.id.writer.get(),
        time_micros: entry.accepted_at,
        mutator: entry.save.call.as_ref().map(|call| &call.mutator),
        changes: changes.collect(),
    }
}
