//! Deciding whether a delta applies, before anything changes.

use std::collections::BTreeMap;

use super::History;
use super::delta::{Action, Op};
use crate::id::Id;
use crate::{ApplyError, PeerId};

pub(super) fn check(history: &History, ops: &[Op]) -> Result<(), ApplyError> {
    let mut preview = Preview { history, earlier: None };
    let mut bytes = 0;
    for (index, op) in ops.iter().enumerate() {
        let known = preview.last_of(op.id.peer);
        let Some(op) = op.after(known) else { continue };
        check_chain(&op, known)?;
        match &op.action {
            Action::Insert { origin, text } => {
                origin.map_or(Ok(()), |origin| preview.require(origin, 1))?;
                bytes += text.len();
            }
            &Action::Delete { target, .. } => {
                preview.forbid_repeat(op.id.peer, target, op.len)?;
                preview.require(target, op.len)?;
            }
        }
        // Nothing builds on the last operation, so a keystroke is checked without allocating.
        if index + 1 < ops.len() {
            preview.add(&op);
        }
    }
    if history.has_room_for(bytes) { Ok(()) } else { Err(ApplyError::TooLarge) }
}

/// A new operation must directly follow `known`, the latest one of its author.
fn check_chain(op: &Op, known: u64) -> Result<(), ApplyError> {
    let (peer, counter) = (op.id.peer, op.previous);
    match op.previous.cmp(&known) {
        std::cmp::Ordering::Equal => Ok(()),
        std::cmp::Ordering::Greater => Err(ApplyError::MissingBase { peer, counter }),
        std::cmp::Ordering::Less => Err(ApplyError::Forked { peer, counter }),
    }
}

/// The history as it would be after the operations checked so far.
struct Preview<'h> {
    history: &'h History,
    earlier: Option<Box<Earlier>>,
}

/// What the operations checked so far add.
#[derive(Default)]
struct Earlier {
    latest: BTreeMap<PeerId, u64>,
    /// Characters by author and first counter, with the last counter.
    inserted: BTreeMap<(PeerId, u64), u64>,
    /// The same, led by the peer that deletes them.
    deleted: BTreeMap<(PeerId, PeerId, u64), u64>,
}

impl Preview<'_> {
    fn add(&mut self, op: &Op) {
        let author = op.id.peer;
        let earlier = self.earlier.get_or_insert_default();
        earlier.latest.insert(author, op.last());
        match op.action {
            Action::Insert { .. } => earlier.inserted.insert((author, op.id.counter), op.last()),
            Action::Delete { target, .. } => earlier
                .deleted
                .insert((author, target.peer, target.counter), target.last_of(op.len)),
        };
    }

    fn last_of(&self, peer: PeerId) -> u64 {
        let earlier = self.earlier.as_ref().and_then(|earlier| earlier.latest.get(&peer));
        earlier.copied().unwrap_or_else(|| self.history.last_of(peer))
    }

    /// Requires that the `len` ids from `first` on all belong to characters.
    fn require(&self, first: Id, len: u32) -> Result<(), ApplyError> {
        let (peer, last) = (first.peer, first.last_of(len));
        if last > self.last_of(peer) {
            return Err(ApplyError::MissingBase { peer, counter: last });
        }
        let mut counter = first.counter;
        loop {
            match self.end_of_run(Id::new(counter, peer)) {
                Some(end) if end >= last => return Ok(()),
                Some(end) => counter = end + 1,
                None => return Err(ApplyError::UnknownCharacter { peer, counter }),
            }
        }
    }

    /// The last counter of the run that holds the character `id`.
    fn end_of_run(&self, id: Id) -> Option<u64> {
        self.history.find(id).map(|rest| id.last_of(rest.len)).or_else(|| {
            let (&(peer, _), &end) =
                self.earlier.as_ref()?.inserted.range(..=(id.peer, id.counter)).next_back()?;
            (peer == id.peer && end >= id.counter).then_some(end)
        })
    }

    /// A few bytes can name a range that takes long to walk, so an author may name it only once.
    fn forbid_repeat(&self, author: PeerId, target: Id, len: u32) -> Result<(), ApplyError> {
        let Some(earlier) = &self.earlier else { return Ok(()) };
        match earlier.deleted.range(..=(author, target.peer, target.last_of(len))).next_back() {
            Some((&(by, of, _), &end))
                if (by, of) == (author, target.peer) && end >= target.counter =>
            {
                Err(ApplyError::RepeatedDeletion { peer: author })
            }
            _ => Ok(()),
        }
    }
}
