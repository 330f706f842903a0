//! All that the engine knows. Nothing here waits or locks.

mod backlog;
mod dialing;
mod directory;
mod holds;
mod listeners;
mod purges;
mod room_locks;
mod signals;
mod timers;
mod transfers;

use std::collections::{BTreeSet, VecDeque};
use std::mem;
use std::task::Waker;

use futures_util::future::BoxFuture;
use syncline_wire::RoomName;
use web_time::Instant;

pub(super) use self::backlog::Backlog;
pub use self::backlog::{Detail, Update};
use self::dialing::Dialing;
use self::directory::Directory;
pub(super) use self::directory::News;
use self::holds::Holds;
pub(super) use self::holds::{Access, Clearance};
use self::listeners::Listeners;
use self::purges::Purges;
use self::room_locks::RoomLocks;
use self::signals::Signals;
pub(super) use self::signals::Topic;
use self::timers::Timers;
pub use self::transfers::Transfer;
use self::transfers::Transfers;
use super::effect::Effect;
use super::error::CallError;
use crate::{Event, LinkError, Replica, Status};

pub(super) struct State {
    pub(super) replica: Replica,
    pub(super) life: Life,
    /// Who waits for what.
    pub(super) listeners: Listeners,
    pub(super) signals: Signals,
    pub(super) directory: Directory,
    /// Whose turn it is in each room: to run a closure, and to open or release it.
    pub(super) holds: Holds,
    pub(super) room_locks: RoomLocks,
    /// The released rooms whose listeners have yet to be dismissed.
    pub(super) leaving: BTreeSet<RoomName>,
    pub(super) dialing: Dialing,
    /// Why the link to the hub is to be closed, if that was found outside a call on it.
    pub(super) link_error: Option<LinkError>,
    pub(super) transfers: Transfers,
    pub(super) purges: Purges,
    pub(super) timers: Timers,
    pub(super) outbox: Outbox,
}

#[derive(Debug, Default)]
pub(super) struct Life {
    pub(super) is_closing: bool,
    /// Whether the driver is done too.
    pub(super) is_closed: bool,
    pub(super) panic: Option<String>,
}

/// What waits for the driver's next poll.
#[derive(Default)]
pub(super) struct Outbox {
    pub(super) effects: VecDeque<Effect>,
    /// Background work, which ends when the engine closes.
    pub(super) tasks: Vec<BoxFuture<'static, ()>>,
    pub(super) waker: Option<Waker>,
    /// The driver will poll by then in any case, and when a commit that is running ends.
    pub(super) deadline: Option<Instant>,
    pub(super) is_committing: bool,
}

impl Life {
    /// What a call gets that the closing has cut short.
    pub(super) fn error(&self) -> CallError {
        self.panic.clone().map_or(CallError::Closed, CallError::Panicked)
    }

    pub(super) fn require_open(&self) -> Result<(), CallError> {
        if self.is_closing { Err(self.error()) } else { Ok(()) }
    }
}

impl Outbox {
    pub(super) fn wake(&mut self) {
        self.waker.take().into_iter().for_each(Waker::wake);
    }
}

impl State {
    pub(super) fn new(replica: Replica, hubs: usize, now: Instant) -> Self {
        Self {
            dialing: Dialing::new(hubs, replica.config.timing.silence),
            timers: Timers::new(now),
            replica,
            life: Life::default(),
            listeners: Listeners::default(),
            signals: Signals::default(),
            directory: Directory::default(),
            holds: Holds::default(),
            room_locks: RoomLocks::default(),
            leaving: BTreeSet::new(),
            link_error: None,
            transfers: Transfers::default(),
            purges: Purges::default(),
            outbox: Outbox::default(),
        }
    }

    pub(super) fn status(&self) -> Status {
        let mut status = self.replica.status();
        if self.life.panic.is_some() {
            status.storage_failure = Some(self.life.error().to_string());
            status.needs_attention = true;
        }
        status
    }

    /// Has every waiting call look again, at the next [`publish`](Self::publish).
    pub(super) fn wake_all(&mut self) {
        self.replica.rooms.wakeups.is_everywhere = true;
    }

    /// Passes on the replica's events. Returns whether there were any.
    pub(super) fn dispatch(&mut self) -> bool {
        let mut has_any = false;
        while let Some(event) = self.replica.poll_event() {
            has_any = true;
            match event {
                Event::Changed { room, cells } => {
                    self.listeners.tell_changes(&room, &cells, &mut self.replica)
                }
                Event::Replaced { room, kept } => {
                    self.listeners.tell_replaced(&room, &kept, &self.replica)
                }
                Event::Answered { room, answers } => self.listeners.tell_answers(&room, answers),
                Event::Log { room, page } => self.listeners.tell_log(&room, page),
                Event::Rooms { added } => self.directory.add(added),
                Event::Removed { room } => {
                    self.purges.add(self.replica.blobs(&room).collect(), room)
                }
                Event::Replied { id, reply } => {
                    self.listeners.replies.insert(id, reply);
                    self.wake_all();
                }
            }
        }
        has_any
    }

    /// Tells everyone who may care about the last input, but for the driver.
    pub(super) fn announce(&mut self) {
        self.dispatch();
        for room in self.leaving.extract_if(.., |room| !self.replica.is_releasing(room)) {
            self.listeners.dismiss_room(&room);
        }
        self.signals.notify(mem::take(&mut self.replica.rooms.wakeups));
    }

    pub(super) fn publish(&mut self) {
        self.announce();
        self.outbox.wake();
    }

    /// The same after the app's own work, which matters to links and waiting calls only once it is stored.
    pub(super) fn publish_edit(&mut self) {
        self.dispatch();
        self.signals.notify_status();
        if !self.outbox.is_committing {
            self.outbox.wake();
        }
    }

    /// Gives a room what it has missed while the app held it.
    pub(super) fn resume(&mut self, name: &RoomName) {
        if let Some(room) = self.replica.room(name).filter(|room| !room.is_being_edited) {
            self.listeners.resume(name, room);
        }
        let mut has_missed = false;
        loop {
            match self.replica.catch_up(name, self.timers.now()) {
                Ok(false) => break,
                Ok(true) => _ = self.dispatch(),
                Err(error) => {
                    self.link_error = Some(error);
                    self.wake_all();
                }
            }
            has_missed = true;
        }
        if has_missed {
            self.publish();
        }
    }

    pub(super) fn begin_closing(&mut self) {
        self.life.is_closing = true;
        self.dialing.stop();
        self.replica.store_hub_info();
        self.wake_all();
        self.publish();
    }

    pub(super) fn finish_closing(&mut self) {
        self.life.is_closed = true;
        self.listeners.dismiss();
        self.replica.wake_observers();
        self.begin_closing();
    }
}
