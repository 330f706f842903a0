//! Rebasing and reissuing a sequence's deltas.

use super::op::{Action, Op};
use super::{ItemId, Sequence, SequenceDelta};
use crate::id::Id;
use crate::rebase::{Aliases, Cause, Rebase, Site, Trace, Withdrawn};
use crate::{Crdt, Element};

/// An item is whole in itself, so one that was put between two withdrawn ones survives.
impl<T: Element> Rebase for Sequence<T> {
    const HAS_PARTS: bool = true;

    fn has_passed(&self, delta: &SequenceDelta<T>) -> bool {
        delta.0.iter().any(|op| op.id.counter <= self.log.latest(op.id.peer))
    }

    fn withdraw(delta: &SequenceDelta<T>, _: i128, cause: Cause, withdrawn: &mut Withdrawn) {
        for op in &delta.0 {
            let trace =
                op.action.origin().map_or(Trace::Nothing, |origin| Trace::Place(origin.into()));
            withdrawn.add((None, op.id, 1), op.previous, cause, trace);
        }
    }

    fn rebase(
        delta: &mut SequenceDelta<T>,
        _: i128,
        withdrawn: &mut Withdrawn,
    ) -> Result<(), Cause> {
        for Op { id, previous, action, .. } in &mut delta.0 {
            *previous = withdrawn.previous(None, id.peer, *previous);
            let item =
                action.item().map(|item| withdrawn.target(None, item, 1, *id)).transpose()?;
            let origin = action
                .origin()
                .and_then(|origin| withdrawn.place(Site::default(), origin.into(), *id, 1).id());
            *action = action.naming(item, origin);
        }
        Ok(())
    }

    fn fulfil(predicted: &SequenceDelta<T>, real: &SequenceDelta<T>, withdrawn: &mut Withdrawn) {
        let is_insertion = |op: &&Op<T>| op.action.item().is_none();
        let [predicted, real] = [predicted, real].map(|delta| delta.0.iter().filter(is_insertion));
        // A hub often fills in what the prediction could only guess, so the values need not agree.
        if predicted.clone().count() == real.clone().count() {
            predicted
                .zip(real)
                .for_each(|(one, other)| withdrawn.fulfilled.add(None, one.id, other.id, 1));
        }
    }

    fn reissue(&self, delta: &SequenceDelta<T>, aliases: &mut Aliases) -> Option<SequenceDelta<T>> {
        let (mut ops, mut previous) = (Vec::new(), self.log.latest(self.peer));
        for (op, ticks) in delta.0.iter().zip(1..) {
            let id = Id::new(self.clock.checked_add(ticks)?, self.peer);
            let item = op.action.item().map(|id| aliases.of(None, id));
            let before = Id::new(self.clock, self.peer);
            let origin = aliases.of_origin(None, op.action.origin().flatten().into(), before).id();
            let is_removed =
                |item: Id| item.counter <= self.clock && self.index_of(ItemId(item)).is_none();
            if item.is_some_and(is_removed) && !matches!(op.action, Action::Remove { .. }) {
                return None;
            }
            if op.action.origin().is_some() {
                aliases.add(None, op.id, id, 1);
            }
            let previous = std::mem::replace(&mut previous, id.counter);
            ops.push(Op { id, previous, action: op.action.naming(item, origin), ..op.clone() });
        }
        Some(SequenceDelta(ops)).filter(|delta| self.check(delta).is_ok())
    }
}

impl Action {
    /// The same action on another item, after another slot.
    fn naming(self, item: Option<Id>, origin: Option<Id>) -> Self {
        match (self, item) {
            (Self::Move { .. }, Some(item)) => Self::Move { item, origin },
            (Self::Replace { .. }, Some(item)) => Self::Replace { item },
            (Self::Remove { .. }, Some(item)) => Self::Remove { item },
            _ => Self::Insert { origin },
        }
    }
}
