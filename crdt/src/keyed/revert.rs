//! Taking back writes to sets and registers, where nobody else has written since.

use std::hash::Hash;

use super::parts::Piece;
use super::{LwwRegister, OrSet};
use crate::rebase::Aliases;
use crate::revert::Revert;
use crate::{Crdt, EditError, Element, PeerId, Stamp};

/// The elements that have come (`true`) or gone.
#[derive(Clone, Debug)]
pub struct SetStep<T>(PeerId, Vec<(T, bool)>);

impl<T> SetStep<T> {
    /// Each of them.
    pub fn elements(&self) -> impl Iterator<Item = &T> {
        self.1.iter().map(|(element, _)| element)
    }
}

impl<T: Element + Eq + Hash> Revert for OrSet<T> {
    type Step = SetStep<T>;

    fn observe<R>(&mut self, edit: impl FnOnce(&mut Self) -> R) -> (R, SetStep<T>) {
        let (result, delta) = self.record(edit);
        let changes = delta.0.into_iter().filter_map(|piece| match piece {
            Piece::Op(op) if op.value.is_some() == op.supersedes.is_empty() => {
                Some((op.key, op.value.is_some()))
            }
            _ => None,
        });
        (result, SetStep(self.peer(), changes.collect()))
    }

    fn revert(
        &mut self,
        SetStep(author, changes): &SetStep<T>,
        _: &mut Aliases,
    ) -> Result<(), EditError> {
        for (element, has_come) in changes.iter().rev() {
            let is_own =
                self.0.writes(element).all(|(id, ())| [*author, self.peer()].contains(&id.peer));
            match (has_come, self.contains(element)) {
                (true, true) if is_own => _ = self.remove(element)?,
                (false, false) => _ = self.insert(element.clone())?,
                _ => {}
            }
        }
        Ok(())
    }
}

/// A write, and the value before it.
#[derive(Clone, Debug)]
pub struct RegisterStep<T> {
    before: T,
    after: Option<(T, Stamp)>,
}

/// A register cannot be unwritten, so undoing its first write leaves the default value.
impl<T: Element + Default + PartialEq> Revert for LwwRegister<T> {
    type Step = RegisterStep<T>;

    fn observe<R>(&mut self, edit: impl FnOnce(&mut Self) -> R) -> (R, RegisterStep<T>) {
        let (before, result) = (self.get().cloned().unwrap_or_default(), edit(self));
        let after = self.get().cloned().zip(self.stamp()).filter(|(after, _)| *after != before);
        (result, RegisterStep { before, after })
    }

    fn revert(&mut self, step: &RegisterStep<T>, _: &mut Aliases) -> Result<(), EditError> {
        let Some((after, stamp)) = &step.after else { return Ok(()) };
        let is_own = self.stamp().is_some_and(|now| [stamp.peer, self.peer()].contains(&now.peer));
        // With the write's own stamp, it loses to a later write that has yet to arrive.
        if is_own && self.get() == Some(after) {
            self.set(step.before.clone(), *stamp)
        } else {
            Ok(())
        }
    }

    fn inherit(later: &mut RegisterStep<T>, withdrawn: &RegisterStep<T>) {
        if withdrawn.after.as_ref().is_some_and(|(after, _)| *after == later.before) {
            later.before = withdrawn.before.clone();
        }
    }
}
