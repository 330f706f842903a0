//! `syncline rooms`.

use std::collections::BTreeSet;

use futures_util::StreamExt;
use syncline::RoomChange;

use crate::session::Session;
use crate::{print, stop_requested};

pub async fn run(session: &mut Session, prefix: &str, follow: bool) -> anyhow::Result<()> {
    let client = session.client.clone();
    let listed = session.answer(client.rooms(prefix)).await?.transpose()?;
    let held = || {
        client.held_rooms().into_iter().filter(|name| name.as_str().starts_with(prefix)).collect()
    };
    let names: Vec<_> = listed.unwrap_or_else(held);
    names.iter().try_for_each(print)?;
    if !follow || !session.is_in_touch() {
        return Ok(());
    }
    session.report_trouble();
    let (mut printed, mut now) = (BTreeSet::from_iter(names), BTreeSet::new());
    let changes = async {
        let mut changes = client.watch_rooms(prefix);
        while let Some(change) = changes.next().await {
            match change {
                RoomChange::Added(name)
                    if now.insert(name.clone()) && printed.insert(name.clone()) =>
                {
                    print(format_args!("+ {name}"))?
                }
                RoomChange::Removed(name) => _ = now.remove(&name),
                RoomChange::Listed => printed
                    .extract_if(.., |name| !now.contains(name))
                    .try_for_each(|name| print(format_args!("- {name}")))?,
                _ => {}
            }
        }
        Ok(())
    };
    tokio::select! {
        result = changes => result,
        () = stop_requested()? => Ok(()),
        result = session.until_refused() => Ok(result?),
    }
}
