//! A running hub.

mod disk;
mod link;
mod listener;
mod shared;

use std::fmt;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Instant;

use syncline_replica::{Authority, Limits, PlainTerms, Timing};
use syncline_transport::Transport;
use tokio::task::JoinHandle;

use self::shared::{Peer, Shared};
use crate::Error;
use crate::store::{Choice, HubStore, Sqlite};

/// The server that orders each room's saves, stores them and passes them on.
///
/// Dropping it starts a [`shutdown`](Self::shutdown) without waiting for it.
pub struct Hub {
    shared: Arc<Shared>,
    address: SocketAddr,
    listener: JoinHandle<()>,
    disk: JoinHandle<()>,
}

/// The choices for a [`Hub`].
#[must_use]
pub struct HubBuilder {
    store: Choice<dyn HubStore>,
    address: String,
    limits: Limits,
    timing: Timing,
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
        tokio::spawn(link::serve(Arc::clone(&self.shared), transport, Peer::default()));
    }

    /// Serves such a link as plain lazily-ipc: a read-only mirror of one room.
    pub fn attach_plain(&self, transport: impl Transport, terms: PlainTerms) {
        tokio::spawn(link::serve(
            Arc::clone(&self.shared),
            transport,
            Peer { plain: Some(terms), ..Peer::default() },
        ));
    }

    /// Stops reading, answers the saves already received, closes every link and releases the store.
    pub async fn shutdown(mut self) {
        self.begin_shutdown();
        for task in [&mut self.listener, &mut self.disk] {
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

    /// Opens the store and the port. On return, clients can connect.
    pub async fn start(self) -> Result<Hub, Error> {
        let (socket, address) = listener::bind(&self.address).await?;
        let store = match self.store {
            Choice::Folder(folder) => Arc::new(Sqlite::hub(folder).await?),
            Choice::Given(store) => store,
        };
        let (max_frame_bytes, upgrade_timeout) = (self.limits.frame_bytes, self.timing.silence);
        let shared =
            Arc::new(Shared::new(Authority::new(self.limits, self.timing, Instant::now())));
        Ok(Hub {
            listener: tokio::spawn(listener::run(
                Arc::clone(&shared),
                socket,
                max_frame_bytes,
                upgrade_timeout,
            )),
            disk: tokio::spawn(disk::run(Arc::clone(&shared), store)),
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
