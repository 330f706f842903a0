//! Opening a client.

use std::fmt;
use std::sync::Arc;
use std::time::Instant;

use parking_lot::Mutex;
use syncline_replica::engine::{Engine, Inputs, Platform};
use syncline_replica::{Limits, Replica, ReplicaConfig, Rules, Timing, TokenNeed};
use syncline_transport::tls::ClientTls;
use syncline_transport::{Dialer, Transport, TransportError, Url};
use syncline_wire::Codec;
use tokio::sync::watch;

use super::driver::{Driver, Hook, Provider, guarded};
use super::room::Local;
use super::{Client, link};
use crate::Error;
use crate::store::{Choice, ReplicaStore, Sqlite};

/// The choices for a [`Client`].
#[must_use]
pub struct ClientBuilder {
    store: Choice<dyn ReplicaStore>,
    hub: Option<HubChoice>,
    token: Option<String>,
    provider: Option<Provider>,
    pub(super) hook: Option<Hook>,
    pub(super) dialer: Dialer,
    pub(super) config: ReplicaConfig,
    resumes_queues: bool,
    mutators: Option<Arc<Rules>>,
}

enum HubChoice {
    Urls(Vec<String>),
    Dialer(link::Dialer),
}

impl ClientBuilder {
    pub(super) fn new(store: Choice<dyn ReplicaStore>) -> Self {
        Self {
            store,
            hub: None,
            token: None,
            provider: None,
            hook: None,
            dialer: Dialer::default(),
            config: ReplicaConfig::default(),
            resumes_queues: true,
            mutators: None,
        }
    }

    /// Syncs with the hub at a [`Url`], such as `wss://example.com`. Without a hub, saves stay queued.
    pub fn hub(self, url: impl Into<String>) -> Self {
        self.hubs([url])
    }

    /// Syncs with any one of several hubs that share a store. It starts with the first, and goes on to the
    /// next whenever one fails, or takes a second to accept.
    pub fn hubs(mut self, urls: impl IntoIterator<Item: Into<String>>) -> Self {
        let urls: Vec<_> = urls.into_iter().map(Into::into).collect();
        self.hub = (!urls.is_empty()).then_some(HubChoice::Urls(urls));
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

    /// Presents this token to a hub that asks for one. If it is refused and there is no
    /// [provider](Self::token_provider), sync pauses until [`Client::reauthorize_with`].
    pub fn token(mut self, token: impl Into<String>) -> Self {
        self.token = Some(token.into());
        self
    }

    /// Gets tokens from the app: when the hub first asks for one, when three quarters of a token's
    /// time are over, and after a refusal. It is called only while the hub is in reach.
    ///
    /// Unless tokens end sooner, renewals are [`Timing::renewal`] apart, which is also how long one may take. After
    /// three that get nowhere, sync pauses until [`Client::reauthorize`].
    pub fn token_provider<F, E>(mut self, provide: impl Fn(TokenNeed) -> F + Send + 'static) -> Self
    where
        F: Future<Output = Result<String, E>> + Send + 'static,
        E: fmt::Display,
    {
        self.provider = Some(Box::new(move |need| {
            let token = provide(need);
            Box::pin(async {
                let token = token.await.map_err(|error| error.to_string())?;
                token.parse().map_err(|error: crate::BadToken| error.to_string())
            })
        }));
        self
    }

    /// Trusts these roots for the hub's certificate, and not the system's.
    pub fn tls(mut self, tls: ClientTls) -> Self {
        self.dialer.tls = tls;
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

    /// Keeps only about this much of the open rooms' cells in memory, and reads the others from the store as they are needed.
    /// By default all are in memory.
    ///
    /// A read may then block on the disk. If it fails, it finds nothing, the room has the [error](super::Room::error)
    /// [`Unreadable`](crate::RoomError::Unreadable), and edits fail. It takes the built-in store, and is not for a folder's client.
    pub fn cache_bytes(mut self, bytes: usize) -> Self {
        self.config.cache_bytes = Some(bytes);
        self
    }

    /// Replaces the default deadlines.
    pub fn timing(mut self, timing: Timing) -> Self {
        self.config.timing = timing;
        self
    }

    /// Predicts each [call](super::Room::call) with the hub's own mutator, if that is among these rules: at once, and again whenever
    /// a cell that it has read changes. If it fails here, nothing is shown, and the hub decides all the same.
    pub fn mutators(mut self, rules: Rules) -> Self {
        self.mutators = Some(Arc::new(rules));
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
    pub async fn open(self) -> Result<Client, Error> {
        Ok(self.start().await?.0)
    }

    pub(super) async fn start(mut self) -> Result<(Client, Inputs), Error> {
        self.config.token = self.token.map(|token| token.parse()).transpose()?;
        self.mutators.as_deref().map(Rules::check).transpose()?;
        self.config.can_renew = self.provider.is_some();
        self.dialer.max_frame_bytes = self.config.limits.frame_bytes;
        let hubs = match self.hub {
            Some(HubChoice::Urls(urls)) => {
                let urls = urls.iter().map(|url| url.parse()).collect::<Result<Vec<Url>, _>>()?;
                let mut options = urls.iter().flat_map(|url| {
                    form_urlencoded::parse(url.query().unwrap_or_default().as_bytes())
                });
                let token = options.find(|(name, _)| name == "token");
                let token = token.map(|(_, token)| token.parse()).transpose()?;
                self.config.token = self.config.token.or(token);
                urls.into_iter().map(|url| link::dialer_of(url, self.dialer.clone())).collect()
            }
            Some(HubChoice::Dialer(dialer)) => vec![dialer],
            None => Vec::new(),
        };
        let store: Arc<dyn ReplicaStore> = match self.store {
            Choice::Folder(folder) => Arc::new(Sqlite::replica(folder).await?),
            Choice::Given(store) => store,
        };
        let is_paged = self.config.cache_bytes.is_some();
        if is_paged && store.paged().is_none() {
            let cause = "this store can only read rooms whole, so `cache_bytes` would not hold";
            return Err(Error::Setting(cause.into()));
        }
        let random = u64::from_le_bytes(crate::random::bytes()?);
        let (blobs, is_mesh, mut platform) =
            (store.blobs(), self.config.mesh.is_some(), Platform::default());
        (platform.hubs, platform.has_blobs) = (hubs.len(), blobs.is_some());
        let local = Local {
            blobs: blobs.clone(),
            mutators: self.mutators.clone(),
            blob_bytes: self.config.limits.blob_bytes,
            #[cfg(feature = "folder")]
            is_mesh,
            #[cfg(feature = "folder")]
            is_paged,
        };
        let replica = Replica::new(self.config, random, store.rooms().await?);
        let (engine, effects) = Engine::new(replica, platform, Instant::now());
        let client = Client {
            engine,
            local: Arc::new(local),
            has_hub: !hubs.is_empty(),
            transfers: watch::Sender::default(),
        };

        let (inputs, transfers) = (effects.inputs(), client.transfers.clone());
        inputs.report_transfers(move |running| _ = transfers.send_replace(running.to_vec()));
        let (hubs, provider) =
            (hubs.into_iter().map(Mutex::new).collect(), self.provider.map(Mutex::new));
        tokio::spawn(
            Driver {
                inputs: inputs.clone(),
                store,
                is_paged,
                blobs,
                hubs,
                provider,
                hook: self.hook,
            }
            .run(effects),
        );
        if let Some(rules) = self.mutators {
            let inputs = inputs.clone();
            tokio::spawn(async move { guarded(&inputs, inputs.keep_predicting(&rules)).await });
        }
        if (is_mesh || self.resumes_queues)
            && let Err(error) = client.engine.resume().await
        {
            _ = client.close().await;
            return Err(error.into());
        }
        Ok((client, inputs))
    }
}

impl fmt::Debug for ClientBuilder {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter
            .debug_struct("ClientBuilder")
            .field("config", &self.config)
            .finish_non_exhaustive()
    }
}
