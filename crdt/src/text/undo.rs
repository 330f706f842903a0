//! Taking back local edits, and leaving those of others.

use std::collections::VecDeque;

use super::delta::{Action, Op};
use super::order::Piece;
use super::patch::Extent;
use super::{Direction, Span, Text, TextDelta, TextPatch, Unit};
use crate::id::{Anchor, Id};
use crate::rebase::{Aliases, Scope};
use crate::revert::Revert;
use crate::{Crdt, EditError};

/// The latest local edits of one [`Text`], in steps that can be undone and redone.
///
/// Undoing is an edit like any other, so do it inside [`record`](Crdt::record) to send it. It
/// deletes what is left of the step's insertions, and inserts what the step deleted where that
/// stood, even if another peer has deleted it too.
///
/// ```
/// # use syncline_crdt::{Crdt, PeerId, Text, UndoHistory, Unit};
/// let mut ada = Text::new(PeerId::new(1));
/// let mut history = UndoHistory::new(100);
/// history.edit(&mut ada, |text| text.insert(0, "tea, milk"))?;
///
/// let mut bob = ada.fork(PeerId::new(2));
/// bob.insert(5, "oats")?;
/// ada.merge(&bob)?;
///
/// history.undo(&mut ada, Unit::Scalar)?;
/// assert_eq!(ada.to_string(), "oats");
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug)]
pub struct UndoHistory {
    limit: usize,
    done: VecDeque<TextStep>,
    undone: VecDeque<TextStep>,
    copies: Aliases,
}

/// The net effect of some edits. It goes by id and keeps deleted text, so it outlives a snapshot.
#[derive(Clone, Debug, Default)]
pub struct TextStep {
    inserted: Vec<Ids>,
    pub(super) deleted: Vec<(Ids, String)>,
}

/// Characters with consecutive ids.
#[derive(Clone, Copy, Debug)]
pub(super) struct Ids {
    pub first: Id,
    pub len: u32,
}

impl UndoHistory {
    /// A history that keeps the latest `limit` steps.
    pub fn new(limit: usize) -> Self {
        Self {
            limit,
            done: VecDeque::new(),
            undone: VecDeque::new(),
            copies: Aliases::for_copies(),
        }
    }

    /// Runs `edit`, and makes its local edits one step. A new step ends the chance to redo.
    pub fn edit<R>(&mut self, text: &mut Text, edit: impl FnOnce(&mut Text) -> R) -> R {
        let (result, step) = text.observe(edit);
        if !step.is_empty() {
            self.undone.clear();
            self.done.push_back(step);
            self.done.drain(..self.done.len().saturating_sub(self.limit));
        }
        result
    }

    /// Whether there is a step to undo.
    pub fn can_undo(&self) -> bool {
        !self.done.is_empty()
    }

    /// Whether there is a step to redo.
    pub fn can_redo(&self) -> bool {
        !self.undone.is_empty()
    }

    /// Takes back the latest step that still has an effect, and tells how the text changed,
    /// counting in `unit`. There are no patches if there is no such step.
    pub fn undo(&mut self, text: &mut Text, unit: Unit) -> Result<Vec<TextPatch>, EditError> {
        revert_latest(&mut self.done, &mut self.undone, &mut self.copies, text, unit)
    }

    /// Takes back the latest [`undo`](Self::undo), in the same way.
    pub fn redo(&mut self, text: &mut Text, unit: Unit) -> Result<Vec<TextPatch>, EditError> {
        revert_latest(&mut self.undone, &mut self.done, &mut self.copies, text, unit)
    }
}

/// Reverts the latest effective step of `from`, and adds the step that this makes to `to`.
fn revert_latest(
    from: &mut VecDeque<TextStep>,
    to: &mut VecDeque<TextStep>,
    copies: &mut Aliases,
    text: &mut Text,
    unit: Unit,
) -> Result<Vec<TextPatch>, EditError> {
    let before = Extent::of(&text.history);
    while let Some(step) = from.back() {
        let (reverted, inverse) = text.observe(|text| text.revert(step, copies));
        reverted?;
        from.pop_back();
        if !inverse.is_empty() {
            to.push_back(inverse);
            break;
        }
    }
    Ok(text.patches_since(before, unit))
}

impl Revert for Text {
    type Step = TextStep;

    fn observe<R>(&mut self, edit: impl FnOnce(&mut Self) -> R) -> (R, TextStep) {
        let (result, delta) = self.record(edit);
        (result, TextStep::of(&delta, self))
    }

    fn revert(&mut self, step: &TextStep, copies: &mut Aliases) -> Result<(), EditError> {
        step.revert(self, None, copies)
    }
}

impl TextStep {
    /// What a local delta, which `text` has just made, has done.
    pub(crate) fn of(delta: &TextDelta, text: &Text) -> Self {
        let (mut step, start) = (Self::default(), delta.ops.first().map_or(0, |op| op.id.counter));
        for op in &delta.ops {
            match op.action {
                Action::Insert { .. } => step.inserted.push(Ids { first: op.id, len: op.len }),
                Action::Delete { target, .. } => {
                    // What the step itself inserted was not there before it.
                    let older = start.saturating_sub(target.counter).min(op.len.into()) as u32;
                    let len = if target.peer == op.id.peer { older } else { op.len };
                    step.deleted.extend(text.history.spans(target, len).filter_map(|span| {
                        Some((text.ids_of(span), text.history.text(span)?.to_owned()))
                    }));
                }
                _ => {}
            }
        }
        step
    }

    fn is_empty(&self) -> bool {
        self.inserted.is_empty() && self.deleted.is_empty()
    }

    pub(crate) fn revert(
        &self,
        text: &mut Text,
        scope: Scope,
        copies: &mut Aliases,
    ) -> Result<(), EditError> {
        let inserted =
            self.inserted.iter().flat_map(|ids| copies.of_each(scope, ids.first, ids.len));
        let inserted = inserted.flat_map(|(first, len)| text.pieces_of(Ids { first, len }));
        let doomed: Vec<_> = inserted.filter(|piece| piece.is_visible()).map(Piece::span).collect();
        let restored = self.deleted.iter().map(|(ids, _)| ids.len);
        let ticks = doomed.iter().map(|span| span.len).chain(restored).map(|len| len as usize);
        text.check_room(ticks.sum(), self.deleted.iter().map(|(_, old)| old.len()).sum())?;

        for span in doomed {
            let target = text.history.id(span.start);
            text.act(span.len, Action::Delete { target, direction: Direction::Forward });
        }
        for (old, copy) in self.deleted.iter().flat_map(|(ids, old)| text.restore(*ids, old)) {
            copies.add(scope, old.first, copy, old.len);
        }
        Ok(())
    }
}

impl Text {
    pub(super) fn ids_of(&self, span: Span) -> Ids {
        Ids { first: self.history.id(span.start), len: span.len }
    }

    pub(super) fn pieces_of(&self, ids: Ids) -> impl Iterator<Item = Piece> {
        self.history.spans(ids.first, ids.len).flat_map(|span| self.order.pieces_of(span))
    }

    /// Inserts a copy of each hidden piece of `ids` right after it. Going by position instead
    /// would lose the order among neighbours that are still hidden.
    fn restore(&mut self, ids: Ids, old: &str) -> Vec<(Ids, Id)> {
        let pieces: Vec<_> = self.pieces_of(ids).collect();
        let mut letters = old.chars();
        let mut copies = Vec::new();
        for piece in pieces {
            let text = letters.by_ref().take(piece.len() as usize).collect();
            let part = self.ids_of(piece.span());
            if !piece.is_visible() {
                let origin = Anchor::After(part.first.plus(part.len - 1));
                copies.push((part, self.act(part.len, Action::Insert { origin, text })));
            }
        }
        copies
    }

    /// Makes a local operation that names its characters by id, and returns its own id.
    fn act(&mut self, len: u32, action: Action) -> Id {
        let id = self.history.next_id();
        self.merge_checked(&Op { id, len, previous: self.history.last_of(id.peer), action });
        id
    }
}
