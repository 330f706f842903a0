//! Whether a save fits a room's cells, and the cells after it.

use std::collections::HashMap;
use std::collections::hash_map::Entry;

use syncline_crdt::ApplyError;
use syncline_wire::native::{
    Change, Condition, Content, CrdtKind, Op, Reason, ReasonCode, Save, WriterId,
};
use syncline_wire::{Epoch, Key};

use crate::Limits;
use crate::cell::{CellKind, Confirmed, CrdtError, Live, LiveDelta};
use crate::store::StorageError;

/// Why a save was not applied.
pub(super) enum Objection {
    /// The save is at fault, and goes back to its author.
    Returned(Reason),
    /// The room is at fault, so the save gets no answer.
    Damaged(StorageError),
}

pub(super) fn returned(code: ReasonCode, detail: impl Into<String>) -> Objection {
    Objection::Returned(Reason::new(code, detail))
}

#[derive(Debug)]
pub(super) struct Judge {
    pub(super) confirmed: Confirmed,
    /// The CRDT cells that have been edited since the room was loaded.
    decoded: HashMap<Key, Live>,
}

/// A change that is known to apply.
enum Checked {
    Replacement,
    Edit(LiveDelta),
    Creation(Live),
}

impl Judge {
    pub(super) fn new(confirmed: Confirmed) -> Self {
        Self { confirmed, decoded: HashMap::new() }
    }

    /// Applies all of a save at `epoch`, or none of it.
    pub(super) fn apply(
        &mut self,
        save: &Save,
        epoch: Epoch,
        limits: &Limits,
    ) -> Result<(), Objection> {
        check_keys_differ(&save.changes)?;
        save.conditions.iter().try_for_each(|condition| self.check_condition(condition))?;
        let checked = save.changes.iter().map(|change| self.check(change, save.id.writer, limits));
        let checked = checked.collect::<Result<Vec<_>, _>>()?;

        for (change, checked) in save.changes.iter().zip(checked) {
            let key = &change.key;
            match checked {
                Checked::Replacement => _ = self.decoded.remove(key),
                Checked::Creation(live) => _ = self.decoded.insert(key.clone(), live),
                Checked::Edit(delta) => {
                    self.live(key)?.apply(&delta).map_err(|error| damaged(key, error))?
                }
            }
            self.confirmed.apply(change, epoch);
        }
        Ok(())
    }

    fn check_condition(&self, condition: &Condition) -> Result<(), Objection> {
        let key = condition.key();
        let actual = self.confirmed.get(key.as_str()).map(|cell| cell.revision);
        let expected = match condition {
            Condition::Absent { .. } => None,
            Condition::Revision { revision, .. } => Some(*revision),
            _ => return Err(returned(ReasonCode::Invalid, "this hub does not know the condition")),
        };
        let detail = match (expected, actual) {
            (None, Some(actual)) => format!("{key:?} already exists, at revision {actual}"),
            (Some(expected), None) => format!("{key:?} is absent, not at revision {expected}"),
            (Some(expected), Some(actual)) if expected != actual => {
                format!("{key:?} is at revision {actual}, not {expected}")
            }
            _ => return Ok(()),
        };
        Err(returned(ReasonCode::ConditionFailed, detail))
    }

    fn check(
        &mut self,
        change: &Change,
        writer: WriterId,
        limits: &Limits,
    ) -> Result<Checked, Objection> {
        let key = &change.key;
        let cell = self.confirmed.get(key.as_str());

        let joined = cell.filter(|_| !change.recreate).map(|cell| CellKind::of(&cell.content));
        let check_kind = |wanted| match joined {
            Some(actual) if actual != wanted => Err(returned(
                ReasonCode::WrongKind,
                format!("{key:?} is a {actual} cell, not a {wanted} cell"),
            )),
            _ => Ok(Checked::Replacement),
        };
        match &change.op {
            Op::Delete => Ok(Checked::Replacement),
            Op::Put(_) => check_kind(CellKind::Value),
            Op::Edit { kind, delta: encoded } => {
                check_kind(CellKind::Crdt(*kind))?;
                let delta =
                    LiveDelta::decode(*kind, encoded).map_err(|error| unusable(key, error))?;
                if !delta.is_by(writer) {
                    let detail = format!("the edit of {key:?} has operations by another writer");
                    return Err(returned(ReasonCode::WrongWriter, detail));
                }
                if joined.is_none() {
                    return create(*kind, &delta).map_err(|error| unusable(key, error));
                }
                self.check_space(key, encoded.len(), limits)?;
                self.live(key)?.check(&delta).map_err(|error| unusable(key, error))?;
                Ok(Checked::Edit(delta))
            }
        }
    }

    /// A cell travels whole in a snapshot, so it must keep fitting a frame.
    fn check_space(&mut self, key: &Key, growth: usize, limits: &Limits) -> Result<(), Objection> {
        let fits = |confirmed: &Confirmed| {
            confirmed.cells().get(key).is_none_or(|held| held.size + growth <= limits.cell_bytes)
        };
        if !fits(&self.confirmed) {
            self.confirmed.fold(key).map_err(|error| damaged(key, error))?;
        }
        if fits(&self.confirmed) {
            return Ok(());
        }
        Err(returned(
            ReasonCode::TooLarge,
            format!("{key:?} would pass the limit of {} bytes", limits.cell_bytes),
        ))
    }

    fn live(&mut self, key: &Key) -> Result<&mut Live, Objection> {
        let vacant = match self.decoded.entry(key.clone()) {
            Entry::Occupied(decoded) => return Ok(decoded.into_mut()),
            Entry::Vacant(vacant) => vacant,
        };
        let live = match self.confirmed.get(key.as_str()).map(|cell| &cell.content) {
            Some(Content::Crdt { kind, state, deltas }) => {
                Live::restore(*kind, Live::READER, state, deltas)
            }
            _ => Err(CrdtError::WrongKind),
        };
        Ok(vacant.insert(live.map_err(|error| damaged(key, error))?))
    }
}

fn create(kind: CrdtKind, delta: &LiveDelta) -> Result<Checked, CrdtError> {
    let mut live = Live::decode(kind, Live::READER, &[])?;
    live.check(delta)?;
    live.apply(delta)?;
    Ok(Checked::Creation(live))
}

fn check_keys_differ(changes: &[Change]) -> Result<(), Objection> {
    if changes.is_sorted_by(|one, next| one.key < next.key) {
        return Ok(());
    }
    let mut keys: Vec<&Key> = changes.iter().map(|change| &change.key).collect();
    keys.sort_unstable();
    match keys.windows(2).find(|pair| pair[0] == pair[1]) {
        Some(pair) => Err(returned(ReasonCode::Invalid, format!("it changes {:?} twice", pair[0]))),
        None => Ok(()),
    }
}

fn unusable(key: &Key, error: CrdtError) -> Objection {
    let code = match error {
        CrdtError::Apply(ApplyError::MissingBase { .. }) => ReasonCode::MissingBase,
        _ => ReasonCode::Invalid,
    };
    returned(code, format!("the edit of {key:?} does not apply: {error}"))
}

fn damaged(key: &Key, error: CrdtError) -> Objection {
    Objection::Damaged(StorageError::damaged_cell(key, error))
}
