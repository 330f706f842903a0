//! Opening a client.

use std::fmt;
use std::sync::Arc;

use syncline_replica::{Limits, Replica, ReplicaConfig, Timing};
use syncline_transport::websocket::{Url, WebSocket};
use syncline_transport::{Transport, TransportError};
use syncline_wire::Codec;

use super::link::{self, Dialer};
use super::shared::Shared;
use super::{Client, Handle, disk};
use crate::Error;
use crate::store::{Choice, ReplicaStore, Sqlite};

/// The choices for a [`Client`].
#[must_use]
pub struct ClientBuilder {
    store: Choice<dyn ReplicaStore>,
    hub: Option<HubChoice>,
    token: Option<Arc<str>>,
    config: ReplicaConfig,
    resumes_queues: bool,
}

enum HubChoice {
    Url(String),
    Dialer(Dialer),
}

impl ClientBuilder {
    pub(super) fn new(store: Choice<dyn ReplicaStore>) -> Self {
        Self {
            store,
            hub: None,
            token: None,
            config: ReplicaConfig::default(),
            resumes_queues: true,
        }
    }

    /// Syncs with the hub at a `ws://` address. Without a hub, saves stay queued.
    pub fn hub(mut self, url: impl Into<String>) -> Self {
        self.hub = Some(HubChoice::Url(url.into()));
        self
    }

    /// Syncs over links that `dial` opens. It is called again after each one fails.
    pub fn hub_via<T, F>(mut self, dial: impl Fn() -> F + Send + 'static) -> Self
    where
        T: Transport,
        F: Future<Output = Result<T, TransportError>> + Send + 'static,
    {
        self.hub = Some(HubChoice::Dialer(link::dialer(dial)));
        self
    }

    /// Presents a bearer token when dialling a [`hub`](Self::hub).
    pub fn token(mut self, token: impl Into<String>) -> Self {
        self.token = Some(token.into().into());
        self
    }

    /// Speaks another codec than protobuf.
    pub fn codec(mut self, codec: Codec) -> Self {
        self.config.codec = codec;
        self
    }

    /// Replaces the default limits.
    pub fn limits(mut self, limits: Limits) -> Self {
        self.config.limits = limits;
        self
    }

    /// Replaces the default deadlines.
    pub fn timing(mut self, timing: Timing) -> Self {
        self.config.timing = timing;
        self
    }

    /// Whether to open every room that has queued saves, so that they are sent. Default: `true`.
    pub fn resume_queues(mut self, resumes: bool) -> Self {
        self.resumes_queues = resumes;
        self
    }

    /// Opens the replica, without waiting for the hub.
    ///
    /// It fails with [`StorageError::InUse`](crate::store::StorageError::InUse) while another
    /// client has the folder.
    pub async fn open(mut self) -> Result<Client, Error> {
        if self
            .token
            .as_ref()
            .is_some_and(|token| !token.bytes().all(|byte| byte.is_ascii_graphic()))
        {
            return Err(Error::BadToken);
        }
        let dialer = match self.hub {
            Some(HubChoice::Url(url)) => {
                Some(websocket(url.parse()?, self.token, self.config.limits.frame_bytes))
            }
            Some(HubChoice::Dialer(dialer)) => Some(dialer),
            None => None,
        };
        let store = match self.store {
            Choice::Folder(folder) => Arc::new(Sqlite::replica(folder).await?),
            Choice::Given(store) => store,
        };
        let held = store.rooms().await?;
        let (has_hub, dial_timeout) = (dialer.is_some(), self.config.timing.silence);
        let resumed =
            held.iter().filter(|room| has_hub && self.resumes_queues && room.head.pending > 0);
        let resumed: Vec<_> = resumed.map(|room| room.name.clone()).collect();

        self.config.has_hub = has_hub;
        let watch_bytes = self.config.limits.watch_bytes;
        let random = getrandom::u64()
            .map_err(|error| Error::Random(std::io::Error::other(error.to_string())))?;
        let mut replica = Replica::new(self.config, random, held);
        for name in resumed {
            replica.open_room(&name, store.load(name.clone()).await?)?;
        }

        let shared = Arc::new(Shared::new(replica, Arc::clone(&store), watch_bytes));
        let mut tasks = vec![tokio::spawn(disk::run(Arc::clone(&shared), store))];
        tasks.extend(
            dialer.map(|dialer| tokio::spawn(link::run(Arc::clone(&shared), dialer, dial_timeout))),
        );
        Ok(Client(Arc::new(Handle { shared, has_hub, tasks: tasks.into() })))
    }
}

fn websocket(url: Url, token: Option<Arc<str>>, max_frame_bytes: usize) -> Dialer {
    link::dialer(move || {
        let (url, token) = (url.clone(), token.clone());
        async move { WebSocket::connect(&url, token.as_deref(), max_frame_bytes).await }
    })
}

impl fmt::Debug for ClientBuilder {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter
            .debug_struct("ClientBuilder")
            .field("config", &self.config)
            .finish_non_exhaustive()
    }
}
