//! The tasks of a hub that shares its store with others. Each takes all the work that came while it was busy.

mod queue;
mod writer;

use std::convert::Infallible;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::FutureExt;
use parking_lot::Mutex;
use syncline_replica::store::{Findings, SharedTask, Survey};
use tokio::time::sleep;

use self::queue::Request;
use self::writer::Writer;
use super::shared::Shared;
use crate::store::StorageError;
use crate::store::shared::{Notice, SharedStore};

/// The least time between two trades of presence.
const MEETING_PAUSE: Duration = Duration::from_millis(10);
const REDIAL_PAUSE: Duration = Duration::from_millis(500);

pub(super) struct Cluster {
    shared: Arc<Shared>,
    store: Arc<dyn SharedStore>,
    number: u32,
    writer: Writer,
    /// The store's life, and the mark in it up to which new rooms have been listed.
    listed: Mutex<Option<(u64, i64)>>,
}

impl Cluster {
    pub(super) fn new(shared: Arc<Shared>, store: Arc<dyn SharedStore>, number: u32) -> Self {
        let writer = Writer::new(Arc::clone(&shared), Arc::clone(&store));
        Self { shared, store, number, writer, listed: Mutex::default() }
    }

    /// Puts a refresh in a batch. Any other task is given back, to be [run alone](Self::run_alone).
    pub(super) fn queue(&self, task: SharedTask) -> Option<SharedTask> {
        match task {
            SharedTask::Refresh(refresh) if !self.writer.is_slow(&refresh) => {
                self.writer.queue(Request::new(refresh));
                None
            }
            other => Some(other),
        }
    }

    pub(super) async fn run_alone(self: Arc<Self>, task: SharedTask) {
        match task {
            SharedTask::Refresh(refresh) => self.writer.write_alone(refresh).await,
            SharedTask::Survey(survey) => {
                let result = self.survey(survey).await;
                self.shared.metrics.surveyed(result.as_ref().err());
                self.shared.with(|authority| authority.surveyed(result, Instant::now()));
            }
            SharedTask::Meet(meeting) => {
                let result = self.store.meet(self.number, &meeting).await;
                if !meeting.shown.is_empty() {
                    let rooms = meeting.shown.into_iter().map(|(room, _)| room);
                    self.writer.notice.add(|notice| notice.presence.extend(rooms));
                }
                sleep(MEETING_PAUSE).await;
                self.shared.with(|authority| authority.met(result));
            }
            other => unreachable!("no hub here is set up for {other:?}"),
        }
    }

    async fn survey(
        &self,
        Survey { mut rooms, lists, .. }: Survey,
    ) -> Result<Findings, StorageError> {
        if rooms.is_empty() {
            // Any room will tell the store's life.
            rooms.push(syncline_replica::ADMISSIONS_ROOM.clone());
        }
        let editions = self.store.editions(&rooms).await?;
        let (life, listed) = (editions[0].life, *self.listed.lock());
        let mut findings = Findings::new(rooms.into_iter().zip(editions).collect());
        if lists {
            findings.starts_over = listed.is_some_and(|(then, _)| then != life);
            let mark = listed.filter(|_| !findings.starts_over).map_or(0, |(_, mark)| mark);
            let (found, mark) = self.store.rooms_since(mark).await?;
            (findings.new_rooms, findings.deleted_rooms) = (found.new, found.deleted);
            *self.listed.lock() = Some((life, mark));
        }
        Ok(findings)
    }

    pub(super) async fn run(&self) -> Infallible {
        tokio::select! {
            never = self.writer.run() => never,
            never = self.exchange_notices() => never,
            never = self.store.maintain() => never,
        }
    }

    async fn exchange_notices(&self) -> Infallible {
        let next = || self.writer.notice.take().boxed();
        let take = |Notice { rooms, presence, anything }: Notice| {
            self.shared.with(|authority| {
                rooms.iter().for_each(|room| authority.hint(room));
                presence.iter().for_each(|room| authority.hint_presence(room));
                anything.then(|| authority.hint_all());
            });
            self.shared.consumers.hint(&rooms);
        };
        loop {
            let Err(error) = self.store.exchange_notices(&next, &take).await;
            tracing::debug!(%error, "no notifications; polling meanwhile");
            sleep(REDIAL_PAUSE).await;
        }
    }
}
