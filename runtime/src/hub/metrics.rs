//! A hub's figures, for Prometheus. None names a room or a principal.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use prometheus_client::metrics::counter::{ConstCounter, Counter};
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::{ConstGauge, Gauge};
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;
use syncline_replica::Counts;

use super::delivery::Consumers;

/// How long a failed commit counts against the hub's health, unless a later one succeeds. A hub that
/// was taken out of service makes no more commits, so this must end by itself.
const AILING: Duration = Duration::from_secs(30);

pub(super) struct Metrics {
    commit_seconds: Histogram,
    pub(super) storage_failures: Counter,
    pub(super) received_bytes: Counter,
    pub(super) sent_bytes: Counter,
    pub(super) dropped_connections: Counter,
    failed_at: Mutex<Option<Instant>>,
    panicked_at: Mutex<Option<Instant>>,
    /// Whether the last look at a shared store failed.
    is_cut_off: AtomicBool,
}

impl Metrics {
    pub(super) fn new() -> Self {
        let [storage_failures, received_bytes, sent_bytes, dropped_connections] =
            Default::default();
        let commit_seconds = Histogram::new(exponential_buckets(0.000_25, 2.0, 15));
        Self {
            commit_seconds,
            storage_failures,
            received_bytes,
            sent_bytes,
            dropped_connections,
            failed_at: Mutex::new(None),
            panicked_at: Mutex::new(None),
            is_cut_off: AtomicBool::new(false),
        }
    }

    pub(super) fn committed(&self, started: Instant, has_failed: bool) {
        self.commit_seconds.observe(started.elapsed().as_secs_f64());
        self.storage_failures.inc_by(has_failed.into());
        *self.failed_at.lock() = has_failed.then(Instant::now);
    }

    pub(super) fn surveyed(&self, error: Option<&crate::store::StorageError>) {
        self.storage_failures.inc_by(error.is_some().into());
        match (self.is_cut_off.swap(error.is_some(), Ordering::Relaxed), error) {
            (false, Some(error)) => tracing::error!(%error, "the store is out of reach"),
            (true, None) => {
                tracing::info!("the store is back");
                *self.failed_at.lock() = None;
            }
            _ => {}
        }
    }

    /// For a panic that the hub outlives.
    pub(super) fn panicked(&self) {
        *self.panicked_at.lock() = Some(Instant::now());
    }

    pub(super) fn has_panicked(&self) -> bool {
        self.panicked_at.lock().is_some_and(|at| at.elapsed() < AILING)
    }

    pub(super) fn is_storage_failing(&self) -> bool {
        self.is_cut_off.load(Ordering::Relaxed)
            || self.failed_at.lock().is_some_and(|failed_at| failed_at.elapsed() < AILING)
    }

    pub(super) fn render(&self, counts: Counts, consumers: &Consumers) -> String {
        let mut registry = Registry::with_prefix("syncline");
        for (name, help, value) in [
            ("connections", "Open links", counts.links),
            ("rooms", "Rooms in memory", counts.rooms),
            ("cached_bytes", "Memory that their cells take", counts.cached_bytes),
            ("waiting_bytes", "Saves that wait for their answers", counts.waiting_bytes),
        ] {
            registry.register(name, help, ConstGauge::new(value.cast_signed()));
        }
        for (name, help, value) in [
            ("saves_accepted", "Saves answered as accepted", counts.accepted),
            ("saves_returned", "Saves handed back", counts.returned),
            ("deferrals", "Times that a queue was told to wait", counts.deferrals),
            ("connections_unauthorized", "Links closed for their tokens", counts.unauthorized),
            (
                "connections_turned_away",
                "Connections past the limit",
                counts.turned_away + self.dropped_connections.get(),
            ),
            ("storage_failures", "Failed reads and commits", self.storage_failures.get()),
            ("received_bytes", "Frames received", self.received_bytes.get()),
            ("sent_bytes", "Frames sent", self.sent_bytes.get()),
        ] {
            registry.register(name, help, ConstCounter::new(value));
        }
        registry.register("commit_seconds", "The time of each commit", self.commit_seconds.clone());
        register_consumers(&mut registry, consumers);
        let mut text = String::new();
        prometheus_client::encoding::text::encode(&mut text, &registry)
            .expect("a string takes it all");
        text
    }
}

fn register_consumers(registry: &mut Registry, consumers: &Consumers) {
    type Each<M> = Family<[(&'static str, String); 1], M>;
    let ([delivered, failures, gaps], [rooms, lag]): ([Each<Counter>; 3], [Each<Gauge>; 2]) =
        Default::default();
    for consumer in consumers.all() {
        let (label, (behind, since)) =
            ([("consumer", consumer.name.clone())], *consumer.backlog.lock());
        for (all, own) in [
            (&delivered, &consumer.delivered),
            (&failures, &consumer.failures),
            (&gaps, &consumer.gaps),
        ] {
            all.get_or_create(&label).inc_by(own.get());
        }
        rooms.get_or_create(&label).set(behind as i64);
        lag.get_or_create(&label)
            .set(since.map_or(0, |since| since.elapsed().as_secs().cast_signed()));
    }
    registry.register("webhook_saves", "Saves that a webhook or a stream has taken", delivered);
    registry.register("webhook_failures", "Deliveries that it has not taken", failures);
    registry.register("webhook_gaps", "Times that it was told of saves that it has missed", gaps);
    registry.register("webhook_rooms_behind", "Rooms with saves that it has yet to take", rooms);
    registry.register(
        "webhook_lag_seconds",
        "The longest that one of those has got no further",
        lag,
    );
}
