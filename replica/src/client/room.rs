//! One open room of a replica: its content, its subscription, and how much of both is on disk.

// What it holds.
mod accepted;
mod activity;
mod changes;
pub(crate) mod content;
mod drafts;
pub(crate) mod forecast;
pub(crate) mod queue;
mod rebase;
pub(crate) mod shadowed;
mod tickets;
mod view;

// What the app does with it.
mod reading;

// How it follows a hub, and is stored.
mod commit;
mod error;
pub(crate) mod follower;
mod log_reads;
mod pages;
mod presence;
mod receiving;
pub(crate) mod scope;
mod sending;
pub(super) mod undo;
mod uploads;

use std::panic::{RefUnwindSafe, UnwindSafe};

use syncline_crdt::PeerId;
use syncline_wire::Epoch;
use syncline_wire::native::WriterId;

use self::activity::ActivityPages;
pub(crate) use self::commit::Stored;
use self::content::Content;
pub(crate) use self::content::OpenSave;
pub use self::content::Terms;
pub use self::error::RoomError;
use self::follower::Follower;
use self::forecast::{Forecast, Setting};
use self::log_reads::LogReads;
use self::pages::SnapshotPages;
use self::presence::RoomPresence;
use self::shadowed::Shadowed;
pub use self::uploads::Upload;
use super::writers::Writers;
use crate::queued::{MOST_SAVES, Rounds};
use crate::storage_error::StorageError;
use crate::store::ReplicaRoom;
use crate::{Lineage, Timing};

/// An open room, for reading. It shows the confirmed cells with the queued saves on top.
#[derive(Debug)]
pub struct Room {
    pub(crate) content: Content,
    pub(crate) follower: Follower,
    pub(crate) lineage: Lineage,
    /// The epoch of the last deletion that it has heard of.
    deleted_at: Epoch,
    pub(crate) activity: ActivityPages,
    pages: SnapshotPages,
    writers: Writers,
    pub(crate) log_reads: LogReads,
    pub(crate) presence: RoomPresence,
    pub(crate) stored: Stored,
    pub(crate) error: Option<RoomError>,
    pub(crate) progress: u64,
    /// The nonce of the last heartbeat that spoke of the room, and of the one that a barrier needs.
    pub(crate) probed: u64,
    pub(crate) probe_wanted: u64,
    /// Whether the view has the edits of a save that the app is still making.
    pub(crate) is_being_edited: bool,
    /// Whether its next saves are to be another writer's, as soon as the app lets go of the view.
    is_writer_retired: bool,
}

// An edit that panics is taken back, and its trait objects only read.
impl UnwindSafe for Room {}
impl RefUnwindSafe for Room {}

/// A hub's words end up on terminals.
pub(crate) fn printable(detail: &str) -> String {
    detail.replace(char::is_control, " ")
}

impl Room {
    pub(crate) fn open(
        mut stored: ReplicaRoom,
        is_new: bool,
        mut writers: Writers,
        (writer, timing): (Option<WriterId>, &Timing),
    ) -> Result<Self, StorageError> {
        let drawn = writers.draw();
        let (writer, seed) = (writer.unwrap_or(drawn), drawn.get());
        let lineage = if is_new { writers.lineage() } else { stored.head.lineage };
        let (pages, shadowed) =
            (std::mem::take(&mut stored.pages), std::mem::take(&mut stored.shadowed));
        let activity = ActivityPages::from_stored(std::mem::take(&mut stored.activity));
        let (head, are_differences) = (stored.head, stored.filling.is_some());
        let (mut content, mut follower) =
            (Content::from_stored(stored, writer), Follower::new(head, timing, seed));
        let mut pages = SnapshotPages::from_stored(pages, are_differences, &mut content);
        if !content.repair()? {
            follower.disown_cursor();
            pages.clear(&mut content);
        }
        if let Some(failure) = content.view.failure() {
            return Err(StorageError::Failed(failure.to_string()));
        }
        content.shadowed = Shadowed::from_stored(shadowed)?;
        Ok(Self {
            stored: Stored { head, rewinds: 0, scope: 0 },
            content,
            follower,
            lineage,
            deleted_at: head.deleted_at,
            activity,
            writers,
            pages,
            log_reads: LogReads::default(),
            presence: RoomPresence::default(),
            error: None,
            progress: 0,
            probed: 0,
            probe_wanted: 0,
            is_being_edited: false,
            is_writer_retired: false,
        })
    }

    /// Whether an app's closure is reading or editing the view. Nothing else may change that meanwhile.
    pub(crate) fn is_held(&self) -> bool {
        self.is_being_edited || self.content.view.is_shared()
    }

    /// A room with the same visible cells and nothing else. This one is held until it is dropped.
    pub(crate) fn lend(&self) -> Self {
        let mut lent = Self::default();
        self.content.view.share_with(&mut lent.content.view);
        lent.content.scope.mirror(self.content.scope.shown());
        lent
    }

    pub(crate) fn is_halted(&self) -> bool {
        matches!(self.error(), Some(RoomError::BadData(_) | RoomError::Unreadable(_)))
    }

    fn has_unstored_rewind(&self) -> bool {
        self.stored.rewinds != self.follower.rewinds()
    }

    /// The hub knows a writer id as its first user's.
    pub(crate) fn retire_writer(&mut self) {
        self.is_writer_retired = true;
        self.renew_writer();
    }

    /// Applies any rebase that is under way, since cells have been rebuilt without it. Returns whether there was one.
    pub(crate) fn finish_rebase(&mut self) -> bool {
        let is_due = self.content.is_rebasing() && !self.is_held();
        if is_due {
            self.content.apply_rebase();
            self.content.refresh().unwrap_or_else(|error| self.halt(&error));
        }
        is_due
    }

    /// Deals with any cell that has been found unreadable. Returns whether there was one.
    pub(crate) fn repair(&mut self) -> bool {
        let is_due = self.content.view.has_unreadable() && !self.is_held();
        match is_due.then(|| self.content.repair()) {
            Some(Ok(false)) => {
                self.follower.disown_cursor();
                self.pages.clear(&mut self.content);
            }
            Some(Err(error)) => self.halt(&error),
            _ => {}
        }
        is_due
    }

    /// Does what has had to wait for the app to let go of the view. Returns whether there was anything.
    pub(crate) fn tidy(&mut self) -> bool {
        self.follow_scope() | self.renew_writer()
    }

    /// Goes on as another writer, if this one is retired, or has made or deleted too much to keep track of. Returns whether it did.
    fn renew_writer(&mut self) -> bool {
        let is_spent = self.content.view.needs_new_writer()
            || self.content.next_save.original().sequence >= MOST_SAVES;
        let is_due = (self.is_writer_retired || is_spent) && !self.is_held();
        if is_due {
            self.is_writer_retired = false;
            self.content.change_writer(|| self.writers.draw());
            self.content.refresh().unwrap_or_else(|error| self.halt(&error));
            // Snapshots account only for the writers that the subscription has named.
            self.follower.subscribe_again();
        }
        is_due
    }

    /// What it takes to predict its calls again.
    pub(crate) fn forecast(
        &mut self,
        setting: impl FnOnce(PeerId) -> Setting,
        is_known: &dyn Fn(&str) -> bool,
    ) -> Forecast {
        self.content.forecast(setting(PeerId::new(self.writers.draw().get())), is_known)
    }

    pub(crate) fn take_forecast(&mut self, forecast: Forecast) {
        let is_held = self.is_held();
        self.content.take_forecast(forecast, is_held);
        if !is_held {
            self.content.refresh().unwrap_or_else(|error| self.halt(&error));
        }
    }

    fn halt(&mut self, error: &StorageError) {
        let cause = match error {
            StorageError::Damaged(cause) => cause.clone(),
            other => other.to_string(),
        };
        self.error = Some(RoomError::BadData(cause));
        self.follower.start_over();
    }
}
