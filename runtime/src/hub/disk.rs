//! The task that runs a hub's storage work, and its timer.

use std::sync::Arc;
use std::time::{Instant, SystemTime};

use syncline_replica::Authority;
use syncline_replica::store::{HubCommit, HubTask};
use syncline_wire::RoomName;
use tokio::task::JoinSet;

use super::shared::Shared;
use crate::store::{HubStore, StorageError};

pub(super) async fn run(shared: Arc<Shared>, store: Arc<dyn HubStore>) {
    let cluster = async {
        #[cfg(feature = "postgres")]
        if let Some(cluster) = &shared.cluster {
            cluster.run(&shared).await;
        }
        std::future::pending().await
    };
    tokio::select! {
        () = work(&shared, store) => {}
        () = keep_time(&shared) => {}
        () = cluster => {}
    }
}

async fn work(shared: &Arc<Shared>, store: Arc<dyn HubStore>) {
    let mut loads = JoinSet::new();
    while !(loads.is_empty() && shared.has_drained()) {
        let mut commits = Vec::new();
        for task in
            shared.with(|authority| authority.poll_storage(Instant::now(), SystemTime::now()))
        {
            match task {
                HubTask::Load(room) => {
                    _ = loads.spawn(load(Arc::clone(shared), Arc::clone(&store), room))
                }
                HubTask::List => _ = loads.spawn(list(Arc::clone(shared), Arc::clone(&store))),
                HubTask::Commit(commit) => commits.push(commit),
                #[cfg(feature = "postgres")]
                HubTask::Shared(task) => {
                    if let Some(cluster) = shared.cluster.clone()
                        && let Some(task) = cluster.queue(task)
                    {
                        let shared = Arc::clone(shared);
                        loads.spawn(async move { cluster.run_task(&shared, task).await });
                    }
                }
                other => unreachable!("this hub was not set up for {other:?}"),
            }
        }
        while loads.try_join_next().is_some() {}
        if !commits.is_empty() {
            commit(shared, &*store, commits).await;
        } else if !(loads.is_empty() && shared.has_drained()) {
            tokio::select! {
                () = shared.to_disk.notified() => {}
                Some(_) = loads.join_next() => {}
            }
        }
    }
}

async fn load(shared: Arc<Shared>, store: Arc<dyn HubStore>, room: RoomName) {
    let result = store.load(room.clone()).await;
    if let Err(error) = &result {
        tracing::error!(%room, %error, "cannot load the room");
        shared.metrics.storage_failures.inc();
    }
    shared.with(|authority| authority.loaded(&room, result));
}

async fn list(shared: Arc<Shared>, store: Arc<dyn HubStore>) {
    let result =
        store.rooms().await.inspect_err(|error| tracing::error!(%error, "cannot list the rooms"));
    shared.with(|authority| authority.listed(result));
}

async fn commit(shared: &Shared, store: &dyn HubStore, commits: Vec<HubCommit>) {
    let rooms: Vec<RoomName> = commits.iter().map(|commit| commit.room.clone()).collect();
    let started = Instant::now();
    report(shared, &rooms, started, &store.commit(commits).await);
}

pub(super) fn report(
    shared: &Shared,
    rooms: &[RoomName],
    started: Instant,
    result: &Result<(), StorageError>,
) {
    shared.metrics.committed(started, result.is_err());
    if let Err(error) = result {
        tracing::error!(rooms = rooms.len(), %error, "cannot commit; the saves stay with their authors");
    }
    shared
        .with(|authority| rooms.iter().for_each(|room| authority.committed(room, result.clone())));
}

async fn keep_time(shared: &Shared) {
    let tick = |authority: &mut Authority| {
        authority.handle_timeout(Instant::now());
        authority.next_deadline()
    };
    loop {
        let mut deadline = shared.with(tick);
        while tokio::time::timeout_at(deadline.into(), shared.to_timer.notified()).await.is_ok() {
            deadline = shared.with(|authority| authority.next_deadline());
        }
    }
}
