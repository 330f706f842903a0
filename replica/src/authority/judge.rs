//! Whether a save fits a room's cells, and the cells after it.

mod decoded;
mod index;
mod namers;
mod objection;

use std::collections::{HashMap, HashSet};

use syncline_crdt::{ApplyError, PeerId};
use syncline_wire::native::{
    Cell, Change, Condition, Content, CrdtKind, KindSet, Op, Prefixes, ReasonCode, Save, SaveId,
    WriterId,
};
use syncline_wire::{Epoch, Key};

pub(crate) use self::decoded::Decoded;
pub(crate) use self::index::{Index, Indexes, Print};
use self::namers::Namers;
pub(crate) use self::namers::Naming;
pub(crate) use self::objection::{Objection, returned};
use crate::Limits;
use crate::cell::{CellKind, CellSource, Confirmed, CrdtError, Held, Live, LiveDelta};
use crate::limits::OVERHEAD_BYTES;
use crate::queued::Rounds;
use crate::store::{CellWrite, StorageError};

#[derive(Debug)]
pub(crate) struct Judge {
    pub(crate) confirmed: Confirmed,
    pub(crate) decoded: Decoded,
    pub(crate) indexes: Indexes,
    pub(crate) namers: Namers,
    /// What the author of the save at hand may read.
    pub(crate) readable: Prefixes,
}

/// A change that is known to apply.
pub(crate) enum Checked {
    /// It puts or deletes.
    Replacement,
    Edit(LiveDelta),
    /// The CRDT as it is after the change.
    Made(Live),
}

impl Judge {
    pub(crate) fn new(confirmed: Confirmed) -> Self {
        Self {
            confirmed,
            decoded: Decoded::default(),
            indexes: Indexes::default(),
            namers: Namers::default(),
            readable: Prefixes::ALL,
        }
    }

    /// Has the cells that saves name be loaded, until a hook runs.
    pub(crate) fn load<'s>(
        &mut self,
        saves: impl IntoIterator<Item = &'s Save>,
        source: &CellSource<'_>,
    ) -> Result<(), StorageError> {
        let keys = |save: &'s Save| {
            let changed = save.changes.iter().map(|change| &change.key);
            changed.chain(save.conditions.iter().map(Condition::key)).map(Key::as_str)
        };
        self.confirmed.load(saves.into_iter().flat_map(keys), source)
    }

    /// About how much memory its cells take.
    pub(crate) fn loaded_bytes(&self) -> usize {
        self.confirmed.loaded_bytes() + self.decoded.bytes()
    }

    /// Brings that down to this. Everything decided must be on disk.
    pub(crate) fn unload(&mut self, kept_bytes: usize) {
        let share = kept_bytes as f64 / self.loaded_bytes().max(1) as f64;
        self.confirmed.unload((self.confirmed.loaded_bytes() as f64 * share) as usize);
        let cells = self.confirmed.cells();
        self.decoded.retain(|key| cells.is_loaded(key.as_str()));
        if self.loaded_bytes() > kept_bytes.saturating_add(kept_bytes / 8) {
            self.decoded.retain(|_| false);
        }
    }

    /// Checks each change of a save that a replica made.
    pub(crate) fn check(
        &mut self,
        save: &Save,
        limits: &Limits,
    ) -> Result<Vec<Checked>, Objection> {
        check_keys_differ(&save.changes)?;
        save.changes.iter().map(|change| self.check_change(change, save.id, limits)).collect()
    }

    /// The same for one that moves cells. Each change that a cell moves to is given that cell's whole content.
    pub(crate) fn check_moves(
        &mut self,
        save: &mut Save,
        limits: &Limits,
    ) -> Result<Vec<Checked>, Objection> {
        check_keys_differ(&save.changes)?;
        let mut sources = HashMap::new();
        let mut ended = HashSet::<&Key>::from_iter(
            save.changes.iter().filter(|it| it.recreate || it.op == Op::Delete).map(|it| &it.key),
        );
        for condition in &save.conditions {
            if let Condition::Move { key, to, .. } = condition
                && (!ended.remove(key) || sources.insert(to, key).is_some())
            {
                return Err(returned(
                    ReasonCode::Invalid,
                    format!("it would copy {key:?}, not move it"),
                ));
            }
        }
        let id = save.id;
        let check = |change: &mut Change| match sources.remove(&change.key) {
            Some(source) => self.carry(change, source, id),
            None => self.check_change(change, id, limits),
        };
        let checked = save.changes.iter_mut().map(check).collect::<Result<_, _>>()?;
        sources.keys().next().map_or(Ok(checked), |to| {
            Err(returned(
                ReasonCode::Invalid,
                format!("it moves a cell to {to:?} without changing that"),
            ))
        })
    }

    fn carry(
        &mut self,
        change: &mut Change,
        source: &Key,
        id: SaveId,
    ) -> Result<Checked, Objection> {
        match (self.confirmed.get(source.as_str()).map(Held::content).as_deref(), &change.op) {
            (Some(Content::Value(value)), Op::Put(_)) if change.recreate => {
                change.op = Op::Put(value.clone());
                Ok(Checked::Replacement)
            }
            (Some(Content::Crdt { kind, .. }), Op::Edit { kind: edited, delta })
                if kind == edited && change.recreate =>
            {
                let delta = delta_by(id.writer, source, *kind, delta)?;
                let mut live = self.decoded.get(source, &self.confirmed)?.clone();
                check_delta(id, source, &live, &delta)?;
                live.apply(&delta).map_err(|error| unusable(source, error))?;
                change.op = whole(source, &live)?;
                Ok(Checked::Made(live))
            }
            _ => Err(returned(
                ReasonCode::WrongKind,
                format!("{source:?} is not of the kind that was to move"),
            )),
        }
    }

    /// Checks a change that a mutator made, which has left a CRDT as `made`.
    pub(crate) fn check_made(
        &mut self,
        change: &Change,
        made: Option<Live>,
        limits: &Limits,
    ) -> Result<Checked, Objection> {
        if let (Op::Edit { delta, .. }, false) = (&change.op, change.recreate) {
            self.check_space(&change.key, delta.len(), limits)?;
        }
        Ok(made.map_or(Checked::Replacement, Checked::Made))
    }

    pub(crate) fn apply(
        &mut self,
        changes: &[Change],
        checked: Vec<Checked>,
        epoch: Epoch,
    ) -> Result<(), StorageError> {
        for (change, checked) in changes.iter().zip(checked) {
            let key = &change.key;
            match checked {
                Checked::Replacement => _ = self.decoded.remove(key),
                Checked::Made(live) => {
                    let size = self.confirmed.get(key.as_str()).map_or(0, |held| held.size);
                    self.decoded.insert(key, live, size)
                }
                Checked::Edit(delta) => {
                    let applied = self.decoded.get(key, &self.confirmed)?.apply(&delta);
                    applied.map_err(|error| StorageError::damaged_cell(key, error))?
                }
            }
            self.touch(key);
            self.confirmed.apply(change, epoch);
        }
        Ok(())
    }

    fn touch(&mut self, key: &Key) {
        self.indexes.touch(key);
        self.namers.touch(key);
    }

    /// Takes on a write that another hub has stored.
    pub(crate) fn follow(&mut self, write: CellWrite) -> Result<(), StorageError> {
        match &write {
            CellWrite::Append { part: Cell { key, content, .. }, .. } => {
                if let (Some(live), Content::Crdt { deltas, .. }) =
                    (self.decoded.peek(key), content)
                {
                    let applied = deltas.iter().try_for_each(|delta| live.apply_encoded(delta));
                    applied.map_err(|error| StorageError::damaged_cell(key, error))?;
                }
            }
            CellWrite::Replace(cell) | CellWrite::Put(cell) => _ = self.decoded.remove(&cell.key),
            CellWrite::Remove(key) => _ = self.decoded.remove(key),
            CellWrite::Fill(_) => {}
        }
        write.key().into_iter().for_each(|key| self.touch(key));
        self.confirmed.follow(write);
        Ok(())
    }

    /// What the changed cells count for against the quota, before and after.
    pub(crate) fn footprints(&self, changes: &[Change]) -> (usize, usize) {
        changes.iter().fold((0, 0), |(before, after), change| {
            let old = self.confirmed.get(change.key.as_str()).map_or(0, Held::footprint);
            let empty = OVERHEAD_BYTES + change.key.as_str().len();
            let new = match &change.op {
                Op::Delete => 0,
                Op::Put(value) => empty + value.size(),
                Op::Edit { delta, .. } if change.recreate => empty + delta.len(),
                Op::Edit { delta, .. } => old.max(empty) + delta.len(),
            };
            (before + old, after + new)
        })
    }

    /// A peer may not bring a kind that its link does not carry, nor remove a cell that it cannot see.
    pub(crate) fn check_kinds(&self, change: &Change, kinds: KindSet) -> Result<(), Objection> {
        let key = &change.key;
        let held = self.confirmed.get(key.as_str()).and_then(Held::crdt_kind);
        let brought = if let Op::Edit { kind, .. } = change.op { Some(kind) } else { None };
        match held.into_iter().chain(brought).find(|kind| !kinds.contains(*kind)) {
            None => Ok(()),
            Some(kind) => Err(returned(
                ReasonCode::WrongKind,
                format!("{key:?} is a {kind} cell, which only a newer version can change"),
            )),
        }
    }

    pub(crate) fn check_condition(&self, condition: &Condition) -> Result<(), Objection> {
        let key = condition.key();
        let actual = self.confirmed.get(key.as_str()).map(|cell| cell.revision);
        let expected = match condition {
            Condition::Absent { .. } => None,
            Condition::Present { .. } | Condition::Move { .. } if actual.is_some() => return Ok(()),
            Condition::Present { .. } | Condition::Move { .. } => {
                return Err(returned(ReasonCode::ConditionFailed, format!("{key:?} is absent")));
            }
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

    fn check_change(
        &mut self,
        change: &Change,
        id: SaveId,
        limits: &Limits,
    ) -> Result<Checked, Objection> {
        let key = &change.key;
        let cell = self.confirmed.get(key.as_str());

        let joined = cell.filter(|_| !change.recreate).map(Held::kind);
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
                let delta = delta_by(id.writer, key, *kind, encoded)?;
                if joined.is_none() {
                    return create(*kind, &delta, self.decoded.peer())
                        .map_err(|error| unusable(key, error));
                }
                self.check_space(key, encoded.len(), limits)?;
                check_delta(id, key, self.decoded.get(key, &self.confirmed)?, &delta)?;
                Ok(Checked::Edit(delta))
            }
        }
    }

    /// A cell travels whole in a snapshot, so it must keep fitting a frame.
    fn check_space(&mut self, key: &Key, growth: usize, limits: &Limits) -> Result<(), Objection> {
        let fits = |confirmed: &Confirmed| {
            confirmed.get(key.as_str()).is_none_or(|held| held.size + growth <= limits.cell_bytes)
        };
        if !fits(&self.confirmed) {
            self.confirmed.fold(key).map_err(|error| StorageError::damaged_cell(key, error))?;
        }
        if fits(&self.confirmed) {
            return Ok(());
        }
        Err(returned(
            ReasonCode::TooLarge,
            format!("{key:?} would pass the limit of {} bytes", limits.cell_bytes),
        ))
    }
}

/// The edit that makes a CRDT out of nothing.
pub(crate) fn whole(key: &Key, live: &Live) -> Result<Op, Objection> {
    // A text in memory has its deleted characters, which the readers of its new key are not to get.
    let stored = Live::restore(live.kind(), Live::READER, &live.encode(), &[]);
    let delta = stored.map_err(|error| unusable(key, error))?.whole().encode().into();
    Ok(Op::Edit { kind: live.kind(), delta })
}

fn delta_by(
    writer: WriterId,
    key: &Key,
    kind: CrdtKind,
    encoded: &[u8],
) -> Result<LiveDelta, Objection> {
    let delta = LiveDelta::decode(kind, encoded).map_err(|error| unusable(key, error))?;
    let foreign = || {
        returned(
            ReasonCode::WrongWriter,
            format!("the edit of {key:?} has operations by another writer"),
        )
    };
    Some(delta).filter(|delta| delta.is_by(writer)).ok_or_else(foreign)
}

fn check_delta(id: SaveId, key: &Key, live: &Live, delta: &LiveDelta) -> Result<(), Objection> {
    // A copy of the replica has gone on without this save, whose edit would then do nothing.
    if id.round() > 0 && live.has_passed(delta) {
        let detail = format!("{key:?} has later edits of its writer, which were made without it");
        return Err(returned(ReasonCode::Contested, detail));
    }
    live.check(delta).map_err(|error| unusable(key, error))
}

fn create(kind: CrdtKind, delta: &LiveDelta, peer: PeerId) -> Result<Checked, CrdtError> {
    let mut live = Live::decode(kind, peer, &[])?;
    live.check(delta)?;
    live.apply(delta)?;
    Ok(Checked::Made(live))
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
