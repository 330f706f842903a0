//! A webhook at the first hub, whose endpoint often fails. It dies with that hub, and goes on from its stored cursors.

use std::collections::BTreeMap;

use syncline_replica::direct::{
    CellRange, Dispatch, Proposal, Reading, Request, Response, SaveRange,
};
use syncline_replica::{AcceptedSaves, Credential, LinkId, Timing};
use syncline_wire::RoomName;

use super::referee::{Broken, Promise};
use super::{Plant, Simulation};

#[derive(Default)]
pub(super) struct Webhook {
    /// It has none until it has read its cursors.
    dispatch: Option<Dispatch>,
    asking: Option<(LinkId, Request)>,
    /// After a setback it waits for the hub's timer.
    is_resting: bool,
    /// The epoch that the endpoint has last had of each room.
    heard: BTreeMap<RoomName, u64>,
}

impl Webhook {
    pub(super) fn hub_crashed(&mut self) {
        (self.dispatch, self.asking) = (None, None);
    }
}

impl Simulation {
    pub(super) fn hint_webhook(&mut self, room: &RoomName) {
        self.webhook
            .dispatch
            .iter_mut()
            .for_each(|dispatch| dispatch.hint(room, self.agenda.instant()));
    }

    /// A hub's timer has run out. Only a shared store is looked through again.
    pub(super) fn wake_webhook(&mut self) {
        self.webhook.is_resting = false;
        if self.is_shared() {
            self.survey_for_webhook();
        }
    }

    fn survey_for_webhook(&mut self) {
        let Some(dispatch) =
            self.webhook.dispatch.as_mut().filter(|_| self.plant != Some(Plant::NoSurveys))
        else {
            return;
        };
        for (room, history) in self.plan.rooms.iter().zip(&self.referee.histories) {
            dispatch.survey(room, history.epoch(), self.agenda.instant());
        }
    }

    pub(super) fn run_webhook(&mut self) -> Result<(), Broken> {
        let (hub, now) = (&mut self.hubs[0].authority, self.agenda.instant());
        if let Some(response) =
            self.webhook.asking.as_ref().and_then(|(link, _)| hub.poll_response(*link))
        {
            let (link, request) = self.webhook.asking.take().expect("it has just been answered");
            hub.disconnected(link);
            self.take_webhook_response(request, response.ok())?;
        }
        if self.webhook.asking.is_some() || self.webhook.is_resting {
            return Ok(());
        }
        let cursors: RoomName = "$cursors/webhook".parse().expect("a name");
        let request = match &mut self.webhook.dispatch {
            None => Request::Read(cursors, Reading::Cells(all())),
            Some(dispatch) => match dispatch.poll(now) {
                Some((room, range)) => Request::Read(room, Reading::Saves(range)),
                None if dispatch.has_unstored() => Request::Write(
                    cursors,
                    Proposal { edits: dispatch.take_unstored(2), ..Proposal::default() },
                ),
                None => return Ok(()),
            },
        };
        let hub = &mut self.hubs[0].authority;
        let link = hub.connected_direct(Credential::Hub, now);
        hub.request(link, request.clone(), now);
        self.webhook.asking = Some((link, request));
        Ok(())
    }

    fn take_webhook_response(
        &mut self,
        request: Request,
        response: Option<Response>,
    ) -> Result<(), Broken> {
        let damaged = |error| Promise::NothingLost.broken(format_args!("a reading fails: {error}"));
        match (request, response) {
            (Request::Read(_, Reading::Cells(range)), Some(Response::Image(image))) => {
                let dispatch = self.webhook.dispatch.insert(Dispatch::new(&Timing::default(), 0));
                dispatch.load(&image.cells(&range).map_err(damaged)?);
                self.survey_for_webhook();
            }
            (Request::Read(room, Reading::Saves(range)), Some(Response::Image(image))) => {
                let (saves, is_taken) = (
                    image.saves(&room, &range).map_err(damaged)?,
                    !self.chance([300, 1000][self.plan.acts % 2]),
                );
                // An endpoint may take them and fail all the same.
                if is_taken || self.random.bool() {
                    self.check_delivery(&saves, &range)?;
                }
                let (dispatch, now) =
                    (self.webhook.dispatch.as_mut().expect("it has asked"), self.agenda.instant());
                match is_taken {
                    true => dispatch.delivered(&room, saves.cursor, image.epoch(), now),
                    false => dispatch.failed(&room, Some(saves.cursor.epoch()), now),
                }
            }
            (Request::Read(room, Reading::Saves(_)), _) => self
                .webhook
                .dispatch
                .iter_mut()
                .for_each(|dispatch| dispatch.failed(&room, None, self.agenda.instant())),
            (_, response) => {
                self.webhook.is_resting = !matches!(response, Some(Response::Verdict(_)))
            }
        }
        Ok(())
    }

    fn check_delivery(
        &mut self,
        AcceptedSaves { room, gap, saves, .. }: &AcceptedSaves,
        range: &SaveRange,
    ) -> Result<(), Broken> {
        let Some(index) = self.find_room(room) else { return Ok(()) };
        self.agenda.note(format_args!(
            "the webhook has {} saves of {room} for {range:?}, and {gap:?}",
            saves.len()
        ));
        let (stored, heard) = (
            self.referee.histories[index].epoch(),
            self.webhook.heard.entry(room.clone()).or_default(),
        );
        let start = range.after.unwrap_or_default().epoch().get();
        Promise::NothingLost.require(
            start <= *heard,
            format_args!("the webhook goes on from {start} in {room}, and has had {heard}"),
        )?;
        let mut last = gap.as_ref().map_or(start, |gap| gap.through.get());
        for save in saves {
            last += 1;
            Promise::InOrder.require(
                save.epoch.get() == last,
                format_args!("the webhook gets {} of {room}, not {last}", save.epoch),
            )?;
            Promise::DiskFirst.require(
                save.epoch <= stored,
                format_args!("the webhook is ahead of the disk in {room}"),
            )?;
        }
        *heard = last.max(*heard);
        self.referee.tally.deliveries += saves.len() as u64;
        self.referee.tally.gaps += u64::from(gap.is_some());
        Ok(())
    }

    pub(super) fn check_webhook_has_all(&self) -> Result<(), Broken> {
        self.plan.rooms.iter().zip(&self.referee.histories).try_for_each(|(room, history)| {
            let heard = self.webhook.heard.get(room).copied().unwrap_or_default();
            Promise::NothingLost.require(
                heard >= history.epoch().get(),
                format_args!("the webhook ends at {heard} in {room}"),
            )
        })
    }
}

fn all() -> CellRange {
    CellRange { limit: usize::MAX, ..CellRange::default() }
}
