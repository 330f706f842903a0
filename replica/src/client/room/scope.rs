//! Which part of a room a replica follows, and how it goes from one part to another.
//!
//! Narrowing drops cells at once. Widening leaves the new keys unsynced until a snapshot has brought them.

use std::collections::BTreeSet;
use std::sync::{Arc, Weak};

use syncline_wire::Epoch;
use syncline_wire::native::{Condition, Interest, Prefixes, Readable};

use super::Room;
use crate::Origin;
use crate::client::event::Changed;
use crate::store::Extent;

/// So many cells are kept one by one for the sake of queued saves. With more, nothing is dropped until they are answered.
const MOST_PINS: usize = 1024;

#[derive(Debug, Default)]
pub(crate) struct Scope {
    pub(crate) extent: Extent,
    /// What live queries need, for as long as they last.
    queried: Vec<Weak<Prefixes>>,
    /// That and the selection, which is where the app may edit.
    pub(crate) wanted: Prefixes,
    /// Whether the extent has to be worked out again, now or once the queue is empty.
    is_due: bool,
    has_pins: bool,
    /// Counts the changes to the extent.
    pub(crate) version: u64,
}

impl Scope {
    pub(crate) fn from_stored(extent: Extent) -> Self {
        let (wanted, is_due) = (extent.selected.clone(), extent != Extent::default());
        Self { extent, wanted, is_due, ..Self::default() }
    }

    fn change(&mut self, change: impl FnOnce(&mut Extent)) -> bool {
        let before = self.extent.clone();
        change(&mut self.extent);
        self.version += u64::from(self.extent != before);
        self.extent != before
    }

    pub(crate) fn select(&mut self, keys: Prefixes) {
        self.change(|extent| extent.selected = keys);
        self.review();
    }

    pub(crate) fn add_query(&mut self, keys: &Arc<Prefixes>) {
        self.queried.retain(|known| known.as_ptr() != Arc::as_ptr(keys));
        self.queried.push(Arc::downgrade(keys));
        self.review();
    }

    /// Takes note of whatever the app has changed.
    pub(crate) fn review(&mut self) {
        self.queried.retain(|keys| keys.strong_count() > 0);
        let queried = self.queried.iter().filter_map(Weak::upgrade);
        self.wanted = queried.fold(self.extent.selected.clone(), |all, keys| all.union(&keys));
        self.is_due = true;
    }

    /// What a host tells its guests.
    pub(crate) fn shown(&self) -> (Extent, Prefixes) {
        (self.extent.clone(), self.wanted.clone())
    }

    /// A guest has that, and decides nothing itself.
    pub(crate) fn mirror(&mut self, shown: (Extent, Prefixes)) {
        (self.extent, self.wanted) = shown;
    }

    pub(crate) fn is_whole(&self) -> bool {
        self.extent == Extent::default()
    }

    /// Whether the cells are not yet those that it is to have.
    pub(crate) fn is_unsettled(&self) -> bool {
        self.is_due || self.extent.held != self.extent.followed
    }

    /// `None` if a subscription need not say anything.
    pub(super) fn interest(&self) -> Option<Box<Interest>> {
        let Extent { followed, held, readable, .. } = self.extent.clone();
        (!held.is_all()).then(|| Box::new(Interest::new(followed, held, readable)))
    }

    /// A snapshot has brought all that it follows.
    pub(super) fn filled(&mut self) {
        self.change(|extent| extent.held = extent.followed.clone());
    }
}

impl Room {
    /// The prefixes that the app has selected. At first that is the whole room.
    pub fn selection(&self) -> &Prefixes {
        &self.content.scope.extent.selected
    }

    /// The cells that it may read, as the hub has last said.
    pub fn readable(&self) -> &Prefixes {
        &self.content.scope.extent.readable
    }

    /// Whether it has what the hub has under a key or a prefix. If not, a cell that is missing there may well exist.
    pub fn is_synced(&self, prefix: &str) -> bool {
        self.is_ready() && self.held().covers(prefix)
    }

    /// The keys for which it has that, or will once it [is ready](Self::is_ready).
    pub fn held(&self) -> &Prefixes {
        &self.content.scope.extent.held
    }

    /// Whether it has all of these cells that it may read.
    pub(crate) fn has_all_readable(&self, keys: &Prefixes) -> bool {
        // A guest's driver knows whether the room has loaded.
        (self.is_ready() || self.content.guest.is_some())
            && self.content.view.failure().is_none()
            && self.held().includes(&keys.intersection(self.readable()))
    }

    /// The cells that have changed since the last call.
    pub(crate) fn take_changes(&mut self) -> Vec<Changed> {
        let mut changes = self.content.view.changes.take();
        for Changed { key, origin, .. } in &mut changes {
            let is_gone = |key| !self.held().covers(key) && !self.contains(key);
            if *origin == Origin::Remote && is_gone(key.as_str()) {
                *origin = Origin::Unsynced;
            }
        }
        changes
    }

    pub(super) fn take_readable(&mut self, Readable { request, keys, is_vouched, .. }: Readable) {
        if self.follower.is_awaiting(request) {
            if !is_vouched {
                self.content.archive_outside(&keys, self.epoch());
            }
            self.content.scope.change(|extent| extent.readable = keys);
            self.activity.clear();
            self.content.scope.review();
            self.follower.start_over();
        }
    }

    /// Drops the cells that are no longer wanted, and asks for those that are. Returns whether anything has changed.
    pub(crate) fn follow_scope(&mut self) -> bool {
        let scope = &self.content.scope;
        let is_due = scope.is_due || scope.has_pins && self.pending() == 0;
        if !is_due || self.is_held() || self.content.guest.is_some() {
            return false;
        }
        let (pins, is_empty) = (self.pins(), self.epoch() == Epoch::ZERO);
        let scope = &mut self.content.scope;
        (scope.is_due, scope.has_pins) = (false, !pins.is_empty());
        let followed = scope.wanted.union(&pins).intersection(&scope.extent.readable);
        let held =
            if is_empty { followed.clone() } else { scope.extent.held.intersection(&followed) };
        let is_narrower = !held.includes(&scope.extent.held);
        if !scope.change(|extent| (extent.followed, extent.held) = (followed, held)) {
            return false;
        }
        self.pages.clear(&mut self.content);
        self.follower.subscribe_again();
        if is_narrower && self.content.drop_unheld() {
            // The cells take with them which operation ids they have used.
            self.is_writer_retired = true;
            self.content.refresh().unwrap_or_else(|error| self.halt(&error));
        }
        true
    }

    /// The unwanted cells that queued saves change or depend on. A rebase needs them, and so does a look at a restored hub.
    fn pins(&self) -> Prefixes {
        if self.content.scope.wanted.is_all() {
            return Prefixes::none();
        }
        let (content, mut pins) = (&self.content, BTreeSet::new());
        let conditions = content.queue.singles().flat_map(|queued| &queued.save.conditions);
        let keys = content
            .view
            .pending_keys()
            .chain(conditions.filter(|it| !it.is_message()).map(Condition::key))
            .map(|key| key.as_str());
        let mut unwanted = keys.filter(|key| !content.scope.wanted.covers(key));
        match unwanted.all(|key| !pins.insert(key) || pins.len() <= MOST_PINS) {
            true => pins.into_iter().collect(),
            false => content.scope.extent.followed.clone(),
        }
    }
}
