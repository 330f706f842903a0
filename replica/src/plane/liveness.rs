//! Which documents are open in a live process.
//!
//! `open/DOCUMENT/PROCESS` is an observed-remove set of one element: each peer's write is the whole
//! set as it knows it, and a reader merges them. `alive/PROCESS` is a last-writer-wins cell.

use std::collections::BTreeSet;

use syncline_crdt::{Crdt, OrSet, PeerId};
use syncline_wire::Key;
use syncline_wire::plain::CrdtSync;

use super::read::inline;
use super::{Cell, CrdtPlane, PlaneError};
use crate::derived::Reader;

const OPEN: &str = "open/";
const ALIVE: &str = "alive/";

fn key(prefix: &str, process: &str) -> Result<Key, PlaneError> {
    if process.contains('/') {
        return Err(PlaneError::NestedProcess);
    }
    Ok(format!("{prefix}{process}").parse()?)
}

impl CrdtPlane {
    /// Notes that a process has opened a document. It outlives a concurrent [`close`](Self::close).
    pub fn open(
        &mut self,
        document: &str,
        process: &str,
        now_micros: u64,
    ) -> Result<CrdtSync, PlaneError> {
        self.set_open(key(&format!("{OPEN}{document}/"), process)?, true, now_micros)
    }

    /// Undoes the openings of a document by a process that have been seen here.
    pub fn close(
        &mut self,
        document: &str,
        process: &str,
        now_micros: u64,
    ) -> Result<CrdtSync, PlaneError> {
        self.set_open(key(&format!("{OPEN}{document}/"), process)?, false, now_micros)
    }

    /// Notes that a process is alive or dead. Anyone may: the latest word stands.
    pub fn set_alive(
        &mut self,
        process: &str,
        is_alive: bool,
        now_micros: u64,
    ) -> Result<CrdtSync, PlaneError> {
        self.set(key(ALIVE, process)?, is_alive.to_string(), now_micros)
    }

    /// Whether the latest word on a process is that it is alive.
    pub fn is_alive(&self, process: &str) -> bool {
        self.bytes(&format!("{ALIVE}{process}")) == Some(b"true")
    }

    /// Each document and a process that has it open, alive or not.
    pub fn openings(&self) -> impl Iterator<Item = (&str, &str)> {
        let open = self.cells(OPEN).filter(|(_, cell)| !self.merged(Some(cell)).is_empty());
        open.filter_map(|(key, _)| key.as_str()[OPEN.len()..].rsplit_once('/'))
    }

    /// The documents that a live process has open. One process's death closes all of its own.
    pub fn live_documents(&self) -> BTreeSet<String> {
        let live = self.openings().filter(|(_, process)| self.is_alive(process));
        live.map(|(document, _)| document.to_owned()).collect()
    }

    fn set_open(
        &mut self,
        key: Key,
        is_open: bool,
        now_micros: u64,
    ) -> Result<CrdtSync, PlaneError> {
        let mut set = self.merged(self.keyed.get(&key));
        // An earlier life of this peer may have written what has not come back yet.
        set.advance_clock(now_micros);
        let edited = if is_open { set.insert(()) } else { set.remove(&()) };
        edited.map_err(|_| PlaneError::ClockExhausted(key.clone()))?;
        self.set(key, set.encode(), now_micros)
    }

    /// A write that is no set says nothing, on every peer alike.
    fn merged(&self, cell: Option<&Cell>) -> OrSet<()> {
        let peer = PeerId::new(self.peer.get());
        let states =
            cell.into_iter().flat_map(|cell| cell.0.values()).filter_map(|op| inline(&op.state));
        let mut merged = OrSet::new(peer);
        states
            .filter_map(|state| OrSet::decode(peer, state).ok())
            .for_each(|set| _ = merged.merge(&set));
        merged
    }
}

impl Reader<'_, CrdtPlane> {
    /// See [`CrdtPlane::live_documents`].
    pub fn live_documents(&self) -> BTreeSet<String> {
        self.note_prefix(OPEN);
        self.note_prefix(ALIVE).live_documents()
    }
}
