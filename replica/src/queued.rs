//! A replica's own saves, as it keeps them: alone, or packed in runs.

mod encoding;
mod rounds;

use std::ops::RangeInclusive;
use std::sync::Arc;

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use syncline_wire::Key;
use syncline_wire::native::{Blob, Change, Condition, Op, Run, Save, SaveId};

pub(crate) use self::encoding::{read_stretches, write_stretch};
pub(crate) use self::rounds::{MOST_SAVES, Rounds};
use crate::cell::attachments;
use crate::cell::run::{self, SHORTEST_RUN};
use crate::draft::MadeDelta;
use crate::limits::save_size;
use crate::storage_error::StorageError;
use crate::{Edit, Ticket};

/// A run is unpacked whole, so this bounds what looking at one of its saves costs.
pub(crate) const LONGEST_RUN: usize = 4096;
const LARGEST_RUN_BYTES: usize = 2 << 20;

/// One save, with what the app asked for.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct QueuedSave {
    /// Its place in the queue.
    pub ticket: Ticket,
    /// What the hub is sent. If it calls a mutator, its changes are the prediction, and stay here.
    pub save: Save,
    pub(crate) edits: Vec<Edit>,
    pub(crate) notes: Option<Box<Notes>>,
}

/// What few saves have.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Notes {
    /// The saves that the app has tied it to.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) ties: Vec<Ticket>,
    /// The deltas that a rebase has changed, as they were. A retry prefers them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) first_made: Vec<MadeDelta>,
}

/// Saves with consecutive tickets that form a run.
#[derive(Debug)]
pub struct QueuedRun {
    pub(crate) ticket: Ticket,
    pub(crate) run: Run,
    /// The edits of each, compressed.
    edits: Bytes,
    /// The sum of their sizes, as the limits count them.
    size: usize,
}

/// A part of a queue.
#[derive(Clone, Debug)]
pub enum Stretch {
    /// One save.
    Save(Arc<QueuedSave>),
    /// Many.
    Run(Arc<QueuedRun>),
}

impl QueuedSave {
    pub(crate) fn new(ticket: Ticket, save: Save, edits: Vec<Edit>) -> Self {
        Self { ticket, save, edits, notes: None }
    }

    /// The blobs that it names, as cells or inside JSON.
    pub(crate) fn blobs(&self) -> impl Iterator<Item = Blob> {
        self.save.blobs().chain(attachments::of_save(&self.save))
    }

    pub(crate) fn ties(&self) -> &[Ticket] {
        self.notes.as_ref().map_or(&[], |notes| &notes.ties)
    }

    pub(crate) fn change(&self, key: &Key) -> Option<&Change> {
        let changes = &self.save.changes;
        changes.get(changes.binary_search_by(|change| change.key.cmp(key)).ok()?)
    }

    /// Where the cell that it leaves at `key` comes from, if it moves one there.
    pub(crate) fn moved_from(&self, key: &Key) -> Option<&Key> {
        self.save.conditions.iter().find_map(|condition| match condition {
            Condition::Move { key: from, to, .. } if to == key => Some(from),
            _ => None,
        })
    }

    /// Whether it shows CRDT operations that no hub will get.
    pub(crate) fn predicts_edits(&self) -> bool {
        self.save.call.is_some()
            && self.save.changes.iter().any(|change| matches!(change.op, Op::Edit { .. }))
    }

    /// What it adds to the counter that it leaves at `key`.
    pub(crate) fn added<'a>(&'a self, mut key: &'a Key) -> i128 {
        let mut sum = 0;
        for edit in self.edits.iter().rev() {
            match edit {
                Edit::Move { key: from, to } if to == key => key = from,
                _ if edit.key() != key => {}
                Edit::Delete { .. } | Edit::Move { .. } => break,
                Edit::Add { amount, .. } => sum += i128::from(*amount),
                _ => {}
            }
        }
        sum
    }

    fn is_continued_by(&self, next: &Self) -> bool {
        self.ticket.next() == next.ticket
            && self.notes.is_none()
            && next.notes.is_none()
            && run::continues(&self.save, &next.save)
    }
}

impl Stretch {
    /// Packs those of some saves that form long runs.
    pub(crate) fn fold(saves: &[Arc<QueuedSave>]) -> Vec<Self> {
        let (mut stretches, mut bytes) = (Vec::new(), 0);
        let continues = |one: &Arc<QueuedSave>, next: &Arc<QueuedSave>| {
            let size = bytes + run::member(&next.save).map_or(0, |(_, delta)| delta.len());
            let continues = size <= LARGEST_RUN_BYTES && one.is_continued_by(next);
            bytes = if continues { size } else { 0 };
            continues
        };
        for chunk in saves.chunk_by(continues).flat_map(|run| run.chunks(LONGEST_RUN)) {
            match (chunk.len() >= SHORTEST_RUN)
                .then(|| run::pack(chunk.iter().map(|queued| &queued.save)))
                .flatten()
            {
                Some(run) => {
                    let size = chunk.iter().map(|queued| save_size(&queued.save)).sum();
                    let (ticket, edits) = (chunk[0].ticket, encoding::pack_edits(chunk));
                    stretches.push(Self::Run(Arc::new(QueuedRun { ticket, run, edits, size })));
                }
                None => stretches.extend(chunk.iter().cloned().map(Self::Save)),
            }
        }
        stretches
    }

    /// Its saves.
    pub fn unfold(&self) -> Result<Vec<Arc<QueuedSave>>, StorageError> {
        match self {
            Self::Save(queued) => Ok(vec![Arc::clone(queued)]),
            Self::Run(run) => encoding::unpack(run).map_err(|cause| {
                StorageError::Damaged(format!("the saves from {} on: {cause}", run.ticket))
            }),
        }
    }

    pub(crate) fn tickets(&self) -> RangeInclusive<Ticket> {
        match self {
            Self::Save(queued) => queued.ticket..=queued.ticket,
            Self::Run(run) => run.ticket..=run.ticket.plus(u64::from(run.run.count) - 1),
        }
    }

    pub(crate) fn count(&self) -> usize {
        if let Self::Run(run) = self { run.run.count as usize } else { 1 }
    }

    /// The id of its first save.
    pub(crate) fn id(&self) -> SaveId {
        match self {
            Self::Save(queued) => queued.save.id,
            Self::Run(run) => run.run.first,
        }
    }

    /// As the limits count it.
    pub(crate) fn size(&self) -> usize {
        match self {
            Self::Save(queued) => save_size(&queued.save),
            Self::Run(run) => run.size,
        }
    }

    /// A save that has conditions or terms, or that names a blob, is always alone.
    pub(crate) fn alone(&self) -> Option<&Arc<QueuedSave>> {
        if let Self::Save(queued) = self { Some(queued) } else { None }
    }

    /// What its first save builds on.
    pub(crate) fn links(&self) -> impl Iterator<Item = SaveId> {
        let before = SaveId { sequence: self.id().sequence.saturating_sub(1), ..self.id() };
        let links = self.alone().map(|queued| queued.save.builds_on.iter().copied());
        links.clone().into_iter().flatten().chain(links.is_none().then_some(before))
    }
}
