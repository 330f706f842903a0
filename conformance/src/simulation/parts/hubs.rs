//! The hub of such a run, or two on one store. A room's work is done at once, and work on its past may take a while.

use std::collections::BTreeMap;

use syncline_replica::store::{
    Edition, Findings, HubCommit, HubTask, News, SharedTask, StorageError,
};
use syncline_replica::{ADMISSIONS_ROOM, Authority, HubWork, Job, Timing};
use syncline_wire::RoomName;

use super::PartsSimulation;
use super::checks::{self, Cells};
use crate::simulation::referee::Broken;
use crate::simulation::{Plant, paging};

pub(super) struct Hub {
    pub(super) authority: Authority,
    slow_jobs: Vec<Job>,
}

/// What a store has for hubs that share it.
#[derive(Default)]
pub(super) struct Shared {
    life: u64,
    /// Each room's commits in this life, encoded.
    commits: BTreeMap<RoomName, Vec<Vec<u8>>>,
}

impl Shared {
    pub(super) fn restore(&mut self) {
        *self = Self { life: self.life + 1, ..Self::default() };
    }
}

impl PartsSimulation {
    pub(super) fn start_hubs(&mut self, count: usize) {
        let start = |number| {
            let hub = Authority::new(self.limits.clone(), Timing::default(), self.now())
                .with_history(Plant::retention(self.plant, self.past.policy.retention));
            let authority = if count > 1 { hub.on_shared_store(number as u32) } else { hub };
            Hub { authority, slow_jobs: Vec::new() }
        };
        self.hubs = (0..count).map(start).collect();
    }

    pub(super) fn wake_hubs(&mut self) {
        let (now, wall) = (self.now(), self.wall());
        for Hub { authority, .. } in &mut self.hubs {
            if authority.next_deadline() <= now {
                authority.handle_timeout(now);
                self.past.policy.tend(authority, &self.store, wall);
            }
        }
    }

    pub(super) fn run_hub(&mut self, hub: usize, is_calm: bool) -> Result<(), Broken> {
        for job in std::mem::take(&mut self.hubs[hub].slow_jobs) {
            self.work(hub, HubWork::Run(job))?;
        }
        while (is_calm || self.random.bool()) && self.hubs[hub].authority.has_storage_work() {
            let (now, wall) = (self.now(), self.wall());
            for work in self.hubs[hub].authority.poll_work(now, wall) {
                self.work(hub, work)?;
            }
        }
        Ok(())
    }

    /// How many of a thousand steps of the store fail.
    fn failures(&self) -> u32 {
        if self.has_past { self.trouble / 2 } else { 0 }
    }

    fn fails(&mut self) -> bool {
        self.failures() > 0 && self.random.u32(..1000) < self.failures()
    }

    fn edition(&self, room: &RoomName) -> Edition {
        let log =
            self.store.load_part(room, paging::loading(room, &self.limits)).expect("it was stored");
        Edition {
            life: self.shared.life,
            commits: self.shared.commits.get(room).map_or(0, Vec::len) as u64,
            cursor: log.log.last().map_or(log.horizon, |segment| segment.cursor),
        }
    }

    fn work(&mut self, hub: usize, work: HubWork) -> Result<(), Broken> {
        let next = match work {
            HubWork::Run(job)
                if self.failures() > 0 && job.room().is_none() && self.random.u8(..4) > 0 =>
            {
                self.hubs[hub].slow_jobs.push(job);
                None
            }
            HubWork::Run(job) => {
                let mut reader = paging::Reader::new(&self.store, self.elapsed.as_millis() as u64);
                reader.failures = self.failures() / 4;
                reader.edition =
                    job.room().filter(|_| self.hubs.len() > 1).map(|it| self.edition(it));
                let result = reader.run(job, &mut self.tally);
                self.hubs[hub].authority.finished(result)
            }
            HubWork::Store(HubTask::Load(room)) => {
                let mut stored = self.store.load_part(&room, paging::loading(&room, &self.limits));
                stored.iter_mut().for_each(|stored| stored.edition = self.edition(&room));
                Some(HubWork::Run(Job::load(room, stored)))
            }
            HubWork::Store(HubTask::Commit(commit)) => {
                let (room, is_made) = (commit.room.clone(), !self.fails());
                let is_known = is_made && !self.fails();
                self.note(format_args!(
                    "hub{hub} commits {room} at {}: made: {is_made}, known: {is_known}",
                    commit.cursor.epoch
                ));
                if is_made {
                    self.write(commit)?;
                }
                let failure = || StorageError::Failed("a simulated failure".into());
                self.hubs[hub]
                    .authority
                    .committed(&room, is_known.then_some(()).ok_or_else(failure));
                None
            }
            HubWork::Store(HubTask::Shared(task)) => self.read_shared(hub, task),
            HubWork::Store(_) => {
                self.hubs[hub].authority.listed(self.store.hub_rooms());
                None
            }
        };
        next.map_or(Ok(()), |next| self.work(hub, next))
    }

    fn write(&mut self, mut commit: HubCommit) -> Result<(), Broken> {
        self.plant.filter(|_| self.has_past).inspect(|it| it.tamper_with_hub_commit(&mut commit));
        self.store.commit_hub(&commit);
        if self.hubs.len() > 1 {
            self.shared.commits.entry(commit.room.clone()).or_default().push(commit.encode());
        }
        if commit.room == self.room {
            self.states.insert(checks::name_of(commit.cursor), Cells::of(&self.store, &self.room));
        }
        if self.has_past { self.follow(&commit) } else { Ok(()) }
    }

    fn read_shared(&mut self, hub: usize, task: SharedTask) -> Option<HubWork> {
        let (now, wall) = (self.now(), self.wall());
        match task {
            SharedTask::Refresh(asked) => {
                let commits = self.shared.commits.get(&asked.room).into_iter().flatten();
                let commits =
                    commits.skip(asked.known.commits as usize).map(|it| HubCommit::decode(it));
                let news = commits.collect::<Result<_, _>>().map(|commits| {
                    News::new(self.edition(&asked.room), commits, self.edition(&ADMISSIONS_ROOM))
                });
                return self.hubs[hub].authority.refreshed(&asked.room, news, now, wall);
            }
            SharedTask::Survey(survey) => {
                let editions = survey.rooms.iter().map(|room| (room.clone(), self.edition(room)));
                let findings = Findings::new(editions.collect());
                self.hubs[hub].authority.surveyed(Ok(findings), now)
            }
            _ => self.hubs[hub].authority.met(Ok(Vec::new())),
        }
        None
    }
}
