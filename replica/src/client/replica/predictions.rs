//! Predicting a replica's queued calls again, as the cells beneath them change.

use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use serde::Deserialize;
use syncline_wire::native::{Json, Token};
use web_time::SystemTime;

use super::Replica;
use crate::client::room::forecast::{Forecast, Setting};
use crate::{Access, Principal};

#[derive(Deserialize)]
struct Subject {
    sub: Principal,
}

/// What a JSON Web Token says of itself.
fn claims_of(token: &Token) -> Option<Json> {
    str::from_utf8(&URL_SAFE_NO_PAD.decode(token.expose().split('.').nth(1)?).ok()?)
        .ok()?
        .parse()
        .ok()
}

#[doc(hidden)]
impl Replica {
    /// Whom the hub will take a call to be from, as far as can be told here. It has no rights.
    pub fn caller(&self) -> Access {
        let token = self.remote.hub().and_then(|hub| hub.connection.credentials.current());
        let claims = token.and_then(|(_, token)| claims_of(token));
        let named = || Some(claims.as_ref()?.to::<Subject>().ok()?.sub);
        let principal = self.owner().cloned().or_else(named).unwrap_or_default();
        Access { claims, ..Access::new(principal) }
    }

    /// A room whose calls are to be predicted again, with the mutators that `is_known` names.
    pub fn poll_forecast(&mut self, is_known: &dyn Fn(&str) -> bool) -> Option<Forecast> {
        let is_due = |room: &crate::Room| {
            room.content.is_forecast_due() && !room.is_held() && !room.is_halted()
        };
        let room = self.rooms.open.iter().find(|(_, room)| is_due(room))?.0.clone();
        let (caller, save_bytes) = (self.caller(), self.config.limits.save_bytes);
        let wall = SystemTime::UNIX_EPOCH + Duration::from_micros(self.wall_micros);
        let open = self.rooms.open.get_mut(&room)?;
        Some(open.forecast(|peer| Setting { room, caller, wall, peer, save_bytes }, is_known))
    }

    /// Shows what has come of that.
    pub fn take_forecast(&mut self, forecast: Forecast) {
        let name = forecast.room().clone();
        if let Some(room) = self.rooms.open.get_mut(&name) {
            room.take_forecast(forecast);
            self.remote.tidy(&name, room);
            self.rooms.touch(&name);
        }
    }
}
