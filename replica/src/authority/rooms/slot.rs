//! A room's life in the hub's memory: loading, deciding, committing, and only then answering.

use std::collections::BTreeSet;
use std::mem;
use std::time::Duration;

use syncline_wire::native::Obstacle;
use syncline_wire::{Epoch, RoomName};
use web_time::Instant;

use super::errands::Errand;
use super::inbox::Inbox;
use super::job::{Conditions, Decided, Decisions, HubWork, Job, Made, Task};
use super::memory::Memory;
use super::subscribers::Subscribers;
use crate::Limits;
use crate::authority::admission::Registry;
use crate::authority::links::{Links, RoomView};
use crate::authority::room::{Published, Room, Standing};
use crate::store::{Edition, HubCommit, HubTask, News, Refresh, SharedTask, StorageError};

#[derive(Debug, Default)]
pub(crate) struct Slot {
    /// `None` also while a job has it.
    room: Option<Box<Room>>,
    /// `None` unless the room is loaded.
    published: Option<Published>,
    /// Whether the store or a job is working on the room.
    is_busy: bool,
    pub(crate) subscribers: Subscribers,
    pub(crate) inbox: Inbox,
    /// A commit that waits for a shared store to lock the room again, and the admissions that it waits for.
    postponed: Option<Box<(HubCommit, Option<Edition>)>>,
    /// Whether to load the room though no link waits for it.
    is_wanted: bool,
    idle_since: Option<Instant>,
    cache: Cache,
    pub(super) memory: Memory,
    /// A room that is of no more use. Freeing a big one takes a while.
    pub(super) discarded: Option<Box<Room>>,
    pub(crate) tending: Tending,
    /// The work on its past that its last batch has led to.
    pub(super) errands: Vec<Errand>,
}

/// How the upkeep of a room's history stands. Each batch looks for a chore, unless one is under way.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) enum Tending {
    #[default]
    Idle,
    /// There is to be a batch for that alone.
    Due,
    Busy,
    /// The last one has, and the next waits for a while.
    Failed,
}

/// How the room compares with a store that other hubs write too.
#[derive(Debug, Default)]
struct Cache {
    /// What the store has, once any commit under way is done.
    edition: Edition,
    /// Whether another hub may have written since the store was last asked.
    is_stale: bool,
    /// The latest epoch that the store has been seen at.
    surveyed: Epoch,
}

/// What follows from a job's result.
#[expect(clippy::large_enum_variant, reason = "most jobs end in a commit")]
pub(crate) enum Progress {
    /// The room has been read, or has failed to be. If it is current, the batch that waited for that can be decided.
    Read {
        is_current: bool,
    },
    Commit(HubCommit),
    /// A commit waits for the admissions to be read.
    AwaitsAdmissions,
    None,
}

/// What a batch is held against once it is decided. That may have changed while a slow hook ran.
#[derive(Clone, Copy)]
pub(crate) struct Checks<'a> {
    pub(crate) registry: &'a Registry,
    pub(crate) limits: &'a Limits,
    pub(crate) is_holding: bool,
}

impl Slot {
    /// The room, unless a job has it.
    pub(crate) fn room(&self) -> Option<&Room> {
        self.room.as_deref()
    }

    pub(crate) fn view(&self) -> Option<RoomView<'_>> {
        let (log, presence) = (self.published.as_ref()?, &self.subscribers.presence);
        Some(RoomView { log, presence, epoch: log.epoch().max(self.cache.surveyed) })
    }

    pub(super) fn is_due(&self) -> bool {
        let has_requests = !self.inbox.is_empty()
            || self.subscribers.has_starting()
            || self.is_postponed()
            || self.tending == Tending::Due;
        let must_unload = self.memory.is_cut && self.room.is_some();
        (has_requests || self.is_wanted || self.cache.is_stale || must_unload) && !self.is_busy
    }

    /// Has the store asked for news.
    pub(crate) fn suspect(&mut self) {
        self.cache.is_stale = true;
    }

    pub(crate) fn survey(&mut self, name: &RoomName, found: Edition, links: &mut Links) {
        if self.published.is_none() {
            return;
        }
        self.cache.is_stale |= found != self.cache.edition;
        match found.life == self.cache.edition.life {
            true => self.cache.surveyed = found.cursor.epoch,
            false => self.subscribers.dismiss(name, links),
        }
    }

    /// Has it look for a chore.
    pub(crate) fn tend(&mut self) {
        if self.tending != Tending::Busy {
            self.tending = Tending::Due;
        }
    }

    pub(crate) fn is_tending(&self) -> bool {
        self.is_busy
            || !self.inbox.is_empty()
            || matches!(self.tending, Tending::Due | Tending::Busy)
    }

    pub(crate) fn want_loaded(&mut self) {
        self.is_wanted = self.room.is_none() && !self.is_busy;
    }

    /// How long the room has been seen unused.
    pub(super) fn idle_time(&mut self, now: Instant) -> Option<Duration> {
        if self.tending == Tending::Failed {
            self.tending = Tending::Idle;
        }
        let is_idle = !self.is_busy
            && self.tending == Tending::Idle
            && !self.is_postponed()
            && self.inbox.is_empty()
            && self.subscribers.is_empty();
        self.idle_since = is_idle.then(|| self.idle_since.unwrap_or(now));
        self.idle_since.map(|since| now.saturating_duration_since(since))
    }

    /// Whether a snapshot that kept its cells out of the budget has ended.
    pub(super) fn is_miscounted(&self) -> bool {
        self.memory.bytes == 0
            && !self.memory.is_cut
            && self.room().is_some_and(|it| it.cached_bytes() > 0)
    }

    pub(super) fn take_room(&mut self) -> Option<Box<Room>> {
        self.room.take()
    }

    /// Begins to serve what waits, and returns what must be done before anything else can.
    pub(super) fn advance(
        &mut self,
        name: &RoomName,
        links: &mut Links,
        registry: &Registry,
        conditions: &Conditions,
    ) -> Option<HubWork> {
        self.is_busy = true;
        if let Some(room) = self.room.take_if(|_| self.memory.is_cut && self.postponed.is_none()) {
            self.memory.is_cut = false;
            let task = Task::Unload(room, self.memory.bytes);
            return Some(HubWork::Run(Job { name: name.clone(), task }));
        }
        (self.cache.is_stale, self.is_wanted, self.idle_since) = (false, false, None);
        let Some(room) = &self.room else {
            return Some(HubWork::Store(HubTask::Load(name.clone())));
        };
        let (known, locks) = match &self.postponed {
            Some(postponed) => (postponed.0.base, true),
            None => {
                self.subscribers.close_batch();
                self.inbox.close_batch();
                // The store has to hold still while cells are loaded from it.
                let loads = !room.is_whole()
                    && (self.subscribers.has_starting() || self.tending == Tending::Due);
                (self.cache.edition, loads || self.inbox.has_batch())
            }
        };
        if !links.is_shared() {
            return self.decide(name, links, registry, conditions).map(HubWork::Run);
        }
        let refresh = Refresh { room: name.clone(), known, locks };
        Some(HubWork::Store(HubTask::Shared(SharedTask::Refresh(refresh))))
    }

    /// The job that takes on what other hubs have stored.
    pub(crate) fn follow(
        &mut self,
        name: &RoomName,
        news: Result<News, StorageError>,
    ) -> Option<Job> {
        let task = match news {
            Ok(news) => Task::Follow(self.room.take()?, news),
            Err(error) => Task::Load(Box::new(Err(error))),
        };
        Some(Job { name: name.clone(), task })
    }

    /// The job that starts the batch's feeds and decides its saves. Memory and the store must agree.
    pub(crate) fn decide(
        &mut self,
        name: &RoomName,
        links: &mut Links,
        registry: &Registry,
        conditions: &Conditions,
    ) -> Option<Job> {
        let (room, epoch) = (self.room.as_ref()?, self.published.as_ref()?.epoch());
        let starts = self.subscribers.take_batch(name, (epoch, room.cells()), links);
        let (requests, bytes) = self.inbox.take_batch(name, registry);
        self.is_busy = !(starts.is_empty() && requests.is_empty()) || self.tending == Tending::Due;
        let room = self.room.take_if(|_| self.is_busy)?;
        if self.tending == Tending::Due {
            self.tending = Tending::Idle;
        }
        let (may_tend, conditions) = (self.tending == Tending::Idle, conditions.clone());
        let batch = Decisions { starts, requests, bytes, may_tend, conditions };
        Some(Job { name: name.clone(), task: Task::Decide(room, Box::new(batch)) })
    }

    pub(super) fn finished(
        &mut self,
        name: &RoomName,
        made: Result<Made, StorageError>,
        links: &mut Links,
        checks: Checks<'_>,
    ) -> Progress {
        match made {
            Ok(Made::Nothing | Made::Errand(_)) => return Progress::None,
            Err(error) => self.fail(name, &error, links),
            Ok(Made::Loaded(room, published)) => {
                // It has readers already if it has dropped a batch.
                let before = self.published.as_ref().map_or(Epoch::ZERO, |old| old.epoch());
                let is_same_era =
                    self.published.as_ref().is_none_or(|old| old.era == published.era);
                match room.edition.life == self.cache.edition.life && is_same_era {
                    true => {
                        self.subscribers.notify(name, (before, &published, room.cells()), links)
                    }
                    false => self.subscribers.dismiss(name, links),
                }
                self.published = Some(published);
                self.take_back(room);
            }
            Ok(Made::Followed(room, Standing::Lost)) => self.discard(room, name, links),
            Ok(Made::Followed(room, standing)) => {
                self.take_back(room);
                self.publish(name, links);
                self.cache.is_stale |= standing == Standing::Behind;
                return Progress::Read { is_current: standing == Standing::Current };
            }
            Ok(Made::Unloaded(room)) => {
                self.take_back(room);
                return Progress::None;
            }
            // What it has loaded and learned spares the next try.
            Ok(Made::Outdated(room)) if room.is_stored() => {
                self.take_back(room);
                self.inbox.defer_batch();
                self.answer(name, links, checks.limits);
                self.suspect();
            }
            Ok(Made::Outdated(room)) => {
                self.room = Some(room);
                return self.drop_batch(name, links, checks.limits);
            }
            Ok(Made::Decided(room, decided)) => {
                self.take_back(room);
                return self.decided(name, *decided, links, checks);
            }
        }
        Progress::Read { is_current: false }
    }

    /// Has the room loaded again, and its readers ask again.
    fn discard(&mut self, room: Box<Room>, name: &RoomName, links: &mut Links) {
        (self.discarded, self.published) = (Some(room), None);
        (self.is_busy, self.cache.surveyed) = (false, Epoch::ZERO);
        self.subscribers.dismiss(name, links);
    }

    fn take_back(&mut self, room: Box<Room>) {
        self.memory.set(room.cached_bytes());
        (self.cache.edition, self.room, self.is_busy) = (room.edition, Some(room), false);
    }

    fn decided(
        &mut self,
        name: &RoomName,
        Decided { placements, answers, leases, commit, errands, has_amended }: Decided,
        links: &mut Links,
        checks: Checks<'_>,
    ) -> Progress {
        let epoch = self.published.as_ref().map_or(Epoch::ZERO, |published| published.epoch());
        placements.into_iter().for_each(|it| self.subscribers.place(it, (name, epoch), links));
        self.inbox.withhold(answers, leases);
        if errands.iter().any(|errand| matches!(errand, Errand::Chore(..))) {
            self.tending = Tending::Busy;
        } else if has_amended {
            self.tend();
        }
        self.errands = errands;
        match commit {
            Some(commit) => self.commit(commit, links, checks),
            None => {
                self.answer(name, links, checks.limits);
                Progress::None
            }
        }
    }

    /// No save outlives a revocation or a hold by taking long to decide.
    fn commit(&mut self, commit: HubCommit, links: &mut Links, checks: Checks<'_>) -> Progress {
        if (!commit.log.is_empty() || commit.history.erases)
            && self.inbox.is_outdated(&commit.room, checks.registry, checks.is_holding)
        {
            return self.drop_batch(&commit.room, links, checks.limits);
        }
        self.is_busy = true;
        Progress::Commit(commit)
    }

    /// Undoes a batch by loading the room again, and has its senders send again. Readers notice nothing.
    fn drop_batch(&mut self, name: &RoomName, links: &mut Links, limits: &Limits) -> Progress {
        self.inbox.defer_batch();
        self.answer(name, links, limits);
        (self.discarded, self.is_wanted, self.is_busy) = (self.room.take(), true, false);
        Progress::Read { is_current: false }
    }

    pub(crate) fn is_postponed(&self) -> bool {
        self.postponed.is_some()
    }

    /// Takes back a commit whose lock has been released.
    pub(crate) fn postpone(&mut self, commit: HubCommit) {
        (self.postponed, self.is_busy) = (Some(Box::new((commit, None))), false);
    }

    /// The room is locked again. `in_force` is the state of the admissions, if any apply.
    pub(crate) fn resume(
        &mut self,
        news: &News,
        in_force: Option<Edition>,
        links: &mut Links,
        checks: Checks<'_>,
    ) -> Progress {
        let Some((commit, needed)) = self.postponed.take().map(|postponed| *postponed) else {
            return Progress::None;
        };
        if news.edition != commit.base {
            return self.drop_batch(&commit.room, links, checks.limits);
        }
        let needed =
            needed.filter(|needed| news.admissions.includes(*needed)).unwrap_or(news.admissions);
        if in_force.is_some_and(|in_force| !in_force.includes(needed)) {
            (self.postponed, self.is_busy) = (Some(Box::new((commit, Some(needed)))), false);
            return Progress::AwaitsAdmissions;
        }
        self.commit(commit, links, checks)
    }

    pub(crate) fn committed(
        &mut self,
        name: &RoomName,
        result: Result<(), StorageError>,
        links: &mut Links,
        limits: &Limits,
    ) {
        self.is_busy = false;
        if let Err(error) = result {
            return self.fail(name, &error, links);
        }
        self.answer(name, links, limits);
        match self.room.take_if(|room| room.is_spent) {
            Some(room) => self.discard(room, name, links),
            None => self.publish(name, links),
        }
    }

    fn answer(&mut self, name: &RoomName, links: &mut Links, limits: &Limits) {
        for id in self.inbox.answer(name, links, limits) {
            self.subscribers.remove(id, name, links);
        }
    }

    fn publish(&mut self, name: &RoomName, links: &mut Links) {
        let (Some(room), Some(published)) = (&mut self.room, &mut self.published) else { return };
        let before = published.epoch();
        published.follow(room);
        if published.epoch() != before {
            self.subscribers.notify(name, (before, published, room.cells()), links);
        }
    }

    /// Forgets the room and all that waits for it, and tells everyone concerned to ask again.
    fn fail(&mut self, name: &RoomName, error: &StorageError, links: &mut Links) {
        let Self { room, subscribers, inbox, .. } = mem::take(self);
        self.discarded = room;
        if subscribers.presence.is_watched() {
            links.note_presence(name);
        }
        for id in BTreeSet::from_iter(subscribers.iter().chain(inbox.fail(error, links))) {
            if let Some(link) = links.wake(id) {
                link.refuse(name, Obstacle::Storage, error.to_string());
            }
        }
    }
}
