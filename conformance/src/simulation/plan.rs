//! What one run is like. Each leaves some faults out, since one that is always on hides others.

use std::fmt;
use std::time::Duration;

use fastrand::Rng;
use syncline_replica::Limits;
use syncline_wire::RoomName;

use super::faults::Fault;
use super::retention::Policy;

pub(super) struct Plan {
    pub(super) seed: u64,
    pub(super) rooms: Vec<RoomName>,
    pub(super) devices: usize,
    pub(super) hubs: usize,
    /// How many of a thousand commits the other hub is told of, even after the storm.
    pub(super) hints: u32,
    pub(super) limits: Limits,
    /// How long apps act and faults strike.
    pub(super) storm: Duration,
    pub(super) acts: usize,
    pub(super) faults: Vec<Fault>,
    pub(super) strikes: usize,
    pub(super) rates: Rates,
    /// How many frames the hub may have on their way to one replica.
    pub(super) window: usize,
    /// The longest step of a disk, in milliseconds.
    pub(super) disk_millis: u64,
    /// How many of a thousand jobs of a hub take as long, while the rest of it goes on.
    pub(super) slow_jobs: u32,
    /// How long a token lasts during the storm, if the hub checks tokens.
    pub(super) token_life: Option<Duration>,
    /// Whether there are a webhook and services, and devices predict their calls again.
    pub(super) has_backend: bool,
    pub(super) history: Option<Policy>,
}

/// Each is per mille.
#[derive(Clone, Copy, Debug)]
pub(super) struct Rates {
    pub(super) dropped: u32,
    pub(super) duplicated: u32,
    pub(super) delayed: u32,
    pub(super) reordered: u32,
    /// A read or a write fails.
    pub(super) disk_failure: u32,
    /// A write is made, and reported as failed.
    pub(super) unknown_result: u32,
    /// The process dies at a step of its disk.
    pub(super) crash: u32,
}

impl Plan {
    pub(super) fn draw(random: &mut Rng) -> Self {
        let mut rate = |most| if random.bool() { random.u32(..most) } else { 0 };
        let rates = Rates {
            dropped: rate(120),
            duplicated: rate(120),
            delayed: rate(120),
            reordered: rate(120),
            disk_failure: rate(150),
            unknown_result: rate(150),
            crash: rate(50),
        };
        let mut limits = Limits::default();
        for (limit, small) in [
            (&mut limits.log_bytes, 200..4000),
            (&mut limits.part_bytes, 700..1500),
            (&mut limits.batch_bytes, 1..1000),
            (&mut limits.in_flight_bytes, 1..2000),
            (&mut limits.backlog_bytes, 1..3000),
            (&mut limits.queue_bytes, 1000..8000),
            (&mut limits.detail_bytes, 0..1000),
            (&mut limits.watch_bytes, 0..600),
        ] {
            if random.bool() {
                *limit = random.usize(small);
            }
        }
        if random.u8(..4) == 0 {
            limits.saves_per_second = random.u32(2..10);
        }
        let room = |index| RoomName::new(&format!("room{index}")).expect("a valid name");
        Self {
            rooms: (0..random.usize(1..=3)).map(room).collect(),
            devices: random.usize(2..=4),
            seed: 0,
            hubs: 1,
            hints: 0,
            has_backend: false,
            history: None,
            limits,
            storm: Duration::from_secs(random.u64(2..60)),
            acts: random.usize(10..80),
            faults: Fault::ALL.into_iter().filter(|_| random.bool()).collect(),
            strikes: random.usize(..16),
            rates,
            window: [2, 64][random.usize(..2)],
            disk_millis: [1, 20, 400][random.usize(..3)],
            token_life: Some(Duration::from_secs(random.u64(1..30))).filter(|_| random.bool()),
            slow_jobs: [0, 100, 600][random.usize(..3)],
        }
    }

    /// Puts a second hub on the store.
    pub(super) fn share(&mut self, random: &mut Rng) {
        (self.hubs, self.hints) = (2, [0, 700, 1000][random.usize(..3)]);
        // A save takes four steps there, and each may wait for a lock.
        self.disk_millis = self.disk_millis.min(100);
    }
}

impl fmt::Debug for Plan {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { hubs, hints, storm, faults, rates, limits, token_life, history, .. } = self;
        write!(
            formatter,
            "{hubs} hubs, {hints}‰ of hints, for {storm:?}: {faults:?}, tokens for {token_life:?}, {history:?}, {rates:?}, {limits:?}"
        )
    }
}
