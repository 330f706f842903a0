//! Telling the user of a running command when sync stops, and when it goes on.

use syncline::{Client, Status};
use tokio::task::JoinHandle;

use crate::complain;

/// What keeps changes from flowing, by its kind and in words.
fn trouble(status: &Status) -> Option<(&'static str, String)> {
    let unauthorized = status.unauthorized.as_ref().map(ToString::to_string);
    [
        ("waiting for a new token", unauthorized),
        ("the hub is unreachable", status.unreachable.clone()),
        ("storage is failing", status.storage_failure.clone()),
        ("the hub has put saves off", status.deferred.clone()),
    ]
    .into_iter()
    .find_map(|(kind, cause)| Some((kind, cause?)))
}

/// Says each kind of trouble once, however often the client tries again, and says when it is over.
pub fn follow(client: &Client) -> JoinHandle<()> {
    let mut statuses = client.statuses();
    tokio::spawn(async move {
        let mut said = None;
        while let Some(status) = statuses.next().await {
            // An abort takes effect only at a pause, and closing would look like trouble.
            tokio::task::yield_now().await;
            match trouble(&status) {
                // The command ends with that, or says itself what it waits for.
                Some((kind, _))
                    if status.unauthorized.as_ref().is_some_and(|why| why.is_paused) =>
                {
                    said = Some(kind)
                }
                Some((kind, cause)) if said.replace(kind) != Some(kind) => {
                    complain(format_args!("{kind}: {cause}; trying again"))
                }
                None if status.connected && said.take().is_some() => {
                    complain("connected to the hub, and syncing again")
                }
                _ => {}
            }
        }
    })
}
