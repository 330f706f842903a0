//! What a room makes of the hub's frames.

use std::time::Duration;

use syncline_wire::Epoch;
use syncline_wire::native::{
    self, Deferral, Delta, Excerpt, LogPage, Obstacle, Prefixes, RoomFrame, Run, SnapshotPage,
    Verdict,
};
use web_time::Instant;

use super::content::Content;
use super::follower::Parking;
use super::{Room, RoomError, printable};
use crate::cell::{CrdtError, run};
use crate::limits::FOREVER;
use crate::storage_error::StorageError;
use crate::{Limits, LinkError, ReplicaConfig, Timing};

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
            }) => match self.follower.is_barred() {
                true => self.follower.start_over(),
                false => self.follower.subscribe_again(),
            },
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
}
