//! Dialling one of several hubs.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use syncline_transport::{AnyTransport, Dialer, TransportError, Url};
use tokio::time::timeout;

use super::link::Dial;

/// How long a hub has to accept before the next is tried as well.
const HEAD_START: Duration = Duration::from_secs(1);

struct Hubs {
    urls: Vec<Url>,
    dialer: Dialer,
    /// The one after the last that accepted. A dial follows the end of that link, so it starts here.
    next: AtomicUsize,
}

/// There must be at least one.
pub(super) fn dial(urls: Vec<Url>, dialer: Dialer) -> Dial {
    let hubs = Arc::new(Hubs { urls, dialer, next: AtomicUsize::new(0) });
    Box::new(move || Box::pin(Arc::clone(&hubs).connect()))
}

impl Hubs {
    async fn connect(self: Arc<Self>) -> Result<AnyTransport, TransportError> {
        let (first, count, hubs) = (self.next.load(Ordering::Relaxed), self.urls.len(), &*self);
        let attempt =
            |hub: usize| async move { (hub, hubs.dialer.connect(&hubs.urls[hub % count]).await) };
        let (mut untried, mut attempts) = (first..first + count, FuturesUnordered::new());
        loop {
            attempts.extend(untried.next().map(attempt));
            match timeout(HEAD_START, attempts.next()).await {
                Ok(Some((hub, Ok(transport)))) => {
                    self.next.store((hub + 1) % count, Ordering::Relaxed);
                    return Ok(transport);
                }
                Ok(Some((_, Err(error)))) if attempts.is_empty() && untried.is_empty() => {
                    return Err(error);
                }
                _ => {}
            }
        }
    }
}
