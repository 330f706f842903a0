//! What the app on a device follows: its rooms' updates and its saves' answers. An onlooker makes no saves. It
//! adopts whatever rooms the hub lists, and fetches their blobs.

use std::collections::BTreeMap;

use futures_util::future::BoxFuture;
use futures_util::stream::{BoxStream, FuturesUnordered};
use futures_util::{FutureExt, StreamExt};
use syncline_replica::engine::{self, Adopted, Adoption, CallError};
use syncline_replica::{Answer, CellValue, Origin};
use syncline_wire::RoomName;
use syncline_wire::native::ReasonCode;

use super::Simulation;
use super::process::Process;
use super::referee::{Broken, Promise};
use super::views::Viewing;
use super::watching::Watcher;

pub(super) struct App {
    pub(super) rooms: BTreeMap<usize, (engine::Room, Watcher)>,
    answers: BoxStream<'static, (RoomName, Answer)>,
    adoption: Option<Adoption>,
    pub(super) downloads: FuturesUnordered<BoxFuture<'static, Result<(), CallError>>>,
    pub(super) views: FuturesUnordered<Viewing>,
}

fn watched(room: engine::Room) -> (engine::Room, Watcher) {
    (room.clone(), Watcher::new(&room))
}

impl App {
    pub(super) fn start(process: &Process, rooms: &[RoomName], is_onlooker: bool) -> Self {
        let opened = rooms.iter().filter(|_| !is_onlooker).map(|name| watched(process.room(name)));
        Self {
            rooms: opened.enumerate().collect(),
            answers: process.engine.answers(|_| true).boxed(),
            adoption: is_onlooker.then(|| process.engine.adopt_rooms("room")),
            downloads: FuturesUnordered::new(),
            views: FuturesUnordered::new(),
        }
    }
}

impl Simulation {
    pub(super) fn run_app(&mut self, device: usize) -> Result<(), Broken> {
        while let Some(Some(event)) = self.devices[device]
            .app
            .adoption
            .as_mut()
            .and_then(|adoption| adoption.next().now_or_never())
        {
            match event {
                Adopted::Ready(room) => {
                    self.referee.tally.adoptions += 1;
                    let index = self.room_index(room.name());
                    self.devices[device].app.rooms.insert(index, watched(room));
                }
                Adopted::Released(name) => {
                    self.referee.tally.releases += 1;
                    let index = self.room_index(&name);
                    self.devices[device].app.rooms.remove(&index);
                }
                _ => {}
            }
        }
        (0..self.plan.rooms.len()).try_for_each(|room| self.read_updates(device, room, false))?;
        while let Some(Some((room, answer))) =
            self.devices[device].app.answers.next().now_or_never()
        {
            self.check_answer(device, self.room_index(&room), answer)?;
        }
        while let Some(Some((view, result))) = self.devices[device].app.views.next().now_or_never()
        {
            // An inquiry does not wait for a hub that is out of reach.
            result.map_or(Ok(()), |found| self.check_past_view(device, view, found))?;
        }
        while let Some(Some(result)) = self.devices[device].app.downloads.next().now_or_never() {
            self.referee.tally.downloads += u64::from(result.is_ok());
            let is_missing = matches!(&result, Err(CallError::Refused(reason)) if reason.code == ReasonCode::MissingBlob);
            Promise::NothingLost.require(
                !is_missing || self.referee.tally.restores > 0,
                format_args!("device{device} cannot fetch a blob"),
            )?;
        }
        Ok(())
    }

    /// `has_edited` says whether the app has just made a save.
    pub(super) fn read_updates(
        &mut self,
        device: usize,
        room: usize,
        has_edited: bool,
    ) -> Result<(), Broken> {
        let wrong = |why| {
            Promise::ShownOnce.broken(format_args!("a watch on device{device} is wrong: {why}"))
        };
        let App { rooms, downloads, adoption, .. } = &mut self.devices[device].app;
        let Some((handle, watcher)) = rooms.get_mut(&room) else { return Ok(()) };
        let read = watcher.read().map_err(wrong)?;
        for (key, origin, is_patch) in &read {
            self.referee.tally.patches += u64::from(*is_patch);
            self.referee.tally.rollbacks += u64::from(*origin == Origin::Rollback);
            // An edit that comes to nothing may finish a rebase.
            if (*origin == Origin::Local) != has_edited && *origin != Origin::Rollback {
                return Err(wrong(format!("{key:?} changes as {origin:?}")));
            }
            if let Some(CellValue::Blob(blob)) =
                adoption.as_ref().and_then(|_| handle.read(|room| room.get(key.as_str())))
            {
                let handle = handle.clone();
                downloads.push(Box::pin(async move { handle.download_blob(blob).await }));
            }
        }
        if read.is_empty() {
            return Ok(());
        }
        handle.read(|shown| watcher.compare(shown)).map_err(wrong)?;
        self.check_view(device, room)
    }
}
