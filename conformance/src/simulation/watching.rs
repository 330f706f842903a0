//! An app that knows a room only by its updates, and by a query. It must always have what the room shows.

use std::collections::{BTreeMap, BTreeSet};

use futures_util::FutureExt;
use syncline_crdt::{Document, PeerId, RichText};
use syncline_replica::engine::{self, Detail, LiveQuery, Update, Updates};
use syncline_replica::{CellValue, Origin, Patch, Query, Room, Row, Seed, SequenceEdit, TreeEdit};
use syncline_wire::Key;
use syncline_wire::native::Json;

use super::model::tokens;

/// How many cells the query shows.
const ROWS: usize = 3;

pub(super) struct Watcher {
    query: LiveQuery,
    rows: Vec<Row>,
    updates: Updates,
    cells: BTreeMap<Key, Copy>,
}

#[derive(Debug, PartialEq)]
enum Copy {
    Counter(i128),
    Set(BTreeSet<Json>),
    Tokens(Vec<char>),
    Other(CellValue),
}

impl Copy {
    fn of(value: CellValue) -> Self {
        match value {
            CellValue::Counter(sum) => Self::Counter(sum),
            CellValue::Set(elements) => Self::Set(elements),
            CellValue::RichText(_) | CellValue::Document(_) => Self::Other(value),
            other => tokens(&other).map_or(Self::Other(other), Self::Tokens),
        }
    }

    /// Gives `None` if the patch does not fit.
    fn apply(&mut self, patch: Patch) -> Option<()> {
        match (self, patch) {
            (Self::Counter(sum), Patch::Add(amount)) => *sum += amount,
            (Self::Set(elements), Patch::SetAdd(element)) => {
                elements.insert(element).then_some(())?
            }
            (Self::Set(elements), Patch::SetRemove(element)) => {
                elements.remove(&element).then_some(())?
            }
            (Self::Tokens(tokens), Patch::Splice { pos, delete, text, utf16, .. }) => {
                let units = |end| {
                    Some(
                        tokens
                            .get(..end)?
                            .iter()
                            .map(|token: &char| token.len_utf16())
                            .sum::<usize>(),
                    )
                };
                (utf16 == (units(pos)?..units(pos + delete)?)).then_some(())?;
                tokens.splice(pos..pos + delete, text.chars());
            }
            (Self::Other(CellValue::RichText(content)), Patch::Rich(patch)) => {
                let mut text = RichText::new(PeerId::new(0));
                text.update(content).and_then(|()| text.edit(&patch.into())).ok()?;
                *content = text.content();
            }
            (Self::Other(CellValue::Document(value)), Patch::Document(patch)) => {
                let (mut document, (path, edit)) =
                    (Document::new(PeerId::new(0)), patch.into_edit());
                document.update(value).and_then(|()| document.edit(&path, &edit)).ok()?;
                *value = document.value();
            }
            (Self::Tokens(tokens), Patch::Assign(value)) => {
                *tokens = value.iter().flat_map(Json::to::<char>).collect()
            }
            (Self::Tokens(tokens), Patch::Sequence(at, edit)) => match edit {
                SequenceEdit::Insert(item) => tokens.insert(at, item.to().ok()?),
                SequenceEdit::Move(to) => shift(tokens, at, to),
                SequenceEdit::Remove => _ = tokens.remove(at),
                _ => return None,
            },
            (Self::Tokens(tokens), Patch::Tree(path, edit)) => match (&path[..], edit) {
                (&[at], TreeEdit::Insert(Seed::Leaf(_, text))) => {
                    tokens.insert(at, text.parse().ok()?)
                }
                (&[at], TreeEdit::Move(to)) => shift(tokens, at, to),
                (&[at], TreeEdit::Remove) => _ = tokens.remove(at),
                _ => return None,
            },
            _ => return None,
        }
        Some(())
    }
}

fn shift(tokens: &mut Vec<char>, from: usize, to: usize) {
    let token = tokens.remove(from);
    tokens.insert(to, token);
}

impl Watcher {
    pub(super) fn new(room: &engine::Room) -> Self {
        let query = room
            .query(&Query::of("**").limit(ROWS))
            .now_or_never()
            .and_then(Result::ok)
            .expect("it opens no room");
        Self {
            query,
            rows: Vec::new(),
            updates: room.updates("", Detail::Patches),
            cells: BTreeMap::new(),
        }
    }

    /// Takes the updates so far, and returns each one's cell, its origin and whether it was a patch.
    pub(super) fn read(&mut self) -> Result<Vec<(Key, Origin, bool)>, String> {
        let mut read = Vec::new();
        while let Some(Some(update)) = self.updates.next().now_or_never() {
            match update {
                Update::Set { key, value, origin, .. } => {
                    self.cells.insert(key.clone(), Copy::of(value));
                    read.push((key, origin, false));
                }
                Update::Patched { key, patches, origin, .. } => {
                    let applied = self.cells.get_mut(&key).and_then(|copy| {
                        patches.iter().try_for_each(|patch| copy.apply(patch.clone()))
                    });
                    applied.ok_or_else(|| format!("{patches:?} does not fit {key:?}"))?;
                    read.push((key, origin, true));
                }
                Update::Deleted { key, origin, .. } => {
                    self.cells.remove(&key);
                    read.push((key, origin, false));
                }
                _ => {}
            }
        }
        while let Some(Some(update)) = self.query.next().now_or_never() {
            update.rows.into_iter().for_each(|change| change.apply(&mut self.rows));
        }
        Ok(read)
    }

    pub(super) fn compare(&self, shown: &Room) -> Result<(), String> {
        if !self.rows.iter().map(|row| (&row.key, row.value.clone())).eq(shown.scan("").take(ROWS))
        {
            return Err(format!("its query has {:?}", self.rows));
        }
        let shown: BTreeMap<Key, Copy> =
            shown.scan("").map(|(key, value)| (key.clone(), Copy::of(value))).collect();
        match shown
            .keys()
            .chain(self.cells.keys())
            .find(|key| shown.get(*key) != self.cells.get(*key))
        {
            Some(key) => {
                Err(format!("{key:?} is {:?}, not {:?}", self.cells.get(key), shown.get(key)))
            }
            None => Ok(()),
        }
    }
}
