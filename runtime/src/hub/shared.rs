//! The hub's machine behind a lock, and the wake-ups for those who drive it.

use std::collections::HashMap;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::{Arc, OnceLock};
use std::time::Instant;

use futures_util::FutureExt;
use parking_lot::{Mutex, RwLock};
use syncline_replica::{
    Authority, Credential, HubWork, Job, JobResult, Limits, LinkId, Principal, Rules, Timing,
};
use syncline_transport::signaling::SignalingServer;
use syncline_wire::RoomName;
use tokio::sync::Notify;

use super::delivery::Consumers;
use super::http::Files;
use super::metrics::Metrics;
use super::origin::Site;
use super::pins::Pins;
use super::purpose::{Purpose, Role};
use super::workers::Workers;
use crate::store::paged::Reader;
use crate::store::{BlobStore, HubStore, StorageError};
use crate::{Authenticator, panics};

pub(super) struct Shared {
    state: Mutex<State>,
    pub(super) limits: Limits,
    pub(super) timing: Timing,
    pub(super) authenticator: Option<RwLock<Arc<dyn Authenticator>>>,
    /// The same as the machine's, for the rights of tokens.
    pub(super) rules: RwLock<Rules>,
    pub(super) web: Web,
    pub(super) consumers: Consumers,
    pub(super) blobs: Option<Arc<dyn BlobStore>>,
    reader: Reader,
    pub(super) pins: Pins,
    pub(super) workers: Workers,
    pub(super) metrics: Metrics,
    /// Wakes the timer, whose deadline has moved up.
    pub(super) to_timer: Notify,
    /// Wakes the task that runs the store.
    pub(super) to_disk: Notify,
    draining: Notify,
    /// The message of the panic that has stopped the hub, if one has.
    panic: OnceLock<String>,
}

/// What a hub serves over HTTP, beside its own routes.
pub(super) struct Web {
    /// Those of a proxy that checks who gets in.
    pub(super) sites: Vec<Site>,
    pub(super) signaling: Option<SignalingServer>,
    pub(super) files: Option<Files>,
}

struct State {
    authority: Authority,
    links: HashMap<LinkId, Arc<Notify>>,
    is_draining: bool,
}

/// Who is on a link, and what it is for.
pub(super) struct Peer {
    pub(super) credential: Credential,
    pub(super) role: Role,
}

/// A link's place in the hub, which it gives up when dropped.
pub(super) struct Seat {
    pub(super) shared: Arc<Shared>,
    id: LinkId,
    woken: Arc<Notify>,
}

impl Shared {
    pub(super) fn new(
        authority: Authority,
        (limits, timing, rules): (Limits, Timing, Rules),
        authenticator: Option<Arc<dyn Authenticator>>,
        web: Web,
        store: &Arc<dyn HubStore>,
    ) -> Self {
        let [to_disk, to_timer, draining] = Default::default();
        Self {
            state: Mutex::new(State { authority, links: HashMap::new(), is_draining: false }),
            limits,
            timing,
            authenticator: authenticator.map(RwLock::new),
            rules: RwLock::new(rules),
            web,
            consumers: Consumers::default(),
            blobs: store.blobs(),
            reader: Reader::new(store),
            pins: Pins::default(),
            workers: Workers::default(),
            metrics: Metrics::new(),
            to_disk,
            to_timer,
            draining,
            panic: OnceLock::new(),
        }
    }

    /// A peer that nobody has vouched for.
    pub(super) fn peer(&self, Purpose { role, token }: Purpose) -> Peer {
        let credential = match self.authenticator {
            Some(_) => Credential::Token(token),
            None => Principal::default().into(),
        };
        Peer { credential, role }
    }

    /// Why the hub should get no new connections, if there is a reason.
    pub(super) fn ailment(&self) -> Option<&'static str> {
        let panicked = (self.panic().is_some() || self.metrics.has_panicked())
            .then_some("a task has panicked");
        let draining = self.is_draining().then_some("draining");
        panicked.or(draining).or(self.metrics.is_storage_failing().then_some("storage is failing"))
    }

    /// Uses the machine, then wakes whoever that gave work to. Nothing that can take long happens in here.
    pub(super) fn with<T>(&self, call: impl FnOnce(&mut Authority) -> T) -> T {
        let locked = AssertUnwindSafe(|| {
            let State { authority, links, .. } = &mut *self.state.lock();
            let result = call(authority);
            authority
                .take_woken()
                .filter_map(|id| links.get(&id))
                .for_each(|link| link.notify_waiters());
            if authority.has_storage_work() {
                self.to_disk.notify_one();
            }
            result
        });
        catch_unwind(locked).unwrap_or_else(|panic| {
            let message = panics::message(panic);
            self.stop_for_panic(message.clone());
            resume_unwind(Box::new(message))
        })
    }

    /// Runs a job, on another thread unless it is quick, and [finishes](Self::finish) it.
    pub(super) async fn run_job(&self, job: Job) -> Option<HubWork> {
        self.finish(if job.is_quick() { job.run() } else { self.start_job(job).await })
    }

    /// Runs one that is not, and that may so wait for cells from the store.
    pub(super) fn start_job(&self, job: Job) -> impl Future<Output = JobResult> + use<> {
        let reader = self.reader.clone();
        self.workers.run(move || job.run_with(&reader))
    }

    /// Gives the machine a job's result, and returns what the room needs next.
    pub(super) fn finish(&self, result: JobResult) -> Option<HubWork> {
        if let Some((room, error)) = result.failure() {
            tracing::error!(%room, %error, "cannot serve the room; any saves stay with their authors");
            self.metrics.storage_failures.inc();
        }
        self.with(|authority| authority.finished(result))
    }

    pub(super) fn report_commit(
        &self,
        rooms: &[RoomName],
        started: Instant,
        result: &Result<(), StorageError>,
    ) {
        self.metrics.committed(started, result.is_err());
        if let Err(error) = result {
            tracing::error!(rooms = rooms.len(), %error, "cannot commit; the saves stay with their authors");
        }
        self.pins.forget(rooms);
        self.with(|authority| {
            rooms.iter().for_each(|room| authority.committed(room, result.clone()))
        });
        // A commit that has failed may be on disk all the same.
        self.consumers.hint(rooms);
    }

    /// Closes every link, so that replicas go to another hub, and fails the health check for good.
    pub(super) fn stop_for_panic(&self, message: String) {
        if self.panic.set(message).is_ok() {
            tracing::error!(panic = self.panic(), "a task has panicked; the hub stops serving");
            self.drain();
        }
    }

    /// Runs a connection's task. Its panic ends only that connection, but fails the health check for a while.
    pub(super) fn spawn_connection(
        self: &Arc<Self>,
        task: impl Future<Output = ()> + Send + 'static,
    ) {
        let shared = Arc::clone(self);
        tokio::spawn(panics::caught(task).map(move |ended| {
            if let Err(panic) = ended {
                tracing::error!(panic, "a connection's task has panicked");
                shared.metrics.panicked();
            }
        }));
    }

    pub(super) fn panic(&self) -> Option<&str> {
        self.panic.get().map(String::as_str)
    }

    pub(super) fn seat(self: Arc<Self>, peer: Peer) -> Seat {
        let woken = Arc::new(Notify::new());
        let mut state = self.state.lock();
        let id = match peer.role {
            Role::Native => state.authority.connected(peer.credential, Instant::now()),
            Role::Direct => state.authority.connected_direct(peer.credential, Instant::now()),
            Role::Plain(terms) => {
                state.authority.connected_plain(peer.credential, terms, Instant::now())
            }
            Role::Signaling(session) => {
                state.authority.connected_guest(peer.credential, session, Instant::now())
            }
        };
        state.links.insert(id, Arc::clone(&woken));
        drop(state);
        Seat { shared: self, id, woken }
    }

    pub(super) fn drain(&self) {
        self.state.lock().is_draining = true;
        self.draining.notify_waiters();
        self.with(Authority::drain);
        self.to_disk.notify_one();
    }

    pub(super) fn is_draining(&self) -> bool {
        self.state.lock().is_draining
    }

    pub(super) async fn until_draining(&self) {
        let draining = self.draining.notified();
        if !self.is_draining() {
            draining.await;
        }
    }

    pub(super) fn has_drained(&self) -> bool {
        let state = self.state.lock();
        state.is_draining && state.links.is_empty() && !state.authority.has_storage_work()
    }
}

impl Seat {
    pub(super) fn with<T>(&self, call: impl FnOnce(&mut Authority, LinkId) -> T) -> T {
        self.shared.with(|authority| call(authority, self.id))
    }

    /// Waits until `check` has an answer.
    pub(super) async fn wait<T>(
        &self,
        mut check: impl FnMut(&mut Authority, LinkId) -> Option<T>,
    ) -> T {
        loop {
            // Made before the check, so that no change between the two is missed.
            let woken = self.woken.notified();
            if let Some(answer) = self.with(&mut check) {
                return answer;
            }
            woken.await;
        }
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        self.with(Authority::disconnected);
        let mut state = self.shared.state.lock();
        state.links.remove(&self.id);
        if state.is_draining {
            self.shared.to_disk.notify_one();
        }
    }
}
