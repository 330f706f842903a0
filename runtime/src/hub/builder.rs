//! Starting a hub.

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Instant;

use syncline_replica::{Authority, Limits, Rules, Timing};
use syncline_transport::TransportError;
use syncline_transport::signaling::{Policy, SignalingServer};
use syncline_transport::tls::ServerTls;

use super::cluster::Cluster;
use super::hold::Hold;
use super::http::Files;
use super::listener::Door;
use super::origin::Site;
use super::shared::{Shared, Web};
use super::{Hub, Webhook, blobs, check_rules, disk, supervise};
use crate::store::{Choice, HubStore, Sqlite};
use crate::{Authenticator, Error, Retention};

/// The choices for a [`Hub`].
#[must_use]
pub struct HubBuilder {
    store: Choice<dyn HubStore>,
    addresses: Vec<String>,
    tls: Option<ServerTls>,
    signaling: Option<SignalingServer>,
    authenticator: Option<Arc<dyn Authenticator>>,
    sites: Vec<String>,
    limits: Limits,
    timing: Timing,
    rules: Rules,
    retention: Option<Retention>,
    webhooks: Vec<Webhook>,
    files: Option<PathBuf>,
}

impl HubBuilder {
    pub(super) fn new(store: Choice<dyn HubStore>) -> Self {
        Self {
            store,
            addresses: vec![Hub::DEFAULT_ADDRESS.to_owned()],
            tls: None,
            signaling: None,
            authenticator: None,
            sites: Vec::new(),
            limits: Limits::default(),
            timing: Timing::default(),
            rules: Rules::new(),
            retention: None,
            webhooks: Vec::new(),
            files: None,
        }
    }

    /// Listens on another `HOST:PORT` for WebSockets, or on a [`Url`](syncline_transport::Url). Port 0 picks a free one.
    /// Without an [authenticator](Self::authenticator), only loopback addresses are allowed.
    pub fn listen(mut self, address: impl ToString) -> Self {
        self.addresses[0] = address.to_string();
        self
    }

    /// Listens on this one too. With `?plain=ROOM`, a TCP or Unix address serves plain mirrors of
    /// that room, and takes the options `codec`, `handshake` and `token`.
    pub fn also_listen(mut self, address: impl ToString) -> Self {
        self.addresses.push(address.to_string());
        self
    }

    /// Lets in only the holders of tokens that this accepts, such as [`Keys`](crate::Keys).
    pub fn authenticator(mut self, authenticator: impl Authenticator) -> Self {
        self.authenticator = Some(Arc::new(authenticator));
        self
    }

    /// Says that a proxy on this machine checks who gets in, and serves the hub at `site`, such as
    /// `https://sync.example.com`. Whoever it lets through may do anything. Repeat it for more sites.
    ///
    /// Without this or an [authenticator](Self::authenticator), a hub refuses requests that say that
    /// they were forwarded. With both, it does not start.
    pub fn auth_proxy(mut self, site: impl Into<String>) -> Self {
        self.sites.push(site.into());
        self
    }

    /// Serves TLS on each `HOST:PORT`, and on each URL whose scheme asks for it.
    pub fn tls(mut self, tls: ServerTls) -> Self {
        self.tls = Some(tls);
        self
    }

    /// Hosts WebRTC signaling at `/session/ID`. If the hub checks tokens, a peer needs one that may
    /// write the room named `ID`, and stays only as long as that holds.
    pub fn signaling(mut self, policy: Policy) -> Self {
        self.signaling = Some(SignalingServer::new(policy));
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

    /// Applies an app's validators, mutators and transitions. They run on threads of their own, so one
    /// that blocks holds up only its room.
    pub fn rules(mut self, rules: Rules) -> Self {
        self.rules = rules;
        self
    }

    /// Keeps each room's history for this long, in place of 30 days. Only the built-in stores keep any.
    pub fn history(mut self, retention: Retention) -> Self {
        self.retention = Some(retention);
        self
    }

    /// Posts every accepted save there. Repeat it for more.
    pub fn webhook(mut self, webhook: Webhook) -> Self {
        self.webhooks.push(webhook);
        self
    }

    /// Serves the files in a folder to anyone, but for those whose names start with a dot. A page that is not there is
    /// answered with `index.html`. The inspector is then only at `/inspector`.
    pub fn static_files(mut self, folder: impl Into<PathBuf>) -> Self {
        self.files = Some(folder.into());
        self
    }

    fn checked_files(&self, doors: &[Door]) -> Result<Option<Files>, Error> {
        let Some(folder) = &self.files else { return Ok(None) };
        if !doors.iter().any(|door| door.url().is_websocket()) {
            return Err(Error::Setting(
                "static files need a ws or wss address to be served on".into(),
            ));
        }
        Files::open(
            folder,
            if let Choice::Folder(store) = &self.store { Some(store) } else { None },
        )
        .map(Some)
    }

    fn checked_sites(&self, doors: &[Door]) -> Result<Vec<Site>, Error> {
        let conflict = if self.authenticator.is_some() {
            Some(
                "a hub that checks tokens works behind any proxy; leave out the keys or the auth proxy",
            )
        } else {
            let has_http = doors.iter().any(|door| door.url().is_websocket());
            (!has_http).then_some("an auth proxy needs a ws or wss address to forward to")
        };
        let site = |text: &String| match conflict {
            Some(conflict) => Err(Error::Setting(conflict.into())),
            None => text.parse::<Site>().map_err(|error| Error::Setting(error.to_string())),
        };
        self.sites.iter().map(site).collect()
    }

    /// Opens the store and the port. On return, clients can connect.
    pub async fn start(self) -> Result<Hub, Error> {
        check_rules(&self.rules, self.authenticator.is_some(), !self.sites.is_empty())?;
        let mut doors = Vec::new();
        for address in &self.addresses {
            doors.push(Door::open(address, self.tls.as_ref(), self.authenticator.is_some()).await?);
        }
        if self.tls.is_some() && !doors.iter().any(|door| door.url().is_secure()) {
            let cause =
                "there is a certificate, and no address uses TLS; write wss, tcps or unixs".into();
            return Err(
                TransportError::BadAddress { address: doors[0].url().to_string(), cause }.into()
            );
        }
        let web = Web {
            sites: self.checked_sites(&doors)?,
            files: self.checked_files(&doors)?,
            signaling: self.signaling,
        };
        let store: Arc<dyn HubStore> = match self.store {
            Choice::Folder(folder) => Arc::new(Sqlite::hub(folder).await?),
            Choice::Given(store) => store,
        };
        if store.paged().is_none() && self.limits.cache_bytes != Limits::default().cache_bytes {
            let cause = "this store can only read rooms whole, so `cache_bytes` would not hold";
            return Err(Error::Setting(cause.into()));
        }
        let retention = match (store.paged(), self.retention) {
            (Some(_), retention) => retention.unwrap_or_default(),
            (None, None | Some(Retention::None)) => Retention::None,
            (None, Some(_)) => {
                return Err(Error::Setting(
                    "this store can only read rooms whole, so it keeps no history".into(),
                ));
            }
        };
        let mut authority =
            Authority::new(self.limits.clone(), self.timing.clone(), Instant::now())
                .with_rules(self.rules.clone())
                .with_history(retention);
        let mut membership = None;
        if let Some(store) = store.shared() {
            let number = store.join().await?;
            (authority, membership) = (authority.on_shared_store(number), Some((store, number)));
        }
        let settings = (self.limits, self.timing, self.rules);
        let shared = Arc::new(Shared::new(authority, settings, self.authenticator, web, &store));
        let cluster = membership
            .map(|(store, number)| Cluster::new(Arc::clone(&shared), store, number).into());
        let hold = Arc::new(Hold::new(Arc::clone(&shared), Arc::clone(&store)));
        hold.read().await?;
        let hub = Hub {
            urls: doors.iter().map(|door| door.url().clone()).collect(),
            listeners: doors
                .into_iter()
                .map(|door| supervise(&shared, door.run(Arc::clone(&shared))))
                .collect(),
            tasks: [
                supervise(&shared, blobs::keep_collecting(Arc::clone(&shared), Arc::clone(&store))),
                supervise(&shared, disk::run(Arc::clone(&shared), Arc::clone(&store), cluster)),
                supervise(&shared, Arc::clone(&hold).follow()),
                supervise(
                    &shared,
                    super::history::keep_tending(
                        Arc::clone(&shared),
                        Arc::clone(&store),
                        retention,
                    ),
                ),
            ],
            hold,
            store,
            shared,
        };
        for webhook in self.webhooks {
            let webhook = webhook.with_secret(&hub.shared).await?;
            let deliveries = hub.deliveries(&webhook.name)?;
            supervise(&hub.shared, webhook.run(deliveries));
        }
        Ok(hub)
    }
}

impl fmt::Debug for HubBuilder {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("HubBuilder").field("limits", &self.limits).finish_non_exhaustive()
    }
}
