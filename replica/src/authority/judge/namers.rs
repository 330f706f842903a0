//! Which cells name each blob, for those who cannot look at all of them each time.

use std::collections::{BTreeMap, BTreeSet, HashMap};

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
    /// A prefix that it has begun to read, and what is left of that. A failure loses nothing of it.
    reading: Option<(String, KeyRange)>,
    stale: BTreeSet<Key>,
    blobs: HashMap<Key, Vec<Blob>>,
    keys: HashMap<Blob, BTreeMap<Key, Naming>>,
}

/// How a cell names a blob.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub(crate) enum Naming {
    Any,
    AsValue,
}

impl Default for Namers {
    fn default() -> Self {
        let (reading, stale, blobs, keys) = Default::default();
        Self { read: Prefixes::none(), reading, stale, blobs, keys }
    }
}

impl Namers {
    pub(super) fn touch(&mut self, key: &Key) {
        let is_under = |(prefix, _): &(String, _)| key.as_str().starts_with(prefix);
        if self.read.covers(key.as_str()) || self.reading.as_ref().is_some_and(is_under) {
            self.stale.insert(key.clone());
        }
        if self.stale.len() > MOST_STALE {
            *self = Self::default();
        }
    }

    /// Whether a cell under these prefixes names a blob so. It may unload any cell.
    pub(crate) fn find(
        &mut self,
        (blob, naming): (Blob, Naming),
        prefixes: &Prefixes,
        cells: &mut Confirmed,
        source: &CellSource<'_>,
    ) -> Result<bool, StorageError> {
        self.go_on_reading(cells, source)?;
        for prefix in prefixes.iter() {
            if !self.read.covers(prefix) {
                self.reading = Some((prefix.to_owned(), KeyRange::under(prefix)));
                self.go_on_reading(cells, source)?;
            }
        }
        while let keys @ [_, ..] = &Vec::from_iter(self.stale.iter().take(1024).cloned())[..] {
            cells.make_space(source);
            cells.load(keys.iter().map(Key::as_str), source)?;
            keys.iter().for_each(|key| self.note(key, cells));
        }
        let mut namers = self.keys.get(&blob).into_iter().flatten();
        Ok(namers.any(|(key, how)| *how >= naming && prefixes.covers(key.as_str())))
    }

    fn go_on_reading(
        &mut self,
        cells: &mut Confirmed,
        source: &CellSource<'_>,
    ) -> Result<(), StorageError> {
        while let Some((prefix, rest)) = &mut self.reading {
            let keys = cells.scan(rest, source)?;
            if keys.is_empty() {
                self.read = self.read.union(&Prefixes::from_iter([prefix]));
                self.reading = None;
            }
            keys.iter().for_each(|key| self.note(key, cells));
        }
        Ok(())
    }

    /// Takes a loaded cell as it is now.
    fn note(&mut self, key: &Key, cells: &Confirmed) {
        self.stale.remove(key);
        for blob in self.blobs.remove(key).into_iter().flatten() {
            if self.keys.get_mut(&blob).is_some_and(|it| it.remove(key).is_some() && it.is_empty())
            {
                self.keys.remove(&blob);
            }
        }
        let Some(cell) = cells.get(key.as_str()).map(|held| held.shared()) else { return };
        let naming = if cell.blob().is_some() { Naming::AsValue } else { Naming::Any };
        let blobs = attachments::attached_to(&cell);
        blobs
            .iter()
            .for_each(|blob| _ = self.keys.entry(*blob).or_default().insert(key.clone(), naming));
        self.blobs.extend((!blobs.is_empty()).then(|| (key.clone(), blobs)));
    }
}
