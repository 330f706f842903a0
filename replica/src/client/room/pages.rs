//! A snapshot's pages, kept out of sight until the last one is there.

use std::collections::BTreeSet;
use std::mem;

use syncline_wire::Key;
use syncline_wire::native::{Bookmark, Cursor, Prefixes, SnapshotPage};

use super::content::Content;
use crate::cell::{CellMap, KeyRange, footprint};

#[derive(Debug, Default)]
pub(crate) struct SnapshotPages {
    /// For a paged room, only those that differ from the confirmed ones; and the confirmed ones that it lacks.
    cells: CellMap,
    removed: BTreeSet<Key>,
    bookmark: Option<Bookmark>,
    /// The snapshot that is arriving.
    current: Option<Arrival>,
    /// Whether it only adds to the confirmed cells.
    is_addition: bool,
    /// Its pages since the last bookmark. Alone they would leave a mix of two cursors.
    unmarked: Vec<SnapshotPage>,
    bytes: usize,
    /// How many pages the store has that still count, and the pages after those.
    stored: usize,
    unstored: Option<Vec<SnapshotPage>>,
}

/// A page that moves a snapshot on to a later cursor has the bookmark of the one before.
fn own_bookmark(page: &SnapshotPage) -> Option<&Bookmark> {
    page.bookmark.as_ref().filter(|bookmark| bookmark.cursor == page.cursor)
}

#[derive(Debug)]
struct Arrival {
    request: u64,
    cursor: Cursor,
    pages: u64,
}

impl SnapshotPages {
    /// `are_differences` says that a paged room has stored them. The other kind of room cannot use them.
    pub(crate) fn from_stored(
        stored: Vec<SnapshotPage>,
        are_differences: bool,
        content: &mut Content,
    ) -> Self {
        let mut pages = Self { stored: stored.len(), ..Self::default() };
        if stored.is_empty() || are_differences != content.confirmed.is_paged() {
            pages.clear(content);
            return pages;
        }
        for page in stored {
            pages.bytes += page.cells.iter().map(footprint).sum::<usize>();
            pages.absorb(page, content);
        }
        pages
    }

    pub(crate) fn bookmark(&self) -> Option<Bookmark> {
        self.bookmark.clone()
    }

    /// The size of the cells that it holds.
    pub(crate) fn bytes(&self) -> usize {
        self.bytes
    }

    /// Whether a page is the next of its snapshot. One for a wider part of the room may carry on from the confirmed cells.
    pub(crate) fn wants(&self, page: &SnapshotPage, is_widening: bool) -> bool {
        match self.current.as_ref().filter(|current| current.request == page.request) {
            Some(current) if current.cursor == page.cursor => current.pages == page.index,
            // It moves on to a later cursor with a page whose bookmark names the last.
            Some(current) if page.index > 0 => {
                let earlier = page.bookmark.as_ref().map(|bookmark| bookmark.cursor);
                (current.pages, Some(current.cursor)) == (page.index, earlier)
            }
            // Only a subscription's first snapshot can carry on from its bookmark.
            Some(_) => !page.continues,
            None => page.index == 0 && (!page.continues || self.bookmark.is_some() || is_widening),
        }
    }

    /// Takes a wanted page, and returns all the cells if it is the last. The room has none outside `held`, and may be on another history.
    pub(crate) fn stage(
        &mut self,
        page: SnapshotPage,
        content: &mut Content,
        (held, is_fork): (Prefixes, bool),
    ) -> Option<CellMap> {
        if page.index == 0 {
            let dropped = mem::take(&mut self.unmarked).into_iter().flat_map(|page| page.cells);
            self.bytes -= dropped.map(|cell| footprint(&cell)).sum::<usize>();
            if !page.continues || self.bookmark.is_none() {
                self.clear(content);
                content.begin_fill(held);
                self.is_addition = page.continues;
            }
            if self.is_addition && !content.bulk.is_filling() {
                (self.cells, self.bytes) =
                    (content.confirmed.cells().clone(), content.confirmed.bytes());
            }
        }
        let (is_last, is_marked) = (page.last, own_bookmark(&page).is_some() && !self.is_addition);
        self.current =
            Some(Arrival { request: page.request, cursor: page.cursor, pages: page.index + 1 });
        self.bytes += page.cells.iter().map(footprint).sum::<usize>();
        self.unmarked.push(page);
        if is_last || is_marked || self.is_addition {
            for mut page in mem::take(&mut self.unmarked) {
                let range = self.range_of(&page);
                content.sift(&mut page, range, is_fork);
                if is_marked && !is_last {
                    self.unstored.get_or_insert_default().push(page.clone());
                }
                self.absorb(page, content);
            }
        }
        let cells = is_last
            .then(|| content.end_fill(mem::take(&mut self.cells), mem::take(&mut self.removed)))?;
        self.clear(content);
        Some(cells)
    }

    /// The keys of which a page has every cell.
    fn range_of(&self, page: &SnapshotPage) -> Option<KeyRange> {
        let rest = KeyRange::default().after(self.bookmark.as_ref().map(|it| it.through.as_str()));
        match own_bookmark(page) {
            _ if self.is_addition => None,
            _ if page.last => Some(rest),
            bookmark => bookmark.map(|it| rest.through(it.through.as_str())),
        }
    }

    fn absorb(&mut self, page: SnapshotPage, content: &Content) {
        if let Some(bookmark) = own_bookmark(&page).filter(|_| !self.is_addition) {
            self.bookmark = Some(bookmark.clone());
        }
        for key in page.removed {
            self.cells.remove(key.as_str(), |old| self.bytes -= old.footprint());
            self.removed.extend(content.bulk.is_filling().then_some(key));
        }
        for cell in page.cells {
            self.removed.remove(&cell.key);
            self.cells.insert(cell, |old| self.bytes -= old.footprint());
        }
    }

    pub(crate) fn clear(&mut self, content: &mut Content) {
        let unstored = (self.stored > 0 || self.unstored.is_some()).then(Vec::new);
        *self = Self { unstored, ..Self::default() };
        content.abandon_fill();
    }

    pub(crate) fn has_unstored(&self) -> bool {
        self.unstored.is_some()
    }

    /// The position from which the stored pages are to be replaced, and their replacement.
    pub(crate) fn take_unstored(&mut self) -> Option<(usize, Vec<SnapshotPage>)> {
        let pages = self.unstored.take()?;
        self.stored += pages.len();
        Some((self.stored - pages.len(), pages))
    }
}
