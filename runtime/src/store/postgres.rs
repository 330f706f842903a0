//! A store that any number of hubs share.

mod address;
mod blobs;
mod bulletin;
mod import;
mod presence;
mod rooms;
mod schema;
mod session;
mod sweep;
mod turn;

use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use deadpool_postgres::Pool;
use syncline_wire::RoomName;
use tokio::sync::Semaphore;

use self::address::Address;
pub(crate) use self::bulletin::Notice;
pub(crate) use self::turn::IfLocked;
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
    address: Arc<Address>,
    pool: Pool,
    /// Limits the work that can take long.
    bulk: Arc<Semaphore>,
}

impl Postgres {
    /// Connects, and creates or upgrades the tables. Hubs may do so at the same time.
    ///
    /// The URL takes libpq's common options, and `PGPASSWORD` stands in for a missing password. These differ:
    ///
    /// | Option | Meaning |
    /// |---|---|
    /// | `sslmode` | TLS always checks the certificate and the name. It is on unless the server is on this machine; `disable` and `require` overrule that |
    /// | `sslrootcert` | A PEM file to trust instead of the system's roots. It turns TLS on |
    /// | `connections` | The size of the pool, 7 or more. Default: 12. A hub has one more, for notifications |
    /// | `notify` | `false` sends none, so that other hubs rely on [polling](crate::Timing::poll) |
    pub async fn connect(url: &str) -> Result<Self, StorageError> {
        let address = Address::parse(url)?;
        let bulk = Arc::new(Semaphore::new(address.connections - RESERVED_CONNECTIONS));
        let store = Self { pool: session::pool(&address), address: Arc::new(address), bulk };
        schema::migrate(&mut store.session().await?).await?;
        Ok(store)
    }

    /// Whether text is meant as such a URL.
    pub fn is_url(text: &str) -> bool {
        ["postgres://", "postgresql://"].iter().any(|scheme| text.starts_with(scheme))
    }
}

#[async_trait]
impl HubStore for Postgres {
    async fn load(&self, room: RoomName) -> Result<HubRoom, StorageError> {
        let mut session = self.bulk_session().await?;
        session.begin("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY").await?;
        let stored = rooms::load(&mut session, &room).await?;
        session.finish(&[]).await.map(|()| stored)
    }

    /// It fails unless each room is still as it was [loaded](Self::load), or as the commit before left it.
    async fn commit(&self, commits: Vec<HubCommit>) -> Result<(), StorageError> {
        let rooms = commits.iter().map(|commit| (&commit.room, commit.base));
        self.lock(rooms.collect(), IfLocked::Wait).await?.0.commit(&commits).await
    }

    async fn rooms(&self) -> Result<Vec<RoomName>, StorageError> {
        Ok(self.rooms_since(0).await?.0)
    }

    fn blobs(&self) -> Option<Arc<dyn BlobStore>> {
        Some(Arc::new(blobs::Blobs(self.clone())))
    }

    async fn hold(&self) -> Result<Option<String>, StorageError> {
        let rows = self.session().await?.query("SELECT reason FROM syncline.hold", &[]).await?;
        Ok(rows.first().map(|row| String::from_utf8_lossy(row.get(0)).into_owned()))
    }

    async fn set_hold(&self, reason: Option<String>) -> Result<(), StorageError> {
        set_hold(&mut self.session().await?, reason).await
    }

    fn shared(&self) -> Option<&Postgres> {
        Some(self)
    }
}

async fn set_hold(
    session: &mut session::Session,
    reason: Option<String>,
) -> Result<(), StorageError> {
    let set = "INSERT INTO syncline.hold (reason) VALUES ($1) ON CONFLICT (is_set) DO UPDATE SET reason = $1";
    match reason {
        Some(reason) => session.query(set, &[&reason.as_bytes()]).await.map(drop),
        None => session.query("DELETE FROM syncline.hold", &[]).await.map(drop),
    }
}

impl fmt::Debug for Postgres {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Postgres").finish_non_exhaustive()
    }
}
