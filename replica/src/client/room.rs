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
pub(crate) mod follower;
mod log_reads;
mod pages;
mod presence;
pub(crate) mod scope;
pub(super) mod undo;
mod uploads;

use std::time::Duration;

use syncline_crdt::PeerId;
use syncline_wire::native::{
    self, Deferral, Delta, Excerpt, LogPage, Obstacle, Prefixes, RoomFrame, Run, SnapshotPage,
    Subscribe, Verdict, WriterId,
};
use syncline_wire::{Epoch, RoomName};
use web_time::Instant;

use self::activity::ActivityPages;
pub(crate) use self::commit::Stored;
use self::content::Content;
pub(crate) use self::content::OpenSave;
pub use self::content::Terms;
use self::follower::{Follower, Parking};
use self::forecast::{Forecast, Setting};
use self::log_reads::LogReads;
use self::pages::SnapshotPages;
use self::presence::RoomPresence;
use self::queue::Capacity;
use self::shadowed::Shadowed;
pub use self::uploads::Upload;
use super::config::ReplicaConfig;
use super::writers::Writers;
use crate::cell::{CrdtError, run};
use crate::limits::FOREVER;
use crate::queued::{MOST_SAVES, Rounds};
use crate::storage_error::StorageError;
use crate::store::ReplicaRoom;
use crate::{Limits, Lineage, LinkError, Timing};

/// Why a room is not syncing. It can still be read and edited.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum RoomError {
    /// The hub cannot serve it. Its saves stay queued, and the replica keeps asking.
    #[error("the hub cannot serve the room: {detail}")]
    Unavailable {
        /// The kind of trouble.
        cause: Obstacle,
        /// The hub's words, without control characters.
        detail: String,
    },
    /// The hub has no such room for this token, so the replica has dropped its cells, or archived them if
    /// the hub may lack them. Its queued saves
    /// come back as drafts, but for those that the hub had accepted. It returns if access does.
    #[error("there is no such room for this token")]
    NotFound,
    /// The replica holds part of the room, and the hub is of a release that serves only whole rooms.
    #[error("the hub is too old to sync part of a room")]
    WholeRoomsOnly,
    /// The hub sent data that does not apply. None of it is stored, unless it went straight to the store under a
    /// [cache size](ReplicaConfig::cache_bytes), and the room waits until the replica is opened again.
    #[error("the hub sent unusable data: {0}")]
    BadData(String),
    /// A room that is [not all in memory](ReplicaConfig::cache_bytes) has failed to read a cell from the store, so reads may lack
    /// some. It takes no edits and stores nothing more of the hub's, until it is opened again.
    #[error("cannot read the room's cells: {0}")]
    Unreadable(String),
    /// A mesh's room is too large to take anything more from peers.
    #[error("the room is past its quota of {limit} bytes")]
    Full {
        /// The quota.
        limit: usize,
    },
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

/// A hub's words end up on terminals.
pub(crate) fn printable(detail: &str) -> String {
    detail.replace(char::is_control, " ")
}

/// The latest epoch that a frame shows the hub to have reached.
fn epoch_told(frame: &RoomFrame) -> Option<Epoch> {
    let accepted_at = |outcome: &native::Outcome| match outcome.verdict {
        Verdict::Accepted { epoch, .. } | Verdict::Satisfied { epoch, .. } => Some(epoch),
        Verdict::Returned(_) => None,
    };
    match frame {
        RoomFrame::Resumed { epoch, .. } => Some(*epoch),
        RoomFrame::Delta(delta) | RoomFrame::DeltaRuns(delta, _) => Some(delta.cursor.epoch),
        RoomFrame::Excerpt(excerpt) => Some(excerpt.delta.cursor.epoch),
        RoomFrame::SnapshotPage(page) => Some(page.cursor.epoch),
        RoomFrame::Outcomes(outcomes) => outcomes.iter().filter_map(accepted_at).max(),
        _ => None,
    }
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

    /// Takes a frame, and returns it if it is a page of the log that the app wants.
    pub(crate) fn receive(
        &mut self,
        frame: RoomFrame,
        config: &ReplicaConfig,
        now: Instant,
    ) -> Result<Option<LogPage>, LinkError> {
        self.repair();
        let (answers, progress) = (self.content.queue.answers(), self.progress);
        let mut applied = Ok(());
        // Even a frame that is of no other use, such as a repeated answer, says that the hub is ahead.
        // So does the first answer to a subscription, if it is a page that follows a lost one.
        let is_wanted =
            matches!(&frame, RoomFrame::SnapshotPage(page) if self.follower.wants(page));
        if let Some(epoch) =
            epoch_told(&frame).filter(|_| is_wanted || self.follower.is_following())
        {
            self.follower.hear(epoch);
        }
        match frame {
            _ if self.is_halted() => return Ok(None),
            RoomFrame::Resumed { request, epoch } => {
                if self.follower.resumed(request, epoch) {
                    self.pages.clear(&mut self.content);
                }
            }
            RoomFrame::Forked { request } => self.follower.forked(request),
            RoomFrame::Delta(delta) => applied = self.take_delta(delta, &[], &config.limits),
            RoomFrame::DeltaRuns(delta, runs) => {
                applied = self.take_delta(delta, &runs, &config.limits)
            }
            RoomFrame::Excerpt(excerpt) => applied = self.take_excerpt(&excerpt),
            RoomFrame::Readable(readable) => self.take_readable(readable),
            RoomFrame::SnapshotPage(page) => applied = self.take_page(page, &config.limits),
            RoomFrame::Deleted(page) => self.take_deletion(&page),
            RoomFrame::Outcomes(outcomes) => {
                outcomes.into_iter().for_each(|outcome| self.take_outcome(outcome))
            }
            RoomFrame::Presence(update) if self.follower.is_following() => {
                self.presence.take(update, config.limits.links)
            }
            RoomFrame::Presence(_) => {}
            RoomFrame::Deferred(deferral) => self.park(deferral, &config.timing, now),
            RoomFrame::LogPage(page) => {
                return Ok(self.log_reads.take(&page, self.epoch()).then_some(page));
            }
            RoomFrame::Unavailable(native::Unavailable { cause: Obstacle::NotFound, .. }) => {
                if !self.follower.is_vouched() {
                    self.content.archive_outside(&Prefixes::none(), self.epoch());
                }
                self.remove()
            }
            RoomFrame::Unavailable(native::Unavailable { cause: Obstacle::Withdrawn, .. }) => {
                self.remove()
            }
            RoomFrame::Unavailable(native::Unavailable {
                cause: Obstacle::RightsChanged, ..
            }) => self.follower.subscribe_again(),
            RoomFrame::Unavailable(native::Unavailable { cause, detail }) => {
                self.error = Some(RoomError::Unavailable { cause, detail: printable(&detail) });
                self.follower.pause(now);
            }
            _ => return Err(LinkError::WrongDirection),
        }
        self.content.end_satisfied(self.reach());
        self.content.advance(self.follower.has_caught_up() || self.follower.is_barred());
        if let Err(error) = applied.and_then(|()| self.content.refresh()) {
            self.halt(&error);
            return Ok(None);
        }
        self.tidy();
        if self.content.queue.answers() > answers {
            self.progress += 1;
            self.follower.save_answered();
        }
        // A hub that resumes the room but cannot write has not recovered.
        let is_served =
            self.progress > progress || self.pending() == 0 || self.deferred().is_some();
        if self.follower.is_following() && is_served {
            self.error = None;
            self.follower.recovered();
        }
        Ok(None)
    }

    /// The epoch up to which an accepted save has nothing more to wait for.
    fn reach(&self) -> Epoch {
        if self.follower.is_barred() { Epoch::new(u64::MAX) } else { self.epoch() }
    }

    fn remove(&mut self) {
        if self.is_ready() {
            self.lineage = self.writers.lineage();
        }
        self.follower.bar(self.pending() > 0);
        self.content.forget_confirmed(|| self.writers.draw());
        self.content.queue.rewind();
        self.forget_hub();
    }

    /// Empties the room, takes its queue back, and follows whatever has the name from then on.
    fn take_deletion(&mut self, page: &SnapshotPage) {
        if self.follower.deleted(page.request, page.cursor) {
            (self.lineage, self.deleted_at) = (self.writers.lineage(), page.cursor.epoch);
            self.progress += 1;
            self.pages.clear(&mut self.content);
            self.content.return_queue(&page.marks, page.cursor.epoch);
            self.content.forget_confirmed(|| self.writers.draw());
            self.forget_hub();
        }
    }

    fn forget_hub(&mut self) {
        self.content.scope.review();
        self.pages.clear(&mut self.content);
        self.activity.clear();
        self.presence.start_over();
        self.error = None;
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

    /// The next blob that a queued save waits for. Not before the hub has said which saves it has, whose
    /// blobs may be long gone.
    pub(crate) fn start_upload(&mut self, name: &RoomName) -> Option<Upload> {
        let queue = self.follower.has_caught_up().then_some(&mut self.content.queue)?;
        let (ticket, blob) = queue.uploads.start()?;
        Some(Upload::new(name.clone(), blob, queue.alone(ticket)?.queued()))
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

    fn take_delta(
        &mut self,
        mut delta: Delta,
        runs: &[Run],
        limits: &Limits,
    ) -> Result<(), StorageError> {
        let count =
            delta.saves.len() as u64 + runs.iter().map(|run| u64::from(run.count)).sum::<u64>();
        if delta.base_epoch.checked_add(count) != Some(delta.cursor.epoch) {
            return Err(StorageError::Damaged("a delta's epochs do not count its saves".into()));
        }
        let was_behind = self.follower.is_behind();
        let joined =
            match run::unfold(&mut delta.saves, runs, limits.frame_bytes, &self.content.queue) {
                Ok(joined) if self.follower.admit(&delta) => joined,
                Ok(_) => return Ok(()),
                Err(CrdtError::NotAtHand) if delta.cursor.epoch <= self.epoch() => return Ok(()),
                // The next subscription gets it whole.
                Err(CrdtError::NotAtHand) => {
                    self.follower.subscribe_again();
                    return Ok(());
                }
                Err(error) => {
                    return Err(StorageError::Damaged(format!("a run of saves: {error}")));
                }
            };
        self.progress += u64::from(was_behind);
        self.prepare_for(&delta);
        let mut epoch = delta.base_epoch.get();
        for (index, save) in delta.saves.iter().enumerate() {
            epoch += u64::from(*joined.get(&index).unwrap_or(&1));
            self.content.confirm(save, Epoch::new(epoch));
        }
        Ok(())
    }

    /// Loads the cells that a delta changes. What is staged of a snapshot would no longer be its differences from them.
    fn prepare_for(&mut self, delta: &Delta) {
        if self.content.bulk.is_filling() {
            self.pages.clear(&mut self.content);
        }
        let Content { view, confirmed, .. } = &mut self.content;
        view.load(delta.saves.iter().flat_map(|save| &save.changes).map(|it| &it.key), confirmed);
    }

    fn take_excerpt(
        &mut self,
        Excerpt { request, delta, epochs, .. }: &Excerpt,
    ) -> Result<(), StorageError> {
        let is_in_order =
            std::iter::once(&delta.base_epoch).chain(epochs).is_sorted_by(|one, next| one < next);
        if !is_in_order
            || epochs.len() != delta.saves.len()
            || epochs.last() > Some(&delta.cursor.epoch)
        {
            return Err(StorageError::Damaged("an excerpt's epochs do not fit its saves".into()));
        }
        // An earlier subscription's may lack cells that are here by now.
        let was_behind = self.follower.is_behind();
        if *request == self.follower.request() && self.follower.admit(delta) {
            self.progress += u64::from(was_behind);
            self.prepare_for(delta);
            delta
                .saves
                .iter()
                .zip(epochs)
                .for_each(|(save, epoch)| self.content.confirm(save, *epoch));
        }
        Ok(())
    }

    fn take_page(&mut self, mut page: SnapshotPage, limits: &Limits) -> Result<(), StorageError> {
        if !self.follower.wants(&page) || !self.pages.wants(&page, self.follower.is_widening) {
            return Ok(());
        }
        let (cursor, marks) = (page.cursor, std::mem::take(&mut page.marks));
        self.progress += 1;
        self.follower.log_advanced();
        let held = if self.epoch() == Epoch::ZERO { Prefixes::none() } else { self.held().clone() };
        let is_fork = self.follower.is_rewinding();
        let Some(cells) = self.pages.stage(page, &mut self.content, (held, is_fork)) else {
            let too_large = || format!("its snapshot passes {} bytes", limits.room_bytes);
            let fits = self.pages.bytes() <= limits.room_bytes;
            return if fits { Ok(()) } else { Err(StorageError::Damaged(too_large())) };
        };
        if is_fork {
            self.content.salvage(&cells, &marks, self.epoch())?;
            self.lineage = self.writers.lineage();
            // Queued saves may go unshown until they are rebased. This writer's next would not follow them.
            self.is_writer_retired |= self.pending() > 0;
        }
        // An erasure leaves the log behind every reader, and so always brings one.
        if !self.follower.is_widening || cursor != self.follower.cursor() {
            self.activity.clear();
        }
        self.content.install(cells, &marks, cursor.epoch);
        self.content.load_queued();
        self.content.scope.filled();
        self.follower.installed(cursor);
        Ok(())
    }

    fn take_outcome(&mut self, native::Outcome { save, mut verdict }: native::Outcome) {
        if let Verdict::Returned(reason) = &mut verdict {
            reason.detail = printable(&reason.detail);
        }
        // Until the hub has vouched for the cursor, its epochs may be another history's.
        if self.follower.is_answered() {
            self.content.take_verdict(save, verdict, self.reach());
        }
    }

    fn park(&mut self, deferral: Deferral, timing: &Timing, now: Instant) {
        if let Some(ticket) =
            self.content.sent_as(deferral.save).filter(|_| self.follower.is_answered())
        {
            let wait = |micros| Duration::from_micros(micros).max(timing.first_retry).min(FOREVER);
            let until = deferral.wait_micros.map(|micros| now + wait(micros));
            self.follower.park(Parking { until, detail: printable(&deferral.detail) });
            self.content.queue.rewind();
            if deferral.needs_blobs {
                self.content.queue.upload_again(ticket);
            }
        }
    }

    pub(crate) fn poll_frame(
        &mut self,
        capacity: &Capacity,
        wall_micros: u64,
    ) -> Option<RoomFrame> {
        if self.is_halted() {
            return None;
        }
        if let Some(request) = self.follower.take_due() {
            return self.subscribe(request, capacity);
        }
        if self.follower.is_following()
            && let Some(after) = self.log_reads.next_request()
        {
            return Some(RoomFrame::ReadLog { after });
        }
        if let Some(frame) =
            self.follower.is_following().then(|| self.presence.next_frame()).flatten()
        {
            return Some(frame);
        }
        // After a crash, saves that an unstored rewind returned would be sent behind later ones.
        let may_submit = self.follower.may_submit() && !self.has_unstored_rewind();
        let unstored = may_submit.then_some(self.stored.head.next_ticket)?;
        let (is_barred, (first, end)) = (self.follower.is_barred(), self.content.sendable());
        let mut submit = self.content.queue.next_submit(
            (first, end.min(unstored)),
            is_barred,
            capacity,
            wall_micros,
        )?;
        let runs =
            if capacity.has_runs { run::fold(&mut submit.saves, |_| false) } else { Vec::new() };
        Some(if runs.is_empty() {
            RoomFrame::Submit(submit)
        } else {
            RoomFrame::SubmitRuns(submit, runs)
        })
    }

    fn subscribe(&mut self, request: u64, capacity: &Capacity) -> Option<RoomFrame> {
        let interest = self.content.scope.interest();
        if interest.is_some() && !capacity.has_selections {
            self.error = Some(RoomError::WholeRoomsOnly);
            return None;
        }
        self.follower.is_widening = interest.as_ref().is_some_and(|it| it.held != it.keys);
        self.content.queue.rewind();
        self.log_reads.ask_again();
        self.presence.start_over();
        let (cursor, rewind) = (self.follower.cursor(), self.follower.is_rewinding());
        let unanswered = match rewind {
            true => self.content.in_doubt().map_err(|error| self.halt(&error)).ok()?,
            false => self.content.unanswered(),
        };
        let is_refilling = self.follower.is_refilling();
        let bookmark = self.pages.bookmark().filter(|_| !is_refilling);
        self.follower.offer(capacity.kinds, cursor.epoch == Epoch::ZERO && bookmark.is_none());
        let subscribe =
            Subscribe { request, cursor, unanswered, rewind: rewind || is_refilling, bookmark };
        Some(match interest {
            None => RoomFrame::Subscribe(subscribe),
            Some(interest) => RoomFrame::SubscribeTo(subscribe, interest),
        })
    }

    /// Notes that the link is busy with a long frame, behind which anything awaited may be.
    pub(crate) fn extend_deadlines(&mut self, now: Instant) {
        self.progress += u64::from(self.follower.clear_deadlines());
        self.arm(now);
    }

    /// Sets the deadlines for what the room now awaits, and returns the earliest.
    pub(crate) fn arm(&mut self, now: Instant) -> Option<Instant> {
        self.follower.arm(self.content.queue.has_in_flight(), now);
        self.follower.deadline()
    }
}
