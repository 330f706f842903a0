//! Cells by key, in pages. Cloning is free, so a snapshot can be read at leisure while the room moves on.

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
use super::Held;

/// A room's cells.
#[doc(hidden)]
#[derive(Clone, Debug, Default)]
pub struct CellMap {
    /// Each under a text that none of its keys is less than, and all keys of earlier pages are.
    pages: OrdMap<Arc<str>, Page>,
}

/// What a key held, and what it holds.
pub(crate) type Difference<'a> = (Option<Held<'a>>, Option<Held<'a>>);

/// The first text after all that start with `prefix`, if there is one.
pub(crate) fn end_of(prefix: &str) -> Option<String> {
    let mut end = prefix.trim_end_matches(char::MAX).to_owned();
    let last = end.pop()?;
    end.extend((last..=char::MAX).nth(1));
    Some(end)
}

impl CellMap {
    pub(crate) fn get(&self, key: &str) -> Option<Held<'_>> {
        self.pages.get_prev(key)?.1.get(key)
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = Held<'_>> {
        self.pages.values().flat_map(Page::iter)
    }

    /// The cells from `start` on, in order.
    pub(crate) fn from<'a>(&'a self, start: &str) -> impl Iterator<Item = Held<'a>> + use<'a> {
        let (first, skipped) = match self.pages.get_prev(start) {
            Some((first, page)) => (Bound::Included(&**first), page.count_before(start)),
            None => (Bound::Unbounded, 0),
        };
        let pages = self.pages.range::<_, str>((first, Bound::Unbounded));
        pages.flat_map(|(_, page)| page.iter()).skip(skipped)
    }

    /// Those of them whose keys start with `prefix`.
    pub(crate) fn under<'a, 'p>(
        &'a self,
        prefix: &'p str,
        start: &str,
    ) -> impl Iterator<Item = Held<'a>> + use<'a, 'p> {
        self.from(start.max(prefix)).take_while(move |held| held.key.as_str().starts_with(prefix))
    }

    /// The cells under any of some prefixes, in order.
    pub(crate) fn within<'a>(&'a self, keys: &'a Prefixes) -> impl Iterator<Item = Held<'a>> {
        keys.iter().flat_map(|prefix| self.under(prefix, ""))
    }

    /// The cells before `end`, or else all, from the last to the first.
    pub(crate) fn before<'a>(
        &'a self,
        end: Option<&str>,
    ) -> impl Iterator<Item = Held<'a>> + use<'a> {
        let pages = self
            .pages
            .range::<_, str>((Bound::Unbounded, end.map_or(Bound::Unbounded, Bound::Excluded)));
        let end = end.map(str::to_owned);
        let cells = pages.rev().flat_map(|(_, page)| page.iter().rev());
        cells.skip_while(move |held| end.as_deref().is_some_and(|end| held.key.as_str() >= end))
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
                self.pages.remove(&first);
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
    /// costs as much as the pages that differ.
    pub(crate) fn diff<'a>(&'a self, later: &'a Self) -> impl Iterator<Item = Difference<'a>> {
        let (old, new): (Vec<_>, Vec<_>) = (self.pages.diff(&later.pages))
            .map(|difference| match difference {
                DiffItem::Add(_, new) => (None, Some(new)),
                DiffItem::Remove(_, old) => (Some(old), None),
                DiffItem::Update { old: (_, old), new: (_, new) } => (Some(old), Some(new)),
            })
            .unzip();
        let [mut old, mut new] =
            [old, new].map(|pages| pages.into_iter().flatten().flat_map(Page::iter).peekable());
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
            assert!(map.from(&start).map(Held::to_cell).eq(later.cloned()));
            let earlier = model.values().rev().filter(|cell| cell.key.as_str() < start.as_str());
            assert!(map.before(Some(&start)).map(Held::to_cell).eq(earlier.cloned()));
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
