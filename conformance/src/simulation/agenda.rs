//! Virtual time, what is due in it, and the record of what has happened.

use std::collections::BTreeMap;
use std::fmt;
use std::time::{Duration, Instant, SystemTime};

use super::network::Arrival;
use crate::Direction;

pub(super) enum Event {
    /// An app does something.
    Act,
    /// One looks at the past.
    View,
    Fault,
    /// The faults stop.
    Calm,
    Arrival(Arrival),
    /// The end of a link that frames in this direction reach learns that it is closed.
    Hangup(usize, Direction),
    DeviceTimer(usize),
    /// The disk of a device takes a step, if that is still in the same opening.
    DeviceDisk(usize, u64),
    HubTimer(usize),
    /// The same for a hub.
    HubDisk(usize, u64),
    HubJob(usize, u64),
}

pub(super) struct Agenda {
    /// Only differences between instants matter, so this may be the real one.
    start: Instant,
    now: Duration,
    events: BTreeMap<(Duration, u64), Event>,
    scheduled: u64,
    trace: Option<Vec<String>>,
}

impl Agenda {
    pub(super) fn new(is_traced: bool) -> Self {
        let (start, trace) = (Instant::now(), is_traced.then(Vec::new));
        Self { start, now: Duration::ZERO, events: BTreeMap::new(), scheduled: 0, trace }
    }

    pub(super) fn now(&self) -> Duration {
        self.now
    }

    pub(super) fn instant(&self) -> Instant {
        self.start + self.now
    }

    pub(super) fn time_of(&self, instant: Instant) -> Duration {
        instant.duration_since(self.start).max(self.now)
    }

    /// The true time of day.
    pub(super) fn wall(&self) -> SystemTime {
        SystemTime::UNIX_EPOCH + Duration::from_secs(1_780_000_000) + self.now
    }

    pub(super) fn at(&mut self, time: Duration, event: Event) {
        self.scheduled += 1;
        self.events.insert((time, self.scheduled), event);
    }

    pub(super) fn after(&mut self, delay: Duration, event: Event) {
        self.at(self.now + delay, event);
    }

    pub(super) fn next(&mut self) -> Event {
        let ((time, _), event) = self.events.pop_first().expect("the hub's timer is always due");
        self.now = time;
        event
    }

    pub(super) fn is_traced(&self) -> bool {
        self.trace.is_some()
    }

    pub(super) fn note(&mut self, line: fmt::Arguments<'_>) {
        if let Some(trace) = &mut self.trace {
            trace.push(format!("{:10.6}  {line}", self.now.as_secs_f64()));
        }
    }

    pub(super) fn take_trace(&mut self) -> Vec<String> {
        self.trace.take().unwrap_or_default()
    }
}
