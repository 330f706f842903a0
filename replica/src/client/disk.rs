//! A replica's commits: one at a time, each taking all that changed during the last.

use std::mem;
use std::sync::Arc;

use syncline_reliable_sync::Backoff;
use syncline_wire::RoomName;
use web_time::Instant;

use super::event::Answer;
use super::hub::owner::Owner;
use super::room::Stored;
use super::rooms::Rooms;
use crate::storage_error::StorageError;
use crate::store::ReplicaCommit;
use crate::{Limits, Timing};

#[derive(Debug)]
pub(crate) struct Disk {
    /// The bytes received from the hub that are not stored yet.
    pub(crate) backlog_bytes: usize,
    batch: Option<Batch>,
    error: Option<StorageError>,
    retry: Backoff,
}

#[derive(Debug)]
struct Batch {
    commits: Arc<[ReplicaCommit]>,
    results: Vec<Committed>,
    backlog_bytes: usize,
    /// Set while it has failed and is not being tried.
    retry_at: Option<Instant>,
}

/// What one room has on disk after a commit.
#[derive(Debug)]
pub(crate) struct Committed {
    pub(crate) room: RoomName,
    pub(crate) stored: Stored,
    pub(crate) answers: Vec<Answer>,
}

impl Disk {
    pub(crate) fn new(timing: &Timing, seed: u64) -> Self {
        let retry = Backoff::new(timing.first_retry, timing.longest_retry, seed);
        Self { backlog_bytes: 0, batch: None, error: None, retry }
    }

    pub(crate) fn is_writing(&self, room: &RoomName) -> bool {
        let has_room = |batch: &Batch| {
            batch.results.binary_search_by_key(&room, |result| &result.room).is_ok()
        };
        self.batch.as_ref().is_some_and(has_room)
    }

    pub(crate) fn is_idle(&self) -> bool {
        self.batch.is_none()
    }

    pub(crate) fn error(&self) -> Option<&StorageError> {
        self.error.as_ref()
    }

    pub(crate) fn retry_at(&self) -> Option<Instant> {
        self.batch.as_ref()?.retry_at
    }

    pub(crate) fn poll(
        &mut self,
        rooms: &mut Rooms,
        owner: Option<&Owner>,
        limits: &Limits,
        now: Instant,
    ) -> Option<Arc<[ReplicaCommit]>> {
        if let Some(batch) = &mut self.batch {
            return batch.retry_at.take_if(|at| *at <= now).map(|_| Arc::clone(&batch.commits));
        }
        let touched = mem::take(&mut rooms.unstored).into_iter();
        let (mut commits, results): (Vec<_>, Vec<_>) = touched
            .filter_map(|room| {
                let taken = rooms.in_memory_mut(&room)?.take_commit(&room, limits)?;
                Some((
                    taken.commit,
                    Committed { room, stored: taken.stored, answers: taken.answers },
                ))
            })
            .unzip();
        commits.extend(owner.and_then(Owner::commit));
        if commits.is_empty() {
            self.backlog_bytes = 0;
            return None;
        }
        let batch = Batch {
            commits: commits.into(),
            results,
            backlog_bytes: self.backlog_bytes,
            retry_at: None,
        };
        Some(Arc::clone(&self.batch.insert(batch).commits))
    }

    pub(crate) fn finish(
        &mut self,
        result: Result<(), StorageError>,
        owner: Option<&mut Owner>,
        now: Instant,
    ) -> Vec<Committed> {
        let Some(mut batch) = self.batch.take() else { return Vec::new() };
        self.error = result.err();
        if self.error.is_some() {
            batch.retry_at = Some(now + self.retry.delay());
            self.retry.failed();
            self.batch = Some(batch);
            return Vec::new();
        }
        self.retry.succeeded();
        owner.into_iter().for_each(|owner| owner.committed(&batch.commits));
        self.backlog_bytes -= batch.backlog_bytes;
        batch.results
    }
}
