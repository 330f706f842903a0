//! A consumer's cursors on disk, and the lease that lets one of several hubs move them.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use parking_lot::Mutex;
use syncline_replica::direct::{CellRange, Dispatch, Proposal};
use syncline_replica::{Credential, Edit, Expect};
use syncline_wire::native::{Lease, Operation, Question, ReasonCode, Reply, Verdict};
use syncline_wire::{Epoch, RoomName};
use tokio::time::{Instant, sleep, timeout_at};

use crate::hub::direct::{Direct, Setback};
use crate::hub::shared::Shared;
use crate::random;

/// How many cursors are read or written at once, limits allowing.
const PAGE: usize = 1000;

/// More than any cursor takes in a save.
const CURSOR_BYTES: usize = 2048;

/// The lease lasts for this many of the hub's polls, and is renewed after a third of that.
const LEASE_POLLS: u32 = 9;

pub(super) struct Ledger<'a> {
    shared: &'a Arc<Shared>,
    room: &'a RoomName,
    lease: OnceLock<Lease>,
    /// Taken from the dispatch, and not known to be on disk.
    unconfirmed: Mutex<Vec<Edit>>,
}

impl<'a> Ledger<'a> {
    pub(super) fn new(shared: &'a Arc<Shared>, room: &'a RoomName) -> Self {
        Self { shared, room, lease: OnceLock::new(), unconfirmed: Mutex::default() }
    }

    async fn link(&self) -> Result<Direct, Setback> {
        Direct::open(self.shared, Credential::Hub).await
    }

    pub(super) async fn load(&self, dispatch: &Mutex<Dispatch>) -> Result<(), Setback> {
        let (mut link, mut after) = (self.link().await?, None);
        loop {
            let page = link
                .cells(self.room, CellRange { after, limit: PAGE, ..CellRange::default() })
                .await?;
            dispatch.lock().load(&page);
            let Some(next) = page.next else { return Ok(()) };
            after = Some(next);
        }
    }

    /// Writes the cursors that have moved.
    pub(super) async fn store(&self, dispatch: &Mutex<Dispatch>) -> Result<(), Setback> {
        let most = (self.shared.limits.save_bytes.min(self.shared.limits.frame_bytes / 2)
            / CURSOR_BYTES)
            .clamp(1, PAGE);
        loop {
            let mut edits = self.unconfirmed.lock().clone();
            if edits.is_empty() {
                edits = dispatch.lock().take_unstored(most);
                self.unconfirmed.lock().clone_from(&edits);
            }
            let is_last = edits.len() < most;
            if !edits.is_empty() {
                let held = |lease: &Lease| {
                    Some(Edit::Expect {
                        key: lease.key().ok()?,
                        expect: Expect::Revision(Epoch::new(lease.fence)),
                    })
                };
                edits.extend(self.lease.get().and_then(held));
                if let Verdict::Returned(reason) = self
                    .link()
                    .await?
                    .write(self.room, Proposal { edits, ..Proposal::default() })
                    .await?
                {
                    return Err(Setback::Refused(reason));
                }
                self.unconfirmed.lock().clear();
            }
            if is_last {
                return Ok(());
            }
        }
    }

    fn lease_time(&self) -> Duration {
        self.shared.timing.poll.min(Duration::from_secs(3600)) * LEASE_POLLS
    }

    async fn operate(&self, operation: Operation) -> Result<Reply, Setback> {
        let request_id = random::name().map_err(|error| Setback::Busy(error.to_string()))?;
        self.link().await?.ask(Question::Operate { request_id, operation }).await
    }

    /// Waits until no other hub has it.
    pub(super) async fn take_lease(&self) -> Result<(), Setback> {
        let lasts_micros = self.lease_time().as_micros() as u64;
        loop {
            match self.operate(Operation::Acquire { name: self.room.clone(), lasts_micros }).await {
                Ok(Reply::Leased(lease)) => {
                    return self.lease.set(lease).map_err(|_| Setback::odd());
                }
                Err(Setback::Refused(reason)) if reason.code == ReasonCode::Held => {
                    sleep(self.shared.timing.poll).await
                }
                other => return other.and(Err(Setback::odd())),
            }
        }
    }

    /// Ends when another hub may have taken it.
    pub(super) async fn keep_lease(&self) -> Setback {
        let Some(Lease { name, fence, .. }) = self.lease.get() else {
            return std::future::pending().await;
        };
        let (time, mut renewed) = (self.lease_time(), Instant::now());
        loop {
            sleep(time / 3).await;
            let (asked, lasts_micros) = (Instant::now(), time.as_micros() as u64);
            match timeout_at(
                renewed + time,
                self.operate(Operation::Renew { name: name.clone(), fence: *fence, lasts_micros }),
            )
            .await
            {
                Ok(Ok(_)) => renewed = asked,
                Ok(Err(setback)) => return setback,
                Err(_) => {
                    return Setback::Busy("the store has not renewed the lease in time".into());
                }
            }
        }
    }

    pub(super) async fn release(&self) {
        if let Some(Lease { name, fence, .. }) = self.lease.get() {
            _ = self.operate(Operation::Release { name: name.clone(), fence: *fence }).await;
        }
    }
}
