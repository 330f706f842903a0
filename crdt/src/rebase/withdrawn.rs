//! What is known of the operations that will never be applied.

use std::collections::{BTreeMap, BTreeSet};
use std::iter;

use compact_str::CompactString;

use super::Aliases;
use crate::PeerId;
use crate::counter::Footing;
use crate::id::{Anchor, Id};

/// The caller's number for the reason that operations were withdrawn.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Cause(pub u64);

/// The leaf of a tree whose text an id belongs to, since each has a clock of its own.
pub(crate) type Scope = Option<Id>;

/// The text or the list that an insertion is in.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Site {
    pub scope: Scope,
    /// The node of a document, where all share one clock.
    pub node: Option<Id>,
}

impl From<Scope> for Site {
    fn from(scope: Scope) -> Self {
        Self { scope, node: None }
    }
}

/// How many withdrawn insertions to search for a surviving neighbour. Beyond them, any earlier place will do.
const MOST_STEPS: usize = 256;

/// The withdrawn operations of one CRDT. After noting one, note again any that build on it.
#[derive(Clone, Debug, Default)]
pub struct Withdrawn {
    /// By their last ticks.
    ops: BTreeMap<(Scope, PeerId, u64), Op>,
    /// The withdrawn insertions and the later ones around them, by their origins and ids, with their last ids. Places
    /// are in the order of this tree, greater ids first.
    insertions: BTreeMap<(Site, Anchor, Id), Id>,
    ends: BTreeSet<(Scope, Id)>,
    pub(crate) fulfilled: Aliases,
    /// By element, the additions to a set that withdrawn removals were to end. Later operations could not name them.
    pub(crate) unremoved: BTreeMap<Vec<u8>, BTreeSet<Id>>,
    /// The keys of a document's maps that withdrawn operations were to leave free.
    pub(crate) unvacated: BTreeMap<(Option<Id>, CompactString), Cause>,
    /// The plain values that have been put there since. Each now hides what was to go.
    pub(crate) covers: BTreeMap<Id, Cause>,
    /// By a counter's additions: what there is in their place, once the withdrawn ones are left out.
    pub(crate) footings: BTreeMap<Id, Footing>,
}

#[derive(Clone, Debug)]
struct Op {
    first: u64,
    previous: u64,
    cause: Cause,
    trace: Trace,
    /// For an insertion: the surviving place that it was made after, however indirectly.
    anchor: Anchor,
    /// Whether it was made in the midst of withdrawn text.
    is_enclosed: bool,
    /// Whether its own delta has gone on right behind it.
    is_followed: bool,
}

/// What a withdrawn operation leaves for later ones to use in its place.
#[derive(Clone, Debug)]
pub(crate) enum Trace {
    Nothing,
    /// It made a place here.
    Place(Anchor),
    /// It took over from these operations.
    Superseded(Vec<Id>),
}

impl Withdrawn {
    /// Notes the `len` ticks from `id` on.
    pub(crate) fn add(
        &mut self,
        (site, id, len): (impl Into<Site>, Id, u32),
        previous: u64,
        cause: Cause,
        trace: Trace,
    ) {
        let site @ Site { scope, .. } = site.into();
        let (mut is_enclosed, mut anchor) = (false, Anchor::Edge);
        let trace = match trace {
            Trace::Place(origin) => {
                let origin = self.leftwards(scope, origin);
                (is_enclosed, anchor) =
                    (self.enclosing(scope, origin).is_some(), self.anchor(scope, origin));
                if let Anchor::After(origin) = origin
                    && let Some(before) = self.ops.get_mut(&(scope, origin.peer, origin.counter))
                {
                    before.is_followed |= before.cause == cause;
                }
                self.note_insertion(site, origin, id, len);
                Trace::Place(origin)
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

    /// Has the withdrawn operation `last` follow `previous` in its author's chain.
    pub(crate) fn relink(&mut self, last: Id, previous: u64) {
        let previous = self.previous(None, last.peer, previous);
        self.ops.entry((None, last.peer, last.counter)).and_modify(|op| op.previous = previous);
    }

    /// The point before a withdrawn place, as the point after whatever that place followed.
    fn leftwards(&self, scope: Scope, origin: Anchor) -> Anchor {
        let Anchor::Before(place) = origin else { return origin };
        match self.find(scope, place, 1) {
            Some((_, op)) if op.first < place.counter => {
                Anchor::After(Id::new(place.counter - 1, place.peer))
            }
            Some((_, &Op { trace: Trace::Place(origin), .. })) => origin,
            _ => origin,
        }
    }

    /// Why a point is in the midst of what one delta has inserted, if it is. The edge of that is not.
    pub(crate) fn enclosing(&self, scope: Scope, origin: Anchor) -> Option<Cause> {
        let place = self.leftwards(scope, origin).id()?;
        let (last, op) = self.find(scope, place, 1)?;
        (place.counter < last || op.is_followed || op.is_enclosed).then_some(op.cause)
    }

    fn anchor(&self, scope: Scope, mut origin: Anchor) -> Anchor {
        while let Some((_, op)) = origin.id().and_then(|place| self.find(scope, place, 1)) {
            origin = op.anchor;
        }
        origin
    }

    /// The same point, unless its neighbour is withdrawn and nothing stands for it by the operation `by`.
    pub(crate) fn surviving(&self, scope: Scope, point: Anchor, by: Id) -> Result<Anchor, Cause> {
        let neighbour = point.id().map(|place| self.target(scope, place, 1, by)).transpose()?;
        Ok(point.map(|place| neighbour.unwrap_or(place)))
    }

    fn note_insertion(&mut self, site: Site, origin: Anchor, id: Id, len: u32) {
        self.insertions.insert((site, origin, id), id.plus(len - 1));
        self.ends.insert((site.scope, id.plus(len - 1)));
    }

    /// The end of the oldest insertion at `origin` that has a counter above `after` and below `before`.
    fn oldest_at(&self, site: Site, origin: Anchor, after: u64, before: u64) -> Option<Id> {
        let from = Id::new(after.checked_add(1)?, PeerId::new(0));
        let ((.., id), last) =
            self.insertions.range((site, origin, from)..=(site, origin, Id::MAX)).next()?;
        (id.counter < before).then_some(*last)
    }

    /// Takes a surviving insertion of `len` places from `id` on, and returns what its origin now is.
    pub(crate) fn place(&mut self, site: Site, origin: Anchor, id: Id, len: u32) -> Anchor {
        let seen_from_left = self.leftwards(site.scope, origin);
        if self.oldest_at(site, seen_from_left, 0, u64::MAX).is_some()
            || matches!(seen_from_left, Anchor::After(end) if self.ends.contains(&(site.scope, end)))
        {
            self.note_insertion(site, seen_from_left, id, len);
        }
        self.locate(site, origin, id)
    }

    /// Where a point that the operation `by` names is among what survives.
    pub(crate) fn locate(&self, site: Site, mut point: Anchor, by: Id) -> Anchor {
        for _ in 0..MOST_STEPS {
            if let Ok(surviving) = self.surviving(site.scope, point, by) {
                return surviving;
            }
            let Anchor::After(place) = point else {
                point = self.leftwards(site.scope, point);
                continue;
            };
            let Some((_, &Op { first, trace: Trace::Place(origin), .. })) =
                self.find(site.scope, place, 1)
            else {
                break;
            };
            // What went between the withdrawn insertion and its origin ends with its own oldest follower.
            let between = self.oldest_at(site, origin, first, by.counter);
            let follower =
                |end: &Id| self.oldest_at(site, Anchor::After(*end), end.counter, by.counter);
            point = iter::successors(between, follower).last().map_or(origin, Anchor::After);
        }
        self.anchor(site.scope, point)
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
