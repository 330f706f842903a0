//! Applying remote operations.

use super::delta::{Action, Mark, Op};
use super::{Direction, Place, Span, Text, check};
use crate::id::{Anchor, Id};

impl Text {
    /// Applies `op` if it is its author's next and names characters of one known run, and tells
    /// whether it did. Nearly every keystroke is like that, and needs no separate check.
    #[inline]
    pub(super) fn merge_if_plain(&mut self, op: &Op) -> bool {
        let is_next = |text: &Self| op.previous == text.history.last_of(op.id.peer);
        match op.action {
            Action::Insert { origin: Anchor::After(origin), ref text }
                if self.history.has_room_for(text.len()) =>
            {
                if let Some(span) = self.history.continue_run(op, origin, text) {
                    // Nothing has been inserted since the origin was, so nothing is in the way.
                    let origin = Place { offset: span.start.offset - 1, ..span.start };
                    let gap = self.order.gap_after(Some(origin));
                    self.order.insert(gap, span, &self.history);
                    return true;
                }
                let found = self.find(origin).filter(|_| is_next(self));
                found.map(|origin| self.merge_insertion(op, Some(origin.start), text)).is_some()
            }
            Action::Delete { target, direction } => {
                let found = self.find(target).filter(|rest| rest.len >= op.len && is_next(self));
                found.map(|rest| self.merge_deletion(op, rest, direction)).is_some()
            }
            _ => false,
        }
    }

    /// Applies `ops` if they are one author's next and name only characters that are here already,
    /// and tells whether it did. A transaction is nearly always like that: each character is then
    /// looked up once, for both the check and the merge.
    pub(super) fn merge_all_if_plain(&mut self, ops: &[Op]) -> bool {
        let Some(anchors) = check::plain_anchors(&self.history, ops) else { return false };
        for (op, anchor) in ops.iter().zip(anchors) {
            match &op.action {
                Action::Insert { text, .. } => self.merge_insertion(op, Some(anchor.start), text),
                &Action::Delete { direction, .. } => self.merge_deletion(op, anchor, direction),
                _ => unreachable!("only insertions and deletions are plain"),
            }
        }
        true
    }

    /// Applies an operation that has passed the check.
    pub(super) fn merge_checked(&mut self, op: &Op) {
        let Some(op) = op.after(self.history.last_of(op.id.peer)) else { return };
        match &op.action {
            Action::Insert { origin, text } => {
                let origin = self.place_of(*origin);
                self.merge_insertion(&op, origin, text);
            }
            Action::InsertBlank { origin } => self.merge_blank(&op, *origin),
            Action::Collected => {
                // The clock moves, and a run cannot span a gap in the counters.
                self.order.drop_caret();
                self.history.note_collected(op.id);
            }
            Action::Mark(mark) => self.merge_mark(op.id, Mark::clone(mark)),
            &Action::Delete { target, direction } => {
                self.merge_deletion(&op, self.find_checked(target), direction)
            }
        }
    }

    pub(super) fn merge_mark(&mut self, id: Id, mark: Mark) {
        self.order.drop_caret();
        self.history.add_mark(id, mark);
    }

    /// What an insertion at `origin` goes after.
    fn place_of(&mut self, origin: Anchor) -> Option<Place> {
        let neighbour = self.find_checked(origin.id()?).start;
        Some(if let Anchor::Before(_) = origin { self.handle_of(neighbour) } else { neighbour })
    }

    fn merge_insertion(&mut self, op: &Op, origin: Option<Place>, text: &str) {
        let after_origin = self.order.gap_after(origin);
        let further = self.order.skip_greater(after_origin, op.id, &self.history);
        let span = self.history.insert(op.id, origin, text, op.len, further.is_none());
        self.order.insert(further.unwrap_or(after_origin), span, &self.history);
    }

    /// The characters show until a later operation of the same delta deletes them.
    #[cold]
    fn merge_blank(&mut self, op: &Op, origin: Anchor) {
        let origin = self.place_of(origin);
        let after_origin = self.order.gap_after(origin);
        let further = self.order.skip_greater(after_origin, op.id, &self.history);
        let span = self.history.insert_blank(op.id, origin, op.len);
        self.order.insert(further.unwrap_or(after_origin), span, &self.history);
    }

    /// `rest` is the first character that `op` deletes, and what follows it in its run.
    fn merge_deletion(&mut self, op: &Op, mut rest: Span, direction: Direction) {
        let target = self.history.id(rest.start);
        let (mut done, mut late, logged) = (0, false, self.history.deletions.len());
        while done < op.len {
            if rest.len == 0 {
                rest = self.find_checked(target.plus(done));
            }
            let wanted = Span { len: rest.len.min(op.len - done), ..rest };
            let (len, was_visible) = self.order.hide_start_of(wanted, &self.history);
            if was_visible {
                let id = op.id.plus(direction.first_tick(op.len, done, len));
                self.history.delete(id, Span { len, ..rest }, direction);
            }
            late |= !was_visible;
            done += len;
            rest = Span { start: rest.start.plus(len), len: rest.len - len };
        }
        if direction == Direction::Backward {
            self.history.deletions.reverse_from(logged);
        }
        if late {
            self.history.delete_late(op.clone());
        }
    }

    /// The character with this id and the rest of its run. It is seldom far from the last edit.
    #[inline]
    fn find(&self, id: Id) -> Option<Span> {
        let near = self.order.recent_runs().find_map(|run| self.history.find_in(run, id));
        near.or_else(|| self.history.find(id))
    }

    fn find_checked(&self, id: Id) -> Span {
        self.find(id).expect("the check found every character that the delta names")
    }
}
