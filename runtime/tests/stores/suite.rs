//! What every store of a hub must do.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use parking_lot::Mutex;
use syncline::store::{BlobResult, HubCommit, HubRoom, HubStore, Sqlite, StorageError, blob_of};
use syncline::{Client, Expect, Hub, Limits, Outcome, RoomName, Timing};
use syncline_replica::store::MemoryStore;
use tempfile::TempDir;

use crate::server::Server;

macro_rules! on_each_store {
    ($($test:ident,)*) => {
        $(mod $test {
            use super::*;

            #[tokio::test]
            async fn sqlite() {
                let folder = TempDir::new().unwrap();
                $test(Arc::new(Sqlite::hub(folder.path()).await.unwrap())).await
            }

            #[tokio::test]
            #[ignore = "needs PostgreSQL"]
            async fn postgres() {
                let server = Server::start();
                $test(Arc::new(server.store().await)).await
            }
        })*
    };
}

on_each_store! {
    rooms_read_back_as_a_store_in_memory_has_them,
    a_hold_is_set_changed_and_lifted,
    blobs_are_resumed_verified_limited_and_removed,
}

/// Writes to a store, and to the model of one.
#[derive(Clone)]
pub struct Both(pub Arc<dyn HubStore>, pub Arc<Mutex<MemoryStore>>);

#[async_trait]
impl HubStore for Both {
    async fn load(&self, room: RoomName) -> Result<HubRoom, StorageError> {
        self.0.load(room).await
    }

    async fn commit(&self, commits: Vec<HubCommit>) -> Result<(), StorageError> {
        commits.iter().for_each(|commit| self.1.lock().commit_hub(commit));
        self.0.commit(commits).await.inspect_err(|error| panic!("{error}"))
    }

    async fn rooms(&self) -> Result<Vec<RoomName>, StorageError> {
        self.0.rooms().await
    }

    async fn hold(&self) -> Result<Option<String>, StorageError> {
        self.0.hold().await
    }

    async fn set_hold(&self, reason: Option<String>) -> Result<(), StorageError> {
        self.0.set_hold(reason).await
    }
}

async fn rooms_read_back_as_a_store_in_memory_has_them(store: Arc<dyn HubStore>) {
    let (both, folder) = (Both(Arc::clone(&store), Arc::default()), TempDir::new().unwrap());
    // So that logs are trimmed, reasons pruned and keys forgotten.
    let (mut limits, mut timing) = (Limits::default(), Timing::default());
    (limits.log_bytes, limits.detail_bytes, timing.key_retention) = (4000, 500, Duration::ZERO);
    let hub = Hub::with_store(both.clone())
        .limits(limits)
        .timing(timing)
        .listen("127.0.0.1:0")
        .start()
        .await
        .unwrap();
    let client = Client::builder(folder.path()).hub(hub.url()).open().await.unwrap();
    let names = ["a", "b/'; DROP TABLE rooms; --", "日本語"];
    let mut random = fastrand::Rng::with_seed(1);
    for step in 0..300 {
        let room = client.room(names[step % 3]).await.unwrap();
        let (key, long) = (
            format!("{}\\é", random.u8(..5)),
            String::from_iter((0..900).map(|_| random.alphabetic())),
        );
        let save = match random.u8(..6) {
            0 => room.edit(|tx| tx.delete(&key).and(tx.add("n", 1))),
            1 => room.edit(|tx| tx.expect(&key, Expect::Absent).and(tx.put(&key, "\0"))),
            2 => room.save().idempotency_key(&key).edit(|tx| tx.put(&long, &step)),
            3 if step % 7 == 0 => room.edit(|tx| tx.delete("text").and(tx.put("text2", &1))),
            _ => room.edit(|tx| tx.text("text")?.push(&long)),
        };
        if step % 4 == 0 {
            save.unwrap().outcome().await.unwrap();
        }
    }
    let refused =
        client.room("refused").await.unwrap().edit(|tx| {
            tx.expect("k", Expect::Revision(syncline::Epoch::new(9))).and(tx.put("k", &1))
        });
    assert!(matches!(refused.unwrap().outcome().await, Ok(Outcome::Returned(_))));
    assert_eq!(client.shutdown(Duration::MAX).await.unwrap().pending, 0);
    hub.shutdown().await;

    for name in
        names.iter().chain(&["refused", "never"]).map(|name| name.parse::<RoomName>().unwrap())
    {
        let (mut stored, expected) =
            (store.load(name.clone()).await.unwrap(), both.1.lock().load_hub(&name).unwrap());
        stored.edition = expected.edition;
        assert!(format!("{stored:?}") == format!("{expected:?}"), "{name}");
        assert_eq!(stored.horizon.epoch.get() > 0, names.contains(&name.as_str()));
    }
    let mut listed = store.rooms().await.unwrap();
    listed.sort();
    assert_eq!(Vec::from_iter(listed.iter().map(RoomName::as_str)), names);
}

async fn a_hold_is_set_changed_and_lifted(store: Arc<dyn HubStore>) {
    assert_eq!(store.hold().await, Ok(None));
    for reason in [Some("it's moving"), Some(""), None, None].map(|reason| reason.map(String::from))
    {
        store.set_hold(reason.clone()).await.unwrap();
        assert_eq!(store.hold().await, Ok(reason));
    }
}

async fn blobs_are_resumed_verified_limited_and_removed(store: Arc<dyn HubStore>) {
    use BlobResult::{Mismatch, NoSpace, Partial, Whole};
    let (blobs, [room, other]) =
        (store.blobs().unwrap(), ["r", "s"].map(|name| name.parse::<RoomName>().unwrap()));
    let content = Bytes::from_iter((0..=255).cycle().take(1000));
    let [blob, small, empty] =
        [&content[..], &content[..400], &[]].map(|bytes| blob_of(bytes).unwrap());
    let put = async |room, blob, start, end| {
        blobs.put(room, blob, start as u64, content.slice(start..end), 1200).await.unwrap()
    };
    for (start, end, held) in
        [(0, 0, 0), (5, 9, 0), (0, 300, 300), (0, 300, 300), (400, 500, 300), (300, 700, 700)]
    {
        assert_eq!(put(&room, blob, start, end).await, Partial(held), "{start}..{end}");
    }
    assert_eq!(blobs.get(&room, blob, 0, 10).await, Ok(None));
    assert_eq!(
        [
            put(&room, blob, 700, 1000).await,
            put(&room, blob, 0, 0).await,
            put(&room, empty, 0, 0).await
        ],
        [Whole, Whole, Whole]
    );
    for (offset, length) in
        [(0, 2000), (299, 2), (300, 400), (350, 0), (999, 5), (1000, 5), (u64::MAX, 5)]
    {
        let expected = Bytes::from_iter(content.iter().copied().skip(offset as usize).take(length));
        assert_eq!(blobs.get(&room, blob, offset, length).await, Ok(Some(expected)), "{offset}");
    }
    assert_eq!(
        (blobs.get(&other, blob, 0, 1).await, put(&room, small, 0, 400).await),
        (Ok(None), NoSpace)
    );
    assert_eq!(blobs.put(&other, small, 0, content.slice(1..401), 1200).await, Ok(Mismatch));
    assert_eq!(put(&other, small, 0, 400).await, Whole);

    let hour = Duration::from_secs(3600);
    assert_eq!(
        (blobs.unused(hour).await, blobs.remove(&room, blob, hour).await),
        (Ok(Vec::new()), Ok(false))
    );
    assert!(blobs.unused(Duration::ZERO).await.unwrap().contains(&(other.clone(), vec![small])));
    assert_eq!(blobs.remove(&room, blob, Duration::ZERO).await, Ok(true));
    assert_eq!(
        (blobs.get(&room, blob, 0, 1).await, put(&room, small, 0, 400).await),
        (Ok(None), Whole)
    );
}
