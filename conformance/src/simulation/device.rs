//! A replica's process and its disk.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use syncline_replica::engine::{self, Dial, Effect, Responder};
use syncline_replica::store::{ReplicaCommit, StorageError};
use syncline_replica::{Principal, Replica, ReplicaConfig, Ticket, Timing};
use syncline_wire::Codec;
use syncline_wire::native::{Cursor, Token, WriterId};

use super::access::RENEWAL;
use super::agenda::Event;
use super::app::App;
use super::blobs::Fetched;
use super::disk::Job;
use super::network::Link;
use super::paging::{self, Disk};
use super::process::{self, Process};
use super::referee::{Broken, Ledger, Promise};
use super::workload::WorkId;
use super::{Plant, Simulation};
use crate::Direction::ToHub;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Newcomer {
    Writer,
    Onlooker,
    /// It has a copy of this device's store.
    CopyOf(usize),
}

type Commit = (Arc<[ReplicaCommit]>, Responder<()>);

pub(super) struct Device {
    pub(super) process: Process,
    pub(super) app: App,
    pub(super) is_onlooker: bool,
    pub(super) principal: Principal,
    codec: Codec,
    pub(super) store: Disk,
    is_paged: bool,
    /// What has been written to the store, for each room.
    pub(super) ledgers: Vec<Ledger>,
    /// The saves of this opening, by room and ticket.
    pub(super) made: BTreeMap<(usize, Ticket), WorkId>,
    /// Each room's cursor, as of the last commit that the replica knows to be done.
    pub(super) cursors: Vec<Cursor>,
    opening: u64,
    job: Option<Job<Commit>>,
    timer: Option<Duration>,
    pub(super) end: Option<(usize, engine::Link)>,
    pub(super) offline_until: Duration,
    /// By direction.
    pub(super) blocked_until: [Duration; 2],
    /// How many seconds its clock is ahead.
    pub(super) skew: i64,
    /// When this opening last renewed its token, since the app last reauthorized it.
    pub(super) renewed_at: Option<Duration>,
    /// Whether its store has been told whom it belongs to.
    pub(super) has_owner: bool,
    /// A token provider that hangs.
    pub(super) unanswered: Option<Responder<Token, String>>,
    pub(super) fetched: Fetched,
    /// The rooms in which this opening watches presence, and whether it shows its own.
    pub(super) presence: BTreeMap<usize, bool>,
}

impl Device {
    pub(super) fn link(&self) -> Option<usize> {
        self.end.as_ref().map(|(link, _)| *link)
    }
}

impl Simulation {
    pub(super) fn add_device(&mut self, newcomer: Newcomer) -> Result<(), Broken> {
        let (index, rooms) = (self.devices.len(), self.plan.rooms.len());
        self.agenda.note(format_args!("device{index} appears: {newcomer:?}"));
        let original =
            if let Newcomer::CopyOf(original) = newcomer { Some(original) } else { None };
        let is_onlooker = original
            .map_or(newcomer == Newcomer::Onlooker, |original| self.devices[original].is_onlooker);
        self.referee.tally.copies += u64::from(original.is_some());
        let (principal, store, ledgers) = match original.map(|original| &self.devices[original]) {
            Some(other) => (other.principal.clone(), other.store.clone(), other.ledgers.clone()),
            None => (
                Principal::new(["ada", "bob"][index % 2]),
                Disk::default(),
                vec![Ledger::default(); rooms],
            ),
        };
        let inherited = ledgers.iter().flat_map(|ledger| ledger.entries.values());
        self.referee.copied_writers.extend(inherited.map(|entry| entry.id.writer));
        let codec = [Codec::Json, Codec::Protobuf][usize::from(self.random.u8(..8) > 0)];
        let (process, app, cursors, is_paged) = self.open(index, codec, &store, is_onlooker)?;
        let (made, offline_until, blocked_until) = Default::default();
        self.devices.push(Device {
            process,
            app,
            is_onlooker,
            principal,
            codec,
            store,
            is_paged,
            ledgers,
            made,
            cursors,
            opening: 0,
            job: None,
            timer: None,
            end: None,
            offline_until,
            blocked_until,
            skew: 0,
            renewed_at: None,
            has_owner: false,
            unanswered: None,
            fetched: Fetched::new(),
            presence: BTreeMap::new(),
        });
        self.run_device(index)
    }

    fn open(
        &mut self,
        device: usize,
        codec: Codec,
        store: &Disk,
        is_onlooker: bool,
    ) -> Result<(Process, App, Vec<Cursor>, bool), Broken> {
        let mut config = ReplicaConfig::default();
        (config.codec, config.limits) = (codec, self.plan.limits.clone());
        if self.plant == Some(Plant::EndlessQueue) {
            config.limits.queue_bytes = usize::MAX;
        }
        // Short writer ids keep a trace readable. They come in no particular order.
        self.referee.tally.openings += 1;
        let writer = match self.plant {
            Some(Plant::ReusedWriterId) => device as u64,
            _ => self.referee.tally.openings * 619 % 1009,
        };
        (config.writer, config.can_renew) = (Some(WriterId::from_random(writer)), true);
        config.timing.renewal = RENEWAL;
        config.cache_bytes = paging::replica_cache(self.plan.seed, self.referee.tally.openings);
        let is_paged = config.cache_bytes.is_some();
        self.referee.tally.paged_openings += u64::from(is_paged);
        let open = || {
            let mut replica = Replica::new(config, writer, store.store().replica_rooms()?);
            let cursors = self.plan.rooms.iter().map(|room| {
                let stored = store.load(room, is_paged)?;
                let cursor = stored.head.cursor;
                if is_onlooker {
                    Ok(cursor)
                } else {
                    replica.open_room(room, stored).map(|()| cursor)
                }
            });
            let cursors = cursors.collect::<Result<_, _>>()?;
            let process = Process::start(replica, self.hubs.len(), self.agenda.instant());
            let app = App::start(&process, &self.plan.rooms, is_onlooker);
            Ok((process, app, cursors, is_paged))
        };
        open().map_err(|error: StorageError| {
            Promise::NothingLost.broken(format!("device{device}: {error}"))
        })
    }

    pub(super) fn crash_device(&mut self, index: usize) -> Result<(), Broken> {
        self.agenda.note(format_args!("device{index} crashes"));
        self.referee.tally.crashes += 1;
        self.drop_link(index, &"the process is gone");
        let (codec, store) = (self.devices[index].codec, self.devices[index].store.clone());
        let opened = self.open(index, codec, &store, self.devices[index].is_onlooker)?;
        let device = &mut self.devices[index];
        (device.process, device.app, device.cursors, device.is_paged) = opened;
        device.store = store;
        (device.renewed_at, device.unanswered, device.presence) = Default::default();
        (device.made, device.job, device.opening) = (BTreeMap::new(), None, device.opening + 1);
        (0..self.plan.rooms.len()).try_for_each(|room| self.check_view(index, room))?;
        self.run_device(index)
    }

    pub(super) fn drop_link(&mut self, index: usize, cause: &dyn Display) {
        if let Some((link, end)) = self.devices[index].end.take() {
            self.agenda.note(format_args!("device{index} gives up link {link}: {cause}"));
            end.close(cause.to_string(), self.agenda.instant());
            self.cut(link);
        }
    }

    /// The time of day on a device's clock.
    pub(super) fn wall_of(&self, index: usize) -> SystemTime {
        let (skew, wall) = (self.devices[index].skew, self.agenda.wall());
        let off = Duration::from_secs(skew.unsigned_abs());
        if skew < 0 { wall - off } else { wall + off }
    }

    /// Gives the disk, the link and the app whatever the engine has for them.
    pub(super) fn run_device(&mut self, index: usize) -> Result<(), Broken> {
        let clock = (self.agenda.instant(), self.wall_of(index));
        loop {
            while let Some(effect) = self.devices[index].process.poll(clock.0) {
                self.carry_out(index, effect)?;
            }
            if self.plan.has_backend {
                self.predict_again(index);
            }
            self.run_app(index)?;
            while let Some((link, end)) = &self.devices[index].end
                && let Some(frame) = process::transmit(end, clock)
            {
                match frame {
                    Ok(frame) => self.send(*link, ToHub, frame)?,
                    Err(error) => self.drop_link(index, &error),
                }
            }
            if !self.devices[index].process.is_woken() {
                self.set_timer(index);
                return self.check_status(index);
            }
        }
    }

    fn carry_out(&mut self, index: usize, effect: Effect) -> Result<(), Broken> {
        match effect {
            Effect::Commit(commits, responder) => {
                self.devices[index].job = Some(Job::new((commits, responder)));
                self.next_device_step(index);
            }
            Effect::Load(room, responder) => {
                responder.send(self.devices[index].store.load(&room, self.devices[index].is_paged))
            }
            Effect::Blob(effect) => self.use_device_blobs(index, effect),
            Effect::Dial(dial) => self.dial(index, dial),
            Effect::FetchToken(need, responder) => self.provide_token(index, need, responder)?,
            other => unreachable!("no device is set up for {other:?}"),
        }
        Ok(())
    }

    fn dial(&mut self, index: usize, dial: Dial) {
        let (time, now, hub) =
            (self.agenda.now(), self.agenda.instant(), (dial.hub() + index) % self.hubs.len());
        if time < self.devices[index].offline_until || self.chance(100) {
            self.agenda.note(format_args!("device{index} cannot reach hub{hub}"));
            self.referee.tally.vain_dials += 1;
            self.last_traffic = self.last_traffic.max(time + Timing::default().silence);
            if self.random.u8(..4) > 0 {
                self.devices[index].process.inputs.dial_failed(dial, "refused".into(), now);
            }
        } else if let Some(end) = self.devices[index].process.inputs.connected(dial, now) {
            let credential = self.credential(index);
            let hub_end = self.hubs[hub].authority.connected(credential, now);
            self.devices[index].end = Some((self.links.len(), end));
            self.links.push(Link::new(index, self.devices[index].codec, (hub, hub_end), time));
        }
    }

    /// When the app ends a pause.
    fn reauthorize_at(&self, index: usize) -> Option<Duration> {
        let replica = self.devices[index].process.engine.replica();
        replica
            .redial_at()
            .filter(|_| replica.is_paused())
            .map(|instant| self.agenda.time_of(instant))
    }

    fn set_timer(&mut self, index: usize) {
        let asked =
            self.devices[index].process.deadline().map(|instant| self.agenda.time_of(instant));
        let next = asked.into_iter().chain(self.reauthorize_at(index)).min();
        if std::mem::replace(&mut self.devices[index].timer, next) != next {
            next.into_iter().for_each(|time| self.agenda.at(time, Event::DeviceTimer(index)));
        }
    }

    pub(super) fn device_timer(&mut self, index: usize) -> Result<(), Broken> {
        let time = self.agenda.now();
        if self.devices[index].timer.take_if(|timer| *timer == time).is_none() {
            return Ok(());
        }
        if self.reauthorize_at(index).is_some() {
            self.agenda.note(format_args!("the app reauthorizes device{index}"));
            self.referee.tally.pauses += 1;
            self.devices[index].process.engine.reauthorize(None);
            self.devices[index].renewed_at = None;
        }
        self.run_device(index)
    }

    fn next_device_step(&mut self, index: usize) {
        let delay = self.up_to(self.plan.disk_millis);
        self.agenda.after(delay, Event::DeviceDisk(index, self.devices[index].opening));
    }

    pub(super) fn device_disk(&mut self, index: usize, opening: u64) -> Result<(), Broken> {
        if opening != self.devices[index].opening {
            return Ok(());
        }
        if self.chance(self.plan.rates.crash) {
            return self.crash_device(index);
        }
        let Job { task: (commits, responder), result } =
            self.devices[index].job.take().expect("a step is due for a job");
        let Some(result) = result else {
            let (is_made, result) = self.write_luck();
            if is_made {
                commits.iter().try_for_each(|commit| self.write_replica(index, commit))?;
            }
            let result = result.or_else(|error| match self.plant {
                Some(Plant::SwallowedWriteError) => Ok(()),
                _ => Err(error),
            });
            self.devices[index].job =
                Some(Job { task: (commits, responder), result: Some(result) });
            self.next_device_step(index);
            return Ok(());
        };
        self.agenda.note(format_args!("device{index} hears of its commit: {result:?}"));
        let written = commits
            .iter()
            .filter_map(|commit| Some((self.find_room(&commit.room)?, commit.head.cursor)));
        let written: Vec<_> = written.collect();
        for (room, cursor) in written.iter().filter(|_| result.is_ok()) {
            self.devices[index].cursors[*room] = *cursor;
        }
        responder.send(result);
        self.run_device(index)?;
        written.iter().try_for_each(|(room, _)| self.check_confirmed(index, *room))
    }

    fn write_replica(&mut self, index: usize, commit: &ReplicaCommit) -> Result<(), Broken> {
        let (name, epoch) = (&commit.room, commit.head.cursor.epoch);
        self.agenda.note(format_args!("the disk of device{index} takes {name} at {epoch}"));
        match self.find_room(name) {
            Some(_) => self.record_commit(index, commit)?,
            None => self.devices[index].has_owner = true,
        }
        if self.find_room(name).is_none() && self.plant == Some(Plant::ForgottenOwner) {
            return Ok(());
        }
        let mut commit = commit.clone();
        self.plant.inspect(|plant| plant.tamper_with_replica_commit(&mut commit));
        self.devices[index].store.store().commit_replica(&commit);
        Ok(())
    }
}
