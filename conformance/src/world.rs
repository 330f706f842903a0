//! A hub, replicas and the links between them, on one thread and in virtual time.

use std::collections::{BTreeMap, VecDeque};
use std::time::{Duration, Instant, SystemTime};

use anyhow::bail;
use bytes::Bytes;
use syncline_replica::store::{HubTask, MemoryStore, StorageError};
use syncline_replica::{
    Authority, Edit, EditError, Event, HubWork, Limits, LinkId, Principal, Replica, ReplicaConfig,
    Retention, Room, Rules, State, Terms, Ticket, Timing, Transmit,
};
use syncline_wire::native::{Envelope, KindSet, RoomFrame, WriterId};
use syncline_wire::{Codec, RoomName};

/// Which way a frame travels.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    /// From a replica.
    ToHub,
    /// From the hub.
    ToReplica,
}

/// One room, shared by replicas that appear when first named. Nothing happens unless a method
/// makes it, so a test can stop between any two steps. A replica's name, up to any `#`, is its principal.
#[derive(Debug)]
pub struct World {
    limits: Limits,
    rules: Rules,
    retention: Retention,
    room: RoomName,
    start: Instant,
    now: Instant,
    openings: u64,
    hub: Authority,
    hub_disk: MemoryStore,
    devices: BTreeMap<String, Device>,
    /// For the replicas that do not have all.
    kinds: BTreeMap<String, KindSet>,
}

#[derive(Debug)]
struct Device {
    replica: Replica,
    disk: MemoryStore,
    link: Option<Link>,
    events: Vec<Event>,
    /// What its clock showed when the world began.
    wall_start: SystemTime,
}

/// A replica's link to the hub.
#[derive(Debug)]
pub struct Link {
    id: LinkId,
    /// Indexed by [`Direction`].
    in_flight: [VecDeque<Bytes>; 2],
}

/// Some day in 2026.
fn wall_start() -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::from_secs(1_780_000_000)
}

impl World {
    /// An empty world. Writer ids count up from `seed`, so earlier openings have lower ones.
    pub fn new(limits: Limits, seed: u64) -> Self {
        let now = Instant::now();
        Self {
            hub: Authority::new(limits.clone(), Timing::default(), now),
            hub_disk: MemoryStore::default(),
            devices: BTreeMap::new(),
            kinds: BTreeMap::new(),
            room: RoomName::new("room").expect("a valid name"),
            openings: seed,
            rules: Rules::new(),
            retention: Retention::None,
            limits,
            start: now,
            now,
        }
    }

    /// Restarts the hub with an app's rules.
    #[must_use]
    pub fn with_rules(mut self, rules: Rules) -> Self {
        self.rules = rules;
        self.crash_hub();
        self
    }

    /// Restarts the hub so that it keeps history.
    #[must_use]
    pub fn with_history(mut self, retention: Retention) -> Self {
        self.retention = retention;
        self.crash_hub();
        self
    }

    /// The hub's machine.
    pub fn hub(&mut self) -> &mut Authority {
        &mut self.hub
    }

    /// The hub's store. A clone is a backup.
    pub fn hub_disk(&self) -> &MemoryStore {
        &self.hub_disk
    }

    /// Restarts the hub from a backup.
    pub fn restore_hub(&mut self, backup: MemoryStore) {
        self.hub_disk = backup;
        self.crash_hub();
    }

    /// The time on the hub's clock.
    pub fn wall(&self) -> SystemTime {
        wall_start() + (self.now - self.start)
    }

    /// Sets a replica's clock.
    pub fn set_clock(&mut self, name: &str, time: SystemTime) {
        self.device(name).wall_start = time - (self.now - self.start);
    }

    /// A replica's machine, and the room's name.
    pub fn replica(&mut self, name: &str) -> (&mut Replica, RoomName) {
        let room = self.room.clone();
        (&mut self.device(name).replica, room)
    }

    /// A replica's store.
    pub fn disk(&mut self, name: &str) -> &MemoryStore {
        &self.device(name).disk
    }

    /// What a replica has told its app since the last call, or since it was opened.
    pub fn events(&mut self, name: &str) -> Vec<Event> {
        let Device { replica, events, .. } = self.device(name);
        events.drain(..).chain(std::iter::from_fn(|| replica.poll_event())).collect()
    }

    fn open(&mut self, name: &str, disk: MemoryStore) {
        let mut config = ReplicaConfig::default();
        config.limits = self.limits.clone();
        config.kinds = self.kinds.get(name).copied().unwrap_or_else(KindSet::all);
        self.openings += 1;
        config.writer = Some(WriterId::from_random(self.openings));
        let mut replica = Replica::new(config, self.openings, Vec::new());
        let opened =
            disk.load_replica(&self.room).and_then(|room| replica.open_room(&self.room, room));
        opened.expect("a replica reads what it wrote");
        let wall_start = self.devices.get(name).map_or(wall_start(), |device| device.wall_start);
        let device = Device { replica, disk, link: None, events: Vec::new(), wall_start };
        self.devices.insert(name.to_owned(), device);
    }

    fn device(&mut self, name: &str) -> &mut Device {
        if !self.devices.contains_key(name) {
            self.open(name, MemoryStore::default());
        }
        let device = self.devices.get_mut(name).expect("just opened");
        device.replica.set_wall_clock(device.wall_start + (self.now - self.start));
        device
    }

    /// What a replica shows.
    pub fn room(&mut self, name: &str) -> &Room {
        let room = self.room.clone();
        self.device(name).replica.room(&room).expect("opened with the replica")
    }

    /// Makes a save, and stores it.
    pub fn save(&mut self, name: &str, edits: Vec<Edit>) -> Result<Ticket, EditError> {
        self.save_with(name, Terms::default(), edits)
    }

    /// The same on other terms.
    pub fn save_with(
        &mut self,
        name: &str,
        terms: Terms,
        edits: Vec<Edit>,
    ) -> Result<Ticket, EditError> {
        let (replica, room) = self.replica(name);
        let ticket = replica
            .edit_with(&room, terms, |tx| edits.into_iter().try_for_each(|edit| tx.apply(edit)))?;
        self.store(name);
        Ok(ticket)
    }

    /// Commits what a replica has changed.
    pub fn store(&mut self, name: &str) {
        let now = self.now;
        let Device { replica, disk, events, .. } = self.device(name);
        while let Some(commits) = replica.poll_commit(now) {
            commits.iter().for_each(|commit| disk.commit_replica(commit));
            replica.committed(Ok(()), now);
        }
        events.extend(std::iter::from_fn(|| replica.poll_event()));
    }

    /// Runs the hub's storage work. With `fault`, commits report failure, and it says whether they
    /// were written all the same.
    pub fn store_hub(&mut self, fault: Option<bool>) {
        while self.hub.has_storage_work() {
            let work = self.hub.poll_work(self.now, self.wall());
            for task in Vec::from_iter(work.into_iter().filter_map(|work| self.run_jobs(work))) {
                match task {
                    HubTask::Load(room) => self.hub.loaded(&room, self.hub_disk.load_hub(&room)),
                    HubTask::List => self.hub.listed(self.hub_disk.hub_rooms()),
                    HubTask::Commit(commit) => {
                        if fault != Some(false) {
                            self.hub_disk.commit_hub(&commit);
                        }
                        let result =
                            fault.map_or(Ok(()), |_| Err(StorageError::Failed("planted".into())));
                        self.hub.committed(&self.room, result);
                    }
                    _ => unreachable!("the hub has its store to itself"),
                }
            }
        }
    }

    fn run_jobs(&mut self, mut work: HubWork) -> Option<HubTask> {
        loop {
            match work {
                HubWork::Store(task) => return Some(task),
                HubWork::Run(job) => {
                    let result = job.run_with(&self.hub_disk);
                    // A job catches its panics, and the room would recover from them unnoticed.
                    let failure = result.failure().map(|(_, error)| error.to_string());
                    assert!(
                        !failure.is_some_and(|it| it.contains("panicked")),
                        "a job has panicked"
                    );
                    work = self.hub.finished(result)?
                }
            }
        }
    }

    /// Restarts a replica from its disk.
    pub fn crash(&mut self, name: &str) {
        self.disconnect(name);
        let disk = std::mem::take(&mut self.device(name).disk);
        self.open(name, disk);
    }

    /// Restarts a replica as a version that has these kinds of cell.
    pub fn set_kinds(&mut self, name: &str, kinds: KindSet) {
        self.kinds.insert(name.to_owned(), kinds);
        self.crash(name);
    }

    /// Opens a copy of a replica's disk under another name.
    pub fn copy(&mut self, name: &str, copy: &str) {
        let disk = self.disk(name).clone();
        self.open(copy, disk);
    }

    /// Restarts the hub from its disk.
    pub fn crash_hub(&mut self) {
        for name in self.names() {
            self.disconnect(&name);
        }
        let hub = Authority::new(self.limits.clone(), Timing::default(), self.now);
        self.hub = hub.with_rules(self.rules.clone()).with_history(self.retention);
    }

    fn names(&self) -> Vec<String> {
        self.devices.keys().cloned().collect()
    }

    /// Opens a link, unless the replica has one.
    pub fn connect(&mut self, name: &str) {
        if self.device(name).link.is_none() {
            let (id, now) = (
                self.hub
                    .connected(Principal::new(name.split('#').next().unwrap_or(name)), self.now),
                self.now,
            );
            let device = self.device(name);
            device.replica.connected(now);
            device.link = Some(Link { id, in_flight: Default::default() });
        }
    }

    /// Cuts a replica's link, and loses what is in flight on it.
    pub fn disconnect(&mut self, name: &str) {
        if let Some(link) = self.abandon(name) {
            self.hub.disconnected(link.id);
        }
    }

    /// Has a replica give up its link without the hub noticing.
    pub fn abandon(&mut self, name: &str) -> Option<Link> {
        let now = self.now;
        let device = self.device(name);
        device.link.take().inspect(|_| device.replica.disconnected("cut".into(), now))
    }

    /// Delivers to the hub what was in flight on such a link.
    pub fn deliver_late(&mut self, link: &mut Link) {
        for frame in link.in_flight[Direction::ToHub as usize].drain(..) {
            self.hub.receive(link.id, frame, self.now);
        }
    }

    /// The frames in flight on a replica's link, after its sender has sent all that it can. A test
    /// may drop, repeat or reorder them.
    pub fn in_flight(&mut self, name: &str, direction: Direction) -> Option<&mut VecDeque<Bytes>> {
        self.device(name);
        let Device { replica, link, .. } = self.devices.get_mut(name)?;
        let link = link.as_mut()?;
        let is_open = loop {
            let next = match direction {
                Direction::ToHub => replica.poll_transmit(self.now).map_err(drop),
                Direction::ToReplica => match self.hub.poll_transmit(link.id) {
                    Some(Transmit::Frame(frame, _)) => Ok(Some(frame)),
                    Some(Transmit::Close(_)) => Err(()),
                    None => Ok(None),
                },
            };
            match next {
                Ok(Some(frame)) => link.in_flight[direction as usize].push_back(frame),
                other => break other.is_ok(),
            }
        };
        if !is_open {
            self.disconnect(name);
        }
        Some(&mut self.device(name).link.as_mut()?.in_flight[direction as usize])
    }

    /// Delivers one frame. Returns `false` if there is none.
    pub fn deliver(&mut self, name: &str, direction: Direction) -> bool {
        let Some(frame) = self.in_flight(name, direction).and_then(VecDeque::pop_front) else {
            return false;
        };
        let now = self.now;
        let Device { replica, link, .. } = self.device(name);
        match (direction, link.as_ref().map(|link| link.id)) {
            (Direction::ToHub, Some(id)) => self.hub.receive(id, frame, now),
            _ if replica.receive(frame, now).is_err() => self.disconnect(name),
            _ => {}
        }
        true
    }

    /// Tells a link's receiver that part of a long frame has arrived.
    pub fn deliver_part(&mut self, name: &str, direction: Direction) {
        let now = self.now;
        let Device { replica, link, .. } = self.device(name);
        match (direction, link.as_ref().map(|link| link.id)) {
            (Direction::ToHub, Some(id)) => self.hub.receiving(id, now),
            _ => replica.receiving(now),
        }
    }

    /// Lets time pass.
    pub fn wait(&mut self, time: Duration) {
        self.now += time;
        self.hub.handle_timeout(self.now);
        for name in self.names() {
            let now = self.now;
            if self.device(&name).replica.handle_timeout(now).is_err() {
                self.disconnect(&name);
            }
        }
    }

    /// Runs a replica's link, without faults and without letting time pass, until it is quiet.
    /// Returns how many frames that took.
    pub fn exchange(&mut self, name: &str) -> usize {
        let mut frames = 0;
        while self.step(name).is_some() {
            frames += 1;
        }
        frames
    }

    /// Stores what both ends have, and delivers one frame. If that is about the room, it is returned.
    pub fn step(&mut self, name: &str) -> Option<Option<RoomFrame>> {
        loop {
            self.store(name);
            self.store_hub(None);
            for direction in [Direction::ToHub, Direction::ToReplica] {
                let Some(frame) = self.in_flight(name, direction)?.front().cloned() else {
                    continue;
                };
                self.deliver(name, direction);
                return Some(match Codec::Protobuf.decode(frame) {
                    Ok(Envelope::Room { frame, .. }) => Some(frame),
                    _ => None,
                });
            }
            if !self.hub.has_storage_work() {
                return None;
            }
        }
    }

    /// Connects a replica, syncs it and disconnects it. With `lost`, the link instead breaks once
    /// the hub has committed a save, before any more frames go that way.
    pub fn visit(&mut self, name: &str, lost: Option<Direction>) -> anyhow::Result<()> {
        self.connect(name);
        if let Some(lost) = lost {
            let decided = |world: &Self| {
                let marks = world.hub_disk.load_hub(&world.room).unwrap_or_default().marks;
                marks.iter().map(|mark| mark.through).sum::<u64>()
            };
            let before = decided(self);
            while decided(self) == before {
                if !self.deliver(name, Direction::ToHub) && !self.deliver(name, lost) {
                    bail!("{name} had no save to send");
                }
                self.store(name);
                self.store_hub(None);
            }
        } else {
            self.exchange(name);
            if !self.is_synced(name) {
                bail!("{name} did not sync: {:?}", self.device(name).replica.status());
            }
        }
        self.disconnect(name);
        Ok(())
    }

    /// Whether a replica's status says that it is synced.
    pub fn is_synced(&mut self, name: &str) -> bool {
        self.device(name).replica.status().state == State::Synced
    }
}
