//! Reading and editing one room.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use futures_util::stream::{BoxStream, StreamExt};
use serde::Serialize;
use serde::de::DeserializeOwned;
use syncline_replica::engine::{self, Cells, Detail, LiveQuery, Updates, View};
use syncline_replica::{
    Archive, CellValue, Document, Draft, Edit, EditError, ItemId, Query, QueueState, RoomError,
    TextCursor, Ticket, Transaction, UndoOptions,
};
use syncline_wire::native::{CrdtKind, Json, LogPage, Prefixes, Presence};
use syncline_wire::{Epoch, Key, RoomName};

use super::history::History;
use super::save::{Save, SaveBuilder};
use super::streams::{Change, Watch};
use super::undo::UndoManager;
use crate::Error;
use crate::store::FileBlobs;

/// Some of a room's cells, from [`Room::page`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Page {
    /// The cells, in key order.
    pub cells: Vec<(Key, CellValue)>,
    /// What to pass as `after` for the next page, unless this is the last.
    pub next: Option<Key>,
}

/// An open room. It shows what the hub has confirmed, with this replica's queued saves on top.
#[derive(Clone, Debug)]
pub struct Room {
    pub(crate) inner: engine::Room,
    pub(crate) local: Arc<Local>,
}

/// What all the rooms of a client have beside its engine.
#[derive(Debug)]
pub(crate) struct Local {
    pub(super) blobs: Option<FileBlobs>,
    pub(super) blob_bytes: u64,
    pub(super) mutators: Option<Arc<crate::Rules>>,
    #[cfg(feature = "folder")]
    pub(crate) is_mesh: bool,
    #[cfg(feature = "folder")]
    pub(crate) is_paged: bool,
}

impl Room {
    pub(super) fn new(inner: engine::Room, local: &Arc<Local>) -> Self {
        Self { inner, local: Arc::clone(local) }
    }

    /// Its name.
    pub fn name(&self) -> &RoomName {
        self.inner.name()
    }

    /// Makes one atomic save, which is visible on return. If `edit` fails, nothing has happened.
    ///
    /// `edit` may read any room, and sees its own edits so far. It may edit others, but editing this one
    /// again is [`EditError::Nested`]. Other threads that use this room wait for it, and no other room does.
    /// If the closures of two threads each use the other's room, one edit fails with [`EditError::Deadlock`].
    ///
    /// ```
    /// # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// # let folder = tempfile::tempdir()?;
    /// # let client = syncline::Client::builder(folder.path()).open().await?;
    /// # let room = client.room("shop").await?;
    /// let sale = room.edit(|tx| {
    ///     tx.add("apples", -1)?;
    ///     match tx.get_as::<i64>("apples")? {
    ///         Some(..0) => Err(syncline::EditError::Abandoned("sold out".into())),
    ///         _ => Ok(()),
    ///     }
    /// });
    /// assert_eq!(sale.unwrap_err().to_string(), "sold out");
    /// assert_eq!(room.get("apples"), None);
    /// # Ok(()) }
    /// ```
    pub fn edit(
        &self,
        edit: impl FnOnce(&mut Transaction<'_>) -> Result<(), EditError>,
    ) -> Result<Save, Error> {
        self.save().edit(edit)
    }

    /// Has the hub run one of its mutators. [`Save::result`] gives what that returns. Until then the room shows
    /// its [prediction](crate::ClientBuilder::mutators).
    pub fn call(
        &self,
        mutator: &str,
        arguments: &(impl Serialize + ?Sized),
    ) -> Result<Save, Error> {
        self.save().calling(mutator, arguments).submit()
    }

    /// Starts a save that has an idempotency key, a deadline or a prediction, or is kept as a draft.
    pub fn save(&self) -> SaveBuilder<'_> {
        SaveBuilder::new(&self.inner, self.local.mutators.as_deref())
    }

    /// Holds and syncs only the cells under these prefixes, from now on and after a restart. `[""]` is the whole room.
    ///
    /// Other cells leave at once, also offline, but for those that queued saves or live queries need. Editing them is an error.
    /// New ones are [synced](Self::is_synced) once the hub has sent them, which [`sync`](Self::sync) waits for.
    pub fn select(&self, prefixes: impl IntoIterator<Item: AsRef<str>>) -> Result<(), Error> {
        Ok(self.inner.select(prefixes.into_iter().collect())?)
    }

    /// Those prefixes.
    pub fn selection(&self) -> Prefixes {
        self.inner.inspect(|_, room| room.selection().clone())
    }

    /// The cells that this client may read, as the hub has last said.
    pub fn readable(&self) -> Prefixes {
        self.inner.inspect(|_, room| room.readable().clone())
    }

    /// Whether it has what the hub has under a key or a prefix. If not, a cell that is missing there may well exist.
    pub fn is_synced(&self, prefix: &str) -> bool {
        self.inner.inspect(|_, room| room.is_synced(prefix))
    }

    /// A cell's content. A key outside the part of the room that it holds is [`EditError::NotSynced`].
    pub fn try_get(&self, key: &str) -> Result<Option<CellValue>, Error> {
        Ok(self.inner.read(|room| room.try_get(key))?)
    }

    /// A cell's content, if that is here. In a room that is held in part, use [`try_get`](Self::try_get).
    pub fn get(&self, key: &str) -> Option<CellValue> {
        self.inner.read(|room| room.get(key))
    }

    /// A cell's content, through its JSON form. To have a number exactly as it was written, ask for
    /// an integer type that holds it, or for [`Json`](crate::Json).
    pub fn get_as<T: DeserializeOwned>(&self, key: &str) -> Result<Option<T>, Error> {
        Ok(self.try_get(key)?.map(|value| value.to_named(key)).transpose()?)
    }

    /// The cell of one kind. Where the peers of a mesh have made a key as several kinds,
    /// [`get`](Self::get) shows the first in [`CrdtKind`]'s order, and this reads the others.
    pub fn get_kind(&self, key: &str, kind: CrdtKind) -> Option<CellValue> {
        self.inner.read(|room| room.get_kind(key, kind))
    }

    /// Up to `limit` cells, and at least one, whose keys start with `prefix` and come `after` a key.
    pub fn page(&self, prefix: &str, after: Option<&Key>, limit: usize) -> Page {
        self.inner.read(|room| {
            let mut rest = room.scan_after(prefix, after).map(|(key, value)| (key.clone(), value));
            let cells: Vec<_> = rest.by_ref().take(limit.max(1)).collect();
            Page { next: rest.next().and(cells.last()).map(|(key, _)| key.clone()), cells }
        })
    }

    /// All the cells whose keys start with `prefix`.
    pub fn scan(&self, prefix: &str) -> BTreeMap<Key, CellValue> {
        self.inner.read(|room| room.scan(prefix).map(|(key, value)| (key.clone(), value)).collect())
    }

    /// Their keys, in order.
    pub fn keys(&self, prefix: &str) -> Vec<Key> {
        self.inner.read(|room| room.keys(prefix).cloned().collect())
    }

    /// The items of a sequence, each with the id by which an edit can name it on any replica.
    pub fn items(&self, key: &str) -> Option<Vec<(ItemId, Json)>> {
        self.inner.read(|room| room.items(key))
    }

    /// Looks into a document cell without copying all of it: at a part, at its nodes' ids, or at its texts' cursors.
    /// `read` holds up the client, so it must be quick, and must not call it.
    pub fn document<T>(&self, key: &str, read: impl FnOnce(&Document) -> T) -> Option<T> {
        self.inner.read(|room| room.document(key).map(read))
    }

    /// Streams the saves that wait for their outcome, each with its state: as they are now, then after each
    /// change. A slow consumer gets the latest.
    pub fn queue(&self) -> BoxStream<'static, QueueState> {
        self.inner.queue()
    }

    /// What the app asked for in one of those.
    pub fn queued_edits(&self, ticket: Ticket) -> Option<Vec<Edit>> {
        self.inner.inspect(|_, room| room.queued_edits(ticket))
    }

    /// Whether a save, of this opening or an earlier one, waits for its outcome.
    pub fn is_queued(&self, ticket: Ticket) -> bool {
        self.inner.inspect(|_, room| room.is_queued(ticket))
    }

    /// The epoch of a cell's last confirmed change, for [`Expect::Revision`](crate::Expect::Revision).
    pub fn revision(&self, key: &str) -> Option<Epoch> {
        self.inner.read(|room| room.revision(key))
    }

    /// Streams the cells whose keys start with `prefix`: each as it is now, then its changes. Edits to a
    /// CRDT come as [patches](crate::Patch), and each update says [who made it](crate::Origin). A consumer that
    /// falls behind is told that it [lagged](crate::Update::Lagged), and then gets each cell's latest content.
    pub fn updates(&self, prefix: &str) -> Updates {
        self.inner.updates(prefix, Detail::Patches)
    }

    /// The same without origins, and with patches only for a text. Any other cell comes whole at each change.
    pub fn watch(&self, prefix: &str) -> Watch {
        Watch(Box::new(self.inner.updates(prefix, Detail::TextPatches).map(Change::of)))
    }

    /// The same, but a text comes whole too.
    pub fn watch_whole(&self, prefix: &str) -> Watch {
        Watch(Box::new(self.inner.updates(prefix, Detail::Whole).map(Change::of)))
    }

    /// A value that is computed when it is asked for, and again only after a cell that it read through
    /// its argument has changed. This room stands still while `compute` runs, so that cannot edit it.
    pub fn derive<T: Clone + PartialEq>(
        &self,
        compute: impl FnMut(&Cells<'_>) -> T + Send + 'static,
    ) -> View<T> {
        self.inner.derive(compute)
    }

    /// Follows a query over this room. It opens the other rooms that its joins name.
    pub async fn query(&self, query: &Query) -> Result<LiveQuery, Error> {
        Ok(self.inner.query(query).await?)
    }

    /// Waits until `read` finds what it is looking for, or fails with [`Error::TimedOut`]. It runs at
    /// once, and again after a cell that it read through its argument has changed.
    pub async fn wait_until<T>(
        &self,
        timeout: Duration,
        read: impl FnMut(&Cells<'_>) -> Option<T>,
    ) -> Result<T, Error> {
        Ok(tokio::time::timeout(timeout, self.inner.wait_until(read))
            .await
            .map_err(|_| Error::TimedOut(timeout))??)
    }

    /// Whether a hub has ever told this replica what the room holds. Until then it is loading, and
    /// a cell that is not here may well exist.
    pub fn is_ready(&self) -> bool {
        self.inner.inspect(|_, room| room.is_ready())
    }

    /// Waits for that. After a restart it is so at once.
    pub async fn ready(&self) -> Result<(), Error> {
        Ok(self.inner.ready().await?)
    }

    /// Reads the hub's log of the room, from the first entry after an epoch that it still has. For
    /// the next page, pass the last entry's epoch. While the hub is unreachable, it keeps waiting.
    pub async fn log(&self, after: Epoch) -> Result<LogPage, Error> {
        Ok(self.inner.log(after).await?)
    }

    /// Its past: who changed what, any state that it has had, and the ways to go back or to forget.
    pub fn history(&self) -> History {
        History(self.inner.clone())
    }

    /// Waits until every save made here so far has its outcome, and every save that the hub has
    /// accepted so far is here. While the hub is unreachable, it keeps waiting.
    ///
    /// In a mesh, it waits until the linked peers that have the room, at least one, hold it as it is here.
    pub async fn sync(&self) -> Result<(), Error> {
        Ok(self.inner.sync().await?)
    }

    /// Waits until the room cannot go on without help: the local disk has failed, the hub has
    /// refused the room or the token, or the client is closed.
    pub async fn failure(&self) -> Error {
        self.inner.failure().await.into()
    }

    /// How many saves wait for their outcome.
    pub fn pending(&self) -> usize {
        self.inner.inspect(|_, room| room.pending())
    }

    /// Rises when a save is answered or the room catches up, but not for heartbeats or retries.
    /// Use it to tell slow from stuck.
    pub fn progress(&self) -> u64 {
        self.inner.inspect(|_, room| room.progress())
    }

    /// What keeps the room from syncing, if the hub has said.
    pub fn error(&self) -> Option<RoomError> {
        self.inner.inspect(|_, room| room.error().cloned())
    }

    /// The saves that the hub handed back, and the work that the app has kept, oldest first.
    pub fn drafts(&self) -> Vec<Draft> {
        self.inner.inspect(|_, room| room.drafts().cloned().collect())
    }

    /// Makes a draft's edits again, conditions included, as a new save that replaces the draft.
    /// They find the characters, items and nodes that they were made on, wherever those now are.
    /// It has no deadline, and keeps its idempotency key only if the hub has no answer to that.
    pub fn retry_draft(&self, id: Ticket) -> Result<Save, Error> {
        Ok(Save(self.inner.retry_draft(id, SystemTime::now())?))
    }

    /// Starts to keep what it takes to undo this client's saves in some cells.
    pub fn undo_manager(&self, options: UndoOptions) -> Result<UndoManager, Error> {
        Ok(UndoManager(self.inner.undo_manager(options)?))
    }

    /// Removes a draft for good, and returns it.
    pub fn discard_draft(&self, id: Ticket) -> Result<Draft, Error> {
        Ok(self.inner.discard_draft(id)?)
    }

    /// The confirmed cells that the replica gave up to follow a restored hub, oldest first.
    pub fn archives(&self) -> Vec<Archive> {
        self.inner.inspect(|_, room| room.archives().cloned().collect())
    }

    /// Removes an archive for good, and returns it.
    pub fn discard_archive(&self, id: Ticket) -> Result<Archive, Error> {
        Ok(self.inner.discard_archive(id)?)
    }

    /// Shows the room's other peers a small value, such as a name and a [cursor](Self::cursor). It is
    /// never stored, is sent again after a reconnect, and goes when this client's link does.
    pub fn set_presence(&self, state: &(impl Serialize + ?Sized)) -> Result<(), Error> {
        Ok(self.inner.set_presence(Some(Json::new(state).map_err(EditError::from)?))?)
    }

    /// Shows them nothing.
    pub fn clear_presence(&self) -> Result<(), Error> {
        Ok(self.inner.set_presence(None)?)
    }

    /// Streams the other peers that show a presence: as they are now, then after each change. A slow
    /// consumer gets the latest, and while there is no link there are none.
    pub fn presence(&self) -> BoxStream<'static, Vec<Presence>> {
        self.inner.presence()
    }

    /// A position in a text or a rich text, in Unicode scalars, that follows edits and means the same on every replica.
    pub fn cursor(&self, key: &str, pos: usize) -> Option<TextCursor> {
        self.inner.read(|room| room.cursor(key, pos))
    }

    /// Where such a cursor now is, unless the text there has not arrived yet.
    pub fn position(&self, key: &str, cursor: TextCursor) -> Option<usize> {
        self.inner.read(|room| room.position(key, cursor))
    }
}
