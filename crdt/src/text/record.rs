//! Reading local edits back out of the history, as a delta.

use super::delta::{Action, Op, Ops, TextDelta, keystroke};
use super::history::{Deletion, Run};
use super::{Direction, History, Place, Span};

/// The end of the history at some moment.
#[derive(Clone, Copy)]
pub(super) struct Mark {
    /// The counter of the latest local operation.
    last: u64,
    /// The first entries that later edits can touch: the latest ones, which may still grow.
    run: usize,
    deletion: usize,
}

impl Mark {
    #[inline]
    pub fn new(history: &History) -> Self {
        Self {
            last: history.last_of(history.peer()),
            run: history.runs.len().saturating_sub(1),
            deletion: history.deletions.len().saturating_sub(1),
        }
    }

    /// The local operations made since the mark, in order.
    #[inline(always)]
    pub fn local_edits(mut self, history: &History) -> TextDelta {
        let end = history.last_of(history.peer());
        // A keystroke is the tail of the latest run, and needs neither a search nor a merge.
        if let Some(run) = history.runs.last()
            && (run.id.peer, run.last()) == (history.peer(), end)
            && (run.id.counter - 1..end).contains(&self.last)
            && let Some(op) = self.insertion(history.runs.len() - 1, history)
        {
            return TextDelta { ops: Ops::from_buf([op]) };
        }
        // So is a press of backspace, of the latest deletion.
        if let Some(deletion) = history.deletions.last()
            && (deletion.id.peer, deletion.last()) == (history.peer(), end)
            && (deletion.id.counter - 1..end).contains(&self.last)
        {
            return TextDelta { ops: Ops::from_buf([self.deletion(deletion, history)]) };
        }
        let mut delta = TextDelta::default();
        self.collect(&mut delta.ops, end, history);
        delta
    }

    /// Merges the local insertions and deletions up to the counter `end` into one list.
    fn collect(&mut self, ops: &mut Ops, end: u64, history: &History) {
        while self.last < end {
            let op = match (self.next_run(history), self.next_deletion(history)) {
                (Some(run), Some(deletion)) if deletion.id < run.id => {
                    Some(self.deletion(deletion, history))
                }
                (Some(_), _) => self.insertion(self.run, history),
                (None, deletion) => deletion.map(|deletion| self.deletion(deletion, history)),
            };
            let Some(op) = op else { return };
            self.last = op.last();
            if ops.is_empty() && self.last < end {
                ops.reserve_exact(self.entries_left(history));
            }
            ops.push(op);
        }
    }

    fn entries_left(&self, history: &History) -> usize {
        history.runs.len().saturating_sub(self.run)
            + history.deletions.len().saturating_sub(self.deletion)
    }

    #[inline]
    fn next_run<'h>(&mut self, history: &'h History) -> Option<&'h Run> {
        loop {
            let run = history.runs.get(self.run)?;
            if run.last() > self.last && run.id.peer == history.peer() {
                return Some(run);
            }
            self.run += 1;
        }
    }

    #[inline]
    fn next_deletion<'h>(&mut self, history: &'h History) -> Option<&'h Deletion> {
        loop {
            let deletion = history.deletions.get(self.deletion)?;
            if deletion.last() > self.last && deletion.id.peer == history.peer() {
                return Some(deletion);
            }
            self.deletion += 1;
        }
    }

    /// How many ticks of an entry that starts at `counter` lie before the mark.
    #[inline]
    fn ticks_before(&self, counter: u64) -> u32 {
        (self.last + 1).saturating_sub(counter) as u32
    }

    #[inline(always)]
    fn insertion(&self, index: usize, history: &History) -> Option<Op> {
        let run = &history.runs[index];
        let old = self.ticks_before(run.id.counter);
        let new = Span { start: Place::first_of(index).plus(old), len: run.len - old };
        let origin = match old {
            0 => run.origin().map(|origin| history.id(origin)),
            _ => Some(run.id.plus(old - 1)),
        };
        let text = history.text(new)?;
        let text = if let &[byte] = text.as_bytes() { keystroke(byte) } else { text.into() };
        let action = Action::Insert { origin, text };
        Some(Op { id: run.id.plus(old), len: new.len, previous: self.last, action })
    }

    #[inline(always)]
    fn deletion(&self, deletion: &Deletion, history: &History) -> Op {
        let old = self.ticks_before(deletion.id.counter);
        let (len, direction) = (deletion.target.len - old, deletion.direction);
        let new = deletion.part(if direction == Direction::Forward { old } else { 0 }, len);
        let action = Action::Delete { target: history.id(new.target.start), direction };
        Op { id: new.id, len, previous: self.last, action }
    }
}
