//! Links that drop, repeat, delay and reorder frames.

use std::collections::BTreeMap;
use std::time::Duration;

use bytes::Bytes;
use futures_util::FutureExt;
use syncline_replica::LinkId;
use syncline_wire::native::{Envelope, RoomFrame, Verdict};
use syncline_wire::{Codec, Epoch, RoomName};

use super::Simulation;
use super::access::Span;
use super::agenda::Event;
use super::referee::{Broken, Promise};
use super::sharing::Asked;
use super::summary::Summary;
use crate::Direction::{self, ToHub, ToReplica};

/// How long a frame waits for a receiver that is behind its disk.
const BACKPRESSURE: Duration = Duration::from_millis(10);

pub(super) struct Link {
    pub(super) device: usize,
    pub(super) codec: Codec,
    pub(super) hub: usize,
    pub(super) opened: Duration,
    pub(super) asked: Asked,
    /// `None` once the hub has let go of it.
    pub(super) hub_end: Option<LinkId>,
    is_cut: bool,
    /// These are by direction.
    pub(super) in_flight: [usize; 2],
    last_arrival: [Duration; 2],
    /// The frames that have arrived, and wait for their receiver.
    waiting: [Vec<Arrival>; 2],
    is_in_order: bool,
    /// The latest epoch of each room that the replica has been told, while frames came in order.
    pub(super) heard: BTreeMap<RoomName, Epoch>,
    /// The last token that the hub checked.
    pub(super) token: Option<Span>,
    /// Whether the first was not the device's owner's.
    pub(super) is_strangers: bool,
    /// By direction, the parts so far of a long frame that is being sent.
    pub(super) unfinished: [Vec<u8>; 2],
}

#[derive(Clone)]
pub(super) struct Arrival {
    link: usize,
    direction: Direction,
    /// Without a frame, it only has the receiver look at what waits.
    frame: Option<(Bytes, Vec<(RoomName, Epoch)>)>,
}

impl Link {
    pub(super) fn new(
        device: usize,
        codec: Codec,
        (hub, hub_end): (usize, LinkId),
        opened: Duration,
    ) -> Self {
        let (in_flight, last_arrival, waiting, heard) = Default::default();
        let hub_end = Some(hub_end);
        Self {
            device,
            codec,
            hub,
            opened,
            asked: Asked::default(),
            hub_end,
            token: None,
            is_strangers: false,
            unfinished: Default::default(),
            is_cut: false,
            in_flight,
            last_arrival,
            waiting,
            is_in_order: true,
            heard,
        }
    }
}

/// The epochs that a frame says the hub has reached.
pub(super) fn epochs_told(envelope: &Envelope) -> Vec<(RoomName, Epoch)> {
    let (room, frame) = match envelope {
        Envelope::Heartbeat { rooms, .. } => return rooms.clone(),
        Envelope::Room { room, frame } => (room, frame),
        _ => return Vec::new(),
    };
    let epoch = match frame {
        RoomFrame::Resumed { epoch, .. } => Some(*epoch),
        RoomFrame::Delta(delta) | RoomFrame::DeltaRuns(delta, _) => Some(delta.cursor.epoch),
        RoomFrame::SnapshotPage(page) => Some(page.cursor.epoch),
        RoomFrame::Outcomes(outcomes) => outcomes
            .iter()
            .filter_map(|outcome| match outcome.verdict {
                Verdict::Accepted { epoch, .. } | Verdict::Satisfied { epoch, .. } => Some(epoch),
                Verdict::Returned(_) => None,
            })
            .max(),
        _ => None,
    };
    epoch.map(|epoch| (room.clone(), epoch)).into_iter().collect()
}

impl Simulation {
    pub(super) fn send(
        &mut self,
        link: usize,
        direction: Direction,
        mut bytes: Bytes,
    ) -> Result<(), Broken> {
        let Link { device, codec, is_cut, .. } = self.links[link];
        // Only a handshake is no envelope.
        let mut envelope = codec.decode::<Envelope>(bytes.clone()).ok();
        let is_part = matches!(envelope, Some(Envelope::Part(_)));
        let whole = envelope.clone().and_then(|envelope| self.join(link, direction, envelope));
        if let Some(whole) = &whole {
            self.check_frame(link, whole)?;
            self.check_fresh(link, whole)?;
        }
        let fits = bytes.len() <= self.plan.limits.part_bytes;
        Promise::Bounded.require(fits, format_args!("a frame has {} bytes", bytes.len()))?;
        let told = whole.as_ref().map(epochs_told).unwrap_or_default();
        if let (Some(plant), Some(envelope)) = (self.plant, &mut envelope)
            && plant.tamper_with_frame(envelope)
        {
            bytes = codec.encode(envelope);
        }
        if !matches!(envelope, Some(Envelope::Ping { .. } | Envelope::Heartbeat { .. })) {
            self.last_traffic = self.last_traffic.max(self.agenda.now());
        }
        let rates = self.plan.rates;
        let is_blocked = self.agenda.now() < self.devices[device].blocked_until[direction as usize];
        let copies = match is_cut || is_blocked || self.chance(rates.dropped) {
            true => 0,
            false => 1 + usize::from(self.chance(rates.duplicated)),
        };
        let (arrow, fate) = (["->", "<-"][direction as usize], ["  LOST", "", "  TWICE"][copies]);
        self.agenda.note(format_args!(
            "device{device} {arrow} hub, link {link}: {}{fate}",
            Summary(&envelope)
        ));
        let frame = Some((bytes, told));
        // Its last part is then of no use.
        self.links[link].is_in_order &= !(is_part && copies == 0 && direction == ToReplica);
        self.referee.tally.lost += u64::from(copies == 0);
        self.referee.tally.duplicated += u64::from(copies == 2);
        for copy in 0..copies {
            let is_delayed = self.chance(rates.delayed);
            self.referee.tally.delayed += u64::from(is_delayed);
            let slowest = if is_delayed { 7000 } else { 5 };
            let (is_astray, delay) =
                (copy > 0 || self.chance(rates.reordered), self.up_to(slowest));
            let mut time = self.agenda.now() + delay;
            if is_astray {
                time += self.up_to(300);
                self.referee.tally.reordered += 1;
                self.links[link].is_in_order &= direction == ToHub;
            } else {
                let last = &mut self.links[link].last_arrival[direction as usize];
                time = time.max(*last);
                *last = time;
            }
            self.links[link].in_flight[direction as usize] += 1;
            self.agenda.at(time, Event::Arrival(Arrival { link, direction, frame: frame.clone() }));
        }
        Ok(())
    }

    /// What a sender means by an envelope, once it has sent all of that.
    fn join(&mut self, link: usize, direction: Direction, envelope: Envelope) -> Option<Envelope> {
        let Envelope::Part(part) = envelope else { return Some(envelope) };
        let Link { codec, unfinished, .. } = &mut self.links[link];
        let sent = &mut unfinished[direction as usize];
        self.referee.tally.parts += 1;
        sent.extend(part.bytes);
        (sent.len() as u64 == part.total)
            .then(|| codec.decode(std::mem::take(sent).into()).expect("it was encoded"))
    }

    pub(super) fn arrive(&mut self, arrival: Arrival) -> Result<(), Broken> {
        let Arrival { link, direction, .. } = arrival;
        if arrival.frame.is_some() {
            let waiting = &mut self.links[link].waiting[direction as usize];
            waiting.push(arrival);
            if waiting.len() > 1 {
                return Ok(());
            }
        }
        while !self.links[link].waiting[direction as usize].is_empty() {
            if self.is_behind(link, direction) {
                self.agenda
                    .after(BACKPRESSURE, Event::Arrival(Arrival { link, direction, frame: None }));
                break;
            }
            let next = self.links[link].waiting[direction as usize].remove(0);
            self.links[link].in_flight[direction as usize] -= 1;
            next.frame
                .map_or(Ok(()), |(bytes, told)| self.deliver(link, direction, bytes, told))?;
        }
        Ok(())
    }

    fn is_behind(&self, link: usize, direction: Direction) -> bool {
        let device = &self.devices[self.links[link].device];
        match direction {
            ToHub => self.links[link]
                .hub_end
                .is_some_and(|id| !self.hubs[self.links[link].hub].authority.wants_input(id)),
            ToReplica => device
                .end
                .as_ref()
                .is_some_and(|(own, end)| *own == link && end.readable().now_or_never().is_none()),
        }
    }

    fn deliver(
        &mut self,
        link: usize,
        direction: Direction,
        bytes: Bytes,
        told: Vec<(RoomName, Epoch)>,
    ) -> Result<(), Broken> {
        let (now, Link { device, hub_end, is_in_order, .. }) =
            (self.agenda.instant(), &self.links[link]);
        let (device, hub_end, is_in_order) = (*device, *hub_end, *is_in_order);
        if self.agenda.is_traced() {
            let (envelope, end) = (
                self.links[link].codec.decode(bytes.clone()).ok(),
                ["the hub", "its replica"][direction as usize],
            );
            self.agenda.note(format_args!("link {link} gives {end}: {}", Summary(&envelope)));
        }
        match (direction, hub_end) {
            (ToHub, Some(id)) => {
                self.note_asked(link, &bytes);
                self.hubs[self.links[link].hub].authority.receive(id, bytes, now)
            }
            (ToReplica, _) if self.devices[device].link() == Some(link) => {
                self.links[link].heard.extend(told.into_iter().filter(|_| is_in_order));
                let archives = self.archives_if_sole_holder(link);
                if let Some(Err(error)) =
                    self.devices[device].end.as_ref().map(|(_, end)| end.receive(bytes, now))
                {
                    self.drop_link(device, &error);
                }
                archives.map_or(Ok(()), |archives| self.check_sole_holder(device, archives))?;
                self.run_device(device)?;
            }
            _ => {}
        }
        self.run_hubs()
    }

    /// Breaks a link. What is on its way still arrives.
    pub(super) fn cut(&mut self, link: usize) {
        self.agenda.note(format_args!("link {link} is cut"));
        self.links[link].is_cut = true;
        for end in [ToHub, ToReplica] {
            let delay = self.up_to(100);
            if self.random.u8(..4) > 0 {
                self.agenda.after(delay, Event::Hangup(link, end));
            }
        }
    }

    pub(super) fn hang_up(&mut self, link: usize, end: Direction) -> Result<(), Broken> {
        let device = self.links[link].device;
        match end {
            ToHub => self.links[link]
                .hub_end
                .take()
                .into_iter()
                .for_each(|id| self.hubs[self.links[link].hub].authority.disconnected(id)),
            ToReplica if self.devices[device].link() == Some(link) => {
                self.drop_link(device, &"it was cut")
            }
            ToReplica => {}
        }
        self.run_device(device)
    }
}
