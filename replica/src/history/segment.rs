//! Consecutive saves, arranged by cell. So one cell's past is read without the others', and all the keystrokes in a text are
//! packed together, whoever made them and whatever came between.

use std::collections::BTreeMap;
use std::ops::Range;

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use smallvec::{SmallVec, smallvec};
use syncline_wire::native::{Blob, Change, Condition, Delta, Op, Value, WriterId};
use syncline_wire::{Epoch, Key, MutatorName};

use super::Setback;
use crate::Principal;
use crate::cell::run::SHORTEST_RUN;
use crate::cell::{Live, LiveDelta, attachments};

/// The most deltas that are tried in one pack.
const LONGEST_PACK: usize = 1 << 16;

#[derive(Clone, Debug, Default)]
pub(super) struct Segment {
    pub(super) base: u64,
    pub(super) end: u64,
    /// Each holds for the saves through its epoch.
    pub(super) times: Vec<(u64, u64)>,
    pub(super) authors: Vec<(u64, Principal)>,
    pub(super) notes: BTreeMap<u64, Note>,
    /// By key, and then by epoch.
    pub(super) pieces: Vec<Piece>,
}

/// What few saves have.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Note {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) mutator: Option<MutatorName>,
    /// With the keys that the save changes, since the message may speak of any.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) message: Option<(String, Vec<Key>)>,
}

/// One change of a cell; or with several epochs, as many edits whose deltas are packed.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Piece {
    pub(super) key: Key,
    pub(super) epochs: SmallVec<[Range<u64>; 1]>,
    pub(super) recreate: bool,
    pub(super) op: Op,
}

/// Has a value hold through an epoch.
fn hold<T: PartialEq>(runs: &mut Vec<(u64, T)>, epoch: u64, value: T) {
    match runs.last_mut() {
        Some((through, last)) if *last == value => *through = epoch,
        _ => runs.push((epoch, value)),
    }
}

fn held<T>(runs: &[(u64, T)], epoch: u64) -> Option<&T> {
    runs.get(runs.partition_point(|(through, _)| *through < epoch)).map(|(_, value)| value)
}

impl Piece {
    fn single(key: Key, epoch: u64, recreate: bool, op: Op) -> Self {
        Self { key, epochs: smallvec![epoch..epoch + 1], recreate, op }
    }

    pub(super) fn first(&self) -> u64 {
        self.epochs.first().map_or(0, |epochs| epochs.start)
    }

    /// How many of its changes are at an epoch or before.
    pub(super) fn count_through(&self, epoch: u64) -> u64 {
        let end = epoch.saturating_add(1);
        self.epochs.iter().map(|epochs| epochs.end.min(end).saturating_sub(epochs.start)).sum()
    }

    pub(super) fn count(&self) -> u64 {
        self.count_through(u64::MAX)
    }

    /// Whether the cell keeps nothing of what it had.
    pub(super) fn replaces(&self) -> bool {
        self.recreate || !matches!(self.op, Op::Edit { .. })
    }

    pub(super) fn size(&self) -> usize {
        match &self.op {
            Op::Put(value) => value.size(),
            Op::Delete => 0,
            Op::Edit { delta, .. } => delta.len(),
        }
    }

    pub(super) fn blobs(&self) -> impl Iterator<Item = Blob> {
        let (blob, json) = match &self.op {
            Op::Put(Value::Json(json)) => (None, json.as_str().as_bytes()),
            Op::Put(value) => (value.blob(), &[][..]),
            Op::Edit { kind, delta } if Live::holds_json(*kind) && self.count() == 1 => {
                (None, &delta[..])
            }
            _ => (None, &[][..]),
        };
        blob.into_iter().chain(attachments::in_bytes(json))
    }

    /// Its changes, each alone.
    pub(super) fn unpack(self) -> Result<Vec<Self>, Setback> {
        let (Op::Edit { kind, delta }, count @ 2..) = (&self.op, self.count()) else {
            return Ok(vec![self]);
        };
        let (mut bytes, mut ranges) = (Vec::new(), Vec::new());
        let mut take = |delta: &[u8]| {
            ranges.push(bytes.len()..bytes.len() + delta.len());
            bytes.extend_from_slice(delta);
        };
        LiveDelta::unpack(*kind, delta, count as usize, &mut take).map_err(Setback::damaged)?;
        let bytes = Bytes::from(bytes);
        let single = |(epoch, range)| {
            let op = Op::Edit { kind: *kind, delta: bytes.slice(range) };
            Self::single(self.key.clone(), epoch, false, op)
        };
        Ok(self.epochs.iter().cloned().flatten().zip(ranges).map(single).collect())
    }

    /// Its delta, if that can be in a pack. One that names a blob stays where that can be seen.
    fn packable(&self) -> Option<&[u8]> {
        let Op::Edit { kind, delta } = &self.op else { return None };
        let fits = !self.recreate && self.count() == 1 && LiveDelta::fits_pack(*kind, delta);
        (fits && self.blobs().next().is_none()).then_some(delta)
    }
}

/// Packs edits of one cell, or else each half of them.
fn pack(run: &[Piece], packed: &mut Vec<Piece>) {
    let [Piece { key, op: Op::Edit { kind, .. }, .. }, ..] = run else {
        return packed.extend_from_slice(run);
    };
    if run.len() < SHORTEST_RUN {
        return packed.extend_from_slice(run);
    }
    let Some(deltas) = LiveDelta::pack(*kind, &mut run.iter().filter_map(Piece::packable)) else {
        return run.chunks(run.len().div_ceil(2)).for_each(|half| pack(half, packed));
    };
    let mut epochs = SmallVec::<[Range<u64>; 1]>::new();
    for epoch in run.iter().map(Piece::first) {
        match epochs.last_mut() {
            Some(last) if last.end == epoch => last.end += 1,
            _ => epochs.push(epoch..epoch + 1),
        }
    }
    let op = Op::Edit { kind: *kind, delta: deltas.into() };
    packed.push(Piece { key: key.clone(), epochs, recreate: false, op });
}

impl Segment {
    pub(super) fn after(base: Epoch) -> Self {
        Self { base: base.get(), end: base.get(), ..Self::default() }
    }

    pub(super) fn time_at(&self, epoch: u64) -> u64 {
        held(&self.times, epoch).copied().unwrap_or_default()
    }

    pub(super) fn author_at(&self, epoch: u64) -> Principal {
        held(&self.authors, epoch).cloned().unwrap_or_default()
    }

    /// Adds the next stretch of the log, as far as it is wanted. Call [`sort`](Self::sort) after the last.
    pub(super) fn add(
        &mut self,
        delta: Delta,
        author_of: impl Fn(WriterId) -> Principal,
        is_wanted: &dyn Fn(&str) -> bool,
    ) {
        let mut writer = None;
        for save in delta.saves {
            self.end += 1;
            match self.authors.last_mut() {
                Some((through, _)) if writer == Some(save.id.writer) => *through = self.end,
                _ => hold(&mut self.authors, self.end, author_of(save.id.writer)),
            }
            writer = Some(save.id.writer);
            let message = save.conditions.iter().find_map(|it| Condition::message_in(it.key()));
            let keys = || save.changes.iter().map(|change| change.key.clone()).collect();
            let note = Note {
                message: message.map(|message| (message, keys())),
                mutator: save.call.map(|call| call.mutator),
            };
            if note != Note::default() {
                self.notes.insert(self.end, note);
            }
            for Change { key, recreate, op, .. } in save.changes {
                if is_wanted(key.as_str()) {
                    self.pieces.push(Piece::single(key, self.end, recreate, op));
                }
            }
        }
        hold(&mut self.times, self.end, delta.accepted_at);
    }

    pub(super) fn sort(&mut self) {
        self.pieces.sort_by(|one, other| one.key.cmp(&other.key));
    }

    /// Adds the segment that follows it.
    pub(super) fn append(&mut self, later: Self) {
        later.times.into_iter().for_each(|(epoch, time)| hold(&mut self.times, epoch, time));
        later
            .authors
            .into_iter()
            .for_each(|(epoch, author)| hold(&mut self.authors, epoch, author));
        self.notes.extend(later.notes);
        self.pieces.extend(later.pieces);
        self.end = later.end;
        self.sort();
    }

    pub(super) fn unpack(&mut self) -> Result<(), Setback> {
        for piece in std::mem::take(&mut self.pieces) {
            match piece.count() {
                1 => self.pieces.push(piece),
                _ => self.pieces.extend(piece.unpack()?),
            }
        }
        Ok(())
    }

    pub(super) fn pack(&mut self) {
        let continues = |one: &Piece, next: &Piece| {
            one.key == next.key && one.packable().is_some() && next.packable().is_some()
        };
        let mut packed = Vec::new();
        let runs = self.pieces.chunk_by(continues).flat_map(|run| run.chunks(LONGEST_PACK));
        runs.for_each(|run| pack(run, &mut packed));
        self.pieces = packed;
    }

    /// Forgets each cell's changes through some epoch, and the messages of those saves.
    pub(super) fn forget(
        &mut self,
        through: impl Fn(&str) -> Option<Epoch>,
    ) -> Result<(), Setback> {
        let is_gone =
            |key: &Key, epoch| through(key.as_str()).is_some_and(|last| epoch <= last.get());
        for (epoch, note) in &mut self.notes {
            note.message.take_if(|(_, keys)| keys.iter().any(|key| is_gone(key, *epoch)));
        }
        for piece in std::mem::take(&mut self.pieces) {
            match through(piece.key.as_str()).map_or(0, |last| piece.count_through(last.get())) {
                0 => self.pieces.push(piece),
                gone if gone == piece.count() => {}
                gone => self.pieces.extend(piece.unpack()?.into_iter().skip(gone as usize)),
            }
        }
        Ok(())
    }

    /// Forgets all saves through an epoch.
    pub(super) fn start_after(&mut self, base: Epoch) -> Result<(), Setback> {
        self.base = self.base.max(base.get());
        self.times.retain(|(through, _)| *through > base.get());
        self.authors.retain(|(through, _)| *through > base.get());
        self.notes.retain(|epoch, _| *epoch > base.get());
        self.forget(|_| Some(base))
    }
}
