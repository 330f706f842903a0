//! The CRDT cells that have lately been edited, or read by a hook.

use std::collections::HashMap;

use syncline_crdt::PeerId;
use syncline_wire::Key;
use syncline_wire::native::{Content, Cursor};

use crate::cell::{Confirmed, CrdtError, Held, Live};
use crate::link::writer_of;
use crate::store::StorageError;

#[derive(Debug, Default)]
pub(crate) struct Decoded {
    /// Each with a guess at its memory.
    cells: HashMap<Key, (Live, usize)>,
    bytes: usize,
    /// The author of what mutators do.
    peer: Option<PeerId>,
}

impl Decoded {
    /// Each loading of a room has an author of its own, above every writer id, so that a restored
    /// hub uses no operation id again.
    pub(crate) fn choose_peer(&mut self, head: Cursor, wall_micros: u64) {
        self.peer.get_or_insert_with(|| {
            let hash = blake3::Hasher::new()
                .update(&head.digest.0)
                .update(&wall_micros.to_le_bytes())
                .finalize();
            PeerId::new(Live::READER.get() | writer_of(hash).get())
        });
    }

    pub(crate) fn peer(&self) -> PeerId {
        self.peer.unwrap_or(Live::READER)
    }

    pub(super) fn bytes(&self) -> usize {
        self.bytes
    }

    pub(crate) fn get(&mut self, key: &Key, cells: &Confirmed) -> Result<&mut Live, StorageError> {
        if !self.cells.contains_key(key) {
            let size = cells.get(key.as_str()).map_or(0, |held| held.size);
            self.insert(key, decode(key, cells, self.peer())?, size);
        }
        Ok(self.peek(key).expect("it has just been decoded"))
    }

    pub(crate) fn take(&mut self, key: &Key, cells: &Confirmed) -> Result<Live, StorageError> {
        self.remove(key).map_or_else(|| decode(key, cells, self.peer()), Ok)
    }

    pub(super) fn peek(&mut self, key: &Key) -> Option<&mut Live> {
        self.cells.get_mut(key).map(|(live, _)| live)
    }

    /// `size` is that of its stored form, which is compressed.
    pub(super) fn insert(&mut self, key: &Key, live: Live, size: usize) {
        let bytes = 2048 + 8 * size;
        self.bytes += bytes;
        self.bytes -= self.cells.insert(key.clone(), (live, bytes)).map_or(0, |(_, old)| old);
    }

    pub(super) fn remove(&mut self, key: &Key) -> Option<Live> {
        let (live, bytes) = self.cells.remove(key)?;
        self.bytes -= bytes;
        Some(live)
    }

    pub(super) fn retain(&mut self, stays: impl Fn(&Key) -> bool) {
        self.cells.retain(|key, _| stays(key));
        self.cells.shrink_to_fit();
        self.bytes = self.cells.values().map(|(_, bytes)| bytes).sum();
    }
}

fn decode(key: &Key, cells: &Confirmed, peer: PeerId) -> Result<Live, StorageError> {
    match cells.get(key.as_str()).map(Held::content).as_deref() {
        Some(Content::Crdt { kind, state, deltas }) => Live::restore(*kind, peer, state, deltas),
        _ => Err(CrdtError::WrongKind),
    }
    .map_err(|error| StorageError::damaged_cell(key, error))
}
