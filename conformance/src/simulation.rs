//! The shipped client, hub and mesh machines under every fault at once, on one thread and in virtual
//! time. A seed decides everything.

mod access;
mod agenda;
mod app;
mod blobs;
mod deliveries;
mod device;
mod disk;
mod ending;
mod faults;
mod hub;
mod mesh;
mod model;
mod network;
mod paging;
mod parts;
mod plan;
mod plant;
mod presence;
mod process;
mod referee;
mod retention;
mod services;
mod sharing;
mod store;
mod summary;
mod tally;
mod verdicts;
mod views;
mod watching;
mod workload;

use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;

use fastrand::Rng;

use self::access::Operator;
use self::agenda::{Agenda, Event};
use self::deliveries::Webhook;
use self::device::{Device, Newcomer};
use self::hub::Hub;
use self::mesh::MeshSimulation;
use self::network::Link;
use self::parts::PartsSimulation;
use self::plan::Plan;
pub use self::plant::Plant;
use self::referee::Referee;
pub use self::referee::{Broken, Promise};
use self::services::Services;
use self::store::Store;
pub use self::tally::Tally;

/// A run that broke a promise.
#[derive(Debug)]
pub struct Failure {
    /// Its seed.
    pub seed: u64,
    /// What went wrong.
    pub broken: Broken,
    /// Everything that happened until then, a line each.
    pub trace: Vec<String>,
}

/// Runs one seed, with a bug planted or without, and says how much it exercised.
pub fn simulate(seed: u64, plant: Option<Plant>) -> Result<Tally, Failure> {
    // Tracing is slow, so only a run that failed is run again with it.
    run(seed, plant, false).0.map_err(|broken| {
        let trace = trace(seed, plant).map_or_else(|failure| failure.trace, |(_, trace)| trace);
        Failure { seed, broken, trace }
    })
}

/// The same, with everything that happened.
pub fn trace(seed: u64, plant: Option<Plant>) -> Result<(Tally, Vec<String>), Failure> {
    match run(seed, plant, true) {
        (Ok(tally), trace) => Ok((tally, trace)),
        (Err(broken), trace) => Err(Failure { seed, broken, trace }),
    }
}

/// One seed in thirteen works on a room's past, and one in eleven has replicas of parts of a room. Of every five others, one is a mesh, and one has two hubs on a store. One in seven has a backend.
fn run(seed: u64, plant: Option<Plant>, is_traced: bool) -> (Result<Tally, Broken>, Vec<String>) {
    let has_past = seed % 13 == 12;
    if has_past || seed % 11 == 10 {
        let mut parts = PartsSimulation::new(seed, plant, (has_past, is_traced));
        return (guard(|| parts.run()), parts.trace.unwrap_or_default());
    }
    if seed % 5 == 4 {
        let mut mesh = MeshSimulation::new(seed, plant, is_traced);
        return (guard(|| mesh.run()), mesh.trace.unwrap_or_default());
    }
    let mut simulation = Simulation::new(seed, plant, is_traced);
    (guard(|| simulation.run()), simulation.agenda.take_trace())
}

fn guard(run: impl FnOnce() -> Result<Tally, Broken>) -> Result<Tally, Broken> {
    catch_unwind(AssertUnwindSafe(run)).unwrap_or_else(|panic| {
        let message = panic.downcast_ref::<String>().map(String::as_str);
        let message = message.or(panic.downcast_ref::<&str>().copied()).unwrap_or_default();
        Err(Promise::NoPanic.broken(message))
    })
}

struct Simulation {
    plan: Plan,
    plant: Option<Plant>,
    random: Rng,
    /// For all that is about history.
    curiosity: Rng,
    agenda: Agenda,
    hubs: Vec<Hub>,
    store: Store,
    operator: Operator,
    webhook: Webhook,
    services: Services,
    devices: Vec<Device>,
    links: Vec<Link>,
    referee: Referee,
    /// When the last frame other than a ping or a heartbeat was sent.
    last_traffic: Duration,
}

impl Simulation {
    fn new(seed: u64, plant: Option<Plant>, is_traced: bool) -> Self {
        let mut random = Rng::with_seed(seed);
        let (mut plan, agenda) = (Plan::draw(&mut random), Agenda::new(is_traced));
        (plan.seed, plan.has_backend) = (seed, seed.is_multiple_of(7));
        let mut curiosity = Rng::with_seed(!seed);
        plan.history = views::policy_of(seed, &mut curiosity);
        paging::limit_cache(&mut plan.limits, seed);
        if seed % 5 == 3 {
            plan.share(&mut random);
        }
        Self {
            hubs: (0..plan.hubs).map(|hub| Hub::new(&plan, hub, agenda.instant())).collect(),
            store: Store::default(),
            referee: Referee::new(plan.rooms.len()),
            operator: Operator::default(),
            webhook: Webhook::default(),
            services: Services::default(),
            devices: Vec::new(),
            links: Vec::new(),
            last_traffic: Duration::ZERO,
            plan,
            plant,
            random,
            curiosity,
            agenda,
        }
    }

    fn run(&mut self) -> Result<Tally, Broken> {
        self.agenda.note(format_args!("{:?}", self.plan));
        (0..self.plan.devices).try_for_each(|_| self.add_device(Newcomer::Writer))?;
        if self.random.bool() {
            self.add_device(Newcomer::Onlooker)?;
        }
        self.schedule_storm();
        self.schedule_views();
        self.doubt_history();
        (0..self.hubs.len()).for_each(|hub| self.agenda.at(Duration::ZERO, Event::HubTimer(hub)));
        while !self.has_settled()? {
            match self.agenda.next() {
                Event::Act => self.act()?,
                Event::View => self.ask_for_view()?,
                Event::Fault => self.inject_fault()?,
                Event::Calm => self.calm()?,
                Event::Arrival(arrival) => self.arrive(arrival)?,
                Event::Hangup(link, end) => self.hang_up(link, end)?,
                Event::DeviceTimer(device) => self.device_timer(device)?,
                Event::DeviceDisk(device, opening) => self.device_disk(device, opening)?,
                Event::HubTimer(hub) => self.hub_timer(hub)?,
                Event::HubJob(hub, life) => self.hub_job(hub, life)?,
                Event::HubDisk(hub, life) => self.hub_disk(hub, life)?,
            }
        }
        self.check_ending().map(|()| self.referee.tally.clone())
    }

    /// Whether something that happens `per_mille` times in a thousand happens now. After the storm,
    /// nothing does.
    fn chance(&mut self, per_mille: u32) -> bool {
        self.agenda.now() < self.plan.storm && self.random.u32(..1000) < per_mille
    }

    fn up_to(&mut self, millis: u64) -> Duration {
        Duration::from_micros(self.random.u64(..=millis * 1000))
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.trace.iter().try_for_each(|line| writeln!(formatter, "{line}"))?;
        write!(formatter, "seed {} failed: {}", self.seed, self.broken)
    }
}
