//! Neighbouring cells. Small JSON values, of which a room can have millions, share one string.

use std::sync::Arc;

use bytes::Bytes;
use syncline_wire::native::{Cell, Content, CrdtKind, Value};
use syncline_wire::{Epoch, Key};

use crate::cell::held::{Form, content_size};
use crate::cell::{Held, KeyRange};

const MOST_CELLS: usize = 64;

#[derive(Clone, Debug)]
pub(super) struct Page {
    /// `None` in a gap, which stands for any number of cells that are not loaded.
    cells: Option<Arc<Cells>>,
    /// When it was last needed, by a clock that only counts.
    pub(super) used: u64,
}

#[derive(Clone, Debug, Default)]
struct Cells {
    entries: Vec<(Key, Entry)>,
    /// The values of the small cells, among some that have been replaced.
    texts: String,
}

#[derive(Clone, Debug)]
enum Entry {
    Small { generation: Epoch, revision: Epoch, start: u32, len: u8 },
    Whole { cell: Arc<Cell>, size: usize },
}

/// Pages that are not shared are taken to differ.
impl PartialEq for Page {
    fn eq(&self, other: &Self) -> bool {
        self.cells.as_ref().map(Arc::as_ptr) == other.cells.as_ref().map(Arc::as_ptr)
    }
}

impl Default for Page {
    fn default() -> Self {
        Self { cells: Some(Arc::default()), used: 0 }
    }
}

const LOADED: &str = "a cell is loaded before it is used";

impl Page {
    pub(super) const GAP: Self = Self { cells: None, used: 0 };

    pub(super) fn is_gap(&self) -> bool {
        self.cells.is_none()
    }

    fn cells(&self) -> &Cells {
        self.cells.as_ref().expect(LOADED)
    }

    fn cells_mut(&mut self) -> &mut Cells {
        Arc::make_mut(self.cells.as_mut().expect(LOADED))
    }

    pub(super) fn is_empty(&self) -> bool {
        self.cells().entries.is_empty()
    }

    pub(super) fn get(&self, key: &str) -> Option<Held<'_>> {
        let cells = self.cells();
        cells.find(key).ok().map(|index| cells.held(index))
    }

    pub(super) fn iter(&self) -> impl DoubleEndedIterator<Item = Held<'_>> {
        let cells = self.cells();
        (0..cells.entries.len()).map(|index| cells.held(index))
    }

    /// Those of its cells that are in a range, unless it is a gap.
    pub(super) fn between<'a>(
        &'a self,
        KeyRange { from, until }: &KeyRange,
    ) -> Option<impl DoubleEndedIterator<Item = Held<'a>> + use<'a>> {
        let cells = self.cells.as_deref()?;
        let place = |key: &str| cells.find(key).unwrap_or_else(|index| index);
        let places = place(from)..until.as_deref().map_or(cells.entries.len(), place);
        Some(places.map(|index| cells.held(index)))
    }

    /// Returns a further page, with its first key, if this one has been split.
    pub(super) fn insert(
        &mut self,
        cell: Cell,
        replacing: impl FnOnce(Held<'_>),
    ) -> Option<(Arc<str>, Self)> {
        let (used, cells) = (self.used, self.cells_mut());
        let index = match cells.find(cell.key.as_str()) {
            Ok(index) => {
                replacing(cells.held(index));
                cells.entries[index].1 = cells.enter(cell).1;
                return None;
            }
            Err(index) => index,
        };
        let entry = cells.enter(cell);
        cells.entries.insert(index, entry);
        // Keys that come in order leave full pages behind.
        let kept = if index == MOST_CELLS { index } else { MOST_CELLS / 2 };
        (cells.entries.len() > MOST_CELLS).then(|| {
            let mut later = cells.entries.split_off(kept);
            let texts = compact(&mut later, &cells.texts, 0);
            cells.texts = compact(&mut cells.entries, &cells.texts, 0);
            cells.entries.shrink_to_fit();
            let first = later[0].0.as_str().into();
            (first, Self { cells: Some(Arc::new(Cells { entries: later, texts })), used })
        })
    }

    pub(super) fn remove(&mut self, key: &str, removing: impl FnOnce(Held<'_>)) {
        if let Ok(index) = self.cells().find(key) {
            removing(self.cells().held(index));
            self.cells_mut().entries.remove(index);
        }
    }

    pub(super) fn append(
        &mut self,
        key: &str,
        edited: CrdtKind,
        delta: Bytes,
        epoch: Epoch,
    ) -> Option<usize> {
        let index = self.cells().find(key).ok()?;
        let Entry::Whole { cell, size } = &mut self.cells_mut().entries[index].1 else {
            return None;
        };
        match Arc::make_mut(cell) {
            Cell { revision, content: Content::Crdt { kind, deltas, .. }, .. }
                if *kind == edited =>
            {
                (*revision, *size) = (epoch, *size + delta.len());
                deltas.push(delta);
                Some(deltas.len() - 1)
            }
            _ => None,
        }
    }
}

impl Cells {
    fn find(&self, key: &str) -> Result<usize, usize> {
        match self.entries.last() {
            Some((last, _)) if last.as_str() < key => Err(self.entries.len()),
            _ => self.entries.binary_search_by(|(other, _)| other.as_str().cmp(key)),
        }
    }

    fn held(&self, index: usize) -> Held<'_> {
        let (key, entry) = &self.entries[index];
        match *entry {
            Entry::Small { generation, revision, start, len } => {
                let json = &self.texts[start as usize..][..len.into()];
                Held { key, generation, revision, size: json.len(), form: Form::Json(json) }
            }
            Entry::Whole { ref cell, size } => {
                let Cell { generation, revision, .. } = **cell;
                Held { key, generation, revision, size, form: Form::Whole(cell) }
            }
        }
    }

    fn enter(&mut self, cell: Cell) -> (Key, Entry) {
        if let Content::Value(Value::Json(json)) = &cell.content
            && let Ok(len) = u8::try_from(json.as_str().len())
        {
            if self.texts.capacity() - self.texts.len() < len.into() {
                let spare = self.entries.len().max(8) * usize::from(len);
                self.texts = compact(&mut self.entries, &self.texts, spare);
            }
            let (Cell { generation, revision, .. }, start) = (&cell, self.texts.len() as u32);
            let entry = Entry::Small { generation: *generation, revision: *revision, start, len };
            self.texts.push_str(json.as_str());
            return (cell.key, entry);
        }
        (cell.key.clone(), Entry::Whole { size: content_size(&cell.content), cell: cell.into() })
    }
}

/// Copies the texts that the entries still need.
fn compact(entries: &mut [(Key, Entry)], texts: &str, spare_bytes: usize) -> String {
    let len = |(_, entry): &(Key, Entry)| match entry {
        Entry::Small { len, .. } => usize::from(*len),
        Entry::Whole { .. } => 0,
    };
    let mut kept = String::with_capacity(entries.iter().map(len).sum::<usize>() + spare_bytes);
    for (_, entry) in entries {
        if let Entry::Small { start, len, .. } = entry {
            let old = std::mem::replace(start, kept.len() as u32);
            kept.push_str(&texts[old as usize..][..usize::from(*len)]);
        }
    }
    kept
}
