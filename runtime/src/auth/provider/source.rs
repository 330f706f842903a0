//! A provider's keys: where they are, and when to read them again.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Shared};
use hyper::header::{ACCEPT, CACHE_CONTROL, HeaderMap, HeaderValue};
use hyper::{Method, StatusCode};
use parking_lot::Mutex;
use syncline_transport::tls::ClientTls;
use tokio::time::{Instant, timeout};

use crate::KeysError;
use crate::auth::key::{Key, KeySet};
use crate::endpoint::Endpoint;

/// The longest that keys are used without asking again. Supabase asks for no longer.
const LONGEST: Duration = Duration::from_secs(600);

/// One fetch is earned in this time, and this many can be saved up.
const PERIOD: Duration = Duration::from_secs(10);
const BURST: u32 = 3;

const FETCH_TIME: Duration = Duration::from_secs(4);

/// How long a token whose key is known waits for newer keys.
const PATIENCE: Duration = Duration::from_millis(500);

pub(super) enum Place {
    Url(Box<Endpoint>),
    File(PathBuf),
}

pub(super) struct Failure {
    pub(super) error: KeysError,
    /// Whether it is an outage, and not a wrong setting.
    may_pass: bool,
}

pub(super) struct Source {
    place: Place,
    cache: Mutex<Cache>,
}

struct Cache {
    keys: Vec<Key>,
    /// When the fetch of them began, and when they become stale.
    fetched: Option<(SystemTime, Instant)>,
    /// When all fetches so far will have been earned.
    paid_at: Instant,
    fetching: Option<Shared<BoxFuture<'static, ()>>>,
}

impl Place {
    pub(super) async fn named(name: &str, tls: ClientTls) -> Result<Self, KeysError> {
        if !name.contains("://") {
            return Ok(Self::File(name.into()));
        }
        let parsed = name.parse::<Endpoint>();
        let mut endpoint = parsed.map_err(|error| KeysError::Fetch {
            from: "that address".into(),
            cause: error.to_string(),
        })?;
        endpoint.trust(tls);
        if endpoint.is_exposed().await {
            tracing::warn!(from = %endpoint, "keys come without TLS, so whoever is on the way can forge tokens");
        }
        Ok(Self::Url(endpoint.into()))
    }

    /// The keys, and how long they may be kept.
    async fn read(&self) -> Result<(Vec<Key>, Duration), Failure> {
        let wrong = |error| Failure { error, may_pass: false };
        match self {
            Self::Url(endpoint) => fetch(endpoint).await,
            Self::File(path) => {
                let json = tokio::fs::read_to_string(path)
                    .await
                    .map_err(|cause| wrong(KeysError::File { path: path.clone(), cause }))?;
                Ok((KeySet::from_json(&json).and_then(|set| set.usable()).map_err(wrong)?, LONGEST))
            }
        }
    }
}

async fn fetch(endpoint: &Endpoint) -> Result<(Vec<Key>, Duration), Failure> {
    let failed = |cause: &dyn ToString, may_pass| Failure {
        error: KeysError::Fetch { from: endpoint.to_string(), cause: cause.to_string() },
        may_pass,
    };
    let headers = HeaderMap::from_iter([(ACCEPT, HeaderValue::from_static("application/json"))]);
    let response =
        timeout(FETCH_TIME, endpoint.send(Method::GET, headers, Default::default())).await;
    let response = response
        .map_err(|_| failed(&"it has not answered in time", true))?
        .map_err(|error| failed(&error, true))?;
    let status = response.status();
    if !status.is_success() {
        return Err(failed(
            &format!("it has answered {status}"),
            status.is_server_error() || status == StatusCode::TOO_MANY_REQUESTS,
        ));
    }
    let body = response
        .body()
        .as_ref()
        .ok_or_else(|| failed(&"its answer is cut short, or over 1 MiB", true))?;
    let not_a_set = |_| {
        failed(
            &"its answer is no JSON Web Key Set; give the address that the provider calls jwks_uri",
            false,
        )
    };
    let mut set = KeySet::from_json(&String::from_utf8_lossy(body)).map_err(not_a_set)?;
    // A secret that anyone can fetch is none.
    set.keys.retain(|key| key["kty"] != "oct");
    let keys = set.usable().map_err(|error| failed(&error, false))?;
    let directives = response
        .headers()
        .get(CACHE_CONTROL)
        .and_then(|value| value.to_str().ok())
        .unwrap_or_default();
    let age = directives
        .split(',')
        .find_map(|directive| directive.trim().strip_prefix("max-age=")?.parse().ok());
    Ok((keys, age.map_or(LONGEST, Duration::from_secs).clamp(PERIOD * 2, LONGEST)))
}

impl Source {
    pub(super) async fn open(place: Place) -> Result<Arc<Self>, KeysError> {
        let cache =
            Cache { keys: Vec::new(), fetched: None, paid_at: Instant::now(), fetching: None };
        let source = Arc::new(Self { place, cache: Mutex::new(cache) });
        match source.refresh().await {
            Err(Failure { error, may_pass: false }) => return Err(error),
            Err(Failure { error, .. }) => {
                tracing::warn!(%error, "no token of the provider's can be checked until it is back")
            }
            Ok(()) => {}
        }
        Ok(source)
    }

    pub(super) async fn refresh(&self) -> Result<(), Failure> {
        let began = SystemTime::now();
        let (keys, age) = self.place.read().await?;
        let mut cache = self.cache.lock();
        (cache.keys, cache.fetched) = (keys, Some((began, Instant::now() + age)));
        Ok(())
    }

    /// The keys that may have signed a token, unless there is no telling now.
    pub(super) async fn keys_for(
        self: &Arc<Self>,
        id: Option<&str>,
        issued_at: Option<f64>,
    ) -> Option<Vec<Key>> {
        let fits = |key: &&Key| key.id.as_deref().zip(id).is_none_or(|(own, id)| own == id);
        let (arrived, fetching) = (SystemTime::now(), {
            let mut cache = self.cache.lock();
            let is_known = cache.keys.iter().any(|key| fits(&key));
            let is_due =
                !is_known || cache.fetched.is_none_or(|(_, stale)| stale <= Instant::now());
            is_due
                .then(|| self.fetch_soon(&mut cache))
                .flatten()
                .map(|fetching| (fetching, is_known))
        });
        if let Some((fetching, is_known)) = fetching {
            _ = timeout(if is_known { PATIENCE } else { FETCH_TIME }, fetching).await;
        }
        let cache = self.cache.lock();
        let keys = Vec::from_iter(cache.keys.iter().filter(fits).cloned());
        // A key is published before it signs, so a fetch that is later than the token would have had it.
        let (fetched_at, _) = cache.fetched?;
        let seconds =
            fetched_at.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_secs_f64();
        (!keys.is_empty()
            || fetched_at >= arrived
            || issued_at.is_some_and(|issued_at| issued_at <= seconds))
        .then_some(keys)
    }

    /// The fetch that is under way, or a new one if the rate allows it.
    fn fetch_soon(self: &Arc<Self>, cache: &mut Cache) -> Option<Shared<BoxFuture<'static, ()>>> {
        let (now, source) = (Instant::now(), Arc::clone(self));
        if cache.fetching.is_none() && cache.paid_at <= now + PERIOD * (BURST - 1) {
            cache.paid_at = cache.paid_at.max(now) + PERIOD;
            let task = tokio::spawn(async move {
                if let Err(Failure { error, .. }) = source.refresh().await {
                    tracing::warn!(%error, "the provider's last keys stay in use");
                }
                source.cache.lock().fetching = None;
            });
            cache.fetching = Some(task.map(drop).boxed().shared());
        }
        cache.fetching.clone()
    }
}
