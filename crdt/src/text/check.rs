//! Deciding whether a delta applies, before anything changes.

use std::collections::BTreeMap;

use smallvec::SmallVec;

use super::delta::{Action, Op};
use super::{History, Span};
use crate::id::{Anchor, Id};
use crate::{ApplyError, PeerId};

pub(super) fn check(history: &History, ops: &[Op]) -> Result<(), ApplyError> {
    let mut preview = Preview { history, earlier: None };
    let mut blanks = Blanks::default();
    let mut bytes = 0_usize;
    let mut has_checked_marks = false;
    for (index, op) in ops.iter().enumerate() {
        let known = preview.last_of(op.id.peer);
        let Some(op) = op.after(known) else { continue };
        check_chain(&op, known)?;
        match &op.action {
            Action::Insert { origin, text } => {
                origin.id().map_or(Ok(()), |origin| preview.require(origin, 1))?;
                bytes = bytes.saturating_add(text.len());
            }
            Action::InsertBlank { origin } => {
                origin.id().map_or(Ok(()), |origin| preview.require(origin, 1))?;
                bytes = bytes.saturating_add(op.len as usize);
                blanks.add(op.id, op.len);
            }
            Action::Mark(mark) => mark.neighbours().try_for_each(|id| preview.require(id, 1))?,
            Action::Collected if has_checked_marks => {}
            Action::Collected => {
                check_marks(history, ops)?;
                has_checked_marks = true;
            }
            &Action::Delete { target, .. } => {
                preview.forbid_repeat(op.id.peer, target, op.len)?;
                preview.require(target, op.len)?;
                blanks.remove(target, op.len);
            }
        }
        // Nothing builds on the last operation, so a keystroke is checked without allocating.
        if index + 1 < ops.len() {
            preview.add(&op);
        }
    }
    blanks.finish()?;
    if history.has_room_for(bytes) { Ok(()) } else { Err(ApplyError::TooLarge) }
}

/// The origin or the target of each operation, if all continue one author's chain and each names
/// characters of one known run. Such operations pass [`check`]; others may too.
pub(super) fn plain_anchors(history: &History, ops: &[Op]) -> Option<SmallVec<[Span; 8]>> {
    let author = ops.first()?.id.peer;
    let (mut known, mut bytes) = (history.last_of(author), 0_usize);
    let mut anchors = SmallVec::with_capacity(ops.len());
    let mut deleted = SmallVec::<[Span; 8]>::new();
    for op in ops {
        if (op.id.peer, op.previous) != (author, known) {
            return None;
        }
        known = op.last();
        anchors.push(match &op.action {
            Action::Insert { origin: Anchor::After(origin), text } => {
                bytes = bytes.saturating_add(text.len());
                history.find(*origin)?
            }
            Action::Delete { target, .. } => {
                let rest = history.find(*target).filter(|rest| rest.len >= op.len)?;
                deleted.push(Span { len: op.len, ..rest });
                rest
            }
            _ => return None,
        });
    }
    deleted.sort_unstable_by_key(|span| span.start);
    let is_distinct = deleted.is_sorted_by(|span, next| span.end() <= next.start);
    (is_distinct && history.has_room_for(bytes)).then_some(anchors)
}

/// A replica that lacks a collected operation may show a character whose deletion nobody can
/// send any more. It is safe only if it has nothing by the authors concerned.
#[cold]
fn check_marks(history: &History, ops: &[Op]) -> Result<(), ApplyError> {
    match ops.iter().find(|op| op.action == Action::Collected && history.last_of(op.id.peer) > 0) {
        Some(op) => Err(ApplyError::Collected { peer: op.id.peer, counter: op.id.counter }),
        None => Ok(()),
    }
}

/// The characters without text that are still visible: by author and first counter, the last.
#[derive(Default)]
struct Blanks(Option<BTreeMap<(PeerId, u64), u64>>);

impl Blanks {
    fn add(&mut self, id: Id, len: u32) {
        self.0.get_or_insert_default().insert((id.peer, id.counter), id.last_of(len));
    }

    #[inline]
    fn remove(&mut self, id: Id, len: u32) {
        let Some(ranges) = &mut self.0 else { return };
        let (peer, last) = (id.peer, id.last_of(len));
        while let Some((&(_, start), &end)) = ranges.range((peer, 0)..=(peer, last)).next_back()
            && end >= id.counter
        {
            ranges.remove(&(peer, start));
            if start < id.counter {
                ranges.insert((peer, start), id.counter - 1);
            }
            if end > last {
                ranges.insert((peer, last + 1), end);
            }
        }
    }

    #[inline]
    fn finish(&self) -> Result<(), ApplyError> {
        match self.0.as_ref().and_then(BTreeMap::first_key_value) {
            Some((&(peer, counter), _)) => Err(ApplyError::MissingText { peer, counter }),
            None => Ok(()),
        }
    }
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
            Action::Insert { .. } | Action::InsertBlank { .. } => {
                earlier.inserted.insert((author, op.id.counter), op.last())
            }
            Action::Collected | Action::Mark(_) => None,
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
