//! The hub's process and its disk.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use syncline_replica::store::{HubCommit, HubRoom, HubTask, LogSegment, MemoryStore};
use syncline_replica::{Authority, Timing, Transmit};
use syncline_wire::RoomName;

use super::agenda::Event;
use super::disk::Job;
use super::model::History;
use super::plan::Plan;
use super::referee::{Broken, Promise, delta_of};
use super::{Plant, Simulation, workload};
use crate::Direction::ToReplica;

pub(super) struct Hub {
    pub(super) authority: Authority,
    store: MemoryStore,
    jobs: VecDeque<Job<HubTask>>,
    /// Counts its starts.
    life: u64,
    timer: Option<Duration>,
    pub(super) is_holding: bool,
    /// The most log that one commit has added.
    largest_commit: usize,
    backup: Option<(MemoryStore, Vec<History>)>,
}

fn bytes(log: &[LogSegment]) -> usize {
    log.iter().map(|segment| segment.frame.len()).sum()
}

fn start(plan: &Plan, now: Instant) -> Authority {
    // Rooms leave memory within a run.
    let mut timing = Timing::default();
    timing.idle_room = Duration::from_secs(8);
    Authority::new(plan.limits.clone(), timing, now).with_rules(workload::rules())
}

impl Hub {
    pub(super) fn new(plan: &Plan, now: Instant) -> Self {
        let (store, jobs) = Default::default();
        Self {
            authority: start(plan, now),
            store,
            jobs,
            life: 0,
            timer: Some(Duration::ZERO),
            is_holding: false,
            largest_commit: 0,
            backup: None,
        }
    }
}

impl Simulation {
    /// Gives the disk and the links whatever the hub has for them.
    pub(super) fn run_hub(&mut self) -> Result<(), Broken> {
        loop {
            (0..self.links.len()).for_each(|link| self.check_token(link));
            self.run_operator();
            if self.hub.jobs.is_empty() {
                let tasks =
                    self.hub.authority.poll_storage(self.agenda.instant(), self.agenda.wall());
                tasks.iter().try_for_each(|task| self.check_writers(task))?;
                self.hub.jobs.extend(tasks.into_iter().map(Job::new));
                self.next_hub_step();
            }
            (0..self.links.len()).try_for_each(|link| self.transmit(link))?;
            if !self.hub.jobs.is_empty() || !self.hub.authority.has_storage_work() {
                self.set_hub_timer();
                return Ok(());
            }
        }
    }

    /// The hub has just decided what a task will write.
    fn check_writers(&self, task: &HubTask) -> Result<(), Broken> {
        let HubTask::Commit(commit) = task else { return Ok(()) };
        let Some(room) = self.find_room(&commit.room) else { return Ok(()) };
        let saves = commit.log.iter().filter_map(delta_of).flat_map(|delta| delta.saves);
        let mut attempts = saves.filter_map(|save| self.referee.attempts[room].get(&save.id));
        attempts.try_for_each(|attempt| {
            self.check_admitted(&self.referee.works[attempt.work].scope.1, room)
        })
    }

    fn set_hub_timer(&mut self) {
        let time = self.agenda.time_of(self.hub.authority.next_deadline());
        if self.hub.timer.is_none_or(|timer| time < timer) {
            self.hub.timer = Some(time);
            self.agenda.at(time, Event::HubTimer);
        }
    }

    fn transmit(&mut self, link: usize) -> Result<(), Broken> {
        while let Some(id) = self.links[link].hub_end
            && self.links[link].in_flight[ToReplica as usize] < self.plan.window
            && let Some(transmit) = self.hub.authority.poll_transmit(id)
        {
            match transmit {
                Transmit::Frame(frame, _) => self.send(link, ToReplica, frame)?,
                Transmit::Close(reason) => {
                    self.agenda.note(format_args!("the hub closes link {link}: {reason}"));
                    self.hub.authority.disconnected(id);
                    self.links[link].hub_end = None;
                    self.cut(link);
                }
            }
        }
        Ok(())
    }

    fn next_hub_step(&mut self) {
        if !self.hub.jobs.is_empty() {
            let delay = self.up_to(self.plan.disk_millis);
            self.agenda.after(delay, Event::HubDisk(self.hub.life));
        }
    }

    pub(super) fn hub_timer(&mut self) -> Result<(), Broken> {
        if self.hub.timer.take_if(|timer| *timer == self.agenda.now()).is_none() {
            return Ok(());
        }
        self.hub.authority.handle_timeout(self.agenda.instant());
        self.prompt_operator();
        self.run_hub()
    }

    pub(super) fn hub_disk(&mut self, life: u64) -> Result<(), Broken> {
        if life != self.hub.life {
            return Ok(());
        }
        if self.chance(self.plan.rates.crash) {
            self.crash_hub();
            return Ok(());
        }
        let Job { task, result } = self.hub.jobs.pop_front().expect("a step is due for a job");
        let is_hasty = self.plant == Some(Plant::AckBeforeCommit);
        match (task, result) {
            (HubTask::Load(room), _) => self.load_room(&room)?,
            (HubTask::List, _) => self.hub.authority.listed(self.hub.store.hub_rooms()),
            (HubTask::Commit(commit), None) => {
                let (is_made, result) = if is_hasty { (false, Ok(())) } else { self.write_luck() };
                if is_made {
                    self.write_room(commit.clone())?;
                }
                if is_hasty {
                    self.hub.authority.committed(&commit.room, Ok(()));
                }
                self.hub
                    .jobs
                    .push_front(Job { task: HubTask::Commit(commit), result: Some(result) });
            }
            (HubTask::Commit(commit), Some(_)) if is_hasty => self.write_room(commit)?,
            (HubTask::Commit(commit), Some(result)) => {
                self.agenda.note(format_args!(
                    "the hub hears of its commit of {}: {result:?}",
                    commit.room
                ));
                self.hub.authority.committed(&commit.room, result);
            }
        }
        self.next_hub_step();
        self.run_hub()
    }

    fn load_room(&mut self, room: &RoomName) -> Result<(), Broken> {
        let result = match (self.write_luck().1, self.plant) {
            (Err(_), Some(Plant::FailedLoadIsEmpty)) => Ok(HubRoom::default()),
            (luck, _) => luck.and_then(|()| self.hub.store.load_hub(room)),
        };
        self.agenda.note(format_args!("the hub loads {room}: {:?}", result.as_ref().map(drop)));
        // A log is trimmed by the commit after the one that fills it.
        let kept = result.as_ref().map_or(0, |stored| bytes(&stored.log));
        self.hub.authority.loaded(room, result);
        let fits = kept <= self.plan.limits.log_bytes + self.hub.largest_commit;
        Promise::Bounded.require(fits, format_args!("the hub keeps {kept} bytes of log"))
    }

    fn write_room(&mut self, mut commit: HubCommit) -> Result<(), Broken> {
        self.agenda.note(format_args!("the hub's disk takes a commit of {}", commit.room));
        if let Some(room) = self.find_room(&commit.room) {
            let before = self.referee.histories[room].state.clone();
            commit.log.iter().try_for_each(|segment| self.referee.logged(room, segment))?;
            self.check_decisions(room, &commit, &before)?;
        }
        self.hub.largest_commit = self.hub.largest_commit.max(bytes(&commit.log));
        self.plant.inspect(|plant| plant.tamper_with_hub_commit(&mut commit));
        self.hub.store.commit_hub(&commit);
        Ok(())
    }

    pub(super) fn crash_hub(&mut self) {
        self.agenda.note(format_args!("the hub crashes"));
        self.referee.tally.crashes += 1;
        self.hub.jobs.clear();
        self.operator.hub_crashed();
        self.hub.life += 1;
        self.hub.authority = start(&self.plan, self.agenda.instant());
        self.hub.authority.set_hold(self.hub.is_holding.then(|| "held".into()));
        for link in 0..self.links.len() {
            if self.links[link].hub_end.take().is_some() {
                self.cut(link);
            }
        }
    }

    pub(super) fn set_hold(&mut self, is_holding: bool) -> Result<(), Broken> {
        self.agenda.note(format_args!("the hub holds writes: {is_holding}"));
        self.hub.is_holding = is_holding;
        self.hub.authority.set_hold(is_holding.then(|| "held".into()));
        self.run_hub()
    }

    pub(super) fn back_up_or_restore(&mut self) {
        match self.hub.backup.clone().filter(|_| self.random.u8(..4) > 0) {
            Some(backup) => {
                self.agenda.note(format_args!("the hub is restored from its backup"));
                (self.hub.store, self.referee.histories) = backup;
                self.referee.tally.restores += 1;
                self.operator.hub_restored();
                self.crash_hub();
            }
            None => {
                self.agenda.note(format_args!("the hub is backed up"));
                self.hub.backup = Some((self.hub.store.clone(), self.referee.histories.clone()));
            }
        }
    }

    pub(super) fn room_index(&self, room: &RoomName) -> usize {
        self.find_room(room).expect("a room of the plan")
    }

    /// The hub also has a room of its own.
    fn find_room(&self, room: &RoomName) -> Option<usize> {
        self.plan.rooms.iter().position(|name| name == room)
    }
}
