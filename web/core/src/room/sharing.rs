//! A room as the host of other tabs, or as a guest. Each method is the replica's of the same name.

use syncline_replica::{Replica, Taken, Ticket, Work};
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
        Ok(self.room.share(Replica::snapshot)?)
    }

    #[wasm_bindgen(js_name = takeNews)]
    pub fn take_news(&self) -> Result<Option<Vec<u8>>, Fault> {
        Ok(self.room.share(Replica::take_news)?)
    }

    #[wasm_bindgen(js_name = nextTicket)]
    pub fn next_ticket(&self) -> Result<f64, Fault> {
        Ok(self.room.share(Replica::next_ticket)?.get() as f64)
    }

    #[wasm_bindgen(js_name = takeWorks)]
    pub fn take_works(&self, works: &str) -> Result<String, Fault> {
        let works: Vec<Work> = from_json(works)?;
        let taken = self.room.share(|replica, name| {
            replica.set_wall_clock(SystemTime::now());
            replica.take_works(name, &works)
        });
        Ok(to_json(&taken?))
    }

    pub fn batch(&self) -> Result<Option<String>, Fault> {
        let works = self.room.share(Replica::batch)?;
        Ok((!works.is_empty()).then(|| to_json(&works)))
    }

    #[wasm_bindgen(js_name = followHost)]
    pub fn follow_host(&self, news: Option<Vec<u8>>, taken: &str) -> Result<(), Fault> {
        let taken: Vec<Taken> = from_json(taken)?;
        Ok(self.room.share(|replica, name| replica.follow_host(name, news.as_deref(), &taken))?)
    }

    #[wasm_bindgen(js_name = acceptedAtHost)]
    pub fn accepted_at_host(&self, ticket: f64, epoch: f64) -> Result<(), Fault> {
        let (ticket, epoch) = (Ticket::new(ticket as u64), Epoch::new(epoch as u64));
        Ok(self.room.share(|replica, name| replica.accepted_at_host(name, ticket, epoch))?)
    }

    #[wasm_bindgen(js_name = returnedAtHost)]
    pub fn returned_at_host(&self, ticket: f64, is_dependent: bool) -> Result<(), Fault> {
        let ticket = Ticket::new(ticket as u64);
        Ok(self.room.share(|replica, name| replica.returned_at_host(name, ticket, is_dependent))?)
    }
}
