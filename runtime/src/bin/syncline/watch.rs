//! `syncline watch`.

use serde::Serialize;
use syncline::{CellValue, Change, Error, Key, RoomName};

use crate::session::Session;
use crate::{complain, print_json};

#[derive(Serialize)]
#[serde(untagged)]
enum Line {
    Value { key: Key, value: CellValue },
    Deleted { key: Key, deleted: bool },
}

pub async fn run(session: &mut Session, room: &RoomName, prefix: &str) -> anyhow::Result<()> {
    let room = session.room(room).await?;
    if room.is_ready() && !prefix.is_empty() && !room.is_synced(prefix) {
        crate::complain(format_args!("warning: some or all of {prefix:?} is not synced"));
    }
    // This process holds the replica, so without a hub nothing can change.
    if !session.is_in_touch() {
        let cells = room.scan(prefix);
        Session::check_read(&room)?;
        return cells
            .into_iter()
            .try_for_each(|(key, value)| print_json(&Line::Value { key, value }));
    }
    session.exit_when_asked()?;
    let follow = async {
        let mut changes = room.watch_whole(prefix);
        while let Some(change) = changes.next().await {
            match change {
                Change::Set { key, value } => print_json(&Line::Value { key, value })?,
                Change::Deleted { key } => print_json(&Line::Deleted { key, deleted: true })?,
                _ => complain("the output fell behind, so some cells skip to their latest values"),
            }
            tokio::task::coop::consume_budget().await;
        }
        Ok(())
    };
    let failure = async {
        loop {
            match room.failure().await {
                Error::Unauthorized(why) if session.replace_revoked(&why).await => {}
                error => return error,
            }
        }
    };
    tokio::select! {
        result = follow => result,
        error = failure => Err(error.into()),
    }
}
