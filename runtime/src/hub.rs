//! A running hub.

mod disk;
mod hold;
mod link;
mod listener;
mod shared;

use std::fmt;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Instant;

use syncline_replica::{Authority, Limits, PlainTerms, Principal, Rules, Timing};
use syncline_transport::Transport;
use tokio::task::JoinHandle;

use self::hold::Hold;
use self::shared::{Peer, Shared};
use crate::Error;
use crate::store::{Choice, HubStore, Sqlite};

/// The server that orders each room's saves, stores them and passes them on.
///
/// Dropping it starts a [`shutdown`](Self::shutdown) without waiting for it.
pub struct Hub {
    shared: Arc<Shared>,
    address: SocketAddr,
    hold: Arc<Hold>,
    listener: JoinHandle<()>,
    tasks: [JoinHandle<()>; 2],
}

/// The choices for a [`Hub`].
#[must_use]
pub struct HubBuilder {
    store: Choice<dyn HubStore>,
    address: String,
    limits: Limits,
    timing: Timing,
    rules: Rules,
}

impl Hub {
    /// Where a hub listens unless told otherwise.
    pub const DEFAULT_ADDRESS: &str = "127.0.0.1:7420";

    /// Starts to set up a hub that stores its rooms in `folder`, which is created if need be.
    pub fn builder(folder: impl Into<PathBuf>) -> HubBuilder {
        HubBuilder::new(Choice::Folder(folder.into()))
    }

    /// Starts to set up a hub on a store of the caller's.
    pub fn with_store(store: impl HubStore) -> HubBuilder {
        HubBuilder::new(Choice::Given(Arc::new(store)))
    }

    /// The address that it listens on.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// The same, as clients take it.
    pub fn url(&self) -> String {
        format!("ws://{}", self.address)
    }

    /// Serves a link that the caller has opened, such as one end of a memory pair.
    pub fn attach(&self, transport: impl Transport) {
        self.attach_as(Principal::default(), transport);
    }

    /// The same for a peer that the caller has identified. [`Rules`] and the log see its name.
    pub fn attach_as(&self, principal: Principal, transport: impl Transport) {
        tokio::spawn(link::serve(
            Arc::clone(&self.shared),
            transport,
            Peer { principal, plain: None },
        ));
    }

    /// Serves such a link as plain lazily-ipc: a read-only mirror of one room.
    pub fn attach_plain(&self, transport: impl Transport, terms: PlainTerms) {
        tokio::spawn(link::serve(
            Arc::clone(&self.shared),
            transport,
            Peer { plain: Some(terms), ..Peer::default() },
        ));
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

    /// Stops reading, answers the saves already received, closes every link and releases the store.
    pub async fn shutdown(mut self) {
        self.begin_shutdown();
        for task in std::iter::once(&mut self.listener).chain(&mut self.tasks) {
            if let Err(Ok(panic)) = task.await.map_err(|error| error.try_into_panic()) {
                std::panic::resume_unwind(panic);
            }
        }
    }

    fn begin_shutdown(&self) {
        self.listener.abort();
        self.shared.drain();
    }
}

impl Drop for Hub {
    fn drop(&mut self) {
        self.begin_shutdown();
    }
}

impl HubBuilder {
    fn new(store: Choice<dyn HubStore>) -> Self {
        Self {
            store,
            address: Hub::DEFAULT_ADDRESS.to_owned(),
            limits: Limits::default(),
            timing: Timing::default(),
            rules: Rules::new(),
        }
    }

    /// Listens on another loopback `HOST:PORT`. Port 0 picks a free one.
    pub fn listen(mut self, address: impl ToString) -> Self {
        self.address = address.to_string();
        self
    }

    /// Replaces the default limits.
    pub fn limits(mut self, limits: Limits) -> Self {
        self.limits = limits;
        self
    }

    /// Replaces the default deadlines.
    pub fn timing(mut self, timing: Timing) -> Self {
        self.timing = timing;
        self
    }

    /// Applies an app's validators, mutators and transitions. They run while the hub is locked, so
    /// they must not call it.
    pub fn rules(mut self, rules: Rules) -> Self {
        self.rules = rules;
        self
    }

    /// Opens the store and the port. On return, clients can connect.
    pub async fn start(self) -> Result<Hub, Error> {
        let (socket, address) = listener::bind(&self.address).await?;
        let store = match self.store {
            Choice::Folder(folder) => Arc::new(Sqlite::hub(folder).await?),
            Choice::Given(store) => store,
        };
        let (max_frame_bytes, upgrade_timeout) = (self.limits.frame_bytes, self.timing.silence);
        let authority = Authority::new(self.limits, self.timing, Instant::now());
        let shared = Arc::new(Shared::new(authority.with_rules(self.rules)));
        let hold = Arc::new(Hold::new(Arc::clone(&shared), Arc::clone(&store)));
        hold.read().await?;
        Ok(Hub {
            listener: tokio::spawn(listener::run(
                Arc::clone(&shared),
                socket,
                max_frame_bytes,
                upgrade_timeout,
            )),
            tasks: [
                tokio::spawn(disk::run(Arc::clone(&shared), store)),
                tokio::spawn(Arc::clone(&hold).follow()),
            ],
            hold,
            shared,
            address,
        })
    }
}

impl fmt::Debug for Hub {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Hub").field("address", &self.address).finish_non_exhaustive()
    }
}

impl fmt::Debug for HubBuilder {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("HubBuilder").field("address", &self.address).finish_non_exhaustive()
    }
}
