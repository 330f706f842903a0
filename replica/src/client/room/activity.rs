//! The pages of a room's activity that were last fetched, to be read offline.

use std::collections::VecDeque;
use std::mem;

use bytes::Bytes;
use syncline_wire::native::{ActivityPage, ActivityQuery};

use crate::store::ReplicaCommit;

#[derive(Debug, Default)]
pub(crate) struct ActivityPages {
    /// Each with the number of its row, oldest first. A row is a line of JSON with the query, and then the page.
    rows: VecDeque<(u64, Bytes)>,
    next_number: u64,
    /// The store has the rows before this one, and those that have been dropped.
    stored_until: u64,
    dropped: Vec<u64>,
}

fn label(query: &ActivityQuery) -> Vec<u8> {
    [serde_json::to_vec(query).expect("it has only string keys"), vec![b'\n']].concat()
}

impl ActivityPages {
    pub(crate) fn from_stored(rows: Vec<(u64, Bytes)>) -> Self {
        let next_number = rows.last().map_or(0, |(number, _)| number + 1);
        Self { rows: rows.into(), next_number, stored_until: next_number, dropped: Vec::new() }
    }

    pub(crate) fn get(&self, query: &ActivityQuery) -> Option<ActivityPage> {
        let label = label(query);
        serde_json::from_slice(self.rows.iter().find_map(|(_, row)| row.strip_prefix(&label[..]))?)
            .ok()
    }

    /// The oldest make way, if all would take more than so many bytes.
    pub(crate) fn add(&mut self, query: &ActivityQuery, page: &ActivityPage, most_bytes: usize) {
        let label = label(query);
        let row = Bytes::from(
            [&label[..], &serde_json::to_vec(page).expect("it has only string keys")].concat(),
        );
        if self.rows.iter().any(|(_, old)| *old == row) {
            return;
        }
        self.drop_where(|old| old.starts_with(&label));
        if row.len() <= most_bytes {
            self.rows.push_back((self.next_number, row));
            self.next_number += 1;
        }
        let mut bytes: usize = self.rows.iter().map(|(_, row)| row.len()).sum();
        self.drop_where(|old| {
            bytes -= old.len();
            bytes + old.len() > most_bytes
        });
    }

    /// For when they may show what has been erased, or may no longer be read.
    pub(crate) fn clear(&mut self) {
        self.drop_where(|_| true);
    }

    fn drop_where(&mut self, mut goes: impl FnMut(&Bytes) -> bool) {
        self.rows.retain(|(number, row)| {
            let goes = goes(row);
            self.dropped.extend((goes && *number < self.stored_until).then_some(*number));
            !goes
        });
    }

    pub(crate) fn has_unstored(&self) -> bool {
        self.stored_until < self.next_number || !self.dropped.is_empty()
    }

    pub(crate) fn take_unstored(&mut self, commit: &mut ReplicaCommit) {
        let first = mem::replace(&mut self.stored_until, self.next_number);
        commit.activity =
            self.rows.iter().filter(|(number, _)| *number >= first).cloned().collect();
        commit.dropped_activity = mem::take(&mut self.dropped);
    }
}
