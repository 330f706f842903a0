//! A room as it was at one cursor, sent a page at a time.
//!
//! Of a room that is not all in memory, it has only a window. The next window is of the room as it is by then, and starts
//! with the cells that were sent and have changed.

use std::collections::BTreeSet;
use std::mem;
use std::sync::Arc;

use syncline_wire::Key;
use syncline_wire::native::{Bookmark, Cursor, KindSet, Mark, Prefixes, SnapshotPage};

use crate::cell::{CellMap, Held, KeyRange};
use crate::limits::OVERHEAD_BYTES;

#[derive(Debug)]
pub(crate) struct Snapshot {
    cursor: Cursor,
    pub(super) cells: CellMap,
    /// Keeps the room from unloading what this holds anyway.
    pub(super) pin: Option<Arc<()>>,
    /// The reader gets no cell of another kind.
    kinds: KindSet,
    /// Nor any outside these.
    keys: Prefixes,
    marks: Vec<Mark>,
    continues: bool,
    /// What the reader has, once it has the pages sent so far.
    had: Had,
    /// Those of its cells that have changed, and are still to be sent.
    outdated: BTreeSet<Key>,
}

/// What a reader has of a room at some cursor.
#[derive(Clone, Debug, Default)]
pub(crate) struct Had {
    pub(super) cursor: Cursor,
    /// The cells up to a key, and those under some prefixes.
    pub(super) through: Option<Key>,
    pub(super) held: Option<Prefixes>,
    /// How many pages it has been sent.
    pub(super) pages: u64,
}

impl Had {
    pub(super) fn includes(&self, key: &Key) -> bool {
        Some(key) <= self.through.as_ref() || self.holds(key.as_str())
    }

    fn holds(&self, key: &str) -> bool {
        self.held.as_ref().is_some_and(|held| held.covers(key))
    }

    fn bookmark(&self) -> Option<Bookmark> {
        self.through.clone().map(|through| Bookmark { cursor: self.cursor, through })
    }
}

impl Snapshot {
    /// It is yet to get its cells. It leaves out what a reader has had, except the outdated keys.
    pub(super) fn new(
        cursor: Cursor,
        (kinds, keys): (KindSet, Prefixes),
        marks: Vec<Mark>,
        had: Option<(Had, BTreeSet<Key>)>,
    ) -> Self {
        let (continues, (had, outdated)) = (had.is_some(), had.unwrap_or_default());
        let (cells, pin) = Default::default();
        Self { cursor, cells, pin, kinds, keys, marks, continues, had, outdated }
    }

    /// The keys that the reader has yet to be sent for the first time.
    pub(super) fn unsent(&self) -> impl Iterator<Item = KeyRange> {
        let through = self.had.through.as_ref().map(Key::as_str);
        let prefixes = self.keys.iter().filter(|prefix| !self.had.holds(prefix));
        prefixes.map(move |it| KeyRange::under(it).after(through)).filter(|it| !it.is_empty())
    }

    pub(super) fn outdated(&self) -> impl Iterator<Item = &str> {
        self.outdated.iter().map(Key::as_str)
    }

    pub(super) fn size_passes(&self, bytes: usize) -> bool {
        let cells = self.unsent().flat_map(|range| self.cells.between(range));
        cells.map(Held::footprint).try_fold(bytes, usize::checked_sub).is_none()
    }

    /// What the reader has, if this window lacks some of the next page. Where pages end must not depend on what is loaded, or
    /// those of a repeated subscription could be mixed with these.
    pub(crate) fn spent(&self, batch_bytes: usize) -> Option<Had> {
        if self.cells.is_whole() || !self.outdated.is_empty() {
            return None;
        }
        let mut space = batch_bytes.max(1);
        let mut steps = self.unsent().flat_map(|range| self.cells.walk(range));
        let end = steps.find(|step| {
            space = step.as_ref().map_or(0, |held| space.saturating_sub(held.footprint()));
            space == 0
        });
        matches!(end, Some(Err(_))).then(|| self.had.clone())
    }

    pub(crate) fn next_page(&mut self, request: u64, batch_bytes: usize) -> SnapshotPage {
        let (cursor, index, continues) = (self.cursor, self.had.pages, self.continues);
        let mut page = SnapshotPage { request, cursor, index, continues, ..Default::default() };
        let earlier = self.had.bookmark().filter(|it| index > 0 && it.cursor != cursor);
        (self.had.cursor, self.had.pages) = (cursor, index + 1);
        // It says which pages this window goes on from.
        if earlier.is_some() {
            return SnapshotPage { bookmark: earlier, ..page };
        }
        let mut space = batch_bytes.max(1);
        self.add_outdated(&mut page, &mut space);
        // Results can be as large as cells, so they do not share a page with any.
        let has_results = self.marks.iter().any(|mark| !mark.results.is_empty());
        page.last = self.outdated.is_empty()
            && self.add_unsent(&mut page, &mut space)
            && (page.cells.is_empty() || !has_results);
        if page.last {
            page.marks = mem::take(&mut self.marks);
        } else if self.outdated.is_empty() && self.had.held.is_none() {
            page.bookmark = self.had.bookmark();
        }
        page
    }

    fn add_outdated(&mut self, page: &mut SnapshotPage, space: &mut usize) {
        while *space > 0
            && let Some(key) = self.outdated.pop_first()
        {
            let held = self.cells.get(key.as_str()).filter(|held| is_of(*held, self.kinds));
            let size = held.map_or(OVERHEAD_BYTES + key.as_str().len(), |held| held.footprint());
            *space = space.saturating_sub(size);
            match held {
                Some(held) => page.cells.push(held.to_cell()),
                None => page.removed.push(key),
            }
        }
    }

    /// Returns whether that was all of them.
    fn add_unsent(&mut self, page: &mut SnapshotPage, space: &mut usize) -> bool {
        let mut rest = self.unsent().flat_map(|range| self.cells.walk(range)).peekable();
        let mut last = None;
        while let Some(Ok(held)) = rest.next_if(|step| *space > 0 && step.is_ok()) {
            let is_new = !self.had.holds(held.key.as_str());
            *space = space.saturating_sub(held.footprint());
            page.cells.extend((is_new && is_of(held, self.kinds)).then(|| held.to_cell()));
            last = Some(held.key);
        }
        let is_all = rest.next().is_none();
        drop(rest);
        self.had.through = last.cloned().or(self.had.through.take());
        is_all
    }
}

fn is_of(held: Held<'_>, kinds: KindSet) -> bool {
    held.crdt_kind().is_none_or(|kind| kinds.contains(kind))
}
