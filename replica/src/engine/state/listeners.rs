//! Delivering a replica's events to those who asked for them.

use std::collections::{BTreeMap, BTreeSet, HashMap, VecDeque};
use std::sync::{Arc, Weak};

use futures_channel::{mpsc, oneshot};
use parking_lot::Mutex;
use syncline_wire::native::{LogPage, Prefixes, Reply};
use syncline_wire::{Epoch, Key, RoomName};

use super::backlog::{Backlog, Detail};
use crate::{Answer, AskId, Changed, Replica, Room, Ticket};

type Listener = (fn(&Answer) -> bool, mpsc::UnboundedSender<(RoomName, Answer)>);

#[derive(Default)]
pub(in crate::engine) struct Listeners {
    rooms: BTreeMap<RoomName, RoomListeners>,
    listeners: Vec<Listener>,
    /// Each waits here until its asker takes it, or stops asking.
    pub(in crate::engine) replies: HashMap<AskId, Reply>,
    is_dismissed: bool,
}

#[derive(Default)]
struct RoomListeners {
    /// In order. Saves with one idempotency key may share a ticket.
    authors: VecDeque<(Ticket, oneshot::Sender<Answer>)>,
    watchers: Vec<Weak<Mutex<Backlog>>>,
    key_watchers: Vec<Weak<Mutex<BTreeSet<Key>>>>,
    log_readers: Vec<(Epoch, oneshot::Sender<LogPage>)>,
}

impl RoomListeners {
    fn watchers(&self) -> impl Iterator<Item = Arc<Mutex<Backlog>>> {
        self.watchers.iter().filter_map(Weak::upgrade)
    }

    fn dismiss(self) {
        self.watchers().for_each(|backlog| backlog.lock().end());
    }
}

impl Listeners {
    fn of(&mut self, room: &RoomName) -> &mut RoomListeners {
        self.rooms.entry(room.clone()).or_default()
    }

    pub(in crate::engine) fn answer(
        &mut self,
        room: &RoomName,
        ticket: Ticket,
    ) -> oneshot::Receiver<Answer> {
        let (sender, receiver) = oneshot::channel();
        let authors = &mut self.of(room).authors;
        match authors.back() {
            Some((last, _)) if *last > ticket => authors
                .insert(authors.partition_point(|(other, _)| *other < ticket), (ticket, sender)),
            _ => authors.push_back((ticket, sender)),
        }
        receiver
    }

    pub(in crate::engine) fn answers(
        &mut self,
        is_wanted: fn(&Answer) -> bool,
    ) -> mpsc::UnboundedReceiver<(RoomName, Answer)> {
        let (sender, receiver) = mpsc::unbounded();
        self.listeners.retain(|(_, listener)| !listener.is_closed());
        self.listeners.extend((!self.is_dismissed).then_some((is_wanted, sender)));
        receiver
    }

    pub(in crate::engine) fn log_page(
        &mut self,
        room: &RoomName,
        after: Epoch,
    ) -> oneshot::Receiver<LogPage> {
        let (sender, receiver) = oneshot::channel();
        let readers = &mut self.of(room).log_readers;
        readers.retain(|(_, reader)| !reader.is_canceled());
        readers.push((after, sender));
        receiver
    }

    pub(in crate::engine) fn add_watcher(
        &mut self,
        name: &RoomName,
        mut backlog: Backlog,
        replica: &mut Replica,
    ) -> Arc<Mutex<Backlog>> {
        let room = replica.room(name);
        backlog.has_ended = self.is_dismissed || room.is_none();
        room.into_iter().filter(|room| !room.is_being_edited).for_each(|room| backlog.resume(room));
        if backlog.detail != Detail::Whole {
            replica.report_patches(name, true);
        }
        let (backlog, watchers) = (Arc::new(Mutex::new(backlog)), &mut self.of(name).watchers);
        watchers.retain(|watcher| watcher.strong_count() > 0);
        watchers.push(Arc::downgrade(&backlog));
        backlog
    }

    pub(in crate::engine) fn add_key_watcher(
        &mut self,
        room: &RoomName,
        keys: &Arc<Mutex<BTreeSet<Key>>>,
    ) {
        self.of(room).key_watchers.push(Arc::downgrade(keys));
    }

    /// Nobody is editing the room any more.
    pub(super) fn resume(&mut self, name: &RoomName, room: &Room) {
        self.rooms
            .get(name)
            .into_iter()
            .flat_map(RoomListeners::watchers)
            .for_each(|backlog| backlog.lock().resume(room));
    }

    pub(super) fn tell_changes(
        &mut self,
        name: &RoomName,
        cells: &[Changed],
        replica: &mut Replica,
    ) {
        let (Some(listeners), Some(room)) = (self.rooms.get_mut(name), replica.room(name)) else {
            return;
        };
        listeners.key_watchers.retain(|watcher| {
            watcher
                .upgrade()
                .inspect(|keys| keys.lock().extend(cells.iter().map(|cell| cell.key.clone())))
                .is_some()
        });
        let mut wants_patches = false;
        listeners.watchers.retain(|watcher| {
            let Some(backlog) = watcher.upgrade() else { return false };
            let mut backlog = backlog.lock();
            cells
                .iter()
                .for_each(|cell| backlog.note(&cell.key, cell.steps.as_deref(), cell.origin, room));
            wants_patches |= backlog.detail != Detail::Whole;
            true
        });
        replica.report_patches(name, wants_patches);
    }

    pub(super) fn tell_replaced(&mut self, name: &RoomName, kept: &Prefixes, replica: &Replica) {
        if let (Some(listeners), Some(room)) = (self.rooms.get(name), replica.room(name)) {
            listeners.watchers().for_each(|backlog| backlog.lock().compare(kept, room));
        }
    }

    pub(super) fn tell_answers(&mut self, room: &RoomName, answers: Vec<Answer>) {
        let authors = &mut self.rooms.entry(room.clone()).or_default().authors;
        for answer in answers {
            self.listeners.retain(|(is_wanted, listener)| {
                !is_wanted(&answer)
                    || listener.unbounded_send((room.clone(), answer.clone())).is_ok()
            });
            let place = match authors.front() {
                Some((first, _)) if *first >= answer.ticket => 0,
                _ => authors.partition_point(|(ticket, _)| *ticket < answer.ticket),
            };
            while authors.get(place).is_some_and(|(ticket, _)| *ticket == answer.ticket) {
                authors
                    .remove(place)
                    .into_iter()
                    .for_each(|(_, author)| _ = author.send(answer.clone()));
            }
        }
    }

    pub(super) fn tell_log(&mut self, room: &RoomName, page: LogPage) {
        let readers = self.of(room).log_readers.extract_if(.., |(after, _)| *after == page.after);
        readers.for_each(|(_, reader)| _ = reader.send(page.clone()));
    }

    /// Ends one room's streams and waits.
    pub(super) fn dismiss_room(&mut self, room: &RoomName) {
        self.rooms.remove(room).into_iter().for_each(RoomListeners::dismiss);
    }

    /// Ends every stream and wait.
    pub(super) fn dismiss(&mut self) {
        let dismissed = std::mem::replace(self, Self { is_dismissed: true, ..Self::default() });
        dismissed.rooms.into_values().for_each(RoomListeners::dismiss);
    }
}
