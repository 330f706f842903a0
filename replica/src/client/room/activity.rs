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
    /// The rows of the pages that are being read one after another, and the query that would go on with them.
    trail: Vec<Bytes>,
    next_query: Option<ActivityQuery>,
}

fn label(query: &ActivityQuery) -> Vec<u8> {
    [serde_json::to_vec(query).expect("it has only string keys"), vec![b'\n']].concat()
}

impl ActivityPages {
    pub(crate) fn from_stored(rows: Vec<(u64, Bytes)>) -> Self {
        let next_number = rows.last().map_or(0, |(number, _)| number + 1);
        Self { rows: rows.into(), next_number, stored_until: next_number, ..Self::default() }
    }

    pub(crate) fn get(&self, query: &ActivityQuery) -> Option<ActivityPage> {
        let label = label(query);
        serde_json::from_slice(self.rows.iter().find_map(|(_, row)| row.strip_prefix(&label[..]))?)
            .ok()
    }

    /// The oldest make way, if all would take more than so many bytes. But those that have led to this page stay, since it
    /// could not be reached without them.
    pub(crate) fn add(&mut self, query: &ActivityQuery, page: &ActivityPage, most_bytes: usize) {
        let label = label(query);
        let row = Bytes::from(
            [&label[..], &serde_json::to_vec(page).expect("it has only string keys")].concat(),
        );
        if mem::replace(&mut self.next_query, page.next.clone()).as_ref() != Some(query) {
            self.trail.clear();
        }
        if !self.rows.iter().any(|(_, old)| *old == row) {
            self.drop_where(|old| old.starts_with(&label));
            if self.trail.iter().map(Bytes::len).sum::<usize>() + row.len() > most_bytes {
                return;
            }
            self.rows.push_back((self.next_number, row.clone()));
            self.next_number += 1;
        }
        let mut trail = mem::take(&mut self.trail);
        trail.push(row);
        let mut bytes: usize = self.rows.iter().map(|(_, row)| row.len()).sum();
        self.drop_where(|old| {
            let goes = bytes > most_bytes && !trail.contains(old);
            bytes -= if goes { old.len() } else { 0 };
            goes
        });
        self.trail = trail;
    }

    /// For when they may show what has been erased, or may no longer be read.
    pub(crate) fn clear(&mut self) {
        self.drop_where(|_| true);
        self.trail.clear();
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

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_long_read_keeps_its_first_pages_and_displaces_other_reads() {
        let query = |author: &str, through: u64| json!({"author": author, "through": through});
        let parse = |json| serde_json::from_value::<ActivityQuery>(json).unwrap();
        let mut pages = ActivityPages::default();
        for author in ["ada", "bob"] {
            for through in (1..=9).rev() {
                let page = json!({"entries": [], "next": query(author, through - 1)});
                let page = serde_json::from_value(page).unwrap();
                pages.add(&parse(query(author, through)), &page, 1000);
            }
        }
        let has = |author, through| pages.get(&parse(query(author, through))).is_some();
        assert!(has("bob", 9) && has("bob", 8) && !has("bob", 1) && !has("ada", 9));
    }
}
