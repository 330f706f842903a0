//! A room's unanswered saves, in one order whichever writer made them.
//!
//! A save that has its answer stays for as long as later ones may have to be rebased over it.

mod ids;
mod links;
mod sending;
mod storing;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ops::RangeInclusive;
use std::sync::Arc;

use syncline_wire::Epoch;
use syncline_wire::native::{Change, Json, Once, Reason, Save, SaveId, WriterId};

use self::ids::Ids;
pub(crate) use self::links::{Base, guard_after, links};
pub(crate) use self::sending::Capacity;
use self::sending::{Misfit, Window};
use self::storing::Unstored;
use super::uploads::Uploads;
use crate::Ticket;
use crate::cell::run;
use crate::queued::{QueuedSave, Stretch};
use crate::storage_error::StorageError;

#[derive(Debug, Default)]
pub(crate) struct Queue {
    /// By their first tickets. Only a save that is alone has anything else in its entry.
    entries: BTreeMap<Ticket, Entry>,
    ids: Ids,
    /// Pairs of a save and one that builds on it, unless that is the very next.
    dependents: BTreeSet<(Ticket, Ticket)>,
    keyed: HashMap<Once, Ticket>,
    calls: BTreeSet<Ticket>,
    pub(crate) uploads: Uploads,
    len: usize,
    bytes: usize,
    window: Window,
    last_unapplied: Ticket,
    /// How many of its saves are accepted.
    accepted: usize,
    unstored: Unstored,
    /// Why a run could not be unpacked.
    pub(crate) damage: Option<StorageError>,
}

#[derive(Debug)]
pub(crate) struct Entry {
    stretch: Stretch,
    /// What is sent in its place, while a rebase is under way.
    pub(crate) remade: Option<Box<Save>>,
    ending: Option<Box<Ending>>,
    /// Why only its id was to be sent, when it was last due.
    misfit: Option<Misfit>,
    /// What it counts for in the window.
    weight: u32,
}

/// What the hub has said of a save.
#[derive(Debug)]
pub(crate) enum Ending {
    /// The confirmed cells include it.
    Accepted {
        /// In another copy of the replica, it may have got to a later round.
        id: SaveId,
        epoch: Epoch,
        result: Option<Json>,
        /// What the log has for it: `None` if that is what it has shown, and nothing if a snapshot brought it.
        logged: Option<Vec<Change>>,
    },
    /// It needs no entry in the log.
    Satisfied { epoch: Epoch, result: Option<Json> },
    /// It comes back, perhaps because another save has.
    Returned(Reason, Option<Ticket>),
    /// It was not applied, for want of what it builds on. It is to be remade.
    Unapplied(Reason),
}

impl Entry {
    fn new(stretch: Stretch) -> Self {
        Self { stretch, remade: None, ending: None, misfit: None, weight: 0 }
    }

    /// For an entry that the queue has given by its ticket.
    pub(crate) fn queued(&self) -> &Arc<QueuedSave> {
        self.stretch.alone().expect("it was unpacked")
    }

    /// The save as the hub gets it.
    pub(crate) fn save(&self) -> &Save {
        self.remade.as_deref().unwrap_or(&self.queued().save)
    }

    pub(crate) fn ending(&self) -> Option<&Ending> {
        self.ending.as_deref()
    }

    pub(crate) fn is_open(&self) -> bool {
        matches!(self.ending(), None | Some(Ending::Unapplied(_)))
    }

    pub(crate) fn is_accepted(&self) -> bool {
        matches!(self.ending(), Some(Ending::Accepted { .. }))
    }
}

/// Reading.
impl Queue {
    pub(crate) fn len(&self) -> usize {
        self.len
    }

    pub(crate) fn bytes(&self) -> usize {
        self.bytes
    }

    /// Whether it has a save that the confirmed cells have too.
    pub(crate) fn has_accepted(&self) -> bool {
        self.accepted > 0
    }

    pub(crate) fn head(&self) -> Option<Ticket> {
        self.entries.keys().next().copied()
    }

    pub(crate) fn last_call(&self) -> Option<Ticket> {
        self.calls.last().copied()
    }

    fn containing(&self, ticket: Ticket) -> Option<&Entry> {
        let (_, entry) = self.entries.range(..=ticket).next_back()?;
        entry.stretch.tickets().contains(&ticket).then_some(entry)
    }

    pub(crate) fn contains(&self, ticket: Ticket) -> bool {
        self.containing(ticket).is_some()
    }

    /// The first ticket from `start` on.
    pub(crate) fn first_from(&self, start: Ticket) -> Option<Ticket> {
        self.contains(start)
            .then_some(start)
            .or_else(|| self.entries.range(start..).next().map(|(ticket, _)| *ticket))
    }

    /// The saves before `end` that are not packed in runs, from `start` on.
    pub(crate) fn between(&self, start: Ticket, end: Ticket) -> impl Iterator<Item = &Entry> {
        self.entries
            .range(start..end.max(start))
            .map(|(_, entry)| entry)
            .filter(|entry| entry.stretch.alone().is_some())
    }

    /// A save, unless it is packed in a run.
    pub(crate) fn alone(&self, ticket: Ticket) -> Option<&Entry> {
        self.entries.get(&ticket).filter(|entry| entry.stretch.alone().is_some())
    }

    /// The same for any save, at the cost of unpacking its run.
    pub(crate) fn read(&self, ticket: Ticket) -> Option<Arc<QueuedSave>> {
        self.containing(ticket)?
            .stretch
            .unfold()
            .ok()?
            .into_iter()
            .find(|queued| queued.ticket == ticket)
    }

    /// The saves that are not in runs, which include all that have conditions, terms or blobs.
    pub(crate) fn singles(&self) -> impl Iterator<Item = &Arc<QueuedSave>> {
        self.entries.values().filter_map(|entry| entry.stretch.alone())
    }

    pub(crate) fn stretches(&self) -> impl Iterator<Item = &Stretch> {
        self.entries.values().map(|entry| &entry.stretch)
    }

    /// Those that start among some tickets, but for any that the confirmed cells include.
    pub(crate) fn unconfirmed(
        &self,
        tickets: RangeInclusive<Ticket>,
    ) -> impl Iterator<Item = &Stretch> {
        self.entries
            .range(tickets)
            .filter(|(_, entry)| !entry.is_accepted())
            .map(|(_, entry)| &entry.stretch)
    }

    /// The id under which a save is stored.
    pub(crate) fn id_of(&self, ticket: Ticket) -> Option<SaveId> {
        let stretch = &self.containing(ticket)?.stretch;
        let (first, offset) = (stretch.id(), ticket.get() - stretch.tickets().start().get());
        Some(SaveId { sequence: first.sequence + offset, ..first })
    }

    /// The queued save that has this id in any round.
    pub(crate) fn ticket_of(&self, id: SaveId) -> Option<Ticket> {
        self.ids.ticket_of(id).filter(|ticket| self.contains(*ticket))
    }

    /// The tickets of one writer's saves, from `first` through the sequence number `last` in its round. Some may have left.
    pub(crate) fn tickets_of(&self, first: SaveId, last: u64) -> Vec<RangeInclusive<Ticket>> {
        self.ids.tickets_of(first, last)
    }

    /// The queued save with this idempotency key and body.
    pub(crate) fn find_once(&self, once: &Once) -> Option<Ticket> {
        self.keyed.get(once).copied()
    }

    /// Each writer's first queued save.
    pub(crate) fn firsts(&self) -> Vec<SaveId> {
        let first = |range: RangeInclusive<Ticket>| {
            self.id_of(self.first_from(*range.start()).filter(|it| range.contains(it))?)
        };
        let mut firsts = Vec::from_iter(self.ids.ranges().filter_map(first));
        firsts.dedup_by_key(|first| first.writer);
        firsts
    }

    /// The queued saves that a stretch builds on.
    pub(crate) fn bases(
        &self,
        links: impl IntoIterator<Item = SaveId>,
    ) -> impl Iterator<Item = Ticket> {
        links.into_iter().filter_map(|link| self.ticket_of(link))
    }

    pub(crate) fn has_dependents(&self, ticket: Ticket) -> bool {
        let next = self.entries.get(&ticket.next());
        next.is_some_and(|next| self.bases(next.stretch.links()).any(|base| base == ticket))
            || self.dependents.range((ticket, ticket)..(ticket, Ticket::END)).next().is_some()
    }
}

/// Changing.
impl Queue {
    pub(crate) fn push(&mut self, stretch: Stretch) {
        self.ids.add(stretch.id(), stretch.tickets());
        if let Some(queued) = stretch.alone() {
            self.uploads.add(queued);
            self.calls.extend(queued.save.call.as_ref().map(|_| queued.ticket));
            self.keyed
                .extend(queued.save.once.as_deref().map(|once| (once.clone(), queued.ticket)));
        }
        self.insert(Entry::new(stretch));
    }

    fn far_bases(&self, stretch: &Stretch) -> Vec<(Ticket, Ticket)> {
        let ticket = *stretch.tickets().start();
        let bases = stretch.links().filter_map(|link| self.ids.ticket_of(link));
        bases.filter(|base| base.next() != ticket).map(|base| (base, ticket)).collect()
    }

    fn insert(&mut self, entry: Entry) {
        (self.len, self.bytes) =
            (self.len + entry.stretch.count(), self.bytes + entry.stretch.size());
        self.dependents.extend(self.far_bases(&entry.stretch));
        self.entries.insert(*entry.stretch.tickets().start(), entry);
    }

    fn take(&mut self, ticket: Ticket) -> Option<Entry> {
        let entry = self.entries.remove(&ticket)?;
        (self.len, self.bytes) =
            (self.len - entry.stretch.count(), self.bytes - entry.stretch.size());
        self.far_bases(&entry.stretch).iter().for_each(|pair| _ = self.dependents.remove(pair));
        Some(entry)
    }

    /// A save, which is taken out of its run if need be.
    pub(crate) fn get(&mut self, ticket: Ticket) -> Option<&mut Entry> {
        if let stretch @ Stretch::Run(_) = &self.containing(ticket)?.stretch {
            let (first, saves) = (*stretch.tickets().start(), stretch.unfold());
            let saves = saves.map_err(|error| self.damage = Some(error)).ok()?;
            self.take(first);
            saves.into_iter().for_each(|queued| self.insert(Entry::new(Stretch::Save(queued))));
        }
        self.entries.get_mut(&ticket)
    }

    /// Notes what has become of a save that [`get`](Self::get) has given.
    pub(crate) fn end(&mut self, ticket: Ticket, ending: Ending) {
        let Some(entry) = self.entries.get_mut(&ticket) else { return };
        if entry.ending.is_none() {
            self.window.land(ticket, entry.weight, &ending);
        }
        if let Ending::Unapplied(_) = ending {
            self.last_unapplied = self.last_unapplied.max(ticket);
        }
        entry.ending = Some(Box::new(ending));
        self.accepted += usize::from(entry.is_accepted());
    }

    /// Has the saves from `first` on sent again. None has been remade from `unmade` on.
    pub(crate) fn reopen(&mut self, first: Ticket, unmade: Ticket) {
        for (_, entry) in self.entries.range_mut(first..=self.last_unapplied.max(unmade).max(first))
        {
            entry.ending.take_if(|ending| matches!(**ending, Ending::Unapplied(_)));
            entry.remade = None;
        }
        self.last_unapplied = first;
        self.rewind();
    }

    /// For a queue with no accepted save.
    pub(crate) fn forget_answers(&mut self) {
        self.entries.values_mut().for_each(|entry| entry.ending = None);
        self.rewind();
    }

    /// Keeps a save in another form from now on.
    pub(crate) fn replace(&mut self, queued: QueuedSave) {
        if let Some(entry) = self.take(queued.ticket) {
            self.unstored.note_rewritten();
            self.insert(Entry { stretch: Stretch::Save(Arc::new(queued)), remade: None, ..entry });
        }
    }

    /// Takes out a save that is alone.
    pub(crate) fn remove(&mut self, ticket: Ticket) -> Option<(Arc<QueuedSave>, Option<Ending>)> {
        let entry = self.take(ticket)?;
        let queued = Arc::clone(entry.queued());
        self.accepted -= usize::from(entry.is_accepted());
        queued.save.once.iter().for_each(|once| _ = self.keyed.remove(once));
        self.calls.remove(&ticket);
        self.uploads.remove(ticket);
        self.unstored.note_removed(ticket);
        Some((queued, entry.ending.map(|ending| *ending)))
    }
}

impl run::Receiver for Queue {
    fn own(&self, id: SaveId) -> Option<Save> {
        Some(self.alone(self.ticket_of(id)?)?.save()).filter(|save| save.id == id).cloned()
    }

    fn only_reads(&self, writer: WriterId) -> bool {
        !self.ids.has(writer)
    }
}
