//! Handing a hub's accepted saves to consumers of their own pace.

mod courier;
mod ledger;

use std::collections::BTreeSet;
use std::ops::Deref;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Instant;

use futures_util::Stream;
use parking_lot::{Mutex, RwLock};
use prometheus_client::metrics::counter::Counter;
use syncline_replica::AcceptedSaves;
use syncline_wire::RoomName;
use tokio::sync::{Notify, mpsc, oneshot, watch};
use tokio::task::JoinHandle;

use self::courier::Courier;
use super::shared::Shared;
use crate::Error;
use crate::store::HubStore;

/// The accepted saves of all rooms, from [`Hub::deliveries`](crate::Hub::deliveries). It ends when the hub stops.
#[derive(Debug)]
pub struct Deliveries(mpsc::Receiver<Delivery>);

/// A room's next saves, which are on the hub's disk. It gets no more until this is [confirmed](Self::confirm).
/// If it is dropped, the same saves come again after a pause.
#[derive(Debug)]
#[must_use = "the saves come again unless they are confirmed"]
pub struct Delivery {
    saves: AcceptedSaves,
    confirmation: oneshot::Sender<()>,
}

impl Deliveries {
    /// The next one. Up to eight, each of another room, may be unconfirmed at once.
    pub async fn next(&mut self) -> Option<Delivery> {
        self.0.recv().await
    }
}

impl Stream for Deliveries {
    type Item = Delivery;

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Delivery>> {
        self.0.poll_recv(context)
    }
}

impl Delivery {
    /// Moves the cursor past them. If the hub is killed before it has stored that, they come again.
    pub fn confirm(self) {
        _ = self.confirmation.send(());
    }
}

impl Deref for Delivery {
    type Target = AcceptedSaves;

    fn deref(&self) -> &AcceptedSaves {
        &self.saves
    }
}

/// All of a hub's.
#[derive(Default)]
pub(super) struct Consumers {
    all: RwLock<Vec<Arc<Consumer>>>,
    couriers: Mutex<Vec<JoinHandle<()>>>,
    is_stopping: watch::Sender<bool>,
}

/// What the rest of the hub tells one, and sees of it.
pub(super) struct Consumer {
    pub(super) name: String,
    out: mpsc::Sender<Delivery>,
    hints: Mutex<BTreeSet<RoomName>>,
    hinted: Notify,
    pub(super) delivered: Counter,
    pub(super) failures: Counter,
    pub(super) gaps: Counter,
    /// How many rooms are behind, and since when one has got no further.
    pub(super) backlog: Mutex<(usize, Option<Instant>)>,
}

impl Consumers {
    pub(super) fn add(
        &self,
        shared: &Arc<Shared>,
        store: &Arc<dyn HubStore>,
        name: &str,
    ) -> Result<Deliveries, Error> {
        let bad = |cause: &dyn std::fmt::Display| {
            Error::Setting(format!("the consumer {name:?} cannot be served: {cause}"))
        };
        if name.is_empty()
            || !name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte))
        {
            return Err(bad(&"its name takes letters, digits, hyphens, underscores and dots"));
        }
        let (room, mut all) =
            (format!("$cursors/{name}").parse().map_err(|error| bad(&error))?, self.all.write());
        all.retain(|consumer| !consumer.out.is_closed());
        if all.iter().any(|consumer| consumer.name == name) {
            return Err(bad(&"this hub has one of that name"));
        }
        let ((out, deliveries), (hints, hinted, delivered, failures, gaps, backlog)) =
            (mpsc::channel(1), Default::default());
        let consumer = Arc::new(Consumer {
            name: name.into(),
            out,
            hints,
            hinted,
            delivered,
            failures,
            gaps,
            backlog,
        });
        all.push(Arc::clone(&consumer));
        let courier =
            Courier { shared: Arc::clone(shared), store: Arc::clone(store), consumer, room };
        self.couriers.lock().push(super::supervise(shared, courier.run()));
        Ok(Deliveries(deliveries))
    }

    pub(super) fn all(&self) -> Vec<Arc<Consumer>> {
        self.all.read().clone()
    }

    /// These rooms may have accepted saves.
    pub(super) fn hint<'a>(&self, rooms: impl IntoIterator<Item = &'a RoomName> + Copy) {
        for consumer in self.all.read().iter() {
            consumer.hints.lock().extend(rooms.into_iter().cloned());
            consumer.hinted.notify_one();
        }
    }

    /// Has each store its cursors and end, and gives their tasks.
    pub(super) fn stop(&self) -> Vec<JoinHandle<()>> {
        self.is_stopping.send_replace(true);
        std::mem::take(&mut self.couriers.lock())
    }
}
