//! Rebasing and reissuing a text's deltas.

use super::delta::{Action, Op, Ops};
use super::{Direction, Text, TextDelta};
use crate::Crdt;
use crate::id::Id;
use crate::rebase::{Aliases, Cause, Rebase, Scope, Trace, Withdrawn};

impl Rebase for Text {
    const HAS_PARTS: bool = true;

    fn withdraw(delta: &TextDelta, _: i128, cause: Cause, withdrawn: &mut Withdrawn) {
        delta.withdraw(None, cause, withdrawn);
    }

    fn rebase(delta: &mut TextDelta, _: i128, withdrawn: &mut Withdrawn) -> Result<(), Cause> {
        delta.rebase(None, withdrawn)
    }

    fn fulfil(predicted: &TextDelta, real: &TextDelta, withdrawn: &mut Withdrawn) {
        let pairs = predicted.insertions().zip(real.insertions());
        for ((predicted, _), (real, _)) in pairs.take_while(|(one, other)| one.1 == other.1) {
            withdrawn.fulfilled.add(None, predicted.id, real.id, real.len);
        }
    }

    fn reissue(&self, delta: &TextDelta, aliases: &mut Aliases) -> Option<TextDelta> {
        self.reissue_in(None, delta, aliases)
    }
}

impl TextDelta {
    fn insertions(&self) -> impl Iterator<Item = (&Op, &str)> {
        self.ops.iter().filter_map(|op| {
            if let Action::Insert { text, .. } = &op.action { Some((op, &**text)) } else { None }
        })
    }

    pub(crate) fn withdraw(&self, scope: Scope, cause: Cause, withdrawn: &mut Withdrawn) {
        for op in &self.ops {
            let trace = match op.action {
                Action::Insert { origin, .. } => Trace::Place(origin),
                _ => Trace::Nothing,
            };
            withdrawn.add((scope, op.id, op.len), op.previous, cause, trace);
        }
    }

    pub(crate) fn rebase(&mut self, scope: Scope, withdrawn: &mut Withdrawn) -> Result<(), Cause> {
        for Op { id, len, previous, action } in &mut self.ops {
            *previous = withdrawn.previous(scope, id.peer, *previous);
            match action {
                Action::Delete { target, .. } => {
                    *target = withdrawn.target(scope, *target, *len, *id)?
                }
                Action::Insert { origin, .. } => {
                    if let Some(old) =
                        origin.filter(|old| withdrawn.target(scope, *old, 1, *id).is_err())
                    {
                        withdrawn.enclosing(scope, old).map_or(Ok(()), Err)?;
                    }
                    *origin = withdrawn.place(scope, *origin, *id, *len);
                }
                _ => {}
            }
        }
        Ok(())
    }
}

impl Text {
    pub(crate) fn reissue_in(
        &self,
        scope: Scope,
        delta: &TextDelta,
        aliases: &mut Aliases,
    ) -> Option<TextDelta> {
        let (peer, mut clock) = (self.peer(), self.clock());
        let (mut ops, mut previous) = (Ops::new(), self.history.last_of(peer));
        let mut push = |len: u32, action| {
            let id = Id::new(clock.checked_add(1)?, peer);
            clock = clock.checked_add(len.into())?;
            ops.push(Op { id, len, previous: std::mem::replace(&mut previous, clock), action });
            Some(id)
        };
        for op in &delta.ops {
            match &op.action {
                Action::Insert { origin, text } => {
                    let origin = origin.map(|origin| aliases.of(scope, origin));
                    let id = push(op.len, Action::Insert { origin, text: text.clone() })?;
                    aliases.add(scope, op.id, id, op.len);
                }
                Action::Delete { target, .. } => {
                    let mut done = 0;
                    while done < op.len {
                        let (target, len) =
                            aliases.of_range(scope, target.plus(done), op.len - done);
                        push(len, Action::Delete { target, direction: Direction::Forward })?;
                        done += len;
                    }
                }
                _ => return None,
            }
        }
        Some(TextDelta { ops }).filter(|delta| self.check(delta).is_ok())
    }
}
