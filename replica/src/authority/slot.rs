//! A room's life in the hub's memory: loading, deciding, committing, and only then answering.

use std::collections::{BTreeSet, VecDeque};
use std::mem;
use std::time::{Duration, Instant, SystemTime};

use syncline_wire::RoomName;
use syncline_wire::native::{Obstacle, Outcome, RoomFrame, Submit, Subscribe};

use super::feed::{Feed, Place};
use super::link::{Link, Principal};
use super::links::{LinkId, Links};
use super::log::Log;
use super::room::{Batch, Room};
use crate::Limits;
use crate::limits::{OVERHEAD_BYTES, micros_since_1970};
use crate::store::{HubCommit, HubRoom, HubTask, StorageError};

/// An outcome's detail may quote a whole key, so this many fit any frame limit worth having.
const OUTCOMES_PER_FRAME: usize = 512;

#[derive(Debug, Default)]
pub(super) struct Slot {
    room: Option<Box<Room>>,
    /// Whether the store is loading or writing the room.
    busy: bool,
    subscribers: BTreeSet<LinkId>,
    /// The subscribers whose feeds are at [`Place::Starting`].
    starting: BTreeSet<LinkId>,
    inbox: VecDeque<Submission>,
    /// Answers that wait for their commit.
    withheld: Vec<(Sender, Vec<Outcome>)>,
    idle_since: Option<Instant>,
}

#[derive(Debug)]
struct Submission {
    sender: Sender,
    principal: Principal,
    submit: Submit,
}

/// A link, and how much of its backlog one frame of saves takes up.
#[derive(Clone, Copy, Debug)]
struct Sender {
    link: LinkId,
    bytes: usize,
}

impl Sender {
    fn release(self, links: &mut Links) -> Option<&mut Link> {
        let link = links.wake(self.link)?;
        link.waiting_bytes -= self.bytes;
        Some(link)
    }
}

impl Slot {
    pub(super) fn log(&self) -> Option<&Log> {
        self.room.as_ref().map(|room| &room.log)
    }

    pub(super) fn is_due(&self) -> bool {
        let has_requests = !self.inbox.is_empty() || !self.starting.is_empty();
        has_requests && !self.busy
    }

    /// How long the room has been seen unused.
    pub(super) fn idle_time(&mut self, now: Instant) -> Option<Duration> {
        let is_idle = !self.busy && self.inbox.is_empty() && self.subscribers.is_empty();
        self.idle_since = is_idle.then(|| self.idle_since.unwrap_or(now));
        self.idle_since.map(|since| now.saturating_duration_since(since))
    }

    pub(super) fn subscribe(
        &mut self,
        id: LinkId,
        link: &mut Link,
        name: &RoomName,
        request: Subscribe,
    ) {
        let Subscribe { cursor, mut unanswered } = request;
        unanswered.sort_unstable();
        unanswered.dedup_by_key(|first| first.writer);
        link.set_feed(name, Feed { place: Place::Starting(cursor), unanswered, has_turn: false });
        self.start(id);
    }

    /// Has a link served from its start, or again from a snapshot.
    pub(super) fn start(&mut self, id: LinkId) {
        self.idle_since = None;
        self.subscribers.insert(id);
        self.starting.insert(id);
    }

    pub(super) fn unsubscribe(&mut self, id: LinkId) {
        self.subscribers.remove(&id);
        self.starting.remove(&id);
    }

    pub(super) fn submit(
        &mut self,
        id: LinkId,
        link: &mut Link,
        submit: Submit,
        frame_bytes: usize,
    ) {
        let sender =
            Sender { link: id, bytes: frame_bytes + OVERHEAD_BYTES * (1 + submit.saves.len()) };
        link.waiting_bytes += sender.bytes;
        self.idle_since = None;
        self.inbox.push_back(Submission { sender, principal: link.principal.clone(), submit });
    }

    /// Serves what waits, and returns the task that must finish before anything else can.
    pub(super) fn advance(
        &mut self,
        name: &RoomName,
        links: &mut Links,
        limits: &Limits,
        now: SystemTime,
    ) -> Option<HubTask> {
        let Some(mut room) = self.room.take() else {
            self.busy = true;
            return Some(HubTask::Load(name.clone()));
        };
        // Before any decision, while memory and disk agree.
        self.start_feeds(&room, name, links);

        let batch = Batch { limits, time: micros_since_1970(now) };
        let decided = self.decide(&mut room, name, &batch);
        self.room = Some(room);
        match decided {
            Ok(Some(commit)) => {
                self.busy = true;
                return Some(HubTask::Commit(commit));
            }
            Ok(None) => self.answer(name, links),
            Err(error) => self.fail(name, &error, links),
        }
        None
    }

    fn start_feeds(&mut self, room: &Room, name: &RoomName, links: &mut Links) {
        for id in mem::take(&mut self.starting) {
            let Some(link) = links.wake(id) else { continue };
            if let Some(mirror) = link.mirror() {
                room.show(mirror);
            }
            let Some(feed) = link.feed(name) else { continue };
            let Place::Starting(cursor) = feed.place else { continue };
            let epoch = room.log.published();
            let Some(place) = room.place(cursor, &feed.unanswered) else {
                let detail = format!(
                    "the replica's history up to epoch {} is not this hub's, which reaches epoch {epoch}",
                    cursor.epoch
                );
                link.refuse(name, Obstacle::Forked, detail);
                self.subscribers.remove(&id);
                continue;
            };
            feed.place = place;
            if matches!(feed.place, Place::Log(_)) {
                link.reply(name, RoomFrame::Resumed { epoch });
            }
            link.offer_turn(name);
        }
    }

    fn decide(
        &mut self,
        room: &mut Room,
        name: &RoomName,
        batch: &Batch<'_>,
    ) -> Result<Option<HubCommit>, StorageError> {
        while let Some(Submission { sender, principal, submit }) = self.inbox.pop_front() {
            match room.decide(submit, &principal, batch) {
                Ok(outcomes) => self.withheld.push((sender, outcomes)),
                Err(error) => {
                    self.withheld.push((sender, Vec::new()));
                    return Err(error);
                }
            }
        }
        room.take_commit(name, batch)
    }

    pub(super) fn loaded(
        &mut self,
        name: &RoomName,
        result: Result<HubRoom, StorageError>,
        links: &mut Links,
    ) {
        self.busy = false;
        match result.and_then(|stored| Room::from_stored(name, stored)) {
            Ok(room) => self.room = Some(Box::new(room)),
            Err(error) => self.fail(name, &error, links),
        }
    }

    pub(super) fn committed(
        &mut self,
        name: &RoomName,
        result: Result<(), StorageError>,
        links: &mut Links,
    ) {
        self.busy = false;
        if let Err(error) = result {
            return self.fail(name, &error, links);
        }
        self.answer(name, links);
        let Some(room) = &mut self.room else { return };
        room.log.publish();
        for id in &self.subscribers {
            let Some(link) = links.wake(*id) else { continue };
            match link.mirror() {
                Some(mirror) => room.show(mirror),
                None => link.offer_turn(name),
            }
        }
    }

    fn answer(&mut self, name: &RoomName, links: &mut Links) {
        for (sender, outcomes) in self.withheld.drain(..) {
            let Some(link) = sender.release(links) else { continue };
            for outcomes in outcomes.chunks(OUTCOMES_PER_FRAME) {
                link.reply(name, RoomFrame::Outcomes(outcomes.to_vec()));
            }
        }
    }

    /// Forgets the room and all that waits for it, and tells everyone concerned to ask again.
    fn fail(&mut self, name: &RoomName, error: &StorageError, links: &mut Links) {
        let Self { mut subscribers, inbox, withheld, .. } = mem::take(self);
        let waiting = inbox.iter().map(|submission| submission.sender);
        for sender in waiting.chain(withheld.iter().map(|(sender, _)| *sender)) {
            sender.release(links);
            subscribers.insert(sender.link);
        }
        for id in subscribers {
            if let Some(link) = links.wake(id) {
                link.refuse(name, Obstacle::Storage, error.to_string());
            }
        }
    }
}
