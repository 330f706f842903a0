//! A room as it was at one cursor, sent a page at a time.

use std::collections::BTreeSet;
use std::mem;

use syncline_wire::Key;
use syncline_wire::native::{Bookmark, Cursor, KindSet, Mark, Prefixes, SnapshotPage};

use crate::cell::{CellMap, Held};
use crate::limits::OVERHEAD_BYTES;

#[derive(Debug)]
pub(crate) struct Snapshot {
    cursor: Cursor,
    cells: CellMap,
    /// The reader gets no cell of another kind.
    kinds: KindSet,
    /// Nor any outside these. Of those that it holds, it gets only the outdated ones.
    keys: Prefixes,
    held: Option<Prefixes>,
    marks: Vec<Mark>,
    pages_sent: u64,
    continues: bool,
    /// What the reader has, once it has the pages sent so far.
    bookmark: Option<Bookmark>,
    /// The keys up to the bookmark that have changed since its cursor, and are still to be sent.
    outdated: BTreeSet<Key>,
}

impl Snapshot {
    pub(crate) fn new(
        cursor: Cursor,
        cells: CellMap,
        (kinds, keys): (KindSet, Prefixes),
        marks: Vec<Mark>,
    ) -> Self {
        let (held, bookmark, outdated) = Default::default();
        Self {
            cursor,
            cells,
            kinds,
            keys,
            held,
            marks,
            pages_sent: 0,
            continues: false,
            bookmark,
            outdated,
        }
    }

    /// Leaves out what a reader holds from the log, except the `outdated` keys.
    pub(crate) fn adding_to(self, held: Prefixes, outdated: BTreeSet<Key>) -> Self {
        Self { continues: true, held: Some(held), outdated, ..self }
    }

    /// Leaves out what a reader has from an earlier snapshot, except the `outdated` keys.
    pub(crate) fn continuing(self, bookmark: Bookmark, outdated: BTreeSet<Key>) -> Self {
        Self { continues: true, bookmark: Some(bookmark), outdated, ..self }
    }

    pub(crate) fn next_page(&mut self, request: u64, batch_bytes: usize) -> SnapshotPage {
        let (cursor, index, continues) = (self.cursor, self.pages_sent, self.continues);
        let mut page = SnapshotPage { request, cursor, index, continues, ..Default::default() };
        let mut space = batch_bytes.max(1);
        self.add_outdated(&mut page, &mut space);
        // Results can be as large as cells, so they do not share a page with any.
        let has_results = self.marks.iter().any(|mark| !mark.results.is_empty());
        page.last = self.outdated.is_empty()
            && self.add_unsent(&mut page, &mut space)
            && (page.cells.is_empty() || !has_results);
        if page.last {
            page.marks = mem::take(&mut self.marks);
        } else {
            page.bookmark =
                self.bookmark.clone().filter(|_| self.outdated.is_empty() && self.held.is_none());
        }
        self.pages_sent += 1;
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
        let through = self.bookmark.take().map(|bookmark| bookmark.through);
        let is_held = |key: &str| self.held.as_ref().is_some_and(|held| held.covers(key));
        let start = through.as_ref().map_or("", Key::as_str);
        let prefixes = self.keys.iter().filter(|prefix| !is_held(prefix));
        let from = prefixes.flat_map(|prefix| self.cells.under(prefix, start));
        let mut rest = from.skip_while(|held| Some(held.key) == through.as_ref()).peekable();
        let mut last = None;
        while let Some(held) = rest.next_if(|_| *space > 0) {
            let is_new = !is_held(held.key.as_str());
            *space = space.saturating_sub(if is_new { held.footprint() } else { 1 });
            page.cells.extend((is_new && is_of(held, self.kinds)).then(|| held.to_cell()));
            last = Some(held.key);
        }
        let is_all = rest.peek().is_none();
        let through = last.cloned().or(through);
        self.bookmark = through.map(|through| Bookmark { cursor: self.cursor, through });
        is_all
    }
}

fn is_of(held: Held<'_>, kinds: KindSet) -> bool {
    held.crdt_kind().is_none_or(|kind| kinds.contains(kind))
}
