//! Blobs that are named inside JSON.

use std::time::Duration;

use serde::Deserialize;
use serde_json::json;
use syncline::store::blob_of;
use syncline::{Blob, Client, Error, Outcome, ReasonCode, Room, Rules, Timing};
use tempfile::TempDir;

use crate::harness::{hub, hub_builder, offline, synced};

async fn add(room: &Room, text: &'static str) -> Blob {
    room.add_blob(text.as_bytes()).await.unwrap()
}

async fn read(room: &Room, blob: Blob) -> String {
    std::io::read_to_string(room.open_blob(blob).await.unwrap()).unwrap()
}

fn without_grace() -> Timing {
    let mut timing = Timing::default();
    timing.blob_grace = Duration::ZERO;
    timing
}

#[tokio::test]
async fn they_travel_from_any_kind_of_cell_and_are_kept_while_named() {
    let (folder, texts) =
        (TempDir::new().unwrap(), ["value", "set", "sequence", "register", "call"]);
    let client =
        Client::builder(folder.path().join("a")).timing(without_grace()).open().await.unwrap();
    let (room, mut blobs) = (client.room("r").await.unwrap(), Vec::new());
    for text in texts {
        blobs.push(add(&room, text).await);
    }
    let record = |index: usize| json!({"title": "x", "files": [blobs[index]]});
    room.edit(|tx| {
        tx.put("value", &record(0))?;
        tx.set_add("set", &record(1))?;
        tx.sequence("sequence")?.push(&record(2))?;
        tx.assign("register", &record(3))
    })
    .unwrap();
    room.call("attach", &blobs[4]).unwrap();
    assert_eq!(client.collect_blobs().await.unwrap(), 0);
    client.close().await.unwrap();

    let rules = Rules::new().mutator("attach", |room, blob: Blob| Ok(room.put_blob("call", blob)?));
    let hub_builder = |folder| hub_builder(folder).history(syncline::Retention::None);
    let hub = hub_builder(&folder).rules(rules).start().await.unwrap();
    assert_eq!(synced(&folder, "a", &hub).await.drafts(), []);
    hub.shutdown().await;
    let hub = hub_builder(&folder).timing(without_grace()).start().await.unwrap();
    assert_eq!(hub.collect_blobs().await.unwrap(), 0);
    let other = synced(&folder, "b", &hub).await;
    for (blob, text) in blobs.iter().zip(texts) {
        assert_eq!(read(&other, *blob).await, text);
    }
    other
        .edit(|tx| ["value", "set", "sequence"].into_iter().try_for_each(|key| tx.delete(key)))
        .unwrap();
    other.sync().await.unwrap();
    assert_eq!(hub.collect_blobs().await.unwrap(), 3);
}

#[tokio::test]
async fn a_string_that_only_looks_like_a_name_is_text() {
    let folder = TempDir::new().unwrap();
    let hub = hub(&folder).await;
    let room = synced(&folder, "a", &hub).await;
    let nowhere = blob_of(&b"nowhere"[..]).unwrap();
    let names = [nowhere, Blob { size: 0, ..nowhere }, Blob { size: u64::MAX, ..nowhere }];
    let outcome = room.edit(|tx| tx.put("hashes", &names)).unwrap().outcome().await;
    assert!(matches!(outcome, Ok(Outcome::Accepted { .. })), "{outcome:?}");
    // That has not made the hub believe in it.
    let outcome = room.edit(|tx| tx.put_blob("file", nowhere)).unwrap().outcome().await;
    assert!(
        matches!(outcome, Ok(Outcome::Returned(draft)) if draft.reason().code == ReasonCode::MissingBlob)
    );
}

#[tokio::test]
async fn one_that_the_hub_will_not_take_brings_its_save_back() {
    let (folder, mut limits) = (TempDir::new().unwrap(), syncline::Limits::default());
    limits.blob_bytes = 3;
    let hub = hub_builder(&folder).limits(limits).start().await.unwrap();
    let room = synced(&folder, "a", &hub).await;
    let blob = add(&room, "four").await;
    let outcome = room.edit(|tx| tx.put("record", &json!({"file": blob}))).unwrap().outcome().await;
    assert!(
        matches!(outcome, Ok(Outcome::Returned(draft)) if draft.reason().code == ReasonCode::TooLarge)
    );
}

#[tokio::test]
async fn a_blob_is_read_as_one_from_its_cell_and_from_a_record() {
    #[derive(Deserialize)]
    struct Record {
        file: Blob,
    }

    let folder = TempDir::new().unwrap();
    let (_client, room) = offline(&folder, "a").await;
    let blob = add(&room, "content").await;
    room.edit(|tx| tx.put_blob("cell", blob).and(tx.put("record", &json!({"file": blob}))))
        .unwrap();
    assert_eq!(room.get_as("cell").unwrap(), Some(blob));
    assert_eq!(room.get_as::<Record>("record").unwrap().unwrap().file, blob);
    assert!(room.get_as::<u8>("record").unwrap_err().to_string().contains(r#"cell "record""#));
}

#[tokio::test]
async fn a_file_past_the_limit_is_refused_unread() {
    let folder = TempDir::new().unwrap();
    let (_client, room) = offline(&folder, "a").await;
    // It is open only for writing, so any read would be another error.
    let file = std::fs::File::create(folder.path().join("sparse")).unwrap();
    file.set_len(5 << 30).unwrap();
    let refusal = room.add_blob(file).await.unwrap_err();
    assert!(
        matches!(&refusal, Error::Refused(why) if why.code == ReasonCode::TooLarge),
        "{refusal}"
    );
}
