//! Sending, fetching and collecting blobs.

use std::io::{Cursor, Read};
use std::path::PathBuf;
use std::time::Duration;

use syncline::store::blob_of;
use syncline::{Blob, CellValue, Client, Error, Expect, Limits, Outcome, ReasonCode, Room, Timing};
use syncline_wire::native::{Envelope, Question, Reply};
use tempfile::TempDir;

use crate::guarded::{Guarded, Raw};
use crate::harness::{client, hub, hub_builder, offline, synced};

fn noise(seed: u64, size: usize) -> Vec<u8> {
    let mut bytes = vec![0; size];
    fastrand::Rng::with_seed(seed).fill(&mut bytes);
    bytes
}

async fn add(room: &Room, bytes: &[u8]) -> Blob {
    room.add_blob(Cursor::new(bytes.to_vec())).await.unwrap()
}

async fn put(room: &Room, key: &str, blob: Blob) -> Outcome {
    room.edit(|tx| tx.put_blob(key, blob)).unwrap().outcome().await.unwrap()
}

async fn read(room: &Room, key: &str) -> Vec<u8> {
    let Some(CellValue::Blob(blob)) = room.get(key) else { panic!("{key} is no blob") };
    let mut bytes = Vec::new();
    room.open_blob(blob).await.unwrap().read_to_end(&mut bytes).unwrap();
    bytes
}

/// Where a store with one room keeps a blob.
fn file(folder: &TempDir, store: &str, blob: Blob) -> PathBuf {
    let mut rooms = std::fs::read_dir(folder.path().join(store).join("blobs")).unwrap();
    rooms.next().unwrap().unwrap().path().join(blob.to_string())
}

#[track_caller]
fn returned(outcome: Outcome) -> ReasonCode {
    let Outcome::Returned(draft) = outcome else { panic!("{outcome:?}") };
    draft.reason().code
}

async fn ask(raw: &mut Raw, question: Question) -> Reply {
    raw.send(Envelope::Ask { nonce: 1, question: question.into() }).await;
    loop {
        if let Envelope::Reply { reply, .. } = raw.receive().await.unwrap() {
            return *reply;
        }
    }
}

#[tokio::test]
async fn blobs_queued_offline_reach_another_replica() {
    let folder = TempDir::new().unwrap();
    let (alone, room) = offline(&folder, "a").await;
    let contents = [0, 1, 256 << 10, 1_000_003].map(|size| (size.to_string(), noise(1, size)));
    for (key, bytes) in &contents {
        let blob = add(&room, bytes).await;
        room.edit(|tx| tx.put_blob(key, blob)).unwrap();
    }
    alone.close().await.unwrap();
    let hub = hub(&folder).await;
    synced(&folder, "a", &hub).await;
    let other = synced(&folder, "b", &hub).await;
    for (key, bytes) in &contents {
        assert!(read(&other, key).await == *bytes, "{key}");
    }
}

#[tokio::test]
async fn what_either_side_has_is_not_sent_again() {
    let (hub, bytes) = (Guarded::start().await, noise(2, 2 << 20));
    let (blob, half) = (blob_of(&bytes[..]).unwrap(), 1 << 20);
    let chunk = bytes[..half].to_vec().into();
    let question = Question::PutBlob { room: "r".parse().unwrap(), blob, offset: 0, chunk };
    assert_eq!(
        ask(&mut hub.raw("first w:r").await, question).await,
        Reply::Held { held: half as u64, whole: false }
    );
    let (hub, spoilt) = (hub.restart().await, [&vec![0; half], &bytes[half..]].concat());

    // With the first half spoilt at the sender, the blob arrives only if that half is not sent.
    let writer = hub.client("writer w:r").await.room("r").await.unwrap();
    add(&writer, &bytes).await;
    std::fs::write(file(&hub.folder, "writer", blob), &spoilt).unwrap();
    assert!(matches!(put(&writer, "a", blob).await, Outcome::Accepted { .. }));
    std::fs::remove_file(file(&hub.folder, "writer", blob)).unwrap();
    assert!(matches!(put(&writer, "b", blob).await, Outcome::Accepted { .. }));

    std::fs::write(file(&hub.folder, "hub", blob), &spoilt).unwrap();
    std::fs::write(file(&hub.folder, "writer", blob).with_extension("part"), &bytes[..half])
        .unwrap();
    assert!(read(&writer, "b").await == bytes);
}

#[tokio::test]
async fn damaged_content_is_refused_by_the_hub_and_by_the_replica() {
    let folder = TempDir::new().unwrap();
    let hub = hub(&folder).await;
    let room = synced(&folder, "a", &hub).await;
    let [spoilt, good] = [add(&room, b"first").await, add(&room, b"second").await];
    std::fs::write(file(&folder, "a", spoilt), "frist").unwrap();
    assert_eq!(returned(put(&room, "a", spoilt).await), ReasonCode::Invalid);
    let unknown = blob_of(&b"nowhere"[..]).unwrap();
    assert_eq!(returned(put(&room, "a", unknown).await), ReasonCode::MissingBlob);

    put(&room, "a", good).await;
    std::fs::write(file(&folder, "a", good), "secnod").unwrap();
    assert_eq!(read(&room, "a").await, b"second");
    std::fs::write(file(&folder, "hub", good), "secnod").unwrap();
    let error = synced(&folder, "b", &hub).await.open_blob(good).await.unwrap_err();
    assert!(error.to_string().contains("is not the blob"), "{error}");
}

#[tokio::test]
async fn limits_and_rights_hold_for_blobs() {
    let mut limits = Limits::default();
    (limits.blob_bytes, limits.room_blob_bytes) = (1000, 1500);
    let hub = Guarded::start_with(|builder| builder.limits(limits.clone())).await;
    let room = hub.client("writer w:r").await.room("r").await.unwrap();
    let [large, first, second] =
        [add(&room, &[0; 1001]).await, add(&room, &[1; 1000]).await, add(&room, &[2; 1000]).await];
    assert_eq!(returned(put(&room, "a", large).await), ReasonCode::TooLarge);
    assert!(matches!(put(&room, "a", first).await, Outcome::Accepted { .. }));
    assert_eq!(returned(put(&room, "b", second).await), ReasonCode::RoomFull);

    let reader = hub
        .builder("reader")
        .token(hub.token("reader r:r w:own"))
        .limits(limits)
        .open()
        .await
        .unwrap();
    let (room, own) = (reader.room("r").await.unwrap(), reader.room("own").await.unwrap());
    let endless = room.add_blob(std::io::repeat(0)).await;
    assert!(matches!(endless, Err(Error::Refused(reason)) if reason.code == ReasonCode::TooLarge));
    assert!(room.upload_blob(add(&room, b"small").await).await.is_err());
    room.fetch_blob(first).await.unwrap();
    // Knowing a hash gives no one its content: neither by asking, nor by naming it elsewhere.
    assert_eq!(returned(put(&own, "a", first).await), ReasonCode::MissingBlob);
    let outsider = hub.client("outsider w:own").await;
    for name in ["r", "own"] {
        assert!(outsider.room(name).await.unwrap().fetch_blob(first).await.is_err());
    }
}

#[tokio::test]
async fn saves_are_confirmed_while_a_big_blob_is_on_its_way() {
    let folder = TempDir::new().unwrap();
    let hub = hub(&folder).await;
    let client = client(&folder, "a", &hub).await;
    let (room, mut transfers) = (client.room("r").await.unwrap(), client.transfers());
    let blob = room.add_blob(std::io::repeat(7).take(64 << 20)).await.unwrap();
    let save = async {
        transfers.wait_for(|all| all.iter().any(|transfer| transfer.done > 0)).await.unwrap();
        room.edit(|tx| tx.add("n", 1)).unwrap().outcome().await.unwrap();
        transfers.borrow().clone()
    };
    let (uploaded, meanwhile) = tokio::join!(room.upload_blob(blob), save);
    uploaded.unwrap();
    assert!(
        matches!(&meanwhile[..], [transfer] if transfer.is_upload && transfer.done < blob.size)
    );
    assert_eq!(*transfers.borrow(), []);
}

#[tokio::test]
async fn cells_queues_and_drafts_pin_blobs_and_the_rest_are_collected() {
    let (folder, mut timing) = (TempDir::new().unwrap(), Timing::default());
    let hub = hub(&folder).await;
    let online = client(&folder, "a", &hub).await;
    let room = online.room("r").await.unwrap();
    let mut blobs = Vec::new();
    for content in ["replaced", "cell", "draft", "queued", "loose"] {
        blobs.push(add(&room, content.as_bytes()).await);
    }
    put(&room, "a", blobs[0]).await;
    put(&room, "a", blobs[1]).await;
    online.close().await.unwrap();
    synced(&folder, "b", &hub)
        .await
        .edit(|tx| tx.put("taken", &1))
        .unwrap()
        .outcome()
        .await
        .unwrap();
    let (alone, room) = offline(&folder, "a").await;
    room.edit(|tx| tx.expect("taken", Expect::Absent).and_then(|()| tx.put_blob("b", blobs[2])))
        .unwrap();
    alone.close().await.unwrap();
    let online = client(&folder, "a", &hub).await;
    online.room("r").await.unwrap().sync().await.unwrap();
    assert_eq!((online.collect_blobs().await.unwrap(), hub.collect_blobs().await.unwrap()), (0, 0));
    online.close().await.unwrap();
    hub.shutdown().await;

    timing.blob_grace = Duration::ZERO;
    let alone =
        Client::builder(folder.path().join("a")).timing(timing.clone()).open().await.unwrap();
    alone.room("r").await.unwrap().edit(|tx| tx.put_blob("c", blobs[3])).unwrap();
    alone.release("r").await.unwrap();
    assert_eq!(alone.collect_blobs().await.unwrap(), 2);
    hub_builder(&folder).timing(timing).start().await.unwrap().collect_blobs().await.unwrap();
    let kept =
        |store| blobs.iter().map(|blob| file(&folder, store, *blob).exists()).collect::<Vec<_>>();
    assert_eq!(kept("a"), [false, true, true, true, false]);
    // History has the one that was replaced.
    assert_eq!(kept("hub"), [true, true, false, false, false]);
}
