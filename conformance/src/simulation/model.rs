//! A room as plain maps and sets. It follows the order of the hub's log, and takes what each save
//! does from the work that the app did, never from the save.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;
use std::rc::Rc;

use syncline_replica::{CellKind, CellValue, Room, Seed};
use syncline_wire::Epoch;
use syncline_wire::native::{CrdtKind, Digest, Json, PastCells, SaveId, WriterId};

use super::blobs::blob_of;
use super::workload::{Manner, Step, Work, WorkId, is_forbidden, is_transition, is_written, token};

#[derive(Clone, Debug, Default)]
pub(super) struct State {
    pub(super) epoch: Epoch,
    cells: BTreeMap<String, Cell>,
    deleted: BTreeSet<String>,
}

#[derive(Clone, Debug)]
struct Cell {
    revision: Epoch,
    kind: CellKind,
    /// A value, or a counter's sum.
    number: i64,
    /// What has been added to this generation, and whether it is still there.
    tokens: BTreeMap<char, bool>,
}

/// The log on the hub's disk.
#[derive(Clone, Debug, Default)]
pub(super) struct History {
    pub(super) state: State,
    pub(super) epochs: BTreeMap<SaveId, Epoch>,
    pub(super) works: BTreeSet<WorkId>,
    /// Those of its cursors.
    pub(super) digests: Vec<Digest>,
    /// The saves of which the disk has a decision.
    pub(super) decided: BTreeSet<SaveId>,
    /// The same for the ids that a rebase has left unused.
    pub(super) gaps: Vec<(WriterId, RangeInclusive<u64>)>,
    /// The logged saves that were rebased first.
    pub(super) rebased: BTreeSet<SaveId>,
    /// After each save.
    pub(super) past: Vec<Rc<Moment>>,
    /// The hubs keep the states from this epoch on until they expire, unless that is in doubt.
    pub(super) kept_from: Epoch,
    pub(super) is_in_doubt: bool,
}

#[derive(Debug)]
pub(super) struct Moment {
    pub(super) state: State,
    pub(super) accepted_at: u64,
}

impl History {
    pub(super) fn is_logged_in_first_round(&self, id: SaveId) -> bool {
        self.epochs.contains_key(&id) && !self.rebased.contains(&id)
    }

    pub(super) fn epoch(&self) -> Epoch {
        Epoch::new(self.epochs.len() as u64)
    }
}

pub(super) fn kind_of(value: &CellValue) -> CellKind {
    CellKind::Crdt(match value {
        CellValue::Text(_) => CrdtKind::Text,
        CellValue::Counter(_) => CrdtKind::Counter,
        CellValue::Set(_) => CrdtKind::Set,
        CellValue::Sequence(_) => CrdtKind::Sequence,
        CellValue::Register(_) => CrdtKind::Register,
        CellValue::Tree(_) => CrdtKind::Tree,
        CellValue::RichText(_) => CrdtKind::RichText,
        CellValue::Document(_) => CrdtKind::Document,
        _ => return CellKind::Value,
    })
}

/// What a document holds.
#[derive(Default, serde::Deserialize)]
#[serde(default)]
pub(super) struct Lists {
    pub(super) a: Vec<char>,
    b: Vec<char>,
}

/// The characters in a cell, in order, unless it holds a number.
pub(super) fn tokens(value: &CellValue) -> Option<Vec<char>> {
    let token = |json: &Json| json.to::<char>().ok();
    match value {
        CellValue::Text(text) => Some(text.chars().collect()),
        CellValue::RichText(content) => Some(content.plain().chars().collect()),
        CellValue::Document(lists) => lists.to().ok().map(|Lists { a, b }| [a, b].concat()),
        CellValue::Set(elements) => elements.iter().map(token).collect(),
        CellValue::Sequence(items) => items.iter().map(token).collect(),
        CellValue::Register(value) => value.iter().map(token).collect(),
        CellValue::Tree(nodes) => nodes
            .iter()
            .map(|node| match &node.content {
                Seed::Leaf(_, text) => text.parse().ok(),
                Seed::Element(_) => None,
            })
            .collect(),
        _ => None,
    }
}

impl State {
    pub(super) fn number(&self, key: &str) -> Option<i64> {
        self.cells.get(key).map(|cell| cell.number)
    }

    pub(super) fn revision(&self, key: &str) -> Option<Epoch> {
        self.cells.get(key).map(|cell| cell.revision)
    }

    pub(super) fn is_empty(&self) -> bool {
        self.cells.is_empty()
    }

    pub(super) fn was_deleted(&self, key: &str) -> bool {
        self.deleted.contains(key)
    }

    /// Whether a step suits the kind of a cell.
    pub(super) fn fits(&self, key: &str, step: Step) -> bool {
        self.cells.get(key).zip(step.kind()).is_none_or(|(cell, kind)| cell.kind == kind)
    }

    /// Does a piece of work, or says why the hub should not have accepted it.
    pub(super) fn accept(&mut self, id: WorkId, work: &Work, epoch: Epoch) -> Result<(), String> {
        self.epoch = epoch;
        if work.manner == Manner::Call {
            let number = self.number("created").unwrap_or(0) + 1;
            self.step("created", Step::Add(1), epoch)?;
            self.step(&format!("call/{id}"), Step::Put(number), epoch)?;
            self.step("journal", Step::Insert(CrdtKind::Text, token(id)), epoch)?;
            return if is_written(id) { Ok(()) } else { Err("its mutator did not agree".into()) };
        }
        for (key, step) in &work.steps {
            let revision = self.revision(key);
            if matches!(step, Step::Expect(expected) if *expected != revision) {
                return Err(format!("{key} is at {revision:?}, so {step:?} fails"));
            }
        }
        let before = self.number("state");
        work.steps.iter().try_for_each(|(key, step)| self.step(key, *step, epoch))?;
        let after = self.number("state");
        if before != after && !is_transition(before, after) {
            return Err(format!("state goes from {before:?} to {after:?}"));
        }
        match self.number("guarded") {
            Some(value) if is_forbidden(value) => Err(format!("the validator forbids {value}")),
            _ => Ok(()),
        }
    }

    fn step(&mut self, key: &str, step: Step, revision: Epoch) -> Result<(), String> {
        if step == Step::Delete {
            self.cells.remove(key);
            self.deleted.insert(key.to_owned());
        }
        let Some(kind) = step.kind() else { return Ok(()) };
        let fresh = Cell { revision, kind, number: 0, tokens: BTreeMap::new() };
        let cell = self.cells.entry(key.to_owned()).or_insert(fresh);
        cell.revision = revision;
        match step {
            _ if cell.kind != kind => {
                return Err(format!("{key} is a {}, so {step:?} fails", cell.kind));
            }
            Step::Put(value) => cell.number = value,
            Step::Name(work, _) => cell.number = work as i64,
            Step::Add(amount) => cell.number += amount,
            Step::Insert(_, token) => _ = cell.tokens.insert(token, true),
            // Its addition may have come back, and a set can do without that.
            Step::Remove(CrdtKind::Set, token) => _ = cell.tokens.insert(token, false),
            Step::Remove(_, token) => {
                cell.tokens.insert(token, false).ok_or(format!("this {key} never had {token}"))?;
            }
            _ => {}
        }
        Ok(())
    }

    /// Compares a replica that has nothing queued.
    pub(super) fn compare(&self, room: &Room) -> Result<(), String> {
        if !room.keys("").map(|key| key.as_str()).eq(self.cells.keys()) {
            return Err(format!(
                "it has {:?}, not {:?}",
                Vec::from_iter(room.keys("")),
                self.cells.keys()
            ));
        }
        for ((key, value), cell) in room.scan("").zip(self.cells.values()) {
            if !cell.agrees(key.as_str(), &value, tokens(&value))
                || kind_of(&value) != cell.kind
                || room.revision(key.as_str()) != Some(cell.revision)
            {
                return Err(format!("{key} is {value:?}, not {cell:?}"));
            }
        }
        Ok(())
    }

    /// Compares a view of the cells under a prefix.
    pub(super) fn compare_past(&self, prefix: &str, view: &PastCells) -> Result<(), String> {
        let cells = || self.cells.iter().filter(|(key, _)| key.starts_with(prefix));
        if !view.cells.keys().map(|key| key.as_str()).eq(cells().map(|(key, _)| key)) {
            let keys = Vec::from_iter(cells().map(|(key, _)| key));
            return Err(format!("it has {:?}, not {keys:?}", view.cells.keys()));
        }
        for ((key, json), (_, cell)) in view.cells.iter().zip(cells()) {
            let kind = view.kinds.get(key).copied();
            let mut held = Vec::from_iter(json.as_str().chars().filter(|it| !it.is_ascii()));
            // A tree has its text twice.
            held.truncate(held.len() >> usize::from(kind == Some(CrdtKind::Tree)));
            let held = kind.filter(|kind| *kind != CrdtKind::Counter).map(|_| held);
            if !cell.agrees(key.as_str(), &CellValue::Json(json.clone()), held)
                || kind.map_or(CellKind::Value, CellKind::Crdt) != cell.kind
            {
                return Err(format!("{key} is {json:?}, not {cell:?}"));
            }
        }
        Ok(())
    }
}

impl Cell {
    /// Whether it is this value, which has these tokens.
    fn agrees(&self, key: &str, value: &CellValue, held: Option<Vec<char>>) -> bool {
        let expected =
            self.tokens.iter().filter(|(_, is_there)| **is_there).map(|(token, _)| *token);
        match held {
            None if key.starts_with("file/") => {
                value.to().ok() == Some(blob_of(self.number as usize))
            }
            None => value.to().ok() == Some(self.number),
            // Which of concurrent writes wins is the register's business.
            Some(held) if self.kind == CellKind::Crdt(CrdtKind::Register) => {
                held.len() == 1 && self.tokens.contains_key(&held[0])
            }
            Some(held) => {
                held.len() == expected.clone().count()
                    && BTreeSet::from_iter(held).into_iter().eq(expected)
            }
        }
    }
}
