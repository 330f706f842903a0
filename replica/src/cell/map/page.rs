//! Neighbouring cells. Small JSON values, of which a room can have millions, share one string.

use std::sync::Arc;

use bytes::Bytes;
use syncline_wire::native::{Cell, Content, CrdtKind, Value};
use syncline_wire::{Epoch, Key};

use crate::cell::Held;
use crate::cell::held::{Form, content_size};

const MOST_CELLS: usize = 64;

#[derive(Clone, Debug, Default)]
pub(super) struct Page(Arc<Cells>);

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
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Page {
    pub(super) fn is_empty(&self) -> bool {
        self.0.entries.is_empty()
    }

    pub(super) fn get(&self, key: &str) -> Option<Held<'_>> {
        self.0.find(key).ok().map(|index| self.0.held(index))
    }

    pub(super) fn iter(&self) -> impl DoubleEndedIterator<Item = Held<'_>> {
        (0..self.0.entries.len()).map(|index| self.0.held(index))
    }

    pub(super) fn count_before(&self, key: &str) -> usize {
        self.0.find(key).unwrap_or_else(|index| index)
    }

    /// Returns a further page, with its first key, if this one has been split.
    pub(super) fn insert(
        &mut self,
        cell: Cell,
        replacing: impl FnOnce(Held<'_>),
    ) -> Option<(Arc<str>, Self)> {
        let cells = Arc::make_mut(&mut self.0);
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
            (later[0].0.as_str().into(), Self(Arc::new(Cells { entries: later, texts })))
        })
    }

    pub(super) fn remove(&mut self, key: &str, removing: impl FnOnce(Held<'_>)) {
        if let Ok(index) = self.0.find(key) {
            removing(self.0.held(index));
            Arc::make_mut(&mut self.0).entries.remove(index);
        }
    }

    pub(super) fn append(
        &mut self,
        key: &str,
        edited: CrdtKind,
        delta: Bytes,
        epoch: Epoch,
    ) -> Option<usize> {
        let index = self.0.find(key).ok()?;
        let Entry::Whole { cell, size } = &mut Arc::make_mut(&mut self.0).entries[index].1 else {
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
