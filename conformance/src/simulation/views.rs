//! Apps that look at their rooms as they were at past epochs, a page at a time.
//!
//! All of this draws from a random stream of its own, so a run without history is as if there were no such thing.

use std::time::SystemTime;

use fastrand::Rng;
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use syncline_replica::engine::{self, CallError};
use syncline_wire::Epoch;
use syncline_wire::native::{Finding, Inquiry, PageQuery, PastCells, Reason, ReasonCode, Reply};

use super::Simulation;
use super::agenda::Event;
use super::referee::{Broken, Promise};
use super::retention::Policy;

const PREFIXES: [&str; 6] = ["", "", "", "c", "journal", "x"];

/// A view that an app has asked for.
pub(super) struct View {
    room: usize,
    epoch: Epoch,
    prefix: &'static str,
    asked_at: SystemTime,
    /// As they were then.
    upheavals: u64,
    head: Epoch,
    kept_from: Option<Epoch>,
}

pub(super) type Viewing = BoxFuture<'static, (View, Result<Result<PastCells, Reason>, CallError>)>;

/// Three seeds in four have history. The rare runs that tests name are among the others.
pub(super) fn policy_of(seed: u64, random: &mut Rng) -> Option<Policy> {
    (!(seed % 197 * 83 % 197).is_multiple_of(4)).then(|| Policy::draw(random))
}

async fn fetch(
    room: engine::Room,
    epoch: Epoch,
    mut page: PageQuery,
) -> Result<Result<PastCells, Reason>, CallError> {
    let mut all = PastCells::default();
    loop {
        let found =
            match room.inquire(Inquiry::Cells { at: epoch.into(), page: page.clone() }).await? {
                Reply::Found(found) => found,
                Reply::Refused(reason) => return Ok(Err(reason)),
                other => panic!("an inquiry gets {other:?}"),
            };
        let Finding::Cells(found) = *found else { panic!("an inquiry gets {found:?}") };
        all.cells.extend(found.cells);
        all.kinds.extend(found.kinds);
        page.start = found.next;
        if page.start.is_none() {
            return Ok(Ok(all));
        }
    }
}

impl Simulation {
    /// Some come after the storm, when they must be answered.
    pub(super) fn schedule_views(&mut self) {
        for _ in 0..self.plan.history.map_or(0, |_| self.curiosity.usize(5..25)) {
            let time = self.plan.storm.mul_f64(1.3 * self.curiosity.f64());
            self.agenda.at(time, Event::View);
        }
    }

    pub(super) fn policy(&self) -> Policy {
        self.plan.history.unwrap_or(Policy::NONE)
    }

    fn upheavals(&self) -> u64 {
        self.referee.tally.restores + self.referee.tally.switches
    }

    /// It is not known how much history is kept, until a hub has answered from it.
    pub(super) fn doubt_history(&mut self) {
        if self.policy().other.is_some() {
            self.referee.histories.iter_mut().for_each(|history| history.is_in_doubt = true);
        }
    }

    pub(super) fn ask_for_view(&mut self) -> Result<(), Broken> {
        let may_switch = self.agenda.now() < self.plan.storm && self.curiosity.u8(..5) == 0;
        if may_switch && self.plan.history.as_mut().is_some_and(Policy::switch) {
            self.agenda.note(format_args!("the hubs restart with {:?}", self.plan.history));
            self.referee.tally.switches += 1;
            self.doubt_history();
            (0..self.hubs.len()).for_each(|hub| self.crash_hub(hub));
            return Ok(());
        }
        let (upheavals, random) = (self.upheavals(), &mut self.curiosity);
        let (device, room) =
            (random.usize(..self.plan.devices), random.usize(..self.plan.rooms.len()));
        let history = &self.referee.histories[room];
        let view = View {
            room,
            epoch: Epoch::new(random.u64(..=history.epoch().get())),
            prefix: PREFIXES[random.usize(..PREFIXES.len())],
            asked_at: self.agenda.wall(),
            upheavals,
            head: history.epoch(),
            kept_from: (!history.is_in_doubt).then_some(history.kept_from),
        };
        let mut page = PageQuery::of(view.prefix);
        page.limit = random.bool().then(|| random.usize(5..30));
        self.agenda.note(format_args!("device{device} asks for room{room} at {}", view.epoch));
        let app = &mut self.devices[device].app;
        let pages = fetch(app.rooms[&room].0.clone(), view.epoch, page);
        app.views.push(pages.map(|found| (view, found)).boxed());
        self.run_device(device)
    }

    pub(super) fn check_past_view(
        &mut self,
        device: usize,
        view: View,
        found: Result<PastCells, Reason>,
    ) -> Result<(), Broken> {
        let View { room, epoch, prefix, asked_at, upheavals, head, kept_from } = view;
        // Its pages may be of different histories.
        if upheavals != self.upheavals() {
            return Ok(());
        }
        let (policy, may_be_barred) = (self.policy(), self.may_be_barred(device, room));
        let (history, tally) = (&mut self.referee.histories[room], &mut self.referee.tally);
        let replaced = history.past.get(epoch.get() as usize).map(|next| next.accepted_at);
        let wrong = |why| Promise::TruePast.broken(format_args!("room{room} at {epoch}: {why}"));
        match found {
            Ok(_) if !policy.is_on() && epoch < head || policy.has_expired(replaced, asked_at) => {
                Err(wrong("it is shown, and should be gone".into()))
            }
            Ok(found) => {
                tally.views += 1;
                if policy.is_on() && std::mem::take(&mut history.is_in_doubt) {
                    history.kept_from = history.epoch();
                }
                let last = history.past[..epoch.get() as usize].last();
                let state = last.map(|last| last.state.clone()).unwrap_or_default();
                state.compare_past(prefix, &found).map_err(wrong)
            }
            Err(reason) if reason.code == ReasonCode::NotKept => {
                tally.not_kept += 1;
                let is_justified = !policy.is_on()
                    || kept_from.is_none_or(|first| epoch < first)
                    || policy.has_expired(replaced, self.agenda.wall());
                if is_justified { Ok(()) } else { Err(wrong(reason.to_string())) }
            }
            Err(_) if may_be_barred => Ok(()),
            Err(reason) => Err(wrong(reason.to_string())),
        }
    }
}
