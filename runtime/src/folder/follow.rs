//! When a running folder makes a pass, and over what.

use std::convert::Infallible;
use std::mem;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, sleep, sleep_until};

use super::disk::Disk;
use super::scope::Scope;
use super::standing::Standing;
use super::watcher::{Events, Watcher};
use super::{Folder, FolderError, Notice, late_writes};
use crate::Error;

/// A burst of events is over after this much quiet, or at the latest after the second. An editor's save
/// is several, between which the file may be missing.
const QUIET: Duration = Duration::from_millis(150);
const LONGEST_BURST: Duration = Duration::from_secs(2);

/// How often to look whether another folder has taken this one's place, and to try again after a failure.
const TICK: Duration = Duration::from_secs(1);

const SHORTEST_RESCAN_INTERVAL: Duration = Duration::from_secs(10);
const RESCAN_SHARE: u32 = 50;

struct Follower<'a> {
    folder: &'a Folder,
    events: Arc<Events>,
    /// When the events that have not been looked at began, and when the last came.
    burst: Option<(Instant, Instant)>,
    rescan_at: Instant,
    /// How long the quickest of the latest rescans took. A slower one had work to do.
    rescan_times: [Duration; 2],
    identity: Option<(u64, Option<Duration>)>,
    is_online: bool,
    has_failed: bool,
    has_told_unwatched: bool,
}

pub(super) async fn follow(folder: &Folder) -> Result<Infallible, FolderError> {
    let (events, burst, rescan_times, identity, is_online, has_failed, has_told_unwatched) =
        Default::default();
    let rescan_at = Instant::now();
    let mut follower = Follower {
        folder,
        events,
        burst,
        rescan_at,
        rescan_times,
        identity,
        is_online,
        has_failed,
        has_told_unwatched,
    };
    let failure = async {
        loop {
            match folder.room.failure().await {
                Error::Storage(_) => sleep(TICK).await,
                error => return error,
            }
        }
    };
    tokio::select! {
        error = failure => Err(error.into()),
        result = follower.run() => result,
    }
}

impl Follower<'_> {
    async fn run(&mut self) -> Result<Infallible, FolderError> {
        let room = &self.folder.room;
        // The room's lists may ignore some of the files.
        while !matches!(room.ready().await, Ok(()) | Err(Error::NoHub)) {
            sleep(TICK).await;
        }
        loop {
            // Read first, so that no answer slips between the pass and the wait.
            let standing = Standing::of(room);
            match self.step().await {
                Ok(true) => continue,
                Ok(false) => {}
                Err(error) => {
                    self.fail(error).await?;
                    continue;
                }
            }
            let quiet_at = self.quiet_at().unwrap_or(self.rescan_at);
            tokio::select! {
                () = self.events.arrived.notified() => {
                    let now = Instant::now();
                    self.burst = Some((self.burst.map_or(now, |(first, _)| first), now));
                    // A burst can have thousands.
                    sleep(QUIET / 10).await;
                }
                () = self.folder.transfers.ended.notified() => {}
                () = standing.left_by(room) => {}
                () = sleep_until(quiet_at.min(Instant::now() + TICK)) => {}
            }
        }
    }

    fn quiet_at(&self) -> Option<Instant> {
        self.burst.map(|(first, last)| (first + LONGEST_BURST).min(last + QUIET))
    }

    /// Makes a pass if one is due, and returns whether it did.
    async fn step(&mut self) -> Result<bool, FolderError> {
        let (folder, now) = (self.folder, Instant::now());
        let (identity, is_due) = folder
            .with(|syncer| {
                late_writes::rescue(&mut syncer.sides);
                (syncer.sides.disk.identity().ok(), syncer.is_due())
            })
            .await;
        let mut scope = Scope::default();
        if futures_util::FutureExt::now_or_never(self.events.arrived.notified()).is_some() {
            self.burst = Some((self.burst.map_or(now, |(first, _)| first), now));
        }
        if self.quiet_at().is_none_or(|at| at <= now) {
            (scope, self.burst) = (mem::take(&mut *self.events.scope.lock()), None);
            scope.is_everything |= self.rescan_at <= now;
        }
        if mem::replace(&mut self.identity, identity) != identity {
            self.watch().await;
            scope.is_everything = true;
        }
        let is_online = Standing::of(&folder.room).is_connected;
        scope.is_everything |= self.has_failed || (is_online && !self.is_online);
        self.is_online = is_online;
        let changed = (folder.changes)();
        let unquiet = self.events.scope.lock().keys.intersection(&changed).cloned().collect();
        changed.difference(&unquiet).for_each(|key| scope.add_cell(key));
        if scope.is_empty() && !is_due && !folder.transfers.has_finished() {
            return Ok(false);
        }
        let is_rescan = scope.is_everything;
        folder.pass(scope, is_online).await?;
        self.has_failed = false;
        if is_rescan {
            self.rescan_times = [now.elapsed(), self.rescan_times[0]];
            let share = self.rescan_times[0].min(self.rescan_times[1]) * RESCAN_SHARE;
            let interval = folder.rescan.unwrap_or(share.max(SHORTEST_RESCAN_INTERVAL));
            self.rescan_at = Instant::now() + interval.min(Duration::from_secs(365 * 24 * 3600));
        }
        let has_told = self.has_told_unwatched;
        self.has_told_unwatched |= folder
            .with(move |syncer| {
                let failure =
                    syncer.sides.disk.watcher.as_mut().and_then(|watcher| watcher.failure.take());
                failure
                    .filter(|_| !has_told)
                    .map(|cause| syncer.sides.report.tell(Notice::Unwatched(cause)))
                    .is_some()
            })
            .await;
        Ok(true)
    }

    async fn watch(&mut self) {
        let (root, events) = (self.folder.root.clone(), Arc::clone(&self.events));
        self.folder
            .with(move |syncer| {
                syncer.sides.disk.watcher = None;
                match Watcher::new(root, events) {
                    Ok(watcher) => syncer.sides.disk.watcher = Some(watcher),
                    Err(cause) => syncer.sides.report.tell(Notice::Unwatched(cause)),
                }
            })
            .await
    }

    /// Trouble with a disk or a link is waited out. A folder that is missing may be in the middle of being replaced.
    async fn fail(&mut self, error: FolderError) -> Result<(), FolderError> {
        let is_first = !mem::replace(&mut self.has_failed, true);
        match error {
            FolderError::Missing(_) if is_first => {}
            FolderError::Io { .. }
            | FolderError::NeedsHub
            | FolderError::Room(Error::Storage(_))
                if is_first =>
            {
                self.folder.with(|syncer| syncer.sides.report.tell(Notice::Stalled(error))).await
            }
            FolderError::Io { .. }
            | FolderError::NeedsHub
            | FolderError::Room(Error::Storage(_)) => {}
            error => return Err(error),
        }
        sleep(TICK).await;
        Ok(())
    }
}
