//! The driver against each way in which a link or a peer can fail.

mod pair;

use pair::{Pair, crdt, delta, snapshot};
use syncline_reliable_sync::{
    AppendError, Contents, Event, Lane, Opening, OutboxStore, StoreError, Write,
};
use syncline_wire::Epoch;
use syncline_wire::plain::{Frame, OutboxAck};

const OPENINGS: [Opening; 2] = [Opening::Snapshot, Opening::Replay];

fn ack(through: u64) -> Frame {
    Frame::OutboxAck(OutboxAck { through_epoch: Epoch::new(through) })
}

#[test]
fn frames_before_the_end_of_the_stream_reach_the_application_first() {
    let mut pair = Pair::new(Opening::Snapshot);
    let driver = &mut pair.receiver.driver;
    driver.receive(delta(0, b"a")).unwrap();
    driver.receive(delta(1, b"b")).unwrap();
    driver.disconnected();
    assert!(
        matches!(driver.poll_event(), Some(Event::Deliver(frame, _)) if frame == delta(0, b"a"))
    );
    assert!(
        matches!(driver.poll_event(), Some(Event::Deliver(frame, _)) if frame == delta(1, b"b"))
    );
    assert_eq!(driver.poll_event(), Some(Event::Disconnected));
}

#[test]
fn a_frame_received_but_not_applied_is_not_acknowledged_and_comes_again() {
    for opening in OPENINGS {
        let mut pair = Pair::new(opening);
        pair.sender.write(b"a");
        for frame in pair.sender.frames(pair.now) {
            pair.receiver.driver.receive(frame).unwrap();
        }
        assert!(matches!(pair.receiver.driver.poll_event(), Some(Event::Deliver(..))));
        assert_eq!(pair.receiver.frames(pair.now), []);
        pair.receiver.crash();
        pair.connect();
        pair.settle();
        assert_eq!(pair.receiver.history, b"a");
    }
}

#[test]
fn a_stale_snapshot_does_not_rewind_the_receiver() {
    let mut pair = Pair::apart(Opening::Snapshot, b"12345", b"");
    pair.connect();
    pair.exchange();
    pair.sender.write(b"67");
    pair.exchange();
    pair.receiver.driver.receive(Frame::Snapshot(snapshot(b"12345"))).unwrap();
    pair.receiver.work();
    assert_eq!(pair.receiver.history, b"1234567");
    assert_eq!(pair.receiver.frames(pair.now), [ack(7)]);
}

#[test]
fn a_resync_request_is_repeated_after_a_deadline_and_on_reconnect() {
    let requests = |pair: &mut Pair| {
        pair.receiver
            .frames(pair.now)
            .iter()
            .filter(|frame| matches!(frame, Frame::ResyncRequest(_)))
            .count()
    };
    let mut pair = Pair::new(Opening::Snapshot);
    pair.receiver.driver.receive(delta(1, b"b")).unwrap();
    pair.receiver.driver.receive(delta(2, b"c")).unwrap();
    assert_eq!(requests(&mut pair), 1);
    assert_eq!(requests(&mut pair), 0);
    assert!(pair.wait());
    assert_eq!(requests(&mut pair), 1);
    pair.connect();
    assert_eq!(requests(&mut pair), 1);
}

#[test]
fn a_lost_resync_snapshot_comes_again() {
    let mut pair = Pair::new(Opening::Snapshot);
    pair.sender.write(b"ab");
    pair.exchange_copies(|frame| {
        usize::from(!matches!(frame, Frame::Snapshot(_)) && *frame != delta(0, b"a"))
    });
    assert_eq!(pair.receiver.history, b"");
    pair.settle();
}

#[test]
fn a_restored_sender_never_puts_new_deltas_on_the_old_history() {
    for opening in OPENINGS {
        for loses_the_snapshot in [false, true] {
            let mut pair = Pair::apart(opening, b"12345", b"1234567890");
            pair.sender.write(b"abcdefg");
            pair.connect();
            pair.exchange_copies(|frame| {
                usize::from(!(loses_the_snapshot && matches!(frame, Frame::Snapshot(_))))
            });
            pair.settle();
            assert_eq!(pair.receiver.history, b"12345abcdefg");
        }
        let mut pair = Pair::apart(opening, b"12345", b"1234567890");
        pair.connect();
        pair.settle();
        assert_eq!(pair.receiver.history, b"12345");
    }
}

#[test]
fn a_delta_that_straddles_the_cursor_leads_to_a_snapshot_without_further_traffic() {
    let mut pair = Pair::new(Opening::Snapshot);
    pair.sender.write(b"ab");
    pair.exchange();
    pair.sender.history.extend(b"cde");
    pair.receiver.driver.receive(delta(0, b"abcde")).unwrap();
    pair.exchange();
    assert_eq!(pair.receiver.history, b"abcde");
}

#[test]
fn an_ack_beyond_what_was_sent_prunes_and_stores_nothing() {
    let mut pair = Pair::new(Opening::Snapshot);
    pair.sender.write(b"a");
    assert_eq!(pair.sender.frames(pair.now).len(), 1);
    pair.sender.write(b"b");
    for beyond in [2, u64::MAX] {
        pair.sender.driver.receive(ack(beyond)).unwrap();
        pair.sender.work();
        assert_eq!(pair.sender.driver.outbox().len(), 2);
        assert_eq!(pair.sender.store.load().unwrap().cursor(Lane::Graph), 0);
    }
    pair.settle();
}

#[test]
fn crdt_frames_and_deltas_are_acknowledged_apart_and_both_drain() {
    for loses_crdt in [true, false] {
        let mut pair = Pair::new(Opening::Snapshot);
        pair.sender.send(crdt(7));
        pair.sender.write(b"a");
        pair.exchange_copies(|frame| {
            usize::from(matches!(frame, Frame::CrdtSync(_)) != loses_crdt)
        });
        let stored = pair.sender.store.load().unwrap();
        let retained = [Lane::Crdt, Lane::Graph].map(|lane| stored.frames(lane).count());
        assert_eq!(retained, if loses_crdt { [1, 0] } else { [0, 1] });
        pair.settle();
        assert_eq!(pair.receiver.merged, [7]);
    }
}

#[test]
fn a_failed_send_is_retried() {
    let mut pair = Pair::new(Opening::Snapshot);
    pair.sender.write(b"ab");
    assert!(pair.sender.driver.poll_transmit(pair.now).is_some());
    pair.sender.driver.send_failed(pair.now);
    assert_eq!(pair.sender.frames(pair.now), []);
    pair.settle();
}

#[test]
fn nothing_is_sent_while_the_outbox_cannot_be_written() {
    struct FullDisk;
    impl OutboxStore for FullDisk {
        fn load(&mut self) -> Result<Contents, StoreError> {
            Ok(Contents::default())
        }
        fn commit(&mut self, _: &[Write]) -> Result<(), StoreError> {
            Err(StoreError::Failed("no space".into()))
        }
    }
    let mut pair = Pair::new(Opening::Snapshot);
    pair.sender.history.push(b'a');
    pair.sender.driver.send(delta(0, b"a")).unwrap();
    pair.sender.driver.send(crdt(1)).unwrap();
    assert_eq!(
        pair.sender.driver.commit(&mut FullDisk),
        Err(StoreError::Failed("no space".into()))
    );
    pair.sender.driver.provide_snapshot(snapshot(b"a")).unwrap();
    assert_eq!(pair.sender.frames(pair.now), []);
    pair.settle();
}

#[test]
fn a_lost_last_delta_is_sent_again_on_a_live_link() {
    let mut pair = Pair::new(Opening::Snapshot);
    pair.sender.write(b"ab");
    pair.exchange_copies(|frame| usize::from(*frame != delta(1, b"b")));
    assert_eq!(pair.receiver.history, b"a");
    pair.settle();
    assert_eq!(pair.receiver.snapshots_applied, 1, "only the opening one");
}

#[test]
fn a_slow_application_gets_backpressure_and_loses_nothing() {
    let mut pair = Pair::new(Opening::Snapshot);
    let mut refusals = 0;
    for epoch in 0..3000 {
        if let Err(refused) = pair.receiver.driver.receive(delta(epoch, b"x")) {
            refusals += 1;
            pair.receiver.work();
            pair.receiver.driver.receive(*refused.0).unwrap();
        }
    }
    pair.receiver.work();
    assert_eq!((pair.receiver.history.len(), refusals), (3000, 2));
}

#[test]
fn random_loss_duplication_and_crashes_end_in_convergence_and_silence() {
    for seed in 0..600 {
        let mut random = fastrand::Rng::with_seed(seed);
        let opening = OPENINGS[seed as usize % 2];
        let mut pair = Pair::new(opening);
        let mut stamps = Vec::new();
        for step in 0..40 {
            match random.u8(..8) {
                0 | 1 if opening == Opening::Replay => pair.sender.enqueue(&[step]),
                0 | 1 => pair.sender.write(&[step]),
                2 => {
                    stamps.push(random.u64(..));
                    pair.sender.send(crdt(*stamps.last().unwrap()));
                }
                3 => _ = pair.wait(),
                4 => {
                    if random.bool() {
                        pair.sender.crash()
                    } else {
                        pair.receiver.crash()
                    }
                    pair.connect();
                }
                _ => pair.exchange_copies(|_| [0, 1, 1, 2][random.usize(..4)]),
            }
            assert!(pair.sender.history.starts_with(&pair.receiver.history), "seed {seed}");
        }
        pair.settle();
        assert!(stamps.iter().all(|stamp| pair.receiver.merged.contains(stamp)), "seed {seed}");
        if opening == Opening::Replay {
            assert_eq!(
                pair.receiver.snapshots_applied, 0,
                "seed {seed}: a snapshot skipped queue items"
            );
        }
    }
}

#[test]
fn queue_items_behind_a_lost_snapshot_are_still_delivered() {
    let mut pair = Pair::apart(Opening::Replay, b"12345", b"1234567890");
    pair.connect();
    pair.exchange_copies(|frame| usize::from(!matches!(frame, Frame::Snapshot(_))));
    pair.sender.enqueue(b"ab");
    pair.settle();
    assert_eq!(pair.receiver.pushes, b"ab");
}

#[test]
fn a_replay_never_rewinds_a_receiver_to_a_stored_snapshot() {
    for loses_the_cursor in [false, true] {
        let mut pair = Pair::new(Opening::Replay);
        pair.sender.history.extend(b"12345");
        pair.sender.send(Frame::Snapshot(snapshot(b"12345")));
        pair.sender.enqueue(b"ab");
        pair.sender
            .frames(pair.now)
            .into_iter()
            .for_each(|frame| pair.receiver.driver.receive(frame).unwrap());
        pair.connect();
        assert_eq!(pair.receiver.frames(pair.now), []);
        pair.exchange_copies(|_| usize::from(!loses_the_cursor));
        pair.settle();
        assert_eq!(pair.receiver.pushes, b"ab");
    }
}

#[test]
fn a_late_cursor_still_reveals_a_restored_sender() {
    let mut pair = Pair::apart(Opening::Replay, b"12345", b"1234567890");
    pair.sender.write(b"a");
    pair.connect();
    pair.exchange_copies(|_| 0);
    pair.settle();
}

#[test]
fn a_driver_that_opens_with_snapshots_refuses_queue_items() {
    assert_eq!(
        Pair::new(Opening::Snapshot).sender.driver.send(pair::push(0, 1)),
        Err(AppendError::NeedsReplay)
    );
}
