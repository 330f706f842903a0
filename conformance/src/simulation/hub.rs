//! The hubs' processes.

use std::collections::{BTreeSet, VecDeque};
use std::time::{Duration, Instant};

use syncline_replica::store::{HubCommit, HubTask, StorageError};
use syncline_replica::{
    ADMISSIONS_ROOM, Authority, BlobResult, BlobTask, HubWork, Job, LinkId, Timing, Transmit,
};
use syncline_wire::RoomName;

use super::agenda::Event;
use super::paging::Reader;
use super::plan::Plan;
use super::referee::{Broken, delta_of};
use super::retention::Policy;
use super::sharing::Reading;
use super::{Plant, Simulation, blobs, workload};
use crate::Direction::ToReplica;

pub(super) struct Hub {
    pub(super) authority: Authority,
    pub(super) steps: VecDeque<Step>,
    is_stepping: bool,
    /// The jobs that are taking their time.
    jobs: Vec<Job>,
    /// How many of them have ended while the store was busy.
    due_jobs: usize,
    /// The rooms that have lost their locks meanwhile.
    pub(super) unlocked: BTreeSet<RoomName>,
    /// Counts its starts.
    life: u64,
    timer: Option<Duration>,
    /// When it has read the admissions from a shared store: the time before, and the last.
    admissions_read: [Duration; 2],
    /// The life of that store in which it last looked for new rooms.
    pub(super) listed_life: Option<u64>,
}

/// What a hub's store does next. The hub can die before any of them.
pub(super) enum Step {
    Run(HubTask),
    Report(HubCommit, Result<(), StorageError>),
    Deliver(Reading),
    Blob(LinkId, BlobTask),
}

fn start(plan: &Plan, hub: usize, now: Instant) -> Authority {
    // Rooms leave memory within a run.
    let mut timing = Timing::default();
    (timing.idle_room, timing.blob_grace) = (Duration::from_secs(8), blobs::GRACE);
    let authority = Authority::new(plan.limits.clone(), timing, now).with_rules(workload::rules());
    let authority = authority.with_history(plan.history.unwrap_or(Policy::NONE).retention);
    if plan.hubs > 1 { authority.on_shared_store(hub as u32) } else { authority }
}

impl Hub {
    pub(super) fn new(plan: &Plan, hub: usize, now: Instant) -> Self {
        Self {
            authority: start(plan, hub, now),
            steps: VecDeque::new(),
            is_stepping: false,
            jobs: Vec::new(),
            due_jobs: 0,
            unlocked: BTreeSet::new(),
            life: 0,
            timer: Some(Duration::ZERO),
            admissions_read: [Duration::ZERO; 2],
            listed_life: None,
        }
    }

    pub(super) fn has_read_admissions(&mut self, at: Duration) {
        self.admissions_read = [self.admissions_known(), at];
    }

    /// When the admissions that it goes by were read. It takes them in by a job, which may be slow.
    pub(super) fn admissions_known(&self) -> Duration {
        let is_applied = self.jobs.iter().all(|job| job.room() != Some(&*ADMISSIONS_ROOM));
        self.admissions_read[usize::from(is_applied)]
    }
}

impl Simulation {
    pub(super) fn is_shared(&self) -> bool {
        self.hubs.len() > 1
    }

    pub(super) fn any_hub(&mut self) -> usize {
        if self.is_shared() { self.random.usize(..self.hubs.len()) } else { 0 }
    }

    pub(super) fn run_hubs(&mut self) -> Result<(), Broken> {
        (0..self.hubs.len()).try_for_each(|hub| self.run_hub(hub))
    }

    /// Gives the store and the links whatever a hub has for them.
    fn run_hub(&mut self, hub: usize) -> Result<(), Broken> {
        loop {
            (0..self.links.len()).for_each(|link| self.check_token(link));
            self.run_operator();
            if self.plan.has_backend {
                self.run_webhook()?;
                self.run_services()?;
            }
            if self.takes_tasks(hub) {
                for _ in 0..std::mem::take(&mut self.hubs[hub].due_jobs) {
                    self.run_any_job(hub)?;
                }
                let (now, wall) = (self.agenda.instant(), self.agenda.wall());
                for work in self.hubs[hub].authority.poll_work(now, wall) {
                    self.add_work(hub, work)?;
                }
                self.take_blob_tasks(hub);
                self.next_hub_step(hub);
            }
            (0..self.links.len()).try_for_each(|link| self.transmit(hub, link))?;
            if !self.takes_tasks(hub) || !self.hubs[hub].authority.has_storage_work() {
                self.set_hub_timer(hub);
                return Ok(());
            }
        }
    }

    /// A shared store works on many tasks at once.
    fn takes_tasks(&self, hub: usize) -> bool {
        self.is_shared() || self.hubs[hub].steps.is_empty()
    }

    pub(super) fn add_work(&mut self, hub: usize, work: HubWork) -> Result<(), Broken> {
        match work {
            HubWork::Store(HubTask::Commit(commit))
                if self.hubs[hub].unlocked.remove(&commit.room) =>
            {
                self.referee.tally.commits_postponed += 1;
                self.hubs[hub].authority.postpone(commit);
                Ok(())
            }
            HubWork::Store(task) => self.add_task(hub, task),
            HubWork::Run(job) if self.random.u32(..1000) < self.plan.slow_jobs => {
                // The other rooms of its transaction may commit without it, which releases its lock.
                if let Some(room) = job.room().filter(|_| self.is_shared())
                    && self.chance(300)
                {
                    self.unlock(hub, room);
                    self.hubs[hub].unlocked.insert(room.clone());
                }
                self.hubs[hub].jobs.push(job);
                self.await_job(hub);
                Ok(())
            }
            HubWork::Run(job) => self.run_job(hub, job),
        }
    }

    fn await_job(&mut self, hub: usize) {
        let delay = self.up_to(self.plan.disk_millis);
        self.agenda.after(delay, Event::HubJob(hub, self.hubs[hub].life));
    }

    pub(super) fn hub_job(&mut self, hub: usize, life: u64) -> Result<(), Broken> {
        if life != self.hubs[hub].life {
            return Ok(());
        }
        // A driver takes results between commits.
        if !self.takes_tasks(hub) {
            self.hubs[hub].due_jobs += 1;
            return Ok(());
        }
        self.run_any_job(hub)?;
        self.next_hub_step(hub);
        self.run_hubs()
    }

    fn run_any_job(&mut self, hub: usize) -> Result<(), Broken> {
        let next = self.random.usize(..self.hubs[hub].jobs.len());
        let job = self.hubs[hub].jobs.swap_remove(next);
        self.run_job(hub, job)
    }

    fn run_job(&mut self, hub: usize, job: Job) -> Result<(), Broken> {
        let room = job.room().cloned();
        let mut reader = Reader::new(&self.store.rooms, self.random.get_seed());
        reader.edition =
            room.as_ref().filter(|_| self.is_shared()).map(|it| self.store.edition(it));
        if self.agenda.now() < self.plan.storm {
            reader.failures = self.plan.rates.disk_failure / 4;
        }
        let result = reader.run(job, &mut self.referee.tally);
        match self.hubs[hub].authority.finished(result) {
            Some(work) => return self.add_work(hub, work),
            None => room.iter().for_each(|room| self.unlock(hub, room)),
        }
        Ok(())
    }

    /// The hub has just decided what a task will write.
    fn add_task(&mut self, hub: usize, task: HubTask) -> Result<(), Broken> {
        if let HubTask::Commit(commit) = &task
            && let Some(room) = self.find_room(&commit.room)
        {
            let saves = commit.log.iter().filter_map(delta_of).flat_map(|delta| delta.saves);
            for attempt in saves.filter_map(|save| self.referee.attempts[room].get(&save.id)) {
                self.check_admitted(
                    &self.referee.works[attempt.work].scope.1,
                    room,
                    self.revocations_known(hub),
                )?;
            }
        }
        self.hubs[hub].steps.push_back(Step::Run(task));
        Ok(())
    }

    fn set_hub_timer(&mut self, hub: usize) {
        let time = self.agenda.time_of(self.hubs[hub].authority.next_deadline());
        if self.hubs[hub].timer.is_none_or(|timer| time < timer) {
            self.hubs[hub].timer = Some(time);
            self.agenda.at(time, Event::HubTimer(hub));
        }
    }

    fn transmit(&mut self, hub: usize, link: usize) -> Result<(), Broken> {
        while let Some(id) = self.links[link].hub_end.filter(|_| self.links[link].hub == hub)
            // A long frame is checked at its last part, and so must leave at one moment.
            && (self.links[link].in_flight[ToReplica as usize] < self.plan.window
                || !self.links[link].unfinished[ToReplica as usize].is_empty())
            && let Some(transmit) = self.hubs[hub].authority.poll_transmit(id)
        {
            match transmit {
                Transmit::Frame(frame, _) => self.send(link, ToReplica, frame)?,
                Transmit::Close(reason) => {
                    self.agenda.note(format_args!("hub{hub} closes link {link}: {reason}"));
                    self.hubs[hub].authority.disconnected(id);
                    self.links[link].hub_end = None;
                    self.cut(link);
                }
            }
        }
        Ok(())
    }

    fn next_hub_step(&mut self, hub: usize) {
        if !self.hubs[hub].steps.is_empty()
            && !std::mem::replace(&mut self.hubs[hub].is_stepping, true)
        {
            let delay = self.up_to(self.plan.disk_millis);
            self.agenda.after(delay, Event::HubDisk(hub, self.hubs[hub].life));
        }
    }

    pub(super) fn hub_timer(&mut self, hub: usize) -> Result<(), Broken> {
        if self.hubs[hub].timer.take_if(|timer| *timer == self.agenda.now()).is_none() {
            return Ok(());
        }
        self.hubs[hub].authority.handle_timeout(self.agenda.instant());
        if let Some(policy) = self.plan.history {
            policy.tend(&mut self.hubs[hub].authority, &self.store.rooms, self.agenda.wall());
        }
        self.collect_blobs();
        self.prompt_operator();
        if self.plan.has_backend {
            self.wake_webhook();
            self.wake_services(hub);
        }
        self.run_hubs()
    }

    pub(super) fn hub_disk(&mut self, hub: usize, life: u64) -> Result<(), Broken> {
        if life != self.hubs[hub].life {
            return Ok(());
        }
        if self.chance(self.plan.rates.crash) {
            self.crash_hub(hub);
            return Ok(());
        }
        let next =
            if self.is_shared() { self.random.usize(..self.hubs[hub].steps.len()) } else { 0 };
        self.hubs[hub].is_stepping = false;
        let is_hasty = self.plant == Some(Plant::AckBeforeCommit);
        match self.hubs[hub].steps.remove(next).expect("a step is due") {
            Step::Run(HubTask::Load(room)) => self.load_room(hub, &room)?,
            Step::Run(HubTask::List) => {
                self.hubs[hub].authority.listed(self.store.rooms.hub_rooms())
            }
            Step::Run(HubTask::Shared(task)) => self.read_shared(hub, task),
            Step::Run(HubTask::Commit(commit)) if is_hasty => {
                self.hubs[hub].authority.committed(&commit.room, Ok(()));
                self.hubs[hub].steps.push_front(Step::Report(commit, Ok(())));
            }
            Step::Run(HubTask::Commit(commit)) => {
                let result = self.try_commit(hub, &commit)?;
                self.hubs[hub].steps.push_front(Step::Report(commit, result));
            }
            Step::Run(other) => unreachable!("no hub here is set up for {other:?}"),
            Step::Report(commit, _) if is_hasty => self.write_room(commit)?,
            Step::Report(HubCommit { room, .. }, result) => {
                self.agenda
                    .note(format_args!("hub{hub} hears of its commit of {room}: {result:?}"));
                self.hubs[hub].authority.committed(&room, result);
                if hub == 0 {
                    self.hint_webhook(&room);
                }
            }
            Step::Blob(link, task) => {
                let (is_made, result) = self.write_luck();
                let held = if is_made { self.run_blob_task(&task) } else { BlobResult::Missing };
                self.hubs[hub].authority.blob_done(
                    link,
                    task,
                    result.map(|()| held),
                    self.agenda.instant(),
                );
            }
            Step::Deliver(reading) => self.deliver_reading(hub, reading)?,
        }
        self.next_hub_step(hub);
        self.run_hubs()
    }

    pub(super) fn crash_hub(&mut self, hub: usize) {
        self.agenda.note(format_args!("hub{hub} crashes"));
        self.referee.tally.crashes += 1;
        self.store.locks.retain(|_, holder| *holder != hub);
        self.services.hub_crashed(hub);
        if hub == 0 {
            self.operator.hub_crashed();
            self.webhook.hub_crashed();
        }
        let Hub { life, timer, .. } = self.hubs[hub];
        self.hubs[hub] =
            Hub { life: life + 1, timer, ..Hub::new(&self.plan, hub, self.agenda.instant()) };
        self.hubs[hub].authority.set_hold(self.store.is_holding.then(|| "held".into()));
        for link in 0..self.links.len() {
            if self.links[link].hub == hub && self.links[link].hub_end.take().is_some() {
                self.cut(link);
            }
        }
    }

    pub(super) fn set_hold(&mut self, is_holding: bool) -> Result<(), Broken> {
        self.agenda.note(format_args!("writes are held: {is_holding}"));
        self.store.is_holding = is_holding;
        self.hubs
            .iter_mut()
            .for_each(|hub| hub.authority.set_hold(is_holding.then(|| "held".into())));
        self.run_hubs()
    }

    pub(super) fn room_index(&self, room: &RoomName) -> usize {
        self.find_room(room).expect("a room of the plan")
    }

    /// A hub also has a room of its own.
    pub(super) fn find_room(&self, room: &RoomName) -> Option<usize> {
        self.plan.rooms.iter().position(|name| name == room)
    }
}
