//! Disks that fail or are slow, and processes that stop.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use syncline::store::{
    HeldRoom, HubCommit, HubRoom, HubStore, ReplicaCommit, ReplicaRoom, ReplicaStore, Sqlite,
    StorageError,
};
use syncline::{CellValue, Client, Epoch, Error, Hub, Outcome, RoomName, State};
use tempfile::TempDir;
use tokio::sync::watch;

use crate::harness::{client, hub, offline, synced};

#[derive(Clone, Copy, PartialEq)]
enum Health {
    Sound,
    CommitsFail,
    LoadsFail,
    LoadsHang,
}

/// A store whose health a test sets.
struct Flaky<S>(S, watch::Receiver<Health>);

impl<S> Flaky<S> {
    fn new(store: S, health: Health) -> (Self, watch::Sender<Health>) {
        let (sender, receiver) = watch::channel(health);
        (Self(store, receiver), sender)
    }

    fn fail_if(&self, health: Health) -> Result<(), StorageError> {
        if *self.1.borrow() == health {
            Err(StorageError::Failed("no space".into()))
        } else {
            Ok(())
        }
    }
}

#[async_trait]
impl<S: HubStore> HubStore for Flaky<S> {
    async fn load(&self, room: RoomName) -> Result<HubRoom, StorageError> {
        self.1.clone().wait_for(|health| *health != Health::LoadsHang).await.unwrap();
        self.fail_if(Health::LoadsFail)?;
        self.0.load(room).await
    }

    async fn commit(&self, commits: Vec<HubCommit>) -> Result<(), StorageError> {
        self.fail_if(Health::CommitsFail)?;
        self.0.commit(commits).await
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

#[async_trait]
impl<S: ReplicaStore> ReplicaStore for Flaky<S> {
    async fn rooms(&self) -> Result<Vec<HeldRoom>, StorageError> {
        self.0.rooms().await
    }

    async fn load(&self, room: RoomName) -> Result<ReplicaRoom, StorageError> {
        self.fail_if(Health::LoadsFail)?;
        self.0.load(room).await
    }

    async fn commit(&self, commits: Arc<[ReplicaCommit]>) -> Result<(), StorageError> {
        self.fail_if(Health::CommitsFail)?;
        self.0.commit(commits).await
    }
}

async fn flaky_hub(folder: &TempDir, health: Health) -> (Hub, watch::Sender<Health>) {
    let (store, health) = Flaky::new(Sqlite::hub(folder.path().join("hub")).await.unwrap(), health);
    (Hub::with_store(store).listen("127.0.0.1:0").start().await.unwrap(), health)
}

/// Leaves `n` at 7, on the hub and in the replica `a`.
async fn write_seven(folder: &TempDir) {
    let hub = hub(folder).await;
    let client = client(folder, "a", &hub).await;
    client.room("r").await.unwrap().edit(|tx| tx.add("n", 7)).unwrap();
    assert_eq!(client.shutdown(Duration::MAX).await.unwrap().pending, 0);
    hub.shutdown().await;
}

#[tokio::test]
async fn a_failing_disk_on_either_side_shows_in_the_status_and_loses_nothing() {
    let folder = TempDir::new().unwrap();
    let (flaky, hub_health) = flaky_hub(&folder, Health::CommitsFail).await;
    let (store, health) =
        Flaky::new(Sqlite::replica(folder.path()).await.unwrap(), Health::CommitsFail);
    let client = Client::with_store(store).hub(flaky.url()).open().await.unwrap();

    let save = client.room("r").await.unwrap().edit(|tx| tx.add("n", 1)).unwrap();
    assert!(matches!(save.stored().await, Err(Error::Storage(_))));
    health.send_replace(Health::Sound);
    let blames_hub = |cause: &String| cause.contains("the hub") && cause.contains("no space");
    let status = client.wait_for(|status| status.storage_failure.as_ref().is_some_and(blames_hub));
    let status = status.await.unwrap();
    assert_eq!((status.state, status.pending), (State::Pending, 1));

    hub_health.send_replace(Health::Sound);
    assert_eq!(save.outcome().await.unwrap(), Outcome::Accepted { epoch: Epoch::new(1) });
    assert_eq!(client.status().storage_failure, None);
    // Whatever the hub still meant to write is lost.
    hub_health.send_replace(Health::CommitsFail);
    flaky.shutdown().await;
    let hub = hub(&folder).await;
    assert_eq!(synced(&folder, "b", &hub).await.get("n"), Some(CellValue::Counter(1)));
}

#[tokio::test]
async fn a_room_that_fails_to_load_is_never_taken_for_an_empty_one() {
    let folder = TempDir::new().unwrap();
    write_seven(&folder).await;
    let (hub, health) = flaky_hub(&folder, Health::LoadsFail).await;
    let visitor = client(&folder, "visitor", &hub).await;
    let room = visitor.room("r").await.unwrap();
    room.edit(|tx| tx.put("visited", &true)).unwrap();
    visitor.wait_for(|status| status.storage_failure.is_some()).await.unwrap();
    assert!(room.error().is_some() && !room.is_ready());
    visitor.close().await.unwrap();
    health.send_replace(Health::Sound);
    assert_eq!(synced(&folder, "b", &hub).await.get("n"), Some(CellValue::Counter(7)));

    let (store, health) =
        Flaky::new(Sqlite::replica(folder.path().join("a")).await.unwrap(), Health::LoadsFail);
    let client = Client::with_store(store).open().await.unwrap();
    assert!(matches!(client.room("r").await, Err(Error::Storage(_))));
    health.send_replace(Health::Sound);
    assert_eq!(client.room("r").await.unwrap().get("n"), Some(CellValue::Counter(7)));
}

#[tokio::test]
async fn a_room_on_slow_storage_is_loading_and_then_ready_while_a_restart_serves_at_once() {
    let folder = TempDir::new().unwrap();
    write_seven(&folder).await;
    let (hub, health) = flaky_hub(&folder, Health::LoadsHang).await;
    let restarted = client(&folder, "a", &hub).await.room("r").await.unwrap();
    restarted.ready().await.unwrap();
    assert_eq!(restarted.get("n"), Some(CellValue::Counter(7)));

    let client = client(&folder, "b", &hub).await;
    let room = client.room("r").await.unwrap();
    let status = client.wait_for(|status| status.connected).await.unwrap();
    assert_eq!((status.state, room.is_ready()), (State::Syncing, false));
    health.send_replace(Health::Sound);
    room.ready().await.unwrap();
    assert_eq!(room.get("n"), Some(CellValue::Counter(7)));
}

#[test]
fn a_confirmed_or_stored_save_outlives_a_runtime_that_stops_at_once() {
    let folder = TempDir::new().unwrap();
    let runtime = || tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    runtime().block_on(async {
        let hub = hub(&folder).await;
        synced(&folder, "a", &hub)
            .await
            .edit(|tx| tx.add("n", 1))
            .unwrap()
            .outcome()
            .await
            .unwrap();
        offline(&folder, "b").await.1.edit(|tx| tx.add("n", 10)).unwrap().stored().await.unwrap();
    });
    runtime().block_on(async {
        let hub = hub(&folder).await;
        assert_eq!(synced(&folder, "fresh", &hub).await.get("n"), Some(CellValue::Counter(1)));
        assert_eq!(synced(&folder, "b", &hub).await.get("n"), Some(CellValue::Counter(11)));
    });
}
