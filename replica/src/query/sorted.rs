//! A sorted map that knows each entry's index.

/// A longer chunk is split.
const LONGEST: usize = if cfg!(test) { 4 } else { 64 };

/// No chunk is empty.
#[derive(Debug)]
pub(super) struct Sorted<K, V> {
    chunks: Vec<Vec<(K, V)>>,
    len: usize,
}

/// A chunk, and a place in it.
#[derive(Clone, Copy)]
pub(super) struct Place(usize, usize);

impl<K: Ord, V> Sorted<K, V> {
    pub(super) fn new() -> Self {
        Self { chunks: Vec::new(), len: 0 }
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = &(K, V)> {
        self.chunks.iter().flatten()
    }

    /// The keys that come after one, or all.
    pub(super) fn after(&self, key: Option<&K>) -> impl Iterator<Item = &K> {
        let Place(chunk, at) = key.map_or(Place(0, 0), |key| {
            self.find(key).map_or_else(|it| it, |Place(chunk, at)| Place(chunk, at + 1))
        });
        self.chunks[chunk..].iter().flatten().skip(at).map(|(key, _)| key)
    }

    pub(super) fn last(&self) -> Option<&K> {
        self.chunks.last()?.last().map(|(key, _)| key)
    }

    pub(super) fn key_at(&self, mut index: usize) -> Option<&K> {
        let chunk = self
            .chunks
            .iter()
            .find(|chunk| index.checked_sub(chunk.len()).map(|rest| index = rest).is_none())?;
        Some(&chunk[index].0)
    }

    pub(super) fn index_of(&self, Place(chunk, at): Place) -> usize {
        let entries = |chunks: &[Vec<_>]| chunks.iter().map(Vec::len).sum::<usize>();
        let (before, rest) = self.chunks.split_at(chunk);
        at + if before.len() < rest.len() { entries(before) } else { self.len - entries(rest) }
    }

    /// Where a key is, or else where it would go.
    pub(super) fn find(&self, key: &K) -> Result<Place, Place> {
        match self.chunks.last() {
            None => Err(Place(0, 0)),
            Some(last) if self.last() < Some(key) => Err(Place(self.chunks.len() - 1, last.len())),
            Some(_) => {
                let chunk = self.chunks.partition_point(|chunk| chunk[chunk.len() - 1].0 < *key);
                let found = self.chunks[chunk].binary_search_by(|(other, _)| other.cmp(key));
                found.map(|at| Place(chunk, at)).map_err(|at| Place(chunk, at))
            }
        }
    }

    /// Takes the place that [`find`](Self::find) has just given.
    pub(super) fn insert(&mut self, Place(chunk, at): Place, key: K, value: V) {
        match self.chunks.get_mut(chunk) {
            Some(entries) if entries.len() < LONGEST => entries.insert(at, (key, value)),
            Some(entries) if at < LONGEST => {
                let tail = entries.split_off(LONGEST / 2);
                self.chunks.insert(chunk + 1, tail);
                let place =
                    at.checked_sub(LONGEST / 2).map_or(Place(chunk, at), |at| Place(chunk + 1, at));
                return self.insert(place, key, value);
            }
            _ => self.chunks.push(vec![(key, value)]),
        }
        self.len += 1;
    }

    pub(super) fn remove(&mut self, Place(chunk, at): Place) -> V {
        let (_, value) = self.chunks[chunk].remove(at);
        self.len -= 1;
        if self.chunks[chunk].is_empty() {
            self.chunks.remove(chunk);
        }
        value
    }
}
