//! What a driver tells the engine, other than the results of effects.

use std::sync::Arc;

use web_time::Instant;

use super::link::{End, Link};
use crate::engine::effect::Dial;
use crate::engine::shared::Shared;
use crate::engine::state::{State, Topic, Transfer};
use crate::{Forecast, LinkEnd, Rules};

/// A driver's way into an engine. Unlike the app's handles, it does not keep the engine open.
#[derive(Clone, Debug)]
pub struct Inputs(pub(super) Arc<Shared>);

impl Inputs {
    /// A hub has accepted. Without a link in return, close the connection.
    pub fn connected(&self, dial: Dial, now: Instant) -> Option<Link> {
        let is_used = self.0.update(|state| state.dialing.connected(dial, &mut state.replica, now));
        is_used.then(|| Link::new(Arc::clone(&self.0), End::Hub))
    }

    /// A hub could not be reached.
    pub fn dial_failed(&self, dial: Dial, cause: String, now: Instant) {
        self.0.input(|state| state.dialing.failed(dial, cause, &mut state.replica, now));
    }

    /// There is a new link to a peer of a mesh.
    pub fn add_peer(&self, end: LinkEnd, now: Instant) -> Link {
        Link::new(
            Arc::clone(&self.0),
            End::Peer(self.0.input(|state| state.replica.add_peer(end, now))),
        )
    }

    /// A peer could not be reached. The status shows that while none is linked.
    pub fn peer_failed(&self, cause: String) {
        self.0.input(|state| state.replica.peer_failed(cause));
    }

    /// Has `listener` told of the blobs that are on their way, at each change. It must not call the engine.
    pub fn report_transfers(&self, listener: impl Fn(&[Transfer]) + Send + 'static) {
        self.0.lock().transfers.listener = Some(Box::new(listener));
    }

    /// See [`Replica::poll_forecast`](crate::Replica::poll_forecast).
    #[doc(hidden)]
    pub fn poll_forecast(&self, is_known: &dyn Fn(&str) -> bool) -> Option<Forecast> {
        self.0.lock().replica.poll_forecast(is_known)
    }

    /// See [`Replica::take_forecast`](crate::Replica::take_forecast).
    #[doc(hidden)]
    pub fn take_forecast(&self, forecast: Forecast) {
        self.0.input(|state| state.replica.take_forecast(forecast));
    }

    /// Runs the mutators of queued calls again whenever what they have read changes, until the engine closes.
    pub async fn keep_predicting(&self, rules: &Rules) {
        let next = |state: &mut State| match state.life.is_closing {
            true => Some(None),
            false => state.replica.poll_forecast(&|name| rules.has_mutator(name)).map(Some),
        };
        while let Some(mut forecast) = self.0.wait(Topic::Status, next).await {
            forecast.run(rules);
            self.take_forecast(forecast);
        }
    }

    /// Waits until the engine has begun to close.
    pub async fn closing(&self) {
        self.0.wait(Topic::Replica, |state| state.life.is_closing.then_some(())).await
    }

    /// Part of the driver or the engine has panicked. The state may be unsound, so nothing more is stored:
    /// the engine closes, and its calls and its status give this message.
    pub fn panicked(&self, message: String) {
        let mut state = self.0.lock();
        state.life.panic.get_or_insert(message);
        state.begin_closing();
    }
}
