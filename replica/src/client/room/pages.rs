//! A snapshot's pages, kept out of sight until the last one is there.

use std::mem;

use syncline_wire::native::{Bookmark, Cursor, SnapshotPage};

use crate::cell::{CellMap, Confirmed, footprint};

#[derive(Debug, Default)]
pub(crate) struct SnapshotPages {
    cells: CellMap,
    bookmark: Option<Bookmark>,
    /// The snapshot that is arriving.
    current: Option<Arrival>,
    /// Its pages since the last bookmark. Alone they would leave a mix of two cursors.
    unmarked: Vec<SnapshotPage>,
    bytes: usize,
    /// How many pages the store has that still count, and the pages after those.
    stored: usize,
    unstored: Option<Vec<SnapshotPage>>,
}

#[derive(Debug)]
struct Arrival {
    request: u64,
    cursor: Cursor,
    pages: u64,
}

impl SnapshotPages {
    pub(crate) fn from_stored(stored: Vec<SnapshotPage>) -> Self {
        let mut pages = Self { stored: stored.len(), ..Self::default() };
        for page in stored {
            pages.bytes += page.cells.iter().map(footprint).sum::<usize>();
            pages.absorb(page);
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

    /// Takes a wanted page, and returns all the cells if it is the last.
    pub(crate) fn stage(&mut self, page: SnapshotPage, confirmed: &Confirmed) -> Option<CellMap> {
        if page.index == 0 {
            let dropped = mem::take(&mut self.unmarked).into_iter().flat_map(|page| page.cells);
            self.bytes -= dropped.map(|cell| footprint(&cell)).sum::<usize>();
            if !page.continues {
                self.clear();
            } else if self.bookmark.is_none() {
                (self.cells, self.bytes) = (confirmed.cells().clone(), confirmed.bytes());
            }
        }
        let is_last = page.last;
        let is_marked = page.bookmark.as_ref().is_some_and(|it| it.cursor == page.cursor);
        self.current =
            Some(Arrival { request: page.request, cursor: page.cursor, pages: page.index + 1 });
        self.bytes += page.cells.iter().map(footprint).sum::<usize>();
        self.unmarked.push(page);
        if is_last {
            mem::take(&mut self.unmarked).into_iter().for_each(|page| self.absorb(page));
            let cells = mem::take(&mut self.cells);
            self.clear();
            return Some(cells);
        }
        if is_marked {
            self.unstored.get_or_insert_default().extend_from_slice(&self.unmarked);
            mem::take(&mut self.unmarked).into_iter().for_each(|page| self.absorb(page));
        }
        None
    }

    fn absorb(&mut self, page: SnapshotPage) {
        for key in &page.removed {
            self.cells.remove(key.as_str(), |old| self.bytes -= old.footprint());
        }
        for cell in page.cells {
            self.cells.insert(cell, |old| self.bytes -= old.footprint());
        }
        self.bookmark = page.bookmark;
    }

    pub(crate) fn clear(&mut self) {
        let unstored = (self.stored > 0 || self.unstored.is_some()).then(Vec::new);
        *self = Self { unstored, ..Self::default() };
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
