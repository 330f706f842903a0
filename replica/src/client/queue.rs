//! A room's unanswered saves, in one order whichever writer made them.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ops::Bound;
use std::sync::Arc;

use syncline_wire::Key;
use syncline_wire::native::{Change, Once, Reason, ReasonCode, Save, SaveId, Submit};

use super::Ticket;
use crate::Limits;
use crate::limits::save_size;
use crate::store::QueuedSave;

#[derive(Debug, Default)]
pub(super) struct Queue {
    entries: BTreeMap<Ticket, Entry>,
    tickets: BTreeMap<SaveId, Ticket>,
    /// Pairs of a save and a later one that builds on it.
    dependents: BTreeSet<(SaveId, Ticket)>,
    keyed: HashMap<Once, Ticket>,
    bytes: usize,
    /// The last save sent since the room's subscription began.
    sent_through: Option<Ticket>,
    in_flight_bytes: usize,
}

#[derive(Debug)]
struct Entry {
    queued: Arc<QueuedSave>,
    size: usize,
    /// It builds on a returned save. It is no longer shown, but only the hub may return it.
    doomed: bool,
    /// The limit that it passed when it was last due to be sent.
    oversized: Option<usize>,
}

impl Queue {
    pub(super) fn len(&self) -> usize {
        self.entries.len()
    }

    pub(super) fn bytes(&self) -> usize {
        self.bytes
    }

    pub(super) fn head(&self) -> Option<Ticket> {
        self.entries.keys().next().copied()
    }

    pub(super) fn get(&self, ticket: Ticket) -> Option<&QueuedSave> {
        self.entries.get(&ticket).map(|entry| &*entry.queued)
    }

    pub(super) fn find(&self, id: SaveId) -> Option<&QueuedSave> {
        self.get(*self.tickets.get(&id)?)
    }

    /// The queued save with this idempotency key and body.
    pub(super) fn find_once(&self, once: &Once) -> Option<Ticket> {
        self.keyed.get(once).copied()
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = &QueuedSave> {
        self.entries.values().map(|entry| &*entry.queued)
    }

    /// What a queued save does to one cell.
    pub(super) fn change(&self, ticket: Ticket, key: &Key) -> Option<&Change> {
        let changes = &self.get(ticket)?.save.changes;
        changes.get(changes.binary_search_by(|change| change.key.cmp(key)).ok()?)
    }

    /// The queued saves of `first`'s writer, from `first` on.
    pub(super) fn of_writer(&self, first: SaveId) -> impl Iterator<Item = SaveId> {
        self.tickets.range(first..=SaveId { sequence: u64::MAX, ..first }).map(|(id, _)| *id)
    }

    /// Each writer's first queued save.
    pub(super) fn firsts(&self) -> impl Iterator<Item = SaveId> {
        std::iter::successors(self.tickets.keys().next().copied(), |previous| {
            let after = Bound::Excluded(SaveId { sequence: u64::MAX, ..*previous });
            self.tickets.range((after, Bound::Unbounded)).next().map(|(id, _)| *id)
        })
    }

    pub(super) fn push(&mut self, queued: Arc<QueuedSave>) {
        let (ticket, size) = (queued.ticket, save_size(&queued.save));
        self.bytes += size;
        self.tickets.insert(queued.save.id, ticket);
        self.dependents.extend(queued.save.builds_on.iter().map(|base| (*base, ticket)));
        self.keyed.extend(queued.save.once.as_deref().map(|once| (once.clone(), ticket)));
        self.entries.insert(ticket, Entry { queued, size, doomed: false, oversized: None });
    }

    pub(super) fn remove(&mut self, id: SaveId) -> Option<Arc<QueuedSave>> {
        let ticket = self.tickets.remove(&id)?;
        let Entry { queued, size, .. } = self.entries.remove(&ticket)?;
        for base in &queued.save.builds_on {
            self.dependents.remove(&(*base, ticket));
        }
        if let Some(once) = &queued.save.once {
            self.keyed.remove(once);
        }
        self.bytes -= size;
        if Some(ticket) <= self.sent_through {
            self.in_flight_bytes -= size;
        }
        Some(queued)
    }

    /// Marks all that builds on a returned save, however indirectly. Returns the newly marked.
    pub(super) fn doom_dependents(&mut self, returned: SaveId) -> Vec<Arc<QueuedSave>> {
        let (mut doomed, mut bases) = (Vec::new(), vec![returned]);
        while let Some(base) = bases.pop() {
            for (_, ticket) in
                self.dependents.range((base, Ticket::new(0))..=(base, Ticket::new(u64::MAX)))
            {
                if let Some(entry) = self.entries.get_mut(ticket).filter(|entry| !entry.doomed) {
                    entry.doomed = true;
                    bases.push(entry.queued.save.id);
                    doomed.push(Arc::clone(&entry.queued));
                }
            }
        }
        doomed
    }

    /// Why only the id of a save was sent, if the save would not fit a frame.
    pub(super) fn oversize(&self, id: SaveId) -> Option<Reason> {
        let Entry { size, oversized, .. } = self.entries.get(self.tickets.get(&id)?)?;
        let detail = format!("it has {size} bytes, and the hub's limit is {}", oversized.as_ref()?);
        Some(Reason::new(ReasonCode::TooLarge, detail))
    }

    pub(super) fn has_in_flight(&self) -> bool {
        self.in_flight_bytes > 0
    }

    /// Takes every save for unsent again.
    pub(super) fn rewind(&mut self) {
        self.sent_through = None;
        self.in_flight_bytes = 0;
    }

    /// The next frame of saves that come before `unstored`, if the window has room for one. Saves that
    /// cannot be accepted, because the room is barred or they are too large, go as bare ids to be settled.
    pub(super) fn next_submit(
        &mut self,
        unstored: Ticket,
        is_barred: bool,
        limits: &Limits,
        wall_micros: u64,
    ) -> Option<Submit> {
        if self.has_in_flight() && self.in_flight_bytes >= limits.in_flight_bytes {
            return None;
        }
        let before = self.sent_through.and_then(|sent| self.entries.range(..=sent).next_back());
        let after = before.map(|(_, entry)| entry.queued.save.id);
        let start = self.sent_through.map_or(Bound::Unbounded, Bound::Excluded);
        let (mut saves, mut bytes, mut settle) = (Vec::<Save>::new(), 0, is_barred);
        for (ticket, entry) in self.entries.range_mut((start, Bound::Unbounded)) {
            if *ticket >= unstored || (bytes > 0 && bytes + entry.size > limits.batch_bytes) {
                break;
            }
            // It is larger than a batch too, so it is alone in its frame.
            entry.oversized = Some(limits.save_bytes).filter(|limit| entry.size > *limit);
            settle |= entry.oversized.is_some();
            let mut save = match settle {
                true => Save::new(entry.queued.save.id, Vec::new()),
                false => entry.queued.save.clone(),
            };
            if save.call.is_some() {
                save.changes.clear();
            }
            saves.push(save);
            bytes += entry.size;
            self.sent_through = Some(*ticket);
        }
        self.in_flight_bytes += bytes;
        let sent_at = saves.iter().any(|save| save.deadline.is_some()).then_some(wall_micros);
        (!saves.is_empty()).then_some(Submit { after, saves, sent_at, settle })
    }
}
