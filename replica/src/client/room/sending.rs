//! What a room sends its hub, and how long it waits for the answer.

use syncline_wire::native::{RoomFrame, Subscribe};
use syncline_wire::{Epoch, RoomName};
use web_time::Instant;

use super::queue::Capacity;
use super::{Room, RoomError, Upload};
use crate::cell::run;

impl Room {
    /// The next blob that a queued save waits for. Not before the hub has said which saves it has, whose
    /// blobs may be long gone.
    pub(crate) fn start_upload(&mut self, name: &RoomName) -> Option<Upload> {
        let queue = self.follower.has_caught_up().then_some(&mut self.content.queue)?;
        let (ticket, blob) = queue.uploads.start()?;
        Some(Upload::new(name.clone(), blob, queue.alone(ticket)?.queued()))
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
