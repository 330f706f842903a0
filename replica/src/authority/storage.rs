//! The work that a hub hands out, and what it makes of the results.

use std::sync::Arc;
use std::time::Duration;

use syncline_wire::{Epoch, RoomName};
use web_time::{Instant, SystemTime};

use super::Authority;
use super::admission::ADMISSIONS_ROOM;
use super::cluster::{Cluster, Waiting};
use super::gate::Gate;
use super::links::Vetting;
use super::requests::Origin;
use super::rooms::{Checks, Conditions, HubWork, Job, JobResult, Progress, Slot};
use super::settings::Settings;
use crate::LinkError;
use crate::limits::micros_since_1970;
use crate::store::{
    Attendee, Findings, HubCommit, HubRoom, HubTask, News, SharedTask, StorageError,
};

impl Authority {
    /// Whether [`poll_storage`](Self::poll_storage) has anything to do.
    pub fn has_storage_work(&self) -> bool {
        self.rooms.has_work()
            || self.directory.has_work()
            || self.cluster.as_ref().is_some_and(|cluster| cluster.has_work(&self.links))
    }

    /// Decides the waiting saves, and returns the reads and writes that this takes. `wall` is
    /// recorded in the log and shown to hooks; whether a replica's save is valid never depends on it.
    pub fn poll_storage(&mut self, now: Instant, wall: SystemTime) -> Vec<HubTask> {
        let work = self.poll_work(now, wall).into_iter();
        work.filter_map(|work| self.run_jobs(work)).collect()
    }

    /// The same for a driver that runs the rooms' jobs itself, so that they do not wait for each other.
    #[doc(hidden)]
    pub fn poll_work(&mut self, now: Instant, wall: SystemTime) -> Vec<HubWork> {
        self.clock = Some((now, wall));
        let conditions = self.conditions(now, wall);
        let mut work = self.rooms.poll(&mut self.links, &self.gate.registry, &conditions);
        work.extend(self.directory.poll().map(HubWork::Store));
        let Some(Cluster { surveys, registry, meetings }) = &mut self.cluster else { return work };
        let reads_registry = |work: &HubWork| match work {
            HubWork::Store(HubTask::Shared(SharedTask::Refresh(it))) => it.room == *ADMISSIONS_ROOM,
            HubWork::Store(HubTask::Load(room)) => *room == *ADMISSIONS_ROOM,
            _ => false,
        };
        if work.iter().any(reads_registry) {
            registry.begin();
        }
        let survey = surveys.poll(
            &self.links,
            &self.rooms,
            self.gate.uses_registry,
            self.directory.is_used(),
        );
        let meeting = meetings.poll(&mut self.links, &self.rooms, &self.settings.timing);
        let tasks = survey.map(SharedTask::Survey).into_iter().chain(meeting.map(SharedTask::Meet));
        work.extend(tasks.map(|task| HubWork::Store(HubTask::Shared(task))));
        work
    }

    fn conditions(&self, now: Instant, wall: SystemTime) -> Conditions {
        let (settings, rate) = (self.settings.clone(), self.rates.saves.clone());
        let leases = self.gate.registry.is_loaded().then(|| self.gate.registry.leases.clone());
        Conditions {
            settings,
            rate,
            blobs: self.blobs.clone(),
            leases,
            hold: self.hold.clone(),
            now,
            wall,
        }
    }

    /// Runs jobs here and now, until they lead to a task for the store or to nothing.
    fn run_jobs(&mut self, mut work: HubWork) -> Option<HubTask> {
        loop {
            match work {
                HubWork::Store(task) => return Some(task),
                HubWork::Run(job) => work = self.finished(job.run())?,
            }
        }
    }

    /// Takes the result of a job, and returns what its room needs next: another job, or a commit.
    #[doc(hidden)]
    pub fn finished(&mut self, mut result: JobResult) -> Option<HubWork> {
        if let Some(done) = result.take_errand() {
            self.errand_done(&result.name, done);
            return None;
        }
        if let Some((time, (now, wall))) = result.erased_at().zip(self.clock) {
            let since = Duration::from_micros(micros_since_1970(wall).saturating_sub(time));
            self.blobs.forget_room(&result.name, since, now);
        }
        if result.awaits_leases() {
            self.gate.want_registry(&mut self.rooms);
        }
        let (name, checks) = (result.name.clone(), checks(&self.gate, &self.settings, &self.hold));
        let progress = self.rooms.finished(result, &mut self.links, checks);
        self.next_work(name, progress)
    }

    fn next_work(&mut self, name: RoomName, progress: Progress) -> Option<HubWork> {
        match progress {
            Progress::AwaitsAdmissions => {
                self.want_fresh_registry();
                None
            }
            Progress::None => None,
            Progress::Commit(commit) => Some(HubWork::Store(HubTask::Commit(commit))),
            Progress::Read { is_current } => {
                self.after_storage(&name);
                let (now, wall) = self.clock.filter(|_| is_current)?;
                let conditions = self.conditions(now, wall);
                let decide = |slot: &mut Slot| {
                    slot.decide(&name, &mut self.links, &self.gate.registry, &conditions)
                };
                self.rooms.update(&name, decide)?.map(HubWork::Run)
            }
        }
    }

    /// Takes the result of a [`HubTask::Load`].
    pub fn loaded(&mut self, name: &RoomName, result: Result<HubRoom, StorageError>) {
        self.run_jobs(HubWork::Run(Job::load(name.clone(), result)));
    }

    /// Takes the result of a [`HubTask::Commit`]. After a failure it is unknown what the store
    /// holds, so the room is read afresh and none of its saves is answered.
    pub fn committed(&mut self, name: &RoomName, result: Result<(), StorageError>) {
        let limits = &self.settings.limits;
        if self
            .rooms
            .update(name, |slot| slot.committed(name, result, &mut self.links, limits))
            .is_some()
        {
            self.after_storage(name);
        }
    }

    /// Takes the result of a [`HubTask::List`].
    pub fn listed(&mut self, result: Result<Vec<RoomName>, StorageError>) {
        self.directory.listed(result.as_ref().err().cloned());
        result.into_iter().flatten().for_each(|name| self.room_exists(&name));
    }

    /// A room has just been read or written, or has failed to be.
    fn after_storage(&mut self, name: &RoomName) {
        if *name == *ADMISSIONS_ROOM {
            for id in self.gate.follow_registry(&mut self.links, &mut self.rooms) {
                self.directory.rights_changed(id, &mut self.links);
            }
            if let (Some(cluster), Some((now, _))) = (&mut self.cluster, self.clock) {
                let (waiting, has_latecomers) =
                    (cluster.registry.end(), !cluster.registry.next.is_empty());
                self.release(waiting, now);
                if has_latecomers {
                    self.want_fresh_registry();
                }
            }
        }
        match self.rooms.get(name).and_then(Slot::view).map(|room| room.log) {
            Some(log) if log.is_deleted => self.directory.remove(name, &mut self.links),
            Some(log) if log.epoch() > Epoch::ZERO => self.room_exists(name),
            _ => {}
        }
    }

    fn room_exists(&mut self, name: &RoomName) {
        self.directory.add(name, &mut self.links, &self.gate.registry, &self.settings.limits);
    }
}

fn checks<'a>(gate: &'a Gate, settings: &'a Settings, hold: &Option<Arc<str>>) -> Checks<'a> {
    Checks { registry: &gate.registry, limits: &settings.limits, is_holding: hold.is_some() }
}

/// For a hub on a store that others write too.
impl Authority {
    /// Makes it one of several hubs on a store, so that it has [shared tasks](SharedTask) too. No two
    /// that run at once may have the same `number`.
    #[must_use]
    #[doc(hidden)]
    pub fn on_shared_store(mut self, number: u32) -> Self {
        (self.links.hub_number, self.cluster) = (Some(number), Some(Cluster::default()));
        self
    }

    /// Another hub may have written a room. Without this call, the news takes up to [`Timing::poll`](crate::Timing::poll).
    #[doc(hidden)]
    pub fn hint(&mut self, name: &RoomName) {
        let Some(cluster) = &mut self.cluster else { return };
        cluster.surveys.wants_list |= self.directory.lacks(name);
        self.rooms.update(name, |slot| {
            if !slot.subscribers.is_empty() || *name == *ADMISSIONS_ROOM {
                slot.suspect();
            }
        });
    }

    /// The same for the presence in a room.
    #[doc(hidden)]
    pub fn hint_presence(&mut self, name: &RoomName) {
        if let Some(cluster) = &mut self.cluster
            && self.rooms.get(name).is_some_and(|slot| slot.subscribers.presence.is_watched())
        {
            cluster.meetings.wanted.insert(name.clone());
        }
    }

    /// The same for anything at all.
    #[doc(hidden)]
    pub fn hint_all(&mut self) {
        self.cluster.iter_mut().for_each(|cluster| cluster.suspect_all(&self.rooms));
    }

    pub(super) fn want_fresh_registry(&mut self) {
        self.gate.want_registry(&mut self.rooms);
        self.hint(&ADMISSIONS_ROOM);
    }

    /// Takes the result of a [`SharedTask::Refresh`]. If that locked the room, the work may lead to a commit. Write
    /// that before the lock is released, or else [postpone](Self::postpone) it.
    #[doc(hidden)]
    pub fn refreshed(
        &mut self,
        name: &RoomName,
        result: Result<News, StorageError>,
        now: Instant,
        wall: SystemTime,
    ) -> Option<HubWork> {
        self.clock = Some((now, wall));
        let is_judged = (self.gate.checks_tokens || self.gate.registry.is_loaded())
            && *name != *ADMISSIONS_ROOM;
        let (slot, in_force) = (self.rooms.get(name)?, self.gate.edition.filter(|_| is_judged));
        let is_locked = slot.inbox.has_batch() || slot.is_postponed();
        let result = result.and_then(|news| match is_judged && is_locked && in_force.is_none() {
            true => Err(StorageError::Failed("the admissions are not read yet".into())),
            false => Ok(news),
        });
        if let (Ok(news), true) = (&result, slot.is_postponed()) {
            let checks = checks(&self.gate, &self.settings, &self.hold);
            let progress = self
                .rooms
                .update(name, |slot| slot.resume(news, in_force, &mut self.links, checks))?;
            return self.next_work(name.clone(), progress);
        }
        let mut awaits_admissions = false;
        let job = self.rooms.update(name, |slot| {
            match (result.as_ref().ok().filter(|_| is_locked), in_force) {
                (Some(news), Some(in_force)) => {
                    awaits_admissions = slot.inbox.await_admissions(in_force, news.admissions)
                }
                // No admissions apply, so what came while the lock was being taken need not wait.
                (Some(_), None) => slot.inbox.close_batch(),
                (None, _) => {}
            }
            slot.follow(name, result)
        });
        if awaits_admissions {
            self.want_fresh_registry();
        }
        job?.map(HubWork::Run)
    }

    /// Takes back a commit that was decided after its room's lock had been released. It is handed out again
    /// under a new lock, unless another hub has written the room by then.
    #[doc(hidden)]
    pub fn postpone(&mut self, commit: HubCommit) {
        self.rooms.update(&commit.room.clone(), |slot| slot.postpone(commit));
    }

    /// Takes the result of a [`SharedTask::Survey`]. A failure closes the links that waited for it, so
    /// that their replicas try another hub.
    #[doc(hidden)]
    pub fn surveyed(&mut self, result: Result<Findings, StorageError>, now: Instant) {
        let Some(waiting) = self.cluster.as_mut().map(|cluster| cluster.surveys.end()) else {
            return;
        };
        match result {
            Ok(Findings { editions, new_rooms, deleted_rooms, starts_over }) => {
                if starts_over {
                    self.directory.clear(&mut self.links);
                }
                for (name, edition) in editions {
                    self.rooms.update(&name, |slot| slot.survey(&name, edition, &mut self.links));
                }
                new_rooms.iter().for_each(|name| self.room_exists(name));
                deleted_rooms.iter().for_each(|name| self.directory.remove(name, &mut self.links));
            }
            Err(error) => {
                for id in waiting.pings.keys().chain(waiting.questions.iter().map(|(id, ..)| id)) {
                    self.links.close(*id, LinkError::Unavailable(error.to_string()));
                }
            }
        }
        self.release(waiting, now);
    }

    /// Takes the result of a [`SharedTask::Meet`]. Presence is shown and read again in time, so a failure needs no cure.
    #[doc(hidden)]
    pub fn met(&mut self, result: Result<Vec<(RoomName, Vec<Attendee>)>, StorageError>) {
        self.cluster.iter_mut().for_each(|cluster| cluster.meetings.is_running = false);
        for (name, remote) in result.unwrap_or_default() {
            let links = &mut self.links;
            self.rooms
                .update(&name, |slot| slot.subscribers.presence.set_remote(remote, &name, links));
        }
    }

    /// Answers those who have waited for a read.
    fn release(&mut self, Waiting { pings, tokens, questions }: Waiting, now: Instant) {
        for (id, nonce) in pings {
            self.links.wake(id).into_iter().for_each(|link| link.answer_ping(nonce));
        }
        for id in tokens {
            self.links.wake(id).into_iter().for_each(|link| link.identity.vetting = Vetting::Ready);
        }
        for (id, nonce, question, bytes) in questions {
            let Some(link) = self.links.wake(id) else { continue };
            link.waiting_bytes -= bytes;
            if let Some(caller) = link.identity.caller.clone().filter(|_| !link.is_cut())
                && let Err(error) =
                    self.ask(Origin { link: id, caller, bytes, now }, nonce, question)
            {
                self.links.close(id, error);
            }
        }
    }
}
