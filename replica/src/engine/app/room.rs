//! One open room.

use std::collections::BTreeSet;
use std::convert::Infallible;
use std::sync::{Arc, LazyLock};

use futures_util::stream::{self, BoxStream, StreamExt};
use parking_lot::Mutex;
use syncline_wire::native::{Blob, Inquiry, Json, LogPage, Prefixes, Presence, Question, Reply};
use syncline_wire::{Epoch, Key, RoomName};
use web_time::{Instant, SystemTime};

use super::engine::Engine;
use super::holding::{self, OpenEdit};
use super::save::{self, Save};
use super::undo::UndoManager;
use super::updates::Updates;
use super::view::{self, Cells, View};
use crate::authority::Context;
use crate::engine::error::CallError;
use crate::engine::flows::{blobs, history};
use crate::engine::shared::{Handle, first};
use crate::engine::state::{Detail, State, Topic};
use crate::{
    Archive, Draft, EditError, QueueState, Replica, RoomError, Rules, Terms, Ticket, Transaction,
    UndoOptions,
};

/// What the handles of a released room see.
static RELEASED: LazyLock<crate::Room> = LazyLock::new(Default::default);

/// An app's handle on a room. It keeps the engine open.
///
/// The closures of [`edit`](Self::edit), [`derive`](Self::derive) and [`wait_until`](Self::wait_until) run outside
/// the engine's lock. They may call the engine, and hold up only their own room.
#[derive(Clone, Debug)]
pub struct Room {
    pub(super) handle: Arc<Handle>,
    pub(super) name: RoomName,
}

/// Reading.
impl Room {
    pub(super) fn new(handle: Arc<Handle>, name: RoomName) -> Self {
        Self { handle, name }
    }

    /// Its name.
    pub fn name(&self) -> &RoomName {
        &self.name
    }

    /// Looks at it, once no other thread is editing it. `read` runs under the engine's lock, so it must be
    /// quick, and must not call the engine.
    pub fn read<T>(&self, read: impl FnOnce(&crate::Room) -> T) -> T {
        let replica = &mut holding::lock_to_read(&self.handle, &self.name).replica;
        let result = read(self.of(replica));
        replica.settle_reads(&self.name);
        result
    }

    /// The same for all but its cells, which need no waiting.
    pub fn inspect<T>(&self, inspect: impl FnOnce(&Replica, &crate::Room) -> T) -> T {
        let state = self.handle.lock();
        inspect(&state.replica, self.of(&state.replica))
    }

    /// Streams the cells whose keys start with `prefix`: each as it is now, then its changes.
    pub fn updates(&self, prefix: &str, detail: Detail) -> Updates {
        Updates::new(Arc::clone(&self.handle), &self.name, prefix, detail)
    }

    /// Streams the queue: as it is now, then after each change. A slow consumer gets the latest.
    pub fn queue(&self) -> BoxStream<'static, QueueState> {
        let next = |(room, seen): (Self, Option<QueueState>)| async move {
            let changed = |state: &mut State| match state
                .replica
                .room(&room.name)
                .filter(|_| !state.life.is_closing)
                .map(crate::Room::queue)
            {
                queue @ Some(_) if queue == seen => None,
                queue => Some(queue),
            };
            let queue = room.handle.wait(Topic::Status, changed).await?;
            Some((queue.clone(), (room, Some(queue))))
        };
        stream::unfold((self.clone(), None), next).fuse().boxed()
    }

    /// Collects the keys of the cells that change from now on. Each call of the result takes them. It lacks those that an
    /// [`Event::Replaced`](crate::Event::Replaced) stands for.
    pub fn changed_keys(&self) -> impl Fn() -> BTreeSet<Key> + Send + Sync + use<> {
        let keys = Arc::new(Mutex::default());
        self.handle.lock().listeners.add_key_watcher(&self.name, &keys);
        move || std::mem::take(&mut keys.lock())
    }

    /// A value that is computed when it is asked for, and again only after a cell that it read has changed.
    pub fn derive<T: Clone + PartialEq>(
        &self,
        compute: impl FnMut(&Cells<'_>) -> T + Send + 'static,
    ) -> View<T> {
        View::new(Arc::clone(&self.handle), &self.name, compute)
    }

    /// Waits until `read` finds what it is looking for. It runs at once, and again after a cell that it read
    /// has changed.
    pub async fn wait_until<T>(
        &self,
        read: impl FnMut(&Cells<'_>) -> Option<T>,
    ) -> Result<T, CallError> {
        view::wait_until(&self.handle, &self.name, read).await
    }

    /// Reads the hub's log, from the first entry after an epoch that it still has.
    pub async fn log(&self, after: Epoch) -> Result<LogPage, CallError> {
        self.handle.require_hub()?;
        let page = self.handle.input(|state| {
            state.life.require_open()?;
            state.replica.read_log(&self.name, after)?;
            Ok::<_, CallError>(state.listeners.log_page(&self.name, after))
        })?;
        let read = async { page.await.map_err(|_| save::dismissal(&self.handle, &self.name)) };
        first(read, async { Err(self.failure().await) }).await
    }

    fn of<'a>(&self, replica: &'a Replica) -> &'a crate::Room {
        replica.room(&self.name).unwrap_or_else(|| &RELEASED)
    }
}

/// Writing. `wall` is the time of day.
impl Room {
    /// Makes one atomic save, which is visible on return. If `edit` fails, nothing has happened.
    pub fn edit(
        &self,
        terms: Terms,
        wall: SystemTime,
        edit: impl FnOnce(&mut Transaction<'_>) -> Result<(), EditError>,
    ) -> Result<Save, CallError> {
        let begin = |replica: &mut Replica| replica.begin_save(&self.name, terms);
        holding::edit((&self.handle, &self.name, wall), begin, edit, |state, open| {
            state
                .replica
                .make_save(open)
                .map(|ticket| Save::new(&self.handle, &self.name, ticket, state))
        })
    }

    /// Makes a call whose prediction is what its mutator among `rules` does here. If that fails, it has none, and the hub decides.
    pub fn predict(
        &self,
        rules: &Rules,
        terms: Terms,
        wall: SystemTime,
    ) -> Result<Save, CallError> {
        let caller = self.handle.lock().replica.caller();
        let predicted = self.edit(terms.clone(), wall, |tx| {
            tx.predict();
            let context = Context { room: &self.name, who: caller.who(), now: wall };
            let run = |(name, arguments): &(_, _)| {
                rules.predict((name, arguments), tx.reborrow(), context)
            };
            terms
                .call
                .as_ref()
                .is_some_and(run)
                .then_some(())
                .ok_or(EditError::Abandoned(String::new()))
        });
        predicted.or_else(|_| self.edit(terms, wall, |_| Ok(())))
    }

    /// Begins a save, or with `is_kept` a draft, whose edits come in later calls.
    #[doc(hidden)]
    pub fn begin(
        &self,
        terms: Terms,
        wall: SystemTime,
        is_kept: bool,
    ) -> Result<OpenEdit, CallError> {
        OpenEdit::begin((Arc::clone(&self.handle.0), &self.name, wall), terms, is_kept)
    }

    /// Keeps the work as a draft, neither shown nor sent, and waits until that is on the local disk.
    pub async fn keep(
        &self,
        terms: Terms,
        wall: SystemTime,
        edit: impl FnOnce(&mut Transaction<'_>) -> Result<(), EditError>,
    ) -> Result<Draft, CallError> {
        let begin = |replica: &mut Replica| replica.begin_draft(&self.name, terms);
        let draft = holding::edit((&self.handle, &self.name, wall), begin, edit, |state, open| {
            state.replica.make_draft(open)
        })?;
        save::stored(&self.handle, &self.name, draft.id()).await.map(|()| draft)
    }

    /// Makes a draft's edits again, as a new save that replaces the draft.
    pub fn retry_draft(&self, id: Ticket, wall: SystemTime) -> Result<Save, CallError> {
        let state = &mut *holding::lock_to_edit(&self.handle, &self.name, wall)?;
        let ticket = state.replica.retry_draft(&self.name, id)?;
        state.publish_edit();
        Ok(Save::new(&self.handle, &self.name, ticket, state))
    }

    /// Starts to keep what it takes to undo saves.
    pub fn undo_manager(&self, options: UndoOptions) -> Result<UndoManager, CallError> {
        UndoManager::new(&self.handle, &self.name, options)
    }

    /// Removes a draft for good, and returns it.
    pub fn discard_draft(&self, id: Ticket) -> Result<Draft, CallError> {
        self.discard(|replica| replica.discard_draft(&self.name, id))
    }

    /// Removes an archive for good, and returns it.
    pub fn discard_archive(&self, id: Ticket) -> Result<Archive, CallError> {
        self.discard(|replica| replica.discard_archive(&self.name, id))
    }

    fn discard<T>(
        &self,
        discard: impl FnOnce(&mut Replica) -> Result<T, EditError>,
    ) -> Result<T, CallError> {
        let mut state = self.handle.lock();
        state.life.require_open()?;
        Ok(discard(&mut state.replica).inspect(|_| state.publish_edit())?)
    }
}

/// Waiting. While the hub is unreachable, each keeps waiting.
impl Room {
    /// Waits until a hub has said what the room holds. After a restart it is so at once.
    pub async fn ready(&self) -> Result<(), CallError> {
        let waited = self.wait(|replica, room| match room.is_ready() {
            true => Some(Ok(())),
            false => self.handle.require_hub().err().or_else(|| self.obstacle(replica)).map(Err),
        });
        match waited.await {
            // That may be old news.
            Err(CallError::Room(RoomError::NotFound)) => self.sync().await,
            other => other,
        }
    }

    /// Waits until every save made here so far has its outcome, and every save that the hub has accepted so
    /// far is here. In a mesh, it waits until the linked peers that have the room, at least one, hold it as it is here.
    pub async fn sync(&self) -> Result<(), CallError> {
        if !self.handle.is_mesh {
            self.handle.require_hub()?;
        }
        let mut barrier = self
            .handle
            .input(|state| state.replica.barrier(&self.name))
            .ok_or_else(|| self.not_open())?;
        self.wait(|replica, _| {
            // A room that is not found has a queue to settle first, and may have come back by then.
            match (replica.has_passed(&mut barrier), self.obstacle(replica)) {
                (true, Some(error @ CallError::Room(RoomError::NotFound))) => Some(Err(error)),
                (true, _) => Some(Ok(())),
                (false, Some(CallError::Room(RoomError::NotFound))) => None,
                (false, obstacle) => obstacle.map(Err),
            }
        })
        .await
    }

    /// Waits until the room cannot go on without help: the local disk has failed, the hub has refused the room
    /// or the token, or the engine is closed.
    pub async fn failure(&self) -> CallError {
        let Err(error) =
            self.wait::<Infallible>(|replica, _| self.obstacle(replica).map(Err)).await;
        error
    }

    /// Waits until `check` has an answer, unless the local disk fails or the engine closes first. It runs under
    /// the engine's lock after each frame or commit of the room, and must not read its cells.
    pub async fn wait<T>(
        &self,
        mut check: impl FnMut(&Replica, &crate::Room) -> Option<Result<T, CallError>>,
    ) -> Result<T, CallError> {
        self.handle
            .wait_while_sound(Topic::Room(&self.name), |replica| check(replica, self.of(replica)))
            .await
    }

    fn obstacle(&self, replica: &Replica) -> Option<CallError> {
        let Some(room) = replica.room(&self.name) else { return Some(self.not_open()) };
        CallError::pause_of(replica).or_else(|| {
            room.error().filter(|error| !error.is_transient()).cloned().map(CallError::from)
        })
    }

    fn not_open(&self) -> CallError {
        EditError::NotOpen(self.name.clone()).into()
    }
}

/// Holding part of it.
impl Room {
    /// See [`Replica::select_keys`].
    pub fn select(&self, keys: Prefixes) -> Result<(), CallError> {
        self.inspect(|replica, _| replica.room(&self.name).map(drop))
            .ok_or_else(|| self.not_open())?;
        Engine(Arc::clone(&self.handle)).select(&self.name, keys)
    }

    /// Holds these cells too, until the future is dropped. It is for a query in another tab.
    #[doc(hidden)]
    pub async fn hold_keys(&self, keys: Prefixes) -> Infallible {
        struct Held<'a>(&'a Room, Option<Arc<Prefixes>>);

        impl Drop for Held<'_> {
            fn drop(&mut self) {
                self.1 = None;
                self.0.handle.input(|state| {
                    (!state.life.is_closing).then(|| state.replica.review(&self.0.name))
                });
            }
        }

        let keys = Arc::new(keys);
        self.handle.input(|state| state.replica.hold_keys(&self.name, &keys));
        let _held = Held(self, Some(keys));
        std::future::pending().await
    }
}

/// History.
impl Room {
    /// Has the hub answer an inquiry. One that changes anything first waits for the room to [sync](Self::sync), so that it
    /// comes after the saves made here. While the hub is out of reach it fails at once, but for a page of activity that
    /// has been fetched before.
    pub async fn inquire(&self, inquiry: Inquiry) -> Result<Reply, CallError> {
        if inquiry.request_id().is_some() {
            let offline =
                self.handle.wait(Topic::Replica, |state| history::offline(&state.replica));
            first(async { Err(offline.await) }, self.sync()).await?;
        }
        history::inquire(&self.handle, &self.name, inquiry).await
    }

    /// Asks one of the questions of an [`Exporter`](crate::Exporter) or an [`Importer`](crate::Importer).
    #[doc(hidden)]
    pub async fn transfer(&self, question: Question) -> Result<Reply, CallError> {
        let reply = history::ask_now(&self.handle, question).await?;
        self.handle.lock().replica.note_transfer(&self.name);
        Ok(reply)
    }
}

/// Presence.
impl Room {
    /// Shows the room's other peers this, or nothing.
    pub fn set_presence(&self, shown: Option<Json>) -> Result<(), CallError> {
        self.handle.require_hub()?;
        Ok(self.handle.input(|state| state.replica.set_presence(&self.name, shown))?)
    }

    /// Streams the other peers that show a presence: as they are now, then after each change.
    pub fn presence(&self) -> BoxStream<'static, Vec<Presence>> {
        _ = self.handle.input(|state| state.replica.watch_presence(&self.name));
        let next = |(room, seen): (Self, Option<u64>)| async move {
            let changed = |state: &mut State| match state
                .replica
                .room(&room.name)
                .filter(|_| !state.life.is_closing)
            {
                Some(now) if Some(now.presence_version()) == seen => None,
                now => {
                    Some(now.map(|now| (now.others().cloned().collect(), now.presence_version())))
                }
            };
            let (others, version) = room.handle.wait(Topic::Room(&room.name), changed).await?;
            Some((others, (room, Some(version))))
        };
        stream::unfold((self.clone(), None), next).fuse().boxed()
    }
}

/// Blobs. The driver itself copies them into its store, and reads them from there.
impl Room {
    /// Fails if a blob of this size is over the replica's limit.
    pub fn check_blob_size(&self, size: u64) -> Result<(), CallError> {
        blobs::check_size(&self.handle, size)
    }

    /// Notes a blob that the app has just added, and may be about to name in a save.
    pub fn blob_added(&self, blob: Blob, now: Instant) {
        self.handle.lock().purges.note_added(&self.name, blob, self.handle.timing.blob_grace, now);
    }

    /// Waits until the store may be asked for the room's blobs: if the hub has taken it away, they are gone.
    pub async fn blobs_settled(&self) {
        let is_done = |state: &mut State| !state.purges.is_due(&self.name) || state.life.is_closed;
        self.handle.wait(Topic::Room(&self.name), |state| is_done(state).then_some(())).await
    }

    /// Waits until the hub has a blob.
    pub async fn upload_blob(&self, blob: Blob) -> Result<(), CallError> {
        self.handle.require_hub()?;
        blobs::upload(&self.handle, &self.name, blob).await
    }

    /// Waits until the store has a blob. It goes on from where any earlier attempt ended.
    pub async fn download_blob(&self, blob: Blob) -> Result<(), CallError> {
        self.handle.require_hub()?;
        blobs::download(&self.handle, &self.name, blob).await
    }
}
