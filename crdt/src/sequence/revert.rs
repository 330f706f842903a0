//! Taking back a list's edits, item by item.

use super::log::Place;
use super::op::{Action, Op};
use super::{ItemId, Sequence};
use crate::id::Id;
use crate::rebase::Aliases;
use crate::revert::Revert;
use crate::{EditError, Element};

/// A local operation, with its item's slot and value before it.
#[derive(Clone, Debug)]
pub struct Change<T> {
    op: Op<T>,
    before: Option<(Id, T)>,
}

impl<T: Element> Sequence<T> {
    /// Call it before `op` is made.
    pub(super) fn note_change(&mut self, op: &Op<T>, item: Option<Place>) {
        if self.changes.is_some() && op.id.peer == self.peer {
            let before = item.and_then(|item| {
                Some((self.slots.id(self.state(item).current), self.value_of(item)?.clone()))
            });
            self.changes.get_or_insert_default().push(Change { op: op.clone(), before });
        }
    }

    fn take_back(
        &mut self,
        Change { op, before }: &Change<T>,
        copies: &mut Aliases,
    ) -> Result<(), EditError> {
        let id = copies.of(None, op.action.item().unwrap_or(op.id));
        let index = self.index_of(ItemId(id));
        let (Some(item), next) = (self.log.find(id), self.clock.saturating_add(1)) else {
            return Ok(());
        };
        let (next, state) = (Id::new(next, self.peer), self.state(item));
        let is_own = state
            .value
            .is_some_and(|write| [op.id.peer, self.peer].contains(&self.log.id(write).peer));
        let stands =
            is_own && self.value_of(item).map(T::to_bytes) == op.value.as_ref().map(T::to_bytes);
        let slot = before.as_ref().and_then(|(slot, _)| self.log.find(*slot));
        let origin = slot.map(|maker| self.log.id(maker));
        let slot = slot.map(|maker| self.log.get(maker).slot);
        match (op.action, before, index) {
            (Action::Insert { .. }, _, Some(index)) if stands => self.remove(index),
            (Action::Replace { .. }, Some((_, old)), Some(index)) if stands => {
                self.replace(index, old.clone())
            }
            (Action::Move { .. }, Some((old, _)), Some(_))
                if slot.is_some() && self.slots.id(state.current) == copies.of(None, op.id) =>
            {
                // The slot that an insertion made has the item's own id, which stays.
                if self.log.find(*old).is_some_and(|maker| self.log.get(maker).item != maker) {
                    copies.add(None, copies.of(None, *old), next, 1);
                }
                self.edit(Action::Move { item: id, origin }, Some(item), slot, None)
            }
            (Action::Remove { .. }, Some((old, value)), None) => {
                [id, copies.of(None, *old)]
                    .into_iter()
                    .for_each(|gone| copies.add(None, gone, next, 1));
                self.edit(Action::Insert { origin }, None, slot, Some(value.clone()))
            }
            _ => Ok(()),
        }
    }
}

/// A removal is final, so an item comes back with a new id.
impl<T: Element> Revert for Sequence<T> {
    type Step = Vec<Change<T>>;

    fn observe<R>(&mut self, edit: impl FnOnce(&mut Self) -> R) -> (R, Self::Step) {
        self.changes = Some(Vec::new());
        (edit(self), self.changes.take().unwrap_or_default())
    }

    fn revert(&mut self, step: &Self::Step, copies: &mut Aliases) -> Result<(), EditError> {
        step.iter().rev().try_for_each(|change| self.take_back(change, copies))
    }

    fn inherit(later: &mut Self::Step, withdrawn: &Self::Step) {
        for Change { op, before } in later {
            for gone in
                withdrawn.iter().rev().filter(|gone| gone.op.action.item() == op.action.item())
            {
                let (Some((slot, value)), Some((earlier_slot, earlier))) =
                    (&mut *before, &gone.before)
                else {
                    continue;
                };
                if *slot == gone.op.id {
                    *slot = *earlier_slot;
                }
                if gone.op.value.as_ref().map(T::to_bytes) == Some(value.to_bytes()) {
                    *value = earlier.clone();
                }
            }
        }
    }
}
