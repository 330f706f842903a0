//! The app's handle on the whole replica.

use std::ops::Deref;
use std::sync::Arc;

use futures_util::stream::{self, BoxStream, Stream, StreamExt};
use parking_lot::MutexGuard;
use syncline_wire::RoomName;
use syncline_wire::native::{Invitation, Operation, Prefixes, Reply, Token};
use web_time::Instant;

use super::adoption::Adoption;
use super::room::Room;
use crate::engine::driver::Effects;
use crate::engine::error::CallError;
use crate::engine::flows::{AdmissionList, RoomChange, admissions, collector, discovery, opening};
use crate::engine::shared::{Handle, Platform, Shared};
use crate::engine::state::Topic;
use crate::{Answer, Principal, Replica, Status};

/// A replica as an app uses it. Clones share it. It stays open until [`close`](Self::close), or until the last
/// clone, [`Room`] and [`Save`](super::Save) are dropped.
#[derive(Clone, Debug)]
pub struct Engine(pub(super) Arc<Handle>);

/// The engine's life, and its status.
impl Engine {
    /// Takes over a replica. Nothing happens until a driver polls the effects.
    pub fn new(replica: Replica, platform: Platform, now: Instant) -> (Self, Effects) {
        let shared = Arc::new(Shared::new(replica, platform, now));
        (Self(Arc::new(Handle(Arc::clone(&shared)))), Effects::new(shared))
    }

    /// The replica, for a quick look. The engine is locked until this is dropped, and a room's cells may hold
    /// an unfinished edit.
    pub fn replica(&self) -> impl Deref<Target = Replica> {
        MutexGuard::map(self.0.lock(), |state| &mut state.replica)
    }

    /// Where it stands now.
    pub fn status(&self) -> Status {
        self.0.lock().status()
    }

    /// Waits until the status satisfies `is_wanted`, and returns it. That may call the engine.
    pub async fn wait_for(
        &self,
        is_wanted: impl FnMut(&Status) -> bool,
    ) -> Result<Status, CallError> {
        wait_for(&self.0, is_wanted).await
    }

    /// The status now, and then each different one, until the engine closes. It does not keep that open.
    pub fn statuses(&self) -> BoxStream<'static, Status> {
        let next = |(shared, last): (Arc<Shared>, Option<Status>)| async move {
            let status = wait_for(&shared, |status| Some(status) != last.as_ref()).await.ok()?;
            Some((status.clone(), (shared, Some(status))))
        };
        stream::unfold((Arc::clone(&self.0.0), None), next).fuse().boxed()
    }

    /// The ends of saves from now on, including those of earlier openings. Each is kept until it is read.
    pub fn answers(
        &self,
        is_wanted: fn(&Answer) -> bool,
    ) -> impl Stream<Item = (RoomName, Answer)> + Send + Sync + Unpin + use<> {
        self.0.lock().listeners.answers(is_wanted)
    }

    /// Waits until everything done so far is on the local disk, and the driver has let go of the store.
    pub async fn close(&self) -> Result<(), CallError> {
        self.0.lock().begin_closing();
        self.0
            .wait(Topic::Replica, |state| {
                let failure = || {
                    state
                        .life
                        .panic
                        .clone()
                        .map(CallError::Panicked)
                        .or_else(|| CallError::storage_of(&state.replica))
                };
                state.life.is_closed.then(|| failure().map_or(Ok(()), Err))
            })
            .await
    }
}

/// Rooms.
impl Engine {
    /// Opens a room from the local disk, without waiting for the hub. From now on it syncs.
    pub async fn room(&self, name: RoomName) -> Result<Room, CallError> {
        opening::open(&self.0, &name).await.map(|()| Room::new(Arc::clone(&self.0), name))
    }

    /// See [`Replica::select_keys`].
    pub fn select(&self, name: &RoomName, keys: Prefixes) -> Result<(), CallError> {
        self.0.input(|state| {
            state.life.require_open()?;
            Ok(state.replica.select_keys(name, keys)?)
        })
    }

    /// Opens the stored rooms that have something to send: those with queued saves if there is a hub, and in a
    /// mesh all, since a peer passes on only those that it has open.
    pub async fn resume(&self) -> Result<(), CallError> {
        let resumed: Vec<RoomName> = {
            let state = self.0.lock();
            let stored = state.replica.rooms.closed.iter();
            let has_hub = self.0.require_hub().is_ok();
            stored
                .filter(
                    |(_, head)| {
                        if self.0.is_mesh { head.is_mesh } else { has_hub && head.pending > 0 }
                    },
                )
                .map(|(name, _)| name.clone())
                .collect()
        };
        for name in &resumed {
            opening::open(&self.0, name).await?;
        }
        Ok(())
    }

    /// Stops syncing a room, and waits until its pending work is on the local disk and it has left memory.
    /// If this is dropped, the room is either untouched or released in full.
    pub async fn release(&self, name: &RoomName) -> Result<(), CallError> {
        opening::release(&self.0, name).await
    }

    /// The hub's rooms that this client may read and whose names start with `prefix`, sorted.
    pub async fn rooms(&self, prefix: &str) -> Result<Vec<RoomName>, CallError> {
        discovery::list(&self.0, prefix).await
    }

    /// Streams those rooms, and then each change to the list. Without a hub it ends at once.
    pub fn watch_rooms(&self, prefix: &str) -> BoxStream<'static, RoomChange> {
        discovery::follow(Arc::clone(&self.0), prefix, Default::default())
    }

    /// Opens each of those rooms, now and as they appear, and releases those that go.
    pub fn adopt_rooms(&self, prefix: &str) -> Adoption {
        Adoption::start(&self.0, prefix, None)
    }

    /// Removes the blobs that nothing names and that have long been unused, as happens each hour. Returns how many.
    pub async fn collect_blobs(&self) -> Result<usize, CallError> {
        collector::collect(&self.0).await
    }
}

/// Access.
impl Engine {
    /// See [`Replica::reauthorize`].
    pub fn reauthorize(&self, token: Option<Token>) {
        self.0.update(|state| state.replica.reauthorize(token, state.timers.now()));
    }

    /// See [`Replica::reconnect`].
    pub fn reconnect(&self) {
        self.0.update(|state| state.replica.reconnect(state.timers.now()));
    }

    /// See [`Replica::hand_over`]. This waits until that is on the local disk.
    pub async fn hand_over(&self, principal: Principal) -> Result<(), CallError> {
        self.0.update(|state| {
            state
                .life
                .require_open()
                .map(|()| state.replica.hand_over(principal, state.timers.now()))
        })?;
        let stored = |replica: &Replica| {
            CallError::storage_of(replica).map(Err).or(replica.is_owner_stored().then_some(Ok(())))
        };
        self.0.wait_while_sound(Topic::Replica, stored).await
    }

    /// The admissions that this client has requested or may decide.
    pub async fn admissions(&self) -> Result<AdmissionList, CallError> {
        admissions::list(&self.0).await
    }

    /// The invitations that it has made or may withdraw.
    pub async fn invitations(&self) -> Result<Vec<Invitation>, CallError> {
        admissions::invitations(&self.0).await
    }

    /// Has the hub do something to its admissions, once for each `request_id`.
    pub async fn operate(
        &self,
        request_id: &str,
        operation: Operation,
    ) -> Result<Reply, CallError> {
        admissions::operate(&self.0, request_id, Some(operation)).await
    }

    /// The answer that such an operation got, or [`Reply::Unknown`].
    pub async fn look_up(&self, request_id: &str) -> Result<Reply, CallError> {
        admissions::operate(&self.0, request_id, None).await
    }
}

async fn wait_for(
    shared: &Shared,
    mut is_wanted: impl FnMut(&Status) -> bool,
) -> Result<Status, CallError> {
    loop {
        let (status, changed) = {
            let mut state = shared.lock();
            let changed = if state.life.is_closed {
                Err(state.life.error())
            } else {
                Ok(state.signals.listen(Topic::Status))
            };
            (state.status(), changed)
        };
        if is_wanted(&status) {
            return Ok(status);
        }
        changed?.await;
    }
}
