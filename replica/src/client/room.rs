//! One open room of a replica: its content, its subscription, and how much of both is on disk.

use std::time::Instant;

use syncline_wire::native::{
    self, Delta, Obstacle, RoomFrame, SnapshotPage, Subscribe, Verdict, WriterId,
};
use syncline_wire::{Epoch, Key, RoomName};

use super::content::Content;
use super::follower::Follower;
use super::view::Visible;
use super::{Draft, Outcome, Ticket};
use crate::store::{ReplicaCommit, ReplicaRoom, RoomHead, StorageError};
use crate::{CellValue, Limits, LinkError, Timing};

/// Why a room is not syncing. Its saves stay queued, and it can still be read and edited.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum RoomError {
    /// The hub cannot serve it. The replica keeps asking.
    #[error("the hub cannot serve the room: {detail}")]
    Unavailable {
        /// The kind of trouble.
        cause: Obstacle,
        /// The hub's words, without control characters.
        detail: String,
    },
    /// The hub sent data that does not apply. None of it is stored, and the room waits until the
    /// replica is opened again.
    #[error("the hub sent unusable data: {0}")]
    BadData(String),
}

impl RoomError {
    /// Whether waiting may help.
    pub fn is_transient(&self) -> bool {
        matches!(self, Self::Unavailable { cause: Obstacle::Storage | Obstacle::Other, .. })
    }
}

/// An open room, for reading. It shows the confirmed cells with the queued saves on top.
#[derive(Debug)]
pub struct Room {
    pub(super) content: Content,
    pub(super) follower: Follower,
    pub(super) stored: Stored,
    error: Option<RoomError>,
    progress: u64,
    /// Whether the store is known to have the room, if only as a name.
    is_held: bool,
    /// The nonce of the last heartbeat that spoke of the room, and of the one that a barrier needs.
    pub(super) probed: u64,
    pub(super) probe_wanted: u64,
}

/// What a commit puts on disk.
#[derive(Clone, Copy, Debug)]
pub(super) struct Stored {
    pub(super) head: RoomHead,
    /// Every save before this one has ended.
    pub(super) first_unanswered: Ticket,
    pub(super) pending: usize,
}

/// A commit, and what may be said once it is done.
pub(super) struct Committing {
    pub(super) commit: ReplicaCommit,
    pub(super) stored: Stored,
    pub(super) outcomes: Vec<(Ticket, Outcome)>,
}

impl Room {
    /// A cell's visible content.
    pub fn get(&self, key: &str) -> Option<CellValue> {
        self.content.view.get(key).map(Visible::value)
    }

    /// The visible cells whose keys start with `prefix`, in key order.
    pub fn scan<'a>(&'a self, prefix: &'a str) -> impl Iterator<Item = (&'a Key, CellValue)> {
        self.content.view.scan(prefix).map(|(key, cell)| (key, cell.value()))
    }

    /// The keys of those cells.
    pub fn keys<'a>(&'a self, prefix: &'a str) -> impl Iterator<Item = &'a Key> {
        self.content.view.scan(prefix).map(|(key, _)| key)
    }

    /// The epoch of a cell's last confirmed change.
    pub fn revision(&self, key: &str) -> Option<Epoch> {
        self.content.confirmed.get(key).map(|cell| cell.revision)
    }

    /// How many of the hub's saves are confirmed here.
    pub fn epoch(&self) -> Epoch {
        self.follower.cursor().epoch
    }

    /// How many saves wait for their outcome.
    pub fn pending(&self) -> usize {
        self.content.queue.len()
    }

    /// The returned saves, oldest first.
    pub fn drafts(&self) -> impl ExactSizeIterator<Item = &Draft> {
        self.content.drafts.values()
    }

    /// Whether a save has reached the local disk.
    pub fn is_stored(&self, ticket: Ticket) -> bool {
        ticket < self.stored.head.next_ticket
    }

    /// What keeps the room from syncing, if anything does.
    pub fn error(&self) -> Option<&RoomError> {
        self.error.as_ref()
    }

    /// Rises when a save is answered or the room catches up, but not for heartbeats or retries.
    pub fn progress(&self) -> u64 {
        self.progress
    }

    pub(super) fn open(
        stored: ReplicaRoom,
        writer: WriterId,
        timing: &Timing,
        seed: u64,
    ) -> Result<Self, StorageError> {
        let head = stored.head;
        let content = Content::from_stored(stored, writer)?;
        Ok(Self {
            stored: Stored::of(&content, head),
            content,
            follower: Follower::new(head, timing, seed),
            error: None,
            progress: 0,
            is_held: head != RoomHead::default(),
            probed: 0,
            probe_wanted: 0,
        })
    }

    fn is_halted(&self) -> bool {
        matches!(self.error, Some(RoomError::BadData(_)))
    }

    pub(super) fn receive(&mut self, frame: RoomFrame, now: Instant) -> Result<(), LinkError> {
        if self.is_halted() {
            return Ok(());
        }
        let (pending, progress) = (self.pending(), self.progress);
        let applied = match frame {
            RoomFrame::Resumed { epoch } => {
                self.follower.resumed(epoch);
                Ok(())
            }
            RoomFrame::Delta(delta) => self.take_delta(&delta),
            RoomFrame::SnapshotPage(page) => {
                self.take_page(page);
                Ok(())
            }
            RoomFrame::Outcomes(outcomes) => {
                outcomes.into_iter().for_each(|outcome| self.take_outcome(outcome));
                Ok(())
            }
            RoomFrame::Unavailable(native::Unavailable { cause, detail }) => {
                self.error = Some(RoomError::Unavailable {
                    cause,
                    detail: detail.replace(char::is_control, " "),
                });
                self.follower.pause(now);
                Ok(())
            }
            _ => return Err(LinkError::WrongDirection),
        };
        if let Err(error) = applied.and_then(|()| self.content.refresh()) {
            self.halt(&error);
            return Ok(());
        }
        if self.pending() < pending {
            self.progress += 1;
            self.follower.save_answered();
        }
        // A hub that resumes the room but cannot write has not recovered.
        if self.follower.is_following() && (self.progress > progress || self.pending() == 0) {
            self.error = None;
            self.follower.recovered();
        }
        Ok(())
    }

    fn halt(&mut self, error: &StorageError) {
        let cause = match error {
            StorageError::Damaged(cause) => cause.clone(),
            other => other.to_string(),
        };
        self.error = Some(RoomError::BadData(cause));
        self.follower.start_over();
    }

    fn take_delta(&mut self, delta: &Delta) -> Result<(), StorageError> {
        if delta.base_epoch.checked_add(delta.saves.len() as u64) != Some(delta.cursor.epoch) {
            return Err(StorageError::Damaged("a delta's epochs do not count its saves".into()));
        }
        let was_behind = self.follower.is_behind();
        if !self.follower.admit(delta) {
            return Ok(());
        }
        self.progress += u64::from(was_behind);
        let epochs = (delta.base_epoch.get()..).map(|before| Epoch::new(before + 1));
        delta
            .saves
            .iter()
            .zip(epochs)
            .try_for_each(|(save, epoch)| self.content.confirm(save, epoch))
    }

    fn take_page(&mut self, mut page: SnapshotPage) {
        if self.follower.wants(&page) {
            self.progress += 1;
            if let Some(cells) = self.follower.stage(&mut page) {
                self.content.install(cells, &page.marks, page.cursor.epoch);
            }
        }
    }

    fn take_outcome(&mut self, native::Outcome { save, verdict }: native::Outcome) {
        match verdict {
            Verdict::Returned(mut reason) => {
                reason.detail = reason.detail.replace(char::is_control, " ");
                self.content.hand_back(save, reason);
            }
            Verdict::Accepted { epoch } if epoch <= self.epoch() => {
                self.content.end_contained(save, epoch)
            }
            // It leaves the queue only as the cursor moves over it, so it is never missing from view.
            Verdict::Accepted { epoch } => self.follower.hear(epoch),
        }
    }

    pub(super) fn poll_frame(&mut self, limits: &Limits) -> Option<RoomFrame> {
        if self.is_halted() {
            return None;
        }
        if self.follower.take_due() {
            self.content.queue.rewind();
            let unanswered = self.content.unanswered();
            return Some(RoomFrame::Subscribe(Subscribe {
                cursor: self.follower.cursor(),
                unanswered,
            }));
        }
        let unstored = self.stored.head.next_ticket;
        self.follower
            .may_submit()
            .then(|| self.content.queue.next_submit(unstored, limits))?
            .map(RoomFrame::Submit)
    }

    /// Notes that the link is busy with a long frame, behind which anything awaited may be.
    pub(super) fn extend_deadlines(&mut self, now: Instant) {
        self.progress += u64::from(self.follower.clear_deadlines());
        self.arm(now);
    }

    /// Sets the deadlines for what the room now awaits, and returns the earliest.
    pub(super) fn arm(&mut self, now: Instant) -> Option<Instant> {
        self.follower.arm(self.content.queue.has_in_flight(), now);
        self.follower.deadline()
    }

    /// Everything that changed since the last commit, which must have succeeded.
    pub(super) fn take_commit(&mut self, name: &RoomName) -> Option<Committing> {
        let has_moved = !self.is_halted() && self.follower.cursor() != self.stored.head.cursor;
        let is_newly_held = !self.is_held && self.follower.is_following();
        if !has_moved && !is_newly_held && !self.content.has_unstored() {
            return None;
        }
        self.is_held = true;
        let mut commit = self.content.take_local_writes(name, self.stored.head);
        let outcomes = self.content.take_answered();
        if !self.is_halted() {
            match self.content.confirmed.take_writes() {
                Ok(cells) => commit.cells = cells,
                Err(error) => self.halt(&error),
            }
        }
        if self.is_halted() {
            let stored = Stored {
                head: commit.head,
                pending: self.stored.pending + commit.enqueued.len(),
                ..self.stored
            };
            return Some(Committing { commit, stored, outcomes: Vec::new() });
        }
        (commit.head.cursor, commit.head.heard) = (self.follower.cursor(), self.follower.heard());
        for (ticket, outcome) in &outcomes {
            commit.dequeued.push(*ticket);
            if let Outcome::Returned(draft) = outcome {
                commit.drafted.push(draft.clone());
            }
        }
        Some(Committing { stored: Stored::of(&self.content, commit.head), commit, outcomes })
    }
}

impl Stored {
    fn of(content: &Content, head: RoomHead) -> Self {
        Self {
            head,
            first_unanswered: content.queue.head().unwrap_or(head.next_ticket),
            pending: content.queue.len(),
        }
    }
}
