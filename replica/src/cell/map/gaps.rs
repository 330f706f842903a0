//! The stretches of a map whose cells are in a store only.

use std::ops::Bound;
use std::sync::Arc;

use syncline_wire::native::Prefixes;

use super::CellMap;
use super::page::Page;
use crate::cell::{Held, KeyRange};

/// About what a page and a gap beside it take, besides the page's cells.
const PAGE_BYTES: usize = 448;

/// Where a walk has met cells that are not loaded: at the gap that starts with this text.
#[derive(Debug)]
pub(crate) struct Unloaded<'a>(&'a str);

impl CellMap {
    /// One with nothing loaded.
    pub(crate) fn unloaded() -> Self {
        Self {
            pages: imbl::OrdMap::unit("".into(), Page::GAP),
            gaps: 1,
            lease: Some(Arc::default()),
        }
    }

    pub(crate) fn is_whole(&self) -> bool {
        self.gaps == 0
    }

    /// The memory of its loaded pages, besides their cells.
    pub(crate) fn overhead(&self) -> usize {
        (self.pages.len() - self.gaps) * PAGE_BYTES
    }

    /// Whether it knows what a key holds.
    pub(crate) fn is_loaded(&self, key: &str) -> bool {
        self.is_whole() || self.pages.get_prev(key).is_none_or(|(_, page)| !page.is_gap())
    }

    /// The same for all the keys of a range.
    pub(crate) fn has_loaded(&self, range: &KeyRange) -> bool {
        self.is_whole() || !self.pages_in(range).any(|(_, page)| page.is_gap())
    }

    /// Whether none of them is loaded.
    pub(crate) fn is_one_gap(&self, range: &KeyRange) -> bool {
        self.pages_in(range).all(|(_, page)| page.is_gap())
    }

    /// Notes when a key was needed, and returns whether it is loaded.
    pub(crate) fn touch(&mut self, key: &str, time: u64) -> bool {
        self.pages.get_prev_mut(key).is_none_or(|(_, page)| {
            page.used = time;
            !page.is_gap()
        })
    }

    /// The cells of a range, and the gaps among them.
    pub(crate) fn walk(
        &self,
        range: KeyRange,
    ) -> impl DoubleEndedIterator<Item = Result<Held<'_>, Unloaded<'_>>> {
        self.pages_in(&range).flat_map(move |(first, page)| {
            let gap = page.is_gap().then_some(Err(Unloaded(first)));
            page.between(&range).into_iter().flatten().map(Ok).chain(gap)
        })
    }

    /// The cells that are loaded, in order.
    pub(crate) fn loaded(&self) -> impl Iterator<Item = Held<'_>> {
        self.pages.values().filter(|page| !page.is_gap()).flat_map(Page::iter)
    }

    /// A map that knows what this one does under some prefixes, and nothing else.
    pub(crate) fn cut_to(&self, keys: &Prefixes) -> Self {
        let mut cut = Self::unloaded();
        for range in keys.iter().map(KeyRange::under) {
            let start = self.pages.get_min().map(|(first, _)| &**first);
            cut.open(&range.clone().before(start));
            for (first, _) in self.pages_in(&range).filter(|(_, page)| !page.is_gap()) {
                let part = self.page_range(first).within(&range);
                cut.open(&part);
                self.between(part).for_each(|held| cut.insert(held.to_cell(), |_| {}));
            }
        }
        cut
    }

    /// The keys that a gap stands for.
    pub(crate) fn range_of(&self, Unloaded(first): Unloaded<'_>) -> KeyRange {
        self.page_range(first)
    }

    fn page_after(&self, first: &str) -> Option<(&Arc<str>, &Page)> {
        self.pages.range::<_, str>((Bound::Excluded(first), Bound::Unbounded)).next()
    }

    pub(super) fn page_before(&self, first: &str) -> Option<&Page> {
        let mut earlier = self.pages.range::<_, str>((Bound::Unbounded, Bound::Excluded(first)));
        earlier.next_back().map(|(_, page)| page)
    }

    fn page_range(&self, first: &str) -> KeyRange {
        let until = self.page_after(first).map(|(next, _)| next.to_string());
        KeyRange { from: first.to_owned(), until }
    }

    fn set_page(&mut self, first: &str, page: Option<Page>) {
        self.gaps += usize::from(page.as_ref().is_some_and(Page::is_gap));
        let old = match page {
            Some(page) => self.pages.insert(first.into(), page),
            None => self.pages.remove(first),
        };
        self.gaps -= usize::from(old.is_some_and(|page| page.is_gap()));
    }

    /// Has a range be loaded, and returns the parts of it that were not. Their cells are yet to be inserted.
    pub(crate) fn open(&mut self, range: &KeyRange) -> Vec<KeyRange> {
        let gaps = self.pages_in(range).filter(|(_, page)| page.is_gap());
        let gaps = Vec::from_iter(gaps.map(|(first, _)| self.page_range(first)));
        let open = |gap: KeyRange| {
            let part = gap.clone().within(range);
            if let Some(end) = part.until.as_ref().filter(|_| part.until != gap.until) {
                self.set_page(end, Some(Page::GAP));
            }
            let joins = part.from == gap.from && self.page_before(&gap.from).is_some();
            self.set_page(&part.from, (!joins).then(Page::default));
            part
        };
        gaps.into_iter().map(open).collect()
    }

    /// Where each loaded page starts, from the one that was needed longest ago.
    pub(crate) fn coldest_first(&self) -> Vec<Arc<str>> {
        let loaded = self.pages.iter().filter(|(_, page)| !page.is_gap());
        let mut pages = Vec::from_iter(loaded.map(|(first, page)| (page.used, first)));
        pages.sort_by_key(|(used, _)| *used);
        pages.into_iter().map(|(_, first)| Arc::clone(first)).collect()
    }

    /// Makes a gap of such a page, if `may_go` agrees and once `dropping` has seen its cells. No two gaps are neighbours.
    pub(crate) fn unload(
        &mut self,
        first: &str,
        may_go: impl FnOnce(&KeyRange) -> bool,
        dropping: impl FnMut(Held<'_>),
    ) {
        let range = self.page_range(first);
        let Some(page) = self.pages.get(first).filter(|_| may_go(&range)) else { return };
        page.iter().for_each(dropping);
        self.lease = Some(Arc::default());
        if let Some(next) = range.until.filter(|next| !self.is_loaded(next)) {
            self.set_page(&next, None);
        }
        let joins = self.page_before(first).is_some_and(Page::is_gap);
        self.set_page(first, (!joins).then_some(Page::GAP));
    }

    /// A map for reading some loaded ranges, which keeps no other pages alive unless this one is whole.
    pub(crate) fn excerpt(&self, ranges: impl IntoIterator<Item = KeyRange>) -> Self {
        if self.is_whole() {
            return self.clone();
        }
        let mut excerpt = Self::unloaded();
        let start = self.pages.get_min().map(|(first, _)| first.to_string());
        excerpt.open(&KeyRange { from: String::new(), until: start });
        for range in ranges {
            for (first, page) in self.pages_in(&range).filter(|(_, page)| !page.is_gap()) {
                excerpt.set_page(first, Some(page.clone()));
                if let Some((next, _)) = self.page_after(first)
                    && !excerpt.pages.contains_key(next)
                {
                    excerpt.set_page(next, Some(Page::GAP));
                }
            }
        }
        excerpt
    }

    /// Whether all under some prefixes is loaded. That takes no time if it was in an `earlier` clone, and nothing has been unloaded since.
    pub(crate) fn has_part(&self, keys: &Prefixes, earlier: Option<&Self>) -> bool {
        let lease = |map: &Self| map.lease.as_ref().map(Arc::as_ptr);
        earlier.is_some_and(|earlier| lease(earlier) == lease(self))
            || keys.iter().all(|prefix| self.has_loaded(&KeyRange::under(prefix)))
    }
}
