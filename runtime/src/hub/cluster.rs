//! The tasks of a hub that shares PostgreSQL with others. Each takes all the work that came while it was busy.

use std::convert::Infallible;
use std::mem;
use std::time::{Duration, Instant, SystemTime};

use parking_lot::Mutex;
use syncline_replica::store::{Edition, Findings, HubCommit, News, Refresh, SharedTask, Survey};
use syncline_wire::RoomName;
use tokio::sync::Notify;
use tokio::time::sleep;

use super::shared::Shared;
use crate::store::postgres::Notice;
use crate::store::{Postgres, StorageError};

/// The least time between two trades of presence.
const MEETING_PAUSE: Duration = Duration::from_millis(10);
const REDIAL_PAUSE: Duration = Duration::from_millis(500);
const SWEEP_INTERVAL: Duration = Duration::from_secs(20);

/// The most rooms in one transaction or one read of news.
const BATCH_ROOMS: usize = 256;

pub(super) struct Cluster {
    store: Postgres,
    pub(super) number: u32,
    writes: Tray<Vec<Refresh>>,
    reads: Tray<Vec<Refresh>>,
    notice: Tray<Notice>,
    /// The store's life, and the mark in it up to which new rooms have been listed.
    listed: Mutex<(u64, i64)>,
}

/// Work that piles up until it is taken.
#[derive(Default)]
struct Tray<T>(Mutex<Option<T>>, Notify);

impl<T: Default> Tray<T> {
    fn add(&self, add: impl FnOnce(&mut T)) {
        add(self.0.lock().get_or_insert_default());
        self.1.notify_one();
    }

    async fn take(&self) -> T {
        loop {
            if let Some(work) = self.0.lock().take() {
                return work;
            }
            self.1.notified().await;
        }
    }
}

impl Tray<Vec<Refresh>> {
    async fn take_batch(&self) -> Vec<Refresh> {
        let mut batch = self.take().await;
        if batch.len() > BATCH_ROOMS {
            self.add(|later| _ = later.splice(..0, batch.drain(BATCH_ROOMS..)));
        }
        batch
    }
}

impl Cluster {
    pub(super) async fn join(store: Postgres) -> Result<Self, StorageError> {
        let (writes, reads, notice, listed) = Default::default();
        Ok(Self { number: store.draw_hub_number().await?, store, writes, reads, notice, listed })
    }

    /// Puts a refresh in its tray. Any other task is given back, to be [run](Self::run_task) by itself.
    pub(super) fn queue(&self, task: SharedTask) -> Option<SharedTask> {
        let SharedTask::Refresh(refresh) = task else { return Some(task) };
        if refresh.locks { &self.writes } else { &self.reads }.add(|waiting| waiting.push(refresh));
        None
    }

    pub(super) async fn run_task(&self, shared: &Shared, task: SharedTask) {
        match task {
            SharedTask::Survey(survey) => {
                let result = self.survey(survey).await;
                shared.metrics.surveyed(result.as_ref().err());
                shared.with(|authority| authority.surveyed(result, Instant::now()));
            }
            SharedTask::Meet(meeting) => {
                let result = self.store.meet(self.number, &meeting).await;
                if !meeting.shown.is_empty() {
                    self.notice.add(|notice| {
                        notice.presence.extend(meeting.shown.into_iter().map(|(room, _)| room))
                    });
                }
                sleep(MEETING_PAUSE).await;
                shared.with(|authority| authority.met(result));
            }
            SharedTask::Refresh(_) => unreachable!("it was queued"),
        }
    }

    async fn survey(
        &self,
        Survey { mut rooms, lists, .. }: Survey,
    ) -> Result<Findings, StorageError> {
        if rooms.is_empty() {
            // Any room will tell the store's life.
            rooms.push(syncline_replica::store::ADMISSIONS_ROOM.clone());
        }
        let (editions, mut new_rooms) = (self.store.editions(&rooms).await?, Vec::new());
        if lists {
            let (life, (listed_life, mark)) =
                (editions[0].life, mem::take(&mut *self.listed.lock()));
            let (found, mark) =
                self.store.rooms_since(if life == listed_life { mark } else { 0 }).await?;
            (new_rooms, *self.listed.lock()) = (found, (life, mark));
        }
        Ok(Findings { editions: rooms.into_iter().zip(editions).collect(), new_rooms })
    }

    /// Two write, so that a wait for one room's lock does not stop all the others.
    pub(super) async fn run(&self, shared: &Shared) -> Infallible {
        tokio::select! {
            never = self.write(shared) => never,
            never = self.write(shared) => never,
            never = self.read(shared) => never,
            never = self.exchange_notices(shared) => never,
            never = self.sweep() => never,
        }
    }

    async fn write(&self, shared: &Shared) -> Infallible {
        loop {
            let (batch, started) = (self.writes.take_batch().await, Instant::now());
            let (turn, news) = match self.store.lock(known(&batch)).await {
                Ok(locked) => locked,
                Err(error) => {
                    shared.metrics.committed(started, true);
                    deliver(shared, &batch, Err(error));
                    continue;
                }
            };
            let commits = deliver(shared, &batch, Ok(news));
            let result = turn.commit(&commits).await;
            let rooms: Vec<_> = commits.into_iter().map(|commit| commit.room).collect();
            if !rooms.is_empty() {
                self.notice.add(|notice| notice.rooms.extend(rooms.iter().cloned()));
                super::disk::report(shared, &rooms, started, &result);
            }
        }
    }

    async fn read(&self, shared: &Shared) -> Infallible {
        loop {
            let batch = self.reads.take_batch().await;
            let news = self.store.news(known(&batch)).await;
            shared.metrics.storage_failures.inc_by(news.is_err().into());
            deliver(shared, &batch, news);
        }
    }

    async fn exchange_notices(&self, shared: &Shared) -> Infallible {
        let take = |Notice { rooms, presence, anything }| {
            shared.with(|authority| {
                rooms.iter().for_each(|room| authority.hint(room));
                presence.iter().for_each(|room| authority.hint_presence(room));
                anything.then(|| authority.hint_all());
            })
        };
        loop {
            let Err(error) = self.store.exchange_notices(|| self.notice.take(), take).await;
            tracing::debug!(%error, "no notifications; polling meanwhile");
            sleep(REDIAL_PAUSE).await;
        }
    }

    async fn sweep(&self) -> Infallible {
        loop {
            sleep(SWEEP_INTERVAL).await;
            if let Err(error) = self.store.sweep().await {
                tracing::warn!(%error, "cannot sweep the store");
            }
        }
    }
}

fn known(batch: &[Refresh]) -> Vec<(&RoomName, Edition)> {
    batch.iter().map(|refresh| (&refresh.room, refresh.known)).collect()
}

/// Returns what the hub has then decided.
fn deliver(
    shared: &Shared,
    batch: &[Refresh],
    news: Result<Vec<News>, StorageError>,
) -> Vec<HubCommit> {
    let results: Vec<_> = match news {
        Ok(news) => news.into_iter().map(Ok).collect(),
        Err(error) => {
            tracing::error!(rooms = batch.len(), %error, "cannot read the rooms; any saves stay with their authors");
            vec![Err(error); batch.len()]
        }
    };
    let take = |(Refresh { room, .. }, news): (&Refresh, _)| {
        shared.with(|authority| authority.refreshed(room, news, Instant::now(), SystemTime::now()))
    };
    batch.iter().zip(results).filter_map(take).collect()
}
