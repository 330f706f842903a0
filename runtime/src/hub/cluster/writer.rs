//! Reading rooms' news, and deciding and committing their saves under the store's locks.

use std::collections::HashMap;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use futures_util::future::BoxFuture;
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use parking_lot::Mutex;
use syncline_replica::HubWork;
use syncline_replica::store::{HubCommit, HubTask, News, Refresh};
use syncline_wire::RoomName;
use tokio::sync::Semaphore;
use tokio::time::timeout;

use super::queue::{Queue, Request};
use crate::hub::shared::Shared;
use crate::store::StorageError;
use crate::store::shared::{EachNews, IfLocked, Known, LockedRooms, Notice, SharedStore};

/// How long a room is tried for while something else has it locked. A hung hub loses its locks sooner.
const LOCK_PATIENCE: Duration = Duration::from_secs(20);

/// How long the rooms of a batch wait for the next of them to be decided, before they commit without the rest.
const BATCH_PATIENCE: Duration = Duration::from_millis(20);

/// How long a room that has kept a batch waiting is locked in transactions of its own.
const SLOW_FOR: Duration = Duration::from_secs(60);

/// How many such transactions there may be, and how long each waits for its room to be decided.
const ALONE_AT_ONCE: usize = 2;
const ALONE_PATIENCE: Duration = Duration::from_secs(5);

/// Rooms that are being decided.
type Deciding = FuturesUnordered<BoxFuture<'static, (RoomName, Option<HubCommit>)>>;

pub(super) struct Writer {
    shared: Arc<Shared>,
    store: Arc<dyn SharedStore>,
    reads: Queue<Vec<Request>>,
    writes: Queue<Vec<Request>>,
    /// The writes whose rooms another hub had locked.
    contended: Queue<Vec<Request>>,
    /// The rooms that their batches have not waited for, and whether those had them locked.
    late: Queue<Vec<(Deciding, bool)>>,
    /// When each of those was last slow.
    slow: Mutex<HashMap<RoomName, Instant>>,
    alone: Semaphore,
    /// What the other hubs have yet to be told.
    pub(super) notice: Queue<Notice>,
}

impl Writer {
    pub(super) fn new(shared: Arc<Shared>, store: Arc<dyn SharedStore>) -> Self {
        let (reads, writes, contended, late, slow, notice) = Default::default();
        Self {
            shared,
            store,
            reads,
            writes,
            contended,
            late,
            slow,
            alone: Semaphore::new(ALONE_AT_ONCE),
            notice,
        }
    }

    pub(super) fn is_slow(&self, refresh: &Refresh) -> bool {
        refresh.locks
            && self.slow.lock().get(&refresh.room).is_some_and(|at| at.elapsed() < SLOW_FOR)
    }

    fn note_slow(&self, room: RoomName) {
        let mut slow = self.slow.lock();
        slow.retain(|_, at| at.elapsed() < SLOW_FOR);
        slow.insert(room, Instant::now());
    }

    pub(super) fn queue(&self, request: Request) {
        let queue = if request.refresh.locks { &self.writes } else { &self.reads };
        queue.add(|waiting| waiting.push(request));
    }

    /// Two write, so that one decides while the other commits. Only a third waits for locks, so that a room
    /// which is busy elsewhere holds up no other.
    pub(super) async fn run(&self) -> Infallible {
        tokio::select! {
            never = self.write(IfLocked::Skip) => never,
            never = self.write(IfLocked::Skip) => never,
            never = self.write(IfLocked::WaitBriefly) => never,
            never = self.read() => never,
            never = self.finish_late() => never,
        }
    }

    async fn read(&self) -> Infallible {
        loop {
            let batch = self.reads.take_batch().await;
            match self.store.news(known(&batch)).await {
                Ok(news) => self.finish_later(self.deliver(batch, news, &self.reads), false),
                Err(error) => self.fail(batch, error),
            }
        }
    }

    async fn write(&self, if_locked: IfLocked) -> Infallible {
        let (own, other) = match if_locked {
            IfLocked::Skip => (&self.writes, &self.contended),
            _ => (&self.contended, &self.writes),
        };
        loop {
            let (batch, started) = (own.take_batch().await, Instant::now());
            match self.store.lock(known(&batch), if_locked).await {
                Ok((locked, news)) => {
                    let deciding = self.deliver(batch, news, other);
                    self.commit_decided(locked, deciding, BATCH_PATIENCE, started).await;
                }
                Err(error @ StorageError::InUse(_)) => self.try_again(batch, if_locked, error),
                Err(error) => {
                    self.shared.metrics.committed(started, true);
                    self.fail(batch, error);
                }
            }
        }
    }

    /// Writes a slow room in a transaction of its own, so that it keeps its lock while it is decided.
    pub(super) async fn write_alone(&self, refresh: Refresh) {
        let (started, request) = (Instant::now(), Request::new(refresh));
        let Ok(_permit) = self.alone.try_acquire() else { return self.queue(request) };
        let batch = vec![request];
        match self.store.lock(known(&batch), IfLocked::WaitBriefly).await {
            Ok((locked, news)) => {
                let (room, locked_at) = (batch[0].refresh.room.clone(), Instant::now());
                let deciding = self.deliver(batch, news, &self.contended);
                self.commit_decided(locked, deciding, ALONE_PATIENCE, started).await;
                if locked_at.elapsed() > 2 * BATCH_PATIENCE {
                    self.note_slow(room);
                }
            }
            Err(error @ StorageError::InUse(_)) => self.try_again(batch, IfLocked::Skip, error),
            Err(error) => self.fail(batch, error),
        }
    }

    /// Commits the rooms that are decided within `patience` of each other. The rest lose their locks.
    async fn commit_decided(
        &self,
        locked: Box<dyn LockedRooms>,
        mut deciding: Deciding,
        patience: Duration,
        started: Instant,
    ) {
        let mut commits = Vec::new();
        while let Ok(Some((_, commit))) = timeout(patience, deciding.next()).await {
            commits.extend(commit);
        }
        self.commit(locked, commits, started).await;
        self.finish_later(deciding, true);
    }

    fn finish_later(&self, deciding: Deciding, were_locked: bool) {
        if !deciding.is_empty() {
            self.late.add(|late| late.push((deciding, were_locked)));
        }
    }

    /// Finishes the jobs of the rooms that hold no lock. The hub asks for a new one for each commit.
    async fn finish_late(&self) -> Infallible {
        let mut deciding = FuturesUnordered::new();
        loop {
            tokio::select! {
                more = self.late.take() => {
                    for (rooms, were_locked) in more {
                        deciding.extend(rooms.into_iter().map(|room| room.map(move |it| (it, were_locked))));
                    }
                }
                Some(((room, decided), was_locked)) = deciding.next() => {
                    if was_locked || decided.is_some() {
                        self.note_slow(room);
                    }
                    if let Some(commit) = decided {
                        self.shared.with(|authority| authority.postpone(commit));
                    }
                }
            }
        }
    }

    async fn commit(
        &self,
        locked: Box<dyn LockedRooms>,
        commits: Vec<HubCommit>,
        started: Instant,
    ) {
        let result = locked.commit(&commits).await;
        let rooms: Vec<_> = commits.into_iter().map(|commit| commit.room).collect();
        if !rooms.is_empty() {
            self.notice.add(|notice| notice.rooms.extend(rooms.iter().cloned()));
            self.shared.report_commit(&rooms, started, &result);
        }
    }

    /// Passes on a batch that has waited for a lock in vain.
    fn try_again(&self, batch: Vec<Request>, tried: IfLocked, error: StorageError) {
        let (overdue, batch): (Vec<_>, Vec<_>) =
            batch.into_iter().partition(|request| request.since.elapsed() > LOCK_PATIENCE);
        self.fail(overdue, error);
        // Creating a room cannot skip a lock. So those rooms are parted from the rest, and then
        // from each other by halves, until the locked ones wait alone.
        let (new, old): (Vec<_>, Vec<_>) =
            batch.into_iter().partition(|request| request.refresh.known.commits == 0);
        let waits = tried == IfLocked::Skip && new.is_empty();
        for request in old {
            if waits { &self.contended } else { &self.writes }.add(|queue| queue.push(request));
        }
        let batch_rooms = new.len().div_ceil(2);
        for request in new {
            self.contended.add(|queue| queue.push(Request { batch_rooms, ..request }));
        }
    }

    /// Gives the hub the rooms' news. Those that have none yet go in `again`.
    fn deliver(
        &self,
        batch: Vec<Request>,
        news: EachNews,
        again: &Queue<Vec<Request>>,
    ) -> Deciding {
        let deciding = Deciding::new();
        for (request, news) in batch.into_iter().zip(news) {
            match news {
                Some(news) => deciding
                    .push(decide(Arc::clone(&self.shared), request.refresh.room, news).boxed()),
                None => again.add(|waiting| waiting.push(request)),
            }
        }
        deciding
    }

    fn fail(&self, batch: Vec<Request>, error: StorageError) {
        if batch.is_empty() {
            return;
        }
        tracing::error!(rooms = batch.len(), %error, "cannot read the rooms; any saves stay with their authors");
        self.shared.metrics.storage_failures.inc();
        for Request { refresh, .. } in batch {
            self.shared.with(|authority| {
                let job = authority.refreshed(
                    &refresh.room,
                    Err(error.clone()),
                    Instant::now(),
                    SystemTime::now(),
                );
                if let Some(HubWork::Run(job)) = job {
                    authority.finished(job.run());
                }
            });
        }
    }
}

/// Runs the jobs that follow from a room's news.
async fn decide(shared: Arc<Shared>, room: RoomName, news: News) -> (RoomName, Option<HubCommit>) {
    let mut next = shared
        .with(|authority| authority.refreshed(&room, Ok(news), Instant::now(), SystemTime::now()));
    loop {
        next = match next {
            Some(HubWork::Run(job)) => shared.run_job(job).await,
            Some(HubWork::Store(HubTask::Commit(commit))) => return (room, Some(commit)),
            Some(other) => unreachable!("no job leads to {other:?}"),
            None => return (room, None),
        }
    }
}

fn known(batch: &[Request]) -> Known<'_> {
    batch.iter().map(|Request { refresh, .. }| (&refresh.room, refresh.known)).collect()
}
