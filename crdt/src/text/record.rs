//! Reading local edits back out of the history, as a delta.

use super::delta::{Action, Op, Ops, TextDelta, keystroke};
use super::history::Deletion;
use super::{Direction, History, Place, Span, since};
use crate::id::{Anchor, Id};

/// The end of the history at some moment.
#[derive(Clone, Copy)]
pub(super) struct Start {
    /// The counter of the latest local operation.
    last: u64,
    /// How many entries there were. The latest of each kind may still grow.
    runs: usize,
    deletions: usize,
}

impl Start {
    #[inline]
    pub fn new(history: &History) -> Self {
        Self {
            last: history.last_of(history.peer()),
            runs: history.runs.len(),
            deletions: history.deletions.len(),
        }
    }

    /// The local operations made since then, in order.
    #[inline(always)]
    pub fn local_edits(self, history: &History) -> TextDelta {
        let end = Id::new(history.last_of(history.peer()), history.peer());
        let holds_all = |first: Id, len: u32| {
            first.plus(len - 1) == end && (first.counter - 1..end.counter).contains(&self.last)
        };
        // Most edits are the tail of the latest run or deletion, and need no search and no merge.
        if let Some(run) = history.runs.last()
            && holds_all(run.id, run.len)
        {
            // The latest run ends where the content does.
            if end.counter - self.last == 1
                && run.len > 1
                && run.content().is_some()
                && let Some(byte) = history.content.last_ascii()
            {
                let origin = Anchor::After(Id::new(self.last, end.peer));
                let action = Action::Insert { origin, text: keystroke(byte) };
                return TextDelta::of(Op { id: end, len: 1, previous: self.last, action });
            }
            if let Some(op) = self.insertion(history.runs.len() - 1, history) {
                return TextDelta::of(op);
            }
        }
        if let Some(deletion) = history.deletions.last()
            && holds_all(deletion.id, deletion.target.len)
        {
            return TextDelta::of(self.deletion(deletion, history));
        }
        TextDelta { ops: Ops::from_vec(self.with_marks(end.counter, history)) }
    }

    #[inline(never)]
    fn with_marks(self, end: u64, history: &History) -> Vec<Op> {
        let mut ops = self.collect(end, history);
        if history.marks.is_empty() {
            return ops;
        }
        let others = ops.len();
        ops.extend(history.marks_after(history.peer(), self.last));
        if ops.len() == others { ops } else { since::chained(ops, |_| self.last) }
    }

    /// Merges the local insertions and deletions up to the counter `end` into one list.
    fn collect(mut self, end: u64, history: &History) -> Vec<Op> {
        if end <= self.last {
            return Vec::new();
        }
        let (peer, runs) = (history.peer(), &history.runs);
        let mut run = self.runs.saturating_sub(1);
        // The edit may have replaced the whole text by one with a shorter history.
        let deletion = self.deletions.min(history.deletions.len()).saturating_sub(1);
        let entries = runs.len().saturating_sub(run) + history.deletions.len() - deletion;
        // Some entries may be remote, and each operation takes a tick.
        let mut ops = Vec::with_capacity((end - self.last).min(entries as u64) as usize);
        let mut deletions = history.deletions.starting_at(deletion);
        loop {
            let next = deletions.find(|entry| entry.id.peer == peer && entry.last() > self.last);
            let until = next.map_or(u64::MAX, |entry| entry.id.counter - 1);
            while let Some(entry) = runs.get(run) {
                if entry.id.peer == peer && entry.last() > self.last && !entry.is_handle() {
                    if entry.last() > until {
                        break;
                    }
                    ops.extend(self.insertion(run, history));
                    self.last = entry.last();
                }
                run += 1;
            }
            let Some(entry) = next else { return ops };
            ops.push(self.deletion(entry, history));
            self.last = entry.last();
        }
    }

    /// How many ticks of an entry that starts at `counter` were there already.
    #[inline]
    fn ticks_before(&self, counter: u64) -> u32 {
        (self.last + 1).saturating_sub(counter) as u32
    }

    #[inline(always)]
    fn insertion(&self, index: usize, history: &History) -> Option<Op> {
        let run = &history.runs[index];
        let old = self.ticks_before(run.id.counter);
        let new = Span { start: Place::first_of(index).plus(old), len: run.len - old };
        let origin = history.origin(new.start);
        let text = history.text(new)?;
        let text = if let &[byte] = text.as_bytes() { keystroke(byte) } else { text.into() };
        let action = Action::Insert { origin, text };
        Some(Op { id: run.id.plus(old), len: new.len, previous: self.last, action })
    }

    #[inline(always)]
    fn deletion(&self, deletion: Deletion, history: &History) -> Op {
        let old = self.ticks_before(deletion.id.counter);
        let (len, direction) = (deletion.target.len - old, deletion.direction);
        let new = deletion.part(if direction == Direction::Forward { old } else { 0 }, len);
        let action = Action::Delete { target: history.id(new.target.start), direction };
        Op { id: new.id, len, previous: self.last, action }
    }
}

#[cfg(test)]
mod tests {
    use crate::{Crdt, PeerId, Text};

    #[test]
    fn remote_edits_inside_a_recording_take_no_room_in_its_delta() {
        let mut other = Text::new(PeerId::new(1));
        let ((), remote) = other.record(|text| (0..100).for_each(|_| text.insert(0, "x").unwrap()));
        let ((), delta) = Text::new(PeerId::new(2)).record(|text| {
            text.insert(0, "y").unwrap();
            text.apply(&remote).unwrap();
        });
        assert_eq!((delta.ops.len(), delta.ops.capacity()), (1, 1));
    }
}
