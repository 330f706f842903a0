//! Both directions of one plain link.

mod crdt_sender;
mod graph_sender;
mod receiver;
mod retry;

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use syncline_wire::Epoch;
use syncline_wire::plain::{Frame, Snapshot};

use self::crdt_sender::CrdtSender;
use self::graph_sender::GraphSender;
pub use self::receiver::Delivery;
use self::receiver::Receiver;
use self::retry::Retry;
use crate::outbox::has_queue_ops;
use crate::{AppendError, CoalesceError, Outbox, OutboxStore, StoreError};

/// How a [`Driver`] behaves.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct DriverConfig {
    /// How each connection starts. Give both ends the same.
    pub opening: Opening,
    /// The first wait for an answer before asking or sending again. Default: 1 s.
    pub first_retry: Duration,
    /// The longest such wait. Default: 30 s.
    pub longest_retry: Duration,
    /// Seeds the jitter in those waits. Give each driver its own.
    pub seed: u64,
    /// The most frames that may be delivered but not yet applied. Default: 1,024.
    pub unapplied_frames: usize,
    /// Waiting CRDT frames are sent together, up to about this size. Default: 64 KiB.
    pub crdt_batch_bytes: usize,
    /// Whether any frontier that covers a CRDT batch acknowledges it. Peers other than this driver
    /// answer so, but it is safe only if the link loses nothing and stamps are sent in order.
    /// Default: `false`.
    pub trusts_frontiers: bool,
}

impl Default for DriverConfig {
    fn default() -> Self {
        Self {
            opening: Opening::Snapshot,
            first_retry: Duration::from_secs(1),
            longest_retry: Duration::from_secs(30),
            seed: 0,
            unapplied_frames: 1024,
            crdt_batch_bytes: 64 << 10,
            trusts_frontiers: false,
        }
    }
}

/// How a connection starts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Opening {
    /// With a snapshot, which the receiver adopts at any epoch. Epochs alone cannot tell two
    /// histories apart, so only this is safe if a sender may be restored from a backup.
    Snapshot,
    /// With the frames after the receiver's epoch. Use it for queues, whose items no snapshot can
    /// stand for. A receiver that is ahead of all that was sent still gets a snapshot.
    Replay,
}

/// What a [`Driver`] needs from its application.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Event {
    /// Apply this frame. Once its effect is durable, call [`Driver::applied`].
    Deliver(Frame, Delivery),
    /// Call [`Driver::provide_snapshot`]. No delta is sent until then. An application that sends
    /// no graph ignores this.
    SnapshotWanted,
    /// The outbox refused a frame as full, and has since drained to its low watermark.
    Writable,
    /// The link has ended. Every frame that came before has been delivered.
    Disconnected,
}

/// The application is too far behind to be given this frame. Offer it again after [`Driver::applied`].
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("too many delivered frames are not yet applied")]
pub struct Backlogged(pub Box<Frame>);

/// Sends an outbox and receives the peer's, so that each frame takes effect once and in order.
///
/// After giving it anything, poll it for [events](Self::poll_event), [frames](Self::poll_transmit)
/// and its [deadline](Self::next_deadline). Once both ends have everything, it falls silent.
#[derive(Debug)]
pub struct Driver {
    outbox: Outbox,
    graph: GraphSender,
    crdt: CrdtSender,
    receiver: Receiver,
    events: VecDeque<Event>,
    is_connected: bool,
    awaits_space: bool,
    /// Runs after a failed send, and holds back all frames.
    pause: Retry,
}

impl Driver {
    /// A driver with no link yet, whose application has durably applied the peer's graph through `applied`.
    pub fn new(outbox: Outbox, applied: Epoch, config: DriverConfig) -> Self {
        Self {
            outbox,
            graph: GraphSender::new(&config),
            crdt: CrdtSender::new(&config),
            receiver: Receiver::new(applied, &config),
            events: VecDeque::new(),
            is_connected: false,
            awaits_space: false,
            pause: Retry::new(&config),
        }
    }

    /// The frames that the peer has not acknowledged.
    pub fn outbox(&self) -> &Outbox {
        &self.outbox
    }

    /// Queues a snapshot, a delta or a CRDT frame. It goes out after the next [`commit`](Self::commit).
    ///
    /// A CRDT frame without operations cannot be acknowledged, so it is sent just once.
    pub fn send(&mut self, frame: Frame) -> Result<(), AppendError> {
        match frame {
            Frame::CrdtSync(sync) if sync.ops.is_empty() => self.crdt.advertise(sync),
            frame if self.graph.opening == Opening::Snapshot && has_queue_ops(&frame) => {
                return Err(AppendError::NeedsReplay);
            }
            frame => self
                .outbox
                .append(frame)
                .inspect_err(|error| self.awaits_space |= *error == AppendError::Full)?,
        }
        Ok(())
    }

    /// Opens with a snapshot, whatever the configuration says, until the peer acknowledges one.
    pub(crate) fn start_fresh(&mut self) {
        self.graph.is_fresh = true;
    }

    /// Replaces the unacknowledged snapshots and deltas with one snapshot. See [`Outbox::coalesce`].
    pub fn coalesce(&mut self, snapshot: Snapshot) -> Result<(), CoalesceError> {
        self.outbox.coalesce(snapshot)
    }

    /// Joins runs of queue pushes that were never sent. See [`Outbox::fuse`].
    pub fn fuse(&mut self) -> usize {
        self.outbox.fuse()
    }

    /// Writes the outbox's changes to its store, with one sync for all of them.
    pub fn commit(&mut self, store: &mut impl OutboxStore) -> Result<(), StoreError> {
        self.outbox.commit(store)
    }

    /// Answers [`Event::SnapshotWanted`] with the graph as of the last delta sent, or later.
    pub fn provide_snapshot(&mut self, snapshot: Snapshot) -> Result<(), AppendError> {
        self.outbox.reach(snapshot.epoch)?;
        self.graph.provide(snapshot);
        Ok(())
    }

    /// A link is open.
    pub fn connected(&mut self, now: Instant) {
        self.is_connected = true;
        self.pause.succeed();
        self.graph.connected(&self.outbox, now);
        self.crdt.resend();
        self.receiver.connected();
    }

    /// The link has ended. Frames already received are still delivered.
    pub fn disconnected(&mut self) {
        if std::mem::take(&mut self.is_connected) {
            self.events.push_back(Event::Disconnected);
        }
    }

    /// Whether [`receive`](Self::receive) will take any frame.
    pub fn wants_input(&self) -> bool {
        self.receiver.has_space()
    }

    /// Takes a frame from the peer.
    pub fn receive(&mut self, frame: Frame) -> Result<(), Backlogged> {
        match &frame {
            Frame::OutboxAck(ack) => self.graph.acknowledged(ack.through_epoch, &mut self.outbox),
            Frame::ResyncRequest(request) => self.graph.resync(request.from_epoch, &self.outbox),
            _ if !self.wants_input() => return Err(Backlogged(Box::new(frame))),
            Frame::CrdtSync(sync)
                if sync.ops.is_empty() && self.crdt.acknowledged(sync, &mut self.outbox) => {}
            _ => self.events.extend(
                self.receiver.admit(&frame).map(|delivery| Event::Deliver(frame, delivery)),
            ),
        }
        Ok(())
    }

    /// The next thing for the application to do.
    pub fn poll_event(&mut self) -> Option<Event> {
        if self.awaits_space && !self.outbox.is_full() {
            self.awaits_space = false;
            return Some(Event::Writable);
        }
        self.events.pop_front().or_else(|| {
            (self.is_connected && self.graph.take_request()).then_some(Event::SnapshotWanted)
        })
    }

    /// The application has durably applied this delivery and all before it. Only now are they acknowledged.
    pub fn applied(&mut self, delivery: Delivery) {
        self.receiver.applied(delivery);
    }

    /// The next frame to send.
    pub fn poll_transmit(&mut self, now: Instant) -> Option<Arc<Frame>> {
        if !self.is_connected || self.pause.deadline().is_some() {
            return None;
        }
        let control = self.receiver.poll_transmit(now);
        let frame =
            control.or_else(|| self.crdt.poll_transmit(&mut self.outbox, now)).map(Arc::new);
        frame.or_else(|| self.graph.poll_transmit(&mut self.outbox, now))
    }

    /// The last frame could not be sent, though the link may recover. After a pause, whatever is
    /// unacknowledged goes again.
    pub fn send_failed(&mut self, now: Instant) {
        self.pause.arm(now);
        self.graph.resend(&self.outbox);
        self.crdt.resend();
        self.receiver.repeat();
    }

    /// When to call [`handle_timeout`](Self::handle_timeout), if anything is awaited.
    pub fn next_deadline(&self) -> Option<Instant> {
        let timers = [&self.pause, &self.graph.retry, &self.crdt.retry, &self.receiver.retry];
        timers.into_iter().filter_map(Retry::deadline).min().filter(|_| self.is_connected)
    }

    /// Sends or asks again for whatever is overdue.
    pub fn handle_timeout(&mut self, now: Instant) {
        self.pause.expire(now);
        if self.graph.retry.expire(now) {
            self.graph.resend(&self.outbox);
        }
        if self.crdt.retry.expire(now) {
            self.crdt.resend();
        }
        if self.receiver.retry.expire(now) {
            self.receiver.repeat();
        }
    }
}
