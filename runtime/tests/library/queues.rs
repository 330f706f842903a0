//! Following saves through the queue.

use futures_util::StreamExt;
use syncline::{Client, Expect, Outcome, SaveState};

use crate::harness::{hub, offline, synced};

#[tokio::test]
async fn the_queue_streams_each_saves_state_until_it_is_empty() {
    let folder = tempfile::tempdir().unwrap();
    let (client, room) = offline(&folder, "a").await;
    let mut states = room.queue();
    assert!(states.next().await.unwrap().is_empty());
    let tickets = [1, 2].map(|amount| room.edit(|tx| tx.add("n", amount)).unwrap().ticket());
    let stored = tickets.map(|ticket| (ticket, SaveState::Stored));
    while !states.next().await.unwrap().iter().eq(stored) {}
    assert_eq!(room.queued_edits(tickets[1]).unwrap().len(), 1);
    client.close().await.unwrap();

    let hub = hub(&folder).await;
    let client = Client::builder(folder.path().join("a")).hub(hub.url()).open().await.unwrap();
    let room = client.room("r").await.unwrap();
    let mut states = room.queue();
    while !states.next().await.unwrap().is_empty() {}
    assert_eq!((room.get_as("n").unwrap(), room.queued_edits(tickets[1])), (Some(3), None));
}

#[tokio::test]
async fn a_handle_follows_its_save_through_a_rebase() {
    let folder = tempfile::tempdir().unwrap();
    let hub = hub(&folder).await;
    let room = synced(&folder, "a", &hub).await;
    let refused = room.edit(|tx| tx.expect("none", Expect::Present).and(tx.assign("title", "")));
    let later = room.edit(|tx| tx.assign("title", "New")).unwrap();
    assert!(matches!(later.outcome().await.unwrap(), Outcome::Accepted { .. }));
    assert!(matches!(refused.unwrap().outcome().await.unwrap(), Outcome::Returned { .. }));
    assert_eq!(room.get_as::<String>("title").unwrap().unwrap(), "New");
}
