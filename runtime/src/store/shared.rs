//! What a hub asks of a store that other hubs write too.

use std::collections::BTreeSet;
use std::convert::Infallible;

use async_trait::async_trait;
use futures_util::future::BoxFuture;
use serde::{Deserialize, Serialize};
use syncline_replica::store::{Attendee, Edition, HubCommit, Meeting, News, StorageError};
use syncline_wire::RoomName;

/// Rooms, each with the state in which a hub has it.
pub type Known<'a> = Vec<(&'a RoomName, Edition)>;

/// Each room's news. Ask again for those that get `None`.
pub type EachNews = Vec<Option<News>>;

/// Rooms that have accepted their first save, or their first since a deletion; and rooms that have been deleted.
#[derive(Debug, Default)]
pub struct Listed {
    pub(crate) new: Vec<RoomName>,
    pub(crate) deleted: Vec<RoomName>,
}

/// A store for several hubs at once.
#[async_trait]
pub trait SharedStore: Send + Sync + 'static {
    /// Returns a number that no other running hub has.
    async fn join(&self) -> Result<u32, StorageError>;

    /// Locks rooms, and reads what has been written to them since.
    async fn lock(
        &self,
        rooms: Known<'_>,
        if_locked: IfLocked,
    ) -> Result<(Box<dyn LockedRooms>, EachNews), StorageError>;

    /// Only reads that.
    async fn news(&self, rooms: Known<'_>) -> Result<EachNews, StorageError>;

    /// Where rooms stand.
    async fn editions(&self, rooms: &[RoomName]) -> Result<Vec<Edition>, StorageError>;

    /// The rooms that have come or gone since a mark, and maybe a few more; and the next mark. All come after 0.
    async fn rooms_since(&self, mark: i64) -> Result<(Listed, i64), StorageError>;

    /// Shows who is present at a hub, and returns who is at the others.
    async fn meet(
        &self,
        hub: u32,
        meeting: &Meeting,
    ) -> Result<Vec<(RoomName, Vec<Attendee>)>, StorageError>;

    /// Sends what `next` gives, and passes on the other hubs' notices, until that fails. Nothing depends on one arriving.
    async fn exchange_notices<'a>(
        &self,
        next: &(dyn Fn() -> BoxFuture<'a, Notice> + Sync),
        take: &(dyn Fn(Notice) + Sync),
    ) -> Result<Infallible, StorageError>;

    /// Keeps clearing away what is kept only briefly, and what hung hubs hold.
    async fn maintain(&self) -> Infallible;
}

/// A transaction that has rooms to itself. Dropping it releases them, and writes nothing.
#[async_trait]
pub trait LockedRooms: Send {
    /// Writes some of them, and releases all.
    async fn commit(self: Box<Self>, commits: &[HubCommit]) -> Result<(), StorageError>;
}

/// What to do about a room that another hub has locked.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum IfLocked {
    /// Give it no news.
    Skip,
    /// Wait for long enough to come after a healthy hub, and then fail with [`StorageError::InUse`].
    WaitBriefly,
    /// Wait for longer than a hung hub keeps its locks.
    Wait,
}

/// What may have changed.
#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Notice {
    pub(crate) rooms: BTreeSet<RoomName>,
    pub(crate) presence: BTreeSet<RoomName>,
    pub(crate) anything: bool,
}
