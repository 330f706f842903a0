//! A replica's latest accepted saves, in case its hub loses them.

use std::collections::VecDeque;
use std::mem;
use std::ops::RangeInclusive;
use std::sync::{Arc, OnceLock};

use syncline_crdt::packing::Writer;
use syncline_wire::native::{Digest, Once, Save, SaveId};

use crate::Ticket;
use crate::draft::Intent;
use crate::queued::{QueuedSave, Stretch, read_stretches, write_stretch};
use crate::storage_error::StorageError;
use crate::store::{AcceptedRecord, ReplicaCommit};

/// How a record starts. One of version 1 is a JSON array instead.
const MARKER: u8 = 0;

#[derive(Debug, Default)]
pub(crate) struct AcceptedSaves {
    stored: VecDeque<Record>,
    bytes: usize,
    next_number: u64,
    /// Whether the store has records before those in `stored`.
    has_dropped: bool,
    unstored: Vec<Arc<QueuedSave>>,
    survivors: Vec<Stretch>,
}

#[derive(Debug)]
struct Record {
    stored: AcceptedRecord,
    /// In order. They are read when one is first looked for.
    tickets: OnceLock<Vec<RangeInclusive<Ticket>>>,
}

impl Record {
    fn new(stored: AcceptedRecord) -> Self {
        Self { stored, tickets: OnceLock::new() }
    }

    fn read(&self) -> Result<Vec<Stretch>, Box<dyn std::error::Error>> {
        let bytes = &self.stored.saves;
        if bytes.first() == Some(&MARKER) {
            return read_stretches(&bytes.slice(1..));
        }
        let saves: Vec<(Ticket, SaveId, Intent)> = serde_json::from_slice(bytes)?;
        let without_changes = |(ticket, id, intent): (_, _, Intent)| {
            let once = intent
                .idempotency_key
                .map(|key| Box::new(Once { key, body: Digest::default(), replay_only: false }));
            let save = Save { call: intent.call.map(Box::new), once, ..Save::new(id, Vec::new()) };
            Stretch::Save(Arc::new(QueuedSave::new(ticket, save, intent.edits)))
        };
        Ok(saves.into_iter().map(without_changes).collect())
    }

    fn tickets(&self) -> &[RangeInclusive<Ticket>] {
        self.tickets
            .get_or_init(|| self.read().unwrap_or_default().iter().map(Stretch::tickets).collect())
    }

    fn last(&self) -> Option<Ticket> {
        self.tickets().last().map(|tickets| *tickets.end())
    }
}

impl AcceptedSaves {
    pub(crate) fn from_stored(stored: Vec<AcceptedRecord>) -> Self {
        Self {
            bytes: stored.iter().map(|record| record.saves.len()).sum(),
            next_number: stored.last().map_or(0, |record| record.number + 1),
            stored: stored.into_iter().map(Record::new).collect(),
            ..Self::default()
        }
    }

    pub(crate) fn push(&mut self, accepted: Arc<QueuedSave>) {
        self.unstored.push(accepted);
    }

    fn unstored(&self) -> impl Iterator<Item = Stretch> {
        self.survivors.iter().cloned().chain(self.unstored.iter().cloned().map(Stretch::Save))
    }

    /// All of them, oldest first.
    pub(crate) fn read(&self) -> Result<Vec<Stretch>, StorageError> {
        let mut saves = Vec::new();
        for record in &self.stored {
            saves.extend(
                record
                    .read()
                    .map_err(|error| StorageError::Damaged(format!("the kept saves: {error}")))?,
            );
        }
        saves.extend(self.unstored());
        Ok(saves)
    }

    /// It reads few records, and none twice.
    pub(crate) fn contains(&self, wanted: Ticket) -> bool {
        let has = |record: &Record| {
            let tickets = record.tickets();
            tickets
                .get(tickets.partition_point(|range| *range.end() < wanted))
                .is_some_and(|range| range.contains(&wanted))
        };
        self.stored
            .get(self.stored.partition_point(|record| record.last() < Some(wanted)))
            .is_some_and(has)
            || self.unstored().any(|stretch| stretch.tickets().contains(&wanted))
    }

    pub(crate) fn last(&self) -> Option<Ticket> {
        let unstored = self.unstored().map(|stretch| *stretch.tickets().end());
        unstored.chain(self.stored.back().and_then(Record::last)).max()
    }

    /// Keeps only these.
    pub(crate) fn replace(&mut self, survivors: Vec<Stretch>) {
        *self =
            Self { next_number: self.next_number, has_dropped: true, survivors, ..Self::default() };
    }

    /// Adds the new ones to a commit, which drops the oldest beyond `window` bytes.
    pub(crate) fn take_unstored(&mut self, commit: &mut ReplicaCommit, window: usize) {
        if self.survivors.len() + self.unstored.len() > 0 {
            let (mut saves, mut new) = (Writer::default(), mem::take(&mut self.unstored));
            saves.byte(MARKER);
            new.sort_by_key(|queued| queued.ticket);
            for stretch in mem::take(&mut self.survivors).iter().chain(&Stretch::fold(&new)) {
                write_stretch(&mut saves, stretch);
            }
            let record = AcceptedRecord {
                number: self.next_number,
                saves: saves.into_vec().into_boxed_slice().into(),
            };
            (self.next_number, self.bytes) =
                (self.next_number + 1, self.bytes + record.saves.len());
            self.stored.push_back(Record::new(commit.kept.insert(record).clone()));
        }
        // A record goes only once those after it fill the window.
        while let Some(oldest) =
            self.stored.pop_front_if(|old| self.bytes - old.stored.saves.len() > window)
        {
            (self.bytes, self.has_dropped) = (self.bytes - oldest.stored.saves.len(), true);
        }
        if mem::take(&mut self.has_dropped) {
            commit.kept_from =
                Some(self.stored.front().map_or(self.next_number, |first| first.stored.number));
        }
    }
}

#[cfg(test)]
mod tests {
    use syncline_wire::native::WriterId;

    use super::*;

    #[test]
    fn it_finds_a_ticket_without_reading_most_records() {
        let id = SaveId { writer: WriterId::from_random(1), sequence: 1 };
        let record = |number: u64| {
            let saves = [3 * number, 3 * number + 1]
                .map(|ticket| (ticket, id, serde_json::json!({ "edits": [] })));
            AcceptedRecord { number, saves: serde_json::to_vec(&saves).unwrap().into() }
        };
        let accepted = AcceptedSaves::from_stored((0..1000).map(record).collect());
        let has = |ticket| accepted.contains(Ticket::new(ticket));
        assert_eq!([0, 1, 2, 3, 2998, 2999].map(has), [true, true, false, true, true, false]);
        assert!(
            accepted.stored.iter().filter(|record| record.tickets.get().is_some()).count() < 30
        );
    }
}
