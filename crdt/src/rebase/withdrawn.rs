//! What is known of the operations that will never be applied.

use std::collections::{BTreeMap, BTreeSet};
use std::iter;

use super::Aliases;
use crate::PeerId;
use crate::id::Id;

/// The caller's number for the reason that operations were withdrawn.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Cause(pub u64);

/// The leaf of a tree whose text an id belongs to, since each has a clock of its own.
pub(crate) type Scope = Option<Id>;

/// How many withdrawn insertions to search for a surviving neighbour. Beyond them, any earlier place will do.
const MOST_STEPS: usize = 256;

/// The withdrawn operations of one CRDT. After noting one, note again any that build on it.
#[derive(Clone, Debug, Default)]
pub struct Withdrawn {
    /// By their last ticks.
    ops: BTreeMap<(Scope, PeerId, u64), Op>,
    /// The withdrawn insertions and the later ones around them, by their origins and ids, with their last ids. Places
    /// are in the order of this tree, greater ids first.
    insertions: BTreeMap<(Scope, Option<Id>, Id), Id>,
    ends: BTreeSet<(Scope, Id)>,
    pub(crate) fulfilled: Aliases,
    /// A counter's totals at its operations, once the withdrawn additions are left out.
    pub(crate) totals: BTreeMap<Id, i128>,
}

#[derive(Clone, Debug)]
struct Op {
    first: u64,
    previous: u64,
    cause: Cause,
    trace: Trace,
    /// For an insertion: the surviving place that it was made after, however indirectly.
    anchor: Option<Id>,
    /// Whether it was made in the midst of withdrawn text.
    is_enclosed: bool,
    /// Whether its own delta has gone on right behind it.
    is_followed: bool,
}

/// What a withdrawn operation leaves for later ones to use in its place.
#[derive(Clone, Debug)]
pub(crate) enum Trace {
    Nothing,
    /// It made a place after this one, or at the start.
    Place(Option<Id>),
    /// It took over from these operations.
    Superseded(Vec<Id>),
}

impl Withdrawn {
    /// Notes the `len` ticks from `id` on.
    pub(crate) fn add(
        &mut self,
        (scope, id, len): (Scope, Id, u32),
        previous: u64,
        cause: Cause,
        trace: Trace,
    ) {
        let (mut is_enclosed, mut anchor) = (false, None);
        let trace = match trace {
            Trace::Place(origin) => {
                if let Some(origin) = origin {
                    (is_enclosed, anchor) =
                        (self.enclosing(scope, origin).is_some(), self.anchor(scope, origin));
                    let before = self.ops.get_mut(&(scope, origin.peer, origin.counter));
                    before
                        .into_iter()
                        .for_each(|before| before.is_followed |= before.cause == cause);
                }
                self.note_insertion(scope, origin, id, len);
                trace
            }
            Trace::Superseded(ids) => Trace::Superseded(self.in_force_for(ids)),
            Trace::Nothing => trace,
        };
        let op = Op {
            first: id.counter,
            anchor,
            previous: self.previous(scope, id.peer, previous),
            cause,
            trace,
            is_enclosed,
            is_followed: false,
        };
        self.ops.insert((scope, id.peer, id.last_of(len)), op);
    }

    /// The first that has one of `len` ids, and its last counter.
    fn find(&self, scope: Scope, first: Id, len: u32) -> Option<(u64, &Op)> {
        let later = (scope, first.peer, first.counter)..=(scope, first.peer, u64::MAX);
        let ((.., last), op) = self.ops.range(later).next()?;
        (op.first <= first.last_of(len)).then_some((*last, op))
    }

    /// Fails if any of `len` ids is withdrawn.
    pub(crate) fn require(&self, scope: Scope, first: Id, len: u32) -> Result<(), Cause> {
        self.find(scope, first, len).map_or(Ok(()), |(_, op)| Err(op.cause))
    }

    /// The same, unless all were predicted, and have been made before the operation `by`. It returns the first.
    pub(crate) fn target(&self, scope: Scope, first: Id, len: u32, by: Id) -> Result<Id, Cause> {
        self.require(scope, first, len).map(|()| first).or_else(|cause| {
            let (real, covered) = self.fulfilled.of_range(scope, first, len);
            let is_made = real != first && covered == len && real.last_of(len) < by.counter;
            if is_made { Ok(real) } else { Err(cause) }
        })
    }

    /// The operation that follows in a peer's chain where this one did.
    pub(crate) fn previous(&self, scope: Scope, peer: PeerId, mut counter: u64) -> u64 {
        while let Some((_, op)) = self.find(scope, Id::new(counter, peer), 1) {
            counter = op.previous;
        }
        counter
    }

    /// Why a place is in the midst of what one delta has inserted, if it is. The edge of that is not.
    pub(crate) fn enclosing(&self, scope: Scope, place: Id) -> Option<Cause> {
        let (last, op) = self.find(scope, place, 1)?;
        (place.counter < last || op.is_followed || op.is_enclosed).then_some(op.cause)
    }

    fn anchor(&self, scope: Scope, mut place: Id) -> Option<Id> {
        while let Some((_, op)) = self.find(scope, place, 1) {
            place = op.anchor?;
        }
        Some(place)
    }

    fn note_insertion(&mut self, scope: Scope, origin: Option<Id>, id: Id, len: u32) {
        self.insertions.insert((scope, origin, id), id.plus(len - 1));
        self.ends.insert((scope, id.plus(len - 1)));
    }

    /// The end of the oldest insertion at `origin` that has a counter above `after` and below `before`.
    fn oldest_at(&self, scope: Scope, origin: Option<Id>, after: u64, before: u64) -> Option<Id> {
        let from = Id::new(after.checked_add(1)?, PeerId::new(0));
        let ((.., id), last) =
            self.insertions.range((scope, origin, from)..=(scope, origin, Id::MAX)).next()?;
        (id.counter < before).then_some(*last)
    }

    /// Takes a surviving insertion of `len` places from `id` on, and returns what its origin now is.
    pub(crate) fn place(
        &mut self,
        scope: Scope,
        origin: Option<Id>,
        id: Id,
        len: u32,
    ) -> Option<Id> {
        if self.oldest_at(scope, origin, 0, u64::MAX).is_some()
            || origin.is_some_and(|origin| self.ends.contains(&(scope, origin)))
        {
            self.note_insertion(scope, origin, id, len);
        }
        let mut place = origin?;
        for _ in 0..MOST_STEPS {
            if let Ok(surviving) = self.target(scope, place, 1, id) {
                return Some(surviving);
            }
            let Some((_, &Op { first, trace: Trace::Place(origin), .. })) =
                self.find(scope, place, 1)
            else {
                break;
            };
            // What went between the withdrawn insertion and its origin ends with its own oldest follower.
            let between = self.oldest_at(scope, origin, first, id.counter);
            place = iter::successors(between, |end| {
                self.oldest_at(scope, Some(*end), end.counter, id.counter)
            })
            .last()
            .or(origin)?;
        }
        self.anchor(scope, place)
    }

    /// Replaces the withdrawn ones among some operations by those that they took over from.
    pub(crate) fn in_force_for(&self, mut ids: Vec<Id>) -> Vec<Id> {
        while let Some(at) = ids.iter().position(|id| self.find(None, *id, 1).is_some()) {
            let gone = self.find(None, ids.swap_remove(at), 1).map(|(_, op)| &op.trace);
            if let Some(Trace::Superseded(earlier)) = gone {
                let new = Vec::from_iter(earlier.iter().filter(|id| !ids.contains(id)));
                ids.extend(new);
            }
        }
        ids
    }
}
