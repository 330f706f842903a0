//! The task that runs one consumer's [`Dispatch`].

use std::convert::Infallible;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use parking_lot::Mutex;
use syncline_replica::direct::{Dispatch, SaveRange};
use syncline_replica::{Credential, Position};
use syncline_wire::{Epoch, RoomName};
use tokio::sync::oneshot;
use tokio::time::{sleep, sleep_until};

use super::ledger::Ledger;
use super::{Consumer, Delivery};
use crate::hub::direct::{Direct, Setback};
use crate::hub::shared::Shared;
use crate::store::HubStore;

/// How many rooms' deliveries are under way at once.
const LANES: usize = 8;

/// The least time between two writes of cursors.
const STORING_PAUSE: Duration = Duration::from_millis(200);

/// Looking through all rooms takes no more than this part of the time.
const SURVEY_SHARE: u32 = 50;

pub(super) struct Courier {
    pub(super) shared: Arc<Shared>,
    pub(super) store: Arc<dyn HubStore>,
    pub(super) consumer: Arc<Consumer>,
    /// The one with its cursors.
    pub(super) room: RoomName,
}

/// Where a confirmed delivery has ended and where its room was, or else where a failed one has.
type Trip = Result<(Position, Epoch), Option<Epoch>>;

impl Courier {
    pub(super) async fn run(self) {
        let serving = async {
            while let Err(setback) = self.serve().await {
                tracing::warn!(consumer = self.consumer.name, %setback, "deliveries are interrupted");
                sleep(self.shared.timing.poll).await;
            }
        };
        tokio::select! {
            biased;
            () = self.shared.until_draining() => {}
            () = serving => {}
        }
        self.shared.consumers.all.write().retain(|other| !Arc::ptr_eq(other, &self.consumer));
    }

    async fn until_stopped(&self) {
        let mut is_stopping = self.shared.consumers.is_stopping.subscribe();
        tokio::select! {
            () = self.consumer.out.closed() => {}
            _ = is_stopping.wait_for(|is_stopping| *is_stopping) => {}
        }
    }

    /// Delivers for as long as this hub is the one to.
    async fn serve(&self) -> Result<(), Setback> {
        *self.consumer.backlog.lock() = Default::default();
        let ledger = Ledger::new(&self.shared, &self.room);
        if self.store.shared().is_some() {
            tokio::select! {
                taken = ledger.take_lease() => taken?,
                () = self.until_stopped() => return Ok(()),
            }
        }
        let dispatch =
            Mutex::new(Dispatch::new(&self.shared.timing, getrandom::u64().unwrap_or_default()));
        ledger.load(&dispatch).await?;
        let keep_storing = async {
            loop {
                sleep(STORING_PAUSE).await;
                match ledger.store(&dispatch).await {
                    Err(setback @ Setback::Refused(_)) => break setback,
                    Err(setback) => tracing::debug!(%setback, "the cursors will be stored later"),
                    Ok(()) => {}
                }
            }
        };
        tokio::select! {
            // So that it takes note of each confirmation before it stops.
            biased;
            never = self.deliver(&dispatch) => match never {},
            never = self.survey(&dispatch) => match never {},
            setback = keep_storing => return Err(setback),
            setback = ledger.keep_lease() => return Err(setback),
            () = self.until_stopped() => {}
        }
        _ = ledger.store(&dispatch).await;
        ledger.release().await;
        Ok(())
    }

    /// Finds the saves that were accepted before it began, and those of other hubs whose notices are lost.
    async fn survey(&self, dispatch: &Mutex<Dispatch>) -> Infallible {
        loop {
            let started = Instant::now();
            match self.store.epochs().await {
                Ok(epochs) => {
                    let mut dispatch = dispatch.lock();
                    epochs.iter().for_each(|(room, epoch)| dispatch.survey(room, *epoch, started));
                    self.consumer.hinted.notify_one();
                }
                Err(error) => {
                    tracing::debug!(%error, "cannot look for saves to deliver");
                    sleep(self.shared.timing.poll).await;
                    continue;
                }
            }
            if self.store.shared().is_none() {
                return std::future::pending().await;
            }
            sleep(self.shared.timing.poll.max(started.elapsed() * SURVEY_SHARE)).await;
        }
    }

    async fn deliver(&self, dispatch: &Mutex<Dispatch>) -> Infallible {
        let mut trips = FuturesUnordered::new();
        loop {
            let deadline = {
                let (mut dispatch, now) = (dispatch.lock(), Instant::now());
                std::mem::take(&mut *self.consumer.hints.lock())
                    .iter()
                    .for_each(|room| dispatch.hint(room, now));
                while trips.len() < LANES
                    && let Some((room, range)) = dispatch.poll(now)
                {
                    trips.push(async move { (self.trip(&room, range).await, room) });
                }
                *self.consumer.backlog.lock() = dispatch.backlog();
                dispatch.deadline().filter(|_| trips.len() < LANES)
            };
            tokio::select! {
                Some((trip, room)) = trips.next() => match trip {
                    Ok((cursor, epoch)) => dispatch.lock().delivered(&room, cursor, epoch, Instant::now()),
                    Err(through) => {
                        self.consumer.failures.inc();
                        dispatch.lock().failed(&room, through, Instant::now());
                    }
                },
                () = self.consumer.hinted.notified() => {}
                () = sleep_until(deadline.unwrap_or_else(Instant::now).into()), if deadline.is_some() => {}
            }
        }
    }

    async fn trip(&self, room: &RoomName, range: SaveRange) -> Trip {
        let read =
            async { Direct::open(&self.shared, Credential::Hub).await?.saves(room, range).await };
        let (saves, epoch) = read.await.map_err(|setback| {
            tracing::debug!(%room, %setback, "cannot read the saves to deliver");
            None
        })?;
        let (cursor, count, has_gap) = (saves.cursor, saves.saves.len(), saves.gap.is_some());
        if count > 0 || has_gap {
            let (confirmation, confirmed) = oneshot::channel();
            _ = self.consumer.out.send(Delivery { saves, confirmation }).await;
            confirmed.await.map_err(|_| Some(cursor.epoch()))?;
            self.consumer.delivered.inc_by(count as u64);
            self.consumer.gaps.inc_by(has_gap.into());
        }
        Ok((cursor, epoch))
    }
}
