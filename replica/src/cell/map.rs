//! Cells by key, in pages. Cloning is free, so a snapshot can be read at leisure while the room moves on.

mod gaps;
mod page;

use std::cmp::Ordering;
use std::ops::Bound;
use std::sync::Arc;

use bytes::Bytes;
use imbl::OrdMap;
use imbl::ordmap::DiffItem;
use syncline_wire::Epoch;
use syncline_wire::native::{Blob, Cell, CrdtKind, Prefixes};

use self::page::Page;
use super::{Held, KeyRange};

/// A room's cells. Some may be in a store only, and it is a bug to read or change those.
#[doc(hidden)]
#[derive(Clone, Debug, Default)]
pub struct CellMap {
    /// Each under a text that none of its keys is less than, and all keys of earlier pages are.
    pages: OrdMap<Arc<str>, Page>,
    /// How many of the pages are not loaded.
    gaps: usize,
    /// Shared by the clones between which nothing has been unloaded.
    lease: Option<Arc<()>>,
}

/// What a key held, and what it holds.
pub(crate) type Difference<'a> = (Option<Held<'a>>, Option<Held<'a>>);

impl CellMap {
    pub(crate) fn get(&self, key: &str) -> Option<Held<'_>> {
        self.pages.get_prev(key)?.1.get(key)
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = Held<'_>> {
        self.pages.values().flat_map(Page::iter)
    }

    /// The cells of a range, in order.
    pub(crate) fn between(&self, range: KeyRange) -> impl DoubleEndedIterator<Item = Held<'_>> {
        self.walk(range).map(|step| step.expect("the range has been loaded"))
    }

    /// The cells under any of some prefixes, in order.
    pub(crate) fn within<'a>(&'a self, keys: &'a Prefixes) -> impl Iterator<Item = Held<'a>> {
        keys.iter().flat_map(|prefix| self.between(KeyRange::under(prefix)))
    }

    /// The pages that have any part of a range.
    fn pages_in<'a>(
        &'a self,
        range: &KeyRange,
    ) -> impl DoubleEndedIterator<Item = (&'a Arc<str>, &'a Page)> + use<'a> {
        let first = self.pages.get_prev(range.from.as_str()).map(|(first, _)| &**first);
        let start = Bound::Included(first.unwrap_or(&range.from));
        let end = range.until.as_deref().map_or(Bound::Unbounded, Bound::Excluded);
        let pages = (!range.is_empty()).then(|| self.pages.range::<_, str>((start, end)));
        pages.into_iter().flatten()
    }

    /// The blobs that are the values of cells.
    pub fn blobs(&self) -> impl Iterator<Item = Blob> {
        self.iter().filter_map(|held| held.whole()?.blob())
    }

    /// Stores a cell, once `replacing` has seen what its key holds.
    pub(crate) fn insert(&mut self, cell: Cell, replacing: impl FnOnce(Held<'_>)) {
        let page = match self.pages.get_prev_mut(cell.key.as_str()) {
            Some((_, page)) => page,
            None => self.pages.entry("".into()).or_default(),
        };
        if let Some((first, later)) = page.insert(cell, replacing) {
            self.pages.insert(first, later);
        }
    }

    /// Forgets a cell, once `removing` has seen it.
    pub(crate) fn remove(&mut self, key: &str, removing: impl FnOnce(Held<'_>)) {
        if let Some((first, page)) = self.pages.get_prev_mut(key) {
            page.remove(key, removing);
            if page.is_empty() {
                let first = Arc::clone(first);
                // Its keys would become those of the page before.
                if !self.page_before(&first).is_some_and(Page::is_gap) {
                    self.pages.remove(&first);
                }
            }
        }
    }

    /// Adds a delta to a CRDT of this kind, and returns how many it had.
    pub(crate) fn append(
        &mut self,
        key: &str,
        kind: CrdtKind,
        delta: Bytes,
        revision: Epoch,
    ) -> Option<usize> {
        self.pages.get_prev_mut(key)?.1.append(key, kind, delta, revision)
    }

    /// How a later map of the same history differs, in which a key's revision says what it holds. It
    /// costs as much as the pages that differ, and takes a cell that is not loaded for absent.
    pub(crate) fn diff<'a>(&'a self, later: &'a Self) -> impl Iterator<Item = Difference<'a>> {
        let (old, new): (Vec<_>, Vec<_>) = (self.pages.diff(&later.pages))
            .map(|difference| match difference {
                DiffItem::Add(_, new) => (None, Some(new)),
                DiffItem::Remove(_, old) => (Some(old), None),
                DiffItem::Update { old: (_, old), new: (_, new) } => (Some(old), Some(new)),
            })
            .unzip();
        let [mut old, mut new] = [old, new].map(|pages| {
            let loaded = pages.into_iter().flatten().filter(|page| !page.is_gap());
            loaded.flat_map(Page::iter).peekable()
        });
        let pairs = std::iter::from_fn(move || {
            let order = match (old.peek(), new.peek()) {
                (None, None) => return None,
                (Some(_), None) => Ordering::Less,
                (None, Some(_)) => Ordering::Greater,
                (Some(old), Some(new)) => old.key.cmp(new.key),
            };
            Some((old.next_if(|_| order.is_le()), new.next_if(|_| order.is_ge())))
        });
        pairs.filter(|(old, new)| old.map(|it| it.revision) != new.map(|it| it.revision))
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use syncline_wire::Key;
    use syncline_wire::native::{Content, Json, Value};

    use super::*;

    #[test]
    fn it_agrees_with_a_plain_map_and_its_clones_stay_as_they_were() {
        let mut random = fastrand::Rng::with_seed(7);
        let (mut map, mut model) = (CellMap::default(), BTreeMap::<Key, Cell>::new());
        for round in 0..40 {
            let (old_map, old_model) = (map.clone(), model.clone());
            for step in 0..random.u64(1..400) {
                let key: Key = format!("k{}", random.u32(..700)).parse().unwrap();
                if random.u64(..10) < round % 12 {
                    map.remove(key.as_str(), |_| {});
                    model.remove(&key);
                } else {
                    let json = Json::new(&"x".repeat(random.usize(..300))).unwrap();
                    let (generation, revision) =
                        (Epoch::new(round), Epoch::new(round << 16 | step));
                    let content = Content::Value(Value::Json(json));
                    let (cell, mut old) = (Cell { key, generation, revision, content }, None);
                    map.insert(cell.clone(), |held| old = Some(held.to_cell()));
                    assert_eq!(old, model.insert(cell.key.clone(), cell));
                }
            }
            let start = format!("k{}", random.u32(..700));
            let later = model.values().filter(|cell| cell.key.as_str() >= start.as_str());
            assert!(
                map.between(KeyRange::default().starting(&start))
                    .map(Held::to_cell)
                    .eq(later.cloned())
            );
            let earlier = model.values().rev().filter(|cell| cell.key.as_str() < start.as_str());
            let before = map.between(KeyRange::default().before(Some(&start))).rev();
            assert!(before.map(Held::to_cell).eq(earlier.cloned()));
            assert!(old_map.iter().map(Held::to_cell).eq(old_model.values().cloned()));

            let mut patched = old_model;
            for (old, new) in old_map.diff(&map) {
                let key = old.or(new).unwrap().key;
                assert_eq!(patched.remove(key), old.map(Held::to_cell));
                patched.extend(new.map(|new| (key.clone(), new.to_cell())));
            }
            assert_eq!(patched, model);
        }
    }
}
