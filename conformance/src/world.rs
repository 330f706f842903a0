//! A hub, replicas and the links between them, on one thread and in virtual time.

mod disks;

use std::collections::{BTreeMap, VecDeque};
use std::time::{Duration, Instant, SystemTime};

use anyhow::bail;
use bytes::Bytes;
use syncline_replica::store::{HubTask, StorageError};
use syncline_replica::{
    Authority, Edit, EditError, Limits, LinkId, Principal, Replica, ReplicaConfig, Room, State,
    Ticket, Timing, Transmit,
};
use syncline_wire::RoomName;

use self::disks::{HubDisk, ReplicaDisk};

/// Which way a frame travels.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    /// From a replica.
    ToHub,
    /// From the hub.
    ToReplica,
}

/// One room, shared by replicas that appear when first named. Nothing happens unless a method
/// makes it, so a test can stop between any two steps.
#[derive(Debug)]
pub struct World {
    limits: Limits,
    room: RoomName,
    now: Instant,
    openings: u64,
    hub: Authority,
    hub_disk: HubDisk,
    devices: BTreeMap<String, Device>,
}

#[derive(Debug)]
struct Device {
    replica: Replica,
    disk: ReplicaDisk,
    link: Option<Link>,
}

#[derive(Debug)]
struct Link {
    id: LinkId,
    /// Indexed by [`Direction`].
    in_flight: [VecDeque<Bytes>; 2],
}

impl World {
    /// An empty world. Writer ids count up from `seed`, so earlier openings have lower ones.
    pub fn new(limits: Limits, seed: u64) -> Self {
        let now = Instant::now();
        Self {
            hub: Authority::new(limits.clone(), Timing::default(), now),
            hub_disk: HubDisk::default(),
            devices: BTreeMap::new(),
            room: RoomName::new("room").expect("a valid name"),
            openings: seed,
            limits,
            now,
        }
    }

    fn open(&mut self, name: &str, disk: ReplicaDisk) {
        let mut config = ReplicaConfig::default();
        config.limits = self.limits.clone();
        self.openings += 1;
        let mut replica = Replica::new(config, self.openings, Vec::new());
        replica.open_room(&self.room, disk.load()).expect("a replica reads what it wrote");
        self.devices.insert(name.to_owned(), Device { replica, disk, link: None });
    }

    fn device(&mut self, name: &str) -> &mut Device {
        if !self.devices.contains_key(name) {
            self.open(name, ReplicaDisk::default());
        }
        self.devices.get_mut(name).expect("just opened")
    }

    /// What a replica shows.
    pub fn room(&mut self, name: &str) -> &Room {
        let room = self.room.clone();
        self.device(name).replica.room(&room).expect("opened with the replica")
    }

    /// Makes a save, and stores it.
    pub fn save(&mut self, name: &str, edits: Vec<Edit>) -> Result<Ticket, EditError> {
        let room = self.room.clone();
        let ticket = self
            .device(name)
            .replica
            .edit(&room, |tx| edits.into_iter().try_for_each(|edit| tx.apply(edit)))?;
        self.store(name);
        Ok(ticket)
    }

    /// Commits what a replica has changed.
    pub fn store(&mut self, name: &str) {
        let now = self.now;
        let Device { replica, disk, .. } = self.device(name);
        while let Some(commits) = replica.poll_commit(now) {
            commits.iter().for_each(|commit| disk.commit(commit));
            replica.committed(Ok(()), now);
        }
        while replica.poll_event().is_some() {}
    }

    /// Runs the hub's storage work. With `fault`, commits report failure, and it says whether they
    /// were written all the same.
    pub fn store_hub(&mut self, fault: Option<bool>) {
        while self.hub.has_storage_work() {
            for task in self.hub.poll_storage(SystemTime::UNIX_EPOCH) {
                match task {
                    HubTask::Load(room) => self.hub.loaded(&room, Ok(self.hub_disk.load())),
                    HubTask::Commit(commit) => {
                        if fault != Some(false) {
                            self.hub_disk.commit(commit);
                        }
                        let result =
                            fault.map_or(Ok(()), |_| Err(StorageError::Failed("planted".into())));
                        self.hub.committed(&self.room, result);
                    }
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

    /// Restarts the hub from its disk.
    pub fn crash_hub(&mut self) {
        for name in self.names() {
            self.disconnect(&name);
        }
        self.hub = Authority::new(self.limits.clone(), Timing::default(), self.now);
    }

    fn names(&self) -> Vec<String> {
        self.devices.keys().cloned().collect()
    }

    /// Opens a link, unless the replica has one.
    pub fn connect(&mut self, name: &str) {
        if self.device(name).link.is_none() {
            let (id, now) = (self.hub.connected(Principal::default(), self.now), self.now);
            let device = self.device(name);
            device.replica.connected(now);
            device.link = Some(Link { id, in_flight: Default::default() });
        }
    }

    /// Cuts a replica's link, and loses what is in flight on it.
    pub fn disconnect(&mut self, name: &str) {
        let now = self.now;
        let device = self.device(name);
        if let Some(link) = device.link.take() {
            device.replica.disconnected("cut".into(), now);
            self.hub.disconnected(link.id);
        }
    }

    /// The frames in flight on a replica's link, after its sender has sent all that it can. A test
    /// may drop, repeat or reorder them.
    pub fn in_flight(&mut self, name: &str, direction: Direction) -> Option<&mut VecDeque<Bytes>> {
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
        loop {
            self.store(name);
            self.store_hub(None);
            if !self.deliver(name, Direction::ToHub)
                && !self.deliver(name, Direction::ToReplica)
                && !self.hub.has_storage_work()
            {
                return frames;
            }
            frames += 1;
        }
    }

    /// Connects a replica, syncs it and disconnects it. With `lost`, the link instead breaks once
    /// the hub has committed a save, before any more frames go that way.
    pub fn visit(&mut self, name: &str, lost: Option<Direction>) -> anyhow::Result<()> {
        self.connect(name);
        if let Some(lost) = lost {
            let decided = |world: &Self| {
                world.hub_disk.load().marks.iter().map(|mark| mark.through).sum::<u64>()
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
