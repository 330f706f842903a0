//! Which cells name each blob, for readers who may read only some of them.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::mem;

use syncline_wire::Key;
use syncline_wire::native::{Blob, Prefixes};

use crate::cell::{CellSource, Confirmed, KeyRange, attachments};
use crate::store::StorageError;

/// With more changes than this since it was last asked, it starts over.
const MOST_STALE: usize = 1 << 16;

/// It reads a prefix when it is first asked about it, and then follows the changes.
#[derive(Debug)]
pub(crate) struct Namers {
    read: Prefixes,
    stale: HashSet<Key>,
    /// Each of these cells has named the blob at some time.
    keys: HashMap<Blob, BTreeSet<Key>>,
}

impl Default for Namers {
    fn default() -> Self {
        Self { read: Prefixes::none(), stale: HashSet::new(), keys: HashMap::new() }
    }
}

fn named(
    key: &Key,
    cells: &mut Confirmed,
    source: &CellSource<'_>,
) -> Result<Vec<Blob>, StorageError> {
    cells.load([key.as_str()], source)?;
    Ok(cells.get(key.as_str()).map_or(Vec::new(), |held| attachments::attached_to(&held.shared())))
}

impl Namers {
    pub(super) fn touch(&mut self, key: &Key) {
        if self.read.covers(key.as_str())
            && self.stale.insert(key.clone())
            && self.stale.len() > MOST_STALE
        {
            *self = Self::default();
        }
    }

    /// Whether a cell under these prefixes names a blob.
    pub(crate) fn is_named(
        &mut self,
        blob: Blob,
        prefixes: &Prefixes,
        cells: &mut Confirmed,
        source: &CellSource<'_>,
    ) -> Result<bool, StorageError> {
        let stale = Vec::from_iter(mem::take(&mut self.stale));
        for keys in stale.chunks(1024) {
            cells.make_space(source);
            cells.load(keys.iter().map(Key::as_str), source)?;
            self.note(keys, cells, source)?;
        }
        for prefix in prefixes.iter() {
            let mut range = KeyRange::under(prefix);
            while !self.read.covers(prefix)
                && let keys @ [_, ..] = &cells.scan(&mut range, source)?[..]
            {
                self.note(keys, cells, source)?;
            }
        }
        if !self.read.includes(prefixes) {
            self.read = self.read.union(prefixes);
        }
        let Some(keys) = self.keys.get_mut(&blob) else { return Ok(false) };
        for key in Vec::from_iter(keys.iter().filter(|key| prefixes.covers(key.as_str())).cloned())
        {
            if named(&key, cells, source)?.contains(&blob) {
                return Ok(true);
            }
            keys.remove(&key);
        }
        Ok(false)
    }

    fn note(
        &mut self,
        keys: &[Key],
        cells: &mut Confirmed,
        source: &CellSource<'_>,
    ) -> Result<(), StorageError> {
        for key in keys {
            for blob in named(key, cells, source)? {
                self.keys.entry(blob).or_default().insert(key.clone());
            }
        }
        Ok(())
    }
}
