//! A room as the host of other tabs, or as a guest. Each method is the engine's of the same name.

use syncline_replica::Ticket;
use syncline_replica::engine::{Taken, Work};
use syncline_wire::Epoch;
use wasm_bindgen::prelude::*;
use web_time::SystemTime;

use super::RoomCore;
use crate::error::Fault;
use crate::js::{from_json, to_json};
use crate::reports;

#[allow(missing_docs)]
#[wasm_bindgen]
impl RoomCore {
    /// A whole `Report`, as JSON.
    pub fn report(&self, unanswered: &[f64]) -> String {
        let unanswered = unanswered.iter().map(|ticket| Ticket::new(*ticket as u64)).collect();
        self.room.inspect(|_, room| to_json(&reports::whole(self.room.name(), room, unanswered)))
    }

    pub fn snapshot(&self) -> Result<Vec<u8>, Fault> {
        Ok(self.room.snapshot()?)
    }

    #[wasm_bindgen(js_name = takeNews)]
    pub fn take_news(&self) -> Result<Option<Vec<u8>>, Fault> {
        Ok(self.room.take_news()?)
    }

    #[wasm_bindgen(js_name = nextTicket)]
    pub fn next_ticket(&self) -> Result<f64, Fault> {
        Ok(self.room.next_ticket()?.get() as f64)
    }

    #[wasm_bindgen(js_name = takeWorks)]
    pub fn take_works(&self, works: &str) -> Result<String, Fault> {
        Ok(to_json(&self.room.take_works(&from_json::<Vec<Work>>(works)?, SystemTime::now())?))
    }

    pub fn batch(&self) -> Result<Option<String>, Fault> {
        let works = self.room.batch()?;
        Ok((!works.is_empty()).then(|| to_json(&works)))
    }

    #[wasm_bindgen(js_name = followHost)]
    pub fn follow_host(&self, news: Option<Vec<u8>>, taken: &str) -> Result<(), Fault> {
        Ok(self.room.follow_host(news.as_deref(), &from_json::<Vec<Taken>>(taken)?)?)
    }

    #[wasm_bindgen(js_name = acceptedAtHost)]
    pub fn accepted_at_host(&self, ticket: f64, epoch: f64) -> Result<(), Fault> {
        Ok(self.room.accepted_at_host(Ticket::new(ticket as u64), Epoch::new(epoch as u64))?)
    }

    #[wasm_bindgen(js_name = returnedAtHost)]
    pub fn returned_at_host(&self, ticket: f64, is_dependent: bool) -> Result<(), Fault> {
        Ok(self.room.returned_at_host(Ticket::new(ticket as u64), is_dependent)?)
    }
}
