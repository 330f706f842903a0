//! The app's handle on a replica.

mod admissions;
mod adoption;
mod blobs;
mod builder;
mod driver;
pub(crate) mod history;
mod link;
mod mesh;
mod room;
mod save;
mod streams;
mod undo;

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::ready;
use futures_util::stream::{BoxStream, StreamExt};
use syncline_replica::engine::{Engine, LiveQuery, RoomChange, Transfer};
use syncline_replica::{Outcome, Principal, Query, Status};
use syncline_wire::RoomName;
use tokio::sync::watch;

pub use self::admissions::{Admissions, Decided, Operated};
pub use self::adoption::{Adopted, Adoption};
pub use self::builder::ClientBuilder;
pub use self::mesh::{Mesh, MeshBuilder, Peering};
use self::room::Local;
pub use self::room::{Page, Room};
pub use self::save::{Save, SaveBuilder};
pub use self::streams::{Change, Returned, Statuses, Watch};
pub use self::undo::{UndoManager, Undone};
use crate::Error;

/// An open replica. It works offline, and syncs whenever its hub can be reached.
///
/// Clones share the replica. It stays open until [`close`](Self::close), or until the last clone,
/// [`Room`] and [`Save`] are dropped.
#[derive(Clone)]
pub struct Client {
    engine: Engine,
    local: Arc<Local>,
    has_hub: bool,
    transfers: watch::Sender<Vec<Transfer>>,
}

impl Client {
    /// Starts to open the replica in `folder`, which is created if need be.
    pub fn builder(folder: impl Into<std::path::PathBuf>) -> ClientBuilder {
        ClientBuilder::new(crate::store::Choice::Folder(folder.into()))
    }

    /// Starts to open a replica in a store of the caller's.
    pub fn with_store(store: impl crate::store::ReplicaStore) -> ClientBuilder {
        ClientBuilder::new(crate::store::Choice::Given(Arc::new(store)))
    }

    /// Opens a room from the local disk, without waiting for the hub. From now on it syncs. Opening it
    /// again gives another handle on the same room.
    pub async fn room(&self, name: impl AsRef<str>) -> Result<Room, Error> {
        let name = RoomName::new(name.as_ref())?;
        Ok(Room::new(self.engine.room(name).await?, &self.local))
    }

    /// The same for only the cells under some prefixes, so that no others are fetched. See [`Room::select`].
    pub async fn room_part(
        &self,
        name: impl AsRef<str>,
        prefixes: impl IntoIterator<Item: AsRef<str>>,
    ) -> Result<Room, Error> {
        self.engine.select(&RoomName::new(name.as_ref())?, prefixes.into_iter().collect())?;
        self.room(name).await
    }

    /// Stops syncing a room, and waits until its pending work is on the local disk and it has left
    /// memory. Its streams end, and its handles see no cells until it is opened again. Releasing a
    /// room that is not open does nothing. If this is cancelled, the room is untouched, or is released in full.
    pub async fn release(&self, name: impl AsRef<str>) -> Result<(), Error> {
        let name = RoomName::new(name.as_ref())?;
        Ok(self.engine.release(&name).await?)
    }

    /// The rooms that this replica holds, sorted.
    pub fn held_rooms(&self) -> Vec<RoomName> {
        let mut names: Vec<RoomName> = self.engine.replica().room_names().cloned().collect();
        names.sort_unstable();
        names
    }

    /// The hub's rooms that this client may read and whose names start with `prefix`, sorted. A room
    /// exists once it has accepted a save. While the hub is unreachable, it keeps waiting.
    pub async fn rooms(&self, prefix: &str) -> Result<Vec<RoomName>, Error> {
        Ok(self.engine.rooms(prefix).await?)
    }

    /// Streams those rooms, and then each change to the list, also across reconnects and pauses. It
    /// ends when the client closes, or at once if it has no hub.
    pub fn watch_rooms(&self, prefix: &str) -> BoxStream<'static, RoomChange> {
        self.engine.watch_rooms(prefix)
    }

    /// Opens each of the hub's rooms whose name starts with `prefix`, now and as they appear, and
    /// releases those that go. Those that a hub has sent this replica any save of come at once, also offline.
    /// Without a hub, it ends after them.
    pub fn adopt_rooms(&self, prefix: &str) -> Adoption {
        let local = Arc::clone(&self.local);
        Adoption(Box::new(
            self.engine
                .adopt_rooms(prefix)
                .map(move |event| Adopted::of(event, |room| Room::new(room, &local))),
        ))
    }

    /// Follows a query over the rooms that match a pattern, in which `*` is any characters within a segment, and at the very end all the
    /// rest. It opens those that are on this disk, and [adopts](Self::adopt_rooms) the hub's, whose rows come as they arrive.
    pub async fn query(&self, rooms: &str, query: &Query) -> Result<LiveQuery, Error> {
        Ok(self.engine.query(rooms, query).await?)
    }

    /// Where the replica stands now.
    pub fn status(&self) -> Status {
        self.engine.status()
    }

    /// Streams the status.
    pub fn statuses(&self) -> Statuses {
        Statuses(self.engine.statuses())
    }

    /// Waits until the status satisfies `is_wanted`, and returns it.
    pub async fn wait_for(&self, is_wanted: impl FnMut(&Status) -> bool) -> Result<Status, Error> {
        Ok(self.engine.wait_for(is_wanted).await?)
    }

    /// The saves that the hub hands back from now on, including those of earlier openings.
    pub fn returned(&self) -> Returned {
        // Each is also a draft, so the unread ones are bounded as drafts are.
        let answers = self.engine.answers(|answer| matches!(answer.outcome, Outcome::Returned(_)));
        Returned(Box::new(answers.filter_map(|(room, answer)| {
            ready(if let Outcome::Returned(draft) = answer.outcome {
                Some((room, draft))
            } else {
                None
            })
        })))
    }

    /// The blobs that are on their way, as they progress.
    pub fn transfers(&self) -> watch::Receiver<Vec<Transfer>> {
        self.transfers.subscribe()
    }

    /// Removes the blobs that no cell, queued save, draft or archive names, and that have been unused
    /// for [`Timing::blob_grace`](crate::Timing::blob_grace). An open client does so each hour.
    /// Returns how many it removed.
    pub async fn collect_blobs(&self) -> Result<usize, Error> {
        Ok(self.engine.collect_blobs().await?)
    }

    /// Requests for access, and their decisions.
    pub fn admissions(&self) -> Admissions {
        Admissions(self.engine.clone())
    }

    /// Resumes sync after a revocation, a refused token or fruitless renewals. It asks the token
    /// provider afresh, or without one tries the same token again.
    pub fn reauthorize(&self) {
        self.engine.reauthorize(None);
    }

    /// The same with this token, which also replaces one that still works.
    pub fn reauthorize_with(&self, token: impl AsRef<str>) -> Result<(), Error> {
        self.engine.reauthorize(Some(token.as_ref().parse()?));
        Ok(())
    }

    /// The principal that the replica belongs to: the first that it synced as. Under another's token it
    /// sends nothing, and [`Status::unauthorized`] says so.
    pub fn owner(&self) -> Option<Principal> {
        self.engine.replica().owner().cloned()
    }

    /// That principal, the hub's limits and the time of the last sync. They are known offline too.
    pub fn hub_info(&self) -> syncline_replica::HubInfo {
        self.engine.replica().hub_info()
    }

    /// Gives the replica, with its cells, queue and drafts, to another principal, and waits until that is
    /// on the local disk. A queued save from an opening that has already written to the hub as the former
    /// owner comes back as a draft. The others go on as the new one's.
    pub async fn hand_over(&self, principal: Principal) -> Result<(), Error> {
        Ok(self.engine.hand_over(principal).await?)
    }

    /// Gives the queued saves up to `timeout` to get their outcomes, and then [closes](Self::close).
    /// It does not wait without a hub. The last status says how many are left for the next opening.
    pub async fn shutdown(&self, timeout: Duration) -> Result<Status, Error> {
        if self.has_hub {
            _ = tokio::time::timeout(timeout, self.wait_for(|status| status.pending == 0)).await;
        }
        self.close().await.map(|()| self.status())
    }

    /// Waits until everything done so far is on the local disk, then releases the store.
    /// Unanswered saves stay queued for the next opening.
    pub async fn close(&self) -> Result<(), Error> {
        Ok(self.engine.close().await?)
    }
}

impl fmt::Debug for Client {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Client").finish_non_exhaustive()
    }
}
