//! Rebasing and reissuing a text's deltas.

use super::delta::{Action, Mark, Op, Ops};
use super::{Direction, Text, TextDelta};
use crate::Crdt;
use crate::id::{Anchor, Id};
use crate::rebase::{Aliases, Cause, Rebase, Scope, Site, Trace, Withdrawn};

impl Rebase for Text {
    const HAS_PARTS: bool = true;

    fn has_passed(&self, delta: &TextDelta) -> bool {
        delta.ops.iter().any(|op| op.id.counter <= self.history.last_of(op.id.peer))
    }

    fn withdraw(delta: &TextDelta, _: i128, cause: Cause, withdrawn: &mut Withdrawn) {
        delta.withdraw(Site::default(), cause, withdrawn);
    }

    fn rebase(delta: &mut TextDelta, _: i128, withdrawn: &mut Withdrawn) -> Result<(), Cause> {
        delta.rebase(Site::default(), withdrawn)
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

    pub(crate) fn withdraw(&self, site: Site, cause: Cause, withdrawn: &mut Withdrawn) {
        for op in &self.ops {
            let trace = match op.action {
                Action::Insert { origin, .. } => Trace::Place(origin),
                _ => Trace::Nothing,
            };
            withdrawn.add((site, op.id, op.len), op.previous, cause, trace);
        }
    }

    pub(crate) fn rebase(&mut self, site: Site, withdrawn: &mut Withdrawn) -> Result<(), Cause> {
        let scope = site.scope;
        for Op { id, len, previous, action } in &mut self.ops {
            *previous = withdrawn.previous(scope, id.peer, *previous);
            match action {
                Action::Delete { target, .. } => {
                    *target = withdrawn.target(scope, *target, *len, *id)?
                }
                Action::Insert { origin, .. } => {
                    if withdrawn.surviving(scope, *origin, *id).is_err() {
                        withdrawn.enclosing(scope, *origin).map_or(Ok(()), Err)?;
                    }
                    *origin = withdrawn.place(site, *origin, *id, *len);
                }
                Action::Mark(mark) => mark.rebase(site, *id, withdrawn)?,
                _ => {}
            }
        }
        Ok(())
    }

    /// The same edits as the operations that follow `clock`, by an author whose latest counter is `previous`.
    pub(super) fn reissued(
        &self,
        scope: Scope,
        mut clock: Id,
        mut previous: u64,
        aliases: &mut Aliases,
    ) -> Option<Self> {
        let (mut ops, before) = (Ops::new(), clock);
        let mut push = |len: u32, action| {
            let id = Id::new(clock.counter.checked_add(1)?, clock.peer);
            clock.counter = clock.counter.checked_add(len.into())?;
            let previous = std::mem::replace(&mut previous, clock.counter);
            ops.push(Op { id, len, previous, action });
            Some(id)
        };
        for op in &self.ops {
            let renamed = |point: Anchor| point.map(|id| aliases.of(scope, id));
            match &op.action {
                Action::Insert { origin, text } => {
                    let origin = aliases.of_origin(scope, *origin, before);
                    let id = push(op.len, Action::Insert { origin, text: text.clone() })?;
                    aliases.add(scope, op.id, id, op.len);
                }
                Action::Delete { target, .. } => {
                    for (target, len) in aliases.of_each(scope, *target, op.len) {
                        push(len, Action::Delete { target, direction: Direction::Forward })?;
                    }
                }
                Action::Mark(mark) => {
                    let (start, end, style) =
                        (renamed(mark.start), renamed(mark.end), mark.style.clone());
                    push(1, Action::Mark(Box::new(Mark { start, end, style })))?;
                }
                _ => return None,
            }
        }
        Some(Self { ops })
    }
}

impl Mark {
    /// An edge on withdrawn text moves to where that stood. It fails if the mark was on such text alone.
    fn rebase(&mut self, site: Site, id: Id, withdrawn: &Withdrawn) -> Result<(), Cause> {
        let edges = [self.start, self.end];
        let [first, last] = edges.map(|edge| withdrawn.surviving(site.scope, edge, id));
        let [start, end] = edges.map(|edge| withdrawn.locate(site, edge, id));
        let is_empty = match (first, last) {
            (Err(_), Err(_)) => start == end || self.character().is_some(),
            _ => false,
        };
        if is_empty || end == Anchor::Edge {
            last?;
        }
        (self.start, self.end) = (start, end);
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
        let (clock, previous) =
            (Id::new(self.clock(), self.peer()), self.history.last_of(self.peer()));
        delta.reissued(scope, clock, previous, aliases).filter(|delta| self.check(delta).is_ok())
    }
}
