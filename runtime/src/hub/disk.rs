//! The task that runs a hub's jobs and storage work, and its timer.

use std::collections::VecDeque;
use std::panic::resume_unwind;
use std::sync::Arc;
use std::time::{Instant, SystemTime};

use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use syncline_replica::store::{HubCommit, HubTask, Loading};
use syncline_replica::{Authority, HubWork, Job};
use syncline_wire::RoomName;
use tokio::task::{JoinError, JoinSet};

use super::cluster::Cluster;
use super::shared::Shared;
use crate::store::{HubStore, paged};

/// A room with no more in its cells is loaded whole, since that takes a few milliseconds.
const SMALL_ROOM_BYTES: usize = 1 << 20;

pub(super) async fn run(
    shared: Arc<Shared>,
    store: Arc<dyn HubStore>,
    cluster: Option<Arc<Cluster>>,
) {
    let with_other_hubs = async {
        match &cluster {
            Some(cluster) => cluster.run().await,
            None => std::future::pending().await,
        }
    };
    tokio::select! {
        () = work(&shared, store, cluster.as_ref()) => {}
        () = keep_time(&shared) => {}
        never = with_other_hubs => match never {}
    }
}

/// Each round commits all that has been decided since the last, in one transaction. Jobs that take long go on
/// meanwhile, and their rooms join a later round.
async fn work(shared: &Arc<Shared>, store: Arc<dyn HubStore>, cluster: Option<&Arc<Cluster>>) {
    let (mut tasks, mut jobs, mut work) =
        (JoinSet::new(), FuturesUnordered::new(), VecDeque::new());
    loop {
        // Only between commits, so that a save is checked against every revocation that has been answered.
        while let Some(Some(result)) = jobs.next().now_or_never() {
            work.extend(shared.finish(result));
        }
        work.extend(
            shared.with(|authority| authority.poll_work(Instant::now(), SystemTime::now())),
        );
        let mut commits = Vec::new();
        while let Some(next) = work.pop_front() {
            tokio::task::coop::consume_budget().await;
            match (next, cluster) {
                (HubWork::Run(job), _) if job.is_quick() => work.extend(shared.finish(job.run())),
                (HubWork::Run(job), _) => jobs.push(shared.start_job(job)),
                (HubWork::Store(HubTask::Commit(commit)), _) => commits.push(commit),
                (HubWork::Store(HubTask::Load(room)), _) => {
                    tasks.spawn(load(Arc::clone(shared), Arc::clone(&store), room));
                }
                (HubWork::Store(HubTask::List), _) => {
                    tasks.spawn(list(Arc::clone(shared), Arc::clone(&store)));
                }
                (HubWork::Store(HubTask::Shared(task)), Some(cluster)) => {
                    if let Some(task) = cluster.queue(task) {
                        tasks.spawn(Arc::clone(cluster).run_alone(task));
                    }
                }
                (other, _) => unreachable!("this hub was not set up for {other:?}"),
            }
        }
        std::iter::from_fn(|| tasks.try_join_next()).for_each(pass_on_panic);
        if !commits.is_empty() {
            commit(shared, &*store, commits).await;
        } else if tasks.is_empty() && shared.has_drained() {
            // No link is left to hear of any job, and its saves are still queued on their replicas.
            return;
        } else {
            tokio::select! {
                () = shared.to_disk.notified() => {}
                Some(ended) = tasks.join_next() => pass_on_panic(ended),
                Some(result) = jobs.next() => work.extend(shared.finish(result)),
            }
        }
    }
}

fn pass_on_panic(ended: Result<(), JoinError>) {
    if let Err(Ok(panic)) = ended.map_err(JoinError::try_into_panic) {
        resume_unwind(panic)
    }
}

async fn load(shared: Arc<Shared>, store: Arc<dyn HubStore>, room: RoomName) {
    let loading = Loading::to_serve(&room, SMALL_ROOM_BYTES.min(shared.limits.cache_bytes));
    let job = Job::load(room.clone(), paged::load(&*store, room, loading).await);
    shared.run_job(job).await;
}

async fn list(shared: Arc<Shared>, store: Arc<dyn HubStore>) {
    let result =
        store.rooms().await.inspect_err(|error| tracing::error!(%error, "cannot list the rooms"));
    shared.with(|authority| authority.listed(result));
}

async fn commit(shared: &Shared, store: &dyn HubStore, commits: Vec<HubCommit>) {
    let rooms: Vec<RoomName> = commits.iter().map(|commit| commit.room.clone()).collect();
    let started = Instant::now();
    shared.report_commit(&rooms, started, &store.commit(commits).await);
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
