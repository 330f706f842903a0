//! Replicas that hold parts of one room, while their selections and their rights change under faults. Some runs also work on
//! the room's [`past`].

mod checks;
mod hubs;
mod past;

use std::collections::{BTreeMap, VecDeque};
use std::fmt;
use std::time::{Duration, Instant, SystemTime};

use bytes::Bytes;
use fastrand::Rng;
use syncline_replica::store::MemoryStore;
use syncline_replica::{
    Access, Credential, EditError, Event, Limits, LinkId, Prefixes, Principal, Replica,
    ReplicaConfig, Ticket, Transmit,
};
use syncline_wire::native::Envelope;
use syncline_wire::{Codec, Handshake, RoomName, feature};

use self::checks::States;
use self::hubs::{Hub, Shared};
use self::past::Past;
use super::paging::Disk;
use super::referee::Broken;
use super::{Plant, Tally, paging};

const FOLDERS: [&str; 3] = ["a/", "b/", "c/"];

/// What a selection or a right may have: some lie within others, and one is the whole room.
const PREFIXES: [&str; 7] = ["a/", "b/", "c/", "a/v", "b/t", "c/v0", ""];

/// The last device knows nothing of parts, as one of the first release.
const DEVICES: usize = 4;
const OLD: usize = DEVICES - 1;

pub(super) struct PartsSimulation {
    seed: u64,
    random: Rng,
    plant: Option<Plant>,
    room: RoomName,
    limits: Limits,
    start: Instant,
    elapsed: Duration,
    /// How many of a thousand frames are lost, and as many are repeated and overtaken.
    trouble: u32,
    hubs: Vec<Hub>,
    shared: Shared,
    store: MemoryStore,
    backup: MemoryStore,
    states: States,
    has_past: bool,
    past: Past,
    devices: Vec<Device>,
    tally: Tally,
    pub(super) trace: Option<Vec<String>>,
}

struct Device {
    replica: Replica,
    disk: Disk,
    link: Option<Link>,
    offline_until: Duration,
    /// What its token stands for from its next check on.
    access: Access,
    /// Its stored saves, each with the text that it has put a word of its own into.
    saves: BTreeMap<Ticket, (String, String)>,
}

struct Link {
    hub: usize,
    id: LinkId,
    opened: Duration,
    /// What the hub has last been told that it may read.
    readable: Prefixes,
    /// When its frames were last taken from the hub, and what it could read then. A reply may have waited there since.
    drained: (Duration, Prefixes),
    /// To the hub, and from it.
    frames: [VecDeque<Bytes>; 2],
}

impl PartsSimulation {
    pub(super) fn new(
        seed: u64,
        plant: Option<Plant>,
        (has_past, is_traced): (bool, bool),
    ) -> Self {
        let (mut random, mut limits, start) =
            (Rng::with_seed(seed), Limits::default(), Instant::now());
        if random.bool() {
            limits.log_bytes = random.usize(200..4000);
        }
        if random.bool() {
            limits.batch_bytes = random.usize(1..600);
        }
        paging::limit_cache(&mut limits, seed);
        let (store, backup, states, devices, tally, elapsed, hubs, shared) = Default::default();
        Self {
            trouble: [0, 20, 80][random.usize(..3)],
            past: Past::new(has_past.then_some(&mut random)),
            has_past,
            hubs,
            shared,
            room: "room".parse().expect("a name"),
            trace: is_traced.then(Vec::new),
            seed,
            random,
            plant,
            limits,
            start,
            elapsed,
            store,
            backup,
            states,
            devices,
            tally,
        }
    }

    pub(super) fn run(&mut self) -> Result<Tally, Broken> {
        let hubs = if self.has_past && self.seed.is_multiple_of(3) { 2 } else { 1 };
        self.start_hubs(hubs);
        for device in 0..DEVICES {
            let (disk, link, saves, offline_until) = Default::default();
            let (replica, access) = (self.open(&disk), self.draw_access(device));
            self.devices.push(Device { replica, disk, link, offline_until, access, saves });
        }
        for _ in 0..self.random.usize(50..600) {
            let device = self.random.usize(..DEVICES);
            self.act(device);
            self.elapsed += Duration::from_millis(self.random.u64(..300));
            self.step(false)?;
        }
        self.trouble = 0;
        for _ in 0..if self.has_past { 200 } else { 400 } {
            self.elapsed += Duration::from_millis(500);
            self.step(true)?;
        }
        if self.has_past {
            self.check_past_ending()?;
        }
        (0..DEVICES).try_for_each(|device| self.check_ending(device)).map(|()| self.tally.clone())
    }

    fn now(&self) -> Instant {
        self.start + self.elapsed
    }

    fn wall(&self) -> SystemTime {
        SystemTime::UNIX_EPOCH + Duration::from_secs(1_780_000_000) + self.elapsed
    }

    fn note(&mut self, line: fmt::Arguments<'_>) {
        let time = self.elapsed.as_secs_f64();
        self.trace.iter_mut().for_each(|trace| trace.push(format!("{time:8.3}  {line}")));
    }

    fn draw_prefixes(&mut self, fewest: usize) -> Vec<&'static str> {
        (0..self.random.usize(fewest..4))
            .map(|_| PREFIXES[self.random.usize(..PREFIXES.len())])
            .collect()
    }

    fn draw_access(&mut self, device: usize) -> Access {
        let (access, room) = (Access::new(Principal::new(format!("device{device}"))), || {
            "room".parse().expect("a pattern")
        });
        if self.has_past && device == past::OWNER {
            let all = || "*".parse().expect("a pattern");
            return access.write(all()).own(all());
        }
        let access =
            self.draw_prefixes(0).into_iter().fold(access, |it, keys| it.read_keys(room(), keys));
        self.draw_prefixes(1).into_iter().fold(access, |it, keys| it.write_keys(room(), keys))
    }

    fn open(&mut self, disk: &Disk) -> Replica {
        let mut config = ReplicaConfig::default();
        (config.limits, config.token) = (self.limits.clone(), "token".parse().ok());
        self.tally.openings += 1;
        config.cache_bytes = paging::replica_cache(self.seed, self.tally.openings);
        let (is_paged, rooms) = (config.cache_bytes.is_some(), disk.store().replica_rooms());
        self.tally.paged_openings += u64::from(is_paged);
        let mut replica = Replica::new(config, self.random.u64(..), rooms.expect("it was stored"));
        disk.load(&self.room, is_paged)
            .and_then(|room| replica.open_room(&self.room, room))
            .expect("it was stored");
        replica
    }

    fn act(&mut self, device: usize) {
        match self.random.u32(..100) {
            0..50 if self.has_past => self.save_tokens(device),
            68.. if self.has_past => self.act_on_past(device),
            0..50 => self.save(device),
            50..58 if device != OLD => {
                let keys = Prefixes::from_iter(self.draw_prefixes(0));
                self.note(format_args!("device{device} selects {keys:?}"));
                self.devices[device].replica.select_keys(&self.room, keys).expect("they are few");
                self.tally.selections += 1;
            }
            58..61 => {
                let access = self.draw_access(device);
                self.note(format_args!("device{device} gets {:?}", access.rights));
                self.devices[device].access = access;
                self.hubs.iter_mut().for_each(|hub| hub.authority.check_tokens_again());
                self.past.rights_changed(device);
                self.tally.changes_of_rights += 1;
            }
            61..63 => self.disconnect(device),
            63..65 => self.crash_device(device),
            65 => self.crash_hub(),
            66 => {
                self.backup = self.store.clone();
                self.past.back_up();
            }
            67 if self.random.u8(..3) == 0 => {
                self.note(format_args!("the hub is restored"));
                self.store = self.backup.clone();
                self.tally.restores += 1;
                self.shared.restore();
                self.past.restore();
                self.crash_hub();
            }
            _ => {}
        }
    }

    /// Every value names its folder, so that a search of a frame's bytes finds it.
    fn save(&mut self, device: usize) {
        let [first, second] = [(); 2].map(|()| FOLDERS[self.random.usize(..FOLDERS.len())]);
        let (text, word) = (format!("{first}t"), format!("[{}]", self.random.u64(..)));
        let slot = self.random.u8(..2);
        let [one, other] = [slot, 1 - slot].map(|slot| format!("{second}v{slot}"));
        let (more, wall) = (self.random.u8(..6), self.wall());
        let replica = &mut self.devices[device].replica;
        replica.set_wall_clock(wall);
        let made: Result<_, EditError> = replica.edit(&self.room, |tx| {
            tx.text(&text)?.insert(0, &word)?;
            match more {
                0 | 1 => tx.put(&one, &format!("<{second}>{word}")),
                2 => tx.delete(&one),
                3 => tx.move_cell(&one, &other),
                _ => Ok(()),
            }
        });
        self.note(format_args!(
            "device{device} puts {word} in {text}, and does {more} to {one}: {made:?}"
        ));
        if let Ok(ticket) = made {
            self.devices[device].saves.insert(ticket, (text, word));
            self.store_device(device);
        }
    }

    fn disconnect(&mut self, device: usize) {
        let now = self.now();
        if let Some(link) = self.devices[device].link.take() {
            self.note(format_args!("device{device} loses its link"));
            self.hubs[link.hub].authority.disconnected(link.id);
            self.devices[device].replica.disconnected("it was cut".into(), now);
        }
    }

    fn crash_device(&mut self, device: usize) {
        self.disconnect(device);
        self.note(format_args!("device{device} crashes"));
        let disk = std::mem::take(&mut self.devices[device].disk);
        (self.devices[device].replica, self.devices[device].disk) = (self.open(&disk), disk);
        self.tally.crashes += 1;
        self.ask_again(device);
    }

    fn crash_hub(&mut self) {
        (0..DEVICES).for_each(|device| self.disconnect(device));
        self.note(format_args!("the hubs start again"));
        self.start_hubs(self.hubs.len());
    }

    fn store_device(&mut self, device: usize) {
        let (now, Device { replica, disk, .. }) = (self.now(), &mut self.devices[device]);
        while let Some(commits) = replica.poll_commit(now) {
            commits.iter().for_each(|commit| disk.store().commit_replica(commit));
            replica.committed(Ok(()), now);
        }
        while let Some(event) = replica.poll_event() {
            self.tally.replacements += u64::from(matches!(event, Event::Replaced { .. }));
            if let Event::Replied { id, reply } = event {
                self.past.replies.push((device, id, reply));
            }
        }
    }

    /// Until it is calm, each part of the world gets its turn only now and then.
    fn step(&mut self, is_calm: bool) -> Result<(), Broken> {
        self.wake_hubs();
        for device in 0..DEVICES {
            if (is_calm || self.random.bool()) && self.devices[device].offline_until <= self.elapsed
            {
                self.run_link(device, is_calm)?;
            }
            // A reply is judged before anything else can happen.
            if is_calm || self.random.bool() || self.has_past {
                self.store_device(device);
                self.check_exact(device)?;
                self.take_replies()?;
            }
        }
        (0..self.hubs.len()).try_for_each(|hub| self.run_hub(hub, is_calm))
    }

    fn run_link(&mut self, device: usize, is_calm: bool) -> Result<(), Broken> {
        let (now, wall) = (self.now(), self.wall());
        let Device { replica, link, access, .. } = &mut self.devices[device];
        let link = link.get_or_insert_with(|| {
            replica.connected(now);
            let hub = if self.hubs.len() > 1 { self.random.usize(..2) } else { 0 };
            let id = self.hubs[hub].authority.connected(Credential::Token(None), now);
            Link {
                hub,
                id,
                opened: self.elapsed,
                drained: (self.elapsed, Prefixes::none()),
                readable: Prefixes::none(),
                frames: Default::default(),
            }
        });
        let (hub, id) = (link.hub, link.id);
        if self.hubs[hub].authority.poll_token(id).is_some() {
            link.readable = access.rights.readable(&self.room);
            let is_wide = self.plant == Some(Plant::WideTokens);
            let access = if is_wide {
                access.clone().read("*".parse().expect("a pattern"))
            } else {
                access.clone()
            };
            self.hubs[hub].authority.checked(id, Ok(access), now, wall);
        }
        let mut is_sound = replica.next_deadline().is_none_or(|at| at > now)
            || replica.handle_timeout(now).is_ok();
        while is_sound
            && let Some(frame) = self.devices[device].replica.poll_transmit(now).transpose()
        {
            is_sound = frame.map(|frame| self.send(device, 0, frame)).is_ok();
        }
        while is_sound
            && self.hubs[hub].authority.wants_input(id)
            && let Some(frame) = self.next_frame(device, 0, is_calm)
        {
            self.hubs[hub].authority.receive(id, frame, now);
        }
        while is_sound && let Some(transmit) = self.hubs[hub].authority.poll_transmit(id) {
            match transmit {
                Transmit::Frame(frame, _) => {
                    self.check_frame(device, &frame)?;
                    self.send(device, 1, frame);
                }
                Transmit::Close(_) => is_sound = false,
            }
        }
        if let Some(link) = &mut self.devices[device].link {
            link.drained = (self.elapsed, link.readable.clone());
        }
        while is_sound && let Some(frame) = self.next_frame(device, 1, is_calm) {
            is_sound = self.devices[device].replica.receive(frame, now).is_ok();
        }
        if !is_sound {
            self.disconnect(device);
        }
        Ok(())
    }

    fn send(&mut self, device: usize, direction: usize, mut frame: Bytes) {
        if let Some(mut handshake) = Handshake::decode(&frame).ok().filter(|_| device == OLD) {
            handshake.features.retain(|name| name != feature::SELECTIONS);
            frame = handshake.encode();
        }
        if let (Some(plant), Ok(mut envelope)) =
            (self.plant, Codec::Protobuf.decode::<Envelope>(frame.clone()))
            && (plant == Plant::EmptyExcerpts || self.has_past)
            && plant.tamper_with_frame(&mut envelope)
        {
            frame = Codec::Protobuf.encode(&envelope);
        }
        let [is_lost, is_repeated, is_astray] =
            [(); 3].map(|()| self.random.u32(..1000) < self.trouble);
        let Some(link) = &mut self.devices[device].link else { return };
        let frames = &mut link.frames[direction];
        for _ in 0..usize::from(!is_lost) + usize::from(is_repeated) {
            frames.insert(
                if is_astray { self.random.usize(..=frames.len()) } else { frames.len() },
                frame.clone(),
            );
        }
    }

    fn next_frame(&mut self, device: usize, direction: usize, is_calm: bool) -> Option<Bytes> {
        let link =
            self.devices[device].link.as_mut().filter(|_| is_calm || self.random.u8(..8) > 0)?;
        let frame = link.frames[direction].pop_front()?;
        if self.trace.is_some() {
            let (arrow, envelope) =
                (["->", "<-"][direction], Codec::Protobuf.decode::<Envelope>(frame.clone()).ok());
            self.note(format_args!("device{device} {arrow} hub: {envelope:?}"));
        }
        Some(frame)
    }
}
