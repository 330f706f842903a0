//! Posting deliveries to a URL, signed as Standard Webhooks specifies.

use std::fmt;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock};
use std::time::{Duration, SystemTime};

use aws_lc_rs::hmac;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use futures_util::StreamExt;
use hyper::Method;
use hyper::header::{CONTENT_TYPE, HeaderMap, HeaderName};
use syncline_replica::direct::{CellRange, Proposal};
use syncline_replica::{AcceptedSaves, Credential, Edit, Expect};
use syncline_transport::tls::ClientTls;
use syncline_wire::RoomName;
use syncline_wire::native::{Json, Value};
use tokio::time::{sleep, timeout};

use super::delivery::Deliveries;
use super::direct::{Direct, Setback};
use super::shared::Shared;
use crate::endpoint::Endpoint;
use crate::store::{HubRoom, StorageError};
use crate::{Error, random};

const SECRET_PREFIX: &str = "whsec_";

/// Where the hubs of a store keep the secret that they have made.
static SECRET_ROOM: LazyLock<RoomName> = LazyLock::new(|| "$webhooks".parse().expect("a name"));
const SECRET_KEY: &str = "secret";

/// A URL that is posted every accepted save, as the JSON of [`AcceptedSaves`], until it answers with a 2xx.
#[must_use]
pub struct Webhook {
    endpoint: Endpoint,
    /// Its cursors go by this, so another URL starts anew.
    pub(super) name: String,
    keys: Vec<hmac::Key>,
    timeout: Duration,
}

impl Webhook {
    /// For an `https` or `http` URL.
    pub fn new(url: &str) -> Result<Self, Error> {
        let endpoint =
            url.parse().map_err(|error| Error::Setting(format!("bad webhook: {error}")))?;
        let name = format!("webhook-{}", &blake3::hash(url.as_bytes()).to_hex()[..12]);
        Ok(Self { endpoint, name, keys: Vec::new(), timeout: Duration::from_secs(15) })
    }

    /// Signs with `whsec_` and 24 to 64 bytes in base64. Give two while you change it. With none, the hub
    /// makes one and keeps it in its store.
    pub fn secret(mut self, secret: &str) -> Result<Self, Error> {
        let secret = secret.trim();
        let bytes = STANDARD.decode(secret.strip_prefix(SECRET_PREFIX).unwrap_or(secret)).ok();
        let bad =
            || Error::Setting("a webhook's secret is whsec_ and 24 to 64 bytes in base64".into());
        let bytes = bytes.filter(|bytes| (24..=64).contains(&bytes.len())).ok_or_else(bad)?;
        self.keys.push(hmac::Key::new(hmac::HMAC_SHA256, &bytes));
        Ok(self)
    }

    /// How long it has to answer. Default: 15 s.
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    /// Trusts these roots for its certificate, and not the system's.
    pub fn tls(mut self, tls: ClientTls) -> Self {
        self.endpoint.trust(tls);
        self
    }

    /// The secret that a store's hubs have made, if they have. `load` reads one of its rooms.
    pub async fn stored_secret(
        load: impl AsyncFnOnce(RoomName) -> Result<HubRoom, StorageError>,
    ) -> Result<Option<String>, Error> {
        Ok(load(SECRET_ROOM.clone())
            .await?
            .get(SECRET_KEY)
            .map(|secret| secret.to())
            .transpose()?)
    }

    /// Gives it the store's secret, unless it has one.
    pub(super) async fn with_secret(self, shared: &Arc<Shared>) -> Result<Self, Error> {
        if !self.keys.is_empty() {
            return Ok(self);
        }
        let fresh =
            Json::new(&format!("{SECRET_PREFIX}{}", STANDARD.encode(random::bytes::<32>()?)))?;
        let mut setback = Setback::odd();
        // Another hub may be making one at the same time.
        for _ in 0..5 {
            match keep_secret(shared, &fresh).await {
                Ok(Some(secret)) => return self.secret(&secret),
                Ok(None) => {}
                Err(error) => (setback, ()) = (error, sleep(shared.timing.first_retry).await),
            }
        }
        Err(Error::Setting(format!("cannot store a secret for webhooks, so give one: {setback}")))
    }

    pub(super) async fn run(self, deliveries: Deliveries) {
        let (name, to, is_failing) = (&self.name, &self.endpoint, &AtomicBool::new(false));
        tracing::info!(consumer = name, %to, "delivering saves");
        let posts = deliveries.for_each_concurrent(None, async |delivery| {
            let posted = timeout(self.timeout, self.post(&delivery)).await;
            let posted = posted.unwrap_or_else(|_| Err(format!("it has not answered within {:?}", self.timeout)));
            match (is_failing.swap(posted.is_err(), Ordering::Relaxed), &posted) {
                (false, Err(cause)) => tracing::warn!(consumer = name, %to, cause, "a webhook is failing; it will be tried again"),
                (true, Ok(())) => tracing::info!(consumer = name, %to, "a webhook is back"),
                _ => {}
            }
            if posted.is_ok() {
                delivery.confirm();
            }
        });
        posts.await
    }

    async fn post(&self, saves: &AcceptedSaves) -> Result<(), String> {
        let body = serde_json::to_string(saves).map_err(|error| error.to_string())?;
        // The same saves have the same id, however often they are sent.
        let first = saves.saves.first().map(|save| save.epoch.get());
        let id = format!(
            "msg_{}",
            &blake3::hash(format!("{first:?} {} {}", saves.cursor, saves.room).as_bytes()).to_hex()
                [..32]
        );
        let time = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs().to_string();
        let headers = [
            (HeaderName::from_static("webhook-signature"), self.signatures(&id, &time, &body)),
            (HeaderName::from_static("webhook-id"), id),
            (HeaderName::from_static("webhook-timestamp"), time),
            (CONTENT_TYPE, "application/json".into()),
        ];
        let headers = HeaderMap::from_iter(
            headers.map(|(name, value)| (name, value.parse().expect("it is plain text"))),
        );
        let status = self
            .endpoint
            .send(Method::POST, headers, body.into())
            .await
            .map_err(|error| error.to_string())?
            .status();
        if status.is_success() { Ok(()) } else { Err(format!("it has answered {status}")) }
    }

    fn signatures(&self, id: &str, time: &str, body: &str) -> String {
        let content = format!("{id}.{time}.{body}");
        let sign = |key| format!("v1,{}", STANDARD.encode(hmac::sign(key, content.as_bytes())));
        Vec::from_iter(self.keys.iter().map(sign)).join(" ")
    }
}

/// Reads the store's secret. If it has none, offers `fresh`.
async fn keep_secret(shared: &Arc<Shared>, fresh: &Json) -> Result<Option<String>, Setback> {
    let mut link = Direct::open(shared, Credential::Hub).await?;
    let page = link
        .cells(
            &SECRET_ROOM,
            CellRange { prefix: SECRET_KEY.into(), limit: 1, ..CellRange::default() },
        )
        .await?;
    if let Some((_, secret, _)) = page.cells.first() {
        return Ok(secret.to().ok());
    }
    let put = Edit::Put {
        key: SECRET_KEY.parse().expect("a key"),
        value: Value::Json(fresh.clone()),
        expect: Some(Expect::Absent),
    };
    link.write(&SECRET_ROOM, Proposal { edits: vec![put], ..Proposal::default() })
        .await
        .map(|_| None)
}

impl fmt::Debug for Webhook {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Webhook").field("name", &self.name).finish_non_exhaustive()
    }
}
