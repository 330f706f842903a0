//! What a save, a delta and a resume cost as the room and the queue grow.
//!
//! The shipped machines run on one thread, with real encodings and no socket. Each case runs on
//! stores in memory, where fsync hides nothing, and on SQLite.

use std::time::{Duration, Instant, SystemTime};

use criterion::{BenchmarkId, Criterion, criterion_group, criterion_main};
use syncline_replica::store::sqlite::{SqliteHubStore, SqliteReplicaStore};
use syncline_replica::store::{
    HubCommit, HubRoom, HubTask, MemoryStore, ReplicaCommit, ReplicaRoom,
};
use syncline_replica::{
    Authority, Limits, LinkId, Principal, Replica, ReplicaConfig, Room, Timing, Transmit,
};
use syncline_wire::RoomName;

/// Cells in the room, and saves in the queue.
const SHAPES: [(usize, usize); 4] =
    [(10_000, 0), (1_000_000, 0), (10_000, 1_000), (10_000, 100_000)];

type Commit<T> = Box<dyn FnMut(&[T])>;

struct Client {
    replica: Replica,
    commit: Commit<ReplicaCommit>,
    link: LinkId,
}

/// A hub, the replica that is measured, and another writer.
struct Rig {
    room: RoomName,
    now: Instant,
    hub: Authority,
    hub_commit: Commit<HubCommit>,
    clients: [Client; 2],
    cells: usize,
    random: fastrand::Rng,
}

const SUBJECT: usize = 0;
const OTHER: usize = 1;

impl Rig {
    fn new(
        (cells, queued): (usize, usize),
        hub_commit: Commit<HubCommit>,
        commit: Commit<ReplicaCommit>,
    ) -> Self {
        let (room, now) = (RoomName::new("room").unwrap(), Instant::now());
        // The clock stands still, so an allowance would never be renewed.
        let mut limits = Limits::default();
        limits.saves_per_second = u32::MAX;
        let mut hub = Authority::new(limits, Timing::default(), now);
        let clients = [(1, commit), (2, Box::new(|_: &[_]| {}) as _)].map(|(writer, commit)| {
            // One save is in flight at a time, so that the queue keeps its length.
            let mut config = ReplicaConfig::default();
            (config.limits.batch_bytes, config.limits.in_flight_bytes) = (1, 1);
            let mut replica = Replica::new(config, writer, Vec::new());
            replica.open_room(&room, ReplicaRoom::default()).unwrap();
            replica.connected(now);
            Client { replica, commit, link: hub.connected(Principal::default(), now) }
        });
        let random = fastrand::Rng::with_seed(1);
        let mut rig = Self { room, now, hub, hub_commit, clients, cells, random };
        for first in (0..cells).step_by(10_000) {
            let filled = rig.clients[OTHER].replica.edit(&rig.room, |tx| {
                (first..first + 10_000)
                    .try_for_each(|cell| tx.put(&format!("cells/{cell}"), &cell))?;
                tx.text("text")?.push(".")
            });
            filled.unwrap();
        }
        for client in [OTHER, SUBJECT] {
            while rig.round_trip(client) {}
        }
        (0..queued).for_each(|_| rig.edit(SUBJECT));
        rig.store(SUBJECT);
        rig
    }

    fn shown(&self, client: usize) -> &Room {
        self.clients[client].replica.room(&self.room).unwrap()
    }

    /// Puts a random cell, and types a character into the text that everyone types into.
    fn edit(&mut self, client: usize) {
        let key = format!("cells/{}", self.random.usize(..self.cells));
        let replica = &mut self.clients[client].replica;
        replica.edit(&self.room, |tx| tx.put(&key, &0).and(tx.text("text")?.push("x"))).unwrap();
    }

    fn store(&mut self, client: usize) {
        let Client { replica, commit, .. } = &mut self.clients[client];
        if let Some(commits) = replica.poll_commit(self.now) {
            commit(&commits);
            replica.committed(Ok(()), self.now);
        }
        while replica.poll_event().is_some() {}
    }

    fn send(&mut self, client: usize) -> usize {
        let Client { replica, link, .. } = &mut self.clients[client];
        let frames = std::iter::from_fn(|| replica.poll_transmit(self.now).unwrap());
        let sent = frames.map(|frame| self.hub.receive(*link, frame, self.now)).count();
        while let Some(task) = self.hub.poll_storage(self.now, SystemTime::now()).pop() {
            match task {
                HubTask::Load(room) => self.hub.loaded(&room, Ok(HubRoom::default())),
                HubTask::List => self.hub.listed(Ok(Vec::new())),
                HubTask::Commit(commit) => {
                    (self.hub_commit)(&[commit]);
                    self.hub.committed(&self.room, Ok(()));
                }
                _ => unreachable!("the hub has its store to itself"),
            }
        }
        sent
    }

    fn receive(&mut self, client: usize) {
        let Client { replica, link, .. } = &mut self.clients[client];
        while let Some(Transmit::Frame(frame, _)) = self.hub.poll_transmit(*link) {
            replica.receive(frame, self.now).unwrap();
        }
        self.store(client);
    }

    /// Returns whether the client had anything to send.
    fn round_trip(&mut self, client: usize) -> bool {
        self.store(client);
        let sent = self.send(client);
        self.receive(client);
        sent > 0
    }

    fn other_saves(&mut self) {
        self.edit(OTHER);
        while self.shown(OTHER).pending() > 0 {
            let (pending, has_sent) = (self.shown(OTHER).pending(), self.round_trip(OTHER));
            assert!(has_sent || self.shown(OTHER).pending() < pending, "the other writer is stuck");
        }
    }

    /// One save joins the queue, and the oldest is confirmed.
    fn save(&mut self) -> Duration {
        self.timed(|rig| {
            rig.edit(SUBJECT);
            rig.round_trip(SUBJECT);
        })
    }

    /// Another writer's save is applied under the queue, and stored.
    fn delta(&mut self) -> Duration {
        self.other_saves();
        self.timed(|rig| rig.receive(SUBJECT))
    }

    /// From a new link until the replica has stored the one save that it missed, and made the first
    /// frame of its queue.
    fn resume(&mut self) -> Duration {
        self.hub.disconnected(self.clients[SUBJECT].link);
        self.other_saves();
        self.timed(|rig| {
            let Client { replica, link, .. } = &mut rig.clients[SUBJECT];
            replica.disconnected(String::new(), rig.now);
            replica.connected(rig.now);
            *link = rig.hub.connected(Principal::default(), rig.now);
            (0..2).for_each(|_| _ = rig.round_trip(SUBJECT));
            let submit = rig.clients[SUBJECT].replica.poll_transmit(rig.now).unwrap();
            assert_eq!(submit.is_some(), rig.shown(SUBJECT).pending() > 0);
        })
    }

    /// Checks that `work` confirmed one save, and left the queue as long as it was.
    fn timed(&mut self, work: impl FnOnce(&mut Self)) -> Duration {
        let standing =
            |rig: &Self| (rig.shown(SUBJECT).epoch().get(), rig.shown(SUBJECT).pending());
        let ((epoch, pending), start) = (standing(self), Instant::now());
        work(self);
        let elapsed = start.elapsed();
        assert_eq!(standing(self), (epoch + 1, pending));
        elapsed
    }
}

fn in_memory(shape: (usize, usize)) -> Rig {
    let [mut hub, mut replica] = [(); 2].map(|()| MemoryStore::default());
    Rig::new(
        shape,
        Box::new(move |commits| commits.iter().for_each(|commit| hub.commit_hub(commit))),
        Box::new(move |commits| commits.iter().for_each(|commit| replica.commit_replica(commit))),
    )
}

fn on_sqlite(shape: (usize, usize)) -> Rig {
    let folder = tempfile::tempdir().unwrap();
    let mut hub = SqliteHubStore::open(&folder).unwrap();
    let mut replica = (SqliteReplicaStore::open(&folder).unwrap(), folder);
    Rig::new(
        shape,
        Box::new(move |commits| hub.commit(commits).unwrap()),
        Box::new(move |commits| {
            let (store, _folder) = &mut replica;
            store.commit(commits).unwrap()
        }),
    )
}

fn replica(criterion: &mut Criterion) {
    for (store, make) in [("memory", in_memory as fn(_) -> _), ("sqlite", on_sqlite)] {
        let mut group = criterion.benchmark_group(format!("replica/{store}"));
        for shape @ (cells, queued) in SHAPES {
            let mut rig = None;
            let cases = [
                ("save", Rig::save as fn(&mut _) -> _),
                ("delta", Rig::delta),
                ("resume", Rig::resume),
            ];
            for (name, case) in cases {
                let id = BenchmarkId::new(name, format!("{cells}-cells-{queued}-queued"));
                group.bench_function(id, |bencher| {
                    let rig = rig.get_or_insert_with(|| make(shape));
                    bencher.iter_custom(|count| (0..count).map(|_| case(rig)).sum())
                });
            }
        }
    }
}

criterion_group!(benches, replica);
criterion_main!(benches);
