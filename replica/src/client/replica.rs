//! The public face of a replica. Each method passes its input to the part that it concerns.

mod history;
mod memory;
mod predictions;
mod scope;
mod sharing;
mod undo;

use std::collections::VecDeque;
use std::sync::Arc;

use bytes::Bytes;
use syncline_wire::native::{Blob, Json, Question, Reason, Token};
use syncline_wire::{Epoch, RoomName};
use web_time::{Instant, SystemTime};

pub use self::undo::Selection;
use super::config::ReplicaConfig;
use super::disk::{Committed, Disk};
use super::event::Event;
use super::hub::{HubLink, TokenNeed, Unauthorized};
use super::mesh::{LinkEnd, PeerLink};
use super::remote::Remote;
use super::room::undo::typed_in;
use super::room::{OpenSave, Room, Terms, Upload};
use super::rooms::{Local, Rooms};
use super::status::{Barrier, Status};
use super::writers::Writers;
use crate::limits::micros_since_1970;
use crate::storage_error::StorageError;
use crate::store::{HeldRoom, ReplicaCommit, ReplicaRoom, RoomHead};
use crate::{Archive, AskId, Draft, EditError, HubInfo, LinkError, Principal, Ticket, Transaction};

/// With more open rooms than this, only heartbeats move the time of the last sync, since that looks at each.
const FEW_ROOMS: usize = 64;

/// One opening of a replica, without sockets, clock or disk. An [`Engine`](crate::engine::Engine) adds all that an
/// app needs around it.
///
/// After giving it anything, an edit, a frame, a commit's result or the time, poll it for
/// [commits](Self::poll_commit), [frames](Self::poll_transmit), [events](Self::poll_event) and its
/// [deadline](Self::next_deadline), in any order.
#[derive(Debug)]
pub struct Replica {
    pub(crate) config: ReplicaConfig,
    pub(crate) rooms: Rooms,
    pub(crate) remote: Remote,
    disk: Disk,
    events: VecDeque<Event>,
    wall_micros: u64,
}

/// Takes a save's edits back unless it has been made, also in a panic.
struct Editing<'a>(&'a mut Replica, OpenSave);

impl Drop for Editing<'_> {
    fn drop(&mut self) {
        self.0.end(&mut self.1);
    }
}

impl Editing<'_> {
    fn run<E: From<EditError>>(
        &mut self,
        edit: impl FnOnce(&mut Transaction<'_>) -> Result<(), E>,
    ) -> Result<(), E> {
        let mut cells = self.0.rooms.get_mut(&self.1.room)?.content.workspace();
        edit(&mut Transaction::new(&mut cells, &mut self.1.staging))
    }
}

/// Rooms, and what an app does in them.
impl Replica {
    /// A replica whose store holds `held`, with no room open yet.
    ///
    /// `random` must be fresh random bits each time. The writer ids come from them, and new ones for
    /// each opening are what makes a copied or restored replica safe to use.
    pub fn new(mut config: ReplicaConfig, random: u64, held: Vec<HeldRoom>) -> Self {
        config.timing = config.timing.clamped();
        config.limits = config.limits.clone().within(config.limits.frame_bytes);
        let mut writers = Writers::new(random);
        let remote = Remote::new(&mut config, &held, &mut writers, random);
        let (rooms, disk) = (Rooms::new(held, writers), Disk::new(&config.timing, !random));
        Self { config, rooms, remote, disk, events: VecDeque::new(), wall_micros: 0 }
    }

    fn split(&mut self) -> (&mut Remote, Local<'_>) {
        let Self { config, rooms, remote, disk, events, .. } = self;
        (remote, Local { config, rooms, events, backlog_bytes: &mut disk.backlog_bytes })
    }

    /// Opens a room from what the store has of it, unless it is open already. From now on it syncs.
    pub fn open_room(&mut self, name: &RoomName, stored: ReplicaRoom) -> Result<(), StorageError> {
        if self.room(name).is_none() {
            let room = self.prepare_room(name, stored)?()?;
            self.add_room(name, room);
        }
        Ok(())
    }

    /// The slow part of that, which needs nothing more of the replica.
    pub(crate) fn prepare_room(
        &mut self,
        name: &RoomName,
        mut stored: ReplicaRoom,
    ) -> Result<impl FnOnce() -> Result<Room, StorageError> + use<>, StorageError> {
        if self.is_releasing(name) {
            return Err(StorageError::InUse(format!("room {name:?}, which is being released,")));
        }
        let is_new = stored.head == RoomHead::default();
        self.remote.claim(name, &mut stored.head)?;
        let (writers, writer, timing) =
            (self.rooms.writers.split(), self.config.writer, self.config.timing.clone());
        Ok(move || Room::open(stored, is_new, writers, (writer, &timing)))
    }

    pub(crate) fn add_room(&mut self, name: &RoomName, room: Room) {
        self.remote.opened(name, self.rooms.insert(name, room));
    }

    /// An open room.
    pub fn room(&self, name: &RoomName) -> Option<&Room> {
        self.rooms.open.get(name)
    }

    /// The rooms that are open or stored, in no particular order. One that the hub has taken away counts
    /// only while it has saves, drafts or archives.
    pub fn room_names(&self) -> impl Iterator<Item = &RoomName> {
        self.rooms.names()
    }

    /// Stops syncing a room, and drops it from memory once everything in it is on disk. Its queue
    /// waits there for the next opening. A room that is not open is left as it is.
    pub fn release_room(&mut self, name: &RoomName) {
        if self.rooms.release(name) {
            self.remote.released(name);
            self.rooms.finish_releases(|name| self.disk.is_writing(name));
        }
    }

    /// Whether a released room is still being stored. Do not open it again until then.
    pub fn is_releasing(&self, name: &RoomName) -> bool {
        self.rooms.is_leaving(name)
    }

    /// Sets the time of day. Call it before each edit and each [`poll_transmit`](Self::poll_transmit).
    /// It chooses among concurrent writes to a register, and measures saves' deadlines.
    pub fn set_wall_clock(&mut self, now: SystemTime) {
        self.wall_micros = micros_since_1970(now);
    }

    /// Makes one save. It is visible on return. If `edit` fails, nothing has happened.
    pub fn edit<E: From<EditError>>(
        &mut self,
        name: &RoomName,
        edit: impl FnOnce(&mut Transaction<'_>) -> Result<(), E>,
    ) -> Result<Ticket, E> {
        self.edit_with(name, Terms::default(), edit)
    }

    /// The same on other terms. If the same work is queued under the same idempotency key, no save
    /// is made, and the ticket is that one's.
    pub fn edit_with<E: From<EditError>>(
        &mut self,
        name: &RoomName,
        terms: Terms,
        edit: impl FnOnce(&mut Transaction<'_>) -> Result<(), E>,
    ) -> Result<Ticket, E> {
        let open = self.begin_save(name, terms)?;
        let mut editing = Editing(self, open);
        editing.run(edit)?;
        Ok(editing.0.make_save(&mut editing.1)?)
    }

    /// Keeps edits as a draft, without showing or sending them. A draft has no deadline.
    pub fn keep_draft<E: From<EditError>>(
        &mut self,
        name: &RoomName,
        terms: Terms,
        edit: impl FnOnce(&mut Transaction<'_>) -> Result<(), E>,
    ) -> Result<Draft, E> {
        let open = self.begin_draft(name, terms)?;
        let mut editing = Editing(self, open);
        editing.run(edit)?;
        Ok(editing.0.make_draft(&mut editing.1)?)
    }

    pub(crate) fn begin_save(
        &mut self,
        name: &RoomName,
        terms: Terms,
    ) -> Result<OpenSave, EditError> {
        let mut open = self.begin(name, terms)?;
        self.remote.begin(&mut open);
        Ok(open)
    }

    pub(crate) fn begin_draft(
        &mut self,
        name: &RoomName,
        terms: Terms,
    ) -> Result<OpenSave, EditError> {
        self.remote.hub().ok_or(EditError::NeedsHub)?;
        self.begin(name, terms)
    }

    /// Holds the room until [`end`](Self::end).
    fn begin(&mut self, name: &RoomName, terms: Terms) -> Result<OpenSave, EditError> {
        let room = self.rooms.get_mut(name)?;
        if room.is_held() {
            return Err(EditError::Nested(name.clone()));
        }
        self.remote.tidy(name, room);
        let staging = room.content.begin(&terms, &self.config.limits, self.wall_micros)?;
        room.is_being_edited = true;
        Ok(OpenSave { room: name.clone(), terms, staging })
    }

    pub(crate) fn make_save(&mut self, open: &mut OpenSave) -> Result<Ticket, EditError> {
        let content = &mut self.rooms.get_mut(&open.room)?.content;
        let typed = open.staging.steps.first().and_then(|_| typed_in(&open.staging.edits));
        let (next, ticket) =
            (content.next_ticket, self.remote.submit(content, open, &self.config.limits)?);
        // The same work may be queued already, and a prediction is not what the hub will do.
        if ticket == next && open.terms.call.is_none() && !open.staging.has_misfit {
            content.undo.record(
                ticket,
                &open.staging.steps,
                typed.as_ref(),
                open.staging.wall_micros(),
            );
        }
        self.rooms.touch(&open.room);
        Ok(ticket)
    }

    pub(crate) fn make_draft(&mut self, open: &mut OpenSave) -> Result<Draft, EditError> {
        let content = &mut self.rooms.get_mut(&open.room)?.content;
        let save = content.prepare(open, &self.config.limits)?;
        let draft = content.keep_draft(save, &mut open.staging);
        self.rooms.touch(&open.room);
        Ok(draft)
    }

    /// Takes back whatever edits have not become a save.
    pub(crate) fn end(&mut self, open: &mut OpenSave) {
        if let Some(room) = self.rooms.open.get_mut(&open.room) {
            let has_edits = open.staging.has_edits();
            room.content.abandon(&mut open.staging);
            room.is_being_edited = false;
            if has_edits && room.finish_rebase() {
                self.rooms.touch(&open.room);
            }
        }
        self.tidy(&open.room);
    }

    /// Gives a room one frame that came while it was held. Returns whether there may be more.
    pub(crate) fn catch_up(&mut self, name: &RoomName, now: Instant) -> Result<bool, LinkError> {
        self.tidy(name);
        let (remote, local) = self.split();
        remote.catch_up(local, name, now)
    }

    /// Makes a draft's edits again as a new save, which replaces the draft in one commit. They find the characters,
    /// items and nodes that they were made on, wherever those now are.
    pub fn retry_draft(&mut self, name: &RoomName, id: Ticket) -> Result<Ticket, EditError> {
        // Out of the way meanwhile, so that a room whose drafts are at the limit can retry them.
        let draft = self
            .rooms
            .get_mut(name)?
            .content
            .drafts
            .remove(id)
            .ok_or(EditError::NoSuchDraft(id))?;
        let is_call = draft.call().is_some();
        let retried = self.begin_save(name, Terms::of_retry(&draft)).and_then(|open| {
            let Editing(replica, open) = &mut Editing(self, open);
            let renames =
                replica.rooms.get_mut(name)?.content.stage_retry(&draft, &mut open.staging)?;
            Ok((replica.make_save(open)?, renames))
        });
        let drafts = &mut self.rooms.get_mut(name)?.content.drafts;
        drafts.insert(draft);
        let (ticket, renames) = retried?;
        drafts.retried(id, renames);
        // A call's draft has what was predicted at its time.
        self.rooms.get_mut(name)?.content.predictions.is_due |= is_call;
        self.discard_draft(name, id).map(|_| ticket)
    }

    /// Removes a draft, and returns it.
    pub fn discard_draft(&mut self, name: &RoomName, id: Ticket) -> Result<Draft, EditError> {
        self.rooms.get_mut(name)?.content.discard(id).inspect(|_| self.rooms.touch(name))
    }

    /// Removes an archive, and returns it.
    pub fn discard_archive(&mut self, name: &RoomName, id: Ticket) -> Result<Archive, EditError> {
        self.rooms.get_mut(name)?.content.discard_archive(id).inspect(|_| self.rooms.touch(name))
    }

    /// The blobs that an open room's cells, queue, drafts and archives name. With a [cache size](ReplicaConfig::cache_bytes) it leaves out
    /// the cells that are not in memory, so read those from the store before you delete a blob.
    pub fn blobs(&self, name: &RoomName) -> impl Iterator<Item = Blob> {
        self.rooms.in_memory(name).into_iter().flat_map(Room::blobs)
    }

    /// The next news for the app.
    pub fn poll_event(&mut self) -> Option<Event> {
        self.rooms.poll_changed().or_else(|| self.events.pop_front())
    }

    /// Whether a room's events give the changes to its CRDTs as patches. At first they do not.
    pub fn report_patches(&mut self, name: &RoomName, is_wanted: bool) {
        if let Some(room) = self.rooms.open.get_mut(name) {
            room.content.view.changes.wants_patches = is_wanted;
        }
    }

    /// Makes every [`Observer`](crate::Observer) stale, so that those who wait on one look again.
    pub fn wake_observers(&mut self) {
        self.rooms.open.values().for_each(|room| room.content.view.observers().touch_all());
        self.rooms.openings.touch_all();
    }

    /// Where the replica stands now.
    pub fn status(&self) -> Status {
        let status = self.remote.status(&self.rooms, &self.config, self.is_stored());
        Status {
            storage_failure: self
                .storage_error()
                .map(ToString::to_string)
                .or(status.storage_failure),
            ..status
        }
    }

    /// Marks this moment in an open room. The barrier is passed once every save made here before
    /// it has ended, and every save that the hub had accepted before it is on the local disk. In a
    /// mesh, it is passed once the linked peers that have the room, at least one, hold it as it is here.
    pub fn barrier(&mut self, name: &RoomName) -> Option<Barrier> {
        Some(self.remote.barrier(name, self.rooms.open.get_mut(name)?))
    }

    /// Whether a barrier has been passed.
    pub fn has_passed(&self, barrier: &mut Barrier) -> bool {
        self.room(&barrier.room).is_some_and(|room| self.remote.has_passed(barrier, room))
    }
}

/// The disk, and the time.
impl Replica {
    /// What to write next, in one transaction. There is no other until [`committed`](Self::committed).
    pub fn poll_commit(&mut self, now: Instant) -> Option<Arc<[ReplicaCommit]>> {
        let owner = self.remote.hub().map(|hub| &hub.connection.owner);
        let commits = self.disk.poll(&mut self.rooms, owner, &self.config.limits, now);
        self.rooms.finish_releases(|name| self.disk.is_writing(name));
        commits
    }

    /// Takes the result of a commit. A failed one is offered again at [`commit_retry_at`](Self::commit_retry_at).
    pub fn committed(&mut self, result: Result<(), StorageError>, now: Instant) {
        self.rooms.wakeups.is_everywhere |= result.is_err() || !self.is_owner_stored();
        let owner = self.remote.hub_mut().map(|hub| &mut hub.connection.owner);
        for Committed { room: name, stored, answers } in self.disk.finish(result, owner, now) {
            if let Some(room) = self.rooms.in_memory_mut(&name) {
                room.stored = stored;
                room.content.committed();
                self.remote.wake(&name, room);
            }
            self.rooms.wakeups.add(&name);
            if !answers.is_empty() {
                self.events.push_back(Event::Answered { room: name, answers });
            }
        }
        self.rooms.finish_releases(|name| self.disk.is_writing(name));
        self.keep_within_budget();
        if self.rooms.unstored.is_empty() && self.rooms.open.len() <= FEW_ROOMS {
            self.note_sync();
        }
    }

    /// When to poll again for a commit that failed.
    pub fn commit_retry_at(&self) -> Option<Instant> {
        self.disk.retry_at()
    }

    /// Why the last commit failed, until one succeeds.
    pub fn storage_error(&self) -> Option<&StorageError> {
        self.disk.error()
    }

    /// Whether everything is on disk.
    pub fn is_stored(&self) -> bool {
        self.rooms.unstored.is_empty() && self.disk.is_idle() && self.is_owner_stored()
    }

    /// Whether to read more from the link. While this is `false`, the hub is ahead of the disk.
    pub fn wants_input(&self) -> bool {
        self.disk.backlog_bytes <= self.config.limits.backlog_bytes
    }

    /// When to call [`handle_timeout`](Self::handle_timeout). There is always one while a link is open.
    pub fn next_deadline(&self) -> Option<Instant> {
        self.remote.deadline()
    }

    /// Pings, asks again for what is overdue, or gives up a silent link. After an error, close it.
    pub fn handle_timeout(&mut self, now: Instant) -> Result<(), LinkError> {
        self.remote.handle_timeout(&mut self.rooms, now)
    }
}

/// The link to a hub. In a mesh these do nothing.
impl Replica {
    fn with_hub<T>(&mut self, work: impl FnOnce(&mut HubLink, Local<'_>) -> T) -> Option<T> {
        let (remote, local) = self.split();
        Some(work(remote.hub_mut()?, local))
    }

    /// Has a room's next frame for the hub sent, after a change to what it wants.
    fn ask_of_room(
        &mut self,
        name: &RoomName,
        ask: impl FnOnce(&mut Room),
    ) -> Result<(), EditError> {
        let room = self.rooms.get_mut(name)?;
        ask(room);
        self.remote.wake(name, room);
        Ok(())
    }

    /// When to dial the hub, after a link or an attempt has failed, unless it [is paused](Self::is_paused).
    pub fn redial_at(&self) -> Option<Instant> {
        self.remote.hub()?.connection.redial_at()
    }

    /// A link to the hub is open.
    pub fn connected(&mut self, now: Instant) {
        self.with_hub(|hub, local| hub.connected(local, now));
    }

    /// The network may have changed. This ends any wait before the next dial or a failed renewal, and has a link that is open pinged.
    pub fn reconnect(&mut self, now: Instant) {
        self.with_hub(|HubLink { connection, .. }, _| {
            connection.credentials.retry_provider();
            connection.redial_now(now);
            connection.ping_now();
        });
    }

    /// The link, or the attempt to open one, has failed. Call this after any [`LinkError`] too.
    pub fn disconnected(&mut self, cause: String, now: Instant) {
        self.rooms.wakeups.is_everywhere = true;
        self.with_hub(|hub, local| hub.disconnected(local.rooms, cause, now));
    }

    /// More of a long frame has arrived. Without this, a slow link would look like a silent one.
    pub fn receiving(&mut self, now: Instant) {
        self.with_hub(|hub, local| hub.receiving(local, now));
    }

    /// Takes a frame from the hub. After an error, close the link.
    pub fn receive(&mut self, frame: Bytes, now: Instant) -> Result<(), LinkError> {
        self.with_hub(|hub, local| hub.receive(local, frame, now)).unwrap_or(Ok(()))?;
        if self.rooms.wakeups.is_everywhere {
            self.note_sync();
        }
        Ok(())
    }

    /// The next frame for the hub. After an error, close the link.
    pub fn poll_transmit(&mut self, now: Instant) -> Result<Option<Bytes>, LinkError> {
        let wall_micros = self.wall_micros;
        self.with_hub(|hub, local| hub.poll_transmit(local, wall_micros, now)).unwrap_or(Ok(None))
    }

    /// Asks the hub, until it answers, for a page of a room's log. It comes as an [`Event::Log`].
    pub fn read_log(&mut self, name: &RoomName, after: Epoch) -> Result<(), EditError> {
        self.ask_of_room(name, |room| room.log_reads.want(after, room.epoch()))
    }

    /// Shows a room's other peers this, or nothing, whenever the replica is linked. It watches too.
    pub fn set_presence(&mut self, name: &RoomName, state: Option<Json>) -> Result<(), EditError> {
        state.iter().try_for_each(|state| self.check_presence(state))?;
        self.ask_of_room(name, |room| room.presence.show(state))
    }

    /// Fails if a presence is over the limit.
    #[doc(hidden)]
    pub fn check_presence(&self, state: &Json) -> Result<(), EditError> {
        let (bytes, limit) = (state.as_str().len(), self.config.limits.presence_bytes);
        if bytes > limit { Err(EditError::PresenceTooLarge { bytes, limit }) } else { Ok(()) }
    }

    /// Has the hub tell of a room's other peers.
    pub fn watch_presence(&mut self, name: &RoomName) -> Result<(), EditError> {
        self.ask_of_room(name, |room| room.presence.watch())
    }

    /// Asks the hub, until it answers with an [`Event::Replied`]. Questions are not stored.
    pub fn ask(&mut self, question: Question) -> AskId {
        self.with_hub(|hub, _| hub.asks.add(question, None)).unwrap_or_default()
    }

    /// Stops asking. The hub may have heard all the same.
    pub fn drop_question(&mut self, id: AskId) {
        self.with_hub(|hub, _| hub.asks.remove(id));
    }

    /// The size for the chunks of a blob: small enough to hold up no save, and to fit the link's frames.
    pub fn chunk_bytes(&self) -> usize {
        let session = self.remote.hub().and_then(|hub| hub.connection.session());
        let most = self.config.limits.batch_bytes.clamp(1 << 10, 128 << 10);
        session.map_or(8 << 10, |session| (session.max_frame_bytes() / 4).clamp(1, most))
    }

    /// The next blob that a queued save waits for. Pass the result to [`uploaded`](Self::uploaded).
    pub fn poll_upload(&mut self) -> Option<Upload> {
        self.with_hub(|hub, local| hub.schedule.next_upload(local.rooms))?
    }

    /// Notes that the hub has a blob, or why it never will. In that case the save comes back, unless
    /// the reason is [`MissingBlob`](syncline_wire::native::ReasonCode::MissingBlob) and the name is only a string in its JSON.
    pub fn uploaded(&mut self, upload: Upload, result: Result<(), Reason>) {
        self.with_hub(|hub, local| hub.uploaded(local.rooms, upload, result));
    }

    /// Whether to get a token now. If so, pass it to [`token_provided`](Self::token_provided).
    pub fn poll_token_need(&mut self, now: Instant) -> Option<TokenNeed> {
        self.with_hub(|hub, _| hub.connection.poll_token_need(now))?
    }

    /// Takes that token, or why there is none.
    pub fn token_provided(&mut self, token: Result<Token, String>) {
        self.rooms.wakeups.is_everywhere = true;
        self.with_hub(|hub, _| hub.connection.credentials.provided(token));
    }

    /// Why the replica has no token that the hub takes, until it has one again.
    pub fn unauthorized(&self) -> Option<&Unauthorized> {
        self.remote.hub()?.connection.credentials.trouble()
    }

    /// Whether it has given up on its tokens. Do not dial until it has been reauthorized.
    pub fn is_paused(&self) -> bool {
        self.unauthorized().is_some_and(|trouble| trouble.is_paused)
    }

    /// Ends such a pause, and goes on with this token. Without one it asks for a new one if it can
    /// renew, and otherwise tries the last again.
    pub fn reauthorize(&mut self, token: Option<Token>, now: Instant) {
        self.with_hub(|hub, _| {
            hub.connection.credentials.reauthorize(token);
            hub.connection.redial_now(now);
        });
    }

    /// The principal that the replica belongs to, once it has synced with a token. Under another's token it
    /// sends nothing, and [pauses](Self::is_paused).
    pub fn owner(&self) -> Option<&Principal> {
        self.remote.hub()?.connection.owner.info.principal.as_ref()
    }

    /// That, the hub's limits and the time of the last sync.
    pub fn hub_info(&self) -> HubInfo {
        self.remote.hub().map(|hub| hub.connection.owner.info.clone()).unwrap_or_default()
    }

    /// Notes the time, if the replica is synced with a hub.
    fn note_sync(&mut self) {
        let is_answered = |room: &Room| room.pending() + room.stored.head.pending == 0;
        if let Some(hub) = self.remote.hub_mut()
            && self.rooms.all_in_memory().all(is_answered)
            && self.rooms.closed.values().all(|head| head.pending == 0)
            && hub.is_caught_up(&self.rooms, true)
        {
            hub.connection.owner.info.synced_at = Some(self.wall_micros);
        }
    }

    /// Has the next commit store the time of the last sync, since the replica is closing.
    pub(crate) fn store_hub_info(&mut self) {
        self.remote.hub_mut().into_iter().for_each(|hub| hub.connection.owner.is_last_time = true);
    }

    /// Whether the owner is on the local disk.
    pub fn is_owner_stored(&self) -> bool {
        self.remote.hub().is_none_or(|hub| hub.connection.owner.is_stored())
    }

    /// Gives the replica, with its cells, queue and drafts, to another principal. A queued save from an
    /// opening that the hub knows as the former owner's comes back as a draft. The others go on as the new one's.
    pub fn hand_over(&mut self, principal: Principal, now: Instant) {
        self.with_hub(|HubLink { connection, .. }, local| {
            if connection.owner.info.principal.replace(principal.clone()) != Some(principal) {
                local.rooms.open.values_mut().for_each(Room::retire_writer);
                connection.credentials.resume();
                connection.redial_now(now);
            }
        });
    }
}

/// Links to peers, for a replica whose [`ReplicaConfig::mesh`] is set. Any other admits nobody.
impl Replica {
    /// Adds a link to a peer.
    pub fn add_peer(&mut self, end: LinkEnd, now: Instant) -> PeerLink {
        self.remote.mesh_mut().map(|mesh| mesh.add_peer(end, &self.config, now)).unwrap_or_default()
    }

    /// Forgets a link. Call this after any [`LinkError`] on it too.
    pub fn remove_peer(&mut self, id: PeerLink) {
        self.rooms.wakeups.is_everywhere = true;
        self.remote.mesh_mut().map(|mesh| mesh.links.remove(&id));
    }

    /// Notes why a link, or an attempt to open one, has failed. The status shows it while no peer is linked.
    pub fn peer_failed(&mut self, cause: String) {
        if let Some(mesh) = self.remote.mesh_mut() {
            mesh.last_failure = Some(cause);
        }
    }

    /// Why a link is to be closed, if it is.
    pub fn peer_error(&self, id: PeerLink) -> Option<&LinkError> {
        let Some(mesh) = self.remote.mesh() else { return Some(&LinkError::NotAdmitted) };
        mesh.links.get(&id)?.closing.as_ref()
    }

    /// Whether to read more from a link.
    pub fn wants_input_from(&self, id: PeerLink) -> bool {
        self.wants_input()
            && self
                .remote
                .mesh()
                .is_some_and(|mesh| mesh.links.get(&id).is_some_and(|link| link.wants_input()))
    }

    /// More of a long frame has arrived.
    pub fn receiving_from(&mut self, id: PeerLink, now: Instant) {
        self.remote
            .mesh_mut()
            .and_then(|mesh| mesh.links.get_mut(&id))
            .into_iter()
            .for_each(|link| link.hear_part(now));
    }

    /// A peer for the app's hook, with the token that it presented. Answer with [`admit`](Self::admit).
    pub fn poll_candidate(&mut self, id: PeerLink) -> Option<Option<Token>> {
        self.remote.mesh_mut()?.links.get_mut(&id)?.greeting.poll_candidate()
    }

    /// Takes the hook's answer.
    pub fn admit(&mut self, id: PeerLink, is_admitted: bool) {
        if let Some(link) = self.remote.mesh_mut().and_then(|mesh| mesh.links.get_mut(&id)) {
            link.greeting.judge(is_admitted).unwrap_or_else(|error| link.close(error));
        }
    }

    /// Takes a peer's frame. After an error, close the link.
    pub fn receive_from(
        &mut self,
        id: PeerLink,
        frame: Bytes,
        now: Instant,
    ) -> Result<(), LinkError> {
        let (remote, local) = self.split();
        remote.mesh_mut().ok_or(LinkError::NotAdmitted)?.receive(local, id, frame, now)
    }

    /// The next frame for a peer. After an error, close the link.
    pub fn poll_transmit_to(
        &mut self,
        id: PeerLink,
        now: Instant,
    ) -> Result<Option<Bytes>, LinkError> {
        let (remote, local) = self.split();
        remote.mesh_mut().ok_or(LinkError::NotAdmitted)?.poll_transmit(local, id, now)
    }
}
