//! A store that any number of hubs share.

mod address;
mod advice;
mod blobs;
mod bulletin;
mod cells;
mod connection;
mod dialer;
mod fence;
mod import;
mod passfile;
mod presence;
mod rooms;
mod schema;
mod statement;
mod sweep;
mod tls;
mod transaction;
mod url;
mod write;

use std::convert::Infallible;
use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use deadpool::managed::Pool;
use futures_util::future::BoxFuture;
use syncline_replica::store::{Attendee, Edition, Found, HubHead, Loading, Meeting, RowKind, Seek};
use syncline_wire::{Epoch, RoomName};
use tokio::sync::Semaphore;

use self::address::Address;
use self::dialer::Dialer;
use self::fence::{Fact, Fences};
use self::transaction::{Kind, Transaction};
use super::paged::PagedStore;
use super::shared::{EachNews, IfLocked, Known, Listed, LockedRooms, Notice, SharedStore};
use super::{BlobStore, HubCommit, HubRoom, HubStore, StorageError};

/// The connections that loads and blobs leave free: three for writing, and one each for news, surveys and presence.
const RESERVED_CONNECTIONS: usize = 6;

/// A hub's store in PostgreSQL 13 or later, in the schema `syncline`.
///
/// Any number of hubs can share it, and each serves every room. Clones share one pool of connections.
/// Give it to the hub as it is: behind a store of your own, the hub does not follow the other hubs.
///
/// ```no_run
/// # async fn run() -> Result<(), syncline::Error> {
/// use syncline::Hub;
/// use syncline::store::Postgres;
///
/// let store = Postgres::connect("postgres://syncline@localhost/syncline").await?;
/// let hub = Hub::with_store(store).start().await?;
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct Postgres {
    pool: Pool<Dialer>,
    fences: Arc<Fences>,
    /// Limits the work that can take long.
    bulk: Arc<Semaphore>,
}

impl Postgres {
    /// Connects, and creates or upgrades the tables. Hubs may do so at the same time.
    ///
    /// The URL takes libpq's parameters, and one that cannot be honoured is an error. It may lead to a pooler, also
    /// in transaction mode. `PGPASSWORD` or the password file stands in for a missing password. These differ:
    ///
    /// | Option | Meaning |
    /// |---|---|
    /// | `sslmode` | TLS always checks the certificate, and also the name unless this is `verify-ca` and `sslrootcert` names a file. It is on unless the server is on this machine; `disable` and `require` overrule that |
    /// | `sslrootcert` | A PEM file to trust instead of the system's roots. It turns TLS on |
    /// | `connections` | The size of the pool, 7 or more. Default: 12. A hub has one more, for notifications |
    /// | `notify` | `false` sends none, so that other hubs rely on [polling](crate::Timing::poll) |
    /// | `allow_fsync_off` | `true` takes a server that has `fsync` off, because its storage is durable by other means |
    pub async fn connect(url: &str) -> Result<Self, StorageError> {
        let advise = |error| advice::on_url(error, url);
        let address = Address::parse(url).map_err(advise)?;
        let connections = address.connections;
        let pool = Pool::builder(Dialer::new(address)).max_size(connections).build();
        let store = Self {
            pool: pool.expect("only the pool's own timeouts need a runtime"),
            fences: Arc::default(),
            bulk: Arc::new(Semaphore::new(connections - RESERVED_CONNECTIONS)),
        };
        let server = schema::migrate(store.begin(Kind::Local).await.map_err(advise)?).await?;
        // A hub that starts without a hold tells nobody so. It need not wait for a standby, then.
        store.fences.remember(&server, [Fact::hold(None)]);
        Ok(store)
    }

    /// Whether text is meant as such a URL.
    pub fn is_url(text: &str) -> bool {
        url::SCHEMES.iter().any(|scheme| text.starts_with(scheme))
    }

    fn dialer(&self) -> &Dialer {
        self.pool.manager()
    }
}

#[async_trait]
impl HubStore for Postgres {
    async fn load(&self, room: RoomName) -> Result<HubRoom, StorageError> {
        self.load_part(room, Loading::Whole).await
    }

    /// It fails unless each room is still as it was [loaded](Self::load), or as the commit before left it.
    async fn commit(&self, commits: Vec<HubCommit>) -> Result<(), StorageError> {
        let rooms = commits.iter().map(|commit| (&commit.room, commit.base));
        Box::new(self.lock(rooms.collect(), IfLocked::Wait).await?.0).commit(&commits).await
    }

    async fn rooms(&self) -> Result<Vec<RoomName>, StorageError> {
        Ok(self.rooms_since(0).await?.0.new)
    }

    async fn epochs(&self) -> Result<Vec<(RoomName, Epoch)>, StorageError> {
        self.read_epochs().await
    }

    fn blobs(&self) -> Option<Arc<dyn BlobStore>> {
        Some(Arc::new(blobs::Blobs(self.clone())))
    }

    async fn hold(&self) -> Result<Option<String>, StorageError> {
        let sql = "SELECT reason FROM syncline.hold";
        let read = self.begin(Kind::Local).await?.commit_one(sql, &[]).await?;
        let reason = read.rows.first().map(|row| String::from_utf8_lossy(row.get(0)).into_owned());
        self.confirm(&read.server, [Fact::hold(reason.as_deref())]).await.map(|()| reason)
    }

    async fn set_hold(&self, reason: Option<String>) -> Result<(), StorageError> {
        let (mut transaction, fact) =
            (self.begin(Kind::Durable).await?, Fact::hold(reason.as_deref()));
        set_hold(&mut transaction, reason).await?;
        // Lifting a hold that seems lifted writes nothing, and so waits for no standby by itself.
        let server = transaction.commit_one(fence::FENCE, &[]).await?.server;
        self.fences.remember(&server, [fact]);
        Ok(())
    }

    fn paged(&self) -> Option<&dyn PagedStore> {
        Some(self)
    }

    fn shared(&self) -> Option<Arc<dyn SharedStore>> {
        Some(Arc::new(self.clone()))
    }
}

#[async_trait]
impl PagedStore for Postgres {
    async fn load_part(&self, room: RoomName, loading: Loading) -> Result<HubRoom, StorageError> {
        let mut transaction = self.begin_bulk(Kind::Snapshot).await?;
        let stored = rooms::load(&mut transaction, &room, loading).await?;
        let server = transaction.commit(&[]).await?.server;
        self.confirm(&server, [Fact::room(&room, stored.edition)]).await.map(|()| stored)
    }

    async fn seek(
        &self,
        room: RoomName,
        known: Edition,
        seeks: Vec<Seek>,
    ) -> Result<Option<Vec<Found>>, StorageError> {
        cells::seek(self.begin(Kind::Snapshot).await?, (&room, known), &seeks).await
    }

    async fn rows(
        &self,
        room: RoomName,
        kind: RowKind,
        first: u64,
        bytes: usize,
    ) -> Result<Vec<(u64, Bytes)>, StorageError> {
        self.history_rows(&room, kind, first, bytes).await
    }

    async fn heads(&self) -> Result<Vec<(RoomName, HubHead)>, StorageError> {
        self.read_heads().await
    }
}

#[async_trait]
impl SharedStore for Postgres {
    async fn join(&self) -> Result<u32, StorageError> {
        // A hub that keeps failing to start never gets to its sweeps, which also report what goes wrong here.
        _ = self.evict().await;
        self.draw_hub_number().await
    }

    async fn lock(
        &self,
        rooms: Known<'_>,
        if_locked: IfLocked,
    ) -> Result<(Box<dyn LockedRooms>, EachNews), StorageError> {
        let (locked, news) = self.lock(rooms, if_locked).await?;
        Ok((Box::new(locked), news))
    }

    async fn news(&self, rooms: Known<'_>) -> Result<EachNews, StorageError> {
        self.news(rooms).await
    }

    async fn editions(&self, rooms: &[RoomName]) -> Result<Vec<Edition>, StorageError> {
        self.editions(rooms).await
    }

    async fn rooms_since(&self, mark: i64) -> Result<(Listed, i64), StorageError> {
        self.rooms_since(mark).await
    }

    async fn meet(
        &self,
        hub: u32,
        meeting: &Meeting,
    ) -> Result<Vec<(RoomName, Vec<Attendee>)>, StorageError> {
        self.meet(hub, meeting).await
    }

    async fn exchange_notices<'a>(
        &self,
        next: &(dyn Fn() -> BoxFuture<'a, Notice> + Sync),
        take: &(dyn Fn(Notice) + Sync),
    ) -> Result<Infallible, StorageError> {
        self.exchange_notices(next, take).await
    }

    async fn maintain(&self) -> Infallible {
        self.keep_sweeping().await
    }
}

async fn set_hold(
    transaction: &mut Transaction,
    reason: Option<String>,
) -> Result<(), StorageError> {
    let set = "INSERT INTO syncline.hold (reason) VALUES ($1) ON CONFLICT (is_set) DO UPDATE SET reason = $1";
    match reason {
        Some(reason) => transaction.query(set, &[&reason.as_bytes()]).await.map(drop),
        None => transaction.query("DELETE FROM syncline.hold", &[]).await.map(drop),
    }
}

impl fmt::Debug for Postgres {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Postgres").finish_non_exhaustive()
    }
}
