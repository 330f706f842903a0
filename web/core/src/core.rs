//! One engine, as TypeScript holds it.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;

use futures_util::future::{AbortHandle, Abortable};
use js_sys::{Function, Promise, Uint8Array};
use serde::Serialize;
use syncline_replica::engine::{Effects, Engine, Inputs, Platform};
use syncline_replica::store::HeldRoom;
use syncline_replica::{Outcome, Replica, Status};
use wasm_bindgen::prelude::*;
use wasm_bindgen_futures::{future_to_promise, spawn_local};
use web_time::Instant;

use crate::driver::{self, Alarm};
use crate::error::Fault;
use crate::forecast::ForecastCore;
use crate::js::{Driver, from_json, to_json};
use crate::options::Options;
use crate::query::WiredQuery;
use crate::requests::{Request, Responder};
use crate::room::RoomCore;
use crate::watches::Watches;

/// An engine: one that has a store, or a guest of such a one.
#[wasm_bindgen]
pub struct Core {
    responder: Rc<Responder>,
    inputs: Inputs,
    watches: Rc<Watches>,
    alarm: Alarm,
    running: Rc<RefCell<BTreeMap<u32, AbortHandle>>>,
    blob_limit: u64,
}

#[derive(Serialize)]
struct ShownStatus {
    status: Status,
    local_failure: Option<String>,
}

#[wasm_bindgen]
impl Core {
    /// An engine on a store, which holds rooms with these names and heads.
    pub fn host(
        driver: Driver,
        options: &str,
        random: u64,
        names: Vec<String>,
        heads: Vec<Uint8Array>,
    ) -> Result<Self, Fault> {
        let held = |(name, head): (&String, &Uint8Array)| {
            Ok(HeldRoom::new(name.parse()?, &head.to_vec())?)
        };
        let held = names.iter().zip(&heads).map(held).collect::<Result<_, Fault>>()?;
        let (core, effects) = Self::new(from_json(options)?, random, held, true)?;
        let answers =
            core.responder.engine.answers(|it| matches!(it.outcome, Outcome::Accepted { .. }));
        spawn_local(driver::run(driver, effects, answers, Rc::clone(&core.alarm)));
        Ok(core)
    }

    /// An engine whose rooms follow a host's.
    pub fn guest(options: &str, random: u64) -> Result<Self, Fault> {
        let mut options: Options = from_json(options)?;
        options.hubs = 0;
        let (core, effects) = Self::new(options, random, Vec::new(), false)?;
        spawn_local(driver::run_guest(effects));
        Ok(core)
    }

    fn new(
        options: Options,
        random: u64,
        held: Vec<HeldRoom>,
        has_blobs: bool,
    ) -> Result<(Self, Effects), Fault> {
        let mut platform = Platform::default();
        (platform.hubs, platform.has_blobs) = (options.hubs, has_blobs);
        let config = options.config()?;
        let blob_limit = config.limits.blob_bytes;
        let (engine, effects) =
            Engine::new(Replica::new(config, random, held), platform, Instant::now());
        let (responder, (watches, alarm, running)) =
            (Rc::new(Responder::new(engine, &effects.inputs())), Default::default());
        Ok((
            Self { responder, inputs: effects.inputs(), watches, alarm, running, blob_limit },
            effects,
        ))
    }

    /// The time that the driver was to wait for has come.
    pub fn wake(&self) {
        self.alarm.take().1.into_iter().for_each(std::task::Waker::wake);
    }

    /// The status, as JSON.
    pub fn status(&self) -> String {
        let engine = &self.responder.engine;
        let local_failure = engine.replica().storage_error().map(ToString::to_string);
        to_json(&ShownStatus { status: engine.status(), local_failure })
    }

    /// A room that the request `open` has opened.
    pub fn room(&self, name: &str) -> Result<RoomCore, Fault> {
        Ok(RoomCore::new(self.responder.room(&name.parse()?)?, &self.watches, self.blob_limit))
    }

    /// Opens a room from its host's snapshot.
    #[wasm_bindgen(js_name = roomAsGuest)]
    pub fn room_as_guest(&self, name: &str, snapshot: &[u8]) -> Result<RoomCore, Fault> {
        let room = self.responder.engine.room_as_guest(name.parse()?, snapshot)?;
        Ok(RoomCore::new(room, &self.watches, self.blob_limit))
    }

    /// Carries out a request. It resolves with the answer as JSON, and a stream's items go to `listener` before that.
    #[wasm_bindgen(unchecked_return_type = "Promise<string>")]
    pub fn request(
        &self,
        id: u32,
        request: &str,
        #[wasm_bindgen(unchecked_param_type = "(item: string) => void")] listener: Function,
    ) -> Promise {
        let (request, (handle, registration)) =
            (from_json::<Request>(request), AbortHandle::new_pair());
        let (responder, running) = (Rc::clone(&self.responder), Rc::clone(&self.running));
        running.borrow_mut().insert(id, handle);
        let tell = move |item: String| _ = listener.call1(&JsValue::NULL, &item.into());
        future_to_promise(async move {
            let answer =
                Abortable::new(async { responder.answer(request?, &tell).await }, registration)
                    .await;
            running.borrow_mut().remove(&id);
            Ok(answer.unwrap_or_else(|_| Ok("null".into()))?.into())
        })
    }

    /// Stops carrying one out.
    pub fn cancel(&self, id: u32) {
        self.running.borrow().get(&id).into_iter().for_each(AbortHandle::abort);
    }

    /// A room whose calls of these mutators are to be predicted again, if there is one.
    pub fn forecast(&self, mutators: Vec<String>) -> Option<ForecastCore> {
        ForecastCore::poll(&self.inputs, &mutators)
    }

    /// What each watch has yet to be told.
    pub fn updates(&self) -> JsValue {
        self.watches.take()
    }

    /// Starts a watch on a query over the open rooms, and gives its number.
    pub fn query(&self, rooms: &str, query: &str) -> Result<u32, Fault> {
        let live =
            self.responder.engine.query_open_rooms(rooms, &from_json::<WiredQuery>(query)?.into());
        Ok(self.watches.add_query(live.map_err(Fault::invalid)?))
    }

    /// Whether that query reads a room once it is open.
    pub fn reads(&self, id: u32, room: &str) -> bool {
        room.parse().is_ok_and(|room| self.watches.of_query(id, |query| query.reads(&room)))
    }

    /// The prefixes that it reads there.
    pub fn needs(&self, id: u32, room: &str) -> Vec<String> {
        self.watches
            .of_query(id, |query| room.parse().map_or(Vec::new(), |room| query.needs(&room).into()))
    }

    /// Whether its open rooms have all the cells that it needs.
    #[wasm_bindgen(js_name = isComplete)]
    pub fn is_complete(&self, id: u32) -> bool {
        self.watches.of_query(id, |query| query.is_complete())
    }

    /// Ends a watch.
    pub fn unwatch(&self, id: u32) {
        self.watches.remove(id);
    }
}
