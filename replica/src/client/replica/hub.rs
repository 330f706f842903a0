//! What passes between a replica and its hub.

use bytes::Bytes;
use syncline_wire::native::{Json, Question, Reason, Token};
use syncline_wire::{Epoch, RoomName};
use web_time::Instant;

use super::Replica;
use crate::client::hub::{HubLink, TokenNeed, Unauthorized};
use crate::client::room::{Room, Upload};
use crate::client::rooms::Local;
use crate::{AskId, EditError, HubInfo, LinkError, Principal};

/// The link to a hub. In a mesh these do nothing.
impl Replica {
    pub(super) fn with_hub<T>(
        &mut self,
        work: impl FnOnce(&mut HubLink, Local<'_>) -> T,
    ) -> Option<T> {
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

    /// Asks the hub, until it answers, for a page of a room's log. It comes as an [`Event::Log`](crate::Event::Log).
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

    /// Asks the hub, until it answers with an [`Event::Replied`](crate::Event::Replied). Questions are not stored.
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
    pub(super) fn note_sync(&mut self) {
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
