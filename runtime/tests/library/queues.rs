//! Following saves through the queue.

use futures_util::StreamExt;
use syncline::{Client, Expect, Lease, Outcome, SaveState};

use crate::harness::{hub, offline, synced};

#[tokio::test]
async fn the_queue_streams_each_saves_state_until_it_is_empty() {
    let folder = tempfile::tempdir().unwrap();
    let (client, room) = offline(&folder, "a").await;
    let mut states = room.queue();
    assert!(states.next().await.unwrap().is_empty());
    let add = |amount| room.save().message("Count").edit(|tx| tx.add("n", amount)).unwrap();
    let tickets = [1, 2].map(|amount| add(amount).ticket());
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

#[tokio::test]
async fn a_draft_has_its_message_apart_from_its_edits_and_keeps_it_in_a_retry() {
    let folder = tempfile::tempdir().unwrap();
    let hub = hub(&folder).await;
    let room = synced(&folder, "ada", &hub).await;
    let save = room.save().message("Plan / B").under(&Lease::new("job".parse().unwrap(), 7, 0));
    let mut save = save.edit(|tx| tx.put("title", "Plan")).unwrap();
    for _ in 0..2 {
        let Outcome::Returned(draft) = save.outcome().await.unwrap() else { panic!("accepted") };
        assert_eq!(draft.message().as_deref(), Some("Plan / B"));
        let keys = Vec::from_iter(draft.edits().iter().map(|edit| edit.key().to_string()));
        assert_eq!(keys, [format!("{}job", Lease::PREFIX), "title".into()]);
        save = room.retry_draft(draft.id()).unwrap();
    }
}
