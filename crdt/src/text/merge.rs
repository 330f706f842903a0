//! Applying remote operations that have passed the check.

use super::delta::{Action, Op};
use super::{Direction, Span, Text};
use crate::id::Id;

impl Text {
    pub(super) fn merge_checked(&mut self, op: &Op) {
        let Some(op) = op.after(self.history.last_of(op.id.peer)) else { return };
        match &op.action {
            Action::Insert { origin, text } => self.merge_insertion(&op, *origin, text),
            Action::InsertBlank { origin } => self.merge_blank(&op, *origin),
            Action::Collected => self.history.note_collected(op.id),
            &Action::Delete { target, direction } => self.merge_deletion(&op, target, direction),
        }
    }

    fn merge_insertion(&mut self, op: &Op, origin: Option<Id>, text: &str) {
        let origin = origin.map(|origin| self.find_checked(origin).start);
        let after_origin = self.order.gap_after(origin);
        let further = self.order.skip_greater(after_origin, op.id, &self.history);
        let span = self.history.insert(op.id, origin, text, op.len, further.is_none());
        self.order.insert(further.unwrap_or(after_origin), span, &self.history);
    }

    /// The characters show until a later operation of the same delta deletes them.
    #[cold]
    fn merge_blank(&mut self, op: &Op, origin: Option<Id>) {
        let origin = origin.map(|origin| self.find_checked(origin).start);
        let after_origin = self.order.gap_after(origin);
        let further = self.order.skip_greater(after_origin, op.id, &self.history);
        let span = self.history.insert_blank(op.id, origin, op.len);
        self.order.insert(further.unwrap_or(after_origin), span, &self.history);
    }

    fn merge_deletion(&mut self, op: &Op, target: Id, direction: Direction) {
        let (mut done, mut late) = (0, false);
        while done < op.len {
            let rest = self.find_checked(target.plus(done));
            let wanted = Span { len: rest.len.min(op.len - done), ..rest };
            let (len, was_visible) = self.order.hide_start_of(wanted, &self.history);
            if was_visible {
                let id = op.id.plus(direction.first_tick(op.len, done, len));
                self.history.delete(id, Span { len, ..rest }, direction);
            }
            late |= !was_visible;
            done += len;
        }
        if late {
            self.history.delete_late(op.clone());
        }
    }

    fn find_checked(&self, id: Id) -> Span {
        self.history.find(id).expect("the check found every character that the delta names")
    }
}
