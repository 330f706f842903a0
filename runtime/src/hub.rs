//! A running hub.

mod api;
mod blobs;
mod builder;
mod cluster;
mod delivery;
mod direct;
mod disk;
mod errands;
mod history;
mod hold;
mod http;
mod link;
mod listener;
mod metrics;
mod origin;
mod pins;
mod purpose;
mod shared;
mod webhook;
mod workers;

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use syncline_replica::{Authority, PlainTerms, Principal, Rules};
use syncline_transport::{Transport, Url};
use syncline_wire::native::Token;
use tokio::task::JoinHandle;
use tokio::time::timeout;

pub use self::builder::HubBuilder;
pub use self::delivery::{Deliveries, Delivery};
use self::hold::Hold;
use self::purpose::{Purpose, Role};
use self::shared::{Peer, Shared};
pub use self::webhook::Webhook;
use crate::store::{Choice, HubStore};
use crate::{Authenticator, Error, panics};

/// How long a stopping hub gives its consumers' cursors to reach the disk. What they miss is delivered again.
const CURSOR_PATIENCE: Duration = Duration::from_secs(1);

/// How long a stopping hub waits for a database that hangs. What it has not answered is still queued.
const SHARED_STORE_PATIENCE: Duration = Duration::from_secs(8);

/// The server that orders each room's saves, stores them and passes them on.
///
/// Dropping it starts a [`shutdown`](Self::shutdown) without waiting for it.
pub struct Hub {
    shared: Arc<Shared>,
    urls: Vec<Url>,
    hold: Arc<Hold>,
    store: Arc<dyn HubStore>,
    listeners: Vec<JoinHandle<()>>,
    tasks: [JoinHandle<()>; 4],
}

impl Hub {
    /// Where a hub listens unless told otherwise.
    pub const DEFAULT_ADDRESS: &str = "127.0.0.1:7420";

    /// Starts to set up a hub that stores its rooms in `folder`, which is created if need be.
    pub fn builder(folder: impl Into<PathBuf>) -> HubBuilder {
        HubBuilder::new(Choice::Folder(folder.into()))
    }

    /// Starts to set up a hub on another store. Hubs on one `store::Postgres` work together; any other
    /// store serves one hub at a time.
    pub fn with_store(store: impl HubStore) -> HubBuilder {
        HubBuilder::new(Choice::Given(Arc::new(store)))
    }

    /// The first address that it listens on, as clients take it.
    pub fn url(&self) -> String {
        self.urls[0].to_string()
    }

    /// All of them, in the order in which they were given.
    pub fn urls(&self) -> &[Url] {
        &self.urls
    }

    /// Serves a link that the caller has opened, such as one end of a memory pair. If the hub checks
    /// tokens, the peer needs one.
    pub fn attach(&self, transport: impl Transport) {
        self.serve(transport, self.shared.peer(Purpose::default()));
    }

    /// The same for a peer that the caller vouches for. It needs no token and may do anything.
    /// [`Rules`] and the log see its name.
    pub fn attach_as(&self, principal: Principal, transport: impl Transport) {
        self.serve(transport, Peer { credential: principal.into(), role: Role::Native });
    }

    /// Serves such a link as plain lazily-ipc: a read-only mirror of one room. If the hub checks
    /// tokens, it lasts as long as this one.
    pub fn attach_plain(&self, transport: impl Transport, terms: PlainTerms, token: Option<Token>) {
        self.serve(transport, self.shared.peer(Purpose { role: Role::Plain(terms), token }));
    }

    fn serve(&self, transport: impl Transport, peer: Peer) {
        self.shared.spawn_connection(link::serve(Arc::clone(&self.shared), transport, peer));
    }

    /// Replaces its rules, for the saves that it decides from now on. Open links get the new rights. After an error it has the old ones.
    pub fn set_rules(&self, rules: Rules) -> Result<(), Error> {
        check_rules(
            &rules,
            self.shared.authenticator.is_some(),
            !self.shared.web.sites.is_empty(),
        )?;
        let mut current = self.shared.rules.write();
        let has_rights = current.has_rights() || rules.has_rights();
        // They are freed outside the machine's lock.
        let _old = std::mem::replace(&mut *current, rules.clone());
        self.shared.with(|authority| {
            authority.set_rules(rules);
            has_rights.then(|| authority.check_tokens_again());
        });
        Ok(())
    }

    /// Replaces its check of tokens, and closes the links whose tokens do not pass the new one.
    pub fn set_authenticator(&self, authenticator: impl Authenticator) -> Result<(), Error> {
        let unguarded = || {
            Error::Setting(
                "a hub that has started without an authenticator cannot be given one".into(),
            )
        };
        *self.shared.authenticator.as_ref().ok_or_else(unguarded)?.write() =
            Arc::new(authenticator);
        self.shared.with(Authority::check_tokens_again);
        Ok(())
    }

    /// Gives the saves that are accepted in any room, as a [`Webhook`] gets them: at least once, and in order within a room.
    ///
    /// The store keeps a cursor under `name`, so they go on from there after a restart, and a new name starts with all that the
    /// logs still have. Of several hubs that use one name, one gets them at a time. No save ever waits for a delivery.
    ///
    /// ```
    /// # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// # let folder = tempfile::tempdir()?;
    /// # let hub = syncline::Hub::builder(folder.path().join("hub")).listen("127.0.0.1:0").start().await?;
    /// # let client = syncline::Client::builder(folder.path().join("replica")).hub(hub.url()).open().await?;
    /// let mut deliveries = hub.deliveries("search-index")?;
    /// client.room("notes").await?.edit(|tx| tx.put("title", "Plan"))?;
    ///
    /// let delivery = deliveries.next().await.unwrap();
    /// assert_eq!((delivery.room.as_str(), delivery.saves.len()), ("notes", 1));
    /// delivery.confirm();
    /// # Ok(()) }
    /// ```
    pub fn deliveries(&self, name: &str) -> Result<Deliveries, Error> {
        self.shared.consumers.add(&self.shared, &self.store, name)
    }

    /// Decides no more saves, in any room, until [`lift_hold`](Self::lift_hold), even after a
    /// restart. Replicas keep their queues and show `reason` in their status. Reading goes on.
    pub async fn hold_writes(&self, reason: impl Into<String>) -> Result<(), Error> {
        Ok(self.hold.set(Some(reason.into())).await?)
    }

    /// Ends that. Connected replicas send their queues at once.
    pub async fn lift_hold(&self) -> Result<(), Error> {
        Ok(self.hold.set(None).await?)
    }

    /// Removes the blobs that neither a cell nor the history names, and that have been unused for [`Timing::blob_grace`](crate::Timing::blob_grace). It
    /// does so by itself at its start and each hour. Returns how many it removed.
    pub async fn collect_blobs(&self) -> Result<usize, Error> {
        Ok(blobs::collect(&self.shared, &*self.store).await?)
    }

    /// Waits until a task that the hub cannot do without has panicked, such as in a [`HubStore`] of your own, and returns the message. The
    /// hub has then begun to close its links, and its health check fails. Start another. A panic under one of your own
    /// calls, such as [`hold_writes`](Self::hold_writes), goes to that caller instead.
    pub async fn panicked(&self) -> String {
        self.shared.until_draining().await;
        match self.shared.panic() {
            Some(message) => message.to_owned(),
            None => std::future::pending().await,
        }
    }

    /// Stops reading, answers the saves already received, closes every link and releases the store. A hook
    /// that blocks gets 5 s, and then its saves stay queued on their replicas.
    ///
    /// # Panics
    /// If the hub has [panicked](Self::panicked).
    pub async fn shutdown(mut self) {
        let mut couriers = self.shared.consumers.stop();
        _ = timeout(CURSOR_PATIENCE, join_all(&mut couriers)).await;
        couriers.retain(|courier| !courier.is_finished());
        self.begin_shutdown();
        let ended = join_all(self.listeners.iter_mut().chain(&mut self.tasks).chain(&mut couriers));
        let patience =
            if self.store.shared().is_some() { SHARED_STORE_PATIENCE } else { Duration::MAX };
        if timeout(patience, ended).await.is_err() {
            self.tasks.iter().for_each(JoinHandle::abort);
        }
        if let Some(message) = self.shared.panic() {
            std::panic::resume_unwind(Box::new(message.to_owned()));
        }
    }

    fn begin_shutdown(&self) {
        self.listeners.iter().for_each(JoinHandle::abort);
        self.shared.drain();
    }
}

impl Drop for Hub {
    fn drop(&mut self) {
        self.begin_shutdown();
    }
}

fn check_rules(rules: &Rules, checks_tokens: bool, has_auth_proxy: bool) -> Result<(), Error> {
    if rules.has_rights() && !checks_tokens {
        let cause = "the rule for rights needs tokens, and this hub checks none; give it keys or an identity provider";
        // Without a proxy only this machine is served, as while an app is being written.
        if has_auth_proxy {
            return Err(Error::Setting(cause.into()));
        }
        tracing::warn!("{cause}");
    }
    Ok(rules.check()?)
}

/// Starts a task that the hub cannot do without.
fn supervise(
    shared: &Arc<Shared>,
    task: impl Future<Output = ()> + Send + 'static,
) -> JoinHandle<()> {
    let shared = Arc::clone(shared);
    tokio::spawn(async move {
        if let Err(message) = panics::caught(task).await {
            shared.stop_for_panic(message);
        }
    })
}

impl fmt::Debug for Hub {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Hub").field("urls", &self.urls).finish_non_exhaustive()
    }
}
