//! The outbox on every store, and the fan-out over it.

use std::fs;
use std::time::{Duration, Instant};

use syncline_reliable_sync::*;
use syncline_wire::plain::{Delta, DeltaOp, Frame, OutboxAck, Payload, Snapshot};
use syncline_wire::{Epoch, NodeId, PeerId};

fn pushes(base: u64, epoch: u64) -> Frame {
    let push = |item| DeltaOp::QueuePush {
        node: NodeId::new(1),
        payload: Payload::Inline(vec![item as u8].into()),
    };
    Frame::Delta(Delta {
        base_epoch: Epoch::new(base),
        epoch: Epoch::new(epoch),
        ops: (base..epoch).map(push).collect(),
    })
}

fn fusion_coalescing_and_the_cursor_survive_restarts<S: OutboxStore>(open: impl Fn() -> S) {
    let (mut store, mut stale, mut outbox) = (open(), open(), Outbox::default());
    let restart = || Outbox::open(&mut open(), OutboxLimits::default()).unwrap();
    let snapshot = Snapshot { epoch: Epoch::new(9), ..Snapshot::default() };
    (0..3).for_each(|base| outbox.append(pushes(base, base + 1)).unwrap());
    outbox.commit(&mut store).unwrap();
    assert_eq!((restart().fuse(), outbox.fuse()), (0, 2));
    assert_eq!(outbox.coalesce(snapshot.clone()), Err(CoalesceError::QueueOps));
    outbox.commit(&mut store).unwrap();
    assert!(restart().replay_from(Epoch::ZERO).eq([&pushes(0, 3)]));
    outbox.acknowledge(Epoch::new(3));
    outbox
        .append(Frame::Snapshot(Snapshot { epoch: Epoch::new(4), ..Snapshot::default() }))
        .unwrap();
    outbox.commit(&mut store).unwrap();
    outbox.coalesce(snapshot.clone()).unwrap();
    outbox.commit(&mut store).unwrap();
    stale.commit(&[Write::Acknowledge { lane: Lane::Graph, through: 1 }]).unwrap();
    assert_eq!(restart().acknowledged(), Epoch::new(3));
    assert!(restart().replay_from(Epoch::ZERO).eq([&Frame::Snapshot(snapshot)]));
}

#[test]
fn every_store_keeps_what_was_committed() {
    let (folder, memory) = (tempfile::tempdir().unwrap(), MemoryStore::default());
    fusion_coalescing_and_the_cursor_survive_restarts(|| memory.clone());
    fusion_coalescing_and_the_cursor_survive_restarts(|| {
        JournalStore::open(folder.path().join("j")).unwrap()
    });
    #[cfg(feature = "sqlite")]
    fusion_coalescing_and_the_cursor_survive_restarts(|| {
        SqliteStore::open(folder.path().join("s")).unwrap()
    });
}

#[test]
fn a_journal_stays_bounded_and_forgives_only_a_commit_that_was_never_reported() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("j");
    let mut store = JournalStore::open(&path).unwrap();
    for size in [400_000; 9].into_iter().chain([9, 9, 7]) {
        store
            .commit(&[Write::Put { lane: Lane::Graph, position: 1, frame: vec![1; size].into() }])
            .unwrap();
    }
    let sound = fs::read(&path).unwrap();
    assert!(sound.len() < 2 << 20);
    let open_with_flip = |at: usize| {
        let mut bytes = sound.clone();
        bytes[at] ^= 2;
        fs::write(&path, bytes).unwrap();
        JournalStore::open(&path)?.load()
    };
    assert!(matches!(open_with_flip(8), Err(StoreError::NewerVersion { found: 3, .. })));
    assert!(matches!(open_with_flip(45), Err(StoreError::Damaged(_))));
    let last = sound.iter().rposition(|byte| *byte != 0).unwrap();
    assert!(matches!(open_with_flip(last), Err(StoreError::Damaged(_))));
    fs::remove_file(path.with_extension("lock")).unwrap();
    let torn = open_with_flip(last).unwrap();
    assert_eq!(torn.frames(Lane::Graph).next().unwrap().1.len(), 9);
}

#[test]
fn a_full_peer_stalls_nobody_and_leaves_only_when_its_lease_ends() {
    let (mut config, now, mut store) =
        (FanoutConfig::default(), Instant::now(), MemoryStore::default());
    (config.limits.frames, config.driver.opening) = (1, Opening::Replay);
    let (mut fanout, slow, other) = (Fanout::new(config), PeerId::new(1), PeerId::new(2));
    fanout.join(slow, store.clone(), now).unwrap();
    assert!(fanout.broadcast(&pushes(0, 1)).is_empty() && fanout.commit().is_empty());
    fanout.join(other, MemoryStore::default(), now + Duration::from_secs(9)).unwrap();
    assert_eq!(fanout.broadcast(&pushes(1, 2)), [(slow, AppendError::Full)]);
    assert!(fanout.handle_timeout(now + Duration::from_secs(59)).is_empty());
    let evicted = fanout.handle_timeout(now + Duration::from_secs(60));
    assert!(evicted.iter().map(|it| (it.peer, it.frames)).eq([(slow, 1)]));
    assert!(fanout.commit().is_empty());
    assert_eq!(store.load().unwrap(), Contents::default());
    fanout.join(slow, store, now).unwrap();
    let driver = fanout.driver(slow).unwrap();
    driver.connected(now);
    assert_eq!(driver.poll_event(), Some(Event::SnapshotWanted));
}

#[test]
fn a_full_outbox_takes_frames_again_only_at_its_low_watermark_and_without_a_hole() {
    let (mut limits, mut config, now) =
        (OutboxLimits::default(), DriverConfig::default(), Instant::now());
    (limits.frames, limits.low_percent, config.opening) = (4, 50, Opening::Replay);
    let mut driver = Driver::new(Outbox::new(limits), Epoch::ZERO, config);
    (0..4).for_each(|base| driver.send(pushes(base, base + 1)).unwrap());
    assert_eq!(driver.send(pushes(4, 5)), Err(AppendError::Full));
    driver.commit(&mut MemoryStore::default()).unwrap();
    driver.connected(now);
    for (through, event) in [(0, None), (1, None), (2, Some(Event::Writable))] {
        driver.receive(Frame::OutboxAck(OutboxAck { through_epoch: Epoch::new(through) })).unwrap();
        while driver.poll_transmit(now).is_some() {}
        assert_eq!(driver.poll_event(), event);
    }
    assert_eq!(driver.send(pushes(5, 6)), Err(AppendError::Gap { head: Epoch::new(4) }));
    assert_eq!(driver.send(pushes(4, 5)), Ok(()));
}

#[test]
fn a_journal_that_is_cut_or_flipped_anywhere_is_whole_or_refused_untouched() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("j");
    let mut store = JournalStore::open(&path).unwrap();
    for position in 1..=3 {
        store
            .commit(&[Write::Put { lane: Lane::Graph, position, frame: vec![7; 5].into() }])
            .unwrap();
    }
    let (expected, mut sound) = (store.load().unwrap(), fs::read(&path).unwrap());
    sound.truncate(sound.iter().rposition(|byte| *byte != 0).unwrap() + 4);
    for (at, is_cut) in (0..sound.len()).flat_map(|at| [(at, true), (at, false)]) {
        let mut damaged = sound[..if is_cut { at } else { sound.len() }].to_vec();
        damaged.iter_mut().skip(at).take(1).for_each(|byte| *byte ^= 1 << (at % 8));
        fs::write(&path, &damaged).unwrap();
        match JournalStore::open(&path).and_then(|mut store| store.load()) {
            Ok(found) => assert_eq!(found, expected, "byte {at}"),
            Err(error) => {
                let is_named = error.to_string().contains(path.to_str().unwrap());
                assert!(is_named || matches!(error, StoreError::NewerVersion { .. }), "{error}");
                assert_eq!(fs::read(&path).unwrap(), damaged, "byte {at}");
            }
        }
    }
}

/// Samples were written by the release of their version, and are never written again.
fn sample<S: OutboxStore>(name: &str, open: impl Fn(std::path::PathBuf) -> Result<S, StoreError>) {
    let folder = tempfile::tempdir().unwrap();
    let copy = folder.path().join("copy");
    fs::copy(format!("{}/tests/samples/{name}", env!("CARGO_MANIFEST_DIR")), &copy).unwrap();
    let mut outbox = Outbox::open(&mut open(copy).unwrap(), OutboxLimits::default()).unwrap();
    assert_eq!(outbox.acknowledged(), Epoch::new(2));
    assert!(outbox.replay_from(Epoch::ZERO).eq([&pushes(2, 5), &pushes(5, 6)]));
}

#[test]
fn the_samples_of_version_1_open() {
    sample("v1/outbox.journal", JournalStore::open);
    #[cfg(feature = "sqlite")]
    sample("v1/outbox.sqlite", SqliteStore::open);
}
